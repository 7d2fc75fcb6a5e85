"""`auto_dispatch_capture`: operators that take lengths from the host go into task groups, for `NPUGraph.update`."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.compat import Overload
from ascend_sim.frontends.torch.error_codes import ErrCode, pta_error
from ascend_sim.frontends.torch.npu import events, streams, task_groups
from ascend_sim.frontends.torch.tensors import on_npu, without_ownership

_NPU_GRAPH_OP_HANDLERS: dict[str, Any] = {}


@dataclass
class _GraphDispatchRecord:
    event: Any
    handle: Any
    args: list[Any]
    kwargs: dict[str, Any]
    op_cache_entry: Any


class NpuGraphOpHandler:
    """How one operator is captured and updated."""

    #: For each operator, the values that an update may set: ("arg", position, key) or ("kwarg", name, key).
    UPDATE_SPECS: ClassVar[dict[str, list[tuple[str, Any, str]]]] = {}

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        return func, args, kwargs

    @classmethod
    def postprocess_result(cls, result: Any, kwargs: dict[str, Any]) -> Any:
        return result

    @classmethod
    def get_update_specs(cls, op_name: str) -> list[tuple[str, Any, str]]:
        return cls.UPDATE_SPECS.get(op_name, [])

    @classmethod
    def update_args(cls, dispatch_record: Any, update_input: dict[str, Any]) -> None:
        for kind, place, key in cls.get_update_specs(dispatch_record.op_cache_entry.__name__):
            if key in update_input and kind == "kwarg":
                dispatch_record.kwargs[place] = update_input[key]
            elif key in update_input and place < len(dispatch_record.args):
                dispatch_record.args[place] = update_input[key]

    @classmethod
    def record_wrap_kwarg(cls, key: str, value: Any, tensor_param_names: Sequence[str]) -> Any:
        return _kept(value)


def _kept(value: Any) -> Any:
    return compat.tree_map(lambda x: without_ownership(x) if on_npu(x) else copy.deepcopy(x), value)


def register_npu_graph_handler(op_names: str | Sequence[str]) -> Callable[[type], type]:
    def decorate(handler: type) -> type:
        _NPU_GRAPH_OP_HANDLERS.update(dict.fromkeys([op_names] if isinstance(op_names, str) else op_names, handler))
        return handler

    return decorate


_INFER_ATTENTION = "npu_fused_infer_attention_score", "npu_fused_infer_attention_score_v2"


@register_npu_graph_handler([name + form for name in _INFER_ATTENTION for form in ("", ".default", ".out")])
class _InferAttentionHandler(NpuGraphOpHandler):
    """An update needs the form that is given its outputs and its workspace."""

    @classmethod
    def prepare_capture(cls, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
        name = func.__name__.partition(".")[0]
        if "out" not in kwargs:
            twins, named = compat.tree_map(lambda x: x.to("meta") if on_npu(x) else x, (args, kwargs))
            workspace = getattr(torch.ops.npu, f"_{name}_get_max_workspace")(*args, **kwargs)
            out = [torch.empty_like(x, device=args[0].device) for x in func(*twins, **named)]
            kwargs = kwargs | {"workspace": workspace, "out": out}
        return getattr(torch.ops.npu, name).out, args, kwargs

    @classmethod
    def postprocess_result(cls, result: Any, kwargs: dict[str, Any]) -> Any:
        return kwargs["out"]


_CONTEXT_LENGTHS = {"_npu_paged_attention.default": 7, "npu_multi_head_latent_attention.out": 5}


@register_npu_graph_handler(list(_CONTEXT_LENGTHS))
class _PagedAttentionHandler(NpuGraphOpHandler):
    UPDATE_SPECS: ClassVar = {name: [("arg", at, "context_lens")] for name, at in _CONTEXT_LENGTHS.items()}


@functools.cache
def _update_stream() -> streams.Stream:
    return streams.Stream()


class _GraphDispatchMode(compat.DispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph_dispatch_records: list[_GraphDispatchRecord] = []

    def __torch_dispatch__(self, op: Overload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        handler, kwargs = _NPU_GRAPH_OP_HANDLERS.get(op.__name__), kwargs or {}
        if handler is None or not getattr(handler, "should_handle", lambda *_: True)(op, args, kwargs):
            return op(*args, **kwargs)
        stream, event = streams.current_stream(), events.ExternalEvent()
        event.wait(stream)
        op, args, kwargs = handler.prepare_capture(op, args, kwargs)
        task_groups.graph_task_group_begin(stream)
        try:
            result = op(*args, **kwargs)
        finally:
            handle = task_groups.graph_task_group_end(stream)
        tensor_names = [x.name for x in compat.schema(op).arguments if "Tensor" in str(x.type)]
        kept = {key: handler.record_wrap_kwarg(key, value, tensor_names) for key, value in kwargs.items()}
        self.graph_dispatch_records.append(_GraphDispatchRecord(event, handle, _kept(list(args)), kept, op))
        return handler.postprocess_result(result, kwargs)

    def update_capture_record(self, cpu_update_input: Sequence[dict[str, Any]]) -> None:
        records, stream = self.graph_dispatch_records, _update_stream()
        changes = list(cpu_update_input) * (len(records) if len(cpu_update_input) == 1 else 1)
        if len(changes) != len(records):
            reason = f"the graph has {len(records)} operators to update, and got values for {len(changes)}"
            raise RuntimeError(reason + pta_error(ErrCode.PARAM))
        with streams.stream(stream):
            for record, change in zip(records, changes, strict=True):
                record.kwargs.update({key: value for key, value in change.items() if key in record.kwargs})
                _NPU_GRAPH_OP_HANDLERS[record.op_cache_entry.__name__].update_args(record, change)
                task_groups.graph_task_update_begin(stream, record.handle)
                record.op_cache_entry(*record.args, **record.kwargs)
                task_groups.graph_task_update_end(stream)
                record.event.record(stream)
