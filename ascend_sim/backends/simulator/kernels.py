"""Turns a program into timed tasks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ascend_sim.backends.simulator.accesses import Access, accesses_of, byte_run
from ascend_sim.backends.simulator.audits import Audit, audit_of
from ascend_sim.backends.simulator.scheduler import EngineDemand, QueuedTask, SimulatedStream, Unit
from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.core.descriptors import Shape
from ascend_sim.core.soc import Engine, Soc
from ascend_sim.planning.operands import Operand, place_of
from ascend_sim.planning.program import Program
from ascend_sim.planning.steps import Step
from ascend_sim.runtime.cards import card_behind
from ascend_sim.runtime.device_code import CodeKernel, PipeUse
from ascend_sim.runtime.records import HostCall, Pointer
from ascend_sim.timing import CostModel, Estimate
from ascend_sim.timing.host import PAGEABLE_GBPS
from ascend_sim.timing.work import Work

#: The workspace follows the call's tensors in its lists of pointers and blocks.
WORKSPACE_SLOT = -1
NO_POINTER: Any = (None, 0, 0)


@dataclass(slots=True)
class ReadyStep:
    step: Step
    compute: Callable[..., None]  #: the step's, with its attributes
    estimate: Estimate
    demand: EngineDemand
    #: For each operand: its slot, its layout or else its constant value, and whether it is overwritten. They are in
    #: reverse, so that an unwritten input is poisoned before an output over the same bytes claims to overwrite them.
    operands: list[tuple[int, Layout | None, Any]]
    audit: Audit | None
    #: Whether its paged tensors can be left untouched, but for the items that it reaches.
    spares_paged: bool
    pipes: PipeUse | None = None  #: of Ascend C code that has run


@dataclass(slots=True)
class ReadyProgram:
    steps: list[ReadyStep]
    accesses: list[Access]
    accesses_with_workspace: list[Access]
    has_code: bool
    #: Its accesses are known before it runs.
    is_routine: bool


@dataclass(slots=True)
class QueuedLaunch:
    call: HostCall
    stream: SimulatedStream
    ticket: int
    steps: Sequence[ReadyStep]
    pointers: Sequence[Pointer]
    blocks: list[Any] | None  #: None once nothing more is to be computed
    workspace_needed: int  #: of the stream's scratch
    shapes: dict[int, Shape] | None  #: the command's
    faults: bool = False  #: its first kernel touches memory that it must not
    begun_ns: int = 0  #: while it lags, the time at which the host began to launch its kernels


LaunchedKernel = tuple[QueuedLaunch, ReadyStep]


class Engines:
    """A SoC's engines, and what kernels and copies demand of them."""

    def __init__(self, soc: Soc, costs: CostModel, fabric: str | None = None) -> None:
        self.costs = costs
        self._soc, self._fabric = soc, fabric
        self._links: dict[tuple[int, int], Unit] = {}
        self._bus: list[QueuedTask] = []
        self._cube = cube = Unit(soc.cube_cores)
        self._vector = vector = Unit(soc.vector_cores) if soc.arch.has("split_cores") else cube
        self._copiers = {direction: Unit(1) for direction in ("h2d", "d2h", "d2d")}
        self._units = {
            Engine.AI_CORE: cube,
            Engine.MIX_AIC: cube,
            Engine.AI_VECTOR_CORE: vector,
            Engine.MIX_AIV: vector,
            Engine.AI_CPU: Unit(soc.ai_cpu_cores),
            Engine.DSA_SQE: Unit(1),
            Engine.MEMCPY: self._copiers["d2d"],
        }

    def copy(self, nbytes: int, direction: Any, *, pageable: bool = False) -> tuple[Estimate, EngineDemand]:
        estimate = self.costs.copy(nbytes, direction)
        if direction not in ("h2d", "d2h"):
            return estimate, self._demand(self._copiers["d2d"], estimate)
        if pageable:
            duration_ns = self.costs.copy(0, direction).duration_ns + math.ceil(nbytes / PAGEABLE_GBPS)
            share = estimate.memory_share * estimate.duration_ns / duration_ns
            estimate = replace(estimate, duration_ns=duration_ns, memory_share=share)
        return estimate, EngineDemand(
            {self._copiers[direction]: 1}, estimate.duration_ns, estimate.memory_share, self._bus
        )

    def peer_copy(self, nbytes: int, source: int, target: int) -> tuple[Estimate, EngineDemand]:
        """This device's copies from one card to another take turns."""
        from ascend_sim.timing.links import fabric_of

        estimate = fabric_of(self._soc, self._fabric).copy(nbytes, card_behind(source), card_behind(target))
        return estimate, self._demand(self._links.setdefault((source, target), Unit(1)), estimate)

    def kernel(self, work: Work) -> tuple[Estimate, EngineDemand]:
        estimate = self.costs.estimate(work)
        return estimate, self._demand(self._units[work.engine or self._soc.vector_engine], estimate)

    def prepare(self, program: Program, values: bool) -> ReadyProgram:
        accesses = accesses_of(program)
        has_code = any(isinstance(step.kernel, CodeKernel) for step in program.steps)
        for access in accesses if has_code and values else ():
            access.is_upper_bound = access.writes  # only running it shows which bytes it writes
        workspace = byte_run(WORKSPACE_SLOT, program.workspace_needed, "its workspace", writes=True, is_workspace=True)
        return ReadyProgram(
            [self._prepare_step(step, audit_of(step, program.steps)) for step in program.steps],
            accesses,
            [*accesses, workspace],
            has_code,
            not (has_code or program.shaped),
        )

    def _prepare_step(self, step: Step, audit: Audit | None) -> ReadyStep:
        if step.engine is Engine.MEMCPY:
            estimate = self.costs.copy(step.outputs[0].nbytes, "d2d")
        else:
            estimate = self.costs.estimate(step.work)
        read = {place_of(x).slot for at, x in enumerate(step.inputs) if x is not None and at not in step.kernel.ignores}
        writes_all = audit is None and not (step.kernel.writes_part_of or step.kernel.sets_shapes)
        operands = [_locate(x, overwritten=writes_all and place_of(x).slot not in read) for x in step.outputs]
        # An ignored input is given as an array of its shape that touches no memory.
        operands += [
            (0, None, np.broadcast_to(np.zeros((), x.dtype), x.shape))
            if x is not None and position in step.kernel.ignores
            else _locate(x, overwritten=False)
            for position, x in enumerate(step.inputs)
        ]
        demand = self._demand(self._units[Engine(step.engine)], estimate)
        compute = functools.partial(step.compute, **step.attributes) if step.attributes else step.compute
        spares_paged = bool(step.kernel.paged) and (audit is None or audit.spares_paged)
        return ReadyStep(step, compute, estimate, demand, operands[::-1], audit, spares_paged)

    def demand_of(self, engine: Engine, estimate: Estimate) -> EngineDemand:
        return self._demand(self._units[engine], estimate)

    def _demand(self, unit: Unit, estimate: Estimate) -> EngineDemand:
        cores = {unit: estimate.cores}
        if estimate.cube_cores and estimate.vector_cores:
            cores = {self._cube: estimate.cube_cores, self._vector: estimate.vector_cores}
        return EngineDemand(cores, estimate.duration_ns, estimate.memory_share, self._bus, estimate.trust)


def cost_fields(estimate: Estimate) -> dict[str, Any]:
    """For the trace."""
    return {
        "cores": estimate.cores,
        "nbytes": estimate.bytes_moved,
        "flops": estimate.flops,
        "bound": estimate.bound,
        "trust": estimate.trust,
    }


def _locate(operand: Operand | None, *, overwritten: bool) -> tuple[int, Layout | None, Any]:
    if operand is None:
        return 0, None, None
    place = place_of(operand)
    if operand.size <= 0:
        return 0, None, np.empty([max(size, 0) for size in operand.shape], operand.dtype)
    layout = Layout(operand, place.start)
    if place.constant is not None:
        return 0, None, np.ndarray(layout.shape, layout.dtype, place.constant, layout.offset, layout.strides)
    return WORKSPACE_SLOT if place.slot is None else place.slot, layout, overwritten
