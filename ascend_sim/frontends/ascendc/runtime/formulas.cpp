// The element-wise instructions: their types on each architecture, their costs and their arithmetic.
//
// Floating types are computed in float and rounded once. Elementary functions are the host's.
#include <cmath>

#include "vector.h"

namespace ascend_sim {

template <typename Wider>
using Loop = void (*)(Wider* result, const Wider* a, const Wider* b, const Wider* c, uint32_t count);

struct Formula {
    enum Trait : uint8_t { PLAIN, BYTEWISE, MOVES, READS_RESULT, SHIFTS, LIBRARY };
    const char* name;
    Types dav_2201, dav_3510;  // of the first source
    uint32_t cycles;           // for one repeat; assumed
    Trait trait;
    Loop<float> on_floats;
    Loop<Integer> on_integers;
};

namespace {

// The chip's maximum and minimum give NaN if either operand is NaN, and put -0 below +0.
float larger(float a, float b) { return a != a ? a : b != b ? b : a == b ? (std::signbit(a) ? b : a) : std::max(a, b); }
float smaller(float a, float b) { return -larger(-a, -b); }
Integer larger(Integer a, Integer b) { return std::max(a, b); }
Integer smaller(Integer a, Integer b) { return std::min(a, b); }
template <typename Wider>
Wider relu(Wider a) {
    return larger(a, Wider{0});
}

double logistic(double a) { return 1 / (1 + std::exp(-a)); }
double gelu(double a) { return a * logistic(1.5957691216057308 * (a + 0.044715 * a * a * a)); }

Integer power(Integer base, Integer exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    uint64_t result = 1;
    for (auto factor = static_cast<uint64_t>(base); exponent; exponent >>= 1, factor *= factor) {
        if (exponent & 1) result *= factor;
    }
    return result;
}

template <typename Wider>
void narrow(const Wider* wide, Types type, uint8_t* elements, uint32_t count) {
    with_type(type, [&](auto zero) {
        using T = decltype(zero);
        auto* results = reinterpret_cast<T*>(elements);
        if constexpr (std::is_integral_v<T> && std::is_same_v<Wider, float>) {
            std::transform(wide, wide + count, results, [](float a) { return convert<T>(a, RoundMode::CAST_RINT); });
        } else if constexpr (std::is_integral_v<T> || std::is_same_v<Wider, float>) {
            std::transform(wide, wide + count, results, [](Wider a) { return static_cast<T>(a); });
        }
    });
}

template <typename Wider>
void compute_with(Loop<Wider> loop, const ElementWork& work, uint8_t* result, const uint8_t* const* sources,
                  uint32_t count) {
    Wider wide[1 + MAX_SOURCES][CHUNK];
    for (size_t each = 0; each < work.sources.size(); ++each) {
        widen(sources[each], work.sources[each].type, wide[1 + each], count);
    }
    loop(wide[0], wide[1], wide[2], wide[3], count);
    if constexpr (std::is_same_v<Wider, Integer>) {
        if (work.result.type == types::I8 && work.sources[0].type != types::I8) {  // a narrowing form saturates
            for (uint32_t i = 0; i < count; ++i) wide[0][i] = std::clamp<Integer>(wide[0][i], INT8_MIN, INT8_MAX);
        }
    }
    narrow(wide[0], work.result.type, result, count);
}

}  // namespace

void apply(const Formula& formula, Extent extent, Site site, const Operand& result, const Source& a, const Source& b,
           const Source& c) {
    require_type(formula.name, a.type, formula.dav_2201, formula.dav_3510, site);
    if (core->identity.core_type == AscendC::AIC) return;  // the vendor's code skips it there
    ElementWork work{formula.name, extent, site, result, {a}, {}, formula.cycles};
    for (const Source* other : {&b, &c}) {
        if (other->element_bytes) work.sources.push_back(*other);
    }
    if (formula.trait == Formula::READS_RESULT) work.sources.push_back(result);
    if (formula.trait == Formula::SHIFTS) {
        require_range(site, formula.name, "the shift",
                      int64_t(decode(reinterpret_cast<const uint8_t*>(&b.bits), b.type)), 0, 8 * b.element_bytes);
    }
    work.is_bytewise = formula.trait == Formula::BYTEWISE || formula.trait == Formula::MOVES;
    if (formula.trait == Formula::BYTEWISE) {
        // DAV_2201 has these only for 16 bits. Its forms with a count take that many 16-bit elements of any tensor.
        const bool is_halved = is_dav_2201() && extent.is_count;
        if (!extent.is_count) require_type(formula.name, a.type, types::I16 | types::U16, ANY_TYPE, site);
        const uint32_t size = is_halved ? 2 : result.element_bytes;
        const Types as_bits = size == 1 ? types::U8 : size == 2 ? types::U16 : size == 4 ? types::U32 : types::U64;
        work.result.type = as_bits, work.result.element_bytes = size;
        for (Source& source : work.sources) source.type = as_bits, source.element_bytes = size;
    }
    work.compute = [&](uint8_t* target, const uint8_t* const* sources, uint32_t count) {
        if (formula.trait == Formula::MOVES) {
            memcpy(target, sources[0], count * result.element_bytes);
        } else if (work.sources[0].type & types::FLOATS) {
            compute_with(formula.on_floats, work, target, sources, count);
        } else {
            compute_with(formula.on_integers, work, target, sources, count);
        }
    };
    execute(work);
    if (formula.trait == Formula::LIBRARY) barrier(PIPE_V);
}

void combine(const Formula& formula, Types type, uint32_t element_bytes, uint32_t count, LocalAddress result,
             LocalAddress a, LocalAddress b) {
    const Site site = ASCEND_SIM_CALLER;
    apply(formula, first(count), site, {result, type, element_bytes}, Operand{a, type, element_bytes},
          Operand{b, type, element_bytes});
}

}  // namespace ascend_sim

