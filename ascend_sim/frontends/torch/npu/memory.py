"""The memory functions of `torch.npu`. Sizes are in bytes."""

import contextlib
import functools
import operator
import pickle
import sys
import threading
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ascend_sim.core.errors import NotModelledError, require_choice
from ascend_sim.core.files import new_file
from ascend_sim.frontends.torch.allocator import settings as _settings
from ascend_sim.frontends.torch.allocator.blocks import DEFAULT_POOL, PoolId, pool_numbers
from ascend_sim.frontends.torch.allocator.caching import CachingAllocator, Pools
from ascend_sim.frontends.torch.allocator.history import CONTEXTS, AllocatorHistory, describe_segments
from ascend_sim.frontends.torch.allocator.host import HostAllocator
from ascend_sim.frontends.torch.allocator.statistics import Stat
from ascend_sim.frontends.torch.allocator.summary import summary
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error, require_type
from ascend_sim.frontends.torch.kernels import device_call
from ascend_sim.frontends.torch.npu.devices import index_of, require_present
from ascend_sim.frontends.torch.pinned import host_allocator
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.stream_pool import stream_at, stream_behind
from ascend_sim.runtime.internals import pooled_buffer
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.tensor import Buffer

_Result = TypeVar("_Result")
#: What `caching_allocator_alloc` gave, by address.
_raw: dict[int, Buffer] = {}


@atomic
def _after_collecting(allocator: CachingAllocator, action: Callable[[CachingAllocator], Any]) -> Any:
    allocator.memory.collect()
    return action(allocator)


@device_call
def _ask(action: Callable[[CachingAllocator], _Result], device: Any = None) -> _Result:
    """Runs it when the allocator has taken back all that the program has dropped."""
    with session.on(index_of(device)):
        result: _Result = _after_collecting(session.allocator, action)
    return result


def _ask_each(action: Callable[[CachingAllocator], _Result]) -> dict[int, _Result]:
    """For what torch_npu does on every device that is in use."""
    return {index: _ask(action, index) for index in sorted({*session.allocators, session.current.index})}


def _ask_host(action: Callable[[HostAllocator], _Result]) -> _Result:
    return _ask(lambda _: action(host_allocator()))


def _flat(nested: dict[str, Any], prefix: str = "") -> OrderedDict[str, int]:
    found: dict[str, int] = {}
    for name, value in nested.items():
        found |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return OrderedDict(sorted(found.items()))


# Statistics


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, Any]:
    if not session.initialised:
        return {}
    return _ask(lambda it: it.stats.figures() | {"max_split_size": it.first_max_split_size}, device)


def memory_stats(device: Any = None) -> OrderedDict[str, int]:
    return _flat(memory_stats_as_nested_dict(device))


def _total(name: str, figure: str, device: Any) -> int:
    index = index_of(device)
    return _ask(lambda it: it.stats.total(name)[figure], index) if session.initialised else 0


def memory_allocated(device: Any = None) -> int:
    return _total("allocated_bytes", "current", device)


def max_memory_allocated(device: Any = None) -> int:
    return _total("allocated_bytes", "peak", device)


def memory_reserved(device: Any = None) -> int:
    return _total("reserved_bytes", "current", device)


def max_memory_reserved(device: Any = None) -> int:
    return _total("reserved_bytes", "peak", device)


def reset_peak_memory_stats(device: Any = None) -> None:
    _ask(lambda it: it.stats.reset_peak(), device)


def reset_accumulated_memory_stats(device: Any = None) -> None:
    _ask(lambda it: it.stats.reset_accumulated(), device)


def _older_name(name: str, function: Callable[[Any], _Result]) -> Callable[..., _Result]:
    def older(device: Any = None) -> _Result:
        warnings.warn(f"torch_npu.npu.{name} now calls {function.__name__}", DeprecationWarning, stacklevel=2)
        return function(device)

    older.__name__ = older.__qualname__ = name
    return older


memory_cached = _older_name("memory_cached", memory_reserved)
max_memory_cached = _older_name("max_memory_cached", max_memory_reserved)
reset_max_memory_allocated = _older_name("reset_max_memory_allocated", reset_peak_memory_stats)
reset_max_memory_cached = _older_name("reset_max_memory_cached", reset_peak_memory_stats)


def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    return summary(_ask(lambda it: it.stats.figures(), device), abbreviated, index_of(device))


def mem_get_info(device: Any = None) -> tuple[int, int]:
    require_present(device)
    return _ask(lambda it: (it.card.free, it.card.total), device)


# Control


def empty_cache() -> None:
    if session.initialised:
        _ask_each(lambda it: it.memory.empty_cache())


def empty_virt_addr_cache() -> None:
    """Unmaps the free pages, and keeps them for later use."""
    if session.initialised:
        if not session.allocator.settings.expandable_segments:
            raise RuntimeError("Unsupported config for empty_virt_addr_cache: it needs expandable_segments")
        _ask_each(lambda it: it.empty_cache(keeps_pages=True))


def set_per_process_memory_fraction(fraction: float, device: Any = None) -> None:
    require_type("fraction", fraction, float)
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1" + pta_error(ErrCode.VALUE))
    _ask(lambda it: it.set_fraction(fraction), device)


def get_per_process_memory_fraction(device: Any = None) -> float:
    return _ask(lambda it: 1.0 if it.limit is None else it.limit / it.card.total, device)


