"""`torch.Stream`, `torch.Event` and `torch.accelerator`. For a Python device, PyTorch's own would do nothing."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.npu import devices, events, memory, streams


def _device_index(device: int | None, /) -> devices.device:
    return devices.device(-1 if device is None else device)


_ACCELERATOR: dict[str, Callable[..., Any]] = {
    "current_device_idx": devices.current_device,
    "current_device_index": devices.current_device,
    "device_index": _device_index,
    "set_device_idx": devices.set_device,
    "set_device_index": devices.set_device,
    "current_stream": streams.current_stream,
    "set_stream": streams.set_stream,
    "synchronize": streams.synchronize,
    "empty_cache": memory.empty_cache,
    "empty_host_cache": memory.host_empty_cache,
    "get_memory_info": memory.mem_get_info,
    "max_memory_allocated": memory.max_memory_allocated,
    "max_memory_reserved": memory.max_memory_reserved,
    "memory_allocated": memory.memory_allocated,
    "memory_reserved": memory.memory_reserved,
    "memory_stats": memory.memory_stats,
    "reset_accumulated_memory_stats": memory.reset_accumulated_memory_stats,
    "reset_peak_memory_stats": memory.reset_peak_memory_stats,
}


class _StandsForBase(type):
    """In checks of type, the two classes below are their bases. Their subclasses are themselves."""

    def __instancecheck__(cls, instance: object) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(cls.__bases__[0] if cls in (Stream, Event) else cls, subclass)


def _is_ours(device: Any) -> bool:
    return device is None or torch.device(device).type == "npu"


class Stream(compat.StreamBase, metaclass=_StandsForBase):  # type: ignore[misc]
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        plain = super().__new__(compat.StreamBase if cls is Stream else cls, *args, **kwargs)
        if cls is not Stream or not _is_ours(plain.device):
            return plain
        if len(args) > 1 or "stream_id" in kwargs:
            return streams.Stream(
                stream_id=plain.stream_id, device_index=plain.device_index, device_type=plain.device_type
            )
        return streams.Stream(args[0] if args else kwargs.get("device"), kwargs.get("priority", 0))


class Event(compat.EventBase, metaclass=_StandsForBase):  # type: ignore[misc]
    def __new__(cls, device: Any = None, **kwargs: Any) -> Any:
        if cls is Event and _is_ours(device):
            devices.index_of(device)
            return events.Event(**kwargs)
        return super().__new__(compat.EventBase if cls is Event else cls, device, **kwargs)


def _apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's compiler fails if a program's patch gives `torch.cuda` a function that `torch.accelerator` has."""
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def apply() -> None:
    vars(torch).update(Stream=Stream, Event=Event)
    vars(torch.accelerator).update(
        {name: _apart(ours) for name, ours in _ACCELERATOR.items() if hasattr(torch.accelerator, name)}
    )
    methods: Any = torch.Tensor
    methods.record_stream = streams.record_stream
