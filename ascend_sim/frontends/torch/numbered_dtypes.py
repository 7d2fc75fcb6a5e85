"""The dtypes that torch_npu's operators take as numbers. A tensor of one that PyTorch lacks is stored as uint8."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core import dtypes
from ascend_sim.core.descriptors import TensorSpec
from ascend_sim.core.dtypes import ACL_CODES, DType
from ascend_sim.frontends.torch import tensors
from ascend_sim.runtime import tensor as simulated

#: torch_npu's own numbers are an aclDataType plus this. The smaller ones are PyTorch's.
ACL_OFFSET = 256
QINT8, QUINT8, QINT32, QUINT4X2 = 12, 13, 14, 16
INT4_PER_INT32 = 8
NIBBLES = frozenset({dtypes.I4, dtypes.F4_E2M1, dtypes.F4_E1M2})
_NUMBERED: dict[int, DType] = {
    **dict(enumerate([dtypes.U8, dtypes.I8, dtypes.I16, dtypes.I32, dtypes.I64, dtypes.F16, dtypes.F32, dtypes.F64])),
    8: dtypes.C32,
    9: dtypes.C64,
    10: dtypes.C128,
    11: dtypes.BOOL,
    15: dtypes.BF16,
    23: dtypes.F8_E5M2,
    24: dtypes.F8_E4M3,
    27: dtypes.U16,
    28: dtypes.U32,
    29: dtypes.U64,
    44: dtypes.F8_E8M0,
    45: dtypes.F4_E2M1,
    **{ACL_OFFSET + code: dtype for dtype, code in ACL_CODES.items() if code >= 0},
}


def dtype_of(number: int | None, default: DType = dtypes.I8) -> DType:
    if number is not None and number not in _NUMBERED:
        raise RuntimeError(f"the dtype with the number {number} is not supported here")
    return default if number is None else _NUMBERED[number]


def storage_dtype(dtype: DType) -> torch.dtype:
    return torch.uint8 if dtype in dtypes.VALUELESS or dtype == dtypes.F8_E8M0 else tensors.torch_dtype(dtype)


def is_transposed(x: Tensor) -> bool:
    return x.ndim > 1 and x.stride()[-2:] == (1, x.shape[-2]) and x.shape[-2:] != (1, 1)


def value_shape(x: Tensor, dtype: DType | None) -> tuple[int, ...]:
    """Of the values that `seen_as` finds in it."""
    if dtype not in NIBBLES and x.dtype != torch.float4_e2m1fn_x2:
        return tuple(x.shape)
    return tuple(size * 2 if at == x.ndim - 1 - is_transposed(x) else size for at, size in enumerate(x.shape))


def seen_as(x: Any, dtype: DType | None) -> Any:
    """An argument for `call`. A byte holds two 4-bit values, along the axis that lies innermost."""
    if isinstance(x, Tensor) and x.dtype == torch.float4_e2m1fn_x2:
        x, dtype = x.view(torch.uint8), dtypes.F4_E2M1 if dtype is None else dtype
    if x is None or dtype is None or (isinstance(x, Tensor) and x.untyped_storage().device.type == "meta"):
        return x
    given = tensors.as_simulated(x) if isinstance(x, Tensor) else x
    spec = given.spec
    if spec.dtype == dtype:
        return x
    if spec.dtype.itemsize != dtype.itemsize:
        raise RuntimeError(f"a tensor of {dtypes.dtype_name(spec.dtype)} cannot be read as {dtypes.dtype_name(dtype)}")
    count = 2 if dtype in NIBBLES else 1
    inner = spec.ndim - 1 - (spec.ndim > 1 and spec.strides[-2:] == (1, spec.shape[-2]) and spec.shape[-2:] != (1, 1))
    return simulated.Tensor(
        given.buffer,
        TensorSpec(
            [size * count if at == inner else size for at, size in enumerate(spec.shape)],
            dtype,
            strides=[stride if at == inner else stride * count for at, stride in enumerate(spec.strides)],
            offset=spec.offset * count,
            storage_shape=(*spec.storage_shape[:-1], spec.storage_shape[-1] * count),
            format=spec.format,
        ),
    )


def named_dtype(number: int | None) -> DType | None:
    return None if number is None else dtype_of(number)


def seen_by_number(x: Any, number: int | None) -> Any:
    return seen_as(x, named_dtype(number))


def narrowed(shape: Sequence[int], count: int) -> tuple[int, ...]:
    """With `count` values in each element of the last axis."""
    if count > 1 and (not shape or shape[-1] % count):
        raise RuntimeError(f"the last dimension of {list(shape)} must be divisible by {count} for a 4-bit result")
    return (*shape[:-1], shape[-1] // count) if count > 1 else tuple(shape)


def new_result(shape: Sequence[int], dtype: DType) -> tuple[Tensor, Any]:
    """A tensor for values of this shape, and its argument for `call`."""
    result = tensors.empty(narrowed(shape, 2 if dtype in NIBBLES else 1), storage_dtype(dtype))
    return result, seen_as(result, dtype)


def new_quantized(shape: Sequence[int], dtype: DType) -> tuple[Tensor, Any]:
    """As `new_result`, where int32 stands for eight int4 values in each word."""
    return new_result(narrowed(shape, INT4_PER_INT32 if dtype == dtypes.I32 else 1), dtype)
