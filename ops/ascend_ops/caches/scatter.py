"""Writes new tokens into a paged cache."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.caches.pages import block_shape, block_size, moving_tokens, tile_width, updating, write_slots
from ascend_ops.declaring import operator
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.nn.common import present
from ascend_sim.authoring import (
    BF16,
    EXACT,
    F8_E4M3,
    F8_E5M2,
    F16,
    F32,
    HIF8,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    Array,
    Checks,
    Chip,
    DType,
    Engine,
    Kernel,
    Op,
    Operand,
    Out,
    PublicCall,
    Soc,
    TensorSpec,
    dtype_table,
)

CACHED_DTYPES = dtype_table(F16, BF16, I8, regbase=[F32, U8, I16, U16, I32, U32, HIF8, F8_E5M2, F8_E4M3])
_PLAIN_MODES, _OTHER_MODES = ("", "None", "NHSD"), ("Alibi", "Rope", "Omni", "Nct")
_LARGEST_TILED_BLOCK = 65535


def from_a2(soc: Soc, *_: object, **__: object) -> Engine | None:
    return soc.vector_engine if soc.arch.has("a2_kernels") else None


def _pairs(tensors: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each cache with its tokens. The tensors are the caches, the slots and then the tokens."""
    count = len(tensors) // 2
    return list(zip(tensors[:count], tensors[count + 1 :], strict=True))


