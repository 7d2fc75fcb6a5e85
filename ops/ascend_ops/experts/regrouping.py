"""The first aclnnMoeInitRouting, the ends of the experts' rows, and sorting tokens that came from several ranks."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, launch_whole, moving_rows, total_bytes, whole_kernel, written_if
from ascend_ops.fused.common import FROM_A2, check_alike, has_shape, like, tiling_requires, tiling_requires_shape
from ascend_ops.quantization.codes import FLOAT4, FLOAT8
from ascend_ops.quantization.launching import BYTE_FLOATS
from ascend_sim.authoring import (
    BF16,
    EXACT,
    F8_E8M0,
    F16,
    F32,
    I8,
    I32,
    I64,
    U8,
    Array,
    Chip,
    Op,
    Operand,
    Out,
    TensorSpec,
    Work,
    dtype_table,
    on_cores,
)

_FOLDER = "ops-transformer/moe"
_MOST_EXPERTS, _SORT_LIMIT, _LONGEST_TOKEN = 2048, 2**24, 16384
_NARROW = *BYTE_FLOATS, *FLOAT4


def _first_sort(chip: Chip, out: Array, places: Array, experts: Array, x: Array, rows: Array, choices: Array) -> None:
    chip.check_indices("rowIdx", rows, 0, rows.size)
    order = np.argsort(choices, axis=None, kind="stable")
    sources = rows.ravel()[order]
    experts[...], places[sources] = choices.ravel()[order], np.arange(order.size)
    out[...] = x[sources[: len(out)] % len(x)]


def _ends(_: Chip, out: Array, experts: Array) -> None:
    out[...] = np.searchsorted(experts, np.arange(len(out)), "right")


def _by_expert(
    chip: Chip,
    out: Array,
    out_scales: Array | None,
    index: Array,
    totals: Array,
    tokens: Array,
    counts: Array,
    scales: Array,
    *,
    scatters: bool,
) -> None:
    chip.check_indices("expertTokenNumPerRank", counts, 0, len(tokens) + 1)
    chip.check_indices("the sum of expertTokenNumPerRank", np.array([counts.sum()]), 0, len(tokens) + 1)
    order = np.argsort(np.repeat(np.arange(counts.size) % counts.shape[1], counts.ravel()), kind="stable")
    out[: len(order)], index[: len(order)] = tokens[order], np.argsort(order) if scatters else order
    totals[...] = counts.sum(0)
    if out_scales is not None:
        out_scales[: len(order)] = scales[order]


_FIRST = whole_kernel(
    "MoeInitRouting",
    _first_sort,
    lambda out, places, experts, *_: moving_rows(out, total_bytes(out, places, experts)),
    engine=FROM_A2,
    fidelity=EXACT,
    copies=[0],
    writes_part_of=[1],
)
_ENDS = whole_kernel(
    "MoeComputeExpertTokens",
    _ends,
    lambda out, experts: Work("compaction", experts.nbytes, out.nbytes, I32),
    engine=on_cores(dtype_table(a2_kernels=[I32]), otherwise=None),
    fidelity=EXACT,
)
_BY_EXPERT = whole_kernel(
    "MoeReRouting",
    _by_expert,
    lambda out, scales, index, *_: moving_rows(out, total_bytes(out, scales, index), kind="regrouping"),
    engine=on_cores(dtype_table(a2_kernels=[F16, BF16, I8], regbase=[*FLOAT8, U8]), otherwise=None),
    fidelity=EXACT,
    copies=[0, 2],
    writes_part_of=range(3),
)


def _first_outputs(_: object, x: TensorSpec, rows: TensorSpec, __: object, active: int) -> tuple[TensorSpec, ...]:
    count = min(rows.size, max(active, 0) * sum(rows.shape[-1:]))
    return TensorSpec((count, *x.shape[-1:]), x.dtype), TensorSpec((rows.size,), I32), TensorSpec((rows.size,), I32)


@operator(
    "aclnnMoeInitRouting",
    f"{_FOLDER}/moe_init_routing/op_host/moe_init_routing_tiling.cpp",
    outputs=_first_outputs,
    sample=lambda dtype: (TensorSpec((2, 8), dtype), np.array([[0, 2], [1, 3]], I32), TensorSpec((2, 2), I32), 2),
)
def _init_routing(
    op: Op,
    x: Operand,
    row_idx: Operand,
    expert_idx: Operand,
    active_num: int,
    expanded_x_out: Out,
    expanded_row_idx_out: Out,
    expanded_expert_idx_out: Out,
) -> None:
    """Sorts each token's copies by expert. rowIdx numbers the choices down the columns; activeNum counts tokens."""
    inputs, outs = (x, row_idx, expert_idx), (expanded_x_out, expanded_row_idx_out, expanded_expert_idx_out)
    check_alike(op, x, expanded_x_out)
    check_each(op, I32, *inputs[1:], *outs[1:])
    tiling_requires(op, x.ndim == row_idx.ndim == 2, "x and rowIdx must be matrices")
    tiling_requires_shape(op, (x.shape[0], row_idx.shape[1]), row_idx, expert_idx)
    tiling_requires(op, active_num >= 0, f"activeNum is {active_num}; it must not be negative")
    for out, wanted in zip(outs, _first_outputs(None, *inputs, active_num), strict=True):
        tiling_requires_shape(op, wanted.shape, out)
    launch_whole(op, _FIRST, inputs, [active_num], outs)


