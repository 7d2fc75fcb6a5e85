"""A matrix product with the collective before or after it. The checks follow the entry points and torch_npu's docs."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError, Status
from ascend_sim.core.soc import Engine
from ascend_sim.frontends.torch.hccl.fusing import FusedCall, fused_call
from ascend_sim.frontends.torch.hccl.rules import A2_FAMILY
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import device_dtype, empty
from ascend_sim.timing.work import Work

_HALVES = torch.float16, torch.bfloat16
_DEPTHS = range(256, 65535)
_MESH_SIZES = 1, 2, 4, 8


def _work(rows: int, x2: Tensor, out: Tensor) -> Work:
    (depth, columns), dtype = x2.shape, device_dtype(x2.dtype)
    read, written = (rows + columns) * depth * x2.itemsize, rows * columns * out.itemsize
    sizes = 1, rows, columns, depth
    result = device_dtype(out.dtype)
    return Work(
        "matmul", read, written, dtype, cube_operations=2 * math.prod(sizes), product=sizes, result_dtype=result
    )


def _product(
    call: FusedCall, x1: Tensor, x2: Tensor, bias: Tensor | None, scale: Tensor | None, rows: Tensor | None, out: Tensor
) -> Tensor:
    """In the dtype of `out`. An int8 product has a scale for the columns, and maybe one for the rows."""
    if scale is None:
        call.require(x1.dtype in _HALVES, f"x1 is {x1.dtype}; without scales it must be float16 or bfloat16")
        for name, x in ("x2", x2), ("bias", bias):
            call.require(x is None or x.dtype == x1.dtype, f"{name} must have the dtype of x1, {x1.dtype}")
        call.limit(bias is None or bias.shape == x2.shape[1:], "bias must have one value for each column")
        return torch.mm(x1, x2) if bias is None else torch.addmm(bias, x1, x2)
    if x1.dtype != torch.int8:
        raise NotModelledError(f"{call.name} with scales is modelled only for int8, not {x1.dtype}")
    if rows is None and scale.dtype == torch.float32:  # which keeps all bits of the scale
        rows = torch.ones(len(x1), dtype=torch.float32, device=x1.device)
    more = {"pertoken_scale": None if rows is None else rows.flatten(), "bias": bias, "output_dtype": out.dtype}
    result: Tensor = torch.ops.npu.npu_quant_matmul(x1, x2, scale.flatten(), **more)
    return result


def _check(call: FusedCall, x1: Tensor, reduction: str, turn: int) -> None:
    size = call.group.size
    call.require(reduction == "sum", f"reduce_op is {reduction!r}; it must be 'sum'")
    call.require(x1.size(-1), "the summed axis is empty")
    call.limit(turn == 0, f"comm_turn is {turn}; it must be 0")
    call.limit(size in _MESH_SIZES or call.soc.family != A2_FAMILY, f"the group has {size} ranks, and not 2, 4 or 8")
    is_transposed = x1.mT.is_contiguous() and not x1.is_contiguous()
    call.require(not is_transposed, "x1 is transposed; only x2 may be")


def all_reduce(
    out: Tensor,
    x1: Tensor,
    x2: Tensor,
    group: str,
    reduction: str,
    turn: int,
    bias: Tensor | None,
    x3: Tensor | None,
    scales: tuple[Tensor | None, Tensor | None],
    dequantized: Callable[[Tensor], Tensor] | None,
) -> None:
    """`dequantized` multiplies by a quantised x2, and adds the bias."""
    kind = "Quant" if scales[0] is not None else "WeightQuant" if dequantized else ""
    with fused_call(f"aclnn{kind}MatmulAllReduce", "MatmulAllReduce", Engine.MIX_AIC) as call:
        if call.soc.family != A2_FAMILY and not session.has("regbase"):
            raise NotModelledError(f"{call.name} is modelled only on Atlas A2 and the 950")
        call.join(group)
        _check(call, x1, reduction, turn)
        call.require(x3 is None or (x3.shape, x3.dtype) == (out.shape, out.dtype), "x3 must be like the output")
        if not out.numel():
            return
        rows = x1.flatten(0, -2)
        local = dequantized(rows) if dequantized else _product(call, rows, x2, bias, *scales, out)
        local = local if x3 is None else local + x3.flatten(0, -2)
        listed: dict[str, Any] = {"inputs": [x1, x2, bias, x3], "outputs": [out], "reduction": "sum"}
        call.exchange("HcclAllReduce", local, out, work=_work(len(rows), x2, out), nbytes=out.nbytes, **listed)


def _entry_point(kernel: str, mode: str) -> tuple[str, str, Engine]:
    version = "V2" if mode != "ai_cpu" or session.has("regbase") else ""
    return f"aclnn{kernel}{version}", kernel + version, Engine.MIX_AIC


def _check_split(call: FusedCall, x1: Tensor, mode: str, reduction: str, turn: int) -> None:
    call.require(call.has("a2_kernels"), "this SoC has no such kernel", Status.INNER_NULLPTR)
    call.require(mode in ("ai_cpu", "aiv") or call.has("regbase"), f"comm_mode is {mode!r}, and not 'ai_cpu' or 'aiv'")
    _check(call, x1, reduction, turn)
    if not call.name.endswith("V2"):  # the second version's checks are not open
        reason = f"the summed axis has {x1.size(1)} elements; it must have {_DEPTHS[0]} to {_DEPTHS[-1]}"
        call.require(x1.size(1) in _DEPTHS or not x1.numel(), reason)


def reduce_scatter(
    out: Tensor,
    x1: Tensor,
    x2: Tensor,
    group: tuple[str, int],
    mode: str,
    reduction: str,
    turn: int,
    bias: Tensor | None,
    scales: tuple[Tensor | None, Tensor | None],
) -> None:
    with fused_call(*_entry_point("MatmulReduceScatter", mode)) as call:
        call.join(*group)
        _check_split(call, x1, mode, reduction, turn)
        if out.numel():
            local = _product(call, x1, x2, bias, *scales, out)
            listed: dict[str, Any] = {"inputs": [x1, x2, bias], "outputs": [out], "reduction": "sum"}
            call.exchange("HcclReduceScatter", local, out, work=_work(len(x1), x2, out), nbytes=local.nbytes, **listed)


def all_gather(
    out: Tensor,
    gathered: Tensor,
    x1: Tensor,
    x2: Tensor,
    group: tuple[str, int],
    mode: str,
    index: int,
    turn: int,
    bias: Tensor | None,
    scales: tuple[Tensor | None, Tensor | None],
) -> None:
    """Each row travels with its scale, if it has one."""
    with fused_call(*_entry_point("AllGatherMatmul", mode)) as call:
        call.join(*group)
        _check_split(call, x1, mode, "sum", turn)
        call.limit(index == 0, f"gather_index is {index}; it must be 0")
        if not out.numel():
            return
        (scale, of_rows), depth = scales, x1.size(1)
        source = x1.contiguous()
        if of_rows is not None:
            fits = of_rows.dtype == torch.float32 and of_rows.numel() == len(x1)
            call.require(fits, "x1_scale must be float32, with one value for each row")
            source = torch.cat([source, of_rows.reshape(-1, 1).contiguous().view(x1.dtype)], 1)
        target = gathered if of_rows is None and gathered.numel() else empty((len(out), source.size(1)), x1.dtype)
        listed: dict[str, Any] = {"inputs": [x1, x2, bias], "outputs": [out, gathered]}
        call.exchange("HcclAllGather", source, target, work=_work(len(out), x2, out), nbytes=target.nbytes, **listed)
        if of_rows is not None:
            target, of_rows = target[:, :depth], target[:, depth:].contiguous().view(torch.float32)
            if gathered.numel():
                gathered.copy_(target)
        out.copy_(_product(call, target, x2, bias, scale, of_rows, out))
