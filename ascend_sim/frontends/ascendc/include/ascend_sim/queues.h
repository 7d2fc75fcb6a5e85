// TPipe, which lays out local memory, and the queues and buffers that it fills.
#pragma once

#include "synchronization.h"

namespace ascend_sim {

using AscendC::TPosition;
struct Queue;

struct Piece {
    LocalAddress address;
    uint64_t bytes = 0;
};

// Part of a memory that hands out buffers by itself. Where one is null, they come from the whole memory.
struct Pool {
    Piece room;
    uint64_t used = 0;
};

Piece new_buffer(TPosition position, uint64_t bytes, Site site, Pool* pool = nullptr);
Piece part_of(Piece whole, uint64_t offset, uint64_t bytes, Site site);
void release_buffers();
// What the TPipe has not given out.
Piece spare_memory(TPosition position, Site site);

// A queue's positions say between which pipes it sets flags.
Queue* new_queue(TPosition from, TPosition to, int depth, int buffers, uint64_t bytes, Site site, Pool* pool = nullptr);
Piece allocate(Queue* queue, Site site);
void enqueue(Queue* queue, LocalAddress tensor, TPosition from, TPosition to, Site site);
Piece dequeue(Queue* queue, Site site);
void release(Queue* queue, LocalAddress tensor, Site site);
int queued_count(const Queue* queue);
int idle_count(const Queue* queue);

// The running core's TPipe.
void*& current_pipe();

}  // namespace ascend_sim

namespace AscendC {

// A queue's last template argument may point to one. It only lets the vendor's code run faster.
struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

template <typename T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor, Site site = Site()) {
    const auto piece = ascend_sim::spare_memory(position, site);
    tensor = {piece.address, piece.bytes};
    return true;
}

template <TPosition from, TPosition to, int32_t depth, auto mask = 0>
class TQueBind {
public:
    // These two are for a queue of depth 0.
    template <typename T>
    void AllocTensor(LocalTensor<T>& tensor, Site site = Site()) {
        tensor = AllocTensor<T>(site);
    }
    template <typename T>
    void DeQue(LocalTensor<T>& tensor, Site site = Site()) {
        tensor = DeQue<T>(site);
    }
    template <typename T>
    LocalTensor<T> AllocTensor(Site site = Site()) {
        const auto piece = ascend_sim::allocate(queue_, site);
        return {piece.address, piece.bytes};
    }
    template <typename T>
    bool EnQue(const LocalTensor<T>& tensor, Site site = Site()) {
        return EnQue<from, to>(tensor, site);
    }
    template <TPosition source, TPosition target, typename T>
    bool EnQue(const LocalTensor<T>& tensor, Site site = Site()) {
        ascend_sim::enqueue(queue_, tensor.address, source, target, site);
        return true;
    }
    template <typename T>
    LocalTensor<T> DeQue(Site site = Site()) {
        const auto piece = ascend_sim::dequeue(queue_, site);
        return {piece.address, piece.bytes};
    }
    template <TPosition source, TPosition target, typename T>
    LocalTensor<T> DeQue(Site site = Site()) {
        return DeQue<T>(site);
    }
    ascend_sim::LocalAddress DeQue(Site site = Site()) { return ascend_sim::dequeue(queue_, site).address; }
    template <typename T>
    void FreeTensor(const LocalTensor<T>& tensor, Site site = Site()) {
        ascend_sim::release(queue_, tensor.address, site);
    }

    int32_t GetTensorCountInQue() const { return ascend_sim::queued_count(queue_); }
    bool HasTensorInQue() const { return GetTensorCountInQue() > 0; }
    bool VacantInQue() const { return GetTensorCountInQue() < depth; }
    bool HasIdleBuffer() const { return ascend_sim::idle_count(queue_) > 0; }
    void FreeAllEvent() {}  // queues take no flag ids here

private:
    friend class BufferSource;
    ascend_sim::Queue* queue_ = nullptr;
};

constexpr TPosition queue_source(TPosition position) {
    switch (position) {
        case TPosition::A2: return TPosition::A1;
        case TPosition::B2: return TPosition::B1;
        case TPosition::C2: return TPosition::C1;
        case TPosition::VECOUT:
        case TPosition::CO1:
        case TPosition::CO2: return position;
        default: return TPosition::GM;
    }
}
constexpr TPosition queue_target(TPosition position) {
    return queue_source(position) == position ? TPosition::GM : position;
}

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<queue_source(position), queue_target(position), depth, mask> {};

