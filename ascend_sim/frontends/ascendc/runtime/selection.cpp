// Compare and Select.
#include "vector.h"

namespace ascend_sim {
namespace {

using AscendC::CMPMODE;
using AscendC::SELMODE;

template <typename Wider>
bool holds(CMPMODE mode, Wider a, Wider b) {
    switch (mode) {
        case CMPMODE::LT: return a < b;
        case CMPMODE::GT: return a > b;
        case CMPMODE::EQ: return a == b;
        case CMPMODE::LE: return a <= b;
        case CMPMODE::GE: return a >= b;
        default: return a != b;
    }
}

bool lane_holds(CMPMODE mode, const Register& a, const Register& b, uint32_t lane, const Operand& operand) {
    const uint32_t at = lane * operand.element_bytes;
    if (operand.element_bytes < 8)
        return holds(mode, decode(a.bytes + at, operand.type), decode(b.bytes + at, operand.type));
    Integer left = 0, right = 0;
    widen(a.bytes + at, operand.type, &left, 1);
    widen(b.bytes + at, operand.type, &right, 1);
    return holds(mode, left, right);
}

// DAV_2201 compares whole repeats, whatever the mask is.
Walk comparing_walk(const char* name, Extent extent, uint32_t size, bool into_register, Site site) {
    if (!is_dav_2201() || into_register) return Walk(name, extent, size, site);
    const uint32_t lanes = REPEAT_BYTES / size;
    if (extent.is_count && extent.number % lanes) {
        report("bad-instruction", site, "round the count up to whole repeats",
               "%s of %ld elements is not aligned to %u bytes; a card drops the last %ld", name, extent.number,
               REPEAT_BYTES, extent.number % lanes);
    }
    const VectorMask kept = core->mask;
    if (!kept.is_counter) core->mask = {};
    const Walk walk(name, extent.is_count ? first(extent.number / lanes * lanes) : extent, size, site);
    core->mask = kept;
    return walk;
}

// The vendor's Select passes its scalar, or the address of its bits, through the last 8 KiB of the unified buffer.
void use_reserved_memory(Site site) {
    const Mark mark = mark_of_current([] {
        return text("Select overwrites bytes from %u of the unified buffer on, which kernels must leave to it",
                    AscendC::TOTAL_VEC_LOCAL_SIZE);
    });
    const size_t start = address_in_ub(AscendC::TOTAL_VEC_LOCAL_SIZE, site).data - core->local->values.data;
    memset(core->local->marks.data + start, mark, 2 * BLOCK_BYTES);
}

}  // namespace

void compare(const char* name, const LocalAddress* bits, const Operand& a, const Source& b, CMPMODE mode, Extent extent,
             Site site) {
    using namespace types;
    require_type(name, a.type, F16 | F32 | I32, FLOATS | INTEGERS, site);
    if (is_dav_2201() && a.type == I32 && mode != CMPMODE::EQ) {
        stop("bad-instruction", site, "cast to float first", "%s has only CMPMODE::EQ for int32_t on dav-2201", name);
    }
    const uint32_t size = a.element_bytes;
    const Walk walk = comparing_walk(name, extent, size, !bits, site);
    if (bits) require_aligned(*bits, "dst");
    Register left, right;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        walk.read(a, repeat, left, "src0");
        walk.read(b, repeat, right, "src1");
        // A mark is for a byte. It counts as written if any of its bits does, since a tail may end inside it.
        Register result{};
        uint32_t bytes = 0;
        walk.for_each_run(repeat, [&](uint32_t start, uint32_t count) {
            for (uint32_t lane = start; lane < start + count; ++lane) {
                const Mark mark = std::min(derived_mark(left.marks + lane * size, size),
                                           derived_mark(right.marks + lane * size, size));
                result.bytes[lane / 8] |= lane_holds(mode, left, right, lane, a) << lane % 8;
                result.marks[lane / 8] = std::max(result.marks[lane / 8], mark);
            }
            bytes = (start + count + 7) / 8;
        });
        if (bits) {
            write_bytes(*bits, repeat * walk.lanes / 8, bytes, result.bytes, result.marks);
        } else {
            std::copy_n(result.bytes, COMPARISON_BYTES, core->comparison.bytes);
            std::copy_n(result.marks, COMPARISON_BYTES, core->comparison.marks);
        }
    }
}

void select(const Operand& dst, const LocalAddress* bits, const Operand& a, const Source* b, SELMODE mode,
            Extent extent, Site site) {
    require_type("Select", a.type, types::F16 | types::F32, ANY_TYPE, site);
    const uint32_t size = a.element_bytes;
    const auto& stored = core->comparison;
    Source other = b ? *b : Source(Operand{{}, a.type, size});
    if (!b) other.is_scalar = true, memcpy(&other.bits, stored.bytes, size);
    if (other.is_scalar != (mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) && is_dav_2201()) {
        stop("bad-instruction", site, "use VSEL_TENSOR_SCALAR_MODE with a scalar, and another mode with two tensors",
             "the mode of Select does not fit its last source");
    }
    LocalAddress pointed;
    if (!bits && mode == SELMODE::VSEL_TENSOR_TENSOR_MODE) {
        pointed = address_in_ub(*reinterpret_cast<const uint32_t*>(stored.bytes), site);
        bits = &pointed;
    }
    const Walk walk("Select", extent, size, site);
    if (bits) require_aligned(*bits, "selMask");
    if (is_dav_2201() && b && bits != &pointed && mode != SELMODE::VSEL_CMPMASK_SPR) use_reserved_memory(site);
    Register chosen, otherwise, choices;
    for (uint64_t repeat = 0; repeat < walk.repeat_count; ++repeat) {
        walk.read(a, repeat, chosen, "src0");
        walk.read(other, repeat, otherwise, "src1");
        walk.for_each_run(repeat, [&](uint32_t start, uint32_t count) {
            const uint32_t bytes = (start + count + 7) / 8;
            if (bits) {  // in the first mode, every repeat uses the same bits
                const uint64_t offset = mode == SELMODE::VSEL_CMPMASK_SPR ? 0 : repeat * walk.lanes / 8;
                read_bytes(*bits, offset, bytes, choices.bytes, choices.marks, "selMask");
            } else {
                std::copy_n(stored.bytes, COMPARISON_BYTES, choices.bytes);
                std::copy_n(stored.marks, COMPARISON_BYTES, choices.marks);
            }
            for (uint32_t lane = start, at = start * size; lane < start + count; ++lane, at += size) {
                if (!(choices.bytes[lane / 8] >> lane % 8 & 1)) {
                    memcpy(chosen.bytes + at, otherwise.bytes + at, size);
                    memcpy(chosen.marks + at, otherwise.marks + at, size);
                }
                if (choices.marks[lane / 8] != DEFINED)
                    memset(chosen.marks + at, derived_mark(choices.marks + lane / 8, 1), size);
            }
        });
        walk.write(dst, repeat, chosen);
    }
}

void load_comparison_register(LocalAddress source, Site site) {
    issue(PIPE_V, "SetCmpMask", COMPARISON_BYTES, 1, site);
    require_aligned(source, "src", COMPARISON_BYTES);
    read_bytes(source, 0, COMPARISON_BYTES, core->comparison.bytes, core->comparison.marks);
}

void store_comparison_register(LocalAddress target, Site site) {
    issue(PIPE_V, "GetCmpMask", COMPARISON_BYTES, 1, site);
    require_aligned(target, "dst", COMPARISON_BYTES);
    write_bytes(target, 0, COMPARISON_BYTES, core->comparison.bytes, core->comparison.marks);
}

}  // namespace ascend_sim
