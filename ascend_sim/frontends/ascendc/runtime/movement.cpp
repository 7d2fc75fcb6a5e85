// Broadcasts of blocks, gathers, transposes and progressions.
#include "vector.h"

namespace ascend_sim {
namespace {

constexpr uint32_t BLOCKS_IN_A_REPEAT = REPEAT_BYTES / BLOCK_BYTES;
constexpr uint32_t GATHER_CYCLES = 16;

// An instruction that always works on whole repeats.
Walk unmasked_walk(const char* name, int64_t repeat_count, uint32_t element_bytes, Site site) {
    core->mask = {};
    return Walk(name, repeats(repeat_count), element_bytes, site);
}

// Fills one place of `values` from the byte offset that `offsets` has at `position`.
void gather_one(LocalAddress src, LocalAddress offsets, uint64_t position, uint32_t base, uint32_t size, uint8_t* value,
                Mark* marks) {
    uint32_t offset;
    Mark known[sizeof offset];
    read_bytes(offsets, position * sizeof offset, sizeof offset, reinterpret_cast<uint8_t*>(&offset), known,
               "the offsets");
    if (const Mark mark = derived_mark(known, sizeof offset); mark != DEFINED) {
        memset(marks, mark, size);
        return;
    }
    const int64_t signed_offset = static_cast<int32_t>(offset + base);  // addresses wrap at 32 bits
    if (signed_offset % size) {
        stop("bad-instruction", launch->current.site, "give offsets in bytes, not in elements",
             "%s gets the offset %ld, which is not aligned to %u bytes", launch->current.name, signed_offset, size);
    }
    read_bytes(src, signed_offset, size, value, marks);
}

bool is_kept_by(uint32_t pattern, uint64_t element) {
    return pattern == 7 || (pattern <= 2 ? element % 2 == pattern - 1 : element % 4 == pattern - 3);
}

}  // namespace

void broadcast_blocks(const Operand& dst, const Operand& src, int64_t repeat_count, Site site) {
    require_type("Brcb", src.type, HALF_WORDS_AND_WORDS, ANY_TYPE, site);
    const uint32_t size = src.element_bytes;
    const Walk walk = unmasked_walk("Brcb", repeat_count, size, site);
    require_aligned(src.address, "src");
    Register elements, blocks;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        read_bytes(src.address, repeat * BLOCKS_IN_A_REPEAT * size, BLOCKS_IN_A_REPEAT * size, elements.bytes,
                   elements.marks);
        for (uint32_t at = 0; at < REPEAT_BYTES; ++at) {
            const uint32_t from = at / BLOCK_BYTES * size + at % size;
            blocks.bytes[at] = elements.bytes[from], blocks.marks[at] = elements.marks[from];
        }
        walk.write(dst, repeat, blocks);
    }
}

void gather(const Operand& dst, const Operand& src, LocalAddress offsets, uint32_t base, Extent extent, Site site) {
    require_type("Gather", src.type, HALF_WORDS_AND_WORDS, ANY_TYPE, site);
    const uint32_t size = src.element_bytes;
    if (extent.is_count && is_dav_2201()) {
        require_range(site, "Gather", "the count", extent.number, 0, (MAX_REPEATS + 1) * REPEAT_BYTES / size - 1);
    }
    const Walk walk("Gather", extent, size, site, GATHER_CYCLES);
    require_aligned(offsets, "srcOffset");
    require_aligned(src.address, "src", size);
    Register values;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        walk.for_each_run(repeat, [&](uint32_t start, uint32_t count) {
            for (uint32_t lane = start; lane < start + count; ++lane) {
                gather_one(src.address, offsets, repeat * walk.lanes + lane, base, size, values.bytes + lane * size,
                           values.marks + lane * size);
            }
        });
        walk.write(dst, repeat, values);
    }
}

