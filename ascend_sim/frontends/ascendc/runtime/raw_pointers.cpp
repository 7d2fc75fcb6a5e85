// Checks loads and stores through raw pointers.
//
// Kernels are built with -fsanitize=kernel-address, which makes the compiler call these before each access.
#include "state.h"

namespace ascend_sim {
namespace {

// The simulator's device addresses. The host's own lie far below or above.
constexpr uintptr_t DEVICE_START = 0x1240'0000'0000;
constexpr uintptr_t DEVICE_BYTES = 0x0dc0'0000'0000;

inline void watch_pointer(uint8_t* data, size_t bytes, bool writes, void* caller) {
    if (!core || is_computing) return;
    const char* name = writes ? "a store through a pointer" : "a load through a pointer";
    const Site site(nullptr, reinterpret_cast<uintptr_t>(caller));
    const auto address = reinterpret_cast<uintptr_t>(data);
    const Pages& local = core->local->values;
    const bool is_global = address - DEVICE_START < DEVICE_BYTES;
    if (!is_global && address - reinterpret_cast<uintptr_t>(local.data) >= local.size) return;
    if (core->watch_pointer) {
        core->watch_pointer(data, bytes, writes, name, site);
    } else if (is_global) {
        watch_global({data, data}, bytes, writes, name, site);
    } else {
        watch_local(local_address(data, site), bytes, writes, name, site);
    }
}

}  // namespace
}  // namespace ascend_sim

#define ASCEND_SIM_WATCH(suffix, bytes, ...)                                        \
    extern "C" void __asan_load##suffix##_noabort(uint8_t* data, ##__VA_ARGS__) {   \
        ascend_sim::watch_pointer(data, bytes, false, __builtin_return_address(0)); \
    }                                                                               \
    extern "C" void __asan_store##suffix##_noabort(uint8_t* data, ##__VA_ARGS__) {  \
        ascend_sim::watch_pointer(data, bytes, true, __builtin_return_address(0));  \
    }

ASCEND_SIM_WATCH(1, 1)
ASCEND_SIM_WATCH(2, 2)
ASCEND_SIM_WATCH(4, 4)
ASCEND_SIM_WATCH(8, 8)
ASCEND_SIM_WATCH(16, 16)
ASCEND_SIM_WATCH(N, bytes, size_t bytes)

extern "C" void __asan_handle_no_return() {}
extern "C" void __asan_before_dynamic_init(const char*) {}
extern "C" void __asan_after_dynamic_init() {}
