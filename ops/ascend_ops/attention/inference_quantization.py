"""Quantised keys, values, queries and results in the inference kernels. The limits follow op-plugin's docs."""

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.attention.inference_arguments import ONE_BYTE, InferenceArguments, InferenceInputs, InferenceSettings
from ascend_ops.attention.layouts import Sizes
from ascend_ops.attention.paging import NZ_RANK, from_pages
from ascend_ops.quantization.codes import decoded, encoded
from ascend_sim.authoring import BF16, F16, F32, I4, I8, I32, U64, Array, Checks, NotModelledError, Operand, widen

_MAX_QUERIES = 16
_NZ_DEPTH, _NZ_BLOCK_SIZES = 128, (128, 512)
_INT4_DEPTH_STEP = 64


class Granularity(enum.IntEnum):
    """What one scale serves. The first also allows one scale for all."""

    CHANNEL = 0
    TOKEN = 1
    HEAD = 2
    HEAD_TOKEN = 3
    PAGED_TOKEN = 4
    PAGED_HEAD_TOKEN = 5

    @property
    def is_per_token(self) -> bool:
        return self not in (Granularity.CHANNEL, Granularity.HEAD)

    def heads(self, key_heads: int) -> int:
        return 1 if self in (Granularity.TOKEN, Granularity.PAGED_TOKEN) else key_heads


class CacheScales(NamedTuple):
    """A stored integer stands for (integer + offset) * scale."""

    scale: Any
    offset: Any
    granularity: Granularity

    def restore(self, stored: Array, item: int, tokens: slice, pages: Array | None) -> Array:
        """`stored` holds these tokens of one sequence, as BNSD."""
        heads = self.granularity.heads(stored.shape[1])

        def part(x: Array) -> Array:
            if not self.granularity.is_per_token:
                return widen(x).reshape(1, min(heads, x.size), 1, -1)
            x = x.reshape(-1, heads, x.shape[-1], 1)
            if pages is not None and self.granularity >= Granularity.PAGED_TOKEN:
                return from_pages(x, pages, tokens, heads)
            return x[item, None, :, tokens]

        values = (decoded(np.ascontiguousarray(stored), I4) if stored.dtype == I32 else stored).astype(F32)
        return np.asarray((values if self.offset is None else values + part(self.offset)) * part(self.scale))


def cache_scales(x: InferenceInputs, settings: InferenceSettings) -> tuple[CacheScales, CacheScales] | None:
    """Of the key and the value. Separate scales go before those that are stacked in one tensor."""
    if x.key_antiquant_scale is not None:
        return (
            CacheScales(x.key_antiquant_scale, x.key_antiquant_offset, Granularity(settings.key_antiquant_mode)),
            CacheScales(x.value_antiquant_scale, x.value_antiquant_offset, Granularity(settings.value_antiquant_mode)),
        )
    if x.antiquant_scale is None:
        return None
    offsets = (None, None) if x.antiquant_offset is None else (x.antiquant_offset[:1], x.antiquant_offset[1:])
    granularity = Granularity(settings.antiquant_mode)
    return (
        CacheScales(x.antiquant_scale[:1], offsets[0], granularity),
        CacheScales(x.antiquant_scale[1:], offsets[1], granularity),
    )


def factor_of(scale: Array | None) -> float:
    """One of uint64 has a float32 in its low half."""
    if scale is None:
        return 1.0
    return float((scale.astype(np.uint32).view(F32) if scale.dtype == U64 else scale).item())


def quantized_result(result: Array, scale: Array, offset: Array | None) -> Array:
    shape = 1, min(result.shape[1], scale.size), 1, -1
    shifted = result * widen(scale).reshape(shape) + (0 if offset is None else widen(offset).reshape(shape))
    return encoded(shifted, I8)


