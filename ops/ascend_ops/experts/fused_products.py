"""Grouped products that also sum the experts' results, quantise their input, or add to their output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.products import SUMMED, check_operands, grouped_work, holding, on_split_cores, values_shape
from ascend_ops.experts.whole import check_each, launch_whole, whole_kernel
from ascend_ops.fused.common import has_shape, tiling_requires, tiling_requires_shape
from ascend_ops.grouped.arithmetic import filled_spans, int8_by_int4, scaled_product, values_of
from ascend_ops.grouped.call import ENDS, SIZES, SPLIT_K
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.quantization.codes import FLOAT4, encoded
from ascend_ops.quantization.launching import BYTE_FLOATS, HALVES, target
from ascend_ops.quantization.scaling import symmetric
from ascend_ops.quantized_products.activated import QUANTIZING_ENGINE, check_quantizing
from ascend_sim.authoring import (
    BF16,
    F32,
    I4,
    I8,
    I32,
    I64,
    Array,
    Chip,
    DType,
    Float32,
    Kernel,
    NotModelledError,
    Op,
    Operand,
    Out,
    TensorSpec,
    as_product,
    in_format,
    stand_in,
    widen,
)

_FOLDER = "ops-transformer/gmm"
#: By the weight's dtype and whether it is tiled: K's multiple and least size, and the same of N.
_SIDES = {(I8, True): (16, 16, 32, 256), (I4, False): (64, 129, 8, 65), (I4, True): (64, 129, 64, 65)}


def _summed(chip: Chip, out: Array, *inputs: Any, held: tuple[DType, DType], transposed: bool, **form: Any) -> None:
    x, weight, scale, assist, offset, _, _, token_scale, listed, shared, shares, tokens = inputs
    total, start = np.zeros(out.shape, F32), form["shared_offset"]
    if shared is not None:
        total[start : start + len(shared)] = widen(shared) * F32.type(form["shared_weight"])
    for group, rows in filled_spans(chip, listed, form["list_type"], len(x), len(weight)):
        chip.check_indices("rowIndex", tokens[rows], 0, len(out))
        operands = x[rows], values_of(weight[group], held[1], transposed=transposed), scale[group]
        own_scale = None if token_scale is None else token_scale[rows]
        if held[1] == I4:
            sums = int8_by_int4(*operands, own_scale, assist[group], None if offset is None else offset[group])
        else:
            sums = scaled_product(*operands, own_scale)
        np.add.at(total, tokens[rows], sums if shares is None else sums * shares[rows, None])
    chip.store(out, total)


def _quantized(chip: Chip, out: Array, x: Array, weight: Array, scale: Array, listed: Array, *optional: Any) -> None:
    _, given, _, smooth = optional
    for group, rows in filled_spans(chip, listed, ENDS, len(x), len(weight)):
        own = widen(x[rows]) * (1 if smooth is None else widen(smooth))
        if given is None:
            own, factors = symmetric(own, I8)
        else:
            factors = widen(np.broadcast_to(given, len(x))[rows, None])
            own = own / factors
        is_folded = scale.dtype == I64  # into the weight's scale
        chip.store(
            out[rows], scaled_product(encoded(own, I8), weight[group].T, scale[group], None if is_folded else factors)
        )


def _added(chip: Chip, out: Array, x: Array, weight: Array, listed: Array, before: Array) -> None:
    total = before.reshape(len(listed), x.shape[1], weight.shape[1]).copy()
    for group, rows in filled_spans(chip, listed, ENDS, len(x), len(listed)):
        total[group] += widen(x[rows]).T @ widen(weight[rows])
    chip.store(out, total.reshape(out.shape))


_SUMMED = whole_kernel(
    "GroupedMatmulFinalizeRouting",
    _summed,
    lambda out, x, weight, *_: grouped_work(x, weight, out.shape[1], x.shape[0] * out.shape[1] * F32.itemsize),
    engine=on_split_cores,
    fidelity=SUMMED,
    formats={NZ},
)
_QUANTIZED = whole_kernel(
    "QuantGroupedMatmulDequant",
    _quantized,
    lambda out, x, weight, *_: grouped_work(x, weight, out.shape[1], out.nbytes),
    engine=lambda soc, *_, **__: QUANTIZING_ENGINE[soc.arch],
    fidelity=stand_in("it follows the doc's formula in float32; a near tie may be quantised the other way"),
    formats={NZ},
    writes_part_of=[0],
)
_ADDED = Kernel(
    "GroupedMatmulAdd",
    compute=_added,
    engine=on_split_cores,
    work=as_product(
        lambda out, x, weight, listed, _: (listed.size, x.shape[1], weight.shape[1], -(-x.shape[0] // listed.size))
    ),
    fidelity=SUMMED,
    hardware=lambda out, x, weight, listed, before: [
        ("aclnnGroupedMatmulAdd", x, weight, listed, out, True, False, SPLIT_K)
    ],
)


def _summing_version(name: str, format: str) -> None:
    def sample(dtype: DType) -> tuple[Any, ...]:
        is_tiled = format == NZ
        weight = in_format(TensorSpec((2, 192, 256), dtype), NZ) if is_tiled else TensorSpec((2, 192, 32), I32)
        scales = (
            (TensorSpec((2, 256), F32), None) if is_tiled else (TensorSpec((2, 1, 256), I64), TensorSpec((2, 256), F32))
        )
        routing = np.array([1, 3], I64), None, TensorSpec((4,), F32), np.arange(4)
        return TensorSpec((4, 192), dtype), weight, *scales, *[None] * 4, *routing, 0, 1.0, 0, False, False, SIZES, None

    @operator(
        name,
        f"{_FOLDER}/grouped_matmul_finalize_routing/op_host/op_api/aclnn_grouped_matmul_finalize_routing.cpp",
        outputs=lambda infer, x, weight, *_: TensorSpec((*x.shape[:1], *values_shape(weight)[-1:]), F32),
        sample=sample,
    )
    def finalize_routing(
        op: Op,
        x1: Operand,
        x2: Operand,
        scale: Operand,
        bias_optional: Operand | None,
        offset_optional: Operand | None,
        antiquant_scale_optional: Operand | None,
        antiquant_offset_optional: Operand | None,
        pertoken_scale_optional: Operand | None,
        group_list: Operand,
        shared_input_optional: Operand | None,
        logit_optional: Operand | None,
        row_index: Operand,
        dtype: int,
        shared_input_weight: Float32,
        shared_input_offset: int,
        transpose_x1: bool,
        transpose_x2: bool,
        group_list_type: int,
        tuning_config_optional: Sequence[int] | None,
        out: Out,
    ) -> None:
        """A quantised grouped product. Each row, times its logit, is added to the output's row that rowIndex names.

        The output starts as the weighted shared input. With an int4 weight, bias is the assist matrix. On DAV_3510 we
        apply DAV_2201's rules, and other modes are not modelled.
        """
        shared, held, is_tiled = shared_input_optional, target(x2), x2.format == NZ
        if op.has("regbase") and (x1.dtype in (*BYTE_FLOATS, *FLOAT4) or (held, is_tiled, format) == (I8, False, ND)):
            raise NotModelledError("this SoC's own quantised modes")
        op.check_dtype(x1, {I8})
        op.require(
            (held, is_tiled) in _SIDES and is_tiled == (format == NZ),
            f"x2 is {x2!r}; int8 must be in {NZ}, and int4 in {format}",
        )
        experts, rows, depth, columns = check_operands(op, x1, x2, group_list)
        op.require(not (transpose_x1 or transpose_x2 or dtype), "dtype must be 0, and neither matrix transposed")
        op.require(antiquant_scale_optional is antiquant_offset_optional is None, "the antiquant tensors must be null")
        op.require(group_list_type in (ENDS, SIZES), f"groupListType is {group_list_type}; it must be 0 or 1")
        k_step, least_k, n_step, least_n = _SIDES[held, is_tiled]
        op.require(
            depth % k_step == 0 and depth >= least_k, f"K is {depth}; it must be a multiple of {k_step} from {least_k}"
        )
        op.require(
            columns % n_step == 0 and columns >= least_n,
            f"N is {columns}; it must be a multiple of {n_step} from {least_n}",
        )
        op.check_rank(out, least=2, most=2)
        op.require(0 < out.shape[0] <= rows, f"the output has {out.shape[0]} rows; it needs 1 to {rows}")
        own_rows = 0 if shared is None else sum(shared.shape[:1])
        op.require(0 <= shared_input_offset <= out.shape[0] - own_rows, "the shared input must lie within the output")
        if held == I4 and bias_optional is None:
            op.refuse_null("the bias of an int4 weight")
        for tensor, dtypes, shape in [
            (scale, {I64}, (experts, 1, columns)) if held == I4 else (scale, {F32, BF16, I64}, (experts, columns)),
            (bias_optional, {F32 if held == I4 else BF16}, (experts, columns)),
            (offset_optional, {F32}, (experts, 1, columns)),
            (pertoken_scale_optional, {F32}, (rows,)),
            (group_list, {I64}, (experts,)),
            (shared, {BF16}, (own_rows, columns)),
            (logit_optional, {F32}, (rows,)),
            (row_index, {I64} if held == I4 else {I32, I64}, (rows,)),
            (out, {F32}, (out.shape[0], columns)),
        ]:
            if tensor is not None:
                op.check_dtype(tensor, dtypes)
                op.check_shape(tensor, shape)
        if held == I8 and not (bias_optional is offset_optional is None):
            op.not_modelled("a bias or an offset with an int8 weight")
        routing = group_list, shared, logit_optional, row_index
        inputs = x1, x2, scale, bias_optional, offset_optional, None, None, pertoken_scale_optional, *routing
        settings = (
            dtype,
            shared_input_weight,
            shared_input_offset,
            False,
            False,
            group_list_type,
            tuning_config_optional,
        )
        form: dict[str, Any] = {
            "list_type": group_list_type,
            "shared_weight": shared_input_weight,
            "shared_offset": shared_input_offset,
        }
        launch_whole(op, _SUMMED, inputs, settings, [out], in_place=[1], **form, **holding(x1, x2))


def _quantizing_version(name: str, format: str) -> None:
    @operator(
        name,
        f"{_FOLDER}/quant_grouped_matmul_dequant",
        outputs=lambda infer, x, weight, scale, *_: TensorSpec((*x.shape[:1], *scale.shape[1:]), x.dtype),
        sample=lambda dtype: (
            TensorSpec((4, 32), dtype),
            in_format(TensorSpec((2, 16, 32), I8), format),
            TensorSpec((2, 16), F32),
            np.array([1, 4], I64),
            *[None] * 4,
            "pertoken",
            True,
        ),
    )
    def quant_grouped_matmul_dequant(
        op: Op,
        x: Operand,
        weight: Operand,
        weight_scale: Operand,
        group_list: Operand,
        bias_optional: Operand | None,
        x_scale_optional: Operand | None,
        x_offset_optional: Operand | None,
        smooth_scale_optional: Operand | None,
        x_quant_mode: str,
        transpose_weight: bool,
        out: Out,
    ) -> None:
        """Quantises x to int8, and multiplies each group by its weight of [N, K]. Only DAV_2002 has it.

        It follows the doc of a later release. Rows after the last group stay unwritten.
        """
        optional = [bias_optional, x_scale_optional, x_offset_optional, smooth_scale_optional]
        check_each(op, I64, group_list)
        op.check_rank(weight, least=3, most=3)
        op.require(format == ND or weight.format == NZ, f"{weight.name} must be in {NZ}")
        check_quantizing(op, [x, weight, weight_scale, *optional], x_quant_mode, transpose_weight, out)
        tiling_requires_shape(op, weight.shape[:1], group_list)
        inputs = x, weight, weight_scale, group_list, *optional
        launch_whole(op, _QUANTIZED, inputs, [x_quant_mode, True], [out], in_place=[1] * (weight.format == NZ))


_summing_version("aclnnGroupedMatmulFinalizeRoutingV3", ND)
_summing_version("aclnnGroupedMatmulFinalizeRoutingWeightNzV2", NZ)
_quantizing_version("aclnnQuantGroupedMatmulDequant", ND)
_quantizing_version("aclnnQuantGroupedMatmulDequantWeightNZ", NZ)


@operator(
    "aclnnGroupedMatmulAdd",
    f"{_FOLDER}/grouped_matmul_add/op_host/grouped_matmul_add_def.cpp",
    sample=lambda dtype: (
        *[TensorSpec((4, 16), dtype)] * 2,
        np.array([1, 4], I64),
        TensorSpec((32, 16), F32),
        *(True, False, SPLIT_K),
    ),
)
def _grouped_matmul_add(
    op: Op,
    x: Operand,
    weight: Operand,
    group_list: Operand,
    y_ref: Out,
    transpose_x: bool,
    transpose_weight: bool,
    group_type: int,
) -> None:
    """Adds x.T @ weight, over each group's rows, to that group's part of yRef. The group list has the ends."""
    op.check_dtype(x, {*HALVES})
    op.check_same_dtype(x, weight)
    check_each(op, I64, group_list)
    check_each(op, F32, y_ref)
    tiling_requires(op, (x.ndim, weight.ndim, group_list.ndim) == (2, 2, 1), "it takes two matrices and a vector")
    tiling_requires(op, x.shape[0] == weight.shape[0], f"x has {x.shape[0]} rows and weight {weight.shape[0]}")
    groups, m, n = group_list.size, x.shape[1], weight.shape[1]
    if not transpose_x or transpose_weight or group_type != SPLIT_K:
        op.not_modelled("other settings than a transposed x, a plain weight and groupType 2")
    elif has_shape(op, (groups, m, n) if y_ref.ndim == 3 else (groups * m, n), y_ref) and y_ref.size:
        *inputs, y = (contiguous(op, tensor) for tensor in (x, weight, group_list, y_ref))
        view_copy(op, op.run(_ADDED, *inputs, y, out=y), y_ref)
