// DataCopy and DataCopyPad, and the atomic modes of copies to global memory.
#pragma once

#include "numbers.h"
#include "tensors.h"

namespace ascend_sim {

// Rows of `bytes` each. A gap is the distance from the end of one row to the start of the next. In local memory a
// row takes whole blocks, and the gap follows those.
struct Rows {
    const char* instruction;
    int64_t count, bytes, source_gap, target_gap;
    bool is_compact = false;  // the rows follow each other in local memory, with no padding
};

struct Padding {
    uint32_t left_bytes = 0, right_bytes = 0;
    const void* value = nullptr;  // if null, that of the core's latest padding
    uint32_t element_bytes = 1;
};

void copy_rows(LocalAddress target, GlobalAddress source, Rows rows, Site site, Padding padding = {});
void copy_rows(GlobalAddress target, LocalAddress source, Rows rows, Site site);
void copy_rows(LocalAddress target, LocalAddress source, Rows rows, Site site);
Rows whole_blocks(int64_t bytes, Site site);

void fill_global(GlobalAddress target, uint64_t count, const void* value, uint32_t element_bytes, const char* name,
                 Site site);

void set_padding(const void* value, uint32_t element_bytes);

enum class Atomic : uint8_t { NONE, ADD, MAX, MIN };
void set_atomic(Atomic operation, Types type, Site site);

}  // namespace ascend_sim

namespace AscendC {

struct DataCopyParams {
    DataCopyParams() = default;
    DataCopyParams(uint16_t count, uint16_t length, uint16_t source, uint16_t target)
        : blockCount(count), blockLen(length), srcStride(source), dstStride(target) {}
    uint16_t blockCount = 1, blockLen = 0, srcStride = 0, dstStride = 0;
};

struct DataCopyExtParams {
    using Stride = std::conditional_t<__NPU_ARCH__ == 2201, uint32_t, int64_t>;
    DataCopyExtParams() = default;
    DataCopyExtParams(uint16_t count, uint32_t length, Stride source, Stride target, uint32_t reserved)
        : blockCount(count), blockLen(length), srcStride(source), dstStride(target), rsv(reserved) {}
    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    Stride srcStride = 0, dstStride = 0;
    uint32_t rsv = 0;
};

template <typename T>
struct DataCopyPadExtParams {
    DataCopyPadExtParams() = default;
    DataCopyPadExtParams(bool pad, uint8_t left, uint8_t right, T value)
        : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue{};
};
// Its value is the element's bits.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

template <typename T, template <typename> class Target, template <typename> class Source>
void DataCopy(const Target<T>& dst, const Source<T>& src, uint32_t count, Site site = Site()) {
    ascend_sim::copy_rows(dst.address, src.address, ascend_sim::whole_blocks(ascend_sim::bytes_of<T>(count), site),
                          site);
}

inline ascend_sim::Rows rows_of(const DataCopyParams& params) {
    constexpr int64_t block = ascend_sim::BLOCK_BYTES;
    return {"DataCopy", params.blockCount, params.blockLen * block, params.srcStride * block, params.dstStride * block};
}

// The form between two local tensors is in cube.h.
template <typename T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params, Site site = Site()) {
    ascend_sim::copy_rows(dst.address, src.address, rows_of(params), site);
}
template <typename T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params, Site site = Site()) {
    ascend_sim::copy_rows(dst.address, src.address, rows_of(params), site);
}

// Lengths are in bytes. Strides are in bytes in global memory, and in blocks in local memory.
#define ASCEND_SIM_DATA_COPY_PAD(Params, PadParams)                                                         \
    template <typename T>                                                                                   \
    void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& params,           \
                     const PadParams& pad, Site site = Site()) {                                            \
        constexpr uint32_t size = sizeof(T);                                                                \
        const ascend_sim::Rows rows{"DataCopyPad", params.blockCount, params.blockLen, params.srcStride,    \
                                    params.dstStride * int64_t{ascend_sim::BLOCK_BYTES}};                   \
        const void* value = pad.isPad ? &pad.paddingValue : nullptr;                                        \
        ascend_sim::copy_rows(dst.address, src.address, rows, site,                                         \
                              {pad.leftPadding * size, pad.rightPadding * size, value, size});              \
    }                                                                                                       \
    template <typename T>                                                                                   \
    void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Params& params,           \
                     Site site = Site()) {                                                                  \
        const ascend_sim::Rows rows{"DataCopyPad", params.blockCount, params.blockLen,                      \
                                    params.srcStride * int64_t{ascend_sim::BLOCK_BYTES}, params.dstStride}; \
        ascend_sim::copy_rows(dst.address, src.address, rows, site);                                        \
    }
ASCEND_SIM_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
ASCEND_SIM_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
#undef ASCEND_SIM_DATA_COPY_PAD

template <typename T, TPosition = TPosition::MAX>
void SetPadValue(T value) {
    ascend_sim::set_padding(&value, sizeof value);
}

#define ASCEND_SIM_FILL(Name)                                                                           \
    template <typename T, typename Value = T>                                                           \
    void Name(const GlobalTensor<T>& dst, uint64_t count, Value value = Value(0), Site site = Site()) { \
        const T element = static_cast<T>(value);                                                        \
        ascend_sim::fill_global(dst.address, count, &element, sizeof(T), #Name, site);                  \
    }
ASCEND_SIM_FILL(Fill)
ASCEND_SIM_FILL(InitGlobalMemory)
ASCEND_SIM_FILL(InitOutput)
#undef ASCEND_SIM_FILL

template <typename T>
void SetAtomicAdd(Site site = Site()) {
    ascend_sim::set_atomic(ascend_sim::Atomic::ADD, ascend_sim::type_of<T>, site);
}
template <typename T>
void SetAtomicMax(Site site = Site()) {
    ascend_sim::set_atomic(ascend_sim::Atomic::MAX, ascend_sim::type_of<T>, site);
}
template <typename T>
void SetAtomicMin(Site site = Site()) {
    ascend_sim::set_atomic(ascend_sim::Atomic::MIN, ascend_sim::type_of<T>, site);
}
inline void SetAtomicNone(Site site = Site()) {
    ascend_sim::set_atomic(ascend_sim::Atomic::NONE, ascend_sim::types::F32, site);
}
inline void DisableDmaAtomic(Site site = Site()) { SetAtomicNone(site); }

}  // namespace AscendC
