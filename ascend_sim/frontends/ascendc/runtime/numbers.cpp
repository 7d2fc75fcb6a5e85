// Rounding at run time, and the names of types.
#include <cmath>

#include "state.h"

namespace ascend_sim {

uint32_t encode_float(double value, FloatFormat format, RoundMode mode) {
    return rounding::encode_float(value, format, mode);
}

uint32_t encode_integer(uint64_t magnitude, bool negative, FloatFormat format, RoundMode mode) {
    return rounding::encode_integer(magnitude, negative, format, mode);
}

float decode_float(uint32_t bits, FloatFormat format) { return rounding::decode_float(bits, format); }

double round_to_whole(double value, RoundMode mode) {
    switch (mode) {
        case RoundMode::CAST_FLOOR: return std::floor(value);
        case RoundMode::CAST_CEIL: return std::ceil(value);
        case RoundMode::CAST_ROUND: return std::round(value);
        case RoundMode::CAST_TRUNC: return std::trunc(value);
        default: return std::nearbyint(value);
    }
}

int64_t saturate(double whole, int64_t lowest, int64_t highest) {
    if (std::isnan(whole)) return 0;
    return whole <= double(lowest) ? lowest : whole >= double(highest) ? highest : static_cast<int64_t>(whole);
}

const char* type_name(Types type) {
    static const char* const names[] = {"int8_t",   "uint8_t", "int16_t",  "uint16_t", "int32_t",
                                        "uint32_t", "int64_t", "uint64_t", "half",     "bfloat16_t",
                                        "float",    "bool",    "int4b_t",  "such"};
    return names[__builtin_ctz(type)];
}

}  // namespace ascend_sim
