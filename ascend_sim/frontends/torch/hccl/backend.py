"""Joins the groups to torch.distributed."""

import functools
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from ascend_sim.core.errors import AclError, NotModelledError, SanitizerError
from ascend_sim.frontends.torch import compat, compat_distributed
from ascend_sim.frontends.torch.backward_streams import follow_backward
from ascend_sim.frontends.torch.blame import blamed, users_line
from ascend_sim.frontends.torch.hccl import operators
from ascend_sim.frontends.torch.hccl.ddp import serve_ddp
from ascend_sim.frontends.torch.hccl.groups import HcclGroup
from ascend_sim.frontends.torch.hccl.operators import KERNELS, ReduceOperation
from ascend_sim.frontends.torch.hccl.work import HcclWork, ordering_futures
from ascend_sim.frontends.torch.hccl.world import HcclWorld
from ascend_sim.frontends.torch.kernels import find, library
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import on_npu

_OPERATION_NAMES = {int(value): name for name, value in cast(Any, dist.ReduceOp.RedOpType).__members__.items()}
#: The methods that a back end shares with its process group.
_OF_THE_GROUP = (
    *("rank", "size", "allreduce", "allreduce_coalesced", "allgather", "_allgather_base", "alltoall", "alltoall_base"),
    *("barrier", "broadcast", "reduce", "reduce_scatter", "_reduce_scatter_base", "scatter", "send", "recv"),
)

_groups: dict[str, HcclGroup] = {}
_worlds: list[HcclWorld] = []


def new_backend(description: Any, options: Any) -> Any:
    """What PyTorch gets only stands in the back end's place. The operators' kernels do the work."""
    _install()
    ranks = description.global_ranks_in_group or range(description.group_size)
    if not _worlds:
        store = compat_distributed.default_store() if dist.is_initialized() else description.store
        size = dist.get_world_size() if dist.is_initialized() else len(ranks)
        _worlds.append(HcclWorld(store, ranks[description.group_rank], size))
    try:
        _groups[description.group_id] = HcclGroup(_worlds[0], description.group_id, ranks, options)
    except BaseException:
        if not _groups:
            _worlds.pop().leave("could not join", None)
        raise
    return compat_distributed.idle_backend(description.group_rank, description.group_size)


def on_device_of(name: str, arguments: Any, run: Callable[[], HcclWork]) -> HcclWork:
    tensor = next(filter(on_npu, compat.tree_leaves(arguments)), None)
    session.initialise()
    with session.lock, session.on(None if tensor is None else tensor.device.index), torch.no_grad():
        follow_backward()
        try:
            return run()
        except (AclError, NotModelledError, SanitizerError) as error:
            raise blamed(error, name, None).with_traceback(None) from None


def group_behind(process_group: Any) -> HcclGroup:
    if process_group.group_name not in _groups:
        raise RuntimeError("No backend type associated with device type npu")
    return _groups[process_group.group_name]


def group_named(name: str) -> HcclGroup | None:
    """By what `get_hccl_comm_name` gives."""
    return next((group for key, group in _groups.items() if name == f"group_name_{key}"), None)


def reduce_operation(op: Any) -> ReduceOperation:
    name = _OPERATION_NAMES[compat_distributed.reduce_op_number(op)]
    if name != "PREMUL_SUM":
        return ReduceOperation(name)
    if (factor := compat_distributed.premul_factor(op)) is None:
        raise NotModelledError("PREMUL_SUM is modelled only in the calls of torch.distributed itself")
    return ReduceOperation(name, factor)


def _kernel(name: str) -> Callable[..., Any]:
    schema = compat.schema(find(f"c10d::{name}"))
    names = [argument.name for argument in schema.arguments]

    @compat.untraced
    def kernel(*args: Any) -> Any:
        given = dict(zip(names, args, strict=False))
        group = group_behind(dist.ProcessGroup.unbox(given.pop("process_group")))
        if "reduce_op" in given:
            given["reduce_op"] = reduce_operation(given["reduce_op"])
        work = on_device_of(f"c10d::{name}", args, lambda: KERNELS[name](group, *given.values()))
        return work.boxed() if len(schema.returns) == 1 else (args[0], work.boxed())

    return kernel


class ProcessGroupHCCL:
    """What a process group gives as its back end for "npu"."""

    supports_coalescing = True
    supports_splitting = supports_shrinking = supports_time_estimate = False

    def __init__(self, process_group: Any) -> None:
        self._process_group, self._group = process_group, group_behind(process_group)
        self.options = self._group.options

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_GROUP:
            raise AttributeError(f"ProcessGroupHCCL.{name} is not modelled")
        return getattr(self._process_group, name)

    def name(self) -> str:
        return "hccl"

    def supports_tensor_alloc(self, device: Any) -> bool:
        return False

    def get_hccl_comm_name(self, rankid: int, init_comm: bool = True) -> str:
        if init_comm:
            with session.lock:
                self._group.communicator()
        return f"group_name_{self._group.name}"

    def _set_default_timeout(self, timeout: Any) -> None:
        """A hang is found without one."""

    set_timeout = _add_ephemeral_timeout = _set_default_timeout

    def all_gather_into_tensor_uneven(self, output: Tensor, input: Tensor, sizes: Sequence[int]) -> HcclWork:
        run = functools.partial(operators.all_gather_uneven, self._group, output, input, sizes)
        return on_device_of("all_gather_into_tensor_uneven", input, run)

    def reduce_scatter_tensor_uneven(self, output: Tensor, input: Tensor, sizes: Sequence[int], opts: Any) -> HcclWork:
        op = reduce_operation(opts.reduceOp)
        run = functools.partial(operators.reduce_scatter_uneven, self._group, output, input, sizes, op)
        return on_device_of("reduce_scatter_tensor_uneven", input, run)


def _start_batch(process_group: Any) -> None:
    group_behind(process_group).batch = []


def _end_batch(process_group: Any) -> HcclWork:
    group = group_behind(process_group)
    messages, group.batch = group.batch or [], None
    tensors = [message.tensor for message in messages]
    return on_device_of("batch_isend_irecv", tensors, lambda: operators.exchange(group, messages))


def _closing(method: Callable[[Any], None], *, waits: bool) -> Callable[[Any], None]:
    def close(process_group: Any) -> None:
        is_last = process_group is dist.group.WORLD
        failure = sys.exception()
        with session.lock:
            try:
                for name in list(_groups) if is_last else _groups.keys() & {process_group.group_name}:
                    _groups.pop(name).close(waits=waits and failure is None)
            finally:
                if is_last and _worlds:
                    _groups.clear()
                    _worlds.pop().leave(f"destroyed its process group at {users_line()}", sys.exception())
        method(process_group)

    return close


@functools.cache
def _install() -> None:
    with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
        for name in KERNELS:
            library("c10d").impl(name, _kernel(name), "PrivateUse1")
    compat_distributed.serve_process_groups(
        lambda group: group.group_name in _groups, ProcessGroupHCCL, _start_batch, _end_batch
    )
    groups: Any = dist.ProcessGroup
    groups.shutdown, groups.abort = _closing(groups.shutdown, waits=True), _closing(groups.abort, waits=False)
    serve_ddp()
    futures = vars(torch.futures)
    futures.update({name: ordering_futures(futures[name]) for name in ("wait_all", "collect_all")})
