// Making masks, and moving lanes. A move is no use of a value, so lanes may be unwritten.
#include "registers.h"

namespace ascend_sim::registers {
namespace {

bool is_in_pattern(MaskPattern pattern, uint32_t lane, uint32_t count) {
    static constexpr uint32_t leading[] = {REPEAT_BYTES, 1, 2, 3, 4, 8, 16, 32, 64, 128};
    switch (pattern) {
        case MaskPattern::M3: return lane % 3 == 0;
        case MaskPattern::M4: return lane % 4 == 0;
        case MaskPattern::H: return lane < count / 2;
        case MaskPattern::Q: return lane < count / 4;
        case MaskPattern::ALLF: return false;
        default: return lane < leading[static_cast<int>(pattern)];
    }
}

void require_halving(Call call, const Lanes& narrow, const Lanes& wide) {
    require_one_of(call, narrow, types::INTEGERS);
    require_one_of(call, wide, types::INTEGERS);
    if (wide.element_bytes == 2 * narrow.element_bytes) return;
    stop("bad-instruction", call.site, "take one step for each halving of the width",
         "Reg::%s has no form for %s and %s", call.name, name_of_type(narrow.type), name_of_type(wide.type));
}

}  // namespace

void make_mask(Call call, MaskReg& dst, uint32_t bits_a_lane, MaskPattern pattern, uint32_t count) {
    begin(call, {Unit::LOAD, 2, 0}, {lanes(dst)}, {});
    memset(dst.bits.marks, DEFINED, REPEAT_BYTES);
    const uint32_t all = REPEAT_BYTES / bits_a_lane;
    for (uint32_t lane = 0; lane < std::min(count, all); ++lane) {
        dst.bits.bytes[lane * bits_a_lane] = is_in_pattern(pattern, lane, all);
    }
}

void mask_from_bits(Call call, MaskReg& dst, uint32_t bits_a_lane, const Vector* source, uint32_t part) {
    begin(call, SHUFFLING, {lanes(dst)}, {Lanes{const_cast<Vector*>(source)}});
    require_range(call.site, call.name, "the element's size", bits_a_lane, 2, 4);
    require_range(call.site, call.name, "the offset", part, 0, 8 * bits_a_lane - 1);
    const uint64_t words[] = {core->mask.low, core->mask.high};
    const uint8_t* bytes = source ? source->bytes : reinterpret_cast<const uint8_t*>(words);
    for (uint32_t bit = 0; bit < REPEAT_BYTES; ++bit) {
        const uint32_t from = (part * REPEAT_BYTES + bit) / bits_a_lane;
        dst.bits.bytes[bit] = bytes[from / 8] >> from % 8 & 1;
        dst.bits.marks[bit] = source ? source->marks[from / 8] : DEFINED;
    }
}

void select(Call call, const MaskReg* mask, const Lanes& dst, const Lanes& chosen, const Lanes* otherwise) {
    begin(call, SIMPLE, {dst}, {chosen, otherwise ? *otherwise : Lanes{}, mask ? lanes(*mask) : Lanes{}});
    Row row = row_of(chosen);
    mask ? write_masked(dst, row, *mask, otherwise) : write(dst, row);
}

void spread_lane(Call call, HighLowPart which, bool merges, const MaskReg& mask, const Lanes& dst, const Lanes& src) {
    begin(call, SIMPLE, {dst}, {src, lanes(mask)});
    Row row = row_of(src);
    std::fill_n(row.begin(), count_of(dst), Lane{row[which == HighLowPart::LOWEST ? 0 : count_of(src) - 1]});
    write_masked(dst, row, mask, merges ? &dst : nullptr);
}

void interleave(Call call, bool undoes, const Lanes& dst0, const Lanes& dst1, const Lanes& src0, const Lanes& src1) {
    begin(call, SHUFFLING, {dst0, dst1}, {src0, src1});
    const Row from[] = {row_of(src0), row_of(src1)};
    Row rows[2];
    const uint32_t count = count_of(src0);
    for (uint32_t i = 0; i < 2 * count; ++i) {
        if (undoes) {
            rows[i % 2][i / 2] = from[i / count][i % count];
        } else {
            rows[i / count][i % count] = from[i % 2][i / 2];
        }
    }
    write(dst0, rows[0]);
    write(dst1, rows[1]);
}

void pack(Call call, HighLowPart part, const Lanes& dst, const Lanes& src) {
    begin(call, SHUFFLING, {dst}, {src});
    if (dst.type != src.type) require_halving(call, dst, src);
    Row row;
    row.fill(ZERO);
    const uint32_t start = part == HighLowPart::LOWEST ? 0 : count_of(dst) - count_of(src);
    std::copy_n(row_of(src).begin(), count_of(src), row.begin() + start);
    write(dst, row);
}

void unpack(Call call, HighLowPart part, const Lanes& dst, const Lanes& src) {
    begin(call, SHUFFLING, {dst}, {src});
    if (dst.type != src.type) require_halving(call, src, dst);
    Row row = row_of(src);
    const uint32_t start = part == HighLowPart::LOWEST ? 0 : count_of(src) - count_of(dst);
    for (uint32_t i = 0; i < count_of(dst); ++i) {
        row[i] = {static_cast<uint64_t>(integer_of(row[start + i].bits, src.type)), row[start + i].marks};
    }
    write(dst, row);
}

void squeeze(Call call, GatherMaskMode mode, const MaskReg& mask, const Lanes& dst, const Lanes& src) {
    begin(call, SHUFFLING, {dst}, {src, lanes(mask)});
    const Row from = row_of(src);
    Row row;
    row.fill(ZERO);
    uint32_t kept = 0;
    uint64_t place_marks = ALL_DEFINED;
    for (uint32_t i = 0; i < count_of(src); ++i) {
        place_marks = derived(place_marks, marks_of(mask, i * width_of(src)));
        if (!is_active(mask, i * width_of(src))) continue;
        row[kept++] = {from[i].bits, place_marks == ALL_DEFINED ? from[i].marks : place_marks};
    }
    if (mode == GatherMaskMode::STORE_REG) state_of_core<Function>().squeezed_bytes = kept * src.element_bytes;
    write(dst, row);
}

void count_active(Call call, const MaskReg& mask, const Lanes& dst) {
    begin(call, SHUFFLING, {dst}, {lanes(mask)});
    require_one_of(call, dst, types::INTEGERS);
    Row row;
    row[0] = ZERO;
    for (uint32_t i = 1; i < count_of(dst); ++i) {
        const uint32_t bit = (i - 1) * width_of(dst);
        row[i] = {row[i - 1].bits + is_active(mask, bit), derived(row[i - 1].marks, marks_of(mask, bit))};
    }
    write(dst, row);
}

void permute(Call call, const Lanes& dst, const Lanes& src, const Lanes& index) {
    begin(call, SHUFFLING, {dst}, {src, index});
    require_range(call.site, call.name, "the index's size", index.element_bytes, src.element_bytes, src.element_bytes);
    const Row from = row_of(src);
    Row row = row_of(index);
    for (uint32_t i = 0; i < count_of(dst); ++i) {
        row[i] = row[i].marks == ALL_DEFINED ? from[row[i].bits % count_of(src)] : Lane{0, derived(row[i].marks)};
    }
    write(dst, row);
}

}  // namespace ascend_sim::registers