void gather_blocks(const Operand& dst, LocalAddress src, LocalAddress offsets, int64_t repeat_count, Site site) {
    const Walk walk = unmasked_walk("Gatherb", repeat_count, dst.element_bytes, site);
    require_aligned(offsets, "offset");
    require_aligned(src, "src");
    Register values;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        for (uint32_t block = 0, at = 0; block < BLOCKS_IN_A_REPEAT; ++block, at += BLOCK_BYTES) {
            gather_one(src, offsets, repeat * BLOCKS_IN_A_REPEAT + block, 0, BLOCK_BYTES, values.bytes + at,
                       values.marks + at);
        }
        walk.write(dst, repeat, values);
    }
}

uint64_t gather_mask(const Operand& dst, const Operand& src, const LocalAddress* bits, uint32_t pattern,
                     bool is_counted, uint32_t count, const AscendC::GatherMaskParams& params, Site site) {
    require_type("GatherMask", src.type, HALF_WORDS_AND_WORDS, ANY_TYPE, site);
    if (!bits) require_range(site, "GatherMask", "src1Pattern", pattern, 1, 7);
    const uint64_t size = src.element_bytes, elements = is_counted ? count : REPEAT_BYTES / size;
    const uint64_t pieces = params.repeatTimes * round_up(elements * size, REPEAT_BYTES) / REPEAT_BYTES;
    issue(PIPE_V, "GatherMask", pieces * REPEAT_BYTES, pieces, site);
    require_aligned(dst.address, "dst");
    require_aligned(src.address, "src0");
    if (bits) require_aligned(*bits, "src1Pattern");
    uint64_t kept = 0;
    for (uint64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
        const uint64_t bits_at = repeat * params.src1RepeatStride * BLOCK_BYTES;
        for (uint64_t element = 0; element < elements; ++element) {
            uint8_t choices = 0, value[8];
            Mark choice_mark = DEFINED, marks[8];
            if (bits) read_bytes(*bits, bits_at + element / 8, 1, &choices, &choice_mark, "src1Pattern");
            if (bits ? !(choices >> element % 8 & 1) : !is_kept_by(pattern, element)) continue;
            const uint64_t byte = element * size;
            const uint64_t block = repeat * params.src0RepeatStride + byte / BLOCK_BYTES * params.src0BlockStride;
            read_bytes(src.address, block * BLOCK_BYTES + byte % BLOCK_BYTES, size, value, marks, "src0");
            if (choice_mark != DEFINED) memset(marks, derived_mark(&choice_mark, 1), size);
            write_bytes(dst.address, kept++ * size, size, value, marks);
        }
    }
    core->mask = is_dav_2201() ? VectorMask{false, count, 0} : VectorMask{};  // what the vendor's code leaves behind
    core->clocks[PIPE_S].join(signal_from(PIPE_V));                           // it waits for the number
    return kept;
}

void transpose(const Operand& dst, const Operand& src, const AscendC::TransposeParamsExt& params, Site site) {
    using AscendC::TransposeType;
    const bool is_square = params.transposeType == TransposeType::TRANSPOSE_ND2ND_B16;
    const Types square = types::F16 | types::BF16 | types::I16 | types::U16;
    require_type("Transpose", src.type, is_square ? square : ANY_TYPE, is_square ? square : ANY_TYPE, site);
    uint64_t rows = is_square ? TRANSPOSED_BLOCKS : params.cSize;
    uint64_t columns = is_square ? TRANSPOSED_BLOCKS : params.hSize * params.wSize;
    if (params.transposeType == TransposeType::TRANSPOSE_NHWC2NCHW) std::swap(rows, columns);
    const uint64_t size = src.element_bytes, matrix = rows * columns * size,
                   bytes = matrix * (is_square ? 1 : params.nSize);
    issue(PIPE_V, "Transpose", bytes, bytes / BLOCK_BYTES, site);
    require_aligned(dst.address, "dst");
    require_aligned(src.address, "src");
    checked_local(dst.address, 0, bytes, "dst");
    std::vector<uint8_t> values(bytes);
    std::vector<Mark> marks(bytes);
    read_bytes(src.address, 0, bytes, values.data(), marks.data());
    Mark* written = write_local(dst.address, 0, bytes, "dst");
    for (uint64_t from = 0; from < bytes; from += size) {
        const uint64_t element = from % matrix / size;
        const uint64_t to = from / matrix * matrix + (element % columns * rows + element / columns) * size;
        memcpy(dst.address.data + to, &values[from], size);
        memcpy(written + to, &marks[from], size);
    }
}

