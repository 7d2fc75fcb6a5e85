// The host's side of SoftMax: how much temporary memory the vendor's function takes, and its tiling.
#pragma once

#include <algorithm>

#include "tiling_data.h"
#include "types.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(SoftMaxTiling)
TILING_DATA_FIELD_DEF(uint32_t, srcM);
TILING_DATA_FIELD_DEF(uint32_t, srcK);
TILING_DATA_FIELD_DEF(uint32_t, srcSize);
TILING_DATA_FIELD_DEF(uint32_t, outMaxM);
TILING_DATA_FIELD_DEF(uint32_t, outMaxK);
TILING_DATA_FIELD_DEF(uint32_t, outMaxSize);
TILING_DATA_FIELD_DEF(uint32_t, splitM);
TILING_DATA_FIELD_DEF(uint32_t, splitK);
TILING_DATA_FIELD_DEF(uint32_t, splitSize);
TILING_DATA_FIELD_DEF(uint32_t, reduceM);
TILING_DATA_FIELD_DEF(uint32_t, reduceK);
TILING_DATA_FIELD_DEF(uint32_t, reduceSize);
TILING_DATA_FIELD_DEF(uint32_t, rangeM);
TILING_DATA_FIELD_DEF(uint32_t, tailM);
TILING_DATA_FIELD_DEF(uint32_t, tailSplitSize);
TILING_DATA_FIELD_DEF(uint32_t, tailReduceSize);
END_TILING_DATA_DEF
}  // namespace optiling

namespace AscendC {

using TensorShape = ge::Shape;

// The floats that one row needs: a block for its total, the row, and a repeat.
inline uint32_t softmax_floats_a_row(const ge::Shape& shape, uint32_t element_bytes) {
    return 32 / element_bytes + static_cast<uint32_t>(shape.GetDim(shape.GetDimNum() - 1)) + 64;
}
inline uint32_t softmax_rows(const ge::Shape& shape) {
    return static_cast<uint32_t>(shape.GetShapeSize() / std::max<int64_t>(shape.GetDim(shape.GetDimNum() - 1), 1));
}

inline uint32_t GetSoftMaxMinTmpSize(const ge::Shape& shape, uint32_t dataTypeSize, bool) {
    return softmax_floats_a_row(shape, dataTypeSize) * sizeof(float);
}
inline uint32_t GetSoftMaxMaxTmpSize(const ge::Shape& shape, uint32_t dataTypeSize, bool isReuseSource) {
    return softmax_rows(shape) * GetSoftMaxMinTmpSize(shape, dataTypeSize, isReuseSource);
}

inline uint32_t GetSoftMaxGradMinTmpSize(const ge::Shape& shape, uint32_t dataTypeSize, bool isFront, bool) {
    const uint32_t block = 32 / dataTypeSize, row = static_cast<uint32_t>(shape.GetDim(shape.GetDimNum() - 1));
    const uint32_t more = dataTypeSize == 2 ? block + 2 * row : isFront ? 0 : block;
    return (softmax_floats_a_row(shape, dataTypeSize) + more) * sizeof(float);
}
inline uint32_t GetSoftMaxGradMaxTmpSize(const ge::Shape& shape, uint32_t dataTypeSize, bool isFront,
                                         bool isReuseSource) {
    return softmax_rows(shape) * GetSoftMaxGradMinTmpSize(shape, dataTypeSize, isFront, isReuseSource);
}

// It sets the shape. The other fields say how the vendor's function splits its work, and stay 0.
template <typename Tiling>  // the host's class, or the kernel's structure
void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t, uint32_t, Tiling& tiling) {
    const uint32_t rows = softmax_rows(shape), columns = static_cast<uint32_t>(shape.GetDim(shape.GetDimNum() - 1));
    if constexpr (std::is_same_v<Tiling, optiling::SoftMaxTiling>) {
        tiling.set_srcM(rows), tiling.set_srcK(columns), tiling.set_srcSize(rows * columns);
    } else {
        tiling.srcM = rows, tiling.srcK = columns, tiling.srcSize = rows * columns;
    }
}
template <typename Tiling>
void SoftMaxGradTilingFunc(const ge::Shape& shape, uint32_t dataTypeSize, uint32_t localWorkSpaceSize, Tiling& tiling,
                           bool = false) {
    SoftMaxTilingFunc(shape, dataTypeSize, localWorkSpaceSize, tiling);
}
template <typename Tiling>
void SoftMaxFlashV2TilingFunc(const ge::Shape& shape, uint32_t dataTypeSize, uint32_t, uint32_t localWorkSpaceSize,
                              Tiling& tiling, bool, bool = false, bool = false) {
    SoftMaxTilingFunc(shape, dataTypeSize, localWorkSpaceSize, tiling);
}

}  // namespace AscendC
