// The special registers of DAV_3510, its locks between pipes, and its scalar helpers.
#pragma once

#include <ascend_sim/constants.h>
#include <ascend_sim/tensors.h>

namespace ascend_sim {
uint64_t control_register();
void set_control_register(uint64_t value, Site site);
// AR: the bytes that Squeeze has kept.
int64_t& squeezed_bytes();
void lock_mutex(pipe_t pipe, int id, Site site);
void unlock_mutex(pipe_t pipe, int id, Site site);
int take_mutex(Site site);
void release_mutex(int id, Site site);

// Half keeps its infinities, and every cast to an integer saturates.
constexpr uint64_t DEFAULT_CONTROL = uint64_t{1} << 60 | uint64_t{1} << 48 | 8;
template <int start, int end>
constexpr uint64_t bit_field = ~uint64_t{0} >> (63 - end + start) << start;
}  // namespace ascend_sim

namespace AscendC {

constexpr uint32_t VECTOR_REG_WIDTH_2XVL = 2 * VECTOR_REG_WIDTH;
constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }

template <int8_t startBit, int8_t endBit>
int64_t GetCtrlSpr() {
    return (ascend_sim::control_register() & ascend_sim::bit_field<startBit, endBit>) >> startBit;
}
template <int8_t startBit, int8_t endBit>
void SetCtrlSpr(int64_t value, Site site = Site()) {
    using namespace ascend_sim;
    set_control_register((control_register() & ~bit_field<startBit, endBit>) | uint64_t(value) << startBit, site);
}
template <int8_t startBit, int8_t endBit>
void ResetCtrlSpr(Site site = Site()) {
    constexpr uint64_t after_reset = ascend_sim::DEFAULT_CONTROL & ~ascend_sim::bit_field<48, 48>;
    SetCtrlSpr<startBit, endBit>((after_reset & ascend_sim::bit_field<startBit, endBit>) >> startBit, site);
}

enum class SpecialPurposeReg { AR };
template <SpecialPurposeReg>
int64_t GetSpr() {
    return ascend_sim::squeezed_bytes();
}
template <SpecialPurposeReg>
void ClearSpr() {
    ascend_sim::squeezed_bytes() = 0;
}

using MutexID = uint8_t;
inline MutexID AllocMutexID(Site site = Site()) { return static_cast<MutexID>(ascend_sim::take_mutex(site)); }
inline void ReleaseMutexID(MutexID id, Site site = Site()) { ascend_sim::release_mutex(id, site); }
struct Mutex {
    template <pipe_t pipe>
    static void Lock(MutexID id, Site site = Site()) {
        ascend_sim::lock_mutex(pipe, id, site);
    }
    template <pipe_t pipe>
    static void Unlock(MutexID id, Site site = Site()) {
        ascend_sim::unlock_mutex(pipe, id, site);
    }
};

// What Simt::UintDiv needs to divide by multiplying.
template <typename T>
void GetUintDivMagicAndShift(T& magic, T& shift, T divisor) {
    using Double = unsigned __int128;
    shift = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    magic = divisor ? static_cast<T>((((Double{1} << shift) - divisor) << 8 * sizeof(T)) / divisor + 1) : 0;
}

}  // namespace AscendC
