// The one road of element-wise vector instructions to their checks, their values and their record.
#pragma once

#include "numbers.h"
#include "tensors.h"

namespace ascend_sim {

// Which elements an instruction works on: the first `count`, or those that the core's mask selects in each repeat.
struct Extent {
    bool is_count;
    int64_t number;  // of elements, or of repeats
};

inline Extent first(int64_t count) { return {true, count}; }
inline Extent repeats(int64_t count) { return {false, count}; }

// Strides are in blocks.
struct Strides {
    uint32_t block = 1, repeat = 8;
};

struct VectorOperand {
    LocalAddress address;
    uint32_t element_bytes;
    Strides strides;
};

constexpr int MAX_OPERANDS = 4;

struct VectorInstruction {
    const char* name;
    Extent extent;
    Site site;
    int operand_count;
    VectorOperand operands[MAX_OPERANDS];  // the result comes first
    // Computes `count` neighbouring elements. `data` has a pointer for each operand.
    void (*compute)(const void* formula, uint8_t* const* data, uint64_t count);
    const void* formula;
};

void execute(const VectorInstruction& instruction);
[[noreturn]] void lacks_type(const char* instruction, Types type, Site site);

// The mask is state of the core. In counter mode, `low` is the number of elements.
struct VectorMask {
    bool is_counter = false;
    uint64_t low = ~uint64_t{0}, high = ~uint64_t{0};
};
VectorMask& vector_mask();
void set_mask(uint64_t count, uint32_t element_bytes, const char* instruction, Site site);
void set_mask(const uint64_t bits[2], uint32_t element_bytes, const char* instruction, Site site);

template <typename T>
struct Strided {
    LocalAddress address;
    Strides strides;
};

template <typename T>
Strided<T> strided(const AscendC::LocalTensor<T>& tensor, uint32_t block = 1, uint32_t repeat = 8) {
    return {tensor.address, {block, repeat}};
}

template <typename Formula, typename Result, typename... Sources>
struct ElementLoop {
    template <size_t... Positions>
    struct Over {
        ASCEND_SIM_UNWATCHED static void compute(const void* formula, uint8_t* const* data, uint64_t count) {
            const Formula& element = *static_cast<const Formula*>(formula);
            auto* result = reinterpret_cast<Result*>(data[0]);
            for (uint64_t i = 0; i < count; ++i) {
                result[i] = static_cast<Result>(element(reinterpret_cast<const Sources*>(data[1 + Positions])[i]...));
            }
        }
    };
    static constexpr auto compute = Over<__integer_pack(sizeof...(Sources))...>::compute;
};

// result[i] = formula(sources[i]...), rounded once into the result's type. `Accepted` are the types of the result.
template <Types Accepted, typename Formula, typename Result, typename... Sources>
void elementwise(const char* name, Extent extent, Site site, [[maybe_unused]] Formula formula,
                 [[maybe_unused]] Strided<Result> result, [[maybe_unused]] Strided<Sources>... sources) {
    if constexpr ((type_of<Result> & Accepted) != 0) {
        execute(
            {name,
             extent,
             site,
             1 + sizeof...(Sources),
             {{result.address, sizeof(Result), result.strides}, {sources.address, sizeof(Sources), sources.strides}...},
             ElementLoop<Formula, Result, Sources...>::compute,
             &formula});
    } else {
        static_cast<void>(extent);
        lacks_type(name, type_of<Result>, site);
    }
}

// The types that an instruction has on each architecture.
constexpr Types by_arch(Types dav_2201, Types dav_3510) { return __NPU_ARCH__ == 2201 ? dav_2201 : dav_3510; }

}  // namespace ascend_sim

namespace AscendC {

constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};
enum class MaskMode : uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
    UnaryRepeatParams() = default;
    UnaryRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint8_t dstRepeat, uint8_t srcRepeat)
        : dstBlkStride(dstBlock), srcBlkStride(srcBlock), dstRepStride(dstRepeat), srcRepStride(srcRepeat) {}
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
    BinaryRepeatParams() = default;
    BinaryRepeatParams(uint8_t dstBlock, uint8_t src0Block, uint8_t src1Block, uint8_t dstRepeat, uint8_t src0Repeat,
                       uint8_t src1Repeat)
        : dstBlkStride(dstBlock),
          src0BlkStride(src0Block),
          src1BlkStride(src1Block),
          dstRepStride(dstRepeat),
          src0RepStride(src0Repeat),
          src1RepStride(src1Repeat) {}
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

inline void SetMaskCount() { ascend_sim::vector_mask().is_counter = true; }
inline void SetMaskNorm() { ascend_sim::vector_mask().is_counter = false; }

template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t maskHigh, uint64_t maskLow) {
    ascend_sim::vector_mask().high = maskHigh;
    ascend_sim::vector_mask().low = maskLow;
}
template <typename T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t count, Site site = Site()) {
    if constexpr (mode == MaskMode::COUNTER) {
        SetVectorMask<T, mode>(0, static_cast<uint64_t>(count));
    } else {
        ascend_sim::set_mask(static_cast<uint64_t>(count), sizeof(T), "SetVectorMask", site);
    }
}
inline void ResetMask() { SetVectorMask<half>(~uint64_t{0}, ~uint64_t{0}); }

}  // namespace AscendC
