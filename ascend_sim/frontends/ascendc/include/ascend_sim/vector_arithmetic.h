// Element-wise instructions.
#pragma once

#include "vector_forms.h"

namespace AscendC {

ASCEND_SIM_UNARY(Abs)
ASCEND_SIM_UNARY(Exp)
ASCEND_SIM_UNARY(Ln)
ASCEND_SIM_UNARY(Not)
ASCEND_SIM_UNARY(Reciprocal)
ASCEND_SIM_UNARY(Relu)
ASCEND_SIM_UNARY(Rsqrt)
ASCEND_SIM_UNARY(Sqrt)

ASCEND_SIM_BINARY(Add)
ASCEND_SIM_BINARY(AddRelu)
ASCEND_SIM_BINARY(And)
ASCEND_SIM_BINARY(Div)
ASCEND_SIM_BINARY(FusedMulAdd)
ASCEND_SIM_BINARY(FusedMulAddRelu)
ASCEND_SIM_BINARY(Max)
ASCEND_SIM_BINARY(Min)
ASCEND_SIM_BINARY(Mul)
ASCEND_SIM_BINARY(MulAddRelu)
ASCEND_SIM_BINARY(Or)
ASCEND_SIM_BINARY(Sub)
ASCEND_SIM_BINARY(SubRelu)
ASCEND_SIM_MIXED_BINARY(AddReluCast)
ASCEND_SIM_MIXED_BINARY(MulAddDst)
ASCEND_SIM_MIXED_BINARY(MulCast)
ASCEND_SIM_MIXED_BINARY(SubReluCast)

ASCEND_SIM_WITH_SCALAR(Adds)
ASCEND_SIM_WITH_SCALAR(LeakyRelu)
ASCEND_SIM_WITH_SCALAR(Maxs)
ASCEND_SIM_WITH_SCALAR(Mins)
ASCEND_SIM_WITH_SCALAR(Muls)
ASCEND_SIM_WITH_SCALAR(ShiftLeft)
ASCEND_SIM_WITH_SCALAR(ShiftRight)
ASCEND_SIM_SOURCE_AND_SCALAR(Axpy, U, typename T, typename U)

#if __NPU_ARCH__ != 2201
ASCEND_SIM_UNARY(Neg)
ASCEND_SIM_WITH_SCALAR(Ands)
ASCEND_SIM_WITH_SCALAR(Divs)
ASCEND_SIM_WITH_SCALAR(Ors)
ASCEND_SIM_WITH_SCALAR(Subs)
#endif

ASCEND_SIM_FORMULA(RoundingShiftRight)
template <typename T, bool isSetMask = true, typename Value>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const Value& value, ascend_sim::Mask mask,
                int32_t repeatTimes, const UnaryRepeatParams& params, bool roundEn, Site site = Site()) {
    using namespace ascend_sim;
    apply(roundEn && std::is_signed_v<T> ? formulas::RoundingShiftRight : formulas::ShiftRight,
          masked<isSetMask>(mask, repeatTimes, sizeof(T), "ShiftRight", site), site,
          strided(dst, params.dstBlkStride, params.dstRepStride),
          strided(src, params.srcBlkStride, params.srcRepStride), scalar<T>(value));
}

ASCEND_SIM_FORMULA(Duplicate)
template <typename T, bool isSetMask = true, typename Value>
void Duplicate(const LocalTensor<T>& dst, const Value& value, int32_t count, Site site = Site()) {
    using namespace ascend_sim;
    apply(formulas::Duplicate, first(count), site, strided(dst), scalar<T>(value));
}
template <typename T, bool isSetMask = true, typename Value>
void Duplicate(const LocalTensor<T>& dst, const Value& value, ascend_sim::Mask mask, int32_t repeatTimes,
               uint16_t dstBlockStride, uint8_t dstRepeatStride, Site site = Site()) {
    using namespace ascend_sim;
    apply(formulas::Duplicate, masked<isSetMask>(mask, repeatTimes, sizeof(T), "Duplicate", site), site,
          strided(dst, dstBlockStride, dstRepeatStride), scalar<T>(value));
}

#define ASCEND_SIM_SYMBOL(symbol, Name)                                                            \
    template <typename T>                                                                          \
    ascend_sim::Combination<T> operator symbol(const LocalTensor<T>& a, const LocalTensor<T>& b) { \
        return {formulas::Name, a.address, b.address};                                             \
    }
ASCEND_SIM_SYMBOL(+, Add)
ASCEND_SIM_SYMBOL(-, Sub)
ASCEND_SIM_SYMBOL(*, Mul)
ASCEND_SIM_SYMBOL(/, Div)
ASCEND_SIM_SYMBOL(&, And)
ASCEND_SIM_SYMBOL(|, Or)
#undef ASCEND_SIM_SYMBOL

}  // namespace AscendC
