// What kernels print. It goes to standard output at once, so it survives a crash.
#include <cstdarg>

#include "state.h"

namespace ascend_sim {
namespace {

template <typename T>
T element_at(const uint8_t* data) {
    T value;
    memcpy(&value, data, sizeof value);
    return value;
}

std::string element_text(const uint8_t* data, Types type, uint32_t bytes) {
    using namespace types;
    if (type == F16) return text("%g", float(element_at<half>(data)));
    if (type == BF16) return text("%g", float(element_at<bfloat16_t>(data)));
    if (type == F32) return text("%.9g", element_at<float>(data));
    uint64_t bits = 0;
    memcpy(&bits, data, std::min<size_t>(bytes, sizeof bits));
    if (!(type & (I8 | I16 | I32 | I64))) return std::to_string(bits);
    const int unused = 64 - 8 * bytes;
    return std::to_string(static_cast<int64_t>(bits << unused) >> unused);
}

void print_elements(const uint8_t* data, const char* position, Types type, uint32_t bytes, uint32_t label,
                    uint32_t count) {
    std::string elements;
    for (uint32_t i = 0; i < count; ++i) elements += (i ? ", " : "") + element_text(data + i * bytes, type, bytes);
    print("DumpTensor: desc=%u, data_type=%s, position=%s, dump_size=%u, %s\n[%s]\n", label, type_name(type), position,
          count, describe(*core).c_str(), elements.c_str());
}

}  // namespace

void print(const char* format, ...) {
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    fflush(stdout);
}

void dump(LocalAddress address, Types type, uint32_t bytes, uint32_t label, uint32_t count, Site site) {
    launch->current = {0, PIPE_S, "DumpTensor", site};
    const uint8_t* data = checked_local(address, 0, uint64_t{count} * bytes, "the tensor");
    print_elements(data, memory_of(address) == Memory::UB ? "UB" : "local", type, bytes, label, count);
}

void dump(GlobalAddress address, Types type, uint32_t bytes, uint32_t label, uint32_t count, Site site) {
    launch->current = {0, PIPE_S, "DumpTensor", site};
    checked_global(address, 0, uint64_t{count} * bytes, false);
    print_elements(address.data, "GM", type, bytes, label, count);
}

}  // namespace ascend_sim
