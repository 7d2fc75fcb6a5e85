"""Triton's operations on values that differ between lanes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from triton.runtime.interpreter import TensorHandle

from ascend_sim.core.dtypes import I64, Array
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.triton.builder import AscendBuilder, kernel_line, untagged
from ascend_sim.frontends.triton.lanes import (
    EVERY_LANE,
    Box,
    Lanes,
    NeedsOrder,
    Running,
    Runs,
    Varying,
    box_around,
    cropped,
    part_of,
    shape_of_handle,
    slices,
    whole,
)
from ascend_sim.frontends.triton.values import held, held_dtype, numbers
from ascend_sim.runtime.commands import UndoableMemory

#: In one block of all the lanes together.
_MOST_ELEMENTS = 1 << 21
#: Bounds the memory that the record of accesses takes.
_MOST_RUNS = 1 << 24


def _elementwise(operation: Callable[..., Any]) -> Callable[..., Any]:
    def in_lanes(builder: "LaneBuilder", *args: Any) -> Any:
        if not any(type(x) is Varying for x in args):
            return operation(builder, *args)
        lanes = builder.running.lanes

        def applied(values_of: Callable[[Any], Array]) -> Any:
            given = [TensorHandle(values_of(x), x.dtype) if isinstance(x, TensorHandle) else x for x in args]
            return operation(builder, *given)

        dtype = applied(lambda x: np.ones(1, held_dtype(x.dtype.scalar))).dtype
        shape = np.broadcast_shapes(*(shape_of_handle(x) for x in args if isinstance(x, TensorHandle)))
        chain = 1 + max(x.chain for x in args if type(x) is Varying)
        return Varying(builder.running, dtype, shape, lambda box: applied(lambda x: part_of(x, box, lanes)).data, chain)

    return in_lanes


class LaneBuilder(AscendBuilder):
    memory: UndoableMemory

    def __init__(self, soc: Soc, memory: UndoableMemory, slots: int, debug: bool) -> None:
        super().__init__(soc, memory, slots, debug)
        self.running, self._recorded_runs = Running(Lanes(1), _MOST_ELEMENTS), 0

    def _needs_order(self, *_: object, **__: object) -> NoReturn:
        raise NeedsOrder

    bad_index = create_print = _update = _needs_order

    # Values

    binary_op = _elementwise(AscendBuilder.binary_op)
    ternary_op = _elementwise(AscendBuilder.ternary_op)
    compute = _elementwise(AscendBuilder.compute)
    cast_impl = _elementwise(AscendBuilder.cast_impl)
    create_addptr = _elementwise(AscendBuilder.create_addptr)
    create_bitcast = create_int_to_ptr = _elementwise(AscendBuilder.create_bitcast)
    create_erf = _elementwise(AscendBuilder.create_erf)
    create_fabs = _elementwise(AscendBuilder.create_fabs)
    create_fp_to_fp = _elementwise(AscendBuilder.create_fp_to_fp)
    create_idiv = _elementwise(AscendBuilder.create_idiv)
    create_ptr_to_int = _elementwise(AscendBuilder.create_ptr_to_int)
    create_umulhi = _elementwise(AscendBuilder.create_umulhi)

    def create_broadcast(self, arg: Any, shape: Sequence[int]) -> Any:
        if type(arg) is not Varying:
            return super().create_broadcast(arg, shape)
        formula = functools.partial(part_of, arg, lanes=self.running.lanes)
        return Varying(self.running, arg.dtype.scalar, shape, formula, arg.chain + 1)

    def create_splat(self, block_type: Any, arg: Any) -> Any:
        self.require_dtype(arg.dtype.scalar)
        return self.create_broadcast(arg, block_type.shape)

    def rearranged(self, formula: Callable[..., Array], dtype: Any, *operands: Any) -> Any:
        return self._known(formula(*np.broadcast_arrays(*map(self._all_of, operands))), dtype)

    def compute_blocks(self, formula: Callable[..., Any], dtype: Any, *operands: Any) -> Any:
        blocks = (numbers(TensorHandle(self._all_of(x), x.dtype)) for x in operands)
        return self._known(held(formula(*blocks), dtype), dtype)

    def _all_of(self, handle: Any) -> Array:
        shape = shape_of_handle(handle)
        values = part_of(handle, whole(shape), self.running.lanes)
        return values if values.shape[1:] == shape else np.broadcast_to(values, (len(values), *shape))

    def _known(self, values: Array, dtype: Any) -> Any:
        values = values[:, None] if values.ndim == 1 else values
        if len(values) == 1:
            return TensorHandle(values[0], dtype)
        return Varying(self.running, dtype, values.shape[1:], functools.partial(cropped, values))

    # Memory

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *_: object, **__: object) -> Any:
        dtype, shape, lanes = pointers.get_element_ty(), shape_of_handle(pointers), self.running.lanes
        if other is None:
            other = TensorHandle(np.zeros(1, held_dtype(dtype)), dtype)
        differs = any(type(x) is Varying for x in (pointers, mask, other))
        if (found := self._rows(pointers, mask, lanes.count if differs else 1, writes=False)) is None:
            return self.create_broadcast(other, shape)
        box, chosen, slot, starts, length = found
        loaded = self.memory.load_rows(slot, starts, length, held_dtype(dtype), kernel_line())
        if loaded is None:
            raise NeedsOrder
        sizes = lanes.count if differs else 1, *(end - start for start, end in box)
        if chosen is None:
            inside = loaded.reshape(sizes)
        else:
            inside = np.broadcast_to(part_of(other, box, lanes), sizes).copy()
            inside.reshape(-1, length)[chosen] = loaded

        def padded(wanted: Box) -> Array:
            if wanted == box:
                return inside
            block = np.broadcast_to(part_of(other, whole(shape), lanes), (len(inside), *shape)).copy()
            block[slices(box)] = inside
            return cropped(block, wanted)

        return Varying(self.running, dtype, shape, padded) if differs else self._known(padded(whole(shape)), dtype)

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *_: object) -> None:
        lanes = self.running.lanes
        if found := self._rows(pointers, mask, lanes.count, writes=True):
            box, chosen, slot, starts, length = found
            sizes = lanes.count, *(end - start for start, end in box)
            rows = np.broadcast_to(part_of(value, box, lanes), sizes).reshape(-1, length)
            if not self.memory.store_rows(slot, starts, rows if chosen is None else rows[chosen], kernel_line()):
                raise NeedsOrder

    def create_load(self, pointers: Any, *_: object) -> Any:
        return self.create_masked_load(pointers, self.get_int1(True), None)

    def create_store(self, pointers: Any, value: Any, *_: object) -> None:
        self.create_masked_store(pointers, value, self.get_int1(True))

    def _rows(
        self, pointers: Any, mask: Any, count: int, *, writes: bool
    ) -> tuple[Box, Array | None, int, Array, int] | None:
        """Cuts the used part of the block into rows of adjoining elements, and records them.

        Returns that part, which rows are used (None for all), their slot, their addresses and their length.
        """
        dtype, shape, lanes = pointers.get_element_ty(), shape_of_handle(pointers), self.running.lanes
        self.require_dtype(dtype)
        self.running.make_room(shape)
        box, width = whole(shape), held_dtype(dtype).itemsize
        flags = part_of(mask, box, lanes).astype(bool, copy=False)
        if not flags.any():
            return None
        if not flags.all():
            box = box_around(flags, shape)
            flags = cropped(flags, box)
        sizes = count, *(end - start for start, end in box)
        addresses = part_of(pointers, box, lanes).view(I64)
        adjoin = addresses.shape[-1] == sizes[-1] and (addresses[..., 1:] - addresses[..., :-1] == width).all()
        length = sizes[-1] if adjoin and (flags == flags[..., :1]).all() else 1
        starts = np.broadcast_to(addresses, sizes)[..., ::length].ravel()
        owners = np.arange(count).repeat(len(starts) // count)
        chosen = None if flags.all() else np.broadcast_to(flags, sizes)[..., ::length].ravel()
        if chosen is not None:
            starts, owners = starts[chosen], owners[chosen]
        slot, starts = untagged(starts)
        if not 0 <= slot < self._slots:
            raise NeedsOrder
        self._record(starts, length * width, owners if count == lanes.count else owners + EVERY_LANE, writes)
        return box, chosen, slot, starts, length

    def _record(self, starts: Array, width: int, owners: Array, writes: bool) -> None:
        breaks = np.flatnonzero((starts[1:] - starts[:-1] != width) | (owners[1:] != owners[:-1]))
        firsts, lasts = np.append(0, breaks + 1), np.append(breaks, -1)
        self.running.lanes.accesses.append(Runs(starts[firsts], starts[lasts] + width, owners[firsts], writes))
        self._recorded_runs += len(firsts)
        if self._recorded_runs > _MOST_RUNS:
            raise NeedsOrder
