"""The streams of `torch.npu`. Each thread has a current stream of its own."""

from __future__ import annotations

import ctypes
import threading
from typing import Any, NoReturn, Self, cast

from torch import Tensor

from ascend_sim.frontends.torch import compat, stream_pool
from ascend_sim.frontends.torch.allocator.history import stream_handle
from ascend_sim.frontends.torch.backward_streams import make_current
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error, require_type
from ascend_sim.frontends.torch.kernels import device_call
from ascend_sim.frontends.torch.npu.devices import index_of
from ascend_sim.frontends.torch.npu.events import Event, NPUEventBase
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.stream_pool import pool_of, stream_at, stream_behind
from ascend_sim.frontends.torch.tensors import buffer_of, on_npu
from ascend_sim.runtime import streams
from ascend_sim.runtime.graphs import capturing
from ascend_sim.runtime.internals import pointer_of, stream_state


def _unsupported(name: str) -> NoReturn:
    raise RuntimeError(f"an NPU does not support Stream.{name}" + pta_error(ErrCode.NOT_SUPPORT))


class _Thread(threading.local):
    def __init__(self) -> None:
        #: For each open `with` block, the streams to go back to: on its stream's device, and on the one before it.
        self.outer: list[tuple[Stream, Stream]] = []


_thread = _Thread()


class _NPUStreamBase(compat.StreamBase):  # type: ignore[misc]
    @device_call
    def __new__(
        cls,
        priority: int = 0,
        is_sync_launch: int = 0,
        stream_id: int = 0,
        device_index: int = -1,
        device_type: int = 0,
        stream_ptr: int = 0,
    ) -> Self:
        require_type("priority", priority, int)
        index = index_of(device_index)
        pool = pool_of(session.device_at(index))
        if stream_id or device_type:
            pool.with_id(stream_id)
        elif stream_ptr and (priority or is_sync_launch):
            raise RuntimeError("an external stream takes no priority or is_sync_launch" + pta_error(ErrCode.PARAM))
        elif stream_ptr:
            stream_id = pool.id_of(stream_at(stream_ptr))
        elif is_sync_launch:
            stream_id = pool.deal(stream_pool.SYNC_LAUNCH)
        else:
            stream_id = pool.deal(stream_pool.HIGH_PRIORITY if priority < 0 else stream_pool.NORMAL)
        made = super().__new__(
            cls, stream_id=stream_id, device_index=index, device_type=int(compat.OUTSIDE_DEVICE_TYPE)
        )
        return cast(Self, made)

    @property
    def npu_stream(self) -> int:
        return stream_handle(stream_state(stream_behind(self)))

    native_handle = npu_stream

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.npu_stream)

    @property
    def priority(self) -> NoReturn:
        _unsupported("priority")

    @staticmethod
    def priority_range() -> NoReturn:
        _unsupported("priority_range()")

    def wait_event(self, event: Event) -> None:
        require_type("event", event, NPUEventBase)
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        require_type("stream", stream, _NPUStreamBase)
        self.wait_event(stream.record_event())

    def record_event(self, event: Event | None = None) -> Event:
        event = Event() if event is None else event
        require_type("event", event, NPUEventBase)
        event.record(self)
        return event

    @device_call
    def query(self) -> bool:
        return stream_behind(self).query()

    @device_call
    def synchronize(self) -> None:
        session.about_to_wait()
        stream_behind(self).synchronize()

    def set_data_preprocess_stream(self, is_data_preprocess_stream: bool = False) -> None:
        """It matters only to operators that are compiled at run time."""
        require_type("is_data_preprocess_stream", is_data_preprocess_stream, bool, RuntimeError)

    def is_capturing(self) -> bool:
        return capturing(stream_behind(self)) is not None

    def __enter__(self) -> Self:
        StreamContext(self).__enter__()
        return self

    def __exit__(self, *failure: object) -> None:
        StreamContext(self).__exit__(*failure)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _NPUStreamBase) and (other.stream_id, other.device) == (self.stream_id, self.device)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.stream_id, self.device_index))

    def __repr__(self) -> str:
        kind = "SyncLaunchStream" if isinstance(self, SyncLaunchStream) else "Stream"
        return f"<torch_npu.npu.{kind} device={self.device} npu_stream={self.npu_stream:#x}>"


class Stream(_NPUStreamBase):
    def __new__(cls, device: Any = None, priority: int = 0, **kwargs: int) -> Self:
        with session.on(index_of(device)):
            return super().__new__(cls, priority=priority, **kwargs)


class ExternalStream(Stream):
    def __new__(cls, stream_ptr: int, device: Any = None, **kwargs: int) -> Self:
        return super().__new__(cls, device, stream_ptr=stream_ptr, **kwargs)


class SyncLaunchStream(_NPUStreamBase):
    """Its calls skip the host's task queue, which is not modelled."""

    def __new__(cls, device: Any = None, priority: int = 0, **kwargs: int) -> Self:
        with session.on(index_of(device)):
            return super().__new__(cls, priority=priority, is_sync_launch=1, **kwargs)


def _wrapped(stream: streams.Stream) -> Stream:
    return Stream(stream_id=pool_of(session.device).id_of(stream), device_type=int(compat.OUTSIDE_DEVICE_TYPE))


@device_call
def current_stream(device: Any = None) -> Stream:
    with session.on(index_of(device)):
        return _wrapped(stream_behind(None))


@device_call
def default_stream(device: Any = None) -> Stream:
    with session.on(index_of(device)):
        return _wrapped(session.device.default_stream)


@device_call
def set_stream(stream: _NPUStreamBase | None) -> None:
    if stream is not None:
        make_current(stream_behind(stream))
        session.current.index = stream.device_index


class StreamContext:
    def __init__(self, stream_ctx: _NPUStreamBase | None) -> None:
        self.stream = stream_ctx

    def __enter__(self) -> None:
        if self.stream is not None:
            require_type("stream", self.stream, compat.StreamBase)
            here = current_stream()
            outer = (here if here.device == self.stream.device else current_stream(self.stream.device)), here
            set_stream(self.stream)
            _thread.outer.append(outer)

    def __exit__(self, *_: object) -> None:
        if self.stream is not None:
            for outer in dict.fromkeys(_thread.outer.pop()):
                set_stream(outer)


def stream(stream: _NPUStreamBase | None) -> StreamContext:
    return StreamContext(stream)


@device_call
def synchronize(device: Any = None) -> None:
    session.device_at(index_of(device)).synchronize()


def is_current_stream_capturing() -> bool:
    return False


def record_stream(self: Tensor, stream: _NPUStreamBase) -> None:
    """Once dropped, the tensor's memory is not reused until the stream has done what is queued by then."""
    require_type("stream", stream, compat.StreamBase)
    if not on_npu(self):
        raise NotImplementedError(f"record_stream is for tensors of the device, and this one is on {self.device}")
    with session.lock:
        allocation = pointer_of(buffer_of(self.untyped_storage())).allocation
        if (state := stream_state(stream_behind(stream))) not in allocation.awaited:
            allocation.awaited = (*allocation.awaited, state)
