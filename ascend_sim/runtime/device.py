"""The Device: what a program holds, whichever back end is under it."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Self, get_args

import numpy as np
import numpy.typing as npt

from ascend_sim.core.descriptors import ShapeLike, TensorSpec, as_shape, dense_spec
from ascend_sim.core.dtypes import DTypeLike, as_dtype
from ascend_sim.core.errors import AclError, NotModelledError, Status, require_choice
from ascend_sim.core.findings import Finding
from ascend_sim.core.rounding import rounded
from ascend_sim.core.soc import Soc
from ascend_sim.runtime import transfers
from ascend_sim.runtime.interrupts import unbroken
from ascend_sim.runtime.memory import MemoryUse
from ascend_sim.runtime.options import OVERFLOW_MODES
from ascend_sim.runtime.plan import Plan, PlanLauncher
from ascend_sim.runtime.profiles import Profiler
from ascend_sim.runtime.records import EventKind, MemoryKind, StreamState
from ascend_sim.runtime.repeats import Repeater
from ascend_sim.runtime.state import DeviceState
from ascend_sim.runtime.streams import Event, Stream, usable
from ascend_sim.runtime.tensor import NO_POINTER_YET, Buffer, Tensor, require_own, write_values
from ascend_sim.runtime.transfers import Bytes
from ascend_sim.timing.totals import Totals
from ascend_sim.trace import Trace

_entered: ContextVar[tuple[Device, ...]] = ContextVar("entered devices", default=())


def current_device() -> Device:
    """The device of the innermost `with` block."""
    if not _entered.get():
        raise ValueError("no device is current; pass device=npu, or call this inside `with sim.open_device() as npu:`")
    return _entered.get()[-1]


class Device:
    """One NPU, from `open_device`. Threads that use it take turns."""

    def __init__(self, state: DeviceState) -> None:
        self.soc: Soc = state.backend.soc
        self._state = state
        self._thread = state.system.thread
        self._launcher = PlanLauncher(state)
        self._repeater = Repeater(self._launcher)
        self._profiler = Profiler(state)
        self._overflow_mode = self.soc.overflow_modes[0]
        self._seed = self._offset = 0
        if state.options.overflow_mode:
            self.overflow_mode = state.options.overflow_mode
        self.default_stream = self.stream()

    @property
    def now_ns(self) -> int:
        """The host's clock."""
        return self._state.backend.now_ns

    @property
    def totals(self) -> Totals:
        """Where the host's time has gone so far. Subtract an earlier one to describe a step."""
        with self._state.lock:
            totals = self._state.host.totals()
        if totals is None:
            raise NotModelledError("totals describe simulated time; on a card, profile the step instead")
        return totals

    @property
    def findings(self) -> list[Finding]:
        return list(self._state.backend.reporter.findings)

    @property
    def overflow_mode(self) -> str:
        """ "inf_nan" or "saturate". As in AscendCL, setting it affects only streams made afterwards."""
        return self._overflow_mode

    @overflow_mode.setter
    def overflow_mode(self, mode: str) -> None:
        require_choice("overflow_mode", mode, OVERFLOW_MODES)
        self._state.backend.set_overflow_mode(mode)
        self._overflow_mode = mode

    # Memory

    def tensor(self, array: npt.ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A contiguous copy of an array on the device, rounded to `dtype` if that is given."""
        values = np.asarray(array)
        if dtype is not None or not values.dtype.isnative:
            with np.errstate(over="ignore"):
                values = rounded(values, as_dtype(values.dtype.newbyteorder() if dtype is None else dtype))
        tensor = self.empty(values.shape, values.dtype)
        write_values(self._state, tensor, values, False)
        return tensor

    def empty(self, shape: ShapeLike, dtype: DTypeLike) -> Tensor:
        """A contiguous tensor from the pool. Its contents are undefined."""
        key: Any = dtype
        spec = dense_spec(shape if type(shape) is tuple else as_shape(shape), key)
        return Tensor(self._allocate(spec.span[1], "tensor"), spec)

    def malloc(self, nbytes: int) -> Buffer:
        """aclrtMalloc."""
        return self._malloc("aclrtMalloc", nbytes, "raw")

    def malloc_host(self, nbytes: int) -> Buffer:
        """aclrtMallocHost: pinned host memory, which asynchronous copies need."""
        return self._malloc("aclrtMallocHost", nbytes, "pinned")

    def _malloc(self, name: str, nbytes: int, kind: MemoryKind) -> Buffer:
        if operator.index(nbytes) <= 0:
            reason = f"the size is {nbytes}; it must be positive (a plan whose workspace_size is 0 takes None)"
            raise AclError(Status.INVALID_PARAM, reason, operator=name)
        return self._allocate(operator.index(nbytes), kind)

    def _allocate(self, nbytes: int, kind: MemoryKind) -> Buffer:
        buffer = Buffer(self, NO_POINTER_YET)
        streams = self._thread.streams.get(self._state) or self._entered_streams()
        buffer._pointer = self._state.allocate(buffer, nbytes, kind, streams[-1]._state)
        return buffer

    def view(
        self,
        buffer: Buffer,
        shape: ShapeLike,
        dtype: DTypeLike,
        *,
        strides: ShapeLike | None = None,
        offset: int = 0,
        storage_shape: ShapeLike | None = None,
        format: str = "ND",
    ) -> Tensor:
        """A tensor over raw memory, unchecked until it is used, like aclCreateTensor."""
        if not isinstance(buffer, Buffer):
            raise TypeError(f"expected a buffer, not {type(buffer).__name__}")
        require_own(buffer, self._state)
        spec = TensorSpec(shape, dtype, strides=strides, offset=offset, storage_shape=storage_shape, format=format)
        return Tensor(buffer, spec)

    def memcpy(self, target: Bytes, source: Bytes, nbytes: int | None = None) -> None:
        """Copies bytes at once, ordered against no stream. The default count is the source's size."""
        transfers.copy(self._state, target, source, nbytes, None)

    def memcpy_async(
        self, target: Bytes, source: Bytes, nbytes: int | None = None, *, stream: Stream | None = None
    ) -> None:
        """Queues a copy. With a numpy array, which is pageable, it waits for the stream and copies at once."""
        transfers.copy(self._state, target, source, nbytes, self._usable(stream))

    def memset(self, target: Buffer | Tensor, byte: int, nbytes: int | None = None) -> None:
        """Sets bytes at once, ordered against no stream."""
        transfers.fill(self._state, target, byte, nbytes, None)

    def memset_async(
        self, target: Buffer | Tensor, byte: int, nbytes: int | None = None, *, stream: Stream | None = None
    ) -> None:
        transfers.fill(self._state, target, byte, nbytes, self._usable(stream))

    @property
    def memory(self) -> MemoryUse:
        return self._state.memory_use()

    def reset_peak_memory(self) -> None:
        self._state.memory.peak = self.memory.used

    def empty_cache(self) -> None:
        """Releases the pool's idle blocks."""
        self._state.empty_cache()

    # Operators

    def plan(self, name: str, *arguments: Any) -> Plan:
        """Phase 1, with the arguments in C order. Raises AclError if the SoC refuses the call."""
        return Plan(self, name, arguments)

    def call(self, name: str, *arguments: Any, stream: Stream | None = None) -> None:
        """Both phases, with a workspace from the pool."""
        self._launcher.call(name, arguments, self._usable(stream))

    def manual_seed(self, seed: int) -> None:
        """Restarts the generator that random operators use when given no seed. It starts from seed 0."""
        self._seed, self._offset = operator.index(seed), 0

    def random_state(self, draws: int) -> tuple[int, int]:
        """The generator's seed and offset. The offset then moves past `draws` random numbers."""
        state = self._seed, self._offset
        self._offset += -(-max(draws, 0) // 4) * 4
        return state

    # Streams and events

    def stream(self, priority: int = 0) -> Stream:
        """A new stream. Whether `priority` has any effect on a card is unknown; the simulator ignores it."""
        return Stream(self, priority)

    @property
    def current_stream(self) -> Stream:
        """That of the calling thread's innermost `with stream:`, or else the default one."""
        return self._entered_streams()[-1]

    def _entered_streams(self) -> list[Stream]:
        return self._thread.streams.setdefault(self._state, [self.default_stream])

    def _usable(self, stream: Stream | None) -> StreamState:
        if stream is None:
            stream = (self._thread.streams.get(self._state) or self._entered_streams())[-1]
            if not stream._state.closed:
                return stream._state
        return usable(stream, self._state)

    def event(self, kind: EventKind = "ex", *, timing: bool = True) -> Event:
        """A new event. The default kind behaves like a CUDA event; docs/device.md has the other two."""
        require_choice("kind", kind, get_args(EventKind))
        return Event(self, kind, timing)

    def synchronize(self, timeout_ms: int = -1) -> None:
        """Waits for every stream."""
        self._state.synchronize(None, timeout_ms)

    # Profiling

    @contextlib.contextmanager
    def profile(self) -> Iterator[Trace]:
        """Records the block. At its end the host waits for the queued work, which orders nothing for the sanitizer."""
        recorder = self._profiler.start()
        try:
            yield recorder.trace
        finally:
            self._profiler.stop(recorder)

    @contextlib.contextmanager
    def range(self, name: str) -> Iterator[None]:
        """Names a stretch of the host's time in the trace."""
        start_ns = self.now_ns
        try:
            yield
        finally:
            self._profiler.end_range(str(name), start_ns)

    def step(self) -> None:
        """Ends a step of the profile, and begins the next."""
        self._profiler.step()

    # Lifetime

    def close(self) -> None:
        """Waits for the queued work, reports what is still to be reported, and releases everything."""
        self._state.close(clean=True)

    @unbroken
    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    @unbroken
    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        _entered.set(tuple(filter(functools.partial(operator.is_not, self), _entered.get())))
        self._state.close(clean=failure is None)  # an error on its way out must not be hidden by its consequences

    def __repr__(self) -> str:
        return f"<Device {self.soc.name} ({self._state.options.backend})>"
