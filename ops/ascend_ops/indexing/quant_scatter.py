"""aclnnInplaceQuantScatter and its V2."""

from typing import Any

import numpy as np

from ascend_ops.calling import tensor_from
from ascend_ops.declaring import operator, public
from ascend_ops.indexing.quant_scatter_kernels import QUANT_UPDATE_SCATTER, check_tiling
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import BLOCK_BYTES
from ascend_ops.quantization.launching import BYTE_FLOATS, as_bytes, usual_mode
from ascend_sim import Tensor
from ascend_sim.authoring import BF16, F16, F32, I8, I32, I64, DType, Op, Operand, Out, TensorSpec, dtype_name

#: The updates' dtype: that of the scales, and that of the zero points.
_COMPANIONS = {F16: (F32, I32), BF16: (BF16, BF16)}


def _sample(dtype: DType) -> list[tuple[Any, ...]]:
    cache, indices, updates = TensorSpec((2, 4, 32), I8), np.array([0, 3], I32), TensorSpec((2, 1, 32), dtype)
    return [
        (cache, indices, updates, TensorSpec((32,), scales), TensorSpec((32,), zero_points), -2, -1, 1)
        for scales in (F32, BF16)
        for zero_points in (I32, BF16)
    ]


@operator("aclnnInplaceQuantScatter", "ops-nn/index/quant_update_scatter/**/aclnn_quant_scatter.cpp", sample=_sample)
def _quant_scatter(
    op: Op,
    self_ref: Out,
    indices: Operand,
    updates: Operand,
    quant_scales: Operand,
    quant_zero_points: Operand | None,
    axis: int,
    quant_axis: int,
    reduction: int,
) -> None:
    """Quantises updates to int8 and writes them into a cache. `reduction` is never read: it always overwrites.

    Shapes and axes are checked by the kernel's tiling: in phase 1 on DAV_3510, and at launch on the others (inferred).
    """
    op.check_dtype(self_ref, {I8})
    _scatter(op, self_ref, [indices, updates, quant_scales, quant_zero_points], axis, quant_axis)


@operator(
    "aclnnInplaceQuantScatterV2",
    "ops-nn/index/quant_update_scatter/op_api/aclnn_quant_scatter_v2.cpp",
    sample=lambda dtype: [(*call, "rint") for call in _sample(dtype)],
)
def _quant_scatter_v2(
    op: Op,
    self_ref: Out,
    indices: Operand,
    updates: Operand,
    quant_scales: Operand,
    quant_zero_points: Operand | None,
    axis: int,
    quant_axis: int,
    reduction: int,
    round_mode: str,
) -> None:
    """As aclnnInplaceQuantScatter, also into a cache of 8-bit floats. Only on DAV_3510."""
    op.require(op.has("regbase"), "it needs an Ascend 950; aclnnInplaceQuantScatter writes int8")
    op.check_dtype(self_ref, {I8, *BYTE_FLOATS})
    usual_mode(op, round_mode, self_ref)
    _scatter(op, as_bytes(op, self_ref), [indices, updates, quant_scales, quant_zero_points], axis, quant_axis)


def _scatter(op: Op, self_ref: Operand, given: list[Any], axis: int, quant_axis: int) -> None:
    indices, updates, quant_scales, quant_zero_points = given
    per_channel = [quant_scales] if quant_zero_points is None else [quant_scales, quant_zero_points]
    op.check_dtype(indices, {I32, I64})
    op.check_dtype(updates, _COMPANIONS.keys())
    for x, dtype in zip(per_channel, _COMPANIONS[updates.dtype], strict=False):
        wanted = f"with {dtype_name(updates.dtype)} updates it must be {dtype_name(dtype)}"
        op.require(x.dtype == dtype, f"{x.name} is {dtype_name(x.dtype)}; {wanted}")
    op.check_rank(updates, least=self_ref.ndim, most=self_ref.ndim)
    tensors = [self_ref, indices, updates, *per_channel]
    for x in tensors:
        if x.format == "FRACTAL_NZ":
            op.warn(f"{x.name} has format FRACTAL_NZ, which may give wrong values")
    if any(x.is_empty for x in tensors[:4]):
        return

    cache, *inputs = [contiguous(op, x) for x in tensors[:4]]
    zero_points = contiguous(op, quant_zero_points) if quant_zero_points and quant_zero_points.size else None
    result = op.run(QUANT_UPDATE_SCATTER, cache, *inputs, zero_points, out=cache, axis=axis, quant_axis=quant_axis)
    if op.has("regbase"):
        check_tiling(op, result, cache, *inputs, zero_points, axis=axis, quant_axis=quant_axis)
    elif cache.ndim and cache.shape[-1] % BLOCK_BYTES:
        op.warn(f"the last axis has {cache.shape[-1]} elements; the vendor documents only multiples of 32 on this SoC")
    view_copy(op, result, self_ref)


@public
def quant_scatter_(
    input: Tensor,
    indices: Tensor,
    updates: Tensor,
    quant_scales: Tensor,
    quant_zero_points: Tensor | None = None,
    axis: int = -2,
    quant_axis: int = -1,
    reduce: str = "update",
) -> Tensor:
    if reduce != "update":
        raise ValueError(f"reduce must be 'update', not {reduce!r}: the kernel always overwrites")
    arguments = indices, updates, quant_scales, quant_zero_points, axis, quant_axis, 1
    return tensor_from("aclnnInplaceQuantScatter", input, *arguments)
