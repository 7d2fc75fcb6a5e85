"""Checks a launch and makes its tasks, which compute when they have ended."""

import logging
from typing import Any

from ascend_sim.backends.simulator.device_code import CodeLaunches
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.host import SimulatedHost
from ascend_sim.backends.simulator.kernels import (
    NO_POINTER,
    Engines,
    LaunchedKernel,
    QueuedLaunch,
    ReadyProgram,
    cost_fields,
)
from ascend_sim.backends.simulator.routine import pass_routine
from ascend_sim.backends.simulator.runner import KernelRunner, fault, writes_over_an_input
from ascend_sim.backends.simulator.sanitizer import Footprint, Sanitizer
from ascend_sim.backends.simulator.scheduler import QueuedTask, SimulatedStream
from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.planning.operands import place_of
from ascend_sim.planning.program import Program
from ascend_sim.planning.steps import Step
from ascend_sim.runtime.commands import Launch
from ascend_sim.runtime.records import HostCall, Pointer
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.tracer import Tracer


class Launches:
    def __init__(
        self,
        engines: Engines,
        host: SimulatedHost,
        sanitizer: Sanitizer,
        effects: Effects,
        reporter: Reporter,
        tracer: Tracer,
        values: bool,
        code: CodeLaunches,
    ) -> None:
        self._engines = engines
        self._host = host
        self._sanitizer = sanitizer
        self._effects = effects
        self._reporter = reporter
        self._tracer = tracer
        self._values = values
        self._code = code
        self._runner = KernelRunner(engines.costs.soc, reporter, self._gives_way)
        #: The effect of a kernel whose launch sets no shapes.
        self.compute = self._runner.run

    def admit(self, command: Launch, stream: SimulatedStream, ticket: int) -> QueuedLaunch:
        """Shows it to the sanitizer, which may raise."""
        program, workspace = command.program, command.workspace
        ready: ReadyProgram = program.prepared or self._prepare(command.call, program)
        needed, is_routine = program.workspace_needed, ready.is_routine
        accesses, pointers = ready.accesses, [*command.tensors, NO_POINTER]
        if needed:
            if workspace is None or workspace.room < needed:
                is_routine = False
            elif workspace.allocation.kind != "workspace":  # the program's own, and not the pool's
                accesses, pointers[-1], needed = ready.accesses_with_workspace, workspace, 0
            elif workspace.allocation.former and self._sanitizer.ordering.has_several_streams:
                is_routine = False
        blocks: Any = is_routine and pass_routine(
            self._sanitizer, command.call, accesses, pointers, stream.order, ticket
        )
        if not blocks:
            return self._admit_with_care(command, ready, stream, ticket)
        if needed:
            blocks[-1] = stream.scratch
        blocks = blocks if self._values else None
        return QueuedLaunch(command.call, stream, ticket, ready.steps, pointers, blocks, needed, None)

    def _admit_with_care(
        self, command: Launch, ready: ReadyProgram, stream: SimulatedStream, ticket: int
    ) -> QueuedLaunch:
        call, program, workspace = command.call, command.program, command.workspace
        if program.shaped and not (self._values or command.shapes):
            names = " and ".join(program.tensors[slot].name for slot in program.shaped)
            raise NotModelledError(
                f"{call.name}: the shape of {names} depends on the inputs' values, and this device is timing-only "
                "(values=False), so it has none"
            )
        if ready.has_code and self._values:
            self._code.wait_for_inputs(call.name, stream)
        needed = program.workspace_needed
        pooled = workspace is not None and workspace[0].kind == "workspace"
        in_own_workspace = needed > 0 and not pooled and self._is_workspace_usable(call, program, workspace)
        accesses = ready.accesses_with_workspace if in_own_workspace else ready.accesses
        pointers = [*command.tensors, workspace if workspace and in_own_workspace else NO_POINTER]
        footprint = self._sanitizer.locate(call, accesses, pointers, stream.id)
        scratch, faults = 0 if in_own_workspace else needed, footprint is None
        launch = QueuedLaunch(call, stream, ticket, ready.steps, pointers, None, scratch, command.shapes, faults)
        if footprint is not None:
            if in_own_workspace:
                self._sanitizer.check_own_workspace(footprint)
            elif needed and workspace is not None and workspace[0].former and not call.replayed:
                self._check_reused_workspace(command, ready, workspace, stream)
            self._sanitizer.on_stream(footprint, stream.order, ticket)
            if self._values:
                launch.blocks = footprint.blocks if in_own_workspace else [*footprint.blocks[:-1], stream.scratch]
                if ready.has_code:
                    launch.steps = self._code.run_steps(launch, ready.steps, self._runner)
            elif program.shaped:
                for planned in program.steps:
                    _mark_leading_elements(launch, planned, footprint.blocks)
        return launch

    def tasks(self, launch: QueuedLaunch, is_inner: bool = False) -> list[QueuedTask]:
        if is_inner and not launch.faults:
            return [QueuedTask(None, self._make_due, (launch, step), 0) for step in launch.steps]
        each_ns = self._host.costs.launch_ns
        tasks, host_ns = [], self._host.phase_2_ns + each_ns
        finish = self._kernel_faulted if launch.faults else self._kernel_ended
        for step in launch.steps:
            tasks.append(QueuedTask(step.demand, finish, (launch, step), host_ns))
            host_ns, finish = each_ns, self._kernel_ended
        return tasks

    def _check_reused_workspace(
        self, command: Launch, ready: ReadyProgram, workspace: Pointer, stream: SimulatedStream
    ) -> None:
        """A pooled workspace has no block of its own, but on a card it has the bytes of dropped tensors."""
        pointers = [*command.tensors, workspace]
        use = Footprint(command.call, stream.id, ready.accesses_with_workspace[-1:], pointers, [None] * len(pointers))
        self._sanitizer.on_stream(use, stream.order, stream.issued + 1)

    def _prepare(self, call: HostCall, program: Program) -> ReadyProgram:
        if program.not_modelled and self._values:
            raise NotModelledError(
                f"{call.name} accepts this call, but ascend-sim cannot compute {program.not_modelled}"
            )
        ready = program.prepared = self._engines.prepare(program, self._values)
        if program.missing_kernel:
            logging.getLogger("ascend_sim").warning("%s would fail on a card: %s", call.name, program.missing_kernel)
        return ready

    def _is_workspace_usable(self, call: HostCall, program: Program, workspace: Pointer | None) -> bool:
        """If not, and that is no error, the kernels get spare memory: on a card the overrun goes unnoticed."""
        needed, reported = program.workspace_needed, program.workspace_size
        if workspace is not None and workspace.room >= needed:
            return True
        if needed > reported:
            self._reporter.report(
                "workspace",
                call,
                f"{call.name} reports a workspace of {reported} bytes but uses {needed}, as the vendor's does; "
                "what a card does then is unknown",
                f"give it a contiguous output of its own, or a workspace of {needed} bytes",
                at_most_warn=True,
            )
            return False
        given = "none" if workspace is None else f"only {workspace.room}"
        message = f"{call.name} needs a workspace of {needed} bytes, and got {given}"
        self._reporter.report(
            "workspace", call, message, "pass npu.malloc(plan.workspace_size)", kernel=program.steps[0].type
        )
        if workspace is None:
            raise AclError(Status.PARAM_NULLPTR, f"the workspace is null; it needs {needed} bytes", operator=call.name)
        return False

    def _kernel_ended(self, task: QueuedTask) -> None:
        launch, ready = task.payload
        if self._tracer.recorders:
            self._tracer.step(launch.call, ready.step, **task.times, **cost_fields(ready.estimate))
            if ready.pipes is not None:
                self._tracer.pipes(ready.step.type, task.start_ns, ready.pipes)
        self._make_due(task)

    def _make_due(self, task: QueuedTask) -> None:
        launch = task.payload[0]
        if launch.blocks is not None:
            compute = self.compute if launch.shapes is None else self._compute_shaped
            self._effects.due.append((compute, task.payload, launch.stream, launch.ticket, task.end_ns))

    def _kernel_faulted(self, task: QueuedTask) -> None:
        launch = task.payload[0]
        self._effects.due.append((self._fail, task.payload, launch.stream, launch.ticket, task.end_ns))
        self._kernel_ended(task)

    def _fail(self, kernel: LaunchedKernel) -> None:
        launch, ready = kernel
        launch.stream.fault = fault(ready.step.engine, ready.step.soc)

    def _compute_shaped(self, kernel: LaunchedKernel) -> None:
        launch, ready = kernel
        if launch.blocks is not None:
            self.compute(kernel)
            _mark_leading_elements(launch, ready.step, launch.blocks)

    def _gives_way(self) -> bool:
        """Whether the running kernel can be dropped for a signal, and give the same result when it starts again."""
        running = self._effects.running
        if running is None or running is self._effects.restarted:
            return False
        launch, ready = running[1]
        return not writes_over_an_input(launch, ready.step)


def _mark_leading_elements(launch: QueuedLaunch, step: Step, blocks: list[Any] | None) -> None:
    """What a kernel that sets shapes has written is known only once it has run."""
    for out in step.outputs if step.kernel.sets_shapes else ():
        place = place_of(out)
        if place.slot is not None and launch.shapes is not None:
            written = out.view(launch.shapes.setdefault(place.slot, out.shape))
            if written.size and blocks:
                blocks[place.slot].written.mark(Layout(written, place.start), launch.pointers[place.slot].start)
