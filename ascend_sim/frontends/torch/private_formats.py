"""Storages in a private format, and what becomes of an operator that meets one.

As in torch_npu, a view's strides count in the base format. So while an operator runs, such a storage has a plain copy
of itself as its buffer, and is tiled again if the operator wrote to it.
"""

import contextlib
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from ascend_sim.core.descriptors import TensorSpec, row_major_strides
from ascend_sim.core.formats import PRIVATE_FORMATS
from ascend_sim.frontends.torch import shadows, tensors
from ascend_sim.frontends.torch.compat import tree_leaves
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error
from ascend_sim.frontends.torch.kernels import find, registered
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.twins import written_arguments
from ascend_sim.frontends.torch.vendor_kernels import KERNELS, PRIVATE_FORMAT_RULES
from ascend_sim.runtime import tensor as simulated

#: These touch no values, lead only to a copy, or have routes that look at the formats themselves.
_LEFT_ALONE = {
    *("view", "as_strided", "_reshape_alias", "unfold", "is_set_to", "set_", "record_stream"),
    *("_has_compatible_shallow_copy_type", "mm", "addmm", "bmm", "matmul", "matmul_backward", "_to_copy"),
    *("npu::npu_grouped_matmul", "npu::npu_quant_matmul"),
    *(f"npu::npu_mla_prolog{version}" for version in ("", "_v2", "_v3", "_v3_functional")),
}
_ACLOP = "ran on a copy in the base format, in place of an aclop kernel"
#: The identities of the storages that an operator is using in the base format.
_in_use: set[int] = set()


def format_name(tensor: Tensor) -> str | None:
    """Its private format, if it has one."""
    storage = tensor.untyped_storage()
    label = getattr(storage, "npu_format", None)
    return str(label) if str(label) in PRIVATE_FORMATS and id(storage) not in _in_use else None


def tiles_of(storage: Any) -> TensorSpec | None:
    """None if its values are in plain order, whatever its format is called."""
    tiles: TensorSpec | None = getattr(storage, "tiles", None)
    return tiles


def label(storage: Any, format: object, tiles: TensorSpec | None = None) -> None:
    storage.npu_format, storage.tiles = format, tiles
    if str(format) in PRIVATE_FORMATS:
        session.around_kernels = _around_kernel


def leave_alone(name: str) -> None:
    """For an operator whose route looks at the formats itself."""
    _LEFT_ALONE.add(name.partition(".")[0])


def copy_of(storage: Any) -> Any:
    """With the same bytes and format."""
    with session.on(storage.device.index):
        copy = tensors.new_storage(storage.nbytes())
        if storage.nbytes():
            session.device.memcpy_async(tensors.buffer_of(copy), tensors.buffer_of(storage))
    label(copy, storage.npu_format, tiles_of(storage))
    shadows.carry_over(storage, copy)
    return copy


def as_tiled_matrix(tensor: Tensor) -> simulated.Tensor | None:
    """A whole storage in FRACTAL_NZ, or its transpose, as the cube's operators take it."""
    storage = tensor.untyped_storage()
    tiles = tiles_of(storage)
    if tiles is None or format_name(tensor) != "FRACTAL_NZ" or tensor.storage_offset() or tensor.ndim < 2:
        return None
    whole = tiles.shape, row_major_strides(tiles.shape)
    if tensors.device_dtype(tensor.dtype) != tiles.dtype or all(
        (x.shape, x.stride()) != whole for x in (tensor, tensor.mT)
    ):
        return None
    layout: dict[str, Any] = {"strides": tensor.stride(), "storage_shape": tiles.storage_shape, "format": tiles.format}
    return simulated.Tensor(tensors.buffer_of(storage), TensorSpec(tensor.shape, tiles.dtype, **layout))


def _private(values: Any) -> list[Tensor]:
    dense = (x for x in tree_leaves(values) if tensors.on_npu(x) and not x.is_sparse)
    return [x for x in dense if format_name(x)]


def _plain_view(storage: Any, tiles: TensorSpec) -> simulated.Tensor:
    return tensors.as_simulated(tensors.over(storage, tensors.torch_dtype(tiles.dtype), tiles.shape))


@contextlib.contextmanager
def in_base_format(values: Any, written: Any = ()) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        changed = {id(x.untyped_storage()) for x in _private(written)}
        views = _private(values)
        for key, storage in {id(x.untyped_storage()): x.untyped_storage() for x in views}.items():
            _in_use.add(key)
            stack.callback(_in_use.remove, key)
            if tiles := tiles_of(storage):
                own = (x for x in views if x.untyped_storage() is storage)
                stack.enter_context(_untiled(storage, tiles, own, key in changed))
        yield


@contextlib.contextmanager
def _untiled(storage: Any, tiles: TensorSpec, views: Iterable[Tensor], is_written: bool) -> Iterator[None]:
    with session.on(storage.device.index):
        tiled, spare = simulated.Tensor(storage._device_buffer, tiles), tensors.new_storage(storage.nbytes())
    plain = _plain_view(spare, tiles)
    if any(x.nbytes == storage.nbytes() > plain.nbytes for x in views):  # saving takes the storage as bytes
        tiled.device.memset_async(plain.buffer, 0)
    tiled.device.call("aclnnNpuFormatCast", tiled, plain)
    storage._device_buffer = plain.buffer
    try:
        yield
    finally:
        if storage._device_buffer is not plain.buffer:  # it has grown
            label(storage, None)
        else:
            storage._device_buffer = tiled.buffer
            if is_written:
                tiled.device.call("aclnnNpuFormatCast", plain, tiled)


def judge(name: str, tensor: Tensor, rule: str | None = "aclop") -> None:
    """What torch_npu does with an operator that gets this tensor: it refuses, or goes a way that we do not model."""
    if rule == "refused" or (rule == "aclop" and session.has("aclnn_only")):
        reason = f"{name} does not support internal format: a tensor is in {format_name(tensor)}"
        raise RuntimeError(f"{reason}; npu_format_cast gives it a base format" + pta_error(ErrCode.NOT_SUPPORT))
    session.note(name.partition(".")[0], _ACLOP if rule == "aclop" else "ran on a copy in the base format")


def _around_kernel(name: str, args: Any, kwargs: Any) -> contextlib.AbstractContextManager[None]:
    if name.removeprefix("aten::").partition(".")[0] in _LEFT_ALONE or not (private := _private((args, kwargs))):
        return contextlib.nullcontext()
    if name in ("aten::_copy_from", "aten::_local_scalar_dense"):  # the host gets a tensor by way of its base format
        if any(map(tensors.on_npu, args[1:2])):
            judge("aten::copy_", private[0])
        return in_base_format(private, args[1:2])
    op, inputs = (find(name), args) if name in registered else (args[0], args[1:])
    if isinstance(op, SimpleNamespace):  # a gradient's formula, whose own operators are judged
        return contextlib.nullcontext()
    if op.name() in KERNELS or name in registered:
        usual = "aclop" if KERNELS.get(op.name()) in ("aclnn", "aclop") else None
        judge(op.name(), private[0], PRIVATE_FORMAT_RULES.get(op.name(), usual))
    return in_base_format(private, written_arguments(op, inputs, kwargs))
