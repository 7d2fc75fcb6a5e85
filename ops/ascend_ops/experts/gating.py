"""Choosing each token's experts from its scores. Of equal scores, the first expert wins."""

import math
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, launch_whole, total_bytes, whole_kernel, written_if
from ascend_ops.fused.common import FROM_310P, FROM_A2, check_alike, tiling_requires, tiling_requires_shape
from ascend_sim.authoring import BOOL, F32, I32, Array, Chip, Op, Operand, Out, TensorSpec, Work, widen, within_ulp

_FOLDER = "ops-transformer/moe"
_MOST_EXPERTS, _MOST_CHOSEN, _SORTED_AT_ONCE = 2048, 1024, 32
_SOFTMAX, _SIGMOID = range(2)
_BY_BEST, _BY_BEST_TWO = range(2)
_OPERATIONS = 8
_SCORED = within_ulp(8, "a chosen tolerance: the chip's exp is not followed, so a near tie may fall the other way")


class _Gate(NamedTuple):
    kept_groups: int
    groups: int
    group_score: int
    norm: int
    factor: float
    eps: float


def _softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    shares: Array = powers / powers.sum(-1, keepdims=True)
    return shares


def _best(scores: Array, count: int) -> Array:
    return np.argsort(-scores, axis=-1, kind="stable")[..., :count]


def _in_best_groups(scores: Array, gate: _Gate) -> Array:
    grouped = scores.reshape(len(scores), gate.groups, -1)
    merits = grouped.max(-1) if gate.group_score == _BY_BEST else np.sort(grouped)[..., -2:].sum(-1)
    is_kept = np.zeros(merits.shape, BOOL)
    np.put_along_axis(is_kept, _best(merits, gate.kept_groups), True, -1)
    return np.where(is_kept[..., None], grouped, -np.inf).reshape(scores.shape)


def _top_k(chip: Chip, y: Array, experts: Array, normed: Array | None, x: Array, bias: Any, *, gate: _Gate) -> None:
    shares = _softmax(widen(x)) if gate.norm == _SOFTMAX else 1 / (1 + np.exp(-widen(x)))
    scores = shares if bias is None else shares + widen(bias)
    experts[...] = _best(_in_best_groups(scores, gate) if gate.kept_groups < gate.groups else scores, y.shape[-1])
    chosen = np.take_along_axis(shares, experts, -1)
    if gate.norm == _SIGMOID:
        chosen /= chosen.sum(-1, keepdims=True) + np.float32(gate.eps)
    chip.store(y, chosen * np.float32(gate.factor))
    if normed is not None:
        chip.store(normed, shares)


def _top_k_softmax_v2(
    chip: Chip, y: Array, experts: Array, shares: Array | None, x: Array, finished: Any, *, renorms: bool = False
) -> None:
    scores = widen(x) if renorms else _softmax(widen(x))
    best = _best(scores, y.shape[-1])
    chosen = np.take_along_axis(scores, best, -1)
    chip.store(y, _softmax(chosen) if renorms else chosen)
    experts[...] = best if finished is None else np.where(finished[..., None], x.shape[-1], best)
    if shares is not None:
        chip.store(shares, scores)


def _top_k_softmax(chip: Chip, y: Array, experts: Array, rows: Array, x: Array, finished: Array | None) -> None:
    _top_k_softmax_v2(chip, y, experts, None, x, finished)
    rows[...] = np.arange(rows.size).reshape(rows.shape[-1], -1).T.reshape(rows.shape)


def _work(y: TensorSpec, experts: TensorSpec, third: TensorSpec | None, x: TensorSpec, _: object) -> Work:
    tokens = x.size // x.shape[-1]
    return Work(
        "gating",
        x.nbytes,
        total_bytes(y, experts, third),
        x.dtype,
        vector_operations=_OPERATIONS * x.size * math.log2(2 + y.shape[-1]),
        elements=x.size,
        run_length=x.shape[-1],
        rows=tokens,
        tasks=tokens,
    )


