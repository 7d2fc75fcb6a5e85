"""Runs many programs, and the rounds of their loops, at once, so that Python's cost is paid once for all of them.

Stores go to memory at once. They are undone if the lanes diverge, and each group that agrees then starts again.
If one lane depends on another, or there is something to report, the caller undoes them and runs the programs in order.
"""

import contextlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import triton.language as tl

from ascend_sim.core.dtypes import I64, Array
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.triton.lane_builder import LaneBuilder
from ascend_sim.frontends.triton.lanes import (
    EVERY_LANE,
    Diverged,
    Lanes,
    NeedsOrder,
    Runs,
    are_independent,
)
from ascend_sim.frontends.triton.values import held
from ascend_sim.runtime.commands import UndoableMemory

#: A lane may be waiting for another's store.
_MOST_WHILE_ROUNDS = 4096


class DependentRounds(NeedsOrder):
    """The programs may still be independent."""


def _trips(start: Array, end: Array, step: Array) -> Array:
    if not step.all():
        raise NeedsOrder
    return np.asarray(np.maximum(-((start.astype(I64) - end.astype(I64)) // step.astype(I64)), 0))


class LockstepBuilder(LaneBuilder):
    def __init__(self, soc: Soc, memory: UndoableMemory, slots: int, debug: bool, largest_block: int) -> None:
        super().__init__(soc, memory, slots, debug)
        self.spreads_loops = True
        self.most_lanes = max(self.running.most_elements // largest_block, 1)
        self._program_ids: list[Any] = []
        self._while_rounds = 0

    # Control

    def programs(self, programs: range) -> Iterator[AbstractContextManager[None]]:
        """The kernel is called once in each of these."""
        self.running.lanes, self._while_rounds, self._recorded_runs = Lanes(1), 0, 0
        for group, members in self._groups_of(np.zeros(len(programs), I64), NeedsOrder):
            indices = np.unravel_index(members + programs.start, self.grid_dim, order="F")
            self._program_ids = [self._known(held(index, tl.int32), tl.int32) for index in indices]
            yield group

    def create_get_program_id(self, axis: int) -> Any:
        return self._program_ids[axis]

    def counters(self, bounds: Sequence[Any], dtype: Any) -> Iterator[Any]:
        start, _, step = bounds
        for index in range(self.compute(_trips, tl.int64, *bounds).data.item()):
            yield self.compute(lambda x, y, index=index: x.astype(I64) + index * y.astype(I64), dtype, start, step)

    def free_rounds(self, bounds: Sequence[Any], dtype: Any) -> Iterator[tuple[AbstractContextManager[None], Any]]:
        start, end, step = (np.broadcast_to(self._all_of(x)[:, 0], self.running.lanes.count) for x in bounds)
        trips = _trips(start, end, step)
        has_room = trips[0] > 1 and 2 * len(trips) <= self.most_lanes
        if not (self.spreads_loops and (has_room or (trips != trips[0]).any())):
            yield from super().free_rounds(bounds, dtype)
            return
        ends = np.cumsum(trips)
        for first in range(0, ends[-1], self.most_lanes):
            rounds = np.arange(first, min(first + self.most_lanes, ends[-1]))
            owners = np.searchsorted(ends, rounds, "right")
            counts = start.astype(I64)[owners] + (rounds - (ends - trips)[owners]) * step.astype(I64)[owners]
            for group, members in self._groups_of(owners, DependentRounds):
                yield group, self._known(held(counts[members], dtype), dtype)

    def _groups_of(
        self, owners: Array, if_dependent: type[NeedsOrder]
    ) -> Iterator[tuple[AbstractContextManager[None], Array]]:
        """Opens new lanes within the running ones. Yields each group of them, to be run in the context given."""
        outer, waiting = self.running.lanes, [np.arange(len(owners))]
        accesses: list[Runs] = []

        @contextlib.contextmanager
        def attempt(members: Array, lanes: Lanes) -> Iterator[None]:
            undo = self.memory.checkpoint()
            try:
                yield
            except Diverged as diverged:
                undo()
                waiting.extend(members[diverged.labels == label] for label in np.unique(diverged.labels))
            else:
                accesses.extend(_renumbered(lanes.accesses, members))
            finally:
                self.running.lanes = outer

        while waiting:
            members = waiting.pop()
            self.running.lanes = Lanes(len(members), outer, owners[members])
            yield attempt(members, self.running.lanes), members
        if len(owners) > 1 and not are_independent(accesses):
            raise if_dependent
        if outer.outer is not None:
            outer.accesses.extend(_renumbered(accesses, owners))

    def may_go_on(self) -> bool:
        self._while_rounds += 1
        if self._while_rounds > _MOST_WHILE_ROUNDS:
            raise NeedsOrder
        return True


def _renumbered(accesses: Sequence[Runs], new: Array) -> list[Runs]:
    shared = new[0] if (new == new[0]).all() else EVERY_LANE
    table = np.append(new, shared)  # EVERY_LANE indexes the last entry
    return [runs._replace(lanes=table[runs.lanes]) for runs in accesses]
