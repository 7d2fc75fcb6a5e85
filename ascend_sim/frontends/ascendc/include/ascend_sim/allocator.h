// LocalMemAllocator, for kernels that lay out local memory without a TPipe.
#pragma once

#include "tensors.h"

namespace AscendC {

enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };

constexpr TPosition position_in(Hardware memory) {
    switch (memory) {
        case Hardware::L1: return TPosition::A1;
        case Hardware::L0A: return TPosition::A2;
        case Hardware::L0B: return TPosition::B2;
        case Hardware::L0C: return TPosition::CO1;
        case Hardware::BIAS: return TPosition::C2;
        default: return TPosition::VECCALC;
    }
}

template <Hardware memory = Hardware::UB>
class LocalMemAllocator {
public:
    uint32_t GetCurAddr() const { return used_; }

    template <TPosition position, typename T>
    LocalTensor<T> Alloc(uint32_t count, Site site = Site()) {
        const uint32_t start = used_;
        used_ += count * sizeof(T);
        return {position, start, count, site};
    }
    template <TPosition position, typename T, uint32_t count>
    LocalTensor<T> Alloc(Site site = Site()) {
        return Alloc<position, T>(count, site);
    }
    template <typename T>
    LocalTensor<T> Alloc(uint32_t count, Site site = Site()) {
        return Alloc<position_in(memory), T>(count, site);
    }
    template <typename T, uint32_t count>
    LocalTensor<T> Alloc(Site site = Site()) {
        return Alloc<T>(count, site);
    }

private:
    uint32_t used_ = 0;
};

}  // namespace AscendC
