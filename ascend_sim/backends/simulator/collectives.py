"""Collectives as tasks. One holds its stream from its own arrival until its duration after the last rank's.

Simulated time never passes a moment at which a collective may end, until the other ranks have shown that it does or
that it cannot. So no result depends on how fast each process runs.
"""

import math
import signal
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from ascend_sim.backends.simulator.accesses import byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.host import SimulatedHost
from ascend_sim.backends.simulator.kernels import NO_POINTER
from ascend_sim.backends.simulator.sanitizer import Sanitizer
from ascend_sim.backends.simulator.scheduler import QueuedTask, Recording, Scheduler, SimulatedStream
from ascend_sim.core.dtypes import Array
from ascend_sim.core.errors import NotModelledError
from ascend_sim.runtime import interrupts
from ascend_sim.runtime.commands import Collective
from ascend_sim.runtime.meetings import Meeting, Peers, Share
from ascend_sim.runtime.system import System
from ascend_sim.runtime.tracer import Tracer

#: A host that queues nothing and only polls a collective for this long is taken to wait for it.
_HOPELESS_POLLING_NS = 200_000_000
_NO_BYTES = np.empty(0, np.uint8)


@dataclass(eq=False)
class _Queued:
    command: Collective
    blocks: list[Any]  #: behind each share's source and target
    ended: Recording
    order: int
    has_told_peers: bool = False

    @property
    def next_ns(self) -> int:
        """When it ends, or else when one of its meetings may."""
        meetings = self.command.meetings
        doubts = [meeting.earliest_end_ns for meeting in meetings if meeting.end_ns is None]
        return min(doubts) if doubts else max(meeting.end_ns or 0 for meeting in meetings)


