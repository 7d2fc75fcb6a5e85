"""Activations that end in a quantisation, and the clipped SwiGLU that they share. They follow their docs."""

import math
from typing import Any

import numpy as np

from ascend_ops.activations.kernels import SMOOTH, sigmoid
from ascend_ops.declaring import operator
from ascend_ops.nn.activation_kernels import gelu_values
from ascend_ops.nn.common import present
from ascend_ops.quantization.codes import FLOAT4, RANGES
from ascend_ops.quantization.dequantizing import dequantized
from ascend_ops.quantization.launching import (
    ALL_FLOATS,
    BYTE_FLOATS,
    HALVES,
    NUMBERS,
    Formula,
    check_number,
    check_quantized_shape,
    from_bytes,
    launch,
    numbered,
    usual_mode,
)
from ascend_ops.quantization.scaling import group_of_rows, symmetric
from ascend_ops.quantization.static import affine
from ascend_sim.authoring import (
    F32,
    I4,
    I8,
    I32,
    I64,
    U8,
    Array,
    DType,
    DtypeList,
    Inference,
    Op,
    Operand,
    Out,
    Shape,
    Status,
    TensorSpec,
    along,
    dtype_table,
)

_FLOATS = dtype_table(a2_kernels=ALL_FLOATS)
_LONGEST_ROW = _MOST_GROUPS = 8192
#: Before DAV_3510, the rows of a grouped DequantSwigluQuant are a multiple of this.
_ROW_MULTIPLE = 64
#: The values of swigluMode.
_PLAIN, _INTERLEAVED, _CLIPPED = range(3)
_CLIPPING = 7.0, 1.702, 1.0


def swiglu(x: Array, *, left: bool = True, mode: int = _PLAIN, clipping: tuple[float, ...] = _CLIPPING) -> Array:
    """Along the last axis. `clipping` has the limit, the factor inside the sigmoid, and the bias of the other half."""
    gate, other = (x[..., ::2], x[..., 1::2]) if mode == _INTERLEAVED else np.split(x, 2, -1)[:: 1 if left else -1]
    limit, alpha, bias = clipping
    if mode == _PLAIN:
        return np.asarray(gate * sigmoid(gate) * other)
    gate = np.minimum(gate, limit)
    return np.asarray(gate * sigmoid(alpha * gate) * (np.clip(other, -limit, limit) + bias))


def _halved(shape: Shape, axis: int = -1) -> Shape:
    return tuple(size // 2 if at == axis % len(shape) else size for at, size in enumerate(shape))


def _check_halves(op: Op, x: Operand, y: Operand, axis: int = -1) -> None:
    op.require(x.shape[axis] % 2 == 0, f"x is {list(x.shape)}; its size on dim {axis} must be even")
    check_quantized_shape(op, _halved(x.shape, axis), y)


@operator(
    "aclnnClippedSwiglu",
    "ops-nn/activation/clipped_swiglu/op_host/clipped_swiglu_def.cpp",
    outputs=lambda infer, x, _, dim, *__: TensorSpec(_halved(x.shape, infer.axis(dim, x.ndim)), x.dtype),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), None, -1, 1.702, 7.0, 1.0, True),
)
def _clipped_swiglu(
    op: Op,
    x: Operand,
    group_index_optional: Operand | None,
    dim: int,
    alpha: float,
    limit: float,
    bias: float,
    interleaved: bool,
    out: Out,
) -> None:
    """a * sigmoid(alpha * a) * (b + bias), with a at most limit and b within it. It follows the doc.

    a and b are the halves of x along dim, or the even and odd places once dim is merged with the later axes.
    A card leaves the rows after the sum of
    groupIndex unwritten. We compute them.
    """
    op.check_dtype(x, _FLOATS)
    op.check_same_dtype(x, out)
    op.check_rank(x, least=1)
    _check_halves(op, x, out, axis := op.check_axis(dim, x))
    op.require(limit > 0, f"limit is {limit:g}; it must be positive")
    if counts := group_index_optional:
        op.check_dtype(counts, {I64})
        op.require(counts.ndim == 1 and counts.size <= _MOST_GROUPS, f"groupIndex must be [{_MOST_GROUPS}] at most")
    rows = math.prod(x.shape[:axis])
    how: dict[str, Any] = {"mode": _INTERLEAVED if interleaved else _CLIPPED, "clipping": (limit, alpha, bias)}
    if not x.is_empty:
        formula = Formula(
            "ClippedSwiglu", lambda x, _: [swiglu(x.reshape(rows, -1), **how)], along("gate", dim), SMOOTH
        )
        launch(op, formula, [x, counts], [dim, alpha, limit, bias, interleaved], [out])


