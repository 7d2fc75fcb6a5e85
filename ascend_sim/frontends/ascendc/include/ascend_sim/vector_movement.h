// Instructions that move elements within the unified buffer, or count up.
#pragma once

#include "vector_forms.h"

namespace AscendC {

struct CopyRepeatParams {
    CopyRepeatParams() = default;
    CopyRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat)
        : dstStride(dstBlock), srcStride(srcBlock), dstRepeatSize(dstRepeat), srcRepeatSize(srcRepeat) {}
    uint16_t dstStride = 0, srcStride = 0, dstRepeatSize = 8, srcRepeatSize = 8;
};

struct BrcbRepeatParams {
    BrcbRepeatParams() = default;
    BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
    uint16_t dstBlkStride = 1, dstRepStride = 8;
};
using GatherRepeatParams = BrcbRepeatParams;

struct GatherMaskParams {
    GatherMaskParams() = default;
    GatherMaskParams(uint8_t block, uint16_t count, uint16_t repeat, uint8_t pattern)
        : src0BlockStride(block), repeatTimes(count), src0RepeatStride(repeat), src1RepeatStride(pattern) {}
    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0, src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;
};

struct TransDataTo5HDParams {
    TransDataTo5HDParams() = default;
    constexpr TransDataTo5HDParams(bool dstHigh, bool srcHigh, uint8_t count, uint16_t dst, uint16_t src)
        : dstHighHalf(dstHigh), srcHighHalf(srcHigh), repeatTimes(count), dstRepStride(dst), srcRepStride(src) {}
    bool dstHighHalf = false, srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;
};

enum class TransposeType : uint8_t { TRANSPOSE_ND2ND_B16 = 10, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW };
struct TransposeParamsExt {
    uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
    TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

}  // namespace AscendC

namespace ascend_sim {

constexpr int TRANSPOSED_BLOCKS = 16;

void broadcast_blocks(const Operand& dst, const Operand& src, int64_t repeat_count, Site site);
void gather(const Operand& dst, const Operand& src, LocalAddress offsets, uint32_t base, Extent extent, Site site);
void gather_blocks(const Operand& dst, LocalAddress src, LocalAddress offsets, int64_t repeat_count, Site site);
// With null `bits`, `pattern` is one of the seven that are built in. It returns how many elements it kept.
uint64_t gather_mask(const Operand& dst, const Operand& src, const LocalAddress* bits, uint32_t pattern,
                     bool is_counted, uint32_t count, const AscendC::GatherMaskParams& params, Site site);
void transpose(const Operand& dst, const Operand& src, const AscendC::TransposeParamsExt& params, Site site);
void transpose_blocks(const LocalAddress* targets, const LocalAddress* sources, uint32_t element_bytes,
                      const AscendC::TransDataTo5HDParams& params, Site site);
void transpose_blocks(const uint64_t* targets, const uint64_t* sources, uint32_t element_bytes,
                      const AscendC::TransDataTo5HDParams& params, Site site);
void count_up(const char* name, const Operand& dst, const Source& start, const Source& step, Extent extent, Site site);

}  // namespace ascend_sim

namespace AscendC {

ASCEND_SIM_FORMULA(Copy)
template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, ascend_sim::Mask mask, int32_t repeatTimes,
          const CopyRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    const Extent extent = masked<isSetMask>(mask, repeatTimes, sizeof(T), "Copy", site);
    if (!vector_mask().is_counter) {
        return apply(formulas::Copy, extent, site, strided(dst, params.dstStride, params.dstRepeatSize),
                     strided(src, params.srcStride, params.srcRepeatSize));
    }
    // Unlike other instructions, it takes the counter as the number of elements in each repeat.
    constexpr uint32_t in_block = BLOCK_BYTES / sizeof(T), blocks = Strides{}.repeat;
    for (int32_t repeat = 0; repeat < repeatTimes; ++repeat) {
        apply(formulas::Copy, extent, site,
              strided(dst[repeat * params.dstRepeatSize * in_block], params.dstStride, blocks * params.dstStride),
              strided(src[repeat * params.srcRepeatSize * in_block], params.srcStride, blocks * params.srcStride));
    }
}
template <typename T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count, Site site = Site()) {
    using namespace ascend_sim;
    apply(formulas::Copy, first(count), site, strided(dst), strided(src));
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t repeatTimes, const BrcbRepeatParams& params,
          Site site = Site()) {
    using namespace ascend_sim;
    broadcast_blocks(strided(dst, params.dstBlkStride, params.dstRepStride), strided(src), repeatTimes, site);
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseOffset, uint32_t count, Site site = Site()) {
    using namespace ascend_sim;
    gather(strided(dst), strided(src), srcOffset.address, srcBaseOffset, first(count), site);
}
template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& srcOffset,
            uint32_t srcBaseOffset, ascend_sim::Mask mask, int32_t repeatTimes, uint16_t dstRepStride,
            Site site = Site()) {
    using namespace ascend_sim;
    gather(strided(dst, 1, dstRepStride), strided(src), srcOffset.address, srcBaseOffset,
           masked<true>(mask, repeatTimes, sizeof(T), "Gather", site), site);
}
template <typename T>
void Gatherb(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint32_t>& offset,
             int32_t repeatTimes, const GatherRepeatParams& params, Site site = Site()) {
    using namespace ascend_sim;
    gather_blocks(strided(dst, params.dstBlkStride, params.dstRepStride), src.address, offset.address, repeatTimes,
                  site);
}

