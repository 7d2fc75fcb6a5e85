// A core's own memories: bounds, alignment, unwritten bytes, and which pipes have used each block.
#include "state.h"

namespace ascend_sim {
namespace {

const char* memory_name(Memory memory) {
    static const char* const names[] = {"the unified buffer", "L1", "L0A", "L0B", "L0C", "the bias table"};
    return names[static_cast<int>(memory)];
}

size_t offset_of(const uint8_t* data) { return data - core->local->values.data; }

void require_buffer(LocalAddress address, const char* operand) {
    if (address.buffer) return;
    stop("queue-misuse", launch->current.site, "call InitBuffer, and take the tensor from AllocTensor, DeQue or Get",
         "%s of %s is a tensor with no memory", operand, launch->current.name);
}

Mark* access_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand, bool writes) {
    const size_t start = offset_of(checked_local(address, offset, bytes, operand));
    const Current& now = launch->current;
    if (address.buffer->state == Buffer::IDLE) {
        report("queue-misuse", now.site, "call FreeTensor after the tensor's last use",
               "%s of %s was given back with FreeTensor", operand, now.name);
    }
    auto* history = reinterpret_cast<BlockHistory*>(core->local->history.data);
    const char* memory = address.buffer->memory == Memory::UB ? "bytes of the unified buffer" : "bytes of local memory";
    BlockHistory checked{};  // neighbours mostly have the same history
    for (size_t index = start / BLOCK_BYTES; bytes && index * BLOCK_BYTES < start + bytes; ++index) {
        BlockHistory& block = history[index];
        if (memcmp(&block, &checked, sizeof block) != 0) {
            require_order(block.write, nullptr, true, writes, memory);
            for (int pipe = 0; writes && pipe < PIPES; ++pipe) {
                require_order(block.reads[pipe], nullptr, false, true, memory);
            }
            checked = block;
        }
        if (writes) {
            block = {now.tick, {}};
        } else {
            block.reads[now.pipe] = now.tick;
        }
    }
    return core->local->marks.data + start;
}

}  // namespace

Memory memory_at(TPosition position) {
    switch (position) {
        case TPosition::A1:
        case TPosition::B1:
        case TPosition::C1: return Memory::L1;
        case TPosition::A2: return Memory::L0A;
        case TPosition::B2: return Memory::L0B;
        case TPosition::C2: return Memory::BIAS;
        case TPosition::CO1: return Memory::L0C;
        default: return Memory::UB;
    }
}

Memory memory_of(LocalAddress address) { return address.buffer ? address.buffer->memory : Memory::UB; }

Buffer* add_buffer(Memory memory, uint64_t offset, uint64_t bytes, Site site) {
    const uint64_t capacity = launch->setup.memory_bytes[static_cast<int>(memory)];
    if (offset + bytes > capacity) {
        stop("out-of-bounds", site, "use smaller tiles, or fewer buffers",
             "the buffers need %lu bytes of %s, which has %lu", offset + bytes, memory_name(memory), capacity);
    }
    uint8_t* start = core->local->values.data + launch->memory_starts[static_cast<int>(memory)] + offset;
    return &core->buffers.emplace_back(Buffer{memory, start, bytes, site});
}

LocalAddress fixed_buffer(Memory memory, uint64_t offset, uint64_t bytes, Site site) {
    Buffer*& buffer = core->fixed_buffers[{memory, offset, bytes}];
    if (!buffer) buffer = add_buffer(memory, offset, round_up(bytes, BLOCK_BYTES), site);
    return {buffer->start, buffer};
}

LocalAddress local_address(const void* pointer, Site site) {
    auto* data = static_cast<uint8_t*>(const_cast<void*>(pointer));
    for (auto buffer = core->buffers.rbegin(); buffer != core->buffers.rend(); ++buffer) {
        if (data >= buffer->start && data < buffer->start + buffer->bytes) return {data, &*buffer};
    }
    stop("out-of-bounds", site, "correct the pointer's offset", "the pointer %p is in no local buffer", pointer);
}

uint8_t* checked_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    require_buffer(address, operand);
    const Buffer& buffer = *address.buffer;
    const uint64_t start = address.data + offset - buffer.start;
    if (start > buffer.bytes || bytes > buffer.bytes - start) {
        stop("out-of-bounds", launch->current.site, "correct the count, offset or strides, or make the buffer larger",
             "%s of %s reaches bytes [%ld, %ld) of the %lu-byte buffer from %s", operand, launch->current.name, start,
             start + bytes, buffer.bytes, describe(buffer.site).c_str());
    }
    return address.data + offset;
}

void require_aligned(LocalAddress address, const char* operand, uint32_t alignment) {
    require_buffer(address, operand);
    if (offset_of(address.data) % alignment == 0) return;
    stop("bad-instruction", launch->current.site, "start the tensor at an aligned offset",
         "%s of %s starts at byte %ld of its buffer, which is not aligned to %u bytes", operand, launch->current.name,
         address.data - address.buffer->start, alignment);
}

const Mark* read_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    return access_local(address, offset, bytes, operand, false);
}

Mark* write_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    return access_local(address, offset, bytes, operand, true);
}

Mark derived_mark(const Mark* marks, uint64_t bytes) {
    const Mark lowest = lowest_mark(marks, bytes);
    return lowest == NEVER_WRITTEN ? mark_of_current() : lowest;
}

void watch_local(LocalAddress address, uint32_t bytes, bool writes, const char* name, Site site) {
    issue_scalar(name, writes, site);
    Mark* marks = access_local(address, 0, bytes, "the tensor", writes);
    if (writes) {
        memset(marks, DEFINED, bytes);
    } else if (const Mark mark = lowest_mark(marks, bytes); mark != DEFINED) {
        report_unwritten(mark, "reads");
    }
}

void load_scalar(LocalAddress address, void* value, uint32_t bytes, Site site) {
    watch_local(address, bytes, false, "GetValue", site);
    memcpy(value, address.data, bytes);
}

void store_scalar(LocalAddress address, const void* value, uint32_t bytes, Site site) {
    watch_local(address, bytes, true, "SetValue", site);
    memcpy(address.data, value, bytes);
}

}  // namespace ascend_sim
