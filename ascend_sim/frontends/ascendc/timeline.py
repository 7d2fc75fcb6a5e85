"""Schedules a launch's instructions on their pipes. The costs are assumptions, not fitted to a card."""

from typing import NamedTuple

import numpy as np

from ascend_sim.core.dtypes import Array
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.ascendc.protocol import PIPES


class PipeCost(NamedTuple):
    start_cycles: float
    cycles_a_piece: float  #: a repeat, a row of a copy, or a scalar access
    bytes_a_cycle: float


_COSTS = {
    "S": PipeCost(0, 10, np.inf),
    "V": PipeCost(15, 1, np.inf),
    "M": PipeCost(20, 1, np.inf),
    "MTE1": PipeCost(20, 0, 256),
    "MTE2": PipeCost(200, 2, 64),
    "MTE3": PipeCost(200, 2, 64),
    "FIX": PipeCost(200, 2, 128),
    "ALL": PipeCost(0, 0, np.inf),
}
_COST_TABLE = np.array([_COSTS[pipe] for pipe in PIPES])


class PipeSchedule(NamedTuple):
    """Times are in nanoseconds from the start of the first instruction, one for each record."""

    records: Array
    start_ns: Array
    end_ns: Array

    def busiest_pipe(self) -> str:
        return PIPES[int(np.bincount(self.records["pipe"], self.end_ns - self.start_ns).argmax())]

    def global_bytes(self) -> int:
        moves = np.isin(self.records["pipe"], [PIPES.index(pipe) for pipe in ("MTE2", "MTE3", "FIX")])
        return int(self.records["bytes"][moves].sum())


def schedule(records: Array, soc: Soc) -> PipeSchedule:
    """An instruction starts when all that it must follow has ended. Records follow only earlier ones."""
    start, each, rate = _COST_TABLE[records["pipe"]].T
    durations = (start + each * records["pieces"] + records["bytes"] / rate) * 1000 / soc.freq_mhz
    ends, lasts = durations.tolist(), durations.tolist()
    for later, earlier in zip(*_dependencies(records), strict=True):
        end = ends[earlier] + lasts[later]
        if end > ends[later]:
            ends[later] = end
    end_ns = np.array(ends)
    return PipeSchedule(records, end_ns - durations, end_ns)


def _dependencies(records: Array) -> tuple[list[int], list[int]]:
    """Pairs of records, in the order of the later one, without those that its pipe's previous record has too."""
    after = records["after"]
    previous = after[np.arange(len(records)), records["pipe"]]
    later, pipe = np.nonzero((after != after[previous]) & (after != 0))
    return later.tolist(), after[later, pipe].tolist()
