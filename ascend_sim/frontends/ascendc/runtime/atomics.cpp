// The atomic modes of writes to global memory. Cores add in the order of their turns; a card's order varies.
#include "state.h"

namespace ascend_sim {
namespace {

template <typename T>
void combine_as(uint8_t* target, const uint8_t* values, uint64_t bytes) {
    for (uint64_t at = 0; at + sizeof(T) <= bytes; at += sizeof(T)) {
        T stored, given;
        memcpy(&stored, target + at, sizeof(T));
        memcpy(&given, values + at, sizeof(T));
        const Wide<T> a = stored, b = given;
        const Atomic operation = core->atomic;
        stored = static_cast<T>(operation == Atomic::ADD   ? a + b
                                : operation == Atomic::MAX ? std::max(a, b)
                                                           : std::min(a, b));
        memcpy(target + at, &stored, sizeof(T));
    }
}

}  // namespace

void set_atomic(Atomic operation, Types type, Site site) {
    using namespace types;
    if (!(type & (FLOATS | I8 | I16 | I32))) lacks_type("an atomic copy", type, site);
    core->atomic = operation;
    core->atomic_type = type;
}

void combine_atomically(uint8_t* target, const uint8_t* values, uint64_t bytes) {
    switch (core->atomic_type) {
        case types::F16: return combine_as<half>(target, values, bytes);
        case types::BF16: return combine_as<bfloat16_t>(target, values, bytes);
        case types::I8: return combine_as<int8_t>(target, values, bytes);
        case types::I16: return combine_as<int16_t>(target, values, bytes);
        case types::I32: return combine_as<int32_t>(target, values, bytes);
        default: return combine_as<float>(target, values, bytes);
    }
}

}  // namespace ascend_sim