def check_quantization(checks: Checks, call: InferenceArguments, sizes: Sizes, out: Operand) -> None:
    (key,), query = call.key, call.query
    if call.quant_scale2 is None:
        checks.require(call.quant_offset2 is None, "quantOffset2 needs quantScale2")
        unquantized = (call.query_rope.dtype if call.query_rope else F16) if query.dtype in ONE_BYTE else query.dtype
        checks.check_dtype(out, {unquantized})
    else:
        _check_result(checks, call, call.quant_scale2, sizes, out)
    if query.dtype in ONE_BYTE:
        checks.check_same_dtype(query, key)
        (_check_whole_latent if call.query_rope else _check_whole)(checks, call, sizes)
        return
    whole = call.deq_scale1, call.quant_scale1, call.deq_scale2, call.dequant_scale_query
    checks.require(not any(whole), f"the query is {query.dtype}, so it and the scores take no scale")
    if key.dtype in (*ONE_BYTE, I32):
        _check_cache(checks, call, sizes)
    else:
        checks.check_same_dtype(query, key)
        scales = call.antiquant_scale, call.key_antiquant_scale, call.value_antiquant_scale
        checks.require(not any(scales), f"the key is {key.dtype}, so it and the value take no scale")


def _check_result(checks: Checks, call: InferenceArguments, scale: Operand, sizes: Sizes, out: Operand) -> None:
    checks.check_dtype(out, {I8})
    checks.check_dtype(scale, {F32, BF16} if call.query.dtype == BF16 else {F32})
    checks.require(not call.query_rope and call.key[0].dtype != I32, "queryRope and int4 keys give no int8 result")
    channels = sizes.heads * sizes.value_depth
    checks.require(scale.size in (1, channels), f"{scale.name} has {scale.size} elements; it needs 1 or {channels}")
    _check_offset(checks, scale, call.quant_offset2)


def _check_offset(checks: Checks, scale: Operand, offset: Operand | None) -> None:
    if offset is not None:
        checks.check_same_dtype(scale, offset)
        checks.check_shape(offset, scale.shape)


def _check_single(checks: Checks, name: str, scale: Operand | None, *other_dtypes: Any) -> None:
    checks.require(scale is not None and scale.size == 1, f"an 8-bit query needs {name}, with one element")
    if scale is not None:
        checks.check_dtype(scale, {F32, *other_dtypes})


def _check_whole(checks: Checks, call: InferenceArguments, sizes: Sizes) -> None:
    is_prefill = not (call.is_packed or call.block_table or call.decodes(sizes, has_rope=False))
    checks.require(is_prefill, "an int8 query without queryRope needs several queries, and no TND or paged cache")
    checks.require(not call.antiquant_scale and not call.key_antiquant_scale, "an int8 query takes no antiquant scale")
    _check_single(checks, "deqScale1", call.deq_scale1, U64)
    _check_single(checks, "quantScale1", call.quant_scale1)
    _check_single(checks, "deqScale2", call.deq_scale2, U64)


def _check_whole_latent(checks: Checks, call: InferenceArguments, sizes: Sizes) -> None:
    modes = call.query_quant_mode, call.key_antiquant_mode, call.value_antiquant_mode
    checks.require(
        modes == (Granularity.HEAD_TOKEN, 0, 0), f"the modes of query, key and value are {modes}; use 3, 0, 0"
    )
    checks.require(not call.key_antiquant_offset and not call.value_antiquant_offset, "an 8-bit query takes no offsets")
    _check_single(checks, "the key's scale", call.key_antiquant_scale)
    _check_single(checks, "the value's scale", call.value_antiquant_scale)
    scale, rows = call.dequant_scale_query, sizes.batch * sizes.heads * sizes.rows
    fits = scale is not None and scale.size == rows and scale.dtype == F32
    checks.require(fits, f"an 8-bit query needs a float32 scale for each head of each token, {rows} in all")


