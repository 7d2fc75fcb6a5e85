// Comparisons, which give one bit for each element, and Select, which reads such bits.
#pragma once

#include "vector.h"

namespace AscendC {
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
}  // namespace AscendC

namespace ascend_sim {
// Null `bits` stand for the core's comparison register.
void compare(const char* name, const LocalAddress* bits, const Operand& a, const Source& b, AscendC::CMPMODE mode,
             Extent extent, Site site);
// What is null comes from the comparison register, as the mode says: the bits, their address, or the scalar.
void select(const Operand& dst, const LocalAddress* bits, const Operand& a, const Source* b, AscendC::SELMODE mode,
            Extent extent, Site site);
void load_comparison_register(LocalAddress source, Site site);
void store_comparison_register(LocalAddress target, Site site);
}  // namespace ascend_sim

namespace AscendC {

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             uint32_t count, Site site = Site()) {
    using namespace ascend_sim;
    compare("Compare", &dst.address, strided(src0), strided(src1), mode, first(count), site);
}
template <typename T, typename U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             ascend_sim::Mask mask, int32_t repeatTimes, const BinaryRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    compare("Compare", &dst.address, strided(src0, params.src0BlkStride, params.src0RepStride),
            strided(src1, params.src1BlkStride, params.src1RepStride), mode,
            masked < isSetMask && __NPU_ARCH__ != 2201 > (mask, repeatTimes, sizeof(T), "Compare", site), site);
}
template <typename T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode, ascend_sim::Mask mask,
             const BinaryRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    compare("Compare", nullptr, strided(src0, params.src0BlkStride), strided(src1, params.src1BlkStride), mode,
            masked<isSetMask>(mask, 1, sizeof(T), "Compare", site), site);
}

#define ASCEND_SIM_COMPARE_SCALAR(Name)                                                                               \
    template <typename T, typename U, typename Value>                                                                 \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, const Value& value, CMPMODE mode, uint32_t count, \
              Site site = Site()) {                                                                                   \
        using namespace ascend_sim;                                                                                   \
        compare(#Name, &dst.address, strided(src), scalar<T>(value), mode, first(count), site);                       \
    }                                                                                                                 \
    template <typename T, typename U, bool isSetMask = true, typename Value>                                          \
    void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, const Value& value, CMPMODE mode,                 \
              ascend_sim::Mask mask, int32_t repeatTimes, const UnaryRepeatParams& params, Site site = Site()) {      \
        using namespace ascend_sim;                                                                                   \
        compare(#Name, &dst.address, strided(src, params.srcBlkStride, params.srcRepStride), scalar<T>(value), mode,  \
                masked < isSetMask && __NPU_ARCH__ != 2201 > (mask, repeatTimes, sizeof(T), #Name, site), site);      \
    }
ASCEND_SIM_COMPARE_SCALAR(Compares)
ASCEND_SIM_COMPARE_SCALAR(CompareScalar)
#undef ASCEND_SIM_COMPARE_SCALAR

template <typename T>
struct TensorComparison {
    void store_bits(ascend_sim::LocalAddress bits, Site site) const {
        Compare(LocalTensor<uint8_t>(bits, 0), a, b, mode, a.GetSize(), site);
    }
    LocalTensor<T> a, b;
    CMPMODE mode;
};
#define ASCEND_SIM_SYMBOL(symbol, mode)                                                     \
    template <typename T>                                                                   \
    TensorComparison<T> operator symbol(const LocalTensor<T>& a, const LocalTensor<T>& b) { \
        return {a, b, CMPMODE::mode};                                                       \
    }
ASCEND_SIM_SYMBOL(<, LT)
ASCEND_SIM_SYMBOL(>, GT)
ASCEND_SIM_SYMBOL(==, EQ)
ASCEND_SIM_SYMBOL(<=, LE)
ASCEND_SIM_SYMBOL(>=, GE)
ASCEND_SIM_SYMBOL(!=, NE)
#undef ASCEND_SIM_SYMBOL

template <typename T>
void SetCmpMask(const LocalTensor<T>& src, Site site = Site()) {
    ascend_sim::load_comparison_register(src.address, site);
}
template <typename T>
void GetCmpMask(const LocalTensor<T>& dst, Site site = Site()) {
    ascend_sim::store_comparison_register(dst.address, site);
}

template <typename T, typename U, typename Other>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, const Other& src1,
            SELMODE mode, uint32_t count, Site site = Site()) {
    using namespace ascend_sim;
    const Source other = tensor_or_scalar<T>(src1);
    ascend_sim::select(strided(dst), &selMask.address, strided(src0), &other, mode, first(count), site);
}
// On DAV_2201 it sets the mask whatever isSetMask says.
template <typename T, typename U, bool isSetMask = true, typename Other>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, const Other& src1,
            SELMODE mode, ascend_sim::Mask mask, int32_t repeatTimes, const BinaryRepeatParams& params,
            Site site = Site()) {
    using namespace ascend_sim;
    Source other = tensor_or_scalar<T>(src1);
    other.strides = {params.src1BlkStride, params.src1RepStride};
    ascend_sim::select(strided(dst, params.dstBlkStride, params.dstRepStride), &selMask.address,
                       strided(src0, params.src0BlkStride, params.src0RepStride), &other, mode,
                       masked < isSetMask || __NPU_ARCH__ == 2201 > (mask, repeatTimes, sizeof(T), "Select", site),
                       site);
}
template <typename T, SELMODE mode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int32_t repeatTimes,
            const BinaryRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    const Source other = strided(src1, params.src1BlkStride, params.src1RepStride);
    ascend_sim::select(strided(dst, params.dstBlkStride, params.dstRepStride), nullptr,
                       strided(src0, params.src0BlkStride, params.src0RepStride), &other, mode, repeats(repeatTimes),
                       site);
}
template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const LocalTensor<T>& src0, int32_t repeatTimes,
            const BinaryRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    ascend_sim::select(strided(dst, params.dstBlkStride, params.dstRepStride), &selMask.address,
                       strided(src0, params.src0BlkStride, params.src0RepStride), nullptr,
                       SELMODE::VSEL_TENSOR_SCALAR_MODE, repeats(repeatTimes), site);
}

}  // namespace AscendC
