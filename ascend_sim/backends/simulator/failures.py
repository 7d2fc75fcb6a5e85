"""What a failed kernel does to the streams of its context, and the end of a stream's work by force."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ascend_sim.backends.simulator.ordering import Ordering
from ascend_sim.backends.simulator.scheduler import Scheduler, SimulatedStream
from ascend_sim.core.errors import AclError
from ascend_sim.runtime.system import System


class Failure(NamedTuple):
    error: AclError
    stream: SimulatedStream
    ticket: int


class FailureWatch:
    """Shared by the streams of one context."""

    def __init__(self) -> None:
        self.stops = False
        #: The failure that has stopped the streams. Their later tasks take their time, and change nothing.
        self.halt: Failure | None = None
        #: Whether a synchronise has returned it. From then on, the streams take no work.
        self.is_halt_known = False
        self.unannounced: list[Failure] = []

    def run(self, effect: Callable[[Any], None], argument: Any, stream: SimulatedStream, ticket: int) -> None:
        if self.halt is not None:
            return
        before = stream.fault
        effect(argument)
        if stream.fault is not before and stream.fault is not None:
            self.unannounced.append(failure := Failure(stream.fault, stream, ticket))
            if self.stops:
                self.halt = failure


def abort(system: System, ordering: Ordering, stream: SimulatedStream) -> None:
    """Drops the queued work. A kernel that has begun takes its time, and writes nothing. Records still count."""
    stream.aborted = stream.issued
    for task in stream.tasks:
        if task.demand is not None:
            task.finish = lambda _: None
            if task is not stream.tasks[0]:
                task.demand = None
    while not system.run_until(lambda: not stream.tasks):
        ordering.abandon_wait(stream.order)
        system.shared(Scheduler).abandon_wait(stream)
    while stream.order.waiting_for is not None:
        ordering.abandon_wait(stream.order)
    ordering.host_learns({stream.id: stream.issued})
