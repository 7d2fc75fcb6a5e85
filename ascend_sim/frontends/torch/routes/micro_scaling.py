"""Quantisation by blocks: the MX formats, float32 scales for blocks, and FlatQuant."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.dtypes import ACL_CODES, BF16, F4_E2M1, F8_E8M0, F32, I32
from ascend_sim.frontends.torch.numbered_dtypes import (
    ACL_OFFSET,
    dtype_of,
    new_quantized,
    new_result,
    seen_as,
    value_shape,
)
from ascend_sim.frontends.torch.routes.keywords import by_keywords, require
from ascend_sim.frontends.torch.routes.quantizing import EPSILON, rstd_for
from ascend_sim.frontends.torch.routes.table import custom, with_size
from ascend_sim.frontends.torch.tensors import call, empty

_BLOCK, _OUTER_BLOCK, _LARGEST_BLOCK, _MOST_AXES = 32, 512, 1024, 7
_FLOAT4 = ACL_OFFSET + ACL_CODES[F4_E2M1]


def _new_scales(shape: Sequence[int], axis: int = -1, block: int = _BLOCK) -> tuple[Tensor, Any]:
    if not -len(shape) <= axis < len(shape):
        raise RuntimeError(f"axis {axis} is out of range for an input of {len(shape)} dimensions")
    counts = [
        (size + 2 * block - 1) // (2 * block) if at == axis % len(shape) else size for at, size in enumerate(shape)
    ]
    return new_result((*counts, 2), F8_E8M0)


@custom(
    """npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode="rint", int dst_type=296, int block_size=32,
    int? scale_alg=0, float dst_type_max=0.0, float max_low_bound=0.0) -> (Tensor, Tensor)"""
)
def _dynamic_mx_quant(input: Tensor, *, axis: int = -1, block_size: int = _BLOCK, **given: Any) -> tuple[Tensor, ...]:
    if block_size % _BLOCK or not 0 < block_size <= _LARGEST_BLOCK:
        raise RuntimeError(f"block_size must be a multiple of {_BLOCK} up to {_LARGEST_BLOCK}, not {block_size}")
    dtype = dtype_of(given.get("dst_type", _FLOAT4))
    (scales, mxscale), (result, y) = _new_scales(input.shape, axis, block_size), new_result(input.shape, dtype)
    how = axis, given.get("round_mode", "rint"), ACL_CODES[dtype], block_size, given.get("scale_alg") or 0
    limits = given.get("dst_type_max", 0.0), given.get("max_low_bound", 0.0)
    call("aclnnDynamicMxQuantV3", input, *how, *limits, y, mxscale)
    return result, scales


@custom("npu_anti_mx_quant(Tensor x, Tensor mxscale, *, int? axis=-1, int? dst_type=15, int? src_type=292) -> Tensor")
def _anti_mx_quant(
    x: Tensor, mxscale: Tensor, *, axis: int | None = -1, dst_type: int | None = None, src_type: int | None = 292
) -> Tensor:
    source, dtype = dtype_of(src_type, F4_E2M1), dtype_of(dst_type, BF16)
    result, y = new_result(value_shape(x, source), dtype)
    inputs = seen_as(x, source), seen_as(mxscale, F8_E8M0)
    call("aclnnAntiMxQuant", *inputs, -1 if axis is None else axis, ACL_CODES[dtype], y)
    return result


def _norm(name: str, terms: Sequence[Tensor], gamma: Tensor, given: dict[str, Any]) -> tuple[Tensor, ...]:
    x, dtype = terms[0], dtype_of(given.get("dst_type", _FLOAT4))
    if not 1 <= x.ndim <= _MOST_AXES or (x.shape, x.requires_grad) != (terms[-1].shape, terms[-1].requires_grad):
        raise RuntimeError(f"the inputs must have one shape of 1 to {_MOST_AXES} dimensions, and one requires_grad")
    (result, y), sums = new_result(x.shape, dtype), [empty(x.shape, x.dtype) for _ in terms[1:]]
    (scales, mxscale), rstd = _new_scales(x.shape), rstd_for(x, gamma.ndim)
    how = given.get("epsilon", EPSILON), given.get("scale_alg", 0), given.get("round_mode", "rint"), ACL_CODES[dtype]
    call(name, *terms, gamma, given.get("beta"), *how, x.requires_grad, y, *sums, mxscale, rstd)
    return result, *sums, scales, rstd


_NORM = """Tensor gamma, *, Tensor? beta=None, float epsilon=1e-06, int scale_alg=0, str round_mode="rint",
    int dst_type=296"""


@custom(f"npu_rms_norm_dynamic_mx_quant(Tensor x, {_NORM}) -> (Tensor, Tensor, Tensor)")
def _rms_norm_mx_quant(x: Tensor, gamma: Tensor, **given: Any) -> tuple[Tensor, ...]:
    return _norm("aclnnRmsNormDynamicMxQuant", [x], gamma, given)


@custom(f"npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, {_NORM}) -> (Tensor, Tensor, Tensor, Tensor)")
def _add_rms_norm_mx_quant(x1: Tensor, x2: Tensor, gamma: Tensor, **given: Any) -> tuple[Tensor, ...]:
    return _norm("aclnnAddRmsNormDynamicMxQuant", [x1, x2], gamma, given)


@custom(
    """npu_dynamic_block_quant(Tensor x, *, float min_scale=0.0, str round_mode="rint", int dst_type=1,
    int row_block_size=1, int col_block_size=128, float dst_type_max=0.0) -> (Tensor y, Tensor scale)"""
)
def _dynamic_block_quant(x: Tensor, **given: Any) -> tuple[Tensor, ...]:
    sides, dtype = (given.get("row_block_size", 1), given.get("col_block_size", 128)), dtype_of(given.get("dst_type"))
    if x.ndim not in (2, 3) or min(sides) < 1:
        raise RuntimeError(f"x must have 2 or 3 dimensions and the blocks positive sides, not {x.ndim} and {sides}")
    counts = [(size + side - 1) // side for size, side in zip(x.shape[-2:], sides, strict=True)]
    (result, y), scales = new_result(x.shape, dtype), empty((*x.shape[:-2], *counts), torch.float32)
    how = given.get("min_scale", 0.0), given.get("round_mode", "rint"), ACL_CODES[dtype], *sides
    call("aclnnDynamicBlockQuantV2", x, *how, given.get("dst_type_max", 0.0), y, scales)
    return result, scales


@custom(
    """npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, float? clip_ratio=None,
    int? dst_dtype=None, float? dst_type_max=None) -> (Tensor out, Tensor quant_scale)"""
)
def _kronecker_quant(
    x: Tensor,
    left: Tensor,
    right: Tensor,
    clip_ratio: float | None = None,
    dst_dtype: int | None = None,
    dst_type_max: float | None = None,
) -> tuple[Tensor, ...]:
    if x.ndim != 3:
        raise RuntimeError(f"x must have 3 dimensions, not {x.ndim}")
    if dtype_of(dst_dtype, I32) == F4_E2M1:
        shape = x.shape[0], x.shape[1] * x.shape[2]
        (result, y), (scales, found) = new_result(shape, F4_E2M1), _new_scales(shape)
    else:
        (result, y), scales = new_quantized(x.shape, I32), empty(x.shape[:1], torch.float32)
        found = scales
    call("aclnnFlatQuantV2", x, left, right, 1.0 if clip_ratio is None else clip_ratio, dst_type_max or 0.0, y, found)
    return result, scales


def _along_both(x: Tensor) -> list[tuple[Tensor, Any]]:
    if x.ndim < 2:
        raise RuntimeError(f"the input must have at least 2 dimensions, not {x.ndim}")
    return [_new_scales(x.shape, axis) for axis in (-1, -2)]


def _call_into(name: str, inputs: Sequence[Any], outputs: Sequence[tuple[Tensor, Any]]) -> tuple[Tensor, ...]:
    results, seen = zip(*outputs, strict=True)
    call(name, *inputs, *seen)
    return tuple(results)


def _rule(given: Any) -> tuple[Any, ...]:
    return given.round_mode, ACL_CODES[dtype_of(given.dst_type)], given.scale_alg or 0, given.dst_type_max or 0.0


@by_keywords("""npu_dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode="rint", int dst_type=296,
    int scale_alg=0, float? dst_type_max=0.0) -> (Tensor, Tensor, Tensor, Tensor)""")
def _with_dual_axis(given: Any) -> tuple[Tensor, ...]:
    x, dtype = given.input, dtype_of(given.dst_type)
    outputs = [output for scales in _along_both(x) for output in (new_result(x.shape, dtype), scales)]
    return _call_into("aclnnDynamicMxQuantWithDualAxisV2", [x, *_rule(given)], outputs)


@by_keywords("""npu_dynamic_block_mx_quant(Tensor input, *, str round_mode="rint", int dst_type=296, int scale_alg=0,
    float dst_type_max=0.0) -> (Tensor, Tensor, Tensor)""")
def _in_squares(given: Any) -> tuple[Tensor, ...]:
    outputs = new_result(given.input.shape, dtype_of(given.dst_type)), *_along_both(given.input)
    return _call_into("aclnnDynamicBlockMxQuant", [given.input, *_rule(given)], outputs)


@by_keywords("""npu_grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, str round_mode="rint", int dst_type=23,
    int blocksize=32, int? scale_alg=0, float? dst_type_max=0.0) -> (Tensor, Tensor)""")
def _in_groups(given: Any) -> tuple[Tensor, ...]:
    x, ends, rule = given.x, given.group_index, _rule(given)
    require((x.ndim, ends.ndim, given.blocksize) == (2, 1, _BLOCK), "it needs a matrix, a vector and blocks of 32")
    scales = new_result((x.size(0) // (2 * _BLOCK) + ends.size(0), x.size(1), 2), F8_E8M0)
    outputs = new_result(x.shape, dtype_of(given.dst_type)), scales
    return _call_into("aclnnGroupedDynamicMxQuantV2", [x, ends, *rule[:2], _BLOCK, *rule[2:]], outputs)


@by_keywords("""npu_dynamic_dual_level_mx_quant(Tensor input, *, Tensor? smooth_scale=None, str round_mode="rint")
    -> (Tensor, Tensor, Tensor)""")
def _in_levels(given: Any) -> tuple[Tensor, ...]:
    shape, inner = given.input.shape, _new_scales(given.input.shape)
    outer = new_result((*shape[:-1], (shape[-1] + _OUTER_BLOCK - 1) // _OUTER_BLOCK), F32)
    inputs = *vars(given).values(), _OUTER_BLOCK, _BLOCK
    return _call_into("aclnnDynamicDualLevelMxQuant", inputs, [new_result(shape, F4_E2M1), outer, inner])


@by_keywords("""npu_swiglu_mx_quant(Tensor x, *, Tensor? group_index=None, int activate_dim=-1,
    bool activate_left=False, int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0,
    int group_mode=0, int axis=-1, int dst_type=296, str round_mode="rint", int scale_alg=0, float max_dtype_value=0)
    -> (Tensor, Tensor)""")
def _after_swiglu(given: Any) -> tuple[Tensor, ...]:
    x, halved, dtype = given.x, given.activate_dim, dtype_of(given.dst_type)
    require(x.ndim > 1 and -x.ndim <= halved < x.ndim, "x needs at least 2 dimensions, with activate_dim among them")
    shape = with_size(x.shape, halved, x.size(halved) // 2)
    given.dst_type, given.max_dtype_value = ACL_CODES[dtype], float(given.max_dtype_value)
    outputs = new_result(shape, dtype), _new_scales(shape, given.axis)
    return _call_into("aclnnSwigluMxQuant", list(vars(given).values()), outputs)
