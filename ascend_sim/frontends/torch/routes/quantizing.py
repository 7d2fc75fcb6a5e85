"""Quantisation with given scales and with found ones, alone or after a norm."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.dtypes import ACL_CODES, F8_E4M3, F8_E5M2, F16, HIF8, I4, I8, I32, U8, DType
from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.numbered_dtypes import (
    INT4_PER_INT32,
    QINT8,
    QINT32,
    QUINT4X2,
    QUINT8,
    dtype_of,
    new_quantized,
    new_result,
    seen_as,
)
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, device_dtype, empty

EPSILON = 1e-6
#: What npu_anti_quant finds in a tensor.
_HELD = {torch.int8: I8, torch.int32: I4, torch.uint8: HIF8, torch.float8_e4m3fn: F8_E4M3, torch.float8_e5m2: F8_E5M2}
_DIVIDED = {QINT8: I8, QUINT8: U8, QINT32: I32}


def quantized_dtype(number: int | None) -> DType:
    """int32 for int4, which is packed so."""
    dtype = I32 if number == QUINT4X2 else dtype_of(number)
    return I32 if dtype == I4 else dtype


@custom(
    "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, bool div_mode=True) -> Tensor"
)
def _quantize(
    self: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int = 1, div_mode: bool = True
) -> Tensor:
    """Without div_mode, op-plugin takes the last axis for any axis above -2."""
    if div_mode:
        wanted = _DIVIDED[dtype] if dtype in _DIVIDED else dtype_of(dtype)
        if wanted not in (I8, U8, I32, F8_E4M3, F8_E5M2, F16, HIF8):
            raise RuntimeError("dtype must be int8, uint8, int32, float8_e4m3fn, float8_e5m2 or hifloat8")
        result, y = new_result(self.shape, wanted)
        call("aclnnQuantize", self, scales, zero_points, wanted, axis, y)
        return result
    wanted = I8 if dtype == QINT8 else quantized_dtype(dtype)
    result, y = new_quantized(self.shape, wanted)
    call("aclnnAscendQuantV3", self, scales, zero_points, False, "round", ACL_CODES[wanted], min(axis, -1), y)
    return result


def _dynamic(x: Tensor, vectors: int, given: dict[str, Any]) -> tuple[Tensor, ...]:
    if x.ndim < 2:
        raise RuntimeError(f"the input must have at least 2 dimensions, not {x.ndim}")
    mode, largest = given.get("quant_mode", "pertoken"), given.get("dst_type_max", 0.0)
    shape = {"pertensor": (1,), "perchannel": (*x.shape[:-2], x.shape[-1])}.get(mode, x.shape[:-1])
    dtype = quantized_dtype(given.get("dst_type"))
    (result, y), found = new_quantized(x.shape, dtype), [empty(shape, torch.float32) for _ in range(vectors)]
    inputs = x, given.get("smooth_scales"), given.get("group_index"), ACL_CODES[dtype]
    version, how = ("V4", [vectors == 1, mode, largest]) if largest or mode != "pertoken" else ("V2", [])
    call(f"aclnnDynamicQuant{version}", *inputs, *how, y, *[*found, None][:2])
    return result, *found


_DYNAMIC = """(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, int? dst_type=None,
    str quant_mode="pertoken", float dst_type_max=0.0)"""


@custom(f"npu_dynamic_quant{_DYNAMIC} -> (Tensor, Tensor)")
def _dynamic_quant(input: Tensor, **given: Any) -> tuple[Tensor, ...]:
    return _dynamic(input, 1, given)


@custom(f"npu_dynamic_quant_asymmetric{_DYNAMIC} -> (Tensor, Tensor, Tensor)")
def _dynamic_quant_asymmetric(input: Tensor, **given: Any) -> tuple[Tensor, ...]:
    return _dynamic(input, 2, given)


@custom(
    """npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, Tensor? zero_points1,
    Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, int axis=-1, float epsilon=1e-06,
    bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor)"""
)
def _add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    **given: Any,
) -> tuple[Tensor, ...]:
    if given.get("axis", -1) != -1:
        raise RuntimeError(f"axis must be -1, not {given['axis']}")
    (first, y1), (second, y2) = (new_result(x1.shape, dtype_of(given.get("dst_type"))) for _ in range(2))
    inputs = x1, x2, gamma, scales1, scales2, zero_points1, zero_points2
    total = empty(x1.shape, x1.dtype)
    others = -1, given.get("epsilon", EPSILON), given.get("div_mode", True), y1, y2, total
    if beta is None and session.has("regbase"):
        call("aclnnAddRmsNormQuant", *inputs, *others)
    else:
        call("aclnnAddRmsNormQuantV2", *inputs, beta, *others, None)
    return first, second, total


@custom(
    """npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? smooth_scale1=None,
    Tensor? smooth_scale2=None, Tensor? beta=None, float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None)
    -> (Tensor, Tensor, Tensor, Tensor, Tensor)"""
)
def _add_rms_norm_dynamic_quant(
    x1: Tensor, x2: Tensor, gamma: Tensor, *, output_mask: Sequence[bool] | None = None, **given: Any
) -> tuple[Tensor, ...]:
    """A result that is left out has no dimensions."""
    smooths = given.get("smooth_scale1"), given.get("smooth_scale2")
    mask = output_mask or (True, all(x is not None for x in smooths))
    if not any(mask):
        raise RuntimeError("output_mask must ask for at least one result")
    if not 2 <= x1.ndim <= 8 or x1.shape != x2.shape:
        raise RuntimeError(f"x1 and x2 must have one shape of 2 to 8 dimensions, not {x1.shape} and {x2.shape}")
    dtype = quantized_dtype(given.get("y_dtype"))
    (first, y1), (second, y2) = (new_quantized(x1.shape, dtype) if x else new_result((), dtype) for x in mask)
    others = empty(x1.shape, x1.dtype), *(empty(x1.shape[:-1] if x else (), torch.float32) for x in mask)
    inputs = x1, x2, gamma, *smooths, given.get("beta"), given.get("epsilon", EPSILON), output_mask
    call("aclnnAddRmsNormDynamicQuantV2", *inputs, y1, y2, *others)
    return first, second, *others


def rstd_for(x: Tensor, axes: int, *, always: bool = False) -> Tensor:
    """A fused norm gives it only to an input that needs a gradient."""
    kept = max(x.ndim - axes, 0)
    return empty((*x.shape[:kept], *[1] * (x.ndim - kept)) if always or x.requires_grad else (0,), torch.float32)


@custom(
    """npu_rms_norm_quant(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset, float epsilon=1e-06, *,
    int? dst_dtype=None) -> Tensor"""
)
def _rms_norm_quant(
    x: Tensor, gamma: Tensor, beta: Tensor, scale: Tensor, offset: Tensor, epsilon: float = EPSILON, **given: Any
) -> Tensor:
    result, y = new_quantized(x.shape, quantized_dtype(given.get("dst_dtype")))
    call("aclnnRmsNormQuant", x, gamma, beta, scale, offset, epsilon, y)
    return result


@custom(
    """npu_rms_norm_quant_v2(Tensor x, Tensor gamma, Tensor scale, *, Tensor? offset=None, Tensor? beta=None,
    float epsilon=1e-06, bool div_mode=True, int? dst_dtype=None) -> (Tensor, Tensor)"""
)
def _rms_norm_quant_v2(x: Tensor, gamma: Tensor, scale: Tensor, **given: Any) -> tuple[Tensor, ...]:
    rstd, (result, y) = rstd_for(x, 1), new_quantized(x.shape, quantized_dtype(given.get("dst_dtype")))
    how = given.get("epsilon", EPSILON), given.get("div_mode", True), x.requires_grad
    call("aclnnRmsNormQuantV3", x, gamma, scale, given.get("offset"), given.get("beta"), *how, y, rstd)
    return result, rstd


@custom(
    "npu_add_rms_norm_cast(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor, Tensor, Tensor)"
)
def _add_rms_norm_cast(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = EPSILON) -> tuple[Tensor, ...]:
    wide, narrow, total = (empty(x1.shape, dtype) for dtype in (torch.float32, x1.dtype, x1.dtype))
    outs = wide, narrow, rstd_for(x1, gamma.ndim, always=True), total
    call("aclnnAddRmsNormCast", x1, x2, gamma, epsilon, *outs)
    return outs


@custom("npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)")
def _gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = EPSILON) -> tuple[Tensor, ...]:
    outs = empty(self.shape, self.dtype), rstd_for(self, gamma.ndim, always=True)
    call("aclnnGemmaRmsNorm", self, gamma, epsilon, *outs)
    return outs


@custom(
    """npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None, ScalarType? dst_dtype=None)
    -> Tensor"""
)
def _group_quant(
    x: Tensor, scale: Tensor, group_index: Tensor, *, offset: Tensor | None = None, dst_dtype: torch.dtype | None = None
) -> Tensor:
    if dst_dtype not in (None, torch.int8, torch.qint8, torch.quint4x2):
        raise RuntimeError(f"dst_dtype must be torch.int8 or torch.quint4x2, not {dst_dtype}")
    dtype = I32 if dst_dtype == torch.quint4x2 else I8
    result, y = new_quantized(x.shape, dtype)
    call("aclnnGroupQuant", x, scale, group_index, offset, ACL_CODES[dtype], y)
    return result


@custom(
    "npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None, int? src_dtype=None) -> Tensor"
)
def _anti_quant(x: Tensor, scale: Tensor, *, offset: Tensor | None = None, **given: Any) -> Tensor:
    held, named = _HELD.get(x.dtype), given.get("src_dtype")
    if held is None or held != (I4 if named == QUINT4X2 else dtype_of(named, held)):
        raise RuntimeError(f"x is {x.dtype}; it must hold int8, int4 in int32 or an 8-bit float, as src_dtype says")
    if held == I4 and not x.ndim:
        raise RuntimeError("an int32 x needs at least one dimension")
    dtype = dtype_of(given.get("dst_dtype"), F16)
    result, y = new_result((*x.shape[:-1], x.shape[-1] * INT4_PER_INT32) if held == I4 else x.shape, dtype)
    call("aclnnAscendAntiQuant", seen_as(x, HIF8) if held == HIF8 else x, scale, offset, ACL_CODES[dtype], False, y)
    return result


@custom(
    """npu_dequant_bias(Tensor x, Tensor weight_scale, Tensor? activation_scale, Tensor? bias, *,
    ScalarType? output_dtype=None) -> Tensor"""
)
def _dequant_bias(x: Tensor, *vectors: Tensor | None, output_dtype: torch.dtype | None = None) -> Tensor:
    if output_dtype not in (None, torch.float16, torch.bfloat16):
        raise RuntimeError(f"output_dtype must be torch.float16 or torch.bfloat16, not {output_dtype}")
    result = empty(x.shape, output_dtype or torch.float16)
    call("aclnnDequantBias", x, *vectors, ACL_CODES[device_dtype(result.dtype)], result)
    return result


@custom(
    """npu_quant_max(Tensor x, Tensor scale, *, str round_mode="rint", int dst_dtype=291, Tensor? group_list=None)
    -> (Tensor, Tensor)"""
)
def _quant_max(x: Tensor, scale: Tensor, *, group_list: Tensor | None = None, **given: Any) -> tuple[Tensor, ...]:
    if group_list is not None and group_list.size(0) > 1:
        raise NotModelledError("npu_quant_max with several groups needs aclnnGroupedQuantMax, which is not shipped")
    dtype = dtype_of(given.get("dst_dtype"), F8_E5M2)
    (result, y), peak = new_result(x.shape, dtype), empty((1,), x.dtype)
    call("aclnnQuantMax", x, scale, given.get("round_mode", "rint"), ACL_CODES[dtype], y, peak)
    return result, peak


@custom("npu_add_rms_norm_v2(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, float epsilon=1e-06) -> Tensor")
def _add_rms_norm_in_place(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = EPSILON) -> Tensor:
    """x1 becomes the norm, and x2 the sum."""
    session.note("npu::npu_add_rms_norm_v2", "aclnnAddRmsNorm stood in for aclnnInplaceAddRmsNorm")
    call("aclnnAddRmsNorm", x1, x2, gamma, epsilon, x1, rstd := rstd_for(x1, gamma.ndim, always=True), x2)
    return rstd


@custom(
    """npu_add_rms_norm_v2_functional(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06)
    -> (Tensor, Tensor, Tensor)"""
)
def _add_rms_norm_on_copies(x1: Tensor, x2: Tensor, *others: Any) -> tuple[Tensor, ...]:
    copies = x1.clone(), x2.clone()
    return _add_rms_norm_in_place(*copies, *others), *copies


@custom("scatter_update_(Tensor(a!) self, Tensor indices, Tensor updates, int axis) -> Tensor(a!)")
def _scatter_update_(self: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    call("aclnnInplaceScatterUpdate", self, indices, updates, axis)
    return self


@custom("scatter_update(Tensor self, Tensor indices, Tensor updates, int axis) -> Tensor")
def _scatter_update(self: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    return _scatter_update_(self.clone(), indices, updates, axis)
