"""The MX formats of DAV_3510: float8 or float4 values, and a power of two for each block of them."""

from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.fused.common import like
from ascend_ops.nn.common import present
from ascend_ops.quantization.added_norms import norm_limits, rms_norm, rstd_spec
from ascend_ops.quantization.codes import FLOAT4, FLOAT8
from ascend_ops.quantization.launching import (
    ALL_FLOATS,
    HALVES,
    NUMBERS,
    Formula,
    check_number,
    check_quantized_shape,
    kernel_limit,
    launch,
    numbered,
    shape_limits,
)
from ascend_ops.quantization.scaling import (
    DYNAMIC_RANGE,
    MICRO_BLOCK,
    OCP,
    ROUNDED_UP,
    micro_scaled,
    paired_shape,
    unpaired,
)
from ascend_sim.authoring import (
    F4_E1M2,
    F4_E2M1,
    F8_E8M0,
    F32,
    Array,
    DType,
    Inference,
    Op,
    Operand,
    Out,
    Status,
    TensorSpec,
    dtype_name,
)

_DOC = "ops-nn/quant/dynamic_mx_quant/op_host/dynamic_mx_quant_def.cpp"
_MOST_AXES, _LARGEST_BLOCK = 7, 1024
#: The range of a dstTypeMax that is not 0.
LEAST_LIMIT, GREATEST_LIMIT = 6, 12
_ALGORITHMS = {F4_E1M2: (OCP,), F4_E2M1: (OCP, DYNAMIC_RANGE), **dict.fromkeys(FLOAT8, (OCP, ROUNDED_UP))}
_E4M3 = NUMBERS[FLOAT8[0]]

_DYNAMIC_MX_QUANT = Formula("DynamicMxQuant", micro_scaled)
_ANTI_MX_QUANT = Formula("AntiMxQuant", lambda x, scales, axis: [x * unpaired(scales, axis, x.shape[axis])], "cast")


def _mode_limits(y: Operand, mode: str, algorithm: int) -> dict[str, object]:
    modes, algorithms = ("rint", "floor", "round") if y.dtype in FLOAT4 else ("rint",), _ALGORITHMS.get(y.dtype, ())
    return {
        f"roundMode is {mode!r}; for {dtype_name(y.dtype)} it must be one of {', '.join(modes)}": mode in modes,
        f"scaleAlg is {algorithm}; for {dtype_name(y.dtype)} it must be in {list(algorithms)}": algorithm in algorithms,
    }


def check_codes(op: Op, y: Operand, number: int, mode: str, algorithm: int) -> None:
    op.check_dtype(y, _ALGORITHMS.keys())
    check_number(op, number, y)
    for reason, condition in _mode_limits(y, mode, algorithm).items():
        op.require(condition, reason)


def chosen_largest(op: Op, algorithm: int, limit: float) -> float:
    """The dstTypeMax that counts, or 0."""
    largest = limit if algorithm == DYNAMIC_RANGE else 0
    op.require(not largest or LEAST_LIMIT <= largest <= GREATEST_LIMIT, f"dstTypeMax is {largest}; use 0, or 6 to 12")
    return largest


def check_pair(op: Op, x: Operand, codes: Operand, scales: Operand, axis: int, size: int) -> int:
    """x has the plain values. Returns the axis."""
    op.require(op.has("regbase"), "the MX formats need an Ascend 950", Status.RUNTIME_ERROR)
    op.check_dtype(x, set(ALL_FLOATS))
    op.check_dtype(codes, _ALGORITHMS.keys())
    op.check_dtype(scales, {F8_E8M0})
    op.check_rank(x, least=1, most=_MOST_AXES)
    at = op.check_axis(axis, x, "axis")
    check_quantized_shape(op, x.shape, codes)
    op.check_shape(scales, paired_shape(x.shape, at, size))
    return at


def _outputs(infer: Inference, x: TensorSpec, axis: int, _: object, number: int, size: int, *__: object) -> Any:
    scales = paired_shape(x.shape or (1,), infer.axis(axis, x.ndim), max(size, 1))
    return TensorSpec(x.shape, numbered(infer, number)), TensorSpec(scales, F8_E8M0)


def _sample(*others: float) -> Any:
    return lambda dtype: (TensorSpec((4, 64), dtype), -1, "rint", _E4M3, MICRO_BLOCK, OCP, *others)


