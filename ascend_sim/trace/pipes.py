"""The instructions of Ascend C launches, on their cores' pipes."""

from collections.abc import Sequence
from typing import NamedTuple

#: A trace keeps the instructions of this many launches of each kernel, and this many instructions in all.
MOST_LAUNCHES, MOST_INSTRUCTIONS = 3, 200_000


class Instruction(NamedTuple):
    track: str  #: its core and pipe
    name: str
    location: str
    start_ns: float  #: from the start of its launch
    end_ns: float
    nbytes: int


class PipeTimeline(NamedTuple):
    kernel: str
    start_ns: int
    remark: str  #: the busiest pipe, and what is left out
    instructions: Sequence[Instruction]  #: track after track


def room_for(kernel: str, kept: Sequence[PipeTimeline]) -> int:
    """How many instructions another launch of this kernel may add."""
    if sum(each.kernel == kernel for each in kept) >= MOST_LAUNCHES:
        return 0
    return MOST_INSTRUCTIONS - sum(len(each.instructions) for each in kept)
