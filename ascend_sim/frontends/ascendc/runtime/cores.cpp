// The cores of a launch are coroutines on the calling thread. They take turns in a fixed order.
#include <sys/mman.h>

#include "state.h"

namespace ascend_sim {

Identity identity;
Launch* launch;
__thread Core* core;
bool is_computing;

namespace {

constexpr size_t STACK_BYTES = 2 << 20;
constexpr size_t STACK_GUARD_BYTES = 256 << 10;
// A core that spins on global memory must let the others run.
constexpr uint32_t STEPS_IN_A_TURN = 1 << 16;

uint8_t* map_zeros(size_t bytes, bool starts_at_zero) {
    constexpr uintptr_t FIRST_PLACE = 0x2100'0000'0000, PLACES = 4096;  // above the device's addresses
    const int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    for (uintptr_t place = 0; starts_at_zero && place < PLACES; ++place) {
        void* wanted = reinterpret_cast<void*>(FIRST_PLACE + (place << 32));
        void* found = mmap(wanted, bytes, access, flags | MAP_FIXED_NOREPLACE, -1, 0);
        if (found != MAP_FAILED) return static_cast<uint8_t*>(found);
    }
    return static_cast<uint8_t*>(mmap(nullptr, bytes, access, flags, -1, 0));
}

void run_kernel() {
    const Kernel& kernel = *launch->setup.kernel;
    kernel.entry(kernel.code, launch->setup.arguments);
    require_flags_awaited();
    launch->vacancies.push_back(record_meeting(signal_from(PIPE_ALL), "end", Site("", 0)));
    core->has_ended = true;
    launch->pause = Pause::TURN;
}

void start_core() {
    const Setup& setup = launch->setup;
    const auto index = static_cast<uint32_t>(launch->cores.size());
    const uint32_t place = index % launch->cores_per_block();
    Core& started = launch->cores.emplace_back();
    started.index = index;
    started.identity = {index / launch->cores_per_block(), setup.blocks, 0, 1, AscendC::AIC};
    if (place >= setup.cubes) {
        started.identity.sub_block = place - setup.cubes;
        started.identity.sub_blocks = setup.vectors;
        started.identity.core_type = AscendC::AIV;
    }
    if (started.identity.block >= setup.resident_blocks) {
        started.clocks[PIPE_S].meeting = launch->vacancies.front();
        launch->vacancies.pop_front();
    }
    launch->running.push_back(&started);
}

// Only now, so that cores which run one after the other do not hold memory at once.
void prepare_first_turn(Core& fresh) {
    fresh.local = std::make_unique<LocalMemory>(launch->memory_starts.back());
    fresh.stack = std::make_unique<Pages>(STACK_BYTES);
    mprotect(fresh.stack->data, STACK_GUARD_BYTES, PROT_NONE);
    getcontext(&fresh.context);
    fresh.context.uc_stack = {fresh.stack->data, 0, STACK_BYTES};
    fresh.context.uc_link = &launch->scheduler;
    makecontext(&fresh.context, run_kernel, 0);
}

void take_turn(Core& next) {
    if (!next.stack) prepare_first_turn(next);
    core = &next;
    identity = next.identity;
    swapcontext(&launch->scheduler, &next.context);
    core = nullptr;
    if (next.has_ended) {
        next.stack.reset();
        next.local.reset();
        next.extension.reset();
        next.buffers.clear();
        next.queues.clear();
        next.cube = {};
    }
}

void report_deadlock() {
    core = launch->running.front();
    const size_t ended = launch->cores.size() - launch->running.size();
    const size_t unstarted = launch->core_count() - launch->cores.size();
    const char* fix = unstarted ? "launch no more blocks than the chip has cores"
                                : "make every core reach its SyncAll, and set each flag that a core waits for";
    add_finding("deadlock", core->wait_site, fix,
                text("%s never ends: %zu cores wait, %zu have ended and %zu have no place to start", core->waits_in,
                     launch->running.size(), ended, unstarted));
    launch->pause = Pause::STOPPED;
}

}  // namespace

Pages::Pages(size_t bytes, bool starts_at_zero) : data(map_zeros(bytes, starts_at_zero)), size(bytes) {}

Pages::~Pages() { munmap(data, size); }

// Returns when Python has something to do, or should get the chance to notice Ctrl-C.
void run_cores() {
    auto& running = launch->running;
    const size_t places = size_t{launch->setup.resident_blocks} * launch->cores_per_block();
    while (true) {
        while (running.size() < places && launch->cores.size() < launch->core_count()) start_core();
        if (running.empty()) {
            launch->pause = Pause::ENDED;
            return;
        }
        const auto ready = std::find_if(running.begin(), running.end(),
                                        [](Core* each) { return !each->can_go_on || each->can_go_on(); });
        if (ready == running.end()) return report_deadlock();
        std::rotate(running.begin(), ready, running.end());

        Core& next = *running.front();
        take_turn(next);
        if (launch->pause != Pause::TURN) return;
        running.pop_front();
        if (!next.has_ended) running.push_back(&next);
        if (launch->steps_in_turn >= STEPS_IN_A_TURN) {
            launch->steps_in_turn = 0;
            return;
        }
    }
}

void give_way(Pause reason) {
    launch->pause = reason;
    swapcontext(&core->context, &launch->scheduler);
}

void count_step(Site site) {
    stop_if_overdue(site);
    if (++launch->steps_in_turn >= STEPS_IN_A_TURN) give_way(Pause::TURN);
}

void wait_until(std::function<bool()> condition, const char* instruction, Site site) {
    if (condition()) return;
    core->can_go_on = std::move(condition);
    core->waits_in = instruction;
    core->wait_site = site;
    give_way(Pause::TURN);
    core->can_go_on = nullptr;
}

void declare_cores(int cubes, int vectors) {
    const Setup& setup = launch->setup;
    if (setup.cores_are_final || (uint32_t(cubes) == setup.cubes && uint32_t(vectors) == setup.vectors)) return;
    launch->progress.cubes = cubes;
    launch->progress.vectors = vectors;
    give_way(Pause::NEEDS_OTHER_CORES);
}

uint8_t*& system_workspace() { return launch->workspace; }

}  // namespace ascend_sim