// Element i of each of the 16 source blocks makes row i of the result, and the rows fill the target blocks in turn.
void transpose_blocks(const LocalAddress* targets, const LocalAddress* sources, uint32_t size,
                      const AscendC::TransDataTo5HDParams& params, Site site) {
    require_range(site, "TransDataTo5HD", "the element size", size, 1, 4);
    issue(PIPE_V, "TransDataTo5HD", params.repeatTimes * TRANSPOSED_BLOCKS * BLOCK_BYTES, 4 * params.repeatTimes, site);
    const uint32_t used = size == 1 ? BLOCK_BYTES / 2 : BLOCK_BYTES;  // of each block
    const uint32_t source_start = size == 1 && params.srcHighHalf ? used : 0,
                   target_start = size == 1 && params.dstHighHalf ? used : 0;
    for (uint64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
        const uint64_t step =
            (params.repeatTimes == 1 ? 1 : repeat) * BLOCK_BYTES;  // a lone repeat takes the strides once
        uint8_t values[TRANSPOSED_BLOCKS * BLOCK_BYTES], row[BLOCK_BYTES];
        Mark marks[TRANSPOSED_BLOCKS * BLOCK_BYTES], row_marks[BLOCK_BYTES];
        for (int block = 0; block < TRANSPOSED_BLOCKS; ++block) {
            require_aligned(sources[block], "src");
            read_bytes(sources[block], step * params.srcRepStride + source_start, used, row, row_marks);
            for (uint32_t at = 0; at < used; at += size) {
                memcpy(values + at * TRANSPOSED_BLOCKS + block * size, row + at, size);
                memcpy(marks + at * TRANSPOSED_BLOCKS + block * size, row_marks + at, size);
            }
        }
        for (int block = 0; block < TRANSPOSED_BLOCKS; ++block) {
            require_aligned(targets[block], "dst");
            write_bytes(targets[block], step * params.dstRepStride + target_start, used, values + block * used,
                        marks + block * used);
        }
    }
}

void transpose_blocks(const uint64_t* targets, const uint64_t* sources, uint32_t size,
                      const AscendC::TransDataTo5HDParams& params, Site site) {
    LocalAddress to[TRANSPOSED_BLOCKS], from[TRANSPOSED_BLOCKS];
    for (int block = 0; block < TRANSPOSED_BLOCKS; ++block) {
        to[block] = address_in_ub(static_cast<uint32_t>(targets[block]), site);
        from[block] = address_in_ub(static_cast<uint32_t>(sources[block]), site);
    }
    transpose_blocks(to, from, size, params, site);
}

// As in the vendor's code, the scalar unit makes the first block. Each later block and repeat adds to the one before.
void count_up(const char* name, const Operand& dst, const Source& start, const Source& step, Extent extent, Site site) {
    using namespace types;
    require_type(name, dst.type, F16 | F32 | I16 | I32, FLOATS | INTEGERS, site);
    const uint32_t size = dst.element_bytes, in_a_block = BLOCK_BYTES / size;
    const double first_value = decode(reinterpret_cast<const uint8_t*>(&start.bits), dst.type);
    const double difference = decode(reinterpret_cast<const uint8_t*>(&step.bits), dst.type);
    barrier(PIPE_V);
    const Walk walk(name, extent, size, site, 16);
    Register values;
    memset(values.marks, DEFINED, REPEAT_BYTES);
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        for (uint32_t lane = 0; lane < walk.lanes; ++lane) {
            const uint32_t back = repeat ? walk.lanes : in_a_block;
            const uint8_t* earlier = values.bytes + (repeat || lane < back ? lane : lane - back) * size;
            const bool is_first = !repeat && lane < in_a_block;
            encode_into(values.bytes + lane * size, dst.type,
                        is_first ? first_value + lane * difference
                                 : decode(earlier, dst.type) + rounded_to(dst.type, back * difference));
        }
        walk.write(dst, repeat, values);
    }
    barrier(PIPE_V);
}

}  // namespace ascend_sim
