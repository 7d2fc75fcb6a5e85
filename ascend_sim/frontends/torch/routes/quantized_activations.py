"""SwiGLU and GELU with a quantisation after them, and the clipped SwiGLU."""

import math
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.dtypes import ACL_CODES, I4, I8
from ascend_sim.frontends.torch.numbered_dtypes import dtype_of, narrowed, new_result
from ascend_sim.frontends.torch.routes.table import custom, with_size
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, empty

_LONGEST_ROW = 8192
_LIMIT, _ALPHA, _BIAS = 7.0, 1.702, 1.0
_MODES, _ROUNDINGS = ("static", "dynamic"), ("rint", "round", "floor", "ceil", "trunc")


def _choice(given: dict[str, Any], name: str, count: int) -> int:
    number: int = given.get(name) or 0
    if not 0 <= number < count:
        raise RuntimeError(f"{name} must be from 0 to {count - 1}, not {number}")
    return number


def _halved(x: Tensor, dim: int = -1) -> tuple[int, ...]:
    if x.ndim < 2 or x.size(dim) % 2:
        raise RuntimeError(f"x needs 2 or more dimensions and an even size on dim {dim}, but it is {list(x.shape)}")
    return with_size(x.shape, dim, x.size(dim) // 2)


@custom(
    """npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702, float limit=7.0,
    float bias=1.0, bool interleaved=True) -> Tensor"""
)
def _clipped_swiglu(x: Tensor, *, group_index: Tensor | None = None, dim: int = -1, **given: Any) -> Tensor:
    result = empty(with_size(x.shape, dim, x.size(dim) // 2), x.dtype)
    how = given.get("alpha", _ALPHA), given.get("limit", _LIMIT), given.get("bias", _BIAS)
    call("aclnnClippedSwiglu", x, group_index, dim, *how, given.get("interleaved", True), result)
    return result


@custom(
    """npu_swiglu_quant(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None, Tensor? group_index=None,
    bool activate_left=False, int quant_mode=0, int group_list_type=0, ScalarType? dst_type=None) -> (Tensor, Tensor)"""
)
def _swiglu_quant(x: Tensor, *, dst_type: torch.dtype | None = None, **given: Any) -> tuple[Tensor, ...]:
    mode, list_type = _MODES[_choice(given, "quant_mode", 2)], _choice(given, "group_list_type", 2)
    vectors = given.get("smooth_scales"), given.get("offsets")
    if dst_type not in (None, torch.int8, torch.quint4x2):
        raise RuntimeError(f"dst_type must be torch.int8 or torch.quint4x2, not {dst_type}")
    smooth_shape, offset_shape = (None if vector is None else vector.shape for vector in vectors)
    if mode == "static" and smooth_shape != offset_shape:
        raise RuntimeError("smooth_scales and offsets must have the same shape when quant_mode is 0")
    if x.size(-1) > _LONGEST_ROW:
        raise RuntimeError(f"the last dimension of x must be at most {_LONGEST_ROW}, not {x.size(-1)}")
    dtype = I4 if dst_type == torch.quint4x2 else I8
    outs = empty(narrowed(_halved(x), 2 if dtype == I4 else 1), torch.int8), empty(x.shape[:-1], torch.float32)
    how = given.get("activate_left", False), mode, list_type, ACL_CODES[dtype]
    call("aclnnSwiGluQuantV2", x, *vectors, given.get("group_index"), *how, *outs)
    return outs


@custom(
    """npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None,
    Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? group_index=None,
    bool activate_left=False, int quant_mode=0, int? dst_type=None, int? round_mode=None, int? activate_dim=None,
    int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0) -> (Tensor, Tensor)"""
)
def _dequant_swiglu_quant(x: Tensor, **given: Any) -> tuple[Tensor, ...]:
    """Before the 950, op-plugin ignores dst_type, round_mode and activate_dim. On it, swiglu_mode needs one of them."""
    newer = {name: given.get(name) for name in ("dst_type", "round_mode", "activate_dim") if session.has("regbase")}
    clipping = given.get("clamp_limit", _LIMIT), given.get("glu_alpha", _ALPHA), given.get("glu_bias", _BIAS)
    if not (all(map(math.isfinite, clipping)) and clipping[0] > 0):
        raise RuntimeError(f"clamp_limit must be positive, and glu_alpha and glu_bias finite, not {clipping}")
    mode, variant = _MODES[_choice(given, "quant_mode", 2)], _choice(given, "swiglu_mode", 3)
    dim: Any = -1 if newer.get("activate_dim") is None else newer["activate_dim"]
    dtype, shape = dtype_of(newer.get("dst_type")), _halved(x, dim)
    (result, y), scale = new_result(shape, dtype), empty(shape[:-1], torch.float32)
    names = "weight_scale", "activation_scale", "bias", "quant_scale", "quant_offset", "group_index"
    inputs = x, *map(given.get, names), given.get("activate_left", False), mode
    if newer and all(value is None for value in newer.values()):
        call("aclnnDequantSwigluQuant", *inputs, y, scale)
    else:
        how = ACL_CODES[dtype], _ROUNDINGS[_choice(newer, "round_mode", len(_ROUNDINGS))], dim, variant
        call("aclnnDequantSwigluQuantV2", *inputs, *how, *clipping, y, scale)
    return result, scale


@custom(
    """npu_gelu_quant(Tensor self, *, Tensor? input_scale=None, Tensor? input_offset=None, str approximate='none',
    str quant_mode='dynamic', int? dst_type=None, str round_mode='rint') -> (Tensor, Tensor)"""
)
def _gelu_quant(self: Tensor, *, quant_mode: str = "dynamic", **given: Any) -> tuple[Tensor, Tensor | None]:
    if quant_mode not in _MODES:
        raise RuntimeError(f"quant_mode must be static or dynamic, not {quant_mode}")
    dtype = dtype_of(given.get("dst_type"))
    result, y = new_result(self.shape, dtype)
    scale = empty(self.shape[:-1], torch.float32) if quant_mode == "dynamic" else None
    how = given.get("approximate", "none"), quant_mode, given.get("round_mode", "rint"), ACL_CODES[dtype]
    call("aclnnGeluQuant", self, given.get("input_scale"), given.get("input_offset"), *how, y, scale)
    return result, scale
