"""Kernels that read the elements which indices pick. Each is in ops-nn/index, in the folder of its name."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ascend_ops.kernels.layout import BLOCK_BYTES, PLAIN, index_list
from ascend_ops.pointwise import REALS
from ascend_ops.promotion import HALVES
from ascend_sim.authoring import (
    BF16,
    BOOL,
    C64,
    EXACT,
    F8_E4M3,
    F8_E5M2,
    F8_E8M0,
    F64,
    I16,
    I32,
    I64,
    U32,
    U64,
    Array,
    Checks,
    Chip,
    Engine,
    Kernel,
    NotModelledError,
    Op,
    Operand,
    PerArch,
    PublicCall,
    Shape,
    Soc,
    TensorSpec,
    along,
    dtype_table,
    on_cores,
    row_major_strides,
    selection_shape,
)

INDEX_DTYPES = frozenset({I32, I64})
FLOAT8_GATHERED = (F8_E5M2, F8_E4M3, F8_E8M0)
INT32_MAX = 2**31 - 1
#: Index and IndexPutV2 follow the strides of at most this many axes.
MOST_STRIDED_AXES = 4
#: GatherElements: the bytes of a core's buffer that it may use, and what is small enough for any shape.
_ROOM = PerArch(dav_1001=254 * 1024, dav_2002=254 * 1024, dav_2201=190 * 1024)
_SMALL_BYTES, _FEW_INDICES = 3000 * 1024, 2000
#: The older cores pick at most this many single elements.
_MOST_SINGLE_ELEMENTS = 500_000


def _lookup(type: str, indexed: Any = lambda *_, axis=0, **__: axis, **fields: Any) -> Kernel:
    return Kernel(type, work=along("gather", indexed), fidelity=EXACT, copies=[0], **fields)


def _taken(x: TensorSpec, index: TensorSpec, *, axis: int = 0, wraps: bool = False) -> TensorSpec:
    return TensorSpec(x.shape[:axis] + index.shape + x.shape[axis + 1 :], x.dtype)


def _take(chip: Chip, out: Array, x: Array, index: Array, *, axis: int = 0, wraps: bool = False) -> None:
    chip.check_indices("index", index, -x.shape[axis] if wraps else 0, x.shape[axis])
    if x.flags.c_contiguous and not np.may_share_memory(out, x):
        np.take(x, index, axis, out, mode="wrap")  # the default mode would buffer the output
    else:
        out[...] = x[(slice(None),) * axis + (index,)]


def _public_take(out: Operand, x: Operand, index: Operand, *, axis: int, wraps: bool = False) -> list[PublicCall]:
    if wraps:
        return [("aclnnGather", x, 0, index.view(out.shape, (1, 0)), out)]
    flat = index.view((index.size,))
    return [("aclnnIndexSelect", x, axis, flat, out.view(_taken(x, flat, axis=axis).shape))]


_V2_DTYPES = PerArch(
    dav_1001={*PLAIN},
    dav_2002={*PLAIN},
    dav_2201={*PLAIN, BF16},
    dav_3510={*PLAIN, BF16, F64, C64, *FLOAT8_GATHERED} - {U32, U64},
)
GATHER_V2 = _lookup("GatherV2", infer=_taken, engine=on_cores(_V2_DTYPES), compute=_take, hardware=_public_take)
GATHER_V3 = replace(GATHER_V2, type="GatherV3", engine=on_cores())
EMBEDDING = replace(GATHER_V3, type="Embedding", hardware=lambda out, x, index: [("aclnnEmbedding", x, index, out)])


def take(op: Op, kernel: Kernel, x: Operand, axis: int, index: Operand, *, wraps: bool = False) -> Operand:
    """Runs GatherV2 or GatherV3. `wraps` lets negative indices count from the end."""
    listed = [x, index, index_list(1)], [_taken(x, index, axis=axis)]
    return op.run(kernel, x, index, axis=axis, wraps=wraps, listed=listed)


def check_index_fits(op: Checks, index: Operand, x: Operand, axis: int | None = None) -> None:
    """On every axis but `axis`, the index may be no longer than `x`."""
    if any(i != axis and have > room for i, (have, room) in enumerate(zip(index.shape, x.shape, strict=False))):
        where = "any axis" if axis is None else f"any axis but {axis}"
        op.refuse(f"index is {list(index.shape)} and {x.name} is {list(x.shape)}; index may not be longer on {where}")


def flat_positions(chip: Chip, shape: Shape, index: Array, axis: int) -> Array:
    """Row-major positions in `shape`, from `index` on one axis and each element's own position on the others."""
    size, strides = shape[axis], row_major_strides(shape)
    chip.check_indices("index", index, -size, size)
    positions = np.multiply(index % size if index.min() < 0 else index, strides[axis], dtype=I64, order="C")
    own = np.indices([1 if i == axis else count for i, count in enumerate(index.shape)], sparse=True)
    positions += sum(steps * stride for steps, stride in zip(own, strides, strict=True))
    return np.asarray(positions)


def _gather_elements(chip: Chip, out: Array, x: Array, index: Array, *, axis: int) -> None:
    out[...] = x.take(flat_positions(chip, x.shape, index, axis), mode="clip")


