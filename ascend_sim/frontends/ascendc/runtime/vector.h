// What the runtime library's vector instructions are written with.
#pragma once

#include "state.h"

namespace ascend_sim {

constexpr int64_t MAX_REPEATS = 255;
constexpr int MAX_SOURCES = 3;

inline bool is_dav_2201() { return launch->setup.kernel->arch == 2201; }
// Stops unless the running architecture has the instruction for this type.
void require_type(const char* name, Types type, Types dav_2201, Types dav_3510, Site site);
// The types of 2 and 4 bytes.
constexpr Types HALF_WORDS_AND_WORDS = types::FLOATS | types::I16 | types::U16 | types::I32 | types::U32;
constexpr Types ANY_TYPE = ~Types{0};

// One repeat of an operand, with its elements side by side.
struct Register {
    alignas(8) uint8_t bytes[REPEAT_BYTES];
    Mark marks[REPEAT_BYTES];
};

// An instruction's way through its repeats. Making one issues the instruction.
class Walk {
public:
    // `cycles` is the cost of one repeat.
    Walk(const char* name, Extent extent, uint32_t element_bytes, Site site, uint32_t cycles = 1,
         int64_t max_repeats = MAX_REPEATS);

    bool is_active(uint64_t repeat, uint32_t lane) const;
    // Calls visit(first lane, lanes) for each run of active lanes.
    template <typename Visit>
    void for_each_run(uint64_t repeat, Visit visit) const {
        const uint32_t leading = leading_lanes(repeat);
        if (leading) return visit(0u, leading);
        for (uint32_t start = 0, end; start < lanes; start = end + 1) {
            for (end = start; end < lanes && is_active(repeat, end);) ++end;
            if (end > start) visit(start, end - start);
        }
    }
    // Both touch only the active lanes.
    void read(const Source& source, uint64_t repeat, Register& values, const char* operand) const;
    void write(const Operand& target, uint64_t repeat, const Register& values) const;

    uint32_t lanes;
    bool is_dense;  // each repeat follows the one before, whatever the width of the elements
    uint64_t repeat_count;
    VectorMask mask;

private:
    // If the active lanes are the first ones, their number; else 0.
    uint32_t leading_lanes(uint64_t repeat) const;
};

// A bit-exact move. It is no use of the bytes, so they may be unwritten.
void read_bytes(LocalAddress source, uint64_t offset, uint64_t bytes, uint8_t* values, Mark* marks,
                const char* operand = "src");
void write_bytes(LocalAddress target, uint64_t offset, uint64_t bytes, const uint8_t* values, const Mark* marks);

// One element of any type up to 32 bits, exactly.
struct Number {
    double value = 0;
    Mark mark = DEFINED;
};
double decode(const uint8_t* element, Types type);
// Floats round to nearest even, and integers wrap.
void encode_into(uint8_t* element, Types type, double value);
double rounded_to(Types type, double value);
Number number_in(const Register& values, uint32_t lane, const Operand& operand);
std::vector<Number> read_numbers(const Operand& source, uint64_t first, uint64_t count, const char* operand = "src");
void write_numbers(const Operand& target, uint64_t first, const std::vector<Number>& numbers);

// Element-wise work: `compute` makes `count` neighbouring results from as many elements of each source.
struct ElementWork {
    const char* name;
    Extent extent;
    Site site;
    Operand result;
    std::vector<Source> sources;
    std::function<void(uint8_t* result, const uint8_t* const* sources, uint32_t count)> compute;
    uint32_t cycles = 1;
    bool is_bytewise = false;  // each byte of the result depends only on the same byte of the sources
};
void execute(const ElementWork& work);

using Integer = __int128;                 // it holds every integer type
constexpr uint32_t CHUNK = REPEAT_BYTES;  // the most elements that `compute` gets

// Calls visit(T{}) with the C++ type.
template <typename Visit>
void with_type(Types type, Visit visit) {
    switch (type) {
        case types::I8: return visit(int8_t{});
        case types::I16: return visit(int16_t{});
        case types::U16: return visit(uint16_t{});
        case types::I32: return visit(int32_t{});
        case types::U32: return visit(uint32_t{});
        case types::I64: return visit(int64_t{});
        case types::U64: return visit(uint64_t{});
        case types::F16: return visit(half{});
        case types::BF16: return visit(bfloat16_t{});
        case types::F32: return visit(float{});
        default: return visit(uint8_t{});
    }
}

// For `Wider` of float or Integer.
template <typename Wider>
void widen(const uint8_t* elements, Types type, Wider* wide, uint32_t count) {
    with_type(type, [&](auto zero) {
        using T = decltype(zero);
        if constexpr (std::is_integral_v<T> != std::is_same_v<Wider, float>) {
            std::copy_n(reinterpret_cast<const T*>(elements), count, wide);
        }
    });
}

}  // namespace ascend_sim
