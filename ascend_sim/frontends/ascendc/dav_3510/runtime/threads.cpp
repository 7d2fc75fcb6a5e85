// SIMT threads take turns in the order of their numbers. Each runs until it ends, or waits for others.
#include "threads.h"

namespace ascend_sim::simt {

Position position;

namespace {

constexpr uint32_t MAX_THREADS = 2048;
constexpr size_t FIBER_STACK_BYTES = 256 << 10;
// Assumed.
constexpr uint64_t START_CYCLES = 100, MEETING_LANE_CYCLES = 4;

std::vector<std::unique_ptr<Pages>> spare_stacks;

dim3 unravel(uint32_t number, dim3 sizes) {
    return {number % sizes.x, number / sizes.x % sizes.y, number / sizes.x / sizes.y};
}

void become(Block& block, uint32_t thread) {
    block.fiber->thread = block.thread = thread;
    block.position.thread = unravel(thread, block.position.threads);
    position = block.position;
}

void run_fiber() {
    Block& block = *state_of_core<Threads>().block;
    while (block.started < block.count) {
        become(block, block.started++);
        block.body(block.closure);
    }
    block.fiber->state = Fiber::ENDED;
}

void start_fiber(Block& block) {
    Fiber& fiber = *(block.fiber = &block.fibers.emplace_back());
    if (spare_stacks.empty()) spare_stacks.push_back(std::make_unique<Pages>(FIBER_STACK_BYTES));
    fiber.stack = std::move(spare_stacks.back());
    spare_stacks.pop_back();
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack->data, 0, FIBER_STACK_BYTES};
    fiber.context.uc_link = &block.scheduler;
    makecontext(&fiber.context, run_fiber, 0);
    swapcontext(&block.scheduler, &fiber.context);
}

Fiber& wait_as(Block& block, Fiber::State state, Site site) {
    stop_if_overdue(site);
    Fiber& fiber = *block.fiber;
    fiber.state = state;
    fiber.site = site;
    block.lane_cycles += MEETING_LANE_CYCLES;
    swapcontext(&fiber.context, &block.scheduler);
    return fiber;
}

// In each warp, the threads that wait at the earliest line go on. The others may yet be joined by them.
bool release_warps(Block& block) {
    std::map<uint32_t, std::vector<Fiber*>> warps;
    for (Fiber& fiber : block.fibers) {
        if (fiber.state != Fiber::AT_WARP) continue;
        auto& group = warps[fiber.thread / warpSize];
        if (!group.empty() && fiber.site.line < group[0]->site.line) group.clear();
        if (group.empty() || fiber.site.line == group[0]->site.line) group.push_back(&fiber);
    }
    for (const auto& [warp, group] : warps) {
        Exchange all{};
        for (const Fiber* fiber : group) {
            all.values[fiber->thread % warpSize] = fiber->offered;
            all.active |= 1u << fiber->thread % warpSize;
        }
        for (Fiber* fiber : group) fiber->received = all, fiber->state = Fiber::READY;
        block.warp_moments[warp] = block.moment++;
    }
    return !warps.empty();
}

// A thread that has ended counts as arrived.
bool release_barrier(Block& block) {
    bool has_waiters = false;
    for (Fiber& fiber : block.fibers) {
        if (fiber.state == Fiber::AT_BARRIER) fiber.state = Fiber::READY, has_waiters = true;
    }
    block.barrier_moment = block.moment++;
    return has_waiters;
}

}  // namespace

Block& running_block(const char* name, Site site) {
    require_kernel(name, site);
    Block* block = state_of_core<Threads>().block.get();
    if (block) return *block;
    stop("bad-instruction", site, "call the function with asc_vf_call and a dim3", "%s is used outside SIMT threads",
         name);
}

void run_threads(dim3 threads, void (*body)(const void*), const void* closure, Site site, const dim3* grid) {
    const char* name = "a SIMT function";
    require_kernel(name, site);
    const uint64_t count = uint64_t{threads.x} * threads.y * threads.z;
    require_range(site, name, "the number of threads", count, 0, MAX_THREADS);
    auto& held = state_of_core<Threads>().block;
    if (held) stop("bad-instruction", site, "call it as a plain function", "a thread starts threads of its own");
    issue(PIPE_V, name, 0, 0, site);
    Block& block = *(held = std::make_unique<Block>());
    const dim3 blocks = grid ? *grid : dim3(identity.blocks * identity.sub_blocks);
    block.position = {{}, threads, unravel(AscendC::GetBlockIdx(), blocks), blocks};
    block.body = body;
    block.closure = closure;
    block.tick = core->issued[PIPE_V];
    block.count = count;
    block.warp_moments.resize(count / warpSize + 1);

    const auto former_watcher = std::exchange(core->watch_pointer, watch_thread);
    while (block.started < block.count) start_fiber(block);
    while (release_warps(block) || release_barrier(block)) {
        for (Fiber& fiber : block.fibers) {
            if (fiber.state != Fiber::READY) continue;
            block.fiber = &fiber;
            become(block, fiber.thread);
            swapcontext(&block.scheduler, &fiber.context);
        }
    }
    core->watch_pointer = former_watcher;
    declare_global_uses(block);
    launch->records[block.tick].pieces = START_CYCLES + block.lane_cycles / warpSize;
    for (Fiber& fiber : block.fibers) spare_stacks.push_back(std::move(fiber.stack));
    held.reset();
}

void wait_for_block(Site site) { wait_as(running_block("a barrier of threads", site), Fiber::AT_BARRIER, site); }

const Exchange& exchange_bits(uint64_t bits, Site site) {
    Block& block = running_block("a warp's function", site);
    block.fiber->offered = bits;
    return wait_as(block, Fiber::AT_WARP, site).received;
}

int32_t lane() { return running_block("a warp's function", Site("", 0)).thread % warpSize; }

// Arrays of a fixed size lie at the end of the unified buffer, out of the way of TPipe's buffers.
void* shared_memory(uint64_t bytes, Site site) {
    require_kernel("a __ubuf__ array", site);
    Threads& threads = state_of_core<Threads>();
    Buffer*& array = threads.arrays[bytes ? site.line : 0];
    if (array) return array->start;
    const uint64_t used = core->local->used[static_cast<int>(Memory::UB)], room = round_up(bytes, BLOCK_BYTES);
    threads.array_bytes += room;
    if (used + threads.array_bytes > ub_bytes()) {
        stop("out-of-bounds", site, "use smaller arrays",
             "the buffers need %lu bytes of the unified buffer, which has %lu", used + threads.array_bytes, ub_bytes());
    }
    const uint64_t free = ub_bytes() - threads.array_bytes;
    array = bytes ? add_buffer(Memory::UB, free, bytes, site) : add_buffer(Memory::UB, 0, free, site);
    return array->start;
}

}  // namespace ascend_sim::simt
