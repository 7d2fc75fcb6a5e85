// What SIMT threads do to memory: bounds, unwritten bytes, and races between them.
#include "threads.h"

namespace ascend_sim::simt {
namespace {

// The assumed cycles of one warp's access. Arithmetic is not counted.
constexpr uint64_t LOCAL_CYCLES = 2, GLOBAL_CYCLES = 8, ATOMIC_FACTOR = 8;
// A block holds much memory while it runs, so it seldom lets other cores have a turn.
constexpr uint64_t ACCESSES_IN_A_STEP = 256;

bool is_local(const uint8_t* data) { return uint64_t(data - core->local->values.data) < core->local->values.size; }

uint16_t site_number(Block& block, const char* name, Site site) {
    for (size_t number = block.sites.size(); number--;) {
        if (block.sites[number].site.line == site.line && block.sites[number].site.file == site.file) return number;
    }
    block.sites.push_back({name, site});
    return block.sites.size() - 1;
}

bool is_unordered(const Block& block, uint16_t other, uint32_t moment) {
    if (!other || other - 1u == block.thread || moment <= block.barrier_moment) return false;
    const uint32_t warp = block.thread / warpSize;
    return (other - 1u) / warpSize != warp || moment > block.warp_moments[warp];
}

void report_race(const Block& block, bool writes, uint16_t other, uint16_t other_site) {
    const Site site = launch->current.site, earlier = block.sites[other_site].site;
    if (!core->reported.insert({site.line, earlier.line}).second) return;
    report("race", site, "put asc_syncthreads() between them, or use an atomic function",
           "thread %u %s bytes that thread %u %s at %s, with no barrier between them", block.thread,
           writes ? "writes" : "reads", other - 1, writes ? "reads" : "writes", describe(earlier).c_str());
}

// Threads may all write the same bytes: that is how kernels clear an array, or scatter with equal indices.
void note_use(Block& block, ByteUse& use, uint8_t kind, uint16_t site) {
    const uint16_t self = block.thread + 1;
    const bool is_shared = use.uses & ByteUse::IS_ATOMIC;
    if (kind == ByteUse::READS_OLD) {
        if (!is_shared && is_unordered(block, use.writer, use.write_moment)) {
            report_race(block, false, use.writer, use.write_site);
        }
        if (!use.uses) use.uses = kind;
        if (is_unordered(block, use.reader, use.read_moment)) return;  // it still counts for a later write
        use.reader = self, use.read_moment = block.moment, use.read_site = site;
        return;
    }
    use.uses |= kind;
    use.write_site = site;
    if (kind == ByteUse::IS_ATOMIC) return;
    const bool is_rewrite = use.writer && use.write_moment > block.barrier_moment;
    if (!is_shared && !is_rewrite && is_unordered(block, use.reader, use.read_moment)) {
        report_race(block, true, use.reader, use.read_site);
    }
    use.writer = self, use.write_moment = block.moment;
}

void access(Block& block, uint8_t* data, size_t bytes, uint8_t kind, const char* name, Site site) {
    if (++block.accesses % ACCESSES_IN_A_STEP == 0) {
        count_step(site);
        position = block.position;
    }
    launch->current = {block.tick, PIPE_V, name, site};
    const bool writes = kind != ByteUse::READS_OLD;
    block.lane_cycles +=
        (is_local(data) ? LOCAL_CYCLES : GLOBAL_CYCLES) * (kind == ByteUse::IS_ATOMIC ? ATOMIC_FACTOR : 1);
    if (is_local(data)) {
        const LocalAddress address = local_address(data, site);
        if (kind != ByteUse::WRITES) {
            const Mark* marks = read_local(address, 0, bytes, "the address");
            const Mark highest = *std::max_element(marks, marks + bytes);  // a structure may have unwritten padding
            if (highest != DEFINED) report_unwritten(highest, "reads");
        }
        if (writes) memset(write_local(address, 0, bytes, "the address"), DEFINED, bytes);
    } else {
        launch->current.pipe = PIPE_S;  // unlike a copy, a thread may not read past the end
        checked_global({data, data}, 0, bytes, writes);
    }
    const uint16_t number = site_number(block, name, site);
    UsePage* page = nullptr;
    for (auto at = reinterpret_cast<uintptr_t>(data), end = at + bytes; at < end; ++at) {
        if (!page || at % USE_PAGE_BYTES == 0) page = &block.uses[at / USE_PAGE_BYTES];
        note_use(block, (*page)[at % USE_PAGE_BYTES], kind, number);
    }
}

void declare_run(Block& block, uint8_t* data, uint64_t bytes, const ByteUse& use) {
    const auto at_site = [&](uint16_t number) {
        launch->current = {block.tick, PIPE_V, block.sites[number].name, block.sites[number].site};
    };
    const GlobalAddress address{data, data};
    uint8_t values[USE_PAGE_BYTES];
    Mark marks[USE_PAGE_BYTES];
    if (use.uses & ByteUse::IS_ATOMIC && !(use.uses & ByteUse::WRITES)) {
        at_site(use.write_site);
        return declare_atomic(address, bytes);
    }
    if (use.uses & ByteUse::READS_OLD) {
        at_site(use.read_site);
        read_global(address, 0, bytes, values, marks);
        if (const Mark mark = lowest_mark(marks, bytes); mark != DEFINED) report_unwritten(mark, "uses");
    }
    if (use.uses & ByteUse::WRITES) {
        at_site(use.write_site);
        memcpy(values, data, bytes);
        const Atomic mode = std::exchange(core->atomic, Atomic::NONE);  // it is for copies only
        write_global(address, 0, bytes, values, nullptr);
        core->atomic = mode;
    }
}

}  // namespace

void watch_thread(uint8_t* data, size_t bytes, bool writes, const char* name, Site site) {
    access(running_block(name, site), data, bytes, writes ? ByteUse::WRITES : ByteUse::READS_OLD, name, site);
}

void declare_global_uses(Block& block) {
    std::map<uintptr_t, const UsePage*> pages;
    for (const auto& [number, page] : block.uses) pages.emplace(number, &page);
    for (const auto& [number, page] : pages) {
        auto* data = reinterpret_cast<uint8_t*>(number * USE_PAGE_BYTES);
        if (is_local(data)) continue;
        for (uint64_t start = 0, end; start < USE_PAGE_BYTES; start = end) {
            const ByteUse& use = (*page)[start];
            for (end = start + 1; end < USE_PAGE_BYTES && (*page)[end].uses == use.uses;) ++end;
            if (use.uses) declare_run(block, data + start, end - start, use);
        }
    }
}

void begin_atomic(void* address, void* found, uint32_t bytes, const char* name, Site site) {
    require_kernel(name, site);
    auto* data = static_cast<uint8_t*>(address);
    if (reinterpret_cast<uintptr_t>(address) % bytes) {
        stop("bad-instruction", site, "align the address to the element's size", "the address of %s is not aligned",
             name);
    }
    if (Block* block = state_of_core<Threads>().block.get()) {
        access(*block, data, bytes, ByteUse::IS_ATOMIC, name, site);
    } else {
        issue_scalar(name, true, site);
        declare_atomic({data, data}, bytes);
    }
    memcpy(found, address, bytes);
}

void end_atomic(void* address, const void* value, uint32_t bytes) { memcpy(address, value, bytes); }

}  // namespace ascend_sim::simt
