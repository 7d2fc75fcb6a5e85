// What the Matmul class asks of the runtime library. `owner` is the object whose sums are meant.
#pragma once

#include "matrices.h"

namespace ascend_sim::cube {

struct TileProduct {
    Matrix a, b, bias;
    int64_t m, n, k, base_k;
    bool accumulates;
};

// Whether this core has nothing of its own to do after REGIST_MATMUL_OBJ.
bool has_no_part(bool is_cube_only, Site site);
void check_tiling(int64_t base_m, int64_t base_n, int64_t base_k, int64_t element_bits, Site site);
void compute_tile(const void* owner, const TileProduct& product, Site site);
// The conversion's mode follows from the types and the scales. Rows are padded with zeros, to whole blocks.
void store_tile(const void* owner, const Matrix& target, Conversion conversion, uint8_t atomic, bool pads_rows,
                Site site);

}  // namespace ascend_sim::cube
