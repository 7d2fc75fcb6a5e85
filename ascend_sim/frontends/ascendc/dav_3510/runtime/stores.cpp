// Stores of registers.
#include "memory.h"

namespace ascend_sim::registers {
namespace {

// Older stores have long reached the buffer.
constexpr size_t MOST_LOOSE_STORES = 16;

// Of each lane of `width` bytes, the low `kept` go to memory.
struct Packing {
    uint32_t width, kept;
};
// In the order of StoreDist.
constexpr Packing PACKINGS[] = {{0, 0}, {1, 1}, {2, 2}, {4, 4}, {2, 1}, {4, 2}, {8, 4},
                                {4, 1}, {1, 1}, {2, 2}, {4, 4}, {1, 1}, {2, 2}, {4, 4}};

void put(LocalAddress address, int64_t offset, uint64_t bytes, const void* values, const void* marks,
         const Lanes& src) {
    if (!bytes) return;
    memcpy(write_local(address, offset, bytes, "the target"), marks, bytes);
    uint8_t* data = address.data + offset;
    memcpy(data, values, bytes);
    auto& stores = state_of_core<Function>().loose_stores;
    stores.push_back({data, data + bytes, src.vectors, {launch->current.name, launch->current.site}});
    if (stores.size() > MOST_LOOSE_STORES) stores.pop_front();
}

// Takes units from each of the two in turn.
void weave(const Vector& first, const Vector& second, uint32_t unit, Bytes& bytes) {
    for (uint32_t at = 0; at < 2 * REPEAT_BYTES; at += unit) {
        const Vector& from = at / unit % 2 ? second : first;
        memcpy(bytes.values + at, from.bytes + at / unit / 2 * unit, unit);
        memcpy(bytes.marks + at, from.marks + at / unit / 2 * unit, unit);
    }
}

void lay_out(const Lanes& src, Packing packing, Bytes& bytes) {
    if (src.vector_count == 2) return weave(src.vectors[0], src.vectors[1], width_of(src), bytes);
    if (packing.kept == packing.width) packing = {REPEAT_BYTES, REPEAT_BYTES};
    for (uint32_t from = 0, to = 0; from < REPEAT_BYTES; from += packing.width, to += packing.kept) {
        memcpy(bytes.values + to, src.vectors->bytes + from, packing.kept);
        memcpy(bytes.marks + to, src.vectors->marks + from, packing.kept);
    }
}

void note_tail(Call call, const UnalignReg* tail, LocalAddress address, uint64_t bytes) {
    if (!tail || !bytes) return;
    auto& tails = state_of_core<Function>().open_tails;
    tails.erase(tail);
    if (reinterpret_cast<uintptr_t>(address.data + bytes) % BLOCK_BYTES) tails.emplace(tail, call);
}

}  // namespace

void store(Call call, StoreDist distribution, Place place, const MaskReg& mask, const Lanes& src, const Lanes& second) {
    begin(call, STORING, {}, {src, second, lanes(mask)});
    if ((distribution >= StoreDist::DIST_INTLV_B8) != (second.vectors != nullptr)) {
        stop("bad-instruction", call.site, "give two registers with DIST_INTLV, and one with the others",
             "%s has the wrong number of registers for its StoreDist", call.name);
    }
    Packing packing = PACKINGS[static_cast<int>(distribution)];
    Bytes bytes;
    if (second.vectors) {  // these two forms ignore the mask
        weave(*src.vectors, *second.vectors, packing.width, bytes);
        return put(address_of(call, place, BLOCK_BYTES), 0, 2 * REPEAT_BYTES, bytes.values, bytes.marks, src);
    }
    if (distribution >= StoreDist::DIST_FIRST_ELEMENT_B8) {
        return put(address_of(call, place, packing.kept), 0, packing.kept, src.vectors->bytes, src.vectors->marks, src);
    }
    if (!packing.width || (src.element_bytes == 8 && packing.kept == packing.width)) {
        packing = {width_of(src), src.element_bytes};
    }
    if (!memchr(mask.bits.bytes, 1, REPEAT_BYTES) && is_defined(mask.bits)) return;
    lay_out(src, packing, bytes);
    const LocalAddress address = address_of(call, place, BLOCK_BYTES);
    const uint32_t count = REPEAT_BYTES / packing.width;
    if (packing.width >= 4 && selects_every_word(mask)) {
        return put(address, 0, count * packing.kept, bytes.values, bytes.marks, src);
    }
    for (uint32_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count; ++end) {
            const uint32_t bit = end * packing.width;
            if (mask.bits.marks[bit] != DEFINED && is_in_buffer(address, end * packing.kept)) {
                memset(bytes.marks + end * packing.kept, Mark(derived(marks_of(mask, bit))), packing.kept);
            } else if (!is_active(mask, bit)) {
                break;
            }
        }
        const uint32_t at = start * packing.kept;
        put(address, at, (end - start) * packing.kept, bytes.values + at, bytes.marks + at, src);
    }
}

