"""Places on a stream that the host watches, and where it can hold the stream: callbacks, and waits for a value."""

from collections.abc import Callable, Iterable

from ascend_sim.backends.simulator.accesses import byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.ordering import Clock, Ordering, Stamp, joined
from ascend_sim.backends.simulator.sanitizer import block_of
from ascend_sim.backends.simulator.scheduler import QueuedTask, Recording, Scheduler, SimulatedStream
from ascend_sim.runtime.commands import Gate
from ascend_sim.runtime.records import Pointer
from ascend_sim.runtime.system import System


class Passage:
    """One stream's way through a gate. Each replay of a graph has its own."""

    def __init__(self, system: System, ordering: Ordering, stream: SimulatedStream, name: str) -> None:
        self._system = system
        self._ordering = ordering
        self.stream, self.ticket = stream, stream.issued + 1
        self.arrival = Stamp()
        self.departure = Recording(name)
        self.is_reached = False
        #: Called once memory has the values of all earlier work.
        self.on_arrival: Callable[[], None] | None = None

    @property
    def is_cancelled(self) -> bool:
        """Whether its stream was aborted, or stopped by a failure. Memory must have caught up."""
        watch = self.stream.watch
        return self.ticket <= self.stream.aborted or (watch is not None and watch.halt is not None)

    @property
    def is_known_to_host(self) -> bool:
        return self._ordering.host.get(self.stream.id, 0) >= self.ticket

    def tell_host(self) -> None:
        """Code of the host runs here, so the host knows that the stream's earlier work is done."""
        self._ordering.host_learns(self.arrival.clock or {})

    def open(self, after: Clock | None = None) -> None:
        """The stream's later work comes after that clock, or else after all that the host has done."""
        if self.departure.time_ns is None:
            self._ordering.resolve(self.departure, self._ordering.host if after is None else after)
            self._system.shared(Scheduler).release(self.departure, self._system.now_ns)


class Gates:
    def __init__(self, system: System, ordering: Ordering, host_ns: int) -> None:
        self._system = system
        self._ordering = ordering
        self._host_ns = host_ns
        #: The ticket of each stream's latest gate.
        self.last: dict[SimulatedStream, int] = {}

    def tasks(self, command: Gate, stream: SimulatedStream) -> list[QueuedTask]:
        passage = Passage(self._system, self._ordering, stream, command.name)

        def arrive(task: QueuedTask) -> None:
            passage.is_reached = True
            if (action := passage.on_arrival) is not None:
                self._system.shared(Effects).add(lambda _: action(), task)

        payload = command.call, passage.departure
        tasks = [QueuedTask(None, arrive, payload, self._host_ns)]
        self._ordering.record(stream.order, passage.ticket, passage.arrival)
        if command.holds:
            self._ordering.wait(stream.order, passage.ticket, passage.departure)
            tasks.append(QueuedTask(None, lambda _: None, payload, 0, passage.departure))
        self.last[stream] = passage.ticket
        command.watcher(passage)
        return tasks


def word_at(pointer: Pointer, ordering: Ordering, streams: Iterable[SimulatedStream]) -> tuple[int, Clock]:
    """A 64-bit word, and what a stream that sees it comes after: its last writers, or else the host."""
    block, read = block_of(pointer.allocation), byte_run(0, 8, "", writes=False)
    after: Clock = {}
    for stream in streams:
        history = block.history.get(stream.id)
        if history and (seen := history.conflict(read, pointer.start, ordering.host.get(stream.id, 0))):
            after = joined(after, stream.order.clock | {stream.id: seen[0]})
    return int.from_bytes(block.run(pointer.start, 8).tobytes(), "little"), after or ordering.host
