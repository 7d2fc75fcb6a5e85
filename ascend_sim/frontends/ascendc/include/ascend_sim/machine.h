// The simulated core, as instructions see it. The runtime library implements it.
//
// An instruction calls issue(), then declares each access, then computes its values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

// For our own code that touches simulated memory. Everything else has its loads and stores checked as scalar ones.
#define ASCEND_SIM_UNWATCHED __attribute__((no_sanitize_address))

enum pipe_t : uint8_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };

namespace AscendC {
constexpr int32_t MIX = 0;
constexpr int32_t AIC = 1;
constexpr int32_t AIV = 2;
}  // namespace AscendC

namespace ascend_sim {

constexpr uint32_t BLOCK_BYTES = 32;
constexpr uint32_t REPEAT_BYTES = 256;

// A place in the user's source. As a defaulted last parameter, `Site site = Site()`, it is the caller's line.
struct Site {
    explicit constexpr Site(const char* in = __builtin_FILE(), uintptr_t at = __builtin_LINE()) : file(in), line(at) {}
    const char* file;
    uintptr_t line;  // an address in the code, if there is no file
};

// For a function that cannot take a Site: the line that called it.
#define ASCEND_SIM_CALLER ::ascend_sim::Site(nullptr, reinterpret_cast<uintptr_t>(__builtin_return_address(0)))

// The running core.
struct Identity {
    int64_t block, blocks;
    int64_t sub_block, sub_blocks;  // the vector cores of one block
    int32_t core_type;
};
extern Identity identity;

// How many cores of each kind a block has. If the launch began with others, it starts again.
void declare_cores(int cubes, int vectors);

// Findings. A kind is one of core/findings.py, or "not-modelled".

void report(const char* kind, Site site, const char* fix, const char* format, ...)
    __attribute__((format(printf, 4, 5)));
[[noreturn]] void stop(const char* kind, Site site, const char* fix, const char* format, ...)
    __attribute__((format(printf, 4, 5)));
[[noreturn]] void not_modelled(Site site, const char* what);
void require_range(Site site, const char* instruction, const char* parameter, int64_t value, int64_t low, int64_t high);

// Instructions

// Starts an instruction and records it for the timeline. `pieces` counts its repeats or bursts.
void issue(pipe_t pipe, const char* name, uint64_t bytes, uint32_t pieces, Site site);

// Local memory

enum class Memory : uint8_t { UB, L1, L0A, L0B, L0C, BIAS, COUNT };
struct Buffer;

// A place in a buffer. A null buffer means that the tensor was never given memory.
struct LocalAddress {
    uint8_t* data = nullptr;
    Buffer* buffer = nullptr;
};

// Each byte of local memory has a mark. A result takes the lowest mark of its sources. One that is not DEFINED is
// reported when it reaches global memory or the scalar unit, so that computing on padding is no error.
using Mark = uint8_t;
constexpr Mark NEVER_WRITTEN = 0;
constexpr Mark DEFINED = 255;

void require_aligned(LocalAddress address, const char* operand, uint32_t alignment = BLOCK_BYTES);
// Both check bounds and the order between pipes, and return the bytes' marks. A writer must set them.
const Mark* read_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand);
Mark* write_local(LocalAddress address, uint64_t offset, uint64_t bytes, const char* operand);
// The mark of a value that the current instruction computes from these bytes.
Mark derived_mark(const Mark* marks, uint64_t bytes);
// The buffer that holds a raw `__ubuf__` pointer.
LocalAddress local_address(const void* pointer, Site site);
Memory memory_of(LocalAddress address);
// A buffer at a fixed place, for kernels that lay memory out by themselves.
LocalAddress fixed_buffer(Memory memory, uint64_t offset, uint64_t bytes, Site site);

// Global memory

// `origin` is the pointer that the tensor was made from. It says which allocation the access must stay in.
struct GlobalAddress {
    uint8_t* data = nullptr;
    const uint8_t* origin = nullptr;
};

// Both move the bytes too. Writing obeys the core's atomic mode; null `marks` are all DEFINED.
void read_global(GlobalAddress address, uint64_t offset, uint64_t bytes, uint8_t* values, Mark* marks);
void write_global(GlobalAddress address, uint64_t offset, uint64_t bytes, const uint8_t* values, const Mark* marks);

// Whole instructions of the scalar unit.
void load_scalar(LocalAddress address, void* value, uint32_t bytes, Site site);
void store_scalar(LocalAddress address, const void* value, uint32_t bytes, Site site);
void load_scalar(GlobalAddress address, void* value, uint32_t bytes, Site site);
void store_scalar(GlobalAddress address, const void* value, uint32_t bytes, Site site);

}  // namespace ascend_sim