template <TPosition position = TPosition::LCM>
class TBuf {
public:
    template <typename T>
    LocalTensor<T> Get() const {
        return {piece_.address, piece_.bytes};
    }
    template <typename T>
    LocalTensor<T> Get(uint32_t count, Site site = Site()) const {
        return GetWithOffset<T>(count, 0, site);
    }
    template <typename T>
    LocalTensor<T> GetWithOffset(uint32_t count, uint32_t offset, Site site = Site()) const {
        const auto part = ascend_sim::part_of(piece_, offset, count * sizeof(T), site);
        return {part.address, part.bytes};
    }
    template <typename T>
    LocalTensor<T> AllocTensor() const {
        return Get<T>();
    }
    template <typename T>
    void FreeTensor(const LocalTensor<T>&) const {}
    template <typename T>
    void EnQue(const LocalTensor<T>&) const {}  // it orders nothing
    template <typename T>
    LocalTensor<T> DeQue() const {
        return Get<T>();
    }

private:
    friend class BufferSource;
    ascend_sim::Piece piece_;
};

// What TPipe and TBufPool share.
class BufferSource {
public:
    template <TPosition from, TPosition to, int32_t depth, auto mask>
    bool InitBuffer(TQueBind<from, to, depth, mask>& queue, uint8_t buffers, uint32_t bytes, Site site = Site()) {
        queue.queue_ = ascend_sim::new_queue(from, to, depth, buffers, bytes, site, own_pool());
        return true;
    }
    template <TPosition position>
    bool InitBuffer(TBuf<position>& buffer, uint32_t bytes, Site site = Site()) {
        buffer.piece_ = ascend_sim::new_buffer(position, bytes, site, own_pool());
        return true;
    }
    template <typename BufferPool>
    bool InitBufPool(BufferPool& pool, uint32_t bytes, Site site = Site()) {
        pool.pool_ = {ascend_sim::new_buffer(BufferPool::poolPos, bytes, site, own_pool())};
        return true;
    }
    bool InitBufPool(BufferSource& pool, uint32_t bytes, const BufferSource& shared, Site site = Site()) {
        pool.pool_ = {ascend_sim::part_of(shared.pool_.room, 0, bytes, site)};
        return true;
    }

protected:
    explicit BufferSource(bool is_pool) : is_pool_(is_pool) {}
    ascend_sim::Pool* own_pool() { return is_pool_ ? &pool_ : nullptr; }

    ascend_sim::Pool pool_;
    bool is_pool_;
};

template <TPosition position, uint32_t bufIDSize = 4>
class TBufPool : public BufferSource {
public:
    static constexpr TPosition poolPos = position;
    TBufPool() : BufferSource(true) {}
    void Reset() {
        ascend_sim::barrier(PIPE_ALL);
        pool_.used = 0;
    }
};

class TPipe : public BufferSource {
public:
    TPipe() : BufferSource(false) { Init(); }
    void Init() {
        Reset();
        ascend_sim::current_pipe() = this;
    }
    void Reset() { ascend_sim::release_buffers(); }
    void Destroy() { Reset(); }

    TEventID FetchEventID(HardEvent event, Site site = Site()) { return free_id(event, false, site); }
    template <HardEvent event>
    TEventID FetchEventID(Site site = Site()) {
        return free_id(event, false, site);
    }
    template <HardEvent event>
    TEventID AllocEventID(Site site = Site()) {
        return free_id(event, true, site);
    }
    template <HardEvent event>
    void ReleaseEventID(TEventID id, Site site = Site()) {
        ascend_sim::release_flag_id(setting_pipe(event), waiting_pipe(event), id, site);
    }

private:
    static TEventID free_id(HardEvent event, bool keep, Site site) {
        return static_cast<TEventID>(ascend_sim::free_flag_id(setting_pipe(event), waiting_pipe(event), keep, site));
    }
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return static_cast<AscendC::TPipe*>(ascend_sim::current_pipe()); }

namespace AscendC {
using ::GetTPipePtr;
}
