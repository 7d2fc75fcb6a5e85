"""Attention over a paged cache, for decoding and for chunks of a prompt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.atb.attending import Attending, AttentionInputs, Masking, checked_heads, run_attention, table_capacity
from ascend_ops.atb.declaring import HALVES, operation, require_a2, specs
from ascend_ops.atb.updates import TILE_ROWS
from ascend_ops.caches.pages import block_shape, block_size
from ascend_ops.nn.common import present
from ascend_sim.authoring import F32, I8, I32, DType, Op, Operand, Out

_NO_MASK, _ALIBI, _BY_TOKEN, _COMPRESSED = 0, 2, 3, 5
_MASKINGS = {
    _NO_MASK: Masking.NONE,
    _ALIBI: Masking.BY_SEQUENCE,
    _BY_TOKEN: Masking.BY_TOKEN,
    _COMPRESSED: Masking.TRIANGLE,
}
_UNQUANTISED, _ALL_INT8 = 0, 3
LONG_MASK_SIDE = 2048
#: A head's size, and that times the block size. Plain decoding on Atlas A2 takes the wide heads of MLA.
_DEEPEST, _DEEPEST_LATENT, LARGEST_BLOCK = 256, 576, 128 * 128
_LONGEST_DEEP_BLOCK = 128


def _check_caches(op: Op, query: Operand, caches: Sequence[Operand], key_heads: int, is_nz: bool) -> None:
    op.require(is_nz != op.has("a2_kernels"), f"on this SoC the caches must be {'ND' if is_nz else 'FRACTAL_NZ'}")
    op.check_rank(*caches, least=4, most=4)
    size = block_size(caches[0], tiled=is_nz)
    for at, cache in enumerate(caches):
        depth = cache.shape[3] if at and not is_nz else query.shape[2]
        op.check_shape(cache, (caches[0].shape[0], *block_shape([key_heads, depth], size, cache.dtype, tiled=is_nz)))
    if is_nz:
        reason = f"the head size and the block size must be multiples of {TILE_ROWS}"
        op.require(query.shape[2] % TILE_ROWS == size % TILE_ROWS == 0, reason)


def _check_depths(op: Op, depth: int, value_depth: int, size: int, *, is_plain_decoding: bool, is_latent: bool) -> None:
    reason = f"heads of {depth} and {value_depth} in blocks of {size} are too large"
    if is_plain_decoding and op.has("a2_kernels"):
        deepest, is_deepseek = max(depth, value_depth), is_latent and (depth, value_depth, size) == (576, 512, 256)
        op.require(deepest <= _DEEPEST_LATENT, f"{reason}: a head has at most {_DEEPEST_LATENT}")
        fits = deepest <= _DEEPEST or size <= _LONGEST_DEEP_BLOCK or is_deepseek
        op.require(fits, f"{reason}: above {_DEEPEST}, a block has at most {_LONGEST_DEEP_BLOCK} tokens")
    else:
        op.require(depth == value_depth, f"the heads have sizes {depth} and {value_depth}; they must be equal")
        fits = depth <= _DEEPEST and depth * size <= LARGEST_BLOCK
        op.require(fits, f"{reason}: a head has at most {_DEEPEST}, and with the block size {LARGEST_BLOCK}")


def _check_mask(op: Op, mask: Operand, mask_type: int, is_nz: bool) -> None:
    op.require(not is_nz or (mask.ndim == 4 and mask.shape[3] == TILE_ROWS), "a FRACTAL_NZ mask is [n, c / 16, r, 16]")
    op.require(not (is_nz and op.has("a2_kernels")), "on this SoC the mask must be ND")
    op.check_rank(mask, least=2, most=4)
    if mask_type == _COMPRESSED:
        op.require(not op.has("a2_kernels"), "only the 310P has the compressed mask")
        side = LONG_MASK_SIDE
        op.check_shape(mask, (1, side // TILE_ROWS, side, TILE_ROWS) if is_nz else (1, 1, side, side)[-mask.ndim :])
    elif not (is_nz or op.has("a2_kernels")):
        op.not_modelled("a full mask in ND on this SoC")


def _sample(dtype: DType) -> list[tuple[Any, ...]]:
    def call(cache: Sequence[int], lengths: Sequence[Any], is_nz: bool) -> tuple[Any, ...]:
        query, *caches = specs(dtype, (1, 2, 32), cache, cache)
        table = np.array([[1]], I32)
        return query, *caches, table, *lengths, *[None] * 4, 2, 1, 0.2, 0, 0, 0, is_nz, False, *specs(dtype, (1, 2, 32))

    return [call((2, 16, 1, 32), (None, [5]), False), call((2, 2, 16, 16), (np.array([5], I32), None), True)]


@operation("atbPagedAttention", "paged_attention", sample=_sample)
def _paged_attention(
    op: Op,
    query: Operand,
    key_cache: Operand,
    value_cache: Operand | None,
    block_tables: Operand,
    context_lens: Operand | None,
    host_context_lens: Sequence[int] | None,
    query_lens: Sequence[int] | None,
    mask: Operand | None,
    k_descale: Operand | None,
    v_descale: Operand | None,
    head_num: int,
    kv_head_num: int,
    qk_scale: float,
    mask_type: int,
    quant_type: int,
    mla_v_head_size: int,
    is_nz: bool,
    is_mask_nz: bool,
    out: Out,
) -> None:
    """Each sequence attends to its tokens in the caches. Without queryLens it has one query.

    Atlas A2 takes ND caches and the context lengths on the host. The 310P takes FRACTAL_NZ caches and the lengths on
    the device, so its time is that of full block tables. A sequence with no context gives zeros, which is a guess.
    The masks are 2 (ALiBi), 3 (a row for each token) and 5 (a triangle). Of the quantised types, only 3 is modelled.
    """
    key_heads, caches = checked_heads(op, head_num, kv_head_num), present(key_cache, value_cache)
    op.require(bool(mla_v_head_size) == (value_cache is None), "there must be either a value cache or mlaVHeadSize")
    if mla_v_head_size or quant_type:
        require_a2(op, "MLA and quantised attention")
    if quant_type not in (_UNQUANTISED, _ALL_INT8) or mask_type not in _MASKINGS:
        op.not_modelled(f"quantType {quant_type} with maskType {mask_type}")
        return
    op.check_dtype(out, HALVES)
    op.check_dtype(query, {I8} if quant_type else {out.dtype})
    op.check_same_dtype(query, *caches)
    op.check_rank(query, least=3, most=3)
    tokens, _, depth = query.shape
    op.check_shape(query, (tokens, head_num, depth))
    _check_caches(op, query, caches, key_heads, is_nz)
    value_depth = depth if is_nz else mla_v_head_size or caches[-1].shape[3]
    if mla_v_head_size:
        op.require(key_heads == 1 and 0 < value_depth <= depth, "MLA needs one key head, whose start is the value")
    is_plain, size = query_lens is None and not quant_type, block_size(key_cache, tiled=is_nz)
    _check_depths(op, depth, value_depth, size, is_plain_decoding=is_plain, is_latent=value_cache is None)
    op.check_shape(out, (tokens, head_num, value_depth))
    op.check_rank(block_tables, least=2, most=2)
    for x in present(block_tables, context_lens):
        op.check_dtype(x, {I32})
    scales = present(k_descale, v_descale)
    op.require(len(scales) == 2 * bool(quant_type), "kDescale and vDescale go with quantisation")
    for x in scales:
        op.check_dtype(x, {F32})
        op.check_shape(x, [head_num])
    op.require((mask is None) == (mask_type == _NO_MASK), f"the mask does not go with maskType {mask_type}")
    if mask is not None:
        op.check_same_dtype(out, mask)
        _check_mask(op, mask, mask_type, is_mask_nz)

    if op.has("a2_kernels") or context_lens is None:
        op.require(host_context_lens is not None, "on this SoC the context lengths must be a CPU tensor")
        lengths, context_lens = tuple(host_context_lens or ()), None
        if not op.has("a2_kernels"):
            op.not_modelled("context lengths on the host, where this SoC's kernel reads them from the device")
    else:
        op.check_rank(context_lens, least=1, most=1)
        lengths = (table_capacity(block_tables, key_cache, tiled=is_nz),) * context_lens.size
    queries = (1,) * min(len(lengths), tokens) if query_lens is None else tuple(query_lens)
    settings = Attending(
        head_num,
        key_heads,
        qk_scale,
        queries,
        lengths[: len(queries)],
        _MASKINGS[mask_type],
        mask_by_head=mask_type == _ALIBI,
        tiled_caches=is_nz,
        tiled_mask=is_mask_nz,
    )
    if mask is not None and mask_type == _ALIBI:
        matrices = mask.shape[0] if is_mask_nz else mask.size // (mask.shape[-1] * mask.shape[-2])
        op.require(matrices % head_num == 0, f"an ALiBi mask needs a matrix for each of {head_num} heads")
    given = AttentionInputs(query, key_cache, value_cache, table=block_tables, key_lengths=context_lens, mask=mask)
    kernel = "PagedAttentionDecoderNzMask" if is_nz else "PagedAttentionMaskNd"
    if mla_v_head_size or depth != value_depth or depth > _DEEPEST:
        kernel = f"PagedMultiLatentAttention{'Combine' if mla_v_head_size else 'Split'}CacheMaskNd"
    run_attention(op, f"{kernel}Kernel", given._replace(score_scale=k_descale, result_scale=v_descale), [out], settings)
