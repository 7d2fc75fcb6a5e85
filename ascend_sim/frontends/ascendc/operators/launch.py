"""Lays out the arguments of an operator's kernel, and runs it."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ascend_sim.core.descriptors import Shape
from ascend_sim.core.dtypes import Array
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.ascendc.launching import CompiledKernel
from ascend_sim.runtime.device_code import CodeRun, Contents, Placed
from ascend_sim.runtime.records import Allocation, Pointer

#: Memory that only this launch knows lies here, above every allocation.
_PRIVATE_START, _PRIVATE_STEP = 0x1F00_0000_0000, 1 << 20
_NO_SHAPE = 0xFFFFFFFF


@dataclass(frozen=True)
class Argument:
    """One of the kernel's tensor parameters. It is null if it has no position and is no list."""

    name: str
    positions: Sequence[int]  #: among the step's outputs and inputs
    shapes: Sequence[Shape] | None  #: for a list


@dataclass(frozen=True)
class OperatorLaunch:
    build: Callable[[], CompiledKernel]
    arguments: Sequence[Argument]
    workspace: int | None  #: its position
    tiling: bytes
    blocks: int

    def __call__(self, soc: Soc, operands: Sequence[Placed], contents: Callable[[Allocation], Contents]) -> CodeRun:
        memory = _PrivateMemory()
        addresses = []
        for argument in self.arguments:
            items = [memory.address_of(operands[position], argument.name) for position in argument.positions]
            if argument.shapes is not None:
                items = [memory.address_of(_tensor_list(argument.shapes, items), f"the list {argument.name}")]
            addresses.append(items[0] if items else 0)
        has_none = self.workspace is None
        addresses.append(
            0 if has_none else memory.address_of(operands[self.workspace or 0], "the workspace", is_scratch=True)
        )
        padded = self.tiling.ljust(-(-len(self.tiling) // 32) * 32 or 32, b"\0")
        addresses.append(memory.address_of(np.frombuffer(bytearray(padded), np.uint8), "the tiling data"))

        run = self.build().run(
            soc,
            self.blocks,
            [address.to_bytes(8, "little") for address in addresses],
            [*memory.contents, *(each.allocation for each in operands if isinstance(each, Pointer))],
            lambda allocation: memory.contents.get(allocation) or contents(allocation),
            scratch=memory.scratch,
            names=memory.names,
            pads_allocations=True,
        )
        for allocation, start, nbytes, values, _ in run.touched:
            if values is not None and allocation in memory.contents and allocation not in memory.scratch:
                memory.contents[allocation].values[start : start + nbytes] = values
        return run._replace(touched=[each for each in run.touched if each.allocation not in memory.contents])


class _PrivateMemory:
    def __init__(self) -> None:
        self.contents: dict[Allocation, Contents] = {}
        self.names: dict[Allocation, str] = {}
        self.scratch: list[Allocation] = []
        self._known: dict[int, int] = {}
        self._next = _PRIVATE_START

    def address_of(self, placed: Placed, name: str, *, is_scratch: bool = False) -> int:
        if isinstance(placed, Pointer):
            return placed.allocation.address + placed.start
        if placed.size and placed.ctypes.data in self._known:  # an output that is an input too
            return self._known[placed.ctypes.data]
        values = np.require(placed, requirements="W").reshape(-1).view(np.uint8)
        allocation = Allocation(self._next, values.size, values.size, "raw", None)
        self._next += (values.size // _PRIVATE_STEP + 2) * _PRIVATE_STEP
        self.contents[allocation] = Contents(values, np.array([[0, values.size]])[: not is_scratch and values.size > 0])
        self.names[allocation] = f"{name}, which has {values.size} bytes"
        self.scratch += [allocation] * is_scratch
        self._known[placed.ctypes.data] = allocation.address
        return allocation.address


def _tensor_list(shapes: Sequence[Shape], addresses: Sequence[int]) -> Array:
    """As tensor_lists.h describes it."""
    words = ([(index or len(shapes)) << 32 | len(shape), *(shape or [_NO_SHAPE])] for index, shape in enumerate(shapes))
    described = list(itertools.chain.from_iterable(words)) or [0, _NO_SHAPE]
    return np.array([8 * (1 + len(described)), *described, *addresses], np.uint64)
