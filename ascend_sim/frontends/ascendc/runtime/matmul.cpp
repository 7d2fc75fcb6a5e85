// The work of the Matmul class. It runs on the pipes of the core that calls it, and uses none of that core's memory.
#include "ascend_sim/matmul_tiles.h"
#include "cube.h"

namespace ascend_sim::cube {
namespace {

// The sums of one Matmul object, as L0C would hold them.
struct Tile {
    Dense sums{0, 0, sizeof(float)};
    Types type = 0;
};

Tile& tile_of(const void* owner) {
    std::shared_ptr<void>& tile = core->cube.tiles[owner];
    if (!tile) tile = std::make_shared<Tile>();
    return *static_cast<Tile*>(tile.get());
}

// A vector core sends its requests to the cube core, and waits for the answers.
bool is_client() { return core->identity.core_type == AscendC::AIV; }

void wait_for(pipe_t pipe, pipe_t earlier) { core->clocks[pipe].join(signal_from(earlier)); }

void require_operand(const Matrix& matrix, const char* call, Site site) {
    if (!matrix.place.type) stop("bad-instruction", site, "set both matrices first", "Matmul computes before %s", call);
}

}  // namespace

bool has_no_part(bool is_cube_only, Site site) {
    require_kernel("REGIST_MATMUL_OBJ", site);
    if (!launch->setup.cubes) declare_cores(1, is_cube_only ? 0 : 2);
    return is_cube_only ? is_client() : !is_client() && launch->setup.vectors;
}

void check_tiling(int64_t base_m, int64_t base_n, int64_t base_k, int64_t element_bits, Site site) {
    const auto require_room = [&](const char* what, int64_t bytes, Memory memory) {
        require_range(site, "the Matmul tiling", what, bytes, 1, launch->setup.memory_bytes[static_cast<int>(memory)]);
    };
    require_room("baseM * baseN in bytes of L0C", base_m * base_n * sizeof(float), Memory::L0C);
    require_room("baseM * baseK in bytes of L0A", base_m * base_k * element_bits / 8, Memory::L0A);
    require_room("baseN * baseK in bytes of L0B", base_n * base_k * element_bits / 8, Memory::L0B);
}

void compute_tile(const void* owner, const TileProduct& product, Site site) {
    const auto& [a, b, bias, m, n, k, base_k, accumulates] = product;
    require_operand(a, "SetTensorA", site);
    require_operand(b, "SetTensorB", site);
    if (a.place.type != b.place.type || a.place.type == types::I4) not_modelled(site, "Matmul with these types");
    const Types sum = sum_type("Matmul", a.place.type, b.place.type, site);
    if (is_client()) wait_for(PIPE_MTE2, a.place.is_global && b.place.is_global ? PIPE_MTE3 : PIPE_ALL);

    Tile& tile = tile_of(owner);
    if (accumulates && (tile.sums.rows != m || tile.sums.columns != n)) {
        stop("bad-instruction", site, "call Iterate without enPartialSum first",
             "Iterate adds to partial sums, and there are none of this shape");
    }
    const uint32_t sharers = is_client() ? launch->setup.vectors : 1;  // of the cube
    wait_for(PIPE_M, PIPE_FIX);
    for (int64_t done = 0; done < k; done += base_k) {
        const int64_t depth = std::min(base_k, k - done);
        issue(PIPE_MTE2, "Matmul", (m + n) * depth * a.place.size, 1, site);
        if (done + depth == k) {  // all the values at once, which is faster on the host
            if (!accumulates)
                tile = {bias.place.type ? rows_of_bias(bias, m, n, sum) : Dense(m, n, sizeof(float)), sum};
            const Dense left = read(a, m, k, "A");
            add_product(tile.sums, left, read({b.place, b.layout.transposed()}, n, k, "B"), a.place.type);
        }
        wait_for(PIPE_M, PIPE_MTE2);
        issue(PIPE_M, "Matmul", 0, cube_steps(m, n, depth, a.place) * sharers, site);
    }
    if (is_client()) wait_for(PIPE_S, PIPE_MTE2);
}

void store_tile(const void* owner, const Matrix& target, Conversion conversion, uint8_t atomic, bool pads_rows,
                Site site) {
    const Tile& tile = tile_of(owner);
    if (!tile.type) stop("bad-instruction", site, "call Iterate first", "GetTensorC finds no result");
    require_range(site, "Matmul", "enAtomic", atomic, 0, static_cast<int>(Atomic::MIN));
    const Place& place = target.place;
    const bool by_column = conversion.scales.type;
    conversion.mode = conversion_to(place.type, tile.type, by_column || conversion.scale, by_column);
    if (conversion.mode == NoQuant && place.type != tile.type && !is_dav_2201()) {
        not_modelled(site, "Matmul with this type of result");
    }
    wait_for(PIPE_FIX, is_client() ? PIPE_ALL : PIPE_M);
    issue(PIPE_FIX, "Matmul", tile.sums.rows * tile.sums.columns * place.size, 1, site);
    require_place(place, "the result", {Memory::UB, Memory::L1});
    const auto before = std::make_pair(core->atomic, core->atomic_type);
    if (atomic || is_client()) set_atomic(static_cast<Atomic>(atomic), atomic ? place.type : types::F32, site);
    write(target, converted(tile.sums, tile.type, place, conversion));
    const int64_t width = tile.sums.columns, padding = pads_rows ? padded(width, place.block_elements()) - width : 0;
    write(target.from(0, width), Dense(tile.sums.rows, padding, place.size));
    std::tie(core->atomic, core->atomic_type) = before;
    wait_for(is_client() ? PIPE_S : PIPE_FIX, PIPE_FIX);
}

}  // namespace ascend_sim::cube
