"""What lies behind a Device: its calls, handles and memory, and the one road from each to the back end."""

import itertools
import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ascend_sim.core.callsite import call_site, describe
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.errors import AclError, Status
from ascend_sim.runtime.backend import Backend
from ascend_sim.runtime.commands import Collective, Command, Free, Record, Reset, Wait
from ascend_sim.runtime.device_code import CodeRun, RunCode
from ascend_sim.runtime.host import FrameworkCost
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.meetings import Meeting, Peers, Share
from ascend_sim.runtime.memory import Memory, MemoryUse
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import (
    Allocation,
    EventState,
    Hold,
    HostCall,
    MemoryKind,
    Pointer,
    SignalKind,
    StreamState,
)
from ascend_sim.runtime.system import System
from ascend_sim.runtime.tracer import Tracer

_EVENT_CALLS = {Record: "aclrtRecordEvent", Wait: "aclrtStreamWaitEvent", Reset: "aclrtResetEvent"}
_NOTIFY_CALLS = {Record: "aclrtRecordNotify", Wait: "aclrtWaitAndResetNotify"}


class CommandTaker(Protocol):
    """Gets a stream's commands in place of the back end: a graph, an update of one, or a model's task list."""

    #: If it is, the host cannot wait for the whole device.
    is_capture: bool

    def take(self, stream: StreamState, command: Command) -> None: ...
    def joins(self, stream: StreamState, command: Command) -> bool: ...
    def holds(self, event: EventState) -> bool: ...


