"""The kernels of the `c10d` operators. Each follows its method in ProcessGroupHCCL.cpp.

A function takes the group, then the operator's other arguments.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from ascend_sim.frontends.torch import compat_distributed
from ascend_sim.frontends.torch.blame import warn
from ascend_sim.frontends.torch.error_codes import ErrCode, dist_error
from ascend_sim.frontends.torch.hccl import rules
from ascend_sim.frontends.torch.hccl.groups import HcclGroup, Message
from ascend_sim.frontends.torch.hccl.rules import require
from ascend_sim.frontends.torch.hccl.work import HcclWork
from ascend_sim.frontends.torch.npu.options import are_compatible_impl_enabled
from ascend_sim.frontends.torch.session import session

Tensors = Sequence[Tensor]

KERNELS: dict[str, Callable[..., HcclWork]] = {}
_REDUCTIONS = {"SUM": "sum", "AVG": "sum", "PREMUL_SUM": "sum", "PRODUCT": "prod", "MAX": "max", "MIN": "min"}


def _operator(name: str) -> Callable[[Callable[..., HcclWork]], Callable[..., HcclWork]]:
    return lambda function: KERNELS.setdefault(name, function)


@dataclass(frozen=True)
class ReduceOperation:
    """HCCL has four. torch_npu makes the others from a sum."""

    name: str
    factor: Any = None

    def for_hccl(self, tensor: Tensor) -> str:
        require(self.name in _REDUCTIONS, f"Cannot use ReduceOp.{self.name} with HCCL", ErrCode.NOT_SUPPORT)
        if self.name == "PREMUL_SUM":
            require(tensor.is_floating_point(), "PreMulSum takes only floating-point tensors", ErrCode.TYPE)
        return _REDUCTIONS[self.name]

    def before(self, tensor: Tensor) -> None:
        """It scales the caller's own tensor, also where that is only an input."""
        if self.name == "PREMUL_SUM":
            tensor.mul_(self.factor)

    def after(self, tensor: Tensor, ranks: int) -> None:
        if self.name == "AVG":
            truncates = session.has("aclnn_only") and not tensor.is_floating_point()
            tensor.div_(ranks, rounding_mode="trunc") if truncates else tensor.div_(ranks)


def _flat_like(tensor: Tensor, count: int) -> Tensor:
    return torch.empty(count, dtype=tensor.dtype, device=tensor.device)


def _copy_into(flat: Tensor, tensors: Tensors) -> None:
    for piece, tensor in zip(flat.split([each.numel() for each in tensors]), tensors, strict=True):
        piece.view(tensor.shape).copy_(tensor)


def _copy_out_of(flat: Tensor, tensors: Tensors) -> None:
    for piece, tensor in zip(flat.split([each.numel() for each in tensors]), tensors, strict=True):
        tensor.copy_(piece.view(tensor.shape))


def _require_one_for_each(group: HcclGroup, tensors: Tensors, like: Tensor) -> list[int]:
    """Returns their sizes."""
    require(len(tensors) == group.size, f"the list has {len(tensors)} tensors, but the group has {group.size} ranks")
    require(all(each.dtype == like.dtype for each in tensors), "Tensors must have identical type", ErrCode.TYPE)
    counts = [each.numel() for each in tensors]
    message = f"this rank's tensor has {like.numel()} elements, and its place in the list has {counts[group.rank]}"
    require(counts[group.rank] == like.numel(), message)
    return counts


def _unsupported(what: str) -> NoReturn:
    raise RuntimeError(f"ProcessGroupHCCL does not support {what}" + dist_error(ErrCode.NOT_SUPPORT))


# Reductions


def _reduce(
    group: HcclGroup, tensors: Tensors, op: ReduceOperation, root: int | None = None, **details: Any
) -> HcclWork:
    with group.working((), tensors) as work:
        for tensor in tensors:
            wide = tensor.to(torch.int32) if tensor.dtype in (torch.bool, torch.uint8) else tensor
            reduction = op.for_hccl(wide)
            op.before(wide)
            name, target = (
                "HcclAllReduce" if root is None else "HcclReduce",
                wide if root in (None, group.rank) else None,
            )
            group.call(name, wide, target, root=root, reduction=reduction, **details)
            op.after(wide, group.size)
            if wide is not tensor:
                tensor.copy_(wide)
    return work


@_operator("allreduce_")
def _all_reduce(group: HcclGroup, tensors: Tensors, op: ReduceOperation, *_: Any) -> HcclWork:
    return _reduce(group, [rules.only(tensors)], op)


@_operator("allreduce_coalesced_")
def _all_reduce_coalesced(group: HcclGroup, tensors: Tensors, op: ReduceOperation, *_: Any) -> HcclWork:
    rules.alike(tensors)
    return _reduce(group, tensors, op)


@_operator("reduce_")
def _reduce_to_root(group: HcclGroup, tensors: Tensors, op: ReduceOperation, root: int, *_: Any) -> HcclWork:
    return _reduce(group, [rules.only(tensors)], op, root)


