// The part of the tensor API that a matrix product needs. This is not the vendor's header.
#pragma once

#include "kernel_operator.h"

namespace AscendC::Std {
template <size_t value>
using Int = std::integral_constant<size_t, value>;
}

namespace AscendC::Te {

struct Extents {
    int64_t rows, columns;
};
inline Extents MakeCoord(int64_t row, int64_t column) { return {row, column}; }
inline Extents MakeShape(int64_t rows, int64_t columns) { return {rows, columns}; }

struct FrameLayout {
    ascend_sim::cube::Layout order;
    Extents shape;
    int64_t elements;  // with the padding
};

// Each makes a layout from a shape and the width of a fractal.
struct NDExtLayoutPtn {
    static FrameLayout make(int64_t rows, int64_t columns, int64_t) {
        return {ascend_sim::cube::row_major(columns), {rows, columns}, rows * columns};
    }
};
struct NZLayoutPtn {
    static FrameLayout make(int64_t rows, int64_t columns, int64_t width) {
        using namespace ascend_sim::cube;
        const int64_t height = padded(rows, FRACTAL_ROWS);
        return {strips(height, width), {rows, columns}, height * padded(columns, width)};
    }
};
template <typename Pattern>
struct TransposedPtn {
    static FrameLayout make(int64_t rows, int64_t columns, int64_t width) {
        const FrameLayout stored = Pattern::make(columns, rows, width);
        return {stored.order.transposed(), {rows, columns}, stored.elements};
    }
};
using DNExtLayoutPtn = TransposedPtn<NDExtLayoutPtn>;
using ZNLayoutPtn = TransposedPtn<NZLayoutPtn>;

template <typename T = uint16_t>
using LayoutTraitDefault = Std::Int<ascend_sim::BLOCK_BYTES / sizeof(T)>;

template <typename Pattern, typename Width = LayoutTraitDefault<>>
FrameLayout MakeFrameLayout(int64_t rows, int64_t columns) {
    return Pattern::make(rows, columns, Width::value);
}
template <typename Pattern, size_t width>
FrameLayout MakeFrameLayout(int64_t rows, int64_t columns) {
    return Pattern::make(rows, columns, width);
}
template <typename Pattern, typename Width = LayoutTraitDefault<>>
struct FrameLayoutFormat {
    FrameLayout operator()(int64_t rows, int64_t columns) const { return Pattern::make(rows, columns, Width::value); }
};

namespace Location {
template <TPosition position>
using At = std::integral_constant<TPosition, position>;
using GM = At<TPosition::GM>;
using L1 = At<TPosition::A1>;
using L0A = At<TPosition::A2>;
using L0B = At<TPosition::B2>;
using L0C = At<TPosition::CO1>;
}  // namespace Location

template <typename T>
struct LocalPointer {
    TPosition position;
    uint32_t offset;
};
template <typename Where, typename T>
LocalPointer<T> MakeMemPtr(uint64_t offset) {
    return {Where::value, static_cast<uint32_t>(offset)};
}
template <typename Where = Location::GM, typename Pointer, typename = std::enable_if_t<std::is_pointer_v<Pointer>>>
auto MakeMemPtr(Pointer pointer) {
    static_assert(Where::value == TPosition::GM, "a raw pointer to local memory is not modelled by ascend-sim here");
    GlobalTensor<std::remove_pointer_t<Pointer>> tensor;
    tensor.SetGlobalBuffer(pointer);
    return tensor;
}

struct Tensor {
    ascend_sim::cube::Matrix matrix;
    Extents shape;

    Tensor Slice(Extents start, Extents size) const {
        return {matrix.from(start.rows, start.columns),
                {Std::min(size.rows, shape.rows - start.rows), Std::min(size.columns, shape.columns - start.columns)}};
    }
    ascend_sim::cube::Place start() const {
        return matrix.place.skipping((matrix.layout.rows.at(0) + matrix.layout.columns.at(0)) * matrix.place.size);
    }
};
template <typename T>
Tensor MakeTensor(const GlobalTensor<T>& memory, const FrameLayout& layout) {
    return {{memory, layout.order}, layout.shape};
}
template <typename T>
Tensor MakeTensor(LocalPointer<T> pointer, const FrameLayout& layout, Site site = Site()) {
    return {{LocalTensor<T>(pointer.position, pointer.offset, layout.elements, site), layout.order}, layout.shape};
}

struct CopyGM2L1 {};
struct CopyL12L0A {};
struct CopyL12L0B {};
struct CopyL0C2GM {};
template <typename Operation>
Operation MakeCopy(Operation operation) {
    return operation;
}

template <typename Operation, typename = std::enable_if_t<std::is_empty_v<Operation>>>
void Copy(Operation, const Tensor& dst, const Tensor& src, Site site = Site()) {
    using namespace ascend_sim::cube;
    const Batch batch{Std::min(dst.shape.rows, src.shape.rows), Std::min(dst.shape.columns, src.shape.columns)};
    if (batch.rows <= 0 || batch.columns <= 0) return;
    if (!std::is_same_v<Operation, CopyL0C2GM>) return copy_matrices("Copy", dst.matrix, src.matrix, batch, site);
    const QuantMode_t mode = conversion_to(dst.matrix.place.type, src.matrix.place.type, false, false);
    store_results("Copy", dst.matrix, src.matrix, batch, {mode}, 0, site);
}

struct MmadParams {
    uint16_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixInitVal = false;
};
struct MmadOperation {};
struct MmadTraitDefault {};
struct MmadAtom {
    MmadParams params;
    MmadAtom with(const MmadParams& given) const { return {given}; }
};
inline MmadAtom MakeMmad(MmadOperation, MmadTraitDefault = {}) { return {}; }

inline void Mmad(const MmadAtom& atom, const Tensor& c, const Tensor& a, const Tensor& b, Site site = Site()) {
    const MmadParams& given = atom.params;
    AscendC::MmadParams params(given.m, given.n, given.k, given.unitFlag, false, given.cmatrixInitVal);
    params.disableGemv = true;
    ascend_sim::cube::multiply(c.start(), a.start(), b.start(), {}, params, site);
}

}  // namespace AscendC::Te
