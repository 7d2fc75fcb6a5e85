"""Memory that a program holds, and tensors over it."""

from __future__ import annotations

import math
import operator
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from ascend_sim.core.descriptors import Shape, ShapeLike, TensorSpec, as_shape
from ascend_sim.core.dtypes import VALUELESS, Array, DType, dtype_name
from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.formats import FORMATS
from ascend_sim.core.rounding import rounded
from ascend_sim.planning.kernel import broadcast_shape
from ascend_sim.runtime.commands import Read, Write
from ascend_sim.runtime.interrupts import atomic
from ascend_sim.runtime.records import HostCall, Pointer
from ascend_sim.runtime.state import DeviceState
from ascend_sim.runtime.streams import usable

#: A buffer exists before its allocation, which has to know its owner.
NO_POINTER_YET: Any = None


class Buffer:
    """Device memory or pinned host memory. `buffer[a:b]` is a part of it, in bytes."""

    __slots__ = ("__weakref__", "_pointer", "_whole", "device")

    def __init__(self, device: Any, pointer: Pointer, whole: Buffer | None = None) -> None:
        self.device = device
        self._pointer = pointer
        self._whole = whole

    @property
    def address(self) -> int:
        return self._pointer.allocation.address + self._pointer.start

    @property
    def nbytes(self) -> int:
        return self._pointer.room

    @property
    def pinned(self) -> bool:
        return self._pointer.allocation.kind == "pinned"

    def free(self) -> None:
        """Releases the memory at once. Like aclrtFree, and unlike cudaFree, it does not wait for work that uses it."""
        if self._whole is not None:
            raise ValueError("this is a part of a buffer; free the whole one")
        self.device._state.free(self._pointer.allocation)

    def __getitem__(self, part: slice) -> Buffer:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("a buffer takes a plain slice of bytes, such as buffer[64:128]")
        start, stop, _ = part.indices(self.nbytes)
        pointer = Pointer(self._pointer.allocation, self._pointer.start + start, max(0, stop - start))
        return Buffer(self.device, pointer, self._whole or self)

    def __reduce__(self) -> Any:
        raise TypeError("device memory cannot be copied or pickled; read it with .numpy()")

    def __repr__(self) -> str:
        freed = ", freed" if self._pointer.allocation.freed else ""
        return f"<Buffer of {self.nbytes} {'pinned ' if self.pinned else ''}bytes at {self.address:#x}{freed}>"


