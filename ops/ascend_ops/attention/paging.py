"""Paged caches. One of rank 3 is [blocks, tokens, H], of rank 4 [blocks, N, tokens, D], and of rank 5 is in NZ."""

from ascend_ops.attention.layouts import by_heads, shape_in
from ascend_sim.authoring import Array, Chip, Shape, TensorSpec

#: In NZ, a head is cut into strips of this many bytes: [blocks, N, strips, tokens, width].
NZ_STRIP_BYTES = 32
NZ_RANK = 5


def cache_shape(cache: TensorSpec, heads: int, block_size: int, depth: int) -> Shape:
    """The shape that a cache of this rank, dtype and number of blocks must have."""
    if cache.ndim == NZ_RANK:
        width = NZ_STRIP_BYTES // cache.dtype.itemsize
        return cache.shape[0], heads, -(-depth // width), block_size, width
    return shape_in("BSH" if cache.ndim == 3 else "BNSD", cache.shape[0], heads, block_size, depth)


def cache_depth(cache: TensorSpec | Array, heads: int) -> int:
    if cache.ndim == NZ_RANK:
        return int(cache.shape[2] * cache.shape[4])
    return int(cache.shape[-1] // (max(heads, 1) if cache.ndim == 3 else 1))


def pages_of(chip: Chip, table: Array, item: int, tokens: slice, block_size: int, blocks: int) -> Array:
    """The blocks that hold these tokens of one sequence. The table's other entries may hold anything."""
    first = tokens.start // block_size
    pages = table[item, first : -(-tokens.stop // block_size)]
    chip.check_indices(f"blockTable[{item}]" + (f"[{first}:]" if first else ""), pages, 0, blocks)
    return pages


def from_pages(cache: Array, pages: Array, tokens: slice, heads: int) -> Array:
    """These tokens as BNSD, from the blocks that `pages_of` gave. No other block is touched."""
    picked = cache[pages]
    if cache.ndim == NZ_RANK:
        picked = picked.swapaxes(2, 3).reshape(len(pages), heads, cache.shape[3], -1)
    elif cache.ndim == 3:
        picked = by_heads(picked, "BSH", heads)
    skipped = tokens.start % picked.shape[2]
    joined = picked.swapaxes(0, 1).reshape(1, heads, -1, picked.shape[3])
    return joined[:, :, skipped : skipped + tokens.stop - tokens.start]
