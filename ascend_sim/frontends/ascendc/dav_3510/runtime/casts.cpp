// Casts of registers, and of tensors with small floats.
#include "registers.h"

namespace ascend_sim::registers {
namespace {

bool has_cast(Types source, Types target) {
    using namespace types;
    const auto is_among = [&](std::initializer_list<Types> targets) {
        return std::find(targets.begin(), targets.end(), target) != targets.end();
    };
    switch (source) {
        case I4: return is_among({I16, F16, BF16});
        case I8: return is_among({I16, I32, F16});
        case U8: return is_among({U16, U32, F16});
        case I16: return is_among({I4, U8, I32, U32, F16, F32});
        case U16: return is_among({U8, U32});
        case I32: return is_among({U8, I16, U16, I64, F32});
        case U32: return is_among({U8, I16, U16});
        case I64: return is_among({I32, F32});
        case F16: return is_among({I4, I8, U8, I16, I32, HIF8, BF16, F32});
        case BF16: return is_among({E2M1, E1M2, E8M0, I32, F16, F32});
        case F32: return is_among({HIF8, E4M3, E5M2, I16, I32, I64, F16, BF16});
        case HIF8: return is_among({F16, F32});
        case E4M3:
        case E5M2: return target == F32;
        case E2M1:
        case E1M2:
        case E8M0: return target == BF16;
        default: return false;
    }
}

bool is_paired(Types type) { return type == types::I4 || type == types::E2M1 || type == types::E1M2; }
bool is_whole(Types type) { return type & (types::INTEGERS | types::I4); }

struct Conversion {
    Types source, target;
    RoundMode mode;
    bool saturates;

    Conversion(Call call, Types from, Types to, CastTrait trait) : source(from), target(to), mode(trait.roundMode) {
        if (mode == RoundMode::CAST_HYBRID) not_modelled(call.site, "the rounding mode CAST_HYBRID");
        if (mode == RoundMode::UNKNOWN || mode == RoundMode::CAST_NONE) mode = RoundMode::CAST_RINT;
        // The trait counts only once the control register allows it.
        saturates = !is_set(Control::IS_GLOBAL) ? trait.satMode != SatMode::NO_SAT
                    : is_whole(target)          ? !is_set(Control::CASTS_WRAP)
                                                : !is_set(Control::KEEPS_INFINITIES);
        if (source == types::I16 && target == types::U32) saturates = true;
        if (source == types::F16 && target == types::BF16) saturates = false;
    }

