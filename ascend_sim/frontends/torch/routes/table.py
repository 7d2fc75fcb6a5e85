"""How a route is declared, and what routes share."""

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ascend_sim.core.descriptors import Shape
from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.compat import Function, Implementation, Overload
from ascend_sim.frontends.torch.fallback import with_values
from ascend_sim.frontends.torch.kernels import find, has_kernel, library, register, register_meta_form
from ascend_sim.frontends.torch.meta_forms import tracing
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import empty, resize
from ascend_sim.frontends.torch.transfers import upload


class Target(enum.Enum):
    SELF = enum.auto()


#: Where a result goes: a new tensor, the caller's `out=`, or the first input.
Destination: TypeAlias = Tensor | Target | None

#: Every routed overload, as "aten::add.Tensor".
routed: set[str] = set()


def _inputs(op: Overload) -> list[str]:
    return [str(argument.type) for argument in compat.schema(op).arguments if not argument.is_out]


def _overloads_like(op: Overload, suffix: str) -> list[Overload]:
    namespace, _, name = compat.schema(op).name.partition("::")
    packet = getattr(getattr(torch.ops, namespace), name + suffix, None)
    others = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return [x for x in others if x is not op and _inputs(x) == _inputs(op) and compat.is_dispatched(x.name())]


def _into_outputs(function: Implementation, names: list[str], takes_out: bool) -> Implementation:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        outputs = [kwargs.pop(name) for name in names]
        if takes_out:
            return function(*args, **kwargs, out=outputs[0])
        results = function(*args, **kwargs)
        for output, result in zip(outputs, results if len(names) > 1 else [results], strict=True):
            resize(output, result.shape).copy_(result)
        return tuple(outputs) if len(names) > 1 else outputs[0]

    return kernel


def forms(name: str, function: Implementation) -> list[tuple[Overload, Implementation]]:
    """An operator and its `out=` form. A function with a parameter `out` also serves the in-place form."""
    op, takes_out = find(name), "out" in inspect.signature(function).parameters
    found = [(op, function)]
    for other in _overloads_like(op, ""):
        names = [argument.name for argument in compat.schema(other).arguments if argument.is_out]
        if names and (takes_out or has_kernel(other.name(), "CPU")):
            found.append((other, _into_outputs(function, names, takes_out)))
    if takes_out:
        found += [(other, functools.partial(function, out=Target.SELF)) for other in _overloads_like(op, "_")]
    return found


def route(*names: str) -> Callable[[Function], Function]:
    """The function takes aten's arguments, with aten's defaults."""

    def decorate(function: Function) -> Function:
        for name in names:
            for op, kernel in forms(name, function):
                routed.add(op.name())
                register(op.name(), with_values(op, kernel))
                register_meta_form(op, kernel)
        return function

    return decorate


def custom(schema: str) -> Callable[[Function], Function]:
    """Defines one of torch_npu's own operators in `torch.ops.npu`, and routes it to the function."""
    library("npu").define(" ".join(schema.split()))
    return route(f"npu::{schema.partition('(')[0].strip()}")


def stands_in(operator: str, ours: str, vendors: str) -> None:
    session.note(f"aten::{operator}", f"{ours} stood in for {vendors}")


def is_number(value: Any) -> bool:
    """PyTorch lets a Python number, or a CPU tensor of rank 0, stand for a tensor on any device."""
    return not isinstance(value, Tensor) or (value.is_cpu and value.ndim == 0)


def number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value


def on_device(value: Any, dtype: torch.dtype) -> Any:
    if tracing.on:
        return empty((), dtype) if is_number(value) else value
    return (
        upload(empty((), dtype), torch.tensor(number(value), dtype=dtype, device="cpu")) if is_number(value) else value
    )


def axis(dim: int, ndim: int) -> int:
    rank = max(ndim, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})")
    return dim % rank


def with_size(shape: Sequence[int], dim: int, size: int) -> Shape:
    at = axis(dim, len(shape))
    return tuple(size if i == at else old for i, old in enumerate(shape))
