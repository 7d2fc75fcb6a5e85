// The instructions on tensors that DAV_3510 adds, and its forms of the others.
#pragma once

#include <ascend_sim/library_math.h>
#include <ascend_sim/library_rows.h>
#include <ascend_sim/vector_arithmetic.h>
#include <ascend_sim/vector_cast.h>

#include "../registers/machine.h"

namespace ascend_sim {
void select_scalar(const Operand& dst, LocalAddress bits, const Source& chosen, const Operand& otherwise,
                   uint32_t count, Site site);
// With no `src1`, the source is one tensor of `count` elements.
void interleave_tensors(bool undoes, const Operand& dst0, const Operand& dst1, const Operand& src0, const Operand* src1,
                        int64_t count, Site site);

}  // namespace ascend_sim

namespace AscendC {

ASCEND_SIM_ALGORITHMS(Sin, POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION)
ASCEND_SIM_ALGORITHMS(Cos, POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION)
ASCEND_SIM_ALGORITHMS(Atan, TAYLOR_EXPANSION, POLYNOMIAL_APPROXIMATION)
ASCEND_SIM_ALGORITHMS(Erf, PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION)
ASCEND_SIM_ALGORITHMS(Tanh, INTRINSIC, SUBSECTION_COMPENSATION)
ASCEND_SIM_ALGORITHMS(Power, INTRINSIC, DOUBLE_FLOAT_TECH)
#undef ASCEND_SIM_ALGORITHMS
enum class FmodAlgo { NORMAL, ITERATION_COMPENSATION };
constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;
struct FmodConfig {
    FmodAlgo algo{};
    uint32_t iterationNum = FMOD_ITERATION_NUM_MAX;
};

// Every algorithm is the host's function here.
#define ASCEND_SIM_CONFIGURED(Name, ...)                                                  \
    template <typename T, __VA_ARGS__ const Name##Config&, typename... Rest>              \
    __attribute__((noinline)) void Name(const LocalTensor<T>& dst, const Rest&... rest) { \
        Name(dst, rest..., ASCEND_SIM_CALLER);                                            \
    }
ASCEND_SIM_CONFIGURED(Div)
ASCEND_SIM_CONFIGURED(Exp)
ASCEND_SIM_CONFIGURED(Ln)
ASCEND_SIM_CONFIGURED(Reciprocal)
ASCEND_SIM_CONFIGURED(Rsqrt)
ASCEND_SIM_CONFIGURED(Sqrt)
ASCEND_SIM_CONFIGURED(Atan, bool, )
ASCEND_SIM_CONFIGURED(Cos, bool, )
ASCEND_SIM_CONFIGURED(Erf, bool, )
ASCEND_SIM_CONFIGURED(Fmod, bool, )
ASCEND_SIM_CONFIGURED(Power, bool, )
ASCEND_SIM_CONFIGURED(Sin, bool, )
ASCEND_SIM_CONFIGURED(Tanh, bool, )
#undef ASCEND_SIM_CONFIGURED

template <typename T, RoundMode mode>
void Truncate(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, Site site = Site()) {
    Cast(dst, src, mode == RoundMode::CAST_NONE ? RoundMode::CAST_RINT : mode, count, site);
}

#define ASCEND_SIM_INTERLEAVE(Name, undoes)                                                            \
    template <typename T>                                                                              \
    void Name(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src0,      \
              const LocalTensor<T>& src1, int32_t count, Site site = Site()) {                         \
        using namespace ascend_sim;                                                                    \
        const Operand second = strided(src1);                                                          \
        interleave_tensors(undoes, strided(dst0), strided(dst1), strided(src0), &second, count, site); \
    }
ASCEND_SIM_INTERLEAVE(Interleave, false)
ASCEND_SIM_INTERLEAVE(DeInterleave, true)
#undef ASCEND_SIM_INTERLEAVE
template <typename T>
void DeInterleave(const LocalTensor<T>& dst0, const LocalTensor<T>& dst1, const LocalTensor<T>& src, int32_t count,
                  Site site = Site()) {
    using namespace ascend_sim;
    interleave_tensors(true, strided(dst0), strided(dst1), strided(src), nullptr, count, site);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& selMask, const std::common_type_t<T>& src0,
            const LocalTensor<T>& src1, SELMODE, uint32_t count, Site site = Site()) {
    using namespace ascend_sim;
    select_scalar(strided(dst), selMask.address, scalar<T>(src0), strided(src1), count, site);
}

// Every element becomes the source's first.
template <typename T>
void Duplicate(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count, Site site = Site()) {
    const uint32_t to = count, from = 1;
    ascend_sim::broadcast(ascend_sim::strided(dst), ascend_sim::strided(src), &to, &from, 1, site);
}

struct BroadcastTiling {
    uint32_t rank = 0;
};
template <typename T, int constRank = -1>
void GetBroadcastTilingInfo(uint32_t rank, const uint32_t*, const uint32_t*, bool srcInnerPad, BroadcastTiling& tiling,
                            Site site = Site()) {
    if (srcInnerPad) ascend_sim::not_modelled(site, "Broadcast with srcInnerPad");
    tiling.rank = rank;
}
template <typename T, int constRank = -1>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape, const uint32_t* srcShape,
               BroadcastTiling* tiling, Site site = Site()) {
    ascend_sim::broadcast(ascend_sim::strided(dst), ascend_sim::strided(src), dstShape, srcShape, tiling->rank, site);
}

}  // namespace AscendC
