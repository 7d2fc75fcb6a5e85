"""Values that differ between lanes. A lane is one program, or one round of a loop, among many that run in lockstep.

An array here has the lanes on its first axis. Any axis may have size 1, which stands for equal values along it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from triton.runtime.interpreter import TensorHandle

from ascend_sim.core.dtypes import Array

#: A part of a block: the start and the end on each axis.
Box: TypeAlias = tuple[tuple[int, int], ...]
EVERY_LANE = -1
#: A longer chain of values that are not yet computed holds too much memory.
_LONGEST_CHAIN = 24


class Diverged(BaseException):
    """The lanes disagree on a value that must be the same for all. Those with equal labels agree."""

    def __init__(self, labels: Array) -> None:
        self.labels = labels


class NeedsOrder(Exception):
    """Only a run in order gives the exact result and findings."""


class Runs(NamedTuple):
    """Runs of bytes that one load or store touches, each with its lane."""

    starts: Array
    ends: Array
    lanes: Array
    writes: bool


@dataclass(eq=False)
class Lanes:
    count: int
    outer: "Lanes | None" = None
    #: For rounds of a loop: the outer lane that each belongs to.
    owners: Array | None = None
    accesses: list[Runs] = field(default_factory=list)


@dataclass
class Running:
    lanes: Lanes
    #: In one block of all the lanes together.
    most_elements: int

    def make_room(self, shape: Sequence[int]) -> None:
        """Splits the lanes if their blocks are larger than was foreseen."""
        fitting = max(self.most_elements // math.prod(shape), 1)
        if self.lanes.count > fitting:
            raise Diverged(np.arange(self.lanes.count) // fitting)


class Varying(TensorHandle):  # type: ignore[misc]
    """It is computed on demand, and only where it is needed, since masks often leave most of a block unused."""

    def __init__(
        self, running: Running, dtype: Any, shape: Sequence[int], formula: Callable[[Box], Array], chain: int = 0
    ) -> None:
        running.make_room(shape)
        self.dtype, self.shape, self.chain = dtype, tuple(shape), chain
        self.attr: dict[str, Any] = {}
        self._running, self._lanes = running, running.lanes
        self._formula: Callable[[Box], Array] | None = formula
        self._parts: dict[Box, Array] = {}
        if chain > _LONGEST_CHAIN or self.shape == (1,):
            self.part(whole(self.shape), self._lanes)

    def part(self, box: Box, lanes: Lanes) -> Array:
        if lanes is not self._lanes:
            if lanes.outer is None:
                raise NeedsOrder
            self._running.make_room(self.shape)
            values = self.part(box, lanes.outer)
            return values if len(values) == 1 else values[lanes.owners]
        if self._formula is None:
            return cropped(self._parts[whole(self.shape)], box)
        if box not in self._parts:
            self._parts[box] = self._formula(box)
            if box == whole(self.shape):
                self._formula, self._parts, self.chain = None, {box: self._parts[box]}, 0
        return self._parts[box]

    @property
    def data(self) -> Array:
        """For code that knows nothing of lanes. They are split until they agree."""
        values = self.part(whole(self.shape), self._running.lanes)
        bits = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
        if (bits != bits[0]).any():
            raise Diverged(np.unique(bits.view(f"V{bits.shape[1]}").ravel(), return_inverse=True)[1])
        return np.broadcast_to(values[0], self.shape)


def shape_of_handle(handle: Any) -> tuple[int, ...]:
    """A scalar's is (1,)."""
    shape: tuple[int, ...] = handle.shape if type(handle) is Varying else handle.data.shape
    return shape


def whole(shape: Sequence[int]) -> Box:
    return tuple((0, size) for size in shape)


def slices(box: Box) -> tuple[slice, ...]:
    return slice(None), *(slice(*ends) for ends in box)


def cropped(values: Array, box: Box) -> Array:
    return values[tuple(x if size > 1 else slice(None) for x, size in zip(slices(box), values.shape, strict=True))]


def part_of(handle: Any, box: Box, lanes: Lanes) -> Array:
    """Any handle's values in a box of a block that it broadcasts to."""
    shape = shape_of_handle(handle)
    added = len(box) - len(shape)
    own = tuple(ends if size > 1 else (0, 1) for ends, size in zip(box[added:], shape, strict=True))
    values = handle.part(own, lanes) if type(handle) is Varying else handle.data[None][slices(own)]
    return values[(slice(None), *[None] * added)]


def box_around(flags: Array, shape: Sequence[int]) -> Box:
    """The least that holds every set flag. There must be one."""
    anywhere, box = np.asarray(flags.any(axis=0)), []
    for axis, size in enumerate(shape):
        found = np.flatnonzero(anywhere.any(axis=tuple(x for x in range(len(shape)) if x != axis)))
        box.append((0, size) if anywhere.shape[axis] == 1 else (int(found[0]), int(found[-1]) + 1))
    return tuple(box)


def are_independent(accesses: Sequence[Runs]) -> bool:
    """Whether each written byte is touched by one lane alone."""
    stores = [runs[:3] for runs in accesses if runs.writes]
    if not stores:
        return True
    starts, ends, lanes = map(np.concatenate, zip(*stores, strict=True))
    order = np.argsort(starts, kind="stable")
    starts, ends, lanes = starts[order], np.maximum.accumulate(ends[order]), lanes[order]
    changes = lanes[1:] != lanes[:-1]
    if (changes & (starts[1:] < ends[:-1])).any():
        return False
    changes_before = np.append(0, np.cumsum(changes))
    for load in (runs for runs in accesses if not runs.writes):
        first, last = np.searchsorted(ends, load.starts, "right"), np.searchsorted(starts, load.ends) - 1
        meets = first <= last
        first, last = first[meets], last[meets]
        if (lanes[first] != load.lanes[meets]).any() or (changes_before[first] != changes_before[last]).any():
            return False
    return True
