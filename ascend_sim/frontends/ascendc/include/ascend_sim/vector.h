// What all vector instructions share: masks, repeats and strides.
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

// A tensor without its C++ type, so that the runtime library can do the work.
struct Operand {
    LocalAddress address;
    Types type = types::OTHER;
    uint32_t element_bytes = 0;
    Strides strides{};
};

template <typename T>
Operand strided(const AscendC::LocalTensor<T>& tensor, uint32_t block = 1, uint32_t repeat = 8) {
    return {tensor.address, type_of<T>, sizeof(T), {block, repeat}};
}

// A source that is a tensor, or one value for every element.
struct Source : Operand {
    Source() = default;
    Source(const Operand& tensor) : Operand(tensor) {}
    bool is_scalar = false;
    uint64_t bits = 0;
};

template <typename T, typename Value>
Source scalar(const Value& value) {
    Source source(Operand{{}, type_of<T>, sizeof(T)});
    const T rounded = static_cast<T>(value);
    source.is_scalar = true;
    __builtin_memcpy(&source.bits, &rounded, sizeof rounded);
    return source;
}

template <typename T, typename U>
Source tensor_or_scalar(const AscendC::LocalTensor<U>& tensor) {
    return strided(tensor);
}
template <typename T, typename Value>
Source tensor_or_scalar(const Value& value) {
    return scalar<T>(value);
}

// The mask is state of the core. In counter mode, `low` is the number of elements.
struct VectorMask {
    bool is_counter = false;
    uint64_t low = ~uint64_t{0}, high = ~uint64_t{0};
};
VectorMask& vector_mask();

// An instruction's mask argument: a number of elements, or two words of bits.
struct Mask {
    template <typename Number, typename = std::enable_if_t<std::is_convertible_v<Number, uint64_t>>>
    Mask(Number elements) : count(static_cast<uint64_t>(elements)) {}
    Mask(const uint64_t* words) : bits(words) {}
    uint64_t count = 0;
    const uint64_t* bits = nullptr;
};
void set_mask(Mask mask, uint32_t element_bytes, const char* instruction, Site site);

template <bool isSetMask>
Extent masked(Mask mask, int64_t repeat_count, uint32_t element_bytes, const char* instruction, Site site) {
    if (isSetMask) set_mask(mask, element_bytes, instruction, site);
    return repeats(repeat_count);
}

// An element-wise instruction. runtime/formulas.cpp has them all, with the types that each architecture takes.
struct Formula;
void apply(const Formula& formula, Extent extent, Site site, const Operand& result, const Source& a = {},
           const Source& b = {}, const Source& c = {});

[[noreturn]] void lacks_type(const char* instruction, Types type, Site site);

}  // namespace ascend_sim

namespace AscendC {

constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};
enum class MaskMode : uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
    UnaryRepeatParams() = default;
    constexpr UnaryRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint8_t dstRepeat, uint8_t srcRepeat,
                                bool = false)
        : dstBlkStride(dstBlock), srcBlkStride(srcBlock), dstRepStride(dstRepeat), srcRepStride(srcRepeat) {}
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
    uint32_t blockNumber = 8;  // reserved
};

struct BinaryRepeatParams {
    BinaryRepeatParams() = default;
    constexpr BinaryRepeatParams(uint8_t dstBlock, uint8_t src0Block, uint8_t src1Block, uint8_t dstRepeat,
                                 uint8_t src0Repeat, uint8_t src1Repeat)
        : dstBlkStride(dstBlock),
          src0BlkStride(src0Block),
          src1BlkStride(src1Block),
          dstRepStride(dstRepeat),
          src0RepStride(src0Repeat),
          src1RepStride(src1Repeat) {}
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
    uint32_t blockNumber = 8;  // reserved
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
        ascend_sim::set_mask(count, sizeof(T), "SetVectorMask", site);
    }
}
inline void ResetMask() { SetVectorMask<half>(~uint64_t{0}, ~uint64_t{0}); }

struct AscendCUtils {
    template <typename T, bool isSetMask = true>
    static void SetMask(uint64_t maskHigh, uint64_t maskLow) {
        if (isSetMask) SetVectorMask<T>(maskHigh, maskLow);
    }
    template <typename T, bool isSetMask = true>
    static void SetMask(int32_t count, Site site = Site()) {
        if (isSetMask) SetVectorMask<T>(count, site);
    }
    template <typename T = void>
    static void SetMaskCount() {
        AscendC::SetMaskCount();
    }
    template <typename T = void>
    static void SetMaskNorm() {
        AscendC::SetMaskNorm();
    }
    static constexpr int32_t GetC0Size() { return ascend_sim::BLOCK_BYTES; }
    static constexpr int32_t GetC0Count(int32_t elementBytes) { return GetC0Size() / elementBytes; }
    static void ResetMask() { AscendC::ResetMask(); }
    static void SetOverflow(uint64_t keeps_infinities, Site site = Site()) {
        if (!keeps_infinities) ascend_sim::not_modelled(site, "the saturating mode of SetOverflow(0)");
    }
};

}  // namespace AscendC
