// The state that a core of DAV_3510 adds.
#pragma once

#include <cmath>

#include "vector.h"

namespace ascend_sim {

size_t next_part_number();

// A part of the core's state, made at its first use.
template <typename Part>
Part& state_of_core() {
    using Parts = std::vector<std::shared_ptr<void>>;
    static const size_t number = next_part_number();
    if (!core->extension) core->extension = std::make_shared<Parts>();
    Parts& parts = *static_cast<Parts*>(core->extension.get());
    if (parts.size() <= number) parts.resize(number + 1);
    if (!parts[number]) parts[number] = std::make_shared<Part>();
    return *static_cast<Part*>(parts[number].get());
}

inline uint64_t ub_bytes() { return launch->setup.memory_bytes[static_cast<int>(Memory::UB)]; }

// The bits of the control register.
enum class Control { KEEPS_INFINITIES = 48, KEEPS_NAN = 50, INTEGERS_SATURATE = 53, CASTS_WRAP = 59, IS_GLOBAL = 60 };
inline bool is_set(Control bit) { return control_register() >> static_cast<int>(bit) & 1; }

inline bool is_small_float(Types type) { return type > types::OTHER && type != types::COMPLEX; }
const char* name_of_type(Types type);

}  // namespace ascend_sim
