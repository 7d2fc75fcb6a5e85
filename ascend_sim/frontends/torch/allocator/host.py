"""The accounts of torch_npu's allocator for pinned memory. Source: CachingHostAllocator.cpp.

Each tensor has bytes of its own. On a card too, a block is reused only when its copies are over.
"""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from ascend_sim.frontends.torch.allocator.caching import CachingAllocator
from ascend_sim.frontends.torch.allocator.settings import MIB
from ascend_sim.frontends.torch.allocator.statistics import Stat
from ascend_sim.runtime.internals import state_of
from ascend_sim.runtime.records import Allocation, Hold


class HostAllocator:
    def __init__(self, allocator: CachingAllocator, forget: Callable[[Allocation], None]) -> None:
        self._allocator = allocator
        self._passed = state_of(allocator.device).backend.passed
        self._forget = forget
        self._holds: dict[Allocation, Hold] = {}
        self._dropped: deque[Hold] = deque()
        self._waiting: deque[Allocation] = deque()
        self._cached: Counter[int] = Counter()
        self.stats = {name: Stat() for name in ("allocations", "allocated_bytes", "active_requests", "active_bytes")}

    def add(self, allocation: Allocation, owner: object) -> None:
        """It returns to the cache when the program drops `owner`."""
        self.collect()
        settings, size = self._allocator.settings, allocation.nbytes
        if size <= min(settings.pinned_max_round_threshold_mb, settings.pinned_max_cached_size_mb) * MIB:
            size = 1 << (size - 1).bit_length()
        allocation.footprint = size
        if self._cached[size]:
            self._cached[size] -= 1
        else:
            self._count("allocations", "allocated_bytes", size, 1)
        self._count("active_requests", "active_bytes", size, 1)
        hold = allocation.hold = self._holds[allocation] = Hold(owner, self._dropped.append)
        hold.held = allocation

    def _count(self, blocks: str, nbytes: str, size: int, change: int) -> None:
        self.stats[blocks].change(change)
        self.stats[nbytes].change(change * size)

    def collect(self) -> None:
        while self._dropped:
            hold = self._dropped.popleft()
            allocation, hold.held = hold.held, None
            del self._holds[allocation]
            self._forget(allocation)
            if allocation.last_use:
                self._waiting.append(allocation)
            else:
                self._cache(allocation.footprint)
        while self._waiting and all(self._passed(*use) for use in self._waiting[0].last_use.items()):
            self._cache(self._waiting.popleft().footprint)

    def _cache(self, size: int) -> None:
        self._count("active_requests", "active_bytes", size, -1)
        if size > self._allocator.settings.pinned_max_cached_size_mb * MIB:
            self._count("allocations", "allocated_bytes", size, -1)
        else:
            self._cached[size] += 1

    def empty_cache(self) -> None:
        self.collect()
        for size, count in self._cached.items():
            self._count("allocations", "allocated_bytes", size, -count)
        self._cached.clear()

    def reset(self, reset: Callable[[Stat], None]) -> None:
        self.collect()
        for stat in self.stats.values():
            reset(stat)

    def figures(self) -> dict[str, Any]:
        """The time that the host takes to pin memory is not modelled, so it reads as zero."""
        self.collect()
        found: dict[str, Any] = {name: stat.figures() for name, stat in self.stats.items()}
        for call, count in ("alloc", found["allocations"]["allocated"]), ("free", found["allocations"]["freed"]):
            found[f"num_host_{call}"] = count
            found[f"host_{call}_time"] = {"total": 0, "max": 0, "min": 0, "count": count, "avg": 0}
        return found
