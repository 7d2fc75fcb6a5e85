// Cast.
#pragma once

#include "vector_forms.h"

namespace ascend_sim {

// The types that Cast makes from each type. On DAV_3510 no pair of numeric types is refused.
constexpr Types cast_targets(Types source) {
    using namespace types;
    if (__NPU_ARCH__ != 2201) return source & (FLOATS | INTEGERS) ? FLOATS | INTEGERS : 0;
    switch (source) {
        case F16: return F32 | I32 | I16 | I8 | U8;
        case F32: return F32 | F16 | BF16 | I64 | I32 | I16;
        case BF16: return F32 | I32;
        case I8:
        case U8: return F16;
        case I16: return F16 | F32;
        case I32: return F32 | F16 | I64 | I16;
        case I64: return F32 | I32;
        default: return 0;
    }
}

// For a pair that DAV_2201 has.
constexpr bool has_round_mode(Types source, Types target, RoundMode mode) {
    using namespace types;
    if (__NPU_ARCH__ != 2201) return true;
    if (mode == RoundMode::CAST_ODD) return source == F32 && target == F16;
    const bool only_converts = (source & (F16 | BF16 | I16) && target == F32) || source & (I8 | U8) ||
                               (source & INTEGERS && target & INTEGERS);
    if (mode != RoundMode::CAST_NONE) return !only_converts;
    return only_converts || target & (F16 | I8 | U8) || (source == I32 && target == F32);
}

[[noreturn]] void lacks_cast(Types source, Types target, RoundMode mode, Site site);

template <typename To, typename From>
void cast(Strided<To> dst, Strided<From> src, RoundMode mode, Extent extent, Site site) {
    constexpr Types accepted = cast_targets(type_of<From>);
    if (!(accepted & type_of<To>) || !has_round_mode(type_of<From>, type_of<To>, mode)) {
        lacks_cast(type_of<From>, type_of<To>, mode, site);
    }
    if (__NPU_ARCH__ == 2201 && type_of<From> == types::I32 && type_of<To> == types::F16) {
        not_modelled(site, "Cast from int32_t to half, which scales by SetDeqScale");
    }
    elementwise<accepted>("Cast", extent, site, [mode](auto value) { return convert<To>(value, mode); }, dst, src);
}

}  // namespace ascend_sim

namespace AscendC {

template <typename To, typename From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, uint32_t count,
          Site site = Site()) {
    ascend_sim::cast(ascend_sim::strided(dst), ascend_sim::strided(src), mode, ascend_sim::first(count), site);
}

template <typename To, typename From, bool isSetMask = true, typename Mask>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, Mask mask, int32_t repeatTimes,
          const UnaryRepeatParams& params, Site site = Site()) {
    constexpr uint32_t widest = sizeof(To) > sizeof(From) ? sizeof(To) : sizeof(From);
    ascend_sim::cast(ascend_sim::strided(dst, params.dstBlkStride, params.dstRepStride),
                     ascend_sim::strided(src, params.srcBlkStride, params.srcRepStride), mode,
                     ascend_sim::masked<isSetMask>(mask, repeatTimes, widest, "Cast", site), site);
}

}  // namespace AscendC
