// A list of tensors, as a kernel gets it for a dynamic input or output.
//
// Its first word is the byte offset of the data pointers. Then each tensor has a word with its rank and index, and its
// sizes. In the first of these words the index is the number of tensors.
#pragma once

#include "tensors.h"

namespace AscendC {

template <typename T>
class TensorDesc {
public:
    void SetShapeAddr(uint64_t* shape) { shape_ = shape; }
    uint64_t GetDim() const { return rank_; }
    uint64_t GetIndex() const { return index_; }
    uint64_t GetShape(uint32_t axis) const { return shape_[axis]; }
    T* GetDataPtr() const { return data_; }
    GlobalTensor<T> GetDataObj() const {
        uint64_t size = sizeof(T);  // as on a card, the size is in bytes
        for (uint32_t axis = 0; axis < rank_; ++axis) size *= shape_[axis];
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data_, size);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint32_t rank_ = 0, index_ = 0;
    uint64_t* shape_ = nullptr;
    T* data_ = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* list, uint32_t = 0, uint32_t = 0) { Init(list); }
    void Init(void* list, uint32_t = 0, uint32_t = 0) { words_ = static_cast<uint64_t*>(list); }

    // A list that a program builds itself may have 0 there. Then the last index tells.
    uint32_t GetSize() const {
        const auto rank = static_cast<uint32_t>(words_[1]), count = static_cast<uint32_t>(words_[1] >> 32);
        return count ? count
                     : static_cast<uint32_t>(words_[words_[0] / sizeof(uint64_t) - (rank ? rank + 1 : 2)] >> 32) + 1;
    }
    template <typename T>
    T* GetDataPtr(uint32_t index, Site site = Site()) const {
        ascend_sim::require_range(site, "ListTensorDesc", "the index", index, 0, int64_t{GetSize()} - 1);
        return reinterpret_cast<T*>(words_[words_[0] / sizeof(uint64_t) + index]);
    }
    // As on a card, every tensor is taken to have the rank of the first.
    template <typename T>
    void GetDesc(TensorDesc<T>& desc, uint32_t index, Site site = Site()) const {
        desc.data_ = GetDataPtr<T>(index, site);
        desc.index_ = index;
        desc.rank_ = static_cast<uint32_t>(words_[1]);
        for (uint32_t axis = 0; axis < desc.rank_; ++axis) {
            desc.shape_[axis] = words_[2 + index * (desc.rank_ + 1) + axis];
        }
    }

private:
    uint64_t* words_ = nullptr;
};

}  // namespace AscendC
