"""Every private name of PyTorch that the device rests on, and every difference between PyTorch's releases.

Only the `compat` modules name one, so a new release of PyTorch is followed there alone.
"""

import contextlib
import ctypes
import functools
import importlib
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any, TypeAlias, TypeVar, cast

import torch
from torch import Tensor
from torch.utils import _device, _python_dispatch, _pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

#: One overload of an operator, such as `torch.ops.aten.add.Tensor`.
Overload: TypeAlias = Any
Implementation: TypeAlias = Callable[..., Any]

Function = TypeVar("Function", bound=Implementation)

_C: Any = torch._C

tree_flatten: Callable[[Any], tuple[list[Any], Any]] = _pytree.tree_flatten
tree_leaves, tree_map = _pytree.tree_leaves, _pytree.tree_map

# The slot for an outside device

StreamBase: Any = _C.Stream
EventBase: Any = _C.Event
DeviceGuard: Any = _C._acc.DeviceGuard
DeviceHooks: Any = _C._acc.PrivateUse1Hooks
OUTSIDE_DEVICE_TYPE = _C._autograd.DeviceType.PrivateUse1


def outside_device_name() -> str | None:
    """None while the slot is free."""
    name: str = _C._get_privateuse1_backend_name()
    return None if name == "privateuseone" else name


def take_outside_device(name: str, module: ModuleType, guard: Any, hooks: Any, in_bad_fork: Callable[[], bool]) -> None:
    # torch.utils.checkpoint replays random numbers only on a device that says it is initialised.
    vars(module).update(_initialized=True, _is_in_bad_fork=in_bad_fork)
    _setup_privateuseone_for_python_backend(name, module, hook=hooks, device_guard=guard)


# The dispatcher


_frames: Any = _C._dynamo.eval_frame
_SKIP_WITH_CALLEES = _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP)


def untraced(function: Function) -> Function:
    """Between its graphs, `torch.compile` traces each frame that starts. It leaves out this one and its callees."""
    _frames.set_code_exec_strategy(function.__code__, _SKIP_WITH_CALLEES)
    return function


class DispatchMode(_python_dispatch.TorchDispatchMode):
    """Sees each operator below autograd, inside its `with` block."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()  # type: ignore[no-untyped-call]
        untraced(cls.__torch_dispatch__)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else the first operator would import the compiler

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or else a compiled function would run uncompiled


def schema(op: Overload) -> Any:
    return op._schema


def registrations(key: str) -> list[str]:
    """The overloads that have a kernel for the dispatch key, as "aten::add.Tensor"."""
    names: list[str] = _C._dispatch_get_registrations_for_dispatch_key(key)
    return names


def is_dispatched(name: str) -> bool:
    """False for an overload that only TorchScript knows."""
    return bool(_C._dispatch_has_kernel(name))


def has_own_kernel(name: str, key: str) -> bool:
    return bool(_C._dispatch_has_kernel_for_dispatch_key(name, key))


def runs_with(name: str, key: str) -> bool:
    """By a kernel of its own, a composite one or a fallback."""
    return bool(_C._dispatch_has_computed_kernel_for_dispatch_key(name, key))


def is_view(name: str) -> bool:
    """Whether the operator, as "aten::view", returns its argument's memory and does not write it."""
    overload, _, variant = name.partition(".")
    results = _C._get_schema(overload, variant).returns if is_dispatched(name) else ()
    return any(result.alias_info and not result.alias_info.is_write for result in results)


def takes_numbers_as_tensors(op: Overload) -> bool:
    return bool(_C._should_allow_numbers_as_tensors(op._schema.name.partition("::")[2]))


def call_kernel(op: Overload, key: str, /, *args: Any, **kwargs: Any) -> Any:
    """Runs the kernel that is registered for the dispatch key."""
    return op._op_dk(getattr(_C.DispatchKey, key), *args, **kwargs)


def is_higher_order(op: Any) -> bool:
    """An operator of traced graphs that calls others, such as the functional form of one that writes."""
    return isinstance(op, torch._ops.HigherOrderOperator)


