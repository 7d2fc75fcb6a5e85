"""PyTorch tensors over simulated memory. A storage holds its Buffer, which is so released with the last view."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ascend_sim.core import dtypes
from ascend_sim.core.descriptors import Shape, TensorSpec, row_major_strides
from ascend_sim.core.dtypes import DType
from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.meta_forms import tracing
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.weak import WeakIndex
from ascend_sim.runtime import tensor as simulated
from ascend_sim.runtime.cards import MOST_CARDS
from ascend_sim.runtime.internals import pointer_of, pooled_buffer

NPUS = tuple(torch.device("privateuseone", index) for index in range(MOST_CARDS))
_NPU_SET = frozenset(NPUS)

_DTYPES = {
    torch.float16: dtypes.F16,
    torch.bfloat16: dtypes.BF16,
    torch.float32: dtypes.F32,
    torch.float64: dtypes.F64,
    torch.int8: dtypes.I8,
    torch.int16: dtypes.I16,
    torch.int32: dtypes.I32,
    torch.int64: dtypes.I64,
    torch.uint8: dtypes.U8,
    torch.uint16: dtypes.U16,
    torch.uint32: dtypes.U32,
    torch.uint64: dtypes.U64,
    torch.bool: dtypes.BOOL,
    torch.complex32: dtypes.C32,
    torch.complex64: dtypes.C64,
    torch.complex128: dtypes.C128,
    torch.float8_e5m2: dtypes.F8_E5M2,
    torch.float8_e4m3fn: dtypes.F8_E4M3,
    torch.float8_e8m0fnu: dtypes.F8_E8M0,
}
_TORCH_DTYPES = {ours: theirs for theirs, ours in _DTYPES.items()}
#: torch_npu names a plain tensor's format after its rank.
_FORMATS = {3: "NCL", 4: "NCHW", 5: "NCDHW"}
#: For the storages that PyTorch lays over a bare address, as it does to pickle a tensor.
_buffers: WeakIndex[simulated.Buffer] = WeakIndex()
_NEED_NO_CONVERSION = frozenset({simulated.Tensor, int, float, bool, str, type(None)})
_set = compat.cpu_kernel(torch.ops.aten.set_.source_Storage_storage_offset)


def device_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise NotModelledError(f"ascend-sim has no counterpart of {dtype}")
    return _DTYPES[dtype]


def torch_dtype(dtype: DType) -> torch.dtype:
    return _TORCH_DTYPES[dtype]


def is_npu(device: torch.device) -> bool:
    return device in _NPU_SET


def on_npu(value: object) -> bool:
    return isinstance(value, Tensor) and value.device in _NPU_SET


def current_npu() -> torch.device:
    return NPUS[session.current.index]


def new_storage(nbytes: int) -> Any:
    """On the current device."""
    index = session.current.index
    buffer = pooled_buffer((session.allocators.get(index) or session.allocator).device, nbytes)
    address = buffer.address
    storage: Any = compat.storage_at(address, NPUS[index], nbytes)
    storage._device_buffer = _buffers[address] = buffer
    return storage


def without_ownership(tensor: Tensor) -> Tensor:
    """The same view of the same memory, which it does not keep alive."""
    owner = buffer_of(tensor.untyped_storage())
    storage: Any = compat.storage_at(owner.address, tensor.device, owner.nbytes)
    storage._device_buffer = simulated.Buffer(owner.device, pointer_of(owner))
    vars(storage).update(vars(tensor.untyped_storage()) | vars(storage))
    view = over(storage, tensor.dtype, (0,))
    _set(view, storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    return view


def live_buffers() -> list[simulated.Buffer]:
    return [buffer for address in _buffers if (buffer := _buffers.get(address)) is not None]


def buffer_of(storage: Any) -> simulated.Buffer:
    buffer: simulated.Buffer | None = getattr(storage, "_device_buffer", None) or _buffers.get(storage.data_ptr())
    if buffer is None:
        raise NotModelledError("this storage was not allocated by the device; slices of one are not modelled")
    return buffer


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from a view's first to its last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def over(storage: Any, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int] = ()) -> Tensor:
    """With no strides, it is contiguous."""
    is_first = session.cards == 1 or not storage.device.index
    bare = compat.bare_tensor((0,), dtype) if is_first else compat.bare_tensor_on(storage.device, dtype)
    tensor: Tensor = _set(bare, storage, 0, shape, strides)
    return tensor


def empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    if tracing.on:
        return torch.empty(shape, dtype=dtype, device=tracing.on)
    return over(new_storage(math.prod(shape) * dtype.itemsize), dtype, shape)


def rebind(tensor: Tensor, storage: Any, offset: int, shape: Sequence[int], strides: Sequence[int] = ()) -> Tensor:
    """`set_`, which grows the storage if need be."""
    reach = span(shape, strides) if strides else math.prod(shape)
    if reach and (nbytes := (offset + reach) * tensor.dtype.itemsize) > storage.nbytes():
        resize_storage(storage, nbytes)
    _set(tensor, storage, offset, shape, strides)
    return tensor


def resize(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    if tensor.shape == tuple(shape):
        return tensor
    if tracing.on:
        return tensor.resize_(shape)
    return rebind(tensor, tensor.untyped_storage(), int(tensor.storage_offset()), shape)


def resize_storage(storage: Any, nbytes: int) -> None:
    """In place, so that every view follows."""
    with session.on(storage.device.index):
        fresh = new_storage(nbytes)
        if kept := min(nbytes, storage.nbytes()):
            session.device.memcpy_async(fresh._device_buffer, buffer_of(storage), kept)
    compat.repoint(storage, fresh.data_ptr(), nbytes)
    storage._device_buffer = fresh._device_buffer


def lay_over(storage: Any, whole: Any, start: int) -> None:
    """The storage gives up its own memory for a part of another's, from that byte on."""
    part = buffer_of(whole)[start : start + storage.nbytes()]
    compat.repoint(storage, part.address, part.nbytes)
    storage._device_buffer = part
    _buffers.setdefault(part.address, part)