class Arrivals:
    """The collectives that the streams of a system have reached. One timer stands for all of them."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._scheduler, self._effects = system.shared(Scheduler), system.shared(Effects)
        self._reached: list[_Queued] = []
        self._timer: Any = None
        self._busy_until_ns: float = 0
        self._numbers: WeakKeyDictionary[Peers, Counter[str]] = WeakKeyDictionary()
        self.issued = self.unreached = 0
        self.has_values = True
        #: While it is set, time stops where it would have to wait for other ranks. See `run_unattended`.
        self._stops = False
        self._stopped = False

    def meeting_for(self, share: Share, peers: Peers) -> Meeting:
        numbers = self._numbers.setdefault(peers, Counter())
        numbers[share.channel] += 1
        return Meeting(share, numbers[share.channel] - 1)

    def reach(self, queued: _Queued, now_ns: int) -> None:
        for meeting in queued.command.meetings:
            meeting.arrival_ns, meeting.earliest_end_ns = now_ns, now_ns + meeting.share.estimate.duration_ns
        self._scheduler.activity.collective_began(now_ns)
        self._reached.append(queued)
        self._reached.sort(key=lambda each: each.order)
        self._wake_at(now_ns)

    def run_unattended(self) -> None:
        """For a host that waits elsewhere. Its clock moves on until the streams have reached each collective."""
        self._stops, self._stopped = True, False
        try:
            self._system.run_until(lambda: self._stopped or not self.unreached)
        finally:
            self._stops = False

    def _wake_at(self, time_ns: int) -> None:
        if self._timer is not None:
            self._system.cancel_timer(self._timer)
        self._timer = self._system.set_timer(time_ns, self._on_timer, time_ns)

    def _on_timer(self, timer: Any) -> None:
        self._timer, now_ns = None, timer.value
        if self._system.next_timer_ns() == now_ns:  # always last, since when this timer was set depends on the peers
            self._wake_at(now_ns)
            return
        try:
            self._tell_peers()
            self._settle(now_ns)
        except BaseException as error:  # from a signal's handler, which the scheduler cannot bear
            self._give_up(now_ns)
            _raise_later(error)
        for queued in [each for each in self._reached if each.has_told_peers and each.next_ns <= now_ns]:
            if all(meeting.end_ns is not None for meeting in queued.command.meetings):
                self._reached.remove(queued)
                self._scheduler.activity.collective_ended(now_ns)
                self._scheduler.release(queued.ended, now_ns)
        if self._reached and self._timer is None:
            self._wake_at(max(now_ns, min(queued.next_ns for queued in self._reached)))

    def _tell_peers(self) -> None:
        for queued in self._reached:
            if not queued.has_told_peers:
                self._effects.apply()
                queued.has_told_peers = True
                self.unreached -= 1
                for meeting, block in zip(queued.command.meetings, queued.blocks[::2], strict=True):
                    source: Array | None = None
                    if (pointer := meeting.share.source) is not None and self.has_values:
                        source = block.run(pointer.start, pointer.room).copy() if pointer.room else _NO_BYTES
                    queued.command.peers.arrive(meeting, source)

    def _open_meetings(self) -> list[Meeting]:
        return [meeting for each in self._reached for meeting in each.command.meetings if meeting.end_ns is None]

    def _settle(self, now_ns: int) -> None:
        while any(meeting.earliest_end_ns <= now_ns for meeting in self._open_meetings()):
            if self._stops and self._stopped:
                return
            command = self._reached[0].command
            if command.peers.settle(self._open_meetings(), self._idle_until_ns()):
                self._give_up(now_ns)
            self._stopped = self._stops and any(each.earliest_end_ns <= now_ns for each in self._open_meetings())
            if interrupts.put_off:
                interrupts.deliver()

    def _idle_until_ns(self) -> float:
        system = self._system
        ends = (each.next_ns for each in self._reached if all(m.end_ns is not None for m in each.command.meetings))
        devices_ns = min([system.next_timer_ns(), *ends])
        if not system.vain_polls or devices_ns != math.inf:  # whoever queues work resets the count
            system.vain_polls = 1
            self._busy_until_ns = system.now_ns if devices_ns == math.inf else max(system.now_ns, devices_ns)
        if system.now_ns - self._busy_until_ns > _HOPELESS_POLLING_NS:
            return math.inf
        host_ns = system.now_ns if system.waits_until_ns is None or self._stops else system.waits_until_ns
        return min(host_ns, devices_ns)

    def _give_up(self, now_ns: int) -> None:
        """The streams go on without the values, so that the device stays usable."""
        for queued in self._reached:
            self.unreached -= not queued.has_told_peers
            queued.has_told_peers = True
        for meeting in self._open_meetings():
            meeting.start_ns = meeting.end_ns = now_ns


def _raise_later(error: BaseException) -> None:
    """It is raised where a signal that was put off would be handled."""

    def handler(*_: object) -> NoReturn:
        raise error

    interrupts.put_off[signal.SIGINT] = handler, time.monotonic()


class Collectives:
    def __init__(self, system: System, host: SimulatedHost, sanitizer: Sanitizer, tracer: Tracer, values: bool) -> None:
        self._host = host
        self._system = system
        self._sanitizer = sanitizer
        self._tracer = tracer
        self._values = values

    def tasks(self, command: Collective, stream: SimulatedStream) -> list[QueuedTask]:
        call, accesses = command.call, []
        pointers: list[Any] = []
        for share in command.shares:
            for pointer, writes in (share.source, False), (share.target, True):
                if pointer is not None and pointer.room:
                    what = "its result" if writes else "its input"
                    accesses.append(byte_run(len(pointers), pointer.room, what, writes=writes))
                    accesses[-1].computed_by = call.name if share.reduction and not writes else None
                pointers.append(pointer or NO_POINTER)
        footprint = self._sanitizer.locate(call, accesses, pointers, stream.id)
        if footprint is None:
            raise NotModelledError(f"{call.name} reaches outside live memory; what a card does then is unknown")
        self._sanitizer.on_stream(footprint, stream.order, stream.issued + 1)

        arrivals = self._system.shared(Arrivals)
        arrivals.has_values = self._values
        arrivals.issued += 1
        arrivals.unreached += 1
        command.meetings = [arrivals.meeting_for(share, command.peers) for share in command.shares]
        queued = _Queued(
            replace(command),  # a graph issues it again
            footprint.blocks,
            Recording(call.name),
            arrivals.issued,
        )
        return [
            QueuedTask(
                None, lambda task: arrivals.reach(queued, task.end_ns), None, self._host.at_speed(command.host_ns)
            ),
            QueuedTask(None, self._finish, queued, 0, queued.ended),
        ]

    def _finish(self, task: QueuedTask) -> None:
        command = task.payload.command
        if self._tracer.recorders:
            self._tracer.collective(command, **task.times)
        if self._values:
            self._system.shared(Effects).add(_write_targets, task)


def _write_targets(task: QueuedTask) -> None:
    queued: _Queued = task.payload
    for meeting, block in zip(queued.command.meetings, queued.blocks[1::2], strict=True):
        share = meeting.share
        if share.target is not None and share.target.room and len(meeting.pieces) == len(share.senders):
            block.run(share.target.start, share.target.room)[:] = share.combine(meeting.pieces, task.stream.saturate)
        meeting.pieces = {}