@_operator("barrier")
def _barrier(group: HcclGroup, *_: Any) -> HcclWork:
    """On the device that the group has used, whichever the caller names."""
    with session.on(session.index_of(group.world.device) if group.world.device else None):
        work = _reduce(
            group, [torch.ones(1, dtype=torch.float32, device="npu")], ReduceOperation("SUM"), is_barrier=True
        )
    work.is_barrier = True
    return work


def _scatter_sums(
    group: HcclGroup, output: Tensor, input: Tensor, op: ReduceOperation, counts: Sequence[int] | None = None
) -> None:
    reduction = op.for_hccl(input)
    op.before(input)
    if counts is None:
        group.call("HcclReduceScatter", input, output, reduction=reduction)
    else:
        received = [output.numel()] * group.size
        group.call("HcclReduceScatterV", input, output, reduction=reduction, sent=counts, received=received)
    op.after(output, group.size)


@_operator("reduce_scatter_tensor_coalesced_")
def _reduce_scatter_tensors(
    group: HcclGroup, outputs: Tensors, inputs: Tensors, op: ReduceOperation, *_: Any
) -> HcclWork:
    rules.alike(inputs)
    for output, input in zip(outputs, inputs, strict=True):
        require(input.dtype == output.dtype, "input tensor must be the same type as the output tensor.", ErrCode.TYPE)
        is_whole = input.numel() == output.numel() * group.size
        require(is_whole, "input tensor must be the same size as output size times world size")
    with group.working(inputs, outputs) as work:
        for output, input in zip(outputs, inputs, strict=True):
            _scatter_sums(group, output, input, op)
    return work


@_operator("_reduce_scatter_base_")
def _reduce_scatter_tensor(group: HcclGroup, output: Tensor, input: Tensor, op: ReduceOperation, *_: Any) -> HcclWork:
    rules.contiguous(input)
    return _reduce_scatter_tensors(group, [output], [input], op)


@_operator("reduce_scatter_")
def _reduce_scatter(
    group: HcclGroup, outputs: Tensors, lists: Sequence[Tensors], op: ReduceOperation, *_: Any
) -> HcclWork:
    output, inputs = rules.only(outputs), lists[0]
    rules.alike(inputs)
    counts = _require_one_for_each(group, inputs, output)
    is_even = len(set(counts)) == 1
    flat = _flat_like(output, sum(counts))
    with group.working(inputs, outputs) as work:
        work.holds(flat)
        _copy_into(flat, inputs)
        if is_even or rules.has_call(session.device.soc, "HcclReduceScatterV"):
            _scatter_sums(group, output, flat, op, None if is_even else counts)
        else:
            op.before(flat)
            for root, piece in enumerate(flat.split(counts)):
                target = output if root == group.rank else None
                group.call("HcclReduce", piece, target, root=root, reduction=op.for_hccl(piece))
            op.after(output, group.size)
    return work


def reduce_scatter_uneven(
    group: HcclGroup, output: Tensor, input: Tensor, sizes: Sequence[int], op: ReduceOperation
) -> HcclWork:
    rules.contiguous(output, input)
    counts = rules.split_counts(input, sizes, group.size)
    _require_one_for_each(group, input.view(-1).split(counts), output)
    with group.working([input], [output]) as work:
        _scatter_sums(group, output, input, op, counts)
    return work


# Gathering and scattering


def _broadcast_from(group: HcclGroup, tensor: Tensor, root: int) -> None:
    group.call("HcclBroadcast", *((tensor, None) if root == group.rank else (None, tensor)), root=root)


@_operator("broadcast_")
def _broadcast(group: HcclGroup, tensors: Tensors, root: int, *_: Any) -> HcclWork:
    with group.working((), [rules.only(tensors)]) as work:
        _broadcast_from(group, tensors[0], root)
    return work


@_operator("allgather_into_tensor_coalesced_")
def _all_gather_tensors(group: HcclGroup, outputs: Tensors, inputs: Tensors, *_: Any) -> HcclWork:
    for output, input in zip(outputs, inputs, strict=True):
        require(input.dtype == output.dtype, "output tensor must have the same type as input tensor")
        is_whole = input.numel() * group.size == output.numel()
        require(is_whole, "output tensor size must be equal to world_size times input tensor size")
    with group.working(inputs, outputs) as work:
        for output, input in zip(outputs, inputs, strict=True):
            group.call("HcclAllGather", input, output)
    return work


@_operator("_allgather_base_")
def _all_gather_tensor(group: HcclGroup, output: Tensor, input: Tensor, *_: Any) -> HcclWork:
    rules.contiguous(input, output)
    return _all_gather_tensors(group, [output], [input])


@_operator("allgather_")
def _all_gather(group: HcclGroup, lists: Sequence[Tensors], inputs: Tensors, *_: Any) -> HcclWork:
    input, outputs = rules.only(inputs), lists[0]
    rules.alike(outputs)
    counts = _require_one_for_each(group, outputs, input)
    input, flat = input.contiguous(), _flat_like(input, sum(counts))
    with group.working([input], outputs) as work:
        work.holds(flat)
        if len(set(counts)) == 1:
            group.call("HcclAllGather", input, flat)
        elif all(counts) and rules.has_call(session.device.soc, "HcclAllGatherV"):
            group.call("HcclAllGatherV", input, flat, sent=[input.numel()] * group.size, received=counts)
        else:
            pieces = flat.split(counts)
            pieces[group.rank].copy_(input.view(-1))
            for root, piece in enumerate(pieces):
                _broadcast_from(group, piece, root)
        _copy_out_of(flat, outputs)
    return work


