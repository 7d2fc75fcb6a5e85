"""A kernel whose accesses and duration are known only once it has run, such as one written in Ascend C."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascend_sim.core.dtypes import Array
from ascend_sim.core.soc import Engine
from ascend_sim.runtime.records import Allocation, HostCall, Pointer
from ascend_sim.timing import Estimate


class Contents(NamedTuple):
    """An allocation, as the kernel finds it. The kernel must not change `values`."""

    values: Array
    written: Array  #: rows of start and end, for the bytes that have been written


class Touched(NamedTuple):
    """Bytes of an allocation that the kernel has read or written."""

    allocation: Allocation
    start: int
    nbytes: int
    values: Array | None  #: None if they were only read
    is_defined: bool = True


class Problem(NamedTuple):
    kind: str
    location: str | None
    message: str
    fix: str
    is_fatal: bool  #: it stopped the kernel, so no setting makes it less than an error


class CodeRun(NamedTuple):
    touched: Sequence[Touched]
    problems: Sequence[Problem]
    engine: Engine
    estimate: Estimate
    hint: str | None = None


@dataclass(slots=True)
class RunCode:
    """The command. The back end adds the allocations that the kernel touches to `pointers`."""

    call: HostCall
    run: Callable[[Callable[[Allocation], Contents]], CodeRun]
    pointers: list[Pointer] = field(default_factory=list)
