"""Copies the tokens of sequences out of a paged cache."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.caches.pages import (
    block_size,
    moving_tokens,
    read_tokens,
    tile_width,
    token_size,
    updating,
    with_dense_blocks,
)
from ascend_ops.caches.scatter import CACHED_DTYPES, from_a2
from ascend_ops.declaring import operator
from ascend_ops.fused.common import tiling_requires
from ascend_ops.kernels import contiguous
from ascend_ops.nn.common import present
from ascend_sim.authoring import EXACT, I32, I64, Array, Chip, DType, Kernel, Op, Operand, Out, TensorSpec, dtype_table

_LARGEST_TOKEN_BYTES = 147456


def _gather(chip: Chip, *tensors: Any, tiled: bool, is_cumulative: bool) -> None:
    key, value, key_cache, value_cache, table, lengths, offsets = tensors
    ends: Array = lengths if is_cumulative else np.concatenate([[0], np.cumsum(lengths)])
    chip.check_indices("the running sum of the lengths", ends, 0, len(key) + 1)
    skipped = np.zeros(len(table), I64) if offsets is None else offsets // block_size(key_cache, tiled=tiled)
    chip.check_indices("the first block", skipped, 0, np.iinfo(I32).max)
    for at in np.flatnonzero(np.diff(ends)).tolist():
        for out, cache in (key, key_cache), (value, value_cache):
            tokens = read_tokens(chip, cache, table[:, skipped[at] :], at, ends[at + 1] - ends[at], tiled=tiled)
            out[ends[at] : ends[at + 1]] = tokens.reshape(-1, *out.shape[1:])


GATHER_PA_KV_CACHE = Kernel(
    "GatherPaKvCache",
    engine=from_a2,
    compute=_gather,
    work=lambda key, value, *_, tiled, **__: moving_tokens(key, value, tiled=tiled),
    fidelity=EXACT,
    hardware=lambda key, value, *inputs, tiled, is_cumulative: [
        ("aclnnGatherPaKvCache", *inputs[:4], key, value, inputs[4], "PA_NZ" if tiled else "Norm", is_cumulative)
    ],
    copies=(0, 1, 2),  # a cache and its table are often larger than what has been written to them
    writes_part_of=(0, 1),
    paged=(2, 3),
)


def run_gather(
    op: Op, kernel: Kernel, inputs: Sequence[Any], outs: Sequence[Operand], *, tiled: bool, is_cumulative: bool
) -> None:
    """The inputs are the two caches, the block table, the lengths and the offsets."""
    *caches, table, lengths, offsets = inputs
    op.check_dtype(table, dtype_table(I32, regbase={I64}))
    op.check_same_dtype(table, *present(lengths, offsets))
    op.check_rank(table, least=2, most=2)
    op.check_rank(*caches, least=4, most=4)
    op.check_shape(lengths, [table.shape[0] + is_cumulative])
    for x in present(offsets):
        op.check_shape(x, table.shape[:1])
    blocks = {(cache.shape[0], block_size(cache, tiled=tiled)) for cache in caches}
    op.require(len(blocks) == 1, "the two caches differ in their blocks")
    for cache, out in zip(caches, outs, strict=True):
        op.check_dtype(cache, CACHED_DTYPES)
        op.check_same_dtype(cache, out)
        size, width = token_size(cache, tiled=tiled), tile_width(cache.dtype)
        op.check_shape(out, (*outs[0].shape[:1], *([size] if tiled else cache.shape[2:])))
        op.require(not tiled or cache.shape[3] == width, f"the last size of {cache.name} must be {width}")
        if not op.has("regbase"):
            fits = size % width == 0 and size * cache.dtype.itemsize <= _LARGEST_TOKEN_BYTES
            op.require(fits, f"a token must be a multiple of 32 bytes, and at most {_LARGEST_TOKEN_BYTES}")
    if all(x.size for x in (*outs, *caches, table)):
        dense = [with_dense_blocks(op, x) for x in caches] + [x and contiguous(op, x) for x in inputs[2:]]
        with updating(op, *outs) as results:
            op.run_many(kernel, *dense, outputs=results, tiled=tiled, is_cumulative=is_cumulative)


def gather_sample(dtype: DType) -> tuple[Any, ...]:
    cache, out = TensorSpec((2, 16, 1, 32), dtype), TensorSpec((3, 1, 32), dtype)
    return cache, cache, np.array([[1]], I32), np.array([3], I32), out, out, None


@operator(
    "aclnnGatherPaKvCache",
    "ops-transformer/attention/gather_pa_kv_cache",
    sample=lambda dtype: (*gather_sample(dtype), "Norm", False),
)
def _gather_pa_kv_cache(
    op: Op,
    key_cache: Operand,
    value_cache: Operand,
    block_tables: Operand,
    seq_lens: Operand,
    key_ref: Out,
    value_ref: Out,
    seq_offset_optional: Operand | None,
    cache_mode: str | None,
    is_seq_lens_cumsum: bool,
) -> None:
    """Packs the cached tokens of each sequence. An offset is rounded down to whole blocks. It follows the doc."""
    mode = cache_mode or "Norm"
    tiling_requires(op, mode in ("Norm", "PA_NZ"), f'cacheMode is {mode!r}; it must be "Norm" or "PA_NZ"')
    inputs, outs = (key_cache, value_cache, block_tables, seq_lens, seq_offset_optional), (key_ref, value_ref)
    run_gather(op, GATHER_PA_KV_CACHE, inputs, outs, tiled=mode == "PA_NZ", is_cumulative=is_seq_lens_cumsum)