def _rows_fit_buffer(soc: Soc, x: TensorSpec, index: TensorSpec) -> bool:
    """Whether a core can hold whole rows of the last axis."""
    room, width, index_width = _ROOM[soc.arch], x.dtype.itemsize, index.dtype.itemsize
    block, picks, row = BLOCK_BYTES // min(width, index_width), index.shape[-1], x.shape[-1] * width
    needed = row + picks * (width + index_width)
    if x.shape[:-1] != index.shape[:-1]:
        return picks >= block and needed < room
    if soc.arch.has("a2_kernels") and x.dtype in HALVES and needed + picks * index_width < room:
        return True
    return (row <= room // 2 and picks % block == 0) or needed * (block // math.gcd(picks, block)) < room


def _gather_elements_engine(soc: Soc, x: TensorSpec, index: TensorSpec, *, axis: int) -> Engine:
    if soc.arch.has("regbase"):
        return Engine.AI_CPU if x.dtype == F64 else soc.vector_engine
    if x.dtype in (F64, BOOL) or x.nbytes > INT32_MAX or x.shape[axis] > INT32_MAX // 2:
        return Engine.AI_CPU
    small = x.nbytes <= _SMALL_BYTES or index.size <= _FEW_INDICES
    return soc.vector_engine if small or _rows_fit_buffer(soc, x, index) else Engine.AI_CPU


GATHER_ELEMENTS_V2 = _lookup(
    "GatherElementsV2",
    -1,
    infer=lambda x, index, axis: TensorSpec(index.shape, x.dtype),
    compute=_gather_elements,
    hardware=lambda out, x, index, axis: [("aclnnGather", x, axis, index, out)],
)
GATHER_ELEMENTS = replace(GATHER_ELEMENTS_V2, type="GatherElements", engine=_gather_elements_engine)


def picked_shape(x: TensorSpec, indices: Sequence[TensorSpec]) -> Shape | None:
    """An empty index stands for a whole axis."""
    return selection_shape(x.shape, [index.shape if index.size else None for index in indices])


def selection_key(chip: Chip, shape: Shape, indices: Sequence[Array]) -> tuple[tuple[Any, ...], Shape]:
    """The numpy key for a list of indices and masks, once each is found to be in range, and the shape that it picks."""
    key: list[Any] = []
    for position, index in enumerate(indices):
        sizes = shape[len(key) :]
        if index.size == 0:
            key.append(slice(None))
        elif index.dtype == BOOL and index.ndim and index.shape == sizes[: index.ndim]:
            key += index.nonzero()
        elif index.dtype != BOOL and sizes:
            chip.check_indices(f"indices[{position}]", index, -sizes[0], sizes[0])
            key.append(index)
        else:
            raise NotModelledError(f"indices[{position}], {list(index.shape)}, does not fit the axes {list(sizes)}")
    picks = [None if isinstance(part, slice) else part.shape for part in key]
    if (picked := selection_shape(shape, picks)) is None:
        raise NotModelledError(f"indices that pick {picks} do not fit {list(shape)}")
    return tuple(key), picked


def _index(chip: Chip, out: Array, x: Array, *indices: Array) -> None:
    key, picked = selection_key(chip, x.shape, indices)
    if math.prod(picked) != out.size:
        raise NotModelledError(f"the indices pick {list(picked)}, but out is {list(out.shape)}")
    out[...] = x[key].reshape(out.shape)


_INDEX_CORE_DTYPES = dtype_table(*REALS - {F64, I16}, BOOL, bf16=[BF16], regbase=[C64])


def _index_engine(soc: Soc, x: TensorSpec, *indices: TensorSpec) -> Engine:
    given = [index for index in indices if index.size]
    if x.dtype not in _INDEX_CORE_DTYPES[soc.arch] or any(i.dtype == BOOL or i.shape != given[0].shape for i in given):
        return Engine.AI_CPU
    if not soc.arch.has("regbase") and any(first.size and not second.size for first, second in pairwise(indices)):
        return Engine.AI_CPU
    many_single_elements = x.ndim == len(given) and given[0].size > _MOST_SINGLE_ELEMENTS
    return Engine.AI_CPU if many_single_elements and not soc.arch.has("a2_kernels") else soc.vector_engine


def _check_bounds(chip: Chip, *indices: Array, bounds: Sequence[tuple[int, int]]) -> None:
    for (position, size), index in zip(bounds, indices, strict=True):
        chip.check_indices(f"indices[{position}]", index, -size, size)


INDEX = _lookup(
    "Index",
    lambda x, *indices: min(sum(index.ndim if index.dtype == BOOL else 1 for index in indices), x.ndim) - 1,
    engine=_index_engine,
    compute=_index,
    hardware=lambda out, x, *indices: [("aclnnIndex", x, list(indices), out)],
)
INDEX_CHECK = Kernel(
    "IndexCheck",
    compute=_check_bounds,
    work="selection",
    fidelity=EXACT,
    hardware=lambda *_, **__: [],
    tiling=lambda checks, *indices, bounds: checks.check_rank(*indices),
)
