// What the runtime library's cube instructions are written with.
#pragma once

#include "vector.h"

namespace ascend_sim::cube {

// A matrix outside the core's memories, row after row. Each byte has a mark.
struct Dense {
    Dense(int64_t row_count, int64_t column_count, int64_t element_bytes)
        : rows(row_count),
          columns(column_count),
          size(element_bytes),
          bytes(rows * columns * size),
          marks(bytes.size(), DEFINED) {}
    int64_t offset(int64_t row, int64_t column) const { return (row * columns + column) * size; }

    int64_t rows, columns, size;
    std::vector<uint8_t> bytes;
    std::vector<Mark> marks;
};

// matrices.cpp. They are accesses of the current instruction. `read` fills the first `columns` of each row.
void read(const Matrix& source, Dense& values, int64_t columns, const char* operand);
Dense read(const Matrix& source, int64_t rows, int64_t columns, const char* operand);
void write(const Matrix& target, const Dense& values);
// Stops unless the operand of the current instruction is in one of these memories, and aligned as that needs.
void require_place(const Place& place, const char* operand, std::initializer_list<Memory> allowed);
bool is_in(const Place& place, Memory memory);
// Whether this core runs the cube's instructions.
bool is_cube_core(const char* name, Site site);

// products.cpp
// The type of the sums. It stops if the cube cannot multiply these.
Types sum_type(const char* name, Types a, Types b, Site site);
// Adds a times the transpose of b to the sums.
void add_product(Dense& sums, const Dense& a, const Dense& b, Types type);
// Every row is the bias.
Dense rows_of_bias(const Matrix& bias, int64_t rows, int64_t columns, Types sum);
Dense converted(const Dense& sums, Types sum, const Place& target, const Conversion& conversion);
// One for each pair of fractals that the cube multiplies; float takes two.
uint32_t cube_steps(int64_t m, int64_t n, int64_t k, const Place& a);

}  // namespace ascend_sim::cube
