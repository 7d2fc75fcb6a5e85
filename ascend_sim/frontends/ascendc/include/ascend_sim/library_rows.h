// The functions of the high-level API that work on the rows or columns of a matrix.
#pragma once

#include "../kernel_tiling/kernel_tiling.h"
#include "vector.h"

namespace AscendC {

struct SoftMaxShapeInfo {
    uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0;
};
struct SelectWithBytesMaskShapeInfo {
    uint32_t firstAxis = 0, srcLastAxis = 0, maskLastAxis = 0;
};
struct SumParams {
    uint32_t outter = 1, inner, n;
};
using MeanParams = SumParams;
enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE };
struct CumSumConfig {
    bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
    CumSumAlgorithm algorithm = CumSumAlgorithm::CUMSUM_ALGORITHM_LINEBYLINE;
};
inline constexpr CumSumConfig defaultCumSumConfig{true, false, true};
struct CumSumInfo {
    uint32_t outter = 0, inner = 0;
};

namespace Pattern::Reduce {
struct AR : std::true_type {};
struct RA : std::false_type {};
}  // namespace Pattern::Reduce

}  // namespace AscendC

namespace ascend_sim {

// `pitch` is the distance between rows, in elements.
struct Matrix {
    uint32_t rows, columns, pitch;
};
enum class Fold : uint8_t { SUM, MEAN, MAX, MIN, PRODUCT };

// Each row of `sums` and `maxima` is one block of equal values. If `rescales` is given, they hold those of the
// earlier columns, and the result is not divided by the sum.
struct SoftmaxRows {
    Operand dst, src;
    AscendC::SoftMaxShapeInfo shape;
    Operand sums{}, maxima{};
    enum Kind : uint8_t { WHOLE, GIVEN_TOTALS, FIRST_PART, LATER_PART } kind = WHOLE;
    Operand earlier_sums{}, earlier_maxima{}, rescales{};
};
void softmax(const char* name, const SoftmaxRows& rows, Site site);
// With `only_sums`, each row of the result is one block with the sum of `grad * src`.
void softmax_gradient(const Operand& dst, const Operand& grad, const Operand& src, AscendC::SoftMaxShapeInfo shape,
                      bool only_sums, Site site);
void normalize_rows(const Operand& dst, const Operand& src, const Operand& gamma, float epsilon, Matrix shape,
                    Site site);
void fold(const char* name, Fold kind, const Operand& dst, const Operand& src, Matrix shape, bool along_rows,
          Site site);
void running_sum(const Operand& dst, const LocalAddress* last_row, const Operand& src, Matrix shape, bool along_rows,
                 Site site);
void broadcast(const Operand& dst, const Operand& src, const uint32_t* to, const uint32_t* from, int rank, Site site);
// A set byte picks `b`.
void select_by_bytes(const Operand& dst, const Source& a, const Source& b, const Operand& mask, Matrix shape,
                     Site site);

inline AscendC::SoftMaxShapeInfo shape_of(const AscendC::SoftMaxShapeInfo& given, const SoftMaxTiling& tiling) {
    return given.srcM ? given : AscendC::SoftMaxShapeInfo{tiling.srcM, tiling.srcK, tiling.srcM, tiling.srcK};
}

}  // namespace ascend_sim