@operator("aclnnDynamicMxQuantV3", _DOC, outputs=_outputs, sample=_sample(0.0, 0.0))
def _dynamic_mx_quant_v3(
    op: Op,
    x: Operand,
    axis: int,
    round_mode_optional: str | None,
    dst_type: int,
    blocksize: int,
    scale_alg: int,
    dst_type_max: float,
    max_low_bound: float,
    y_out: Out,
    mxscale_out: Out,
) -> None:
    """As aclnnDynamicMxQuantV2. With scaleAlg 1, a block's greatest magnitude counts as at least maxLowBound."""
    mode, needs_32 = round_mode_optional or "rint", x.dtype == F32 or scale_alg == DYNAMIC_RANGE
    sizes = range(MICRO_BLOCK, 1 + (MICRO_BLOCK if needs_32 else _LARGEST_BLOCK), MICRO_BLOCK)
    op.require(blocksize in sizes, f"blocksize is {blocksize}; here it must be a multiple of 32 up to {sizes[-1]}")
    at = check_pair(op, x, y_out, mxscale_out, axis, blocksize)
    check_codes(op, y_out, dst_type, mode, scale_alg)
    op.require(x.dtype != F32 or x.shape[at] >= MICRO_BLOCK, "a float32 x needs at least 32 values on the axis")
    largest = chosen_largest(op, scale_alg, dst_type_max)
    is_bounded = max_low_bound > 0 and scale_alg == ROUNDED_UP
    op.require(is_bounded or max_low_bound == 0, "maxLowBound must be 0, or positive with scaleAlg 1")
    if not x.is_empty:
        attributes = axis, mode, dst_type, blocksize, scale_alg, dst_type_max, max_low_bound
        how = {"axis": at, "algorithm": scale_alg, "size": blocksize, "largest": largest, "least_peak": max_low_bound}
        launch(
            op,
            _DYNAMIC_MX_QUANT.given(dtype=y_out.dtype, **how),
            [x],
            attributes,
            [y_out, mxscale_out],
            entry_point="aclnnDynamicMxQuantV3",
            mode=mode,
        )


@operator("aclnnDynamicMxQuantV2", _DOC, outputs=_outputs, sample=_sample(0.0))
def _dynamic_mx_quant_v2(
    op: Op,
    x: Operand,
    axis: int,
    round_mode_optional: str | None,
    dst_type: int,
    blocksize: int,
    scale_alg: int,
    dst_type_max: float,
    y_out: Out,
    mxscale_out: Out,
) -> None:
    """As aclnnDynamicMxQuant. scaleAlg 2 rounds float4's scale up, so that no value exceeds 6, or dstTypeMax."""
    how = axis, round_mode_optional, dst_type, blocksize, scale_alg
    _dynamic_mx_quant_v3(op, x, *how, dst_type_max, 0.0, y_out, mxscale_out)


@operator("aclnnDynamicMxQuant", _DOC, outputs=_outputs, sample=_sample())
def _dynamic_mx_quant(
    op: Op,
    x: Operand,
    axis: int,
    round_mode_optional: str | None,
    dst_type: int,
    blocksize: int,
    scale_alg: int,
    y_out: Out,
    mxscale_out: Out,
) -> None:
    """Divides each block along the axis by a power of two. It follows the doc. Only on DAV_3510.

    scaleAlg 0 is the OCP's rule, under which large values saturate. 1 rounds the scale up. The scales of two
    neighbouring blocks lie together on the last axis of mxscaleOut.
    """
    _dynamic_mx_quant_v2(op, x, axis, round_mode_optional, dst_type, blocksize, scale_alg, 0.0, y_out, mxscale_out)


@operator(
    "aclnnAntiMxQuant",
    "ops-nn/quant/anti_mx_quant",
    outputs=lambda infer, x, scales, axis, number: TensorSpec(x.shape, numbered(infer, number)),
    sample=lambda dtype: (TensorSpec((4, 64), FLOAT8[0]), TensorSpec((4, 1, 2), F8_E8M0), -1, NUMBERS.get(dtype, -1)),
)
def _anti_mx_quant(op: Op, x: Operand, mxscale: Operand, axis: int, dst_type: int, y: Out) -> None:
    """Undoes aclnnDynamicMxQuant, for blocks of 32. It follows the doc. Only on DAV_3510."""
    at = check_pair(op, y, x, mxscale, axis, MICRO_BLOCK)
    check_number(op, dst_type, y)
    if not x.is_empty:
        launch(op, _ANTI_MX_QUANT.given(axis=at), [x, mxscale], [axis, dst_type], [y])


def _norm_values(*inputs: Any, epsilon: float, dtype: DType, algorithm: int) -> list[Array]:
    *terms, gamma, beta = inputs
    values, rstd = rms_norm(total := sum(terms[1:], terms[0]), gamma, beta, epsilon)
    y, scales = micro_scaled(values, dtype, -1, algorithm)
    return [y, *[total] * (len(terms) - 1), scales, rstd]


