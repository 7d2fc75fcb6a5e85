// The instructions of DAV_2201 under the compiler's own names, on raw pointers. They use the core's mask as it is.
#pragma once

#include "copies.h"
#include "vector_arithmetic.h"
#include "vector_cast.h"
#include "vector_movement.h"
#include "vector_reductions.h"
#include "vector_selection.h"

namespace ascend_sim {

// A raw pointer is held only to the whole unified buffer.
LocalAddress address_in_ub(uint32_t offset, Site site);

template <typename T>
AscendC::LocalTensor<T> tensor_at(const T* pointer, Site site) {
    return {address_in_ub(static_cast<uint32_t>(reinterpret_cast<uintptr_t>(pointer)), site), 0};
}
template <typename T>
Operand raw(const T* pointer, Site site, uint32_t block = 1, uint32_t repeat = 8) {
    return strided(tensor_at(pointer, site), block, repeat);
}
template <typename T>
AscendC::GlobalTensor<T> global_at(const T* pointer) {
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(const_cast<T*>(pointer));
    return tensor;
}

}  // namespace ascend_sim

inline void set_mask_count() { AscendC::SetMaskCount(); }
inline void set_mask_norm() { AscendC::SetMaskNorm(); }
inline void set_vector_mask(uint64_t high, uint64_t low) { AscendC::SetVectorMask<half>(high, low); }
inline int64_t get_acc_val(ascend_sim::Site site = ascend_sim::Site()) { return AscendC::GetAccVal(site); }

#define ASCEND_SIM_SITE ascend_sim::Site site = ascend_sim::Site()
#define ASCEND_SIM_RAW(name) ascend_sim::raw(name, site, name##Block, name##Repeat)
#define ASCEND_SIM_UNARY_STRIDES uint16_t dstBlock, uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat
#define ASCEND_SIM_BINARY_STRIDES \
    uint8_t dstBlock, uint8_t aBlock, uint8_t bBlock, uint8_t dstRepeat, uint8_t aRepeat, uint8_t bRepeat

#define ASCEND_SIM_INTRINSIC(name, Name)                                                                  \
    template <typename T>                                                                                 \
    void name(T* dst, const T* src, uint8_t count, ASCEND_SIM_UNARY_STRIDES, ASCEND_SIM_SITE) {           \
        ascend_sim::apply(AscendC::formulas::Name, ascend_sim::repeats(count), site, ASCEND_SIM_RAW(dst), \
                          ASCEND_SIM_RAW(src));                                                           \
    }
ASCEND_SIM_INTRINSIC(vabs, Abs)
ASCEND_SIM_INTRINSIC(vexp, Exp)
ASCEND_SIM_INTRINSIC(vln, Ln)
ASCEND_SIM_INTRINSIC(vrec, Reciprocal)
ASCEND_SIM_INTRINSIC(vrelu, Relu)
ASCEND_SIM_INTRINSIC(vrsqrt, Rsqrt)
ASCEND_SIM_INTRINSIC(vsqrt, Sqrt)
#undef ASCEND_SIM_INTRINSIC

#define ASCEND_SIM_INTRINSIC(name, Name)                                                                   \
    template <typename T>                                                                                  \
    void name(T* dst, const T* a, const T* b, uint8_t count, ASCEND_SIM_BINARY_STRIDES, ASCEND_SIM_SITE) { \
        ascend_sim::apply(AscendC::formulas::Name, ascend_sim::repeats(count), site, ASCEND_SIM_RAW(dst),  \
                          ASCEND_SIM_RAW(a), ASCEND_SIM_RAW(b));                                           \
    }
ASCEND_SIM_INTRINSIC(vadd, Add)
ASCEND_SIM_INTRINSIC(vand, And)
ASCEND_SIM_INTRINSIC(vdiv, Div)
ASCEND_SIM_INTRINSIC(vmax, Max)
ASCEND_SIM_INTRINSIC(vmin, Min)
ASCEND_SIM_INTRINSIC(vmul, Mul)
ASCEND_SIM_INTRINSIC(vor, Or)
ASCEND_SIM_INTRINSIC(vsub, Sub)
#undef ASCEND_SIM_INTRINSIC

#define ASCEND_SIM_INTRINSIC(name, Name)                                                                     \
    template <typename T, typename Value>                                                                    \
    void name(T* dst, const T* src, Value value, uint8_t count, ASCEND_SIM_UNARY_STRIDES, ASCEND_SIM_SITE) { \
        ascend_sim::apply(AscendC::formulas::Name, ascend_sim::repeats(count), site, ASCEND_SIM_RAW(dst),    \
                          ASCEND_SIM_RAW(src), ascend_sim::scalar<T>(value));                                \
    }
ASCEND_SIM_INTRINSIC(vadds, Adds)
ASCEND_SIM_INTRINSIC(vmaxs, Maxs)
ASCEND_SIM_INTRINSIC(vmins, Mins)
ASCEND_SIM_INTRINSIC(vmuls, Muls)
#undef ASCEND_SIM_INTRINSIC

