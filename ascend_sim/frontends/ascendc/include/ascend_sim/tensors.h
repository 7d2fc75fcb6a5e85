// LocalTensor and GlobalTensor.
#pragma once

#include "machine.h"
#include "numbers.h"

namespace AscendC {
enum class TPosition : uint8_t {
    GM,
    A1,
    A2,
    B1,
    B2,
    C1,
    C2,
    CO1,
    CO2,
    VECIN,
    VECOUT,
    VECCALC,
    MAX,
    LCM = VECCALC,
};
using QuePosition = TPosition;
enum class CacheMode : uint8_t { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL, CACHE_MODE_LAST, CACHE_MODE_PERSISTENT };
enum class CacheRwMode : uint8_t { READ = 1, WRITE, RW };
}  // namespace AscendC

namespace ascend_sim {

Memory memory_at(AscendC::TPosition position);

// What `tensor(index)` gives: it reads or writes one element.
template <typename Tensor>
struct ElementOf {
    using T = typename Tensor::PrimType;
    Tensor tensor;
    uint64_t index;
    Site site;

    operator T() const { return tensor.GetValue(index, site); }
    void operator=(T value) const { tensor.SetValue(index, value, site); }
    void operator=(const ElementOf& other) const { *this = static_cast<T>(other); }
    void operator+=(T value) const { *this = static_cast<T>(static_cast<T>(*this) + value); }
    void operator-=(T value) const { *this = static_cast<T>(static_cast<T>(*this) - value); }
    void operator*=(T value) const { *this = static_cast<T>(static_cast<T>(*this) * value); }
    template <typename U, typename = std::enable_if_t<std::is_class_v<T> && std::is_arithmetic_v<U>>>
    explicit operator U() const {
        return static_cast<U>(static_cast<T>(*this));
    }
};

// What `a + b` gives for two tensors. Assigning it to a tensor runs the instruction.
struct Formula;
template <typename T>
struct Combination {
    const Formula& formula;
    LocalAddress a, b;
};
void combine(const Formula& formula, Types type, uint32_t element_bytes, uint32_t count, LocalAddress result,
             LocalAddress a, LocalAddress b);

}  // namespace ascend_sim

namespace AscendC {

using ascend_sim::Site;

template <typename T>
class LocalTensor {
public:
    using PrimType = T;

    LocalTensor() = default;
    LocalTensor(ascend_sim::LocalAddress start, uint64_t bytes) : address(start), bytes_(bytes) {}
    LocalTensor(TPosition position, uint32_t offset, uint32_t count, Site site = Site())
        : address(ascend_sim::fixed_buffer(ascend_sim::memory_at(position), offset, count * sizeof(T), site)),
          bytes_(count * sizeof(T)) {}

    void operator=(const ascend_sim::Combination<T>& of) const {
        ascend_sim::combine(of.formula, ascend_sim::type_of<T>, sizeof(T), GetSize(), address, of.a, of.b);
    }

    // What `a < b` gives, in vector_selection.h.
    template <typename Comparison, typename = decltype(&Comparison::store_bits)>
    void operator=(const Comparison& comparison) const {
        comparison.store_bits(address, ASCEND_SIM_CALLER);
    }

    LocalTensor operator[](uint32_t index) const {
        const uint64_t skipped = ascend_sim::bytes_of<T>(index);
        return {{address.data + skipped, address.buffer}, skipped < bytes_ ? bytes_ - skipped : 0};
    }
    ascend_sim::ElementOf<LocalTensor> operator()(uint32_t index, Site site = Site()) const {
        return {*this, index, site};
    }

    T GetValue(uint32_t index, Site site = Site()) const {
        T value;
        ascend_sim::load_scalar((*this)[index].address, &value, sizeof value, site);
        return value;
    }
    template <typename U>
    void SetValue(uint32_t index, U value, Site site = Site()) const {
        const T element = static_cast<T>(value);
        ascend_sim::store_scalar((*this)[index].address, &element, sizeof element, site);
    }

    template <typename U>
    LocalTensor<U> ReinterpretCast() const {
        return {address, bytes_};
    }
    uint32_t GetSize() const { return static_cast<uint32_t>(bytes_ * 2 / ascend_sim::bytes_of<T>(2)); }
    uint32_t GetLength() const { return static_cast<uint32_t>(bytes_); }
    void SetSize(uint32_t count) { bytes_ = ascend_sim::bytes_of<T>(count); }
    void SetBufferLen(uint32_t bytes) { bytes_ = bytes; }
    uint64_t GetPhyAddr(uint32_t index = 0) const { return reinterpret_cast<uint64_t>((*this)[index].address.data); }

    ascend_sim::LocalAddress address;

private:
    uint64_t bytes_ = 0;
};

template <typename T>
class GlobalTensor {
public:
    using PrimType = T;

    // The size bounds nothing, on a card or here. Accesses are checked against the allocation.
    void SetGlobalBuffer(T* buffer, uint64_t count = 0) {
        address.origin = address.data = reinterpret_cast<uint8_t*>(const_cast<std::remove_cv_t<T>*>(buffer));
        count_ = count;
    }

    GlobalTensor operator[](uint64_t index) const {
        GlobalTensor rest = *this;
        rest.address.data += ascend_sim::bytes_of<T>(index);
        rest.count_ = index < count_ ? count_ - index : 0;
        return rest;
    }
    ascend_sim::ElementOf<GlobalTensor> operator()(uint64_t index, Site site = Site()) const {
        return {*this, index, site};
    }

    T GetValue(uint64_t index, Site site = Site()) const {
        std::remove_cv_t<T> value;
        ascend_sim::load_scalar((*this)[index].address, &value, sizeof value, site);
        return value;
    }
    void SetValue(uint64_t index, T value, Site site = Site()) const {
        ascend_sim::store_scalar((*this)[index].address, &value, sizeof value, site);
    }

    uint64_t GetSize() const { return count_; }
    T* GetPhyAddr(uint64_t index = 0) const { return reinterpret_cast<T*>(address.data) + index; }
    template <CacheRwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode) {}  // it changes no value
    template <typename U>
    GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> other;
        other.SetGlobalBuffer(nullptr, count_ * sizeof(T) / sizeof(U));
        other.address = address;
        return other;
    }

    ascend_sim::GlobalAddress address;

private:
    uint64_t count_ = 0;
};

}  // namespace AscendC
