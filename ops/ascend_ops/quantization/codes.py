"""Values as bytes of int8, int4, float8, hifloat8 or float4, and back. Two 4-bit values share a byte, low first."""

import functools

import numpy as np

from ascend_sim.authoring import (
    F4_E1M2,
    F4_E2M1,
    F8_E4M3,
    F8_E5M2,
    F8_E8M0,
    F32,
    HIF8,
    I4,
    I8,
    I32,
    U8,
    Array,
    DType,
    convert,
    rounded,
    widen,
)

FLOAT8, FLOAT4 = (F8_E4M3, F8_E5M2), (F4_E2M1, F4_E1M2)
NIBBLES = frozenset({I4, *FLOAT4})
#: A kernel sees a tensor of such a dtype as uint8.
CODED = NIBBLES | {HIF8}
#: The least and the greatest finite value.
RANGES: dict[DType, tuple[float, float]] = {
    I4: (-8, 7),
    I8: (-128, 127),
    U8: (0, 255),
    I32: (-(2**31), 2**31 - 1),
    **{
        dtype: (-largest, largest)
        for dtype, largest in {F8_E4M3: 448, F8_E5M2: 57344, HIF8: 32768, F4_E2M1: 6, F4_E1M2: 1.75}.items()
    },
}
_TO_WHOLE = {"rint": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}
_HIF8_INFINITY, _HIF8_NAN = 0x6F, 0x80


def _hifloat8(code: int) -> float:
    """A prefix gives the width of the exponent, which has a sign and a hidden 1. The rest is the mantissa."""
    bits = f"{code:07b}"
    if bits.startswith("0000"):
        return 2.0 ** (code - 23) if code else 0.0
    prefix, width = next(x for x in [("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0)] if bits.startswith(x[0]))
    exponent, mantissa = bits[len(prefix) :][:width], bits[len(prefix) + width :]
    power = int("1" + exponent[1:], 2) * (-1 if exponent[0] == "1" else 1) if width else 0
    return (1 + int(mantissa, 2) / 2.0 ** len(mantissa)) * 2.0**power


@functools.cache
def _magnitudes(dtype: DType) -> Array:
    """Of the codes without a sign. hifloat8's infinity has the value that its bits would mean."""
    if dtype == HIF8:
        return np.array([_hifloat8(code) for code in range(128)], F32)
    return np.arange(8, dtype=F32) / 4 if dtype == F4_E1M2 else np.arange(8, dtype=U8).view(dtype).astype(F32)


@functools.cache
def _values(dtype: DType) -> Array:
    if dtype == I4:
        return np.roll(np.arange(-8, 8, dtype=I8), 8)
    values = np.concatenate([_magnitudes(dtype), -_magnitudes(dtype)])
    if dtype == HIF8:
        values[[_HIF8_INFINITY, _HIF8_NAN, _HIF8_NAN + _HIF8_INFINITY]] = np.inf, np.nan, -np.inf
    return values


def pack_nibbles(codes: Array) -> Array:
    """Along the last axis, as uint8. View the result as int32 for eight values in a word."""
    low = codes.astype(U8) & 0xF
    return np.ascontiguousarray(low[..., ::2] | low[..., 1::2] << 4)


def decoded(stored: Array, dtype: DType) -> Array:
    """Floats as float32, int4 as int8, and other integers as they are. `stored` may hold 4-bit values in any dtype."""
    if dtype not in CODED:
        return stored.astype(F32) if dtype in (*FLOAT8, F8_E8M0) else widen(stored)
    codes = np.ascontiguousarray(stored).view(U8)
    if dtype in NIBBLES:
        codes = np.stack([codes & 0xF, codes >> 4], -1).reshape(*codes.shape[:-1], 2 * codes.shape[-1])
    values: Array = _values(dtype)[codes]
    return values


def _nearest_codes(values: Array, dtype: DType, mode: str) -> Array:
    order = np.argsort(_magnitudes(dtype))
    grid, size, negative = _magnitudes(dtype)[order], np.abs(values), np.signbit(values)
    below = np.clip(np.searchsorted(grid, size, "right") - 1, 0, len(grid) - 2)
    middle = (grid[below] + grid[below + 1]) / 2
    if mode == "floor":
        goes_up = np.where(negative, size > grid[below], size >= grid[below + 1])
    else:
        goes_up = (size > middle) | ((size == middle) & ((below % 2 == 1) | (mode == "round")))
    codes, is_nan = order[below + goes_up], np.isnan(values)
    if dtype == HIF8:  # it has one zero
        return np.where(is_nan, _HIF8_NAN, codes + len(grid) * (negative & (codes > 0))).astype(U8)
    return np.where(is_nan, 0, codes + len(grid) * negative).astype(U8)


def encoded(values: Array, dtype: DType, mode: str = "rint", *, saturate: bool = True) -> Array:
    """Rounded to a dtype of RANGES; the CODED ones as uint8. NaN gives 0 where the dtype has none.

    "rint" takes a tie to even and "round" away from zero. hifloat8 knows only the latter, and float8 only the former.
    """
    if saturate and dtype != I32:
        values = np.clip(values, *map(values.dtype.type, RANGES[dtype]))
    if dtype in FLOAT8:
        return rounded(values, dtype)
    if dtype == HIF8:
        return _nearest_codes(values, dtype, "round")
    if dtype in FLOAT4:
        return pack_nibbles(_nearest_codes(values, dtype, mode))
    whole = np.trunc(values.astype(float) + np.copysign(0.5, values)) if mode == "round" else _TO_WHOLE[mode](values)
    if dtype == I32:
        return convert(whole, I32)
    whole = rounded(np.nan_to_num(whole), I8 if dtype == I4 else dtype)
    return pack_nibbles(whole) if dtype == I4 else whole
