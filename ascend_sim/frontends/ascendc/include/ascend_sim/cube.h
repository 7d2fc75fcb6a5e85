// The cube's instructions. On a vector core they do nothing, as in the vendor's library.
#pragma once

#include "cube_parameters.h"

namespace ascend_sim::cube {

void load_fractals(const Place& target, const Place& source, const AscendC::LoadData2DParams& params, Site site);
void load_fractals(const Place& target, const Place& source, const AscendC::LoadData2DParamsV2& params, Site site);
void load_squares(const Place& target, const Place& source, const AscendC::LoadData2dTransposeParams& params,
                  Site site);
void load_windows(const Place& target, const Place& source, const AscendC::WindowParams& params, const void* padding,
                  Site site);
void fill_blocks(const Place& target, int64_t repeats, int64_t blocks, int64_t gap, const void* value, Site site);
void load_bias(const Place& target, const Place& source, const AscendC::DataCopyParams& params, Site site);
void multiply(const Place& c, const Place& a, const Place& b, const Place& bias, const AscendC::MmadParams& params,
              Site site);
// `strip_bytes` is the distance between strips in NZ, and the batch has only its count and steps.
void fix(const Place& target, const Place& source, const Place& scales, const AscendC::ResultParams& params,
         AscendC::CO2Layout format, int64_t strip_bytes, Batch batch, Site site);

}  // namespace ascend_sim::cube

namespace AscendC {

template <typename T, bool enableSmallC0 = false>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Nd2NzParams& params, Site site = Site()) {
    using ascend_sim::require_range;
    if (enableSmallC0) ascend_sim::not_modelled(site, "enableSmallC0");
    if (!params.ndNum || !params.nValue || !params.dValue) return;
    require_range(site, "DataCopy", "ndNum", params.ndNum, 0, 4095);
    require_range(site, "DataCopy", "nValue", params.nValue, 0, 16384);
    require_range(site, "DataCopy", "dstNzC0Stride", params.dstNzC0Stride, 0, 16384);
    require_range(site, "DataCopy", "dstNzNStride", params.dstNzNStride, 0, 16384);
    constexpr int64_t size = sizeof(T), width = ascend_sim::BLOCK_BYTES / size;
    const ascend_sim::cube::Layout layout{{params.dstNzNStride * width}, {1, width, params.dstNzC0Stride * width}};
    const ascend_sim::cube::Batch batch{params.nValue, int64_t(params.dValue), params.ndNum,
                                        int64_t(params.srcNdMatrixStride) * size,
                                        int64_t(params.dstNzMatrixStride) * size};
    copy_matrices("DataCopy", {dst, layout}, {src, ascend_sim::cube::row_major(params.srcDValue)}, batch, site);
}

template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Nz2NdParamsFull& params,
              Site site = Site()) {
    using namespace ascend_sim::cube;
    constexpr int64_t size = sizeof(T), fractal_bytes = FRACTAL_ROWS * FRACTAL_ROWS * size;
    const Batch batch{params.nValue, params.dValue, params.ndNum, params.srcNdMatrixStride * fractal_bytes,
                      params.dstNdMatrixStride * size};
    copy_matrices("DataCopy", {dst, row_major(params.dstDStride)}, {src, strips(params.srcNStride, FRACTAL_ROWS)},
                  batch, site);
}

// Into the bias table, the blocks have another size, and half becomes float.
template <typename T, typename U>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& params, Site site = Site()) {
    if (memory_of(dst.address) == ascend_sim::Memory::BIAS) return ascend_sim::cube::load_bias(dst, src, params, site);
    if (!std::is_same_v<T, U>) ascend_sim::not_modelled(site, "DataCopy between these two types");
    ascend_sim::copy_rows(dst.address, src.address, rows_of(params), site);
}

template <typename T, template <typename> class Source>
void LoadData(const LocalTensor<T>& dst, const Source<T>& src, const LoadData2DParams& params, Site site = Site()) {
    ascend_sim::cube::load_fractals(dst, src, params, site);
}
template <typename T, template <typename> class Source>
void LoadData(const LocalTensor<T>& dst, const Source<T>& src, const LoadData2DParamsV2& params, Site site = Site()) {
    ascend_sim::cube::load_fractals(dst, src, params, site);
}
template <typename T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LoadData3DParamsV2<T>& params,
              Site site = Site()) {
    ascend_sim::cube::load_windows(dst, src, params, &params.padValue, site);
}
template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& params, Site site = Site()) {
    ascend_sim::cube::load_squares(dst, src, params, site);
}

template <typename T>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<T>& params, Site site = Site()) {
    ascend_sim::cube::fill_blocks(dst, params.repeatTimes, params.blockNum, params.dstGap, &params.initValue, site);
}
template <typename T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<T>& params, Site site = Site()) {
    Fill(dst, params, site);
}

template <typename T, typename U, typename S>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const MmadParams& params,
          Site site = Site()) {
    ascend_sim::cube::multiply(dst, fm, filter, {}, params, site);
}
template <typename T, typename U, typename S, typename V>
void Mmad(const LocalTensor<T>& dst, const LocalTensor<U>& fm, const LocalTensor<S>& filter, const LocalTensor<V>& bias,
          const MmadParams& params, Site site = Site()) {
    ascend_sim::cube::multiply(dst, fm, filter, bias, params, site);
}

enum class HF32Mode : uint8_t { DISABLE, ENABLE };
template <typename Mode>
void SetHF32Mode(Mode mode, Site site = Site()) {
    if (static_cast<bool>(mode)) ascend_sim::not_modelled(site, "HF32");
}

// They choose the order in which fractals are computed, which changes no value.
inline void SetMMRowMajor() {}
inline void SetMMColumnMajor() {}
inline void SetMMLayoutTransform(bool) {}

template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, template <typename> class Target>
void Fixpipe(const Target<T>& dst, const LocalTensor<U>& src, const ascend_sim::cube::Place& scales,
             const FixpipeParamsV220& params, Site site = Site()) {
    constexpr int64_t fractal_bytes = 1024, size = sizeof(T);
    ascend_sim::cube::fix(dst, src, scales, params, config.format, int64_t{params.dstStride} * ascend_sim::BLOCK_BYTES,
                          {0, 0, params.ndNum, params.srcNdStride * fractal_bytes, params.dstNdStride * size}, site);
}
template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, template <typename> class Target>
void Fixpipe(const Target<T>& dst, const LocalTensor<U>& src, const FixpipeParamsV220& params, Site site = Site()) {
    Fixpipe<T, U, config>(dst, src, {}, params, site);
}

#if __NPU_ARCH__ != 2201
template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, template <typename> class Target>
void Fixpipe(const Target<T>& dst, const LocalTensor<U>& src, const ascend_sim::cube::Place& scales,
             const FixpipeParamsArch3510<config.format>& params, Site site = Site()) {
    constexpr int64_t row_bytes = 64, size = sizeof(T);
    const Nz2NdParams& many = params.params;
    ascend_sim::cube::fix(dst, src, scales, params, config.format, params.dstStride * size,
                          {0, 0, many.ndNum, many.srcNdStride * row_bytes, many.dstNdStride * size}, site);
}
template <typename T, typename U, const FixpipeConfig& config = CFG_ROW_MAJOR, template <typename> class Target>
void Fixpipe(const Target<T>& dst, const LocalTensor<U>& src, const FixpipeParamsArch3510<config.format>& params,
             Site site = Site()) {
    Fixpipe<T, U, config>(dst, src, {}, params, site);
}
#endif

}  // namespace AscendC
