"""aclnnIndexSelect and aclnnEmbedding, which pick whole slices."""

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.indexing.gather_kernels import EMBEDDING, GATHER_V2, GATHER_V3, INDEX_DTYPES, INT32_MAX, take
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import PLAIN
from ascend_ops.pointwise import USUAL_DTYPES
from ascend_ops.steps import with_an_axis
from ascend_sim.authoring import (
    BF16,
    C64,
    C128,
    F64,
    U16,
    U32,
    U64,
    Inference,
    NotModelledError,
    Op,
    Operand,
    Out,
    TensorSpec,
    dtype_table,
)

_SELECT_DTYPES = dtype_table(*PLAIN, F64, C64, C128, bf16=[BF16])
_V3_ENTRY_DTYPES = frozenset({*PLAIN, F64, C64, C128, BF16} - {U16, U32, U64})
_GATHER_V3_DTYPES = dtype_table(dav_2201=[*PLAIN, BF16])
#: The Embedding kernel leaves this many rows of this many bytes to GatherV2.
_MANY_ROWS, _LONG_ROW_BYTES = 32, 2048
#: It reads views in runs of this many bytes or more, or else if each core writes fewer bytes than this.
_SHORTEST_RUN_BYTES, _CORE_BYTES = 128, 8192
_THREADS, _INDEX_BUFFER = 2048, 120 * 1024


def _selected(infer: Inference, x: TensorSpec, dim: int, index: TensorSpec) -> TensorSpec:
    return infer.tensor(infer.with_size(x.shape, dim, index.size), x.dtype)


@operator(
    "aclnnIndexSelect",
    "ops-nn/index/gather_v2",
    outputs=_selected,
    sample=lambda dtype: (TensorSpec((6, 8), dtype), 0, np.array([5, 0, 2, 2])),
    aten="index_select",
)
def _index_select(op: Op, self: Operand, dim: int, index: Operand, out: Out) -> None:
    """The slices along one axis that the indices name. A negative index is out of range."""
    op.check_dtype(self, _SELECT_DTYPES)
    op.check_same_dtype(self, out)
    op.check_dtype(index, INDEX_DTYPES)
    op.check_public_format(self, index, out)
    if self.ndim == 0:
        op.check_shape(out, ())
    op.check_rank(self)
    axis = op.check_axis(dim, self)
    op.check_rank(index, most=1)
    if self.is_empty or index.is_empty:
        return
    op.check_shape(out, _selected(Inference(), self, axis, index).shape)
    kernel = GATHER_V3 if self.dtype in _GATHER_V3_DTYPES[op.arch] else GATHER_V2
    view_copy(op, take(op, kernel, with_an_axis(op, self), axis, with_an_axis(op, index)), out)


def _gathered(infer: Inference, x: TensorSpec, dim: int, index: TensorSpec, *_: object) -> TensorSpec:
    axis = infer.axis(dim, x.ndim)
    return infer.tensor(x.shape[:axis] + index.shape + x.shape[axis + 1 :] if x.ndim else (), x.dtype)


@operator(
    "aclnnGatherV3",
    "ops-nn/index/gather_v2/op_api/aclnn_gather_v3.cpp",
    outputs=_gathered,
    sample=lambda dtype: (TensorSpec((6, 8), dtype), 0, np.array([[5, 0], [2, 2]]), 0, 1),
)
def _gather_v3(op: Op, self: Operand, dim: int, index: Operand, batch_dims: int, mode: int, out: Out) -> None:
    """As aclnnIndexSelect, for an index of any shape. batchDims, which only DAV_3510 has, is not modelled."""
    op.check_dtype(self, _V3_ENTRY_DTYPES)
    op.check_same_dtype(self, out)
    op.check_dtype(index, INDEX_DTYPES)
    op.check_public_format(self, index, out)
    op.check_rank(self, index)
    axis = op.check_axis(dim, self)
    op.require(
        op.has("regbase") or (dim, batch_dims, mode) == (0, 0, 1), "this SoC needs dim 0, batchDims 0 and mode 1"
    )
    if batch_dims or not self.ndim:
        raise NotModelledError(f"{op.name} is not modelled with batchDims, or for a tensor with no axes")
    op.check_shape(out, _gathered(Inference(), self, axis, index).shape)
    if not (self.is_empty or index.is_empty):
        view_copy(op, take(op, GATHER_V2, contiguous(op, self), axis, with_an_axis(op, index)).reshape(out.shape), out)


@operator(
    "aclnnEmbedding",
    "ops-nn/index/embedding",
    outputs=lambda infer, weight, indices: infer.tensor(indices.shape + weight.shape[-1:], weight.dtype),
    sample=lambda dtype: (TensorSpec((6, 8), dtype), np.array([5, 0, 2, 2])),
    aten="embedding(weight, indices)",
)
def _embedding(op: Op, weight: Operand, indices: Operand, out: Out) -> None:
    """The rows of a table that the indices name. A negative index is out of range."""
    op.check_dtype(weight, USUAL_DTYPES)
    op.check_same_dtype(weight, out)
    op.check_dtype(indices, INDEX_DTYPES)
    op.check_rank(weight, indices, out)
    if out.ndim == 0 or out.shape[:-1] != indices.shape:
        op.refuse(f"out has shape {list(out.shape)}; it must be that of indices, {list(indices.shape)}, plus one axis")
    if weight.is_empty or indices.is_empty:
        return

    has_kernel = op.has("regbase") and weight.dtype != C128 and weight.ndim == 2
    if has_kernel and out.is_contiguous and _reads_views(op, weight, indices):
        rows = op.run(EMBEDDING, weight, indices)
    elif has_kernel and _is_light(weight, indices):
        rows = op.run(EMBEDDING, contiguous(op, weight), contiguous(op, indices))
    else:
        rows = take(op, GATHER_V2, with_an_axis(op, weight), 0, contiguous(op, indices))
    view_copy(op, rows, out)


def _is_light(weight: Operand, indices: Operand) -> bool:
    many_long_rows = weight.shape[1] * weight.dtype.itemsize >= _LONG_ROW_BYTES and indices.size >= _MANY_ROWS
    return not many_long_rows and max(weight.size, indices.size * weight.shape[1]) <= INT32_MAX


def _reads_views(op: Op, weight: Operand, indices: Operand) -> bool:
    """Whether the Embedding kernel follows the strides of these arguments itself."""
    if indices.ndim != 2 or 0 in indices.strides or (weight.is_contiguous and indices.is_contiguous):
        return False
    row, width, cores = weight.shape[1], weight.dtype.itemsize, op.soc.vector_cores
    elements = indices.size * row
    if (row if weight.strides[1] == 1 else 1) * width < _SHORTEST_RUN_BYTES and elements * width >= cores * _CORE_BYTES:
        return False
    per_core = -(-elements // (cores * _THREADS)) * _THREADS
    return indices.is_contiguous or (-(-per_core // row) + 1) * indices.dtype.itemsize <= _INDEX_BUFFER
