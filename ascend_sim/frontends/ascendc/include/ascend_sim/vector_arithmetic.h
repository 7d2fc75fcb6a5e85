// Element-wise arithmetic. Elementary functions are the host's, so their last bit may differ from a card's.
#pragma once

#include "vector_forms.h"

namespace AscendC {

ASCEND_SIM_BINARY(Add, by_arch(F16 | F32 | I16 | I32, FLOATS | INTEGERS), a + b)
ASCEND_SIM_BINARY(Sub, by_arch(F16 | F32 | I16 | I32, FLOATS | INTEGERS), a - b)
ASCEND_SIM_BINARY(Mul, by_arch(F16 | F32 | I16 | I32, FLOATS | INTEGERS), a* b)

ASCEND_SIM_WITH_SCALAR(Adds, by_arch(F16 | F32 | I16 | I32, FLOATS | INTEGERS), a + b)
ASCEND_SIM_WITH_SCALAR(Muls, by_arch(F16 | F32 | I16 | I32, FLOATS | INTEGERS), a* b)

ASCEND_SIM_UNARY(Exp, by_arch(F16 | F32, F16 | F32), __builtin_expf(a))

template <typename T, typename Scalar>
void duplicate(ascend_sim::Strided<T> dst, Scalar scalar, ascend_sim::Extent extent, Site site) {
    using namespace ascend_sim::types;
    constexpr auto accepted = ascend_sim::by_arch(FLOATS | I16 | U16 | I32 | U32, FLOATS | INTEGERS | BOOL);
    ascend_sim::elementwise<accepted>(
        "Duplicate", extent, site, [value = static_cast<T>(scalar)] { return value; }, dst);
}

template <typename T, typename Scalar>
void Duplicate(const LocalTensor<T>& dst, Scalar scalar, int32_t count, Site site = Site()) {
    duplicate(ascend_sim::strided(dst), scalar, ascend_sim::first(count), site);
}

template <typename T, bool isSetMask = true, typename Scalar, typename Mask>
void Duplicate(const LocalTensor<T>& dst, Scalar scalar, Mask mask, int32_t repeatTimes, uint16_t dstBlockStride,
               uint8_t dstRepeatStride, Site site = Site()) {
    duplicate(ascend_sim::strided(dst, dstBlockStride, dstRepeatStride), scalar,
              ascend_sim::masked<isSetMask>(mask, repeatTimes, sizeof(T), "Duplicate", site), site);
}

}  // namespace AscendC
