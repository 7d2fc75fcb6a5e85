"""The groups of a group list, and the product of one group in each quantised mode."""

from collections.abc import Iterator

import numpy as np

from ascend_ops.grouped.call import ENDS, PAIRS
from ascend_ops.quantization.codes import NIBBLES, decoded
from ascend_ops.quantization.scaling import unpaired
from ascend_ops.quantized_products.scales import exact_product, scale_values
from ascend_sim.authoring import F8_E8M0, F32, I8, I32, Array, Chip, DType, widen

#: The cube multiplies only int4 by int4. So an int8 value is split in two, and the lower half is shifted by this much.
_SHIFT = 8


def spans(chip: Chip, listed: Array, list_type: int, total: int, groups: int) -> Iterator[tuple[int, slice]]:
    """Each group, and its stretch of the axis that is cut."""
    sizes = np.diff(listed, prepend=0) if list_type == ENDS else listed[:, 1] if list_type == PAIRS else listed
    numbers, ends = listed[:, 0] if list_type == PAIRS else np.arange(len(listed)), np.cumsum(sizes)
    chip.check_indices("the size of group", sizes, 0, total + 1)
    chip.check_indices("the end of group", ends, 0, total + 1)
    chip.check_indices("the weight of used group", numbers[sizes > 0], 0, groups)
    return ((int(number), slice(end - size, end)) for number, size, end in zip(numbers, sizes, ends, strict=True))


def filled_spans(chip: Chip, listed: Array, list_type: int, total: int, groups: int) -> Iterator[tuple[int, slice]]:
    return ((group, rows) for group, rows in spans(chip, listed, list_type, total, groups) if rows.stop > rows.start)


def values_of(matrix: Array, held: DType, *, transposed: bool = False) -> Array:
    """4-bit values are packed along the axis that lies innermost."""
    return decoded(matrix.mT, held).mT if transposed and held in NIBBLES else decoded(matrix, held)


def _in_stretches(x: Array, weight: Array, scale: Array) -> Array:
    """Each row of `scale` is for one stretch of the summed axis."""
    scales = np.atleast_2d(scale_values(scale))
    parts = zip(np.split(x, len(scales), 1), np.split(weight, len(scales)), scales, strict=True)
    sums: Array = sum((exact_product(a, b).astype(F32) * factor for a, b, factor in parts), np.zeros((), F32))
    return sums


def scaled_product(x: Array, weight: Array, scale: Array, token_scale: Array | None) -> Array:
    """Of decoded values, in float32."""
    if scale.dtype == F8_E8M0:
        assert token_scale is not None
        sums: Array = (x * unpaired(token_scale, 1, len(weight))) @ (weight * unpaired(scale, 0, len(weight)))
        return sums
    sums = _in_stretches(x, weight, scale) if x.dtype == I8 else x @ weight * scale_values(np.atleast_1d(scale))
    return sums if token_scale is None else sums * token_scale.reshape(-1, 1)


def int8_by_int4(
    x: Array, weight: Array, scale: Array, token_scale: Array | None, assist: Array, offset: Array | None = None
) -> Array:
    """`assist` makes up for the shift. It should be 8 times the sum of each column of the scaled weight."""
    sums = _in_stretches(x.astype(I32) - _SHIFT, weight, scale) + widen(assist)
    if offset is not None:
        sums += x.sum(1, F32, keepdims=True) * offset
    return sums if token_scale is None else sums * token_scale.reshape(-1, 1)
