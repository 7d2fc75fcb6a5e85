"""What tasks that have ended do to memory. It is done in their order, but apart from the scheduler's bookkeeping.

Only this part of a simulation can take long, so this is where Ctrl-C gets in. The next call goes on from there.
"""

import sys
from collections import deque
from collections.abc import Callable, Container

from ascend_sim.backends.simulator.scheduler import QueuedTask
from ascend_sim.runtime import interrupts
from ascend_sim.runtime.system import System

Effect = Callable[[QueuedTask], None]


class Effects:
    def __init__(self, system: System) -> None:
        self._system = system
        self.due: deque[tuple[Effect, QueuedTask]] = deque()
        self.running: QueuedTask | None = None
        #: A task that gave way to a signal whose handler did not raise. It gives way only once, or it might never end.
        self.restarted: QueuedTask | None = None
        self._was_interrupted = False

    def now_ns(self) -> int:
        """The time of a finding."""
        return self._system.now_ns if self.running is None else self.running.end_ns

    def apply(self) -> None:
        """A signal's handler may raise here, so the caller's books must be in order."""
        self._system.catch_up()
        due = self.due
        while due:
            if interrupts.put_off:
                self._run_handlers()
                if not due:  # a handler used the device
                    break
            effect, self.running = due[0]
            try:
                if (watch := self.running.stream.watch) is None:
                    effect(self.running)
                else:
                    watch.run(effect, self.running)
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
        kept = [entry for entry in self.due if entry[1].stream not in streams]
        self.due.clear()
        self.due.extend(kept)
