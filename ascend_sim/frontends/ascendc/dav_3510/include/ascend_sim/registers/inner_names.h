// The compiler's own names, and the vendor's inner constants, that its released kernels use.
#pragma once

#include "masks.h"

using vector_bool = AscendC::Reg::MaskReg;
enum class Post { POST_UPDATE };
constexpr Post POST_UPDATE = Post::POST_UPDATE;
enum class Pat { PAT_ALL };
constexpr Pat PAT_ALL = Pat::PAT_ALL;

enum MemoryBarrier { VST_VLD };
inline void mem_bar(MemoryBarrier, ascend_sim::Site site = ascend_sim::Site()) {
    AscendC::Reg::LocalMemBar<AscendC::Reg::MemType::VEC_STORE, AscendC::Reg::MemType::VEC_LOAD>(site);
}
inline int64_t get_ctrl() { return static_cast<int64_t>(ascend_sim::control_register()); }
inline void set_ctrl(uint64_t value, ascend_sim::Site site = ascend_sim::Site()) {
    ascend_sim::set_control_register(value, site);
}

#define ASCEND_SIM_MASKS(bits)                                                                              \
    inline vector_bool pset_b##bits(Pat) { return AscendC::Reg::CreateMask<uint##bits##_t>(); }             \
    inline vector_bool plt_b##bits(uint32_t& remaining, Post, ascend_sim::Site site = ascend_sim::Site()) { \
        return AscendC::Reg::UpdateMask<uint##bits##_t>(remaining, site);                                   \
    }
ASCEND_SIM_MASKS(8)
ASCEND_SIM_MASKS(16)
ASCEND_SIM_MASKS(32)
#undef ASCEND_SIM_MASKS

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