def _for_rows(vector: Array | None, ends: Array | None, rows: int) -> Any:
    """A scale or an offset of each group, for each row. Without groups it is one row."""
    if vector is None or ends is None:
        return None if vector is None else vector.reshape(1, -1)
    return vector.reshape(len(ends), -1)[group_of_rows(ends, rows)]


def _check_per_group(op: Op, groups: Operand | None, lengths: tuple[int, ...], *vectors: Operand | None) -> None:
    count = groups.shape[0] if groups else 1
    for x in present(*vectors):
        fits = x.ndim in (1, 2) and x.size in [count * n for n in lengths] and (x.ndim == 1 or x.shape[0] == count)
        op.require(fits, f"{x.name} is {list(x.shape)}; it needs {count} rows, of a length in {list(lengths)}")


def _is_dynamic(op: Op, mode: str | None) -> bool:
    op.require(mode in (None, "static", "dynamic"), f"quantMode is {mode!r}; it must be static or dynamic")
    return mode == "dynamic"


def _row_outputs(infer: Inference, x: TensorSpec, number: int = 2) -> tuple[TensorSpec, ...]:
    return TensorSpec(_halved(x.shape), numbered(infer, number)), TensorSpec(x.shape[:-1], F32)


def _swiglu_values(x: Array, *inputs: Any, left: bool, counts: bool, dtype: DType | None) -> list[Array]:
    rows, ends = swiglu(x.reshape(-1, x.shape[-1]), left=left), np.cumsum(inputs[2]) if counts else inputs[2]
    smooth, offset = (_for_rows(vector, ends, len(rows)) for vector in inputs[:2])
    if smooth is not None:
        rows = affine(rows, smooth, offset if dtype is None else None, divides=False)
    if dtype is None:
        return [rows, np.zeros(len(rows), F32)]
    factor = F32.type(RANGES[dtype][1]) / np.abs(rows).max(-1, keepdims=True)
    return [rows * factor, factor]


