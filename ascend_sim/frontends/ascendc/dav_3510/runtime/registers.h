// What the register instructions are written with.
#pragma once

#include "extension.h"

namespace ascend_sim::registers {

// One element, with the mark of each of its bytes. The bytes beyond its width are a defined 0.
struct Lane {
    uint64_t bits, marks;
};
constexpr uint64_t ALL_DEFINED = ~uint64_t{0};
constexpr Lane ZERO{0, ALL_DEFINED};
using Row = std::array<Lane, REPEAT_BYTES>;

inline uint32_t width_of(const Lanes& operand) { return operand.element_bytes / operand.vector_count; }
inline uint32_t count_of(const Lanes& operand) { return REPEAT_BYTES / width_of(operand); }

void read(const Lanes& source, Row& row);
void write(const Lanes& target, const Row& row);
inline Row row_of(const Lanes& source) {
    Row row;
    read(source, row);
    return row;
}

// The marks of a value that is computed from lanes with these.
uint64_t lowest_marks(uint64_t a, uint64_t b);
inline uint64_t derived(uint64_t a, uint64_t b = ALL_DEFINED) {
    return (a & b) == ALL_DEFINED ? ALL_DEFINED : lowest_marks(a, b);
}

inline bool is_active(const MaskReg& mask, uint32_t bit) { return mask.bits.bytes[bit]; }
inline uint64_t marks_of(const MaskReg& mask, uint32_t bit) { return mask.bits.marks[bit] | ALL_DEFINED << 8; }
inline bool is_defined(const Vector& vector) { return lowest_mark(vector.marks, REPEAT_BYTES) == DEFINED; }
inline bool selects_every_word(const MaskReg& mask) {
    uint32_t all = 1;
    for (uint32_t i = 0; i < REPEAT_BYTES / 4; ++i) all &= reinterpret_cast<const uint32_t*>(mask.bits.bytes)[i];
    return all && is_defined(mask.bits);
}
// Writes the row's lanes that the mask selects. The others come from `otherwise`, or are 0.
void write_masked(const Lanes& target, Row& row, const MaskReg& mask, const Lanes* otherwise = nullptr);

double real_of(uint64_t bits, Types type);
Integer integer_of(uint64_t bits, Types type);
uint64_t bits_of_real(double value, Types type, RoundMode mode = RoundMode::CAST_RINT, bool saturates = false);
Integer saturated(Integer value, Types type);
// The chip's maximum gives NaN if either operand is NaN, and puts -0 below +0.
inline double larger(double a, double b) {
    return a != a ? a : b != b ? b : a == b ? (std::signbit(a) ? b : a) : std::max(a, b);
}

void require_one_of(Call call, const Lanes& operand, Types allowed);

// The units of the vector pipe. A cost is in cycles.
enum class Unit : uint8_t { LOAD, STORE, COMPUTE, COUNT };
struct Cost {
    Unit unit;
    uint32_t latency;
    uint32_t slots;  // of the unit's two in each cycle
};
constexpr Cost LOADING{Unit::LOAD, 9, 1}, STORING{Unit::STORE, 9, 2}, SIMPLE{Unit::COMPUTE, 7, 1},
    ELEMENTARY{Unit::COMPUTE, 16, 4}, SHUFFLING{Unit::COMPUTE, 11, 2}, REDUCING{Unit::COMPUTE, 20, 2};

// Starts a register instruction, and schedules it after its sources.
void begin(Call call, Cost cost, std::initializer_list<Lanes> results, std::initializer_list<Lanes> sources);

// A store that no LocalMemBar has followed yet.
struct LooseStore {
    const uint8_t *start, *end;
    const Vector* source;
    Call call;
};

// How many instructions may be under way at once.
constexpr uint32_t WINDOW = 48;

// The vector function that a core is in.
struct Function {
    uint32_t depth = 0;
    Tick tick = 0;
    uint64_t instructions = 0;
    uint32_t first_cycle = 0, last_cycle = 0, barrier_cycle = 0;
    std::array<uint32_t, WINDOW> ends{};
    std::array<uint64_t, static_cast<int>(Unit::COUNT)> slots{};
    std::deque<LooseStore> loose_stores;
    std::map<const UnalignReg*, Call> open_tails;
    int64_t squeezed_bytes = 0;  // by the latest Squeeze
};

}  // namespace ascend_sim::registers
