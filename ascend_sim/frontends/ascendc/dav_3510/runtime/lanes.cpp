// From a register's bytes to its lanes and their numbers, and back.
#include "registers.h"

namespace ascend_sim::registers {
namespace {

template <typename Visit>
void with_width(uint32_t bytes, Visit visit) {
    bytes == 4 ? visit(uint32_t{}) : bytes == 2 ? visit(uint16_t{}) : bytes == 1 ? visit(uint8_t{}) : visit(uint64_t{});
}

}  // namespace

void read(const Lanes& source, Row& row) {
    if (!source.vectors) {
        std::fill_n(row.begin(), count_of(source), Lane{source.scalar_bits, ALL_DEFINED});
        return;
    }
    with_width(width_of(source), [&](auto zero) {
        using Word = decltype(zero);
        constexpr uint32_t count = REPEAT_BYTES / sizeof(Word), shift = 8 * sizeof(Word) % 64;
        const auto bits = [&](int part) { return reinterpret_cast<const Word*>(source.vectors[part].bytes); };
        const auto gaps = [&](int part, uint32_t i) -> uint64_t {
            return Word(~reinterpret_cast<const Word*>(source.vectors[part].marks)[i]);
        };
        for (uint32_t i = 0; i < count; ++i) row[i] = {bits(0)[i], ~gaps(0, i)};
        for (uint32_t i = 0; source.vector_count == 2 && i < count; ++i) {
            row[i] = {row[i].bits | uint64_t{bits(1)[i]} << shift, row[i].marks & ~(gaps(1, i) << shift)};
        }
    });
}

void write(const Lanes& target, const Row& row) {
    with_width(width_of(target), [&](auto zero) {
        using Word = decltype(zero);
        for (uint32_t part = 0; part < target.vector_count; ++part) {
            auto* bits = reinterpret_cast<Word*>(target.vectors[part].bytes);
            auto* marks = reinterpret_cast<Word*>(target.vectors[part].marks);
            const uint32_t shift = part * 8 * sizeof(Word);
            for (uint32_t i = 0; i < REPEAT_BYTES / sizeof(Word); ++i) {
                bits[i] = static_cast<Word>(row[i].bits >> shift);
                marks[i] = static_cast<Word>(row[i].marks >> shift);
            }
        }
    });
}

void write_masked(const Lanes& target, Row& row, const MaskReg& mask, const Lanes* otherwise) {
    Row others;
    if (otherwise) read(*otherwise, others);
    const uint32_t width = width_of(target), count = count_of(target);
    for (uint32_t i = 0; i < count; ++i) {
        if (!is_active(mask, i * width)) row[i] = otherwise ? others[i] : ZERO;
        if (mask.bits.marks[i * width] != DEFINED) row[i].marks = derived(marks_of(mask, i * width));
    }
    write(target, row);
}

uint64_t lowest_marks(uint64_t a, uint64_t b) {
    const uint64_t both[] = {a, b};
    return derived_mark(reinterpret_cast<const Mark*>(both), sizeof both) * (ALL_DEFINED / DEFINED);
}

double real_of(uint64_t bits, Types type) {
    switch (type) {
        case types::F32: return __builtin_bit_cast(float, static_cast<uint32_t>(bits));
        case types::F16: return rounding::decode_float(bits, half::format);
        case types::BF16: return rounding::decode_float(bits, bfloat16_t::format);
        default: return decode_small(bits, type);
    }
}

Integer integer_of(uint64_t bits, Types type) {
    switch (type) {
        case types::I4: return AscendC::int4b_t(static_cast<int>(bits));
        case types::I8: return static_cast<int8_t>(bits);
        case types::I16: return static_cast<int16_t>(bits);
        case types::I32: return static_cast<int32_t>(bits);
        case types::I64: return static_cast<int64_t>(bits);
        default: return bits;
    }
}

uint64_t bits_of_real(double value, Types type, RoundMode mode, bool saturates) {
    if (type == types::F32) {
        if (mode != RoundMode::CAST_RINT) return rounding::encode_float(value, {8, 23}, mode);
        return __builtin_bit_cast(uint32_t, static_cast<float>(value));
    }
    if (is_small_float(type)) {
        return encode_small(value, type, mode, saturates && !(std::isnan(value) && is_set(Control::KEEPS_NAN)));
    }
    const FloatFormat format = type == types::F16 ? half::format : bfloat16_t::format;
    const uint32_t bits = rounding::encode_float(value, format, mode);
    if (saturates && std::isnan(value)) return 0;
    return saturates && (bits & 0x7fff) == rounding::infinity_of(format) ? bits - 1 : bits;
}

Integer saturated(Integer value, Types type) {
    if (type == types::I4) return std::clamp<Integer>(value, -8, 7);
    with_type(type, [&](auto zero) {
        using Limits = std::numeric_limits<decltype(zero)>;
        if constexpr (Limits::is_integer) value = std::clamp<Integer>(value, Limits::min(), Limits::max());
    });
    return value;
}

void require_one_of(Call call, const Lanes& operand, Types allowed) {
    if (operand.type == types::COMPLEX) not_modelled(call.site, "arithmetic on complex registers");
    if (operand.type & allowed) return;
    stop("bad-instruction", call.site, "cast to a type that it takes", "Reg::%s has no form for %s on dav-3510",
         call.name, name_of_type(operand.type));
}

}  // namespace ascend_sim::registers
