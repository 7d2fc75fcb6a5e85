// Flags and barriers between pipes, and between cores.
#pragma once

#include "tensors.h"

enum event_t : uint8_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace ascend_sim {
void set_pipe_flag(pipe_t from, pipe_t to, int id, Site site);
void wait_pipe_flag(pipe_t from, pipe_t to, int id, Site site);
void end_scalar_accesses();
void barrier(pipe_t pipe, Site site = Site());
int free_flag_id(pipe_t from, pipe_t to, bool keep, Site site);
void release_flag_id(pipe_t from, pipe_t to, int id, Site site);

void sync_all(bool vector_cores_only, Site site, int32_t first_cores = 0);
void set_block_flag(int block, int id, Site site);
void wait_block_flag(int block, int id, Site site);
void set_cross_core_flag(int mode, pipe_t pipe, int id, Site site);
void wait_cross_core_flag(pipe_t pipe, int id, Site site);
}  // namespace ascend_sim

inline void set_flag(pipe_t from, pipe_t to, int id, ascend_sim::Site site = ascend_sim::Site()) {
    ascend_sim::set_pipe_flag(from, to, id, site);
}
inline void wait_flag(pipe_t from, pipe_t to, int id, ascend_sim::Site site = ascend_sim::Site()) {
    ascend_sim::wait_pipe_flag(from, to, id, site);
}
inline void pipe_barrier(pipe_t pipe, ascend_sim::Site site = ascend_sim::Site()) { ascend_sim::barrier(pipe, site); }

// The scalar unit's data cache is not modelled: its stores reach global memory at once.
enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
inline void dcci(const volatile void*, int, int = CACHELINE_ALL) {}

namespace AscendC {

using TEventID = int8_t;

#define ASCEND_SIM_EVENT(from, to) from##_##to = PIPE_##from * PIPE_ALL + PIPE_##to
#define ASCEND_SIM_EVENTS(a, b) ASCEND_SIM_EVENT(a, b), ASCEND_SIM_EVENT(b, a)
enum class HardEvent : uint8_t {
    ASCEND_SIM_EVENTS(MTE2, V),
    ASCEND_SIM_EVENTS(MTE3, V),
    ASCEND_SIM_EVENTS(MTE2, MTE3),
    ASCEND_SIM_EVENTS(S, V),
    ASCEND_SIM_EVENTS(S, MTE2),
    ASCEND_SIM_EVENTS(S, MTE3),
    ASCEND_SIM_EVENTS(MTE1, MTE2),
    ASCEND_SIM_EVENTS(MTE1, MTE3),
    ASCEND_SIM_EVENTS(MTE1, M),
    ASCEND_SIM_EVENTS(MTE1, V),
    ASCEND_SIM_EVENTS(M, V),
    ASCEND_SIM_EVENTS(M, MTE2),
    ASCEND_SIM_EVENTS(M, S),
    ASCEND_SIM_EVENTS(FIX, M),
    ASCEND_SIM_EVENTS(FIX, MTE1),
    ASCEND_SIM_EVENTS(FIX, MTE2),
    ASCEND_SIM_EVENTS(FIX, MTE3),
    ASCEND_SIM_EVENTS(FIX, S),
    ASCEND_SIM_EVENTS(FIX, V),
    ASCEND_SIM_EVENT(V, V),
    ASCEND_SIM_EVENT(FIX, FIX),
};
#undef ASCEND_SIM_EVENTS
#undef ASCEND_SIM_EVENT

constexpr pipe_t setting_pipe(HardEvent event) { return static_cast<pipe_t>(static_cast<int>(event) / PIPE_ALL); }
constexpr pipe_t waiting_pipe(HardEvent event) { return static_cast<pipe_t>(static_cast<int>(event) % PIPE_ALL); }

template <HardEvent event>
void SetFlag(int32_t id, Site site = Site()) {
    ascend_sim::set_pipe_flag(setting_pipe(event), waiting_pipe(event), id, site);
}
template <HardEvent event>
void WaitFlag(int32_t id, Site site = Site()) {
    ascend_sim::wait_pipe_flag(setting_pipe(event), waiting_pipe(event), id, site);
}
template <pipe_t pipe>
void PipeBarrier(Site site = Site()) {
    ascend_sim::barrier(pipe, site);
}

// It waits for the scalar unit's stores, which end at once here.
enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };
template <MemDsbT>
void DataSyncBarrier() {
    ascend_sim::end_scalar_accesses();
}
inline void Barrier() {}  // it binds only the compiler

template <pipe_t from, pipe_t to>
struct TQueSync {
    void SetFlag(TEventID id, Site site = Site()) { ascend_sim::set_pipe_flag(from, to, id, site); }
    void WaitFlag(TEventID id, Site site = Site()) { ascend_sim::wait_pipe_flag(from, to, id, site); }
};

template <bool isAIVOnly = true>
void SyncAll(Site site = Site()) {
    ascend_sim::sync_all(isAIVOnly, site);
}
// A card passes these through the two tensors, which are left as they were.
template <bool isAIVOnly = true>
void IBSet(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t blockIdx, int32_t eventID,
           Site site = Site()) {
    ascend_sim::set_block_flag(blockIdx, eventID, site);
}
template <bool isAIVOnly = true>
void IBWait(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t blockIdx, int32_t eventID,
            Site site = Site()) {
    ascend_sim::wait_block_flag(blockIdx, eventID, site);
}

// The form that a card does through counters in global memory. They are left as they were.
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t usedCores = 0, Site site = Site()) {
    ascend_sim::sync_all(isAIVOnly, site, usedCores);
}
template <uint8_t modeId, pipe_t pipe>
void CrossCoreSetFlag(uint16_t flagId, Site site = Site()) {
    ascend_sim::set_cross_core_flag(modeId, pipe, flagId, site);
}
template <uint8_t modeId = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(uint16_t flagId, Site site = Site()) {
    ascend_sim::wait_cross_core_flag(__NPU_ARCH__ == 2201 ? PIPE_S : pipe, flagId, site);
}

enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
template <typename T, CacheLine line, DcciDst target = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}
template <typename T, CacheLine line, DcciDst target = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const LocalTensor<T>&) {}

}  // namespace AscendC
