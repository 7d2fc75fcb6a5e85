"""Puts Python functions into PyTorch's dispatcher."""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch

from ascend_sim.core.errors import AclError, NotModelledError, SanitizerError
from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.blame import blamed
from ascend_sim.frontends.torch.compat import Function, Implementation, Overload
from ascend_sim.frontends.torch.error_codes import ErrCode, ops_error
from ascend_sim.frontends.torch.meta_forms import meta_form
from ascend_sim.frontends.torch.overlap import with_overlap_check
from ascend_sim.frontends.torch.placement import devices_of, mixed_operands
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.vendor_kernels import OVERLAP_CHECKS

_libraries: dict[str, torch.library.Library] = {}
#: The operators that have a kernel for the device, as "aten::add.Tensor".
registered: set[str] = set()
#: The name of the kernel for all others. Its first argument is the operator.
UNROUTED = "an operator with no route"


def library(namespace: str) -> torch.library.Library:
    """Kept for good, since a library that is dropped takes its kernels with it."""
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "FRAGMENT" if namespace == "npu" else "IMPL")
    return _libraries[namespace]


def qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


def find(name: str) -> Overload:
    namespace, _, rest = qualified(name).partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")


def has_kernel(name: str, key: str) -> bool:
    return compat.has_own_kernel(qualified(name), key)


def _require_tensors(op: Overload, args: Any, kwargs: Any) -> None:
    """PyTorch lets None through in a tensor's place, as an undefined tensor."""
    for at, parameter in enumerate(compat.schema(op).arguments):
        value = args[at] if at < len(args) else kwargs.get(parameter.name, ())
        kind = str(parameter.real_type)
        if (kind == "Tensor" and value is None) or (kind == "List[Tensor]" and any(x is None for x in value or ())):
            message = f"{op.name()} needs a tensor for argument '{parameter.name}', but got None"
            raise RuntimeError(message + ops_error(ErrCode.PARAM)) from None


def guarded(name: str, function: Implementation) -> Implementation:
    @compat.untraced
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if not session.initialised:
            session.initialise()
        outer = None
        with session.lock:
            try:
                if session.cards > 1:
                    indices = devices_of(name, args, kwargs)
                    if len(indices) > 1:
                        return _across_devices(name, indices, args, kwargs)
                    index = session.checked_index(indices[0] if indices else None)
                    outer, session.current.index = session.current.index, index
                for check in session.checks:
                    check(name, (args, kwargs))
                if session.around_kernels is None:
                    return function(*args, **kwargs)
                with session.around_kernels(name, args, kwargs):
                    return function(*args, **kwargs)
            except (AclError, NotModelledError, SanitizerError) as error:
                raise blamed(error, name, session.decomposing).with_traceback(None) from None
            except (AttributeError, TypeError):
                if name in registered:
                    _require_tensors(find(name), args, kwargs)
                raise
            finally:
                if outer is not None:
                    session.current.index = outer

    return kernel


def _across_devices(name: str, indices: list[int], args: Any, kwargs: Any) -> Any:
    """Only a `foreach` operator takes tensors of several devices. It then goes through them one by one."""
    if name == UNROUTED:
        name, args = args[0].name(), args[1:]
    if not name.startswith("aten::_foreach_"):
        raise mixed_operands(name, indices)
    return compat.call_kernel(find(name), "CompositeExplicitAutograd", *args, **kwargs)


def device_call(function: Function) -> Function:
    """For a function of `torch.npu`. It starts the device, holds its lock, and raises errors as a kernel does."""

    @functools.wraps(function)
    @compat.untraced
    def call(*args: Any, **kwargs: Any) -> Any:
        session.initialise()
        with session.lock:
            try:
                return function(*args, **kwargs)
            except (AclError, NotModelledError, SanitizerError) as error:
                raise blamed(error, f"torch.npu.{function.__qualname__}", None).with_traceback(None) from None

    return cast(Function, call)


def register(name: str, function: Implementation, key: str = "PrivateUse1") -> None:
    name = qualified(name)
    registered.add(name)
    if name in OVERLAP_CHECKS:
        function = with_overlap_check(find(name), function)
    library(name.partition("::")[0]).impl(name, guarded(name, function), key)


def register_meta_form(op: Overload, route: Implementation) -> None:
    if op.namespace != "aten" and not has_kernel(op.name(), "Meta"):
        torch.library.register_fake(op, meta_form(op, route), lib=library(op.namespace))


def kernel(*names: str) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for name in names:
            register(name, function)
        return function

    return decorate
