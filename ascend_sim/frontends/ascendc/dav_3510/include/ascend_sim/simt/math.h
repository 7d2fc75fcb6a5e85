// The scalar functions of threads. Those with C's names, such as expf, are the host's own.
#pragma once

#include <ascend_sim/scalar.h>

#include "../small_numbers.h"

#define ASCEND_SIM_VECTORS(name, T)                            \
    struct name##2 { T x, y; };                                \
    struct name##4 { T x, y, z, w; };                          \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
ASCEND_SIM_VECTORS(float, float)
ASCEND_SIM_VECTORS(int, int32_t)
ASCEND_SIM_VECTORS(uint, uint32_t)
ASCEND_SIM_VECTORS(short, int16_t)
ASCEND_SIM_VECTORS(ushort, uint16_t)
ASCEND_SIM_VECTORS(long, int64_t)
ASCEND_SIM_VECTORS(ulong, uint64_t)
#undef ASCEND_SIM_VECTORS
struct half2 {
    half x, y;
};
struct bfloat16x2_t {
    bfloat16_t x, y;
};

#define ASCEND_SIM_CONVERSION(name, From, To, mode) \
    inline To name(From value) { return ascend_sim::convert<To>(value, AscendC::RoundMode::CAST_##mode); }
#define ASCEND_SIM_CONVERSIONS(name, From, To)         \
    ASCEND_SIM_CONVERSION(name##_rn, From, To, RINT)   \
    ASCEND_SIM_CONVERSION(name##_rna, From, To, ROUND) \
    ASCEND_SIM_CONVERSION(name##_rz, From, To, TRUNC)  \
    ASCEND_SIM_CONVERSION(name##_rd, From, To, FLOOR)  \
    ASCEND_SIM_CONVERSION(name##_ru, From, To, CEIL)
ASCEND_SIM_CONVERSION(__half2float, half, float, RINT)
ASCEND_SIM_CONVERSION(__bfloat162float, bfloat16_t, float, RINT)
ASCEND_SIM_CONVERSION(__float2half, float, half, RINT)
ASCEND_SIM_CONVERSION(__float2bfloat16, float, bfloat16_t, RINT)
ASCEND_SIM_CONVERSIONS(__float2half, float, half)
ASCEND_SIM_CONVERSIONS(__float2bfloat16, float, bfloat16_t)
ASCEND_SIM_CONVERSIONS(__float2int, float, int32_t)
ASCEND_SIM_CONVERSIONS(__float2uint, float, uint32_t)
ASCEND_SIM_CONVERSIONS(__float2ll, float, int64_t)
ASCEND_SIM_CONVERSIONS(__int2float, int32_t, float)
ASCEND_SIM_CONVERSIONS(__uint2float, uint32_t, float)
ASCEND_SIM_CONVERSIONS(__ll2float, int64_t, float)
#undef ASCEND_SIM_CONVERSIONS
#undef ASCEND_SIM_CONVERSION

inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline float __int_as_float(int32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
inline int32_t __float_as_int(float value) { return __builtin_bit_cast(int32_t, value); }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return static_cast<uint32_t>(uint64_t{a} * b >> 32); }
inline int32_t __mulhi(int32_t a, int32_t b) { return static_cast<int32_t>(int64_t{a} * b >> 32); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return static_cast<uint64_t>(__uint128_t{a} * b >> 64); }
inline int64_t __mul_i32toi64(int32_t a, int32_t b) { return int64_t{a} * b; }
inline int32_t __popc(uint64_t bits) { return __builtin_popcountll(bits); }
inline int32_t __clz(uint32_t bits) { return bits ? __builtin_clz(bits) : 32; }
inline int32_t __ffs(uint32_t bits) { return __builtin_ffs(static_cast<int32_t>(bits)); }
#if !__GLIBC_PREREQ(2, 42)
inline float rsqrtf(float value) { return static_cast<float>(1 / sqrt(double{value})); }
#endif
inline float fdividef(float a, float b) { return a / b; }
inline bool __hisnan(float value) { return __builtin_isnan(value); }
inline bool __hisinf(float value) { return __builtin_isinf(value); }
// The host's library declares this name, but does not export it.
#define __expf expf

#define ASCEND_SIM_SCALAR(Name, formula)     \
    template <typename T>                    \
    T Name(T value) {                        \
        const ascend_sim::Wide<T> x = value; \
        return static_cast<T>(formula);      \
    }
ASCEND_SIM_SCALAR(__habs, fabsf(x))
ASCEND_SIM_SCALAR(hceil, ceilf(x))
ASCEND_SIM_SCALAR(hcos, cosf(x))
ASCEND_SIM_SCALAR(hexp, expf(x))
ASCEND_SIM_SCALAR(hfloor, floorf(x))
ASCEND_SIM_SCALAR(hlog, logf(x))
ASCEND_SIM_SCALAR(hlog10, log10f(x))
ASCEND_SIM_SCALAR(hlog2, log2f(x))
ASCEND_SIM_SCALAR(hrint, rintf(x))
ASCEND_SIM_SCALAR(hsin, sinf(x))
ASCEND_SIM_SCALAR(hsqrt, sqrtf(x))
ASCEND_SIM_SCALAR(htrunc, truncf(x))

namespace AscendC::Simt {

ASCEND_SIM_SCALAR(Abs, x > 0 ? x : 0 - x)
ASCEND_SIM_SCALAR(Acos, acosf(x))
ASCEND_SIM_SCALAR(Asin, asinf(x))
ASCEND_SIM_SCALAR(Atan, atanf(x))
ASCEND_SIM_SCALAR(Ceil, ceilf(x))
ASCEND_SIM_SCALAR(Cos, cosf(x))
ASCEND_SIM_SCALAR(Cosh, coshf(x))
ASCEND_SIM_SCALAR(Erf, erff(x))
ASCEND_SIM_SCALAR(Erfc, erfcf(x))
ASCEND_SIM_SCALAR(Exp, expf(x))
ASCEND_SIM_SCALAR(Exp2, exp2f(x))
ASCEND_SIM_SCALAR(Expm1, expm1f(x))
ASCEND_SIM_SCALAR(Floor, floorf(x))
ASCEND_SIM_SCALAR(Log, logf(x))
ASCEND_SIM_SCALAR(Log10, log10f(x))
ASCEND_SIM_SCALAR(Log1p, log1pf(x))
ASCEND_SIM_SCALAR(Log2, log2f(x))
ASCEND_SIM_SCALAR(Rint, rintf(x))
ASCEND_SIM_SCALAR(Round, roundf(x))
ASCEND_SIM_SCALAR(Rsqrt, rsqrtf(x))
ASCEND_SIM_SCALAR(Sin, sinf(x))
ASCEND_SIM_SCALAR(Sinh, sinhf(x))
ASCEND_SIM_SCALAR(Sqrt, sqrtf(x))
ASCEND_SIM_SCALAR(Tan, tanf(x))
ASCEND_SIM_SCALAR(Tanh, tanhf(x))
ASCEND_SIM_SCALAR(Trunc, truncf(x))
#undef ASCEND_SIM_SCALAR

#define ASCEND_SIM_SCALAR(Name, formula) \
    template <typename T>                \
    T Name(T a, T b) {                   \
        return static_cast<T>(formula);  \
    }
ASCEND_SIM_SCALAR(Atan2, atan2f(a, b))
ASCEND_SIM_SCALAR(Max, a < b || a != a ? b : a)
ASCEND_SIM_SCALAR(Min, b < a || a != a ? b : a)
ASCEND_SIM_SCALAR(Mod, fmodf(a, b))
ASCEND_SIM_SCALAR(Pow, powf(a, b))
#undef ASCEND_SIM_SCALAR

template <typename T>
T Fma(T a, T b, T c) {
    return static_cast<T>(fmaf(a, b, c));
}
inline bool IsNan(float value) { return __builtin_isnan(value); }
inline bool IsInf(float value) { return __builtin_isinf(value); }
inline bool IsFinite(float value) { return __builtin_isfinite(value); }

template <typename T>
T UintDiv(T dividend, T magic, T shift) {
    const auto high = static_cast<T>(__uint128_t{dividend} * magic >> 8 * sizeof(T));
    return static_cast<T>(high + dividend) >> shift;
}

enum class SatMode { NO_SAT, SAT };
template <typename To, typename From, RoundMode rounding, SatMode saturation = SatMode::NO_SAT>
To Cast(From value) {
    const To result = ascend_sim::convert<To>(value, rounding);
    if constexpr (saturation == SatMode::SAT && sizeof(To) == 2 && std::is_class_v<To>) {
        if (IsNan(result)) return 0;
        if (IsInf(result)) return result > 0 ? NumericLimits<To>::Max() : NumericLimits<To>::Lowest();
    }
    return result;
}

}  // namespace AscendC::Simt
