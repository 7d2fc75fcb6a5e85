"""How a dynamic quantisation finds its scales. Each function gives float32 values that are ready for `encoded`."""

import numpy as np

from ascend_ops.quantization.codes import RANGES
from ascend_sim.authoring import F8_E8M0, F32, U8, Array, DType, Shape

#: The values that share a power of two in the MX formats.
MICRO_BLOCK = 32
_BIAS, _NAN_EXPONENT, _MANTISSA_BITS = 127, 255, 23
_LEAST_SCALE = 1e-12
#: The values of scaleAlg: the OCP's rule, a scale that is rounded up, and one for float4 with a chosen largest value.
OCP, ROUNDED_UP, DYNAMIC_RANGE = range(3)


def symmetric(x: Array, dtype: DType, axis: int | None = -1, largest: float = 0) -> tuple[Array, Array]:
    """The scaled values and their scales. Zeros get the scale 0."""
    peak, limit = np.abs(x).max(axis, keepdims=True), F32.type(largest or RANGES[dtype][1])
    return x * np.where(peak == 0, F32.type(0), limit / peak), peak / limit


def asymmetric(x: Array, dtype: DType, axis: int | None = -1, largest: float = 0) -> tuple[Array, Array, Array]:
    """The scaled values, their scales and their offsets."""
    low, high = (-largest, largest) if largest else RANGES[dtype]
    top = x.max(axis, keepdims=True)
    scale = np.maximum((top - x.min(axis, keepdims=True)) / (high - low), _LEAST_SCALE)
    offset = high - top / scale
    return x / scale + offset, scale, offset


def group_of_rows(ends: Array, rows: int) -> Array:
    """For each row, the group that holds it. A row past the last end gets the last group."""
    return np.minimum(np.searchsorted(ends, np.arange(rows), "right"), len(ends) - 1)


def block_peaks(x: Array, axis: int, size: int) -> Array:
    peaks: Array = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[axis], size), axis)
    return peaks


def spread(scales: Array, axis: int, size: int, length: int) -> Array:
    """Each block's scale for each of its values."""
    return scales.take(np.arange(length) // size, axis)


def shared_exponents(peaks: Array, dtype: DType, algorithm: int = OCP, largest: float = 0) -> Array:
    """The bits of the e8m0 scales for blocks with these greatest magnitudes."""
    if algorithm == OCP:
        exponents = (peaks.view(np.int32) >> _MANTISSA_BITS) - int(np.log2(RANGES[dtype][1]))
    else:
        bits = (peaks / F32.type(largest or RANGES[dtype][1])).view(np.int32)
        exponents, mantissa = bits >> _MANTISSA_BITS, bits % (1 << _MANTISSA_BITS)
        exponents += mantissa > np.where(exponents == 0, 1 << _MANTISSA_BITS - 1, 0)
    return np.where(np.isfinite(peaks), np.clip(exponents, 0, _NAN_EXPONENT - 1), _NAN_EXPONENT).astype(U8)


def unscaled(x: Array, exponents: Array) -> Array:
    """x divided by e8m0 scales, given as bits. The least scale makes its block zero."""
    values: Array = x * np.where(exponents == 0, F32.type(0), 1 / exponents.view(F8_E8M0).astype(F32))
    return values


def paired_shape(shape: Shape, axis: int, size: int = MICRO_BLOCK) -> Shape:
    """Of the MX scales: those of two neighbouring blocks lie together, on a last axis of their own."""
    return (*(-(-n // (2 * size)) if at == axis % len(shape) else n for at, n in enumerate(shape)), 2)


def paired(exponents: Array, axis: int) -> Array:
    """As e8m0, in `paired_shape`. An odd count is padded with zero bits."""
    last = np.moveaxis(exponents, axis, -1)
    last = np.pad(last, [(0, 0)] * (last.ndim - 1) + [(0, last.shape[-1] % 2)])
    return np.moveaxis(last.reshape(*last.shape[:-1], -1, 2), -2, axis % exponents.ndim).view(F8_E8M0)


def unpaired(scales: Array, axis: int, length: int, size: int = MICRO_BLOCK) -> Array:
    """The scale of each value, from scales in `paired_shape`. `axis` is one of the values' axes."""
    axis %= scales.ndim - 1
    last = np.moveaxis(scales, axis, -2)
    return np.moveaxis(spread(last.reshape(*last.shape[:-2], -1).astype(F32), -1, size, length), -1, axis)


def micro_scaled(
    x: Array,
    dtype: DType,
    axis: int = -1,
    algorithm: int = OCP,
    *,
    size: int = MICRO_BLOCK,
    largest: float = 0,
    least_peak: float = 0,
) -> tuple[Array, Array]:
    """The scaled values of an MX format, and their paired e8m0 scales."""
    exponents = shared_exponents(np.maximum(block_peaks(x, axis, size), least_peak), dtype, algorithm, largest)
    return unscaled(x, spread(exponents, axis, size, x.shape[axis])), paired(exponents, axis)