def call_parts(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs a higher-order operator so that the active modes see the operators that it calls."""
    return op.py_kernels[_C.DispatchKey.CompositeExplicitAutograd](*args, **kwargs)


def _key_set(key: str) -> Any:
    return _C.DispatchKeySet(getattr(_C.DispatchKey, key))


def cpu_kernel(op: Overload, key: str = "CPU") -> Implementation:
    """It takes tensors of any device, so it is safe only where it touches nothing but metadata."""
    return functools.partial(op._handle.redispatch_boxed, _key_set(key))


def excluding(key: str) -> contextlib.AbstractContextManager[None]:
    guard: contextlib.AbstractContextManager[None] = _C._ExcludeDispatchKeyGuard(_key_set(key))
    return guard


def script_as(function: object, name: str) -> None:
    """TorchScript compiles a call of the function as one of the operator."""
    torch.jit._builtins._register_builtin(function, name)


#: Inside it, no subclass of Tensor is asked.
ignoring_subclasses: Callable[[], contextlib.AbstractContextManager[None]] = _C.DisableTorchFunctionSubclass


@contextlib.contextmanager
def on_host_alone() -> Iterator[None]:
    """For plain CPU tensors, wherever the program is: no mode of its own sees them."""
    with _C._DisableTorchDispatch(), _C.DisableTorchFunction():
        yield


# Autograd

#: Each thread numbers the nodes that it makes.
next_node_number: Callable[[], int] = _C._autograd._get_sequence_nr
node_number: Callable[[Any], int] = operator.methodcaller("_sequence_nr")
below_autograd: Callable[[], contextlib.AbstractContextManager[None]] = _C._AutoDispatchBelowAutograd
current_autograd_node: Callable[[], Any] = _C._current_autograd_node
#: The code of the frame that runs an nn.Module. Its `self` is the module.
MODULE_CALL: CodeType = torch.nn.Module._call_impl.__code__


def has_hooks(module: torch.nn.Module) -> bool:
    return bool(module._backward_hooks or module._forward_hooks or module._forward_pre_hooks)


def wrap_backward(wrap: Callable[[Implementation], Implementation]) -> None:
    """Wraps the one call through which `backward` and `grad` reach the engine."""
    names = vars(torch.autograd)
    names["_engine_run_backward"] = wrap(names["_engine_run_backward"])


def at_end_of_backward(callback: Callable[[], None]) -> None:
    engine: Any = torch.autograd.Variable._execution_engine
    engine.queue_callback(callback)


def is_in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


# Tensors and storages

StorageBase: Any = _C.StorageBase
storage_at: Callable[[int, torch.device, int], Any] = _C._construct_storage_from_data_pointer
#: A tensor of the outside device, with no memory behind it.
bare_tensor: Callable[[Sequence[int], torch.dtype], Tensor] = _C._acc.create_empty_tensor
has_storage: Callable[[Tensor], bool] = _C._has_storage
negated_view = torch._neg_view
swap_bytes: Callable[[Any, int], None] = StorageBase._byteswap


def bare_tensor_on(device: torch.device, dtype: torch.dtype) -> Tensor:
    """`bare_tensor` gives only index 0. A wrapper subclass can have any, and the CPU's view of it is plain."""
    with _C.DisableTorchFunction():
        tensor: Tensor = _view(_wrapper(device, dtype, torch.is_inference_mode_enabled()), (0,))
    return tensor


class _Wrapper(Tensor):
    __torch_function__ = _C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        return NotImplemented


_view = cpu_kernel(torch.ops.aten.view.default)


@functools.cache
def _wrapper(device: torch.device, dtype: torch.dtype, for_inference: bool) -> Tensor:
    return Tensor._make_wrapper_subclass(_Wrapper, (0,), dtype=dtype, device=device)


def replace_byteswap(method: Callable[[Any, int], None]) -> None:
    """It takes a storage and the size of an element."""
    storages: Any = torch.UntypedStorage
    storages._byteswap = method


def viewed(tensor: Tensor) -> Tensor:
    """The tensor that this one is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def legacy_storage_class(name: str, module: str, dtype: torch.dtype, refuse: Implementation) -> type:
    """Such as FloatStorage. PyTorch takes its device from the last part of the module's name."""
    base: Any = torch.storage._LegacyStorage
    members = {"__module__": module, "dtype": dtype, "_dtype": dtype}
    on_host_only = dict.fromkeys(("from_buffer", "_new_with_weak_ptr", "_new_shared_filename"), refuse)
    kind: Any = type(base)(name, (base,), members | on_host_only)
    torch._storage_classes.add(kind)
    return cast(type, kind)


def allow_before_initialisation(method: Implementation) -> None:
    """Lets a lazy module's parameters take this method of Tensor."""
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(method)  # type: ignore[attr-defined]


def identity(value: Any) -> int:
    """The address of a storage's or generator's C++ object, which several Python objects may stand for."""
    address: int = value._cdata
    return address


def untyped(storage: Any) -> Any:
    return getattr(storage, "_untyped_storage", storage)


def repoint(storage: Any, address: int, nbytes: int) -> None:
    """Gives a storage other memory in place, so that every view follows."""
    if hasattr(storage, "_swap_data_ptr_"):
        if storage.nbytes():  # PyTorch swaps the memory of unequal storages only if one is empty
            storage._swap_data_ptr_(storage_at(0, storage.device, 0))
        storage._swap_data_ptr_(storage_at(address, storage.device, nbytes))
    else:
        for word, value in zip(_words_of_address_and_size(), (address, nbytes), strict=True):
            _words(storage)[word] = value


def _words(storage: Any) -> Any:
    return (ctypes.c_uint64 * 8).from_address(storage._cdata)


@functools.cache
def _words_of_address_and_size() -> tuple[int, int]:
    """An older PyTorch has no call that changes them, so find where its C++ object keeps the two."""
    address, nbytes = 0x5A5A5A5A00, 0x3C3C3C3C
    probe = storage_at(address, torch.device("cpu"), nbytes)
    words = list(_words(probe))
    return words.index(address), words.index(nbytes)


def prepare_printing(prepare: Callable[[Tensor], Tensor]) -> None:
    """A tensor's values are formatted from what `prepare` makes of it."""
    printing: Any = torch._tensor_str
    format_values = printing._tensor_str
    printing._tensor_str = untraced(lambda self, indent: format_values(prepare(self), indent))


def add_native(*functions: Implementation) -> None:
    """Each takes the place of the C++ function of its name, which PyTorch has only for CUDA."""
    vars(_C).update({function.__name__: function for function in functions})


def note_factories() -> None:
    """`with torch.device(...)` must learn the factory functions before they are wrapped."""
    _device._device_constructors()


DeviceContext = _device.DeviceContext


def prefer_device_type(name: str) -> None:
    """For the parts of PyTorch that would pick CUDA because it says that it is available."""
    vars(torch._utils).update(_get_available_device_type=lambda: name)
    vars(importlib.import_module("torch.utils._triton")).update(has_triton=lambda: False)


def before_loader_workers_start(prepare: Callable[[], None]) -> None:
    iterator: Any = torch.utils.data.dataloader._MultiProcessingDataLoaderIter
    start = iterator.__init__

    @functools.wraps(start)
    def prepare_and_start(*args: Any, **kwargs: Any) -> None:
        prepare()
        start(*args, **kwargs)

    iterator.__init__ = prepare_and_start


# Training

check_and_unscale = torch._amp_foreach_non_finite_check_and_unscale_


def autocast_caches_with_grad() -> bool:
    """In an older PyTorch, a weight first cast under `no_grad` gets no gradient for the rest of the autocast block."""
    weight = torch.ones(1, device="cpu", requires_grad=True)
    with torch.enable_grad(), torch.autocast("cpu", cache_enabled=True):
        with torch.no_grad():
            weight.prelu(weight)
        return weight.prelu(weight).requires_grad


class Scaler(torch.GradScaler):
    """Opens the state of PyTorch's scaler to a subclass."""

    def scale_and_streak(self, caller: str) -> tuple[Tensor, Tensor]:
        """The scale, and the steps since it last changed. Raises if nothing was scaled yet."""
        return self._check_scale_growth_tracker(caller)

    def state_of(self, optimizer: object) -> dict[str, Any]:
        return self._per_optimizer_states[id(optimizer)]

    def forget_optimizers(self) -> None:
        self._per_optimizer_states.clear()


def scales_itself(optimizer: object) -> bool:
    return bool(getattr(optimizer, "_step_supports_amp_scaling", False))


def set_foreach_devices(types: Callable[[], list[str]]) -> None:
    """Optimizers take their `foreach` path by default on these."""
    vars(sys.modules["torch.optim.optimizer"]).update(_get_foreach_kernels_supported_devices=types)