#define ASCEND_SIM_INTRINSIC(name, From, To, mode)                                                                 \
    inline void vconv_##name(To* dst, const From* src, uint8_t count, ASCEND_SIM_UNARY_STRIDES, ASCEND_SIM_SITE) { \
        ascend_sim::cast(ASCEND_SIM_RAW(dst), ASCEND_SIM_RAW(src), AscendC::RoundMode::CAST_##mode,                \
                         ascend_sim::repeats(count), site);                                                        \
    }
#define ASCEND_SIM_ROUNDINGS(name, From, To)       \
    ASCEND_SIM_INTRINSIC(name##r, From, To, RINT)  \
    ASCEND_SIM_INTRINSIC(name##f, From, To, FLOOR) \
    ASCEND_SIM_INTRINSIC(name##c, From, To, CEIL)  \
    ASCEND_SIM_INTRINSIC(name##a, From, To, ROUND) \
    ASCEND_SIM_INTRINSIC(name##z, From, To, TRUNC)
ASCEND_SIM_INTRINSIC(f162f32, half, float, NONE)
ASCEND_SIM_INTRINSIC(bf162f32, bfloat16_t, float, NONE)
ASCEND_SIM_INTRINSIC(f322f16, float, half, NONE)
ASCEND_SIM_INTRINSIC(s162f16, int16_t, half, NONE)
ASCEND_SIM_INTRINSIC(s162f32, int16_t, float, NONE)
ASCEND_SIM_INTRINSIC(s322f32, int32_t, float, NONE)
ASCEND_SIM_ROUNDINGS(f162s32, half, int32_t)
ASCEND_SIM_ROUNDINGS(f322bf16, float, bfloat16_t)
ASCEND_SIM_ROUNDINGS(f322f16, float, half)
ASCEND_SIM_ROUNDINGS(f322s16, float, int16_t)
ASCEND_SIM_ROUNDINGS(f322s32, float, int32_t)
#undef ASCEND_SIM_ROUNDINGS
#undef ASCEND_SIM_INTRINSIC

template <typename T, typename Value>
void vector_dup(T* dst, Value value, uint8_t count, uint16_t dstBlock, uint16_t, uint16_t dstRepeat, uint16_t,
                ASCEND_SIM_SITE) {
    ascend_sim::apply(AscendC::formulas::Duplicate, ascend_sim::repeats(count), site, ASCEND_SIM_RAW(dst),
                      ascend_sim::scalar<T>(value));
}

#define ASCEND_SIM_INTRINSIC(name, target_at, source_at)                                                       \
    inline void name(void* dst, const void* src, uint8_t, uint16_t rows, uint16_t blocks, uint16_t srcGap,     \
                     uint16_t dstGap, ASCEND_SIM_SITE) {                                                       \
        const auto *to = static_cast<const uint8_t*>(dst), *from = static_cast<const uint8_t*>(src);           \
        AscendC::DataCopy(ascend_sim::target_at, ascend_sim::source_at, {rows, blocks, srcGap, dstGap}, site); \
    }
ASCEND_SIM_INTRINSIC(copy_gm_to_ubuf, tensor_at(to, site), global_at(from))
ASCEND_SIM_INTRINSIC(copy_ubuf_to_gm, global_at(to), tensor_at(from, site))
ASCEND_SIM_INTRINSIC(copy_ubuf_to_ubuf, tensor_at(to, site), tensor_at(from, site))
#undef ASCEND_SIM_INTRINSIC
#undef ASCEND_SIM_BINARY_STRIDES
#undef ASCEND_SIM_UNARY_STRIDES
#undef ASCEND_SIM_RAW
#undef ASCEND_SIM_SITE

// The vendor's inner functions that its released kernels call.
namespace AscendC {

template <typename T>
void DuplicateImpl(T* dst, const std::common_type_t<T>& value, int32_t count, Site site = Site()) {
    Duplicate(ascend_sim::tensor_at(dst, site), value, count, site);
}
template <typename T>
void DataCopyUB2GMImpl(T* dst, T* src, const DataCopyParams& params, Site site = Site()) {
    DataCopy(ascend_sim::global_at(dst), ascend_sim::tensor_at(src, site), params, site);
}
template <typename T>
void DataCopyPadGm2UBImpl(T* dst, T* src, const DataCopyExtParams& params, const DataCopyPadExtParams<T>& pad,
                          Site site = Site()) {
    DataCopyPad(ascend_sim::tensor_at(dst, site), ascend_sim::global_at(src), params, pad, site);
}
template <typename T>
void DataCopyPadUB2GMImpl(T* dst, T* src, const DataCopyExtParams& params, Site site = Site()) {
    DataCopyPad(ascend_sim::global_at(dst), ascend_sim::tensor_at(src, site), params, site);
}
template <typename T>
void TransDataTo5HDImpl(T* const* dstList, T* const* srcList, const TransDataTo5HDParams& params, Site site = Site()) {
    TransDataTo5HD<T>(reinterpret_cast<const uint64_t*>(dstList), reinterpret_cast<const uint64_t*>(srcList), params,
                      site);
}

}  // namespace AscendC
