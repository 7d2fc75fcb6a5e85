// Walks a vector instruction's repeats, mask and strides, and checks each run of neighbouring elements.
#include "vector.h"

namespace ascend_sim {
namespace {

constexpr uint32_t MASK_BITS = 128;

const char* source_name(const ElementWork& work, size_t position) {
    static const char* const names[] = {"src0", "src1", "src2"};
    return work.sources.size() == 1 ? "src" : names[position];
}

// Calls visit(offset in memory, offset in the register, bytes) for the pieces of a run of lanes.
template <typename Visit>
void for_each_piece(const Walk& walk, const Operand& operand, uint64_t repeat, uint32_t lane, uint32_t count,
                    Visit visit) {
    const Strides strides = operand.strides;
    const uint64_t start = repeat * (walk.is_dense ? walk.lanes * operand.element_bytes : strides.repeat * BLOCK_BYTES);
    const uint32_t end = (lane + count) * operand.element_bytes;
    for (uint32_t at = lane * operand.element_bytes, next; at < end; at = next) {
        next = strides.block == 1 ? end : std::min(end, (at / BLOCK_BYTES + 1) * BLOCK_BYTES);
        visit(start + at / BLOCK_BYTES * strides.block * BLOCK_BYTES + at % BLOCK_BYTES, at, next - at);
    }
}

void spread(const Source& source, Register& values) {
    for (uint32_t at = 0; at < REPEAT_BYTES; at += source.element_bytes) {
        memcpy(values.bytes + at, &source.bits, source.element_bytes);
    }
    memset(values.marks, DEFINED, REPEAT_BYTES);
}

void lower_marks(const ElementWork& work, Mark* result, const Mark* source, uint32_t source_bytes, uint32_t count) {
    if (lowest_mark(source, count * source_bytes) == DEFINED) return;
    uint32_t size = work.result.element_bytes;
    if (work.is_bytewise) count *= std::exchange(size, 1), source_bytes = 1;
    for (uint32_t i = 0; i < count; ++i) {
        memset(result + i * size, std::min(result[i * size], derived_mark(source + i * source_bytes, source_bytes)),
               size);
    }
}

}  // namespace

VectorMask& vector_mask() { return core->mask; }

void set_mask(Mask given, uint32_t element_bytes, const char* instruction, Site site) {
    VectorMask& mask = core->mask;
    if (given.bits) {
        mask.low = given.bits[0];
        mask.high = element_bytes <= 2 ? given.bits[1] : 0;
    } else if (mask.is_counter) {
        mask.low = given.count;
    } else {
        require_range(site, instruction, "mask", given.count, 0, REPEAT_BYTES / element_bytes);
        const auto ones = [](uint64_t bits) { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; };
        mask.low = ones(given.count);
        mask.high = given.count > 64 ? ones(given.count - 64) : 0;
    }
}

void require_type(const char* name, Types type, Types dav_2201, Types dav_3510, Site site) {
    require_kernel(name, site);
    if (!(type & (is_dav_2201() ? dav_2201 : dav_3510))) lacks_type(name, type, site);
}

Walk::Walk(const char* name, Extent extent, uint32_t element_bytes, Site site, uint32_t cycles, int64_t max_repeats)
    : lanes(REPEAT_BYTES / element_bytes), is_dense(extent.is_count) {
    require_kernel(name, site);
    // A form with a count leaves the full mask behind, in normal mode.
    mask = extent.is_count ? VectorMask{true, uint64_t(extent.number), 0} : core->mask;
    if (extent.is_count) core->mask = {};
    if (mask.is_counter) {
        require_range(site, name, "the count", mask.low, 0, INT32_MAX);
    } else {
        require_range(site, name, "repeatTimes", extent.number, 0, max_repeats);
    }
    repeat_count = mask.is_counter ? (mask.low + lanes - 1) / lanes : extent.number;
    issue(PIPE_V, name, repeat_count * REPEAT_BYTES, repeat_count * cycles, site);
}

bool Walk::is_active(uint64_t repeat, uint32_t lane) const {
    if (mask.is_counter) return repeat * lanes + lane < mask.low;
    return lane >= MASK_BITS || ((lane < 64 ? mask.low >> lane : mask.high >> (lane - 64)) & 1);
}

uint32_t Walk::leading_lanes(uint64_t repeat) const {
    if (mask.is_counter) return std::min<uint64_t>(lanes, mask.low - repeat * lanes);
    return mask.low == ~uint64_t{0} && (lanes <= 64 || mask.high == ~uint64_t{0}) ? lanes : 0;
}

void Walk::read(const Source& source, uint64_t repeat, Register& values, const char* operand) const {
    if (source.is_scalar) return repeat ? void() : spread(source, values);
    if (!repeat) require_aligned(source.address, operand);
    for_each_run(repeat, [&](uint32_t lane, uint32_t count) {
        for_each_piece(*this, source, repeat, lane, count, [&](uint64_t offset, uint32_t at, uint32_t bytes) {
            read_bytes(source.address, offset, bytes, values.bytes + at, values.marks + at, operand);
        });
    });
}

void Walk::write(const Operand& target, uint64_t repeat, const Register& values) const {
    if (!repeat) require_aligned(target.address, "dst");
    for_each_run(repeat, [&](uint32_t lane, uint32_t count) {
        for_each_piece(*this, target, repeat, lane, count, [&](uint64_t offset, uint32_t at, uint32_t bytes) {
            write_bytes(target.address, offset, bytes, values.bytes + at, values.marks + at);
        });
    });
}

void read_bytes(LocalAddress source, uint64_t offset, uint64_t bytes, uint8_t* values, Mark* marks,
                const char* operand) {
    memcpy(marks, read_local(source, offset, bytes, operand), bytes);
    memcpy(values, source.data + offset, bytes);
}

void write_bytes(LocalAddress target, uint64_t offset, uint64_t bytes, const uint8_t* values, const Mark* marks) {
    memcpy(write_local(target, offset, bytes, "dst"), marks, bytes);
    memcpy(target.data + offset, values, bytes);
}

double decode(const uint8_t* element, Types type) {
    double value = 0;
    with_type(type, [&](auto zero) { value = *reinterpret_cast<const decltype(zero)*>(element); });
    return value;
}

void encode_into(uint8_t* element, Types type, double value) {
    with_type(type, [&](auto zero) {
        using T = decltype(zero);
        using Through = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
        *reinterpret_cast<T*>(element) = static_cast<T>(static_cast<Through>(value));
    });
}

double rounded_to(Types type, double value) {
    if (type == types::F32) return static_cast<float>(value);
    alignas(8) uint8_t element[8];
    encode_into(element, type, value);
    return decode(element, type);
}

Number number_in(const Register& values, uint32_t lane, const Operand& operand) {
    const uint32_t size = operand.element_bytes;
    return {decode(values.bytes + lane * size, operand.type), derived_mark(values.marks + lane * size, size)};
}

std::vector<Number> read_numbers(const Operand& source, uint64_t first, uint64_t count, const char* operand) {
    const uint32_t size = source.element_bytes;
    const Mark* marks = read_local(source.address, first * size, count * size, operand);
    std::vector<Number> numbers(count);
    for (uint64_t i = 0; i < count; ++i) {
        numbers[i] = {decode(source.address.data + (first + i) * size, source.type),
                      derived_mark(marks + i * size, size)};
    }
    return numbers;
}

void write_numbers(const Operand& target, uint64_t first, const std::vector<Number>& numbers) {
    const uint32_t size = target.element_bytes;
    Mark* marks = write_local(target.address, first * size, numbers.size() * size, "dst");
    for (size_t i = 0; i < numbers.size(); ++i) {
        encode_into(target.address.data + (first + i) * size, target.type, numbers[i].value);
        memset(marks + i * size, numbers[i].mark, size);
    }
}

// As on the chip, a repeat is read before it is written, so a result may lie over a source.
void execute(const ElementWork& work) {
    const uint32_t size = work.result.element_bytes;
    uint32_t widest_bytes = size;
    for (const Source& source : work.sources) widest_bytes = std::max(widest_bytes, source.element_bytes);
    const Walk walk(work.name, work.extent, widest_bytes, work.site, work.cycles);
    Register result, sources[MAX_SOURCES];
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        for (size_t each = 0; each < work.sources.size(); ++each) {
            walk.read(work.sources[each], repeat, sources[each], source_name(work, each));
        }
        walk.for_each_run(repeat, [&](uint32_t lane, uint32_t count) {
            const uint8_t* elements[MAX_SOURCES];
            memset(result.marks + lane * size, DEFINED, count * size);
            for (size_t each = 0; each < work.sources.size(); ++each) {
                const uint32_t width = work.sources[each].element_bytes;
                elements[each] = sources[each].bytes + lane * width;
                lower_marks(work, result.marks + lane * size, sources[each].marks + lane * width, width, count);
            }
            work.compute(result.bytes + lane * size, elements, count);
        });
        walk.write(work.result, repeat, result);
    }
}

}  // namespace ascend_sim
