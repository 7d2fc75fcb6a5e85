// Random numbers from Philox 4x32.
#pragma once

#include <ascend_sim/vector.h>

namespace AscendC {
using PhiloxKey = uint32_t[2];
using PhiloxCounter = uint32_t[4];

// The rows lie side by side in the result, and `stride` numbers apart in the stream.
struct PhiloxRandomParams {
    uint32_t stride, row, column;
};
}  // namespace AscendC

namespace ascend_sim {
void draw_philox(const Operand& dst, const uint32_t* key, const uint32_t* counter, int rounds,
                 AscendC::PhiloxRandomParams rows, Site site);
}

namespace AscendC {

template <uint16_t rounds = 7, typename T>
void PhiloxRandom(const LocalTensor<T>& dst, const PhiloxKey& key, const PhiloxCounter& counter,
                  const PhiloxRandomParams& params, Site site = Site()) {
    static_assert(rounds == 7 || rounds == 10, "PhiloxRandom has 7 or 10 rounds");
    ascend_sim::draw_philox(ascend_sim::strided(dst), key, counter, rounds, params, site);
}
template <uint16_t rounds = 7, typename T>
void PhiloxRandom(const LocalTensor<T>& dst, const PhiloxKey& key, const PhiloxCounter& counter, uint16_t count,
                  Site site = Site()) {
    PhiloxRandom<rounds>(dst, key, counter, PhiloxRandomParams{0, 1, count}, site);
}

}  // namespace AscendC
