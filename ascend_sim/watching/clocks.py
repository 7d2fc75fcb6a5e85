"""`ascend-sim run --simulated-clock`: the clocks of the `time` module follow simulated time.

A process that works with a device reads its own host's clock. Any other, such as the client of an engine, reads the
latest time that a process of the run has reached. Code that keeps time-outs for others reads the real clocks.
"""

import functools
import mmap
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from ascend_sim.watching.job import CLOCK_FILE, run_folder

_CLOCKS = "time", "monotonic", "perf_counter"
#: Beside the standard library, these wait for other processes or for the system, in real time.
_REAL_TIME_PACKAGES = ("ascend_sim.", "torch.distributed.", "torch.multiprocessing.", "torch.utils.data.", "filelock.")
#: A reading is at least this much later than the thread's last, so that no duration is zero.
_TICK_NS = 1_000
#: A thread that reads the clock this often and for this long, while nothing simulated moves, waits for a deadline.
_STALLED_READINGS, _STALLED_NS = 3, 1_000_000_000
#: The places of the numbers that the processes share.
_LATEST, _UPDATES, _BEGAN = range(3)

_real_ns, _real_sleep = time.monotonic_ns, time.sleep


class HostClock(Protocol):
    now_ns: int


class _Reader(threading.local):
    """A thread's waits move only its own clock, so that a heartbeat thread cannot disturb a benchmark."""

    def __init__(self, waited_ns: list[int]) -> None:
        self.ahead_ns = waited_ns[0]
        #: What had last moved when it read the clock, and the real time and the count of its readings since then.
        self.progress = (-1, -1)
        self.stalled_at_ns = self.readings = 0
        #: How much of that real time its clock already has.
        self.credited_ns = 0


class SimulatedClock:
    def __init__(self, shared: mmap.mmap) -> None:
        #: The latest time of any process, and a count that changes with each step of one. A lost update does no harm.
        self._shared = memoryview(shared).cast("q")
        self.began_ns = self._shared[_BEGAN]  #: by the real monotonic clock
        self._hosts: weakref.WeakKeyDictionary[HostClock, int] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()
        self._now_ns = self._shared[_LATEST]
        self._has_worked = False
        #: How far the main thread is ahead. New threads start from there.
        self._main_ahead_ns = [0]
        self._reader = _Reader(self._main_ahead_ns)
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self._lock = threading.RLock()

    @property
    def _has_own_time(self) -> bool:
        """A rank never follows the others, since what it read would depend on which process runs faster."""
        return self._has_worked or "RANK" in os.environ

    def follow(self, host: HostClock) -> None:
        with self._lock:
            self.update()
            self._hosts.setdefault(host, host.now_ns)

    def update(self) -> int:
        """The process's time, without any thread's waits."""
        with self._lock:
            before_ns = self._now_ns
            for host, seen_ns in list(self._hosts.items()):
                self._hosts[host] = now_ns = host.now_ns
                self._now_ns += now_ns - seen_ns
            if self._now_ns > before_ns:
                self._has_worked = True
                self._shared[_LATEST] = max(self._shared[_LATEST], self._now_ns)
                self._shared[_UPDATES] += 1
            elif not self._has_own_time:
                self._now_ns = max(self._now_ns, self._shared[_LATEST])
            return self._now_ns

    def read_ns(self) -> int:
        reader, now_ns = self._reader, self.update()
        progress = now_ns, self._shared[_UPDATES]
        if now_ns == reader.progress[0]:
            self._move_ahead(_TICK_NS)
        if progress != reader.progress:
            reader.progress, reader.stalled_at_ns, reader.readings, reader.credited_ns = progress, _real_ns(), 0, 0
        reader.readings += 1
        if reader.readings > _STALLED_READINGS and (stalled_ns := _real_ns() - reader.stalled_at_ns) > _STALLED_NS:
            self._move_ahead(max(0, stalled_ns - reader.credited_ns))
        return now_ns + reader.ahead_ns

    def sleep(self, seconds: float) -> None:
        """A process that follows the others sleeps to wait for them, and their progress is then what has passed."""
        updates = self._shared[_UPDATES]
        _real_sleep(seconds)
        if self._has_own_time or updates == self._shared[_UPDATES]:
            self._move_ahead(round(seconds * 1e9))

    def _move_ahead(self, duration_ns: int) -> None:
        self._reader.ahead_ns += duration_ns
        self._reader.credited_ns += duration_ns
        if threading.current_thread() is threading.main_thread():
            self._main_ahead_ns[0] = self._reader.ahead_ns


@functools.cache
def _keeps_real_time(module: object) -> bool:
    name = f"{module}."
    package = name.partition(".")[0]
    return (package in sys.stdlib_module_names and package != "timeit") or name.startswith(_REAL_TIME_PACKAGES)


class _Replacement:
    """Not a function, since a built-in that is stored in a class does not become a method either."""

    def __init__(self, real: Callable[..., Any], simulated: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)
        self._real, self._simulated = real, simulated

    def __call__(self, *arguments: Any) -> Any:
        caller = sys._getframe().f_back
        is_real = caller is None or _keeps_real_time(caller.f_globals.get("__name__"))
        return (self._real if is_real else self._simulated)(*arguments)

    def __reduce__(self) -> str:
        return self._real.__name__


@functools.cache
def simulated_clock() -> SimulatedClock | None:
    """None unless the run asks for it."""
    folder = run_folder()
    if folder is None or not (folder / CLOCK_FILE).exists():
        return None
    with (folder / CLOCK_FILE).open("r+b") as file:
        return SimulatedClock(mmap.mmap(file.fileno(), 0))


def replace_clocks() -> None:
    if clock := simulated_clock():
        vars(time)["sleep"] = _Replacement(time.sleep, clock.sleep)
        for name in _CLOCKS:
            _replace(name, clock)


def _replace(name: str, clock: SimulatedClock) -> None:
    """Each starts from the real time at which the run began, so the processes' readings can be compared."""
    real, real_ns = getattr(time, name), getattr(time, f"{name}_ns")
    origin_ns = real_ns() - (_real_ns() - clock.began_ns)

    def read_ns() -> int:
        return int(origin_ns + clock.read_ns())

    vars(time)[name] = _Replacement(real, lambda: read_ns() / 1e9)
    vars(time)[f"{name}_ns"] = _Replacement(real_ns, read_ns)
