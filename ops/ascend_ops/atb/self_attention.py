"""Attention for prompts: over the keys of the call, or over a cached prefix too."""

import enum
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ascend_ops.atb.attending import HIDING_FACTOR, Attending, AttentionInputs, Masking, checked_heads, run_attention
from ascend_ops.atb.declaring import HALVES, operation, require_a2, specs
from ascend_ops.atb.paged_attention import LARGEST_BLOCK, LONG_MASK_SIDE
from ascend_ops.atb.updates import TILE_ROWS
from ascend_ops.attention.sparsity import TILE
from ascend_ops.nn.common import present
from ascend_sim.authoring import BF16, F16, F32, I32, Op, Operand, Out


class PromptMask(enum.IntEnum):
    NONE = 0
    NORM = 1
    ALIBI = 2
    NORM_COMPRESS = 3
    ALIBI_COMPRESS = 4
    ALIBI_COMPRESS_SQRT = 5
    CAUSAL = 9


_MASKINGS: dict[int, Masking] = {
    PromptMask.NONE: Masking.NONE,
    PromptMask.NORM: Masking.BY_SEQUENCE,
    PromptMask.ALIBI: Masking.BY_SEQUENCE,
    PromptMask.NORM_COMPRESS: Masking.TRIANGLE,
    PromptMask.ALIBI_COMPRESS: Masking.DISTANCES,
    PromptMask.ALIBI_COMPRESS_SQRT: Masking.ROOTS_OF_DISTANCES,
    PromptMask.CAUSAL: Masking.TRIANGLE,
}
_WITH_SLOPES = PromptMask.ALIBI_COMPRESS, PromptMask.ALIBI_COMPRESS_SQRT
_DEFAULT, _HIGH_PRECISION, _FAST_EXP = range(3)
#: A head's size: on the 310P, on Atlas A2, and there with values of another size.
_DEEPEST_ON_310P, _DEEPEST, _DEEPEST_UNEQUAL = 256, 576, 1024


def _depth(op: Op, x: Operand, heads: int, leading: int) -> int:
    """After the leading axes, the heads have an axis of their own or share the last."""
    depth = math.prod(x.shape[leading:]) // heads
    fits = x.shape[leading:] in ((heads, depth), (heads * depth,))
    op.require(fits, f"{x.name} is {list(x.shape)}; it must end in {heads} heads")
    return depth


