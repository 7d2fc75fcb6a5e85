"""aclnnMoeInitRouting in its later versions, which sort each token's copies by expert."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.quantizing import DYNAMIC, MICRO_MODES, STATIC, UNQUANTIZED
from ascend_ops.experts.sorting_kernel import ExpertSort, sorting_kernel
from ascend_ops.experts.whole import Spare, check_each, launch_whole, written_if
from ascend_ops.fused.common import FROM_310P, FROM_A2, check_alike, tiling_requires, tiling_requires_shape
from ascend_ops.grouped.call import ENDS, PAIRS, SIZES
from ascend_ops.quantization.codes import FLOAT8
from ascend_ops.quantization.scaling import paired_shape
from ascend_sim.authoring import (
    BF16,
    F4_E2M1,
    F8_E8M0,
    F16,
    F32,
    HIF8,
    I8,
    I32,
    I64,
    U8,
    Array,
    Checks,
    DType,
    Inference,
    NotModelledError,
    Op,
    Operand,
    Out,
    Shape,
    TensorSpec,
    dtype_table,
    on_cores,
)

_FOLDER = "ops-transformer/moe"
_MOST_EXPERTS, _MOST_PAIRED_EXPERTS, _OLD_COLUMNS = 10240, 5120, 32
_MICRO = *FLOAT8, F4_E2M1
_TOKENS = dtype_table(F32, F16, BF16, I8, regbase=[*_MICRO, HIF8])
#: The 950's further values of quantMode.
_UNMODELLED_MODES = {*range(4, 9), *range(11, 16)}


def _limits(checks: Checks, *_: object, form: ExpertSort, whole: Any, **__: object) -> None:
    active, capacity, experts, pads, counting, _counts, _mode, _range, index_type = whole.settings
    checks.require(active >= -1, f"activeNum is {active}; it must be -1 or more")
    checks.require(pads in (0, 1), f"dropPadMode is {pads}; it must be 0 or 1")
    checks.require(index_type in (0, 1), f"rowIdxType is {index_type}; it must be 0 or 1")
    checks.require(counting in (ENDS, SIZES, PAIRS), f"expertTokensNumType is {counting}; it must be 0, 1 or 2")
    most = _MOST_PAIRED_EXPERTS if counting == PAIRS else _MOST_EXPERTS
    checks.require(0 < experts <= most, f"expertNum is {experts}; it must be from 1 to {most}")
    first, last = form.experts.start, form.experts.stop
    checks.require(0 <= first < last <= experts, f"the active experts are {first} to {last}, of {experts}")
    if pads:
        checks.require(form.experts == range(experts), "with dropPadMode 1, all experts must be active")
        checks.require(index_type == 0, "with dropPadMode 1, rowIdxType must be 0")
        checks.require(capacity > 0, f"expertCapacity is {capacity}; with dropPadMode 1 it must be positive")


_V2 = sorting_kernel("MoeInitRoutingV2", FROM_310P, 4)[False]
_QUANT_V2 = sorting_kernel("MoeInitRoutingQuantV2", FROM_A2, 5)[True]
_V3 = sorting_kernel(
    "MoeInitRoutingV3",
    on_cores(dtype_table(a2_kernels=[F32, F16, BF16, I8], regbase=[*FLOAT8, U8]), otherwise=None),
    4,
    tiling=_limits,
)


def _rows(choices: TensorSpec, active: int, capacity: int, experts: int, pads: int) -> Shape:
    if pads == 1:
        return max(experts, 0), max(capacity, 0)
    return (min(active, choices.size) if active > 0 else choices.size,)


def _sorted(x: TensorSpec, choices: TensorSpec, dtype: DType, *settings: int) -> tuple[TensorSpec, TensorSpec]:
    return TensorSpec((*_rows(choices, *settings[:4]), *x.shape[-1:]), dtype), TensorSpec((choices.size,), I32)


def _tokens(dtype: DType) -> tuple[TensorSpec, Array]:
    return TensorSpec((4, _OLD_COLUMNS), dtype), np.resize(np.arange(4, dtype=I32), (4, 2))


def _check_v2(
    op: Op, x: Operand, choices: Operand, settings: Sequence[Any], out: Operand, places: Operand, *counts: Any
) -> tuple[ExpertSort, list[Operand | Spare]]:
    active, capacity, experts, pads, counting, counts_all = settings
    check_each(op, I32, places, *counts)
    tiling_requires(
        op,
        x.ndim == 2 and choices.ndim in (2, 2 - op.has("regbase")) and x.shape[0] == choices.shape[0],
        f"x is {list(x.shape)} and expertIdx is {list(choices.shape)}; both must be matrices with a row for each token",
    )
    tiling_requires(op, min(capacity, experts) >= 0, "neither expertCapacity nor expertNum may be negative")
    tiling_requires(op, active >= 0 or op.has("regbase"), f"activeNum is {active}; it must not be negative")
    tiling_requires(op, pads in (0, 1), f"dropPadMode is {pads}; it must be 0 or 1")
    tiling_requires(op, counting in (0, 1, 2), f"expertTokensCountOrCumsumFlag is {counting}; it must be 0, 1 or 2")
    tiling_requires(op, experts or not (pads or counting), "expertNum is 0; counting and padding need it")
    if pads:
        tiling_requires(op, 0 < capacity <= x.shape[0], f"expertCapacity is {capacity}; it must be 1 to {x.shape[0]}")
    tiling_requires_shape(op, (*_rows(choices, *settings[:4]), x.shape[1]), out)
    tiling_requires_shape(op, (choices.size,), places)
    outs: list[Operand | Spare] = [out, places]
    for is_wanted, tensor in zip((counting and not pads, counts_all and pads), counts, strict=True):
        tiling_requires(op, tensor is not None or not is_wanted, "the counts are asked for, but their output is null")
        tiling_requires_shape(op, (experts,), tensor if is_wanted else None)
        outs.append(written_if(is_wanted, tensor))
    form = ExpertSort(range(experts), capacity=capacity * pads, counting=ENDS if counting == 1 and not pads else SIZES)
    return form, outs


def _counts(experts: int) -> list[TensorSpec]:
    return [TensorSpec((max(experts, 0),), I32)] * 2


@operator(
    "aclnnMoeInitRoutingV2",
    f"{_FOLDER}/moe_init_routing_v2",
    outputs=lambda infer, x, choices, *rest: (*_sorted(x, choices, x.dtype, *rest), *_counts(rest[2])),
    sample=lambda dtype: (*_tokens(dtype), 0, 0, 4, 0, 1, False),
)
def _init_routing_v2(
    op: Op,
    x: Operand,
    expert_idx: Operand,
    active_num_optional: int,
    expert_capacity_optional: int,
    expert_num_optional: int,
    drop_pad_mode_optional: int,
    expert_tokens_count_or_cumsum_flag_optional: int,
    expert_tokens_before_capacity_flag_optional: bool,
    expanded_x_out: Out,
    expanded_row_idx_out: Out,
    expert_tokens_count_or_cumsum_out_optional: Out | None,
    expert_tokens_before_capacity_out_optional: Out | None,
) -> None:
    """Sorts each token's copies by expert. dropPadMode 1 cuts or pads each expert's rows to its capacity.

    The index gives each choice its sorted row, or -1. Counts that are not asked for stay unwritten.
    """
    check_alike(op, x, expanded_x_out)
    op.check_dtype(expert_idx, dtype_table(I32, regbase=[I64]))
    settings = (
        active_num_optional,
        expert_capacity_optional,
        expert_num_optional,
        drop_pad_mode_optional,
        expert_tokens_count_or_cumsum_flag_optional,
        expert_tokens_before_capacity_flag_optional,
    )
    counts = expert_tokens_count_or_cumsum_out_optional, expert_tokens_before_capacity_out_optional
    form, outs = _check_v2(op, x, expert_idx, settings, expanded_x_out, expanded_row_idx_out, *counts)
    if not op.has("a2_kernels"):
        tiling_requires(op, not form.capacity, "dropPadMode is 1; on this SoC it must be 0")
        reason = f"x is {list(x.shape)}; on this SoC its rows must be a multiple of {_OLD_COLUMNS}"
        tiling_requires(op, x.shape[1] % _OLD_COLUMNS == 0, reason)
    launch_whole(op, _V2, [x, expert_idx], settings, outs, form=form, has_scales=False)


def _scale_shapes(x: Operand, form: ExpertSort) -> list[Shape]:
    if form.quantization == UNQUANTIZED:
        return [paired_shape(x.shape, 1) if x.dtype in _MICRO else x.shape[:1]]
    return [(1,)] if form.quantization == STATIC else [(len(form.experts), x.shape[1]), (1, x.shape[1])]


def _scale_fault(x: Operand, scale: Operand | None, offset: Operand | None, form: ExpertSort) -> str:
    if form.quantization == STATIC and (scale is None or offset is None or offset.shape != (1,)):
        return "static quantisation needs one scale and one offset"
    if scale is not None and scale.shape not in (shapes := _scale_shapes(x, form)):
        return f"{scale.name} is {list(scale.shape)}; it must be {' or '.join(str(list(shape)) for shape in shapes)}"
    return ""


def _row_scales(choices: TensorSpec, *settings: int) -> TensorSpec:
    return TensorSpec((math.prod(_rows(choices, *settings[:4])),), F32)


@operator(
    "aclnnMoeInitRoutingQuantV2",
    f"{_FOLDER}/moe_init_routing_quant_v2/op_host/moe_init_routing_quant_v2_tiling.cpp",
    outputs=lambda infer, x, choices, scale, offset, *rest: (
        *_sorted(x, choices, I8, *rest),
        *_counts(rest[2]),
        _row_scales(choices, *rest),
    ),
    sample=lambda dtype: (*_tokens(dtype), None, None, 0, 0, 4, 0, 1, False, DYNAMIC),
)
def _init_routing_quant_v2(
    op: Op,
    x: Operand,
    expert_idx: Operand,
    scale_optional: Operand | None,
    offset_optional: Operand | None,
    active_num: int,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_count_or_cumsum_flag: int,
    expert_tokens_before_capacity_flag: bool,
    quant_mode: int,
    expanded_x_out: Out,
    expanded_row_idx_out: Out,
    expert_tokens_count_or_cumsum_out_optional: Out | None,
    expert_tokens_before_capacity_out_optional: Out | None,
    dynamic_quant_scale_out_optional: Out | None,
) -> None:
    """As aclnnMoeInitRoutingV2, to int8: with one scale and offset (quantMode 0), or with a scale for each row (1)."""
    scales = dynamic_quant_scale_out_optional
    check_alike(op, x)
    check_each(op, I32, expert_idx)
    check_each(op, F32, scale_optional, offset_optional, scales)
    check_each(op, I8, expanded_x_out)
    flags = expert_tokens_count_or_cumsum_flag, expert_tokens_before_capacity_flag
    settings = active_num, expert_capacity, expert_num, drop_pad_mode, *flags
    counts = expert_tokens_count_or_cumsum_out_optional, expert_tokens_before_capacity_out_optional
    tiling_requires(op, expert_idx.ndim == 2 and active_num >= 0, "expertIdx must be a matrix, and activeNum from 0")
    form, outs = _check_v2(op, x, expert_idx, settings, expanded_x_out, expanded_row_idx_out, *counts)
    tiling_requires(op, quant_mode in (STATIC, DYNAMIC), f"quantMode is {quant_mode}; it must be 0 or 1")
    form = form._replace(quantization=quant_mode)
    tiling_requires(op, not (fault := _scale_fault(x, scale_optional, offset_optional, form)), fault)
    if quant_mode == DYNAMIC:
        tiling_requires(op, scales is not None, "quantMode is 1, but the output for the scales is null")
        tiling_requires_shape(op, _row_scales(expert_idx, *settings).shape, scales)
    inputs = x, expert_idx, scale_optional, offset_optional
    outs.append(written_if(quant_mode == DYNAMIC, scales))
    launch_whole(op, _QUANT_V2, inputs, [*settings, quant_mode], outs, form=form, has_scales=True)


def _active(experts: int, bounds: Sequence[int] | None) -> range:
    return range(*bounds[:2]) if bounds else range(experts)


def _v3_outputs(
    infer: Inference | None, x: TensorSpec, choices: TensorSpec, scale: Any, offset: Any, *settings: Any
) -> tuple[TensorSpec, ...]:
    _, _, experts, _, counting, _, mode, bounds, _ = settings
    counts = (max(experts, 0), 2) if counting == PAIRS else (len(_active(experts, bounds)),)
    scales = _row_scales(choices, *settings)
    if mode == UNQUANTIZED and scale is not None:
        scales = TensorSpec((*scales.shape, *scale.shape[1:]), scale.dtype)
    dtype = x.dtype if mode == UNQUANTIZED else I8
    if mode in MICRO_MODES:
        dtype, (rows, pairs, two) = MICRO_MODES[mode].dtype, paired_shape((scales.size, sum(x.shape[-1:])), 1)
        scales = TensorSpec((rows, pairs * two) if dtype in FLOAT8 else (rows, pairs, two), F8_E8M0)
    return *_sorted(x, choices, dtype, *settings), TensorSpec(counts, I64), scales


@operator(
    "aclnnMoeInitRoutingV3",
    f"{_FOLDER}/moe_init_routing_v3",
    outputs=_v3_outputs,
    sample=lambda dtype: (*_tokens(dtype), None, None, -1, -1, 4, 0, SIZES, True, UNQUANTIZED, [0, 4], 0),
)
def _init_routing_v3(
    op: Op,
    x: Operand,
    expert_idx: Operand,
    scale_optional: Operand | None,
    offset_optional: Operand | None,
    active_num: int,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_type: int,
    expert_tokens_num_flag: bool,
    quant_mode: int,
    active_expert_range_optional: Sequence[int] | None,
    row_idx_type: int,
    expanded_x_out: Out,
    expanded_row_idx_out: Out,
    expert_tokens_count_or_cumsum_out: Out,
    expanded_scale_out: Out,
) -> None:
    """As aclnnMoeInitRoutingV2 and its quantising form, for a range of the experts. Other choices get the row -1.

    The rows and scales after the last active expert's stay unwritten. The open source is of an older release, so
    padding, static quantisation, MX formats, summed counts and activeNum follow torch_npu's doc. DAV_3510's modes
    for hifloat8, int4 and blocks of 128 are not modelled.
    """
    bounds, mode, scale = active_expert_range_optional, quant_mode, scale_optional
    inputs = x, expert_idx, scale, offset_optional
    counts, scales = expert_tokens_count_or_cumsum_out, expanded_scale_out
    counting = expert_tokens_num_type, expert_tokens_num_flag
    settings = active_num, expert_capacity, expert_num, drop_pad_mode, *counting, mode, bounds, row_idx_type
    if op.has("regbase") and mode in _UNMODELLED_MODES:
        raise NotModelledError(f"quantMode {mode}")
    op.check_dtype(x, _TOKENS)
    check_each(op, I32, expert_idx, expanded_row_idx_out)
    check_each(op, F32, offset_optional)
    is_micro = op.has("regbase") and mode in MICRO_MODES
    if is_micro:  # which reads no scale
        op.check_dtype(x, {F16, BF16})
        inputs, scale = (x, expert_idx, None, None), None
    check_each(op, F8_E8M0 if x.dtype in _MICRO else F32, scale)
    check_each(op, I64, counts)
    op.check_rank(x, expert_idx, least=2, most=2)
    op.check_shape(expert_idx, (x.shape[0], expert_idx.shape[1]))
    op.require(len(bounds or ()) in (0, 2), "activeExpertRange must be empty, or a start and an end")
    op.require(is_micro or mode in (UNQUANTIZED, STATIC, DYNAMIC), f"quantMode is {mode}, which this SoC lacks")
    capacity = expert_capacity if drop_pad_mode == 1 else 0
    op.require(capacity <= x.shape[0], f"expertCapacity is {capacity}; it may be {x.shape[0]} at most")
    form = ExpertSort(_active(expert_num, bounds), True, capacity, counting[0], row_idx_type == 1, mode)
    op.require(not (fault := _scale_fault(x, scale, offset_optional, form)), fault)
    has_scales = is_micro or mode == DYNAMIC or (mode == UNQUANTIZED and scale is not None)
    outs = expanded_x_out, expanded_row_idx_out, written_if(counting[1], counts), written_if(has_scales, scales)
    for out, wanted in zip(outs, _v3_outputs(None, *inputs, *settings), strict=True):
        if not isinstance(out, Spare):
            op.check_dtype(out, {wanted.dtype})
            op.check_shape(out, wanted.shape)
    if x.dtype not in (F32, F16, BF16) and mode != UNQUANTIZED:
        op.not_modelled("quantising tokens that are not floats, which the doc calls meaningless")
    if capacity and is_micro:
        op.not_modelled("dropPadMode 1 with an MX format")
    if capacity and counting[1] and counting[0] != SIZES:
        op.not_modelled("dropPadMode 1 with an expertTokensNumType other than 1")
    launch_whole(op, _V3[mode != UNQUANTIZED], inputs, settings, outs, form=form, has_scales=True)
