// TCubeTiling as kernels see it. The host's class has the same fields.
#ifndef ASCEND_SIM_CUBE_TILING_FIELDS_H
#define ASCEND_SIM_CUBE_TILING_FIELDS_H

#include <cstdint>

// clang-format off
#define ASCEND_SIM_CUBE_TILING(X)                                                                                    \
    X(usedCoreNum) X(M) X(N) X(Ka) X(Kb) X(singleCoreM) X(singleCoreN) X(singleCoreK) X(baseM) X(baseN) X(baseK)     \
    X(depthA1) X(depthB1) X(stepM) X(stepN) X(isBias) X(transLength) X(iterateOrder) X(shareMode) X(shareL1Size)     \
    X(shareL0CSize) X(shareUbSize) X(batchM) X(batchN) X(singleBatchM) X(singleBatchN) X(stepKa) X(stepKb)           \
    X(depthAL1CacheUB) X(depthBL1CacheUB) X(dbL0A) X(dbL0B) X(dbL0C) X(ALayoutInfoB) X(ALayoutInfoS) X(ALayoutInfoN) \
    X(ALayoutInfoG) X(ALayoutInfoD) X(BLayoutInfoB) X(BLayoutInfoS) X(BLayoutInfoN) X(BLayoutInfoG) X(BLayoutInfoD)  \
    X(CLayoutInfoB) X(CLayoutInfoS1) X(CLayoutInfoN) X(CLayoutInfoG) X(CLayoutInfoS2) X(BatchNum) X(mxTypePara)
// clang-format on

namespace AscendC::tiling {
struct TCubeTiling {
#define ASCEND_SIM_FIELD(name) int32_t name = 0;
    ASCEND_SIM_CUBE_TILING(ASCEND_SIM_FIELD)
#undef ASCEND_SIM_FIELD
};
}  // namespace AscendC::tiling

#endif