template <typename T, typename U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<U>& src1Pattern,
                bool reduceMode, uint32_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt, Site site = Site()) {
    using namespace ascend_sim;
    rsvdCnt = gather_mask(strided(dst), strided(src0), &src1Pattern.address, 0, reduceMode, mask, params, site);
}
template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src0, uint8_t src1Pattern, bool reduceMode,
                uint32_t mask, const GatherMaskParams& params, uint64_t& rsvdCnt, Site site = Site()) {
    using namespace ascend_sim;
    rsvdCnt = gather_mask(strided(dst), strided(src0), nullptr, src1Pattern, reduceMode, mask, params, site);
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, Site site = Site()) {
    ascend_sim::transpose(ascend_sim::strided(dst), ascend_sim::strided(src), {}, site);
}
template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>&,
               const TransposeParamsExt& params, Site site = Site()) {
    ascend_sim::transpose(ascend_sim::strided(dst), ascend_sim::strided(src), params, site);
}

template <typename T>
void TransDataTo5HD(const LocalTensor<T>* dstList, const LocalTensor<T>* srcList, const TransDataTo5HDParams& params,
                    Site site = Site()) {
    ascend_sim::LocalAddress targets[ascend_sim::TRANSPOSED_BLOCKS], sources[ascend_sim::TRANSPOSED_BLOCKS];
    for (int block = 0; block < ascend_sim::TRANSPOSED_BLOCKS; ++block) {
        targets[block] = dstList[block].address;
        sources[block] = srcList[block].address;
    }
    ascend_sim::transpose_blocks(targets, sources, sizeof(T), params, site);
}
template <typename T>
void TransDataTo5HD(const uint64_t* dstList, const uint64_t* srcList, const TransDataTo5HDParams& params,
                    Site site = Site()) {
    ascend_sim::transpose_blocks(dstList, srcList, sizeof(T), params, site);
}
template <typename T>
void TransDataTo5HD(const LocalTensor<uint64_t>& dstList, const LocalTensor<uint64_t>& srcList,
                    const TransDataTo5HDParams& params, Site site = Site()) {
    uint64_t targets[ascend_sim::TRANSPOSED_BLOCKS], sources[ascend_sim::TRANSPOSED_BLOCKS];
    ascend_sim::load_scalar(dstList.address, targets, sizeof targets, site);
    ascend_sim::load_scalar(srcList.address, sources, sizeof sources, site);
    TransDataTo5HD<T>(targets, sources, params, site);
}

template <typename T, typename Value>
void CreateVecIndex(const LocalTensor<T>& dst, const Value& firstValue, uint32_t count, Site site = Site()) {
    using namespace ascend_sim;
    count_up("CreateVecIndex", strided(dst), scalar<T>(firstValue), scalar<T>(1), first(count), site);
}
template <typename T, typename Value>
void CreateVecIndex(const LocalTensor<T>& dst, const Value& firstValue, ascend_sim::Mask mask, int32_t repeatTimes,
                    uint16_t dstBlkStride, uint8_t dstRepStride, Site site = Site()) {
    using namespace ascend_sim;
    count_up("CreateVecIndex", strided(dst, dstBlkStride, dstRepStride), scalar<T>(firstValue), scalar<T>(1),
             masked<true>(mask, repeatTimes, sizeof(T), "CreateVecIndex", site), site);
}

#define ASCEND_SIM_PROGRESSION(Name)                                                                    \
    template <typename T, typename Value, typename Step>                                                \
    void Name(const LocalTensor<T>& dst, const Value& firstValue, const Step& diffValue, int32_t count, \
              Site site = Site()) {                                                                     \
        using namespace ascend_sim;                                                                     \
        count_up(#Name, strided(dst), scalar<T>(firstValue), scalar<T>(diffValue), first(count), site); \
    }
ASCEND_SIM_PROGRESSION(Arange)
ASCEND_SIM_PROGRESSION(ArithProgression)
#undef ASCEND_SIM_PROGRESSION

}  // namespace AscendC
