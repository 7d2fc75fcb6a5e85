// The parameters of the cube's instructions. Their constructors have the vendor's order, which is not the fields'.
#pragma once

#include "matrices.h"

namespace AscendC {

using ::QuantMode_t;

struct Nd2NzParams {
    using Stride = std::conditional_t<__NPU_ARCH__ == 2201, uint16_t, uint64_t>;
    Nd2NzParams() = default;
    Nd2NzParams(uint16_t count, uint16_t rows, Stride columns, Stride source_step, Stride source_row, uint16_t strip,
                uint16_t target_row, Stride target_step)
        : ndNum(count),
          nValue(rows),
          dValue(columns),
          srcNdMatrixStride(source_step),
          srcDValue(source_row),
          dstNzC0Stride(strip),
          dstNzNStride(target_row),
          dstNzMatrixStride(target_step) {}
    uint16_t ndNum = 0, nValue = 0;
    Stride dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
    uint16_t dstNzC0Stride = 0, dstNzNStride = 0;
    Stride dstNzMatrixStride = 0;
};

struct Nz2NdParamsFull {
    Nz2NdParamsFull() = default;
    Nz2NdParamsFull(uint16_t count, uint16_t rows, uint16_t columns, uint16_t source_step, uint16_t strip,
                    uint16_t target_row, uint16_t target_step)
        : ndNum(count),
          nValue(rows),
          dValue(columns),
          srcNdMatrixStride(source_step),
          srcNStride(strip),
          dstDStride(target_row),
          dstNdMatrixStride(target_step) {}
    uint16_t ndNum = 1, nValue = 0, dValue = 0, srcNdMatrixStride = 1, srcNStride = 0, dstDStride = 0;
    uint16_t dstNdMatrixStride = 1;
};

struct LoadData2DParams {
    LoadData2DParams() = default;
    LoadData2DParams(uint16_t start, uint8_t repeats, uint16_t stride, uint8_t id, uint16_t gap, bool transposes,
                     uint8_t mode)
        : startIndex(start),
          dstGap(gap),
          srcStride(stride),
          ifTranspose(transposes),
          repeatTimes(repeats),
          sid(id),
          addrMode(mode) {}
    uint16_t startIndex = 0, dstGap = 0, srcStride = 0;
    bool ifTranspose = false;
    uint8_t repeatTimes = 0, sid = 0, addrMode = 0;
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2DParamsV2 {
    LoadData2DParamsV2() = default;
    LoadData2DParamsV2(uint32_t m_start, uint32_t k_start, uint16_t m, uint16_t k, int32_t source, uint16_t target,
                       bool transposes, uint8_t id)
        : mStartPosition(m_start),
          kStartPosition(k_start),
          mStep(m),
          kStep(k),
          srcStride(source),
          dstStride(target),
          ifTranspose(transposes),
          sid(id) {}
    uint32_t mStartPosition = 0, kStartPosition = 0;
    uint16_t mStep = 0, kStep = 0;
    int32_t srcStride = 0;
    uint16_t dstStride = 0;
    bool ifTranspose = false;
    uint8_t sid = 0;
};

struct LoadData2dTransposeParams {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
    uint8_t addrMode = 0;
};

// LoadData3DParamsV2 without its padding value.
struct WindowParams {
    uint8_t padList[4] = {};  // left, right, top and bottom
    uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0, mStartPt = 0;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1, dilationFilterH = 1;
    bool enTranspose = false, enSmallK = false, filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
};
template <typename T>
struct LoadData3DParamsV2 : WindowParams {
    LoadData3DParamsV2() = default;
    LoadData3DParamsV2(const uint8_t* pads, uint16_t height, uint16_t width, uint16_t channels, uint16_t k, uint16_t m,
                       uint16_t k_start, uint16_t m_start, uint8_t stride_w, uint8_t stride_h, uint8_t filter_w,
                       uint8_t filter_h, uint8_t dilation_w, uint8_t dilation_h, bool transposes, bool is_small,
                       T padding)
        : WindowParams{{pads[0], pads[1], pads[2], pads[3]},
                       height,
                       width,
                       channels,
                       k,
                       m,
                       k_start,
                       m_start,
                       stride_w,
                       stride_h,
                       filter_w,
                       filter_h,
                       dilation_w,
                       dilation_h,
                       transposes,
                       is_small},
          padValue(padding) {}
    T padValue = 0;
};

template <typename T>
struct InitConstValueParams {
    InitConstValueParams() = default;
    InitConstValueParams(uint16_t repeats, uint16_t blocks, uint16_t gap, T value)
        : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value) {}
    uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
    T initValue = 0;
};

struct MmadParams {
    MmadParams() = default;
    MmadParams(uint16_t rows, uint16_t columns, uint16_t depth, uint8_t flag, bool from_bias, bool from_zero)
        : m(rows), n(columns), k(depth), unitFlag(flag), cmatrixSource(from_bias), cmatrixInitVal(from_zero) {}
    MmadParams(uint16_t rows, uint16_t columns, uint16_t depth, bool adds, int32_t, bool, bool, bool)
        : m(rows), n(columns), k(depth), isBias(adds) {}
    uint16_t m = 0, n = 0, k = 0;
    bool isBias = false;
    uint8_t unitFlag = 0;
    bool kDirectionAlign = false, cmatrixSource = false, cmatrixInitVal = true, disableGemv = false;
};

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR, COLUMN_MAJOR };
struct FixpipeConfig {
    CO2Layout format;
    bool isToUB = false;
};
inline constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};

// What the forms of Fixpipe share.
struct ResultParams {
    ResultParams() = default;
    ResultParams(uint16_t columns, uint16_t rows, uint16_t source, uint32_t target, bool relu = false,
                 QuantMode_t mode = NoQuant, uint64_t scale = 0, uint8_t flag = 0, bool splits = false)
        : nSize(columns),
          mSize(rows),
          srcStride(source),
          dstStride(target),
          quantPre(mode),
          deqScalar(scale),
          reluEn(relu),
          unitFlag(flag),
          isChannelSplit(splits) {}
    uint16_t nSize = 0, mSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    bool reluEn = false;
    uint8_t unitFlag = 0;
    bool isChannelSplit = false;
};

struct FixpipeParamsV220 : ResultParams {
    FixpipeParamsV220() = default;
    FixpipeParamsV220(uint16_t columns, uint16_t rows, uint16_t source, uint32_t target, bool relu,
                      QuantMode_t mode = NoQuant, int64_t scale = 0, uint16_t count = 1, uint16_t source_step = 0,
                      uint16_t target_step = 0, uint8_t flag = 0, bool splits = false)
        : ResultParams(columns, rows, source, target, relu, mode, scale, flag, splits),
          ndNum(count),
          srcNdStride(source_step),
          dstNdStride(target_step) {}
    uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
};

struct Nz2NdParams {
    uint16_t ndNum = 1, srcNdStride = 0;
    uint32_t dstNdStride = 0;
};

#if __NPU_ARCH__ != 2201
template <CO2Layout format = CO2Layout::ROW_MAJOR>
struct FixpipeParamsArch3510 : ResultParams {
    using ResultParams::ResultParams;
    Nz2NdParams params;
    uint8_t dualDstCtl = 0;
    bool subBlockId = false;
};
template <CO2Layout format = CO2Layout::ROW_MAJOR>
using FixpipeParamsC310 = FixpipeParamsArch3510<format>;
#endif

}  // namespace AscendC
