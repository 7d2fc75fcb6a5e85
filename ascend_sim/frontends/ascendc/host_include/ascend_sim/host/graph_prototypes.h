// REG_OP declares an operator for graphs. Host code includes such declarations, and they say nothing that it needs.
#pragma once

#include "definitions.h"

namespace ge {
struct GraphPrototype {
    constexpr GraphPrototype entry() const { return *this; }
};
}  // namespace ge

#define REG_OP(type) [[maybe_unused]] constexpr auto ASCEND_SIM_FRESH_NAME = ::ge::GraphPrototype()
#define INPUT(...) entry()
#define OPTIONAL_INPUT(...) entry()
#define DYNAMIC_INPUT(...) entry()
#define OUTPUT(...) entry()
#define DYNAMIC_OUTPUT(...) entry()
#define ATTR(...) entry()
#define REQUIRED_ATTR(...) entry()
#define DATATYPE(...) entry()
#define OP_END_FACTORY_REG(type) entry();
