// Philox 4x32, by Salmon and others (2011).
#include "extension.h"

namespace ascend_sim {
namespace {

std::array<uint32_t, 4> philox(__uint128_t counter, const uint32_t* key, int rounds) {
    auto words = __builtin_bit_cast(std::array<uint32_t, 4>, counter);
    for (uint32_t round = 0; round < uint32_t(rounds); ++round) {
        const uint64_t first = uint64_t{0xd2511f53} * words[0], second = uint64_t{0xcd9e8d57} * words[2];
        words = {uint32_t(second >> 32) ^ words[1] ^ (key[0] + round * 0x9e3779b9), uint32_t(second),
                 uint32_t(first >> 32) ^ words[3] ^ (key[1] + round * 0xbb67ae85), uint32_t(first)};
    }
    return words;
}

// The low bits become the fraction of a number from 1 to 2.
uint32_t uniform_float(uint32_t bits) {
    return __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, 0x3f800000 | (bits & 0x7fffff)) - 1);
}

}  // namespace

void draw_philox(const Operand& dst, const uint32_t* key, const uint32_t* counter, int rounds,
                 AscendC::PhiloxRandomParams rows, Site site) {
    const char* name = "PhiloxRandom";
    const uint64_t count = uint64_t{rows.row} * rows.column;
    require_type(name, dst.type, 0, types::I32 | types::U32 | types::F32, site);
    require_range(site, name, "stride % 4", rows.stride % 4, 0, 0);
    issue(PIPE_V, name, 4 * count, (count / REPEAT_BYTES + 1) * 6 * rounds, site);
    require_aligned(dst.address, "dst");
    memset(write_local(dst.address, 0, 4 * count, "dst"), DEFINED, 4 * count);
    __uint128_t start;
    memcpy(&start, counter, sizeof start);
    auto* results = reinterpret_cast<uint32_t*>(dst.address.data);
    for (uint64_t i = 0; i < count; ++i) {
        const uint64_t position = i / rows.column * rows.stride + i % rows.column;
        const uint32_t bits = philox(start + position / 4, key, rounds)[position % 4];
        results[i] = dst.type == types::F32 ? uniform_float(bits) : bits;
    }
}

}  // namespace ascend_sim
