"""Checks each call's memory accesses when it is issued."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from ascend_sim.backends.simulator.accesses import Access, Endangered
from ascend_sim.backends.simulator.hindsight import Hindsight, KernelLedger, origin
from ascend_sim.backends.simulator.history import History, Seen
from ascend_sim.backends.simulator.ordering import HOST, Clock, Ordering, StreamOrder
from ascend_sim.backends.simulator.regions import coincide, overlap
from ascend_sim.backends.simulator.reuse import Clash, first_clash, forget_settled
from ascend_sim.backends.simulator.storage import Layout, Storage
from ascend_sim.backends.simulator.unwritten import Written
from ascend_sim.core.callsite import describe
from ascend_sim.core.dtypes import Array
from ascend_sim.runtime.records import Allocation, HostCall, Pointer
from ascend_sim.runtime.reporter import Reporter


class Block(Storage):
    """An allocation's bytes, with what the sanitizer knows of them."""

    __slots__ = ("history", "written")

    def __init__(self, nbytes: int) -> None:
        Storage.__init__(self, nbytes)  # quicker than super()
        self.written = Written(nbytes)
        self.history: dict[int, History] = {}  #: by stream

    @classmethod
    def over(cls, data: Array, nbytes: int) -> "Block":
        """Bytes that the program also reads and writes by itself."""
        block = cls(nbytes)
        block._data, block.written.known = data, True
        return block

    def remember(self, seen: Seen, stream: int, ordering: Ordering) -> None:
        history = self.history.get(stream)
        if history is None:
            if self.history:
                for closed in self.history.keys() - ordering.relevant:
                    del self.history[closed]
            history = self.history[stream] = History()
        elif len(history) >= history.limit and not ordering.blocked:  # an abandoned wait orders nothing
            history.forget(ordering.host.get(stream, 0))
        history.add(seen)


def block_of(allocation: Allocation) -> Block:
    block: Block | None = allocation.handle
    if block is None:
        block = allocation.handle = Block(allocation.nbytes)
        allocation.history = block.history
    return block


@dataclass(slots=True)
class Footprint:
    """The memory that one call touches, from a stream or the host. An access's slot indexes both lists."""

    call: HostCall
    stream: int
    accesses: Sequence[Access]
    pointers: Sequence[Pointer]
    blocks: list[Block | None]


def _who(stream: int) -> str:
    return "the host" if stream == HOST else f"stream {stream}"


def _doing(call: HostCall, access: Access, stream: int) -> str:
    kernel = f" (kernel {access.kernel})" if access.kernel else ""
    return f"{call.name}{kernel} on {_who(stream)} {'writes' if access.writes else 'reads'} {access.what}"


def _shared_bytes(a: Layout, a_base: int, b: Layout, b_base: int) -> str:
    return f"bytes [{max(a_base + a.low, b_base + b.low)}, {min(a_base + a.high, b_base + b.high)})"


