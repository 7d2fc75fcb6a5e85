// The types and settings of the Matmul class. Most settings only make the vendor's code faster, and do nothing here.
#pragma once

#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"

enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND };
enum class LayoutMode { NONE, BSNGD, SBNGD, BNGS1S2, NORMAL };
enum class BatchMode { NONE, BATCH_LESS_THAN_L1, BATCH_LARGE_THAN_L1, SINGLE_LARGE_THAN_L1 };
enum class IterateOrder { ORDER_M, ORDER_N, UNDEF };
enum class ScheduleType { INNER_PRODUCT, OUTER_PRODUCT };
enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };
enum IterateMode : uint8_t { ITERATE_MODE_NORMAL = 1, ITERATE_MODE_ALL = 2, ITERATE_MODE_DEFAULT = 255 };

struct MatmulShapeParams {
    uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK;
};
struct MatmulBiasParams {
    bool enableSetBias = true;
};

// Settings that would change the results are left out, so that using one is a compile error.
struct MatmulConfig {
    uint32_t singleCoreM = 0, singleCoreN = 0, singleCoreK = 0, basicM = 0, basicN = 0, basicK = 0;
    IterateOrder iterateOrder = IterateOrder::UNDEF;
    ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
    bool enableMixDualMaster = false, enableRelu = false, enableSetBias = true;
    bool doNorm = false, doMultiDataLoad = false, intrinsicsCheck = false, enVecND2NZ = false, enUnitFlag = true;
    bool enableInit = true, enableEnd = true, enableGetTensorC = true, enableSetOrgShape = true, enableSetTail = true;
    bool enableQuantVector = true, enableSetDefineData = true, enableReuse = true, enableUBReuse = true;
    bool enableL1CacheUB = false, enableDoubleCache = false, isA2B2Shared = false, enableKdimReorderLoad = false;
    uint32_t doMTE2Preload = 0;
    uint8_t iterateMode = ITERATE_MODE_DEFAULT;

    constexpr void take(const MatmulBiasParams& bias) { enableSetBias = bias.enableSetBias; }
    constexpr void take(const MatmulShapeParams& shape) {
        singleCoreM = shape.singleCoreM, singleCoreN = shape.singleCoreN, singleCoreK = shape.singleCoreK;
        basicM = shape.basicM, basicN = shape.basicN, basicK = shape.basicK;
    }
};

constexpr MatmulConfig GetNormalConfig(bool = false, bool = false, bool = false, BatchMode = BatchMode::NONE,
                                       bool = true, IterateOrder order = IterateOrder::UNDEF,
                                       ScheduleType schedule = ScheduleType::INNER_PRODUCT, bool = true,
                                       bool has_two_masters = false) {
    return {0, 0, 0, 0, 0, 0, order, schedule, has_two_masters};
}
constexpr MatmulConfig GetMDLConfig(bool = false, bool = false, uint32_t = 0, bool = false, bool = false, bool = false,
                                    bool = false, bool = true, bool = true, bool = false, bool has_two_masters = false,
                                    bool = false, bool = false) {
    return {0, 0, 0, 0, 0, 0, IterateOrder::UNDEF, ScheduleType::INNER_PRODUCT, has_two_masters};
}
constexpr MatmulConfig GetBasicConfig(uint32_t m, uint32_t n, uint32_t k, bool = false, bool = false,
                                      BatchMode = BatchMode::NONE) {
    return {0, 0, 0, m, n, k};
}
template <MatmulConfigMode, typename... Params>
constexpr MatmulConfig GetMMConfig(const Params&... params) {
    MatmulConfig config;
    (config.take(params), ...);
    return config;
}
inline constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_MDL = GetMDLConfig(), CFG_IBSHARE_NORM = CFG_NORM;

// A field that is not 0 takes the place of the one in the kernel's tiling.
struct MatmulApiStaticTiling : TCubeTiling {
    MatmulConfig cfg;
};

namespace ascend_sim::cube {
constexpr MatmulApiStaticTiling constants_of(const MatmulApiStaticTiling& tiling) { return tiling; }
constexpr MatmulApiStaticTiling constants_of(const MatmulConfig& config) {
    MatmulApiStaticTiling tiling{{}, config};
    tiling.baseM = config.basicM, tiling.baseN = config.basicN, tiling.baseK = config.basicK;
    return tiling;
}
}  // namespace ascend_sim::cube

namespace AscendC {

template <class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t /* l1Size */ = 0) {
    MatmulApiStaticTiling tiling = ascend_sim::cube::constants_of(config);
    tiling.isBias = config.basicM && config.enableSetBias;
    if (!config.singleCoreM || !config.singleCoreN || !config.singleCoreK) return tiling;
    tiling.M = tiling.singleCoreM = config.singleCoreM;
    tiling.N = tiling.singleCoreN = config.singleCoreN;
    tiling.Ka = tiling.Kb = tiling.singleCoreK = config.singleCoreK;
    return tiling;
}

template <TPosition POSITION, CubeFormat FORMAT, typename TYPE, bool ISTRANS = false,
          LayoutMode LAYOUT = LayoutMode::NONE, bool IBSHARE = false>
struct MatmulType {
    using T = TYPE;
    static constexpr TPosition pos = POSITION;
    static constexpr CubeFormat format = FORMAT;
    static constexpr bool isTrans = ISTRANS, ibShare = IBSHARE;
    static constexpr LayoutMode layout = LAYOUT;
};

}  // namespace AscendC