@operator(
    "aclnnSwiGluQuantV2",
    "ops-nn/quant/swi_glu_quant/op_host/swi_glu_quant_def.cpp",
    outputs=lambda infer, x, *others: _row_outputs(infer, x, others[-1]),
    sample=lambda dtype: (TensorSpec((4, 64), dtype), TensorSpec((1, 32), F32), None, None, True, "dynamic", 0, 2),
)
def _swiglu_quant_v2(
    op: Op,
    x: Operand,
    smooth_scales_optional: Operand | None,
    offsets_optional: Operand | None,
    group_index_optional: Operand | None,
    activate_left: bool,
    quant_mode_optional: str | None,
    group_list_type: int,
    dst_type: int,
    y_out: Out,
    scale_out: Out,
) -> None:
    """SwiGLU times each group's smooth scales, as int8 or int4. It follows the doc.

    In the dynamic mode scaleOut is the factor that was applied, which is the reciprocal of the usual scale. In the
    static mode we write zeros to it. With dstType 29, an int8 yOut holds two values in each byte.
    """
    inputs = [x, smooth_scales_optional, offsets_optional, group_index_optional]
    allowed: list[DtypeList] = [_FLOATS, {F32}, {F32}, {I32}, {I8, I4}, {F32}]
    for tensor, dtypes in zip([*inputs, y_out, scale_out], allowed, strict=True):
        if tensor:
            op.check_dtype(tensor, dtypes)
    op.check_rank(x, least=2)
    op.require(x.shape[-1] <= _LONGEST_ROW, f"x has rows of {x.shape[-1]}; they may be {_LONGEST_ROW} at most")
    if dst_type == NUMBERS[I4] and y_out.dtype == I8 and y_out.is_contiguous and y_out.ndim:
        y_out = from_bytes(y_out.view(y_out.shape, dtype=U8), I4)
    check_number(op, dst_type, y_out)
    _check_halves(op, x, y_out)
    op.check_shape(scale_out, x.shape[:-1])
    op.require(group_list_type in (0, 1), f"groupListType is {group_list_type}; it must be 0 for ends or 1 for counts")
    op.check_rank(*present(group_index_optional), least=1, most=1)
    is_dynamic = _is_dynamic(op, quant_mode_optional)
    _check_per_group(op, group_index_optional, (1, x.shape[-1] // 2), *inputs[1 : 2 if is_dynamic else 3])
    if not x.is_empty:
        counts = bool(group_list_type and group_index_optional)
        how = {"left": activate_left, "counts": counts, "dtype": y_out.dtype if is_dynamic else None}
        inputs[2] = None if is_dynamic else offsets_optional
        attributes = activate_left, quant_mode_optional, group_list_type, dst_type
        launch(op, Formula("SwiGluQuant", _swiglu_values).given(**how), inputs, attributes, [y_out, scale_out])


def _dequant_values(x: Array, *inputs: Any, dtype: DType | None, **how: Any) -> Any:
    weight_scale, token_scale, bias, scale, offset, counts = inputs
    rows, ends = x.reshape(-1, x.shape[-1]), None if counts is None else np.cumsum(counts)
    weight_scale, bias, scale, offset = (_for_rows(v, ends, len(rows)) for v in (weight_scale, bias, scale, offset))
    rows = swiglu(dequantized(rows, weight_scale, token_scale, bias), **how)
    if dtype is not None:
        return symmetric(rows if scale is None else rows * scale, dtype)
    return [rows if scale is None else affine(rows, scale, offset, divides=True), np.zeros(len(rows), F32)]


def _dequant_sample(*others: Any) -> Any:
    def sample(dtype: DType) -> tuple[Any, ...]:
        scales = [TensorSpec((1, 128), F32), TensorSpec(4, F32)] if dtype == I32 else [None, None]
        return TensorSpec((4, 128), dtype), *scales, None, None, None, None, True, "dynamic", *others

    return sample


_DEQUANT_SOURCE = "ops-nn/quant/dequant_swiglu_quant/op_host/dequant_swiglu_quant_def.cpp"


@operator(
    "aclnnDequantSwigluQuantV2",
    _DEQUANT_SOURCE,
    outputs=lambda infer, x, *others: _row_outputs(infer, x, others[8]),
    sample=_dequant_sample(2, "rint", -1, _PLAIN, *_CLIPPING),
)
def _dequant_swiglu_quant_v2(
    op: Op,
    x: Operand,
    weight_scale_optional: Operand | None,
    activation_scale_optional: Operand | None,
    bias_optional: Operand | None,
    quant_scale_optional: Operand | None,
    quant_offset_optional: Operand | None,
    group_index_optional: Operand | None,
    activate_left: bool,
    quant_mode_optional: str | None,
    dst_type: int,
    round_mode_optional: str | None,
    activate_dim: int,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
    y_out: Out,
    scale_out: Out,
) -> None:
    """As aclnnDequantSwigluQuant. swigluMode 1 and 2 are aclnnClippedSwiglu's, interleaved and by halves.

    DAV_3510 also gives float8 and float4. Only the last axis is modelled as activateDim.
    """
    before = weight_scale, token_scale, bias = weight_scale_optional, activation_scale_optional, bias_optional
    scale, offset, counts = quant_scale_optional, quant_offset_optional, group_index_optional
    op.check_dtype(x, dtype_table(a2_kernels=[I32, *HALVES]))
    op.check_dtype(y_out, dtype_table(I8, regbase=[*BYTE_FLOATS, *FLOAT4]))
    allowed = {F32}, {F32}, {I32, *ALL_FLOATS}, {*ALL_FLOATS}, {*ALL_FLOATS}, {I64}, {F32}
    for tensor, dtypes in zip([*before, scale, offset, counts, scale_out], allowed, strict=True):
        if tensor:
            op.check_dtype(tensor, dtypes)
    op.require(x.dtype != I32 or weight_scale, "an int32 x needs weightScale", Status.PARAM_NULLPTR)
    op.require(x.dtype == I32 or not (token_scale or bias), "only an int32 x takes activationScale or bias")
    check_number(op, dst_type, y_out)
    op.check_rank(x, least=2)
    axis, length = op.check_axis(activate_dim, x, "activateDim"), x.shape[-1]
    _check_halves(op, x, y_out, axis)
    op.require(swiglu_mode in (_PLAIN, _INTERLEAVED, _CLIPPED), f"swigluMode is {swiglu_mode}; it must be 0, 1 or 2")
    if axis != x.ndim - 1 or (counts and counts.ndim != 1):
        op.require(op.has("regbase"), "this SoC needs the last axis as activateDim, and a groupIndex of one axis")
        op.not_modelled("an activateDim that is not the last axis, or a groupIndex of two axes")
    else:
        op.check_shape(scale_out, x.shape[:-1])
        op.require(not token_scale or token_scale.size == scale_out.size, "activationScale needs a value for each row")
        _check_per_group(op, counts, (length,), weight_scale, bias)
        _check_per_group(op, counts, (1, length // 2), scale, offset)
    fits = not counts or op.has("regbase") or length % _ROW_MULTIPLE == 0
    op.require(fits, f"x has rows of {length}; with groups this SoC needs a multiple of {_ROW_MULTIPLE}")
    mode = (round_mode_optional or "rint") if y_out.dtype in FLOAT4 else usual_mode(op, round_mode_optional, y_out)
    if mode in ("ceil", "trunc"):
        op.not_modelled(f"the rounding {mode} to float4")
    clipping, dtype = (clamp_limit, glu_alpha, glu_bias), y_out.dtype if _is_dynamic(op, quant_mode_optional) else None
    if not x.is_empty:
        formula = Formula("DequantSwigluQuant", _dequant_values)
        launch(
            op,
            formula.given(dtype=dtype, left=activate_left, mode=swiglu_mode, clipping=clipping),
            [x, *before, scale, offset, counts],
            [activate_left, quant_mode_optional, dst_type, mode, activate_dim, swiglu_mode, *clipping],
            [y_out, scale_out],
            entry_point="aclnnDequantSwigluQuantV2",
            mode=mode,
        )


@operator(
    "aclnnDequantSwigluQuant",
    _DEQUANT_SOURCE,
    outputs=lambda infer, x, *_: _row_outputs(infer, x),
    sample=_dequant_sample(),
)
def _dequant_swiglu_quant(
    op: Op,
    x: Operand,
    weight_scale_optional: Operand | None,
    activation_scale_optional: Operand | None,
    bias_optional: Operand | None,
    quant_scale_optional: Operand | None,
    quant_offset_optional: Operand | None,
    group_index_optional: Operand | None,
    activate_left: bool,
    quant_mode_optional: str | None,
    y_out: Out,
    scale_out: Out,
) -> None:
    """Dequantises the int32 sums of a product, applies SwiGLU and quantises to int8. It follows the doc.

    The dynamic mode multiplies by quantScale first, and the static mode divides by it. groupIndex counts each group's
    rows. A card leaves the rows after the last group unwritten, and we compute them.
    """
    before = weight_scale_optional, activation_scale_optional, bias_optional
    after = quant_scale_optional, quant_offset_optional, group_index_optional
    how = activate_left, quant_mode_optional, NUMBERS[I8], "rint", -1, _PLAIN, *_CLIPPING
    arguments: list[Any] = [*before, *after, *how, y_out, scale_out]
    _dequant_swiglu_quant_v2(op, x, *arguments)


def _gelu_values(x: Array, scale: Array | None, offset: Array | None, *, approximate: str, dtype: DType | None) -> Any:
    values = gelu_values(x, approximate)
    if scale is not None:
        values = affine(values, scale, offset if dtype is None else None, divides=False)
    return [values] if dtype is None else symmetric(values, dtype)


def _gelu_outputs(infer: Inference, x: TensorSpec, *others: Any) -> tuple[TensorSpec | None, ...]:
    scale = TensorSpec(x.shape[:-1], F32) if others[3] == "dynamic" else None
    return TensorSpec(x.shape, numbered(infer, others[5])), scale


@operator(
    "aclnnGeluQuant",
    "ops-nn/activation/gelu_quant",
    outputs=_gelu_outputs,
    sample=lambda dtype: (TensorSpec((4, 64), dtype), None, None, "none", "dynamic", "rint", 2),
)
def _gelu_quant(
    op: Op,
    self: Operand,
    input_scale_optional: Operand | None,
    input_offset_optional: Operand | None,
    approximate: str,
    quant_mode: str,
    round_mode: str,
    dst_type: int,
    y: Out,
    out_scale_optional: Out | None,
) -> None:
    """GELU times inputScale, with inputOffset added or with a scale for each row. By its doc; only on DAV_3510."""
    scale, offset, is_dynamic = input_scale_optional, input_offset_optional, _is_dynamic(op, quant_mode)
    op.require(op.has("regbase"), "it needs an Ascend 950", Status.RUNTIME_ERROR)
    needed = out_scale_optional if is_dynamic else scale
    op.require(needed, "the dynamic mode needs outScale, and the static mode inputScale", Status.PARAM_NULLPTR)
    op.check_dtype(self, _FLOATS)
    op.check_dtype(y, dtype_table(I8, regbase=BYTE_FLOATS))
    check_number(op, dst_type, y)
    op.check_rank(self, least=1 + is_dynamic)
    op.check_same_shape(self, y)
    op.require(not self.is_empty, "self is empty; it needs at least one value")
    op.require(approximate in ("none", "tanh"), f"approximate is {approximate!r}; it must be none or tanh")
    op.require(scale or not offset, "inputOffset needs inputScale")
    for vector in present(scale, offset):
        op.check_dtype(vector, {self.dtype, F32})
        op.check_shape(vector, [1] if vector.size == 1 else self.shape[-1:])
    found = out_scale_optional if is_dynamic else None
    if found:
        op.check_dtype(found, {F32})
        op.check_shape(found, self.shape[:-1])
    formula = Formula("GeluQuant", _gelu_values).given(approximate=approximate, dtype=y.dtype if is_dynamic else None)
    attributes = approximate, quant_mode, usual_mode(op, round_mode, y), dst_type
    launch(op, formula, [self, scale, offset], attributes, [y, found])
