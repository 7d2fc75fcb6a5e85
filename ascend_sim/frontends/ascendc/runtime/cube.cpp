// Mmad and Fixpipe.
#include "cube.h"

namespace ascend_sim::cube {
namespace {

constexpr int64_t MAX_SIDE = 4095, SUM_FRACTAL_BYTES = 1024;
// The cube orders two instructions on the same sums by itself only if they have this many fractals.
constexpr int64_t SELF_ORDERED_FRACTALS = 10;
enum UnitFlag { KEEPS_FLAG = 2, TURNS_FLAG = 3 };

// With unit flags, Mmad and Fixpipe wait for each other on the bytes of L0C that they share.
void await_units(pipe_t pipe, uint8_t flag, const uint8_t* start, const uint8_t* end) {
    if (flag < KEEPS_FLAG) return;
    for (const auto& [bytes, signal] : core->cube.units[pipe == PIPE_M]) {
        if (bytes.first < end && start < bytes.second) core->clocks[pipe].join(signal);
    }
}

void release_units(pipe_t pipe, uint8_t flag, const uint8_t* start, const uint8_t* end) {
    if (flag == TURNS_FLAG) core->cube.units[pipe != PIPE_M][{start, end}] = signal_from(pipe);
}

void require_barrier_if_small(const Place& c, bool accumulates, int64_t fractals, Site site) {
    if (launch->setup.kernel->auto_sync) return;  // the vendor's samples leave the barrier to the compiler
    CubeState& state = core->cube;
    const Tick known = std::max(core->clocks[PIPE_M].own[PIPE_M], core->clocks[PIPE_S].own[PIPE_M]);
    if (accumulates && state.small_sums == c.local.data && known < state.small_product &&
        core->reported.insert({site.line, site.line}).second) {
        report(
            "pipe-order", site, "put PipeBarrier<PIPE_M>() between them",
            "Mmad adds to the sums of the Mmad at %s, which has fewer than %ld fractals, with no barrier between them",
            describe(launch->records[state.small_product].site).c_str(), SELF_ORDERED_FRACTALS);
    }
    state.small_sums = fractals < SELF_ORDERED_FRACTALS ? c.local.data : nullptr;
    state.small_product = launch->current.tick;
}

Layout left_layout(const AscendC::MmadParams& params, int64_t k, int64_t width) {
    if (params.m == 1 && (is_dav_2201() || !params.disableGemv)) return {};
    if (!is_dav_2201()) return strips(padded(params.m, FRACTAL_ROWS), width);
    return fractal_rows(padded(k, params.kDirectionAlign ? std::max(width, FRACTAL_ROWS) : width), width);
}

}  // namespace

void multiply(const Place& c, const Place& a, const Place& b, const Place& bias, const AscendC::MmadParams& params,
              Site site) {
    if (!is_cube_core("Mmad", site)) return;
    const Types sum = sum_type("Mmad", a.type, b.type, site);
    if (c.type != sum) lacks_type("the result of this Mmad", c.type, site);
    require_range(site, "Mmad", "m", params.m, 0, MAX_SIDE);
    require_range(site, "Mmad", "n", params.n, 0, MAX_SIDE);
    require_range(site, "Mmad", "k", params.k, 0, MAX_SIDE);
    const int64_t m = params.m, n = params.n, k = a.type == types::I4 ? blocks_in(params.k, 2) : params.k;
    if (!m || !n || !k) return;

    const int64_t fractals = blocks_in(m, FRACTAL_ROWS) * blocks_in(n, FRACTAL_ROWS);
    const uint8_t *start = c.local.data, *end = start + fractals * SUM_FRACTAL_BYTES;
    await_units(PIPE_M, params.unitFlag, start, end);
    issue(PIPE_M, "Mmad", 0, cube_steps(m, n, k, a), site);
    require_place(c, "dst", {Memory::L0C});
    require_aligned(c.local, "dst", SUM_FRACTAL_BYTES);
    checked_local(c.local, 0, end - start, "dst");
    require_place(a, "fm", {Memory::L0A});
    require_place(b, "filter", {Memory::L0B});
    if (bias.type) require_place(bias, "bias", {Memory::BIAS, Memory::L0C});

    const Matrix result{c, strips(padded(m, FRACTAL_ROWS), FRACTAL_ROWS)};
    const bool is_from_zero = params.cmatrixInitVal && !params.isBias;
    const bool is_from_table = bias.type ? is_in(bias, Memory::BIAS) : params.cmatrixSource;
    require_barrier_if_small(c, !is_from_zero && !is_from_table, fractals, site);
    Dense sums(m, n, c.size);
    if (!is_from_zero && is_from_table) {
        Place table = bias.type ? bias : c;  // with no tensor, the bias lies at the offset that the result has in L0C
        if (!bias.type) table.local = fixed_buffer(Memory::BIAS, offset_in_memory(c.local), n * c.size, site);
        sums = rows_of_bias({table, {}}, m, n, sum);
    } else if (!is_from_zero) {
        sums = read({bias.type ? bias : c, result.layout}, m, n, "dst");
    }
    const int64_t width = a.block_elements();
    const Dense left = read({a, left_layout(params, k, width)}, m, k, "fm");
    add_product(sums, left, read({b, strips(padded(n, FRACTAL_ROWS), width)}, n, k, "filter"), a.type);
    write(result, sums);
    release_units(PIPE_M, params.unitFlag, start, end);
}

void store_results(const char* name, const Matrix& target, const Matrix& source, Batch batch,
                   const Conversion& conversion, uint8_t unit_flag, Site site) {
    if (!is_cube_core(name, site) || !batch.rows || !batch.columns || !batch.count) return;
    const Place &to = target.place, &from = source.place;
    if (is_in(to, Memory::UB) && !is_dav_2201()) not_modelled(site, "Fixpipe into the unified buffer");
    const int64_t last = source.layout.rows.at(batch.rows - 1) + source.layout.columns.at(batch.columns - 1);
    const uint8_t *start = from.local.data,
                  *end = start + (batch.count - 1) * batch.source_step + (last + 1) * from.size;
    await_units(PIPE_FIX, unit_flag, start, end);
    issue(PIPE_FIX, name, batch.count * batch.rows * batch.columns * to.size, batch.count, site);
    require_place(from, "src", {Memory::L0C});
    require_place(to, "dst", {Memory::L1});
    require_type(name, from.type, types::F32 | types::I32, types::F32 | types::I32, site);
    checked_local(from.local, 0, end - start, "src");
    for (int64_t number = 0; number < batch.count; ++number) {
        const Dense sums =
            read({from.skipping(number * batch.source_step), source.layout}, batch.rows, batch.columns, "src");
        write({to.skipping(number * batch.target_step), target.layout}, converted(sums, from.type, to, conversion));
    }
    release_units(PIPE_FIX, unit_flag, start, end);
}

void fix(const Place& target, const Place& source, const Place& scales, const AscendC::ResultParams& params,
         AscendC::CO2Layout format, int64_t strip_bytes, Batch batch, Site site) {
    if (!is_cube_core("Fixpipe", site) || !params.nSize || !params.mSize) return;
    if (format == AscendC::CO2Layout::COLUMN_MAJOR) not_modelled(site, "Fixpipe with COLUMN_MAJOR");
    require_range(site, "Fixpipe", "nSize", params.nSize, 0, MAX_SIDE);
    require_range(site, "Fixpipe", "dstStride", params.dstStride, 1, UINT32_MAX);
    Layout layout = row_major(params.dstStride);
    if (format == AscendC::CO2Layout::NZ) {
        const int64_t width = params.isChannelSplit || target.size == 1 ? target.block_elements() : FRACTAL_ROWS;
        require_range(site, "Fixpipe", "nSize modulo the width of a fractal",
                      params.nSize % std::min(width, FRACTAL_ROWS), 0, 0);
        if (params.nSize % width) not_modelled(site, "Fixpipe of bytes into NZ with half a strip left over");
        layout = {{width}, {1, width, strip_bytes / target.size}};
        batch.count = 1;
    }
    batch.rows = params.mSize;
    batch.columns = params.nSize;
    store_results("Fixpipe", {target, layout}, {source, strips(params.srcStride, FRACTAL_ROWS)}, batch,
                  {params.quantPre, params.deqScalar, scales, params.reluEn}, params.unitFlag, site);
}

}  // namespace ascend_sim::cube