def _scatter(chip: Chip, *tensors: Array, layout: str) -> None:
    for cache, tokens in _pairs(tensors):
        write_slots(chip, cache, tensors[len(tensors) // 2][: len(tokens)], tokens, tiled=layout != "Norm")


def _block_of(tokens: Operand, cache: Operand, layout: str) -> tuple[int, ...]:
    (_, heads, depth), size = tokens.shape, block_size(cache, tiled=layout != "Norm")
    if layout == "NHSD":
        return heads, size, depth
    if layout == "PA_NZ" and cache.ndim == 5:
        return heads, *block_shape([depth], size, cache.dtype, tiled=True)
    return block_shape([heads, depth], size, cache.dtype, tiled=layout == "PA_NZ")


def check_scatter(checks: Checks, *tensors: Operand, layout: str) -> None:
    slots, (first, key) = tensors[len(tensors) // 2], _pairs(tensors)[0]
    tiled = layout != "Norm"
    checks.check_rank(slots, least=1, most=1)
    for cache, tokens in _pairs(tensors):
        checks.check_rank(tokens, least=3, most=3)
        checks.check_rank(cache, least=4, most=5 if layout == "PA_NZ" else 4)
        checks.check_shape(tokens, (*key.shape[:2], tokens.shape[2]))
        wanted = first.shape[0], *_block_of(tokens, cache, layout)
        reason = f"{cache.name} is {list(cache.shape)}; for {tokens.name} in the layout {layout}"
        checks.require(cache.shape == wanted, f"{reason} it must be {list(wanted)}")
        checks.require(block_size(cache, tiled=tiled) == block_size(first, tiled=tiled), "the block sizes differ")


def _tiling(checks: Checks, *tensors: Operand, layout: str) -> None:
    checks.require(layout in ("Norm", "PA_NZ", "NHSD"), f"the mode {layout!r} is unknown")
    check_scatter(checks, *tensors, layout=layout)
    for cache, tokens in _pairs(tensors):
        size = block_size(cache, tiled=layout != "Norm")
        checks.require(tokens.shape[0] <= cache.shape[0] * size, f"{tokens.name} has more tokens than the cache")
        if layout != "Norm":
            checks.require(tokens.shape[2] % tile_width(tokens.dtype) == 0, "a head must be a multiple of 32 bytes")
            checks.require(size <= _LARGEST_TILED_BLOCK, f"a block has more than {_LARGEST_TILED_BLOCK} tokens")


def _public_scatter(*tensors: Operand, layout: str) -> list[PublicCall]:
    (key_cache, key), (value_cache, value), *_ = *_pairs(tensors), (None, None)
    modes = ("Norm", layout) if layout == "NHSD" else (layout, "None")
    slots = tensors[len(tensors) // 2]
    return [("aclnnScatterPaKvCache", key, key_cache, slots, value, value_cache, None, None, None, *modes, None, None)]


SCATTER_PA_KV_CACHE = Kernel(
    "ScatterPaKvCache",
    engine=from_a2,
    compute=_scatter,
    work=lambda *tensors, layout: moving_tokens(*tensors[len(tensors) // 2 + 1 :], tiled=layout == "PA_NZ"),
    fidelity=EXACT,
    tiling=_tiling,
    hardware=_public_scatter,
    copies=(1, 2),  # padding is often unwritten
    writes_part_of=(0, 1),
    paged=(0, 1),
)


def run_scatter(
    op: Op, kernel: Kernel, slots: Operand, tokens: Sequence[Operand], caches: Sequence[Operand], layout: str
) -> None:
    if slots.ndim == 1 and tokens[0].ndim == 3 and slots.size < tokens[0].shape[0]:
        op.not_modelled("fewer slots than tokens, where the kernel reads past their end")
    listed = [tokens[0], caches[0], slots, *tokens[1:], *caches[1:]], caches
    op.run_many(kernel, slots, *tokens, outputs=caches, listed=listed, layout=layout)


def cache_sample(dtype: DType) -> tuple[Any, ...]:
    """Tokens, their cache and their slots."""
    return TensorSpec((2, 2, 32), dtype), TensorSpec((2, 16, 2, 32), dtype), np.array([17, 3], I32)


@operator(
    "aclnnScatterPaKvCache",
    "ops-transformer/attention/scatter_pa_kv_cache",
    sample=lambda dtype: (*cache_sample(dtype), *cache_sample(dtype)[:2], None, None, None, "Norm", "None", None, None),
)
def _scatter_pa_kv_cache(
    op: Op,
    key: Operand,
    key_cache_ref: Out,
    slot_mapping: Operand,
    value: Operand | None,
    value_cache_ref: Out | None,
    compress_lens_optional: Operand | None,
    compress_seq_offset_optional: Operand | None,
    seq_lens_optional: Operand | None,
    cache_mode_optional: str | None,
    scatter_mode_optional: str | None,
    strides_optional: Sequence[int] | None,
    offsets_optional: Sequence[int] | None,
) -> None:
    """Writes each token's key and value to its slot. A negative slot is padding.

    The layouts are "Norm", "PA_NZ" and, as a scatter mode, "NHSD". Compressed heads and "Nct" are not modelled.
    It follows a newer source than the other operators of ops-transformer, and on the 950 the tiling of Atlas A2.
    """
    if value is not None and value_cache_ref is None:
        op.refuse_null("valueCacheRef")
    pairs = [(key, key_cache_ref), *([(value, value_cache_ref)] if value and value_cache_ref else [])]
    if all(x.is_empty or cache.is_empty for x, cache in pairs):
        return
    op.check_rank(*(x for x, _ in pairs if x is key or x.ndim), least=3, most=4)
    op.check_dtype(slot_mapping, {I32, I64})
    for x, cache in pairs:
        op.check_dtype(x, CACHED_DTYPES)
        op.check_same_dtype(x, cache, *[key] * (cache_mode_optional != "PA_NZ"))
    op.check_same_dtype(slot_mapping, *present(compress_lens_optional, compress_seq_offset_optional, seq_lens_optional))
    layout, mode = cache_mode_optional or "Norm", scatter_mode_optional or "None"
    if layout == "Norm" and (mode in _OTHER_MODES or (key.ndim == 4 and op.has("regbase"))):
        op.not_modelled(f"a key of {key.ndim} dimensions in the scatter mode {mode!r}")
        return
    pairs = [(x, cache) for x, cache in pairs if x is key or cache.ndim]
    if mode not in _PLAIN_MODES or any(x.strides[-1:] != (1,) for pair in pairs for x in pair):
        dense = [(contiguous(op, x), contiguous(op, cache)) for x, cache in pairs]
    else:
        dense = pairs
    layout = mode if layout == "Norm" and mode != "None" else layout
    tokens, results = zip(*dense, strict=True)
    run_scatter(op, SCATTER_PA_KV_CACHE, contiguous(op, slot_mapping), tokens, results, layout)
    for result, (_, cache) in zip(results, pairs, strict=True):
        if result.in_workspace:
            view_copy(op, result, cache)


_SCATTER_PA_CACHE = replace(
    SCATTER_PA_KV_CACHE,
    type="ScatterPaCache",
    engine=lambda soc, *_, **__: soc.vector_engine if soc.arch.has("regbase") else None,
    hardware=lambda cache, slots, key, layout: [("aclnnScatterPaCache", key, cache, slots, None, None, None, layout)],
)


@operator(
    "aclnnScatterPaCache",
    "ops-transformer/attention/scatter_pa_cache/op_host/scatter_pa_cache_def.cpp",
    sample=lambda dtype: (*cache_sample(dtype), None, None, None, "Norm"),
)
def _scatter_pa_cache(
    op: Op,
    key: Operand,
    key_cache_ref: Out,
    slot_mapping: Operand,
    compress_lens_optional: Operand | None,
    compress_seq_offset_optional: Operand | None,
    seq_lens_optional: Operand | None,
    cache_mode: str | None,
) -> None:
    """As aclnnScatterPaKvCache, for one cache in the layout "Norm", on the 950. It follows the doc."""
    op.check_dtype(key, CACHED_DTYPES)
    op.check_same_dtype(key, key_cache_ref)
    op.check_dtype(slot_mapping, {I32, I64})
    if key.ndim == 4 or (cache_mode or "Norm") != "Norm":
        op.not_modelled(f"a key of {key.ndim} dimensions in the mode {cache_mode!r}")
    elif not key.is_empty:
        with updating(op, key_cache_ref) as caches:
            run_scatter(op, _SCATTER_PA_CACHE, contiguous(op, slot_mapping), [contiguous(op, key)], caches, "Norm")
