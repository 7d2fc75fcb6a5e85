"""Between Triton's blocks and numpy's arrays. The interpreter keeps bfloat16 and float8 as their bits."""

import math
from typing import Any

import numpy as np
import triton.language as tl

from ascend_sim.core import dtypes
from ascend_sim.core.dtypes import Array, DType
from ascend_sim.core.errors import NotModelledError
from ascend_sim.core.rounding import convert, rounded

_AS_BITS = {"bf16": dtypes.BF16, "fp8e5": dtypes.F8_E5M2, "fp8e4nv": dtypes.F8_E4M3}
_NATIVE = {
    "int1": dtypes.BOOL,
    **{f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def numpy_dtype(dtype: Any) -> DType:
    if dtype.is_ptr():
        return dtypes.U64
    if (found := _NATIVE.get(dtype.name, _AS_BITS.get(dtype.name))) is None:
        raise NotModelledError(f"ascend-sim has no counterpart of Triton's {dtype.name}")
    return found


def held_dtype(dtype: Any) -> DType:
    """What the interpreter's arrays have."""
    true = numpy_dtype(dtype)
    return np.dtype(f"u{true.itemsize}") if dtype.name in _AS_BITS else true


def numbers(handle: Any) -> Array:
    """Its values, in a dtype that numpy computes in."""
    name = handle.dtype.scalar.name
    data: Array = handle.data
    return data.view(_AS_BITS[name]).astype(dtypes.F32) if name in _AS_BITS else data


def held(values: Any, dtype: Any) -> Array:
    """The values, rounded to a Triton dtype."""
    values, true = np.atleast_1d(values), numpy_dtype(dtype)
    if values.dtype != true:
        values = rounded(convert(values, true), true)
    result: Array = values.view(held_dtype(dtype))
    return result


def integer(value: Any) -> int:
    """Of a constant or a scalar."""
    if not isinstance(value, tl.tensor):
        return int(plain(value).__index__())
    return int(integer_scalar(value).handle.data.item())


def integer_scalar(value: Any) -> Any:
    if not value.dtype.is_int() or math.prod(shape_of(value)) != 1:
        raise TypeError(f"an integer scalar is needed here, not {value.type}")
    return value


def shape_of(block: Any) -> tuple[int, ...]:
    return tuple(map(plain, block.shape))


def poisoned(values: Array, valid: Array) -> Array:
    """What is not valid has all bits set, as unwritten memory has: NaN, or -1."""
    return (
        values if valid.all() else np.where(valid, values, np.full(values.itemsize, 0xFF, np.uint8).view(values.dtype))
    )
