// The loads that bring the cube its operands.
#include "cube.h"

namespace ascend_sim::cube {
namespace {

bool start_load(const char* name, const Place& target, const Place& source, int64_t fractals, Site site) {
    if (!is_cube_core(name, site) || !fractals) return false;
    issue(source.is_global ? PIPE_MTE2 : PIPE_MTE1, name, fractals * FRACTAL_BYTES, 1, site);
    require_place(source, "src", {Memory::L1});
    if (!source.is_global || !is_in(target, Memory::L1)) require_place(target, "dst", {Memory::L0A, Memory::L0B});
    require_aligned(target.local, "dst");
    return true;
}

// Offsets are in fractals.
void move_fractal(const Place& target, int64_t to, const Place& source, int64_t from) {
    const int64_t elements = FRACTAL_BYTES / source.size;
    const Dense values = read({source.skipping(from * FRACTAL_BYTES), {}}, 1, elements, "src");
    write({target.skipping(to * FRACTAL_BYTES), {}}, values);
}

// The smallest square of whole fractals: one of 2-byte elements, two above each other of 1 byte, two side by side of 4.
struct Square {
    explicit Square(const Place& place)
        : width(place.block_elements()),
          side(std::max(width, FRACTAL_ROWS)),
          fractals(side * side / width / FRACTAL_ROWS) {}
    // With its fractals this many fractals apart.
    Layout layout(int64_t step) const {
        const int64_t elements = step * FRACTAL_ROWS * width;
        return {{width, FRACTAL_ROWS, elements}, {1, width, elements}};
    }
    int64_t width, side, fractals;
};

void transpose_square(const Place& target, int64_t to, int64_t target_step, const Place& source, int64_t from,
                      int64_t source_step) {
    if (source.type == types::I4) not_modelled(launch->current.site, "a transposing load of int4b_t");
    const Square square(source);
    const Matrix turned{source.skipping(from * FRACTAL_BYTES), square.layout(source_step).transposed()};
    write({target.skipping(to * FRACTAL_BYTES), square.layout(target_step)},
          read(turned, square.side, square.side, "src"));
}

}  // namespace

void load_fractals(const Place& target, const Place& source, const AscendC::LoadData2DParams& params, Site site) {
    if (!start_load("LoadData", target, source, params.repeatTimes, site)) return;
    if (params.ifTranspose && (source.size != 2 || source.is_global)) {
        stop("bad-instruction", site, "use LoadDataWithTranspose", "LoadData transposes only 2-byte types, from L1");
    }
    if (params.dstGap && !is_dav_2201()) not_modelled(site, "dstGap of LoadData on this architecture");
    const int64_t stride = params.addrMode ? -params.srcStride : params.srcStride;
    for (int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
        const int64_t from = params.startIndex + repeat * stride, to = repeat * (1 + params.dstGap);
        params.ifTranspose ? transpose_square(target, to, 1, source, from, 1) : move_fractal(target, to, source, from);
    }
}

void load_fractals(const Place& target, const Place& source, const AscendC::LoadData2DParamsV2& params, Site site) {
    if (!start_load("LoadData", target, source, params.mStep * params.kStep, site)) return;
    if (is_dav_2201()) stop("bad-instruction", site, "use LoadData2DParams", "dav-2201 has no LoadData2DParamsV2");
    require_range(site, "LoadData", "mStep", params.mStep, 0, 255);
    require_range(site, "LoadData", "kStep", params.kStep, 0, 255);
    const Square square(source);
    const int64_t down = params.ifTranspose ? square.side / FRACTAL_ROWS : 1;
    const int64_t across = params.ifTranspose ? square.side / square.width : 1;
    if (params.mStep % down || params.kStep % across) {
        stop("bad-instruction", site, "round the step up", "%s of a transposing LoadData is odd",
             down > 1 ? "mStep" : "kStep");
    }
    const int64_t first = int64_t{params.kStartPosition} * std::abs(params.srcStride) + params.mStartPosition;
    for (int64_t k = 0; k < params.kStep; k += across) {
        for (int64_t m = 0; m < params.mStep; m += down) {
            const int64_t from = first + k * params.srcStride + m;
            if (!params.ifTranspose) {
                move_fractal(target, k * params.dstStride + m, source, from);
                continue;
            }
            transpose_square(target, m / down * across * params.dstStride + k / across * down,
                             across > 1 ? params.dstStride : 1, source, from, across > 1 ? params.srcStride : 1);
        }
    }
}

void load_squares(const Place& target, const Place& source, const AscendC::LoadData2dTransposeParams& params,
                  Site site) {
    const int64_t fractals = Square(source).fractals, stride = params.addrMode ? -params.srcStride : params.srcStride;
    if (!start_load("LoadDataWithTranspose", target, source, params.repeatTimes * fractals, site)) return;
    for (int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
        transpose_square(target, repeat * (1 + params.dstGap), 1 + params.dstFracGap, source,
                         (params.startIndex + repeat * stride) * fractals, 1);
    }
}

// A row of the result is one place of the window in an NC1HWC0 image. Its columns go by C1, height, width and C0.
void load_windows(const Place& target, const Place& source, const AscendC::WindowParams& params, const void* padding,
                  Site site) {
    const int64_t width = source.block_elements(), rows = params.mExtension, columns = padded(params.kExtension, width);
    const int64_t filter_w = params.filterW + 256 * params.filterSizeW;
    const int64_t filter_h = params.filterH + 256 * params.filterSizeH;
    if (!params.l1H || !params.l1W || !params.channelSize || !filter_w || !filter_h) return;
    if (!start_load("LoadData", target, source, blocks_in(rows, FRACTAL_ROWS) * columns / width, site)) return;
    const bool transposes = params.enTranspose || is_in(target, Memory::L0B);
    if (!is_dav_2201() || params.channelSize % width || source.type == types::I4 || (transposes && source.size == 1)) {
        not_modelled(site, "this form of LoadData with LoadData3DParamsV2");
    }
    require_range(site, "LoadData", "strideW", params.strideW, 1, 63);
    require_range(site, "LoadData", "kStartPt modulo C0", params.kStartPt % width, 0, 0);
    const int64_t slack = params.l1W + params.padList[0] + params.padList[1] - params.dilationFilterW * (filter_w - 1);
    require_range(site, "LoadData", "the room for the filter in the padded width", slack, 1, INT32_MAX);
    const int64_t places = (slack - 1) / params.strideW + 1;

    Dense values(rows, columns, source.size);
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; column += width) {
            const int64_t place = params.mStartPt + row, tap = (params.kStartPt + column) / width;
            const int64_t x =
                place % places * params.strideW + tap % filter_w * params.dilationFilterW - params.padList[0];
            const int64_t y = place / places * params.strideH + tap / filter_w % filter_h * params.dilationFilterH -
                              params.padList[2];
            const int64_t at = values.offset(row, column), plane = tap / filter_w / filter_h;
            if (x < 0 || x >= params.l1W || y < 0 || y >= params.l1H) {
                for (int64_t lane = 0; lane < width; ++lane)
                    memcpy(&values.bytes[at + lane * source.size], padding, source.size);
                continue;
            }
            read_bytes(source.local, ((plane * params.l1H + y) * params.l1W + x) * BLOCK_BYTES, BLOCK_BYTES,
                       &values.bytes[at], &values.marks[at]);
        }
    }
    const Layout layout = is_in(target, Memory::L0B) ? strips(padded(columns, FRACTAL_ROWS), width).transposed()
                          : transposes               ? fractal_rows(padded(rows, FRACTAL_ROWS), width).transposed()
                                                     : fractal_rows(columns, width);
    write({target, layout}, values);
}

