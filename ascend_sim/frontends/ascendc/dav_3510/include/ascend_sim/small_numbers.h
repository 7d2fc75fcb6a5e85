// The element types that DAV_3510 adds, and the limits of all types.
#pragma once

#include <ascend_sim/vector_arithmetic.h>

#include <limits>

namespace ascend_sim {

namespace types {
// To the instructions that both architectures have, each of these is OTHER.
constexpr Types E4M3 = OTHER | 1 << 16, E5M2 = OTHER | 1 << 17, E8M0 = OTHER | 1 << 18, HIF8 = OTHER | 1 << 19,
                E2M1 = OTHER | 1 << 20, E1M2 = OTHER | 1 << 21, COMPLEX = OTHER | 1 << 22;
}  // namespace types

double decode_small(uint32_t bits, Types type);
uint32_t encode_small(double value, Types type, RoundMode mode, bool saturates);

template <Types type>
struct Float8 {
    uint8_t bits;

    Float8() = default;
    template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, double>>>
    Float8(T value, RoundMode mode = type == types::HIF8 ? RoundMode::CAST_ROUND : RoundMode::CAST_RINT)
        : bits(static_cast<uint8_t>(encode_small(value, type, mode, false))) {}
    operator float() const { return static_cast<float>(decode_small(bits, type)); }
};

// Two numbers of 4 bits, the first in the low half.
template <Types type>
struct PackedPair {
    uint8_t bits;

    PackedPair() = default;
    constexpr PackedPair(int both) : bits(static_cast<uint8_t>(both)) {}
};

template <Types type>
constexpr Types type_of<Float8<type>> = type;
template <Types type>
constexpr Types type_of<PackedPair<type>> = type;

}  // namespace ascend_sim

using fp8_e4m3fn_t = ascend_sim::Float8<ascend_sim::types::E4M3>;
using fp8_e5m2_t = ascend_sim::Float8<ascend_sim::types::E5M2>;
using fp8_e8m0_t = ascend_sim::Float8<ascend_sim::types::E8M0>;
using hifloat8_t = ascend_sim::Float8<ascend_sim::types::HIF8>;
using fp4x2_e2m1_t = ascend_sim::PackedPair<ascend_sim::types::E2M1>;
using fp4x2_e1m2_t = ascend_sim::PackedPair<ascend_sim::types::E1M2>;
using int4x2_t = ascend_sim::PackedPair<ascend_sim::types::I4>;
using float8_e4m3_t = fp8_e4m3fn_t;
using float8_e5m2_t = fp8_e5m2_t;
using float8_e8m0_t = fp8_e8m0_t;
using float4_e2m1x2_t = fp4x2_e2m1_t;
using float4_e1m2x2_t = fp4x2_e1m2_t;

namespace AscendC {

using ::fp4x2_e1m2_t, ::fp4x2_e2m1_t, ::fp8_e4m3fn_t, ::fp8_e5m2_t, ::fp8_e8m0_t, ::hifloat8_t, ::int4x2_t;

template <typename T>
struct Complex {
    using EleType = T;
    Complex() = default;
    Complex(T realPart, T imaginaryPart) : real(realPart), imag(imaginaryPart) {}
    template <typename U, typename = std::enable_if_t<std::is_convertible_v<U, double>>>
    Complex(U realPart) : real(realPart), imag(0) {}
    bool operator==(const Complex& other) const { return real == other.real && imag == other.imag; }
    T real, imag;
};

template <typename T>
class NumericLimits {
    static constexpr T choose(T for_others, uint16_t for_half, uint16_t for_bfloat16) {
        if constexpr (std::is_class_v<T>) {
            return __builtin_bit_cast(T, std::is_same_v<T, half> ? for_half : for_bfloat16);
        } else {
            return for_others;
        }
    }
    using Standard = std::numeric_limits<std::conditional_t<std::is_class_v<T>, int8_t, T>>;

public:
    static constexpr T Max() { return choose(Standard::max(), 0x7bff, 0x7f7f); }
    static constexpr T Lowest() { return choose(Standard::lowest(), 0xfbff, 0xff7f); }
    static constexpr T Min() { return choose(Standard::min(), 0x0400, 0x0080); }
    static constexpr T DeNormMin() { return choose(Standard::denorm_min(), 1, 1); }
    static constexpr T Infinity() { return choose(Standard::infinity(), 0x7c00, 0x7f80); }
    static constexpr T NegativeInfinity() { return choose(-Standard::infinity(), 0xfc00, 0xff80); }
    static constexpr T QuietNaN() { return choose(Standard::quiet_NaN(), 0x7e00, 0x7fc0); }

#define ASCEND_SIM_FILL_WITH(Name)                                                    \
    static void Name(const LocalTensor<T>& dst, uint32_t count, Site site = Site()) { \
        Duplicate(dst, Name(), count, site);                                          \
    }
    ASCEND_SIM_FILL_WITH(Max)
    ASCEND_SIM_FILL_WITH(Lowest)
    ASCEND_SIM_FILL_WITH(Min)
    ASCEND_SIM_FILL_WITH(DeNormMin)
    ASCEND_SIM_FILL_WITH(Infinity)
    ASCEND_SIM_FILL_WITH(NegativeInfinity)
    ASCEND_SIM_FILL_WITH(QuietNaN)
#undef ASCEND_SIM_FILL_WITH
};

}  // namespace AscendC

using complex32 = AscendC::Complex<half>;
using complex64 = AscendC::Complex<float>;

template <typename T>
constexpr ascend_sim::Types ascend_sim::type_of<AscendC::Complex<T>> = ascend_sim::types::COMPLEX;
