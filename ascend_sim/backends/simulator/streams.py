"""One device's streams with AscendCL's rules: their limits, time-outs and late faults, and the causes of a deadlock."""

from collections.abc import Callable, Sequence

from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.events import recording_of
from ascend_sim.backends.simulator.host import SimulatedHost
from ascend_sim.backends.simulator.ordering import Clock, Ordering, joined
from ascend_sim.backends.simulator.scheduler import QueuedTask, Scheduler, SimulatedStream
from ascend_sim.core.callsite import describe
from ascend_sim.core.errors import AclError, NotModelledError, Status
from ascend_sim.core.soc import Soc
from ascend_sim.runtime.records import EventState, HostCall
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.system import System


class Streams:
    def __init__(self, system: System, soc: Soc, host: SimulatedHost, ordering: Ordering, reporter: Reporter) -> None:
        self._system = system
        self._soc = soc
        self._queue_depth = soc.queue_depth
        self._host, self._costs = host, host.costs
        self._scheduler = system.shared(Scheduler)
        self._effects = system.shared(Effects)
        self._ordering = ordering
        self._reporter = reporter
        self.open: dict[SimulatedStream, None] = {}
        #: Whether a stream has waited for another device, and so may know of work there that the host does not.
        self.waits_abroad = False
        self._known_to_closed: Clock = {}
        self._orphaned_faults: list[SimulatedStream] = []
        self._closed_clock: Clock = {}

    def add(self, saturate: bool) -> SimulatedStream:
        if len(self.open) >= self._soc.max_streams:
            reason = f"all {self._soc.max_streams} streams are in use"
            raise AclError(Status.RT_NO_STREAM_RESOURCE, reason, soc=self._soc.name)
        stream = SimulatedStream(self._ordering.new_order(), saturate)
        self.open[stream] = None
        return stream

    def remove(self, stream: SimulatedStream) -> None:
        """A device synchronise still owes the host this stream's order and fault."""
        del self.open[stream]
        if self.waits_abroad:
            self._known_to_closed = joined(self._known_to_closed, stream.order.clock)
        stream.let_go()
        self._closed_clock |= self._ordering.settle({stream.id: stream.issued})
        if stream.fault:
            self._orphaned_faults.append(stream)

    def enqueue(self, call: HostCall, stream: SimulatedStream, tasks: Sequence[QueuedTask]) -> None:
        """The tasks of one command. The host pays for each, and waits while the stream's queue is full."""
        system = self._system
        system.catch_up()
        system.vain_polls = 0
        depth = self._queue_depth
        if is_queued := self._host.queue_capacity and not call.replayed:
            self._host.enqueue(call, tasks)
            depth += self._host.queue_capacity  # a full stream stops the second thread, and then its queue fills
        for task in tasks:
            task.ticket = stream.issued + (task is tasks[-1])
            if call.replayed:  # a graph takes one place in the queue
                stream.since_replay = 0
            else:
                if not is_queued:
                    system.spend(task.host_ns)
                stream.since_replay += 1
                if len(stream.tasks) >= depth < stream.since_replay:
                    self._block(call, lambda: len(stream.tasks) < depth, [stream])
            self._scheduler.submit(stream, task)

    def replace(self, call: HostCall, stream: SimulatedStream, tasks: Sequence[QueuedTask]) -> None:
        """Gives the queued tasks of a launch, which have not started, the work of these."""
        working = (task for task in stream.tasks if task.demand and task.payload)
        queued = (task for task in working if getattr(task.payload[0], "call", None) is call)
        for new, old in zip(tasks, queued, strict=False):
            old.demand, old.finish, old.payload = new.demand, new.finish, new.payload

    def query(self, call: HostCall, target: SimulatedStream | EventState) -> bool:
        self._system.spend(self._costs.query_ns)
        self._effects.apply()
        if isinstance(target, SimulatedStream):
            done = not target.tasks
        else:
            recording = recording_of(target)
            done = target.kind == "ex" if recording is None else recording.time_ns is not None
        if done:
            self._learn(target)
        else:
            self._polled_in_vain(call, target)
        return done

    def _polled_in_vain(self, call: HostCall, target: SimulatedStream | EventState | None) -> None:
        if self._system.is_polling_hopeless():
            kind = "event" if isinstance(target, EventState) else "stream"
            polled = f"{kind} {target.id}" if target else "the device"
            self._break_deadlock(call, list(self.open), f"keeps polling {polled}, which nothing can complete")

    def synchronize(self, call: HostCall, target: SimulatedStream | EventState | None, timeout_ms: int) -> None:
        if isinstance(target, EventState):
            recording = recording_of(target)
            streams = [recording.recorded_on] if recording and recording.recorded_on else []

            def done() -> bool:
                return recording is None or recording.time_ns is not None
        else:
            self._effects.apply()  # which may leave a fault on an idle stream
            streams = [target] if target else [stream for stream in self.open if stream.tasks or stream.fault]

            def done() -> bool:
                return not any(stream.tasks for stream in streams)

        if timeout_ms == -1:
            self._block(call, done, streams)
        elif not self._system.wait(done, self._system.now_ns + timeout_ms * 1_000_000):
            self._polled_in_vain(call, target)
            status = Status.RT_EVENT_SYNC_TIMEOUT if isinstance(target, EventState) else Status.RT_STREAM_SYNC_TIMEOUT
            raise AclError(status, f"not finished after {timeout_ms} ms; the work goes on", operator=call.name)
        self._system.spend(self._costs.synchronize_ns)
        self._effects.apply()
        self._learn(target)
        self._reporter.raise_pending()
        if not isinstance(target, EventState):
            self._raise_fault(streams if target else [*self._orphaned_faults, *streams])

    def drain(self) -> None:
        self._host.empty_queue()
        self._system.catch_up()
        busy = [stream for stream in self.open if stream.tasks]
        self._system.run_until(lambda: not any(stream.tasks for stream in busy))
        self._effects.apply_unless_leaving()

    def _raise_fault(self, streams: list[SimulatedStream]) -> None:
        """A fault is reported once, and the stream goes on."""
        faults = [stream.fault for stream in streams if stream.fault]
        for stream in streams:
            stream.fault = None
        self._orphaned_faults = [stream for stream in self._orphaned_faults if stream.fault]
        if faults:
            raise faults.pop()  # see `Reporter.raise_pending`

    def _learn(self, target: SimulatedStream | EventState | None) -> None:
        learn = self._ordering.host_learns
        if isinstance(target, EventState):
            recording = recording_of(target)
            learn((recording and recording.clock) or {})
        elif target:
            learn(target.order.clock | {target.id: target.issued})
        else:
            learn(self._closed_clock | {stream.id: stream.issued for stream in self.open})
            if self.waits_abroad:
                for clock in (self._known_to_closed, *(stream.order.clock for stream in self.open)):
                    learn(clock)
                self._known_to_closed = {}
        if self._closed_clock:
            self._closed_clock = self._ordering.settle(self._closed_clock)

    def _block(self, call: HostCall, done: Callable[[], bool], streams: list[SimulatedStream]) -> None:
        while not self._system.wait(done):
            self._break_deadlock(call, streams, "can never return", late=True)

    def _break_deadlock(
        self, call: HostCall, streams: list[SimulatedStream], symptom: str, *, late: bool = False
    ) -> None:
        """Names the chain of waits, then lets the streams pass them so that the device stays usable."""
        chain, links = [stream for stream in streams if stream.tasks], []
        for stream in chain:
            waiter, recording = stream.tasks[0].payload
            holder = recording.recorded_on
            fate = "nothing records" if holder is None else f"stream {holder.id} records only after a wait of its own"
            links.append(f"stream {stream.id} waits for {recording.name} at {describe(waiter.site)}, which {fate}")
            if holder is not None and holder not in chain:
                chain.append(holder)
        message = "; ".join([f"{call.name} {symptom}", *links])
        if chain:
            root = next((stream for stream in chain if stream.tasks[0].payload[1].recorded_on is None), chain[-1])
            self._ordering.abandon_wait(root.order)
            self._scheduler.abandon_wait(root)
        fix = "record each event before waiting for it, and never after a wait that depends on it"
        self._reporter.report("deadlock", call, message, fix, late=late)
        if self._reporter.severities["deadlock"] == "silent" or not chain:  # with no wait to give up, it cannot go on
            error = NotModelledError(f"a card would hang here, and the simulator does not: {message}")
            if not late:
                raise error
            self._reporter.pending.append(error)
