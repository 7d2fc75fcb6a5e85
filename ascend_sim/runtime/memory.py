"""Accounts for device memory: raw allocations, and a stream-ordered caching pool for tensors and workspaces."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Any, Protocol

from ascend_sim.core.callsite import CallSite, describe
from ascend_sim.core.errors import AclError, Status
from ascend_sim.runtime.backend import Backend
from ascend_sim.runtime.records import Allocation, Hold, MemoryKind, Pointer, StreamState
from ascend_sim.runtime.tracer import Tracer
from ascend_sim.trace import wording

_POOL_GRAIN = 512


@dataclass(frozen=True)
class MemoryUse:
    """Device memory, in bytes."""

    capacity: int
    used: int  #: by what the program holds, padding included
    peak: int  #: the most that `used` has been, workspaces included
    reserved: int  #: `used`, plus what the pool keeps for reuse


class FrontEndPool(Protocol):
    """A framework's own allocator. It serves storages and workspaces, from what it gets by `Memory.reserve`."""

    def take(self, nbytes: int, kind: MemoryKind, stream: StreamState, site: CallSite) -> Allocation:
        """The allocation has a `place`."""

    def give_back(self, allocation: Allocation) -> None: ...
    def empty_cache(self) -> None: ...


class Memory:
    def __init__(self, backend: Backend[Any], tracer: Tracer) -> None:
        self._backend = backend
        self._tracer = tracer
        self._padding = backend.soc.malloc_padding
        #: Added to a size before that is rounded down to the pool's grain.
        self._slack = self._padding + _POOL_GRAIN - 1
        self.used = self.peak = self.reserved = self._workspace = 0
        self.live: dict[Allocation, Hold | None] = {}
        #: Filled by finalisers, which can run at any moment and so do nothing else.
        self._dropped: deque[Hold] = deque()
        self._on_drop = self._dropped.append
        self._cached: dict[int, deque[Allocation]] = {}
        self._retiring: deque[Allocation] = deque()
        self._lent: Pointer | None = None  #: what `lend` gave last
        self.front_end_pool: FrontEndPool | None = None
        self._segments: dict[int, int] = {}  #: the sizes of what that pool holds, by address

    def allocate(
        self, nbytes: int, kind: MemoryKind, stream: StreamState, site: CallSite, owner: object = None
    ) -> Allocation:
        """With an `owner`, the memory is given back when the program drops that."""
        if self._dropped:
            self.collect()
        if self.front_end_pool is not None and (kind == "storage" or kind == "workspace"):
            allocation = self.front_end_pool.take(nbytes, kind, stream, site)
        else:
            allocation = self._take(nbytes, kind, stream, site)
        hold = None
        if owner is not None:
            hold = Hold(owner, self._on_drop)
            hold.held = allocation
        self.live[allocation] = hold
        self.used += allocation.footprint
        if self.used > self.peak:
            self.peak = self.used
        if kind == "workspace":
            self._workspace += allocation.footprint
        if self._tracer.recorders:
            self._tracer.allocated(allocation)
            self.sample()
        return allocation

    def _take(self, nbytes: int, kind: MemoryKind, stream: StreamState, site: CallSite) -> Allocation:
        if kind == "tensor" or kind == "workspace":
            footprint = (nbytes + self._slack) & -_POOL_GRAIN if nbytes else 0
            previous = self._reusable(footprint, stream)
        else:
            footprint = 0 if kind == "pinned" else -(-nbytes // 32) * 32 + self._padding
            previous = None
        if previous is None:
            address = self._reserve(nbytes, footprint, kind) if nbytes else 0
            return Allocation(address, nbytes, footprint, kind, site, {})
        # The new owner takes over the pending use, so that the block is not handed on or released too early.
        ticket = previous.last_use.get(stream)
        inherited = (stream, ticket) if ticket else previous.inherited
        return Allocation(previous.address, nbytes, footprint, kind, site, {}, inherited)

    def lend(self, nbytes: int, stream: StreamState) -> Pointer | None:
        """A short cut for `allocate` and `give_back` of a workspace, if the stream has just had one of this size."""
        blocks = self._cached.get((nbytes + self._slack) & -_POOL_GRAIN)
        if not blocks or self._dropped or self._tracer.recorders:
            return None
        last = blocks[-1]
        if last.kind != "workspace" or last.nbytes != nbytes or stream not in last.last_use:
            return None
        if self.used + last.footprint > self.peak:
            self.peak = self.used + last.footprint
        if self._lent is None or self._lent.allocation is not last:
            self._lent = last.whole()
        return self._lent

    def reserve(self, nbytes: int) -> int | None:
        """Device memory for the front end's pool, or None if there is not enough."""
        address = self._try_reserve(nbytes, nbytes, "storage")
        if address is not None:
            self._segments[address] = nbytes
            self.reserved += nbytes
        return address

    def unreserve(self, address: int) -> None:
        self.reserved -= self._segments.pop(address)
        self._backend.release(address, False)

    def _reusable(self, footprint: int, stream: StreamState) -> Allocation | None:
        """A cached block whose work is finished, or lies on this stream and so runs first."""
        blocks = self._cached.get(footprint)
        if blocks:
            if self._is_idle(blocks[-1], stream):
                return blocks.pop()
            if self._is_idle(blocks[0], stream):
                return blocks.popleft()
        return None

    def _is_idle(self, allocation: Allocation, ignoring: StreamState | None = None) -> bool:
        for stream, ticket in allocation.last_use.items():
            if stream is not ignoring and not self._backend.passed(stream, ticket):
                return False
        inherited = allocation.inherited
        return inherited is None or inherited[0] is ignoring or self._backend.passed(*inherited)

    def _reserve(self, nbytes: int, footprint: int, kind: MemoryKind) -> int:
        if self.reserved > 2 * self.peak:  # sizes keep changing, so the cache is not being hit
            self._release_cached()
        while self._retiring and self._is_idle(self._retiring[0]):
            self._release(self._retiring.popleft())
        address = self._try_reserve(nbytes, footprint, kind)
        if address is None:
            self._backend.drain()
            self.empty_cache()
            address = self._try_reserve(nbytes, footprint, kind)
        if address is None:
            raise AclError(
                Status.RT_MEMORY_ALLOCATION, self._explain_shortage(nbytes, kind), soc=self._backend.soc.name
            )
        self.reserved += footprint
        return address

    def _try_reserve(self, nbytes: int, footprint: int, kind: MemoryKind) -> int | None:
        if self.reserved + footprint > self._backend.capacity:
            return None
        size = nbytes if kind in ("raw", "pinned") else footprint - self._padding  # the back end pads again
        try:
            return self._backend.allocate(size, kind == "pinned")
        except AclError as error:
            if error.status != Status.RT_MEMORY_ALLOCATION:
                raise
            return None

    def largest_holders(self) -> str:
        """One line for each, after a line break."""
        held: Counter[str] = Counter()
        for allocation in self.live:
            kind = "tensor" if allocation.kind == "storage" else allocation.kind
            held[f"{kind} memory from {describe(allocation.site)}"] += allocation.footprint
        return "".join(f"\n  {wording.size(size)} of {what}" for what, size in held.most_common(5) if size)

    def _explain_shortage(self, nbytes: int, kind: MemoryKind) -> str:
        holders = self.largest_holders()
        return (
            f"out of memory for {wording.size(nbytes)} of {kind} memory: {wording.size(self.used)} of "
            f"{wording.size(self._backend.capacity)} is in use" + (f", most of it as:{holders}" if holders else "")
        )

    def free(self, allocation: Allocation) -> None:
        """Raw memory goes back at once, whatever is queued on it, as with aclrtFree."""
        if allocation.kind in ("raw", "pinned"):
            self._forget(allocation)
            self._release(allocation)
        else:
            self.give_back(allocation)

    def give_back(self, allocation: Allocation) -> None:
        """Returns memory in stream order."""
        self._forget(allocation)
        if allocation.place is not None and self.front_end_pool is not None:
            self.front_end_pool.give_back(allocation)
        elif allocation.kind == "raw" or allocation.kind == "pinned":
            self._retiring.append(allocation)
        elif allocation.footprint in self._cached:
            self._cached[allocation.footprint].append(allocation)
        elif allocation.footprint:
            self._cached[allocation.footprint] = deque([allocation])

    def collect(self) -> None:
        while self._dropped:
            allocation = self._dropped.popleft().held
            if allocation in self.live:
                self.give_back(allocation)

    def empty_cache(self) -> None:
        """Releases every block that is neither held nor still in use by a stream."""
        self.collect()
        if self.front_end_pool is not None:
            self.front_end_pool.empty_cache()
        self._release_cached()
        self._retiring = self._release_idle(self._retiring)

    def _release_cached(self) -> None:
        kept = {size: self._release_idle(blocks) for size, blocks in self._cached.items()}
        self._cached = {size: blocks for size, blocks in kept.items() if blocks}

    def _release_idle(self, blocks: deque[Allocation]) -> deque[Allocation]:
        busy: deque[Allocation] = deque()
        for block in blocks:
            if self._is_idle(block):
                self._release(block)
            else:
                busy.append(block)
        return busy

    def release_all(self) -> None:
        for allocation in list(self.live):
            self.give_back(allocation)
        for blocks in (self._retiring, *self._cached.values()):
            while blocks:
                self._release(blocks.pop())
        for address in list(self._segments):
            self.unreserve(address)

    def _forget(self, allocation: Allocation) -> None:
        del self.live[allocation]
        if not allocation.in_graph:
            allocation.handle = None  # queued work keeps what it needs of it
        self.used -= allocation.footprint
        if allocation.kind == "workspace":
            self._workspace -= allocation.footprint
        if self._tracer.recorders:
            self._tracer.freed(allocation)
            self.sample()

    def _release(self, allocation: Allocation) -> None:
        self.reserved -= allocation.footprint
        self._backend.release(allocation.address, allocation.kind == "pinned")

    def sample(self) -> None:
        for recorder in self._tracer.recorders:
            recorder.memory(
                time_ns=self._backend.now_ns, allocated=self.used, reserved=self.reserved, workspace=self._workspace
            )