@functools.lru_cache(maxsize=8192)
def _spec(shape: Shape, strides: Shape, offset: int, dtype: torch.dtype, nbytes: int) -> TensorSpec:
    return TensorSpec(
        shape,
        device_dtype(dtype),
        strides=strides,
        offset=offset,
        storage_shape=(nbytes // dtype.itemsize,),
        format=_FORMATS.get(len(shape), "ND"),
    )


def as_simulated(tensor: Tensor) -> simulated.Tensor:
    buffer = getattr(tensor.untyped_storage(), "_device_buffer", None)
    if buffer is None:
        if not on_npu(tensor):
            raise mixed_devices(tensor)
        buffer = buffer_of(tensor.untyped_storage())
    spec = _spec(tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.dtype, buffer.nbytes)
    return simulated.Tensor(buffer, spec)


class Blank(NamedTuple):
    """A contiguous tensor that is not allocated yet. It can be allocated many times."""

    shape: Shape
    dtype: torch.dtype
    nbytes: int
    spec: TensorSpec

    @classmethod
    def of(cls, shape: Shape, dtype: torch.dtype) -> "Blank":
        nbytes = math.prod(shape) * dtype.itemsize
        strides = row_major_strides(tuple(max(size, 1) for size in shape))
        return cls(shape, dtype, nbytes, _spec(shape, strides, 0, dtype, nbytes))

    def allocate(self) -> tuple[Tensor, simulated.Tensor]:
        """What `empty` gives, and what `as_simulated` makes of that."""
        shape, dtype, nbytes, spec = self
        storage = new_storage(nbytes)
        return over(storage, dtype, shape), simulated.Tensor(storage._device_buffer, spec)


def mixed_devices(stray: Tensor) -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{current_npu()} and {stray.device}!"
    )


def _argument(value: Any) -> Any:
    if type(value) in _NEED_NO_CONVERSION:
        return value
    if isinstance(value, Tensor):
        return as_simulated(value)
    if isinstance(value, list):
        return value if _NEED_NO_CONVERSION.issuperset(map(type, value)) else list(map(_argument, value))
    return device_dtype(value) if type(value) is torch.dtype else value


def call(name: str, *arguments: Any) -> None:
    """An aclnn call on the current stream, with PyTorch's tensors and dtypes."""
    if not tracing.on:
        is_ready = _NEED_NO_CONVERSION.issuperset(map(type, arguments))
        session.device.call(name, *arguments if is_ready else map(_argument, arguments))
