"""Sequences whose lengths are tensors on the device, as the lightning indexer and sparse attention take them.

Tiling cannot see such lengths, so it checks the shapes alone. One that does not fit is a `bad-index` finding.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.attention.paging import pages_of
from ascend_sim.authoring import I32, Array, Checks, Chip, Operand

#: The only preTokens and nextTokens that these kernels take.
ENDLESS = 2**63 - 1
_PAGED = "PA_BSND"
_PAGE_STEP, _MAX_PAGE = 16, 1024
_ALL, _CAUSAL = 0, 3


@dataclass(frozen=True, kw_only=True)
class RaggedArguments:
    query: Operand
    key: Operand
    actual_seq_lengths_query: Operand | None = None
    actual_seq_lengths_key: Operand | None = None
    block_table: Operand | None = None
    layout_query: str = "BSND"
    layout_key: str = "BSND"
    sparse_mode: int = _CAUSAL
    pre_tokens: int = ENDLESS
    next_tokens: int = ENDLESS


class RaggedSequence(NamedTuple):
    #: Indexes its tokens in a tensor that is laid out as the query.
    queries: tuple[int | slice, ...]
    #: For each of them, how many keys it may see.
    visible: Array
    #: For each key, its place on the first axes of a tensor that is laid out as the key.
    places: tuple[Array, ...]

    def keys(self, x: Array, tokens: Array | slice = slice(None)) -> Array:
        """Of the one key head."""
        return np.asarray(x[tuple(axis[tokens] for axis in self.places)][:, 0])


def _bounds(chip: Chip, name: str, lengths: Array | None, layout: str, batch: int, most: int) -> list[tuple[int, int]]:
    if lengths is None:
        return [(0, most)] * batch
    chip.check_indices(name, lengths, 0, most + 1)
    starts = np.concatenate([[0], lengths[:-1]]) if layout == "TND" else np.zeros_like(lengths)
    chip.check_indices(f"the steps of {name}", lengths - starts, 0, most + 1)
    return list(zip(starts.tolist(), lengths.tolist(), strict=True))


def _batch(x: Any) -> int:
    return int(x.actual_seq_lengths_query.size if x.layout_query == "TND" else x.query.shape[0])


def most_keys(x: Any) -> int:
    """That one sequence can have."""
    return int(x.key.shape[-3] * (1 if x.block_table is None else x.block_table.shape[1]))


def sequences(chip: Chip, x: Any, *caches: Array | None) -> Iterator[RaggedSequence]:
    """`x` has the fields of `RaggedArguments`, with arrays. `caches` are laid out as the key."""
    batch = _batch(x)
    rows = _bounds(chip, "the queries' lengths", x.actual_seq_lengths_query, x.layout_query, batch, x.query.shape[-3])
    columns = _bounds(chip, "the keys' lengths", x.actual_seq_lengths_key, x.layout_key, batch, most_keys(x))
    for item, ((first, end), keys) in enumerate(zip(rows, columns, strict=True)):
        tokens = np.arange(*keys)
        if first == end or not tokens.size:
            continue
        places: tuple[Array, ...] = (tokens,) if x.layout_key == "TND" else (np.full_like(tokens, item), tokens)
        if x.block_table is not None:
            blocks, size = x.key.shape[:2]
            places = pages_of(chip, x.block_table, item, slice(*keys), size, blocks)[tokens // size], tokens % size
        for cache in x.key, *caches:
            if cache is not None:
                chip.reach(cache, places[0])
        hidden = np.arange(end - first)[::-1] * (x.sparse_mode == _CAUSAL)
        queries = (slice(first, end),) if x.layout_query == "TND" else (item, slice(first, end))
        yield RaggedSequence(queries, np.maximum(tokens.size - hidden, 0), places)


def check_sequences(checks: Checks, call: RaggedArguments, *caches: Operand) -> None:
    """`caches` are laid out as the key."""
    layout, key = call.layout_query, call.key
    checks.require(layout in ("BSND", "TND"), f"the query's layout is {layout!r}; it must be BSND or TND")
    checks.require(call.layout_key in (layout, _PAGED), f"the key's layout must be {layout} or {_PAGED}")
    checks.require(call.sparse_mode in (_ALL, _CAUSAL), f"sparseMode is {call.sparse_mode}; it must be 0 or 3")
    checks.require(call.pre_tokens == call.next_tokens == ENDLESS, "preTokens and nextTokens must both be 2**63 - 1")
    paged = call.layout_key == _PAGED
    rank = 4 if paged else len(layout)
    checks.check_rank(call.query, least=len(layout), most=len(layout))
    checks.check_rank(key, least=rank, most=rank)
    checks.require(not call.query.is_empty and not key.is_empty, "the query and the key must not be empty")
    checks.require(key.shape[-2] == 1, f"the key has {key.shape[-2]} heads; it must have one")
    checks.require(paged == bool(call.block_table), f"blockTable goes with the layout {_PAGED}, and with no other")
    checks.require(layout == "BSND" or call.actual_seq_lengths_query, "TND needs the queries' lengths")
    checks.require(
        call.layout_key == "BSND" or call.actual_seq_lengths_key, f"{call.layout_key} needs the keys' lengths"
    )
    batch = _batch(call)
    for lengths in filter(None, (call.actual_seq_lengths_query, call.actual_seq_lengths_key)):
        checks.check_dtype(lengths, {I32})
        checks.check_shape(lengths, (batch,))
    if call.block_table is not None:
        checks.check_dtype(call.block_table, {I32})
        checks.check_rank(call.block_table, least=2, most=2)
        checks.check_shape(call.block_table, (batch, call.block_table.shape[1]))
        fits = key.shape[1] % _PAGE_STEP == 0 and key.shape[1] <= _MAX_PAGE
        checks.require(
            fits, f"a block has {key.shape[1]} tokens; it needs a multiple of {_PAGE_STEP}, up to {_MAX_PAGE}"
        )
    elif layout == "BSND":
        checks.check_shape(key, (batch, *key.shape[1:]))
    for x in key, *caches:
        checks.require(x.shape[: rank - 1] == key.shape[:-1], f"{x.name} is {x!r}; it must be laid out as {key!r}")
        inner = x.view(x.shape[paged:], x.strides[paged:])
        checks.require(inner.is_contiguous, f"{x.name} is {x!r}; it must be contiguous{' inside each block' * paged}")
