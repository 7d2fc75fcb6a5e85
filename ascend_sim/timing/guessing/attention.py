"""Fused attention's sizes, layout and mask, from the shapes of its tensors."""

import math
from typing import NamedTuple

from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import F32, I32, I64
from ascend_sim.timing.catalogue import KINDS, Kind
from ascend_sim.timing.formulas import SCORE_TILE
from ascend_sim.timing.guessing.rows import ProfiledKernel
from ascend_sim.timing.walks import Stored, Tensors, nbytes
from ascend_sim.timing.work import Work

_COMPRESSED_MASK = (2048, 2048)  #: the triangle that the causal modes take, whatever the lengths
_LATENT_DEPTH, _ROPE_DEPTH = 512, 64
_USUAL_DEPTH = 128  #: where the heads are not apart in any shape
_USUAL_LENGTH = 2048  #: of packed sequences whose lengths are not listed


class _Sizes(NamedTuple):
    sequences: int
    heads: int
    key_heads: int
    queries: float  #: in each sequence
    keys: float
    is_packed: bool = False


def guess(kind: Kind, kernel: ProfiledKernel) -> Work | None:
    inputs = list(kernel.inputs)
    if len(inputs) < 3 or not all(len(x.shape) >= 3 and x.size for x in inputs[:3]):
        return None
    if len(inputs) >= 5 and _is_rope(inputs[1], inputs[0]):  # listed beside their query and key
        inputs[1:5] = inputs[2], inputs[4], inputs[1], inputs[3]
    query, key, value, *others = inputs
    is_gradient = kind.name == "attention-gradient"
    statistics = [x.shape for x in (others if is_gradient else kernel.outputs) if _is_statistic(x)]
    sizes = _sizes(kernel, query.shape, key.shape, others, statistics[0] if statistics else ())
    if min(sizes[:5]) < 1:
        return None

    masks = [x for x in others if x.dtype.itemsize == 1 and len(x.shape) >= 2]
    causal = kernel.attributes.causal
    if causal is None:
        causal = any(mask.shape[-2:] == _COMPRESSED_MASK for mask in masks) or (sizes.is_packed and not others)
    seen = sizes.sequences * _scores(sizes.queries, sizes.keys, causal=causal)
    rows, scores = sizes.sequences * sizes.heads * sizes.queries, sizes.heads * seen
    depth = query.size / rows
    value_depth = depth * value.size / key.size
    ropes = [x for x in others if _is_rope(x, query)][:1]
    rope_depth = _ROPE_DEPTH * len(ropes)
    if statistics or is_gradient:
        read: float = nbytes(inputs)
    else:  # of a cache, only the tokens in use are read; latent values are the keys
        token = (depth + (0 if ropes and sizes.key_heads == 1 else value_depth)) * key.dtype.itemsize
        cached = sizes.sequences * sizes.keys * sizes.key_heads * (token + rope_depth * query.dtype.itemsize)
        read = cached + nbytes([query, *ropes]) + min(nbytes(masks), seen)
    depths = 3 * depth + 2 * value_depth if is_gradient else depth + rope_depth + value_depth
    return Work(
        "packed-attention" if sizes.is_packed and not is_gradient else kind.name,
        read,
        nbytes([x for x in kernel.outputs if x.shape]) or query.nbytes,
        query.dtype,
        vector_operations=scores * KINDS[kind.name].operations,
        cube_operations=2 * scores * depths,
        product=(sizes.sequences * sizes.heads, math.ceil(sizes.queries), math.ceil(sizes.keys), round(depths)),
        groups=sizes.sequences * sizes.key_heads,
        elements=scores,
        rows=rows,
        engine=kernel.engine,
        type=kernel.type,
    )


def _is_rope(x: Stored, query: Stored) -> bool:
    return query.shape[-1] == _LATENT_DEPTH and x.shape == (*query.shape[:-1], _ROPE_DEPTH)


