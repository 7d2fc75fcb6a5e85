// A core's own memories: bounds, alignment, unwritten bytes, and which pipes have used each block.
#include "state.h"

namespace ascend_sim {
namespace {

size_t offset_of(const uint8_t* data) { return data - core->local->values.data; }

void require_buffer(LocalAddress address, const char* operand) {
    if (address.buffer) return;
    stop("queue-misuse", launch->current.site, "call InitBuffer, and take the tensor from AllocTensor, DeQue or Get",
         "%s of %s is a tensor with no memory", operand, launch->current.name);
}

Mark* access_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand, bool writes) {
    const size_t start = offset_of(checked_local(address, offset, bytes, operand));
    const Current& now = launch->current;
    // The pipe that fills the buffer next may still read it, since it keeps its own order.
    if (address.buffer->state == Buffer::IDLE && (writes || now.pipe != address.buffer->queue->producer)) {
        report("queue-misuse", now.site, "call FreeTensor after the tensor's last use",
               "%s of %s was given back with FreeTensor", operand, now.name);
    }
    auto* history = reinterpret_cast<BlockHistory*>(core->local->history.data);
    const char* memory = address.buffer->memory == Memory::UB ? "bytes of the unified buffer" : "bytes of local memory";
    BlockHistory checked{};  // neighbours mostly have the same history
    for (size_t index = start / BLOCK_BYTES; bytes && index * BLOCK_BYTES < start + bytes; ++index) {
        BlockHistory& block = history[index];
        if (memcmp(&block, &checked, sizeof block) != 0) {
            for (int pipe = 0; writes && pipe < PIPES; ++pipe) {  // first, since their flag orders the write too
                require_order(block.reads[pipe], nullptr, false, true, memory);
            }
            require_order(block.write, nullptr, true, writes, memory);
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

std::string describe_overrun(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    const Buffer& buffer = *address.buffer;
    const int64_t start = address.data + offset - buffer.start;
    return text("%s of %s reaches bytes [%ld, %ld) of the %lu-byte buffer from %s", operand, launch->current.name,
                start, start + int64_t(bytes), buffer.bytes, describe(buffer.site).c_str());
}

// Vector instructions work in whole repeats, so kernels read past their buffers and drop those results. It is a
// finding only if one of them is used.
const Mark* read_past_buffer(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    static std::vector<Mark> marks;
    marks.assign(bytes, mark_of_current([&] { return describe_overrun(address, offset, bytes, operand); }));
    const uint64_t start = address.data + offset - address.buffer->start;
    if (start < address.buffer->bytes) {
        const uint64_t inside = address.buffer->bytes - start;
        std::copy_n(access_local(address, offset, inside, operand, false), inside, marks.begin());
    }
    return marks.data();
}

bool is_within(const uint8_t* data, uint64_t bytes, const uint8_t* start, uint64_t room) {
    const uint64_t at = data - start;
    return at <= room && bytes <= room - at;
}

bool is_in_ub(const uint8_t* data, uint64_t bytes) {
    return is_within(data, bytes, core->local->values.data, launch->setup.memory_bytes[static_cast<int>(Memory::UB)]);
}

}  // namespace

const char* memory_name(Memory memory) {
    static const char* const names[] = {"the unified buffer", "L1", "L0A", "L0B", "L0C", "the bias table"};
    return names[static_cast<int>(memory)];
}

uint64_t offset_in_memory(LocalAddress address) {
    return offset_of(address.data) - launch->memory_starts[static_cast<int>(memory_of(address))];
}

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
    // The vendor's samples give the cube's tensors sizes that leave out the padding.
    if (memory != Memory::UB) buffer->bytes = launch->setup.memory_bytes[static_cast<int>(memory)] - offset;
    return {buffer->start, buffer};
}

LocalAddress local_address(const void* pointer, Site site) {
    auto* data = static_cast<uint8_t*>(const_cast<void*>(pointer));
    for (auto buffer = core->buffers.rbegin(); buffer != core->buffers.rend(); ++buffer) {
        if (data >= buffer->start && data < buffer->start + buffer->bytes) return {data, &*buffer};
    }
    stop("out-of-bounds", site, "correct the pointer's offset", "the pointer %p is in no local buffer", pointer);
}

LocalAddress address_in_ub(uint32_t offset, Site site) {
    const LocalAddress all =
        fixed_buffer(Memory::UB, 0, launch->setup.memory_bytes[static_cast<int>(Memory::UB)], site);
    return {all.data + offset, all.buffer};
}

uint8_t* checked_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    require_buffer(address, operand);
    uint8_t* data = address.data + offset;
    if (is_within(data, bytes, address.buffer->start, address.buffer->bytes)) return data;
    const char* fix = "correct the count, offset or strides, or make the buffer larger";
    const std::string problem = describe_overrun(address, offset, bytes, operand);
    if (!is_in_ub(data, bytes)) stop("out-of-bounds", launch->current.site, fix, "%s", problem.c_str());
    report("out-of-bounds", launch->current.site, fix, "%s", problem.c_str());
    return data;
}

void require_aligned(LocalAddress address, const char* operand, uint32_t alignment) {
    require_buffer(address, operand);
    if (offset_of(address.data) % alignment == 0) return;
    stop("bad-instruction", launch->current.site, "start the tensor at an aligned offset",
         "%s of %s starts at byte %ld of its buffer, which is not aligned to %u bytes", operand, launch->current.name,
         address.data - address.buffer->start, alignment);
}

const Mark* read_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand) {
    const uint8_t* data = address.data + offset;
    const bool is_past = address.buffer && !is_within(data, bytes, address.buffer->start, address.buffer->bytes);
    if (is_past && launch->current.pipe == PIPE_V && is_in_ub(data, bytes))
        return read_past_buffer(address, offset, bytes, operand);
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
