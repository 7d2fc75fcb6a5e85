"""All rounding. 16-bit floats are widened to float32 for arithmetic and rounded once, to nearest even."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, Literal

import ml_dtypes
import numkong
import numpy as np

from ascend_sim.core.dtypes import BF16, BOOL, C32, C64, COMPLEX, F16, F32, F64, I16, I32, I64, INTEGERS, Array, DType
from ascend_sim.core.formats import Shape
from ascend_sim.core.pieces import BLOCK, blocks, for_each

#: Below this size numpy's own conversions, slow per element, win by making one call.
_SMALL = {F16: 1024, BF16: 4096}
_PIECE = 8 * BLOCK


def every_value(dtype: DType) -> Array:
    """All 65,536 values of a 16-bit dtype, in the order of their bits."""
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


@functools.cache
def _float16_as_float32() -> Array:
    return every_value(F16).astype(F32)


def widen(values: Array, *, for_sums: bool = False) -> Array:
    """The array in the dtype that arithmetic on it uses. Any but a narrow float is returned as it is.

    `for_sums` is quicker, and may make a signalling NaN quiet, as a sum or a product would.
    """
    dtype = values.dtype
    small = _SMALL.get(dtype)
    if small is None:
        return values.astype(C64) if dtype == C32 else values
    if values.size < small:
        return values.astype(F32)
    if dtype == BF16:
        return _widen_bfloat16(values) if _is_row_major(values) else values.astype(F32)
    if _is_row_major(values) and values.flags.aligned:
        wide = np.empty(values.shape, F32)
        if values.size <= 4 * _PIECE:
            _widen_rows(wide, values, for_sums)
        else:
            for_each(lambda block: _widen_rows(wide[block], values[block], for_sums), blocks(values.shape, _PIECE))
        return wide
    if 2048 <= values.size <= _PIECE:  # `take` copies its indices to 64 bits
        return _float16_as_float32().take(values.view(np.uint16), mode="clip")
    return values.astype(F32)


def _is_row_major(values: Array) -> bool:
    """Whether it has long, dense rows that follow each other, perhaps with gaps."""
    strides = values.strides
    return values.flags.c_contiguous or (
        strides[-1] == values.itemsize and values.shape[-1] >= 64 and all(map(operator.gt, strides, strides[1:]))
    )


def _room_for_bfloat16(shape: Shape, order: Literal["C", "F"] = "C") -> tuple[Array, Array]:
    """A float32 array, and 32-bit integers that lie two bytes further on. Copying bits to those widens them.

    A bfloat16 is the upper half of a float32. On a little-endian host, each integer holds the upper half of one float,
    and zeros for the lower half of the next.
    """
    memory = np.empty(math.prod(shape) + 1, F32)
    memory[0] = 0
    return np.ndarray(shape, F32, memory, 0, None, order), np.ndarray(shape, np.uint32, memory, 2, None, order)


def _widen_bfloat16(values: Array) -> Array:
    bits, (wide, shifted) = values.view(np.uint16), _room_for_bfloat16(values.shape)
    if values.size <= 4 * _PIECE:
        shifted[...] = bits
    else:
        for_each(lambda block: np.copyto(shifted[block], bits[block]), blocks(values.shape, _PIECE))
    return wide


def widened_panels(matrix: Array, columns: int) -> Iterator[Array]:
    """A bfloat16 matrix as float32, that many columns at a time, in its memory order. A panel overwrites the last."""
    if matrix.dtype != BF16:
        raise TypeError(f"widened_panels takes a bfloat16 matrix, not {matrix.dtype}; use widen")
    bits, (rows, total) = matrix.view(np.uint16), matrix.shape
    for start in range(0, total, columns):
        if not start or start + columns > total:
            shape = rows, min(columns, total - start)
            wide, shifted = _room_for_bfloat16(shape, "F" if matrix.strides[0] < matrix.strides[1] else "C")
        shifted[...] = bits[:, start : start + columns]
        yield wide


def _has_nan(values: Array) -> bool:
    return math.isnan(np.maximum.reduce(values, None))


def _widen_rows(wide: Array, values: Array, for_sums: bool) -> None:
    """NumKong uses the host's vector instructions. They agree with numpy in all but the spare bits of a NaN."""
    numkong.astype(values, "float32", out=wide)
    if not for_sums and _has_nan(wide):
        np.copyto(wide, values)


