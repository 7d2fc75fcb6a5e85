// The element types, and conversions between them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "rounding.h"

namespace ascend_sim {

// CAST_NONE rounds to nearest even.
uint32_t encode_float(double value, FloatFormat format, RoundMode mode);
uint32_t encode_integer(uint64_t magnitude, bool negative, FloatFormat format, RoundMode mode);
float decode_float(uint32_t bits, FloatFormat format);
double round_to_whole(double value, RoundMode mode);
// NaN gives 0.
int64_t saturate(double whole, int64_t lowest, int64_t highest);

template <typename T>
constexpr uint32_t encode(T value, FloatFormat format, RoundMode mode) {
    if (__builtin_is_constant_evaluated()) return rounding::encode_float(static_cast<double>(value), format, mode);
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
        const bool negative = std::is_signed_v<T> && static_cast<int64_t>(value) < 0;
        const auto bits = static_cast<uint64_t>(value);
        return encode_integer(negative ? -bits : bits, negative, format, mode);
    } else {
        return encode_float(static_cast<double>(value), format, mode);
    }
}

// Arithmetic widens it to float. Storing the result rounds once.
template <int ExponentBits, int FractionBits>
struct NarrowFloat {
    static constexpr FloatFormat format{ExponentBits, FractionBits};
    uint16_t bits;

    NarrowFloat() = default;
    template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, double>>>
    constexpr NarrowFloat(T value, RoundMode mode = RoundMode::CAST_RINT)
        : bits(static_cast<uint16_t>(encode(value, format, mode))) {}

    constexpr operator float() const {
        return __builtin_is_constant_evaluated() ? rounding::decode_float(bits, format) : decode_float(bits, format);
    }
    constexpr NarrowFloat operator-() const { return -static_cast<float>(*this); }
    NarrowFloat& operator+=(float other) { return *this = *this + other; }
    NarrowFloat& operator-=(float other) { return *this = *this - other; }
    NarrowFloat& operator*=(float other) { return *this = *this * other; }
    NarrowFloat& operator/=(float other) { return *this = *this / other; }
};

}  // namespace ascend_sim

using half = ascend_sim::NarrowFloat<5, 10>;
using bfloat16_t = ascend_sim::NarrowFloat<8, 7>;
using float16_t = half;
using float32_t = float;

namespace AscendC {
// Two of these lie in a byte, the first in its low half.
struct int4b_t {
    int4b_t() = default;
    int4b_t(int value) : storage(static_cast<uint8_t>(value & 0xf)) {}
    operator int() const { return ((storage & 0xf) ^ 8) - 8; }
    uint8_t storage;
};
}  // namespace AscendC

namespace ascend_sim {

// One bit for each element type, so that a set of types is a mask.
using Types = uint32_t;
namespace types {
constexpr Types I8 = 1 << 0, U8 = 1 << 1, I16 = 1 << 2, U16 = 1 << 3, I32 = 1 << 4, U32 = 1 << 5, I64 = 1 << 6,
                U64 = 1 << 7, F16 = 1 << 8, BF16 = 1 << 9, F32 = 1 << 10, BOOL = 1 << 11, I4 = 1 << 12, OTHER = 1 << 13;
constexpr Types INTEGERS = I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64;
constexpr Types FLOATS = F16 | BF16 | F32;
}  // namespace types

template <typename T>
constexpr Types type_of = types::OTHER;
template <>
inline constexpr Types type_of<int8_t> = types::I8;
template <>
inline constexpr Types type_of<uint8_t> = types::U8;
template <>
inline constexpr Types type_of<int16_t> = types::I16;
template <>
inline constexpr Types type_of<uint16_t> = types::U16;
template <>
inline constexpr Types type_of<int32_t> = types::I32;
template <>
inline constexpr Types type_of<uint32_t> = types::U32;
template <>
inline constexpr Types type_of<int64_t> = types::I64;
template <>
inline constexpr Types type_of<uint64_t> = types::U64;
template <>
inline constexpr Types type_of<half> = types::F16;
template <>
inline constexpr Types type_of<bfloat16_t> = types::BF16;
template <>
inline constexpr Types type_of<float> = types::F32;
template <>
inline constexpr Types type_of<bool> = types::BOOL;
template <>
inline constexpr Types type_of<AscendC::int4b_t> = types::I4;

const char* type_name(Types type);

template <typename T>
constexpr uint64_t bytes_of(uint64_t count) {
    return type_of<T> == types::I4 ? count / 2 : count * sizeof(T);
}

// The type that arithmetic on T uses.
template <typename T>
using Wide = std::conditional_t<(type_of<T> & types::FLOATS) != 0, float, T>;

// What the Cast instruction does to one element. Integers saturate. A float into its own type is made whole.
template <typename To, typename From>
To convert(From value, RoundMode mode) {
    if constexpr (std::is_integral_v<To>) {
        constexpr int bits = 8 * sizeof(To) - (std::is_signed_v<To> || sizeof(To) == 8);
        constexpr auto highest = static_cast<int64_t>((uint64_t{1} << bits) - 1);
        constexpr int64_t lowest = std::is_signed_v<To> ? -highest - 1 : 0;
        if constexpr (std::is_integral_v<From>) {
            const auto whole = static_cast<int64_t>(value);
            return static_cast<To>(whole < lowest ? lowest : whole > highest ? highest : whole);
        } else {
            return static_cast<To>(saturate(round_to_whole(value, mode), lowest, highest));
        }
    } else if constexpr (std::is_same_v<To, From>) {
        return mode == RoundMode::CAST_NONE ? value : static_cast<To>(round_to_whole(value, mode));
    } else if constexpr (std::is_same_v<To, float> && sizeof(From) <= 2) {
        return static_cast<float>(value);
    } else if constexpr (std::is_same_v<To, float>) {
        return __builtin_bit_cast(float, encode(value, FloatFormat{8, 23}, mode));
    } else {
        return To(value, mode);
    }
}

}  // namespace ascend_sim

namespace AscendC {
using ::bfloat16_t;
using ::half;

template <typename T>
float ToFloat(const T& value) {
    return static_cast<float>(value);
}
inline bfloat16_t ToBfloat16(float value) { return value; }
}  // namespace AscendC
