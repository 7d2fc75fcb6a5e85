// The copies and instructions on tensors that DAV_3510 adds.
#include "extension.h"

void AscendC::SetLoopModePara(const LoopModeParams& params, DataCopyMVType direction, Site site) {
    using namespace ascend_sim;
    constexpr int64_t most = (1 << 21) - 1;
    const char* name = "SetLoopModePara";
    require_kernel(name, site);
    require_range(site, name, "loop1Size", params.loop1Size, 0, most);
    require_range(site, name, "loop2Size", params.loop2Size, 0, most);
    const bool is_in = direction == DataCopyMVType::OUT_TO_UB;
    const CopyLoops loops{{params.loop1Size, params.loop2Size},
                          {params.loop1SrcStride, params.loop2SrcStride},
                          {params.loop1DstStride, params.loop2DstStride}};
    for (int loop = 0; loop < 2; ++loop) {
        const uint64_t stride = is_in ? loops.target_strides[loop] : loops.source_strides[loop];
        if (loops.counts[loop] < 2 || stride % BLOCK_BYTES == 0) continue;
        stop("bad-instruction", site, "round the stride up to whole blocks",
             "%s has a stride of %lu bytes in the unified buffer, which is not aligned to %u bytes", name, stride,
             BLOCK_BYTES);
    }
    (is_in ? core->loops_in : core->loops_out) = loops;
}

namespace ascend_sim {
namespace {

struct AxisCopy {
    LocalAddress target;
    const CopyAxis* axes;
    uint32_t size;
    const void* padding;
    std::function<void(uint64_t from, uint64_t bytes, uint8_t* values, Mark* marks)> read;

    // Offsets are in elements.
    void run(int level, uint64_t from, uint64_t to, bool is_padding) const {
        if (level < 0) {
            Mark* marks = write_local(target, to * size, size, "dst");
            if (!is_padding || !padding) return read(from * size, size, target.data + to * size, marks);
            memcpy(target.data + to * size, padding, size);
            memset(marks, DEFINED, size);
            return;
        }
        const CopyAxis& axis = axes[level];
        if (!level && !is_padding && axis.source_stride == 1 && axis.target_stride == 1 && !axis.left && !axis.right) {
            const uint64_t bytes = axis.size * size;
            return read(from * size, bytes, target.data + to * size, write_local(target, to * size, bytes, "dst"));
        }
        for (uint64_t i = 0; i < axis.left + axis.size + axis.right; ++i) {
            const uint64_t nearest = std::clamp(i, axis.left, axis.left + axis.size - 1);
            run(level - 1, from + (nearest - axis.left) * axis.source_stride, to + i * axis.target_stride,
                is_padding || nearest != i);
        }
    }
};

}  // namespace

void copy_axes(LocalAddress target, GlobalAddress source, const CopyAxis* axes, int rank, uint32_t element_bytes,
               const void* padding, Site site) {
    uint64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) {
        require_range(site, "DataCopy", "a loopSize", axes[axis].size, 0, (1 << 20) - 1);
        count = std::min<uint64_t>(count * axes[axis].size, UINT32_MAX);
    }
    const bool has_rows = axes[0].source_stride <= 1 && axes[0].size;
    issue(PIPE_MTE2, "DataCopy", count * element_bytes, has_rows ? count / axes[0].size : count, site);
    if (!count) return;
    require_aligned(target, "dst", element_bytes);
    const auto read = [&](uint64_t from, uint64_t bytes, uint8_t* values, Mark* marks) {
        stop_if_overdue(site);
        read_global(source, from, bytes, values, marks);
    };
    AxisCopy{target, axes, element_bytes, padding, read}.run(rank - 1, 0, 0, false);
}

void select_scalar(const Operand& dst, LocalAddress bits, const Source& chosen, const Operand& otherwise,
                   uint32_t count, Site site) {
    const uint64_t size = dst.element_bytes, bytes = count * size;
    require_kernel("Select", site);
    require_range(site, "Select", "the count", count, 0, ub_bytes() / size);
    issue(PIPE_V, "Select", bytes, bytes / REPEAT_BYTES + 1, site);
    for (const LocalAddress& each : {dst.address, bits, otherwise.address}) require_aligned(each, "a tensor");
    std::vector<uint8_t> values(bytes), marks(bytes);
    read_bytes(otherwise.address, 0, bytes, values.data(), marks.data(), "src1");
    const Mark* bit_marks = read_local(bits, 0, (count + 7) / 8, "selMask");
    for (uint64_t i = 0; i < count; ++i) {
        const bool is_chosen = bits.data[i / 8] >> i % 8 & 1;
        if (is_chosen) memcpy(&values[i * size], &chosen.bits, size);
        if (is_chosen || bit_marks[i / 8] != DEFINED)
            memset(&marks[i * size], derived_mark(&bit_marks[i / 8], 1), size);
    }
    write_bytes(dst.address, 0, bytes, values.data(), marks.data());
}

void interleave_tensors(bool undoes, const Operand& dst0, const Operand& dst1, const Operand& src0, const Operand* src1,
                        int64_t count, Site site) {
    const char* name = undoes ? "DeInterleave" : "Interleave";
    const uint64_t size = src0.element_bytes;
    require_range(site, name, "the count", count, 0, ub_bytes() / size);
    const uint64_t half = (src1 ? count : count / 2) * size;
    issue(PIPE_V, name, 2 * half, 2 * (half / REPEAT_BYTES + 1), site);
    for (const Operand* each : {&dst0, &dst1, &src0, src1 ? src1 : &src0}) require_aligned(each->address, "a tensor");
    std::vector<uint8_t> values(2 * half), marks(2 * half), moved_values(2 * half), moved_marks(2 * half);
    read_bytes(src0.address, 0, half, values.data(), marks.data());
    read_bytes((src1 ? *src1 : src0).address, src1 ? 0 : half, half, values.data() + half, marks.data() + half);
    for (uint64_t i = 0; i < 2 * half / size; ++i) {
        const uint64_t woven = i * size, apart = i % 2 * half + i / 2 * size;
        memcpy(&moved_values[undoes ? apart : woven], &values[undoes ? woven : apart], size);
        memcpy(&moved_marks[undoes ? apart : woven], &marks[undoes ? woven : apart], size);
    }
    write_bytes(dst0.address, 0, half, moved_values.data(), moved_marks.data());
    write_bytes(dst1.address, 0, half, moved_values.data() + half, moved_marks.data() + half);
}

}  // namespace ascend_sim
