"""A kernel whose accesses and duration are known only once it has run, such as one written in Ascend C."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

from ascend_sim.core.dtypes import Array
from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.planning.kernel import Kernel, stand_in
from ascend_sim.runtime.records import Allocation, HostCall, Pointer
from ascend_sim.timing import Estimate
from ascend_sim.trace.pipes import Instruction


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


class PipeUse(Protocol):
    """Only a trace asks for it."""

    def summary(self) -> str: ...

    def instructions(self, room: int) -> tuple[list[Instruction], str]:
        """At most `room` of them, and a remark if some are left out."""


class CodeRun(NamedTuple):
    touched: Sequence[Touched]
    problems: Sequence[Problem]
    engine: Engine
    estimate: Estimate
    pipes: PipeUse


@dataclass(slots=True)
class RunCode:
    """The command. The back end adds the allocations that the kernel touches to `pointers`."""

    call: HostCall
    run: Callable[[Callable[[Allocation], Contents]], CodeRun]
    pointers: list[Pointer] = field(default_factory=list)


#: A step's operand: in the caller's memory, or else an array that only this launch knows.
Placed: TypeAlias = Pointer | Array
RunStep: TypeAlias = Callable[[Soc, Sequence[Placed], Callable[[Allocation], Contents]], CodeRun]


@dataclass(frozen=True, eq=False, kw_only=True)
class CodeKernel(Kernel):
    """Such a kernel as a step of a program. `run` gets its outputs, then its inputs."""

    run: RunStep


def code_kernel(name: str, run: RunStep, inputs: int) -> CodeKernel:
    def compute(*_: object) -> None:
        raise NotModelledError(f"kernel {name} has no arithmetic apart from its code")

    fidelity = stand_in("its own Ascend C code, with the host's elementary functions")
    return CodeKernel(name, compute=compute, run=run, copies=range(inputs), fidelity=fidelity)
