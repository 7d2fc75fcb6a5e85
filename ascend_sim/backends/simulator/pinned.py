"""Pinned memory that a front end's own host tensors lie in, while streams copy to it and from it."""

import zlib
from typing import NamedTuple

from ascend_sim.backends.simulator.accesses import Access, byte_run
from ascend_sim.backends.simulator.effects import Effects
from ascend_sim.backends.simulator.ordering import HOST
from ascend_sim.backends.simulator.sanitizer import Block, Footprint, Sanitizer
from ascend_sim.backends.simulator.storage import Layout
from ascend_sim.core.callsite import describe
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import Array
from ascend_sim.runtime.commands import Copy
from ascend_sim.runtime.records import Allocation, HostCall, Pointer
from ascend_sim.runtime.reporter import Reporter
from ascend_sim.runtime.system import System


class _Source(NamedTuple):
    """Bytes that a queued copy reads. The host can change them unseen, through numpy, so their checksum is kept."""

    call: HostCall
    stream: int
    ticket: int
    data: Array
    checksum: int


def _new_books(_: System) -> tuple[set[Allocation], dict[Allocation, dict[tuple[int, int], _Source]]]:
    """Pinned memory is the host's, so each of its devices can copy it."""
    return set(), {}


class PinnedMemory:
    def __init__(self, system: System, sanitizer: Sanitizer, reporter: Reporter) -> None:
        self._sanitizer = sanitizer
        self._ordering = sanitizer.ordering
        self._effects = system.shared(Effects)
        self._reporter = reporter
        self._shared, self._sources = system.shared(_new_books)

    def share(self, allocation: Allocation, data: Array) -> None:
        allocation.handle = Block.over(data, allocation.nbytes)
        self._shared.add(allocation)

    def forget(self, allocation: Allocation) -> None:
        """The program has dropped it. Queued copies keep the bytes."""
        self._shared.discard(allocation)
        self._sources.pop(allocation, None)
        allocation.handle = None

    def is_in_flight(self, allocation: Allocation) -> bool:
        """Whether the host has yet to wait for a copy of it."""
        return not self._ordering.host_is_past(allocation.last_use)

    def is_being_written(self, allocation: Allocation, start: int, nbytes: int) -> bool:
        """Whether the host has yet to wait for a copy into these bytes."""
        read, host = byte_run(0, nbytes, "", writes=False), self._ordering.host
        return any(h.conflict(read, start, host.get(queue, 0)) for queue, h in allocation.handle.history.items())

    def touch(self, call: HostCall, allocation: Allocation, view: TensorSpec, what: str, writes: bool) -> None:
        """Checks a read or a write that the host does by itself."""
        self._effects.apply()
        access = Access(0, Layout(view), writes, what)
        self._sanitizer.on_host(Footprint(call, HOST, [access], [allocation.whole()], [allocation.handle]))

    def before_copy(self, copy: Copy) -> None:
        source, target = copy.source, copy.target
        if isinstance(source, Pointer) and source.allocation in self._shared:
            source.allocation.handle.written.known = True  # the host may have written any of it
            if earlier := self._sources.get(source.allocation, {}).pop((source.start, copy.nbytes), None):
                self._compare(source.allocation, earlier)
        if isinstance(target, Pointer):  # a stream may change the bytes, in its order
            for earlier in self._sources.pop(target.allocation, {}).values():
                self._compare(target.allocation, earlier)

    def after_copy(self, copy: Copy, stream: int, ticket: int) -> None:
        source = copy.source
        if not isinstance(source, Pointer) or source.allocation not in self._shared:
            return
        block = source.allocation.handle
        if block.history and not self.is_being_written(source.allocation, source.start, copy.nbytes):
            data = block.run(source.start, copy.nbytes)
            watched = _Source(copy.call, stream, ticket, data, zlib.crc32(data))
            self._sources.setdefault(source.allocation, {})[source.start, copy.nbytes] = watched

    def check_sources(self) -> None:
        """After a wait, for the copies that the host now knows to be over."""
        if not self._sources:
            return
        host, over = self._ordering.host, []
        for allocation, sources in list(self._sources.items()):
            ended = [key for key, source in sources.items() if source.ticket <= host.get(source.stream, 0)]
            over += [(allocation, sources.pop(key)) for key in ended]
            if not sources:
                del self._sources[allocation]
        for allocation, source in over:
            self._compare(allocation, source)

    def _compare(self, allocation: Allocation, source: _Source) -> None:
        if zlib.crc32(source.data.data) != source.checksum:
            self._reporter.report(
                "race",
                source.call,
                f"{source.call.name} on stream {source.stream} reads the pinned buffer from "
                f"{describe(allocation.site)}, and the host changed those bytes before it had waited for the copy",
                f"synchronise stream {source.stream} before the host writes these bytes",
            )
