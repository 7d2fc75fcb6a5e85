"""Runs the streams of a system's devices in simulated time, in integer nanoseconds.

A task holds whole cores of one or more engines, and waits its turn for them. A device's memory bandwidth is shared as
a fluid: when its running tasks want more than there is, the hungry ones slow down evenly.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ascend_sim.backends.simulator.activity import Activity
from ascend_sim.backends.simulator.ordering import HOST, Stamp, StreamOrder
from ascend_sim.backends.simulator.storage import Scratch
from ascend_sim.core.errors import AclError
from ascend_sim.runtime.records import StreamState
from ascend_sim.runtime.system import System


class Unit:
    """An engine: its free cores, and the tasks that wait for some, oldest first."""

    __slots__ = ("cores", "free", "waiting")

    def __init__(self, cores: int) -> None:
        self.cores = self.free = cores
        self.waiting: deque[QueuedTask] = deque()


class EngineDemand:
    """What a task needs when it runs alone. `bus` lists the running tasks of its device, which share the bandwidth.

    A transfer to or from the host has no `trust`, and does not count as the device's work.
    """

    __slots__ = ("bandwidth_share", "bus", "duration_ns", "holds", "trust")

    def __init__(
        self,
        cores: Mapping[Unit, int],
        duration_ns: int,
        bandwidth_share: float,
        bus: list[QueuedTask],
        trust: str | None = None,
    ) -> None:
        self.trust = trust
        self.holds = tuple((unit, min(max(count, 1), unit.cores)) for unit, count in cores.items())
        self.duration_ns, self.bandwidth_share, self.bus = duration_ns, bandwidth_share, bus


class Recording(Stamp):
    """One recording of an event."""

    __slots__ = ("name", "recorded_on", "time_ns", "waiters")

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.recorded_on: SimulatedStream | None = None
        self.time_ns: int | None = None  #: set when the stream reaches it
        self.waiters: list[SimulatedStream] = []


class QueuedTask:
    """Work with a demand; or, with none, a wait for `awaited` or an instant step. `finish` runs at its end."""

    __slots__ = (
        "awaited",
        "demand",
        "end_ns",
        "finish",
        "host_ns",
        "launch_ns",
        "left_ns",
        "payload",
        "rate",
        "since_ns",
        "start_ns",
        "stream",
        "ticket",
        "timer",
    )
    stream: SimulatedStream
    ticket: int  #: the stream has passed this ticket once the task ends
    start_ns: int
    end_ns: int  #: while it runs, as now foreseen
    since_ns: int
    left_ns: float
    rate: float
    timer: Any

    def __init__(
        self,
        demand: EngineDemand | None,
        finish: Callable[[QueuedTask], None],
        payload: Any,
        host_ns: int,
        awaited: Recording | None = None,
    ) -> None:
        self.demand: Any = demand
        self.finish, self.payload, self.awaited = finish, payload, awaited
        self.host_ns = host_ns  #: what the host pays to queue it
        #: It cannot start before. A task queue sets it; otherwise it is the time of `submit`.
        self.launch_ns = 0

    @property
    def times(self) -> dict[str, int | None]:
        """The trace fields of a task that has ended."""
        stream = None if self.stream.id == HOST else self.stream.id
        return {"stream": stream, "launch_ns": self.launch_ns, "start_ns": self.start_ns, "end_ns": self.end_ns}


class SimulatedStream(StreamState):
    """Its first task is running, or waiting for cores or for a recording."""

    __slots__ = ("aborted", "fault", "order", "overflowed", "passed", "saturate", "scratch", "since_replay", "tasks")

    def __init__(self, order: StreamOrder, saturate: bool = False) -> None:
        super().__init__(order.id)
        self.order = order
        self.saturate = saturate
        self.overflowed = False
        self.tasks: deque[QueuedTask] = deque()
        self.passed = 0
        self.aborted = 0  #: the last ticket that was dropped by force
        self.since_replay = 0  #: the tasks queued since a graph's last
        self.scratch = Scratch()
        self.fault: AclError | None = None

    def let_go(self) -> None:
        """Of all that is large, since the memory that a destroyed stream has used goes on naming it."""
        if not self.tasks:
            self.order, self.tasks, self.scratch = _IDLE.order, _IDLE.tasks, _IDLE.scratch


_IDLE = SimulatedStream(StreamOrder(HOST, set()))


class Scheduler:
    def __init__(self, system: System) -> None:
        self._system = system
        self.activity = Activity()
        system.after_wait = self.activity.host_waited
        self._ready: deque[SimulatedStream] = deque()
        #: The moment that is being worked out. It lies behind the host's clock while the devices catch up with that.
        self._now = 0

    def submit(self, stream: SimulatedStream, task: QueuedTask) -> None:
        task.stream = stream
        self._now = self._system.now_ns
        task.launch_ns = task.launch_ns or self._now
        stream.tasks.append(task)
        if len(stream.tasks) == 1:
            self._start_next(stream)
            if self._ready:
                self._start_ready()

    def resume(self, stream: SimulatedStream, since_ns: int) -> None:
        """For a stream whose tasks were put in place late. Nothing else has run since that time."""
        self._now = since_ns
        self._start_next(stream)

    def reach(self, recording: Recording) -> None:
        recording.time_ns = self._now
        self._ready.extend(recording.waiters)
        recording.waiters.clear()

    def release(self, recording: Recording, now_ns: int) -> None:
        """For a timer's callback. No stream records this recording, and those that wait for it go on."""
        self._system.catch_up()
        self._now = now_ns
        self.reach(recording)
        self._start_ready()

    def abandon_wait(self, stream: SimulatedStream) -> None:
        """Lets a stream pass the wait that holds it."""
        self._system.catch_up()
        task, self._now = stream.tasks[0], self._system.now_ns
        if task.awaited is not None and stream in task.awaited.waiters:
            task.awaited.waiters.remove(stream)
            self._ready.append(stream)
            self._start_ready()

    def _start_ready(self) -> None:
        """Each stream here is at a wait that has ended."""
        while self._ready:
            stream = self._ready.popleft()
            self._retire(stream)
            self._start_next(stream)

    def _start_next(self, stream: SimulatedStream) -> None:
        while stream.tasks:
            task = stream.tasks[0]
            if task.launch_ns > self._now:
                self._system.set_timer(task.launch_ns, self._on_launch, task)
                return
            task.start_ns = self._now
            if task.demand is not None:
                for unit, cores in task.demand.holds:
                    if unit.waiting or unit.free < cores:
                        self._wait_for_cores(task)
                        return
                self._begin(task)
                return
            if task.awaited is not None and task.awaited.time_ns is None:
                task.awaited.waiters.append(stream)
                return
            self._retire(stream)

    def _on_launch(self, timer: Any) -> None:
        task = timer.value
        self._now = task.launch_ns
        self._start_next(task.stream)
        if self._ready:
            self._start_ready()

    def _wait_for_cores(self, task: QueuedTask) -> None:
        """It joins the line of each of its engines at once, so all lines agree on who is first."""
        for unit, _ in task.demand.holds:
            unit.waiting.append(task)

    def _serve(self, units: list[Unit]) -> None:
        """Starts each task that is first in all its lines and finds its cores free."""
        for unit in units:
            while unit.waiting:
                task = unit.waiting[0]
                holds = task.demand.holds
                if not all(held.waiting[0] is task and held.free >= cores for held, cores in holds):
                    break
                for held, _ in holds:
                    held.waiting.popleft()
                units.extend(held for held, _ in holds if held is not unit)
                self._begin(task)

    def _retire(self, stream: SimulatedStream) -> None:
        task = stream.tasks.popleft()
        stream.passed, task.end_ns = task.ticket, self._now
        task.finish(task)

    def _begin(self, task: QueuedTask) -> None:
        demand = task.demand
        for unit, cores in demand.holds:
            unit.free -= cores
        task.start_ns = task.since_ns = self._now
        task.left_ns, task.rate = demand.duration_ns, 1.0
        task.end_ns = self._now + demand.duration_ns
        task.timer = self._system.set_timer(task.end_ns, self._on_timer, task)
        if demand.trust:
            self.activity.kernel_began(self._now)
        else:
            self.activity.copy_began(self._now)
        demand.bus.append(task)
        if len(demand.bus) > 1:
            self._share_bandwidth(demand.bus)

    def _on_timer(self, timer: Any) -> None:
        task = timer.value
        demand, stream, wanted = task.demand, task.stream, []
        task.timer, self._now = None, task.end_ns
        demand.bus.remove(task)
        if demand.trust:
            self.activity.kernel_ended(self._now, demand.duration_ns, demand.trust)
        else:
            self.activity.copy_ended(self._now)
        for unit, cores in demand.holds:
            unit.free += cores
            if unit.waiting:
                wanted.append(unit)
        self._retire(stream)
        if demand.bus:
            self._share_bandwidth(demand.bus)
        if wanted:
            self._serve(wanted)
        if stream.tasks:
            self._start_next(stream)
            self._start_ready()

    def _share_bandwidth(self, running: list[QueuedTask]) -> None:
        """Max-min fairness: a task that wants less than an equal share keeps its speed."""
        remaining = 1.0
        for position, task in enumerate(sorted(running, key=_bandwidth_share)):
            want = task.demand.bandwidth_share
            granted = min(want, remaining / (len(running) - position))
            remaining -= granted
            rate = granted / want if want else 1.0
            if rate != task.rate:
                task.left_ns -= (self._now - task.since_ns) * task.rate
                task.since_ns, task.rate = self._now, rate
                self._system.cancel_timer(task.timer)
                task.end_ns = self._now + max(0, math.ceil(task.left_ns / rate))
                task.timer = self._system.set_timer(task.end_ns, self._on_timer, task)


def _bandwidth_share(task: QueuedTask) -> float:
    share: float = task.demand.bandwidth_share
    return share
