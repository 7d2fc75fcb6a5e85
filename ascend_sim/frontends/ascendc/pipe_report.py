"""What a trace shows of a launch's schedule."""

import ctypes
import functools
import os
from dataclasses import dataclass

import numpy as np

from ascend_sim.frontends.ascendc.execution import BlockCores
from ascend_sim.frontends.ascendc.places import place_of_address
from ascend_sim.frontends.ascendc.protocol import PIPES
from ascend_sim.frontends.ascendc.timeline import PipeSchedule
from ascend_sim.trace.pipes import Instruction

_MOST_INSTRUCTIONS, _MOST_CORES = 30_000, 128
_JOBS = {
    "S": "scalar",
    "V": "vector",
    "M": "cube",
    "MTE1": "loads from L1",
    "MTE2": "copies in",
    "MTE3": "copies out",
    "FIX": "the cube's results",
}


@dataclass(frozen=True)
class PipeReport:
    schedule: PipeSchedule
    cores: BlockCores

    def summary(self) -> str:
        shares = list(self.schedule.busy_shares().items())
        if not shares:
            return "no pipe has work"
        (pipe, share), others = shares[0], (f", {pipe} {share:.0%}" for pipe, share in shares[1:])
        return f"the busiest pipe is {pipe} ({_JOBS[pipe]}), at work {share:.0%} of the time{''.join(others)}"

    def instructions(self, room: int) -> tuple[list[Instruction], str]:
        """Those of the first cores that fit, and a remark if some are left out."""
        records = self.schedule.records
        chosen = 1 + np.flatnonzero(records["pipe"][1:] != PIPES.index("ALL"))
        total, room = len(chosen), min(room, _MOST_INSTRUCTIONS)
        cores = records["core"][chosen]
        fitting = np.searchsorted(np.bincount(cores).cumsum(), room, side="right")
        shown = max(min(int(fitting), _MOST_CORES), sum(self.cores))  # at least the start of one block
        chosen = chosen[cores < shown]
        chosen = chosen[np.argsort(self.schedule.start_ns[chosen], kind="stable")[:room]]
        chosen = chosen[np.lexsort((records["pipe"][chosen], records["core"][chosen]))]
        columns = [records[field][chosen].tolist() for field in ("core", "pipe", "name", "file", "line", "bytes")]
        columns += [self.schedule.start_ns[chosen].tolist(), self.schedule.end_ns[chosen].tolist()]
        text, place = functools.cache(_text_at), functools.cache(_place)
        instructions = [
            Instruction(f"{self._name_of(core)} {PIPES[pipe]}", text(name), place(file, line), start, end, nbytes)
            for core, pipe, name, file, line, nbytes, start, end in zip(*columns, strict=True)
        ]
        return instructions, f"; {len(chosen):,} of {total:,} instructions are shown" * (len(chosen) < total)

    def _name_of(self, core: int) -> str:
        block, place = divmod(core, sum(self.cores))
        if place < self.cores.cubes:
            return f"cube core {block}"
        return f"vector core {block * self.cores.vectors + place - self.cores.cubes}"


def _text_at(address: int) -> str:
    return os.fsdecode(ctypes.string_at(address))


def _place(file: int, line: int) -> str:
    return os.path.basename(f"{_text_at(file)}:{line}" if file else place_of_address(line) or "")
