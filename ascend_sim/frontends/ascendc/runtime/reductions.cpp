// Reductions. Within a repeat the chip adds neighbours in a tree, and rounds each sum to the tensor's type.
#include "vector.h"

namespace ascend_sim {
namespace {

constexpr uint32_t REDUCTION_CYCLES = 7;
constexpr int64_t MAX_TENSOR_REPEATS = 1 << 16;

// A partial result. It is absent where the mask selects nothing.
struct Partial {
    Number number;
    uint32_t index = 0;
    bool is_present = false;
};

// Of equal values the first wins, and NaN wins over numbers.
Partial join(ReduceType kind, Types type, const Partial& a, const Partial& b) {
    if (!a.is_present || !b.is_present) return a.is_present ? a : b;
    const double x = a.number.value, y = b.number.value;
    Partial joined = x == x && (y != y || (kind == ReduceType::MAX ? y > x : y < x)) ? b : a;
    if (kind == ReduceType::SUM) joined.number.value = rounded_to(type, x + y);
    joined.number.mark = std::min(a.number.mark, b.number.mark);
    return joined;
}

// Leaves one result for each `width` neighbours at the front.
void join_in_tree(ReduceType kind, Types type, std::vector<Partial>& partials, size_t width) {
    for (; width > 1 && partials.size() > 1; width /= 2) {
        partials.resize(round_up(partials.size(), 2));
        for (size_t i = 0; 2 * i < partials.size(); ++i)
            partials[i] = join(kind, type, partials[2 * i], partials[2 * i + 1]);
        partials.resize(partials.size() / 2);
    }
}

std::vector<Partial> reduce_repeat(ReduceType kind, const Walk& walk, const Operand& src, uint64_t repeat,
                                   uint32_t width) {
    Register values;
    walk.read(src, repeat, values, "src");
    std::vector<Partial> partials(walk.lanes);
    walk.for_each_run(repeat, [&](uint32_t start, uint32_t count) {
        for (uint32_t lane = start; lane < start + count; ++lane)
            partials[lane] = {number_in(values, lane, src), lane, true};
    });
    join_in_tree(kind, src.type, partials, width);
    return partials;
}

// An index is stored as the bits of an unsigned integer.
void write_index(const Operand& dst, uint64_t position, const Partial& result, uint32_t size) {
    write_numbers({dst.address, size == 2 ? types::U16 : types::U32, size}, position,
                  {{double(result.index), result.number.mark}});
}

void keep_in_register(ReduceType kind, Types type, const Partial& result) {
    auto& kept = kind == ReduceType::SUM ? core->sum : core->extreme;
    kept = {0, result.index, result.number.mark};
    encode_into(reinterpret_cast<uint8_t*>(&kept.bits), type, result.number.value);
}

uint64_t read_register(const ReductionRegister& kept, bool wants_index, const char* name, Site site) {
    core->clocks[PIPE_S].join(signal_from(PIPE_V));
    issue_scalar(name, false, site);
    if (kept.mark != DEFINED) report_unwritten(kept.mark, "reads");
    return wants_index ? kept.index : kept.bits;
}

void require_reducible(const char* name, Types type, Site site) {
    require_type(name, type, types::F16 | types::F32, HALF_WORDS_AND_WORDS, site);
}

}  // namespace

void reduce_units(const char* name, ReduceType kind, ReducedUnit unit, const Operand& dst, const Operand& src,
                  Extent extent, ReduceOrder order, Site site) {
    require_reducible(name, src.type, site);
    const uint32_t size = src.element_bytes;
    const Walk walk(name, extent, size, site, unit == ReducedUnit::REPEAT ? REDUCTION_CYCLES : 1);
    const uint32_t width = unit == ReducedUnit::PAIR ? 2 : unit == ReducedUnit::BLOCK ? BLOCK_BYTES / size : walk.lanes;
    if (kind == ReduceType::SUM || unit != ReducedUnit::REPEAT) order = ReduceOrder::ORDER_ONLY_VALUE;
    const bool has_both = order == ReduceOrder::ORDER_VALUE_INDEX || order == ReduceOrder::ORDER_INDEX_VALUE;
    require_aligned(dst.address, "dst", std::min(BLOCK_BYTES, walk.lanes / width * size * (1 + has_both)));
    Partial overall;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        const std::vector<Partial> results = reduce_repeat(kind, walk, src, repeat, width);
        for (size_t each = 0; each < results.size(); ++each) {
            Partial result = results[each];
            if (!result.is_present) continue;
            const uint64_t position = repeat * dst.strides.repeat * results.size() + each;
            if (has_both) {
                const bool index_leads = order == ReduceOrder::ORDER_INDEX_VALUE;
                write_numbers(dst, 2 * position + index_leads, {result.number});
                write_index(dst, 2 * position + !index_leads, result, size);
            } else if (order == ReduceOrder::ORDER_ONLY_INDEX) {
                write_index(dst, position, result, sizeof(uint32_t));
            } else {
                write_numbers(dst, position, {result.number});
            }
            result.index += repeat * walk.lanes;
            overall = join(kind, src.type, overall, result);
        }
    }
    if (unit == ReducedUnit::REPEAT) keep_in_register(kind, src.type, overall);
}

void reduce_tensor(const char* name, ReduceType kind, const Operand& dst, const Operand& src, LocalAddress scratch,
                   Extent extent, bool with_index, Site site) {
    require_reducible(name, src.type, site);
    const uint32_t size = src.element_bytes;
    const Walk walk(name, extent, size, site, REDUCTION_CYCLES, MAX_TENSOR_REPEATS);
    require_aligned(dst.address, "dst", size);
    std::vector<Partial> partials;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        partials.push_back(reduce_repeat(kind, walk, src, repeat, walk.lanes)[0]);
        partials.back().index += repeat * src.strides.repeat * BLOCK_BYTES / size;
    }
    if (partials.empty()) return;
    if (kind == ReduceType::SUM && extent.is_count && is_dav_2201()) {  // it adds the repeats in turn, in a register
        for (size_t each = 1; each < partials.size(); ++each)
            partials[0] = join(kind, src.type, partials[0], partials[each]);
    } else {
        const uint64_t bytes = partials.size() * size * (kind == ReduceType::SUM ? 1 : 2);
        if (is_dav_2201() && !with_index)
            memset(write_local(scratch, 0, bytes, "the work tensor"), NEVER_WRITTEN, bytes);
        join_in_tree(kind, src.type, partials, SIZE_MAX);
    }
    write_numbers(dst, 0, {partials[0].number});
    if (with_index) write_index(dst, 1, partials[0], size);
    keep_in_register(kind, src.type, partials[0]);
    // The vendor's code stores the result from the scalar unit, so every later instruction comes after it.
    if (is_dav_2201()) core->clocks[PIPE_S].join(signal_from(PIPE_V));
}

uint64_t latest_sum(Site site) { return read_register(core->sum, false, "GetAccVal", site); }

uint64_t latest_extreme(bool wants_index, Site site) {
    return read_register(core->extreme, wants_index, "GetReduceMaxMinCount", site);
}

}  // namespace ascend_sim