def get_allocator_backend() -> str:
    return "native"


def _set_allocator_settings(settings: str) -> None:
    require_type("settings", settings, str)
    parsed = session.allocator_settings = _settings.parse(settings, session.allocator_settings, _settings.CHANGEABLE)
    _ask_each(lambda it: it.configure(parsed))


@device_call
def caching_allocator_alloc(size: int, device: Any = None, stream: Any = None) -> int:
    if operator.index(size) < 0:
        raise ValueError(f"size must not be negative, and is {size}" + pta_error(ErrCode.VALUE))
    with session.on(index_of(device)), stream_at(stream) if isinstance(stream, int) else stream_behind(stream):
        buffer = pooled_buffer(session.allocator.device, operator.index(size))
    _raw[buffer.address] = buffer
    return buffer.address


def caching_allocator_delete(mem_ptr: int) -> None:
    if _raw.pop(mem_ptr, None) is None and mem_ptr:
        raise RuntimeError(f"invalid device pointer: {mem_ptr!r}")


class MemPool:
    """Blocks that serve only inside `use_mem_pool`."""

    def __init__(self, allocator: Any = None, use_on_oom: bool = False, no_split: bool = False) -> None:
        if allocator is not None:
            raise NotModelledError("a MemPool with an allocator of its own is not modelled")
        self.id: PoolId = 0, next(pool_numbers)
        self._settings = {"serves_on_shortage": use_on_oom, "splits": not no_split}
        _ask(self._pools_in)

    def _pools_in(self, allocator: CachingAllocator) -> Pools:
        if self.id not in allocator.pools:
            allocator.add_pools(self.id, **self._settings).owner = weakref.ref(self)
        return allocator.pools[self.id]

    def use_count(self) -> int:
        open_blocks = _ask_each(lambda it: sum(pools is it.pools.get(self.id) for _, pools in it.scopes))
        return 1 + sum(open_blocks.values())

    def snapshot(self) -> list[dict[str, Any]]:
        return memory_snapshot(self.id)


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: Any = None) -> Iterator[None]:
    require_type("pool", pool, MemPool)
    scopes, pools = _ask(lambda it: (it.scopes, pool._pools_in(it)), device)
    if any(pools is open_pools for _, open_pools in scopes):
        raise RuntimeError(f"already recording to the MemPool {pool.id}")
    scopes.append(scope := (threading.get_ident(), pools))
    try:
        yield
    finally:
        scopes.remove(scope)


# Snapshots


def _describe(id: PoolId, allocator: CachingAllocator) -> tuple[list[dict[str, Any]], list[Any]]:
    """Its segments and its history."""
    history = allocator.segments.history
    segments = describe_segments(allocator.blocks(id), history)
    actions = list(history.actions) if history else []
    if history:
        history.note_snapshot(sum(segment["active_size"] for segment in segments), id)
    return segments, actions


def _describe_all(id: PoolId) -> dict[str, Any]:
    parts = _ask_each(functools.partial(_describe, id))
    segments = [segment | {"device": index} for index, (found, _) in parts.items() for segment in found]
    traces = [parts[index][1] if index in parts else [] for index in range(max(session.device_count(), 1))]
    return {"segments": segments, "device_traces": traces}


def memory_snapshot(mempool_id: PoolId | None = None) -> list[dict[str, Any]]:
    id = DEFAULT_POOL if mempool_id is None else (mempool_id[0], mempool_id[1])
    segments: list[dict[str, Any]] = _describe_all(id)["segments"]
    return segments


def _snapshot(device: Any = None, augment_with_fx_traces: bool = False) -> dict[str, Any]:
    if augment_with_fx_traces:
        raise NotModelledError("snapshots with the traces of torch.fx are not modelled")
    index_of(device)
    return _describe_all(DEFAULT_POOL)


def _dump_snapshot(filename: Any = "dump_snapshot.pickle", augment_with_fx_traces: bool = False) -> None:
    snapshot = _snapshot(augment_with_fx_traces=augment_with_fx_traces)
    with new_file(filename, overwrite=True) as path:
        path.write_bytes(pickle.dumps(snapshot))


def _keep_history(history: AllocatorHistory | None, allocator: CachingAllocator) -> None:
    allocator.segments.history = history


def _record_memory_history_impl(
    enabled: str | None = "all",
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: Any = None,
) -> None:
    """Stacks are Python's alone."""
    require_choice("enabled", enabled, (None, "state", "all"))
    require_choice("context", context, CONTEXTS)
    require_choice("stacks", stacks, ("python", "all"))
    index_of(device)
    for index in range(max(session.device_count(), 1)):
        history = AllocatorHistory(enabled == "all", context, max_entries) if enabled else None
        _ask(functools.partial(_keep_history, history), index)


_record_memory_history = _record_memory_history_impl


# Pinned memory


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    return _ask_host(lambda it: it.figures())


def host_memory_stats() -> OrderedDict[str, int]:
    return _flat(host_memory_stats_as_nested_dict())


def host_empty_cache() -> None:
    _ask_host(lambda it: it.empty_cache())


def reset_peak_host_memory_stats() -> None:
    _ask_host(lambda it: it.reset(Stat.reset_peak))


def reset_accumulated_host_memory_stats() -> None:
    _ask_host(lambda it: it.reset(Stat.reset_accumulated))
