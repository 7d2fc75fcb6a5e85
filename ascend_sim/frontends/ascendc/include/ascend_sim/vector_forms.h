// Each macro defines every form of one element-wise instruction: by count, and with a mask, repeats and strides.
//
// To add an instruction, use one of these, and give it a line in runtime/formulas.cpp.
#pragma once

#include "vector.h"

#define ASCEND_SIM_FORMULA(Name)             \
    namespace formulas {                     \
    extern const ::ascend_sim::Formula Name; \
    }

// Kernels pass instructions as pointers, which needs the vendor's very signature. A call seldom picks this form.
#define ASCEND_SIM_FOR_POINTERS(Name, Parameters, ...)                                        \
    template <typename T, template <typename> class Tensor = LocalTensor, typename Value = T> \
    void Name(const Tensor<T>& dst, const Tensor<T>& src, Parameters) {                       \
        Name(dst, src, __VA_ARGS__, ASCEND_SIM_CALLER);                                       \
    }
#define ASCEND_SIM_LIST(...) __VA_ARGS__

#define ASCEND_SIM_UNARY(Name) ASCEND_SIM_UNARY_CALLS(Name) ASCEND_SIM_FOR_POINTERS(Name, const int32_t& count, count)
#define ASCEND_SIM_UNARY_CALLS(Name)                                                                              \
    ASCEND_SIM_FORMULA(Name)                                                                                      \
    template <typename T>                                                                                         \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count, Site site = Site()) {          \
        using namespace ::ascend_sim;                                                                             \
        apply(formulas::Name, first(count), site, strided(dst), strided(src));                                    \
    }                                                                                                             \
    template <typename T, bool isSetMask = true>                                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, ::ascend_sim::Mask mask, int32_t repeatTimes, \
              const UnaryRepeatParams& params, Site site = Site()) {                                              \
        using namespace ::ascend_sim;                                                                             \
        apply(formulas::Name, masked<isSetMask>(mask, repeatTimes, sizeof(T), #Name, site), site,                 \
              strided(dst, params.dstBlkStride, params.dstRepStride),                                             \
              strided(src, params.srcBlkStride, params.srcRepStride));                                            \
    }

// `U` is the sources' type. The last arguments are the template's type parameters.
#define ASCEND_SIM_TWO_SOURCES(Name, U, ...)                                                                        \
    ASCEND_SIM_FORMULA(Name)                                                                                        \
    template <__VA_ARGS__>                                                                                          \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1, int32_t count,     \
              Site site = Site()) {                                                                                 \
        using namespace ::ascend_sim;                                                                               \
        apply(formulas::Name, first(count), site, strided(dst), strided(src0), strided(src1));                      \
    }                                                                                                               \
    template <__VA_ARGS__, bool isSetMask = true>                                                                   \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,                    \
              ::ascend_sim::Mask mask, int32_t repeatTimes, const BinaryRepeatParams& params, Site site = Site()) { \
        using namespace ::ascend_sim;                                                                               \
        apply(formulas::Name, masked<isSetMask>(mask, repeatTimes, widest<T, U>, #Name, site), site,                \
              strided(dst, params.dstBlkStride, params.dstRepStride),                                               \
              strided(src0, params.src0BlkStride, params.src0RepStride),                                            \
              strided(src1, params.src1BlkStride, params.src1RepStride));                                           \
    }
#define ASCEND_SIM_BINARY(Name)                                                                                     \
    ASCEND_SIM_TWO_SOURCES(Name, T, typename T)                                                                     \
    ASCEND_SIM_FOR_POINTERS(Name, ASCEND_SIM_LIST(const LocalTensor<T>& other, const int32_t& count), other, count) \
    template <typename T, typename Count, typename Times,                                                           \
              typename = std::enable_if_t<std::is_same_v<Count, uint64_t> && std::is_same_v<Times, uint8_t>>>       \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, Count mask,        \
              Times repeatTimes, const BinaryRepeatParams& params) {                                                \
        Name(dst, src0, src1, mask, repeatTimes, params, ASCEND_SIM_CALLER);                                        \
    }
#define ASCEND_SIM_MIXED_BINARY(Name) ASCEND_SIM_TWO_SOURCES(Name, U, typename T, typename U)

// The scalar is first rounded into the source's type.
#define ASCEND_SIM_SOURCE_AND_SCALAR(Name, U, ...)                                                               \
    ASCEND_SIM_FORMULA(Name)                                                                                     \
    template <__VA_ARGS__, bool isSetMask = true, typename Value>                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, const Value& value, int32_t count,           \
              Site site = Site()) {                                                                              \
        using namespace ::ascend_sim;                                                                            \
        apply(formulas::Name, isSetMask ? first(count) : repeats(1), site, strided(dst), strided(src),           \
              scalar<U>(value));                                                                                 \
    }                                                                                                            \
    template <__VA_ARGS__, bool isSetMask = true, typename Value>                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, const Value& value, ::ascend_sim::Mask mask, \
              int32_t repeatTimes, const UnaryRepeatParams& params, Site site = Site()) {                        \
        using namespace ::ascend_sim;                                                                            \
        apply(formulas::Name, masked<isSetMask>(mask, repeatTimes, widest<T, U>, #Name, site), site,             \
              strided(dst, params.dstBlkStride, params.dstRepStride),                                            \
              strided(src, params.srcBlkStride, params.srcRepStride), scalar<U>(value));                         \
    }
#define ASCEND_SIM_WITH_SCALAR(Name)                  \
    ASCEND_SIM_SOURCE_AND_SCALAR(Name, T, typename T) \
    ASCEND_SIM_FOR_POINTERS(Name, ASCEND_SIM_LIST(const Value& value, const int32_t& count), value, count)

namespace ascend_sim {
template <typename T, typename U>
constexpr uint32_t widest = sizeof(T) > sizeof(U) ? sizeof(T) : sizeof(U);
}
