// Reductions within a register.
#include "registers.h"

namespace ascend_sim::registers {
namespace {

// Floats are added as a binary tree, and each sum is rounded.
uint64_t sum_of(const Lane* group, uint32_t count, Types type) {
    if (count == 1) return type & types::FLOATS ? group->bits : static_cast<uint64_t>(integer_of(group->bits, type));
    const uint64_t a = sum_of(group, count / 2, type), b = sum_of(group + count / 2, count / 2, type);
    return type & types::FLOATS ? bits_of_real(real_of(a, type) + real_of(b, type), type) : a + b;
}

// A NaN beats every number.
bool beats(uint64_t bits, uint64_t best, Types type, bool is_max) {
    if (type & types::INTEGERS) {
        return is_max ? integer_of(bits, type) > integer_of(best, type)
                      : integer_of(bits, type) < integer_of(best, type);
    }
    const double sign = is_max ? 1 : -1, a = sign * real_of(bits, type), b = sign * real_of(best, type);
    return !std::isnan(b) && (std::isnan(a) || a > b || (a == b && std::signbit(b) && !std::signbit(a)));
}

// What a lane that the mask leaves out counts as.
uint64_t neutral(ReduceType kind, Types type) {
    if (kind == ReduceType::SUM) return 0;
    const int sign = kind == ReduceType::MAX ? -1 : 1;
    return type & types::FLOATS ? bits_of_real(sign * INFINITY, type) : saturated(sign * (Integer{1} << 64), type);
}

}  // namespace

void reduce(Call call, ReduceType kind, Group group, const MaskReg& mask, const Lanes& dst, const Lanes& src) {
    using namespace types;
    begin(call, REDUCING, {dst}, {src, lanes(mask)});
    const Types integers = I16 | U16 | I32 | U32 | (group == Group::REGISTER ? I64 | U64 : 0);
    require_one_of(call, src, F16 | F32 | (group == Group::PAIR ? 0 : integers));
    const uint32_t count = count_of(src), width = width_of(src);
    const uint32_t size = group == Group::REGISTER ? count : group == Group::BLOCK ? BLOCK_BYTES / width : 2;
    Row from = row_of(src), row;
    row.fill(ZERO);
    for (uint32_t start = 0; start < count; start += size) {
        uint64_t marks = ALL_DEFINED;
        uint32_t best = start;
        for (uint32_t i = start; i < start + size; ++i) {
            if (!is_active(mask, i * width)) from[i] = {neutral(kind, src.type), ALL_DEFINED};
            marks = derived(marks, derived(from[i].marks, marks_of(mask, i * width)));
            if (kind != ReduceType::SUM && beats(from[i].bits, from[best].bits, src.type, kind == ReduceType::MAX))
                best = i;
        }
        row[start / size] = {kind == ReduceType::SUM ? sum_of(&from[start], size, src.type) : from[best].bits, marks};
        if (kind != ReduceType::SUM && group == Group::REGISTER) row[1] = {best, marks};
    }
    write(dst, row);
}

void count_values(Call call, HistogramsBinType bins, HistogramsType kind, const MaskReg& mask, const Lanes& dst,
                  const Lanes& src) {
    begin(call, REDUCING, {dst}, {dst, src, lanes(mask)});
    require_one_of(call, src, types::U8);
    require_one_of(call, dst, types::U16);
    const Row values = row_of(src);
    std::array<uint32_t, 256> counts{};
    uint64_t marks = ALL_DEFINED;
    for (uint32_t i = 0; i < REPEAT_BYTES; ++i) {
        if (!is_active(mask, i)) continue;
        ++counts[values[i].bits];
        marks = derived(marks, values[i].marks);
    }
    for (size_t value = 1; kind == HistogramsType::ACCUMULATE && value < counts.size(); ++value) {
        counts[value] += counts[value - 1];
    }
    Row row = row_of(dst);
    const uint32_t first = bins == HistogramsBinType::BIN0 ? 0 : count_of(dst);
    for (uint32_t i = 0; i < count_of(dst); ++i)
        row[i] = {row[i].bits + counts[first + i], derived(row[i].marks, marks)};
    write(dst, row);
}

}  // namespace ascend_sim::registers
