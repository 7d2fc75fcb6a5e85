// The atomic operations of threads. Each returns the value that it found.
#pragma once

#include "threads.h"

namespace ascend_sim::simt {

// No other thread runs between the two.
void begin_atomic(void* address, void* found, uint32_t bytes, const char* name, Site site);
void end_atomic(void* address, const void* value, uint32_t bytes);

template <typename T, typename Update>
T atomically(T* address, Update update, const char* name, Site site) {
    std::remove_cv_t<T> found;
    void* place = const_cast<std::remove_cv_t<T>*>(address);
    begin_atomic(place, &found, sizeof found, name, site);
    const auto value = static_cast<std::remove_cv_t<T>>(update(found));
    end_atomic(place, &value, sizeof value);
    return found;
}

}  // namespace ascend_sim::simt

#define ASCEND_SIM_ATOMIC_AS(name, formula, ...)                                                                    \
    template <typename T, typename V = std::remove_cv_t<T>>                                                         \
    V name(T* address, __VA_ARGS__, ascend_sim::Site site = ascend_sim::Site()) {                                   \
        return ascend_sim::simt::atomically(address, [&]([[maybe_unused]] V old) { return formula; }, #name, site); \
    }
#define ASCEND_SIM_ATOMIC(name, Name, formula, ...)               \
    ASCEND_SIM_ATOMIC_AS(asc_atomic_##name, formula, __VA_ARGS__) \
    ASCEND_SIM_ATOMIC_AS(atomic##Name, formula, __VA_ARGS__)      \
    namespace AscendC {                                           \
    ASCEND_SIM_ATOMIC_AS(Atomic##Name, formula, __VA_ARGS__)      \
    namespace Simt {                                              \
    using AscendC::Atomic##Name;                                  \
    }                                                             \
    }
#define ASCEND_SIM_GIVEN std::common_type_t<T> value

ASCEND_SIM_ATOMIC(add, Add, old + value, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(sub, Sub, old - value, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(exch, Exch, value, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(max, Max, old < value ? value : old, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(min, Min, value < old ? value : old, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(and, And, old& value, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(or, Or, old | value, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(xor, Xor, old ^ value, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(inc, Inc, old >= value ? 0 : old + 1, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(dec, Dec, old == 0 || old > value ? value : old - 1, ASCEND_SIM_GIVEN)
ASCEND_SIM_ATOMIC(cas, Cas, old == expected ? value : old, std::common_type_t<T> expected, ASCEND_SIM_GIVEN)

#undef ASCEND_SIM_GIVEN
#undef ASCEND_SIM_ATOMIC
#undef ASCEND_SIM_ATOMIC_AS
