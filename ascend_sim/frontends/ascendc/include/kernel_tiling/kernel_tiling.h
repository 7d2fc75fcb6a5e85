// The tiling structures of the high-level API, as kernels see them. This is not the vendor's header.
#pragma once

#include <cstdint>

#include "../../host_include/ascend_sim/host/cube_tiling_fields.h"

namespace AscendC::tiling {

struct SoftMaxTiling {
    uint32_t srcM = 0, srcK = 0, srcSize = 0, outMaxM = 0, outMaxK = 0, outMaxSize = 0;
    uint32_t splitM = 0, splitK = 0, splitSize = 0, reduceM = 0, reduceK = 0, reduceSize = 0;
    uint32_t rangeM = 0, tailM = 0, tailSplitSize = 0, tailReduceSize = 0;
};

// Kernels for the 950 share tiling structures that hold one. LayerNorm itself is not modelled.
struct LayerNormSeparateTiling {
    uint32_t aLength = 0, rLength = 0, splitting[24] = {};
};

struct RmsNormTiling {
    uint32_t bLength = 0, sLength = 0, hLength = 0, originalHLength = 0;
    float reciprocalOfHLength = 0;
    uint32_t mainBshLength = 0, mainBsLength = 0, mainBsLengthAlign = 0, loopRound = 0, inputTailPos = 0,
             tailBshLength = 0, tailBsLength = 0;
};

}  // namespace AscendC::tiling

using AscendC::tiling::LayerNormSeparateTiling;
using AscendC::tiling::RmsNormTiling;
using AscendC::tiling::SoftMaxTiling;
using AscendC::tiling::TCubeTiling;
