// The state of a launch and its cores. Only the runtime library sees it.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "kernel_operator.h"
#include "protocol.h"

namespace ascend_sim {

constexpr int PIPES = PIPE_ALL;
constexpr int MEMORIES = static_cast<int>(Memory::COUNT);
constexpr int FLAG_IDS = 8;
constexpr int CROSS_CORE_FLAG_IDS = 16;

// An instruction's place in the launch's records. 0 is none.
using Tick = uint32_t;

// What is known to have ended: the latest instruction of each pipe.
struct Clock {
    std::array<Tick, PIPES> own{};
    Tick meeting = 0;          // the latest record of a meeting between cores, for the timeline
    std::vector<Tick> others;  // by core and pipe; empty until cores have met

    void join(const Clock& other);
};

// Zeroed memory that costs nothing until it is touched.
class Pages {
public:
    // If `starts_at_zero`, the low 32 bits of its addresses count from 0, as those of a core's memory do on a card.
    explicit Pages(size_t bytes, bool starts_at_zero = false);
    Pages(const Pages&) = delete;
    ~Pages();
    uint8_t* const data;
    const size_t size;
};

// The latest accesses to one block of local memory.
struct BlockHistory {
    Tick write;
    Tick reads[PIPES];
};

// All of a core's local memories, one after the other.
struct LocalMemory {
    explicit LocalMemory(size_t bytes)
        : values(bytes, true), marks(bytes), history(bytes / BLOCK_BYTES * sizeof(BlockHistory)) {}
    Pages values, marks, history;
    std::array<uint64_t, MEMORIES> used{};
};

struct Buffer {
    enum State { HELD, QUEUED, IDLE };
    Memory memory;
    uint8_t* start;
    uint64_t bytes;
    Site site;
    State state = HELD;
    Queue* queue = nullptr;
    Clock signal{};            // of the latest EnQue or FreeTensor
    pipe_t consumer = PIPE_S;  // the pipe that DeQue makes wait
};

struct Queue {
    size_t depth;
    pipe_t producer = PIPE_S, consumer = PIPE_S;
    std::vector<Buffer*> buffers{};
    size_t next = 0;
    std::deque<Buffer*> queued{};
};

struct PipeFlag {
    bool is_set = false, is_reserved = false;
    Clock signal;
    Site site;
};

// Arrivals that wait for their counterparts.
using Signals = std::deque<Clock>;

constexpr uint32_t COMPARISON_BYTES = 16;
struct ComparisonRegister {
    alignas(8) uint8_t bytes[COMPARISON_BYTES] = {};
    Mark marks[COMPARISON_BYTES] = {};
};

struct ReductionRegister {
    uint64_t bits = 0;
    uint32_t index = 0;
    Mark mark = NEVER_WRITTEN;
};

// Two loops around each copy between global memory and the unified buffer. Strides are in bytes.
struct CopyLoops {
    uint64_t counts[2] = {1, 1}, source_strides[2] = {}, target_strides[2] = {};
};

struct CubeState {
    // Unit flags, by their bytes of L0C: those that Mmad has filled, then those that Fixpipe has emptied.
    std::map<std::pair<const uint8_t*, const uint8_t*>, Clock> units[2];
    const uint8_t* small_sums = nullptr;  // of the latest Mmad, if the next one needs a barrier
    Tick small_product = 0;
    std::map<const void*, std::shared_ptr<void>> tiles;  // of each Matmul object
};

struct Core {
    uint32_t index;
    Identity identity;
    ucontext_t context;
    std::unique_ptr<Pages> stack;
    bool has_ended = false;
    std::function<bool()> can_go_on;  // set while it waits for other cores
    const char* waits_in = nullptr;
    Site wait_site;

    std::array<Clock, PIPES> clocks;
    std::array<Tick, PIPES> issued{};
    bool is_in_scalar_run = false;
    std::set<std::pair<uintptr_t, uintptr_t>> reported;  // pairs of lines with no order
    std::map<int, PipeFlag> flags;
    std::map<std::pair<int, int>, Signals> sent;  // by mode and id
    std::map<int, Signals> received;              // by id