def _check_mask(op: Op, given: AttentionInputs, heads: int, mask_type: int, is_nz: bool) -> None:
    mask, slopes = given.mask, given.slopes
    needs_mask = mask_type not in (PromptMask.NONE, PromptMask.CAUSAL)
    op.require((mask is not None) == needs_mask, f"the mask does not go with maskType {mask_type}")
    op.require((slopes is not None) == (mask_type in _WITH_SLOPES), f"slopes do not go with maskType {mask_type}")
    if mask is None:
        return
    op.check_same_dtype(given.query, mask)
    op.check_rank(mask, least=4 if is_nz else 2, most=4)
    op.require(not is_nz or mask.shape[3] == TILE_ROWS, "a FRACTAL_NZ mask is [n, columns / 16, rows, 16]")
    if is_nz == op.has("a2_kernels"):
        op.not_modelled(f"a mask in {'FRACTAL_NZ' if is_nz else 'ND'} on this SoC")
    if mask_type == PromptMask.NORM_COMPRESS:
        shapes = (
            [(1, side // TILE_ROWS, side, TILE_ROWS) for side in (TILE, LONG_MASK_SIDE)] if is_nz else [(TILE, TILE)]
        )
        op.require(mask.shape in shapes, f"the mask is {list(mask.shape)}; a compressed one is one of {shapes}")
    if slopes is not None:
        op.check_dtype(slopes, {F32, F16} if given.query.dtype == F16 else {F32})
        op.check_shape(slopes, [heads])
        by_head = mask.ndim == 3 and (mask.shape[0], mask.shape[2]) == (heads, TILE)
        if is_nz:
            op.not_modelled("a compressed ALiBi mask in FRACTAL_NZ")
        else:
            op.require(by_head or mask.shape == (2 * TILE,) * 2, "an ALiBi mask is [256, 256] or [heads, length, 128]")


def _counts_heads(op: Op, mask: Operand, heads: int, sequences: int, mask_type: int, is_nz: bool) -> bool:
    matrices = mask.shape[0] if is_nz else math.prod(mask.shape[:-2])
    by_head = matrices > 1 and (mask_type == PromptMask.ALIBI or (mask.ndim == 4 and not is_nz and mask.shape[1] > 1))
    counts = (heads, sequences * heads) if by_head else (1, sequences)
    op.require(matrices in counts, f"the mask has {matrices} matrices; it must have {counts[0]} or {counts[1]}")
    return by_head


@operation(
    "atbSelfAttention",
    "self_attention",
    sample=lambda dtype: (
        *(*specs(dtype, *[(3, 2, 32)] * 3), None, None, [3], [3]),
        *(2, 2, 0.2, 0, 0, False, *specs(dtype, (3, 2, 32))),
    ),
)
def _self_attention(
    op: Op,
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    slopes: Operand | None,
    seq_len: Sequence[int],
    kv_seq_len: Sequence[int],
    head_num: int,
    kv_head_num: int,
    qk_scale: float,
    mask_type: int,
    kernel_type: int,
    is_mask_nz: bool,
    out: Out,
) -> None:
    """The mode PA_ENCODER: packed sequences attend to their own keys.

    A float16 mask is added to the scores. In bfloat16 or with kernelType 1, a plain mask holds 1 for a hidden score,
    and is multiplied by -3e38. On the 310P, ATB's changes of format around the kernel are not listed or timed.
    """
    key_heads = checked_heads(op, head_num, kv_head_num)
    op.require(kernel_type in (_DEFAULT, _HIGH_PRECISION, _FAST_EXP), f"kernelType is {kernel_type}")
    op.require(kernel_type != _FAST_EXP or not op.has("a2_kernels"), "only the 310P has kernelType 2")
    if mask_type not in _MASKINGS or mask_type == PromptMask.CAUSAL:
        op.not_modelled(f"maskType {mask_type}")
        return
    op.check_dtype(query, HALVES)
    op.check_same_dtype(query, key, value, out)
    op.check_rank(query, least=2, most=3)
    op.check_rank(key, value, least=query.ndim, most=query.ndim)
    op.check_shape(value, (*key.shape[:-1], value.shape[-1]))
    depth, key_depth, value_depth = _depth(op, query, head_num, 1), *(_depth(op, x, key_heads, 1) for x in (key, value))
    op.require(depth == key_depth, f"the query's heads have size {depth} and the key's {key_depth}")
    if op.has("a2_kernels"):
        deepest = TILE if slopes else _DEEPEST if depth == value_depth else _DEEPEST_UNEQUAL
        reason = "in float16 a compressed ALiBi mask needs kernelType 1"
        op.require(not slopes or query.dtype == BF16 or kernel_type == _HIGH_PRECISION, reason)
    else:
        deepest = TILE if slopes else _DEEPEST_ON_310P
        op.check_same_shape(key, value)
        op.require(depth % TILE_ROWS == 0, f"the head size is {depth}; it must be a multiple of {TILE_ROWS}")
    op.require(max(depth, value_depth) <= deepest, f"the head size must be at most {deepest}")
    op.check_shape(out, (*query.shape[:-1], value_depth * (head_num if query.ndim == 2 else 1)))
    given = AttentionInputs(query, key, value, mask=mask, slopes=slopes)
    _check_mask(op, given, head_num, mask_type, is_mask_nz)

    lengths = tuple(seq_len), tuple(kv_seq_len)
    settings = Attending(head_num, key_heads, qk_scale, *lengths, _MASKINGS[mask_type], tiled_mask=is_mask_nz)
    is_wide = op.has("a2_kernels") and (query.dtype == BF16 or kernel_type == _HIGH_PRECISION)
    if mask and settings.masking is Masking.BY_SEQUENCE:
        settings = replace(
            settings, mask_by_head=_counts_heads(op, mask, head_num, len(seq_len), mask_type, is_mask_nz)
        )
    if is_wide and mask_type in (PromptMask.NORM, PromptMask.NORM_COMPRESS) and not settings.mask_by_head:
        settings = replace(settings, mask_factor=HIDING_FACTOR)
    kernel = ("BF16Nd" if is_wide else "Nd") if op.has("a2_kernels") else "NzEncoder"
    run_attention(op, f"UnpadFlashAttention{kernel}Kernel", given, [out], settings)


@operation(
    "atbSelfAttentionPrefixEncoder",
    "self_attention",
    sample=lambda dtype: (
        *(*specs(dtype, (3, 2, 32), *[(2, 128, 2, 32)] * 2), np.array([[1]], I32), None, None, [3], [3]),
        *(2, 2, 0.2, int(PromptMask.CAUSAL), *specs(dtype, (3, 2, 32))),
    ),
)
def _prefix_encoder(
    op: Op,
    query: Operand,
    key_cache: Operand,
    value_cache: Operand,
    block_tables: Operand,
    mask: Operand | None,
    slopes: Operand | None,
    seq_len: Sequence[int],
    kv_seq_len: Sequence[int],
    head_num: int,
    kv_head_num: int,
    qk_scale: float,
    mask_type: int,
    out: Out,
) -> None:
    """The mode PREFIX_ENCODER: the last tokens of each sequence attend causally to all its tokens in the caches.

    The tokens before them must be a multiple of 128. In a compressed triangle, any value but 0 counts as hiding.
    """
    require_a2(op, "the prefix encoder")
    key_heads, caches = checked_heads(op, head_num, kv_head_num), (key_cache, value_cache)
    op.require(mask_type in (PromptMask.NORM_COMPRESS, PromptMask.CAUSAL, *_WITH_SLOPES), f"maskType is {mask_type}")
    op.check_dtype(query, HALVES)
    op.check_same_dtype(query, *caches, out)
    op.check_dtype(block_tables, {I32})
    op.check_rank(query, least=2, most=3)
    op.check_rank(*caches, least=3, most=4)
    op.check_same_shape(*caches)
    op.check_same_shape(query, out)
    op.check_rank(block_tables, least=2, most=2)
    depth = _depth(op, query, head_num, 1)
    op.require(depth == _depth(op, key_cache, key_heads, 2), "the query's and the key's heads differ in size")
    fits = depth <= TILE and depth % TILE_ROWS == 0 and depth * key_cache.shape[1] <= LARGEST_BLOCK
    op.require(fits, f"the head size must be a multiple of 16, at most {TILE}, and with the block size {LARGEST_BLOCK}")
    sequences = block_tables.shape[0]
    op.require(len(seq_len) == len(kv_seq_len) == sequences, f"there must be {sequences} lengths of each kind")
    for queries, keys in zip(seq_len, kv_seq_len, strict=True):
        op.require(
            (keys - queries) % TILE == 0, f"a prefix has {keys - queries} tokens; it must be a multiple of {TILE}"
        )
    for x in present(slopes):
        op.check_dtype(x, {F32})
    given = AttentionInputs(query, *caches, table=block_tables, mask=mask, slopes=slopes)
    _check_mask(op, given, head_num, mask_type, False)
    lengths, factor = (tuple(seq_len), tuple(kv_seq_len)), None if mask_type == PromptMask.NORM_COMPRESS else 1
    settings = Attending(head_num, key_heads, qk_scale, *lengths, _MASKINGS[mask_type], factor)
    run_attention(op, "UnpadFlashAttentionBF16PrefixCacheNdKernel", given, [out], settings)
