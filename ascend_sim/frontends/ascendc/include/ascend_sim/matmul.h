// The Matmul class. It walks through a core's part of the result in tiles of baseM by baseN.
#pragma once

#include "matmul_config.h"
#include "matmul_tiles.h"

namespace AscendC {

template <class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE = C_TYPE, const auto& SETTINGS = CFG_NORM>
class MatmulImpl {
    using Place = ascend_sim::cube::Place;
    using Layout = ascend_sim::cube::Layout;
    using Matrix = ascend_sim::cube::Matrix;
    struct Shape {
        int64_t rows, columns;
    };
    static constexpr MatmulApiStaticTiling CONSTANTS = ascend_sim::cube::constants_of(SETTINGS);
    static constexpr MatmulConfig CONFIG = CONSTANTS.cfg;
    static_assert(!(A_TYPE::ibShare && B_TYPE::ibShare) && !CONFIG.enableMixDualMaster &&
                      CONFIG.scheduleType == ScheduleType::INNER_PRODUCT,
                  "this mode of Matmul is not modelled by ascend-sim");

public:
    void Init(const TCubeTiling* tiling, TPipe* = nullptr, Site site = Site()) {
        if (!tiling && !CONSTANTS.singleCoreM) return;  // Init is called again with one
        tiling_ = tiling ? *tiling : TCubeTiling();
#define ASCEND_SIM_FIELD(name) tiling_.name = CONSTANTS.name ? CONSTANTS.name : tiling_.name;
        ASCEND_SIM_CUBE_TILING(ASCEND_SIM_FIELD)
#undef ASCEND_SIM_FIELD
        if (CONFIG.iterateOrder != IterateOrder::UNDEF)
            tiling_.iterateOrder = static_cast<int32_t>(CONFIG.iterateOrder);
        ascend_sim::cube::check_tiling(tiling_.baseM, tiling_.baseN, tiling_.baseK,
                                       ascend_sim::bytes_of<typename A_TYPE::T>(8), site);
    }

    void SetOrgShape(int m, int n, int k) { SetOrgShape(m, n, k, k); }
    void SetOrgShape(int m, int n, int ka, int kb, int result_row = 0) {
        tiling_.M = m, tiling_.N = n, tiling_.Ka = ka, tiling_.Kb = kb, result_row_ = result_row;
    }
    void SetSingleShape(int m, int n, int k) { SetTail(m, n, k); }
    void SetTail(int m = -1, int n = -1, int k = -1) {
        if (m != -1) tiling_.singleCoreM = m;
        if (n != -1) tiling_.singleCoreN = n;
        if (k != -1) tiling_.singleCoreK = k;
        End();
    }

    template <template <typename> class Tensor>
    void SetTensorA(const Tensor<typename A_TYPE::T>& a, bool isTransposeA = false) {
        a_ = a, transposes_a_ = isTransposeA;
        End();
    }
    template <template <typename> class Tensor>
    void SetTensorB(const Tensor<typename B_TYPE::T>& b, bool isTransposeB = false) {
        b_ = b, transposes_b_ = isTransposeB;
        End();
    }
    template <template <typename> class Tensor>
    void SetBias(const Tensor<typename BIAS_TYPE::T>& bias) {
        bias_ = bias;
    }
    void DisableBias() { bias_ = {}; }
    void ClearBias() { DisableBias(); }
    void SetQuantScalar(uint64_t scale) { scale_ = scale, scales_ = {}; }
    void SetQuantVector(const GlobalTensor<uint64_t>& scales) { scales_ = scales; }
    void SetHF32(bool enable = false, int32_t = 0, Site site = Site()) {
        if (enable) ascend_sim::not_modelled(site, "HF32");
    }

    // The vendor's code needs this memory and these numbers. Ours does not.
    template <typename... Memory>
    void SetWorkspace(const Memory&...) {}
    void SetLocalWorkspace(const LocalTensor<uint8_t>&) {}
    void SetSubBlockIdx(uint8_t) {}
    void SetUserDefInfo(uint64_t) {}  // only callbacks read it

