"""Quantisation with a float32 scale for each block of a matrix."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.quantization.codes import RANGES
from ascend_ops.quantization.launching import BYTE_FLOATS, Formula, check_number, launch, numbered, usual_mode
from ascend_ops.quantization.scaling import block_peaks, spread
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    HIF8,
    I8,
    Array,
    Inference,
    Op,
    Operand,
    Out,
    Shape,
    TensorSpec,
    by_capability,
    dtype_table,
)

_SOURCE = "ops-nn/quant/dynamic_block_quant/op_host/dynamic_block_quant_def.cpp"
_INPUTS, _RESULTS = dtype_table(a2_kernels=[F16, BF16], regbase=[F32]), dtype_table(I8, regbase=BYTE_FLOATS)
_SIDES = by_capability("regbase", ((1, 128, 256, 512), (64, 128, 192, 256)), otherwise=((1,), (128,)))
_HIF8_LIMITS = 15, 56, 224, 32768


def _values(x: Array, *, sides: Shape, largest: float, min_scale: float) -> list[Array]:
    scales = block_peaks(block_peaks(x, -1, sides[1]), -2, sides[0]) / F32.type(largest)
    if min_scale:
        scales = np.minimum(scales, 1 / min_scale)
    each = spread(spread(scales, -2, sides[0], x.shape[-2]), -1, sides[1], x.shape[-1])
    return [np.where(each == 0, each, x / each), scales]


def _scale_shape(shape: Shape, sides: Shape) -> Shape:
    return (*shape[:-2], *(-(-size // max(side, 1)) for size, side in zip(shape[-2:], sides, strict=False)))


def _outputs(infer: Inference, x: TensorSpec, _: float, __: object, number: int, *sides: Any) -> tuple[TensorSpec, ...]:
    return TensorSpec(x.shape, numbered(infer, number)), TensorSpec(_scale_shape(x.shape, sides), F32)


def _sample(*others: float) -> Any:
    return lambda dtype: (TensorSpec((4, 256), dtype), 0.0, "rint", 2, 1, 128, *others)


@operator("aclnnDynamicBlockQuantV2", _SOURCE, outputs=_outputs, sample=_sample(0.0))
def _dynamic_block_quant_v2(
    op: Op,
    x: Operand,
    min_scale: float,
    round_mode_optional: str | None,
    dst_type: int,
    row_block_size: int,
    col_block_size: int,
    dst_type_max: float,
    y_out: Out,
    scale_out: Out,
) -> None:
    """As aclnnDynamicBlockQuant. A dstTypeMax other than 0 replaces the largest value of hifloat8."""
    sides = row_block_size, col_block_size
    for tensor, dtypes in (x, _INPUTS), (y_out, _RESULTS), (scale_out, {F32}):
        op.check_dtype(tensor, dtypes)
    check_number(op, dst_type, y_out)
    op.check_rank(x, least=2, most=3)
    op.require(not x.is_empty and min_scale >= 0, "x must not be empty, and minScale must not be negative")
    for side, allowed in zip(sides, _SIDES[op.arch], strict=True):
        op.require(side in allowed, f"the blocks are {list(sides)}; this side must be in {list(allowed)}")
    fits = not dst_type_max or (y_out.dtype == HIF8 and dst_type_max in _HIF8_LIMITS)
    op.require(fits, f"dstTypeMax is {dst_type_max:g}; it must be 0, or for hifloat8 in {list(_HIF8_LIMITS)}")
    op.check_same_shape(x, y_out)
    op.check_shape(scale_out, _scale_shape(x.shape, sides))
    how = {"sides": sides, "largest": dst_type_max or RANGES[y_out.dtype][1], "min_scale": min_scale}
    attributes = min_scale, usual_mode(op, round_mode_optional, y_out), dst_type, *sides, dst_type_max
    formula = Formula("DynamicBlockQuant", _values).given(**how)
    launch(op, formula, [x], attributes, [y_out, scale_out], entry_point="aclnnDynamicBlockQuantV2")


@operator("aclnnDynamicBlockQuant", _SOURCE, outputs=_outputs, sample=_sample())
def _dynamic_block_quant(
    op: Op,
    x: Operand,
    min_scale: float,
    round_mode_optional: str | None,
    dst_type: int,
    row_block_size: int,
    col_block_size: int,
    y_out: Out,
    scale_out: Out,
) -> None:
    """Scales each block to the range of yOut's dtype. No scale exceeds 1 / minScale. It follows the doc."""
    how = min_scale, round_mode_optional, dst_type, row_block_size, col_block_size
    _dynamic_block_quant_v2(op, x, *how, 0.0, y_out, scale_out)