namespace AscendC {

// Each is defined with and without the temporary buffer, which is not needed here.
#define ASCEND_SIM_NO_BUFFER()
#define ASCEND_SIM_BUFFER() const LocalTensor<uint8_t>&,
#define ASCEND_SIM_BOTH_FORMS(FORM, ...) FORM(ASCEND_SIM_NO_BUFFER, __VA_ARGS__) FORM(ASCEND_SIM_BUFFER, __VA_ARGS__)

#define ASCEND_SIM_SOFTMAX(Buffer, Name, kind)                                                                        \
    template <typename T, bool isReuseSource = false, bool isBasicBlock = false, bool isDataFormatNZ = false,         \
              typename = std::enable_if_t<!isDataFormatNZ>, typename U>                                               \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& sum, const LocalTensor<U>& max,                        \
              const LocalTensor<T>& src, Buffer() const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape = {},    \
              Site site = Site()) {                                                                                   \
        using namespace ascend_sim;                                                                                   \
        softmax(#Name,                                                                                                \
                {strided(dst), strided(src), shape_of(shape, tiling), strided(sum), strided(max), SoftmaxRows::kind}, \
                site);                                                                                                \
    }
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_SOFTMAX, SoftMax, WHOLE)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_SOFTMAX, SimpleSoftMax, GIVEN_TOTALS)

#define ASCEND_SIM_OTHER_SOFTMAXES(Buffer, ...)                                                                \
    template <typename T, bool isReuseSource = false, bool isBasicBlock = false>                               \
    void SoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, Buffer() const SoftMaxTiling& tiling,   \
                 const SoftMaxShapeInfo& shape = {}, Site site = Site()) {                                     \
        using namespace ascend_sim;                                                                            \
        softmax("SoftMax", {strided(dst), strided(src), shape_of(shape, tiling)}, site);                       \
    }                                                                                                          \
    template <typename T, bool isUpdate = false, bool isReuseSource = false, bool isBasicBlock = false,        \
              bool isDataFormatNZ = false, typename = std::enable_if_t<!isDataFormatNZ>, typename U>           \
    void SoftmaxFlashV2(const LocalTensor<T>& dst, const LocalTensor<U>& sum, const LocalTensor<U>& max,       \
                        const LocalTensor<T>& src, const LocalTensor<T>& expMax, const LocalTensor<U>& inSum,  \
                        const LocalTensor<U>& inMax, Buffer() const SoftMaxTiling& tiling,                     \
                        const SoftMaxShapeInfo& shape = {}, Site site = Site()) {                              \
        using namespace ascend_sim;                                                                            \
        softmax("SoftmaxFlashV2",                                                                              \
                {strided(dst), strided(src), shape_of(shape, tiling), strided(sum), strided(max),              \
                 isUpdate ? SoftmaxRows::LATER_PART : SoftmaxRows::FIRST_PART, strided(inSum), strided(inMax), \
                 strided(expMax)},                                                                             \
                site);                                                                                         \
    }
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_OTHER_SOFTMAXES, )

#define ASCEND_SIM_GRADIENTS_AND_NORM(Buffer, ...)                                                                   \
    template <typename T, bool isReuseSource = false, bool isDataFormatNZ = false>                                   \
    void SoftmaxGrad(const LocalTensor<T>& dst, const LocalTensor<T>& grad, const LocalTensor<T>& src,               \
                     Buffer() const SoftMaxTiling& tiling, bool isFront = false, const SoftMaxShapeInfo& shape = {}, \
                     Site site = Site()) {                                                                           \
        using namespace ascend_sim;                                                                                  \
        static_assert(!isDataFormatNZ, "SoftmaxGrad in the NZ format is not modelled by ascend-sim");                \
        softmax_gradient(strided(dst), strided(grad), strided(src), shape_of(shape, tiling), isFront, site);         \
    }                                                                                                                \
    template <typename T, bool isBasicBlock = false>                                                                 \
    void SoftmaxGradFront(const LocalTensor<T>& dst, const LocalTensor<T>& grad, const LocalTensor<T>& src,          \
                          Buffer() const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape = {},                  \
                          Site site = Site()) {                                                                      \
        SoftmaxGrad(dst, grad, src, tiling, true, shape, site);                                                      \
    }                                                                                                                \
    template <typename T, bool isBasicBlock = false>                                                                 \
    void RmsNorm(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& gamma,                  \
                 Buffer() std::common_type_t<T> epsilon, const RmsNormTiling& tiling, Site site = Site()) {          \
        using namespace ascend_sim;                                                                                  \
        normalize_rows(strided(dst), strided(src), strided(gamma), epsilon,                                          \
                       {tiling.bLength * tiling.sLength, tiling.originalHLength, tiling.hLength}, site);             \
    }
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_GRADIENTS_AND_NORM, )

