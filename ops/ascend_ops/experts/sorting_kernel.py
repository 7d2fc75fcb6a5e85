"""The kernels that repeat each token for its experts, and sort the copies by expert."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.experts.quantizing import DYNAMIC, MICRO_MODES, STATIC, UNQUANTIZED, by_constants
from ascend_ops.experts.whole import moving_rows, total_bytes, whole_kernel
from ascend_ops.grouped.call import ENDS, SIZES
from ascend_ops.quantization.codes import encoded
from ascend_ops.quantization.scaling import symmetric
from ascend_sim.authoring import EXACT, I8, I32, Array, Chip, EngineRule, Kernel, TensorSpec, Work, widen, within_ulp

_QUANTIZING_OPERATIONS = 6


class ExpertSort(NamedTuple):
    #: The experts that count. With `drops_others`, a token for any other is left out; otherwise there must be none.
    experts: range
    drops_others: bool = False
    #: The rows of each expert, or 0 if each has as many as it needs.
    capacity: int = 0
    #: The form of the counts, as a groupListType.
    counting: int = SIZES
    #: Whether the index gives the choice in each sorted row, and not the sorted row of each choice.
    lists_choices: bool = False
    quantization: int = UNQUANTIZED


def _write_counts(out: Array, sizes: Array, form: ExpertSort) -> None:
    if form.counting in (ENDS, SIZES):
        out[...] = np.cumsum(sizes) if form.counting == ENDS else sizes
        return
    (used,) = np.nonzero(sizes)
    out[: len(used)] = np.column_stack([used + form.experts.start, sizes[used]])
    out[len(used) : len(used) + 1] = 0


def _converted(rows: Array, tokens: Array, experts: Array, mode: int, scale: Any, offset: Any) -> tuple[Array, Any]:
    """The rows as they are stored, and their scales."""
    if mode == STATIC:
        return by_constants(rows, scale, offset), None
    if mode == DYNAMIC:
        values, scales = symmetric(widen(rows) * (1 if scale is None else scale[experts if len(scale) > 1 else 0]), I8)
        return encoded(values, I8), scales
    if mode in MICRO_MODES:
        return MICRO_MODES[mode].apply(rows)
    return rows, None if scale is None else scale[tokens]


def _sort(
    chip: Chip,
    outs: tuple[Array, Array, Array | None, Array | None],
    x: Array,
    choices: Array,
    scale: Array | None = None,
    offset: Array | None = None,
    *,
    form: ExpertSort,
) -> None:
    out, places, counts, out_scales = outs
    first, count = form.experts.start, len(form.experts)
    keys = choices.ravel()
    if form.drops_others:
        keys = np.where(keys < first, np.iinfo(I32).max, keys)
    elif counts is not None or form.capacity or (form.quantization == DYNAMIC and scale is not None and len(scale) > 1):
        chip.check_indices("expertIdx", keys, 0, count)
    order = np.argsort(keys, kind="stable")
    kept = order[: np.count_nonzero(keys < form.experts.stop)] if form.drops_others else order
    experts, rows = keys[kept] - first, np.arange(len(kept))
    if counts is not None:
        _write_counts(counts, np.bincount(experts, minlength=count), form)
    if form.capacity:
        turns = rows - np.searchsorted(experts, experts)
        kept, experts, rows = (x[turns < form.capacity] for x in (kept, experts, experts * form.capacity + turns))
        for padded in out, out_scales:
            if padded is not None:
                padded[...] = 0
        out = out.reshape(count * form.capacity, out.shape[-1])
    if form.lists_choices:
        places[...] = order
    else:
        places[...] = -1
        places[kept] = rows
    tokens, rows = kept[: len(out)] // (choices.size // max(len(x), 1) or 1), rows[: len(out)]
    if not rows.size * out.size:
        return
    out[rows], scales = _converted(x[tokens], tokens, experts[: len(out)], form.quantization, scale, offset)
    if out_scales is not None:
        out_scales[rows] = scales.reshape(len(rows), *out_scales.shape[1:])


def sorting_kernel(type: str, engine: EngineRule, outputs: int, **fields: Any) -> dict[bool, Kernel]:
    """By whether it quantises. The outputs are rows, an index, one or two kinds of counts, and maybe scales."""

    def compute(chip: Chip, out: Array, places: Array, *tensors: Any, form: ExpertSort, has_scales: bool) -> None:
        others, inputs = list(tensors[: outputs - 2]), tensors[outputs - 2 :]
        scales = others.pop() if has_scales else None
        _sort(chip, (out, places, next((x for x in others if x is not None), None), scales), *inputs, form=form)

    def work(out: TensorSpec, *tensors: Any) -> Work:
        x = tensors[outputs - 1]
        operations = _QUANTIZING_OPERATIONS * (out.dtype != x.dtype)
        written = total_bytes(out, *tensors[: outputs - 1])
        return moving_rows(TensorSpec(out.shape, x.dtype), written, operations=operations)

    moving = whole_kernel(
        type, compute, work, engine=engine, fidelity=EXACT, copies=[0], writes_part_of=range(outputs), **fields
    )
    rounding = within_ulp(1, "a chosen tolerance: we round once, and the chip by way of float16")
    return {False: moving, True: replace(moving, fidelity=rounding, copies=())}
