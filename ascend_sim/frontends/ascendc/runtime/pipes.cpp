// The order between one core's pipes.
//
// Instructions run at once, in program order. Each pipe has a clock of what it has waited for, so an access that only
// program order protects is found even though its values come out right.
#include "state.h"

namespace ascend_sim {
namespace {

Tick latest_known(const Clock& clock, const Record& earlier) {
    if (earlier.core == core->index) return clock.own[earlier.pipe];
    const size_t lane = size_t{earlier.core} * PIPES + earlier.pipe;
    return lane < clock.others.size() ? clock.others[lane] : 0;
}

// By the hardware, or by a barrier that the compiler adds.
bool keeps_its_own_order(pipe_t pipe) {
    const Kernel& kernel = *launch->setup.kernel;
    return pipe == PIPE_S || pipe == PIPE_M || (pipe == PIPE_V && (kernel.auto_sync || kernel.arch != 2201));
}

// The vector pipe starts its instructions in order, so only a read can come too early. It cannot once the pipe has
// waited for a later copy, which takes far longer.
bool has_waited_since(Tick tick) {
    const Clock &vector = core->clocks[PIPE_V], &scalar = core->clocks[PIPE_S];
    return std::max({vector.own[PIPE_MTE2], vector.own[PIPE_MTE3], scalar.own[PIPE_MTE2], scalar.own[PIPE_MTE3]}) >
           tick;
}

// The flag that the compiler puts between the scalar unit and another pipe.
void add_automatic_flag(pipe_t from, Tick tick) {
    const Current& now = launch->current;
    Clock& clock = core->clocks[now.pipe];
    clock.join(core->clocks[from]);
    clock.own[from] = std::max(clock.own[from], tick);
    Tick& awaited = launch->records[now.tick].after[from];
    awaited = std::max(awaited, tick);
}

PipeFlag& flag_of(pipe_t from, pipe_t to, int id, const char* instruction, Site site) {
    require_range(site, instruction, "the event id", id, 0, FLAG_IDS - 1);
    return core->flags[(from * PIPES + to) * FLAG_IDS + id];
}

Tick add_record(const Record& record) {
    if (launch->records.size() >= launch->setup.max_records) {
        stop("deadlock", record.site, "end the loop; if the kernel only needs longer, raise ASCEND_SIM_KERNEL_SECONDS",
             "it has not ended after %u instructions", launch->setup.max_records);
    }
    launch->records.push_back(record);
    return static_cast<Tick>(launch->records.size() - 1);
}

}  // namespace

void require_kernel(const char* name, Site site) {
    if (!core) stop("crash", site, "launch the kernel with <<<...>>>", "%s is called outside a kernel", name);
}

void Clock::join(const Clock& other) {
    for (int pipe = 0; pipe < PIPES; ++pipe) own[pipe] = std::max(own[pipe], other.own[pipe]);
    meeting = std::max(meeting, other.meeting);
    if (others.size() < other.others.size()) others.resize(other.others.size());
    for (size_t lane = 0; lane < other.others.size(); ++lane) others[lane] = std::max(others[lane], other.others[lane]);
}

void issue(pipe_t pipe, const char* name, uint64_t bytes, uint32_t pieces, Site site) {
    require_kernel(name, site);
    count_step(site);
    // The scalar unit issues every instruction, so what it has waited for comes first too.
    const Clock &waited = core->clocks[pipe], &scalar = core->clocks[PIPE_S];
    Record record{name, site, bytes, pieces, core->index, pipe, {}};
    for (int other = 0; other < PIPES; ++other) record.after[other] = std::max(waited.own[other], scalar.own[other]);
    record.after[pipe] = core->issued[pipe];
    record.after[PIPE_S] = core->issued[PIPE_S];
    record.after[PIPE_ALL] = std::max(waited.meeting, scalar.meeting);
    core->issued[pipe] = add_record(record);
    launch->current = {core->issued[pipe], pipe, name, site};
}

// Scalar accesses in a row share a record, unless something has waited or signalled between them.
void issue_scalar(const char* name, bool writes, Site site) {
    require_kernel(name, site);
    count_step(site);
    const Tick last = core->issued[PIPE_S];
    Record& record = launch->records[last];
    const bool has_written = record.bytes > 0;
    const bool is_same_write = record.site.file == site.file && record.site.line == site.line;
    if (!core->is_in_scalar_run || last + 1 != launch->records.size() || (writes && has_written && !is_same_write)) {
        issue(PIPE_S, name, writes, 1, site);
        core->is_in_scalar_run = true;
        return;
    }
    ++record.pieces;
    if (writes) {
        record.name = name;
        record.site = site;
        ++record.bytes;
    }
    launch->current = {last, PIPE_S, name, site};
}

// What has ended once this pipe has done all that it was given.
Clock signal_from(pipe_t pipe) {
    core->is_in_scalar_run = false;
    Clock signal = core->clocks[PIPE_S];
    for (int each = 0; each < PIPES; ++each) {
        if (each != pipe && pipe != PIPE_ALL) continue;
        signal.join(core->clocks[each]);
        signal.own[each] = core->issued[each];
    }
    return signal;
}

Tick record_meeting(const Clock& after, const char* name, Site site) {
    Record record{name, site, 0, 0, core->index, PIPE_ALL, {}};
    std::copy(after.own.begin(), after.own.end(), record.after);
    record.after[PIPE_ALL] = after.meeting;
    return add_record(record);
}

void require_order(Tick tick, const Site* earlier_site, bool earlier_writes, bool writes, const char* memory) {
    const Current& now = launch->current;
    if (!tick || tick == now.tick) return;
    const Record& earlier = launch->records[tick];
    const auto pipe = static_cast<pipe_t>(earlier.pipe);
    if (latest_known(core->clocks[now.pipe], earlier) >= tick || latest_known(core->clocks[PIPE_S], earlier) >= tick) {
        return;
    }
    const bool is_own = earlier.core == core->index;
    if (is_own && pipe == now.pipe && keeps_its_own_order(pipe)) return;
    if (is_own && pipe == PIPE_V && now.pipe == PIPE_V && (writes || has_waited_since(tick))) return;
    if (is_own && pipe == PIPE_S && !earlier_writes) return;  // the scalar unit had its value before it went on
    if (is_own && (pipe == PIPE_S || now.pipe == PIPE_S) && launch->setup.kernel->auto_sync) {
        return add_automatic_flag(pipe, tick);
    }
    if (!core->reported.insert({now.site.line, earlier.site.line}).second) return;

    const std::string clash =
        text("%s on PIPE_%s %s %s that %s on PIPE_%s at %s %s", now.name, pipe_name(now.pipe),
             writes ? "writes" : "reads", memory, earlier.name, pipe_name(pipe),
             describe(earlier_site ? *earlier_site : earlier.site).c_str(), earlier_writes ? "writes" : "reads");
    if (!is_own) {
        return report("race", now.site, "give each core bytes of its own, use an atomic mode, or put SyncAll between",
                      "%s on %s, with no order between the cores", clash.c_str(),
                      describe(launch->cores[earlier.core]).c_str());
    }
    const std::string fix = pipe == now.pipe
                                ? text("put PipeBarrier<PIPE_%s>() between them", pipe_name(pipe))
                                : text(
                                      "put SetFlag and WaitFlag of HardEvent::%s_%s between them, or pass the tensor "
                                      "through a queue",
                                      pipe_name(pipe), pipe_name(now.pipe));
    report("pipe-order", now.site, fix.c_str(), "%s, with no flag or barrier between them", clash.c_str());
}

void set_pipe_flag(pipe_t from, pipe_t to, int id, Site site) {
    PipeFlag& flag = flag_of(from, to, id, "SetFlag", site);
    if (flag.is_set) {
        report("pipe-order", site, "wait for the flag before setting it again, or use another event id",
               "SetFlag sets %s_%s with id %d, which is still set from %s", pipe_name(from), pipe_name(to), id,
               describe(flag.site).c_str());
    }
    flag.is_set = true;
    flag.site = site;
    flag.signal = signal_from(from);
}

void wait_pipe_flag(pipe_t from, pipe_t to, int id, Site site) {
    PipeFlag& flag = flag_of(from, to, id, "WaitFlag", site);
    if (!flag.is_set) {
        stop("deadlock", site, "call SetFlag first, with the same event and id",
             "WaitFlag for %s_%s with id %d never ends: the flag is not set", pipe_name(from), pipe_name(to), id);
    }
    flag.is_set = false;
    core->is_in_scalar_run = false;
    core->clocks[to].join(flag.signal);
}

// A flag outlives its kernel, and would let a later kernel's wait pass too early.
void require_flags_awaited() {
    for (const auto& [key, flag] : core->flags) {
        if (!flag.is_set) continue;
        report("pipe-order", flag.site, "give each SetFlag its WaitFlag", "it ends with the flag %s_%s still set",
               pipe_name(key / FLAG_IDS / PIPES), pipe_name(key / FLAG_IDS % PIPES));
    }
}

void barrier(pipe_t pipe, Site site) {
    if (pipe == PIPE_S) {
        stop("bad-instruction", site, "remove it; the scalar unit keeps its own order",
             "a barrier on PIPE_S is a fault");
    }
    core->clocks[pipe == PIPE_ALL ? PIPE_S : pipe].join(signal_from(pipe));
}

// Every later instruction then comes after them.
void end_scalar_accesses() { core->clocks[PIPE_S].join(signal_from(PIPE_S)); }

int free_flag_id(pipe_t from, pipe_t to, bool keep, Site site) {
    for (int id = 0; id < FLAG_IDS; ++id) {
        PipeFlag& flag = flag_of(from, to, id, "AllocEventID", site);
        if (flag.is_reserved) continue;
        flag.is_reserved = keep;
        return id;
    }
    stop("bad-instruction", site, "call ReleaseEventID for ids that are no longer needed",
         "all %d event ids of %s_%s are taken", FLAG_IDS, pipe_name(from), pipe_name(to));
}

void release_flag_id(pipe_t from, pipe_t to, int id, Site site) {
    flag_of(from, to, id, "ReleaseEventID", site).is_reserved = false;
}

}  // namespace ascend_sim
