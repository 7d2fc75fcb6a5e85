// How register instructions reach the unified buffer.
#pragma once

#include "registers.h"

namespace ascend_sim::registers {

// Up to two registers' bytes, in the order that they have in memory.
struct Bytes {
    alignas(8) uint8_t values[2 * REPEAT_BYTES];
    Mark marks[2 * REPEAT_BYTES];
};

inline LocalAddress address_of(Call call, Place place, uint32_t alignment) {
    uint8_t* start = core->local->values.data;
    const auto pointer = reinterpret_cast<uintptr_t>(place.base);
    // On a card a pointer is an offset, so kernels keep it in 32 bits.
    const uint64_t offset = pointer >> 32 ? pointer - reinterpret_cast<uintptr_t>(start) : pointer;
    if (offset >> 32) {
        stop("out-of-bounds", call.site, "pass an address from GetPhyAddr of a LocalTensor",
             "%s is given %p, which is not in the unified buffer", call.name, const_cast<const void*>(place.base));
    }
    // Failing a buffer that holds it, the pointer has run past the nearest one.
    Buffer* nearest = nullptr;
    for (auto buffer = core->buffers.rbegin(); buffer != core->buffers.rend(); ++buffer) {
        if (buffer->memory != Memory::UB || buffer->start > start + offset) continue;
        const bool holds = start + offset < buffer->start + buffer->bytes;
        if (holds || !nearest || buffer->start > nearest->start) nearest = &*buffer;
        if (holds) break;
    }
    if (!nearest) nearest = address_in_ub(0, call.site).buffer;
    const LocalAddress address{start + offset + place.offset, nearest};
    if ((offset + place.offset) % alignment) require_aligned(address, "the address", alignment);
    return address;
}

inline bool is_in_buffer(LocalAddress address, int64_t offset) {
    return uint64_t(address.data + offset - address.buffer->start) < address.buffer->bytes;
}

}  // namespace ascend_sim::registers
