// Each macro defines every form of one instruction: by count, and by repeats with a counted or a bitwise mask.
//
// `accepted` is a by_arch(...) of types. `formula` is an expression in `a`, and in `b` for the second source or the
// scalar. They are float for every floating type.
#pragma once

#include "vector.h"

#define ASCEND_SIM_BOTH_MASKS(FORM, ...) \
    FORM(uint64_t, __VA_ARGS__)          \
    FORM(::ascend_sim::MaskBits, __VA_ARGS__)

namespace ascend_sim {

// A bitwise mask. It is a class, so that a literal 0 is a count and not a null pointer.
struct MaskBits {
    MaskBits(const uint64_t* words) : bits(words) {}
    operator const uint64_t*() const { return bits; }
    const uint64_t* bits;
};

template <bool isSetMask, typename Mask>
Extent masked(Mask mask, int64_t repeat_count, uint32_t element_bytes, const char* instruction, Site site) {
    if (isSetMask) set_mask(mask, element_bytes, instruction, site);
    return repeats(repeat_count);
}

}  // namespace ascend_sim

#define ASCEND_SIM_UNARY(Name, accepted, formula)                                                        \
    template <typename T>                                                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count, Site site = Site()) { \
        using namespace ::ascend_sim;                                                                    \
        using namespace ::ascend_sim::types;                                                             \
        auto element = [](auto x) {                                                                      \
            const Wide<decltype(x)> a = x;                                                               \
            return formula;                                                                              \
        };                                                                                               \
        elementwise<accepted>(#Name, first(count), site, element, strided(dst), strided(src));           \
    }                                                                                                    \
    ASCEND_SIM_BOTH_MASKS(ASCEND_SIM_UNARY_REPEATED, Name, accepted, formula)

#define ASCEND_SIM_UNARY_REPEATED(Mask, Name, accepted, formula)                                                  \
    template <typename T, bool isSetMask = true>                                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Mask mask, int32_t repeatTimes,               \
              const UnaryRepeatParams& params, Site site = Site()) {                                              \
        using namespace ::ascend_sim;                                                                             \
        using namespace ::ascend_sim::types;                                                                      \
        auto element = [](auto x) {                                                                               \
            const Wide<decltype(x)> a = x;                                                                        \
            return formula;                                                                                       \
        };                                                                                                        \
        elementwise<accepted>(#Name, masked<isSetMask>(mask, repeatTimes, sizeof(T), #Name, site), site, element, \
                              strided(dst, params.dstBlkStride, params.dstRepStride),                             \
                              strided(src, params.srcBlkStride, params.srcRepStride));                            \
    }

#define ASCEND_SIM_BINARY(Name, accepted, formula)                                                              \
    template <typename T>                                                                                       \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int32_t count, \
              Site site = Site()) {                                                                             \
        using namespace ::ascend_sim;                                                                           \
        using namespace ::ascend_sim::types;                                                                    \
        auto element = [](auto x, auto y) {                                                                     \
            const Wide<decltype(x)> a = x, b = y;                                                               \
            return formula;                                                                                     \
        };                                                                                                      \
        elementwise<accepted>(#Name, first(count), site, element, strided(dst), strided(src0), strided(src1));  \
    }                                                                                                           \
    ASCEND_SIM_BOTH_MASKS(ASCEND_SIM_BINARY_REPEATED, Name, accepted, formula)

#define ASCEND_SIM_BINARY_REPEATED(Mask, Name, accepted, formula)                                                 \
    template <typename T, bool isSetMask = true>                                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, Mask mask,       \
              int32_t repeatTimes, const BinaryRepeatParams& params, Site site = Site()) {                        \
        using namespace ::ascend_sim;                                                                             \
        using namespace ::ascend_sim::types;                                                                      \
        auto element = [](auto x, auto y) {                                                                       \
            const Wide<decltype(x)> a = x, b = y;                                                                 \
            return formula;                                                                                       \
        };                                                                                                        \
        elementwise<accepted>(#Name, masked<isSetMask>(mask, repeatTimes, sizeof(T), #Name, site), site, element, \
                              strided(dst, params.dstBlkStride, params.dstRepStride),                             \
                              strided(src0, params.src0BlkStride, params.src0RepStride),                          \
                              strided(src1, params.src1BlkStride, params.src1RepStride));                         \
    }

// The scalar is first rounded into the tensor's type.
#define ASCEND_SIM_WITH_SCALAR(Name, accepted, formula)                                           \
    template <typename T, bool isSetMask = true, typename Scalar>                                 \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Scalar scalar, int32_t count, \
              Site site = Site()) {                                                               \
        using namespace ::ascend_sim;                                                             \
        using namespace ::ascend_sim::types;                                                      \
        const Wide<T> b = static_cast<T>(scalar);                                                 \
        auto element = [b](auto x) {                                                              \
            const Wide<decltype(x)> a = x;                                                        \
            return formula;                                                                       \
        };                                                                                        \
        elementwise<accepted>(#Name, first(count), site, element, strided(dst), strided(src));    \
    }                                                                                             \
    ASCEND_SIM_BOTH_MASKS(ASCEND_SIM_WITH_SCALAR_REPEATED, Name, accepted, formula)

#define ASCEND_SIM_WITH_SCALAR_REPEATED(Mask, Name, accepted, formula)                                             \
    template <typename T, bool isSetMask = true, typename Scalar>                                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Scalar scalar, Mask mask, int32_t repeatTimes, \
              const UnaryRepeatParams& params, Site site = Site()) {                                               \
        using namespace ::ascend_sim;                                                                              \
        using namespace ::ascend_sim::types;                                                                       \
        const Wide<T> b = static_cast<T>(scalar);                                                                  \
        auto element = [b](auto x) {                                                                               \
            const Wide<decltype(x)> a = x;                                                                         \
            return formula;                                                                                        \
        };                                                                                                         \
        elementwise<accepted>(#Name, masked<isSetMask>(mask, repeatTimes, sizeof(T), #Name, site), site, element,  \
                              strided(dst, params.dstBlkStride, params.dstRepStride),                              \
                              strided(src, params.srcBlkStride, params.srcRepStride));                             \
    }
