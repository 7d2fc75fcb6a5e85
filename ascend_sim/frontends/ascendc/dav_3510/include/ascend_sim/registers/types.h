// Registers, and the options of their instructions.
#pragma once

#include <ascend_sim/vector_reductions.h>
#include <ascend_sim/vector_selection.h>

#include "../control.h"
#include "../small_numbers.h"

namespace ascend_sim::registers {

// It starts as never written.
struct Vector {
    alignas(8) uint8_t bytes[REPEAT_BYTES] = {};
    Mark marks[REPEAT_BYTES] = {};
    uint32_t ready_cycle = 0;  // in its vector function
};

// Whether an instruction keeps the lanes that its mask leaves out, and subnormal numbers.
struct Manner {
    bool merges = false, keeps_subnormals = false;
};

}  // namespace ascend_sim::registers

namespace AscendC {

#define ASCEND_SIM_ALGORITHMS(Name, ...) \
    enum class Name##Algo{__VA_ARGS__};  \
    struct Name##Config {                \
        Name##Algo algo{};               \
    };
#define ASCEND_SIM_PRECISIONS INTRINSIC, PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE
ASCEND_SIM_ALGORITHMS(Exp, ASCEND_SIM_PRECISIONS)
ASCEND_SIM_ALGORITHMS(Ln, ASCEND_SIM_PRECISIONS)
ASCEND_SIM_ALGORITHMS(Log, ASCEND_SIM_PRECISIONS)
ASCEND_SIM_ALGORITHMS(Log2, ASCEND_SIM_PRECISIONS)
ASCEND_SIM_ALGORITHMS(Log10, ASCEND_SIM_PRECISIONS)
ASCEND_SIM_ALGORITHMS(Reciprocal, ASCEND_SIM_PRECISIONS)
ASCEND_SIM_ALGORITHMS(Div, ASCEND_SIM_PRECISIONS, PRECISION_0ULP_FTZ_FALSE, PRECISION_0ULP_FTZ_TRUE, DIFF_COMPENSATION)
ASCEND_SIM_ALGORITHMS(Sqrt, ASCEND_SIM_PRECISIONS, PRECISION_0ULP_FTZ_FALSE, FAST_INVERSE)
ASCEND_SIM_ALGORITHMS(Rsqrt, ASCEND_SIM_PRECISIONS, PRECISION_0ULP_FTZ_FALSE, FAST_INVERSE)
#undef ASCEND_SIM_PRECISIONS

namespace Reg {

using AscendC::ClearSpr, AscendC::GetSpr, AscendC::ReduceType;

enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class HistogramsBinType { BIN0, BIN1 };
enum class HistogramsType { FREQUENCY, ACCUMULATE };
enum class HighLowPart { LOWEST, HIGHEST };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK = DIST_US };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class PairReduce { SUM };

// clang-format off
enum class LoadDist {
    DIST_NORM, DIST_BLK,
    DIST_BRC_B8, DIST_BRC_B16, DIST_BRC_B32,
    DIST_US_B8, DIST_US_B16,
    DIST_DS_B8, DIST_DS_B16,
    DIST_E2B_B16, DIST_E2B_B32,
    DIST_UNPACK_B8, DIST_UNPACK_B16, DIST_UNPACK_B32, DIST_UNPACK4_B8,
    DIST_DINTLV_B8, DIST_DINTLV_B16, DIST_DINTLV_B32,
};
enum class StoreDist {
    DIST_NORM, DIST_NORM_B8, DIST_NORM_B16, DIST_NORM_B32,
    DIST_PACK_B16, DIST_PACK_B32, DIST_PACK_B64, DIST_PACK4_B32,
    DIST_FIRST_ELEMENT_B8, DIST_FIRST_ELEMENT_B16, DIST_FIRST_ELEMENT_B32,
    DIST_INTLV_B8, DIST_INTLV_B16, DIST_INTLV_B32,
};
// clang-format on

struct DefaultType {};

struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};
inline constexpr CastTrait castTrait{};

template <typename Algo>
struct FunctionMode {
    MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
    Algo algo{};
};
template <typename Algo>
struct FunctionModeWithPrecision {
    MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
    bool precisionMode = false;
    Algo algo{};
};
using ExpSpecificMode = FunctionMode<ExpAlgo>;
using LnSpecificMode = FunctionMode<LnAlgo>;
using LogSpecificMode = FunctionMode<LogAlgo>;
using Log2SpecificMode = FunctionMode<Log2Algo>;
using Log10SpecificMode = FunctionMode<Log10Algo>;
using DivSpecificMode = FunctionModeWithPrecision<DivAlgo>;
using SqrtSpecificMode = FunctionModeWithPrecision<SqrtAlgo>;

struct RegTrait {
    int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};

// Of two registers, the first has the low half of each element and the second the high half.
template <typename T, const RegTrait& regTrait = RegTraitNumOne>
struct RegTensor {
    using ActualT = T;
    using RegType = std::conditional_t<&regTrait == &RegTraitNumOne, ascend_sim::registers::Vector, RegTensor<T>>;
    static constexpr RegTrait trait = regTrait;
    static constexpr int REG_NUM = regTrait.REG_NUM;
    RegTensor() {}
    RegType reg[REG_NUM];
};
template <typename Element>
struct TypeGet {
    using T = RegTensor<Element>;
};

// One bit for each byte of a register, here as a byte. An element obeys the bit of its first byte.
struct MaskReg {
    using ActualT = uint8_t;
    static constexpr int REG_NUM = 1;
    MaskReg() {}
    ascend_sim::registers::Vector bits;
};

struct UnalignReg {
    bool is_prepared = false;
};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

struct AddrReg {
    uint32_t bytes = 0;
};
template <typename T>
AddrReg CreateAddrReg(uint16_t index0, uint32_t stride0, uint16_t index1 = 0, uint32_t stride1 = 0, uint16_t index2 = 0,
                      uint32_t stride2 = 0, uint16_t index3 = 0, uint32_t stride3 = 0) {
    return {uint32_t{sizeof(T)} * (index0 * stride0 + index1 * stride1 + index2 * stride2 + index3 * stride3)};
}

}  // namespace Reg

namespace MicroAPI = Reg;

}  // namespace AscendC
