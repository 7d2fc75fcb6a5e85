"""FlatQuant: a small matrix on each side of every token, and then 4-bit values."""

from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.quantization.launching import (
    Formula,
    check_quantized_shape,
    kernel_limit,
    launch,
    quantized_spec,
    shape_limits,
)
from ascend_ops.quantization.micro import GREATEST_LIMIT, LEAST_LIMIT
from ascend_ops.quantization.scaling import DYNAMIC_RANGE, OCP, micro_scaled, paired_shape, symmetric
from ascend_sim.authoring import (
    BF16,
    F4_E2M1,
    F8_E8M0,
    F16,
    F32,
    I4,
    I32,
    Array,
    DType,
    Engine,
    Inference,
    Op,
    Operand,
    Out,
    TensorSpec,
    as_product,
    dtype_table,
    rounded,
    widen,
)

_SOURCE = "ops-nn/quant/flat_quant/op_host/op_api/aclnn_flat_quant.cpp"
_MOST_TOKENS, _LONGEST_SIDE, _LARGEST_INT4 = 262144, 256, 7


def _values(x: Array, left: Array, right: Array, *, dtype: DType, ratio: float | None, largest: float) -> Any:
    """The cube hands each product over in x's dtype."""
    values = widen(rounded(left @ (widen(rounded(x @ right, dtype)) if right.size else x), dtype)).reshape(len(x), -1)
    if ratio is None:
        return micro_scaled(values, F4_E2M1, -1, DYNAMIC_RANGE if largest else OCP, largest=largest)
    return symmetric(values, I4, largest=_LARGEST_INT4 / ratio)


def _outputs(infer: Inference, x: TensorSpec, *_: object) -> tuple[TensorSpec, ...]:
    return quantized_spec(x.shape, I32), TensorSpec(x.shape[:1], F32)


def _sample(*others: float) -> Any:
    return lambda dtype: (TensorSpec((4, 16, 16), dtype), *[TensorSpec((16, 16), dtype)] * 2, 1.0, *others)


@operator("aclnnFlatQuantV2", _SOURCE, outputs=_outputs, sample=_sample(0.0))
def _flat_quant_v2(
    op: Op,
    x: Operand,
    kronecker_p1: Operand,
    kronecker_p2: Operand,
    clip_ratio: float,
    dst_type_max: float,
    out: Out,
    quant_scale: Out,
) -> None:
    """As aclnnFlatQuant. For float4, a dstTypeMax other than 0 rounds the scales up so that no value exceeds it."""
    op.check_dtype(x, dtype_table(a2_kernels=[F16, BF16]))
    op.check_same_dtype(x, kronecker_p1, kronecker_p2)
    op.check_dtype(out, dtype_table(I32, I4, regbase=[F4_E2M1]))
    op.check_dtype(quant_scale, dtype_table(F32, regbase=[F8_E8M0]))
    op.check_rank(x, least=3, most=3)
    (tokens, m, n), is_micro = x.shape, out.dtype == F4_E2M1
    fits = x.size and tokens <= _MOST_TOKENS and max(m, n) <= _LONGEST_SIDE and n % 2 == 0
    op.require(fits, f"x is {list(x.shape)}; it may be [{_MOST_TOKENS}, 256, 256] at most, with even rows")
    op.check_shape(kronecker_p1, (m, m))
    limits = kernel_limit(is_micro == (quant_scale.dtype == F8_E8M0), "has e8m0 scales for float4, and only for that")
    if is_micro:
        op.check_rank(out, least=2, most=2)
        op.require(quant_scale.ndim == 3 and quant_scale.shape[0] == tokens, f"quantScale must be [{tokens}, ?, 2]")
        limits |= shape_limits((tokens, m * n), out) | shape_limits(paired_shape((tokens, m * n), 1), quant_scale)
        limits |= shape_limits((n, n) if kronecker_p2.size else (0, 0), kronecker_p2)
    else:
        op.check_shape(kronecker_p2, (n, n))
        op.check_shape(quant_scale, [tokens])
        check_quantized_shape(op, x.shape, out)
    op.check_public_format(x, out, quant_scale)
    op.require(0 < clip_ratio <= 1, f"clipRatio is {clip_ratio:g}; it must be above 0 and at most 1")
    op.require(not dst_type_max or LEAST_LIMIT <= dst_type_max <= GREATEST_LIMIT, "dstTypeMax must be 0, or 6 to 12")
    formula = Formula("FlatQuant", _values, as_product(lambda *_: (1, tokens * m, n, m + n)), engine=Engine.AI_CORE)
    launch(
        op,
        formula.given(dtype=x.dtype, ratio=None if is_micro else clip_ratio, largest=dst_type_max),
        [x, kronecker_p1, kronecker_p2],
        [clip_ratio, dst_type_max],
        [out, quant_scale],
        entry_point="aclnnFlatQuantV2",
        int4=[out],
        limits=limits,
    )


@operator("aclnnFlatQuant", _SOURCE, outputs=_outputs, sample=_sample())
def _flat_quant(
    op: Op, x: Operand, kronecker_p1: Operand, kronecker_p2: Operand, clip_ratio: float, out: Out, quant_scale: Out
) -> None:
    """P1 @ x @ P2 for each token, as int4 with one scale for the token, or on DAV_3510 as MX float4."""
    _flat_quant_v2(op, x, kronecker_p1, kronecker_p2, clip_ratio, 0.0, out, quant_scale)
