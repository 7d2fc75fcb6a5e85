// Global memory. For the time of a launch, a copy of each allocation in use is mapped at its device address.
//
// So a kernel can follow any pointer, and the host cannot. Python takes the written bytes back at the end.
#include <sys/mman.h>

#include "state.h"

namespace ascend_sim {
namespace {

constexpr uint64_t MAPPING_BYTES = 64 << 10;
// A copy of whole blocks may read this far past the end. The bytes there count as never written.
constexpr uint64_t READ_SLACK = BLOCK_BYTES - 1;

using Stretches = std::map<uint64_t, Stretch>;

bool map_pages(Launch& target, uint64_t address, uint64_t bytes) {
    uint64_t low = address / MAPPING_BYTES * MAPPING_BYTES, high = round_up(address + bytes, MAPPING_BYTES);
    for (const auto& [start, end] : target.mappings) {  // only the first and last page can be a neighbour's too
        if (start <= low && low < end) low = end;
        if (start < high && high <= end) high = start;
    }
    if (low >= high) return true;
    void* wanted = reinterpret_cast<void*>(low);
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE;
    if (mmap(wanted, high - low, PROT_READ | PROT_WRITE, flags, -1, 0) != wanted) return false;
    target.mappings.emplace_back(low, high);
    return true;
}

Allocation* known_allocation(uint64_t address) {
    auto after = launch->allocations.upper_bound(address);
    if (after == launch->allocations.begin()) return nullptr;
    Allocation& candidate = std::prev(after)->second;
    return address <= candidate.address + candidate.bytes ? &candidate : nullptr;
}

Allocation* find_allocation(const uint8_t* pointer) {
    const auto address = reinterpret_cast<uint64_t>(pointer);
    if (Allocation* found = known_allocation(address)) return found;
    launch->progress.wanted_address = address;
    give_way(Pause::NEEDS_MEMORY);
    return known_allocation(address);
}

// The stretch that starts at this offset.
Stretches::iterator split_at(Stretches& stretches, uint64_t offset) {
    auto holder = std::prev(stretches.upper_bound(offset));
    if (holder->first == offset) return holder;
    if (holder->second.end <= offset) return stretches.end();
    auto rest = stretches.emplace_hint(std::next(holder), offset, holder->second);
    holder->second.end = offset;
    return rest;
}

// Calls visit(stretch, position in the access, bytes) for the part of the access that lies in the allocation.
template <typename Visit>
void for_each_stretch(Allocation& allocation, const uint8_t* data, uint64_t bytes, Visit visit) {
    const uint64_t start = reinterpret_cast<uint64_t>(data) - allocation.address;
    const uint64_t end = std::min(start + bytes, allocation.bytes);
    if (start >= end) return;
    const auto last = split_at(allocation.stretches, end);
    for (auto each = split_at(allocation.stretches, start); each != last; ++each) {
        visit(each->second, each->first - start, each->second.end - each->first);
    }
}

void require_after(const GlobalAccess& earlier, bool earlier_writes, bool writes, const Allocation& allocation) {
    require_order(earlier.tick, &earlier.site, earlier_writes, writes, allocation.bytes_of.c_str());
}

void note_read(Stretch& stretch, const Allocation& allocation) {
    const Current& now = launch->current;
    require_after(stretch.write, true, false, allocation);
    const Record& latest = launch->records[stretch.reads[0].tick];
    if (latest.core != core->index || latest.pipe != now.pipe) stretch.reads[1] = stretch.reads[0];
    stretch.reads[0] = {now.tick, false, now.site};
}

// One core may write the same values again. So may two, where a tail steps back by less than a block to be whole.
bool repeats_harmlessly(const Stretch& stretch, const uint8_t* stored, const uint8_t* values, uint64_t bytes) {
    const bool is_own = launch->records[stretch.write.tick].core == core->index;
    return stretch.write.tick && (is_own || bytes < BLOCK_BYTES) && memcmp(stored, values, bytes) == 0;
}

// Two writes need no order if both are atomic, or if the second changes nothing.
void note_write(Stretch& stretch, const Allocation& allocation, bool is_atomic, bool changes_nothing) {
    const bool commutes = stretch.write.is_atomic ? is_atomic : changes_nothing;
    if (!commutes) require_after(stretch.write, true, true, allocation);
    for (const GlobalAccess& read : stretch.reads) require_after(read, false, true, allocation);
    stretch.write = {launch->current.tick, is_atomic, launch->current.site};
}

}  // namespace

bool add_allocation(Launch& target, const Loan& loan) {
    if (target.allocations.count(loan.address)) return true;
    if (!map_pages(target, loan.address, loan.bytes + 2 * BLOCK_BYTES)) return false;
    if (loan.written_count || !loan.is_scratch) memcpy(reinterpret_cast<void*>(loan.address), loan.values, loan.bytes);
    Allocation added{loan.address, loan.bytes, loan.is_scratch != 0, std::string("bytes of ") + loan.name};
    added.stretches.emplace(0, Stretch{loan.bytes, NEVER_WRITTEN});
    for (uint64_t run = 0; run < loan.written_count; ++run) {
        split_at(added.stretches, loan.written[2 * run + 1]);
        split_at(added.stretches, loan.written[2 * run])->second.mark = DEFINED;
    }
    target.allocations.emplace(loan.address, std::move(added));
    return true;
}

void unmap_allocations(Launch& source) {
    for (const auto& [start, end] : source.mappings) munmap(reinterpret_cast<void*>(start), end - start);
}

void list_spans(Launch& source) {
    auto& spans = source.spans;
    spans.clear();
    for (const auto& [address, allocation] : source.allocations) {
        for (const auto& [start, stretch] : allocation.stretches) {
            if (!stretch.write.tick && !stretch.reads[0].tick) continue;
            const uint64_t use = !stretch.write.tick       ? Span::READ
                                 : stretch.mark == DEFINED ? Span::WRITTEN
                                                           : Span::WRITTEN_UNDEFINED;
            if (!spans.empty() && spans.back().allocation == address && spans.back().end == start &&
                spans.back().use == use) {
                spans.back().end = stretch.end;
            } else {
                spans.push_back({address, start, stretch.end, use});
            }
        }
    }
}

Allocation& checked_global(GlobalAddress address, uint64_t offset, uint64_t bytes, bool writes) {
    const uint8_t* data = address.data + offset;
    Allocation* allocation = find_allocation(address.origin);
    if (!allocation) allocation = find_allocation(data);
    const Current& now = launch->current;
    const char* verb = writes ? "writes" : "reads";
    if (!allocation) {
        stop("out-of-bounds", now.site, "pass live memory from aclrtMalloc, and keep offsets inside it",
             "%s %s %lu bytes at %p, which is in no live allocation of global memory", now.name, verb, bytes, data);
    }
    const uint64_t start = reinterpret_cast<uint64_t>(data) - allocation->address;
    const uint64_t size = launch->setup.pads_allocations ? round_up(allocation->bytes, BLOCK_BYTES) : allocation->bytes;
    const uint64_t limit = size + (writes || now.pipe == PIPE_S ? 0 : READ_SLACK);
    if (start <= limit && bytes <= limit - start) return *allocation;
    const bool is_in_last_block = start < allocation->bytes && bytes < allocation->bytes + BLOCK_BYTES - start;
    (is_in_last_block ? report : stop)("out-of-bounds", now.site,
                                       "correct the count or the offset; DataCopyPad copies a tail of any length",
                                       "%s %s global memory out of bounds: [%ld, %ld) in the %s", now.name, verb, start,
                                       start + bytes, allocation->bytes_of.c_str());
    return *allocation;
}

void read_global(GlobalAddress address, uint64_t offset, uint64_t bytes, uint8_t* values, Mark* marks) {
    Allocation& allocation = checked_global(address, offset, bytes, false);
    memcpy(values, address.data + offset, bytes);
    memset(marks, NEVER_WRITTEN, bytes);
    for_each_stretch(allocation, address.data + offset, bytes, [&](Stretch& stretch, uint64_t at, uint64_t size) {
        note_read(stretch, allocation);
        memset(marks + at, derived_mark(&stretch.mark, 1), size);
    });
}

void write_global(GlobalAddress address, uint64_t offset, uint64_t bytes, const uint8_t* values, const Mark* marks) {
    Allocation& allocation = checked_global(address, offset, bytes, true);
    uint8_t* target = address.data + offset;
    const uint64_t start = reinterpret_cast<uint64_t>(target) - allocation.address;
    bytes = start < allocation.bytes ? std::min(bytes, allocation.bytes - start) : 0;  // the rest is padding
    const bool is_atomic = core->atomic != Atomic::NONE;
    // DataCopy cannot store less than a block. What follows a short result stays unwritten, unless it destroys a value.
    const bool is_padded_block =
        bytes <= BLOCK_BYTES && !is_atomic && marks && marks[0] == DEFINED && !strcmp(launch->current.name, "DataCopy");
    for (uint64_t done = 0, size; done < bytes; done += size) {  // in runs of equal marks
        const Mark mark = marks ? marks[done] : DEFINED;
        size = bytes - done;
        if (marks && lowest_mark(marks + done, size) != DEFINED) {
            size = std::find_if(marks + done, marks + bytes, [&](Mark each) { return each != mark; }) - (marks + done);
        }
        for_each_stretch(allocation, target + done, size, [&](Stretch& stretch, uint64_t at, uint64_t length) {
            const bool is_padding = is_padded_block && stretch.mark != DEFINED;
            if (mark != DEFINED && !allocation.is_scratch && !is_padding) report_unwritten(mark, "stores");
            const bool repeats = repeats_harmlessly(stretch, target + done + at, values + done + at, length);
            note_write(stretch, allocation, is_atomic, repeats && !is_atomic);
            if (is_atomic && stretch.mark != DEFINED && !allocation.is_scratch)
                report_unwritten(stretch.mark, "updates");
            stretch.mark = is_atomic ? std::min(stretch.mark, mark) : mark;
        });
    }
    if (is_atomic) {
        combine_atomically(target, values, bytes);
    } else {
        memcpy(target, values, bytes);
    }
}

void watch_global(GlobalAddress address, uint32_t bytes, bool writes, const char* name, Site site) {
    issue_scalar(name, writes, site);
    Allocation& allocation = checked_global(address, 0, bytes, writes);
    Mark highest = NEVER_WRITTEN;
    for_each_stretch(allocation, address.data, bytes, [&](Stretch& stretch, uint64_t, uint64_t) {
        if (writes) {
            note_write(stretch, allocation, false, false);
            stretch.mark = DEFINED;
        } else {
            note_read(stretch, allocation);
        }
        highest = std::max(highest, stretch.mark);  // a structure may have unwritten padding
    });
    if (highest != DEFINED) report_unwritten(highest, "reads");
}

void declare_atomic(GlobalAddress address, uint64_t bytes) {
    Allocation& allocation = checked_global(address, 0, bytes, true);
    for_each_stretch(allocation, address.data, bytes, [&](Stretch& stretch, uint64_t, uint64_t) {
        note_write(stretch, allocation, true, false);
        if (stretch.mark != DEFINED) report_unwritten(stretch.mark, "updates");
    });
}

void read_tiling(const void* source, void* target, uint64_t bytes, Site site) {
    auto* data = static_cast<uint8_t*>(const_cast<void*>(source));
    issue_scalar("GET_TILING_DATA", false, site);
    const Allocation& allocation = checked_global({data, data}, 0, 1, false);
    memset(target, 0, bytes);
    memcpy(target, data, std::min(bytes, allocation.address + allocation.bytes - reinterpret_cast<uint64_t>(data)));
}

void load_scalar(GlobalAddress address, void* value, uint32_t bytes, Site site) {
    watch_global(address, bytes, false, "GetValue", site);
    memcpy(value, address.data, bytes);
}

void store_scalar(GlobalAddress address, const void* value, uint32_t bytes, Site site) {
    watch_global(address, bytes, true, "SetValue", site);
    memcpy(address.data, value, bytes);
}

}  // namespace ascend_sim
