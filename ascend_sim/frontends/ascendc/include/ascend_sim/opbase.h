// The kernel's helper functions that the toolkit has from the vendor's opbase library.
#pragma once

#include <kernel_operator.h>

namespace Ops::Base {

template <typename T>
constexpr T FloorDiv(T a, T b) {
    return a / b;
}
template <typename T>
constexpr T CeilDiv(T a, T b) {
    return static_cast<T>((static_cast<uint64_t>(a) + static_cast<uint64_t>(b) - 1) / static_cast<uint64_t>(b));
}
template <typename T>
constexpr T FloorAlign(T a, T unit) {
    return FloorDiv(a, unit) * unit;
}
template <typename T>
constexpr T CeilAlign(T a, T unit) {
    return CeilDiv(a, unit) * unit;
}

constexpr uint32_t GetUbBlockSize() { return ascend_sim::BLOCK_BYTES; }
constexpr uint32_t GetVRegSize() { return ascend_sim::REPEAT_BYTES; }

}  // namespace Ops::Base
