"""Runs a kernel that has no descriptors.

Only running it shows what it touches and how long it takes. So the host waits until the stream has computed its inputs,
and runs it then. That wait orders nothing for the program, and the kernel's writes appear when its task ends.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ascend_sim.backends.simulator.accesses import byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.kernels import Engines, cost_fields
from ascend_sim.backends.simulator.regions import ByteSet
from ascend_sim.backends.simulator.sanitizer import Footprint, Sanitizer, block_of
from ascend_sim.backends.simulator.scheduler import QueuedTask, SimulatedStream
from ascend_sim.core.errors import NotModelledError
from ascend_sim.runtime.device_code import Contents, RunCode, Touched
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import Allocation, Pointer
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
        self._wait_for_inputs(call.name, stream)
        run = command.run(self._contents)
        for kind, location, message, fix, is_fatal in run.problems:
            self._reporter.report(
                kind, call, message, fix, kernel=call.name, late=True, always_error=is_fatal, location=location
            )
        self._check(command, run.touched, stream)
        writes = [(block_of(each.allocation), each) for each in run.touched if each.values is not None]

        def store(_: QueuedTask) -> None:
            for block, written in writes:
                block.run(written.start, written.nbytes, True)[:] = written.values

        def finish(task: QueuedTask) -> None:
            fields = task.times | cost_fields(run.estimate) | {"engine": run.engine, "hint": run.hint}
            self._tracer.task(call=call.id, kind="kernel", name=call.name, type=call.name, **fields)
            self._effects.due.append((store, task))

        return [QueuedTask(self._engines.demand_of(run.engine, run.estimate), finish, (None,), 0)]

    def _wait_for_inputs(self, name: str, stream: SimulatedStream) -> None:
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
        written = np.array([[0, block.nbytes]]) if self._options.sanitize is False else block.written.as_rows()
        return Contents(block.run(0, block.nbytes), written)

    def _check(self, command: RunCode, touched: Sequence[Touched], stream: SimulatedStream) -> None:
        pieces: Counter[Allocation] = Counter()
        footprint = Footprint(command.call, stream.id, accesses := [], pointers := [], [])
        for allocation, start, nbytes, values, is_defined in touched:
            pieces[allocation] += 1
            if pieces[allocation] <= _MOST_PIECES:
                access = byte_run(len(pointers), nbytes, "global memory", writes=values is not None)
                access.is_upper_bound = not is_defined  # so it is not marked as written
                accesses.append(access)
                pointers.append(Pointer(allocation, start, nbytes))
                footprint.blocks.append(block_of(allocation))
        command.pointers = [Pointer(allocation, 0, allocation.nbytes) for allocation in pieces]
        self._sanitizer.on_stream(footprint, stream.order, stream.issued + 1)
        for allocation, count in pieces.items():
            if count > _MOST_PIECES:
                own = (each for each in touched if each.allocation is allocation and each.values is not None)
                rows = [(each.start, each.start + each.nbytes) for each in own if each.is_defined]
                starts, ends = np.array(rows, np.int64).reshape(-1, 2).T
                block_of(allocation).written.mark_bytes(ByteSet().union(starts, ends))
