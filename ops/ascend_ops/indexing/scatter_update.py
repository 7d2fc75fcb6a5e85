"""aclnnInplaceScatterUpdate."""

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.indexing.quant_scatter_kernels import check_fit
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.quantization.launching import BYTE_FLOATS, as_bytes, from_bytes
from ascend_sim.authoring import (
    BF16,
    EXACT,
    F16,
    F32,
    I8,
    I32,
    I64,
    U8,
    Array,
    Checks,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    dtype_table,
)

_DTYPES = dtype_table(I8, F16, F32, I32, bf16=[BF16], regbase=[U8, *BYTE_FLOATS])


def _compute(chip: Chip, data: Array, _: Array, indices: Array, updates: Array, *, axis: int, dtype: DType) -> None:
    batches, starts = indices.T if indices.ndim == 2 else (np.arange(indices.size), indices.ravel())
    chip.check_indices("indices[:, 0]", batches, 0, len(data))
    chip.check_indices("indices", starts, 0, data.shape[axis] - updates.shape[axis] + 1)
    places = starts[:, None] + np.arange(updates.shape[axis])
    np.moveaxis(data, axis, 1)[batches[:, None], places] = np.moveaxis(updates, axis, 1)


def _tiling(
    checks: Checks, data: Operand, _: Operand, indices: Operand, updates: Operand, *, axis: int, **__: DType
) -> None:
    checks.require(
        0 < abs(axis) < data.ndim, f"axis is {axis}; it must be one of the {data.ndim} axes, but not the first"
    )
    check_fit(checks, data, indices if indices.ndim else indices.reshape(1), updates, axis % data.ndim)


_SCATTER = Kernel(
    "Scatter",
    compute=_compute,
    work="quant-scatter",
    fidelity=EXACT,
    tiling=_tiling,
    hardware=lambda out, _, indices, updates, axis, dtype: [
        ("aclnnInplaceScatterUpdate", from_bytes(out, dtype), indices, from_bytes(updates, dtype), axis)
    ],
    copies=[0, 2],
)


@operator(
    "aclnnInplaceScatterUpdate",
    "ops-nn/index/scatter/op_api/aclnn_scatter_update.cpp",
    sample=lambda dtype: (TensorSpec((2, 4, 32), dtype), np.array([0, 3], I32), TensorSpec((2, 1, 32), dtype), -2),
)
def _scatter_update(op: Op, data: Out, indices: Operand, updates: Operand, axis: int) -> None:
    """Writes each batch of updates into data, from its index on along the axis. Pairs of indices name the batch too.

    We take the limits of its tiling to be those of aclnnInplaceQuantScatter, but for the choice of the axis.
    """
    op.check_dtype(data, _DTYPES)
    op.check_dtype(indices, {I32, I64})
    op.check_same_dtype(data, updates)
    op.require(not (data.is_empty or indices.is_empty or updates.is_empty), "no tensor may be empty")
    op.check_rank(updates, least=data.ndim, most=data.ndim)
    op.check_rank(indices, most=2)
    op.require(indices.ndim or updates.shape[:1] == (1,), "a single index needs updates with a batch of 1")
    cache, *inputs = (contiguous(op, as_bytes(op, x)) for x in (data, indices, updates))
    view_copy(op, op.run(_SCATTER, cache, *inputs, out=cache, axis=axis, dtype=data.dtype), as_bytes(op, data))