@operator(
    "aclnnMoeComputeExpertTokens",
    f"{_FOLDER}/moe_compute_expert_tokens/op_host/moe_compute_expert_tokens_def.cpp",
    outputs=lambda infer, experts, count: TensorSpec((max(count, 0),), experts.dtype),
    sample=lambda dtype: (TensorSpec((8,), dtype), 4),
)
def _compute_expert_tokens(op: Op, sorted_experts: Operand, num_experts: int, out: Out) -> None:
    """Where each expert's rows end, among rows that are sorted by expert. It follows the definition and the doc."""
    check_each(op, I32, sorted_experts, out)
    if not (0 < num_experts <= _MOST_EXPERTS and sorted_experts.size < _SORT_LIMIT):
        op.not_modelled(f"numExperts outside 1 to {_MOST_EXPERTS}, or {_SORT_LIMIT} rows or more")
    elif has_shape(op, (sorted_experts.size,), sorted_experts) and has_shape(op, (num_experts,), out):
        launch_whole(op, _ENDS, [sorted_experts], [num_experts], [out])


@operator(
    "aclnnMoeReRouting",
    f"{_FOLDER}/moe_re_routing/op_host/moe_re_routing_membase_tiling.cpp",
    outputs=lambda infer, tokens, counts, scales, *_: (
        like(tokens),
        TensorSpec(tokens.shape[:1], F32) if scales is None else like(scales),
        TensorSpec(tokens.shape[:1], I32),
        TensorSpec(counts.shape[1:2], counts.dtype),
    ),
    sample=lambda dtype: (TensorSpec((4, 8), dtype), np.ones((2, 2), I32), None, 1, 0),
)
def _re_routing(
    op: Op,
    tokens: Operand,
    expert_token_num_per_rank: Operand,
    per_token_scales_optional: Operand | None,
    expert_token_num_type: int,
    idx_type: int,
    permute_tokens_out: Out,
    permute_per_token_scales_out: Out,
    permute_token_idx_out: Out,
    expert_token_num_out: Out,
) -> None:
    """Tokens in the order of rank and then expert go into that of expert and then rank."""
    counts, scales, out_scales = expert_token_num_per_rank, per_token_scales_optional, permute_per_token_scales_out
    op.check_dtype(tokens, dtype_table(F16, BF16, I8, regbase=_NARROW))
    op.check_dtype(counts, {I32, I64})
    op.check_dtype(out_scales, dtype_table(F32, regbase=[F8_E8M0]))
    check_each(op, tokens.dtype, permute_tokens_out)
    check_each(op, counts.dtype, expert_token_num_out)
    check_each(op, out_scales.dtype, scales)
    check_each(op, I32, permute_token_idx_out)
    tiling_requires(op, tokens.ndim == counts.ndim == 2, "tokens and expertTokenNumPerRank must be matrices")
    tiling_requires(op, expert_token_num_type == 1, f"expertTokenNumType is {expert_token_num_type}; it must be 1")
    tiling_requires(op, idx_type in (0, op.has("regbase")), f"idxType is {idx_type}, which this SoC does not take")
    is_short = tokens.shape[1] <= _LONGEST_TOKEN or op.has("regbase")
    tiling_requires(op, is_short, f"tokens is {list(tokens.shape)}; a token may have {_LONGEST_TOKEN} elements at most")
    scaled = tokens.shape[:1] + (scales.shape[1:] if scales is not None and op.has("regbase") else ())
    shapes: list[Any] = [
        (tokens.shape, permute_tokens_out),
        (scaled, scales, out_scales),
        (tokens.shape[:1], permute_token_idx_out),
        (counts.shape[1:], expert_token_num_out),
    ]
    if all(has_shape(op, *row) for row in shapes):
        outs = permute_tokens_out, written_if(scales is not None, out_scales), permute_token_idx_out
        inputs, settings = (tokens, counts, scales), (expert_token_num_type, idx_type)
        launch_whole(op, _BY_EXPERT, inputs, settings, [*outs, expert_token_num_out], scatters=bool(idx_type))
