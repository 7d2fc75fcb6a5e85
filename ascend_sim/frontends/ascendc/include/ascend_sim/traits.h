// The vendor's names for type traits.
#pragma once

#include <type_traits>

namespace AscendC {

template <typename A, typename B>
struct IsSameType : std::is_same<A, B> {};
template <bool condition, typename A, typename B>
struct Conditional : std::conditional<condition, A, B> {};
template <typename T>
using PrimT = T;

template <typename T, typename... Supported>
constexpr bool SupportType() {
    return (std::is_same_v<T, Supported> || ...);
}

namespace Std {
using std::bool_constant, std::false_type, std::integral_constant, std::true_type;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t;
using std::is_base_of, std::is_base_of_v, std::is_convertible, std::is_convertible_v, std::is_same, std::is_same_v;
using std::is_floating_point, std::is_floating_point_v, std::is_integral, std::is_integral_v;
using std::remove_const, std::remove_const_t, std::remove_cv, std::remove_cv_t;
using std::remove_reference, std::remove_reference_t;

template <typename T, typename U>
constexpr T min(const T& a, const U& b) {
    return b < a ? b : a;
}
template <typename T, typename U>
constexpr T max(const T& a, const U& b) {
    return a < b ? b : a;
}
}  // namespace Std

}  // namespace AscendC