def _is_statistic(x: Stored) -> bool:
    """Training keeps each row's maximum and sum eight times over, as B, N, S, 8 or T, N, 8."""
    return x.dtype == F32 and len(x.shape) in (3, 4) and x.shape[-1] == 8 and x.size > 0


def _scores(queries: float, keys: float, *, causal: bool) -> float:
    """Of one head. Under a causal mask the last query sees every key, and tiles that are wholly hidden are skipped."""
    if not causal or keys < queries:
        return queries * keys
    blocks, rest = divmod(queries, SCORE_TILE)
    before = SCORE_TILE * math.ceil((keys - queries) / SCORE_TILE)
    whole = blocks * before + SCORE_TILE * blocks * (blocks + 1) / 2 - max(0, before + blocks * SCORE_TILE - keys)
    return (SCORE_TILE * whole if blocks else 0) + rest * keys


def _sizes(kernel: ProfiledKernel, query: Shape, key: Shape, others: Tensors, statistic: Shape) -> _Sizes:
    stated = kernel.attributes
    table = next((x.shape for x in others if x.dtype == I32 and len(x.shape) == 2 and x.size), ())
    lengths = next((x.size for x in others if x.dtype in (I32, I64) and len(x.shape) == 1), 0)
    if len(query) >= 4:
        if table or stated.paged or key[0] != query[0] or len(key) != len(query):
            heads, queries = query[2:0:-1] if stated.layout == "BSND" or query[1] < query[2] else query[1:3]
            return _paged(_Sizes(query[0], heads, 0, queries, stated.keys), key, query[-1], table)
        return _unfolded(query, key, stated.layout, statistic)
    if len(statistic) == 4 or query[-1] > _LATENT_DEPTH + _ROPE_DEPTH:
        heads = statistic[1] if len(statistic) == 4 else max(1, query[-1] // _USUAL_DEPTH)
        along = 0 if len(statistic) == 4 and query[:2] != (statistic[0], statistic[2]) else 1  # SBH or BSH
        folded = _Sizes(query[1 - along], heads, heads * key[-1] // query[-1], query[along], key[along])
        return _paged(folded._replace(keys=stated.keys), key, query[-1] // heads or 1, table) if table else folded
    tokens, heads, depth = query
    if table or stated.paged or len(key) > 3 or key[-1] != depth or heads % key[1]:
        sequences = min(stated.sequences or (table[0] if table else lengths) or tokens, tokens)
        return _paged(_Sizes(sequences, heads, 0, tokens / sequences, stated.keys, True), key, depth, table)
    sequences = min(stated.sequences or lengths or math.ceil(tokens / _USUAL_LENGTH), tokens)
    return _Sizes(sequences, heads, key[1], tokens / sequences, key[0] / sequences, True)


def _unfolded(query: Shape, key: Shape, layout: str, statistic: Shape) -> _Sizes:
    """BNSD or BSND. Heads share key heads evenly, keys are no fewer than queries, and heads are fewer than keys."""
    by_layout = {
        "BNSD": _Sizes(query[0], query[1], key[1], query[2], key[2]),
        "BSND": _Sizes(query[0], query[2], key[2], query[1], key[1]),
    }

    def oddness(sizes: _Sizes) -> tuple[bool, bool, bool, int]:
        against_statistic = bool(statistic) and statistic[1] != sizes.heads
        return against_statistic, sizes.heads % sizes.key_heads != 0, sizes.keys < sizes.queries, sizes.key_heads

    return by_layout.get(layout) or min(by_layout.values(), key=oddness)


def _paged(sizes: _Sizes, cache: Shape, depth: int, table: Shape) -> _Sizes:
    """Without their lengths, the sequences are taken to fill their rows of the block table, or else the cache."""
    block = cache[1] if len(cache) == 3 else max(cache[1:3]) if cache[-1] == depth else cache[-2]
    most = min([cache[0] / sizes.sequences, *table[1:]]) * block
    key_heads = max(1, math.prod(cache[1:]) // (block * depth))
    return sizes._replace(key_heads=key_heads, keys=sizes.keys or max(most, sizes.queries))
