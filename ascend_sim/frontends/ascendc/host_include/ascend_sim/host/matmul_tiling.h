// The host's tiling for Matmul. It keeps to the limits and to what the caller fixes. Its other choices are ours, and
// the vendor's library may split the work in another way.
#pragma once

#include <algorithm>
#include <iostream>

#include "../../tiling/platform/platform_ascendc.h"
#include "cube_tiling_fields.h"
#include "tiling_data.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(TCubeTiling)
#define ASCEND_SIM_FIELD(name) TILING_DATA_FIELD_DEF(int32_t, name)
ASCEND_SIM_CUBE_TILING(ASCEND_SIM_FIELD)
#undef ASCEND_SIM_FIELD
END_TILING_DATA_DEF
}  // namespace optiling

namespace matmul_tiling {

enum class TPosition : int32_t { GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC };
enum class CubeFormat : int32_t { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND };
enum class MatrixTraverse : int32_t { NOSET, FIRSTM, FIRSTN };
enum class DequantType : int32_t { SCALAR, TENSOR };
enum class DataType : int32_t {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_UINT8 = 4,
    DT_BF16 = 27,
    DT_UNDEFINED = 28,
    DT_INT4 = 29,
    DT_BFLOAT16 = 33,
};

class MatmulApiTilingBase {
public:
    MatmulApiTilingBase() = default;
    explicit MatmulApiTilingBase(const platform_ascendc::PlatformAscendC&) {}

    int32_t SetAType(TPosition, CubeFormat, DataType type, bool = false) { return type_ = type, 0; }
    int32_t SetBType(TPosition, CubeFormat, DataType, bool = false) { return 0; }
    int32_t SetCType(TPosition position, CubeFormat, DataType) { return goes_to_ub_ = position != TPosition::GM, 0; }
    int32_t SetBiasType(TPosition, CubeFormat, DataType) { return 0; }
    int32_t SetDequantType(DequantType) { return 0; }
    int32_t SetShape(int32_t m, int32_t n, int32_t k) { return m_.size = m, n_.size = n, k_.size = k, 0; }
    int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
    int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb) {
        return chosen_.M = m, chosen_.N = n, chosen_.Ka = ka, chosen_.Kb = kb, 0;
    }
    int32_t EnableBias(bool has_bias = false) { return chosen_.isBias = has_bias, 0; }
    int32_t SetBias(bool has_bias = false) { return EnableBias(has_bias); }
    int32_t SetTraverse(MatrixTraverse order) { return chosen_.iterateOrder = order == MatrixTraverse::FIRSTN, 0; }
    int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
        if (!is_base(m) || !is_base(n)) return -1;
        return m_.base = m, n_.base = n, k_.base = k, 0;
    }
    int32_t SetSplitRange(int32_t most_m = -1, int32_t most_n = -1, int32_t = -1, int32_t = -1, int32_t = -1,
                          int32_t = -1) {
        return m_.most_base = most_m, n_.most_base = most_n, 0;
    }
    int32_t SetBufferSpace(int32_t l1 = -1, int32_t l0c = -1, int32_t ub = -1, int32_t = -1) {
        return l1_bytes_ = l1, l0c_bytes_ = l0c, ub_bytes_ = ub, 0;
    }
    // These two only tune the vendor's code.
    int32_t SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return 0; }
    void SetMatmulConfigParams(int32_t = 1, bool = false) {}

    int32_t GetBaseM() const { return chosen_.baseM; }
    int32_t GetBaseN() const { return chosen_.baseN; }
    int32_t GetBaseK() const { return chosen_.baseK; }

    int64_t GetTiling(AscendC::tiling::TCubeTiling& tiling) {
        if (!choose_shares() || !choose_tiles()) return -1;
        return tiling = chosen_, 0;
    }
    int64_t GetTiling(optiling::TCubeTiling& tiling) {
        if (GetTiling(chosen_) != 0) return -1;
#define ASCEND_SIM_FIELD(name) tiling.set_##name(chosen_.name);
        ASCEND_SIM_CUBE_TILING(ASCEND_SIM_FIELD)
#undef ASCEND_SIM_FIELD
        return 0;
    }

