// How the host packs a kernel's template arguments into a tiling key. operators/template_keys.py unpacks it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "template_key_names.h"

constexpr uint64_t INVALID_TILING_KEY = ~uint64_t{0};

namespace ascend_sim {

struct KeyPart {
    uint32_t bits;
    std::vector<uint64_t> listed{};  // if there are any, the key has a value's position among them
};

inline KeyPart listed_part(uint32_t bits, std::vector<uint64_t> words) {
    KeyPart part{bits};
    size_t next = 1;
    for (uint64_t range = 0, ranges = words.at(0) == ASCENDC_TPL_UI_LIST ? 0 : words.at(next++); range < ranges;
         ++range, next += 2) {
        for (uint64_t value = words.at(next); value <= words.at(next + 1); ++value) part.listed.push_back(value);
    }
    if (words[0] != ASCENDC_TPL_UI_RANGE) part.listed.insert(part.listed.end(), words.begin() + next, words.end());
    return part;
}

template <typename... Values>
uint64_t pack_key(const std::vector<KeyPart>& parts, Values... given) {
    const uint64_t values[] = {static_cast<uint64_t>(given)...};
    uint64_t key = 0, shift = 0;
    for (size_t i = 0; i < std::min(parts.size(), sizeof...(given)); shift += parts[i++].bits) {
        const auto& listed = parts[i].listed;
        const auto found = std::find(listed.begin(), listed.end(), values[i]);
        if (shift + parts[i].bits > 64 || (!listed.empty() && found == listed.end())) return INVALID_TILING_KEY;
        key |= (listed.empty() ? values[i] : found - listed.begin()) << shift;
    }
    return key;
}

}  // namespace ascend_sim

#define ASCENDC_TPL_DTYPE_DECL(...) ::ascend_sim::KeyPart{8}
#define ASCENDC_TPL_DATATYPE_DECL(...) ::ascend_sim::KeyPart{8}
#define ASCENDC_TPL_FORMAT_DECL(...) ::ascend_sim::KeyPart{8}
#define ASCENDC_TPL_KERNEL_TYPE_DECL(...) ::ascend_sim::KeyPart{8}
#define ASCENDC_TPL_BOOL_DECL(...) ::ascend_sim::KeyPart{1}
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) ::ascend_sim::listed_part(bits, {__VA_ARGS__})
#define ASCENDC_TPL_ARGS_DECL(type, ...) \
    static const std::vector<::ascend_sim::KeyPart> ascend_sim_key_parts { __VA_ARGS__ }
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) ::ascend_sim::pack_key(ascend_sim_key_parts, __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
