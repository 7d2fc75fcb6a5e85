"""torch_npu's caching allocator. Source: NPUCachingAllocator.cpp.

Like the vendor's, it hands a dropped block out again at once, whatever is still queued on it.
"""

import threading
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ascend_sim.core.callsite import CallSite
from ascend_sim.core.errors import AclError, Status
from ascend_sim.frontends.torch.allocator.blocks import DEFAULT_POOL, CachedBlock, LastOwners, Pool, PoolId
from ascend_sim.frontends.torch.allocator.card import CardMemory
from ascend_sim.frontends.torch.allocator.segments import Segments
from ascend_sim.frontends.torch.allocator.settings import (
    HUGE_PAGE,
    LARGEST_SMALL_BLOCK,
    MIB,
    SMALLEST_BLOCK,
    AllocatorSettings,
)
from ascend_sim.frontends.torch.allocator.statistics import Statistics
from ascend_sim.frontends.torch.allocator.uncached import Uncached
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.internals import state_of
from ascend_sim.runtime.records import Allocation, MemoryKind, StreamState

#: With `multi_stream_lazy_reclaim`, this many blocks may wait before the allocator looks at their streams.
_MOST_WAITING = 512


@dataclass(eq=False)
class Pools:
    """The default pair, or that of a MemPool."""

    small: Pool
    large: Pool
    serves_on_shortage: bool
    #: Gives the MemPool while the program holds it.
    owner: Callable[[], object] = lambda: None


def _size(nbytes: int) -> str:
    for unit, power in ("GiB", 30), ("MiB", 20), ("KiB", 10):
        if nbytes > 1 << power:
            return f"{nbytes / (1 << power):.2f} {unit}"
    return f"{nbytes} bytes"


def _size_with_room_to_grow(block: CachedBlock) -> int:
    return block.size + (block.next.size if block.next is not None and not block.next.is_mapped else 0)