    std::unique_ptr<LocalMemory> local;
    std::deque<Buffer> buffers;
    std::map<std::tuple<Memory, uint64_t, uint64_t>, Buffer*> fixed_buffers;
    std::deque<Queue> queues;
    void* pipe = nullptr;
    CubeState cube;
    VectorMask mask;
    ComparisonRegister comparison;
    ReductionRegister sum, extreme;
    std::array<uint16_t, 4> merged_counts{};
    std::optional<uint64_t> padding;
    std::optional<float> dequantization_scale;
    Atomic atomic = Atomic::NONE;
    Types atomic_type = types::F32;
    CopyLoops loops_in, loops_out;
    std::shared_ptr<void> extension;  // the state that another runtime library keeps
    // Set while loads and stores through raw pointers are not the scalar unit's.
    void (*watch_pointer)(uint8_t* data, size_t bytes, bool writes, const char* name, Site site) = nullptr;
};

struct GlobalAccess {
    Tick tick = 0;
    bool is_atomic = false;
    Site site{nullptr, 0};
};

// Bytes of an allocation that share their history in this launch.
struct Stretch {
    uint64_t end;
    Mark mark;
    GlobalAccess write{};
    GlobalAccess reads[2]{};  // the latest, and the latest of another core or pipe
};

struct Allocation {
    uint64_t address, bytes;
    bool is_scratch;
    std::string bytes_of;                     // its name in findings
    std::map<uint64_t, Stretch> stretches{};  // by offset; they cover all of it
};

// The instruction whose accesses are being declared.
struct Current {
    Tick tick = 0;
    pipe_t pipe = PIPE_S;
    const char* name = "";
    Site site;
};

// The instruction that read unwritten memory, or memory outside its buffer.
struct Origin : Current {
    std::string overrun{};
    const char* kind = "out-of-bounds";  // of the overrun
    const char* fix = "correct the count, offset or strides, or make the buffer larger";
};

struct Launch {
    Setup setup;
    std::array<uint64_t, MEMORIES + 1> memory_starts{};
    std::deque<Core> cores;      // those that have started
    std::deque<Core*> running;   // in the order of their turns
    std::deque<Tick> vacancies;  // the ends of cores whose places are free
    ucontext_t scheduler;
    Pause pause = Pause::TURN;
    uint32_t steps_in_turn = 0;
    Current current;
    std::vector<Record> records;
    std::map<uint64_t, Allocation> allocations;  // by address
    std::vector<std::pair<uint64_t, uint64_t>> mappings;
    std::vector<Origin> origins;  // by mark
    std::vector<std::array<std::string, 4>> findings;
    std::vector<const char*> finding_texts;
    std::vector<Span> spans;
    std::map<std::pair<int, int>, Signals> block_flags;  // of IBSet, by block and id
    uint8_t* workspace = nullptr;
    Progress progress{};

    uint32_t cores_per_block() const { return setup.cubes + setup.vectors; }
    uint32_t core_count() const { return setup.blocks * cores_per_block(); }
};

// Set while this thread runs a kernel. Python lets one thread at a time do so.
extern Launch* launch;
extern __thread Core* core __attribute__((tls_model("initial-exec")));
// Set while code of ours that was built with the kernel touches simulated memory. That is not the scalar unit's work.
extern bool is_computing;

// cores.cpp
void give_way(Pause reason);
void count_step(Site site);
void wait_until(std::function<bool()> condition, const char* instruction, Site site);
void run_cores();

// findings.cpp
std::string text(const char* format, ...) __attribute__((format(printf, 1, 2)));
std::string describe(Site site);
std::string describe(const Core& which);
const char* pipe_name(int pipe);
void add_finding(const char* kind, Site site, const char* fix, const std::string& problem);
Mark mark_of_current(const std::function<std::string()>& overrun = {});
void report_unwritten(Mark mark, const char* use);

// guard.cpp
void run_guarded();
void stop_if_overdue(Site site);

// pipes.cpp
void require_kernel(const char* name, Site site);
void issue_scalar(const char* name, bool writes, Site site);
Clock signal_from(pipe_t pipe);
void require_flags_awaited();
Tick record_meeting(const Clock& after, const char* name, Site site);
// Reports unless the earlier instruction is known to end before the current one starts.
void require_order(Tick earlier, const Site* earlier_site, bool earlier_writes, bool writes, const char* memory);

// matrices.cpp
// A copy does nothing on the kind of core that lacks its local memory, as in the vendor's library.
bool runs_here(LocalAddress address, const char* name, Site site);

// local_memory.cpp
const char* memory_name(Memory memory);
uint64_t offset_in_memory(LocalAddress address);
Buffer* add_buffer(Memory memory, uint64_t offset, uint64_t bytes, Site site);
uint8_t* checked_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand);
void watch_local(LocalAddress address, uint32_t bytes, bool writes, const char* name, Site site);

// global_memory.cpp
Allocation& checked_global(GlobalAddress address, uint64_t offset, uint64_t bytes, bool writes);
void watch_global(GlobalAddress address, uint32_t bytes, bool writes, const char* name, Site site);
void declare_atomic(GlobalAddress address, uint64_t bytes);
bool add_allocation(Launch& target, const Loan& loan);
void list_spans(Launch& source);
void unmap_allocations(Launch& source);

// atomics.cpp
void combine_atomically(uint8_t* target, const uint8_t* values, uint64_t bytes);

inline Mark lowest_mark(const Mark* marks, uint64_t bytes) {
    if (!bytes || (marks[0] == DEFINED && memcmp(marks, marks + 1, bytes - 1) == 0)) return DEFINED;
    return *std::min_element(marks, marks + bytes);
}

inline uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace ascend_sim
