// Buffers and queues. A queue passes a buffer between two pipes, with a flag in each direction.
#include "state.h"

namespace ascend_sim {
namespace {

constexpr int MAX_QUEUE_BUFFERS = 64;

// The pipe that fills a queue's buffer, and the one that empties it.
std::pair<pipe_t, pipe_t> pipes_between(TPosition from, TPosition to) {
    const Memory source = memory_at(from), target = memory_at(to);
    if (from == TPosition::GM) {
        return {PIPE_MTE2, target == Memory::UB ? PIPE_V : target == Memory::L1 ? PIPE_MTE1 : PIPE_M};
    }
    if (source == Memory::L0C) return {PIPE_M, PIPE_FIX};
    if (source == Memory::L1) return {PIPE_MTE1, PIPE_M};
    if (to == TPosition::GM) return {PIPE_V, PIPE_MTE3};
    if (target == Memory::L1) return {PIPE_MTE3, PIPE_MTE1};
    return {PIPE_MTE2, PIPE_MTE3};
}

Piece whole(Buffer* buffer) { return {{buffer->start, buffer}, buffer->bytes}; }

void require_queue(const Queue* queue, const char* call, Site site) {
    if (!queue)
        stop("queue-misuse", site, "call InitBuffer for the queue first", "%s on a queue with no buffers", call);
}

Buffer& buffer_in(Queue* queue, LocalAddress tensor, const char* call, Site site) {
    require_queue(queue, call, site);
    if (!tensor.buffer || tensor.buffer->queue != queue) {
        stop("queue-misuse", site, "give a tensor to the queue that it came from",
             "%s gets a tensor that is not from this queue", call);
    }
    if (tensor.buffer->state == Buffer::IDLE) {
        stop("queue-misuse", site, "use each tensor from AllocTensor once", "%s gets a tensor that was already freed",
             call);
    }
    return *tensor.buffer;
}

Piece take_over(Buffer& buffer, pipe_t by) {
    buffer.state = Buffer::HELD;
    core->clocks[by].join(buffer.signal);
    return whole(&buffer);
}

}  // namespace

void*& current_pipe() { return core->pipe; }

Piece new_buffer(TPosition position, uint64_t bytes, Site site, Pool* pool) {
    const Memory memory = memory_at(position);
    if (pool) {
        const Piece part = part_of(pool->room, pool->used, round_up(bytes, BLOCK_BYTES), site);
        pool->used += part.bytes;
        return whole(&core->buffers.emplace_back(Buffer{memory, part.address.data, part.bytes, site}));
    }
    uint64_t& used = core->local->used[static_cast<int>(memory)];
    Buffer* buffer = add_buffer(memory, used, round_up(bytes, BLOCK_BYTES), site);
    used += buffer->bytes;
    return whole(buffer);
}

Piece part_of(Piece all, uint64_t offset, uint64_t bytes, Site site) {
    if (offset + bytes > all.bytes) {
        stop("out-of-bounds", site, "ask for less, or give InitBuffer more bytes",
             "bytes [%lu, %lu) are asked of a %lu-byte TBuf or TBufPool", offset, offset + bytes, all.bytes);
    }
    return {{all.address.data + offset, all.address.buffer}, bytes};
}

Piece spare_memory(TPosition position, Site site) {
    const int memory = static_cast<int>(memory_at(position));
    const uint64_t used = core->local->used[memory], bytes = launch->setup.memory_bytes[memory] - used;
    return {fixed_buffer(memory_at(position), used, bytes, site), bytes};
}

void release_buffers() {
    if (!core) stop("crash", Site("", 0), "launch the kernel with <<<...>>>", "a TPipe is made outside a kernel");
    barrier(PIPE_ALL);
    core->local->used = {};
}

Queue* new_queue(TPosition from, TPosition to, int depth, int buffers, uint64_t bytes, Site site, Pool* pool) {
    require_range(site, "InitBuffer", "the number of buffers", buffers, 1, MAX_QUEUE_BUFFERS);
    Queue& queue = core->queues.emplace_back(Queue{size_t(depth ? depth : buffers)});
    const bool leaves = to == TPosition::GM || memory_at(from) == Memory::L0C;
    for (int made = 0; made < buffers; ++made) {
        Buffer* buffer = new_buffer(leaves ? from : to, bytes, site, pool).address.buffer;
        buffer->state = Buffer::IDLE;
        buffer->queue = &queue;
        queue.buffers.push_back(buffer);
    }
    std::tie(queue.producer, queue.consumer) = pipes_between(from, to);
    return &queue;
}

Piece allocate(Queue* queue, Site site) {
    require_queue(queue, "AllocTensor", site);
    for (size_t tried = 0; tried < queue->buffers.size(); ++tried) {
        Buffer& buffer = *queue->buffers[queue->next++ % queue->buffers.size()];
        if (buffer.state == Buffer::IDLE) return take_over(buffer, queue->producer);
    }
    stop("queue-misuse", site, "call FreeTensor for each tensor, or give InitBuffer more buffers",
         "AllocTensor finds all %zu buffers of the queue in use", queue->buffers.size());
}

void enqueue(Queue* queue, LocalAddress tensor, TPosition from, TPosition to, Site site) {
    Buffer& buffer = buffer_in(queue, tensor, "EnQue", site);
    if (buffer.state == Buffer::QUEUED) {
        stop("queue-misuse", site, "call DeQue between them", "EnQue gets a tensor that is already in the queue");
    }
    if (queue->queued.size() >= queue->depth) {
        stop("queue-misuse", site, "call DeQue first, or give the queue a greater depth",
             "EnQue on a full queue of depth %zu", queue->depth);
    }
    const auto [producer, consumer] = pipes_between(from, to);
    buffer.signal = signal_from(producer);
    buffer.consumer = consumer;
    buffer.state = Buffer::QUEUED;
    queue->queued.push_back(&buffer);
}

Piece dequeue(Queue* queue, Site site) {
    require_queue(queue, "DeQue", site);
    if (queue->queued.empty()) stop("queue-misuse", site, "call EnQue first", "DeQue on an empty queue");
    Buffer& buffer = *queue->queued.front();
    queue->queued.pop_front();
    return take_over(buffer, buffer.consumer);
}

void release(Queue* queue, LocalAddress tensor, Site site) {
    Buffer& buffer = buffer_in(queue, tensor, "FreeTensor", site);
    if (buffer.state == Buffer::QUEUED) {
        stop("queue-misuse", site, "call DeQue first", "FreeTensor gets a tensor that is still in the queue");
    }
    buffer.signal = signal_from(queue->consumer);
    buffer.state = Buffer::IDLE;
}

int queued_count(const Queue* queue) { return queue ? int(queue->queued.size()) : 0; }

int idle_count(const Queue* queue) {
    const auto is_idle = [](const Buffer* buffer) { return buffer->state == Buffer::IDLE; };
    return queue ? int(std::count_if(queue->buffers.begin(), queue->buffers.end(), is_idle)) : 0;
}

}  // namespace ascend_sim
