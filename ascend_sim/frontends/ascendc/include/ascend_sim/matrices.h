// Matrices in any of the cube's layouts, and the work that the runtime library does on them.
#pragma once

#include "copies.h"

enum QuantMode_t { NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 };

namespace ascend_sim::cube {

constexpr int64_t FRACTAL_ROWS = 16, FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES;

constexpr int64_t blocks_in(int64_t count, int64_t block) { return (count + block - 1) / block; }
constexpr int64_t padded(int64_t count, int64_t block) { return blocks_in(count, block) * block; }

// Where the rows or the columns lie, in elements. They come in blocks, and the matrix starts at number `first`.
struct Axis {
    int64_t step = 1, block = INT64_MAX, block_step = 0, first = 0;
    int64_t at(int64_t index) const { return (first + index) / block * block_step + (first + index) % block * step; }
};

struct Layout {
    Axis rows, columns;
    Layout transposed() const { return {columns, rows}; }
};

inline Layout row_major(int64_t row_step) { return {{row_step}, {}}; }
// NZ: strips that are `width` columns wide and `height` rows high.
inline Layout strips(int64_t height, int64_t width) { return {{width}, {1, width, height * width}}; }
// ZZ: fractals that are `width` columns wide, row after row.
inline Layout fractal_rows(int64_t columns, int64_t width) {
    return {{width, FRACTAL_ROWS, FRACTAL_ROWS * columns}, {1, width, FRACTAL_ROWS * width}};
}

// Local or global memory, with the type of its elements.
struct Place {
    Place() = default;
    template <typename T>
    Place(const AscendC::LocalTensor<T>& tensor) : local(tensor.address), type(type_of<T>), size(sizeof(T)) {}
    template <typename T>
    Place(const AscendC::GlobalTensor<T>& tensor)
        : global(tensor.address), is_global(true), type(type_of<T>), size(sizeof(T)) {}

    int64_t block_elements() const { return BLOCK_BYTES / size; }  // the vendor's C0
    Place skipping(int64_t bytes) const {
        Place rest = *this;
        (is_global ? rest.global.data : rest.local.data) += bytes;
        return rest;
    }

    LocalAddress local;
    GlobalAddress global;
    bool is_global = false;
    Types type = 0;  // none
    int64_t size = 1;
};

struct Matrix {
    Place place;
    Layout layout;

    Matrix from(int64_t row, int64_t column) const {
        Matrix rest = *this;
        rest.layout.rows.first += row;
        rest.layout.columns.first += column;
        return rest;
    }
};

// Equal matrices that one instruction moves. The steps between them are in bytes.
struct Batch {
    int64_t rows, columns, count = 1, source_step = 0, target_step = 0;
};

// What happens to the cube's results on their way out.
struct Conversion {
    QuantMode_t mode = NoQuant;
    uint64_t scale = 0;
    Place scales{};  // for each column
    bool has_relu = false;
};

// The mode for results of this type. `scaled` is for those that have a scale, and `by_column` for one in each column.
QuantMode_t conversion_to(Types result, Types sum, bool scaled, bool by_column);

// Whole instructions. A copy into L1 fills the rest of each row's last block with zeros.
void copy_matrices(const char* name, const Matrix& target, const Matrix& source, Batch batch, Site site);
void store_results(const char* name, const Matrix& target, const Matrix& source, Batch batch,
                   const Conversion& conversion, uint8_t unit_flag, Site site);

}  // namespace ascend_sim::cube
