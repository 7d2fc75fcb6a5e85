// Sorting, in descending order. A sorted item takes 8 bytes: its score, and then its index in the last four.
#pragma once

#include "vector.h"

namespace AscendC {

struct MrgSort4Info {
    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t lengths[4], bool stops, uint16_t valid, uint16_t count)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
          ifExhaustedSuspension(stops),
          validBit(valid),
          repeatTimes(static_cast<uint8_t>(count)) {}
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint8_t repeatTimes = 1;
};

template <typename T>
struct MrgSortSrcList {
    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
        : src1(a), src2(b), src3(c), src4(d) {}
    LocalTensor<T> src1, src2, src3, src4;
};

}  // namespace AscendC

namespace ascend_sim {
constexpr uint32_t SORTED_ITEM_BYTES = 8;
// Each repeat has 32 items. Unless `merges`, each is sorted by itself.
void sort_items(const char* name, const Operand& dst, const Operand& scores, LocalAddress indices, int64_t repeat_count,
                bool merges, Site site);
void merge_items(const Operand& dst, const LocalAddress lists[4], const AscendC::MrgSort4Info& params, Site site);
void extract_items(const Operand& scores, LocalAddress indices, LocalAddress items, int64_t repeat_count, Site site);
// How many items the latest merge took from each list.
const uint16_t* merged_counts();
}  // namespace ascend_sim

namespace AscendC {

template <typename T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<uint32_t>& src1,
            int32_t repeatTimes, Site site = Site()) {
    using namespace ascend_sim;
    sort_items("Sort32", strided(dst), strided(src0), src1.address, repeatTimes, false, site);
}
template <typename T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& concat, const LocalTensor<uint32_t>& index,
          const LocalTensor<T>&, int32_t repeatTimes, Site site = Site()) {
    using namespace ascend_sim;
    sort_items("Sort", strided(dst), strided(concat), index.address, repeatTimes, isFullSort, site);
}
// These chips sort the scores where they are.
template <typename T>
void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t) {
    concat = src;
}
template <typename T>
void Extract(const LocalTensor<T>& dstValue, const LocalTensor<uint32_t>& dstIndex, const LocalTensor<T>& sorted,
             int32_t repeatTimes, Site site = Site()) {
    ascend_sim::extract_items(ascend_sim::strided(dstValue), dstIndex.address, sorted.address, repeatTimes, site);
}

template <typename T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params, Site site = Site()) {
    const ascend_sim::LocalAddress lists[] = {src.src1.address, src.src2.address, src.src3.address, src.src4.address};
    ascend_sim::merge_items(ascend_sim::strided(dst), lists, params, site);
}
template <typename T, bool isExhaustedSuspension = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const uint16_t lengths[4], uint32_t sortedNum[4],
             uint16_t validBit, int32_t repeatTimes, Site site = Site()) {
    MrgSort(dst, src, {lengths, isExhaustedSuspension, validBit, static_cast<uint16_t>(repeatTimes)}, site);
    for (int list = 0; isExhaustedSuspension && list < 4; ++list) sortedNum[list] = ascend_sim::merged_counts()[list];
}
inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth) {
    const uint16_t* counts = ascend_sim::merged_counts();
    first = counts[0], second = counts[1], third = counts[2], fourth = counts[3];
}

template <typename T>
uint32_t GetSortLen(uint32_t count) {
    return count * ascend_sim::SORTED_ITEM_BYTES / sizeof(T);
}
template <typename T>
uint32_t GetSortOffset(uint32_t offset) {
    return GetSortLen<T>(offset);
}

}  // namespace AscendC
