"""A quantised grouped product, then SwiGLU, then quantisation again. Rows after the last group stay unwritten."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.products import check_operands, grouped_work, holding, on_split_cores
from ascend_ops.experts.whole import check_each, launch_whole, total_bytes, whole_kernel, written_if
from ascend_ops.grouped.arithmetic import filled_spans, int8_by_int4, scaled_product, values_of
from ascend_ops.grouped.call import ENDS, SIZES
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.quantization.codes import FLOAT4, FLOAT8, encoded
from ascend_ops.quantization.launching import ALL_FLOATS, BYTE_FLOATS, target
from ascend_ops.quantization.scaling import micro_scaled, paired_shape, symmetric
from ascend_ops.quantized_products.scales import PACKED
from ascend_sim.authoring import (
    F8_E8M0,
    F32,
    I4,
    I8,
    I32,
    I64,
    Array,
    Chip,
    DType,
    Op,
    Operand,
    Out,
    TensorSpec,
    dtype_name,
    dtype_table,
    in_format,
    within_ulp,
)

_SOURCE = "ops-transformer/gmm/grouped_matmul_swiglu_quant/op_host/op_api/aclnn_grouped_matmul_swiglu_quant.cpp"
_MOST_COLUMNS, _MOST_GROUPS, _MICRO_COLUMNS = 10240, 1024, 128
_DEPTH_LIMITS = {I8: 65536, I4: 20000}
_TILE_ROWS, _TILE_COLUMNS = 16, {I8: 32, I4: 64}
_BY_COLUMN, _BY_STRETCH, _MICRO = range(3)


def _gated(
    chip: Chip, out: Array, scales: Array, *inputs: Any, held: tuple[DType, DType], transposed: bool, **form: Any
) -> None:
    x, weight, scale, assist, _, token_scale, smooth, listed = inputs
    for group, rows in filled_spans(chip, listed, form["list_type"], len(x), len(weight)):
        matrices = values_of(x[rows], held[0]), values_of(weight[group], held[1], transposed=transposed)
        if held == (I8, I4):
            sums = int8_by_int4(*matrices, scale[group], token_scale[rows], assist[group])
        else:
            sums = scaled_product(*matrices, scale[group], token_scale[rows])
        gate, value = np.split(sums, 2, 1)
        active = gate / (1 + np.exp(-gate)) * value * (1 if smooth is None else smooth[group])
        values, factors = (micro_scaled if scales.dtype == F8_E8M0 else symmetric)(active, form["result"])
        out[rows], scales[rows] = encoded(values, form["result"]), factors.reshape(scales[rows].shape)


def _first_gated(chip: Chip, out: Array, scales: Array, _: None, *inputs: Any, **form: Any) -> None:
    x, weight, assist, _offset, scale, token_scale, listed = inputs
    _gated(chip, out, scales, x, weight, scale, assist, None, token_scale, None, listed, **form)


_FIELDS: dict[str, Any] = {
    "engine": on_split_cores,
    "fidelity": within_ulp(1, "a chosen tolerance: we follow no order of the float32 steps, so a near tie may differ"),
    "formats": {NZ},
    "writes_part_of": range(2),
}
_FIRST = whole_kernel(
    "GroupedMatmulSwigluQuant",
    _first_gated,
    lambda out, scales, _, x, weight, *__: grouped_work(x, weight, 2 * out.shape[1], total_bytes(out, scales)),
    **_FIELDS,
)
_SECOND = whole_kernel(
    "GroupedMatmulSwigluQuantV2",
    _gated,
    lambda out, scales, x, weight, *_: grouped_work(x, weight, 2 * out.shape[1], total_bytes(out, scales)),
    **_FIELDS,
)


def _check_integers(op: Op, x: Operand, weight: Operand, scale: Operand, assist: Operand | None, *sizes: int) -> None:
    (experts, depth, columns), held = sizes, target(weight)
    op.check_dtype(weight, {I8, I4, I32})
    op.check_dtype(x, {I8} if held == I8 else {I8, I4, I32})
    op.require(columns <= _MOST_COLUMNS, f"N is {columns}; it may be {_MOST_COLUMNS} at most")
    op.require(depth < _DEPTH_LIMITS[held], f"K is {depth}; it must be below {_DEPTH_LIMITS[held]}")
    op.require(weight.format == NZ or held == I4, f"an int8 weight must be in {NZ}")
    fits = weight.format != NZ or depth % _TILE_ROWS == columns % _TILE_COLUMNS[held] == 0
    op.require(fits, f"{weight.name} is {weight!r}; it must be whole {_TILE_ROWS}x{_TILE_COLUMNS[held]} tiles")
    is_mixed = (x.dtype, held) == (I8, I4)
    op.check_dtype(scale, PACKED if is_mixed else {*ALL_FLOATS})
    cuts = scale.shape[1:2] if is_mixed and scale.ndim == 3 else ()
    op.require(all(count and depth % count == 0 for count in cuts), f"{scale.name} must cut {depth} into equal parts")
    op.check_shape(scale, (experts, *cuts, columns))
    if is_mixed:
        if assist is None:
            op.refuse_null("the assist matrix of an int4 weight")
        op.check_dtype(assist, {F32})
        op.check_shape(assist, (experts, columns))


def _check_narrow(op: Op, x: Operand, weight: Operand, scale: Operand, *sizes: int) -> None:
    experts, depth, columns = sizes
    is_micro = scale.dtype == F8_E8M0
    op.check_dtype(x, {*FLOAT8, *FLOAT4} if is_micro else {I8, *BYTE_FLOATS})
    op.check_dtype(weight, {I8, *BYTE_FLOATS, *FLOAT4})
    if x.dtype != weight.dtype and not {x.dtype, weight.dtype} <= {*FLOAT8}:
        op.not_modelled(f"{dtype_name(x.dtype)} by {dtype_name(weight.dtype)}")
        return
    op.require(
        not is_micro or columns % _MICRO_COLUMNS == 0, f"N is {columns}; MX needs a multiple of {_MICRO_COLUMNS}"
    )
    op.check_dtype(scale, {F8_E8M0, *ALL_FLOATS})
    op.check_shape(scale, paired_shape((experts, depth, columns), 1) if is_micro else (experts, columns))


def _check(op: Op, out: Operand, scales: Operand, *inputs: Any) -> None:
    x, weight, scale, assist, token_scale, listed = inputs
    experts, rows, depth, columns = check_operands(op, x, weight, listed)
    op.require(columns % 2 == 0, f"N is {columns}; it must be even")
    op.require(listed.size <= min(experts, _MOST_GROUPS), f"there are {listed.size} groups for {experts} weights")
    op.require(weight.format == NZ or "WeightN" not in op.name, f"{weight.name} must be in {NZ}")
    is_micro = scale.dtype == F8_E8M0
    if op.has("regbase"):
        _check_narrow(op, x, weight, scale, experts, depth, columns)
    else:
        _check_integers(op, x, weight, scale, assist, experts, depth, columns)
    check_each(op, F8_E8M0 if is_micro else F32, token_scale, scales)
    op.check_dtype(out, {*FLOAT8, *FLOAT4} if is_micro else dtype_table(I8, regbase=BYTE_FLOATS))
    op.check_shape(out, (rows, columns // 2))
    for tensor, width in (token_scale, depth), (scales, columns // 2):
        op.check_shape(tensor, paired_shape((rows, width), 1) if is_micro else (rows,))


def _outputs(x: TensorSpec, scale: TensorSpec) -> tuple[TensorSpec, TensorSpec]:
    """In the dtype of x, or int8."""
    is_micro = scale.dtype == F8_E8M0
    shape = (*x.shape[:1], *(size // 2 for size in scale.shape[-1 - is_micro :][:1]))
    out = TensorSpec(shape, I8 if target(x) == I4 else x.dtype)
    return out, TensorSpec(paired_shape(shape, 1), F8_E8M0) if is_micro else TensorSpec(shape[:1], F32)


def _sample(dtype: DType, format: str) -> tuple[Any, ...]:
    """x, the weight, their scales and the group list."""
    weight = in_format(TensorSpec((2, 32, 64), dtype), format)
    return TensorSpec((4, 32), dtype), weight, TensorSpec((2, 64), F32), TensorSpec((4,), F32), np.array([1, 4], I64)


def _first_version(name: str, format: str) -> None:
    @operator(
        name,
        _SOURCE,
        outputs=lambda infer, x, weight, bias, offset, scale, *_: (*_outputs(x, scale), None),
        sample=lambda dtype: (*_sample(dtype, NZ)[:2], None, None, *_sample(dtype, format)[2:]),
    )
    def swiglu_quant(
        op: Op,
        x: Operand,
        weight: Operand,
        bias: Operand | None,
        offset: Operand | None,
        weight_scale: Operand,
        x_scale: Operand,
        group_list: Operand,
        output: Out,
        output_scale: Out,
        output_offset: Out | None,
    ) -> None:
        """int8 by int8 or int4 for each group, then silu(left half) * right half, then int8 with a scale for each row.

        The group list has the ends. With an int4 weight, bias is the assist matrix. The offsets are not used.
        """
        op.check_dtype(x, {I8})
        _check(op, output, output_scale, x, weight, weight_scale, bias, x_scale, group_list)
        inputs = x, weight, bias if target(weight) == I4 else None, None, weight_scale, x_scale, group_list
        outs = output, output_scale, written_if(False, output_offset)
        launch_whole(op, _FIRST, inputs, (), outs, in_place=[1], list_type=ENDS, result=I8, **holding(x, weight))


def _second_version(name: str, format: str) -> None:
    def sample(dtype: DType) -> tuple[Any, ...]:
        x, weight, scale, token_scale, listed = _sample(dtype, format)
        return x, [weight], [scale], None, None, token_scale, None, listed, 0, 0, 0, ENDS, None

    @operator(
        name,
        _SOURCE,
        outputs=lambda infer, x, weight, scale, *_: _outputs(x, scale[0] if scale else x),
        sample=sample,
    )
    def swiglu_quant_v2(
        op: Op,
        x: Operand,
        weight: Sequence[Operand],
        weight_scale: Sequence[Operand],
        weight_assist_matrix: Sequence[Operand] | None,
        bias: Operand | None,
        x_scale: Operand,
        smooth_scale: Operand | None,
        group_list: Operand,
        dequant_mode: int,
        dequant_dtype: int,
        quant_mode: int,
        group_list_type: int,
        tuning_config_optional: Sequence[int] | None,
        output: Out,
        output_scale: Out,
    ) -> None:
        """As aclnnGroupedMatmulSwigluQuant, also for int4 by int4, and on DAV_3510 for float8, hifloat8 and MX.

        It follows torch_npu's doc. The product stays in float32, whatever dequantDtype says.
        """
        op.require(weight and weight_scale, "weight and weightScale each need a tensor")
        if len(weight) > 1:
            op.not_modelled("a tensor for each expert's weight")
            return
        assist, (matrix,), scale = next(iter(weight_assist_matrix or ()), None), weight, weight_scale[0]
        _check(op, output, output_scale, x, matrix, scale, assist, x_scale, group_list)
        op.require(group_list_type in (ENDS, SIZES), f"groupListType is {group_list_type}; it must be 0 or 1")
        op.require(bias is None, "bias must be null")
        is_micro = scale.dtype == F8_E8M0
        wanted = (_MICRO, _MICRO) if is_micro else (_BY_STRETCH if scale.ndim == 3 else _BY_COLUMN, 0)
        op.require((dequant_mode, quant_mode) == wanted, f"with these scales, dequantMode and quantMode are {wanted}")
        if smooth_scale is not None:
            op.require(target(x) == I4, "smoothScale is only for int4 by int4")
            op.check_dtype(smooth_scale, {F32})
            op.check_shape(smooth_scale, (matrix.shape[0], output.shape[1])[: max(smooth_scale.ndim, 1)])
        inputs = x, matrix, scale, assist, None, x_scale, smooth_scale, group_list
        settings = dequant_mode, dequant_dtype, quant_mode, group_list_type, tuning_config_optional
        form = {"list_type": group_list_type, "result": output.dtype, **holding(x, matrix)}
        launch_whole(op, _SECOND, inputs, settings, [output, output_scale], in_place=[1, 2], in_lists=[1, 2, 3], **form)


_first_version("aclnnGroupedMatmulSwigluQuant", ND)
_first_version("aclnnGroupedMatmulSwigluQuantWeightNZ", NZ)
_second_version("aclnnGroupedMatmulSwigluQuantV2", ND)
_second_version("aclnnGroupedMatmulSwigluQuantWeightNzV2", NZ)
