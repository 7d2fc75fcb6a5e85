"""Schedules a launch's instructions on their pipes."""

from typing import NamedTuple

import numpy as np

from ascend_sim.core.dtypes import Array
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.ascendc.costs import FITTED, Costs, GlobalUse, durations_ns, latencies_ns
from ascend_sim.frontends.ascendc.protocol import PIPES

_SCALAR, _MEETING = PIPES.index("S"), PIPES.index("ALL")


class PipeSchedule(NamedTuple):
    """Times are in nanoseconds from the start of the task, one for each record."""

    records: Array
    start_ns: Array
    end_ns: Array
    duration_ns: float

    def busy_shares(self) -> dict[str, float]:
        """The share of the task in which each pipe works, on the core where it works most. The busiest is first."""
        lanes = self.records["core"].astype(np.int64) * len(PIPES) + self.records["pipe"]
        cores = int(self.records["core"].max()) + 1
        busy = np.bincount(lanes, self.end_ns - self.start_ns, cores * len(PIPES)).reshape(cores, -1).max(axis=0)
        return {PIPES[pipe]: busy[pipe] / self.duration_ns for pipe in np.argsort(-busy, kind="stable") if busy[pipe]}

    def global_bytes(self) -> int:
        moves = np.isin(self.records["pipe"], [PIPES.index(pipe) for pipe in ("MTE2", "MTE3", "FIX")])
        return int(self.records["bytes"][moves].sum())


def schedule(records: Array, traffic: GlobalUse, blocks: int, soc: Soc, costs: Costs = FITTED) -> PipeSchedule:
    """An instruction starts when it is issued, and all that it must follow has ended. `blocks` run at once."""
    durations = durations_ns(records, traffic, soc, costs)
    later, earlier, issued = _dependencies(records)
    pipes = records["pipe"]
    delays = latencies_ns(soc, costs)[pipes[earlier]] * (pipes[earlier] != pipes[later])
    delays += issued * costs.issue * 1000 / soc.freq_mhz
    start_ns = costs.start_ns + costs.start_ns_a_block * blocks
    end_ns = start_ns + _longest_paths(durations, later, earlier, delays + durations[later])
    duration_ns = max(end_ns.max(), start_ns + traffic.memory_ns(soc, costs))
    return PipeSchedule(records, end_ns - durations, end_ns, float(duration_ns))


def _dependencies(records: Array) -> tuple[Array, Array, Array]:
    """Pairs of records, in the order of the later one, and how many instructions must be issued between them.

    Those that the pipe's previous record has too are left out.
    """
    after, pipes = records["after"], records["pipe"]
    previous = after[np.arange(len(records)), pipes]
    is_new = (after != after[previous]) & (after != 0)
    is_instruction = pipes != _MEETING
    is_new[is_instruction, _SCALAR] = True
    is_new[0] = False
    later, pipe = np.nonzero(is_new)
    earlier = after[later, pipe]
    numbers = _numbers_in_core(records["core"])
    return later, earlier, (numbers[later] - numbers[earlier]) * ((pipe == _SCALAR) & is_instruction[later])


def _numbers_in_core(cores: Array) -> Array:
    order = np.argsort(cores, kind="stable")
    numbers = np.empty(len(cores), np.int64)
    numbers[order] = np.arange(len(cores)) - np.searchsorted(cores[order], cores[order])
    return numbers


def _longest_paths(durations: Array, later: Array, earlier: Array, lengths: Array) -> Array:
    """Records follow only earlier ones, so one pass is enough."""
    ends = durations.tolist()
    for record, awaited, length in zip(later.tolist(), earlier.tolist(), lengths.tolist(), strict=True):
        end = ends[awaited] + length
        if end > ends[record]:
            ends[record] = end
    return np.array(ends)
