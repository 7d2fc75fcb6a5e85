// The element-wise instructions on registers. Floats are computed in double and rounded once.
#include "registers.h"

namespace ascend_sim::registers {

template <typename Wider>
using Loop = void (*)(Wider* results, const Wider* a, const Wider* b, const Wider* c, uint32_t count);

struct Formula {
    enum Trait : uint8_t { PLAIN, BITWISE, READS_RESULT, FLUSHES };
    Types types;
    Trait trait;
    Loop<double> on_reals;
    Loop<Integer> on_integers;
};

namespace {

// Rounded to odd, so that rounding it again gives what rounding the exact value would. The product is exact.
double fused(double a, double b, double c) {
    const double product = a * b, sum = product + c, taken = sum - product;
    const double error = (product - (sum - taken)) + (c - taken);
    if (!std::isfinite(sum) || error == 0 || __builtin_bit_cast(uint64_t, sum) & 1) return sum;
    return std::nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

Integer product(Integer a, Integer b) { return static_cast<Integer>(__uint128_t(a) * __uint128_t(b)); }
int places(Integer shift) { return static_cast<int>(std::min<__uint128_t>(shift, 64)); }

void flush(double* values, uint32_t count, Types type) {
    const double smallest = type == types::F16 ? 0x1p-14 : 0x1p-126;
    for (uint32_t i = 0; i < count; ++i) {
        if (std::fabs(values[i]) < smallest) values[i] = std::copysign(0, values[i]);
    }
}

void compute_reals(const Formula& formula, bool flushes, Types type, const Row* sources, int used, Row& row,
                   uint32_t count) {
    double wide[4][REPEAT_BYTES / 2];
    for (int each = 0; each < used; ++each) {
        for (uint32_t i = 0; i < count; ++i) wide[each][i] = real_of(sources[each][i].bits, type);
        if (flushes) flush(wide[each], count, type);
    }
    formula.on_reals(wide[3], wide[0], wide[1], wide[2], count);
    if (flushes) flush(wide[3], count, type);
    const bool saturates = type == types::F16 && is_set(Control::IS_GLOBAL) && !is_set(Control::KEEPS_INFINITIES);
    for (uint32_t i = 0; i < count; ++i) row[i].bits = bits_of_real(wide[3][i], type, RoundMode::CAST_RINT, saturates);
}

// The common case, for speed: whole registers of defined floats. It returns false for any other.
bool compute_floats(const Formula& formula, bool flushes, const Lanes* const* sources, int used, Vector& target) {
    constexpr uint32_t count = REPEAT_BYTES / sizeof(float);
    double wide[4][count];
    for (int each = 0; each < used; ++each) {
        if (const Vector* source = sources[each]->vectors) {
            if (!is_defined(*source)) return false;
            std::copy_n(reinterpret_cast<const float*>(source->bytes), count, wide[each]);
        } else {
            std::fill_n(wide[each], count, real_of(sources[each]->scalar_bits, types::F32));
        }
        if (flushes) flush(wide[each], count, types::F32);
    }
    formula.on_reals(wide[3], wide[0], wide[1], wide[2], count);
    if (flushes) flush(wide[3], count, types::F32);
    std::copy_n(wide[3], count, reinterpret_cast<float*>(target.bytes));
    memset(target.marks, DEFINED, REPEAT_BYTES);
    return true;
}

void compute_integers(const Formula& formula, Types type, const Row* sources, int used, Row& row, uint32_t count) {
    Integer wide[4][REPEAT_BYTES];
    for (int each = 0; each < used; ++each) {
        for (uint32_t i = 0; i < count; ++i) wide[each][i] = integer_of(sources[each][i].bits, type);
    }
    formula.on_integers(wide[3], wide[0], wide[1], wide[2], count);
    const bool saturates = formula.trait != Formula::BITWISE && is_set(Control::INTEGERS_SATURATE);
    for (uint32_t i = 0; i < count; ++i) row[i].bits = saturates ? saturated(wide[3][i], type) : wide[3][i];
}

// A byte of And, Or or Xor depends only on the same bytes, and a defined 0 decides And.
uint64_t bytewise_marks(Lane a, Lane b, bool is_and) {
    uint64_t marks = 0;
    for (int shift = 0; shift < 64; shift += 8) {
        const auto is_zero = [&](Lane lane) {
            return Mark(lane.marks >> shift) == DEFINED && !uint8_t(lane.bits >> shift);
        };
        const bool is_decided = is_and && (is_zero(a) || is_zero(b));
        marks |= uint64_t{is_decided ? DEFINED : std::min<Mark>(a.marks >> shift, b.marks >> shift)} << shift;
    }
    return marks;
}

template <typename Wider>
bool holds(AscendC::CMPMODE mode, Wider a, Wider b) {
    switch (mode) {
        case AscendC::CMPMODE::LT: return a < b;
        case AscendC::CMPMODE::GT: return a > b;
        case AscendC::CMPMODE::EQ: return a == b;
        case AscendC::CMPMODE::LE: return a <= b;
        case AscendC::CMPMODE::GE: return a >= b;
        default: return a != b;
    }
}

}  // namespace

void apply(const Formula& formula, Call call, Manner manner, const MaskReg& mask, const Lanes& dst, const Lanes& a,
           const Lanes& b) {
    const bool reads_result = formula.trait == Formula::READS_RESULT, is_real = dst.type & types::FLOATS;
    Cost cost = formula.trait == Formula::FLUSHES ? ELEMENTARY : SIMPLE;
    cost.slots *= is_real && (formula.trait != Formula::FLUSHES || dst.type == types::F32) ? 1 : 2;
    begin(call, cost, {dst}, {a, b, reads_result || manner.merges ? dst : Lanes{}, lanes(mask)});
    require_one_of(call, dst, formula.types);
    const int used = reads_result ? 3 : b.element_bytes ? 2 : 1;
    const Lanes* operands[] = {&a, &b, &dst};
    const bool flushes = formula.trait == Formula::FLUSHES && !manner.keeps_subnormals;
    const bool is_common = dst.type == types::F32 && formula.on_reals && selects_every_word(mask);
    if (is_common && compute_floats(formula, flushes, operands, used, *dst.vectors)) return;
    Row sources[3], row;
    for (int each = 0; each < used; ++each) read(*operands[each], sources[each]);
    const uint32_t count = count_of(dst);
    if (is_real && formula.on_reals) {
        compute_reals(formula, flushes, dst.type, sources, used, row, count);
    } else {
        compute_integers(formula, dst.type, sources, used, row, count);
    }
    for (uint32_t i = 0; i < count; ++i) {
        const Lane first = sources[0][i], second = sources[used > 1][i];
        row[i].marks = first.marks & second.marks & sources[used - 1][i].marks;
        if (row[i].marks == ALL_DEFINED) continue;
        row[i].marks = formula.trait == Formula::BITWISE
                           ? bytewise_marks(first, second, &formula == &formulas::And)
                           : derived(derived(first.marks, second.marks), sources[used - 1][i].marks);
    }
    write_masked(dst, row, mask, manner.merges ? &dst : nullptr);
}

void compare(Call call, AscendC::CMPMODE mode, const MaskReg& mask, MaskReg& dst, const Lanes& a, const Lanes& b) {
    begin(call, SIMPLE, {lanes(dst)}, {a, b, lanes(mask)});
    require_one_of(call, a, types::FLOATS | types::INTEGERS);
    Row row = row_of(a);
    const Row other = row_of(b);
    for (uint32_t i = 0; i < count_of(a); ++i) {
        const uint64_t x = row[i].bits, y = other[i].bits;
        const bool result = a.type & types::FLOATS ? holds(mode, real_of(x, a.type), real_of(y, a.type))
                                                   : holds(mode, integer_of(x, a.type), integer_of(y, a.type));
        row[i] = {result, derived(row[i].marks, other[i].marks) | ALL_DEFINED << 8};
    }
    write_masked(regrouped(dst, width_of(a)), row, mask);
}

void multiply_long(Call call, const MaskReg& mask, const Lanes& low, const Lanes& high, const Lanes& a,
                   const Lanes& b) {
    begin(call, SHUFFLING, {low, high}, {a, b, lanes(mask)});
    require_one_of(call, a, types::I32 | types::U32);
    Row lows = row_of(a), highs = row_of(b);
    for (uint32_t i = 0; i < count_of(a); ++i) {
        const auto both = static_cast<uint64_t>(integer_of(lows[i].bits, a.type) * integer_of(highs[i].bits, a.type));
        lows[i] = {both, derived(lows[i].marks, highs[i].marks)};
        highs[i] = {both >> 32, lows[i].marks};
    }
    write_masked(low, lows, mask);
    write_masked(high, highs, mask);
}

// Subtracting adds the complement, so a carry of 1 means that nothing was borrowed.
void add_with_carry(Call call, bool subtracts, const MaskReg& mask, MaskReg& carry, const Lanes& dst, const Lanes& a,
                    const Lanes& b, const MaskReg* carry_in) {
    begin(call, SHUFFLING, {dst, lanes(carry)}, {a, b, lanes(carry_in ? *carry_in : mask)});
    require_one_of(call, a, types::I32 | types::U32);
    Row sums = row_of(a), carries = row_of(b);
    for (uint32_t i = 0; i < count_of(a); ++i) {
        const uint32_t addend = subtracts ? ~carries[i].bits : carries[i].bits;
        const uint64_t sum = sums[i].bits + addend + (carry_in ? is_active(*carry_in, 4 * i) : subtracts);
        const uint64_t marks = derived(sums[i].marks, carries[i].marks);
        sums[i] = {sum, carry_in ? derived(marks, marks_of(*carry_in, 4 * i)) : marks};
        carries[i] = {sum >> 32, sums[i].marks};
    }
    write_masked(dst, sums, mask);
    write_masked(regrouped(carry, 4), carries, mask);
}

void count_lanes(Call call, IndexOrder order, const Lanes& dst, const Lanes& start) {
    using namespace types;
    begin(call, SIMPLE, {dst}, {});
    require_one_of(call, dst, I8 | I16 | I32 | I64 | F16 | F32);
    Row row;
    for (uint32_t i = 0; i < count_of(dst); ++i) {
        const uint32_t steps = order == IndexOrder::INCREASE_ORDER ? i : count_of(dst) - 1 - i;
        const uint64_t first = start.scalar_bits;
        row[i] = {dst.type & FLOATS ? bits_of_real(real_of(first, dst.type) + steps, dst.type) : first + steps,
                  ALL_DEFINED};
    }
    write(dst, row);
}

}  // namespace ascend_sim::registers

namespace AscendC::Reg::formulas {

using namespace ascend_sim::types;
using ascend_sim::Integer, sim::Formula, sim::fused, sim::larger, sim::places, sim::product;

// `a` and `b` are the sources, and `c` is the result's earlier value.
#define LOOP(Wider, formula)                                                                \
    [](Wider* results, const Wider* as, const Wider* bs, const Wider* cs, uint32_t count) { \
        for (uint32_t i = 0; i < count; ++i) {                                              \
            [[maybe_unused]] const Wider &a = as[i], &b = bs[i], &c = cs[i];                \
            results[i] = formula;                                                           \
        }                                                                                   \
    }
#define NUMERIC(Name, types, trait, on_reals, on_integers) \
    extern const Formula Name { types, Formula::trait, LOOP(double, on_reals), LOOP(Integer, on_integers) }
#define REAL(Name, types, trait, formula) \
    extern const Formula Name { types, Formula::trait, LOOP(double, formula), nullptr }
#define WHOLE(Name, types, trait, formula) \
    extern const Formula Name { types, Formula::trait, nullptr, LOOP(Integer, formula) }

constexpr ascend_sim::Types REALS = F16 | F32, SIGNED = I8 | I16 | I32 | I64, WIDE = INTEGERS & ~(I8 | U8);

NUMERIC(Add, FLOATS | INTEGERS, PLAIN, a + b, a + b);
NUMERIC(Sub, FLOATS | INTEGERS, PLAIN, a - b, a - b);
NUMERIC(Mul, FLOATS | WIDE, PLAIN, a* b, product(a, b));
NUMERIC(Muls, REALS | WIDE, PLAIN, a* b, product(a, b));
NUMERIC(Div, REALS | WIDE, FLUSHES, a / b, b ? a / b : -1);
NUMERIC(Max, FLOATS | INTEGERS, PLAIN, larger(a, b), std::max(a, b));
NUMERIC(Min, FLOATS | INTEGERS, PLAIN, -larger(-a, -b), std::min(a, b));
NUMERIC(Abs, REALS | SIGNED, PLAIN, std::fabs(a), a < 0 ? -a : a);
NUMERIC(AbsSub, REALS | I64, PLAIN, std::fabs(a - b), a < b ? b - a : a - b);
NUMERIC(Neg, REALS | SIGNED, PLAIN, -a, -a);
NUMERIC(Relu, REALS | I32 | I64, PLAIN, larger(a, 0), a < 0 ? 0 : a);
NUMERIC(Axpy, REALS | I64 | U64, READS_RESULT, fused(a, b, c), product(a, b) + c);
NUMERIC(MulAddDst, FLOATS | WIDE, READS_RESULT, fused(a, b, c), product(a, b) + c);
REAL(MulDstAdd, FLOATS, READS_RESULT, fused(c, a, b));
REAL(Prelu, REALS, PLAIN, a < 0 ? a * b : a);

REAL(Exp, REALS, FLUSHES, std::exp(float(a)));
REAL(ExpSub, REALS, FLUSHES, std::exp(float(a - b)));
REAL(Ln, REALS, FLUSHES, std::log(float(a)));
REAL(Log2, REALS, FLUSHES, std::log2(float(a)));
REAL(Log10, REALS, FLUSHES, std::log10(a));
REAL(Sqrt, REALS, FLUSHES, std::sqrt(a));

WHOLE(And, INTEGERS | BOOL, BITWISE, a& b);
WHOLE(Or, INTEGERS | BOOL, BITWISE, a | b);
WHOLE(Xor, INTEGERS | BOOL, BITWISE, a ^ b);
WHOLE(Not, INTEGERS | REALS, BITWISE, ~a);
WHOLE(ShiftLeft, INTEGERS, PLAIN, __uint128_t(a) << places(b));
WHOLE(ShiftRight, INTEGERS, PLAIN, a >> places(b));

#undef WHOLE
#undef REAL
#undef NUMERIC
#undef LOOP

}  // namespace AscendC::Reg::formulas
