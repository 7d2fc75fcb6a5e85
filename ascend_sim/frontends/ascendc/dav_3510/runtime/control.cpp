// The special registers, and the locks between pipes.
#include "extension.h"

namespace ascend_sim {
namespace {

constexpr int MUTEX_IDS = 28;

struct SpecialRegisters {
    uint64_t control = DEFAULT_CONTROL;
    int64_t squeezed = 0;
};

struct PipeMutex {
    bool is_taken = false, is_locked = false;
    pipe_t holder = PIPE_S;
    Clock released;
};
using PipeMutexes = std::array<PipeMutex, MUTEX_IDS>;

PipeMutex& mutex_of(int id, const char* instruction, Site site) {
    require_kernel(instruction, site);
    require_range(site, instruction, "the mutex id", id, 0, MUTEX_IDS - 1);
    return state_of_core<PipeMutexes>()[id];
}

}  // namespace

size_t next_part_number() {
    static size_t parts;
    return parts++;
}

uint64_t control_register() { return state_of_core<SpecialRegisters>().control; }

void set_control_register(uint64_t value, Site site) {
    require_kernel("SetCtrlSpr", site);
    if (value & bit_field<6, 10>) not_modelled(site, "an atomic mode set with SetCtrlSpr");
    if (value & bit_field<45, 45>) not_modelled(site, "bit 45 of the control register");
    state_of_core<SpecialRegisters>().control = value;
}

int64_t& squeezed_bytes() { return state_of_core<SpecialRegisters>().squeezed; }

void lock_mutex(pipe_t pipe, int id, Site site) {
    PipeMutex& mutex = mutex_of(id, "Mutex::Lock", site);
    if (mutex.is_locked) {
        stop("deadlock", site, "call Mutex::Unlock first", "Mutex::Lock never ends: PIPE_%s still holds the id %d",
             pipe_name(mutex.holder), id);
    }
    mutex.is_locked = true;
    mutex.holder = pipe;
    core->is_in_scalar_run = false;
    core->clocks[pipe].join(mutex.released);
}

void unlock_mutex(pipe_t pipe, int id, Site site) {
    PipeMutex& mutex = mutex_of(id, "Mutex::Unlock", site);
    if (!mutex.is_locked || mutex.holder != pipe) {
        report("pipe-order", site, "lock and unlock with the same pipe and id",
               "Mutex::Unlock frees the id %d, which PIPE_%s does not hold", id, pipe_name(pipe));
    }
    mutex.is_locked = false;
    mutex.released = signal_from(pipe);
}

int take_mutex(Site site) {
    for (int id = 0; id < MUTEX_IDS; ++id) {
        if (!std::exchange(mutex_of(id, "AllocMutexID", site).is_taken, true)) return id;
    }
    stop("bad-instruction", site, "call ReleaseMutexID for ids that are no longer needed", "all %d mutex ids are taken",
         MUTEX_IDS);
}

void release_mutex(int id, Site site) { mutex_of(id, "ReleaseMutexID", site).is_taken = false; }

}  // namespace ascend_sim
