// Moves matrices between layouts and memories.
#include "cube.h"

namespace ascend_sim {

bool runs_here(LocalAddress address, const char* name, Site site) {
    require_kernel(name, site);
    if (memory_of(address) != Memory::UB) return cube::is_cube_core(name, site);
    return core->identity.core_type != AscendC::AIC;
}

namespace cube {
namespace {

// Calls visit(row, column, count, offset in bytes) for runs of a row that are contiguous in memory.
template <typename Visit>
void for_each_run(const Layout& layout, int64_t size, int64_t rows, int64_t columns, Visit visit) {
    const Axis& axis = layout.columns;
    for (int64_t column = 0, count; column < columns; column += count) {
        count = axis.step == 1 ? std::min(columns - column, axis.block - (axis.first + column) % axis.block) : 1;
        const int64_t start = axis.at(column);
        for (int64_t row = 0; row < rows; ++row) visit(row, column, count, (layout.rows.at(row) + start) * size);
    }
}

bool runs_down(const Layout& layout) { return layout.columns.step != 1 && layout.rows.step == 1; }

void transpose(const Dense& source, Dense& target) {
    for (int64_t row = 0; row < source.rows; ++row) {
        for (int64_t column = 0; column < source.columns; ++column) {
            const int64_t from = source.offset(row, column), to = target.offset(column, row);
            for (int64_t byte = 0; byte < source.size; ++byte) {
                target.bytes[to + byte] = source.bytes[from + byte];
                target.marks[to + byte] = source.marks[from + byte];
            }
        }
    }
}

}  // namespace

bool is_cube_core(const char* name, Site site) {
    require_kernel(name, site);
    if (!launch->setup.cubes) declare_cores(1, 2);
    return core->identity.core_type == AscendC::AIC;
}

bool is_in(const Place& place, Memory memory) { return !place.is_global && memory_of(place.local) == memory; }

void require_place(const Place& place, const char* operand, std::initializer_list<Memory> allowed) {
    if (place.is_global) return;
    require_aligned(place.local, operand, 1);
    const Memory memory = memory_of(place.local);
    if (std::find(allowed.begin(), allowed.end(), memory) == allowed.end()) {
        stop("bad-instruction", launch->current.site, "give the tensor the position that the instruction needs",
             "%s of %s is in %s, and must be in %s", operand, launch->current.name, memory_name(memory),
             memory_name(*allowed.begin()));
    }
    const bool holds_fractals = memory == Memory::L0A || memory == Memory::L0B;
    const bool holds_sums = memory == Memory::L0C || memory == Memory::BIAS;
    require_aligned(place.local, operand, holds_fractals ? FRACTAL_BYTES : BLOCK_BYTES << holds_sums);
}

void read(const Matrix& source, Dense& values, int64_t columns, const char* operand) {
    const Place& place = source.place;
    if (runs_down(source.layout)) {
        return transpose(read({place, source.layout.transposed()}, columns, values.rows, operand), values);
    }
    const auto read_run = [&](int64_t row, int64_t column, int64_t count, int64_t offset) {
        const int64_t at = values.offset(row, column), bytes = count * place.size;
        if (place.is_global) return read_global(place.global, offset, bytes, &values.bytes[at], &values.marks[at]);
        read_bytes(place.local, offset, bytes, &values.bytes[at], &values.marks[at], operand);
    };
    for_each_run(source.layout, place.size, values.rows, columns, read_run);
}

Dense read(const Matrix& source, int64_t rows, int64_t columns, const char* operand) {
    Dense values(rows, columns, source.place.size);
    read(source, values, columns, operand);
    return values;
}

void write(const Matrix& target, const Dense& values) {
    const Place& place = target.place;
    if (runs_down(target.layout)) {
        Dense turned(values.columns, values.rows, values.size);
        transpose(values, turned);
        return write({place, target.layout.transposed()}, turned);
    }
    const auto write_run = [&](int64_t row, int64_t column, int64_t count, int64_t offset) {
        const int64_t at = values.offset(row, column), bytes = count * place.size;
        if (place.is_global) return write_global(place.global, offset, bytes, &values.bytes[at], &values.marks[at]);
        write_bytes(place.local, offset, bytes, &values.bytes[at], &values.marks[at]);
    };
    for_each_run(target.layout, place.size, values.rows, values.columns, write_run);
}

void copy_matrices(const char* name, const Matrix& target, const Matrix& source, Batch batch, Site site) {
    const Place &to = target.place, &from = source.place;
    if (!runs_here((to.is_global ? from : to).local, name, site)) return;
    const pipe_t pipe = from.is_global ? PIPE_MTE2 : to.is_global ? PIPE_MTE3 : PIPE_MTE1;
    issue(pipe, name, batch.count * batch.rows * batch.columns * from.size, batch.count, site);
    if (pipe == PIPE_MTE1) {
        require_place(from, "src", {Memory::L1});
        require_place(to, "dst", {Memory::L0A, Memory::L0B});
    } else {
        require_place(from, "src", {Memory::UB});
        require_place(to, "dst", {Memory::L1, Memory::UB});
    }
    const bool pads = from.is_global && target.layout.columns.block == to.block_elements();
    Dense values(batch.rows, pads ? padded(batch.columns, to.block_elements()) : batch.columns, from.size);
    for (int64_t number = 0; number < batch.count; ++number) {
        read({from.skipping(number * batch.source_step), source.layout}, values, batch.columns, "src");
        write({to.skipping(number * batch.target_step), target.layout}, values);
    }
}

}  // namespace cube
}  // namespace ascend_sim
