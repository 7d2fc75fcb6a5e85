// Copies of rows between global and local memory.
#include "state.h"

namespace ascend_sim {
namespace {

constexpr int64_t MAX_ROWS = 4095;
constexpr int64_t MAX_ROW_BYTES = 65535 * BLOCK_BYTES + BLOCK_BYTES - 1;

void issue_copy(pipe_t pipe, const Rows& rows, Site site, const CopyLoops& loops = {}) {
    require_range(site, rows.instruction, "blockCount", rows.count, 0, MAX_ROWS);
    require_range(site, rows.instruction, "the length in bytes", rows.bytes, 0, MAX_ROW_BYTES);
    const uint64_t count = rows.count * loops.counts[0] * loops.counts[1];
    issue(pipe, rows.instruction, count * rows.bytes, count, site);
}

// Calls visit(row, where its turn of the loops starts in the source, and in the target).
template <typename Visit>
void for_each_row(const Rows& rows, const CopyLoops& loops, Visit visit) {
    for (uint64_t turn = 0; rows.bytes && turn < loops.counts[0] * loops.counts[1]; ++turn) {
        const uint64_t inner = turn % loops.counts[0], outer = turn / loops.counts[0];
        const uint64_t source = inner * loops.source_strides[0] + outer * loops.source_strides[1];
        const uint64_t target = inner * loops.target_strides[0] + outer * loops.target_strides[1];
        for (int64_t row = 0; row < rows.count; ++row) visit(row, source, target);
    }
}

void pad(uint8_t* row, Mark* marks, uint64_t start, uint64_t end, const uint8_t* value, uint32_t size, Mark mark) {
    for (uint64_t at = start; value && at < end; ++at) row[at] = value[at % size];
    memset(marks + start, mark, end - start);
}

}  // namespace

Rows whole_blocks(int64_t bytes, Site site) {
    if (bytes % BLOCK_BYTES) {
        report("bad-instruction", site, "round the count up to whole blocks, or use DataCopyPad",
               "DataCopy of %ld bytes is not aligned to %u bytes; a card drops the last %ld", bytes, BLOCK_BYTES,
               bytes % BLOCK_BYTES);
    }
    return {"DataCopy", 1, bytes / BLOCK_BYTES * BLOCK_BYTES, 0, 0};
}

void copy_rows(LocalAddress target, GlobalAddress source, Rows rows, Site site, Padding padding) {
    if (!runs_here(target, rows.instruction, site)) return;
    require_range(site, rows.instruction, "leftPadding in bytes", padding.left_bytes, 0, BLOCK_BYTES);
    require_range(site, rows.instruction, "rightPadding in bytes", padding.right_bytes, 0, BLOCK_BYTES);
    issue_copy(PIPE_MTE2, rows, site, core->loops_in);
    if (padding.value) set_padding(padding.value, padding.element_bytes);
    if (core->padding) padding.value = &*core->padding;
    require_aligned(target, "dst");
    const uint64_t left = padding.left_bytes, filled = left + rows.bytes;
    // With no padding asked for, the rest of the last block repeats the row's first element, whatever isPad says.
    const bool repeats_first = !left && !padding.right_bytes;
    for_each_row(rows, core->loops_in, [&](int64_t row, uint64_t from, uint64_t to) {
        uint64_t room = round_up(filled + padding.right_bytes, BLOCK_BYTES);
        const uint64_t offset = to + row * (rows.is_compact ? rows.bytes : room + rows.target_gap);
        if (rows.is_compact) room = row + 1 < rows.count ? filled : round_up(offset + filled, BLOCK_BYTES) - offset;
        Mark* marks = write_local(target, offset, room, "dst");
        uint8_t* data = target.data + offset;
        read_global(source, from + row * (rows.bytes + rows.source_gap), rows.bytes, data + left, marks + left);
        const auto* value = repeats_first ? data : static_cast<const uint8_t*>(padding.value);
        const Mark mark = repeats_first ? marks[0] : value ? DEFINED : NEVER_WRITTEN;
        pad(data, marks, 0, left, value, padding.element_bytes, mark);
        pad(data, marks, filled, room, value, padding.element_bytes, mark);
    });
}

void copy_rows(GlobalAddress target, LocalAddress source, Rows rows, Site site) {
    if (!runs_here(source, rows.instruction, site)) return;
    issue_copy(PIPE_MTE3, rows, site, core->loops_out);
    require_aligned(source, "src");
    const uint64_t pitch = rows.is_compact ? rows.bytes : round_up(rows.bytes, BLOCK_BYTES) + rows.source_gap;
    for_each_row(rows, core->loops_out, [&](int64_t row, uint64_t from, uint64_t to) {
        const uint64_t offset = from + row * pitch;
        const Mark* marks = read_local(source, offset, rows.bytes, "src");
        write_global(target, to + row * (rows.bytes + rows.target_gap), rows.bytes, source.data + offset, marks);
    });
}

void set_padding(const void* value, uint32_t element_bytes) { memcpy(&core->padding.emplace(), value, element_bytes); }

void fill_global(GlobalAddress target, uint64_t count, const void* value, uint32_t element_bytes, const char* name,
                 Site site) {
    if (!runs_here({}, name, site)) return;  // it goes through the unified buffer
    const uint64_t bytes = count * element_bytes;
    issue(PIPE_MTE3, name, bytes, 1, site);
    if (!bytes) return;
    checked_global(target, 0, bytes, true);
    std::vector<uint8_t> values(bytes);
    for (uint64_t at = 0; at < bytes; at += element_bytes) memcpy(&values[at], value, element_bytes);
    write_global(target, 0, bytes, values.data(), nullptr);
    barrier(PIPE_MTE3);
}

void copy_rows(LocalAddress target, LocalAddress source, Rows rows, Site site) {
    if (!runs_here(source, rows.instruction, site)) return;
    const bool stays_in_ub = memory_of(source) == Memory::UB && memory_of(target) == Memory::UB;
    if (!stays_in_ub && memory_of(target) != Memory::BIAS) not_modelled(site, "DataCopy between these two memories");
    issue_copy(stays_in_ub ? PIPE_V : PIPE_MTE1, rows, site);
    require_aligned(target, "dst");
    require_aligned(source, "src");
    for (int64_t row = 0; rows.bytes && row < rows.count; ++row) {
        const uint64_t from = row * (rows.bytes + rows.source_gap), to = row * (rows.bytes + rows.target_gap);
        const Mark* marks = read_local(source, from, rows.bytes, "src");
        memmove(write_local(target, to, rows.bytes, "dst"), marks, rows.bytes);
        memmove(target.data + to, source.data + from, rows.bytes);
    }
}

}  // namespace ascend_sim
