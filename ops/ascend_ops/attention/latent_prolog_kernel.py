"""The kernel MlaProlog: from a token's hidden state to its latent query, and to its entries in the two caches."""

from typing import Any

import numpy as np

from ascend_ops.attention.paging import NZ_STRIP_BYTES
from ascend_ops.attention.selected import LATENT_DEPTH, ROPE_DEPTH, TILE_SIZE
from ascend_ops.attention.spans import stretches
from ascend_ops.quantization.codes import encoded
from ascend_sim.authoring import BF16, F32, F64, I8, Array, Chip, Work, rounded, widen

_INT8_MAX = np.float32(127)


def _narrow(x: Array) -> Array:
    """As it is after a stay in memory as bfloat16."""
    return widen(rounded(x, BF16))


def _product(x: Array, weight: Array, row_scale: Any, column_scale: Any) -> Array:
    if weight.dtype != I8:
        return _narrow(widen(x) @ widen(weight))
    exact = x.astype(F64) @ weight.astype(F64)
    return np.asarray(exact.astype(F32) * column_scale.reshape(1, -1) * row_scale.reshape(-1, 1))


def _normalized(x: Array, gamma: Array, epsilon: float, scale: float) -> Array:
    return np.asarray(
        x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(epsilon)) * widen(gamma) * np.float32(scale)
    )


def _rotated(x: Array, cos: Array, sin: Array) -> Array:
    """Neighbours make a pair, and the result has all first halves before the second ones."""
    even, odd = x[..., ::2], x[..., 1::2]
    return np.asarray(np.concatenate([even, odd], -1) * cos + np.concatenate([-odd, even], -1) * sin)


def _by_rows(x: Array, clip: Any = 1) -> tuple[Array, Array]:
    """As int8, with a scale for each row."""
    peak = np.abs(x).max(-1, keepdims=True) * clip
    return encoded(x.clip(-peak, peak) * (_INT8_MAX / peak), I8), peak / _INT8_MAX


