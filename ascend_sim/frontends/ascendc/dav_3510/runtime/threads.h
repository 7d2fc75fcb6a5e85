// A block of SIMT threads.
#pragma once

#include <unordered_map>

#include "extension.h"

namespace ascend_sim::simt {

// A stack on which threads run one after the other, until one of them has to wait.
struct Fiber {
    enum State { READY, AT_WARP, AT_BARRIER, ENDED };
    ucontext_t context;
    std::unique_ptr<Pages> stack;
    State state = READY;
    uint32_t thread = 0;
    Site site;
    uint64_t offered = 0;
    Exchange received;
};

// What the block's threads have done to one byte. A moment is a number of meetings in this call.
struct ByteUse {
    enum : uint8_t { READS_OLD = 1, WRITES = 2, IS_ATOMIC = 4 };
    uint32_t write_moment, read_moment;
    uint16_t writer, reader;  // the thread's number + 1
    uint16_t write_site, read_site;
    uint8_t uses;
};
constexpr uint64_t USE_PAGE_BYTES = 256;
using UsePage = std::array<ByteUse, USE_PAGE_BYTES>;

struct Block {
    Position position;
    void (*body)(const void*);
    const void* closure;
    Tick tick;
    uint32_t count, started = 0, thread = 0;
    ucontext_t scheduler;
    std::deque<Fiber> fibers;
    Fiber* fiber = nullptr;

    uint32_t moment = 1, barrier_moment = 0;  // accesses from before a meeting are ordered
    std::vector<uint32_t> warp_moments;
    std::unordered_map<uintptr_t, UsePage> uses;
    std::vector<registers::Call> sites;
    uint64_t accesses = 0, lane_cycles = 0;
};

// The running core's block, or null.
struct Threads {
    std::unique_ptr<Block> block;
    std::map<uintptr_t, Buffer*> arrays;  // by their place in the source
    uint64_t array_bytes = 0;
};
Block& running_block(const char* name, Site site);

void watch_thread(uint8_t* data, size_t bytes, bool writes, const char* name, Site site);
// Tells the other pipes and cores what the threads did to global memory.
void declare_global_uses(Block& block);

}  // namespace ascend_sim::simt