    uint64_t operator()(uint64_t bits) const {
        if (is_whole(source)) {
            const Integer value = integer_of(bits, source);
            if (is_whole(target)) return saturates ? saturated(value, target) : value;
            if (target == types::F32) return encode(static_cast<int64_t>(value), {8, 23}, mode);
            return bits_of_real(static_cast<double>(value), target, mode);
        }
        const double value = real_of(bits, source);
        if (!is_whole(target)) return bits_of_real(value, target, mode, saturates && !is_small_float(source));
        if (std::isnan(value)) return 0;
        // Beyond this, a float's low 64 bits are 0.
        const auto whole = static_cast<Integer>(std::clamp(round_to_whole(value, mode), -0x1p100, 0x1p100));
        return saturates || std::isinf(value) ? saturated(whole, target) : whole;
    }
};

// Two numbers of 4 bits take one byte, and their two partners of 16 bits take four.
void cast_pairs(const Conversion& convert, uint32_t part, const MaskReg& mask, const Lanes& dst, const Lanes& src) {
    const Row from = row_of(src);
    Row row;
    row.fill(ZERO);
    for (uint32_t pair = 0; pair < REPEAT_BYTES / 4; ++pair) {
        const uint32_t byte = 4 * pair + part;
        if (is_paired(src.type) && is_active(mask, byte)) {
            const uint64_t marks = derived(from[byte].marks, marks_of(mask, byte));
            row[2 * pair] = {convert(from[byte].bits & 0xf), marks};
            row[2 * pair + 1] = {convert(from[byte].bits >> 4), marks};
        } else if (is_paired(dst.type) && is_active(mask, 4 * pair)) {
            const Lane low = from[2 * pair], high = from[2 * pair + 1];
            row[byte] = {(convert(low.bits) & 0xf) | convert(high.bits) << 4, derived(low.marks, high.marks)};
        }
    }
    write(dst, row);
}

void require_cast(Call call, Types source, Types target) {
    if (has_cast(source, target)) return;
    stop("bad-instruction", call.site, "cast in two steps, through half or float",
         "%s has no form from %s to %s on dav-3510", call.name, name_of_type(source), name_of_type(target));
}

}  // namespace

// Of the narrower lanes that lie beside a wider one, the layout picks one. The mask selects the source's lanes.
void cast(Call call, const CastTrait& trait, const MaskReg& mask, const Lanes& dst, const Lanes& src) {
    begin(call, SIMPLE, {dst}, {src, lanes(mask)});
    require_cast(call, src.type, dst.type);
    const Conversion convert(call, src.type, dst.type, trait);
    const uint32_t count = std::min(count_of(dst), count_of(src));
    const uint32_t source_step = count_of(src) / count, target_step = count_of(dst) / count;
    const bool has_pairs = is_paired(src.type) || is_paired(dst.type);
    const uint32_t parts = has_pairs ? 4 : source_step * target_step;
    const int part = parts == 1 ? 0 : static_cast<int>(trait.layoutMode);
    require_range(call.site, call.name, "the RegLayout", part, 0, parts - 1);
    if (has_pairs) return cast_pairs(convert, part, mask, dst, src);

    const Row from = row_of(src), kept = row_of(dst);
    Row row;
    std::fill_n(row.begin(), count_of(dst), ZERO);
    for (uint32_t i = 0; i < count; ++i) {
        const uint32_t source = i * source_step + part % source_step, target = i * target_step + part % target_step;
        const uint32_t bit = source * width_of(src);
        if (is_active(mask, bit)) {
            row[target] = {convert(from[source].bits), derived(from[source].marks, marks_of(mask, bit))};
        } else if (trait.mrgMode == MaskMergeMode::MERGING) {
            row[target] = kept[target];
        }
    }
    write(dst, row);
}

void make_whole(Call call, RoundMode mode, const MaskReg& mask, const Lanes& dst, const Lanes& src) {
    begin(call, SIMPLE, {dst}, {src, lanes(mask)});
    require_one_of(call, src, types::FLOATS);
    Row row = row_of(src);
    for (uint32_t i = 0; i < count_of(src); ++i) {
        row[i] = {bits_of_real(round_to_whole(real_of(row[i].bits, src.type), mode), src.type), derived(row[i].marks)};
    }
    write_masked(dst, row, mask);
}

}  // namespace ascend_sim::registers

void ascend_sim::cast_small(const Operand& dst, const Operand& src, RoundMode mode, uint32_t count, Site site) {
    using namespace registers;
    require_kernel("Cast", site);
    if (dst.type == types::COMPLEX || src.type == types::COMPLEX) not_modelled(site, "Cast of complex tensors");
    if (is_paired(dst.type) || is_paired(src.type)) not_modelled(site, "Cast of tensors with floats of 4 bits");
    require_cast({"Cast", site}, src.type, dst.type);
    const Conversion convert({"Cast", site}, src.type, dst.type, {{}, SatMode::SAT, {}, mode});
    execute(
        {"Cast", first(count), site, dst, {src}, [&](uint8_t* result, const uint8_t* const* sources, uint32_t some) {
             for (uint32_t i = 0; i < some; ++i) {
                 uint64_t bits = 0;
                 memcpy(&bits, sources[0] + i * src.element_bytes, src.element_bytes);
                 bits = convert(bits);
                 memcpy(result + i * dst.element_bytes, &bits, dst.element_bytes);
             }
         }});
}