def _check_cache(checks: Checks, call: InferenceArguments, sizes: Sizes) -> None:
    key, modes = call.key[0], (call.key_antiquant_mode, call.value_antiquant_mode)
    if call.is_packed and checks.has("regbase"):
        raise NotModelledError(f"{checks.name} is not modelled with a quantised cache in {call.layout}")
    checks.require(not call.is_packed and not call.query_rope, "a quantised cache goes with neither TND nor queryRope")
    if call.key_antiquant_scale is not None and call.value_antiquant_scale is not None:
        checks.require(modes[0] == modes[1] or modes == (0, 1), f"key and value have the modes {modes}, which differ")
        checks.require(
            bool(call.key_antiquant_offset) == bool(call.value_antiquant_offset), "give both offsets or none"
        )
        _check_scale(checks, call, sizes, call.key_antiquant_scale, call.key_antiquant_offset, modes[0], 1)
        _check_scale(checks, call, sizes, call.value_antiquant_scale, call.value_antiquant_offset, modes[1], 1)
    elif call.antiquant_scale is not None and not (call.key_antiquant_scale or call.value_antiquant_scale):
        checks.require(call.antiquant_scale.shape[:1] == (2,), "antiquantScale stacks the key's and the value's scales")
        checks.require(call.antiquant_mode in (0, 1), f"antiquantMode is {call.antiquant_mode}; it must be 0 or 1")
        _check_scale(checks, call, sizes, call.antiquant_scale, call.antiquant_offset, call.antiquant_mode, 2)
    else:
        checks.refuse(f"the key is {key.dtype}, so both the key and the value need a scale")
    if checks.has("regbase"):
        return
    if key.dtype == I32:
        fits = not call.block_table and sizes.rows == 1 and sizes.depth % _INT4_DEPTH_STEP == 0
        checks.require(fits, "int4 keys need one query, no paged cache, and heads of a multiple of 64")
    if key.ndim == NZ_RANK:
        fits = call.query.dtype == BF16 and sizes.depth == _NZ_DEPTH and call.block_size in _NZ_BLOCK_SIZES
        checks.require(fits, "an int8 cache in NZ needs a bfloat16 query, heads of 128, and blocks of 128 or 512")
        checks.require(not call.antiquant_scale and not call.key_antiquant_offset, "NZ takes separate scales only")
    if sizes.rows > 1 and call.key_antiquant_scale:
        checks.require(sizes.rows <= _MAX_QUERIES, f"a quantised cache takes at most {_MAX_QUERIES} queries")
        checks.require(max(modes) <= Granularity.TOKEN, "with several queries, the scales are per channel or per token")


def _check_scale(
    checks: Checks,
    call: InferenceArguments,
    sizes: Sizes,
    scale: Operand,
    offset: Operand | None,
    mode: int,
    stacked: int,
) -> None:
    checks.require(0 <= mode <= max(Granularity), f"the mode of {scale.name} is {mode}; it must be 0 to 5")
    granularity, count = Granularity(mode), scale.size / stacked
    heads = granularity.heads(sizes.key_heads)
    checks.check_dtype(scale, {F32 if granularity.is_per_token else call.query.dtype})
    _check_offset(checks, scale, offset)
    if granularity >= Granularity.PAGED_TOKEN:
        checks.require(call.block_table, f"mode {mode} needs a paged cache")
        checks.check_shape(scale, (call.key[0].shape[0], *[heads][: mode - Granularity.PAGED_TOKEN], call.block_size))
    elif granularity.is_per_token:
        fits = scale.ndim > 1 and math.prod(scale.shape[:-1]) == stacked * sizes.batch * heads
        wanted = f"{sizes.batch * heads} rows of at least {sizes.columns} tokens"
        checks.require(fits and scale.shape[-1] >= sizes.columns, f"{scale.name} is {scale!r}; it needs {wanted}")
    else:
        counts = (heads,) if granularity is Granularity.HEAD else (1, heads * sizes.depth)
        checks.require(count in counts, f"{scale.name} is {scale!r}; mode {mode} takes one of {counts} scales")
