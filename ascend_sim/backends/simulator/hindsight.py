"""Judges interpreted kernels, whose accesses are known only once they have run.

Their order with other work is noted when they are issued, so the verdict does not depend on simulated time.
"""

from collections import deque
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ascend_sim.backends.simulator.accesses import Access
from ascend_sim.backends.simulator.ordering import HOST, Clock, Ordering, StreamOrder
from ascend_sim.backends.simulator.regions import ByteSet, runs_or_extent
from ascend_sim.backends.simulator.reuse import known_to_heir
from ascend_sim.backends.simulator.unwritten import Written
from ascend_sim.core.callsite import describe
from ascend_sim.runtime.records import Allocation, HostCall, Pointer
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.system import System

#: Of a stream that the host never waits for, only this many kernels are remembered.
_MOST_KEPT = 4096


class Touch(NamedTuple):
    """The bytes of one allocation that a line reads or writes."""

    call: HostCall
    stream: int
    allocation: Allocation
    bytes: ByteSet
    writes: bool
    what: str
    line: str

    def __str__(self) -> str:
        who = "the host" if self.stream == HOST else f"stream {self.stream}"
        return f"{self.call.name} on {who} {'writes' if self.writes else 'reads'} {self.what}"


@dataclass(eq=False, slots=True)
class WatchedKernel:
    stream: int
    ticket: int
    touches: list[Touch] | None = None  #: None until it has run
    #: The loads that found poison which the kernel had not stored itself.
    suspects: Sequence[Touch] = ()
    written: dict[Allocation, Written] = field(default_factory=dict)
    #: The comparisons that wait for its touches.
    waiting: list[Callable[[], None]] = field(default_factory=list)


#: For each allocation that an access can meet: its former owners, which count only for a write.
_Owners = dict[Allocation, Sequence[Allocation]]


def touch_of(call: HostCall, stream: int, access: Access, allocation: Allocation, base: int) -> Touch:
    starts, length = runs_or_extent(access.layout, base)
    touched = ByteSet().union(starts, starts + length) if length else ByteSet()
    return Touch(call, stream, allocation, touched, access.writes, access.what, describe(call.site))


class KernelLedger:
    """One for all devices of a system, since one of them can copy from another's memory."""

    def __init__(self, _: System) -> None:
        #: By stream, oldest first: those that later work may still race with.
        self.kernels: dict[int, deque[WatchedKernel]] = {}
        #: Which bytes are written is tracked in the order of issue. So it waits here, behind a kernel yet to run.
        self.backlog: deque[WatchedKernel | Callable[[], None]] = deque()


