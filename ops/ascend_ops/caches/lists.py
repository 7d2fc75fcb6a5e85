"""Updates a cache that is a list, with one tensor for each sequence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import moving_rows
from ascend_ops.fused.common import tiling_requires, tiling_requires_shape
from ascend_ops.kernels import contiguous, view_copy
from ascend_sim.authoring import (
    BF16,
    EXACT,
    F16,
    F32,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    Chip,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    dtype_table,
)

_DTYPES = dtype_table(a2_kernels=[I8, I16, I32, U8, U16, U32, F16, BF16, F32])


def _scatter(chip: Chip, *tensors: Any, axis: int) -> None:
    *caches, places, updates, mask = tensors
    for at, cache in enumerate(caches):
        if mask is not None and mask[at] != 1:
            continue
        cache, update = np.moveaxis(cache, axis - 1, 0), np.moveaxis(updates[at], axis - 1, 0)
        start, count = places[at] if places.ndim == 2 else (places[at], len(update))
        chip.check_indices(f"the length for tensor {at}", np.array([count]), 0, len(update) + 1)
        chip.check_indices(f"the start in tensor {at}", np.array([start]), 0, len(cache) - count + 1)
        cache[start : start + count] = update[:count]


def _kernel(count: int) -> Kernel:
    return Kernel(
        "ScatterList",
        compute=_scatter,
        work=lambda *tensors, **_: moving_rows(tensors[-2], tensors[-2].nbytes, kind="cache-write"),
        fidelity=EXACT,
        hardware=lambda *tensors, axis: [("aclnnScatterList", list(tensors[:-3]), *tensors[-3:], "update", axis)],
        copies=[1],
        writes_part_of=range(count),
    )


@operator(
    "aclnnScatterList",
    "ops-nn/index/scatter_list/op_host/scatter_list_tiling.cpp",
    sample=lambda dtype: (
        [TensorSpec((2, 4, 16), dtype)],
        np.array([1], I32),
        TensorSpec((1, 2, 1, 16), dtype),
        *(None, "update", -2),
    ),
)
def _scatter_list(
    op: Op,
    var_ref: Sequence[Out],
    indice: Operand,
    updates: Operand,
    mask_optional: Operand | None,
    reduce_optional: str | None,
    axis: int,
) -> None:
    """Writes updates[i] into tensor i along the axis, where mask[i] is 1.

    indice[i] is a start, or a start and a length.
    """
    op.check_dtype(updates, _DTYPES)
    op.check_same_dtype(updates, *var_ref)
    op.check_dtype(indice, {I32, I64})
    if mask_optional is not None:
        op.check_dtype(mask_optional, {U8})
    op.require(reduce_optional in (None, "update"), f"reduce is {reduce_optional!r}; it must be update")
    count, at = len(var_ref), axis + updates.ndim * (axis < 0)
    tiling_requires(op, count and updates.size and 0 < at < updates.ndim, "axis must be a later axis of filled updates")
    first = var_ref[0]
    tiling_requires(op, first.ndim == updates.ndim - 1, "updates must have one dimension more than each tensor")
    tiling_requires_shape(op, first.shape, *var_ref)
    length = min(updates.shape[at], first.shape[at - 1])
    tiling_requires_shape(op, (count, *first.shape[: at - 1], length, *first.shape[at:]), updates)
    tiling_requires_shape(op, (count, 2) if indice.ndim == 2 else (count,), indice)
    tiling_requires_shape(op, (count,), mask_optional)
    caches = [contiguous(op, x) for x in var_ref]
    inputs = (x and contiguous(op, x) for x in (indice, updates, mask_optional))
    op.run_many(_kernel(count), *inputs, outputs=caches, axis=at)
    for cache, target in zip(caches, var_ref, strict=True):
        if cache.in_workspace:
            view_copy(op, cache, target)
