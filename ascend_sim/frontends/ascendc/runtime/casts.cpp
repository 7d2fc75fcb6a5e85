// Cast: the pairs of types and the rounding modes that each architecture has.
#include "vector.h"

namespace ascend_sim {
namespace {

Types dav_2201_targets(Types source) {
    using namespace types;
    switch (source) {
        case F16: return F32 | I32 | I16 | I8 | U8 | I4;
        case F32: return F32 | F16 | BF16 | I64 | I32 | I16;
        case BF16: return F32 | I32;
        case I4:
        case I8:
        case U8: return F16;
        case I16: return F16 | F32;
        case I32: return F32 | F16 | I64 | I16;
        case I64: return F32 | I32;
        default: return 0;
    }
}

// On DAV_3510 no pair of numeric types is refused.
bool has_cast(Types source, Types target, RoundMode mode) {
    using namespace types;
    if (!is_dav_2201()) return source & (FLOATS | INTEGERS | I4) && target & (FLOATS | INTEGERS | I4);
    if (!(dav_2201_targets(source) & target)) return false;
    if (source == I32 && target == F16) return true;
    if (mode == RoundMode::CAST_ODD) return source == F32 && target == F16;
    const bool only_converts = (source & (F16 | BF16 | I16) && target == F32) || source & (I4 | I8 | U8) ||
                               (source & INTEGERS && target & INTEGERS);
    if (mode != RoundMode::CAST_NONE) return !only_converts;
    return only_converts || target & (F16 | I8 | U8 | I4) || (source == I32 && target == F32);
}

void require_cast(Types source, Types target, RoundMode mode, Site site) {
    static const char* const modes[] = {"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
    require_range(site, "Cast", "the rounding mode", static_cast<int>(mode), 0, std::size(modes) - 1);
    if (has_cast(source, target, mode)) return;
    stop("bad-instruction", site, "choose another rounding mode, or cast in two steps, through half or float",
         "Cast has no form from %s to %s with CAST_%s on dav-%d", type_name(source), type_name(target),
         modes[static_cast<int>(mode)], launch->setup.kernel->arch);
}

void convert_elements(uint8_t* result, Types target, const uint8_t* elements, Types source, RoundMode mode,
                      uint32_t count) {
    float floats[CHUNK];
    Integer integers[CHUNK];
    source& types::FLOATS ? widen(elements, source, floats, count) : widen(elements, source, integers, count);
    with_type(target, [&](auto zero) {
        using T = decltype(zero);
        auto* results = reinterpret_cast<T*>(result);
        for (uint32_t i = 0; i < count; ++i) {
            if (source == types::U64) {
                results[i] = convert<T>(static_cast<uint64_t>(integers[i]), mode);
            } else if (!(source & types::FLOATS)) {
                results[i] = convert<T>(static_cast<int64_t>(integers[i]), mode);
            } else if (source == target) {
                results[i] = convert<T>(static_cast<T>(floats[i]), mode);
            } else {
                results[i] = convert<T>(floats[i], target == types::F32 ? RoundMode::CAST_NONE : mode);
            }
        }
    });
}

// Two elements of 4 bits are taken as one, and so are their two partners.
void cast_in_pairs(Operand dst, Operand src, RoundMode mode, Extent extent, Site site) {
    const bool packs = dst.type == types::I4;
    Operand& wide = packs ? src : dst;
    const Types type = wide.type;
    const uint32_t size = std::exchange(wide.element_bytes, 2 * wide.element_bytes);
    const VectorMask kept = core->mask;
    VectorMask& mask = core->mask;
    if (extent.is_count) {
        extent.number = (extent.number + 1) / 2;
    } else if (mask.is_counter) {
        mask.low = (mask.low + 1) / 2;
    } else {
        mask.low = 0;
        for (int pair = 0; pair < 64; ++pair)
            mask.low |= ((pair < 32 ? kept.low : kept.high) >> (2 * pair % 64) & 1) << pair;
    }
    execute({"Cast", extent, site, dst, {src}, [&](uint8_t* result, const uint8_t* const* sources, uint32_t count) {
                 for (uint32_t i = 0; i < 2 * count; ++i) {
                     if (packs) {
                         const int64_t whole =
                             saturate(round_to_whole(decode(sources[0] + i * size, type), mode), -8, 7) & 0xf;
                         result[i / 2] = i % 2 ? result[i / 2] | whole << 4 : whole;
                     } else {
                         encode_into(result + i * size, type, AscendC::int4b_t(sources[0][i / 2] >> i % 2 * 4));
                     }
                 }
             }});
    if (!extent.is_count) mask = kept;
}

}  // namespace

void set_dequantization_scale(float scale) { core->dequantization_scale = scale; }

void cast(Operand dst, Operand src, RoundMode mode, Extent extent, Site site) {
    require_kernel("Cast", site);
    if (core->identity.core_type == AscendC::AIC) return;
    require_cast(src.type, dst.type, mode, site);
    if ((dst.type | src.type) & types::I4) return cast_in_pairs(dst, src, mode, extent, site);
    const bool scales = is_dav_2201() && src.type == types::I32 && dst.type == types::F16;
    if (scales && !core->dequantization_scale) {
        report("bad-instruction", site, "call SetDeqScale first, with 1 for a plain conversion",
               "Cast from int32_t to half multiplies by a scale that this kernel has not set");
    }
    execute({"Cast", extent, site, dst, {src}, [&](uint8_t* result, const uint8_t* const* sources, uint32_t count) {
                 if (!scales) return convert_elements(result, dst.type, sources[0], src.type, mode, count);
                 for (uint32_t i = 0; i < count; ++i) {
                     encode_into(result + 2 * i, dst.type,
                                 decode(sources[0] + 4 * i, src.type) * core->dequantization_scale.value_or(1));
                 }
             }});
}

}  // namespace ascend_sim
