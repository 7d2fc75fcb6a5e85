"""What front ends and tools may do with a device beyond its documented methods. It is no public API."""

import contextlib
from collections.abc import Iterator

from ascend_sim.core.dtypes import Array
from ascend_sim.planning.program import Program
from ascend_sim.runtime.device import Device
from ascend_sim.runtime.plan import Plan, PlanLauncher
from ascend_sim.runtime.records import EventState, Pointer, StreamState
from ascend_sim.runtime.repeats import Repeater
from ascend_sim.runtime.state import DeviceState
from ascend_sim.runtime.streams import Event, Stream
from ascend_sim.runtime.tensor import Buffer, Tensor, write_values


def state_of(device: Device) -> DeviceState:
    """For its `options`, `observers`, `backend`, `system`, `closed`, `drain` and `note_unchecked`."""
    return device._state


def launcher_of(device: Device) -> PlanLauncher:
    return device._launcher


def repeater_of(device: Device) -> Repeater:
    return device._repeater


def close_device(device: Device, *, clean: bool) -> None:
    """Unless `clean`, it reports nothing more, since an error is already on its way out."""
    device._state.close(clean=clean)


@contextlib.contextmanager
def keeping_upper_bounds(device: Device) -> Iterator[None]:
    """Lets a timing-only device run kernels that set shapes. The outputs stay as large as the caller made them."""
    state = device._state
    before, state.keeps_upper_bounds = state.keeps_upper_bounds, not state.options.values
    try:
        yield
    finally:
        state.keeps_upper_bounds = before


def peak_memory(device: Device) -> int:
    """Unlike `device.memory`, it changes nothing, so an observer may ask in the middle of a call."""
    return device._state.memory.peak


def pooled_buffer(device: Device, nbytes: int) -> Buffer:
    """From the front end's own pool, which the device's memory must have been given."""
    return device._allocate(nbytes, "storage")


def hand_over_pinned(buffer: Buffer, heir: Device) -> Buffer:
    """To another device of the same host. It lasts until it is freed."""
    del buffer.device._state.memory.live[buffer._pointer.allocation]
    heir._state.memory.live[buffer._pointer.allocation] = None
    return Buffer(heir, buffer._pointer)


def pointer_of(buffer: Buffer) -> Pointer:
    return buffer._pointer


def write_as_is(tensor: Tensor, values: Array) -> None:
    """`Tensor.write` with no check or conversion. A timing-only device does not look at the values."""
    write_values(tensor.device._state, tensor, values, True)


def program_of(plan: Plan) -> Program:
    return plan._program


def is_repeatable(plan: Plan) -> bool:
    return plan._repeatable


def set_current_stream(stream: Stream) -> None:
    """For the calling thread, until its innermost `with stream:` ends."""
    stream.device._entered_streams()[-1] = stream


def overflow_flag(stream: Stream, *, clear: bool) -> bool:
    """Whether a kernel of the stream has saturated since the flag was cleared."""
    with stream._device.lock:
        return stream._device.backend.overflow_flag(stream._state, clear)


def stream_state(stream: Stream) -> StreamState:
    return stream._state


def usable_stream(device: Device, stream: Stream | None) -> StreamState:
    """None is the calling thread's current stream."""
    return device._usable(stream)


def event_state(event: Event) -> EventState:
    return event._state


def number_step(device: Device, step: int) -> None:
    """The number that the running step of a profile will have."""
    device._profiler.step_number = step