class CachingAllocator:
    """Callers hold `lock`, in an atomic function."""

    def __init__(self, device: Device, settings: AllocatorSettings, index: int = 0) -> None:
        state = state_of(device)
        self.device, self.lock, self.memory = device, state.lock, state.memory
        self.card, self.stats = CardMemory(device), Statistics()
        self.segments = Segments(self.card, self.stats, settings)
        self.configure(settings)
        self.first_max_split_size = int(self._oversize) if self._oversize != float("inf") else -1
        self.limit: int | None = None
        self.set_fraction(settings.per_process_memory_fraction)
        self._index = index
        self._passed = state.backend.passed
        self._padding = device.soc.malloc_padding
        self._uncached = Uncached(self.card, self._padding)
        self.pools: dict[PoolId, Pools] = {}
        self._default = self.add_pools(DEFAULT_POOL)
        #: The open `use_mem_pool` blocks, each with its thread.
        self.scopes: list[tuple[int, Pools]] = []
        #: During a capture, what serves the captured streams.
        self.graph_pools: Pools | None = None
        self._captures = state.captures
        self._active: set[CachedBlock] = set()
        #: For each stream, the dropped blocks that wait for it, each with the ticket that it has to pass.
        self._waiting: dict[StreamState, deque[tuple[int, CachedBlock]]] = {}
        self._owners = LastOwners()
        self.memory.front_end_pool = self

    def configure(self, settings: AllocatorSettings) -> None:
        self.settings = self.segments.settings = settings
        self._oversize = settings.max_split_size_mb * MIB

    def set_fraction(self, fraction: float) -> None:
        self.limit = int(fraction * self.card.total) if fraction < 1 else None

    def add_pools(self, id: PoolId, *, serves_on_shortage: bool = False, splits: bool = True) -> Pools:
        small, large = Pool(id, True, self.stats.small, splits), Pool(id, False, self.stats.large, splits)
        self.pools[id] = Pools(small, large, serves_on_shortage)
        return self.pools[id]

    def blocks(self, id: PoolId = DEFAULT_POOL) -> list[CachedBlock]:
        """Those of one MemPool, or else all."""
        free = (
            block for pair in self.pools.values() for pool in (pair.small, pair.large) for block in pool.free_blocks()
        )
        return [block for block in (*self._active, *free) if id in (DEFAULT_POOL, block.pool.id)]

    # Taking

    def take(self, nbytes: int, kind: MemoryKind, stream: StreamState, site: CallSite) -> Allocation:
        if not nbytes:
            return Allocation(0, 0, 0, kind, site, {})
        if kind in self._uncached.kinds:
            return self._take_uncached(nbytes, kind, stream, site)
        if self._waiting and not self._may_put_off_reclaiming():
            self._reclaim()
        size = self.settings.block_size(nbytes + self._padding)
        pools = self._pools_of_thread() if self.scopes else self._default
        if self.graph_pools and stream in self._captures:
            pools = self.graph_pools
        pool = pools.small if size <= LARGEST_SMALL_BLOCK else pools.large
        block = self._best_fit(pool, stream, size) or self._after_a_miss(pool, stream, size)
        if block.range is not None and size >= HUGE_PAGE:
            block = self._aligned(block, size)
        self._activate(block, size, nbytes)
        allocation = Allocation(block.address, nbytes, block.size, kind, site, {})
        allocation.place, allocation.former = block, self._owners.within(block.address, block.address + nbytes)
        return allocation

    def _take_uncached(self, nbytes: int, kind: MemoryKind, stream: StreamState, site: CallSite) -> Allocation:
        address, size = self._uncached.take(nbytes, kind, stream)
        if address is None:
            self.empty_cache()
            address, size = self._uncached.take(nbytes, kind, stream)
        if address is None:
            raise self._shortage(size)
        return Allocation(address, nbytes, size, kind, site, place=self._uncached)

    def _pools_of_thread(self) -> Pools:
        thread = threading.get_ident()
        return next((pools for owner, pools in reversed(self.scopes) if owner == thread), self._default)

    def _best_fit(self, pool: Pool, stream: StreamState, size: int) -> CachedBlock | None:
        pool.searches += 1
        free = pool.free[stream]
        index = bisect_left(free, (size,))
        if index < len(free) and free[index][2].range is not None:
            index = self._among_expandable(free, index)
        if index == len(free):
            return None
        found = free[index][0]
        if found >= self._oversize and (
            size < self._oversize or found >= size + self.settings.max_non_split_rounding_mb * MIB
        ):
            return None
        return free.pop(index)[2]

    def _among_expandable(self, free: list[tuple[int, int, CachedBlock]], index: int) -> int:
        """A block that can grow counts as that large, so a hole is filled first."""
        if not self.settings.expandable_segments:
            return next((at for at in range(index, len(free)) if free[at][2].range is None), len(free))
        while index + 1 < len(free) and (
            _size_with_room_to_grow(free[index + 1][2]) < _size_with_room_to_grow(free[index][2])
        ):
            index += 1
        return index

    def _after_a_miss(self, pool: Pool, stream: StreamState, size: int) -> CachedBlock:
        if self._waiting and self.settings.multi_stream_lazy_reclaim:
            self._reclaim()
            if block := self._best_fit(pool, stream, size):
                return block
        if self.limit is not None and self.settings.garbage_collection_threshold:
            self.segments.collect_garbage(self._default.large, self.limit)
        if block := self._new_block(pool, stream, size) or self._borrow(pool, stream, size):
            return block
        if self.segments.release_oversize(pool, stream, size) and (block := self._new_block(pool, stream, size)):
            return block
        if not self._captures:
            self.empty_cache()
        self.stats.counts["alloc_retries"] += 1
        if block := self._new_block(pool, stream, size):
            return block
        self.stats.counts["ooms"] += 1
        if self.segments.history:
            self.segments.history.note_shortage(size, stream, pool.id, self.card.free)
        raise self._shortage(self.settings.segment_size(size))

    def _new_block(self, pool: Pool, stream: StreamState, size: int) -> CachedBlock | None:
        segment_size = self.settings.segment_size(size)
        needed = self.stats.reserved + segment_size
        if self.limit is not None and needed > self.limit:
            return None
        if (
            self.settings.throw_on_npumalloc_oom
            and needed > self.settings.per_process_memory_fraction * self.card.total
        ):
            self.stats.counts["oom_rejections"] += 1
            raise self._shortage(segment_size, " It was preemptively rejected, by per_process_memory_fraction.")
        return self.segments.new_block(pool, stream, size)

    def _borrow(self, pool: Pool, stream: StreamState, size: int) -> CachedBlock | None:
        lenders = (pair for pair in self.pools.values() if pair.serves_on_shortage and pair.owner())
        fits = (self._best_fit(pair.small if pool.is_small else pair.large, stream, size) for pair in lenders)
        return next(filter(None, fits), None) if pool.id == DEFAULT_POOL else None

    def _shortage(self, size: int, remark: str = "") -> AclError:
        allocated, active = (self.stats.total(name)["current"] for name in ("allocated_bytes", "active_bytes"))
        allowed = "" if self.limit is None else f"{_size(self.limit)} allowed; "
        room = self.card.free if self.limit is None else min(self.card.free, self.limit - self.stats.reserved)
        if not remark and room + self.stats.reserved - active >= size:
            remark = " Enough is unused, but it is cached in pieces or for other streams; see expandable_segments."
        holders = self.memory.largest_holders()
        reason = (
            f"NPU out of memory. Tried to allocate {_size(size)} "
            f"(NPU {self._index}; {_size(self.card.total)} total capacity; "
            f"{_size(allocated)} already allocated; {_size(active)} current active; {_size(self.card.free)} free; "
            f"{allowed}{_size(self.stats.reserved)} reserved in total by PyTorch).{remark}"
        )
        reason += f" Most is held as:{holders}" if holders else ""
        return AclError(Status.RT_MEMORY_ALLOCATION, reason, soc=self.device.soc.name)

    def _aligned(self, block: CachedBlock, size: int) -> CachedBlock:
        skipped = -block.address % (self.settings.base_addr_aligned_kb * 1024 or 1)
        if not skipped or skipped + size > block.size:
            return block
        aligned = block.split(skipped)
        block.pool.add(block)
        return aligned

    def _activate(self, block: CachedBlock, size: int, requested: int) -> None:
        pool, spare = block.pool, block.size - size
        stats, was_split = pool.stats, block.previous is not None or block.next is not None
        if pool.is_small or self.settings.expandable_segments:
            splits = pool.splits and spare >= SMALLEST_BLOCK
        else:
            splits = pool.splits and spare > LARGEST_SMALL_BLOCK and size < self._oversize
        if splits:
            pool.add(block.split(size))
        size = block.size
        if block.range is None:
            if was_split:
                stats.inactive_split_bytes.current -= size
                stats.inactive_split.current -= not splits
            elif splits:
                stats.inactive_split_bytes.add(spare)
                stats.inactive_split.add(1)
        block.is_active, block.requested = True, requested
        self._active.add(block)
        stats.allocation.add(1)
        stats.allocated_bytes.add(size)
        stats.active.add(1)
        stats.active_bytes.add(size)
        stats.requested_bytes.add(requested)
        if size >= self._oversize:
            self.stats.oversize_allocations.add(1)
        if self.segments.history:
            self.segments.history.note("alloc", block, requested)

    # Giving back

    def give_back(self, allocation: Allocation) -> None:
        block = allocation.place
        if block is self._uncached:
            self._uncached.give_back(allocation.address, allocation.kind)
            return
        allocation.former = ()
        if allocation.history and not allocation.in_graph:
            self._owners.note(allocation)
        stats = block.pool.stats
        stats.allocation.current -= 1
        stats.allocated_bytes.current -= block.size
        if block.size >= self._oversize:
            self.stats.oversize_allocations.current -= 1
        if self.segments.history:
            self.segments.history.note("free_requested", block, block.requested)
        if not allocation.awaited:
            self._deactivate(block)
            return
        block.awaited_streams = len(allocation.awaited)
        for stream in allocation.awaited:
            self._waiting.setdefault(stream, deque()).append((stream.issued, block))

    def _may_put_off_reclaiming(self) -> bool:
        return self.settings.multi_stream_lazy_reclaim and sum(map(len, self._waiting.values())) <= _MOST_WAITING

    def _reclaim(self) -> None:
        for stream, waiting in list(self._waiting.items()):
            while waiting and self._passed(stream, waiting[0][0]):
                block = waiting.popleft()[1]
                block.awaited_streams -= 1
                if not block.awaited_streams:
                    self._deactivate(block)
            if not waiting:
                del self._waiting[stream]

    def _deactivate(self, block: CachedBlock) -> None:
        if self.segments.history:
            self.segments.history.note("free_completed", block, block.requested)
        pool, size = block.pool, block.size
        stats = pool.stats
        block.is_active = False
        self._active.remove(block)
        merged = pool.merge(block)
        pool.add(block)
        if block.range is None:
            is_split = block.previous is not None or block.next is not None
            stats.inactive_split.change(is_split - merged)
            stats.inactive_split_bytes.change(size if is_split else size - block.size)
        stats.active.current -= 1
        stats.active_bytes.current -= size
        stats.requested_bytes.current -= block.requested

    def empty_cache(self, *, keeps_pages: bool = False) -> None:
        """Waits for the device. A MemPool keeps its memory for as long as it is in use."""
        self.card.synchronize()
        self._uncached.release_all()
        self.stats.counts["sync_all_streams"] += 1
        self._reclaim()
        self._owners = LastOwners()
        for pools in self.pools.values():
            if pools.owner() is None:
                self.segments.release_free(pools.large, keeps_pages=keeps_pages)
                self.segments.release_free(pools.small, keeps_pages=keeps_pages)