protected:
    static constexpr int64_t FRACTAL = 16;

    // What the caller has said of M, N or K. A value below 1 says nothing.
    struct Dimension {
        int64_t size = -1, single = -1, least_single = -1, most_single = -1, alignment = -1, base = -1, most_base = -1;
        int64_t cores = 1;

        // One core's share, if this many cores split it.
        int64_t share(int64_t parts) const {
            if (single > 0) return std::min(single, size);
            const int64_t unit = std::max({FRACTAL, alignment, base});
            const int64_t even = std::min(size, std::max(rounded_up(parts_of(size, parts), unit), least_single));
            return most_single > 0 ? std::min(even, most_single) : even;
        }
        int64_t tile(int64_t share, int64_t usual) const {
            return base > 0 ? base : std::min({usual, rounded_up(share, FRACTAL), most_base > 0 ? most_base : usual});
        }
    };

    static bool is_base(int32_t size) { return size == -1 || (size > 0 && size % FRACTAL == 0); }
    static int64_t parts_of(int64_t size, int64_t part) { return (size + part - 1) / part; }
    static int64_t rounded_up(int64_t size, int64_t unit) { return parts_of(size, unit) * unit; }
    static int64_t room(const char* memory, int64_t given) { return given > 0 ? given : ascendSimSocFigure(memory); }

    // The least work for a core; then the least data; then the most cores along M.
    bool choose_shares() {
        if (m_.size <= 0) m_.size = chosen_.M;
        if (n_.size <= 0) n_.size = chosen_.N;
        if (k_.size <= 0) k_.size = chosen_.Ka;
        if (std::min({m_.size, n_.size, k_.size, cores_}) <= 0) return false;
        if (chosen_.M <= 0) SetOrgShape(m_.size, n_.size, k_.size);
        const int64_t k = splits_k_ ? k_.share(1) : k_.size;
        const int64_t cores = std::max<int64_t>(cores_ / parts_of(k_.size, k), 1);
        std::pair<int64_t, int64_t> best{INT64_MAX, INT64_MAX};
        for (int64_t down = cores; down >= 1; --down) {
            const int64_t m = m_.share(down), n = n_.share(std::max<int64_t>(cores / parts_of(m_.size, m), 1));
            if (std::make_pair(m * n, m + n) >= best) continue;
            best = {m * n, m + n};
            chosen_.singleCoreM = m, chosen_.singleCoreN = n, chosen_.singleCoreK = k;
        }
        m_.cores = parts_of(m_.size, chosen_.singleCoreM), n_.cores = parts_of(n_.size, chosen_.singleCoreN);
        chosen_.usedCoreNum = std::min(cores_, m_.cores * n_.cores * parts_of(k_.size, k));
        return true;
    }

    bool choose_tiles() {
        const int64_t bytes = type_ == DataType::DT_FLOAT                                ? 4
                              : type_ == DataType::DT_INT8 || type_ == DataType::DT_INT4 ? 1
                                                                                         : 2;
        int64_t sums = room("L0_C", l0c_bytes_) / sizeof(float);
        int64_t m = m_.tile(chosen_.singleCoreM, 128), n = n_.tile(chosen_.singleCoreN, goes_to_ub_ ? 128 : 256);
        const int64_t wanted = goes_to_ub_ ? std::min<int64_t>(sums, room("UB", ub_bytes_) / sizeof(float)) : sums;
        while (m * n > wanted && n_.base <= 0 && n > FRACTAL) n -= FRACTAL;
        while (m * n > wanted && m_.base <= 0 && m > FRACTAL) m -= FRACTAL;
        if (m * n > sums || m > rounded_up(chosen_.singleCoreM, FRACTAL) ||
            n > rounded_up(chosen_.singleCoreN, 2 * FRACTAL)) {
            return false;
        }
        const int64_t unit = std::max(FRACTAL, 32 / bytes), l1 = room("L1", l1_bytes_);
        const int64_t deepest = std::min(room("L0_A", -1) / std::max(m, n), l1 / (m + n)) / bytes;
        const int64_t halved = std::max(deepest / 2 / unit * unit, unit);  // for two buffers
        const int64_t k = k_.base > 0 ? k_.base : std::min(halved, rounded_up(chosen_.singleCoreK, unit));
        if (k > deepest) return false;
        const int32_t buffers = 2 * k <= deepest ? 2 : 1;
        chosen_.baseM = m, chosen_.baseN = n, chosen_.baseK = k;
        chosen_.stepM = chosen_.stepN = chosen_.stepKa = chosen_.stepKb = chosen_.dbL0C = 1;
        chosen_.batchM = chosen_.batchN = chosen_.singleBatchM = chosen_.singleBatchN = 1;
        chosen_.depthA1 = chosen_.depthB1 = chosen_.dbL0A = chosen_.dbL0B = buffers;
        chosen_.shareL1Size = buffers * (m + n) * k * bytes, chosen_.shareL0CSize = m * n * sizeof(float);
        return true;
    }

    AscendC::tiling::TCubeTiling chosen_;
    Dimension m_, n_, k_;
    DataType type_ = DataType::DT_FLOAT16;
    int64_t cores_ = 1, l1_bytes_ = -1, l0c_bytes_ = -1, ub_bytes_ = -1;
    bool goes_to_ub_ = false, splits_k_ = false;
};

class MatmulApiTiling : public MatmulApiTilingBase {
public:
    using MatmulApiTilingBase::MatmulApiTilingBase;
};

class MultiCoreMatmulTiling : public MatmulApiTilingBase {
public:
    using MatmulApiTilingBase::MatmulApiTilingBase;

    int32_t SetDim(int32_t cores) { return cores > 0 ? (cores_ = cores, 0) : -1; }
    int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
        return m_.single = m, n_.single = n, k_.single = k, 0;
    }
    int32_t SetSingleRange(int32_t most_m = -1, int32_t most_n = -1, int32_t most_k = -1, int32_t least_m = -1,
                           int32_t least_n = -1, int32_t = -1) {
        m_.most_single = most_m, n_.most_single = most_n, k_.most_single = most_k;
        return m_.least_single = least_m, n_.least_single = least_n, 0;
    }
    int32_t SetAlignSplit(int32_t m, int32_t n, int32_t k) {
        return m_.alignment = m, n_.alignment = n, k_.alignment = k, 0;
    }
    void EnableMultiCoreSplitK(bool splits) { splits_k_ = splits; }
    void SetSplitK(bool splits) { splits_k_ = splits; }

    int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k) const {
        return m = chosen_.singleCoreM, n = chosen_.singleCoreN, k = chosen_.singleCoreK, 0;
    }
    int32_t GetCoreNum(int32_t& cores, int32_t& down, int32_t& across) const {
        return cores = chosen_.usedCoreNum, down = m_.cores, across = n_.cores, 0;
    }
};

}  // namespace matmul_tiling