def _slots(chip: Chip, x: Any, tokens: int) -> Array:
    """Each token's place in a cache, counted over all its blocks. A negative one is not written."""
    if x.cache_index is None:
        return np.arange(tokens)
    indices, (blocks, size) = x.cache_index.reshape(-1), x.kv_cache.shape[:2]
    if "BLK" not in x.cache_mode:
        chip.check_indices("cacheIndex", np.maximum(indices, 0), 0, blocks * size)
        return np.asarray(indices)
    chip.check_indices("cacheIndex", indices, 0, blocks)
    ends = x.actual_seq_len if x.token_x.ndim == 2 else np.arange(1, len(x.token_x) + 1) * x.token_x.shape[1]
    chip.check_indices("actualSeqLen", ends, 0, tokens + 1)
    slots, used = np.full(tokens, -1), 0
    for rows in stretches(ends.tolist()):
        within = np.arange(rows.stop - rows.start)
        chip.check_indices("the entries of cacheIndex in use", used + within // size, 0, indices.size)
        slots[rows] = indices[used + within // size] * size + within % size
        used += -(-within.size // size)
    return slots


def _scatter(chip: Chip, cache: Array, rows: Array, slots: Array, mode: str) -> None:
    if not cache.size:
        return
    rows, slots, size = rows[slots >= 0], slots[slots >= 0], cache.shape[1] if cache.ndim == 4 else 1
    chip.reach(cache, slots // size)
    width = NZ_STRIP_BYTES // cache.itemsize if mode.endswith("NZ") else cache.shape[-1]
    strips = cache.reshape(len(cache), -1, size, width)
    strips[slots // size, :, slots % size] = rows.reshape(-1, strips.shape[1], width)


def _queries(chip: Chip, x: Any, low: Array, cos: Array, sin: Array) -> None:
    low, low_scale = _normalized(low, x.rmsnorm_gamma_cq, x.rmsnorm_epsilon_cq, x.qc_qr_scale), None
    if x.weight_uq_qr.dtype == I8:
        low, low_scale = _by_rows(low if x.smooth_scales_cq is None else low * x.smooth_scales_cq)
    else:
        low = _narrow(low)
    both = _product(low, x.weight_uq_qr, low_scale, x.dequant_scale_w_uq_qr).reshape(len(low), len(x.weight_uk), -1)
    query = _narrow(_narrow(both[..., :-ROPE_DEPTH]).swapaxes(0, 1) @ widen(x.weight_uk)).swapaxes(0, 1)
    rope, scale = _rotated(both[..., -ROPE_DEPTH:], cos[:, None], sin[:, None]), None
    if x.query.dtype == I8:  # attention multiplies the whole score by both scales, so the rotary part undoes them
        query, scale = _by_rows(query)
        rope = _narrow(rope) * (x.quant_scale_ckv.flat[0] / scale)
    found = {"query": query, "query_rope": rope, "dequant_scale_q_nope": scale}
    for name, values in (found | {"query_norm": low, "dequant_scale_q_norm": low_scale}).items():
        if (out := vars(x).get(name)) is not None and values is not None:
            chip.store(out, values.reshape(out.shape))


def _stored(x: Any, latent: Array, rope: Array) -> tuple[Array, Array]:
    if x.kv_cache.shape[-1] != LATENT_DEPTH:
        tiles = latent.reshape(len(latent), -1, TILE_SIZE)
        codes, scales = _by_rows(tiles, 1 if x.k_nope_clip_alpha is None else x.k_nope_clip_alpha.flat[0])
        parts = (part.reshape(len(latent), -1).view(I8) for part in (codes, rounded(rope, BF16), scales))
        return np.concatenate(list(parts), axis=1), rope
    if x.kv_cache.dtype != I8:
        return rounded(latent, BF16), rounded(rope, BF16)
    if x.kr_cache.dtype != I8:
        return encoded(latent * x.quant_scale_ckv.flat[0], I8), rounded(rope, BF16)
    return encoded(latent * x.quant_scale_ckv, I8), encoded(rope * x.quant_scale_ckr, I8)


def compute(chip: Chip, x: Any) -> None:
    hidden = x.token_x.reshape(-1, x.token_x.shape[-1])
    cos, sin = (widen(angles).reshape(-1, ROPE_DEPTH) for angles in (x.rope_cos, x.rope_sin))
    _queries(chip, x, _product(hidden, x.weight_dq, x.dequant_scale_x, x.dequant_scale_w_dq), cos, sin)
    if not x.kv_cache.size:
        return
    both = _product(hidden, x.weight_dkv_kr, x.dequant_scale_x, x.dequant_scale_w_dkv_kr)
    latent = _normalized(both[:, :LATENT_DEPTH], x.rmsnorm_gamma_ckv, x.rmsnorm_epsilon_ckv, x.kc_scale)
    rows, slots = _stored(x, latent, _rotated(both[:, LATENT_DEPTH:], cos, sin)), _slots(chip, x, len(hidden))
    _scatter(chip, x.kv_cache, rows[0], slots, x.cache_mode)
    if x.kv_cache.shape[-1] == LATENT_DEPTH:
        _scatter(chip, x.kr_cache, rows[1], slots, x.cache_mode)


def work(x: Any) -> Work:
    """The four products count as one, over all their weights."""
    weights, hidden = (x.weight_dq, x.weight_uq_qr, x.weight_uk, x.weight_dkv_kr), x.token_x.shape[-1]
    tokens, elements = x.token_x.size // hidden, sum(weight.size for weight in weights)
    cached = tokens * sum(cache.shape[-1] * cache.dtype.itemsize for cache in (x.kv_cache, x.kr_cache) if cache.size)
    return Work(
        "matmul",
        x.token_x.nbytes + sum(weight.nbytes for weight in weights),
        x.query.nbytes + x.query_rope.nbytes + cached,
        x.token_x.dtype,
        cube_operations=2 * tokens * elements,
        product=(1, tokens, -(-elements // hidden), hidden),
        result_dtype=BF16,
    )
