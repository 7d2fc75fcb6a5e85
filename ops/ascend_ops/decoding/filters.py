"""Removes the unlikely tokens from logits."""

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.fused.common import FROM_A2
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.nn.common import present
from ascend_ops.outputs import like_input
from ascend_ops.reduce.sort_kernels import SORT
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I32,
    Array,
    Chip,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    along,
    stand_in,
    widen,
)


def _filter(chip: Chip, out: Array, ascending: Array, order: Array, p: Array | None, k: Array | None, _: Array) -> None:
    values, size = np.array(widen(ascending)), ascending.shape[1]
    if k is not None:
        is_used = (k > 0) & (k < size)
        least = np.take_along_axis(values, np.where(is_used, size - k, 0)[:, None], 1)
        values[values < least] = -np.inf
    if p is not None:
        weights = np.exp(values - values[:, -1:])
        below = np.cumsum(weights, 1, dtype=np.float64) / weights.sum(1, keepdims=True, dtype=np.float64)
        values[:, :-1][below[:, :-1] <= 1 - widen(p)[:, None]] = -np.inf
    np.put_along_axis(out, order, values.astype(out.dtype), 1)


_FILTER = Kernel(
    "ApplyTopKTopPWithSorted",
    engine=FROM_A2,
    compute=_filter,
    work=along("softmax", -1),
    fidelity=stand_in("a token whose running sum is within rounding of 1 - p may fall on the other side on the chip"),
    hardware=lambda out, _, __, p, k, logits: [("aclnnApplyTopKTopP", logits, p, k, out)],
)


@operator(
    "aclnnApplyTopKTopP",
    "ops-nn/index/apply_top_k_top_p_with_sorted/op_api/aclnn_apply_top_k_top_p.cpp",
    outputs=like_input(),
    sample=lambda dtype: (TensorSpec((2, 8), dtype), np.full(2, 0.9).astype(dtype), np.array([3, 8], I32)),
)
def _top_k_top_p(op: Op, logits: Operand, p: Operand | None, k: Operand | None, out: Out) -> None:
    """Sets to -inf the logits below each row's k-th largest, and then the least likely ones that add up to 1 - p.

    The largest always stays. A k outside 1 to the row's length removes nothing.
    """
    op.check_dtype(logits, {F32, F16, BF16})
    op.check_same_dtype(logits, out, *present(p))
    if k is not None:
        op.check_dtype(k, {I32})
    op.check_rank(logits, least=2, most=2)
    op.check_same_shape(logits, out)
    for x in present(p, k):
        op.check_shape(x, logits.shape[:1])
    for x in present(logits, p, k, out):
        op.require(x.format == "ND", f"{x.name} has the format {x.format}; it must be ND")
    if logits.is_empty:
        return
    result, *limits = (x and contiguous(op, x) for x in (logits, p, k))
    assert result is not None
    if logits.shape[1] > 1:
        ordered = op.run_many(SORT, result, axis=1, descending=False, dtype=I32)
        result = op.run(_FILTER, *ordered, *limits, result)
    view_copy(op, result, out)
