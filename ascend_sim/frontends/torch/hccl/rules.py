"""What torch_npu and HCCL refuse. Sources: ProcessGroupHCCL.cpp, and the API reference of hicann/hccl."""

from collections.abc import Sequence, Set

import torch
from torch import Tensor

from ascend_sim.core.dtypes import BF16, F8_E4M3, F8_E5M2, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, DType
from ascend_sim.core.soc import Soc
from ascend_sim.frontends.torch.error_codes import ErrCode, dist_error
from ascend_sim.frontends.torch.tensors import on_npu
from ascend_sim.planning.per_arch import PerArch

_WIDELY_MOVED = {I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64}
_A2_REDUCED = {I8, I16, I32, I64, F16, F32, BF16}
_MOVED: PerArch[Set[DType]] = PerArch(
    _WIDELY_MOVED, _WIDELY_MOVED | {BF16}, _WIDELY_MOVED | {BF16, F8_E4M3, F8_E5M2}, dav_2002=_WIDELY_MOVED
)
_REDUCED: PerArch[Set[DType]] = PerArch(
    {I8, I32, I64, F16, F32}, _A2_REDUCED, _A2_REDUCED | {U64, F64}, dav_2002={I8, I16, I32, F16, F32}
)
_REDUCED_UNEVENLY: PerArch[Set[DType]] = PerArch(set(), _A2_REDUCED, _A2_REDUCED, dav_2002={I16, F16, F32})
_UNEVEN_REDUCTIONS: PerArch[Set[str]] = PerArch(
    set(), {"sum", "max", "min"}, {"sum", "prod", "max", "min"}, dav_2002={"sum"}
)
#: The reductions that take no int16 or bfloat16.
_NOT_FOR_16_BITS: PerArch[Set[str]] = PerArch({"prod"}, {"prod"}, {"prod"}, dav_2002={"prod", "max", "min"})
_MISSING: PerArch[Set[str]] = PerArch(
    {"HcclAllGatherV", "HcclReduceScatterV"},
    set(),
    set(),
    dav_2002={"HcclBroadcast", "HcclReduce", "HcclScatter", "HcclSend", "HcclRecv", "HcclBatchSendRecv"},
)
#: Of the two families with one architecture, this one cannot reduce uneven pieces of int64.
A2_FAMILY = "Ascend910B"


def has_call(soc: Soc, name: str) -> bool:
    return name not in _MISSING[soc.arch]


def refusal(soc: Soc, name: str, dtype: DType, reduction: str | None) -> str | None:
    """Why HCCL does not take the call, if it does not."""
    if not has_call(soc, name):
        return "HCCL does not have this call on this SoC"
    is_uneven = name == "HcclReduceScatterV"
    dtypes = (_REDUCED_UNEVENLY if is_uneven else _REDUCED if reduction else _MOVED)[soc.arch]
    if is_uneven and soc.family == A2_FAMILY:
        dtypes = dtypes - {I64}
    if dtype not in dtypes:
        return f"Unsupported data type {dtype}; it takes {', '.join(sorted(map(str, dtypes)))}"
    if is_uneven and reduction not in _UNEVEN_REDUCTIONS[soc.arch]:
        return f"pieces of different sizes cannot be reduced with {reduction}"
    if dtype in (I16, BF16) and reduction in _NOT_FOR_16_BITS[soc.arch]:
        return f"{dtype} cannot be reduced with {reduction}"
    return None


def require(condition: object, message: str, code: ErrCode = ErrCode.PARAM) -> None:
    if not condition:
        raise RuntimeError(message + dist_error(code))


def _require_on_device(tensor: Tensor) -> None:
    require(on_npu(tensor) and not tensor.is_sparse, "Tensors must be NPU and dense", ErrCode.TYPE)


def contiguous(*tensors: Tensor) -> None:
    for tensor in tensors:
        _require_on_device(tensor)
        formats = torch.contiguous_format, torch.channels_last, torch.channels_last_3d
        is_contiguous = any(tensor.is_contiguous(memory_format=format) for format in formats)
        require(is_contiguous, "Tensors must be contiguous", ErrCode.TYPE)


def only(tensors: Sequence[Tensor]) -> Tensor:
    require(len(tensors) == 1, f"the list must hold one tensor, not {len(tensors)}", ErrCode.VALUE)
    contiguous(tensors[0])
    return tensors[0]


def alike(tensors: Sequence[Tensor]) -> None:
    """Of one dtype and device, each with no gap in its memory."""
    require(tensors, "Tensor list must be nonempty")
    for tensor in tensors:
        _require_on_device(tensor)
        require(tensor.dtype == tensors[0].dtype, "Tensors must have identical type", ErrCode.TYPE)
        require(tensor.device == tensors[0].device, "Tensors must be on same NPU device", ErrCode.TYPE)
        longest_first = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
        is_dense = tensor.permute(longest_first).is_contiguous()
        require(is_dense, "Tensors must be non-overlapping and dense", ErrCode.TYPE)


def split_counts(tensor: Tensor, sizes: Sequence[int], ranks: int) -> list[int]:
    """The elements for each rank, from sizes along the first axis. With no sizes, they are equal."""
    require(tensor.ndim, "a tensor with no dimension cannot be split; reshape it", ErrCode.NOT_SUPPORT)
    rows = tensor.shape[0]
    if not sizes:
        require(rows % ranks == 0, "Tensor's dim 0 does not divide equally across group size")
        sizes = [rows // ranks] * ranks
    require(len(sizes) == ranks, "Number of tensor splits not equal to group size", ErrCode.TYPE)
    require(sum(sizes) == rows and min(sizes) >= 0, "Split sizes doesn't match total dim 0 size", ErrCode.TYPE)
    return [size * (tensor.numel() // max(rows, 1)) for size in sizes]