#define ASCEND_SIM_FOLD(Buffer, Name, kind)                                                                            \
    template <typename T, typename pattern, bool isReuseSource = false>                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Buffer() const uint32_t shape[], bool srcInnerPad, \
              Site site = Site()) {                                                                                    \
        using namespace ascend_sim;                                                                                    \
        const uint32_t unit = srcInnerPad ? BLOCK_BYTES / sizeof(T) : 1;                                               \
        const Matrix matrix{shape[0], shape[1], (shape[1] + unit - 1) / unit * unit};                                  \
        fold(#Name, Fold::kind, strided(dst), strided(src), matrix, pattern::value, site);                             \
    }
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceSum, SUM)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceMean, MEAN)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceMax, MAX)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceMin, MIN)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceAny, MAX)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceAll, MIN)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD, ReduceProd, PRODUCT)

#define ASCEND_SIM_FOLD_ROWS(Buffer, Name, kind, Second)                                                          \
    template <typename T, Second, bool isReuseSource = false, bool isBasicBlock = false>                          \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, Buffer() const SumParams& params,             \
              Site site = Site()) {                                                                               \
        using namespace ascend_sim;                                                                               \
        fold(#Name, Fold::kind, strided(dst), strided(src), {params.outter, params.n, params.inner}, true, site); \
    }
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD_ROWS, Sum, SUM, int32_t reduceDim = -1)
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_FOLD_ROWS, Mean, MEAN, typename accType = T)

#define ASCEND_SIM_CUMSUM(Buffer, ...)                                                               \
    template <typename T, const CumSumConfig& config = defaultCumSumConfig>                          \
    void CumSum(const LocalTensor<T>& dst, const LocalTensor<T>& lastRow, const LocalTensor<T>& src, \
                Buffer() const CumSumInfo& info, Site site = Site()) {                               \
        using namespace ascend_sim;                                                                  \
        running_sum(strided(dst), config.outputLastRow ? &lastRow.address : nullptr, strided(src),   \
                    {info.outter, info.inner, info.inner}, config.isLastAxis, site);                 \
    }
ASCEND_SIM_BOTH_FORMS(ASCEND_SIM_CUMSUM, )

#define ASCEND_SIM_BROADCAST(Name)                                                                                \
    template <typename T, int32_t dim, int32_t axis, bool isReuseSource = false>                                  \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape,                     \
              const uint32_t* srcShape, const LocalTensor<uint8_t>& = {}, Site site = Site()) {                   \
        ascend_sim::broadcast(ascend_sim::strided(dst), ascend_sim::strided(src), dstShape, srcShape, dim, site); \
    }
ASCEND_SIM_BROADCAST(Broadcast)
ASCEND_SIM_BROADCAST(BroadCast)

#define ASCEND_SIM_SELECT_BY_BYTES(Name)                                                                   \
    template <typename T, typename U, bool isReuseMask = true, typename A, typename B>                     \
    void Name(const LocalTensor<T>& dst, const A& src0, const B& src1, const LocalTensor<U>& mask,         \
              const LocalTensor<uint8_t>&, const SelectWithBytesMaskShapeInfo& info, Site site = Site()) { \
        using namespace ascend_sim;                                                                        \
        select_by_bytes(strided(dst), tensor_or_scalar<T>(src0), tensor_or_scalar<T>(src1), strided(mask), \
                        {info.firstAxis, info.srcLastAxis, info.maskLastAxis}, site);                      \
    }
ASCEND_SIM_SELECT_BY_BYTES(Select)
ASCEND_SIM_SELECT_BY_BYTES(SelectWithBytesMask)

}  // namespace AscendC
