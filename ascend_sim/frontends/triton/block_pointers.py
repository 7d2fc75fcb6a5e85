"""Block pointers, which triton-ascend has and upstream has dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import triton.language as tl

from ascend_sim.core.dtypes import I64, Array
from ascend_sim.frontends.triton.builder import AscendBuilder, handle_of
from ascend_sim.frontends.triton.extensions import block_of_shape, builtin
from ascend_sim.frontends.triton.values import integer, integer_scalar, plain


@dataclass(frozen=True)
class BlockPointer:
    """The shape, the strides and the offsets are handles of scalars."""

    base: Any
    shape: Sequence[Any]
    strides: Sequence[Any]
    offsets: Sequence[Any]
    block_shape: Sequence[int]

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    type = dtype

    def elements(self, checked_axes: Any, builder: AscendBuilder) -> tuple[Any, Any]:
        """A block of pointers, and its mask."""
        checked_axes = plain(checked_axes)
        checked = [checked_axes] if isinstance(checked_axes, int) else list(map(plain, checked_axes or ()))
        pointers, inside = self.base.handle, builder.get_int1(True)
        for axis, steps in enumerate(np.indices(self.block_shape, I64, sparse=True)):
            index = builder.compute(_sum, tl.int64, handle_of(steps, tl.int64), self.offsets[axis])
            distance = builder.compute(lambda x, y: x * y.astype(I64), tl.int64, index, self.strides[axis])
            pointers = builder.create_addptr(pointers, distance)
            if axis in checked:
                inside = builder.compute(_is_inside, tl.int1, inside, index, self.shape[axis])
        inside = builder.create_broadcast(inside, self.block_shape)
        return block_of_shape(pointers, self.block_shape), block_of_shape(inside, self.block_shape)


def _sum(x: Array, y: Array) -> Any:
    return x.astype(I64) + y.astype(I64)


def _is_inside(so_far: Array, index: Array, size: Array) -> Any:
    return so_far & ((index >= 0) & (index < size))


def _each(values: Any) -> list[Any]:
    values = plain(values)
    return list(values) if isinstance(values, list | tuple | tl.tuple) else [values]


def _scalars(values: Any, semantic: Any) -> list[Any]:
    return [integer_scalar(semantic.to_tensor(x)).handle for x in _each(values)]


@builtin
def make_block_ptr(
    base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any, _semantic: Any
) -> Any:
    if not base.type.is_ptr():
        raise ValueError(f"the base of a block pointer is one pointer, not {base.type}")
    sizes = list(map(integer, _each(block_shape)))
    shape, strides, offsets = (_scalars(each, _semantic) for each in (shape, strides, offsets))
    has_each_axis = sorted(map(integer, _each(order))) == list(range(len(sizes)))
    if not (has_each_axis and len(shape) == len(strides) == len(offsets) == len(sizes)):
        raise ValueError("shape, strides, offsets, block_shape and order each need one entry for each axis")
    return BlockPointer(base, shape, strides, offsets, sizes)


@builtin
def advance(base: BlockPointer, offsets: Any, _semantic: Any) -> BlockPointer:
    pairs = zip(base.offsets, _scalars(offsets, _semantic), strict=True)
    return replace(base, offsets=[_semantic.builder.compute(_sum, tl.int64, *pair) for pair in pairs])