    // Without `sync`, a vector core only asks for the tiles, and GetTensorC computes them.
    template <bool sync = true>
    bool Iterate(bool enPartialSum = false, Site site = Site()) {
        if (asked_ >= tile_count(site)) return false;
        ++asked_;
        is_deferred_ = !sync && ASCEND_IS_AIV && !enPartialSum;
        if (!is_deferred_) compute_next(enPartialSum, site);
        return true;
    }

    template <bool sync = true, template <typename> class Tensor>
    void GetTensorC(const Tensor<typename C_TYPE::T>& c, uint8_t enAtomic = 0, bool enSequentialWrite = false,
                    Site site = Site()) {
        if (is_deferred_) {
            ascend_sim::require_range(site, "GetTensorC", "the tile's number", computed_, 0, tile_count(site) - 1);
            compute_next(false, site);
        }
        store(c, enAtomic, enSequentialWrite, site);
    }

    template <bool sync = true, template <typename> class Tensor>
    void IterateAll(const Tensor<typename C_TYPE::T>& c, uint8_t enAtomic = 0, bool enSequentialWrite = false,
                    bool /* waitIterateAll */ = false, bool fakeMsg = false, Site site = Site()) {
        if (fakeMsg) return;
        if (enSequentialWrite && tile_count(site) > 1) {
            ascend_sim::not_modelled(site, "IterateAll of several tiles with enSequentialWrite");
        }
        for (End(); Iterate(false, site);) store(c, enAtomic, enSequentialWrite, site);
        End();
    }
    void WaitIterateAll() {}  // IterateAll has waited
    void WaitGetTensorC() {}
    void End() { asked_ = computed_ = 0; }

private:
    int64_t tile_rows() const { return ascend_sim::cube::blocks_in(tiling_.singleCoreM, tiling_.baseM); }
    int64_t tile_columns() const { return ascend_sim::cube::blocks_in(tiling_.singleCoreN, tiling_.baseN); }
    int64_t tile_count(Site site) const {
        if (!tiling_.baseM) {
            ascend_sim::stop("bad-instruction", site, "call REGIST_MATMUL_OBJ or Init first", "Matmul has no tiling");
        }
        ascend_sim::require_range(site, "Matmul", "singleCoreM", tiling_.singleCoreM, 0, INT32_MAX);
        ascend_sim::require_range(site, "Matmul", "singleCoreN", tiling_.singleCoreN, 0, INT32_MAX);
        ascend_sim::require_range(site, "Matmul", "singleCoreK", tiling_.singleCoreK, 1, INT32_MAX);
        return tile_rows() * tile_columns();
    }

    // Global memory has the whole matrix. The unified buffer has the core's share, in rows of whole blocks.
    template <class Type>
    static Matrix operand(const Place& place, Shape whole, Shape share, bool is_transposed) {
        using namespace ascend_sim::cube;
        constexpr bool is_plain = Type::format == CubeFormat::ND || Type::format == CubeFormat::VECTOR;
        static_assert(is_plain || Type::format == CubeFormat::NZ, "this format is not modelled by ascend-sim");
        const auto [rows, columns] = place.is_global ? whole : share;
        const int64_t height = is_transposed ? columns : rows, width = is_transposed ? rows : columns;
        const int64_t block = place.block_elements();
        const Layout stored = is_plain ? row_major(place.is_global ? width : padded(width, block))
                                       : strips(padded(height, FRACTAL_ROWS), block);
        return {place, is_transposed ? stored.transposed() : stored};
    }

