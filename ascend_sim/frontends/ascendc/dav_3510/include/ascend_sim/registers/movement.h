// Instructions that move lanes within and between registers.
#pragma once

#include "machine.h"

namespace AscendC::Reg {

template <typename = DefaultType, typename Value, typename U, typename = typename U::RegType>
void Duplicate(U& dst, Value value, Site site = Site()) {
    sim::select({"Duplicate", site}, nullptr, sim::lanes(dst), sim::every_lane<U>(value), nullptr);
}
template <typename = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, typename Value, typename U,
          typename = std::enable_if_t<!std::is_same_v<Value, U>>>
void Duplicate(U& dst, Value value, ASCEND_SIM_MASK) {
    const sim::Lanes target = sim::lanes(dst);
    sim::select({"Duplicate", site}, &mask, target, sim::every_lane<U>(value),
                mode == MaskMergeMode::MERGING ? &target : nullptr);
}
template <typename = DefaultType, HighLowPart which = HighLowPart::LOWEST, MaskMergeMode mode = MaskMergeMode::ZEROING,
          typename U>
void Duplicate(U& dst, U& src, ASCEND_SIM_MASK) {
    sim::spread_lane({"Duplicate", site}, which, mode == MaskMergeMode::MERGING, mask, sim::lanes(dst),
                     sim::lanes(src));
}

#define ASCEND_SIM_MOVE(Name)                                                                  \
    template <typename = DefaultType, MaskMergeMode mode = MaskMergeMode::MERGING, typename U> \
    void Name(U& dst, U& src, ASCEND_SIM_MASK) {                                               \
        const sim::Lanes target = sim::lanes(dst);                                             \
        sim::select({#Name, site}, &mask, target, sim::lanes(src),                             \
                    mode == MaskMergeMode::MERGING ? &target : nullptr);                       \
    }                                                                                          \
    template <typename = DefaultType, typename U>                                              \
    void Name(U& dst, U& src, Site site = Site()) {                                            \
        sim::select({#Name, site}, nullptr, sim::lanes(dst), sim::lanes(src), nullptr);        \
    }
ASCEND_SIM_MOVE(Move)
ASCEND_SIM_MOVE(Copy)
#undef ASCEND_SIM_MOVE

template <typename = DefaultType, typename U>
void Select(U& dst, U& src0, U& src1, ASCEND_SIM_MASK) {
    const sim::Lanes otherwise = sim::lanes(src1);
    sim::select({"Select", site}, &mask, sim::lanes(dst), sim::lanes(src0), &otherwise);
}

#define ASCEND_SIM_INTERLEAVE(Name, undoes)                                                          \
    template <typename = DefaultType, typename U, typename = typename U::RegType>                    \
    void Name(U& dst0, U& dst1, U& src0, U& src1, Site site = Site()) {                              \
        sim::interleave({#Name, site}, undoes, sim::lanes(dst0), sim::lanes(dst1), sim::lanes(src0), \
                        sim::lanes(src1));                                                           \
    }
ASCEND_SIM_INTERLEAVE(Interleave, false)
ASCEND_SIM_INTERLEAVE(DeInterleave, true)
#undef ASCEND_SIM_INTERLEAVE

#define ASCEND_SIM_PACK(Name, function)                                                                           \
    template <typename = DefaultType, typename = DefaultType, HighLowPart part = HighLowPart::LOWEST, typename U, \
              typename V, typename = typename U::RegType>                                                         \
    void Name(U& dst, V& src, Site site = Site()) {                                                               \
        sim::function({#Name, site}, part, sim::lanes(dst), sim::lanes(src));                                     \
    }
ASCEND_SIM_PACK(Pack, pack)
ASCEND_SIM_PACK(UnPack, unpack)
#undef ASCEND_SIM_PACK

#define ASCEND_SIM_SQUEEZE(Name, Inverse)                                                             \
    template <typename = DefaultType, GatherMaskMode mode = GatherMaskMode::NO_STORE_REG, typename U> \
    void Name(U& dst, U& src, ASCEND_SIM_MASK) {                                                      \
        sim::squeeze({#Name, site}, mode, mask, sim::lanes(dst), sim::lanes(src));                    \
    }                                                                                                 \
    template <typename = DefaultType, typename U>                                                     \
    void Inverse(U& dst, ASCEND_SIM_MASK) {                                                           \
        sim::count_active({#Inverse, site}, mask, sim::lanes(dst));                                   \
    }
ASCEND_SIM_SQUEEZE(Squeeze, Unsqueeze)
ASCEND_SIM_SQUEEZE(GatherMask, PrefixSum)
#undef ASCEND_SIM_SQUEEZE

template <typename = DefaultType, typename = DefaultType, typename U, typename V, typename = typename U::RegType>
void Gather(U& dst, U& src, V& index, Site site = Site()) {
    sim::permute({"Gather", site}, sim::lanes(dst), sim::lanes(src), sim::lanes(index));
}

}  // namespace AscendC::Reg
