"""Leaves a stream's launches unscheduled while nothing else runs, and works them out together when someone looks.

Such a kernel starts when it is launched or when the one before it ends, and it takes its own time. That needs no task
and no timer. The times are those that the scheduler would give, and it takes over whatever has not ended.
"""

from collections import deque
from typing import Any

from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.host import SimulatedHost
from ascend_sim.backends.simulator.kernels import QueuedLaunch, ReadyStep
from ascend_sim.backends.simulator.launches import Launches
from ascend_sim.backends.simulator.scheduler import Scheduler, SimulatedStream
from ascend_sim.runtime.system import System

#: In kernels. Every SoC's queue holds far more, so the host never has to wait for room.
MOST_BEHIND = 128


class Lag:
    def __init__(self, system: System, host: SimulatedHost, launches: Launches) -> None:
        self._system = system
        self._host = host
        self._launches = launches
        self._scheduler = system.shared(Scheduler)
        self._due = system.shared(Effects).due
        self._stream: SimulatedStream | None = None
        self._behind: deque[QueuedLaunch] = deque()
        self._kernels = 0

    def takes(self, launch: QueuedLaunch) -> bool:
        """If it does, the launch is queued and the host has paid for it."""
        system, host, stream, kernels = self._system, self._host, launch.stream, len(launch.steps)
        if stream is not self._stream or self._kernels + kernels > MOST_BEHIND:
            system.catch_up()
            if stream.tasks or system.has_timers or kernels > MOST_BEHIND:
                return False
            self._stream, system.lag = stream, self._catch_up
        system.vain_polls = 0
        self._kernels += kernels
        stream.since_replay += kernels
        launch.begun_ns = host.pay(launch.call, host.phase_2_ns + kernels * host.costs.launch_ns) + host.phase_2_ns
        self._behind.append(launch)
        return True

    def _catch_up(self) -> None:
        stream: Any = self._stream
        self._stream, self._kernels = None, 0
        behind, due, compute, ended = self._behind, self._due, self._launches.compute, []
        now_ns, each_ns, end_ns = self._system.now_ns, self._host.costs.launch_ns, 0
        unfinished = None
        while behind and not unfinished:
            launch = behind[0]
            launch_ns = launch.begun_ns
            for ready in launch.steps:
                launch_ns += each_ns
                start_ns = launch_ns if launch_ns > end_ns else end_ns
                end_ns = start_ns + ready.demand.duration_ns
                if end_ns > now_ns:
                    unfinished = ready
                    break
                ended.append((start_ns, ready.demand.duration_ns, ready.demand.trust))
                if launch.blocks is not None:
                    due.append((compute, (launch, ready), stream, launch.ticket, end_ns))
            else:
                stream.passed = behind.popleft().ticket
        self._scheduler.activity.kernels_ran_alone(ended)
        if unfinished:
            self._hand_over(unfinished, start_ns)

    def _hand_over(self, first: ReadyStep, start_ns: int) -> None:
        """Gives the scheduler the first kernel that has not ended, and those after it."""
        stream, each_ns = self._behind[0].stream, self._host.costs.launch_ns
        while self._behind:
            launch = self._behind.popleft()
            launch_ns = launch.begun_ns
            for ready, task in zip(launch.steps, self._launches.tasks(launch), strict=True):
                launch_ns += each_ns
                task.stream, task.launch_ns, task.ticket = stream, launch_ns, launch.ticket - 1
                if stream.tasks or ready is first:
                    stream.tasks.append(task)
            task.ticket = launch.ticket
        self._scheduler.resume(stream, min(start_ns, self._system.now_ns))
