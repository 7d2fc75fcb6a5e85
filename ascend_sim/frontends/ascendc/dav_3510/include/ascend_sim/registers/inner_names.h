// The compiler's own names, and the vendor's inner constants, that its released kernels use.
#pragma once

#include "masks.h"

using vector_bool = AscendC::Reg::MaskReg;
enum class Post { POST_UPDATE };
constexpr Post POST_UPDATE = Post::POST_UPDATE;

#define ASCEND_SIM_UPDATE_MASK(bits)                                                                        \
    inline vector_bool plt_b##bits(uint32_t& remaining, Post, ascend_sim::Site site = ascend_sim::Site()) { \
        return AscendC::Reg::UpdateMask<uint##bits##_t>(remaining, site);                                   \
    }
ASCEND_SIM_UPDATE_MASK(8)
ASCEND_SIM_UPDATE_MASK(16)
ASCEND_SIM_UPDATE_MASK(32)
#undef ASCEND_SIM_UPDATE_MASK

namespace AscendC {

#define ASCEND_SIM_TRAIT(name, layout, saturation, rounding)                               \
    inline constexpr Reg::CastTrait name{Reg::RegLayout::layout, Reg::SatMode::saturation, \
                                         Reg::MaskMergeMode::ZEROING, RoundMode::rounding};
#define ASCEND_SIM_TRAITS(letter, rounding)                           \
    ASCEND_SIM_TRAIT(layoutZMrgZRnd##letter, ZERO, UNKNOWN, rounding) \
    ASCEND_SIM_TRAIT(MrgZRnd##letter, UNKNOWN, UNKNOWN, rounding)
ASCEND_SIM_TRAIT(layoutZMrgZ, ZERO, UNKNOWN, UNKNOWN)
ASCEND_SIM_TRAIT(layoutZSatSMrgZ, ZERO, SAT, UNKNOWN)
ASCEND_SIM_TRAIT(layoutZSatSMrgZRndR, ZERO, SAT, CAST_RINT)
ASCEND_SIM_TRAIT(layoutZSatSMrgZRndA, ZERO, SAT, CAST_ROUND)
ASCEND_SIM_TRAITS(R, CAST_RINT)
ASCEND_SIM_TRAITS(A, CAST_ROUND)
ASCEND_SIM_TRAITS(C, CAST_CEIL)
ASCEND_SIM_TRAITS(F, CAST_FLOOR)
ASCEND_SIM_TRAITS(Z, CAST_TRUNC)
#undef ASCEND_SIM_TRAITS
#undef ASCEND_SIM_TRAIT

}  // namespace AscendC
