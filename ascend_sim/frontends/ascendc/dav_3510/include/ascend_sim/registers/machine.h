// The register instructions as the runtime library has them, with no C++ types.
#pragma once

#include "types.h"

namespace ascend_sim::registers {

using namespace AscendC::Reg;

// A vector function. To the other pipes it is one instruction of the vector pipe.
struct Scope {
    explicit Scope(Site site = Site());
    Scope(const Scope&) = delete;
    ~Scope();
};

// A register, a pair of them, or one value for every lane.
struct Lanes {
    Vector* vectors = nullptr;
    Types type = types::OTHER;
    uint8_t element_bytes = 0, vector_count = 1;
    uint64_t scalar_bits = 0;
};

template <typename R>
ASCEND_SIM_UNWATCHED Lanes lanes(const R& tensor) {
    using T = std::remove_cv_t<typename R::ActualT>;
    return {reinterpret_cast<Vector*>(const_cast<R*>(&tensor)), type_of<T>, sizeof(T), R::REG_NUM};
}

template <typename R, typename Value>
ASCEND_SIM_UNWATCHED Lanes every_lane(const Value& value) {
    using T = typename R::ActualT;
    Lanes all{nullptr, type_of<T>, sizeof(T), R::REG_NUM};
    const T rounded = static_cast<T>(value);
    __builtin_memcpy(&all.scalar_bits, &rounded, sizeof rounded);
    return all;
}

// The same bits as elements of another width.
inline Lanes regrouped(const MaskReg& mask, uint8_t element_bytes) {
    return {const_cast<Vector*>(&mask.bits), types::U8, element_bytes};
}

// `mode` is a MaskMergeMode, or points to a FunctionMode.
template <auto mode>
constexpr Manner manner_of() {
    if constexpr (std::is_pointer_v<decltype(mode)>) {
        const int algorithm = static_cast<int>(mode->algo);
        return {mode->mrgMode == MaskMergeMode::MERGING,
                algorithm == int(AscendC::DivAlgo::PRECISION_1ULP_FTZ_FALSE) ||
                    algorithm == int(AscendC::DivAlgo::PRECISION_0ULP_FTZ_FALSE)};
    } else {
        return {mode == MaskMergeMode::MERGING};
    }
}

// g++ 12 crashes on a template argument that is a trait in a class template. rewriting.py refers it to one of these.
constexpr int code_of(CastTrait trait) {
    return (int(trait.layoutMode) + 1) | (int(trait.satMode) + 1) << 4 | int(trait.mrgMode) << 8 |
           int(trait.roundMode) << 12;
}
template <int code>
inline constexpr CastTrait trait_of{RegLayout((code & 15) - 1), SatMode((code >> 4 & 15) - 1),
                                    MaskMergeMode(code >> 8 & 15), RoundMode(code >> 12)};

// The instruction's name and the user's line.
struct Call {
    const char* name;
    Site site;
};

// formulas.cpp
struct Formula;
void apply(const Formula& formula, Call call, Manner manner, const MaskReg& mask, const Lanes& dst, const Lanes& a,
           const Lanes& b = {});
void compare(Call call, AscendC::CMPMODE mode, const MaskReg& mask, MaskReg& dst, const Lanes& a, const Lanes& b);
void multiply_long(Call call, const MaskReg& mask, const Lanes& low, const Lanes& high, const Lanes& a, const Lanes& b);
void add_with_carry(Call call, bool subtracts, const MaskReg& mask, MaskReg& carry, const Lanes& dst, const Lanes& a,
                    const Lanes& b, const MaskReg* carry_in);
void count_lanes(Call call, IndexOrder order, const Lanes& dst, const Lanes& start);

// casts.cpp
void cast(Call call, const CastTrait& trait, const MaskReg& mask, const Lanes& dst, const Lanes& src);
void make_whole(Call call, RoundMode mode, const MaskReg& mask, const Lanes& dst, const Lanes& src);

// reductions.cpp
enum class Group : uint8_t { REGISTER, BLOCK, PAIR };
void reduce(Call call, ReduceType kind, Group group, const MaskReg& mask, const Lanes& dst, const Lanes& src);
void count_values(Call call, HistogramsBinType half, HistogramsType kind, const MaskReg& mask, const Lanes& dst,
                  const Lanes& src);

// movement.cpp
void make_mask(Call call, MaskReg& dst, uint32_t bits_a_lane, MaskPattern pattern, uint32_t count = REPEAT_BYTES);
void mask_from_bits(Call call, MaskReg& dst, uint32_t bits_a_lane, const Vector* source, uint32_t part);
// With no mask, all lanes move. With no `otherwise`, the other lanes become 0.
void select(Call call, const MaskReg* mask, const Lanes& dst, const Lanes& chosen, const Lanes* otherwise);
void spread_lane(Call call, HighLowPart which, bool merges, const MaskReg& mask, const Lanes& dst, const Lanes& src);
void interleave(Call call, bool undoes, const Lanes& dst0, const Lanes& dst1, const Lanes& src0, const Lanes& src1);
void pack(Call call, HighLowPart part, const Lanes& dst, const Lanes& src);
void unpack(Call call, HighLowPart part, const Lanes& dst, const Lanes& src);
void squeeze(Call call, GatherMaskMode mode, const MaskReg& mask, const Lanes& dst, const Lanes& src);
void count_active(Call call, const MaskReg& mask, const Lanes& dst);
void permute(Call call, const Lanes& dst, const Lanes& src, const Lanes& index);

// loads.cpp and stores.cpp. An access is held to the buffer that `base` points into.
struct Place {
    const volatile void* base;
    int64_t offset = 0;  // in bytes
};
void load(Call call, LoadDist distribution, Place place, const Lanes& dst, const Lanes& second = {});
void load_unaligned(Call call, const UnalignReg* head, Place place, const Lanes& dst);
void load_blocks(Call call, Place place, uint32_t stride, const MaskReg& mask, const Lanes& dst);
void load_mask(Call call, MaskDist distribution, Place place, MaskReg& dst);
void gather(Call call, Place place, uint32_t element_bytes, const MaskReg& mask, const Lanes& dst, const Lanes& index);
void gather_blocks(Call call, Place place, const MaskReg& mask, const Lanes& dst, const Lanes& offsets);
void store(Call call, StoreDist distribution, Place place, const MaskReg& mask, const Lanes& src,
           const Lanes& second = {});
void store_unaligned(Call call, const UnalignReg* tail, Place place, const Lanes& src, uint64_t bytes);
void store_squeezed(Call call, const UnalignReg& tail, PostLiteral mode, const volatile void* base, const Lanes& src);
void end_unaligned_stores(Call call, const UnalignReg& tail);
void store_blocks(Call call, Place place, uint32_t stride, const MaskReg& mask, const Lanes& src);
// It stores every `step`-th bit.
void store_mask(Call call, const UnalignReg* tail, Place place, const MaskReg& src, uint32_t step);
void scatter(Call call, Place place, const MaskReg& mask, const Lanes& src, const Lanes& index);
void order_accesses(Call call, MemType earlier, MemType later);

// Where an access that moves its pointer on takes place.
template <PostLiteral mode, typename T>
Place step(T*& pointer, int64_t bytes) {
    if (mode == PostLiteral::POST_MODE_NORMAL) return {pointer, bytes};
    const Place before{pointer};
    pointer = reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
    return before;
}

}  // namespace ascend_sim::registers

namespace AscendC::Reg {
namespace sim = ::ascend_sim::registers;

template <MemType earlier, MemType later>
void LocalMemBar(Site site = Site()) {
    sim::order_accesses({"LocalMemBar", site}, earlier, later);
}
}  // namespace AscendC::Reg

// The parameters that end most instructions.
#define ASCEND_SIM_MASK const ::AscendC::Reg::MaskReg &mask, ::ascend_sim::Site site = ::ascend_sim::Site()
