// Flags between cores, and SyncAll, which is made of them.
#include "state.h"

namespace ascend_sim {
namespace {

// The first three are the vendor's numbers.
enum CrossCoreMode { SAME_KIND, VECTORS_OF_BLOCK, CUBE_AND_VECTORS, EVERY_CORE };
constexpr int SYNC_ALL_ID = -1;

bool is_cube(const Core& which) { return which.identity.core_type == AscendC::AIC; }

struct Group {
    std::vector<Core*> senders, receivers;
    size_t expected = 0;  // senders, with those that have not started
};

// With `first_cores`, only that many of the group take part.
Group group_of(int mode, size_t first_cores) {
    const Setup& setup = launch->setup;
    const uint32_t of_my_kind = is_cube(*core) ? setup.cubes : setup.vectors;
    Group group;
    group.expected = mode == EVERY_CORE ? launch->core_count() : of_my_kind * (mode == SAME_KIND ? setup.blocks : 1);
    for (Core& other : launch->cores) {
        const bool is_near = mode == SAME_KIND || mode == EVERY_CORE || other.identity.block == core->identity.block;
        const bool is_alike = mode == EVERY_CORE || is_cube(other) == is_cube(*core);
        if (is_near && is_alike) group.senders.push_back(&other);
        if (is_near && is_alike != (mode == CUBE_AND_VECTORS)) group.receivers.push_back(&other);
    }
    if (first_cores) {
        group.expected = first_cores;
        group.senders.resize(std::min(first_cores, group.senders.size()));
        group.receivers = group.senders;
    }
    return group;
}

// A clock as other cores see it. Its meeting is a record that ends when the signal is sent.
Clock signal_to_others(pipe_t pipe, const char* name, Site site) {
    Clock signal = signal_from(pipe);
    signal.own[PIPE_S] = core->issued[PIPE_S];
    signal.meeting = record_meeting(signal, name, site);
    signal.others.resize(std::max(signal.others.size(), size_t{core->index + 1} * PIPES));
    std::copy(signal.own.begin(), signal.own.end(), signal.others.begin() + core->index * PIPES);
    signal.own = {};
    return signal;
}

void send(int mode, pipe_t pipe, int id, const char* name, Site site, size_t first_cores = 0) {
    core->sent[{mode, id}].push_back(signal_to_others(pipe, name, site));
    const Group group = group_of(mode, first_cores);
    const auto has_sent = [&](Core* sender) { return !sender->sent[{mode, id}].empty(); };
    if (size_t(std::count_if(group.senders.begin(), group.senders.end(), has_sent)) < group.expected) return;

    Clock all;
    for (Core* sender : group.senders) {
        Signals& signals = sender->sent[{mode, id}];
        Clock both;  // a record that waits for this sender, and for those before it
        both.own[0] = all.meeting;
        both.meeting = signals.front().meeting;
        all.join(signals.front());
        all.meeting = record_meeting(both, name, site);
        signals.pop_front();
    }
    for (Core* receiver : group.receivers) receiver->received[id].push_back(all);
}

void receive(pipe_t pipe, Signals& signals, const char* name, Site site) {
    wait_until([&signals] { return !signals.empty(); }, name, site);
    Clock& clock = core->clocks[pipe];
    Clock both;
    both.own[0] = clock.meeting;
    both.meeting = signals.front().meeting;
    clock.join(signals.front());
    clock.meeting = record_meeting(both, name, site);
    signals.pop_front();
}

}  // namespace

void set_block_flag(int block, int id, Site site) {
    barrier(PIPE_ALL);
    launch->block_flags[{block, id}].push_back(signal_to_others(PIPE_ALL, "IBSet", site));
}

void wait_block_flag(int block, int id, Site site) {
    barrier(PIPE_ALL);
    receive(PIPE_S, launch->block_flags[{block, id}], "IBWait", site);
}

void set_cross_core_flag(int mode, pipe_t pipe, int id, Site site) {
    if (mode > CUBE_AND_VECTORS) not_modelled(site, "this mode of CrossCoreSetFlag");
    require_range(site, "CrossCoreSetFlag", "flagId", id, 0, CROSS_CORE_FLAG_IDS - 1);
    if (mode == CUBE_AND_VECTORS && !launch->setup.cubes) declare_cores(1, 2);
    send(mode, pipe, id, "CrossCoreSetFlag", site);
}

void wait_cross_core_flag(pipe_t pipe, int id, Site site) {
    require_range(site, "CrossCoreWaitFlag", "flagId", id, 0, CROSS_CORE_FLAG_IDS - 1);
    receive(pipe, core->received[id], "CrossCoreWaitFlag", site);
}

void sync_all(bool vector_cores_only, Site site, int32_t first_cores) {
    barrier(PIPE_ALL);
    if (vector_cores_only && is_cube(*core)) return;
    send(vector_cores_only ? SAME_KIND : EVERY_CORE, PIPE_ALL, SYNC_ALL_ID, "SyncAll", site, first_cores);
    receive(PIPE_S, core->received[SYNC_ALL_ID], "SyncAll", site);
}

}  // namespace ascend_sim
