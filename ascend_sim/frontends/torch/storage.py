"""The kernels that allocate, view and resize. None launches anything."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch import compat, tensors
from ascend_sim.frontends.torch.kernels import find, kernel, register
from ascend_sim.frontends.torch.memory_formats import require_plain_format
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import new_storage, over, rebind
from ascend_sim.runtime.internals import state_of

_VIEWS = "view", "as_strided", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to"


def _view_kernel(name: str) -> compat.Implementation:
    """The CPU's kernels for views touch only metadata, so they serve this device too."""
    on_cpu = compat.cpu_kernel(find(name))

    def view(*args: Any, **kwargs: Any) -> Any:
        state_of(session.device).charge("view_ns")
        return on_cpu(*args, **kwargs)

    return view


for _name in _VIEWS:
    register(_name, _view_kernel(_name))


def _checked_dtype(size: Sequence[int], options: dict[str, Any]) -> torch.dtype:
    if device := options.get("device"):
        session.checked_index(device.index)
    if options.get("pin_memory"):
        raise RuntimeError("Only dense CPU tensors can be pinned")
    if min(size, default=0) < 0:
        raise RuntimeError(f"Trying to create tensor with negative dimension {min(size)}: {list(size)}")
    return options.get("dtype") or torch.get_default_dtype()


@kernel("empty.memory_format")
def _empty(size: Sequence[int], *, memory_format: torch.memory_format | None = None, **options: Any) -> Tensor:
    require_plain_format("empty", memory_format)
    return tensors.empty(size, _checked_dtype(size, options))


@kernel("empty_strided")
def _empty_strided(size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    dtype = _checked_dtype(size, options)
    return over(new_storage(tensors.span(size, stride) * dtype.itemsize), dtype, size, stride)


@kernel("resize_")
def _resize(self: Tensor, size: Sequence[int], *, memory_format: torch.memory_format | None = None) -> Tensor:
    """torch_npu ignores the memory format."""
    return tensors.resize(self, size)


@kernel("set_.source_Storage_storage_offset")
def _set(self: Tensor, source: Any, offset: int, size: Sequence[int], stride: Sequence[int] = ()) -> Tensor:
    return rebind(self, compat.untyped(source), offset, size, stride)


@kernel("set_.source_Storage")
def _set_whole(self: Tensor, source: Any) -> Tensor:
    return _set(self, source, 0, (source.nbytes() // self.dtype.itemsize,))


@kernel("set_.source_Tensor")
def _set_like(self: Tensor, source: Tensor) -> Tensor:
    return rebind(self, source.untyped_storage(), int(source.storage_offset()), source.shape, source.stride())


@kernel("set_")
def _set_empty(self: Tensor) -> Tensor:
    return rebind(self, new_storage(0), 0, (0,))


def _takes_data_of(self: Tensor, source: Tensor) -> bool:
    """Without this, `Module.to` makes new parameters, and so unties tied weights."""
    return all(x.layout == torch.strided and (x.is_cpu or tensors.on_npu(x)) for x in (self, source))


for _key in "PrivateUse1", "AutogradPrivateUse1":
    register("_has_compatible_shallow_copy_type", _takes_data_of, _key)

register("_efficientzerotensor", torch.zeros)
# The answer keeps nn.TransformerEncoder from making a nested tensor.
register("_nested_tensor_from_mask_left_aligned", lambda tensor, mask: False)
