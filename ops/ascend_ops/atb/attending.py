"""The arithmetic and the work of all ATB's attention kernels. Tokens are packed, and masks are added to the scores."""

import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.atb.declaring import run_dense
from ascend_ops.attention.blockwise import Scoring, attend
from ascend_ops.attention.layouts import Sizes
from ascend_ops.attention.spans import FIDELITY, Span, attention_work
from ascend_ops.attention.sparsity import TILE, Window, length
from ascend_ops.caches.pages import block_size, read_tokens, token_size
from ascend_sim.authoring import F32, I8, Array, Chip, Engine, Kernel, Op, Operand, Work, stand_in, widen

#: Some kernels multiply a mask of ones and zeros by this.
HIDING_FACTOR = -3e38
#: Vector operations for each score, as for FusedInferAttentionScore.
_STEPS = 8


class Masking(enum.Enum):
    NONE = enum.auto()
    #: [rows, columns] from the top left, perhaps for each sequence or head.
    BY_SEQUENCE = enum.auto()
    #: One row for each query token of the call.
    BY_TOKEN = enum.auto()
    #: A small triangle that serves any length, or None for a perfect one.
    TRIANGLE = enum.auto()
    #: ALiBi's distances for two tiles, or for each head those of one column of tiles.
    DISTANCES = enum.auto()
    ROOTS_OF_DISTANCES = enum.auto()


_CAUSAL = Masking.TRIANGLE, Masking.DISTANCES, Masking.ROOTS_OF_DISTANCES


@dataclass(frozen=True)
class Attending:
    heads: int
    key_heads: int
    scale: float
    query_lengths: tuple[int, ...]
    #: Where the device holds the true ones, these are the most that the block table allows.
    key_lengths: tuple[int, ...]
    masking: Masking = Masking.NONE
    #: None where any value but 0 hides a score.
    mask_factor: float | None = 1
    #: For a mask by sequence: whether its leading axis counts heads.
    mask_by_head: bool = False
    tiled_caches: bool = False
    tiled_mask: bool = False

    def spans(self, key_lengths: Sequence[int]) -> list[Span]:
        rows, columns = (
            itertools.starmap(slice, itertools.pairwise(itertools.accumulate(lengths, initial=0)))
            for lengths in (self.query_lengths, key_lengths)
        )
        return [
            Span(slice(at, at + 1), down, across, self._window(length(down), length(across)))
            for at, (down, across) in enumerate(zip(rows, columns, strict=True))
        ]

    def _window(self, rows: int, columns: int) -> Window:
        return Window(after=columns - rows) if self.masking in _CAUSAL else Window()


class AttentionInputs(NamedTuple):
    """With no value, it is the leading part of the key. With a table, the keys and values are paged."""

    query: Any
    key: Any
    value: Any = None
    key_rope: Any = None
    table: Any = None
    query_rope: Any = None
    key_lengths: Any = None
    mask: Any = None
    slopes: Any = None
    #: For each head, what dequantises the scores and the result.
    score_scale: Any = None
    result_scale: Any = None
    #: The result for other keys, and the log of its sum of weights, to be merged with this one.
    earlier: Any = None
    earlier_lse: Any = None


def _matrices(mask: Array, tiled: bool) -> Array:
    """As [count, rows, columns]."""
    if tiled:
        return mask.swapaxes(1, 2).reshape(len(mask), mask.shape[2], -1)
    return mask.reshape(-1, *(1, *mask.shape)[-2:])


def _triangle(mask: Array | None, rows: int, columns: int, tiled: bool) -> Array:
    """It is read by the distance from its diagonal, so that a wrong triangle shows."""
    distance = np.arange(-columns + 1, rows)
    if mask is None:
        diagonals = np.where(distance > 0, np.float32(-np.inf), np.float32(0))
    else:
        top, left = (mask[0, :, 0].reshape(-1), mask[0, 0, :, 0]) if tiled else _edges(_matrices(mask, False)[0])
        diagonals = np.where(distance > 0, top.take(distance, mode="clip"), left.take(-distance, mode="clip"))
    return np.lib.stride_tricks.sliding_window_view(diagonals, columns)[::-1]


def _edges(matrix: Array) -> tuple[Array, Array]:
    return matrix[0], matrix[:, 0]


