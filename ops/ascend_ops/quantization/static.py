"""Quantisation with given scales."""

from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.kernels import cast, contiguous
from ascend_ops.nn.common import present
from ascend_ops.quantization.codes import FLOAT8
from ascend_ops.quantization.launching import (
    ALL_FLOATS,
    BYTE_FLOATS,
    Formula,
    check_number,
    check_quantized_shape,
    kernel_limit,
    launch,
    numbered,
    quantized_spec,
    usual_mode,
)
from ascend_ops.quantization.scaling import group_of_rows
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    HIF8,
    I4,
    I8,
    I32,
    I64,
    U8,
    Array,
    DType,
    Inference,
    Int32,
    Op,
    Operand,
    Out,
    PerArch,
    TensorSpec,
    dtype_table,
)

_FLOATS = dtype_table(F32, F16, bf16=[BF16])
_FLOATS_FROM_310P = dtype_table(dav_2002=[F32, F16], a2_kernels=[F32, F16, BF16])
_FLOATS_BEFORE_950 = dtype_table(dav_2002=[F32, F16], dav_2201=[F32, F16, BF16])
_RESULTS = dtype_table(I8, a2_kernels=[I32, I4], regbase=BYTE_FLOATS)
_ONLY_LAST_AXIS = PerArch(dav_1001=False, dav_2002=True, dav_2201=False, dav_3510=False)
_ROUND_MODES = {HIF8: ("round", "hybrid"), **dict.fromkeys(FLOAT8, ("round",))}
_ASCEND_QUANT_SOURCE = "ops-nn/quant/ascend_quant_v2/op_host/op_api/aclnn_ascend_quant{}.cpp"


def affine(x: Array, scale: Array, offset: Array | None, *, divides: bool) -> Array:
    values: Array = x / scale if divides else x * scale
    return values if offset is None else values + offset.astype(F32)


def _along_axis(x: Array, *vectors: Any, axis: int, divides: bool = False, squares: bool = False) -> list[Array]:
    shape = [-1] + [1] * (x.ndim - 1 - axis)
    scale, offset = (None if vector is None else vector.reshape(shape) for vector in vectors)
    assert scale is not None
    return [affine(x * scale if squares else x, scale, offset, divides=divides)]


_QUANTIZE = Formula("Quantize", _along_axis, "cast")
_ASCEND_QUANT = Formula("AscendQuantV2", _along_axis, "cast")


@operator(
    "aclnnQuantize",
    "ops-nn/quant/quantize",
    outputs=lambda infer, x, scales, zero_points, dtype, axis: TensorSpec(x.shape, dtype),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), TensorSpec(64, F32), None, I8, 1),
)
def _quantize(
    op: Op, x: Operand, scales: Operand, zero_points: Operand | None, dtype: DType, axis: Int32, out: Out
) -> None:
    """x / scales + zeroPoints, rounded to nearest even and saturated. One scale, or one for each place on the axis."""
    op.check_rank(x)
    op.check_same_shape(x, out)
    op.check_rank(scales, least=1, most=1)
    op.check_same_shape(scales, *present(zero_points))
    at = 0
    if scales.size != 1:
        op.require(x.ndim, "x has no axes, so it needs one scale")
        op.check_shape(scales, [x.shape[at := op.check_axis(axis, x, "axis")]])
    for tensor in x, scales:
        op.check_dtype(tensor, _FLOATS)
    if zero_points:
        op.check_dtype(zero_points, dtype_table(I8, U8, I32, bf16=[BF16], regbase=[F32]))
    op.check_dtype(dtype, dtype_table(I8, U8, I32, regbase=BYTE_FLOATS), "dtype")
    op.check_dtype(out, {dtype})
    if any(vector.dtype == BF16 for vector in present(scales, zero_points)):
        op.check_same_dtype(x, *present(scales, zero_points))
    op.check_public_format(*present(x, scales, zero_points, out))
    if not x.is_empty:
        scales = cast(op, contiguous(op, scales), F32) if scales.dtype == F16 else scales
        launch(op, _QUANTIZE.given(axis=at, divides=True), [x, scales, zero_points], [dtype, axis], [out])


def _check_dtypes(op: Op, x: Operand, vectors: list[Operand], y: Operand, dst_type: int, floats: Any) -> None:
    op.check_dtype(x, floats)
    op.check_dtype(y, _RESULTS)
    op.check_dtype(vectors[0], floats)
    op.check_same_dtype(*vectors, *[x] * (x.dtype != F32))
    check_number(op, dst_type, y)
    check_quantized_shape(op, x.shape, y)
    op.check_rank(x)


def _multiply(op: Op, x: Operand, vectors: list[Operand | None], attributes: list[Any], y: Operand) -> None:
    squares, mode, _, axis = attributes
    modes = _ROUND_MODES.get(y.dtype, ("round", "floor", "ceil", "trunc"))
    op.require(mode in modes, f"roundMode is {mode!r}; for this result it must be one of {', '.join(modes)}")
    if mode == "hybrid":
        op.not_modelled("the hybrid rounding of hifloat8")
    if not x.is_empty:
        inputs = [contiguous(op, x), *(v and cast(op, contiguous(op, v), x.dtype) for v in vectors)]
        formula = _ASCEND_QUANT.given(axis=axis % max(x.ndim, 1), squares=squares)
        mode = "rint" if mode == "round" else mode
        launch(op, formula, inputs, attributes, [y], entry_point="aclnnAscendQuantV3", int4=[y], mode=mode)


def _result(infer: Inference, x: TensorSpec, *others: Any) -> TensorSpec:
    return quantized_spec(x.shape, numbered(infer, others[4]))


