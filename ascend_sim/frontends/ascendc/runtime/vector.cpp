// Walks a vector instruction's repeats, mask and strides, and checks each run of neighbouring elements.
#include "state.h"

namespace ascend_sim {
namespace {

constexpr int64_t MAX_REPEATS = 255;
constexpr uint32_t MASK_BITS = 128;

using Offsets = std::array<uint64_t, MAX_OPERANDS>;

const char* operand_name(const VectorInstruction& instruction, int position) {
    static const char* const names[] = {"dst", "src0", "src1", "src2"};
    return position == 1 && instruction.operand_count == 2 ? "src" : names[position];
}

// The result is made aside, because it may lie over a source. The chip reads a repeat before it writes it.
void compute_run(const VectorInstruction& instruction, const Offsets& offsets, uint64_t count) {
    static std::vector<uint8_t> values;
    static std::vector<Mark> marks;
    const VectorOperand& result = instruction.operands[0];
    const uint64_t size = result.element_bytes, bytes = count * size;
    checked_local(result.address, offsets[0], bytes, "dst");
    if (values.size() < bytes) values.resize(bytes);
    marks.assign(bytes, DEFINED);

    uint8_t* data[MAX_OPERANDS] = {values.data()};
    for (int position = 1; position < instruction.operand_count; ++position) {
        const VectorOperand& source = instruction.operands[position];
        const uint64_t width = source.element_bytes;
        const Mark* read =
            read_local(source.address, offsets[position], count * width, operand_name(instruction, position));
        data[position] = source.address.data + offsets[position];
        if (lowest_mark(read, count * width) == DEFINED) continue;
        for (uint64_t i = 0; i < count; ++i) {
            memset(&marks[i * size], std::min(marks[i * size], derived_mark(read + i * width, width)), size);
        }
    }
    is_computing = true;
    instruction.compute(instruction.formula, data, count);
    is_computing = false;
    memcpy(write_local(result.address, offsets[0], bytes, "dst"), marks.data(), bytes);
    memcpy(result.address.data + offsets[0], values.data(), bytes);
}

bool is_selected(const VectorMask& mask, uint32_t element) {
    return element >= MASK_BITS || ((element < 64 ? mask.low >> element : mask.high >> (element - 64)) & 1);
}

// In counter mode, `limit` is the number of elements that are left.
void compute_repeat(const VectorInstruction& instruction, uint64_t repeat, uint32_t widest, uint64_t limit) {
    const VectorOperand* operands = instruction.operands;
    const bool has_gaps = std::any_of(operands, operands + instruction.operand_count,
                                      [](const VectorOperand& each) { return each.strides.block != 1; });
    const VectorMask& mask = core->mask;
    const auto is_active = [&](uint32_t element) {
        return element < REPEAT_BYTES / widest && (mask.is_counter ? element < limit : is_selected(mask, element));
    };
    for (uint32_t start = 0, end; start < REPEAT_BYTES / widest; start = end) {
        end = start + 1;
        if (!is_active(start)) continue;
        while (is_active(end) && !(has_gaps && end % (BLOCK_BYTES / widest) == 0)) ++end;
        Offsets offsets{};
        for (int position = 0; position < instruction.operand_count; ++position) {
            const Strides strides = operands[position].strides;
            const uint64_t byte = uint64_t{start} * operands[position].element_bytes;
            offsets[position] =
                (repeat * strides.repeat + byte / BLOCK_BYTES * strides.block) * BLOCK_BYTES + byte % BLOCK_BYTES;
        }
        compute_run(instruction, offsets, end - start);
    }
}

}  // namespace

VectorMask& vector_mask() { return core->mask; }

void set_mask(uint64_t count, uint32_t element_bytes, const char* instruction, Site site) {
    VectorMask& mask = core->mask;
    if (mask.is_counter) {
        mask.low = count;
        return;
    }
    require_range(site, instruction, "mask", count, 0, REPEAT_BYTES / element_bytes);
    const auto ones = [](uint64_t bits) { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; };
    mask.low = ones(count);
    mask.high = count > 64 ? ones(count - 64) : 0;
}

void set_mask(const uint64_t bits[2], uint32_t element_bytes, const char*, Site) {
    core->mask.low = bits[0];
    core->mask.high = element_bytes <= 2 ? bits[1] : 0;
}

void execute(const VectorInstruction& instruction) {
    const auto& [is_count, number] = instruction.extent;
    uint32_t widest = 1;
    for (int position = 0; position < instruction.operand_count; ++position) {
        widest = std::max(widest, instruction.operands[position].element_bytes);
    }
    const uint64_t per_repeat = REPEAT_BYTES / widest;
    const bool is_counted = is_count || core->mask.is_counter;
    const uint64_t count = is_count ? number : core->mask.low;
    if (is_counted) {
        require_range(instruction.site, instruction.name, "the count", count, 0, INT32_MAX);
    } else {
        require_range(instruction.site, instruction.name, "repeatTimes", number, 0, MAX_REPEATS);
    }
    const uint64_t repeat_count = is_counted ? (count + per_repeat - 1) / per_repeat : number;
    issue(PIPE_V, instruction.name, repeat_count * REPEAT_BYTES, repeat_count, instruction.site);
    for (int position = 0; position < instruction.operand_count; ++position) {
        require_aligned(instruction.operands[position].address, operand_name(instruction, position));
    }
    if (is_count) {
        if (count) compute_run(instruction, {}, count);
        core->mask = {};  // a form with a count leaves the full mask behind, in normal mode
        return;
    }
    for (uint64_t repeat = 0; repeat < repeat_count; ++repeat) {
        compute_repeat(instruction, repeat, widest, count - repeat * per_repeat);
    }
}

}  // namespace ascend_sim
