"""From quantised values, or from the sums of their products, back to floats."""

from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.fused.common import tiling_requires, tiling_requires_shape
from ascend_ops.nn.common import present
from ascend_ops.quantization.launching import (
    ALL_FLOATS,
    BYTE_FLOATS,
    HALVES,
    INT4_PER_INT32,
    Formula,
    check_number,
    launch,
    numbered,
)
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I4,
    I8,
    I32,
    Array,
    Op,
    Operand,
    Out,
    Shape,
    TensorSpec,
    broadcast_shape,
    dtype_table,
)

_CODES = dtype_table(dav_2002=[I8], a2_kernels=[I8, I4, I32], regbase=BYTE_FLOATS)
_MOST_ROWS = 25000


def dequantized(sums: Array, scale: Array | None, token_scale: Array | None, bias: Array | None) -> Array:
    """An int32 bias joins the sums, and a float one the result."""
    if bias is not None and bias.dtype == I32:
        sums, bias = sums + bias, None
    values = sums.astype(F32) if scale is None else sums.astype(F32) * scale
    if token_scale is not None:
        values *= token_scale.reshape(-1, 1)
    return values if bias is None else values + bias


def _anti_values(x: Array, scale: Array, offset: Array | None, *, squares: bool, shape: Shape) -> list[Array]:
    values = (x.astype(F32) if offset is None else x + offset.reshape(shape)) * scale.reshape(shape)
    return [values * scale.reshape(shape) if squares else values]


def _value_shape(x: TensorSpec) -> Shape:
    return (*x.shape[:-1], (x.shape or (1,))[-1] * INT4_PER_INT32) if x.dtype == I32 else x.shape


@operator(
    "aclnnAscendAntiQuant",
    "ops-nn/quant/ascend_anti_quant_v2",
    outputs=lambda infer, x, scale, offset, number, _: TensorSpec(_value_shape(x), numbered(infer, number)),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), TensorSpec(1, F32), None, 1, False),
)
def _ascend_anti_quant(
    op: Op, x: Operand, scale: Operand, offset: Operand | None, dst_type: int, sqrt_mode: bool, y: Out
) -> None:
    """(x + offset) * scale. sqrtMode multiplies by the scale twice. An int32 x holds eight int4 values in each word.

    The scale lies along the last axis. On DAV_3510 it may lie along the one before.
    """
    op.check_dtype(x, _CODES)
    op.check_dtype(y, dtype_table(F16, bf16=[BF16]))
    op.check_dtype(scale, {F32} if x.dtype in BYTE_FLOATS else dtype_table(F32, bf16=[BF16]))
    op.check_same_dtype(scale, *present(offset))
    check_number(op, dst_type, y)
    op.require(not (sqrt_mode and x.dtype in BYTE_FLOATS), "sqrtMode is set, which an 8-bit float does not allow")
    op.check_shape(y, _value_shape(x))
    op.check_rank(x)
    op.require(x.dtype != I4 or (x.shape and x.shape[-1] % 2 == 0), "an int4 x needs rows of even length")
    op.check_same_shape(scale, *present(offset))
    by_rows = op.has("regbase") and scale.shape == y.shape[-2:-1] != y.shape[-1:] and y.ndim > 1
    shape = (*scale.shape, 1) if by_rows else scale.shape
    fits = broadcast_shape(shape, y.shape) == (y.shape or (1,)) and scale.size in (1, *shape[-2:])
    reason = f"scale is {list(scale.shape)}; it must have one value, or lie along an axis of y {list(y.shape)}"
    if op.has("regbase"):
        op.require(y.ndim and not scale.is_empty and (fits or x.dtype != I32), reason)
    else:
        op.require(scale.ndim == 1 and fits, reason)
    if not x.is_empty:
        op.require(x.dtype != I4 or x.is_contiguous, "an int4 x must be contiguous")
        formula = Formula("AscendAntiQuantV2", _anti_values, "cast").given(squares=sqrt_mode, shape=shape)
        inputs = [x if x.ndim else x.reshape(1), scale, offset]
        launch(op, formula, inputs, [dst_type, sqrt_mode], [y], int4=inputs[:1], limits={reason: fits})


def _bias_values(*inputs: Any) -> list[Array]:
    return [dequantized(*inputs)]


@operator(
    "aclnnDequantBias",
    "ops-nn/quant/dequant_bias/op_host/dequant_bias_def.cpp",
    outputs=lambda infer, x, *others: TensorSpec(x.shape, numbered(infer, others[-1])),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), TensorSpec(64, F32), TensorSpec(4, F32), None, 1),
)
def _dequant_bias(
    op: Op,
    x: Operand,
    weight_scale: Operand,
    activate_scale_optional: Operand | None,
    bias_optional: Operand | None,
    output_dtype: int,
    out: Out,
) -> None:
    """(x + an int32 bias) * weightScale * activateScale + a float bias. It follows the doc."""
    token_scale, bias = activate_scale_optional, bias_optional
    op.check_dtype(x, dtype_table(a2_kernels=[I32]))
    op.check_dtype(weight_scale, {F32, BF16})
    op.check_dtype(out, set(HALVES))
    check_number(op, output_dtype, out)
    tiling_requires(op, not token_scale or token_scale.dtype == F32, "activateScale must be float32")
    tiling_requires(op, not bias or bias.dtype in (I32, *ALL_FLOATS), "bias must be int32 or a float")
    fits = x.ndim == 2 and x.size and x.shape[0] <= _MOST_ROWS
    tiling_requires(op, fits, f"x is {list(x.shape)}; it must be a matrix of 1 to {_MOST_ROWS} rows")
    for shape, tensors in (x.shape, [out]), (x.shape[1:], [weight_scale, bias]), (x.shape[:1], [token_scale]):
        tiling_requires_shape(op, shape, *tensors)
    launch(
        op, Formula("DequantBias", _bias_values, "cast"), [x, weight_scale, token_scale, bias], [output_dtype], [out]
    )
