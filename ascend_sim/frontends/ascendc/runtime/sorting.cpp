// Sorting and merging. Equal scores keep their order, and NaN comes first.
#include "vector.h"

namespace ascend_sim {
namespace {

constexpr uint32_t ITEMS_IN_A_REPEAT = 32, INDEX_AT = 4, MERGED_LISTS = 4;
constexpr int64_t MAX_LIST_LENGTH = 4095;

struct Item {
    uint8_t bytes[SORTED_ITEM_BYTES] = {};
    Mark marks[SORTED_ITEM_BYTES];
    double score = 0;
};

bool comes_before(const Item& a, const Item& b) { return b.score == b.score && !(a.score <= b.score); }

Item read_item(LocalAddress items, uint64_t position, Types type) {
    Item item;
    read_bytes(items, position * SORTED_ITEM_BYTES, SORTED_ITEM_BYTES, item.bytes, item.marks);
    item.score = decode(item.bytes, type);
    return item;
}

void write_items(LocalAddress target, uint64_t position, const std::vector<Item>& items) {
    for (const Item& item : items)
        write_bytes(target, position++ * SORTED_ITEM_BYTES, SORTED_ITEM_BYTES, item.bytes, item.marks);
}

void issue_sorting(const char* name, const Operand& dst, int64_t repeat_count, uint64_t items, Site site) {
    require_type(name, dst.type, types::F16 | types::F32, types::F16 | types::F32, site);
    require_range(site, name, "repeatTimes", repeat_count, 0, MAX_REPEATS);
    issue(PIPE_V, name, items * SORTED_ITEM_BYTES, items / 2, site);
    require_aligned(dst.address, "dst");
}

}  // namespace

void sort_items(const char* name, const Operand& dst, const Operand& scores, LocalAddress indices, int64_t repeat_count,
                bool merges, Site site) {
    issue_sorting(name, dst, repeat_count, repeat_count * ITEMS_IN_A_REPEAT, site);
    require_aligned(scores.address, "the scores");
    require_aligned(indices, "the indices");
    std::vector<Item> items(repeat_count * ITEMS_IN_A_REPEAT);
    for (size_t i = 0; i < items.size(); ++i) {
        Item& item = items[i];
        memset(item.marks, DEFINED, SORTED_ITEM_BYTES);
        read_bytes(scores.address, i * scores.element_bytes, scores.element_bytes, item.bytes, item.marks,
                   "the scores");
        read_bytes(indices, i * sizeof(uint32_t), sizeof(uint32_t), item.bytes + INDEX_AT, item.marks + INDEX_AT,
                   "the indices");
        item.score = decode(item.bytes, scores.type);
    }
    const size_t run = merges ? items.size() : ITEMS_IN_A_REPEAT;
    for (auto start = items.begin(); start != items.end(); start += run)
        std::stable_sort(start, start + run, comes_before);
    write_items(dst.address, 0, items);
    if (merges) barrier(PIPE_V);
}

void merge_items(const Operand& dst, const LocalAddress lists[4], const AscendC::MrgSort4Info& params, Site site) {
    if (params.validBit != 0b11 && params.validBit != 0b111 && params.validBit != 0b1111) {
        stop("bad-instruction", site, "merge the first two, three or four lists",
             "validBit of MrgSort is %u, and not 3, 7 or 15", params.validBit);
    }
    const int used = __builtin_popcount(params.validBit);
    const uint16_t* lengths = params.elementLengths;
    uint64_t total = 0;
    for (int list = 0; list < used; ++list) {
        require_range(site, "MrgSort", "a list's length", lengths[list], 0, MAX_LIST_LENGTH);
        total += lengths[list];
    }
    issue_sorting("MrgSort", dst, params.repeatTimes, total * params.repeatTimes, site);
    auto& taken = core->merged_counts;
    for (uint64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
        std::vector<Item> merged, sources[MERGED_LISTS];
        for (int list = 0; list < used; ++list) {
            require_aligned(lists[list], "src", SORTED_ITEM_BYTES);
            for (uint32_t i = 0; i < lengths[list]; ++i)
                sources[list].push_back(read_item(lists[list], repeat * total + i, dst.type));
        }
        taken = {};
        while (merged.size() < total) {
            int best = -1;
            for (int list = 0; list < used; ++list) {
                if (taken[list] == lengths[list]) continue;
                if (best < 0 || comes_before(sources[list][taken[list]], sources[best][taken[best]])) best = list;
            }
            merged.push_back(sources[best][taken[best]++]);
            if (params.ifExhaustedSuspension && taken[best] == lengths[best]) break;
        }
        write_items(dst.address, repeat * total, merged);
    }
}

void extract_items(const Operand& scores, LocalAddress indices, LocalAddress items, int64_t repeat_count, Site site) {
    issue_sorting("Extract", scores, repeat_count, repeat_count * ITEMS_IN_A_REPEAT, site);
    require_aligned(indices, "dstIndex");
    require_aligned(items, "src");
    for (int64_t i = 0; i < repeat_count * ITEMS_IN_A_REPEAT; ++i) {
        const Item item = read_item(items, i, scores.type);
        write_bytes(scores.address, i * scores.element_bytes, scores.element_bytes, item.bytes, item.marks);
        write_bytes(indices, i * sizeof(uint32_t), sizeof(uint32_t), item.bytes + INDEX_AT, item.marks + INDEX_AT);
    }
    barrier(PIPE_V);
}

const uint16_t* merged_counts() { return core->merged_counts.data(); }

}  // namespace ascend_sim
