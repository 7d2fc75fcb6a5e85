// Loads of registers. A load takes whole registers, so what is wrong with a byte counts only if its value is used.
#include "memory.h"

namespace ascend_sim::registers {
namespace {

// Each unit that is taken from memory fills `copies` units of the register, or is followed by zeros.
struct Spread {
    uint32_t unit, copies, step = 1;
    bool pads = false;
};
// In the order of LoadDist.
constexpr Spread SPREADS[] = {
    {REPEAT_BYTES, 1}, {BLOCK_BYTES, 8}, {1, 256},  {2, 128},  {4, 64},         {1, 2},          {2, 2},
    {1, 1, 2},         {2, 1, 2},        {2, 16},   {4, 8},    {1, 2, 1, true}, {2, 2, 1, true}, {4, 2, 1, true},
    {1, 4, 1, true},   {1, 1, 2},        {2, 1, 2}, {4, 1, 2},
};

// The chip orders a load after a store only if both use the same register.
void mark_loose_stores(const uint8_t* data, uint64_t bytes, Mark* marks, const Vector* target) {
    for (const LooseStore& store : state_of_core<Function>().loose_stores) {
        const uint8_t *start = std::max(data, store.start), *end = std::min(data + bytes, store.end);
        if (start >= end || store.source == target) continue;
        const Mark mark = mark_of_current([&] {
            return text("%s reads bytes that %s at %s writes from another register, with no LocalMemBar between them",
                        launch->current.name, store.call.name, describe(store.call.site).c_str());
        });
        launch->origins[mark].kind = "pipe-order";
        launch->origins[mark].fix = "put LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>() between them";
        memset(marks + (start - data), mark, end - start);
    }
}

void fetch(LocalAddress address, int64_t offset, uint64_t bytes, uint8_t* values, Mark* marks, const Lanes& dst) {
    const uint64_t start = address.data + offset - core->local->values.data;
    const uint64_t inside = start < ub_bytes() ? std::min(bytes, ub_bytes() - start) : 0;
    if (inside) {
        memcpy(marks, read_local(address, offset, inside, "the source"), inside);
        memcpy(values, address.data + offset, inside);
        mark_loose_stores(address.data + offset, inside, marks, dst.vectors);
    }
    if (inside < bytes) {
        const Mark mark =
            mark_of_current([] { return text("%s reads outside the unified buffer", launch->current.name); });
        memset(marks + inside, mark, bytes - inside);
        memset(values + inside, 0, bytes - inside);
    }
    if (lowest_mark(marks, bytes) == NEVER_WRITTEN)
        std::replace(marks, marks + bytes, NEVER_WRITTEN, mark_of_current());
}

void spread_into(Vector& target, const Bytes& from, Spread spread, uint32_t first) {
    for (uint32_t unit = 0; unit < REPEAT_BYTES / spread.unit; ++unit) {
        const uint32_t to = unit * spread.unit, at = (unit / spread.copies * spread.step + first) * spread.unit;
        if (spread.pads && unit % spread.copies) {
            memset(target.bytes + to, 0, spread.unit);
            memset(target.marks + to, DEFINED, spread.unit);
        } else {
            memcpy(target.bytes + to, from.values + at, spread.unit);
            memcpy(target.marks + to, from.marks + at, spread.unit);
        }
    }
}

void load_spread(Call call, Spread spread, Place place, bool is_aligned, const Lanes& dst, const Lanes& second) {
    if (dst.vector_count == 2) spread = {width_of(dst), 1, 2};
    begin(call, {Unit::LOAD, LOADING.latency, spread.step}, {dst, second}, {});
    const uint32_t bytes = REPEAT_BYTES / spread.copies * spread.step;
    Bytes from;
    fetch(address_of(call, place, is_aligned ? std::min(bytes, BLOCK_BYTES) : 1), 0, bytes, from.values, from.marks,
          dst);
    spread_into(*dst.vectors, from, spread, 0);
    if (second.vectors || dst.vector_count == 2)
        spread_into(second.vectors ? *second.vectors : dst.vectors[1], from, spread, 1);
}

// A block whose lanes the mask all leaves out becomes 0.
template <typename OffsetOf>
void load_each_block(Call call, Place place, const Lanes& dst, OffsetOf offset_of) {
    const LocalAddress address = address_of(call, place, BLOCK_BYTES);
    for (uint32_t at = 0; at < REPEAT_BYTES; at += BLOCK_BYTES) {
        uint8_t* values = dst.vectors->bytes + at;
        Mark* marks = dst.vectors->marks + at;
        if (const std::optional<int64_t> offset = offset_of(at / BLOCK_BYTES)) {
            require_aligned({address.data + *offset, address.buffer}, "a block");
            fetch(address, *offset, BLOCK_BYTES, values, marks, dst);
        } else {
            memset(values, 0, BLOCK_BYTES);
            memset(marks, DEFINED, BLOCK_BYTES);
        }
    }
}

}  // namespace

void load(Call call, LoadDist distribution, Place place, const Lanes& dst, const Lanes& second) {
    if ((distribution >= LoadDist::DIST_DINTLV_B8) != (second.vectors != nullptr)) {
        stop("bad-instruction", call.site, "give two registers with DIST_DINTLV, and one with the others",
             "%s has the wrong number of registers for its LoadDist", call.name);
    }
    load_spread(call, SPREADS[static_cast<int>(distribution)], place, true, dst, second);
}

void load_unaligned(Call call, const UnalignReg* head, Place place, const Lanes& dst) {
    load_spread(call, SPREADS[0], place, false, dst, {});
    if (head && !head->is_prepared && (reinterpret_cast<uintptr_t>(place.base) + place.offset) % BLOCK_BYTES) {
        report("bad-instruction", call.site, "call LoadUnAlignPre with the first address",
               "%s takes the start of its data from an UnalignReg that holds nothing", call.name);
    }
}

void load_blocks(Call call, Place place, uint32_t stride, const MaskReg& mask, const Lanes& dst) {
    begin(call, {Unit::LOAD, LOADING.latency, 4}, {dst}, {lanes(mask)});
    load_each_block(call, place, dst, [&](uint32_t block) -> std::optional<int64_t> {
        if (!memchr(mask.bits.bytes + block * BLOCK_BYTES, 1, BLOCK_BYTES)) return {};
        return int64_t{block} * stride * BLOCK_BYTES;
    });
}

void gather_blocks(Call call, Place place, const MaskReg& mask, const Lanes& dst, const Lanes& offsets) {
    begin(call, {Unit::LOAD, LOADING.latency, 4}, {dst}, {offsets, lanes(mask)});
    require_one_of(call, offsets, types::U32);
    const Row row = row_of(offsets);
    load_each_block(call, place, dst, [&](uint32_t block) -> std::optional<int64_t> {
        if (!is_active(mask, 4 * block)) return {};
        if (row[block].marks != ALL_DEFINED) report_unwritten(Mark(derived(row[block].marks)), "takes an offset from");
        return row[block].bits;
    });
}

void load_mask(Call call, MaskDist distribution, Place place, MaskReg& dst) {
    begin(call, LOADING, {lanes(dst)}, {});
    const uint32_t bytes = distribution == MaskDist::DIST_US ? 16 : distribution == MaskDist::DIST_DS ? 64 : 32;
    Bytes from;
    fetch(address_of(call, place, std::min(bytes, BLOCK_BYTES)), 0, bytes, from.values, from.marks, lanes(dst));
    for (uint32_t bit = 0; bit < REPEAT_BYTES; ++bit) {
        const uint32_t source = bit * bytes / BLOCK_BYTES;
        dst.bits.bytes[bit] = from.values[source / 8] >> source % 8 & 1;
        dst.bits.marks[bit] = from.marks[source / 8];
    }
}

void gather(Call call, Place place, uint32_t element_bytes, const MaskReg& mask, const Lanes& dst, const Lanes& index) {
    begin(call, {Unit::LOAD, 3 * LOADING.latency, 4}, {dst}, {index, lanes(mask)});
    require_one_of(call, index, dst.element_bytes <= 2 ? types::U16 : types::U32 | types::U64);
    const LocalAddress address = address_of(call, place, element_bytes);
    Row row = row_of(index);
    const uint32_t count = std::min(count_of(dst), count_of(index));
    std::fill(row.begin() + count, row.end(), ZERO);
    for (uint32_t i = 0; i < count; ++i) {
        const Lane position = std::exchange(row[i], ZERO);
        if (position.marks != ALL_DEFINED) {
            row[i].marks = derived(position.marks);
        } else if (is_active(mask, i * width_of(dst))) {
            fetch(address, static_cast<uint32_t>(position.bits * element_bytes), element_bytes,
                  reinterpret_cast<uint8_t*>(&row[i].bits), reinterpret_cast<Mark*>(&row[i].marks), dst);
        }
    }
    write_masked(dst, row, mask);
}

}  // namespace ascend_sim::registers