def _alibi(mask: Array, slopes: Array, rows: int, columns: int, *, of_roots: bool) -> Array:
    down, across = np.arange(columns - rows, columns)[:, None], np.arange(columns)
    tiles_below = np.maximum(down // TILE - across // TILE, 0)
    if len(mask) > 1 or mask.shape[2] == TILE:
        return widen(mask[:, np.minimum(tiles_below * TILE + down % TILE, mask.shape[1] - 1), across % TILE])
    near = widen(mask[0, down % TILE + TILE * (tiles_below > 0), across % TILE])
    further = (TILE * np.maximum(tiles_below - 1, 0)).astype(F32)
    distances = np.where(further > 0, np.sqrt(near * near + further), near) if of_roots else near + further
    return np.asarray(distances * widen(slopes)[:, None, None])


def _bias(chip: Chip, given: AttentionInputs, span: Span, settings: Attending) -> Array | None:
    """For one sequence, [heads or 1, rows or 1, columns]."""
    (rows, columns), masking = span.extents, settings.masking
    if masking is Masking.NONE:
        return None
    if masking is Masking.TRIANGLE:
        return _triangle(given.mask, rows, columns, settings.tiled_mask)[None]
    if masking in _CAUSAL:
        of_roots = masking is Masking.ROOTS_OF_DISTANCES
        return _alibi(_matrices(given.mask, False), given.slopes, rows, columns, of_roots=of_roots)
    down = span.rows if masking is Masking.BY_TOKEN else slice(0, rows)
    used = given.mask[:, : -(-columns // given.mask.shape[3]), : down.stop] if settings.tiled_mask else given.mask
    mask = _matrices(used, settings.tiled_mask)
    chip.check_indices("the mask's last row in use, ", np.array(down.stop - 1), 0, mask.shape[1])
    chip.check_indices("the mask's last column in use, ", np.array(columns - 1), 0, mask.shape[2])
    by_sequence = mask.reshape(-1, settings.heads if settings.mask_by_head else 1, *mask.shape[1:])
    return np.asarray(by_sequence[span.batch.start % len(by_sequence), :, down, :columns])


def _scoring(chip: Chip, given: AttentionInputs, span: Span, settings: Attending) -> Scoring:
    bias, scoring = _bias(chip, given, span, settings), Scoring(settings.scale, span.window)
    if bias is None:
        return scoring
    if settings.mask_factor is None:
        return replace(scoring, mask=bias[None])
    return replace(scoring, bias=bias[None], bias_factor=settings.mask_factor)


def _by_head(tokens: Array, heads: int) -> Array:
    wide = tokens.astype(F32) if tokens.dtype == I8 else widen(tokens)
    return wide.reshape(len(tokens), heads, -1).swapaxes(0, 1)[None]


def _keys(chip: Chip, x: Array, table: Array | None, span: Span, settings: Attending) -> Array:
    if table is None:
        return _by_head(x[span.columns], settings.key_heads)
    tokens = read_tokens(chip, x, table, span.batch.start, length(span.columns), tiled=settings.tiled_caches)
    return _by_head(tokens, settings.key_heads)


def _attend_one(chip: Chip, given: AttentionInputs, span: Span, settings: Attending, depth: int) -> tuple[Array, Array]:
    """The result and the log of each row's sum, as [heads, rows, ...]."""
    query, key = _by_head(given.query[span.rows], settings.heads), _keys(chip, given.key, given.table, span, settings)
    value = key[..., :depth] if given.value is None else _keys(chip, given.value, given.table, span, settings)
    if given.score_scale is not None:
        query = query * given.score_scale[:, None, None]
    if given.key_rope is not None:
        query = np.concatenate([query, _by_head(given.query_rope[span.rows], settings.heads)], 3)
        key = np.concatenate([key, _keys(chip, given.key_rope, given.table, span, settings)], 3)
    result, peaks, totals = (x[0] for x in attend(query, key, value, _scoring(chip, given, span, settings)))
    return result if given.result_scale is None else result * given.result_scale[:, None, None], peaks + np.log(totals)


def _compute(chip: Chip, *tensors: Any, settings: Attending) -> None:
    count = len(AttentionInputs._fields)
    (out, *lse), given = tensors[:-count], AttentionInputs(*tensors[-count:])
    out = out.reshape(len(out), settings.heads, -1)
    lengths = settings.key_lengths if given.key_lengths is None else given.key_lengths.tolist()
    for span in settings.spans(lengths[: len(settings.query_lengths)]):
        if 0 in span.extents:
            result = np.zeros((settings.heads, length(span.rows), out.shape[2]), F32)
            logs = np.full_like(result[..., :1], -np.inf)
        else:
            result, logs = _attend_one(chip, given, span, settings, out.shape[2])
        if given.earlier is not None:
            before = given.earlier_lse[:, span.rows, None]
            both = np.logaddexp(logs, before)
            earlier = _by_head(given.earlier[span.rows], settings.heads)[0]
            result, logs = result * np.exp(logs - both) + earlier * np.exp(before - both), both
        chip.store(out[span.rows], result.swapaxes(0, 1))
        for x in lse:  # [heads, tokens] or [tokens, heads, 1]
            chip.store(x[:, span.rows, None] if x.ndim == 2 else x[span.rows].swapaxes(0, 1), logs)


def _work(*tensors: Any, settings: Attending) -> Work:
    """Of the keys and values, only the tokens in use are read."""
    count = len(AttentionInputs._fields)
    outputs, given = tensors[:-count], AttentionInputs(*tensors[-count:])
    per_head = given.query.shape[0] * settings.heads
    depth = sum(x.size for x in (given.query, given.query_rope) if x) // per_head
    value_depth, spans = outputs[0].size // per_head, settings.spans(settings.key_lengths)
    stored = (x for x in (given.key, given.value, given.key_rope) if x)
    if given.table is None:
        read = sum(x.nbytes for x in stored)
    else:
        token_bytes = sum(token_size(x, tiled=settings.tiled_caches) * x.dtype.itemsize for x in stored)
        read = sum(settings.key_lengths) * token_bytes
    read += sum(x.nbytes for x in (given.query, given.query_rope, given.earlier) if x)
    if given.mask is not None:
        read += min(given.mask.nbytes, sum(np.prod(span.extents) for span in spans) * given.mask.dtype.itemsize)
    sizes = Sizes(len(spans), settings.heads, settings.key_heads, 0, 0, depth, value_depth)
    moved = int(read), sum(x.nbytes for x in outputs)
    return attention_work("packed-attention", sizes, spans, given.query.dtype, moved, [depth, value_depth], _STEPS)


_QUANTISED = stand_in("the weights stay float32, where the chip rounds them to int8 tile by tile")
_CACHES = [AttentionInputs._fields.index(name) for name in ("key", "value", "key_rope")]


def run_attention(op: Op, type: str, given: AttentionInputs, outputs: Sequence[Operand], settings: Attending) -> None:
    queries, keys = settings.query_lengths, settings.key_lengths
    op.require(len(queries) == len(keys) > 0, f"there are {len(queries)} query lengths and {len(keys)} key lengths")
    op.require(min(*queries, *keys) >= 0, "a length is negative")
    op.require(max(keys) > 0 < max(queries), "all the lengths are 0")
    rules = {
        f"lengths that add up to {sum(queries)} for {given.query.shape[0]} tokens": sum(queries) > given.query.shape[0],
        "fewer keys than queries under a causal mask": settings.masking in _CAUSAL
        and any(0 < key < query for query, key in zip(queries, keys, strict=True)),
    }
    if given.table is None:
        rules["lengths that add up to more than the keys"] = sum(keys) > given.key.shape[0]
    else:
        rules["more sequences than the block table has rows"] = len(keys) > given.table.shape[0]
    for what in (what for what, is_broken in rules.items() if is_broken):
        op.not_modelled(f"{what}, where the kernel reads past a tensor")
    is_paged = given.table is not None
    kernel = Kernel(
        type,
        engine=lambda soc, *_, **__: Engine.MIX_AIC if soc.arch.has("split_cores") else Engine.AI_CORE,
        compute=_compute,
        work=_work,
        fidelity=FIDELITY if given.result_scale is None else _QUANTISED,
        # A cache and its table are often larger than what has been written to them, and padding is not read.
        copies=[*_CACHES, AttentionInputs._fields.index("table")] if is_paged else [],
        writes_part_of=range(len(outputs)) if sum(queries) < given.query.shape[0] else (),
        paged=[len(outputs) + at for at in _CACHES] if is_paged else (),
    )
    run_dense(op, kernel, given, outputs, settings=settings)


def checked_heads(op: Op, heads: int, key_heads: int) -> int:
    """Returns the key heads, for which 0 means as many as the query has."""
    fits = heads > 0 and key_heads >= 0 and heads % (key_heads or 1) == 0
    op.require(fits, f"there are {heads} heads and {key_heads} key heads; the first must be a multiple of the second")
    return key_heads or heads


def table_capacity(table: Operand, cache: Operand, *, tiled: bool) -> int:
    return table.shape[1] * block_size(cache, tiled=tiled)
