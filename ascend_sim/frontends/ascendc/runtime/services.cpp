// What Python calls.
#include "state.h"

namespace ascend_sim {
namespace {

Launch* begin_launch(const Setup* setup) {
    auto* created = new Launch;
    created->setup = *setup;
    for (int memory = 0; memory < MEMORIES; ++memory) {
        created->memory_starts[memory + 1] = created->memory_starts[memory] + setup->memory_bytes[memory];
    }
    created->records.push_back({"start", Site("", 0), 0, 0, 0, PIPE_ALL, {}});
    created->origins.emplace_back();
    return created;
}

Pause resume_launch(Launch* resumed) {
    launch = resumed;
    run_guarded();
    core = nullptr;
    launch = nullptr;
    is_computing = false;
    return resumed->pause;
}

bool lend_allocation(Launch* borrower, const Loan* loan) { return add_allocation(*borrower, *loan); }

const Progress* progress_of(Launch* source) {
    Progress& progress = source->progress;
    if (source->pause != Pause::ENDED && source->pause != Pause::STOPPED) return &progress;
    fflush(stdout);
    list_spans(*source);
    source->finding_texts.clear();
    for (const auto& finding : source->findings) {
        for (const auto& part : finding) source->finding_texts.push_back(part.c_str());
    }
    progress.records = source->records.data();
    progress.record_count = source->records.size();
    progress.spans = source->spans.data();
    progress.span_count = source->spans.size();
    progress.findings = source->finding_texts.data();
    progress.finding_count = source->findings.size();
    return &progress;
}

void end_launch(Launch* ended) {
    unmap_allocations(*ended);
    delete ended;
}

}  // namespace

const Services services{begin_launch, resume_launch, lend_allocation, progress_of, end_launch};

int prefer_soc(const char* name) { return setenv("ASCEND_SIM_SOC", name, 0); }

}  // namespace ascend_sim