def all_gather_uneven(group: HcclGroup, output: Tensor, input: Tensor, sizes: Sequence[int]) -> HcclWork:
    rules.contiguous(output, input)
    counts = rules.split_counts(output, sizes, group.size)
    _require_one_for_each(group, output.view(-1).split(counts), input)
    with group.working([input], [output]) as work:
        group.call("HcclAllGatherV", input, output, sent=[input.numel()] * group.size, received=counts)
    return work


@_operator("allgather_coalesced_")
def _all_gather_coalesced(*_: Any) -> NoReturn:
    _unsupported("allgather_coalesced")


@_operator("gather_")
def _gather(group: HcclGroup, lists: Sequence[Tensors], inputs: Tensors, root: int, *_: Any) -> HcclWork:
    """By default it is an all-gather, after the root has told the others the shapes."""
    input, is_root = rules.only(inputs), root == group.rank
    outputs = lists[0] if is_root else []
    if are_compatible_impl_enabled() and session.has("a2_kernels") and not session.has("regbase"):
        receives = [Message("HcclRecv", output, peer) for peer, output in enumerate(outputs)]
        return exchange(group, [Message("HcclSend", input, root), *receives])
    if is_root:
        warn("HCCL has no gather, so torch_npu uses all_gather")
    shapes: list[Any] = [tuple(output.shape) for output in outputs] or [None] * group.size
    dist.broadcast_object_list(
        shapes, group.ranks[root], compat_distributed.process_group_named(group.name), input.device
    )
    return _all_gather(group, [outputs or [input.new_empty(shape) for shape in shapes]], inputs)


@_operator("scatter_")
def _scatter(group: HcclGroup, outputs: Tensors, lists: Sequence[Tensors], root: int, *_: Any) -> HcclWork:
    output, inputs = rules.only(outputs), lists[0] if root == group.rank else []
    if inputs:
        _require_one_for_each(group, inputs, output)
        require(
            all(each.shape == output.shape for each in inputs), "each tensor to scatter must have the output's shape"
        )
    flat = _flat_like(output, output.numel() * group.size)
    with group.working(inputs, outputs) as work:
        work.holds(flat)
        if inputs:
            _copy_into(flat, inputs)
        group.call("HcclScatter", flat if inputs else None, output, root=root)
    return work


@_operator("alltoall_base_")
def _all_to_all_tensor(
    group: HcclGroup, output: Tensor, input: Tensor, output_sizes: Sequence[int], input_sizes: Sequence[int], *_: Any
) -> HcclWork:
    rules.contiguous(output, input)
    is_even = not (output_sizes or input_sizes)
    is_alike = output.dtype == input.dtype and (output.numel() == input.numel() or not is_even)
    require(is_alike, "Tensors are not equal in size or data type")
    received, sent = rules.split_counts(output, output_sizes, group.size), None
    if not is_even:
        sent = rules.split_counts(input, input_sizes, group.size)
    with group.working([input], [output]) as work:
        group.call("HcclAlltoAll" if is_even else "HcclAlltoAllV", input, output, sent=sent, received=sent and received)
    return work


@_operator("alltoall_")
def _all_to_all(group: HcclGroup, outputs: Tensors, inputs: Tensors, *_: Any) -> HcclWork:
    rules.contiguous(*outputs, *inputs)
    sent = _require_one_for_each(group, inputs, inputs[min(group.rank, len(inputs) - 1)])
    received = _require_one_for_each(group, outputs, inputs[group.rank])
    source, target = _flat_like(inputs[0], sum(sent)), _flat_like(outputs[0], sum(received))
    _copy_into(source, inputs)
    with group.working((), outputs) as work:
        work.holds(source, target)
        group.call("HcclAlltoAllV", source, target, sent=sent, received=received)
        _copy_out_of(target, outputs)
    return work


# Sending and receiving. HCCL ignores tags.


def exchange(group: HcclGroup, messages: Sequence[Message], peer: int | None = None) -> HcclWork:
    """A batch, or with `peer` one message on the communicator of the pair."""
    with group.working((), [message.tensor for message in messages], peer) as work:
        group.exchange(messages, work, as_batch=peer is None)
    return work


def _message(name: str, group: HcclGroup, tensors: Tensors, peer: int, *_: Any) -> HcclWork:
    message = Message(name, rules.only(tensors), peer)
    if group.batch is None:
        return exchange(group, [message], peer)
    group.batch.append(message)
    work = exchange(group, [])
    work.let_go()  # the batch has a work of its own
    return work


KERNELS["send"] = functools.partial(_message, "HcclSend")
KERNELS["recv_"] = functools.partial(_message, "HcclRecv")


@_operator("recv_any_source_")
def _receive_from_any(*_: Any) -> NoReturn:
    _unsupported("recv from any source; name the source")
