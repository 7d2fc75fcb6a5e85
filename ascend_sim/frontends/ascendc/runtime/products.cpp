// The cube's arithmetic. One instruction sums its products in double and rounds once; a card's order is not known.
#include <cmath>

#include "cube.h"

namespace ascend_sim::cube {
namespace {

// Row after row, with the lowest mark of each.
struct Factors {
    int64_t depth;
    std::vector<float> values;
    std::vector<Mark> marks;
};
constexpr int64_t LANES = 8;  // independent sums, which the host computes side by side

Factors factors_of(const Dense& matrix, Types type) {
    const bool is_packed = type == types::I4;
    const int64_t depth = padded(matrix.columns << is_packed, LANES);
    Factors factors{depth, std::vector<float>(matrix.rows * depth), {}};
    for (int64_t row = 0; row < matrix.rows; ++row) {
        const uint8_t* bytes = &matrix.bytes[matrix.offset(row, 0)];
        float* values = &factors.values[row * depth];
        if (type & types::FLOATS) {
            widen(bytes, type, values, matrix.columns);
        } else if (is_packed) {
            for (int64_t at = 0; at < 2 * matrix.columns; ++at)
                values[at] = AscendC::int4b_t(bytes[at / 2] >> at % 2 * 4);
        } else {
            std::copy_n(reinterpret_cast<const int8_t*>(bytes), matrix.columns, values);
        }
        factors.marks.push_back(derived_mark(&matrix.marks[matrix.offset(row, 0)], matrix.columns * matrix.size));
    }
    return factors;
}

double dot(const float* a, const float* b, int64_t depth) {
    double sums[LANES] = {}, total = 0;
    for (int64_t at = 0; at < depth; at += LANES) {
#pragma GCC unroll 8
        for (int64_t lane = 0; lane < LANES; ++lane) sums[lane] += double{a[at + lane]} * b[at + lane];
    }
    for (const double sum : sums) total += sum;
    return total;
}

struct Mode {
    const char* name;
    Types sum, results;
    bool is_scaled, is_by_column;
};
constexpr Types BYTES = types::I8 | types::U8;
// In the order of QuantMode_t. With NoQuant, results have the type of the sums.
constexpr Mode MODES[] = {
    {"NoQuant", 0, 0, false, false},
    {"F322F16", types::F32, types::F16, false, false},
    {"F322BF16", types::F32, types::BF16, false, false},
    {"DEQF16", types::I32, types::F16, true, false},
    {"VDEQF16", types::I32, types::F16, true, true},
    {"QF322B8_PRE", types::F32, BYTES, true, false},
    {"VQF322B8_PRE", types::F32, BYTES, true, true},
    {"REQ8", types::I32, BYTES, true, false},
    {"VREQ8", types::I32, BYTES, true, true},
};

// The word has a float with 10 bits of fraction, a shift, an offset of 9 bits, and whether bytes are signed.
double scaled(double sum, uint64_t word, Types result) {
    if (word >> 36 & 1) not_modelled(launch->current.site, "a scale with its shift bit set");
    const float value = static_cast<float>(sum) * __builtin_bit_cast(float, static_cast<uint32_t>(word) & 0xFFFFE000);
    if (result == types::F16) return value;
    const int64_t offset = static_cast<int64_t>(word << 18) >> 55;
    const int64_t whole = saturate(std::nearbyint(value), -256, 255) + offset;
    return word >> 46 & 1 ? std::clamp<int64_t>(whole, -128, 127) : std::clamp<int64_t>(whole, 0, 255);
}

}  // namespace

Types sum_type(const char* name, Types a, Types b, Site site) {
    if (a == types::OTHER && !is_dav_2201()) not_modelled(site, "a product of this type");
    require_type(name, a, types::FLOATS | types::I8 | types::I4, types::FLOATS | types::I8, site);
    if (a != b) {
        stop("bad-instruction", site, "give both matrices one type", "%s cannot multiply %s by %s", name, type_name(a),
             type_name(b));
    }
    return a & types::FLOATS ? types::F32 : types::I32;
}

uint32_t cube_steps(int64_t m, int64_t n, int64_t k, const Place& a) {
    const int64_t pairs = blocks_in(m, FRACTAL_ROWS) * blocks_in(n, FRACTAL_ROWS) * blocks_in(k, a.block_elements());
    return static_cast<uint32_t>(pairs << (a.type == types::F32));
}

void add_product(Dense& sums, const Dense& a, const Dense& b, Types type) {
    const Factors left = factors_of(a, type), right = factors_of(b, type);
    const Types sum = type & types::FLOATS ? types::F32 : types::I32;
    for (int64_t row = 0; row < sums.rows; ++row) {
        for (int64_t column = 0; column < sums.columns; ++column) {
            const int64_t at = sums.offset(row, column);
            const double product = dot(&left.values[row * left.depth], &right.values[column * left.depth], left.depth);
            encode_into(&sums.bytes[at], sum, decode(&sums.bytes[at], sum) + product);
            const Mark mark =
                std::min({derived_mark(&sums.marks[at], sums.size), left.marks[row], right.marks[column]});
            memset(&sums.marks[at], mark, sums.size);
        }
    }
}

Dense rows_of_bias(const Matrix& bias, int64_t rows, int64_t columns, Types sum) {
    const Dense given = read(bias, 1, columns, "bias");
    Dense sums(rows, columns, sizeof(float));
    for (int64_t at = 0; at < rows * columns; ++at) {
        const int64_t from = given.offset(0, at % columns);
        encode_into(&sums.bytes[at * sums.size], sum, decode(&given.bytes[from], bias.place.type));
        memset(&sums.marks[at * sums.size], lowest_mark(&given.marks[from], given.size), sums.size);
    }
    return sums;
}

QuantMode_t conversion_to(Types result, Types sum, bool is_scaled, bool by_column) {
    for (const Mode& mode : MODES) {
        if (mode.sum != sum || !(mode.results & result)) continue;
        if (mode.is_scaled == is_scaled && mode.is_by_column == by_column) return QuantMode_t(&mode - MODES);
    }
    return NoQuant;
}

Dense converted(const Dense& sums, Types sum, const Place& target, const Conversion& conversion) {
    const Current& now = launch->current;
    require_range(now.site, now.name, "quantPre", conversion.mode, NoQuant, VREQ8);
    const Mode& mode = MODES[conversion.mode];
    if (conversion.mode == NoQuant ? target.type != sum : mode.sum != sum || !(mode.results & target.type)) {
        stop("bad-instruction", now.site, "set quantPre, or the scale, for these two types",
             "%s cannot turn %s into %s with %s", now.name, type_name(sum), type_name(target.type), mode.name);
    }
    if (mode.is_by_column && conversion.scales.type != types::U64) {
        stop("bad-instruction", now.site, "pass a tensor of uint64_t", "%s has no scales for %s", now.name, mode.name);
    }
    const Dense scales = read({conversion.scales, {}}, mode.is_by_column, sums.columns, "the scales");
    Dense results(sums.rows, sums.columns, target.size);
    for (int64_t at = 0; at < sums.rows * sums.columns; ++at) {
        double value = decode(&sums.bytes[at * sums.size], sum);
        Mark mark = lowest_mark(&sums.marks[at * sums.size], sums.size);
        uint64_t word = conversion.scale;
        if (mode.is_by_column) {
            memcpy(&word, &scales.bytes[scales.offset(0, at % sums.columns)], sizeof word);
            mark = std::min(mark, derived_mark(&scales.marks[scales.offset(0, at % sums.columns)], sizeof word));
        }
        if (conversion.has_relu && value < 0) value = 0;
        encode_into(&results.bytes[at * target.size], target.type,
                    mode.is_scaled ? scaled(value, word, target.type) : value);
        memset(&results.marks[at * target.size], mark, target.size);
    }
    return results;
}

}  // namespace ascend_sim::cube
