"""Segments cut into blocks, and the pools that keep the free ones in order of size."""

from __future__ import annotations

import itertools
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ascend_sim.frontends.torch.allocator.statistics import PoolStats
from ascend_sim.runtime.records import Allocation, StreamState

PoolId = tuple[int, int]
DEFAULT_POOL: PoolId = (0, 0)
#: For the ids of graphs' pools and of MemPools.
pool_numbers = itertools.count(1)
Frames = list[dict[str, Any]]


@dataclass(eq=False, slots=True)
class AddressRange:
    """What lies behind an expandable segment."""

    start: int
    page_size: int
    #: The physical pages that are mapped, by the address that each has in the range.
    pages: dict[int, int] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class CachedBlock:
    pool: Pool
    stream: StreamState
    address: int
    size: int
    range: AddressRange | None = None
    is_mapped: bool = True
    previous: CachedBlock | None = None
    next: CachedBlock | None = None
    #: Held by the program, or dropped and waiting for the streams of `record_stream`.
    is_active: bool = False
    awaited_streams: int = 0
    requested: int = 0
    free_since: int = 0  #: in its pool's `searches`

    @property
    def is_split(self) -> bool:
        return self.previous is not None or self.next is not None

    def split(self, size: int) -> CachedBlock:
        """Keeps that many bytes, and returns the rest."""
        following = self.next
        rest = CachedBlock(
            self.pool, self.stream, self.address + size, self.size - size, self.range, self.is_mapped, self, following
        )
        if following is not None:
            following.previous = rest
        self.size, self.next = size, rest
        return rest


class Pool:
    """The blocks that are not active. A block serves only the stream that its segment was made for."""

    def __init__(self, id: PoolId, is_small: bool, stats: PoolStats, splits: bool) -> None:
        self.id, self.is_small, self.stats, self.splits = id, is_small, stats, splits
        self.free: defaultdict[StreamState, list[tuple[int, int, CachedBlock]]] = defaultdict(list)
        self.unmapped: set[CachedBlock] = set()
        #: Physical pages that were unmapped and kept.
        self.spare_pages: list[int] = []
        self.searches = 0

    def add(self, block: CachedBlock) -> None:
        if block.is_mapped:
            block.free_since = self.searches
            insort(self.free[block.stream], (block.size, block.address, block))
        else:
            self.unmapped.add(block)

    def remove(self, block: CachedBlock) -> None:
        if block.is_mapped:
            free = self.free[block.stream]
            del free[bisect_left(free, (block.size, block.address))]
        else:
            self.unmapped.remove(block)

    def merge(self, block: CachedBlock) -> int:
        """A block that is not in the pool takes in its free neighbours. Returns how many."""
        before, after, merged = block.previous, block.next, 0
        if before is not None and not before.is_active and before.is_mapped == block.is_mapped:
            self.remove(before)
            block.address, block.size, block.previous = before.address, block.size + before.size, before.previous
            if before.previous is not None:
                before.previous.next = block
            merged += 1
        if after is not None and not after.is_active and after.is_mapped == block.is_mapped:
            self.remove(after)
            block.size, block.next = block.size + after.size, after.next
            if after.next is not None:
                after.next.previous = block
            merged += 1
        return merged

    def free_blocks(self) -> list[CachedBlock]:
        return [block for free in self.free.values() for _, _, block in free]


class LastOwners:
    """For each stretch of addresses, the dropped allocation that last had work queued on it."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._owners: list[Allocation] = []

    def within(self, start: int, end: int) -> list[Allocation]:
        return self._owners[bisect_right(self._ends, start) : bisect_left(self._starts, end)]

    def note(self, owner: Allocation) -> None:
        start, end = owner.address, owner.address + owner.nbytes
        first, stop = bisect_right(self._ends, start), bisect_left(self._starts, end)
        if first < stop and self._starts[first] == start and self._ends[first] == end:
            self._owners[first] = owner
            return
        starts, ends, owners = [start], [end], [owner]
        if first < stop:
            if self._starts[first] < start:
                starts, ends, owners = [self._starts[first], start], [start, end], [self._owners[first], owner]
            if self._ends[stop - 1] > end:
                starts.append(end)
                ends.append(self._ends[stop - 1])
                owners.append(self._owners[stop - 1])
        self._starts[first:stop], self._ends[first:stop], self._owners[first:stop] = starts, ends, owners
