// What the threads of a warp do together: shuffles, votes and reductions.
#pragma once

#include "threads.h"

namespace ascend_sim::simt {

struct Exchange {
    uint64_t values[warpSize];
    uint32_t active;  // a bit for each lane that took part
};
// Waits for the warp's other threads that reach the same line.
const Exchange& exchange_bits(uint64_t bits, Site site);
int32_t lane();

template <typename T>
const Exchange& exchange(T value, Site site) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    return exchange_bits(bits, site);
}
template <typename T>
T value_of(const Exchange& all, int32_t source) {
    T value;
    __builtin_memcpy(static_cast<void*>(&value), &all.values[source], sizeof value);
    return value;
}

// `source` counts within the thread's group of `width` lanes. Outside that group, a thread keeps its own value.
template <typename T>
T shuffle(T value, int64_t source, int32_t width, Site site) {
    const Exchange& all = exchange(value, site);
    const int64_t from = lane() / width * width + source;
    return source >= 0 && source < width && all.active >> from & 1 ? value_of<T>(all, from) : value;
}

inline uint32_t ballot(bool vote, Site site) {
    const Exchange& all = exchange_bits(vote, site);
    uint32_t votes = 0;
    for (int32_t each = 0; each < warpSize; ++each) votes |= (all.active >> each & all.values[each] & 1) << each;
    return votes;
}

template <typename T, typename Combine>
T fold(T value, Combine combine, Site site) {
    const Exchange& all = exchange(value, site);
    const int32_t first = __builtin_ctz(all.active);
    T result = value_of<T>(all, first);
    for (int32_t each = first + 1; each < warpSize; ++each) {
        if (all.active >> each & 1) result = static_cast<T>(combine(result, value_of<T>(all, each)));
    }
    return result;
}

}  // namespace ascend_sim::simt

#define ASCEND_SIM_SITE ascend_sim::Site site = ascend_sim::Site()
#define ASCEND_SIM_SHUFFLE(name, source)                                         \
    template <typename T>                                                        \
    T name(T value, int32_t other, int32_t width = warpSize, ASCEND_SIM_SITE) {  \
        ascend_sim::require_range(site, #name, "the width", width, 1, warpSize); \
        [[maybe_unused]] const int64_t own = ascend_sim::simt::lane() % width;   \
        return ascend_sim::simt::shuffle(value, source, width, site);            \
    }
#define ASCEND_SIM_WARP_FOLD(name, formula)                                           \
    template <typename T>                                                             \
    T name(T value, ASCEND_SIM_SITE) {                                                \
        return ascend_sim::simt::fold(value, [](T a, T b) { return formula; }, site); \
    }
#define ASCEND_SIM_WARP(shfl, up, down, butterfly, add, max, min, all, any, votes, active)                \
    ASCEND_SIM_SHUFFLE(shfl, other&(width - 1))                                                           \
    ASCEND_SIM_SHUFFLE(up, own - other)                                                                   \
    ASCEND_SIM_SHUFFLE(down, own + other)                                                                 \
    ASCEND_SIM_SHUFFLE(butterfly, own ^ other)                                                            \
    ASCEND_SIM_WARP_FOLD(add, a + b)                                                                      \
    ASCEND_SIM_WARP_FOLD(max, a < b ? b : a)                                                              \
    ASCEND_SIM_WARP_FOLD(min, b < a ? b : a)                                                              \
    inline int32_t all(int32_t vote, ASCEND_SIM_SITE) { return !ascend_sim::simt::ballot(!vote, site); }  \
    inline int32_t any(int32_t vote, ASCEND_SIM_SITE) { return !!ascend_sim::simt::ballot(vote, site); }  \
    inline uint32_t votes(int32_t vote, ASCEND_SIM_SITE) { return ascend_sim::simt::ballot(vote, site); } \
    inline uint32_t active(ASCEND_SIM_SITE) { return ascend_sim::simt::ballot(true, site); }

ASCEND_SIM_WARP(asc_shfl, asc_shfl_up, asc_shfl_down, asc_shfl_xor, asc_reduce_add, asc_reduce_max, asc_reduce_min,
                asc_all, asc_any, asc_ballot, asc_activemask)
ASCEND_SIM_SHUFFLE(__shfl, other&(width - 1))
inline int32_t laneid() { return ascend_sim::simt::lane(); }

namespace AscendC::Simt {
ASCEND_SIM_WARP(WarpShflSync, WarpShflUpSync, WarpShflDownSync, WarpShflXorSync, WarpReduceAddSync, WarpReduceMaxSync,
                WarpReduceMinSync, WarpAllSync, WarpAnySync, WarpBallotSync, WarpActiveMask)
}

#undef ASCEND_SIM_WARP
#undef ASCEND_SIM_WARP_FOLD
#undef ASCEND_SIM_SHUFFLE
#undef ASCEND_SIM_SITE
