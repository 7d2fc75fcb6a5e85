"""aclnnDynamicQuant and its later versions."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.nn.common import present
from ascend_ops.quantization.codes import RANGES
from ascend_ops.quantization.launching import (
    BYTE_FLOATS,
    NUMBERS,
    Formula,
    check_quantized_shape,
    kernel_limit,
    launch,
    numbered,
    quantized_spec,
    target,
)
from ascend_ops.quantization.scaling import asymmetric, group_of_rows, symmetric
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    HIF8,
    I4,
    I8,
    I32,
    I64,
    Array,
    DType,
    Float32,
    Inference,
    Op,
    Operand,
    Out,
    Shape,
    Status,
    TensorSpec,
    dtype_table,
)

_SOURCE = "ops-nn/quant/dynamic_quant/op_host/op_api/aclnn_dynamic_quant.cpp"
_INPUTS = dtype_table(F16, bf16=[BF16])
_RESULTS = dtype_table(I8, a2_kernels=[I4, I32], regbase=BYTE_FLOATS)
_MOST_GROUPS = 1024
#: quantMode: the axis whose values share a scale.
_AXES = {"pertoken": -1, "perchannel": -2, "pertensor": None}


def _values(
    x: Array, smooth: Array | None, ends: Array | None, *, rule: Any, dtype: DType, axis: int | None, largest: float
) -> Any:
    if smooth is not None and ends is not None:
        x = x * smooth[group_of_rows(ends, x.size // x.shape[-1])].reshape(x.shape)
    elif smooth is not None:
        x = x * (smooth[:, None] if axis == -2 else smooth)
    return rule(x, dtype, axis, largest)


def _with_stored_scale(x: Array, dtype: DType, *_: object, is_grouped: bool) -> tuple[Array, Array]:
    """Before the 950, the scale is not the quotient of the peak and the limit, so its last bit can differ."""
    peak, limit = np.abs(x).max(-1, keepdims=True), F32.type(RANGES[dtype][1])
    factor = limit / peak
    return x * np.where(peak == 0, F32.type(0), factor), 1 / factor if is_grouped else peak * (1 / limit)


_DYNAMIC_QUANT = Formula("DynamicQuant", _values)
_DYNAMIC_QUANT_V2 = replace(_DYNAMIC_QUANT, type="DynamicQuantV2")


def _scale_shape(shape: Shape, mode: str) -> Shape:
    return {"pertensor": (1,), "perchannel": shape[:-2] + shape[-1:]}.get(mode, shape[:-1])


def _outputs(
    infer: Inference, x: TensorSpec, _: object, __: object = None, number: int = 2, *how: Any
) -> tuple[TensorSpec | None, ...]:
    """aclnnDynamicQuantV2 is symmetrical unless the caller passes an offset."""
    is_symmetrical, mode, *_ = how or (True, "pertoken")
    scale = TensorSpec(_scale_shape(x.shape, mode), F32)
    return quantized_spec(x.shape, numbered(infer, number)), scale, None if is_symmetrical else scale


def _sample(*others: Any) -> Any:
    return lambda dtype: (TensorSpec((4, 64), dtype), None, *others)


def _run(op: Op, inputs: list[Any], outs: list[Any], mode: str = "pertoken", largest: float = 0) -> None:
    (x, smooth, ends), (y, scale, offset) = inputs, outs
    op.require(mode in _AXES, f"quantMode is {mode!r}; it must be one of {', '.join(_AXES)}")
    op.require(mode != "perchannel" or ends is None, "groupIndex is given, which perchannel does not allow")
    op.check_dtype(x, _INPUTS)
    op.check_same_dtype(x, *present(smooth))
    op.check_dtype(y, _RESULTS)
    for out in present(scale, offset):
        op.check_dtype(out, {F32})
        op.check_shape(out, _scale_shape(x.shape, mode))
    op.check_rank(x, least=2)
    limits: dict[str, object] = {}
    if smooth and ends:
        op.check_dtype(ends, {I32, I64})
        op.check_rank(ends, least=1, most=1)
        wanted = ends.size, x.shape[-1]
        limits[f"groupIndex has {ends.size} groups; it may have {_MOST_GROUPS}"] = ends.size <= _MOST_GROUPS
        limits[f"smoothScales is {list(smooth.shape)}; it must be {list(wanted)}"] = smooth.shape == wanted
    elif smooth:
        op.check_shape(smooth, [x.shape[-2 if mode == "perchannel" else -1]])
    check_quantized_shape(op, x.shape, y)
    if x.is_empty:
        return
    limits |= kernel_limit(not ends or ends.dtype == I32, "takes only an int32 groupIndex")
    if largest and y.dtype != HIF8:
        op.not_modelled("dstTypeMax for a result that is not hifloat8")
    formula = _DYNAMIC_QUANT_V2 if offset or op.has("regbase") else _DYNAMIC_QUANT
    version, attributes = ("V4", [not offset, mode, largest]) if op.has("regbase") else ("V2", [])
    plain = symmetric if op.has("regbase") else functools.partial(_with_stored_scale, is_grouped=bool(ends))
    launch(
        op,
        formula.given(rule=asymmetric if offset else plain, dtype=target(y), axis=_AXES[mode], largest=largest),
        inputs,
        [NUMBERS[y.dtype], *attributes],
        outs,
        entry_point=f"aclnnDynamicQuant{version}",
        int4=[y],
        limits=limits,
    )


@operator("aclnnDynamicQuant", _SOURCE, outputs=lambda *given: _outputs(*given)[:2], sample=_sample())
def _dynamic_quant(op: Op, x: Operand, smooth_scales_optional: Operand | None, y_out: Out, scale_out: Out) -> None:
    """Scales each row of x * smoothScales so that its greatest magnitude is the largest value of yOut's dtype.

    A row of zeros gets the scale 0. An int32 yOut holds eight int4 values in each word.
    """
    _run(op, [x, smooth_scales_optional, None], [y_out, scale_out, None])


@operator("aclnnDynamicQuantV2", _SOURCE, outputs=_outputs, sample=_sample(None, 2))
def _dynamic_quant_v2(
    op: Op,
    x: Operand,
    smooth_scales_optional: Operand | None,
    group_index_optional: Operand | None,
    dst_type: int,
    y_out: Out,
    scale_out: Out,
    offset_out: Out | None,
) -> None:
    """As aclnnDynamicQuant. With offsetOut, each row fills the whole range. dstType is ignored.

    groupIndex has the row at which each group ends, and smoothScales then has a row for each group.
    """
    _run(op, [x, smooth_scales_optional, group_index_optional], [y_out, scale_out, offset_out])


@operator("aclnnDynamicQuantV4", _SOURCE, outputs=_outputs, sample=_sample(None, 2, True, "pertoken", 0.0))
def _dynamic_quant_v4(
    op: Op,
    x: Operand,
    smooth_scales_optional: Operand | None,
    group_index_optional: Operand | None,
    dst_type: int,
    is_symmetrical: bool,
    quant_mode: str,
    dst_type_max: Float32,
    y_out: Out,
    scale_out: Out,
    offset_out: Out | None,
) -> None:
    """As aclnnDynamicQuantV3. A dstTypeMax other than 0 replaces the largest value of hifloat8."""
    op.require(op.has("regbase"), "it needs an Ascend 950; aclnnDynamicQuantV2 scales each row", Status.INNER)
    op.require(is_symmetrical == (offset_out is None), "offsetOut must be null if isSymmetrical, and given if not")
    inputs = [x, smooth_scales_optional, group_index_optional]
    _run(op, inputs, [y_out, scale_out, offset_out], quant_mode, dst_type_max)


@operator("aclnnDynamicQuantV3", _SOURCE, outputs=_outputs, sample=_sample(None, 2, True, "pertoken"))
def _dynamic_quant_v3(
    op: Op,
    x: Operand,
    smooth_scales_optional: Operand | None,
    group_index_optional: Operand | None,
    dst_type: int,
    is_symmetrical: bool,
    quant_mode: str,
    y_out: Out,
    scale_out: Out,
    offset_out: Out | None,
) -> None:
    """As aclnnDynamicQuantV2, with a scale for each row, for each column or for the tensor. Only on DAV_3510."""
    inputs = x, smooth_scales_optional, group_index_optional
    _dynamic_quant_v4(op, *inputs, dst_type, is_symmetrical, quant_mode, 0.0, y_out, scale_out, offset_out)
