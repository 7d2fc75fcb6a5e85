// Rounding, done on integers so that it does not depend on the host's mode. It agrees bit for bit with
// core/rounding.py.
#pragma once

#include <cstdint>

namespace AscendC {
enum class RoundMode : uint8_t {
    CAST_NONE,
    CAST_RINT,
    CAST_FLOOR,
    CAST_CEIL,
    CAST_ROUND,
    CAST_TRUNC,
    CAST_ODD,
    CAST_HYBRID,
    UNKNOWN
};
}

namespace ascend_sim {

using AscendC::RoundMode;

struct FloatFormat {
    int exponent_bits, fraction_bits;
};

}  // namespace ascend_sim

// For constants. At run time kernels call the same code in the runtime library, which is optimised.
namespace ascend_sim::rounding {

// magnitude / 2^shift as a whole number.
constexpr uint64_t shift_rounding(uint64_t magnitude, int shift, bool negative, RoundMode mode) {
    if (shift <= 0) return magnitude << -shift;
    if (shift > 63) {  // only a double's 53 bits get here, far below one half
        magnitude = magnitude != 0;
        shift = 63;
    }
    const uint64_t kept = magnitude >> shift, tie = uint64_t{1} << (shift - 1), rest = magnitude & (2 * tie - 1);
    switch (mode) {
        case RoundMode::CAST_FLOOR: return kept + (negative && rest);
        case RoundMode::CAST_CEIL: return kept + (!negative && rest);
        case RoundMode::CAST_ROUND: return kept + (rest >= tie);
        case RoundMode::CAST_TRUNC: return kept;
        case RoundMode::CAST_ODD: return kept | (rest != 0);
        default: return kept + (rest + (kept & 1) > tie);
    }
}

constexpr bool overflows_to_infinity(bool negative, RoundMode mode) {
    if (mode == RoundMode::CAST_FLOOR || mode == RoundMode::CAST_CEIL)
        return negative == (mode == RoundMode::CAST_FLOOR);
    return mode != RoundMode::CAST_TRUNC && mode != RoundMode::CAST_ODD;
}

constexpr uint32_t infinity_of(FloatFormat format) {
    return ((1u << format.exponent_bits) - 1) << format.fraction_bits;
}

constexpr uint32_t sign_of(bool negative, FloatFormat format) {
    return uint32_t{negative} << (format.exponent_bits + format.fraction_bits);
}

// The bits of magnitude * 2^scale.
constexpr uint32_t encode_scaled(uint64_t magnitude, int scale, bool negative, FloatFormat format, RoundMode mode) {
    if (!magnitude) return sign_of(negative, format);
    const int smallest = 2 - (1 << (format.exponent_bits - 1));
    const int leading = 63 - __builtin_clzll(magnitude) + scale;
    const int exponent = leading > smallest ? leading : smallest;
    // The leading one adds 1 to the exponent's field, and so does a carry out of the fraction.
    uint64_t bits = (uint64_t(exponent - smallest) << format.fraction_bits) +
                    shift_rounding(magnitude, exponent - format.fraction_bits - scale, negative, mode);
    if (bits >= infinity_of(format)) bits = infinity_of(format) - !overflows_to_infinity(negative, mode);
    return sign_of(negative, format) | static_cast<uint32_t>(bits);
}

constexpr uint32_t encode_float(double value, FloatFormat format, RoundMode mode) {
    const auto bits = __builtin_bit_cast(uint64_t, value);
    const bool negative = bits >> 63;
    const int field = bits >> 52 & 0x7ff;
    const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
    if (field == 0x7ff) {
        return sign_of(negative, format) | infinity_of(format) | (fraction ? 1u << (format.fraction_bits - 1) : 0);
    }
    return encode_scaled(fraction | uint64_t{field != 0} << 52, (field ? field : 1) - 1075, negative, format, mode);
}

constexpr uint32_t encode_integer(uint64_t magnitude, bool negative, FloatFormat format, RoundMode mode) {
    return encode_scaled(magnitude, 0, negative, format, mode);
}

constexpr float decode_float(uint32_t bits, FloatFormat format) {
    const uint32_t sign = (bits & sign_of(true, format)) ? 1u << 31 : 0;
    const uint32_t size = bits & (sign_of(true, format) - 1), moved = size << (23 - format.fraction_bits);
    if (size >= infinity_of(format)) return __builtin_bit_cast(float, sign | 0x7f800000 | moved);
    const float rebias = __builtin_bit_cast(float, uint32_t(255 - (1 << (format.exponent_bits - 1))) << 23);
    return __builtin_bit_cast(float, sign | moved) * rebias;
}

}  // namespace ascend_sim::rounding
