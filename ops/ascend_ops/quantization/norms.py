"""RmsNorm with a static quantisation or a cast after it, and Gemma's."""

from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.fused.common import like, tiling_requires, tiling_requires_shape
from ascend_ops.nn.common import present
from ascend_ops.normalization.common import SUM_ORDER
from ascend_ops.quantization.added_norms import norm_limits, rms_norm, rstd_spec, stepwise_rms_norm
from ascend_ops.quantization.launching import (
    ALL_FLOATS,
    BYTE_FLOATS,
    HALVES,
    Formula,
    check_quantized_shape,
    kernel_limit,
    launch,
    quantized_spec,
    shape_limits,
)
from ascend_ops.quantization.static import affine
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I4,
    I8,
    I32,
    Array,
    DType,
    Op,
    Operand,
    Out,
    Status,
    TensorSpec,
    dtype_table,
    rounded,
    widen,
)

_INPUTS = dtype_table(dav_2002=[F16], a2_kernels=HALVES, regbase=[F32])
_RESULTS = dtype_table(I8, a2_kernels=[I4, I32], regbase=BYTE_FLOATS)
#: AddRmsNormCast takes a longer row in pieces.
_LONGEST_WHOLE_ROW = 8704
#: For DAV_3510: the dtypes of x, the scale and the offset.
_TRIPLES = {(F32, F32, F32)} | {(x, *pair) for x in HALVES for pair in [(x, x), (x, I8), (F32, F32), (F32, I32)]}


def _quantized(x: Array, gamma: Array, scale: Array, offset: Any, beta: Any, *, epsilon: float, divides: bool) -> Any:
    values, rstd = rms_norm(x, gamma, beta, epsilon)
    return affine(values, scale, offset, divides=divides), rstd


def _quantized_by_way_of_half(x: Array, gamma: Array, beta: Array, scale: Array, offset: Array, epsilon: float) -> Any:
    """Before the 950, it multiplies by the scale's reciprocal, and rounds to float16 before it rounds to an integer."""
    values, _ = _quantized(x, gamma, 1 / scale[:1], offset[:1], beta, epsilon=epsilon, divides=False)
    return [widen(rounded(values, F16))]


def _scale_limit(scale: Operand, gamma: Operand) -> dict[str, object]:
    return {f"scale is {list(scale.shape)}; it must be [1] or [{gamma.size}]": scale.shape in ((1,), (gamma.size,))}


def _rows(dtype: DType) -> tuple[TensorSpec, ...]:
    return TensorSpec((4, 64), dtype), TensorSpec(64, dtype)


@operator(
    "aclnnRmsNormQuant",
    "ops-nn/norm/rms_norm_quant",
    outputs=lambda infer, x, *_: TensorSpec(x.shape, I8),
    sample=lambda dtype: (*_rows(dtype), TensorSpec(64, dtype), TensorSpec(1, dtype), TensorSpec(1, I8), 1e-6),
)
def _rms_norm_quant(
    op: Op, x: Operand, gamma: Operand, beta: Operand, scale: Operand, offset: Operand, epsilon: float, y: Out
) -> None:
    """(RmsNorm + beta) / scale + offset. An int32 y holds eight int4 values in each word.

    Before the 950, the kernel reads only the first scale and the first offset.
    """
    op.check_dtype(x, _INPUTS)
    op.check_same_dtype(x, gamma, beta)
    op.check_dtype(y, _RESULTS)
    triples = _TRIPLES if op.has("regbase") else {(x.dtype, x.dtype, I8)}
    op.check_dtype(scale, {b for a, b, _ in triples if a == x.dtype})
    op.check_dtype(offset, {c for a, b, c in triples if (a, b) == (x.dtype, scale.dtype)})
    op.check_rank(x, y, least=1)
    op.check_rank(gamma, beta, least=1, most=2)
    for vector in gamma, beta:
        op.check_shape(vector, (1, *x.shape[-1:])[-vector.ndim :])
    check_quantized_shape(op, x.shape, y)
    op.check_same_shape(scale, offset)
    if not x.is_empty:
        formula = Formula("RmsNormQuant", _quantized_by_way_of_half).given(epsilon=epsilon)
        if op.has("regbase"):
            formula = Formula(
                "RmsNormQuantV2",
                lambda x, gamma, beta, scale, offset: _quantized(
                    x, gamma, scale, offset, beta, epsilon=epsilon, divides=True
                ),
            )
        limits = norm_limits(x, gamma, epsilon) | _scale_limit(scale, gamma)
        launch(op, formula, [x, gamma, beta, scale, offset], [epsilon], [y], int4=[y], limits=limits)


