// Cast.
#pragma once

#include "vector_forms.h"

namespace ascend_sim {
void cast(Operand dst, Operand src, RoundMode mode, Extent extent, Site site);
// For the floats of 8 and 4 bits, which only DAV_3510 has.
void cast_small(const Operand& dst, const Operand& src, RoundMode mode, uint32_t count, Site site);
void set_dequantization_scale(float scale);
}  // namespace ascend_sim

namespace AscendC {

template <typename To, typename From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, uint32_t count,
          Site site = Site()) {
    using namespace ascend_sim;
    if constexpr ((type_of<To> | type_of<From>) >= 2 * types::OTHER) {
        cast_small(strided(dst), strided(src), mode, count, site);
    } else {
        cast(strided(dst), strided(src), mode, first(count), site);
    }
}

template <typename To, typename From, bool isSetMask = true>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, ascend_sim::Mask mask,
          int32_t repeatTimes, const UnaryRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    cast(strided(dst, params.dstBlkStride, params.dstRepStride), strided(src, params.srcBlkStride, params.srcRepStride),
         mode, masked<isSetMask>(mask, repeatTimes, widest<To, From>, "Cast", site), site);
}

// A Cast from int32_t to half multiplies by it.
inline void SetDeqScale(half scale) { ascend_sim::set_dequantization_scale(scale); }

}  // namespace AscendC
