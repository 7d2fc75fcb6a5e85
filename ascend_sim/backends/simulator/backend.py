"""The simulator as a Backend."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from ascend_sim.backends.simulator.collectives import Collectives
from ascend_sim.backends.simulator.copies import Copies
from ascend_sim.backends.simulator.device_code import CodeLaunches
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.events import Events, time_stamp_ns
from ascend_sim.backends.simulator.failures import abort
from ascend_sim.backends.simulator.gates import Gates, word_at
from ascend_sim.backends.simulator.hindsight import KernelLedger
from ascend_sim.backends.simulator.host import SimulatedHost
from ascend_sim.backends.simulator.interpreted import InterpretedLaunches
from ascend_sim.backends.simulator.kernels import Engines
from ascend_sim.backends.simulator.lag import Lag
from ascend_sim.backends.simulator.launches import Launches
from ascend_sim.backends.simulator.mapping import Mappings
from ascend_sim.backends.simulator.ordering import HOST, Clock, Ordering, StreamOrder
from ascend_sim.backends.simulator.pinned import PinnedMemory
from ascend_sim.backends.simulator.sanitizer import Block, Sanitizer
from ascend_sim.backends.simulator.scheduler import QueuedTask, Scheduler, SimulatedStream
from ascend_sim.backends.simulator.streams import Streams
from ascend_sim.core.dtypes import Array
from ascend_sim.core.errors import AclError, Status
from ascend_sim.core.soc import Soc
from ascend_sim.runtime.commands import (
    Collective,
    Command,
    Copy,
    Fill,
    Free,
    Gate,
    HostCommand,
    InterpretedLaunch,
    Launch,
    Record,
    Reset,
    Wait,
)
from ascend_sim.runtime.device_code import RunCode
from ascend_sim.runtime.options import Options
from ascend_sim.runtime.records import Allocation, EventState, HostCall, Pointer, StreamState
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.system import System
from ascend_sim.runtime.tracer import Tracer
from ascend_sim.timing import CostModel

_FIRST_ADDRESS = 0x1240_0000_0000
#: The manual promises 64. Programs that run on cards assume more, and torch_npu deals memory out in units of 512.
_ALIGNMENT = 512
_HUGE_PAGE = 2 << 20


def _new_ordering(_: System) -> Ordering:
    """One for all devices of a system, since an order between two streams can lead through another device."""
    return Ordering()


class _Addresses:
    """One range for all devices of a system. None is used twice, so a stale address cannot pass for a live one."""

    def __init__(self, _: System) -> None:
        self._next = _FIRST_ADDRESS

    def take(self, nbytes: int) -> int:
        alignment = _HUGE_PAGE if nbytes > _HUGE_PAGE // 2 else _ALIGNMENT
        address = -(-self._next // alignment) * alignment
        self._next = address + nbytes + _ALIGNMENT
        return address


class Simulator:
    simulated = True

    def __init__(self, system: System, soc: Soc, options: Options, tracer: Tracer) -> None:
        model, ordering = CostModel(soc, options.calibration), system.shared(_new_ordering)
        self.soc = soc
        self.capacity = options.memory_bytes or soc.memory_bytes
        self._system = system
        self._recorders = tracer.recorders
        speed = options.host_speed or model.host_speed
        self._costs = model.host = model.host.at_speed(speed)
        self.host = SimulatedHost(system, soc, model.host, speed)
        self._scheduler = system.shared(Scheduler)
        self._effects = system.shared(Effects)
        self.reporter = Reporter(options, tracer, self._effects.now_ns)
        self._sanitizer = Sanitizer(self.reporter, ordering, system.shared(KernelLedger), options.sanitize is not False)
        self._streams = Streams(system, soc, self.host, ordering, self.reporter)
        self._events = Events(soc, model.host, self._scheduler, ordering, tracer)
        self.pinned = PinnedMemory(system, self._sanitizer, self.reporter)
        self.mappings = Mappings(self._sanitizer, options.sanitize is not False)
        self._gates = Gates(system, ordering, model.host.record_ns)
        engines = Engines(soc, model, options.fabric)
        self._copies = Copies(engines, self._sanitizer, self._effects, tracer, options.values)
        code = CodeLaunches(system, engines, self._sanitizer, self.reporter, tracer, options)
        self._launches = Launches(
            engines, self.host, self._sanitizer, self._effects, self.reporter, tracer, options.values, code
        )
        self._lag = Lag(system, self.host, self._launches)
        #: For each other command: checks and prices it, and gives its tasks. Nothing is queued until that has passed.
        self._tasks_of: dict[type, Callable[[Any, SimulatedStream], list[QueuedTask]]] = {
            InterpretedLaunch: InterpretedLaunches(
                engines, self._sanitizer, self._effects, self.reporter, tracer, options.values
            ).tasks,
            RunCode: code.tasks,
            Copy: self._copy_tasks,
            Fill: self._copies.tasks,
            Collective: Collectives(system, self.host, self._sanitizer, tracer, options.values).tasks,
            Record: self._events.record,
            Wait: self._wait_tasks,
            Reset: self._events.reset,
            Gate: self._gates.tasks,
        }
        self._host_stream = SimulatedStream(StreamOrder(HOST, set()))
        self._saturate = soc.overflow_modes[0] == "saturate"
        self._addresses = system.shared(_Addresses)

    def submit(self, stream: SimulatedStream, command: Command) -> None:
        call = command.call
        if type(command) is not Launch:
            self._effects.apply()
            tasks = self._tasks_of[type(command)](command, stream)
        else:
            if self._effects.due:
                self._effects.apply_due()
            launch = self._launches.admit(command, stream, stream.issued + 1)
            is_special = call.replayed or command.is_inner or launch.faults or launch.shapes is not None
            if launch.steps and not (is_special or self._recorders) and self._lag.takes(launch):
                return
            tasks = self._launches.tasks(launch, command.is_inner)
        if tasks:
            self._streams.enqueue(call, stream, tasks)
        elif not call.replayed:  # a launch with no kernel
            self.host.pay(call, self.host.phase_2_ns)

    def revise(self, stream: SimulatedStream, ticket: int, command: Launch) -> bool:
        order = stream.order
        if not order.is_held_before(ticket):
            return False
        with order.replacing(ticket):
            tasks = self._launches.tasks(self._launches.admit(command, stream, ticket), command.is_inner)
        self._streams.replace(command.call, stream, tasks)
        return True

    def _copy_tasks(self, command: Copy, stream: SimulatedStream) -> list[QueuedTask]:
        self.pinned.before_copy(command)
        tasks = self._copies.tasks(command, stream)
        self.pinned.after_copy(command, stream.id, stream.issued + 1)
        return tasks

    def _wait_tasks(self, command: Wait, stream: SimulatedStream) -> list[QueuedTask]:
        self._streams.waits_abroad |= command.event not in self._events.open
        return self._events.wait(command, stream)

    def perform(self, command: HostCommand) -> Array | None:
        self._effects.apply()
        if isinstance(command, Free):
            self._sanitizer.on_free(command.call, command.allocation)
            return None
        values, task = self._copies.at_once(command)
        if task:
            task.ticket = 0
            self._system.spend(task.host_ns)
            self._scheduler.submit(self._host_stream, task)
            while self._host_stream.tasks:  # such a copy counts as the host's own work, and not as a wait
                self._system.spend(int(self._system.next_timer_ns()) - self._system.now_ns)
        return values

    def apply_effects(self) -> None:
        """Gives memory the values of all tasks that have ended."""
        self._effects.apply()

    def abort(self, stream: StreamState) -> None:
        self._effects.apply()
        abort(self._system, self._sanitizer.ordering, cast(SimulatedStream, stream))

    @property
    def commands_queued(self) -> int:
        return sum(stream.issued for stream in self._streams.open)

    @property
    def is_held_by_host(self) -> bool:
        """Whether a stream has yet to pass a gate."""
        return any(not self.passed(*place) for place in self._gates.last.items())

    def word_at(self, pointer: Pointer) -> tuple[int, Clock]:
        return word_at(pointer, self._sanitizer.ordering, self._streams.open)

    def allocate(self, nbytes: int, pinned: bool) -> int:
        self._system.spend(self._costs.malloc_ns)
        return self._addresses.take(nbytes)

    def release(self, address: int, pinned: bool) -> None:
        self._system.spend(self._costs.free_ns)

    def lend(self, allocation: Allocation, data: Array) -> None:
        """Keeps a new allocation's bytes in `data`, which a C program reads and writes unseen."""
        allocation.handle = Block.over(data, allocation.nbytes)

    def open_stream(self, priority: int) -> SimulatedStream:
        return self._streams.add(self._saturate)

    def open_event(self, event: EventState) -> None:
        self._events.add(event)

    def destroy(self, target: SimulatedStream | EventState) -> None:
        if isinstance(target, EventState):
            self._events.remove(target)
        else:
            self._effects.apply()
            self._gates.last.pop(target, None)
            self._streams.remove(target)

    def query(self, call: HostCall, target: SimulatedStream | EventState) -> bool:
        done = self._streams.query(call, target)
        self.pinned.check_sources()
        return done

    def synchronize(self, call: HostCall, target: SimulatedStream | EventState | None, timeout_ms: int) -> None:
        try:
            self._streams.synchronize(call, target, timeout_ms)
        finally:
            self.pinned.check_sources()

    def passed(self, stream: SimulatedStream, ticket: int) -> bool:
        if stream.passed < ticket:
            self._system.catch_up()
        return stream.passed >= ticket or not stream.tasks

    def drain(self) -> None:
        self._streams.drain()

    @property
    def now_ns(self) -> int:
        return self._system.now_ns

    def elapsed_ms(self, start: EventState, end: EventState) -> float:
        start_ns = time_stamp_ns(start)
        return (time_stamp_ns(end) - start_ns) / 1e6

    def overflow_flag(self, stream: SimulatedStream, clear: bool) -> bool:
        self.drain()
        raised, stream.overflowed = stream.overflowed, stream.overflowed and not clear
        return raised

    def set_overflow_mode(self, mode: str) -> None:
        if mode not in self.soc.overflow_modes:
            reason = f"{self.soc.arch} has only the {self.soc.overflow_modes[0]} overflow mode"
            raise AclError(Status.RT_FEATURE_NOT_SUPPORT, reason, operator="aclrtSetDeviceSatMode", soc=self.soc.name)
        self._saturate = mode == "saturate"

    def close(self, call: HostCall, leaked: Sequence[Allocation]) -> None:
        self._effects.discard(self._streams.open)
        self._sanitizer.hindsight.abandon({stream.id for stream in self._streams.open})
        for stream in list(self._streams.open):
            self._streams.remove(stream)
        by_site: dict[Any, list[int]] = {}
        for allocation in leaked:
            by_site.setdefault(allocation.site, []).append(allocation.nbytes)
        self.reporter.pending.clear()
        for site, sizes in by_site.items():
            count = f"{len(sizes)} buffers" if len(sizes) > 1 else "a buffer"
            message = f"the device is closing, and {sum(sizes)} bytes in {count} allocated here were never freed"
            self.reporter.report("leak", HostCall(call.id, "aclrtMalloc", site, 0), message, "call free()", late=True)
        self.reporter.raise_pending()