@operator(
    "aclnnRmsNormQuantV3",
    "ops-nn/norm/rms_norm_quant_v3/op_api/aclnn_rms_norm_quant_v3.cpp",
    outputs=lambda infer, x, gamma, *others: (TensorSpec(x.shape, I8), rstd_spec(x, gamma) if others[-1] else None),
    sample=lambda dtype: (*_rows(dtype), TensorSpec(1, dtype), None, None, 1e-6, True, True),
)
def _rms_norm_quant_v3(
    op: Op,
    x: Operand,
    gamma: Operand,
    scale: Operand,
    offset: Operand | None,
    beta: Operand | None,
    epsilon: float,
    div_mode: bool,
    output_rstd: bool,
    y: Out,
    rstd: Out | None,
) -> None:
    """As aclnnRmsNormQuant. Without divMode it multiplies by the scale. Only DAV_3510 has its kernel."""
    op.require(rstd or not output_rstd, "outputRstd is set, but rstd is null", Status.PARAM_NULLPTR)
    op.check_rank(gamma, least=1, most=2)
    op.check_rank(scale, least=1, most=1)
    if y.dtype == I32:
        check_quantized_shape(op, x.shape, y)
    fits = any((x.dtype, scale.dtype, offset.dtype if offset else row[2]) == row for row in _TRIPLES)
    fits = fits and all(v.dtype == x.dtype for v in present(gamma, beta)) and y.dtype in _RESULTS[op.arch]
    limits = kernel_limit(op.has("regbase") and fits, "needs an Ascend 950, and the dtypes of aclnnRmsNormQuant")
    limits |= norm_limits(x, gamma, epsilon, beta) | _scale_limit(scale, gamma) | shape_limits(scale.shape, offset)
    limits |= shape_limits(quantized_spec(x.shape, y.dtype).shape, y)
    limits |= shape_limits((*x.shape[:-1], 1), rstd if output_rstd else None)
    if not x.is_empty:
        formula = Formula("RmsNormQuantV3", _quantized).given(epsilon=epsilon, divides=div_mode)
        inputs, attributes = [x, gamma, scale, offset, beta], [epsilon, div_mode, output_rstd]
        launch(op, formula, inputs, attributes, [y, rstd], int4=[y], unused=[rstd] * (not output_rstd), limits=limits)


def _check_norm(op: Op, x: Operand, gamma: Operand, epsilon: float, rstd: Operand, *alike: Operand) -> None:
    op.check_same_dtype(x, gamma, *alike)
    op.check_dtype(rstd, {F32})
    op.check_rank(x, gamma, least=1)
    for reason, condition in norm_limits(x, gamma, epsilon).items():
        tiling_requires(op, condition, reason)
    tiling_requires_shape(op, x.shape, *alike)
    tiling_requires_shape(op, rstd_spec(x, gamma).shape, rstd)


def _added_and_cast(x1: Array, x2: Array, gamma: Array, *, epsilon: float, steps: DType) -> list[Array]:
    """`steps` is the dtype to which the kernel rounds on the way."""
    total = x1 + x2
    values, rstd = stepwise_rms_norm(total, gamma, epsilon) if steps == F16 else rms_norm(total, gamma, None, epsilon)
    if steps == BF16 and gamma.size > _LONGEST_WHOLE_ROW:  # it reads the stored sum again
        values = widen(rounded(total, BF16)).reshape(values.shape) * rstd * gamma.ravel()
    values = widen(rounded(values, steps))
    return [values, values, rstd, total]


@operator(
    "aclnnAddRmsNormCast",
    "ops-nn/norm/add_rms_norm_cast/op_host/add_rms_norm_cast_def.cpp",
    outputs=lambda infer, x, _, gamma, __: (TensorSpec(x.shape, F32), like(x), rstd_spec(x, gamma), like(x)),
    sample=lambda dtype: (_rows(dtype)[0], *_rows(dtype), 1e-6),
)
def _add_rms_norm_cast(
    op: Op,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    epsilon: float,
    y1_out: Out,
    y2_out: Out,
    rstd_out: Out,
    x_out: Out,
) -> None:
    """xOut = x1 + x2, and its RmsNorm both in float32 and in x1's dtype.

    Before the 950, the float32 result is the 16-bit one, widened, except in bfloat16 with a core for each row.
    The checks follow the doc.
    """
    op.check_dtype(x1, dtype_table(a2_kernels=HALVES))
    op.check_dtype(y1_out, {F32})
    _check_norm(op, x1, gamma, epsilon, rstd_out, x2, y2_out, x_out)
    tiling_requires_shape(op, x1.shape, y1_out)
    if not x1.is_empty:
        has_a_core_for_each_row = rstd_out.size <= op.soc.vector_units and gamma.size <= _LONGEST_WHOLE_ROW
        steps = F32 if op.has("regbase") or (x1.dtype == BF16 and has_a_core_for_each_row) else x1.dtype
        formula = Formula("AddRmsNormCast", _added_and_cast, fidelity=SUM_ORDER).given(epsilon=epsilon, steps=steps)
        launch(op, formula, [x1, x2, gamma], [epsilon], [y1_out, y2_out, rstd_out, x_out])


@operator(
    "aclnnGemmaRmsNorm",
    "ops-nn/norm/gemma_rms_norm/op_host/gemma_rms_norm_def.cpp",
    outputs=lambda infer, x, gamma, _: (like(x), rstd_spec(x, gamma)),
    sample=lambda dtype: (*_rows(dtype), 1e-6),
)
def _gemma_rms_norm(op: Op, x: Operand, gamma: Operand, epsilon: float, y_out: Out, rstd_out: Out) -> None:
    """RmsNorm with the weight 1 + gamma. It follows the doc."""
    op.check_dtype(x, dtype_table(a2_kernels=ALL_FLOATS))
    _check_norm(op, x, gamma, epsilon, rstd_out, y_out)
    if not x.is_empty:
        formula = Formula("GemmaRmsNorm", lambda x, gamma: rms_norm(x, 1 + gamma, None, epsilon), fidelity=SUM_ORDER)
        launch(op, formula, [x, gamma], [epsilon], [y_out, rstd_out])