class Sanitizer:
    def __init__(self, reporter: Reporter, ordering: Ordering, ledger: KernelLedger, enabled: bool) -> None:
        self.ordering = ordering
        self._reporter = reporter
        self.is_enabled = enabled
        self.hindsight = Hindsight(reporter, ordering, ledger, enabled)

    def locate(
        self, call: HostCall, accesses: Sequence[Access], pointers: Sequence[Pointer], stream: int
    ) -> Footprint | None:
        """Finds the block behind each pointer in use. None, unless that is an error, if an access would fault."""
        blocks: list[Block | None] = [None] * len(pointers)
        for access in accesses:
            allocation, base, room = pointers[access.slot]
            layout = access.layout
            if allocation.freed is not None:
                self._reporter.report(
                    "use-after-free",
                    call,
                    f"{_doing(call, access, stream)} in {origin(allocation)}, "
                    f"which was freed at {describe(allocation.freed.site)}",
                    "free the buffer after its last use",
                    kernel=access.kernel,
                )
                return None
            if layout.low < 0 or layout.high > room:
                self._report_out_of_bounds(call, access, pointers[access.slot], stream)
                if base + layout.low < 0 or base + layout.high > allocation.nbytes:  # a card knows nothing of parts
                    return None
            blocks[access.slot] = allocation.handle or block_of(allocation)
            if access.endangers and blocks.count(allocation.handle) > 1:
                for endangered in access.endangers:
                    self._check_overlap(call, access, endangered, pointers)
        return Footprint(call, stream, accesses, pointers, blocks)

    def _report_out_of_bounds(self, call: HostCall, access: Access, pointer: Pointer, stream: int) -> None:
        allocation, base, room = pointer
        low, high = base + access.layout.low, base + access.layout.high
        message = f"{_doing(call, access, stream)}: bytes [{low}, {high}) of {origin(allocation)}"
        if low >= 0 and high <= allocation.nbytes:
            message += f", of which it was given only [{base}, {base + room})"
        fix = "correct the shape, strides or offset"
        if low >= max(base, 0):
            fix += f", or give it {high - base - room} more bytes"
        self._reporter.report("out-of-bounds", call, message, fix, kernel=access.kernel)

    def _check_overlap(
        self, call: HostCall, write: Access, endangered: Endangered, pointers: Sequence[Pointer]
    ) -> None:
        read, reader, writer = endangered.read, endangered.reader.type, endangered.writer.type
        (allocation, base, _), (home, start, _) = pointers[write.slot], pointers[read.slot]
        views = write.layout, base, read.layout, start
        if home is not allocation or not overlap(*views):
            return
        in_place = coincide(*views)
        if in_place and endangered.may_coincide:
            return
        self._reporter.report(
            "overlap",
            call,
            f"{call.name} (kernel {writer}) writes {write.what} over {read.what}, which kernel {reader} has "
            f"yet to read: {_shared_bytes(*views)} of {origin(allocation)}",
            "clone the input first, or give the output memory of its own",
            kernel=writer,
            at_most_warn=in_place,  # a kernel that holds all of it at once does no harm, and its tiling is unknown
        )

    def check_own_workspace(self, footprint: Footprint) -> None:
        """The last access is the workspace's, which must lie clear of the call's tensors."""
        call, pointers = footprint.call, footprint.pointers
        *others, workspace = footprint.accesses
        allocation, base, _ = pointers[workspace.slot]
        for access in others:
            home, start, _ = pointers[access.slot]
            if home is allocation and overlap(access.layout, start, workspace.layout, base):
                self._reporter.report(
                    "workspace",
                    call,
                    f"{_doing(call, access, footprint.stream)}, which overlaps its workspace: "
                    f"bytes [{base}, {base + workspace.layout.high}) of {origin(allocation)}",
                    "give the workspace bytes of its own",
                    kernel=access.kernel,
                )
                return

    def on_stream(self, footprint: Footprint, order: StreamOrder, ticket: int) -> None:
        if not self.is_enabled:
            return
        if order.waiting_for is None:
            order.advance(self.ordering.host, ticket)
            self._check(footprint, order.clock, False)
            self._remember(footprint, ticket)
        else:
            self.ordering.in_turn(order, ticket, partial(self._judge_late, footprint, order, ticket))

    def _judge_late(self, footprint: Footprint, order: StreamOrder, ticket: int) -> None:
        self._check(footprint, order.clock, True)
        self._remember(footprint, ticket)

    def on_host(self, footprint: Footprint) -> None:
        if self.is_enabled:
            self._check(footprint, self.ordering.host, False)
            # Work queued later comes after this anyway; only work that is queued but not yet judged needs to see it.
            self._remember(footprint, self.ordering.host_tick() if self.ordering.blocked else 0)

    def _check(self, footprint: Footprint, clock: Clock, late: bool) -> None:
        call, accesses, blocks = footprint.call, footprint.accesses, footprint.blocks
        if self.hindsight.kernels:
            self.hindsight.meet(call, footprint.stream, accesses, footprint.pointers, clock, late)
        if self.ordering.has_several_streams:  # the host and one stream cannot meet in reused memory
            self._check_reuse(footprint, clock, late)
        for access in accesses:
            block = blocks[access.slot]
            if block is None or not block.history:
                continue
            for other, history in block.history.items():
                if other != footprint.stream and other in self.ordering.relevant:
                    seen = history.conflict(access, footprint.pointers[access.slot][1], clock.get(other, 0))
                    if seen is not None:
                        self._report_race(footprint, access, other, seen, late)
        if self.hindsight.backlog:
            self.hindsight.backlog.append(partial(self._track_written_late, footprint))
        else:
            self._check_written(footprint, late)
            self._mark_written(footprint)

    def _track_written_late(self, footprint: Footprint) -> None:
        self._check_written(footprint, True)
        self._mark_written(footprint)

    def _check_written(self, footprint: Footprint, late: bool) -> None:
        call, blocks = footprint.call, footprint.blocks
        for access in footprint.accesses:
            block = blocks[access.slot]
            if access.computed_by and block is not None and block.written.known is not True:
                allocation, base, _ = footprint.pointers[access.slot]
                gap = block.written.first_gap(access.layout, base)
                if gap is not None:
                    self._reporter.report(
                        "uninitialized",
                        call,
                        f"{call.name} (kernel {access.computed_by}) computes on {access.what}, "
                        f"but byte {gap} of {origin(allocation)} was never written",
                        "write the tensor before using it; empty and malloc leave memory undefined",
                        kernel=access.computed_by,
                        late=late,
                    )

    def _check_reuse(self, footprint: Footprint, clock: Clock, late: bool) -> None:
        for access in footprint.accesses:
            allocation, base, _ = footprint.pointers[access.slot]
            if not (access.writes and allocation.former):
                continue
            if clash := first_clash(allocation, access, base, footprint.stream, clock, self.ordering):
                self._report_reuse(footprint, access, clash, late)
            forget_settled(allocation, access, self.ordering)

    def _report_reuse(self, footprint: Footprint, access: Access, clash: Clash, late: bool) -> None:
        former, other, (_, other_call, earlier, _) = clash
        allocation = footprint.pointers[access.slot][0]
        if other == allocation.place.stream.id:
            fix = f"make {_who(footprint.stream)} wait for stream {other} after the new tensor is made on it"
        else:
            fix = (
                f"call record_stream on the dropped tensor with stream {other}, "
                f"or keep that tensor until {_who(footprint.stream)} has waited for stream {other}"
            )
        self._reporter.report(
            "race",
            footprint.call,
            f"{_doing(footprint.call, access, footprint.stream)} in memory that the allocator has reused: "
            f"{origin(former)} was dropped, but {_doing(other_call, earlier, other)} in it at "
            f"{describe(other_call.site)}, with no order between them",
            fix,
            kernel=access.kernel,
            late=late,
        )

    def _report_race(self, footprint: Footprint, access: Access, other: int, seen: Seen, late: bool) -> None:
        call, stream = footprint.call, footprint.stream
        allocation, base, _ = footprint.pointers[access.slot]
        _, other_call, earlier, other_base = seen
        shared_workspace = access.is_workspace and earlier.is_workspace
        if other_call.name.startswith("Hccl"):
            fix = "call wait() on the collective's work before you read its result or write its tensors"
        elif HOST in (stream, other):
            fix = f"synchronise stream {max(stream, other)} before the host touches these bytes"
        else:
            fix = f"record an event on stream {other} after its access, and make stream {stream} wait for it"
        self._reporter.report(
            "workspace" if shared_workspace else "race",
            call,
            f"{_doing(call, access, stream)}, and {_doing(other_call, earlier, other)} at "
            f"{describe(other_call.site)}, with no order between them: "
            f"{_shared_bytes(access.layout, base, earlier.layout, other_base)} of {origin(allocation)}",
            f"give each stream its own workspace, or {fix}" if shared_workspace else fix,
            kernel=access.kernel,
            late=late,
        )

    def _mark_written(self, footprint: Footprint) -> None:
        pointers, blocks = footprint.pointers, footprint.blocks
        for access in footprint.accesses:
            block = blocks[access.slot]
            if block is None:
                continue
            base = pointers[access.slot][1]
            if access.copy_of is not None and (source := blocks[access.copy_of.slot]) is not None:
                origin = access.copy_of
                block.written.copy_from(access.layout, base, source.written, origin.layout, pointers[origin.slot][1])
            elif access.writes and not (access.is_workspace or access.is_upper_bound):
                block.written.mark(access.layout, base)

    def _remember(self, footprint: Footprint, ticket: int) -> None:
        call, stream, pointers, blocks = footprint.call, footprint.stream, footprint.pointers, footprint.blocks
        for access in footprint.accesses if ticket else ():
            if (block := blocks[access.slot]) is not None:
                block.remember((ticket, call, access, pointers[access.slot][1]), stream, self.ordering)

    def on_free(self, call: HostCall, allocation: Allocation) -> None:
        host, relevant = self.ordering.host, self.ordering.relevant
        busy = [q.id for q, ticket in allocation.last_use.items() if q.id in relevant and ticket > host.get(q.id, 0)]
        if not busy:
            return
        history = allocation.handle.history if allocation.handle else {}
        uses: dict[int, Seen] = {id: history[id].last for id in busy if id in history}
        stream, use, kernel = busy[-1], "it has work", None
        if uses:  # the latest, since earlier ones are often ordered before it
            stream = max(uses, key=lambda id: uses[id][1].id)
            _, user, access, _ = uses[stream]
            use, kernel = f"{_doing(user, access, stream)} at {describe(user.site)}", access.kernel
        self._reporter.report(
            "use-after-free",
            call,
            f"{origin(allocation)} is freed, but the host has not waited for stream {stream}, where {use}",
            f"synchronise {' and '.join(map(_who, busy))} first, "
            "or just drop the buffer, which releases it in stream order",
            kernel=kernel,
            late=True,
        )