def _sample(dtype: DType) -> tuple[Any, ...]:
    return TensorSpec((4, 64), dtype), TensorSpec(64, dtype), None, False, "round", 2


@operator("aclnnAscendQuantV3", _ASCEND_QUANT_SOURCE.format("_v3"), outputs=_result, sample=lambda x: (*_sample(x), -1))
def _ascend_quant_v3(
    op: Op,
    x: Operand,
    scale: Operand,
    offset: Operand | None,
    sqrt_mode: bool,
    round_mode: str | None,
    dst_type: Int32,
    axis: Int32,
    y: Out,
) -> None:
    """x * scale + offset along one of the last two axes, saturated. sqrtMode multiplies by the scale twice.

    "round" takes a tie to even. An int32 y holds eight int4 values in each word, from the low bits up.
    """
    op.check_rank(x, least=1)
    _check_dtypes(op, x, present(scale, offset), y, dst_type, _FLOATS_FROM_310P)
    at, last = op.check_axis(axis, x, "axis"), 1 if _ONLY_LAST_AXIS[op.arch] else 2
    op.require(at >= x.ndim - last, f"axis is {axis}; on this SoC it must be among the last {last} of x")
    op.check_same_shape(scale, *present(offset))
    fits = scale.ndim in (1, x.ndim) and scale.size == scale.shape[at % scale.ndim] in (1, x.shape[at])
    op.require(fits, f"scale is {list(scale.shape)}; it must have 1 or {x.shape[at]} values, along the axis {axis}")
    _multiply(op, x, [scale, offset], [sqrt_mode, round_mode, dst_type, axis], y)


@operator("aclnnAscendQuant", _ASCEND_QUANT_SOURCE.format(""), outputs=_result, sample=_sample)
def _ascend_quant(
    op: Op,
    x: Operand,
    scale: Operand,
    offset: Operand | None,
    sqrt_mode: bool,
    round_mode: str | None,
    dst_type: Int32,
    y: Out,
) -> None:
    """As aclnnAscendQuantV3, along the last axis. DAV_3510 refuses it."""
    _check_dtypes(op, x, present(scale, offset), y, dst_type, _FLOATS_BEFORE_950)
    for vector in present(scale, offset):
        fits = vector.shape[-1:] == (scale.size,) == (vector.size,) and scale.size in (1, *x.shape[-1:])
        op.require(fits, f"{vector.name} is {list(vector.shape)}; it must be one row, of 1 value or as long as x's")
    _multiply(op, x, [scale, offset], [sqrt_mode, round_mode, dst_type, -1], y)


def _by_groups(x: Array, scale: Array, ends: Array, offset: Array | None) -> list[Array]:
    return [affine(x, scale[group_of_rows(ends, len(x))], offset, divides=False)]


@operator(
    "aclnnGroupQuant",
    "ops-nn/quant/group_quant",
    outputs=lambda infer, x, *others: quantized_spec(x.shape, numbered(infer, others[-1])),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), TensorSpec((2, 64), dtype), TensorSpec(2, I32), None, 2),
)
def _group_quant(
    op: Op, x: Operand, scale: Operand, group_index: Operand, offset_optional: Operand | None, dst_type: Int32, y: Out
) -> None:
    """x * scale + offset, with a row of scales for each group. groupIndex has their ends. It follows the doc."""
    for tensor in x, scale:
        op.check_dtype(tensor, dtype_table(a2_kernels=[F32, F16, BF16]))
    op.check_same_dtype(scale, *present(offset_optional))
    op.check_dtype(group_index, {I32, I64})
    op.check_dtype(y, {I8, I32, I4})
    check_number(op, dst_type, y)
    op.check_rank(x, least=2, most=2)
    op.require(group_index.ndim == 1 and group_index.size, "groupIndex must be a vector with at least one value")
    op.check_shape(scale, (group_index.size, x.shape[1]))
    op.require(not offset_optional or offset_optional.shape in ((), (1,)), "offset must be one number")
    check_quantized_shape(op, x.shape, y)
    if not x.is_empty:
        inputs = [x, scale, group_index, offset_optional]
        launch(op, Formula("GroupQuant", _by_groups, "cast"), inputs, [dst_type], [y], int4=[y])


@operator(
    "aclnnQuantMax",
    "ops-nn/quant/quant_max",
    outputs=lambda infer, x, *others: (TensorSpec(x.shape, numbered(infer, others[-1])), TensorSpec(1, x.dtype)),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), TensorSpec(1, F32), "rint", 36),
)
def _quant_max(op: Op, x: Operand, scale: Operand, round_mode: str | None, dst_type: int, y: Out, amax: Out) -> None:
    """x * scale as an 8-bit float, and the greatest magnitude in x. Only DAV_3510 has its kernel."""
    for tensor, dtypes in (x, ALL_FLOATS), (scale, (F32,)), (y, BYTE_FLOATS), (amax, (x.dtype,)):
        op.check_dtype(tensor, set(dtypes))
    op.check_rank(x, least=1)
    op.check_same_shape(x, y)
    for single in scale, amax:
        op.check_shape(single, [1])
    check_number(op, dst_type, y)
    usual_mode(op, round_mode or "", y)
    if not x.is_empty:
        formula = Formula("QuantMax", lambda x, scale: [x * scale, abs(x).max(keepdims=True)])
        limits = kernel_limit(op.has("regbase"), "needs an Ascend 950")
        launch(op, formula, [x, scale], [round_mode, dst_type], [y, amax], limits=limits)
