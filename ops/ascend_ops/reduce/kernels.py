"""Kernels that reduce or sum along axes. Their `axes` are counted from the front; a tensor of rank 0 has none.

Their level-0 sources are in ops-math/math, each in the folder of its name.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.reduce import row_sums
from ascend_sim.authoring import (
    BF16,
    BLOCK,
    BOOL,
    C64,
    C128,
    EXACT,
    F16,
    F32,
    F64,
    FLOATS,
    I8,
    I32,
    I64,
    INTEGERS,
    U8,
    Array,
    Chip,
    DType,
    Engine,
    Fidelity,
    Kernel,
    Op,
    Operand,
    PublicCall,
    Shape,
    TensorSpec,
    along,
    blocks,
    dtype_table,
    for_each,
    on_cores,
    stand_in,
    widen,
    within_ulp,
)

_PIECE = 4 * BLOCK


def reduced_shape(shape: Shape, axes: Sequence[int], keep: bool) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)


def _infer(x: TensorSpec, *, axes: Shape, keep: bool, dtype: DType | None = None) -> TensorSpec:
    return TensorSpec(reduced_shape(x.shape, axes, keep), x.dtype if dtype is None else dtype)


def _independent_parts(shape: Shape, axes: Shape) -> Iterator[tuple[Any, ...]]:
    """Cache-sized cuts of the axes before the first reduced one, which keep the array's rank."""
    first = min(axes, default=0)
    inner = max(1, math.prod(shape[first:]))
    for block in blocks(shape[:first], max(1, _PIECE // inner)):
        yield tuple(slice(index, index + 1) if isinstance(index, int) else index for index in block)


def reduction(formula: Callable[[Array, Shape], Any], prepare: Callable[[Array], Array] = widen) -> Callable[..., None]:
    """A kernel's `compute` from `formula(x, axes)`, which keeps the axes. It sees 16-bit floats as float32."""

    def compute(chip: Chip, out: Array, x: Array, *, axes: Shape, keep: bool, **_: object) -> None:
        kept = out if keep else np.expand_dims(out, axes)
        parts = _independent_parts(x.shape, axes)
        for_each(lambda part: chip.store(kept[part], formula(prepare(x[part]), axes)), parts)

    return compute


def sum_pairwise(x: Array, axes: Shape) -> Array:
    """A sum in x's dtype, keeping the axes, whose error grows slowly: numpy is pairwise along the last axis only."""
    for axis in sorted(axes, reverse=True):
        if axis != x.ndim - 1:
            rows = np.moveaxis(x, axis, 0)
            while len(rows) > 16:
                half = len(rows) // 2
                folded = rows[:half] + rows[half : 2 * half]
                if len(rows) % 2:
                    folded[0] += rows[-1]
                rows = folded
            x = np.moveaxis(rows, 0, axis)
        x = x.sum(axis, dtype=x.dtype, keepdims=True)
    return x


def _sum(x: Array, axes: Shape) -> Array:
    """The bits of `sum_pairwise(widen(x), axes)`. A large x is widened and summed piece by piece, in the cache."""
    if x.size <= _PIECE or not axes or not x.flags.c_contiguous:
        return sum_pairwise(widen(x, for_sums=bool(axes)), axes)
    *others, axis = sorted(axes)
    return sum_pairwise(_sum_rows(x) if axis == x.ndim - 1 else _sum_across(x, axis), tuple(others))


def _sum_rows(x: Array) -> Array:
    rows = x.reshape(-1, x.shape[-1])
    sums = np.empty(len(rows), widen(x[:0]).dtype)
    compiled = row_sums.compiled_for(x)

    def add_up(block: tuple[Any, ...]) -> None:
        if compiled:
            sums[block] = compiled(rows[block])
        if not compiled or np.isnan(sums[block]).any():  # which of two NaNs survives is numpy's choice
            sums[block] = widen(rows[block], for_sums=True).sum(1, dtype=sums.dtype)

    for_each(add_up, blocks(sums.shape, max(1, (8 if compiled else 1) * _PIECE // x.shape[-1])))
    return sums.reshape(*x.shape[:-1], 1)


def _sum_across(x: Array, axis: int) -> Array:
    """Folds the first levels of `sum_pairwise`'s tree depth first, a few rows at a time."""
    rows = np.moveaxis(x, axis, 0)
    counts, width = [len(rows)], rows[0].size
    while counts[-1] > 16 and counts[-1] * width > _PIECE:
        counts.append(counts[-1] // 2)
    if axis or len(counts) == 1:
        return sum_pairwise(widen(x, for_sums=True), (axis,))

    def folded(level: int, start: int, stop: int) -> Array:
        if not level:
            return widen(rows[start:stop], for_sums=True)
        half, count = counts[level], counts[level - 1]
        sums: Array = folded(level - 1, start, stop) + folded(level - 1, half + start, half + stop)
        if count % 2 and not start:
            sums[:1] += folded(level - 1, count - 1, count)
        return sums

    top = np.empty((counts[-1], *rows.shape[1:]), widen(x[:0]).dtype)
    step = max(1, BLOCK // width)

    def fold(start: int) -> None:
        top[start : start + step] = folded(len(counts) - 1, start, min(start + step, len(top)))

    for_each(fold, range(0, len(top), step))
    return sum_pairwise(top, (0,))


def _mean(x: Array, axes: Shape) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype not in INTEGERS:
        return _sum(x, axes) / count
    total = x.sum(axes, dtype=I64, keepdims=True)
    return (total - np.fmod(total, count)) // count


def _summing(formula: Callable[[Array, Shape], Any], prepare: Callable[[Array], Array]) -> Callable[..., None]:
    in_parts = reduction(formula, prepare)

    def compute(chip: Chip, out: Array, x: Array, *, axes: Shape, keep: bool, **_: object) -> None:
        if axes == (x.ndim - 1,) and row_sums.compiled_for(x):  # it needs no copy, and so no parts
            chip.store(out, formula(x, axes).reshape(out.shape))
        else:
            in_parts(chip, out, x, axes=axes, keep=keep)

    return compute


def _summed_by(entry_point: str) -> Callable[..., list[PublicCall]]:
    def hardware(out: Operand, x: Operand, *, axes: Shape, keep: bool) -> list[PublicCall]:
        # To the public call, no axes would mean all of them.
        return [(entry_point, x, axes, keep, out.dtype, out) if axes else ("aclnnInplaceCopy", out, x)]

    return hardware


reducing = functools.partial(Kernel, infer=_infer, work=along("reduction", "axes"), fidelity=EXACT)
UNKNOWN_ORDER = within_ulp(
    4, "a chosen tolerance, on the sum of magnitudes: the chip's order of summation is not public", of_magnitudes=True
)


def _extreme(type: str, function: np.ufunc, entry_point: str) -> Kernel:
    return reducing(
        type,
        engine=on_cores(dtype_table(F32, F16, I32, U8, a2_kernels=[BF16, I8, I64])),
        compute=reduction(lambda x, axes: function.reduce(x, axes, keepdims=True)),
        hardware=lambda out, x, axes, keep: [(entry_point, x, axes, keep, out)],
    )


REDUCE_MAX = _extreme("ReduceMax", np.maximum, "aclnnAmax")
REDUCE_MIN = _extreme("ReduceMin", np.minimum, "aclnnAmin")
REDUCE_SUM = reducing(
    "ReduceSum",
    infer=lambda x, axes, keep: _infer(x, axes=axes, keep=keep, dtype=I64 if x.dtype == BOOL else None),
    engine=on_cores(dtype_table(F32, F16, dav_1001=[I32], dav_2002=[I64], a2_kernels=[BF16, I32, I64], regbase=[BOOL])),
    compute=_summing(_sum, prepare=lambda x: x.astype(I64) if x.dtype == BOOL else x),
    fidelity=UNKNOWN_ORDER,
    hardware=_summed_by("aclnnReduceSum"),
)
REDUCE_MEAN = reducing(
    "ReduceMean",
    engine=on_cores({F32, F16, BF16}),
    compute=_summing(_mean, prepare=np.asarray),
    fidelity=UNKNOWN_ORDER,
    ai_cpu_fidelity=replace(UNKNOWN_ORDER, note="a chosen tolerance; integers sum in 64 bits and truncate (inferred)"),
    hardware=_summed_by("aclnnMean"),
)
REDUCE_LOG_SUM_EXP = reducing(
    "ReduceLogSumExp",
    compute=reduction(lambda x, axes: np.log(sum_pairwise(np.exp(x), axes))),
    fidelity=within_ulp(4, "a chosen tolerance: the chip's exp, ln and order of summation are not public"),
    hardware=lambda out, x, axes, keep: [("aclnnLogSumExp", x, axes, keep, out)],
)


def _of_truth(type: str, function: np.ufunc, entry_point: str) -> Kernel:
    def hardware(out: Operand, x: Operand, *, axes: Shape, keep: bool, dtype: DType) -> list[PublicCall]:
        if dtype == BOOL:
            return [(entry_point, x, axes, keep, out)]
        truth = TensorSpec(out.shape, BOOL)
        return [(entry_point, x, axes, keep, truth), ("aclnnCast", truth, dtype, out)]

    compute = reduction(lambda x, axes: function.reduce(x.astype(BOOL, copy=False), axes, keepdims=True))
    return reducing(type, compute=compute, hardware=hardware)


REDUCE_ALL = _of_truth("ReduceAll", np.logical_and, "aclnnAll")
REDUCE_ANY = _of_truth("ReduceAny", np.logical_or, "aclnnAny")
#: The floats that ReduceAll and ReduceAny answer with a float 0 or 1, where other dtypes give a bool.
ANSWERED_IN_FLOATS = dtype_table(dav_2201=[F32, F16, BF16])


def reduce_truth(op: Op, kernel: Kernel, x: Operand, axes: Shape, keep: bool) -> Operand:
    dtype = BOOL if x.dtype not in ANSWERED_IN_FLOATS[op.arch] else F16 if x.dtype == F16 else F32
    return op.run(kernel, x, axes=axes, keep=keep, dtype=dtype)


def _arg_max_with_value(chip: Chip, indices: Array, values: Array, x: Array, **how: Any) -> None:
    ARG_MAX_V2.compute(chip, indices, x, **how)
    (axis,) = how["axes"]
    peaks = np.take_along_axis(x, indices if how["keep"] else np.expand_dims(indices, axis), axis)
    chip.store(values, peaks.reshape(values.shape))


#: These two take one axis, and so a tensor of rank 1 or more. `dtype` is that of the indices.
ARG_MAX_V2 = reducing(
    "ArgMaxV2",
    engine=on_cores(dtype_table(F32, F16, dav_1001=[I64], a2_kernels=[BF16, I32, I64])),
    compute=reduction(lambda x, axes: x.argmax(axes[0], keepdims=True)),
    fidelity=Fidelity(note="ties go to the first, and NaN counts as largest; the chip's order for NaN is unknown"),
    hardware=lambda out, x, axes, keep, dtype: [("aclnnArgMax", x, *axes, keep, out)],
)
ARG_MAX_WITH_VALUE = reducing(
    "ArgMaxWithValue",
    infer=lambda x, dtype, **how: [_infer(x, **how, dtype=dtype), _infer(x, **how)],
    compute=_arg_max_with_value,
    fidelity=ARG_MAX_V2.fidelity,
    hardware=lambda indices, values, x, axes, keep, dtype: [("aclnnMaxDim", x, *axes, keep, values, indices)],
)


def _cumsum(chip: Chip, out: Array, x: Array, *, axis: int) -> None:
    # numpy adds strictly in order, which in float32 would drift much further than a chip's tree of additions.
    accumulator = F64 if x.dtype in FLOATS else C128 if x.dtype == C64 else x.dtype
    for part in _independent_parts(x.shape, (axis,)):
        sums = np.atleast_1d(widen(x[part]).astype(accumulator))
        chip.store(out[part], np.cumsum(sums, axis, accumulator, sums).reshape(out[part].shape))


CUMSUM = Kernel(
    "Cumsum",
    engine=on_cores(dtype_table(F32, F16, I32, bf16=[BF16], regbase=[I8, U8, I64])),
    compute=_cumsum,
    work=along("scan", "axis"),
    fidelity=replace(UNKNOWN_ORDER, note="a chosen tolerance, on the sum of magnitudes: we round each sum only once"),
    hardware=lambda out, x, axis: [("aclnnCumsum", x, axis, out.dtype, out)],
)
CUMSUM_CUBE = replace(
    CUMSUM,
    type="CumsumCube",
    engine=lambda *_, **__: Engine.MIX_AIC,  # inferred from its name: the kernel's source is not public
    fidelity=stand_in("the chip multiplies by triangular matrices, whose rounding is not modelled"),
)