void fill_blocks(const Place& target, int64_t repeats, int64_t blocks, int64_t gap, const void* value, Site site) {
    if (!is_cube_core("Fill", site)) return;
    require_type("Fill", target.type, HALF_WORDS_AND_WORDS, HALF_WORDS_AND_WORDS, site);
    const bool is_l1 = is_in(target, Memory::L1);
    const int64_t unit = is_l1 ? BLOCK_BYTES : FRACTAL_BYTES;
    issue(is_l1 ? PIPE_MTE2 : PIPE_MTE1, "Fill", is_l1 ? 0 : repeats * blocks * unit, repeats, site);
    require_place(target, "dst", {Memory::L1, Memory::L0A, Memory::L0B});
    checked_local(target.local, 0, repeats ? blocks * unit : 0, "dst");
    Dense row(1, blocks * unit / target.size, target.size);
    for (int64_t column = 0; column < row.columns; ++column) memcpy(&row.bytes[row.offset(0, column)], value, row.size);
    for (int64_t repeat = 0; repeat < repeats; ++repeat)
        write({target.skipping(repeat * (blocks + gap) * unit), {}}, row);
}

void load_bias(const Place& target, const Place& source, const AscendC::DataCopyParams& params, Site site) {
    if (!is_cube_core("DataCopy", site)) return;
    const Types unchanged = types::F32 | types::I32;
    require_type("DataCopy into the bias table", target.type, unchanged, unchanged, site);
    require_type("DataCopy into the bias table", source.type, unchanged | types::F16, unchanged | types::FLOATS, site);
    const int64_t unit = is_dav_2201() ? 2 * BLOCK_BYTES : BLOCK_BYTES, bytes = params.blockLen * unit;
    issue(PIPE_MTE1, "DataCopy", params.blockCount * bytes, params.blockCount, site);
    require_place(source, "src", {Memory::L1});
    require_place(target, "dst", {Memory::BIAS});
    for (int64_t row = 0; row < params.blockCount; ++row) {
        const Place from = source.skipping(row * (bytes + params.srcStride * BLOCK_BYTES));
        const Dense bias = rows_of_bias({from, {}}, 1, bytes / source.size, target.type);
        write({target.skipping(row * (bias.bytes.size() + params.dstStride * unit)), {}}, bias);
    }
}

}  // namespace ascend_sim::cube
