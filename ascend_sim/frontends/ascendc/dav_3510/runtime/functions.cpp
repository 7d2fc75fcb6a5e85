// Vector functions: their place on the vector pipe, and their duration.
//
// An instruction starts when its sources are ready and the window has room. The costs are assumed.
#include "registers.h"

namespace ascend_sim::registers {
namespace {

constexpr uint32_t SLOTS_IN_A_CYCLE = 2;

void watch_in_function(uint8_t* data, size_t bytes, bool writes, const char* name, Site site) {
    begin({name, site}, writes ? STORING : LOADING, {}, {});
    const LocalAddress address = local_address(data, site);
    if (writes) {
        memset(write_local(address, 0, bytes, "the address"), DEFINED, bytes);
    } else if (const Mark mark = lowest_mark(read_local(address, 0, bytes, "the address"), bytes); mark != DEFINED) {
        report_unwritten(mark, "reads");
    }
}

void watch_with_global(uint8_t* data, size_t bytes, bool writes, const char* name, Site site) {
    if (uint64_t(data - core->local->values.data) < ub_bytes())
        return watch_in_function(data, bytes, writes, name, site);
    watch_global({data, data}, bytes, writes, name, site);  // the compiler reads such values before the function
}

void open_function(Function& function, Site site) {
    issue(PIPE_V, "a vector function", 0, 0, site);
    function.tick = core->issued[PIPE_V];
    function.first_cycle = function.barrier_cycle = function.last_cycle;
    function.slots = {};
    function.loose_stores.clear();
}

}  // namespace

Scope::Scope(Site site) {
    require_kernel("a vector function", site);
    Function& function = state_of_core<Function>();
    if (function.depth++) return;
    open_function(function, site);
    core->watch_pointer = watch_with_global;
}

Scope::~Scope() {
    Function& function = state_of_core<Function>();
    if (--function.depth) return;
    core->watch_pointer = nullptr;
    for (const auto& [tail, call] : std::exchange(function.open_tails, {})) {
        report("bad-instruction", call.site, "call StoreUnAlignPost after the last StoreUnAlign",
               "%s leaves the end of its data in the UnalignReg, and nothing stores it", call.name);
    }
}

void begin(Call call, Cost cost, std::initializer_list<Lanes> results, std::initializer_list<Lanes> sources) {
    require_kernel(call.name, call.site);
    Function& function = state_of_core<Function>();
    if (!function.depth) open_function(function, call.site);
    count_step(call.site);
    launch->current = {function.tick, PIPE_V, call.name, call.site};

    uint32_t& window_end = function.ends[function.instructions++ % WINDOW];
    uint32_t start = std::max(window_end, cost.unit == Unit::COMPUTE ? function.first_cycle : function.barrier_cycle);
    for (const Lanes& source : sources) start = std::max(start, source.vectors ? source.vectors->ready_cycle : 0);
    const uint32_t end = start + cost.latency;
    for (const Lanes& result : results) {
        if (result.vectors) result.vectors->ready_cycle = end;
    }
    const uint64_t busy = (function.slots[static_cast<int>(cost.unit)] += cost.slots) / SLOTS_IN_A_CYCLE;
    window_end = function.last_cycle = std::max({function.last_cycle, end, uint32_t(function.first_cycle + busy)});
    launch->records[function.tick].pieces = function.last_cycle - function.first_cycle;
}

void order_accesses(Call call, MemType earlier, MemType later) {
    begin(call, {Unit::COMPUTE, 0, 0}, {}, {});
    Function& function = state_of_core<Function>();
    function.barrier_cycle = function.last_cycle;
    const bool is_after_stores = earlier == MemType::VEC_STORE || earlier == MemType::VEC_ALL;
    if (is_after_stores && (later == MemType::VEC_LOAD || later == MemType::VEC_ALL)) function.loose_stores.clear();
}

}  // namespace ascend_sim::registers