def store(out: Array, values: Any, *, saturate: bool = False) -> bool:
    """Rounds `values` into `out`, and says whether any saturated: a 16-bit inf to the largest value, or a NaN to 0."""
    if out.dtype not in _SMALL:
        np.copyto(out, values, casting="unsafe")
        return False
    values = np.asarray(values)
    if out.size <= _PIECE:
        return _store_narrow(out, values, saturate)
    values, saturated = np.broadcast_to(values, out.shape), set()
    for_each(lambda block: saturated.add(_store_narrow(out[block], values[block], saturate)), blocks(out.shape, _PIECE))
    return True in saturated


def _store_narrow(out: Array, values: Array, saturate: bool) -> bool:
    saturated = False
    if saturate:
        largest = float(ml_dtypes.finfo(out.dtype).max)
        values = widen(values) if values.dtype.kind not in "iub" else values.astype(F64)
        if not np.abs(values).max(initial=0) <= largest:
            with np.errstate(over="ignore"):
                saturated = not np.isfinite(widen(values.astype(out.dtype))).all()
            values = np.where(np.isnan(values), 0, np.clip(values, -largest, largest))
    if values.size < _SMALL[out.dtype] or values.dtype != F32 or _has_nan(values):
        np.copyto(out, values, casting="unsafe")
        return saturated
    is_direct = out.flags.carray and out.shape == values.shape and not np.may_share_memory(out, values)
    narrow = out if is_direct else np.empty(values.shape, out.dtype)
    dense = values if values.flags.carray else values.copy()
    if out.dtype == F16:
        numkong.astype(dense, "float16", out=narrow)
    else:  # given the array, NumKong would run Python code to learn its dtype, and lose a Ctrl-C that came there
        numkong.astype(dense, "bfloat16", out=numkong.from_pointer(narrow.ctypes.data, narrow.shape, "bfloat16"))
    if not is_direct:
        np.copyto(out, narrow)
    return saturated


def rounded(values: Any, dtype: DType, *, saturate: bool = False) -> Array:
    """A new array of `dtype`."""
    out = np.empty(np.shape(values), dtype)
    store(out, values, saturate=saturate)
    return out


def convert(values: Array, dtype: DType) -> Array:
    """What a cast does beyond rounding; `store` finishes it.

    Floats truncate towards zero into integers and NaN gives 0. They saturate into int32 and int64, as float16 does
    into int16; narrower targets take the low bits of that int32. Complex numbers lose their imaginary part.
    """
    source = values.dtype
    values = widen(values)
    if dtype == BOOL or source == BOOL:
        return np.asarray(values != 0)
    if source in COMPLEX and dtype not in COMPLEX:
        values = values.real
    if dtype not in INTEGERS or source in INTEGERS:
        return values
    through = dtype if dtype.itemsize >= 4 or (source == F16 and dtype == I16) else I32
    limits = np.iinfo(I64 if through.kind == "u" and through.itemsize == 4 else through)
    exact = np.nan_to_num(values.astype(F64), nan=0.0)
    too_large = exact >= float(limits.max)  # float64 cannot hold the largest int64
    result = np.where(too_large, 0, np.maximum(exact, limits.min)).astype(limits.dtype)
    return np.where(too_large, limits.dtype.type(limits.max), result)


def to_hf32(values: Array, mantissa_bits: int) -> Array:
    """float32 values with a shorter mantissa, as the cube takes them. Ties round away from zero."""
    dropped = np.finfo(F32).nmant - mantissa_bits
    bits = values.view(np.uint32) + np.uint32(1 << dropped - 1)
    bits &= np.uint32(0xFFFFFFFF >> dropped << dropped)
    result: Array = bits.view(F32)
    np.copyto(result, values, where=np.isnan(values))  # the carry could turn a NaN into inf or zero
    return result


def flush_subnormals(values: Array) -> Array:
    """Subnormal float32 values as zeros of the same sign, as some DAV_3510 vector instructions treat them."""
    return np.where(np.abs(values) < np.finfo(F32).tiny, np.copysign(F32.type(0), values), values)
