// Reductions of pairs, blocks, repeats and whole tensors.
#pragma once

#include "vector.h"

namespace AscendC {
enum class ReduceOrder : uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };
enum class ReduceType : uint8_t { SUM, MAX, MIN };
}  // namespace AscendC

namespace ascend_sim {

using AscendC::ReduceOrder;
using AscendC::ReduceType;
enum class ReducedUnit : uint8_t { PAIR, BLOCK, REPEAT };

// The repeat stride of `dst` counts the results of one repeat, and not blocks.
void reduce_units(const char* name, ReduceType kind, ReducedUnit unit, const Operand& dst, const Operand& src,
                  Extent extent, ReduceOrder order, Site site);
void reduce_tensor(const char* name, ReduceType kind, const Operand& dst, const Operand& src, LocalAddress scratch,
                   Extent extent, bool with_index, Site site);
// The bits that the latest reduction left in the core's registers.
uint64_t latest_sum(Site site);
uint64_t latest_extreme(bool wants_index, Site site);

template <typename T>
T from_bits(uint64_t bits) {
    T value;
    __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof value);
    return value;
}

}  // namespace ascend_sim

namespace AscendC {

#define ASCEND_SIM_REDUCE_UNITS(Name, kind, unit, order)                        \
    using namespace ascend_sim;                                                 \
    reduce_units(#Name, kind, ReducedUnit::unit, strided(dst, 1, dstRepStride), \
                 strided(src, srcBlkStride, srcRepStride),                      \
                 masked<isSetMask>(mask, repeatTimes, sizeof(T), #Name, site), order, site)

#define ASCEND_SIM_PART_REDUCTION(Name, kind, unit)                                                             \
    template <typename T, bool isSetMask = true>                                                                \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTimes, ascend_sim::Mask mask, \
              int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride, Site site = Site()) {           \
        ASCEND_SIM_REDUCE_UNITS(Name, ReduceType::kind, unit, ReduceOrder::ORDER_ONLY_VALUE);                   \
    }
ASCEND_SIM_PART_REDUCTION(BlockReduceSum, SUM, BLOCK)
ASCEND_SIM_PART_REDUCTION(BlockReduceMax, MAX, BLOCK)
ASCEND_SIM_PART_REDUCTION(BlockReduceMin, MIN, BLOCK)
ASCEND_SIM_PART_REDUCTION(PairReduceSum, SUM, PAIR)

// These take the mask before the repeats. The last arguments are the template's parameters.
#define ASCEND_SIM_REDUCTION(Name, kind, unit, U, ...)                                                          \
    template <__VA_ARGS__, bool isSetMask = true>                                                               \
    void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, ascend_sim::Mask mask, int32_t repeatTimes, \
              int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride,                                 \
              ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, Site site = Site()) {                         \
        ASCEND_SIM_REDUCE_UNITS(Name, kind, unit, order);                                                       \
    }
ASCEND_SIM_REDUCTION(WholeReduceSum, ReduceType::SUM, REPEAT, T, typename T)
ASCEND_SIM_REDUCTION(WholeReduceMax, ReduceType::MAX, REPEAT, T, typename T)
ASCEND_SIM_REDUCTION(WholeReduceMin, ReduceType::MIN, REPEAT, T, typename T)
ASCEND_SIM_REDUCTION(ReduceRepeat, kind, REPEAT, U, ReduceType kind, typename T, typename U)
ASCEND_SIM_REDUCTION(ReduceDataBlock, kind, BLOCK, U, ReduceType kind, typename T, typename U)
ASCEND_SIM_REDUCTION(ReducePairElem, kind, PAIR, U, ReduceType kind, typename T, typename U)

template <typename T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTimes, int32_t mask, int32_t,
                     int32_t srcBlkStride, int32_t dstRepStride, int32_t srcRepStride, Site site = Site()) {
    ASCEND_SIM_REDUCE_UNITS(RepeatReduceSum, ReduceType::SUM, REPEAT, ReduceOrder::ORDER_ONLY_VALUE);
}

#define ASCEND_SIM_TENSOR_REDUCTION(Name, kind)                                                                        \
    template <typename T, bool isSetMask = true>                                                                       \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work, int32_t count,         \
              bool calIndex = false, Site site = Site()) {                                                             \
        using namespace ascend_sim;                                                                                    \
        reduce_tensor(#Name, ReduceType::kind, strided(dst), strided(src), work.address,                               \
                      first(isSetMask ? count : static_cast<int64_t>(vector_mask().low)), calIndex, site);             \
    }                                                                                                                  \
    template <typename T>                                                                                              \
    void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& work, ascend_sim::Mask mask, \
              int32_t repeatTimes, int32_t srcRepStride, bool calIndex = false, Site site = Site()) {                  \
        using namespace ascend_sim;                                                                                    \
        reduce_tensor(#Name, ReduceType::kind, strided(dst), strided(src, 1, srcRepStride), work.address,              \
                      masked<true>(mask, repeatTimes, sizeof(T), #Name, site), calIndex, site);                        \
    }
ASCEND_SIM_TENSOR_REDUCTION(ReduceSum, SUM)
ASCEND_SIM_TENSOR_REDUCTION(ReduceMax, MAX)
ASCEND_SIM_TENSOR_REDUCTION(ReduceMin, MIN)

#undef ASCEND_SIM_TENSOR_REDUCTION
#undef ASCEND_SIM_REDUCTION
#undef ASCEND_SIM_PART_REDUCTION
#undef ASCEND_SIM_REDUCE_UNITS

template <typename T = int64_t>
T GetAccVal(Site site = Site()) {
    return ascend_sim::from_bits<T>(ascend_sim::latest_sum(site));
}
template <typename T = int64_t>
T GetReduceRepeatSumSpr(Site site = Site()) {
    return GetAccVal<T>(site);
}
template <typename T>
void GetReduceMaxMinCount(T& value, T& index, Site site = Site()) {
    value = ascend_sim::from_bits<T>(ascend_sim::latest_extreme(false, site));
    index = ascend_sim::from_bits<T>(ascend_sim::latest_extreme(true, site));
}
template <typename T>
void GetReduceRepeatMaxMinSpr(T& value, T& index, Site site = Site()) {
    GetReduceMaxMinCount(value, index, site);
}

}  // namespace AscendC