    void compute_next(bool accumulates, Site site) {
        const bool goes_down = tiling_.iterateOrder == static_cast<int32_t>(IterateOrder::ORDER_M);
        row_ = (goes_down ? computed_ % tile_rows() : computed_ / tile_columns()) * tiling_.baseM;
        column_ = (goes_down ? computed_ / tile_rows() : computed_ % tile_columns()) * tiling_.baseN;
        height_ = Std::min(tiling_.singleCoreM - row_, tiling_.baseM);
        width_ = Std::min(tiling_.singleCoreN - column_, tiling_.baseN);
        ++computed_;
        if (bias_.type && !tiling_.isBias) {
            ascend_sim::stop("bad-instruction", site, "call EnableBias(true) in the tiling",
                             "Matmul has a bias, and its tiling has none");
        }
        const int64_t m = tiling_.singleCoreM, n = tiling_.singleCoreN, k = tiling_.singleCoreK;
        const Matrix a = operand<A_TYPE>(a_, {tiling_.M, tiling_.Ka}, {m, k}, transposes_a_).from(row_, 0);
        const Matrix b = operand<B_TYPE>(b_, {tiling_.Kb, tiling_.N}, {k, n}, transposes_b_).from(0, column_);
        const Matrix bias = Matrix{CONFIG.enableSetBias ? bias_ : Place(), {}}.from(0, column_);
        compute_tile(this, ascend_sim::cube::TileProduct{a, b, bias, height_, width_, k, tiling_.baseK, accumulates},
                     site);
    }

    void store(const Place& place, uint8_t atomic, bool is_packed, Site site) {
        using namespace ascend_sim::cube;
        constexpr CubeFormat format = C_TYPE::format;
        static_assert(format == CubeFormat::ND || format == CubeFormat::ND_ALIGN || format == CubeFormat::NZ,
                      "this format is not modelled by ascend-sim");
        const int64_t rows = is_packed ? height_ : tiling_.M;
        int64_t columns = is_packed ? width_ : result_row_ ? result_row_ : tiling_.N;
        if (format == CubeFormat::ND_ALIGN) columns = padded(columns, place.block_elements());
        const int64_t strip = Std::max(place.block_elements(), FRACTAL_ROWS);
        const Matrix all{place, format == CubeFormat::NZ ? strips(rows, strip) : row_major(columns)};
        const Place scales = scales_.type ? scales_.skipping(column_ * scales_.size) : scales_;
        store_tile(this, is_packed ? all : all.from(row_, column_), {NoQuant, scale_, scales, CONFIG.enableRelu},
                   atomic, format == CubeFormat::ND_ALIGN, site);
    }

    TCubeTiling tiling_;
    Place a_, b_, bias_, scales_;
    uint64_t scale_ = 0;
    int64_t result_row_ = 0, asked_ = 0, computed_ = 0;
    int64_t row_ = 0, column_ = 0, height_ = 0, width_ = 0;  // of the latest tile
    bool transposes_a_ = false, transposes_b_ = false, is_deferred_ = false;
};

template <class A_TYPE, class B_TYPE, class C_TYPE, class BIAS_TYPE = C_TYPE, const auto& CONFIG = CFG_NORM>
using Matmul = MatmulImpl<A_TYPE, B_TYPE, C_TYPE, BIAS_TYPE, CONFIG>;

}  // namespace AscendC

namespace matmul {
using namespace AscendC;
}

namespace ascend_sim::cube {

template <typename Object>
void give_tilings(Site, Object&) {}  // it gets its tiling from Init
template <typename Object, typename... Rest>
void give_tilings(Site site, Object& object, const TCubeTiling* tiling, Rest&&... rest) {
    object.Init(tiling, nullptr, site);
    if constexpr (sizeof...(rest) > 0) give_tilings(site, rest...);
}

}  // namespace ascend_sim::cube

#ifdef ASCENDC_CUBE_ONLY
#define ASCEND_SIM_CUBE_ONLY true
#else
#define ASCEND_SIM_CUBE_ONLY false
#endif

// In a mixed kernel, the cube core only serves the vector cores from here on.
#define REGIST_MATMUL_OBJ(pipe, workspace, ...)                                              \
    if (::ascend_sim::cube::has_no_part(ASCEND_SIM_CUBE_ONLY, ::ascend_sim::Site())) return; \
    (void)(pipe), ::ascend_sim::cube::give_tilings(::ascend_sim::Site(), __VA_ARGS__)
