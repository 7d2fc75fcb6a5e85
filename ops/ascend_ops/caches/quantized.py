"""aclnnDequantRopeQuantKvcache: from a layer's joined query, key and value to its int8 caches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_ops.attention.generated import SingleKernel, as_tiling, check_outputs
from ascend_ops.attention.signatures import Outputs, Signature
from ascend_ops.experts.whole import check_each, moving_rows
from ascend_ops.fused.common import has_shape
from ascend_ops.nn.common import present
from ascend_ops.quantization.codes import encoded
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I8,
    I32,
    Array,
    Chip,
    DType,
    Engine,
    NotModelledError,
    Op,
    Operand,
    TensorSpec,
    widen,
    within_ulp,
)

_DEPTH_STEP, _OPERATIONS = 16, 8
#: Bytes of the buffer that hold indices, whatever the shapes.
_INDEX_ROOM = 576


@dataclass(frozen=True, kw_only=True)
class _Arguments:
    x: Operand
    cos: Operand
    sin: Operand
    k_cache: Operand
    v_cache: Operand
    indices: Operand
    scale_k: Operand
    scale_v: Operand
    size_splits: Sequence[int]
    offset_k: Operand | None = None
    offset_v: Operand | None = None
    weight_scale: Operand | None = None
    activation_scale: Operand | None = None
    bias: Operand | None = None
    quant_mode: str | None = None
    layout: str | None = None
    kv_output: bool = False
    cache_mode: str | None = None


_SIGNATURE = Signature(
    "aclnnDequantRopeQuantKvcache",
    _Arguments,
    """x cos sin &k_cache &v_cache indices scale_k scale_v offset_k offset_v weight_scale activation_scale bias
    size_splits quant_mode layout kv_output cache_mode >q >k? >v?""",
)


def _is_paged(call: Any) -> bool:
    return str(call.cache_mode).lower() == "page"


def _values(call: Any) -> Array:
    x, bias = call.x.reshape(-1, call.x.shape[-1]), call.bias
    if x.dtype != I32:
        return widen(x)
    if bias is not None and bias.dtype == I32:
        x, bias = x + bias.ravel(), None
    values: Array = x.astype(F32) * call.weight_scale.ravel()
    if call.activation_scale is not None:
        values *= call.activation_scale.reshape(-1, 1)
    return values if bias is None else values + widen(bias).ravel()


def _places(chip: Chip, call: Any, tokens: int) -> tuple[Array, Array, Array]:
    """The tokens that are cached, with the block and the place in it of each."""
    blocks, length = call.k_cache.shape[:2]
    if _is_paged(call):
        chip.check_indices("indices", np.maximum(call.indices, 0), 0, blocks * length)
        kept = np.flatnonzero(call.indices >= 0)
        return kept, call.indices[kept] // length, call.indices[kept] % length
    each, kept = tokens // len(call.indices), np.arange(tokens)
    chip.check_indices("indices", call.indices, 0, length - each + 1)
    return kept, kept // each, call.indices[kept // each] + kept % each


def _compute(chip: Chip, call: Any) -> None:
    depth, values = call.k_cache.shape[-1], _values(call)
    q, k, v = (x.reshape(len(values), -1, depth) for x in np.split(values, np.cumsum(call.size_splits[:2]), 1))
    cos, sin = (widen(x).reshape(-1, 1, depth) for x in (call.cos, call.sin))
    q, k = (x * cos + np.concatenate([-x[..., depth // 2 :], x[..., : depth // 2]], 2) * sin for x in (q, k))
    for out, result in (call.q, q), (call.k, k), (call.v, v):
        if out is not None:
            chip.store(out, result.reshape(out.shape))
    kept, blocks, places = _places(chip, call, len(values))
    has_offsets = call.offset_k is not None and call.offset_v is not None
    for cache, x, scale, offset in (
        (call.k_cache, k, call.scale_k, call.offset_k),
        (call.v_cache, v, call.scale_v, call.offset_v),
    ):
        scaled = x[kept] / scale.reshape(-1, depth) + (offset.reshape(-1, depth) if has_offsets else 0)
        chip.reach(cache, blocks)
        cache[blocks, places] = encoded(scaled, I8)


_KERNEL = SingleKernel(
    _SIGNATURE,
    "DequantRopeQuantKvcache",
    _compute,
    lambda call: moving_rows(call.x, call.x.size * call.cos.dtype.itemsize, operations=_OPERATIONS, kind="gather"),
    engine=Engine.AI_VECTOR_CORE,
    fidelity=within_ulp(2, "a chosen tolerance: the chip rotates float16 in float16", of_magnitudes=True),
)


def _results(_: object, call: Any) -> dict[str, TensorSpec]:
    heads, depth = [1, 1, *call.v_cache.shape][-2:]
    counts = {"q": sum(call.size_splits[:1]) // max(depth, 1)} | dict.fromkeys("kv" if call.kv_output else "", heads)
    return {
        name: TensorSpec((*call.x.shape[:-1], max(count, 0), depth), call.cos.dtype) for name, count in counts.items()
    }


def _buffer_bytes(call: _Arguments) -> int:
    """What one token needs."""
    (queries, keys, _), depth = call.size_splits, call.k_cache.shape[-1]
    size, has_offsets = 2 if call.x.dtype == F16 else 4, bool(call.offset_k and call.offset_v)
    vectors = (call.bias is not None) + (call.x.dtype == I32)
    token = 2 * (queries + keys + depth) * size + 6 * keys + 4 * (1 + bool(call.activation_scale))
    return token + _INDEX_ROOM + 8 * keys * (1 + has_offsets) + 4 * vectors * call.x.shape[-1]


def _check_tiling(op: Op, call: _Arguments) -> None:
    x, splits = call.x, call.size_splits
    op.check_rank(x, least=2, most=3)
    op.check_rank(call.k_cache, least=4, most=4)
    op.check_same_shape(call.k_cache, call.v_cache)
    blocks, _, heads, depth = call.k_cache.shape
    op.require(depth and depth % _DEPTH_STEP == 0, f"the heads are {depth} deep; they need a multiple of {_DEPTH_STEP}")
    wanted = [x.shape[-1] - 2 * heads * depth, *[heads * depth] * 2]
    fits = list(splits) == wanted and wanted[0] >= 0 and wanted[0] % depth == 0
    op.require(fits, f"sizeSplits is {list(splits)}; it must be {wanted}, in whole heads")
    for table in call.cos, call.sin:
        op.check_shape(table, (*x.shape[:-1], *[1] * (x.ndim - 2), depth))
    op.check_shape(call.indices, (math.prod(x.shape[:-1]) if _is_paged(call) else x.shape[0],))
    op.require(_is_paged(call) or blocks >= x.shape[0], f"the caches hold {blocks} sequences, and x has {x.shape[0]}")
    offsets = [call.offset_k, call.offset_v] if call.offset_k and call.offset_v else []
    for vector in call.scale_k, call.scale_v, *present(*offsets):
        op.require(vector.size == heads * depth, f"{vector.name} must have {heads * depth} elements")
    op.require(x.dtype != I32 or call.weight_scale, "an int32 x needs weightScale")
    needed = _buffer_bytes(call)
    op.require(needed <= op.soc.ub_bytes, f"a token needs {needed} bytes of the buffer's {op.soc.ub_bytes}")


def _plan(op: Op, call: _Arguments, outputs: Outputs) -> None:
    if op.has("regbase"):
        raise NotModelledError(f"{op.name} is modelled only for Atlas A2 and A3")
    op.check_dtype(call.cos, {F16, BF16})
    op.check_same_dtype(call.cos, call.sin)
    op.check_dtype(call.x, {call.cos.dtype, I32})
    check_each(op, I8, call.k_cache, call.v_cache)
    check_each(op, I32, call.indices)
    check_each(
        op, F32, call.scale_k, call.scale_v, call.offset_k, call.offset_v, call.weight_scale, call.activation_scale
    )
    if call.bias is not None:
        op.check_dtype(call.bias, {F32, F16, BF16, I32})
    with as_tiling(op):
        _check_tiling(op, call)
        written = check_outputs(op, outputs, _results(None, call))
    rows = (math.prod(call.x.shape[:-1]),)
    fits = has_shape(op, call.x.shape[-1:], call.weight_scale, call.bias) and has_shape(op, rows, call.activation_scale)
    if fits and not call.x.is_empty:
        _KERNEL.run(op, call, written)


def _sample(dtype: DType) -> dict[str, Any]:
    table, cache, scale = TensorSpec((2, 16), dtype), TensorSpec((2, 4, 1, 16), I8), TensorSpec((16,), F32)
    tensors = {"x": TensorSpec((2, 64), dtype), "cos": table, "sin": table, "k_cache": cache, "v_cache": cache}
    return tensors | {"indices": np.array([3, 0], I32), "scale_k": scale, "scale_v": scale, "size_splits": [32, 16, 16]}


_SIGNATURE.declare(
    "ops-transformer/posembedding/dequant_rope_quant_kvcache/op_host/dequant_rope_quant_kvcache_tiling.cpp",
    "Splits x, rotates the query and the key, and writes x / scale + offset of the key and the value to int8 caches. "
    "An int32 x is scaled first. An offset counts only if both are given. DAV_3510 is not modelled.",
    _plan,
    _results,
    _sample,
)
