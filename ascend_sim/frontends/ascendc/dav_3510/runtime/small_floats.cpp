// The floats of 8 and 4 bits. Each has so few values that rounding is a search among them.
#include "extension.h"

namespace ascend_sim {
namespace {

double decode_fields(uint32_t size, int fraction_bits, int bias) {
    const int field = size >> fraction_bits;
    const uint32_t fraction = size & ((1u << fraction_bits) - 1);
    return std::ldexp(fraction | (field ? 1u << fraction_bits : 0), std::max(field, 1) - bias - fraction_bits);
}

// A prefix gives the width of the exponent, which is a sign and a magnitude with a hidden leading one.
double decode_hifloat8(uint32_t size) {
    if (size < 8) return size ? std::ldexp(1, int(size) - 23) : 0;
    const int width = size >= 0x60 ? 4 : size >= 0x40 ? 3 : size >= 0x20 ? 2 : size >= 0x10 ? 1 : 0;
    const int fraction_bits = std::min(3, 5 - width);
    const uint32_t field = size >> fraction_bits & ((1u << width) - 1), top = (1u << width) >> 1;
    const int exponent = (field & top ? -1 : 1) * int(field | top);
    return std::ldexp((size & ((1u << fraction_bits) - 1)) | 1u << fraction_bits, exponent - fraction_bits);
}

struct SmallFormat {
    uint32_t sign, nan;
    // The code after the largest number: an infinity or a NaN, or 0 if the type has neither.
    uint32_t overflow;
    std::vector<std::pair<double, uint32_t>> ladder{};  // magnitudes and their codes, rising
};

double magnitude_of(uint32_t size, Types type) {
    switch (type) {
        case types::E4M3: return decode_fields(size, 3, 7);
        case types::E5M2: return decode_fields(size, 2, 15);
        case types::E2M1: return decode_fields(size, 1, 1);
        case types::E1M2: return decode_fields(size, 2, 1);
        default: return decode_hifloat8(size);
    }
}

const SmallFormat& format_of(Types type) {
    static std::map<Types, SmallFormat> formats = {
        {types::E4M3, {0x80, 0x7f, 0x7f}}, {types::E5M2, {0x80, 0x7e, 0x7c}}, {types::HIF8, {0x80, 0x80, 0x6f}},
        {types::E2M1, {8, 0, 0}},          {types::E1M2, {8, 0, 0}},
    };
    SmallFormat& format = formats.at(type);
    if (!format.ladder.empty()) return format;
    for (uint32_t size = 0; size < format.sign && (type != types::E5M2 || size <= format.overflow); ++size) {
        format.ladder.emplace_back(magnitude_of(size, type), size);
    }
    std::sort(format.ladder.begin(), format.ladder.end());
    return format;
}

}  // namespace

double decode_small(uint32_t bits, Types type) {
    if (type == types::E8M0) return bits == 0xff ? NAN : std::ldexp(1, int(bits) - 127);
    const SmallFormat& format = format_of(type);
    const uint32_t size = bits & (format.sign - 1);
    if (type == types::HIF8 ? bits == format.nan : format.nan && (size == format.nan || size > format.overflow)) {
        return NAN;
    }
    const double magnitude = format.overflow && size == format.overflow ? INFINITY : magnitude_of(size, type);
    return bits & format.sign ? -magnitude : magnitude;
}

uint32_t encode_small(double value, Types type, RoundMode mode, bool saturates) {
    if (type == types::E8M0) return encode_float(value, {8, 7}, RoundMode::CAST_TRUNC) >> 7 & 0xff;
    const SmallFormat& format = format_of(type);
    if (std::isnan(value)) return saturates ? 0 : format.nan;
    const bool is_negative = std::signbit(value);
    const auto& ladder = format.ladder;
    const double size = std::min(std::fabs(value), ladder.back().first);
    auto chosen = std::lower_bound(ladder.begin(), ladder.end(), std::pair{size, 0u});
    if (chosen->first != size) {
        // Two more bits say where it lies between its neighbours.
        const double middle = (chosen[-1].first + chosen->first) / 2;
        const uint32_t odd = chosen[-1].second & 1, between = 1 + (size >= middle) + (size > middle);
        if (rounding::shift_rounding(odd << 2 | between, 2, is_negative, mode) == odd) --chosen;
    }
    if (saturates && format.overflow && chosen->second == format.overflow) --chosen;
    const bool has_sign = is_negative && (type != types::HIF8 || chosen->second);
    return chosen->second | (has_sign ? format.sign : 0);
}

const char* name_of_type(Types type) {
    static const char* const names[] = {"fp8_e4m3fn_t", "fp8_e5m2_t",   "fp8_e8m0_t", "hifloat8_t",
                                        "fp4x2_e2m1_t", "fp4x2_e1m2_t", "complex"};
    return type > types::OTHER ? names[__builtin_ctz(type >> 16)] : type_name(type);
}

}  // namespace ascend_sim
