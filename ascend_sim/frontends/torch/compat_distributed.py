"""The private names of `torch.distributed`. A build of PyTorch may lack it, so each is looked up at its use."""

import functools
import importlib
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch

from ascend_sim.frontends.torch.compat import Implementation

_C: Any = torch._C


def _c10d() -> Any:
    return torch.distributed.distributed_c10d


def default_process_group() -> Any:
    return _c10d()._get_default_group()


def default_store() -> Any:
    return _c10d()._get_default_store()


def process_group_named(name: str) -> Any:
    return _c10d()._resolve_process_group(name)


def idle_backend(rank: int, size: int) -> Any:
    """A back end in C++ that opens no socket, and refuses every collective."""
    kind = _C._distributed_c10d.FakeProcessGroup
    options = kind.Options()
    options.error_on_collective = True
    return kind._create_internal(rank, size, options)


def gloo_group(store: Any, rank: int, size: int, timeout: Any, *, loopback: bool) -> Any:
    kind = _C._distributed_c10d.ProcessGroupGloo
    if not loopback:
        return kind(store, rank, size, timeout)
    options = kind._Options()
    for name, value in {"_devices": [kind.create_device("127.0.0.1")], "_timeout": timeout, "_threads": 1}.items():
        setattr(options, name, value)
    return kind(store, rank, size, options)


def mend_new_process_groups(backend: str) -> None:
    """PyTorch takes gloo for a group's default unless the outside back end alone is named, and binds gloo to "npu"."""
    make = _c10d()._new_process_group_helper

    @functools.wraps(make)
    def make_mended(size: int, rank: int, ranks: Any, name: Any, *args: Any, **kwargs: Any) -> Any:
        if name == "gloo" and (device := kwargs.get("device_id")) and device.type == "npu":
            kwargs["device_id"] = None
        group, store = make(size, rank, ranks, name, *args, **kwargs)
        if store is not None and backend in _c10d().BackendConfig(name).get_device_backend_map().values():
            group._set_default_backend(type(group).BackendType.CUSTOM)
        return group, store

    _c10d()._new_process_group_helper = make_mended


def serve_process_groups(is_ours: Callable[[Any], bool], *methods: Callable[[Any], Any]) -> None:
    """For "npu" in our groups, the methods give the back end, start a batch and end it."""
    groups = _C._distributed_c10d.ProcessGroup

    def either(ours: Callable[[Any], Any], theirs: Implementation) -> Implementation:
        return lambda self, device: ours(self) if device.type == "npu" and is_ours(self) else theirs(self, device)

    for name, method in zip(("_get_backend", "_start_coalescing", "_end_coalescing"), methods, strict=True):
        setattr(groups, name, either(method, getattr(groups, name)))


def reduce_op_number(op: Any) -> int:
    """Of a ReduceOp, boxed or not."""
    number = op.op
    return int(number() if isinstance(op, torch.ScriptObject) else number)


def premul_factor(op: Any) -> Any:
    """A boxed ReduceOp hides it, so it comes from the options of the call that is under way."""
    callers: Any = (frame.f_locals.get("opts") for frame, _ in traceback.walk_stack(sys._getframe()))
    op = next((options.reduceOp for options in callers if hasattr(options, "reduceOp")), op)
    state: Any = op.__getstate__() if isinstance(op, torch.distributed.ReduceOp) else None
    return state and state[1]


# A world with absent ranks


def replace_rendezvous(handler: Implementation) -> None:
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    handlers.update(dict.fromkeys(("env", "tcp", "file"), handler))


def replace_gloo(on_creation: Callable[[], None]) -> None:
    """By PyTorch's own back end that talks to nobody."""
    c10d, fake = importlib.import_module("torch.distributed.distributed_c10d"), _C._distributed_c10d.FakeProcessGroup

    class Maker(type):
        def __call__(cls, store: Any, rank: int, size: int, **_: Any) -> Any:
            on_creation()
            return fake._create_internal(rank, size)

        def __instancecheck__(cls, backend: Any) -> bool:
            return isinstance(backend, fake)

    fake._set_sequence_number_for_group = lambda backend: None
    vars(c10d)["ProcessGroupGloo"] = Maker("ProcessGroupGloo", (), {})