class Tensor:
    """A descriptor over a buffer. Strides and offset count elements. Views share the memory and cost nothing."""

    __slots__ = ("__weakref__", "buffer", "device", "spec")

    def __init__(self, buffer: Buffer, spec: TensorSpec) -> None:
        self.buffer = buffer
        self.device = buffer.device
        self.spec = spec

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def strides(self) -> Shape:
        return self.spec.strides

    @property
    def offset(self) -> int:
        return self.spec.offset

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def nbytes(self) -> int:
        return self.spec.nbytes

    def numpy(self) -> Array:
        """A copy of the values, after waiting for the current stream. Pinned memory is read with no wait."""
        if self.spec.is_packed:
            return FORMATS[self.spec.format].unpack(self._tiles().numpy(), self.shape)
        return _read_values(self.device._state, self)

    def write(self, values: npt.ArrayLike) -> None:
        """Sets the values from the host, after waiting for the current stream. Pinned memory is set with no wait."""
        array = np.asarray(values)
        if broadcast_shape(array.shape, self.shape) != self.shape:
            raise ValueError(f"values of shape {list(array.shape)} do not fit a tensor of shape {list(self.shape)}")
        if array.dtype != self.dtype:
            with np.errstate(over="ignore"):
                array = rounded(array, self.dtype)
        array = np.broadcast_to(array, self.shape)
        if self.spec.is_packed:
            self._tiles().write(FORMATS[self.spec.format].pack(array))
        else:
            write_values(self.device._state, self, array, True)

    def _tiles(self) -> Tensor:
        return Tensor(self.buffer, TensorSpec(self.spec.storage_shape, self.dtype, offset=self.offset))

    def as_strided(self, shape: ShapeLike, strides: ShapeLike | None, offset: int = 0) -> Tensor:
        """Any view of the same storage, unchecked until it is used. `offset` counts from the storage's start."""
        spec = self.spec
        view = TensorSpec(
            shape, spec.dtype, strides=strides, offset=offset, storage_shape=spec.storage_shape, format=spec.format
        )
        return Tensor(self.buffer, view)

    def reshape(self, *shape: Any) -> Tensor:
        """A contiguous tensor in another shape; one size may be -1."""
        sizes = as_shape(shape[0] if len(shape) == 1 else shape)
        known = math.prod(size for size in sizes if size != -1)
        if sizes.count(-1) == 1 and known:
            sizes = tuple(self.size // known if size == -1 else size for size in sizes)
        if math.prod(sizes) != self.size or min(sizes, default=0) < 0:
            raise ValueError(f"cannot view shape {list(self.shape)} as {list(sizes)}")
        if not self.spec.is_contiguous:
            raise ValueError(f"{self.spec!r} is not contiguous, so reshaping it needs a copy first")
        return self.as_strided(sizes, None, self.offset)

    def permute(self, *axes: Any) -> Tensor:
        order = [self._axis(axis) for axis in as_shape(axes[0] if len(axes) == 1 else axes)]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"{order} is not a permutation of {self.ndim} axes")
        return self.as_strided(
            [self.shape[axis] for axis in order], [self.strides[axis] for axis in order], self.offset
        )

    def transpose(self, first: int, second: int) -> Tensor:
        swap = {self._axis(first): self._axis(second), self._axis(second): self._axis(first)}
        return self.permute([swap.get(axis, axis) for axis in range(self.ndim)])

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    def _axis(self, axis: int) -> int:
        if not -self.ndim <= axis < self.ndim:
            raise IndexError(f"axis {axis} is outside a tensor of {self.ndim} dimensions")
        return axis % self.ndim

    def __getitem__(self, index: Any) -> Tensor:
        """numpy's basic indexing: integers, slices, `...` and None."""
        items = list(index) if isinstance(index, tuple) else [index]
        for item in items:
            if isinstance(item, bool) or not (
                item is None or item is ... or isinstance(item, slice | int | np.integer)
            ):
                raise TypeError(f"a view takes integers, slices, ... and None, not {type(item).__name__}")
        unnamed = self.ndim - sum(item is not None and item is not ... for item in items)
        if unnamed < 0 or items.count(...) > 1:
            raise IndexError(f"too many indices for a tensor of {self.ndim} dimensions")
        gap = items.index(...) if ... in items else len(items)
        items[gap : gap + 1] = [slice(None)] * unnamed

        shape, strides, offset = [], [], self.offset
        axes = zip(self.shape, self.strides, strict=True)
        for item in items:
            size, stride = (1, 1) if item is None else next(axes)
            if item is None or isinstance(item, slice):
                picked = range(size)[item or slice(None)]
                shape.append(len(picked))
                strides.append(stride * picked.step)
                offset += stride * picked.start if picked else 0
            elif -size <= item < size:
                offset += stride * (operator.index(item) % size)
            else:
                raise IndexError(f"index {item} is outside an axis of size {size}")
        return self.as_strided(shape, strides, offset)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{self!r} is on the device; read its values with .numpy()")

    def __bool__(self) -> bool:
        raise TypeError("a device tensor has no truth value; read it with .numpy() first")

    def __repr__(self) -> str:
        return f"<Tensor {self.spec!r} on {self.device.soc.name}>"


def require_own(memory: Buffer | Tensor, device: DeviceState) -> None:
    if memory.device._state is not device:
        raise ValueError(f"{memory!r} belongs to another device")


@atomic
def _read_values(device: DeviceState, tensor: Tensor) -> Array:
    call = _begin_host_access(device, tensor, waits=True)
    values: Array = device.backend.perform(Read(call, tensor.buffer._pointer, tensor.spec))
    device.end(call, "copy")
    return values


@atomic
def write_values(device: DeviceState, tensor: Tensor, values: Array, waits: bool) -> None:
    call = _begin_host_access(device, tensor, waits=waits)
    device.backend.perform(Write(call, tensor.buffer._pointer, tensor.spec, values))
    device.end(call, "copy")


@atomic
def price_read(device: DeviceState, tensor: Tensor) -> None:
    """For a timing-only device: the wait and the copy of a read, with no values."""
    call = _begin_host_access(device, tensor, waits=True)
    device.backend.perform(Read(call, tensor.buffer._pointer, tensor.spec, gives_values=False))
    device.end(call, "copy")


def _begin_host_access(device: DeviceState, tensor: Tensor, *, waits: bool) -> HostCall:
    if tensor.dtype in VALUELESS:
        raise NotModelledError(f"{dtype_name(tensor.dtype)} values are not modelled; view the bytes as uint8")
    if tensor.buffer.pinned:
        return device.begin("host access")
    if waits:
        device.wait_for(usable(tensor.device.current_stream, device))
    return device.begin("aclrtMemcpy")
