"""Filters logits and picks a token, in one kernel."""

from typing import Any

import numpy as np

from ascend_ops.caches.scatter import from_a2
from ascend_ops.declaring import operator
from ascend_ops.fused.common import launch, tiling_requires, tiling_requires_shape
from ascend_ops.nn.common import present
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I32,
    I64,
    Array,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    PublicCall,
    TensorSpec,
    along,
    stand_in,
    widen,
)

_LARGEST_K = 1024
_LARGEST_VOCABULARY = 1 << 20


def _kept_weights(ranked: Array, k: Array, p: Array, least: Array | None, are_logits: bool) -> tuple[Array, Array]:
    """Which of the descending values stay, and their weights."""
    ranks = np.arange(ranked.shape[1])
    kept, weights = ranks < k[:, None], ranked
    if are_logits:
        weights = np.exp(ranked - ranked[:, :1]) * kept
        weights /= weights.sum(1, keepdims=True)
    before = np.cumsum(weights, 1, dtype=np.float64) - weights
    kept &= (p >= 1) | ((before <= p) & (p > 0))
    if least is not None:
        kept &= (weights >= weights[:, :1] * least) & (least < 1)
    kept[:, 0] = True
    return kept, weights * kept


def _sample(chip: Chip, *tensors: Any, eps: float, most: int, are_logits: bool, given: tuple[bool, ...]) -> None:
    *outputs, logits, k, p, noise, least = tensors
    chosen, filtered, order_out, weights_out = (outputs.pop(0) if is_given else None for is_given in given)
    values, size = widen(logits), logits.shape[1]
    order = np.argsort(-values, 1, kind="stable")
    has_k, p, least = (
        (k > 0) & (k <= min(size, most)),
        widen(p)[:, None],
        least if least is None else widen(least)[:, None],
    )
    kept, weights = _kept_weights(np.take_along_axis(values, order, 1), np.where(has_k, k, size), p, least, are_logits)
    if filtered is not None:
        np.put_along_axis(stays := np.empty_like(kept), order, kept, 1)
        filtered[...] = np.where(stays, values, -np.inf if are_logits else 0)
    if order_out is not None and weights_out is not None:
        order_out[...], weights_out[...] = order * kept, weights
    if chosen is not None:
        if noise is not None:  # it goes by rank, unless nothing has sorted the row
            is_sorted = has_k[:, None] | (p < 1) | (least is not None and least > 0)
            weights = weights / (np.abs(np.where(is_sorted, noise, np.take_along_axis(noise, order, 1))) + eps)
        chosen[...] = order[np.arange(len(order)), weights.argmax(1)].reshape(chosen.shape)


def _outputs(_: object, logits: TensorSpec, *__: object) -> tuple[TensorSpec, ...]:
    return TensorSpec(logits.shape[:1], I64), *(TensorSpec(logits.shape, dtype) for dtype in (F32, I64, F32))


def _public(*tensors: Any, eps: float, most: int, are_logits: bool, given: tuple[bool, ...]) -> list[PublicCall]:
    outputs, inputs = list(tensors[:-5]), tensors[-5:]
    outs = [outputs.pop(0) if is_given else spare for is_given, spare in zip(given, _outputs(0, *inputs), strict=True)]
    return [("aclnnTopKTopPSampleV2", *inputs, eps, given[1], 32, most, are_logits, given[2], *outs)]


_SAMPLE = Kernel(
    "TopKTopPSampleV2",
    engine=from_a2,
    compute=_sample,
    work=along("sort", -1),
    fidelity=stand_in("it follows the doc; ties, and a running sum within rounding of p, may go the other way"),
    hardware=_public,
)


def _call(dtype: DType) -> tuple[Any, ...]:
    limits = np.array([3, 8], I32), np.full(2, 0.9).astype(dtype)
    return TensorSpec((2, 8), dtype), *limits, None, None, 1e-8, True, 32, _LARGEST_K, True, False


@operator(
    "aclnnTopKTopPSampleV2",
    "ops-nn/index/top_k_top_p_sample_v2/op_host/top_k_top_p_sample_v2_def.cpp",
    outputs=_outputs,
    sample=_call,
)
def _top_k_top_p_sample(
    op: Op,
    logits: Operand,
    top_k: Operand,
    top_p: Operand,
    q: Operand | None,
    min_ps: Operand | None,
    eps: float,
    is_need_logits: bool,
    top_k_guess: int,
    ks_max: int,
    input_is_logits: bool,
    is_need_sample_result: bool,
    logits_select_idx: Out,
    logits_top_k_p_select: Out,
    logits_idx: Out,
    logits_sort_masked: Out,
) -> None:
    """Applies top-k, top-p and min-p, and picks the token with the largest probability over q. It follows the doc.

    A k above ksMax, which is at most 1024, removes nothing. With isNeedSampleResult it picks none, and gives the
    tokens by rank and their probabilities.
    """
    op.check_dtype(logits, {F16, BF16, F32})
    op.check_same_dtype(logits, *present(top_p, min_ps))
    outs = logits_select_idx, logits_top_k_p_select, logits_idx, logits_sort_masked
    for x, dtype in zip((top_k, q, *outs), (I32, F32, I64, F32, I64, F32), strict=True):
        if x is not None:
            op.check_dtype(x, {dtype})
    fits = logits.ndim == 2 and logits.size and logits.shape[1] <= _LARGEST_VOCABULARY
    tiling_requires(op, fits, f"logits is {list(logits.shape)}; it needs rows of 1 to {_LARGEST_VOCABULARY} values")
    tiling_requires(op, ks_max > 0, f"ksMax is {ks_max}; it must be positive")
    for x in present(top_k, top_p, min_ps, logits_select_idx):
        tiling_requires_shape(op, (logits.shape[0], *[1] * (x is logits_select_idx and x.ndim == 2)), x)
    given = not is_need_sample_result, is_need_logits, is_need_sample_result, is_need_sample_result
    written = [x for x, is_given in zip(outs, given, strict=True) if is_given]
    tiling_requires_shape(op, logits.shape, q, *(x for x in written if x is not logits_select_idx))
    settings = {"eps": eps, "most": min(ks_max, _LARGEST_K), "are_logits": input_is_logits, "given": given}
    launch(op, _SAMPLE, [logits, top_k, top_p, q, min_ps], written, **settings)