class Hindsight:
    def __init__(self, reporter: Reporter, ordering: Ordering, ledger: KernelLedger, enabled: bool) -> None:
        self._reporter, self._ordering, self._enabled = reporter, ordering, enabled
        self.kernels, self.backlog = ledger.kernels, ledger.backlog

    def issue(self, order: StreamOrder, ticket: int, allocations: Sequence[Allocation]) -> WatchedKernel:
        kernel = WatchedKernel(order.id, ticket)
        if self._enabled:
            self._ordering.in_turn(order, ticket, lambda: self._place(kernel, order.clock, allocations))
        return kernel

    def _place(self, kernel: WatchedKernel, clock: Clock, allocations: Sequence[Allocation]) -> None:
        owners: _Owners = {allocation: tuple(allocation.former) for allocation in allocations}
        earlier = list(self._unordered_accesses(kernel.stream, clock, owners))
        if earlier:
            kernel.waiting.append(lambda: self._compare(kernel.touches or (), earlier, owners, True))
        for rival, heirs in self._unordered_kernels(kernel.stream, clock, owners):
            self._once_run([kernel, rival], lambda: kernel.touches or (), rival, heirs, True)
        self.kernels.setdefault(kernel.stream, deque(maxlen=_MOST_KEPT)).append(kernel)
        self.backlog.append(kernel)

    def meet(
        self, call: HostCall, stream: int, accesses: Sequence[Access], at: Sequence[Pointer], clock: Clock, late: bool
    ) -> None:
        """Any other call, as it is issued."""
        self._forget_settled()
        if self.kernels.keys() <= {stream}:
            return

        def touches() -> list[Touch]:
            return [touch_of(call, stream, access, *at[access.slot][:2]) for access in accesses]

        owners: _Owners = {at[x.slot].allocation: tuple(at[x.slot].allocation.former) for x in accesses}
        for rival, heirs in self._unordered_kernels(stream, clock, owners):
            if rival.touches is None or any(x.allocation in owners or any(heirs.values()) for x in rival.touches):
                self._once_run([rival], touches, rival, heirs, late)

    def has_run(
        self, kernel: WatchedKernel, touches: list[Touch], suspects: Sequence[Touch], written: dict[Allocation, Written]
    ) -> None:
        kernel.touches, kernel.suspects, kernel.written = touches, suspects, written
        try:
            while kernel.waiting:
                kernel.waiting.pop(0)()
        finally:
            self._work_off_backlog()

    def abandon(self, streams: Container[int]) -> None:
        """Their device is closing, so what has not run never will."""
        for kernel in list(self.backlog):
            if isinstance(kernel, WatchedKernel) and kernel.stream in streams and kernel.touches is None:
                self.has_run(kernel, [], (), {})

    def _work_off_backlog(self) -> None:
        while self.backlog:
            first = self.backlog[0]
            if isinstance(first, WatchedKernel) and first.touches is None:
                return
            self.backlog.popleft()
            if isinstance(first, WatchedKernel):
                self._track_written(first)
            else:
                first()

    def _track_written(self, kernel: WatchedKernel) -> None:
        gaps = [(load, kernel.written[load.allocation].missing(load.bytes)) for load in kernel.suspects]
        for touch in kernel.touches or ():
            if touch.writes:
                kernel.written[touch.allocation].mark_bytes(touch.bytes)
        for load, gap in gaps:
            if gap:
                message = f"{load}, but byte {gap.starts[0]} of {origin(load.allocation)} was never written"
                fix = "write the tensor before using it, or mask the load; empty leaves memory undefined"
                self._reporter.report("uninitialized", load.call, message, fix, late=True, location=load.line)

    def _forget_settled(self) -> None:
        for stream, kernels in list(self.kernels.items()) if not self._ordering.blocked else ():
            while kernels and kernels[0].ticket <= self._ordering.host.get(stream, 0):
                kernels.popleft()
            if not kernels or stream not in self._ordering.relevant:
                del self.kernels[stream]

    def _unordered_accesses(self, stream: int, clock: Clock, owners: _Owners) -> Iterator[Touch]:
        for allocation, formers in owners.items():
            for owner in (allocation, *formers):
                for other, history in (owner.history or {}).items():
                    if other != stream and other in self._ordering.relevant:
                        known = clock.get(other, 0) if owner is allocation else known_to_heir(owner, other, clock)
                        yield from (touch_of(x[1], other, x[2], owner, x[3]) for x in history.after(known))

    def _unordered_kernels(self, stream: int, clock: Clock, owners: _Owners) -> Iterator[tuple[WatchedKernel, _Owners]]:
        """Each with the former owners in which the pool has not waited for it."""
        for other, kernels in self.kernels.items():
            for rival in reversed(kernels) if other != stream and other in self._ordering.relevant else ():
                if rival.ticket <= clock.get(other, 0):
                    break
                heirs: _Owners = {
                    heir: [former for former in formers if rival.ticket > known_to_heir(former, other, clock)]
                    for heir, formers in owners.items()
                }
                yield rival, heirs

    def _once_run(
        self,
        kernels: list[WatchedKernel],
        later: Callable[[], Sequence[Touch]],
        rival: WatchedKernel,
        owners: _Owners,
        late: bool,
    ) -> None:
        if pending := next((kernel for kernel in kernels if kernel.touches is None), None):
            pending.waiting.append(lambda: self._once_run(kernels, later, rival, owners, True))
        else:
            self._compare(later(), rival.touches or (), owners, late)

    def _compare(self, later: Sequence[Touch], earlier: Sequence[Touch], owners: _Owners, late: bool) -> None:
        for new in later:
            for old in earlier:
                reused = new.writes and old.allocation in owners.get(new.allocation, ())
                if reused or (old.allocation is new.allocation and (new.writes or old.writes)):
                    shift = old.allocation.address - new.allocation.address
                    theirs = ByteSet(old.bytes.starts + shift, old.bytes.ends + shift).within(0, new.allocation.nbytes)
                    size = new.allocation.nbytes
                    if shared := new.bytes.without(theirs.complement(size), size):
                        self._report_race(new, old, shared, late)
                        return

    def _report_race(self, new: Touch, old: Touch, shared: ByteSet, late: bool) -> None:
        where = f"bytes [{shared.starts[0]}, {shared.ends[0]}) of {origin(new.allocation)}"
        if old.allocation is not new.allocation:
            where += ", which the allocator has reused"
            fix = f"call record_stream on the dropped tensor with stream {old.stream}, or wait for that stream"
        elif HOST in (new.stream, old.stream):
            fix = f"synchronise stream {max(new.stream, old.stream)} before the host touches these bytes"
        else:
            fix = f"record an event on stream {old.stream} after its access, and make stream {new.stream} wait for it"
        message = f"{new}, and {old} at {old.line}, with no order between them: {where}"
        self._reporter.report("race", new.call, message, fix, late=late, location=new.line)


def origin(allocation: Allocation) -> str:
    return f"the {allocation.nbytes}-byte buffer from {describe(allocation.site)}"
