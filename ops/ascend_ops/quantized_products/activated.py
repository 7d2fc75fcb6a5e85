"""Quantised products with a step before or after them: a GELU, or the quantisation of x."""

import math
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each
from ascend_ops.fused.common import tiling_requires, tiling_requires_shape
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.nn.activation_kernels import gelu_values
from ascend_ops.quantization.codes import encoded
from ascend_ops.quantization.launching import INT4_PER_INT32, Formula, kernel_limit, launch
from ascend_ops.quantization.scaling import symmetric
from ascend_ops.quantized_products.kernel import LONGEST_ROW
from ascend_ops.quantized_products.scales import exact_product, scale_values
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I4,
    I8,
    I32,
    I64,
    Array,
    Engine,
    Inference,
    NotModelledError,
    Op,
    Operand,
    Out,
    PerArch,
    Shape,
    Status,
    TensorSpec,
    as_product,
    in_format,
    stand_in,
    within_ulp,
)

_APPROXIMATIONS = {"gelu_erf": "none", "gelu_tanh": "tanh"}
QUANTIZING_ENGINE = PerArch(dav_1001=None, dav_2002=Engine.AI_CORE, dav_2201=None, dav_3510=None)
_CHECKS_PRODUCTS = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=True)
_MOST_AXES, _TILE = 6, 16


def _activated(x1: Array, x2: Array, token_scale: Array, scale: Array, *others: Any, approximate: str) -> list[Array]:
    sums, bias = exact_product(x1, x2), others[4]
    if bias is not None and bias.dtype == I32:
        sums, bias = sums + bias, None
    values = sums.astype(F32) * scale * token_scale[:, None]
    return [gelu_values(values if bias is None else values + bias, approximate)]


def _values_shape(x: TensorSpec) -> Shape:
    return (*x.shape[:-1], *(size * (INT4_PER_INT32 if x.dtype == I32 else 1) for size in x.shape[-1:]))


def _product(infer: Inference, x1: TensorSpec, x2: TensorSpec, _: object, scale: TensorSpec, *rest: Any) -> TensorSpec:
    shape = infer.broadcast(x1.shape[:-2], x2.shape[:-2]) + x1.shape[-2:-1] + _values_shape(x2)[-1:]
    return TensorSpec(shape, BF16 if BF16 in (scale.dtype, rest[4] and rest[4].dtype) else F16)


def _activated_version(name: str, format: str) -> None:
    @operator(
        name,
        "ops-nn/matmul/fused_quant_mat_mul/op_host/op_api/aclnn_fused_quant_matmul.cpp",
        outputs=_product,
        sample=lambda dtype: (
            TensorSpec((16, 64), dtype),
            in_format(TensorSpec((64, 32), dtype), format),
            *(TensorSpec((16,), F32), TensorSpec((32,), F32), *[None] * 6, "gelu_erf", 0),
        ),
    )
    def fused_quant_matmul(
        op: Op,
        x1: Operand,
        x2: Operand,
        x1_scale: Operand,
        x2_scale: Operand,
        y_scale_optional: Operand | None,
        x1_offset_optional: Operand | None,
        x2_offset_optional: Operand | None,
        y_offset_optional: Operand | None,
        bias_optional: Operand | None,
        x3_optional: Operand | None,
        fused_op_type: str,
        group_size_optional: int,
        out: Out,
    ) -> None:
        """The GELU of an int8 or int4 product with a scale for each row and column."""
        reserved, bias = [y_scale_optional, x1_offset_optional, x2_offset_optional, y_offset_optional], bias_optional
        op.require(fused_op_type in _APPROXIMATIONS, f"fusedOpType is {fused_op_type!r}; use gelu_erf or gelu_tanh")
        is_plain = not group_size_optional and all(x is None or x.is_empty for x in (*reserved, x3_optional))
        op.require(is_plain, "it takes no yScale, offset, x3 or groupSize", Status.PARAM_NULLPTR)
        op.check_dtype(x1, {I8, I32, I4})
        op.check_same_dtype(x1, x2)
        if x1.dtype != I8 and (x2.format == NZ or not x2.is_contiguous):
            raise NotModelledError(f"{name} is not modelled with an int4 weight that is transposed or in {NZ}")
        op.check_rank(x1, x2, out, least=2, most=_MOST_AXES)
        (*_, rows, depth), (*_, other_depth, columns) = _values_shape(x1), _values_shape(x2)
        op.check_shape(x1_scale, (rows,))
        op.check_shape(x2_scale, (1,) if x2_scale.size == 1 else (columns,))
        op.require(_CHECKS_PRODUCTS[op.arch], "this SoC has no quantised product", Status.RUNTIME_ERROR)
        op.check_dtype(out, {F16, BF16})
        op.check_dtype(x1_scale, {F32})
        op.check_dtype(x2_scale, {F32, BF16} if out.dtype == BF16 else {F32})
        op.require(format in (ND, x2.format), f"x2 has format {x2.format}; it must be {NZ}")
        op.require(
            depth == other_depth and x1.size and x2.size, f"x1 {x1!r} and x2 {x2!r} must multiply, and be filled"
        )
        op.require(depth <= LONGEST_ROW, f"x1 has rows of {depth}; they may be {LONGEST_ROW} at most")
        op.require(x1.dtype == I8 or x2.ndim == 2, "an int4 x2 must be a matrix")
        infer = Inference()
        shape = _product(infer, x1, x2, x1_scale, x2_scale, *reserved, bias).shape
        op.require(not infer.misfit, "the batches of x1 and x2 must broadcast")
        op.check_shape(out, shape)
        if bias is not None:
            op.check_dtype(bias, {I32, F32, out.dtype})
            op.check_shape(bias, (shape[0], 1, columns) if bias.ndim == len(shape) == 3 else (columns,))
        formula = Formula(
            "FusedQuantMatMul",
            _activated,
            as_product(lambda *_, **__: (math.prod(shape[:-2]), rows, columns, depth)),
            within_ulp(
                4, "a chosen tolerance: the sums are exact, but the chip's erf is not public", of_magnitudes=True
            ),
            Engine.MIX_AIC if op.has("a2_kernels") else None,
        )
        launch(
            op,
            formula.given(approximate=_APPROXIMATIONS[fused_op_type]),
            [x1, x2, x1_scale, x2_scale, *[None] * 4, bias, None],
            [fused_op_type, 0],
            [out],
            int4=[x1, x2],
            limits=kernel_limit(op.has("a2_kernels") and not op.has("regbase"), "does not exist"),
        )


