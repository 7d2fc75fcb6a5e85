// Shapes, tensors and attributes, as tiling and shape inference see them.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>

#include "types.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = std::numeric_limits<int64_t>::min();

    Shape() = default;
    Shape(std::initializer_list<int64_t> sizes) {
        for (const int64_t size : sizes) AppendDim(size);
    }
    bool operator==(const Shape& other) const {
        return std::equal(sizes_, sizes_ + rank_, other.sizes_, other.sizes_ + other.rank_);
    }
    bool operator!=(const Shape& other) const { return !(*this == other); }
    const int64_t& operator[](size_t axis) const { return sizes_[axis]; }
    int64_t& operator[](size_t axis) { return sizes_[axis]; }

    int64_t GetShapeSize() const {
        int64_t count = 1;
        for (size_t axis = 0; axis < rank_; ++axis) {
            if (__builtin_mul_overflow(count, sizes_[axis], &count)) return kInvalidDimValue;
        }
        return count;
    }
    bool IsScalar() const { return rank_ == 0; }
    void SetScalar() { rank_ = 0; }
    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? sizes_[axis] : kInvalidDimValue; }
    void SetDim(size_t axis, int64_t size) {
        if (axis >= kMaxDimNum) return;
        sizes_[axis] = size;
        rank_ = std::max(rank_, axis + 1);
    }
    Shape& AppendDim(int64_t size) {
        SetDim(rank_, size);
        return *this;
    }

private:
    size_t rank_ = 0;
    int64_t sizes_[kMaxDimNum] = {};
};

struct Stride : Shape {
    using Shape::Shape;
    int64_t GetStride(size_t axis) const { return GetDim(axis); }
    void SetStride(size_t axis, int64_t step) { SetDim(axis, step); }
    Stride& AppendStride(int64_t step) { return AppendDim(step), *this; }
};

class StorageShape {
public:
    StorageShape() = default;
    StorageShape(std::initializer_list<int64_t> origin, std::initializer_list<int64_t> storage)
        : origin_(origin), storage_(storage) {}
    const Shape& GetOriginShape() const { return origin_; }
    const Shape& GetShape() const { return origin_; }
    const Shape& GetStorageShape() const { return storage_; }
    Shape& MutableOriginShape() { return origin_; }
    Shape& MutableShape() { return origin_; }
    Shape& MutableStorageShape() { return storage_; }
    bool operator==(const StorageShape& other) const { return origin_ == other.origin_ && storage_ == other.storage_; }
    bool operator!=(const StorageShape& other) const { return !(*this == other); }

private:
    Shape origin_, storage_;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return format; }
    ge::Format GetStorageFormat() const { return format; }
    ge::Format format = ge::FORMAT_ND;
};

struct CompileTimeTensorDesc : StorageFormat {
    ge::DataType GetDataType() const { return dtype; }
    const StorageFormat& GetFormat() const { return *this; }
    ge::DataType dtype = ge::DT_UNDEFINED;
};

// It has values only if the definition says that the host depends on them.
struct Tensor : CompileTimeTensorDesc {
    const StorageShape& GetShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape.GetStorageShape(); }
    const Shape& GetOriginShape() const { return shape.GetOriginShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return static_cast<size_t>(ge::GetSizeInBytes(GetShapeSize(), dtype)); }
    const void* GetAddr() const { return values.empty() ? nullptr : values.data(); }
    template <typename T>
    const T* GetData() const {
        return static_cast<const T*>(GetAddr());
    }
    StorageShape shape;
    std::vector<char> values;
};

template <typename T>
struct Range {
    Range() = default;
    Range(T* lowest, T* highest) : low(lowest), high(highest) {}
    T* GetMin() const { return low; }
    T* GetMax() const { return high; }
    void SetMin(T* lowest) { low = lowest; }
    void SetMax(T* highest) { high = highest; }
    T *low = nullptr, *high = nullptr;
};

struct ContinuousVector {
    size_t GetSize() const { return count; }
    size_t GetCapacity() const { return count; }
    const void* GetData() const { return bytes.data(); }
    size_t count = 0;
    std::vector<char> bytes;
};
template <typename T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return reinterpret_cast<const T*>(bytes.data()); }
};

struct RuntimeAttrs {
    struct Attribute : ContinuousVector {
        bool is_list = false;
    };
    template <typename T>
    const T* GetAttrPointer(size_t index) const {
        if (index >= attributes.size()) return nullptr;
        const Attribute& found = attributes[index];
        return static_cast<const T*>(found.is_list ? &found : found.GetData());
    }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
    size_t GetAttrNum() const { return attributes.size(); }
    std::vector<Attribute> attributes;
};

class TilingData {
public:
    size_t GetCapacity() const { return bytes_.size(); }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }
    void* GetData() { return bytes_.data(); }
    const void* GetData() const { return bytes_.data(); }
    template <typename T>
    ge::graphStatus Append(const T* values, size_t count) {
        if (size_ + count * sizeof(T) > GetCapacity()) return ge::GRAPH_FAILED;
        memcpy(bytes_.data() + size_, values, count * sizeof(T));
        size_ += count * sizeof(T);
        return ge::GRAPH_SUCCESS;
    }
    template <typename T>
    ge::graphStatus Append(const T& value) {
        return Append(&value, 1);
    }

private:
    std::vector<char> bytes_ = std::vector<char>(256 << 10);
    size_t size_ = 0;
};

}  // namespace gert