void store_unaligned(Call call, const UnalignReg* tail, Place place, const Lanes& src, uint64_t bytes) {
    begin(call, STORING, {}, {src});
    require_range(call.site, call.name, "the length in bytes", bytes, 0, src.vector_count * REPEAT_BYTES);
    Bytes laid;
    lay_out(src, {1, 1}, laid);
    const LocalAddress address = address_of(call, place, 1);
    put(address, 0, bytes, laid.values, laid.marks, src);
    note_tail(call, tail, address, bytes);
}

void store_squeezed(Call call, const UnalignReg& tail, PostLiteral mode, const volatile void* base, const Lanes& src) {
    require_kernel(call.name, call.site);
    const int64_t bytes = state_of_core<Function>().squeezed_bytes;
    store_unaligned(call, &tail, {base, squeezed_bytes()}, src, bytes);
    if (mode == PostLiteral::POST_MODE_UPDATE) squeezed_bytes() += bytes;
}

void end_unaligned_stores(Call call, const UnalignReg& tail) {
    begin(call, STORING, {}, {});
    state_of_core<Function>().open_tails.erase(&tail);
}

void store_blocks(Call call, Place place, uint32_t stride, const MaskReg& mask, const Lanes& src) {
    begin(call, {Unit::STORE, STORING.latency, 4}, {}, {src, lanes(mask)});
    const LocalAddress address = address_of(call, place, BLOCK_BYTES);
    for (uint32_t at = 0; at < REPEAT_BYTES; at += src.element_bytes) {
        if (!is_active(mask, at)) continue;
        const int64_t offset = int64_t{at} / BLOCK_BYTES * stride * BLOCK_BYTES + at % BLOCK_BYTES;
        put(address, offset, src.element_bytes, src.vectors->bytes + at, src.vectors->marks + at, src);
    }
}

void store_mask(Call call, const UnalignReg* tail, Place place, const MaskReg& src, uint32_t step) {
    begin(call, STORING, {}, {lanes(src)});
    uint8_t values[BLOCK_BYTES] = {};
    Mark marks[BLOCK_BYTES] = {};
    for (uint32_t bit = 0; bit < REPEAT_BYTES / step; ++bit) {
        values[bit / 8] |= is_active(src, bit * step) << bit % 8;
        marks[bit / 8] = std::max(marks[bit / 8], src.bits.marks[bit * step]);  // its last bits may be padding
    }
    const uint32_t bytes = BLOCK_BYTES / step;
    const LocalAddress address = address_of(call, place, bytes);
    put(address, 0, bytes, values, marks, lanes(src));
    note_tail(call, tail, address, bytes);
}

// Of bytes, it stores every second one.
void scatter(Call call, Place place, const MaskReg& mask, const Lanes& src, const Lanes& index) {
    begin(call, {Unit::STORE, 2 * STORING.latency, 4}, {}, {src, index, lanes(mask)});
    require_one_of(call, index, src.element_bytes <= 2 ? types::U16 : types::U32 | types::U64);
    const LocalAddress address = address_of(call, place, src.element_bytes);
    const Row values = row_of(src), positions = row_of(index);
    const uint32_t step = src.element_bytes == 1 ? 2 : 1;
    for (uint32_t i = 0; i < std::min(count_of(src), count_of(index)); ++i) {
        if (!is_active(mask, i * step * width_of(src))) continue;
        if (positions[i].marks != ALL_DEFINED) {
            report_unwritten(Mark(derived(positions[i].marks)), "takes an index from");
            continue;
        }
        const Lane& value = values[i * step];
        put(address, static_cast<uint32_t>(positions[i].bits * src.element_bytes), src.element_bytes, &value.bits,
            &value.marks, src);
    }
}

}  // namespace ascend_sim::registers