_TOP_K = whole_kernel("MoeGatingTopK", _top_k, _work, engine=FROM_A2, fidelity=_SCORED)
_TOP_K_SOFTMAX = whole_kernel("MoeGatingTopKSoftmax", _top_k_softmax, _work, engine=FROM_310P, fidelity=_SCORED)
_TOP_K_SOFTMAX_V2 = whole_kernel("MoeGatingTopKSoftmaxV2", _top_k_softmax_v2, _work, engine=FROM_A2, fidelity=_SCORED)


def _chosen(x: TensorSpec, k: int) -> tuple[TensorSpec, TensorSpec]:
    shape = (*x.shape[:-1], max(k, 0))
    return TensorSpec(shape, x.dtype), TensorSpec(shape, I32)


def _check_groups(op: Op, experts: int, k: int, gate: _Gate) -> None:
    kept, groups = gate.kept_groups, gate.groups
    tiling_requires(op, experts <= _MOST_EXPERTS, f"x has {experts} experts; it may have {_MOST_EXPERTS} at most")
    tiling_requires(op, 0 < kept <= groups, f"kGroup is {kept}; it must be from 1 to groupCount, {groups}")
    tiling_requires(op, experts % groups == 0, f"groupCount is {groups}; it must divide the {experts} experts")
    size = experts // groups
    tiling_requires(op, 0 < k <= kept * size, f"k is {k}; it must be from 1 to the {kept * size} experts that are kept")
    tiling_requires(op, gate.group_score in (_BY_BEST, _BY_BEST_TWO), "groupSelectMode must be 0 or 1")
    tiling_requires(op, gate.group_score == _BY_BEST or size > 1, "groupSelectMode 1 needs two experts in a group")
    if op.has("regbase") or groups not in (1, experts, kept):
        padded = groups * -(-size // _SORTED_AT_ONCE) * _SORTED_AT_ONCE
        reason = f"with each group padded to {_SORTED_AT_ONCE}, there are {padded} experts; the most is {_MOST_EXPERTS}"
        tiling_requires(op, padded <= _MOST_EXPERTS, reason)


@operator(
    "aclnnMoeGatingTopK",
    f"{_FOLDER}/moe_gating_top_k/op_host/moe_gating_top_k_tiling.cpp",
    outputs=lambda infer, x, bias, k, *_: (*_chosen(x, k), TensorSpec(x.shape, F32)),
    sample=lambda dtype: (TensorSpec((4, 8), dtype), None, 2, 1, 1, 0, 0, _SOFTMAX, False, 1.0, 1e-20),
)
def _gating_top_k(
    op: Op,
    x: Operand,
    bias_optional: Operand | None,
    k: int,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    out_flag: bool,
    routed_scaling_factor: float,
    eps: float,
    y_out: Out,
    expert_idx_out: Out,
    out_out: Out,
) -> None:
    """The best k experts within the best groups, by softmax or sigmoid. The bias only helps to choose.

    Only after a sigmoid are the weights divided by their sum. Without outFlag, the last output stays unwritten.
    """
    check_alike(op, x, bias_optional, y_out)
    check_each(op, I32, expert_idx_out)
    check_each(op, F32, out_out)
    tiling_requires(op, x.ndim == 2, f"x is {list(x.shape)}; it must be a matrix")
    tiling_requires_shape(op, x.shape[1:], bias_optional)
    gate = _Gate(k_group, group_count, group_select_mode, norm_type, routed_scaling_factor, eps)
    _check_groups(op, x.shape[1], k, gate)
    tiling_requires(op, norm_type in (_SOFTMAX, _SIGMOID), f"normType is {norm_type}; it must be 0 or 1")
    tiling_requires(op, renorm == 0, f"renorm is {renorm}; it must be 0")
    tiling_requires_shape(op, (x.shape[0], k), y_out, expert_idx_out)
    tiling_requires_shape(op, x.shape, out_out if out_flag else None)
    settings = k, k_group, group_count, group_select_mode, renorm, norm_type, out_flag, routed_scaling_factor, eps
    outs = y_out, expert_idx_out, written_if(out_flag, out_out)
    launch_whole(op, _TOP_K, [x, bias_optional], settings, outs, gate=gate)


def _check_softmax(op: Op, x: Operand, finished: Operand | None, k: int, y: Operand, *indices: Operand) -> None:
    check_alike(op, x, y)
    check_each(op, BOOL, finished)
    check_each(op, I32, *indices)
    tiling_requires(op, x.ndim in (2, 3), f"x is {list(x.shape)}; it must have 2 or 3 axes")
    tiling_requires_shape(op, x.shape[:-1], finished)
    most = min(x.shape[-1], _MOST_CHOSEN)
    tiling_requires(op, 0 < k <= most, f"k is {k}; it must be from 1 to {most}")
    tiling_requires_shape(op, (*x.shape[:-1], k), y, *indices)


@operator(
    "aclnnMoeGatingTopKSoftmax",
    f"{_FOLDER}/moe_gating_top_k_softmax/op_host/moe_gating_top_k_softmax_tiling_base.cpp",
    outputs=lambda infer, x, finished, k: (*_chosen(x, k), _chosen(x, k)[1]),
    sample=lambda dtype: (TensorSpec((4, 8), dtype), None, 2),
)
def _gating_top_k_softmax(
    op: Op, x: Operand, finished_optional: Operand | None, k: int, y_out: Out, expert_idx_out: Out, row_idx_out: Out
) -> None:
    """The best k of a softmax. A finished row gets the number of experts in place of each expert.

    The open source is for Atlas A2. Later releases run on DAV_2002 and DAV_3510 too, where we apply the same limits.
    """
    outs = y_out, expert_idx_out, row_idx_out
    _check_softmax(op, x, finished_optional, k, *outs)
    tiling_requires(op, x.size, "x is empty")
    launch_whole(op, _TOP_K_SOFTMAX, [x, finished_optional], [k], outs)


@operator(
    "aclnnMoeGatingTopKSoftmaxV2",
    f"{_FOLDER}/moe_gating_top_k_softmax_v2/op_host/moe_gating_top_k_softmax_v2_tiling_base.cpp",
    outputs=lambda infer, x, finished, k, renorm, flag: (
        *_chosen(x, k),
        TensorSpec(x.shape if flag and not renorm else (0,), F32),
    ),
    sample=lambda dtype: (TensorSpec((4, 8), dtype), None, 2, 0, True),
)
def _gating_top_k_softmax_v2(
    op: Op,
    x: Operand,
    finished_optional: Operand | None,
    k: int,
    renorm: int,
    output_softmax_result_flag: bool,
    y_out: Out,
    expert_idx_out: Out,
    softmax_result_out_optional: Out | None,
) -> None:
    """As aclnnMoeGatingTopKSoftmax. With renorm 1, the softmax is over the best k alone."""
    _check_softmax(op, x, finished_optional, k, y_out, expert_idx_out)
    tiling_requires(op, renorm in (0, 1), f"renorm is {renorm}; it must be 0 or 1")
    shares, is_wanted = softmax_result_out_optional, output_softmax_result_flag and not renorm
    check_each(op, F32, shares)
    if is_wanted:
        tiling_requires(op, shares is not None, "the softmax is asked for, but its output is null")
        tiling_requires_shape(op, x.shape, shares)
    outs = y_out, expert_idx_out, written_if(is_wanted, shares)
    settings = k, renorm, output_softmax_result_flag
    launch_whole(op, _TOP_K_SOFTMAX_V2, [x, finished_optional], settings, outs, renorms=bool(renorm))
