"""What devices share: the host's clock and threads, simulated time, and the judgement that nothing can move."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from ascend_sim.runtime.interrupts import atomic, wrap_handlers

Part = TypeVar("Part")

#: Polls or time-outs, with nothing able to move and nothing new queued, after which a loop counts as a deadlock.
HOPELESS_POLLS = 100_000
_NEVER = math.inf


@dataclass(eq=False, slots=True)
class Timer:
    time_ns: int
    callback: "Callable[[Timer], None] | None"  #: None once it is cancelled
    value: Any


class HostThread(threading.local):
    """Each thread that touches it sees one of its own."""

    def __init__(self) -> None:
        wrap_handlers()
        #: For each device, the streams of the thread's open `with` blocks, innermost last.
        self.streams: dict[object, list[Any]] = {}


class System:
    """One host with its devices. Its threads take turns, and share its clock."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.thread = HostThread()
        #: The host's clock. The devices never run ahead of it: they move only while the host spends time or waits.
        self.now_ns = 0
        #: Ways to wait for what lies outside this process, such as another rank. When no device can move, each is
        #: called until it returns False, which says that nothing more can come from it.
        self.outside: list[Callable[[], bool]] = []
        #: Of the wait that is asking them.
        self.deadline_ns = math.inf
        self.vain_polls = 0
        #: Told when each of the host's waits for its devices began and ended.
        self.after_wait: Callable[[int, int], None] = lambda start_ns, end_ns: None
        #: While the host waits for its devices, its deadline.
        self.waits_until_ns: float | None = None
        #: Set while the devices have been left behind the host's clock, with no timer. It brings them up to it.
        self.lag: Callable[[], None] | None = None
        #: Most of the time one kernel runs, and so one timer is set. It needs no place in simpy's queue.
        self._lone: Timer | None = None
        self._timers = 0
        self._next_ns: Any = _NEVER
        self._parts: dict[Any, Any] = {}

    @functools.cached_property
    def _devices(self) -> Any:
        import simpy  # slow to import, and a program with one stream may never need it

        return simpy.Environment()

    def shared(self, make: Callable[[Self], Part]) -> Part:
        """The one `make(system)` of this system, for what its devices' back ends have in common."""
        if make not in self._parts:
            self._parts[make] = make(self)
        part: Part = self._parts[make]
        return part

    @property
    def has_timers(self) -> bool:
        return self._timers > 0

    def catch_up(self) -> None:
        """Comes before any look at how far the devices are."""
        if self.lag:
            self._end_lag()

    @atomic  # since a mere look may come from outside any call
    def _end_lag(self) -> None:
        lag, self.lag = self.lag, None
        if lag:
            lag()

    def set_timer(self, time_ns: int, callback: Callable[[Timer], None], value: Any) -> Timer:
        """`callback` gets the timer when the devices reach `time_ns`."""
        timer = Timer(time_ns, callback, value)
        self._timers += 1
        if self._next_ns == _NEVER:
            self._lone, self._next_ns = timer, time_ns
            return timer
        if self._lone:
            self._schedule(self._lone)
            self._lone = None
        self._schedule(timer)
        self._next_ns = min(self._next_ns, time_ns)
        return timer

    def _schedule(self, timer: Timer) -> None:
        self._devices.timeout(timer.time_ns - self._devices.now, timer).callbacks.append(self._ring)

    def cancel_timer(self, timer: Timer) -> None:
        timer.callback = None
        self._timers -= 1
        if timer is self._lone:
            self._lone, self._next_ns = None, _NEVER

    def next_timer_ns(self) -> float:
        """No timer rings before this. A timer's callback may ask."""
        self.catch_up()
        next_ns: float = self._next_ns if self._timers else _NEVER
        return next_ns

    def _step(self) -> None:
        timer: Any = self._lone
        if timer is None:
            self._devices.step()
        else:
            self._lone, self._next_ns = None, _NEVER
            self._timers -= 1
            timer.callback(timer)

    def _ring(self, event: Any) -> None:
        timer, self._next_ns = event.value, self._devices.peek()
        if timer.callback:
            self._timers -= 1
            timer.callback(timer)

    def spend(self, duration_ns: int) -> None:
        """Host time passes, and the devices work meanwhile."""
        self.now_ns = now_ns = self.now_ns + duration_ns
        while self._next_ns <= now_ns:
            self._step()

    def run_until(self, done: Callable[[], bool], deadline_ns: float = math.inf) -> bool:
        """The host waits for its own devices. False if the deadline came first, or if none of them can move."""
        self.catch_up()
        start_ns = self.now_ns
        while not (is_done := done()) and self._timers and self._next_ns <= deadline_ns:
            self.now_ns, self.waits_until_ns = self._next_ns, deadline_ns
            self._step()
            self.waits_until_ns = None
        if self.now_ns > start_ns:
            self.after_wait(start_ns, self.now_ns)
        return is_done

    def wait(self, done: Callable[[], bool], deadline_ns: float = math.inf) -> bool:
        """As `run_until`, but what lies outside may help. So False with no deadline is a deadlock."""
        while not self.run_until(done, deadline_ns):
            if not self._may_move_from_outside(deadline_ns):
                if deadline_ns != math.inf:
                    self.spend(max(0, int(deadline_ns) - self.now_ns))
                return False
        return True

    def is_polling_hopeless(self) -> bool:
        """Counts a poll that found the work unfinished. Whoever queues work resets `vain_polls`."""
        self.catch_up()
        if self._timers or self._may_move_from_outside(math.inf):
            return False
        self.vain_polls = (self.vain_polls + 1) % HOPELESS_POLLS
        return not self.vain_polls

    def _may_move_from_outside(self, deadline_ns: float) -> bool:
        self.deadline_ns = deadline_ns
        return not self._timers and any(wait() for wait in self.outside)