_activated_version("aclnnFusedQuantMatmul", ND)
_activated_version("aclnnFusedQuantMatmulWeightNz", NZ)


def _quantized(x: Array, weight: Array, scale: Array, _: None, given: Any, __: None, smooth: Any) -> list[Array]:
    x = x if smooth is None else x * smooth
    x, factors = symmetric(x, I8) if given is None else (x / given[:, None], given[:, None])
    sums = exact_product(encoded(x, I8), weight.T).astype(F32) * scale_values(scale)
    return [sums if scale.dtype == I64 else np.asarray(sums * factors)]


@operator(
    "aclnnQuantMatmulDequant",
    "ops-nn/matmul/quant_matmul_dequant",
    outputs=lambda infer, x, weight, scale, *_: TensorSpec(x.shape[:1] + scale.shape[:1], x.dtype),
    sample=lambda dtype: (
        *(TensorSpec((4, 32), dtype), TensorSpec((16, 32), I8), TensorSpec((16,), F32)),
        *(None, None, None, None, "pertoken", True),
    ),
)
def _quant_matmul_dequant(
    op: Op,
    x: Operand,
    weight: Operand,
    weight_scale: Operand,
    bias_optional: Operand | None,
    x_scale_optional: Operand | None,
    x_offset_optional: Operand | None,
    smooth_scale_optional: Operand | None,
    x_quant_mode: str,
    transpose_weight: bool,
    out: Out,
) -> None:
    """Quantises x to int8, and multiplies it by a weight of [N, K]. Only DAV_2002 has it.

    An int64 weightScale already holds the product with xScale. We list no kernel for the tiling of a plain weight.
    """
    inputs = [x, weight, weight_scale, bias_optional, x_scale_optional, x_offset_optional, smooth_scale_optional]
    op.require(transpose_weight, "transposeWeight must be true")
    op.require(bias_optional is x_offset_optional is None, "bias and xOffset must be null", Status.PARAM_NULLPTR)
    op.check_dtype(x, {F16} if QUANTIZING_ENGINE[op.arch] else set())
    if x.is_empty or weight.is_empty or weight_scale.is_empty:
        return
    op.require(weight.is_contiguous, f"weight is {weight!r}; it must be contiguous")
    op.require(out.is_contiguous, f"out is {out!r}; it must be contiguous")
    op.check_rank(weight, least=2, most=2)
    check_quantizing(op, inputs, x_quant_mode, transpose_weight, out)
    (rows, depth), columns = x.shape, out.shape[1]
    fidelity = stand_in("it follows the doc's formula in float32; a near tie may be quantised the other way")
    work = as_product(lambda *_, **__: (1, rows, columns, depth))
    formula = Formula("QuantMatmulDequant", _quantized, work, fidelity, Engine.AI_CORE)
    launch(op, formula, inputs, [x_quant_mode, True], [out])


def check_quantizing(op: Op, inputs: list[Any], mode: str, is_transposed: bool, out: Operand) -> None:
    """For aclnnQuantMatmulDequant's inputs. The weight and its scale may have an axis of experts in front."""
    x, weight, scale, bias, given, offset, smooth = inputs
    is_folded = scale.dtype == I64
    check_each(op, F16, x, smooth, out)
    check_each(op, I8, weight)
    op.check_dtype(scale, {F32, I64})
    check_each(op, F16 if is_folded else F32, given)
    op.check_rank(x, least=2, most=2)
    (rows, depth), (*experts, columns, _) = x.shape, weight.shape
    op.require(
        depth % _TILE == columns % _TILE == 0, f"K is {depth} and N {columns}; both must be multiples of {_TILE}"
    )
    tiling_requires(op, bias is offset is None, "bias and xOffset must be null")
    tiling_requires(op, is_transposed and x.size, "transposeWeight must be true, and x not empty")
    modes = ["pertensor"] if is_folded else ["pertoken"] if given is None else ["pertoken", "pertensor"]
    tiling_requires(op, mode in modes, f"xQuantMode is {mode!r}; with these scales it is in {modes}")
    tiling_requires(op, given is not None or not is_folded, "an int64 weightScale needs xScale")
    for shape, tensor in [
        ((*experts, columns, depth), weight),
        ((*experts, columns), scale),
        ((rows if mode == "pertoken" else 1,), given),
        ((depth,), smooth),
        ((rows, columns), out),
    ]:
        tiling_requires_shape(op, shape, tensor)
