"""A paged cache has blocks of tokens. Slot s is token s % block size of block s // block size.

A block is [tokens, ...] or, if it is tiled, [..., tokens, 32 bytes of a token], which is the order of FRACTAL_NZ.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import BLOCK_BYTES
from ascend_sim.authoring import Array, Chip, DType, Op, Operand, Shape, TensorSpec, Work


def block_size(cache: TensorSpec | Array, *, tiled: bool) -> int:
    return int(cache.shape[-2 if tiled else 1])


def token_size(cache: TensorSpec | Array, *, tiled: bool) -> int:
    """In elements."""
    return math.prod(cache.shape[1:]) // max(block_size(cache, tiled=tiled), 1)


def tile_width(dtype: DType) -> int:
    return BLOCK_BYTES // dtype.itemsize


def block_shape(token: Sequence[int], tokens: int, dtype: DType, *, tiled: bool) -> Shape:
    width = tile_width(dtype)
    return (-(-math.prod(token) // width), tokens, width) if tiled else (tokens, *token)


def with_dense_blocks(op: Op, cache: Operand) -> Operand:
    """The blocks may lie apart, as they do where several caches share one buffer."""
    return (
        cache if cache.ndim and cache.view(cache.shape[1:], cache.strides[1:]).is_contiguous else contiguous(op, cache)
    )


@contextlib.contextmanager
def updating(op: Op, *caches: Operand) -> Iterator[list[Operand]]:
    """The caches as a kernel writes them: themselves, or copies that are then written back."""
    dense = [with_dense_blocks(op, cache) for cache in caches]
    yield dense
    for result, cache in zip(dense, caches, strict=True):
        if result.in_workspace:
            view_copy(op, result, cache)


def _by_token(cache: Array, tiled: bool) -> Array:
    return np.moveaxis(cache, -2, 1) if tiled else cache


def write_slots(chip: Chip, cache: Array, slots: Array, tokens: Array, *, tiled: bool) -> None:
    """A negative slot is padding, and its token is dropped."""
    view = _by_token(cache, tiled)
    chip.check_indices("slots", np.maximum(slots, -1), -1, view.shape[0] * view.shape[1])
    kept = np.flatnonzero(slots >= 0)
    blocks, places = np.divmod(slots[kept], view.shape[1])
    chip.reach(cache, blocks)
    view[blocks, places] = tokens[kept].reshape(len(kept), *view.shape[2:])


def read_tokens(chip: Chip, cache: Array, table: Array, sequence: int, count: int, *, tiled: bool) -> Array:
    """The first tokens of a sequence, each as one row. No other block is touched."""
    view = _by_token(cache, tiled)
    chip.check_indices(f"the length of sequence {sequence}, ", np.array(count), 0, table.shape[1] * view.shape[1] + 1)
    blocks = table[sequence, : -(-count // view.shape[1])]
    chip.check_indices(f"blockTable[{sequence}]", blocks, 0, len(cache))
    chip.reach(cache, blocks)
    return view[blocks].reshape(-1, token_size(cache, tiled=tiled))[:count]


def moving_tokens(*tensors: TensorSpec | None, tiled: bool) -> Work:
    """These go into a cache or come out of one, a token or a tile's row at a time."""
    given = [x for x in tensors if x is not None and x.size]
    moved, elements = sum(x.nbytes for x in given), sum(x.size for x in given)
    runs = moved // BLOCK_BYTES if tiled else sum(x.shape[0] for x in given)
    dtype = next(x.dtype for x in tensors if x is not None)
    return Work("cache-write", moved, moved, dtype, elements=elements, runs=runs, run_length=elements / max(runs, 1))
