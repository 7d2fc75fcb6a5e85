"""aclnnGroupedMatmul, and its versions V4, V5 and WeightNz."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ascend_ops.declaring import Function, operator
from ascend_ops.grouped.call import (
    ENDS,
    GELU_ERF,
    NO_SPLIT,
    ONE_OUTPUT,
    PAIRS,
    SILU,
    SIZES,
    SPLIT_K,
    SPLIT_M,
    Extras,
    GroupedCall,
    given,
)
from ascend_ops.grouped.planning import has_one_form, plan
from ascend_sim import TensorSpec
from ascend_sim.authoring import I64, DType, Inference, Op, Operand, Out, PerArch, Shape, Status, in_format

_SOURCE = "ops-transformer/gmm/grouped_matmul/op_host/op_api/aclnn_grouped_matmul.cpp"
_TAKES_PAIRS = PerArch(dav_1001=False, dav_2002=False, dav_2201=True, dav_3510=False)


def _products(
    infer: Inference, x: Sequence[TensorSpec], weight: Sequence[TensorSpec], split_item: int, ends: Sequence[int] = ()
) -> list[TensorSpec]:
    """In the dtype of x. For a quantised product, pass the outputs."""
    if not (x and weight):
        return []
    if split_item in ONE_OUTPUT:
        return [infer.tensor((sum(sum(part.shape[:1]) for part in x), *weight[0].shape[-1:]), x[0].dtype)]
    cut: list[Shape] = [(max(end - start, 0),) for start, end in pairwise((0, *ends))]
    rows = cut or [part.shape[:-1] for part in x]
    return [infer.tensor(shape + w.shape[-1:], x[0].dtype) for shape, w in zip(rows, weight, strict=False)]


def _later_outputs(
    infer: Inference, x: Sequence[TensorSpec], weight: Sequence[TensorSpec], *rest: Any
) -> tuple[Any, ...]:
    group_list, _, _, _, split_item, group_type = rest[6:12]
    outputs = _products(infer, x, weight, split_item)
    if group_type == SPLIT_K and group_list is not None:
        outputs = [infer.tensor(group_list.shape[:1] + y.shape, y.dtype) for y in outputs]
    return outputs, None, None


def _later_version(name: str, *settings: Any, format: str = "ND") -> Callable[[Function], Function]:
    def sample(dtype: DType) -> tuple[Any, ...]:
        matrices = [TensorSpec((16, 32), dtype)], [in_format(TensorSpec((2, 32, 32), dtype), format)]
        return (*matrices, *[None] * 6, np.array([4, 16], I64), *[None] * 3, ONE_OUTPUT[1], SPLIT_M, ENDS, 0, *settings)

    return operator(name, _SOURCE, outputs=_later_outputs, sample=sample)


def _extras(*lists: Sequence[Operand] | None) -> Extras:
    return Extras(*map(given, lists))


def _check_lists(op: Op, *lists: Sequence[Operand]) -> None:
    op.require(all(lists), "x, weight and the output each need at least one tensor", Status.PARAM_NULLPTR)


def _check_settings(
    op: Op, call: GroupedCall, unused: Sequence[Sequence[Operand] | None], tuning: Sequence[int] | None = None
) -> None:
    _check_lists(op, call.x, call.weight, call.y)
    if has_one_form(op):
        single = len(call.x) == len(call.weight) == len(call.y) == 1
        op.require(
            single and call.group_type == SPLIT_M, "this SoC takes only groupType 0, and one tensor in each list"
        )
    op.require(
        call.group_type in (NO_SPLIT, SPLIT_M, SPLIT_K), f"groupType is {call.group_type}; it must be -1, 0 or 2"
    )
    if call.group_list is not None:
        rank = 2 if call.list_type == PAIRS else 1
        op.check_rank(call.group_list, least=rank, most=rank)
        op.require(
            rank == 1 or call.group_list.shape[1] == 2,
            "with groupListType 2, the group list must hold pairs",
            Status.INNER_NULLPTR,
        )
    activation = call.activation
    op.require(
        0 <= activation <= SILU and activation != GELU_ERF, f"actType is {activation}; it must be 0, 1, 2, 4 or 5"
    )
    list_types = (ENDS, SIZES, PAIRS) if _TAKES_PAIRS[op.arch] and call.group_type == SPLIT_M else (ENDS, SIZES)
    op.require(call.list_type in list_types, f"groupListType is {call.list_type}; here it must be in {list_types}")
    op.require(not any(map(given, unused)), "the activation's inputs and the two further outputs must be null")
    most = max(sum(x.shape[:1]) for x in call.x)
    op.require(not tuning or 0 <= tuning[0] <= most, f"tuningConfig starts with the rows of a group, from 0 to {most}")


@operator(
    "aclnnGroupedMatmul",
    _SOURCE,
    outputs=lambda infer, x, weight, *rest: _products(infer, x, weight, rest[6], rest[5] or ()),
    sample=lambda dtype: ([TensorSpec((16, 32), dtype)], [TensorSpec((32, 32), dtype)] * 2, *[None] * 5, [4, 16], 3),
)
def _grouped_matmul(
    op: Op,
    x: Sequence[Operand],
    weight: Sequence[Operand],
    bias_optional: Sequence[Operand] | None,
    scale_optional: Sequence[Operand] | None,
    offset_optional: Sequence[Operand] | None,
    antiquant_scale_optional: Sequence[Operand] | None,
    antiquant_offset_optional: Sequence[Operand] | None,
    group_list_optional: Sequence[int] | None,
    split_item: int,
    y: Sequence[Out],
) -> None:
    """As aclnnGroupedMatmulV4, with the ends of the groups on the host, and a weight tensor for each group.

    It can also cut one x into several outputs. It takes no float32, and DAV_2002 refuses it.
    """
    _check_lists(op, x, weight, y)
    op.require(not has_one_form(op), "this SoC has only aclnnGroupedMatmulV4 and later")
    op.require(len(weight) > 1 or len(x) == len(y) == 1, "one weight needs one x and one output")
    separate = len(weight) == 1 or (len(x) > 1 and len(y) > 1)
    extras = _extras(
        bias_optional, scale_optional, offset_optional, antiquant_scale_optional, antiquant_offset_optional, None
    )
    ends = tuple(group_list_optional or ())
    plan(op, GroupedCall(x, weight, y, extras, split_item, NO_SPLIT if separate else SPLIT_M, ends), unpacks=False)


@_later_version("aclnnGroupedMatmulV4")
def _grouped_matmul_v4(
    op: Op,
    x: Sequence[Operand],
    weight: Sequence[Operand],
    bias_optional: Sequence[Operand] | None,
    scale_optional: Sequence[Operand] | None,
    offset_optional: Sequence[Operand] | None,
    antiquant_scale_optional: Sequence[Operand] | None,
    antiquant_offset_optional: Sequence[Operand] | None,
    per_token_scale_optional: Sequence[Operand] | None,
    group_list_optional: Operand | None,
    activation_input_optional: Sequence[Operand] | None,
    activation_quant_scale_optional: Sequence[Operand] | None,
    activation_quant_offset_optional: Sequence[Operand] | None,
    split_item: int,
    group_type: int,
    group_list_type: int,
    act_type: int,
    out: Sequence[Out],
    activation_feature_out_optional: Sequence[Out] | None,
    dyn_quant_scale_out_optional: Sequence[Out] | None,
) -> None:
    """A matrix product for each group. groupType 0 cuts the rows of x, 2 the summed axis, and -1 nothing.

    The operands are floats, int8 with scales and an activation, int4, or floats or int8 by a narrower weight. For int8
    by int4, bias must be 8 times the sums of the scaled weight's columns. Rows after the last group stay unwritten. We
    follow the host checks of an older release. That release lacks DAV_3510, so there we apply DAV_2201's rules. Its
    float8, hifloat8 and MX products follow the doc, and its other quantised modes are not modelled.
    """
    extras = _extras(
        bias_optional,
        scale_optional,
        offset_optional,
        antiquant_scale_optional,
        antiquant_offset_optional,
        per_token_scale_optional,
    )
    call = GroupedCall(
        x, weight, out, extras, split_item, group_type, None, group_list_optional, group_list_type, act_type
    )
    unused = activation_input_optional, activation_quant_scale_optional, activation_quant_offset_optional
    _check_settings(op, call, [*unused, activation_feature_out_optional, dyn_quant_scale_out_optional])
    plan(op, call)


@_later_version("aclnnGroupedMatmulV5", None)
def _grouped_matmul_v5(
    op: Op,
    x: Sequence[Operand],
    weight: Sequence[Operand],
    bias_optional: Sequence[Operand] | None,
    scale_optional: Sequence[Operand] | None,
    offset_optional: Sequence[Operand] | None,
    antiquant_scale_optional: Sequence[Operand] | None,
    antiquant_offset_optional: Sequence[Operand] | None,
    per_token_scale_optional: Sequence[Operand] | None,
    group_list_optional: Operand | None,
    activation_input_optional: Sequence[Operand] | None,
    activation_quant_scale_optional: Sequence[Operand] | None,
    activation_quant_offset_optional: Sequence[Operand] | None,
    split_item: int,
    group_type: int,
    group_list_type: int,
    act_type: int,
    tuning_config_optional: Sequence[int] | None,
    out: Sequence[Out],
    activation_feature_out_optional: Sequence[Out] | None,
    dyn_quant_scale_out_optional: Sequence[Out] | None,
) -> None:
    """As aclnnGroupedMatmulV4, with a hint of the rows in a group. The hint changes no value, and no time here."""
    extras = _extras(
        bias_optional,
        scale_optional,
        offset_optional,
        antiquant_scale_optional,
        antiquant_offset_optional,
        per_token_scale_optional,
    )
    call = GroupedCall(
        x, weight, out, extras, split_item, group_type, None, group_list_optional, group_list_type, act_type
    )
    unused = activation_input_optional, activation_quant_scale_optional, activation_quant_offset_optional
    _check_settings(
        op, call, [*unused, activation_feature_out_optional, dyn_quant_scale_out_optional], tuning_config_optional
    )
    plan(op, call)


@_later_version("aclnnGroupedMatmulWeightNz", None, 0, format="FRACTAL_NZ")
def _grouped_matmul_weight_nz(
    op: Op,
    x: Sequence[Operand],
    weight: Sequence[Operand],
    bias_optional: Sequence[Operand] | None,
    scale_optional: Sequence[Operand] | None,
    offset_optional: Sequence[Operand] | None,
    antiquant_scale_optional: Sequence[Operand] | None,
    antiquant_offset_optional: Sequence[Operand] | None,
    per_token_scale_optional: Sequence[Operand] | None,
    group_list_optional: Operand | None,
    activation_input_optional: Sequence[Operand] | None,
    activation_quant_scale_optional: Sequence[Operand] | None,
    activation_quant_offset_optional: Sequence[Operand] | None,
    split_item: int,
    group_type: int,
    group_list_type: int,
    act_type: int,
    tuning_config_optional: Sequence[int] | None,
    quant_group_size: int,
    out: Sequence[Out],
    activation_feature_out_optional: Sequence[Out] | None,
    dyn_quant_scale_out_optional: Sequence[Out] | None,
) -> None:
    """As aclnnGroupedMatmulV5, for weights in FRACTAL_NZ that are whole tiles. quantGroupSize is not used."""
    extras = _extras(
        bias_optional,
        scale_optional,
        offset_optional,
        antiquant_scale_optional,
        antiquant_offset_optional,
        per_token_scale_optional,
    )
    call = GroupedCall(
        x, weight, out, extras, split_item, group_type, None, group_list_optional, group_list_type, act_type
    )
    unused = activation_input_optional, activation_quant_scale_optional, activation_quant_offset_optional
    _check_settings(
        op, call, [*unused, activation_feature_out_optional, dyn_quant_scale_out_optional], tuning_config_optional
    )
    op.require(group_type != SPLIT_K, "groupType is 2; with a weight in FRACTAL_NZ it must be -1 or 0")
    plan(op, call, takes_tiles=True)
