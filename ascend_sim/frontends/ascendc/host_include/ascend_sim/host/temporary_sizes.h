// How much temporary memory the vendor's element-wise functions take on DAV_2201. Tilings plan their buffers by it.
#pragma once

#include <algorithm>

#include "../../tiling/platform/platform_ascendc.h"
#include "types.h"

// The factors are multiples of the input's size, or of one repeat for the least that works.
#define ASCEND_SIM_TEMPORARY(Name, for_half, for_float)                                                   \
    inline void Get##Name##TmpBufferFactorSize(uint32_t typeSize, uint32_t& factor, uint32_t& extra) {    \
        factor = typeSize == sizeof(float) ? for_float : for_half;                                        \
        extra = 0;                                                                                        \
    }                                                                                                     \
    inline void Get##Name##MaxMinTmpSize(const ge::Shape& shape, uint32_t typeSize, bool, uint32_t& most, \
                                         uint32_t& least) {                                               \
        const uint32_t factor = typeSize == sizeof(float) ? for_float : for_half;                         \
        least = factor * 256;                                                                             \
        most = std::max(least, factor * typeSize * static_cast<uint32_t>(shape.GetShapeSize()));          \
    }

namespace AscendC {
ASCEND_SIM_TEMPORARY(Acos, 6, 2)
ASCEND_SIM_TEMPORARY(Acosh, 2, 1)
ASCEND_SIM_TEMPORARY(Asin, 6, 2)
ASCEND_SIM_TEMPORARY(Asinh, 3, 3)
ASCEND_SIM_TEMPORARY(Atan, 12, 5)
ASCEND_SIM_TEMPORARY(Atanh, 4, 1)
ASCEND_SIM_TEMPORARY(Ceil, 2, 1)
ASCEND_SIM_TEMPORARY(Clamp, 1, 1)
ASCEND_SIM_TEMPORARY(Cos, 8, 3)
ASCEND_SIM_TEMPORARY(Cosh, 6, 2)
ASCEND_SIM_TEMPORARY(Erf, 8, 3)
ASCEND_SIM_TEMPORARY(Erfc, 16, 7)
ASCEND_SIM_TEMPORARY(Exp, 8, 3)
ASCEND_SIM_TEMPORARY(Floor, 2, 0)
ASCEND_SIM_TEMPORARY(Frac, 4, 0)
ASCEND_SIM_TEMPORARY(GeGLU, 4, 0)
ASCEND_SIM_TEMPORARY(Log, 0, 0)
ASCEND_SIM_TEMPORARY(Log10, 0, 0)
ASCEND_SIM_TEMPORARY(Log2, 2, 0)
ASCEND_SIM_TEMPORARY(Sigmoid, 1, 1)
ASCEND_SIM_TEMPORARY(Sign, 3, 3)
ASCEND_SIM_TEMPORARY(Sin, 8, 3)
ASCEND_SIM_TEMPORARY(Sinh, 4, 1)
ASCEND_SIM_TEMPORARY(Tan, 10, 4)
ASCEND_SIM_TEMPORARY(Tanh, 4, 1)
ASCEND_SIM_TEMPORARY(Trunc, 2, 1)
ASCEND_SIM_TEMPORARY(Xor, 1, 1)

inline uint32_t GetGeluMinTmpSize(const ge::Shape&, uint32_t) { return 3 * 256; }
inline uint32_t GetGeluMaxTmpSize(const ge::Shape& shape, uint32_t typeSize) {
    return 3 * std::max(256u, typeSize * static_cast<uint32_t>(shape.GetShapeSize()));
}
inline void GetGeluMaxMinTmpSize(const ge::Shape& shape, uint32_t typeSize, uint32_t& most, uint32_t& least) {
    most = GetGeluMaxTmpSize(shape, typeSize), least = GetGeluMinTmpSize(shape, typeSize);
}
inline void GetSwiGLUMaxMinTmpSize(const ge::Shape& shape, uint32_t typeSize, uint32_t& most, uint32_t& least, bool) {
    const uint32_t twice = typeSize == sizeof(float) ? 0 : 2;
    most = twice * GetGeluMaxTmpSize(shape, typeSize), least = twice * GetGeluMinTmpSize(shape, typeSize);
}
inline void GetSwishTmpSize(const ge::Shape&, uint32_t, bool, uint32_t& most, uint32_t& least) { most = least = 0; }
inline void GetSiluTmpSize(const ge::Shape&, uint32_t, bool, uint32_t& most, uint32_t& least) { most = least = 0; }
inline void GetSumMaxMinTmpSize(uint32_t count, uint32_t typeSize, bool, uint32_t& most, uint32_t& least) {
    most = least = ((count * typeSize + 255) / 256 * typeSize + 31) / 32 * 32;
}
inline uint32_t GetConcatTmpSize(const platform_ascendc::PlatformAscendC&, uint32_t, uint32_t) { return 0; }
inline uint32_t GetSortTmpSize(const platform_ascendc::PlatformAscendC&, uint32_t count, uint32_t) { return 8 * count; }

enum class ReducePattern : uint32_t { AR, RA, R };

// These have no definition. A tiling that names one builds, and is not modelled only if it calls it.
#define ASCEND_SIM_NOT_MODELLED(Name) \
    template <typename... Arguments>  \
    uint32_t Name(const Arguments&...);
ASCEND_SIM_NOT_MODELLED(GetBroadCastMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetLayerNormMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetNormalizeMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetPowerMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetReduceMaxMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetReduceSumMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetSoftMaxFlashV2MaxTmpSize)
ASCEND_SIM_NOT_MODELLED(GetSoftMaxFlashV2MinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetSortMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetWelfordFinalizeMaxMinTmpSize)
ASCEND_SIM_NOT_MODELLED(GetWelfordUpdateMaxMinTmpSize)
#undef ASCEND_SIM_NOT_MODELLED

}  // namespace AscendC

#undef ASCEND_SIM_TEMPORARY