def _run_norm(op: Op, type: str, inputs: list[Any], attributes: list[Any], outs: list[Any]) -> None:
    (x, *others, gamma, beta), (y, *sums, scales, rstd) = inputs, outs
    epsilon, algorithm, mode, number, has_rstd = attributes
    op.require(rstd or not has_rstd, "outputRstd is set, but rstdOut is null", Status.PARAM_NULLPTR)
    if 0 in x.shape[: x.ndim - gamma.ndim]:
        return
    fits = x.dtype in HALVES and all(term.dtype == x.dtype for term in others + sums) and scales.dtype == F8_E8M0
    fits = fits and {v.dtype for v in present(gamma, beta)} in ({x.dtype}, {F32}) and NUMBERS.get(y.dtype) == number
    limits = kernel_limit(op.has("regbase") and fits, "needs an Ascend 950, 16-bit inputs, and results as dstType says")
    limits |= norm_limits(x, gamma, epsilon, beta) | _mode_limits(y, mode or "rint", algorithm)
    limits["x needs 1 to 7 axes, gamma one, and scaleAlg must be 0 or 1"] = (
        gamma.ndim == 1 <= x.ndim <= _MOST_AXES and algorithm != DYNAMIC_RANGE
    )
    limits["a float4 result needs rows of even length"] = y.dtype not in FLOAT4 or gamma.size % 2 == 0
    limits |= shape_limits(x.shape, *others, y, *sums) | shape_limits(paired_shape(x.shape or (1,), -1), scales)
    limits |= shape_limits(rstd_spec(x, gamma).shape, rstd if has_rstd else None)
    if x.is_empty:
        op.not_modelled("the norm of rows with no values")
    formula = Formula(type, _norm_values).given(epsilon=epsilon, dtype=y.dtype, algorithm=algorithm)
    launch(op, formula, inputs, attributes, outs, unused=[] if has_rstd else [rstd], mode=mode or "rint", limits=limits)


def _norm_outputs(infer: Inference, x: TensorSpec, *rest: Any) -> tuple[TensorSpec | None, ...]:
    *others, gamma, _, _, _, _, number, has_rstd = rest
    scales, rstd = TensorSpec(paired_shape(x.shape or (1,), -1), F8_E8M0), rstd_spec(x, gamma) if has_rstd else None
    return TensorSpec(x.shape, numbered(infer, number)), *map(like, others), scales, rstd


def _norm_sample(terms: int) -> Any:
    how = None, 1e-6, OCP, "rint", _E4M3, True
    return lambda dtype: (*[TensorSpec((4, 64), dtype)] * terms, TensorSpec(64, dtype), *how)


@operator(
    "aclnnRmsNormDynamicMxQuant", "ops-nn/norm/rms_norm_dynamic_mx_quant", outputs=_norm_outputs, sample=_norm_sample(1)
)
def _rms_norm_dynamic_mx_quant(
    op: Op,
    x: Operand,
    gamma: Operand,
    beta: Operand | None,
    epsilon: float,
    scale_alg: int,
    round_mode: str | None,
    dst_type: int,
    output_rstd: bool,
    y_out: Out,
    mxscale_out: Out,
    rstd_out: Out | None,
) -> None:
    """RmsNorm plus beta, then aclnnDynamicMxQuant along the last axis. The limits of its tiling follow the doc."""
    attributes = [epsilon, scale_alg, round_mode, dst_type, output_rstd]
    _run_norm(op, "RmsNormDynamicMxQuant", [x, gamma, beta], attributes, [y_out, mxscale_out, rstd_out])


@operator(
    "aclnnAddRmsNormDynamicMxQuant",
    "ops-nn/norm/add_rms_norm_dynamic_mx_quant",
    outputs=_norm_outputs,
    sample=_norm_sample(2),
)
def _add_rms_norm_dynamic_mx_quant(
    op: Op,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    beta: Operand | None,
    epsilon: float,
    scale_alg: int,
    round_mode: str | None,
    dst_type: int,
    output_rstd: bool,
    y_out: Out,
    x_out: Out,
    mxscale_out: Out,
    rstd_out: Out | None,
) -> None:
    """xOut = x1 + x2, and aclnnRmsNormDynamicMxQuant of that."""
    attributes, outs = [epsilon, scale_alg, round_mode, dst_type, output_rstd], [y_out, x_out, mxscale_out, rstd_out]
    _run_norm(op, "AddRmsNormDynamicMxQuant", [x1, x2, gamma, beta], attributes, outs)