class DeviceState:
    """Methods that are not atomic are parts of ones that are."""

    def __init__(self, system: System, backend: Backend[Any], tracer: Tracer, options: Options) -> None:
        self.system = system
        self.lock = system.lock
        self.backend = backend
        self.host = backend.host
        self.tracer = tracer
        self.options = options
        self.observers = tracer.observers
        self.memory = Memory(backend, tracer)
        self.closed = False
        self.calls = 0
        #: See `internals.keeping_upper_bounds`.
        self.keeps_upper_bounds = False
        #: The streams whose commands go to a graph, and not to the back end.
        self.captures: dict[StreamState, CommandTaker] = {}
        #: The call that is replaying a graph.
        self.replay: HostCall | None = None
        self._event_ids = itertools.count()
        self._holds: dict[StreamState | EventState, Hold] = {}
        self._dropped: deque[Hold] = deque()

    def begin(self, name: str, ours: int = 2) -> HostCall:
        """`ours` is how many callers are known to be the library's."""
        if self.closed:
            raise ValueError(f"{name}: the device is closed; use its tensors inside the `with` block")
        if self.replay:
            return HostCall(self.replay.id, name, self.replay.site, self.replay.start_ns, replayed=True)
        self.calls += 1
        return HostCall(self.calls, name, call_site(ours), self.backend.now_ns)

    def end(
        self,
        call: HostCall,
        kind: str,
        stream: StreamState | None = None,
        event: int | None = None,
        inputs: Sequence[TensorSpec] = (),
    ) -> None:
        """A launch stays on the calling thread, inside the program's ranges. The task queue's part has its own row."""
        if not self.tracer.recorders or call.replayed:
            return
        if not (call.dequeued and kind == "plan"):
            self.tracer.host_call(call, kind, self.backend.now_ns, stream.id if stream else None, event, inputs)
        if call.dequeued:
            self.calls += 1
            name, kind = (call.name, kind) if kind == "plan" else (f"Dequeue@{call.name}", "other")
            self.tracer.host_call(
                HostCall(self.calls, name, call.site, call.dequeued[0]), kind, call.dequeued[1], thread=2
            )

    def submit(self, stream: StreamState, command: Command) -> None:
        if self.captures and self._is_captured(stream, command):
            self.captures[stream].take(stream, command)
            return
        self.backend.submit(stream, command)
        stream.issued = ticket = stream.issued + 1
        for pointer in command.pointers:
            pointer[0].last_use[stream] = ticket
        if type(command) is Record:
            command.event.record_call = command.call.id

    @atomic
    def issue(self, name: str, make: Callable[[HostCall], Any], stream: StreamState | None, kind: str = "copy") -> None:
        """One call with one command, which the host does at once if there is no stream."""
        command = make(self.begin(name))
        if stream:
            self.submit(stream, command)
        else:
            self.backend.perform(command)
        self.end(command.call, kind, stream)

    def _is_captured(self, stream: StreamState, command: Command) -> bool:
        return stream in self.captures or any(taker.joins(stream, command) for taker in set(self.captures.values()))

    def _require_not_captured(self, target: StreamState | EventState | None, name: str) -> None:
        if any(taker.is_capture for taker in self.captures.values()) if target is None else target in self.captures:
            raise AclError(
                Status.RT_STREAM_CAPTURED, "the host cannot wait for a stream that is being captured", operator=name
            )
        if isinstance(target, EventState) and any(taker.holds(target) for taker in self.captures.values()):
            raise AclError(Status.RT_EVENT_CAPTURED, "this event was recorded in a capture", operator=name)

    def refuse(self, refusal: AclError, call: HostCall) -> None:
        """Raises it, unless an observer wants the program to go on."""
        refusal.location = describe(call.site)
        answers = [observer.refused(refusal) for observer in self.observers]
        if not any(answers):
            raise refusal.with_traceback(None) from None  # the planner's frames would bury the user's line

    @atomic
    def note_unchecked(self, name: str, how: str) -> None:
        for recorder in self.tracer.recorders:
            recorder.note(time_ns=self.backend.now_ns, name=f"not checked: {name}", text=how)
        for observer in self.observers:
            observer.unchecked(name, how)

    @atomic
    def note_cpu_fallback(self, name: str, location: str | None) -> None:
        for recorder in self.tracer.recorders:
            recorder.note(time_ns=self.backend.now_ns, name=name, text="ran on the CPU, as on a card")
        for observer in self.observers:
            observer.fell_back(name, location)

    # Memory

    @atomic
    def allocate(self, owner: object, nbytes: int, kind: MemoryKind, stream: StreamState) -> Pointer:
        """The memory returns, in stream order, when the program drops `owner`."""
        # A pool hit takes no host time and is no call of the runtime, so only a profile needs to tell the two apart.
        call = None
        if self.tracer.recorders or self.closed:
            call = self.begin("aclrtMallocHost" if kind == "pinned" else "aclrtMalloc")
        allocation = self.memory.allocate(nbytes, kind, stream, call_site(5), owner)
        if self.captures:
            allocation.in_graph = stream in self.captures
        if call and self.backend.now_ns > call.start_ns:
            self.end(call, "memory")
        return allocation.whole()

    @atomic
    def free(self, allocation: Allocation) -> None:
        if self.closed:
            return
        call = self.begin("aclrtFreeHost" if allocation.kind == "pinned" else "aclrtFree")
        if allocation.freed:
            message = f"this buffer was already freed at {describe(allocation.freed.site)}"
            self.backend.reporter.report("use-after-free", call, message, "free it once")
            return
        self.backend.perform(Free(call, allocation))
        allocation.freed = call
        self.memory.free(allocation)
        self.end(call, "memory")

    @atomic
    def memory_use(self) -> MemoryUse:
        memory = self.memory
        memory.collect()
        return MemoryUse(self.backend.capacity, memory.used, memory.peak, memory.reserved)

    @atomic
    def empty_cache(self) -> None:
        self.memory.empty_cache()

    # Streams and events

    @atomic
    def open_stream(self, owner: object, priority: int) -> StreamState:
        self.begin("aclrtCreateStream")
        self._destroy_dropped()
        stream: StreamState = self.backend.open_stream(min(max(operator.index(priority), 0), 7))
        self._hold(owner, stream)
        return stream

    @atomic
    def open_event(self, owner: object, kind: SignalKind, timing: bool) -> EventState:
        self.begin("aclrtCreateEvent")
        self._destroy_dropped()
        event = EventState(next(self._event_ids), kind, timing or kind == "plain")
        self.backend.open_event(event)
        self._hold(owner, event)
        return event

    def _hold(self, owner: object, held: StreamState | EventState) -> None:
        hold = self._holds[held] = Hold(owner, self._dropped.append)
        hold.held = held

    @atomic
    def close_stream(self, stream: StreamState) -> None:
        stream.closed = True
        self._dropped.append(self._holds[stream])

    def _destroy_dropped(self) -> None:
        """A stream is destroyed only once its work is done."""
        for _ in range(len(self._dropped)):
            held = self._dropped[0].held
            if held in self._holds and isinstance(held, StreamState) and not self.backend.passed(held, held.issued):
                self._dropped.rotate(-1)
                continue
            if held in self._holds:  # a stream that was closed comes here again when it is dropped
                self.backend.destroy(held)
                del self._holds[held]
            self._dropped.popleft()

    @atomic
    def submit_event(self, stream: StreamState, kind: type[Record | Wait | Reset], event: EventState) -> None:
        call = self.begin((_NOTIFY_CALLS if event.kind == "notify" else _EVENT_CALLS)[kind])
        self.submit(stream, kind(call, event))
        if kind is Wait:
            is_own = event in self._holds  # each device numbers its own calls
            self.end(call, "wait", stream, event.record_call if is_own else None)
        else:
            self.end(call, "record", stream)

    @atomic
    def query(self, target: StreamState | EventState) -> bool:
        name = "aclrtStreamQuery" if isinstance(target, StreamState) else "aclrtQueryEventStatus"
        if self.captures:
            self._require_not_captured(target, name)
        return self.backend.query(self.begin(name), target)

    @atomic
    def elapsed_ms(self, start: EventState, end: EventState) -> float:
        return self.backend.elapsed_ms(start, end)

    def wait_for(self, target: StreamState | EventState | None, timeout_ms: int = -1) -> None:
        """None is the whole device."""
        stream = target if isinstance(target, StreamState) else None
        name = f"aclrtSynchronize{'Stream' if stream else 'Event' if target else 'Device'}"
        if operator.index(timeout_ms) != -1 and timeout_ms <= 0:
            reason = f"timeout_ms is {timeout_ms}; it must be positive, or -1 for none"
            raise AclError(Status.RT_PARAM_INVALID, reason, operator=name)
        if self.captures:
            self._require_not_captured(target, name)
        self.memory.collect()
        if timeout_ms == -1 and not isinstance(target, EventState):
            self.host.empty_queue()
        call = self.begin(name)
        try:
            self.backend.synchronize(call, target, timeout_ms)
        finally:
            self.end(call, "synchronize", stream, target.record_call if isinstance(target, EventState) else None)
            for observer in self.observers:
                observer.waited()

    synchronize = atomic(wait_for)

    @atomic
    def drain(self) -> None:
        if not self.closed:
            self.backend.drain()

    @atomic
    def submit_code(self, stream: StreamState, name: str, run: Callable[..., CodeRun]) -> None:
        command = RunCode(self.begin(name), run)
        self.submit(stream, command)
        self.end(command.call, "launch", stream)

    # Collectives

    @atomic
    def submit_collective(
        self, stream: StreamState, name: str, shares: Sequence[Share], peers: Peers, host_ns: int
    ) -> Sequence[Meeting]:
        """There are no meetings if the stream is being captured."""
        command = Collective(self.begin(name), shares, peers, host_ns)
        self.submit(stream, command)
        self.end(command.call, "launch", stream)
        return command.meetings

    @atomic
    def wait_until(self, done: Callable[[], bool]) -> None:
        """It orders nothing for the program."""
        self.system.run_until(done)

    @atomic
    def spend(self, duration_ns: int) -> None:
        self.system.spend(duration_ns)

    @atomic
    def charge(self, cost: FrameworkCost) -> None:
        if not self.replay:
            self.host.charge(cost)

    # Lifetime

    def close(self, *, clean: bool) -> None:
        """Unless `clean`, it reports nothing more, since an error is already on its way out."""
        if self.closed:
            return
        try:
            if clean:
                self.synchronize(None, -1)
        finally:
            for observer in self.observers:
                observer.closing()
            self._release_all(clean)

    @atomic
    def _release_all(self, reports_leaks: bool) -> None:
        call = self.begin("aclrtResetDevice")
        try:
            self.backend.drain()
        finally:
            self.memory.collect()
            held = [allocation for allocation in self.memory.live if allocation.kind in ("raw", "pinned")]
            self.closed = True
            self.memory.release_all()
            self.backend.close(call, held if reports_leaks else [])