namespace AscendC::formulas {

using namespace ascend_sim;
using namespace ascend_sim::types;

// `a`, `b` and `c` are the sources. An instruction that reads its result has it as the last of them.
#define LOOP(Wider, formula)                                                               \
    [](Wider* result, const Wider* as, const Wider* bs, const Wider* cs, uint32_t count) { \
        for (uint32_t i = 0; i < count; ++i) {                                             \
            [[maybe_unused]] const Wider &a = as[i], &b = bs[i], &c = cs[i];               \
            result[i] = static_cast<Wider>(formula);                                       \
        }                                                                                  \
    }
#define FORMULA(Name, dav_2201, dav_3510, cycles, trait, on_floats, on_integers) \
    extern const Formula Name { #Name, dav_2201, dav_3510, cycles, Formula::trait, on_floats, on_integers }
#define NUMERIC(Name, dav_2201, formula) \
    FORMULA(Name, dav_2201, FLOATS | INTEGERS, 1, PLAIN, LOOP(float, formula), LOOP(Integer, formula))
#define REAL(Name, cycles, trait, formula) FORMULA(Name, REALS, FLOATS, cycles, trait, LOOP(float, formula), nullptr)
#define BITWISE(Name, dav_2201, trait, formula) \
    FORMULA(Name, dav_2201, INTEGERS | BOOL, 1, trait, nullptr, LOOP(Integer, formula))

constexpr Types REALS = F16 | F32, SIGNED = REALS | I16 | I32, WORDS = I16 | U16 | I32 | U32;

NUMERIC(Add, SIGNED, a + b);
NUMERIC(Adds, SIGNED, a + b);
NUMERIC(Sub, SIGNED, a - b);
NUMERIC(Subs, 0, a - b);
NUMERIC(Mul, SIGNED, a* b);
NUMERIC(Muls, SIGNED, a* b);
NUMERIC(MulCast, F16, a* b);
NUMERIC(Neg, 0, -a);
NUMERIC(Max, SIGNED, larger(a, b));
NUMERIC(Maxs, SIGNED, larger(a, b));
NUMERIC(Min, SIGNED, smaller(a, b));
NUMERIC(Mins, SIGNED, smaller(a, b));
NUMERIC(Relu, REALS | I32, relu(a));
NUMERIC(AddRelu, REALS | I16, relu(a + b));
NUMERIC(AddReluCast, REALS | I16, relu(a + b));
NUMERIC(SubRelu, REALS | I16, relu(a - b));
NUMERIC(SubReluCast, REALS | I16, relu(a - b));
FORMULA(Abs, REALS, FLOATS | INTEGERS, 1, PLAIN, LOOP(float, std::fabs(a)), LOOP(Integer, a < 0 ? -a : a));
FORMULA(Div, REALS, FLOATS | INTEGERS, 2, PLAIN, LOOP(float, a / b), LOOP(Integer, b ? a / b : -1));
FORMULA(Divs, 0, FLOATS | INTEGERS, 2, PLAIN, LOOP(float, a / b), LOOP(Integer, b ? a / b : -1));

REAL(Exp, 2, PLAIN, std::exp(a));
REAL(Ln, 2, PLAIN, std::log(a));
REAL(Sqrt, 2, PLAIN, std::sqrt(a));
REAL(Rsqrt, 1, PLAIN, 1 / std::sqrt(double{a}));
REAL(Reciprocal, 1, PLAIN, 1 / a);
REAL(LeakyRelu, 1, PLAIN, a < 0 ? a * b : a);
REAL(Axpy, 1, READS_RESULT, std::fma(a, b, c));
REAL(MulAddDst, 1, READS_RESULT, std::fma(a, b, c));
REAL(FusedMulAdd, 1, READS_RESULT, std::fma(a, c, b));
REAL(FusedMulAddRelu, 1, READS_RESULT, relu(std::fma(a, c, b)));
REAL(MulAddRelu, 1, READS_RESULT, relu(std::fma(a, c, b)));

BITWISE(And, ANY_TYPE, BYTEWISE, a& b);
BITWISE(Ands, 0, BYTEWISE, a& b);
BITWISE(Or, ANY_TYPE, BYTEWISE, a | b);
BITWISE(Ors, 0, BYTEWISE, a | b);
BITWISE(Not, I16 | U16, BYTEWISE, ~a);
BITWISE(Xor, I16 | U16, BYTEWISE, a ^ b);
BITWISE(ShiftLeft, WORDS, SHIFTS, static_cast<unsigned __int128>(a) << b);
BITWISE(ShiftRight, WORDS, SHIFTS, a >> b);
BITWISE(RoundingShiftRight, WORDS, SHIFTS, (a >> b) + (b ? a >> (b - 1) & 1 : 0));
FORMULA(Duplicate, HALF_WORDS_AND_WORDS, ANY_TYPE, 1, MOVES, nullptr, nullptr);
FORMULA(Copy, HALF_WORDS_AND_WORDS, ANY_TYPE, 1, MOVES, nullptr, nullptr);

// The high-level API. A cost is about the number of instructions that the vendor's function takes.
REAL(Acos, 30, LIBRARY, std::acos(a));
REAL(Acosh, 8, LIBRARY, std::acosh(a));
REAL(AscendQuant, 4, LIBRARY, half(half(half(a) * b) + c));
REAL(Asin, 30, LIBRARY, std::asin(a));
REAL(Asinh, 12, LIBRARY, std::asinh(a));
REAL(Atan, 40, LIBRARY, std::atan(a));
REAL(Atanh, 8, LIBRARY, std::atanh(a));
REAL(Ceil, 1, LIBRARY, std::ceil(a));
REAL(ClampMax, 1, LIBRARY, smaller(a, b));
REAL(ClampMin, 1, LIBRARY, larger(a, b));
REAL(Cos, 30, LIBRARY, std::cos(a));
REAL(Cosh, 8, LIBRARY, std::cosh(a));
REAL(Erf, 26, LIBRARY, std::erf(a));
REAL(Erfc, 40, LIBRARY, std::erfc(a));
REAL(FasterGelu, 8, LIBRARY, a* logistic(1.702 * a));
REAL(Floor, 1, LIBRARY, std::floor(a));
REAL(Fmod, 10, LIBRARY, std::fmod(a, b));
REAL(Frac, 2, LIBRARY, a - std::trunc(a));
REAL(GeGLU, 12, LIBRARY, a* gelu(b));
REAL(Gelu, 12, LIBRARY, gelu(a));
REAL(Lgamma, 80, LIBRARY, std::lgamma(a));
REAL(Log, 2, LIBRARY, std::log(a));
REAL(Log10, 3, LIBRARY, std::log10(a));
REAL(Log2, 3, LIBRARY, std::log2(a));
FORMULA(ReGlu, FLOATS, FLOATS, 2, LIBRARY, LOOP(float, a* relu(b)), nullptr);
REAL(Round, 1, LIBRARY, std::nearbyint(a));
REAL(Sigmoid, 7, LIBRARY, logistic(a));
REAL(Sign, 6, LIBRARY, (a > 0) - (a < 0));
REAL(Silu, 6, LIBRARY, a* logistic(a));
REAL(Sin, 30, LIBRARY, std::sin(a));
REAL(Sinh, 8, LIBRARY, std::sinh(a));
REAL(SwiGLU, 7, LIBRARY, double{a} * b * logistic(double{b} * c));
REAL(Swish, 6, LIBRARY, a* logistic(double{a} * b));
REAL(Tan, 35, LIBRARY, std::tan(a));
REAL(Tanh, 9, LIBRARY, std::tanh(a));
REAL(Trunc, 1, LIBRARY, std::trunc(a));
FORMULA(Power, REALS | I32, FLOATS | INTEGERS, 40, LIBRARY, LOOP(float, std::pow(a, b)), LOOP(Integer, power(a, b)));

#undef BITWISE
#undef REAL
#undef NUMERIC
#undef FORMULA
#undef LOOP

}  // namespace AscendC::formulas
