"""DeepSeek's latent attention, whose queries and keys have a rotated part of their own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.atb.attending import Attending, AttentionInputs, Masking, checked_heads, run_attention
from ascend_ops.atb.declaring import HALVES, operation, require_a2, specs
from ascend_ops.caches.pages import block_shape
from ascend_ops.caches.positions import LATENT_DEPTH, LATENT_ROPE
from ascend_ops.nn.common import present
from ascend_sim.authoring import F32, I8, I32, DType, Op, Operand, Out

_HEAD_COUNTS = 8, 16, 32, 64, 128
_BLOCK_SIZE, _MOST_SEQUENCES = 128, 8192
_PLAIN_CACHE, _INT8_CACHE, _TILED_CACHE = 1, 2, 3
_DECODING, _SPECULATING, _WITH_LSE = range(3)
_MASKINGS = Masking.NONE, Masking.BY_TOKEN, Masking.TRIANGLE
_RING_DEPTH, _RING_MASK_SIDE = 128, 512


def _check_latent_caches(op: Op, caches: Sequence[Operand], dtype: DType, size: int, cache_mode: int) -> None:
    op.require(cache_mode in (_PLAIN_CACHE, _INT8_CACHE, _TILED_CACHE), f"cacheMode is {cache_mode}")
    dtypes = I8 if cache_mode == _INT8_CACHE else dtype, dtype
    for cache, depth, own in zip(caches, (LATENT_DEPTH, LATENT_ROPE), dtypes, strict=True):
        op.check_dtype(cache, {own})
        block = block_shape([1, depth], size, own, tiled=cache_mode != _PLAIN_CACHE)
        op.check_shape(cache, (*caches[0].shape[:1], *block))


def _decoding_sample(dtype: DType) -> tuple[Any, ...]:
    *inputs, out = specs(dtype, (1, 8, 512), (1, 8, 64), (1, 128, 1, 512), (1, 128, 1, 64), (1, 8, 512))
    return *inputs, np.zeros((1, 1), I32), [3], *[None] * 4, 8, 0.1, 1, 0, 0, _PLAIN_CACHE, out, None


@operation("atbMultiLatentAttention", "multi_latent_attention", sample=_decoding_sample)
def _latent_attention(
    op: Op,
    q_nope: Operand,
    q_rope: Operand,
    ctkv: Operand,
    k_rope: Operand,
    block_tables: Operand,
    context_lens: Sequence[int],
    mask: Operand | None,
    q_seq_len: Sequence[int] | None,
    qk_descale: Operand | None,
    pv_descale: Operand | None,
    head_num: int,
    qk_scale: float,
    kv_head_num: int,
    mask_type: int,
    calc_type: int,
    cache_mode: int,
    out: Out,
    lse: Out | None,
) -> None:
    """Decoding over a paged latent cache, which is both key and value. Blocks have 128 tokens.

    calcType 1 takes several queries of a sequence, and 2 also gives the log of each sum. Any value but 0 in the mask
    counts as hiding, and maskType 2 counts as causal whatever the mask holds.
    """
    require_a2(op, "latent attention")
    op.require(head_num in _HEAD_COUNTS and kv_head_num == 1, f"it takes 1 key head and one of {_HEAD_COUNTS} heads")
    op.require(0 < qk_scale <= 1, f"qkScale is {qk_scale}; it must be above 0 and at most 1")
    op.require(0 <= mask_type < len(_MASKINGS) and _DECODING <= calc_type <= _WITH_LSE, "a mode is unknown")
    op.require(bool(mask_type) == bool(mask) and (calc_type == _SPECULATING or not mask), "a mask needs calcType 1")
    op.check_dtype(q_rope, HALVES)
    op.check_same_dtype(q_rope, out, *present(mask))
    op.check_same_dtype(q_nope, ctkv)
    _check_latent_caches(op, (ctkv, k_rope), q_rope.dtype, _BLOCK_SIZE, cache_mode)
    rows = *q_nope.shape[:1], head_num
    for x, depth in (q_nope, LATENT_DEPTH), (q_rope, LATENT_ROPE), (out, LATENT_DEPTH):
        op.check_shape(x, (*rows, depth))
    op.check_dtype(block_tables, {I32})
    op.check_shape(block_tables, (len(context_lens), *block_tables.shape[-1:]))
    op.require(len(context_lens) <= _MOST_SEQUENCES, f"there are more than {_MOST_SEQUENCES} sequences")
    scales = present(qk_descale, pv_descale) if cache_mode == _INT8_CACHE else []
    op.require(len(scales) == 2 or cache_mode != _INT8_CACHE, "an int8 cache needs qkDescale and pvDescale")
    for x in scales:
        op.check_dtype(x, {F32})
        op.check_shape(x, [head_num])
    outputs = [out, *present(lse)[: calc_type == _WITH_LSE]]
    for x in outputs[1:]:
        op.check_dtype(x, {out.dtype, F32})
        op.check_shape(x, (*rows, 1))
    queries = tuple(q_seq_len or ()) if calc_type == _SPECULATING else (1,) * rows[0]
    lengths, tiled = (queries, tuple(context_lens)), cache_mode != _PLAIN_CACHE
    masking = _MASKINGS[mask_type]
    settings = Attending(head_num, 1, qk_scale, *lengths, masking, None, tiled_caches=tiled)
    given = AttentionInputs(q_nope, ctkv, None, k_rope, block_tables, q_rope)._replace(
        mask=mask if masking is Masking.BY_TOKEN else None,
        **dict(zip(("score_scale", "result_scale"), scales, strict=False)),
    )
    run_attention(op, "MLAKernel", given, outputs, settings)


def _ring_sample(dtype: DType) -> tuple[Any, ...]:
    *inputs, out = specs(dtype, *[(3, 2, 128), (3, 2, 64)] * 2, *[(3, 2, 128)] * 2)
    return *inputs, None, [3], [3], None, None, 2, 2, 0.1, out, *specs(F32, (2, 3))


@operation("atbRingMla", "ring_mla", sample=_ring_sample)
def _ring(
    op: Op,
    q_nope: Operand,
    q_rope: Operand,
    k_nope: Operand,
    k_rope: Operand,
    value: Operand,
    mask: Operand | None,
    seq_len: Sequence[int],
    kv_seq_len: Sequence[int],
    prev_out: Operand | None,
    prev_lse: Operand | None,
    head_num: int,
    kv_head_num: int,
    qk_scale: float,
    out: Out,
    softmax_lse: Out,
) -> None:
    """Attention of packed prompts to one share of their keys, merged with the result for the earlier shares.

    The mask is a triangle of side 512, in which any value but 0 counts as hiding.
    """
    require_a2(op, "ring attention")
    key_heads = checked_heads(op, head_num, kv_head_num)
    op.require(bool(prev_out) == bool(prev_lse), "prevOut and prevLse go together")
    op.check_dtype(q_nope, HALVES)
    op.check_same_dtype(q_nope, q_rope, k_nope, k_rope, value, *present(mask, prev_out, out))
    queries, keys = (*q_nope.shape[:1], head_num), (*k_nope.shape[:1], key_heads)
    for rows, rope, others in (queries, q_rope, present(q_nope, prev_out, out)), (keys, k_rope, [k_nope, value]):
        op.check_shape(rope, (*rows, LATENT_ROPE))
        for x in others:
            op.check_shape(x, (*rows, _RING_DEPTH))
    for x in present(prev_lse, softmax_lse):
        op.check_dtype(x, {F32})
        op.check_shape(x, queries[::-1])
    for x in present(mask):
        op.check_shape(x, (*[len(seq_len)] * (x.ndim == 3), _RING_MASK_SIDE, _RING_MASK_SIDE))
    masking = Masking.TRIANGLE if mask else Masking.NONE
    settings = Attending(head_num, key_heads, qk_scale, tuple(seq_len), tuple(kv_seq_len), masking, None)
    given = AttentionInputs(
        q_nope, k_nope, value, k_rope, None, q_rope, mask=mask, earlier=prev_out, earlier_lse=prev_lse
    )
    run_attention(op, "RINGMLAPrefillKernel", given, [out, softmax_lse], settings)
