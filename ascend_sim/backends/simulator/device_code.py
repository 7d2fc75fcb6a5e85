"""Runs a kernel that has no descriptors.

Only running it shows what it touches and how long it takes. So the host waits until the stream has computed its inputs,
and runs it then. That wait orders nothing for the program, and the kernel's writes appear when its task ends.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_sim.backends.simulator.accesses import Access, byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.kernels import WORKSPACE_SLOT, Engines, QueuedLaunch, ReadyStep, cost_fields
from ascend_sim.backends.simulator.regions import ByteSet
from ascend_sim.backends.simulator.runner import KernelRunner, fault_status
from ascend_sim.backends.simulator.sanitizer import Footprint, Sanitizer, block_of
from ascend_sim.backends.simulator.scheduler import QueuedTask, SimulatedStream
from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.core.dtypes import Array
from ascend_sim.core.errors import AclError, NotModelledError
from ascend_sim.runtime.device_code import CodeKernel, CodeRun, Contents, Placed, RunCode, Touched
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import Allocation, HostCall, Pointer
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.system import System
from ascend_sim.runtime.tracer import Tracer

#: Of the separate pieces that a kernel touches in one allocation, this many are compared with other streams' work.
_MOST_PIECES = 1024


class CodeLaunches:
    def __init__(
        self,
        system: System,
        engines: Engines,
        sanitizer: Sanitizer,
        reporter: Reporter,
        tracer: Tracer,
        options: Options,
    ) -> None:
        self._system = system
        self._effects = system.shared(Effects)
        self._engines = engines
        self._sanitizer = sanitizer
        self._reporter = reporter
        self._tracer = tracer
        self._options = options

    def tasks(self, command: RunCode, stream: SimulatedStream) -> list[QueuedTask]:
        call = command.call
        self.wait_for_inputs(call.name, stream)
        if stream.watch is not None and stream.watch.halt is not None:
            return []
        run = command.run(self._contents)
        trap = self._report(call, call.name, run)
        self._check(command, run.touched, stream)
        writes = [(block_of(each.allocation), each) for each in run.touched if each.values is not None]

        def store(_: QueuedTask) -> None:
            for block, written in writes:
                block.run(written.start, written.nbytes, True)[:] = written.values
            stream.fault = trap or stream.fault

        def finish(task: QueuedTask) -> None:
            fields = task.times | cost_fields(run.estimate) | {"engine": run.engine}
            self._tracer.task(call=call.id, kind="kernel", name=call.name, type=call.name, **fields)
            self._tracer.pipes(call.name, task.start_ns, run.pipes)
            self._effects.add(store, task)

        return [QueuedTask(self._engines.demand_of(run.engine, run.estimate), finish, (None,), 0)]

    def run_steps(self, launch: QueuedLaunch, steps: Sequence[ReadyStep], runner: KernelRunner) -> list[ReadyStep]:
        """Computes a whole program now, and gives its steps with the durations that their code has shown."""
        blocks, timed = launch.blocks or [], []
        if launch.workspace_needed > launch.stream.scratch.nbytes:
            launch.stream.scratch.grow(launch.workspace_needed)
        for ready in steps:
            if isinstance(kernel := ready.step.kernel, CodeKernel):
                operands = [_placed(launch, blocks, *operand) for operand in reversed(ready.operands)]
                run = kernel.run(ready.step.soc, operands, self._contents)
                launch.stream.fault = self._report(launch.call, kernel.type, run) or launch.stream.fault
                _store(run.touched)
                demand = self._engines.demand_of(run.engine, run.estimate)
                step = replace(ready.step, engine=run.engine)
                timed.append(replace(ready, step=step, estimate=run.estimate, demand=demand, pipes=run.pipes))
                continue
            runner.run((launch, ready))
            timed.append(ready)
            for slot, layout, _ in ready.operands[len(ready.step.inputs) :]:
                if layout is not None and slot != WORKSPACE_SLOT:
                    blocks[slot].written.mark(layout, launch.pointers[slot].start)
        launch.blocks = None
        return timed

    def _report(self, call: HostCall, kernel: str, run: CodeRun) -> AclError | None:
        """A trap is no finding, since a card fails too. It is the stream's fault."""
        for kind, location, message, fix, is_fatal in run.problems:
            if kind == "trap":
                return AclError(
                    fault_status(run.engine), f"a kernel queued earlier has failed: {message} at {location}"
                )
            self._reporter.report(
                kind, call, message, fix, kernel=kernel, late=True, always_error=is_fatal, location=location
            )
        return None

    def wait_for_inputs(self, name: str, stream: SimulatedStream) -> None:
        if not self._options.values:
            raise NotModelledError(f"kernel {name} needs values, and this device is timing-only (values=False)")
        self._system.spend(self._engines.costs.host.launch_ns)
        if not self._system.wait(lambda: not stream.tasks):
            raise NotModelledError(
                f"kernel {name} is launched behind a wait for an event that is not yet recorded; record the event first"
            )
        self._effects.apply()

    def _contents(self, allocation: Allocation) -> Contents:
        block = block_of(allocation)
        written = np.array([[0, allocation.nbytes]]) if self._options.sanitize is False else block.written.as_rows()
        return Contents(block.run(0, allocation.nbytes), written)  # a reserved range is longer

    def _check(self, command: RunCode, touched: Sequence[Touched], stream: SimulatedStream) -> None:
        pieces: Counter[Allocation] = Counter()
        accesses: list[Access] = []
        pointers: list[Pointer] = []
        footprint = Footprint(command.call, stream.id, accesses, pointers, [])
        for allocation, start, nbytes, values, is_defined in touched:
            pieces[allocation] += 1
            if pieces[allocation] <= _MOST_PIECES:
                access = byte_run(len(pointers), nbytes, "global memory", writes=values is not None)
                access.is_upper_bound = not is_defined  # so it is not marked as written
                accesses.append(access)
                pointers.append(Pointer(allocation, start, nbytes))
                footprint.blocks.append(block_of(allocation))
        command.pointers = [allocation.whole() for allocation in pieces]
        self._sanitizer.on_stream(footprint, stream.order, stream.issued + 1)
        for allocation, count in pieces.items():
            if count > _MOST_PIECES:
                _mark_written(allocation, touched)


def _mark_written(allocation: Allocation, touched: Sequence[Touched]) -> None:
    own = (each for each in touched if each.allocation is allocation and each.values is not None)
    rows = [(each.start, each.start + each.nbytes) for each in own if each.is_defined]
    starts, ends = np.array(rows, np.int64).reshape(-1, 2).T
    block_of(allocation).written.mark_bytes(ByteSet().union(starts, ends))


def _store(touched: Sequence[Touched]) -> None:
    written = [each for each in touched if each.values is not None]
    for allocation, start, nbytes, values, _ in written:
        block_of(allocation).run(start, nbytes, True)[:] = values
    for allocation in {each.allocation for each in written}:
        _mark_written(allocation, written)


def _placed(launch: QueuedLaunch, blocks: list[Any], slot: int, layout: Layout | None, extra: Any) -> Placed:
    if layout is not None and slot != WORKSPACE_SLOT:
        allocation, start, room = launch.pointers[slot]
        return Pointer(allocation, start + layout.offset, room - layout.offset)
    array: Array = extra if layout is None else blocks[slot].array(layout, launch.pointers[slot][1])
    return array
