// Making masks, and the instructions that differ for them.
#pragma once

#include "arithmetic.h"
#include "movement.h"

namespace AscendC::Reg {

template <typename T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>
MaskReg CreateMask(Site site = Site()) {
    MaskReg mask;
    sim::make_mask({"CreateMask", site}, mask, sizeof(T) / trait.REG_NUM, pattern);
    return mask;
}

template <typename T, const RegTrait& trait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& remaining, Site site = Site()) {
    constexpr uint32_t width = sizeof(T) / trait.REG_NUM, lanes = VECTOR_REG_WIDTH / width;
    MaskReg mask;
    sim::make_mask({"UpdateMask", site}, mask, width, MaskPattern::ALL, remaining);
    remaining -= remaining < lanes ? remaining : lanes;
    return mask;
}

// From the mask that SetVectorMask has set.
template <typename T>
MaskReg MoveMask(Site site = Site()) {
    MaskReg mask;
    sim::mask_from_bits({"MoveMask", site}, mask, sizeof(T), nullptr, 0);
    return mask;
}

template <typename, int16_t part, typename U>
void MaskGenWithRegTensor(MaskReg& dst, U& src, Site site = Site()) {
    sim::mask_from_bits({"MaskGenWithRegTensor", site}, dst, sizeof(typename U::ActualT), sim::lanes(src).vectors,
                        part);
}

inline void MaskSel(MaskReg& dst, MaskReg& src0, MaskReg& src1, ASCEND_SIM_MASK) {
    Select(dst, src0, src1, mask, site);
}

#define ASCEND_SIM_INTERLEAVE(Name, undoes)                                                                      \
    template <typename T>                                                                                        \
    void Name(MaskReg& dst0, MaskReg& dst1, MaskReg& src0, MaskReg& src1, Site site = Site()) {                  \
        sim::interleave({#Name, site}, undoes, sim::regrouped(dst0, sizeof(T)), sim::regrouped(dst1, sizeof(T)), \
                        sim::regrouped(src0, sizeof(T)), sim::regrouped(src1, sizeof(T)));                       \
    }
#define ASCEND_SIM_FOR_MASKS(Prefix, MoveName)                                               \
    ASCEND_SIM_INTERLEAVE(Prefix##Interleave, false)                                         \
    ASCEND_SIM_INTERLEAVE(Prefix##DeInterleave, true)                                        \
    inline void Prefix##Not(MaskReg& dst, MaskReg& src, ASCEND_SIM_MASK) {                   \
        sim::apply(formulas::Xor, {"Not", site}, {}, mask, sim::lanes(dst), sim::lanes(src), \
                   sim::every_lane<MaskReg>(1));                                             \
    }                                                                                        \
    inline void MoveName(MaskReg& dst, MaskReg& src, ASCEND_SIM_MASK) {                      \
        sim::select({#MoveName, site}, &mask, sim::lanes(dst), sim::lanes(src), nullptr);    \
    }                                                                                        \
    template <HighLowPart part = HighLowPart::LOWEST>                                        \
    void Prefix##Pack(MaskReg& dst, MaskReg& src, Site site = Site()) {                      \
        sim::pack({"Pack", site}, part, sim::lanes(dst), sim::regrouped(src, 2));            \
    }                                                                                        \
    template <HighLowPart part = HighLowPart::LOWEST>                                        \
    void Prefix##UnPack(MaskReg& dst, MaskReg& src, Site site = Site()) {                    \
        sim::unpack({"UnPack", site}, part, sim::regrouped(dst, 2), sim::lanes(src));        \
    }
ASCEND_SIM_FOR_MASKS(, Move)
ASCEND_SIM_FOR_MASKS(Mask, MaskMov)
#undef ASCEND_SIM_FOR_MASKS
#undef ASCEND_SIM_INTERLEAVE

inline void MaskMov(MaskReg& dst, MaskReg& src, Site site = Site()) { Move(dst, src, site); }

}  // namespace AscendC::Reg
