// What passes between the runtime library and Python. protocol.py has the same structures.
#pragma once

#include "ascend_sim/launch.h"

namespace ascend_sim {

struct Setup {
    const Kernel* kernel;
    void** arguments;
    uint64_t memory_bytes[static_cast<int>(Memory::COUNT)];
    uint32_t blocks;
    uint32_t cubes, vectors;  // in each block
    uint32_t cores_are_final;
    uint32_t resident_blocks;  // how many the chip runs at once
    uint32_t max_records;
    uint32_t pads_allocations;  // to whole blocks
    double seconds;             // of the host's processor
};

// Why the cores have stopped running.
enum class Pause : int32_t { TURN, ENDED, STOPPED, NEEDS_MEMORY, NEEDS_OTHER_CORES };

// One instruction. A meeting of cores is a record on PIPE_ALL, which takes no time on any pipe.
struct Record {
    const char* name;
    Site site;
    uint64_t bytes;
    uint32_t pieces, core, pipe;
    uint32_t after[PIPE_ALL + 1];  // the record of each pipe that must end first, or 0
};

struct Span {
    uint64_t allocation, start, end;
    uint64_t use;
    enum : uint64_t { READ, WRITTEN, WRITTEN_UNDEFINED };
};

struct Progress {
    uint64_t wanted_address;
    uint32_t cubes, vectors;
    double seconds;
    const Record* records;
    uint64_t record_count;
    const Span* spans;
    uint64_t span_count;
    const char* const* findings;  // kind, place, message and fix of each
    uint64_t finding_count;
};

// An allocation that Python lends to the launch.
struct Loan {
    uint64_t address, bytes;
    const uint8_t* values;
    const int64_t* written;  // pairs of start and end
    uint64_t written_count;
    const char* name;
    uint32_t is_scratch;
};

struct Launch;

struct Services {
    Launch* (*begin)(const Setup*);
    Pause (*resume)(Launch*);
    bool (*lend)(Launch*, const Loan*);
    const Progress* (*progress)(Launch*);
    void (*end)(Launch*);
};

}  // namespace ascend_sim
