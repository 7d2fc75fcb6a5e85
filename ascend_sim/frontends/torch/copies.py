"""Copies between the host and the device, and on the device."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch import compat, overlap
from ascend_sim.frontends.torch.blame import warn
from ascend_sim.frontends.torch.kernels import find, kernel, library
from ascend_sim.frontends.torch.memory_formats import require_plain_format
from ascend_sim.frontends.torch.peer_copies import copy_to_peer
from ascend_sim.frontends.torch.pinned_copies import pinned_target, queued_copy
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import on_npu
from ascend_sim.frontends.torch.transfers import copy_from_host, copy_on_device, copy_to_host, download, upload

_to_copy = find("_to_copy")


def _flipped(host: Tensor, like: Tensor) -> Tensor:
    """Applies the lazy conjugation and negation of `like`, which its memory does not show."""
    host = host.conj() if like.is_conj() else host
    return compat.negated_view(host) if like.is_neg() else host


def _plain(tensor: Tensor) -> Tensor:
    """Its memory, without those two flags."""
    tensor = tensor.conj() if tensor.is_conj() else tensor
    return compat.negated_view(tensor) if tensor.is_neg() else tensor


@kernel("_copy_from")
def _copy_from(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    from_npu, to_npu = on_npu(source), on_npu(target)
    if to_npu and target.numel():
        overlap.check_output(target, source)
    has_host_end = from_npu != to_npu
    if not non_blocking and has_host_end:
        session.about_to_wait()
    if has_host_end and queued_copy(source, target, non_blocking):
        return target
    if not to_npu:
        plain = _plain(source)
        values = _flipped(copy_to_host(plain, target if plain is source else None), source)
        return target if values is target else target.copy_(values)
    if not from_npu:
        copy_from_host(_flipped(source, target), _plain(target))
    elif source.is_conj() != target.is_conj() or source.is_neg() != target.is_neg():
        session.note("aten::resolve_conj", "ran on the CPU")
        values = _flipped(_flipped(download(_plain(source)), source), target)
        with session.on(target.device.index):
            upload(_plain(target), values)
    elif source.device != target.device:
        copy_to_peer(_plain(source), _plain(target))
    else:
        copy_on_device(source, target)
    return target


for _key in "Conjugate", "Negative":  # their fallbacks resolve a tensor by copying it, which would come back here
    library("aten").impl("_copy_from", torch.library.fallthrough_kernel, _key)


def _as_torch_npu_converts(self: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """A conversion that also names a device does give float64. So does a piece of our own decomposition."""
    require_plain_format("to", options.get("memory_format"))
    is_cast = options.get("device") is None and options.get("layout") is None
    if is_cast and options.get("dtype") == torch.float64 != self.dtype and not session.decomposing:
        warn("torch_npu does not support double dtype in a cast, so it gives float32")
        return options | {"dtype": torch.float32}
    return options


@kernel("_to_copy")
def _to(self: Tensor, *, non_blocking: bool = False, **options: Any) -> Any:
    """With `non_blocking`, PyTorch's own kernel would ask for pinned memory, which a Python device cannot give."""
    options = _as_torch_npu_converts(self, options)
    if non_blocking and on_npu(self) and getattr(options.get("device"), "type", None) == "cpu":
        return _copy_from(self, pinned_target(self, options), True)
    return compat.call_kernel(_to_copy, "CompositeExplicitAutograd", self, non_blocking=non_blocking, **options)


@kernel("_local_scalar_dense")
def _item(self: Tensor) -> Any:
    session.about_to_wait()
    return copy_to_host(self).item()
