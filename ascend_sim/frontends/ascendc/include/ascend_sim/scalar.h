// Functions of the scalar unit.
#pragma once

#include <math.h>

#include "constants.h"
#include "numbers.h"

// The vendor's compiler has these built in.
template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, double>>, typename... Never>
constexpr T min(T a, T b, Never...) {
    return b < a ? b : a;
}
template <typename T, typename = std::enable_if_t<std::is_convertible_v<T, double>>, typename... Never>
constexpr T max(T a, T b, Never...) {
    return a < b ? b : a;
}

namespace AscendC {

template <typename From, typename To, RoundMode mode>
To ScalarCast(From value) {
    return ascend_sim::convert<To>(value, mode);
}
template <typename From, typename To, RoundMode mode>
To Cast(From value) {
    return ScalarCast<From, To, mode>(value);
}
inline bfloat16_t Cast(const float& value) { return value; }
inline float Cast(const bfloat16_t& value) { return value; }

template <typename T, typename U = uint64_t>
U GetScalarBitcodeValue(T value) {
    U bits{};
    __builtin_memcpy(&bits, &value, sizeof(T) < sizeof(U) ? sizeof(T) : sizeof(U));
    return bits;
}

inline int64_t CountLeadingZero(uint64_t value) { return value ? __builtin_clzll(value) : 64; }
inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }
inline int64_t CountBitsCntSameAsSignBit(int64_t value) {
    return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value);
}
template <int bit>
int64_t GetBitCount(uint64_t value) {
    return __builtin_popcountll(bit ? value : ~value);
}
template <int bit>
int64_t ScalarGetCountOfValue(uint64_t value) {
    return GetBitCount<bit>(value);
}
template <int bit>
int64_t GetSFFValue(uint64_t value) {
    return __builtin_ffsll(static_cast<int64_t>(bit ? value : ~value)) - 1;
}
template <int bit>
int64_t ScalarGetSFFValue(uint64_t value) {
    return GetSFFValue<bit>(value);
}

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr int32_t ConstCeil(int32_t a, int32_t b) { return (a + b - 1) / b; }

template <typename T>
void WriteGmByPassDCache(T* address, T value) {
    *address = value;
}
template <typename T>
T ReadGmByPassDCache(T* address) {
    return *address;
}

}  // namespace AscendC
