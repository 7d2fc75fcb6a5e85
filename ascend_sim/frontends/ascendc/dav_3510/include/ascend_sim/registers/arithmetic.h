// Arithmetic, comparisons, casts and reductions on registers. And, Or, Xor and Not take masks too.
//
// To add an element-wise instruction, use one of these macros, and give it a line in runtime/formulas.cpp.
#pragma once

#include "machine.h"

#define ASCEND_SIM_APPLY(Name, Basis, ...) \
    sim::apply(formulas::Basis, {#Name, site}, sim::manner_of<mode>(), mask, sim::lanes(dst), __VA_ARGS__)
#define ASCEND_SIM_DECLARE(Basis)    \
    namespace formulas {             \
    extern const sim::Formula Basis; \
    }
#define ASCEND_SIM_OF_ONE(Name, Basis)                                                \
    ASCEND_SIM_DECLARE(Basis)                                                         \
    template <typename = DefaultType, auto mode = MaskMergeMode::ZEROING, typename U> \
    void Name(U& dst, U& src, ASCEND_SIM_MASK) {                                      \
        ASCEND_SIM_APPLY(Name, Basis, sim::lanes(src));                               \
    }
#define ASCEND_SIM_OF_TWO(Name, Basis)                                                \
    ASCEND_SIM_DECLARE(Basis)                                                         \
    template <typename = DefaultType, auto mode = MaskMergeMode::ZEROING, typename U> \
    void Name(U& dst, U& src0, U& src1, ASCEND_SIM_MASK) {                            \
        ASCEND_SIM_APPLY(Name, Basis, sim::lanes(src0), sim::lanes(src1));            \
    }
#define ASCEND_SIM_OF_SCALAR(Name, Basis)                                                                      \
    ASCEND_SIM_DECLARE(Basis)                                                                                  \
    template <typename = DefaultType, typename Value, MaskMergeMode mode = MaskMergeMode::ZEROING, typename U> \
    void Name(U& dst, U& src, Value value, ASCEND_SIM_MASK) {                                                  \
        ASCEND_SIM_APPLY(Name, Basis, sim::lanes(src), sim::every_lane<U>(value));                             \
    }
#define ASCEND_SIM_SHIFT(Name)                                                                                         \
    ASCEND_SIM_OF_SCALAR(Name##s, Name)                                                                                \
    template <typename = DefaultType, typename = DefaultType, MaskMergeMode mode = MaskMergeMode::ZEROING, typename U, \
              typename V>                                                                                              \
    void Name(U& dst, U& src, V& shifts, ASCEND_SIM_MASK) {                                                            \
        ASCEND_SIM_APPLY(Name, Name, sim::lanes(src), sim::lanes(shifts));                                             \
    }

namespace AscendC::Reg {

ASCEND_SIM_OF_ONE(Abs, Abs)
ASCEND_SIM_OF_ONE(Exp, Exp)
ASCEND_SIM_OF_ONE(Ln, Ln)
ASCEND_SIM_OF_ONE(Log, Ln)
ASCEND_SIM_OF_ONE(Log10, Log10)
ASCEND_SIM_OF_ONE(Log2, Log2)
ASCEND_SIM_OF_ONE(Neg, Neg)
ASCEND_SIM_OF_ONE(Not, Not)
ASCEND_SIM_OF_ONE(Relu, Relu)
ASCEND_SIM_OF_ONE(Sqrt, Sqrt)

ASCEND_SIM_OF_TWO(AbsSub, AbsSub)
ASCEND_SIM_OF_TWO(Add, Add)
ASCEND_SIM_OF_TWO(And, And)
ASCEND_SIM_OF_TWO(Div, Div)
ASCEND_SIM_OF_TWO(FusedAbsSub, AbsSub)
ASCEND_SIM_OF_TWO(FusedMulDstAdd, MulDstAdd)
ASCEND_SIM_OF_TWO(MaskAnd, And)
ASCEND_SIM_OF_TWO(MaskOr, Or)
ASCEND_SIM_OF_TWO(MaskXor, Xor)
ASCEND_SIM_OF_TWO(Max, Max)
ASCEND_SIM_OF_TWO(Min, Min)
ASCEND_SIM_OF_TWO(Mul, Mul)
ASCEND_SIM_OF_TWO(MulAddDst, MulAddDst)
ASCEND_SIM_OF_TWO(MulDstAdd, MulDstAdd)
ASCEND_SIM_OF_TWO(Mula, MulAddDst)
ASCEND_SIM_OF_TWO(Or, Or)
ASCEND_SIM_OF_TWO(Prelu, Prelu)
ASCEND_SIM_OF_TWO(Sub, Sub)
ASCEND_SIM_OF_TWO(Xor, Xor)

ASCEND_SIM_OF_SCALAR(Adds, Add)
ASCEND_SIM_OF_SCALAR(Axpy, Axpy)
ASCEND_SIM_OF_SCALAR(LeakyRelu, Prelu)
ASCEND_SIM_OF_SCALAR(Maxs, Max)
ASCEND_SIM_OF_SCALAR(Mins, Min)
ASCEND_SIM_OF_SCALAR(Muls, Muls)
ASCEND_SIM_SHIFT(ShiftLeft)
ASCEND_SIM_SHIFT(ShiftRight)

template <typename = DefaultType, typename U>
void Mull(U& low, U& high, U& src0, U& src1, ASCEND_SIM_MASK) {
    sim::multiply_long({"Mull", site}, mask, sim::lanes(low), sim::lanes(high), sim::lanes(src0), sim::lanes(src1));
}

#define ASCEND_SIM_WITH_CARRY(Name, subtracts)                                                            \
    template <typename = DefaultType, typename U>                                                         \
    void Name(MaskReg& carry, U& dst, U& src0, U& src1, ASCEND_SIM_MASK) {                                \
        sim::add_with_carry({#Name, site}, subtracts, mask, carry, sim::lanes(dst), sim::lanes(src0),     \
                            sim::lanes(src1), nullptr);                                                   \
    }                                                                                                     \
    template <typename = DefaultType, typename U>                                                         \
    void Name##C(MaskReg& carry, U& dst, U& src0, U& src1, MaskReg& carryIn, ASCEND_SIM_MASK) {           \
        sim::add_with_carry({#Name "C", site}, subtracts, mask, carry, sim::lanes(dst), sim::lanes(src0), \
                            sim::lanes(src1), &carryIn);                                                  \
    }
ASCEND_SIM_WITH_CARRY(Add, false)
ASCEND_SIM_WITH_CARRY(Sub, true)
#undef ASCEND_SIM_WITH_CARRY

template <typename = DefaultType, IndexOrder order = IndexOrder::INCREASE_ORDER, typename Value, typename U,
          typename = typename U::RegType>
void Arange(U& dst, Value start, Site site = Site()) {
    sim::count_lanes({"Arange", site}, order, sim::lanes(dst), sim::every_lane<U>(start));
}

template <typename = DefaultType, CMPMODE mode = CMPMODE::EQ, typename U>
void Compare(MaskReg& dst, U& src0, U& src1, ASCEND_SIM_MASK) {
    sim::compare({"Compare", site}, mode, mask, dst, sim::lanes(src0), sim::lanes(src1));
}
#define ASCEND_SIM_COMPARE(Name)                                                                  \
    template <typename = DefaultType, CMPMODE mode = CMPMODE::EQ, typename U, typename Value>     \
    void Name(MaskReg& dst, U& src, Value value, ASCEND_SIM_MASK) {                               \
        sim::compare({#Name, site}, mode, mask, dst, sim::lanes(src), sim::every_lane<U>(value)); \
    }
ASCEND_SIM_COMPARE(Compares)
ASCEND_SIM_COMPARE(CompareScalar)
#undef ASCEND_SIM_COMPARE

template <typename = DefaultType, typename = DefaultType, const CastTrait& trait = castTrait, typename U, typename V>
void Cast(U& dst, V& src, ASCEND_SIM_MASK) {
    sim::cast({"Cast", site}, trait, mask, sim::lanes(dst), sim::lanes(src));
}
template <typename = DefaultType, RoundMode rounding = RoundMode::CAST_NONE, MaskMergeMode = MaskMergeMode::ZEROING,
          typename U>
void Truncate(U& dst, U& src, ASCEND_SIM_MASK) {
    sim::make_whole({"Truncate", site}, rounding, mask, sim::lanes(dst), sim::lanes(src));
}

ASCEND_SIM_DECLARE(ExpSub)
#define ASCEND_SIM_FUSED(Prefix)                                                                                  \
    template <typename = DefaultType, typename = DefaultType, RegLayout layout = RegLayout::ZERO,                 \
              MaskMergeMode mode = MaskMergeMode::ZEROING, typename U, typename V>                                \
    void Prefix##ExpSub(U& dst, V& src0, V& src1, ASCEND_SIM_MASK) {                                              \
        if constexpr (std::is_same_v<U, V>) {                                                                     \
            ASCEND_SIM_APPLY(ExpSub, ExpSub, sim::lanes(src0), sim::lanes(src1));                                 \
        } else {                                                                                                  \
            U wide0, wide1;                                                                                       \
            sim::cast({"ExpSub", site}, {layout}, mask, sim::lanes(wide0), sim::lanes(src0));                     \
            sim::cast({"ExpSub", site}, {layout}, mask, sim::lanes(wide1), sim::lanes(src1));                     \
            ASCEND_SIM_APPLY(ExpSub, ExpSub, sim::lanes(wide0), sim::lanes(wide1));                               \
        }                                                                                                         \
    }                                                                                                             \
    template <typename = DefaultType, typename = DefaultType, typename Value, RegLayout layout = RegLayout::ZERO, \
              typename U, typename V>                                                                             \
    void Prefix##MulsCast(U& dst, V& src, Value value, ASCEND_SIM_MASK) {                                         \
        V product;                                                                                                \
        Muls(product, src, value, mask, site);                                                                    \
        const CastTrait trait{layout, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_ROUND};            \
        sim::cast({"MulsCast", site}, trait, mask, sim::lanes(dst), sim::lanes(product));                         \
    }
ASCEND_SIM_FUSED()
ASCEND_SIM_FUSED(Fused)
#undef ASCEND_SIM_FUSED

#define ASCEND_SIM_REDUCE(Name, kind, group, ...)                                                    \
    template <__VA_ARGS__, MaskMergeMode = MaskMergeMode::ZEROING, typename U, typename V>           \
    void Name(U& dst, const V& src, ASCEND_SIM_MASK) {                                               \
        sim::reduce({#Name, site}, kind, sim::Group::group, mask, sim::lanes(dst), sim::lanes(src)); \
    }
ASCEND_SIM_REDUCE(Reduce, kind, REGISTER, ReduceType kind = ReduceType::SUM, typename = DefaultType,
                  typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceDataBlock, kind, BLOCK, ReduceType kind = ReduceType::SUM, typename = DefaultType)
ASCEND_SIM_REDUCE(PairReduceElem, ReduceType::SUM, PAIR, PairReduce = PairReduce::SUM, typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceSum, ReduceType::SUM, REGISTER, typename = DefaultType, typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceMax, ReduceType::MAX, REGISTER, typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceMin, ReduceType::MIN, REGISTER, typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceSumWithDataBlock, ReduceType::SUM, BLOCK, typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceMaxWithDataBlock, ReduceType::MAX, BLOCK, typename = DefaultType)
ASCEND_SIM_REDUCE(ReduceMinWithDataBlock, ReduceType::MIN, BLOCK, typename = DefaultType)
#undef ASCEND_SIM_REDUCE

template <typename, typename, HistogramsBinType bins, HistogramsType kind, typename U, typename V>
void Histograms(V& dst, U& src, ASCEND_SIM_MASK) {
    sim::count_values({"Histograms", site}, bins, kind, mask, sim::lanes(dst), sim::lanes(src));
}

}  // namespace AscendC::Reg

#undef ASCEND_SIM_SHIFT
#undef ASCEND_SIM_OF_SCALAR
#undef ASCEND_SIM_OF_TWO
#undef ASCEND_SIM_OF_ONE
#undef ASCEND_SIM_DECLARE
#undef ASCEND_SIM_APPLY
