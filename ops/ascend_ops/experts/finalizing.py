"""Summing the experts' results for each token."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, launch_whole, moving_rows, whole_kernel
from ascend_ops.fused.common import FROM_A2, check_alike, tiling_requires, tiling_requires_shape
from ascend_ops.nn.common import CORE_FLOATS
from ascend_sim.authoring import BF16, F32, I32, Array, Chip, Op, Operand, Out, TensorSpec, widen, within_ulp

#: The bits of dropPadMode.
_PADDED, _BY_TOKEN = 1, 2
_DROPPED = -1


def _finalize(chip: Chip, out: Array, rows: Array, places: Array, *optional: Any, mode: int) -> None:
    first, second, bias, scales, experts = optional
    rows = rows.reshape(-1, out.shape[1])
    chip.check_indices("expandedRowIdx", places, _DROPPED, len(rows))
    if bias is not None:
        chip.check_indices("expertIdx", experts, 0, len(bias))
    total = sum((widen(x) for x in (first, second) if x is not None), np.zeros(out.shape, F32))
    for choice, column in enumerate(
        places.reshape(len(out), -1).T if mode & _BY_TOKEN else places.reshape(-1, len(out))
    ):
        term = np.zeros(out.shape, F32)
        term[column != _DROPPED] = widen(rows[column[column != _DROPPED]])
        term += 0 if bias is None else widen(bias[experts[:, choice]])
        total += term if scales is None else term * widen(scales[:, choice, None])
    chip.store(out, total)


_FINALIZE = whole_kernel(
    "MoeFinalizeRoutingV2",
    _finalize,
    lambda out, rows, places, *_: moving_rows(
        TensorSpec((places.size, out.shape[1]), rows.dtype), out.nbytes, operations=2
    ),
    engine=FROM_A2,
    fidelity=within_ulp(
        4, "a chosen tolerance: we sum in float32, and Atlas A2 sums float16 in float16", of_magnitudes=True
    ),
)


def _result(_: object, rows: TensorSpec, places: TensorSpec, *optional: Any) -> TensorSpec:
    scales = optional[3]
    return TensorSpec((*(places if scales is None else scales).shape[:1], *rows.shape[-1:]), rows.dtype)


@operator(
    "aclnnMoeFinalizeRoutingV2",
    "ops-transformer/moe/moe_finalize_routing_v2",
    outputs=_result,
    sample=lambda dtype: (TensorSpec((4, 8), dtype), np.array([2, 0, 3, 1], I32), *[None] * 5, 0),
)
def _finalize_routing_v2(
    op: Op,
    expanded_x: Operand,
    expanded_row_idx: Operand,
    x1_optional: Operand | None,
    x2_optional: Operand | None,
    bias_optional: Operand | None,
    scales_optional: Operand | None,
    expert_idx_optional: Operand | None,
    drop_pad_mode: int,
    out: Out,
) -> None:
    """x1 + x2 + the sum over a token's experts of scale * (row + bias). The row -1 counts as zeros.

    With dropPadMode 0 or 1, the index lists all first choices first. With 2 or 3, it goes token by token.
    """
    rows, places, bias, scales, experts = (
        expanded_x,
        expanded_row_idx,
        bias_optional,
        scales_optional,
        expert_idx_optional,
    )
    check_alike(op, rows, x1_optional, x2_optional, bias, out)
    check_each(op, I32, places, experts)
    if scales is not None:
        op.check_dtype(
            scales, CORE_FLOATS if op.has("regbase") else {rows.dtype, F32 if rows.dtype == BF16 else rows.dtype}
        )
        tiling_requires(op, scales.ndim == 2 and scales.shape[1], "scales must be a matrix with at least one column")
    tiling_requires(op, 0 <= drop_pad_mode <= _PADDED | _BY_TOKEN, f"dropPadMode is {drop_pad_mode}; it must be 0 to 3")
    is_padded = drop_pad_mode & _PADDED
    tiling_requires(op, rows.ndim == 2 + is_padded, f"with this dropPadMode, expandedX must have {2 + is_padded} axes")
    tokens, k = (places.size, 1) if scales is None else scales.shape
    tiling_requires_shape(op, (tokens * k,), places)
    tiling_requires_shape(op, (tokens, rows.shape[-1]), x1_optional, x2_optional, out)
    tiling_requires_shape(op, (tokens, k), experts)
    tiling_requires(op, x2_optional is None or x1_optional is not None, "x2 is given without x1")
    if not (is_padded or op.has("regbase")):
        tiling_requires_shape(op, (tokens * k, rows.shape[1]), rows)
    if bias is not None:
        tiling_requires(op, experts is not None, "bias is given without expertIdx")
        tiling_requires_shape(op, (*(rows if is_padded else bias).shape[:1], rows.shape[-1]), bias)
        tiling_requires(op, bias.shape[0] >= k, f"bias has {bias.shape[0]} experts, and each token chooses {k}")
    inputs = rows, places, x1_optional, x2_optional, bias, scales, experts
    launch_whole(op, _FINALIZE, inputs, [drop_pad_mode], [out], mode=drop_pad_mode)
