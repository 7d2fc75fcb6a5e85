// The copies that DAV_3510 adds: compact rows, loops around a copy, and copies of up to five dimensions.
#pragma once

#include <ascend_sim/copies.h>

namespace AscendC {

enum class PaddingMode : uint8_t { Normal, Compact };
enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };

struct LoopModeParams {
    uint32_t loop1Size = 0, loop2Size = 0;
    uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;

    LoopModeParams() = default;
    LoopModeParams(uint32_t inner, uint32_t outer, uint64_t innerSrc, uint64_t innerDst, uint64_t outerSrc,
                   uint64_t outerDst)
        : loop1Size(inner),
          loop2Size(outer),
          loop1SrcStride(innerSrc),
          loop1DstStride(innerDst),
          loop2SrcStride(outerSrc),
          loop2DstStride(outerDst) {}
};
void SetLoopModePara(const LoopModeParams& params, DataCopyMVType direction, Site site = Site());
inline void ResetLoopModePara(DataCopyMVType direction) { SetLoopModePara({1, 1, 0, 0, 0, 0}, direction); }

#define ASCEND_SIM_DATA_COPY_PAD(Params, PadParams)                                                                \
    template <typename T, PaddingMode mode>                                                                        \
    void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params,                  \
                     const PadParams& pad, Site site = Site()) {                                                   \
        if (mode == PaddingMode::Normal) return DataCopyPad<T>(dst, src, params, pad, site);                       \
        const ascend_sim::Rows rows{"DataCopyPad", params.blockCount, params.blockLen, params.srcStride, 0, true}; \
        ascend_sim::copy_rows(dst.address, src.address, rows, site, {0, 0, nullptr, sizeof(T)});                   \
    }                                                                                                              \
    template <typename T, PaddingMode mode>                                                                        \
    void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& params,                  \
                     Site site = Site()) {                                                                         \
        if (mode == PaddingMode::Normal) return DataCopyPad<T>(dst, src, params, site);                            \
        const ascend_sim::Rows rows{"DataCopyPad", params.blockCount, params.blockLen, 0, params.dstStride, true}; \
        ascend_sim::copy_rows(dst.address, src.address, rows, site);                                               \
    }
ASCEND_SIM_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
ASCEND_SIM_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
#undef ASCEND_SIM_DATA_COPY_PAD

struct NdDmaConfig {
    static constexpr uint16_t unsetPad = 0xffff;
    bool isNearestValueMode = false;
    uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;  // if set, for every dimension
    bool ascOptimize = false;
};
inline constexpr NdDmaConfig kDefaultNdDmaConfig{}, kDefaultMultiCopyConfig{};

// The innermost dimension comes first. Strides and padding are in elements.
template <uint8_t dim>
struct NdDmaLoopInfo {
    static_assert(dim >= 1 && dim <= 5, "a copy has 1 to 5 dimensions");
    uint64_t loopSrcStride[dim] = {};
    uint32_t loopDstStride[dim] = {}, loopSize[dim] = {};
    uint8_t loopLpSize[dim] = {}, loopRpSize[dim] = {};
};
template <typename T, uint8_t dim>
struct NdDmaParams {
    NdDmaLoopInfo<dim> loopInfo;
    T constantValue;
};
using MultiCopyConfig = NdDmaConfig;
template <uint8_t dim>
using MultiCopyLoopInfo = NdDmaLoopInfo<dim>;
template <typename T, uint8_t dim>
using MultiCopyParams = NdDmaParams<T, dim>;

inline void NdDmaDci() {}  // the copy's cache is not modelled

}  // namespace AscendC

namespace ascend_sim {
struct CopyAxis {
    uint64_t source_stride, target_stride, size, left, right;
};
// With no `padding`, the nearest element is repeated.
void copy_axes(LocalAddress target, GlobalAddress source, const CopyAxis* axes, int rank, uint32_t element_bytes,
               const void* padding, Site site);
}  // namespace ascend_sim

namespace AscendC {

template <typename T, uint8_t dim, const NdDmaConfig& config = kDefaultNdDmaConfig>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const NdDmaParams<T, dim>& params,
              Site site = Site()) {
    const NdDmaLoopInfo<dim>& loops = params.loopInfo;
    ascend_sim::CopyAxis axes[dim];
    for (int axis = 0; axis < dim; ++axis) {
        axes[axis] = {
            loops.loopSrcStride[axis], loops.loopDstStride[axis], loops.loopSize[axis],
            config.loopLpSize == NdDmaConfig::unsetPad ? loops.loopLpSize[axis] : uint64_t{config.loopLpSize},
            config.loopRpSize == NdDmaConfig::unsetPad ? loops.loopRpSize[axis] : uint64_t{config.loopRpSize}};
    }
    ascend_sim::copy_axes(dst.address, src.address, axes, dim, sizeof(T),
                          config.isNearestValueMode ? nullptr : &params.constantValue, site);
}

}  // namespace AscendC
