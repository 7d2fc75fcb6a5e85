"""What tasks that have ended do to memory. It is done in their order, but apart from the scheduler's bookkeeping.

Only this part of a simulation can take long, so this is where Ctrl-C gets in. The next call goes on from there.
"""

import sys
from collections import deque
from collections.abc import Callable, Container
from typing import Any

from ascend_sim.backends.simulator.scheduler import QueuedTask, SimulatedStream
from ascend_sim.runtime import interrupts
from ascend_sim.runtime.system import System

#: A function and its argument, then the stream, the ticket and the end of the task that it comes from.
Effect = tuple[Callable[[Any], None], Any, SimulatedStream, int, int]


class Effects:
    def __init__(self, system: System) -> None:
        self._system = system
        self.due: deque[Effect] = deque()
        self.running: Effect | None = None
        #: One that gave way to a signal whose handler did not raise. It gives way only once, or it might never end.
        self.restarted: Effect | None = None
        self._was_interrupted = False

    def now_ns(self) -> int:
        """The time of a finding."""
        return self._system.now_ns if self.running is None else self.running[-1]

    def add(self, function: Callable[[QueuedTask], None], task: QueuedTask) -> None:
        """For a task that has just ended."""
        self.due.append((function, task, task.stream, task.ticket, task.end_ns))

    def apply(self) -> None:
        """A signal's handler may raise here, so the caller's books must be in order."""
        self._system.catch_up()
        self.apply_due()
        self._system.catch_up()  # a signal's handler or a callback may have launched something

    def apply_due(self) -> None:
        """As `apply`, but a stream that lags stays behind."""
        due = self.due
        while due:
            if interrupts.put_off:
                self._run_handlers()
                if not due:  # a handler used the device
                    break
            function, argument, stream, ticket, _ = self.running = due[0]
            try:
                if stream.watch is None:
                    function(argument)
                else:
                    stream.watch.run(function, argument, stream, ticket)
                due.popleft()
            except interrupts.KernelAbandoned:
                self.restarted = self.running
            finally:
                self.running = None
        self._was_interrupted, self.restarted = False, None

    def _run_handlers(self) -> None:
        try:
            interrupts.deliver()
        except BaseException:
            self._was_interrupted, self.restarted = True, None
            raise

    def apply_unless_leaving(self) -> None:
        """A program that was told to stop must not first compute all that it had queued."""
        if not (self._was_interrupted or isinstance(sys.exception(), KeyboardInterrupt)):
            self.apply()

    def discard(self, streams: Container[object]) -> None:
        kept = [entry for entry in self.due if entry[2] not in streams]
        self.due.clear()
        self.due.extend(kept)
