"""Chooses experts by groups."""

import numpy as np

from ascend_ops.atb.declaring import HALVES, operation, require_a2, run_dense, specs
from ascend_sim.authoring import (
    BF16,
    EXACT,
    F16,
    F32,
    I32,
    Array,
    Chip,
    Kernel,
    Op,
    Operand,
    Out,
    along,
    widen,
    within_ulp,
)

_MOST_EXPERTS, _LARGEST_GROUP, _USUAL_GROUPS = 1024, 32, 8


def _largest(scores: Array, count: int) -> Array:
    """Their positions, the first of equal ones first."""
    return np.argsort(-scores, -1, kind="stable")[..., :count]


def _in_best_groups(scores: Array, groups: int, chosen: int, summed: int) -> Array:
    """The scores, with 0 outside the groups whose `summed` largest add up to most."""
    grouped = scores.reshape(len(scores), groups, -1)
    kept = np.zeros(grouped.shape[:2], bool)
    np.put_along_axis(kept, _largest(np.sort(widen(grouped))[..., -summed:].sum(2), chosen), True, 1)
    return np.where(kept[..., None], grouped, np.zeros((), scores.dtype)).reshape(scores.shape)


def _group_topk(chip: Chip, out: Array, scores: Array, **grouping: int) -> None:
    out[...] = _in_best_groups(scores, **grouping)


def _route(chip: Chip, *tensors: Array, normalises: bool, scale: float, **grouping: int) -> None:
    weights, experts, x, bias = tensors
    gates = 1 / (1 + np.exp(-widen(x)))
    experts[...] = _largest(_in_best_groups(gates + widen(bias), **grouping), experts.shape[1])
    picked = np.take_along_axis(gates, experts, 1)
    chip.store(weights, picked / picked.sum(1, keepdims=True) * np.float32(scale) if normalises else picked)


_GROUP_TOPK = Kernel("GroupTopkKernel", compute=_group_topk, work=along("sort", -1), fidelity=EXACT)
_ROUTE = Kernel(
    "FusedAddTopkDivKernel",
    compute=_route,
    work=along("sort", -1),
    fidelity=within_ulp(4, "a chosen tolerance; experts whose scores nearly tie may change places"),
)


def _grouping(op: Op, scores: Operand, groups: int, chosen: int, summed: int) -> dict[str, int]:
    require_a2(op, "the choice of experts by groups")
    op.check_rank(scores, least=2, most=2)
    experts = scores.shape[1]
    op.require(0 < chosen <= groups, f"it cannot choose {chosen} of {groups} groups")
    op.require(experts % groups == 0, f"{experts} experts do not make {groups} equal groups")
    op.require(0 < summed <= experts // groups, f"n is {summed}, and a group has {experts // groups} experts")
    return {"groups": groups, "chosen": chosen, "summed": summed}


@operation("atbGroupTopk", "group_topk", sample=lambda dtype: (*specs(dtype, (2, 8)), 4, 2, 1))
def _group_topk_operation(op: Op, scores_ref: Out, group_num: int, k: int, n: int) -> None:
    """Sets to 0 the scores outside the k best groups. A group counts as the sum of its n largest scores."""
    grouping = _grouping(op, scores_ref, group_num, k, n)
    op.check_dtype(scores_ref, HALVES)
    op.require(scores_ref.shape[1] <= _MOST_EXPERTS, f"there are more than {_MOST_EXPERTS} experts")
    run_dense(op, _GROUP_TOPK, [scores_ref], [scores_ref], **grouping)


@operation(
    "atbFusedAddTopkDiv",
    "fused_add_topk_div",
    sample=lambda dtype: (*specs(dtype, (2, 8), (8,)), 4, 2, 1, 2, True, 1.0, *specs(F32, (2, 2)), *specs(I32, (2, 2))),
)
def _fused_add_topk_div(
    op: Op,
    x: Operand,
    add_num: Operand,
    group_num: int,
    group_topk: int,
    n: int,
    k: int,
    is_norm: bool,
    scale: float,
    y: Out,
    indices: Out,
) -> None:
    """DeepSeek's router: the k experts of the best groups by sigmoid(x) + addNum, and their sigmoids.

    With isNorm those are divided by their sum and scaled.
    """
    grouping = _grouping(op, x, group_num, group_topk, n)
    op.check_dtype(x, {F16, BF16, F32})
    op.check_same_dtype(x, add_num)
    tokens, experts = x.shape
    op.check_shape(add_num, [experts])
    most = _LARGEST_GROUP * (group_num if group_num == _USUAL_GROUPS else 1)
    op.require(0 < k <= experts <= most, f"with {group_num} groups, the experts must be from k, {k}, to {most}")
    for out, dtype in (y, F32), (indices, I32):
        op.check_dtype(out, {dtype})
        op.check_shape(out, (tokens, k))
    run_dense(op, _ROUTE, [x, add_num], [y, indices], normalises=is_norm, scale=scale, **grouping)
