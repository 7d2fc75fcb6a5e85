"""QuantUpdateScatter: quantises rows into a cache, in place (ops-nn/index/quant_update_scatter)."""

import functools
import math
from typing import Any

import numpy as np

from ascend_ops.quantization.codes import FLOAT8, encoded
from ascend_ops.quantization.launching import from_bytes
from ascend_sim.authoring import (
    F32,
    HIF8,
    I8,
    U8,
    Array,
    Checks,
    Chip,
    Fidelity,
    Kernel,
    KernelFault,
    Operand,
    PublicCall,
    Status,
    blocks,
    dtype_table,
    flush_subnormals,
    on_cores,
    widen,
)


def _quantise(chip: Chip, out: Array, updates: Array, scales: Array, zero_points: Array | None) -> None:
    scales = widen(scales).reshape(-1)
    # A divide that takes subnormals as 0 shows in int8 only with scales as tiny as they are.
    tiny_scales = chip.arch.has("flushes_subnormals") and bool((np.abs(scales) < 1e-30).any())
    divisors = np.broadcast_to(flush_subnormals(scales) if tiny_scales else scales, out.shape)
    shifts = None if zero_points is None else np.broadcast_to(zero_points.reshape(-1).astype(F32), out.shape)
    for block in blocks(out.shape):
        values = widen(updates[block])
        values = (flush_subnormals(values) if tiny_scales else values) / divisors[block]
        if shifts is not None:
            values += shifts[block]
        if out.dtype != I8:  # uint8 stands for hifloat8
            out[block] = encoded(values, HIF8 if out.dtype == U8 else out.dtype)
            continue
        np.rint(values, out=values)
        if not -128 <= values.min() <= values.max() <= 127:
            np.clip(values, -128, 127, out=values)
            values[np.isnan(values)] = 0
        out[block] = values


def _compute(chip: Chip, cache: Array, _: Array, indices: Array, updates: Array, *factors: Any, **axes: int) -> None:
    axis = axes["axis"] % cache.ndim
    length, count = cache.shape[axis], updates.shape[axis]
    paired = indices.ndim == 2
    name = "indices[:, 1]" if paired else "indices"
    batches, starts = (indices[:, 0], indices[:, 1]) if paired else (np.arange(len(indices)), indices)
    batches_fit = chip.check_indices("indices[:, 0]", batches, 0, len(cache), fault=False)
    starts_fit = chip.check_indices(name, starts, 0, length - count + 1, fault=False)
    heads, row = math.prod(cache.shape[1:axis]), math.prod(cache.shape[axis + 1 :])
    for batch, start, update in zip(batches.tolist(), starts.tolist(), updates, strict=True):
        if batches_fit and starts_fit:
            target = cache[batch][(slice(None),) * (axis - 1) + (slice(start, start + count),)]
            _quantise(chip, target, update, *factors)
            continue
        # The chip checks nothing: it writes at the flat offset, over whatever lies there.
        quantised = np.empty(update.shape, cache.dtype)
        _quantise(chip, quantised, update, *factors)
        for head, run in enumerate(quantised.reshape(heads, -1)):
            first = ((batch * heads + head) * length + start) * row
            if not 0 <= first <= cache.size - run.size:
                raise KernelFault
            cache.reshape(-1)[first : first + run.size] = run


def _tiling_requires(op: Checks, condition: bool, reason: str) -> None:
    op.require(condition, f"{reason} (refused by the kernel's tiling)", Status.INNER_NULLPTR)


def _on_card(out: Operand, _: Operand, *inputs: Any, axis: int, quant_axis: int) -> list[PublicCall]:
    if out.dtype == I8:
        return [("aclnnInplaceQuantScatter", out, *inputs, axis, -1, 1)]
    cache, mode = (from_bytes(out, HIF8), "round") if out.dtype == U8 else (out, "rint")
    return [("aclnnInplaceQuantScatterV2", cache, *inputs, axis, -1, 1, mode)]


def check_tiling(op: Checks, cache: Operand, _: Operand, *inputs: Any, axis: int, quant_axis: int) -> None:
    """What the DAV_3510 tiling requires; that of the other cores is closed and taken to be the same."""
    indices, updates, *per_channel = inputs
    require = functools.partial(_tiling_requires, op)
    rank = cache.ndim
    require(3 <= rank <= 8, f"{cache.name} has {rank} dimensions; it must have 3 to 8")
    wrapped = axis + rank if axis < 0 else axis
    require(1 <= wrapped <= rank - 2, f"axis is {axis}; it must be neither the first nor the last of the {rank} axes")
    require(quant_axis in (-1, rank - 1), f"quantAxis is {quant_axis}; it must be the last axis, -1")
    for x in filter(None, per_channel):
        require(x.size == updates.shape[-1], f"{x.name} has {x.size} elements; it needs {updates.shape[-1]}")
    check_fit(op, cache, indices, updates, wrapped)


def check_fit(op: Checks, cache: Operand, indices: Operand, updates: Operand, axis: int) -> None:
    require = functools.partial(_tiling_requires, op)
    batch = updates.shape[0]
    wanted = (batch,), (batch, 2)
    require(indices.shape in wanted, f"indices has shape {list(indices.shape)}; it must be [{batch}] or [{batch}, 2]")
    sizes = enumerate(zip(updates.shape, cache.shape, strict=True))
    require(
        all(have <= room if i in (0, axis) else have == room for i, (have, room) in sizes),
        f"updates {list(updates.shape)} does not fit {cache.name} {list(cache.shape)}; "
        f"it may be smaller on axes 0 and {axis} only",
    )


QUANT_UPDATE_SCATTER = Kernel(
    "QuantUpdateScatter",
    engine=on_cores(dtype_table(dav_2002=[I8], a2_kernels=[I8], regbase=[*FLOAT8, U8]), otherwise=None),
    compute=_compute,
    work="quant-scatter",
    fidelity=Fidelity(note="if the vector divide rounds correctly"),
    hardware=_on_card,
    tiling=check_tiling,
    copies=[0],
)
