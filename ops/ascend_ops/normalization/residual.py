"""Layer norms of a sum, as a residual connection needs: aclnnAddLayerNorm, aclnnDeepNorm and their gradients."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.fused.common import check_alike, has_shape, like, tiling_requires, tiling_requires_shape
from ascend_ops.nn.common import CORE_FLOATS, present, rows
from ascend_ops.quantization.launching import Formula, kernel_limit, launch
from ascend_sim.authoring import F32, Array, DType, Op, Operand, Out, PerArch, TensorSpec, within_ulp

_FOLDER = "ops-nn/norm"
_EXISTS = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=True)
_SHORTEST_OLD_ROW = 32
_FIDELITY = within_ulp(8, "a chosen tolerance: we follow no order of the float32 sums", of_magnitudes=True)


def _normalized(total: Array, gamma: Array, beta: Array, epsilon: float) -> list[Array]:
    """The result, the mean and rstd."""
    axes = tuple(range(-gamma.ndim, 0))
    mean = total.mean(axes, keepdims=True)
    rstd = 1 / np.sqrt(np.square(total - mean).mean(axes, keepdims=True) + F32.type(epsilon))
    return [(total - mean) * rstd * gamma + beta, mean, rstd]


def _gradients(dy: Array, total: Array, gamma: Array, mean: Array, rstd: Array) -> list[Array]:
    """Of the sum, of gamma and of beta."""
    dy, scaled = dy.reshape(-1, gamma.size), rstd.reshape(-1, 1)
    normal, weighted = (total.reshape(dy.shape) - mean.reshape(-1, 1)) * scaled, dy * gamma.ravel()
    centred = weighted - weighted.mean(1, keepdims=True) - normal * (weighted * normal).mean(1, keepdims=True)
    return [(centred * scaled).reshape(total.shape), (dy * normal).sum(0), dy.sum(0)]


def _added(x1: Array, x2: Array, gamma: Array, beta: Array, bias: Array | None, *, epsilon: float) -> list[Array]:
    total = x1 + x2 if bias is None else x1 + x2 + bias
    return [*_normalized(total, gamma, beta, epsilon), total]


def _added_gradients(dy: Array, x1: Array, x2: Array, rstd: Array, mean: Array, gamma: Array, other: Any) -> Any:
    of_sum, *of_parameters = _gradients(dy, x1 + x2, gamma, mean, rstd)
    return of_sum if other is None else of_sum + other, *of_parameters


def _deep(x: Array, gx: Array, beta: Array, gamma: Array, *, alpha: float, epsilon: float) -> list[Array]:
    y, *statistics = _normalized(x * F32.type(alpha) + gx, gamma, beta, epsilon)
    return [*statistics, y]


def _deep_gradients(dy: Array, x: Array, gx: Array, gamma: Array, mean: Array, rstd: Array, *, alpha: float) -> Any:
    of_sum, of_gamma, of_beta = _gradients(dy, x * F32.type(alpha) + gx, gamma, mean, rstd)
    return of_sum * F32.type(alpha), of_sum, of_beta, of_gamma


def _statistic(x: TensorSpec, gamma: TensorSpec) -> TensorSpec:
    kept = max(x.ndim - gamma.ndim, 0)
    return TensorSpec(x.shape[:kept] + (1,) * (x.ndim - kept), F32)


def _of_parameter(gamma: TensorSpec) -> TensorSpec:
    return TensorSpec(gamma.shape, F32)


def _sample(dtype: DType) -> tuple[TensorSpec, TensorSpec, TensorSpec]:
    """An input, a parameter and a statistic."""
    return TensorSpec((4, 16), dtype), TensorSpec((16,), dtype), TensorSpec((4, 1), F32)


def _check_shapes(op: Op, whole: list[Any], parameters: list[Operand], statistics: list[Operand]) -> None:
    x, gamma = whole[0], parameters[0]
    for tensor in statistics:
        op.check_dtype(tensor, {F32})
    tiling_requires(op, 1 <= gamma.ndim <= x.ndim, f"{gamma.name} must have 1 to {x.ndim} dimensions")
    tiling_requires_shape(op, x.shape, *whole)
    tiling_requires_shape(op, x.shape[-gamma.ndim :], *parameters)
    tiling_requires_shape(op, _statistic(x, gamma).shape, *statistics)


def _run(op: Op, formula: Formula, inputs: list[Any], settings: list[Any], outs: list[Any], **how: Any) -> None:
    if inputs[0].is_empty:
        if not all(out.is_empty for out in outs):
            op.not_modelled("the results for an empty input")
        return
    launch(op, formula, inputs, settings, outs, limits=kernel_limit(_EXISTS[op.arch], "does not exist"), **how)


def _formula(type: str, values: Any, **parameters: float) -> Formula:
    return Formula(type, values, fidelity=_FIDELITY).given(**parameters)


def _added_outputs(_: object, x1: TensorSpec, x2: TensorSpec, gamma: TensorSpec, *__: object) -> Any:
    result = TensorSpec(x1.shape, x1.dtype if x1.dtype == x2.dtype else F32)
    return result, *[_statistic(x1, gamma)] * 2, result


@operator(
    "aclnnAddLayerNorm",
    f"{_FOLDER}/add_layer_norm/op_host/add_layer_norm_def.cpp",
    outputs=_added_outputs,
    sample=lambda dtype: (*[_sample(dtype)[0]] * 2, *[_sample(dtype)[1]] * 2, None, 1e-5, True),
)
def _add_layer_norm(
    op: Op,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    beta: Operand,
    bias_optional: Operand | None,
    epsilon: float,
    additional_output: bool,
    y_out: Out,
    mean_out: Out,
    rstd_out: Out,
    x_out: Out,
) -> None:
    """The layer norm of x1 + x2 + bias. Only additionalOutput writes that sum. It follows the doc.

    DAV_2002 writes neither the mean nor rstd.
    """
    inputs, outs, is_old = [x1, x2, gamma, beta, bias_optional], [y_out, mean_out, rstd_out, x_out], not op.has("bf16")
    for tensor in present(*inputs):
        op.check_dtype(tensor, CORE_FLOATS)
    op.require(x1.dtype == x2.dtype or F32 in (x1.dtype, x2.dtype), "x1 and x2 may differ only if one is float32")
    dtype = _added_outputs(None, x1, x2, gamma)[0].dtype
    for tensor in present(bias_optional, y_out, x_out):
        op.check_dtype(tensor, {dtype})
    op.check_dtype(gamma, {dtype, F32})
    op.check_same_dtype(gamma, beta, *[x1, x2] * is_old)
    _check_shapes(op, [x1, x2, y_out, x_out], [gamma, beta], [mean_out, rstd_out])
    if bias_optional is not None and bias_optional.shape != x1.shape and not has_shape(op, gamma.shape, bias_optional):
        return
    if is_old and x1.shape[-1] * x1.dtype.itemsize < _SHORTEST_OLD_ROW:
        op.not_modelled(f"rows of fewer than {_SHORTEST_OLD_ROW} bytes, which the doc excludes on this SoC")
    unused = [x_out] * (not additional_output) + [mean_out, rstd_out] * is_old
    formula = _formula("AddLayerNorm", _added, epsilon=epsilon)
    _run(op, formula, inputs, [epsilon, additional_output], outs, unused=unused)


@operator(
    "aclnnAddLayerNormGrad",
    f"{_FOLDER}/add_layer_norm_grad/op_host/add_layer_norm_grad_def.cpp",
    outputs=lambda infer, dy, x1, x2, rstd, mean, gamma, _: (like(x1), *[_of_parameter(gamma)] * 2),
    sample=lambda dtype: (*[_sample(dtype)[0]] * 3, *[_sample(dtype)[2]] * 2, _sample(dtype)[1], None),
)
def _add_layer_norm_backward(
    op: Op,
    dy: Operand,
    x1: Operand,
    x2: Operand,
    rstd: Operand,
    mean: Operand,
    gamma: Operand,
    dsum_optional: Operand | None,
    dx_out: Out,
    dgamma_out: Out,
    dbeta_out: Out,
) -> None:
    """The gradients of aclnnAddLayerNorm. dsum is that of the sum. It follows the doc."""
    check_alike(op, dy, x1, x2, gamma, dsum_optional, dx_out)
    op.check_same_dtype(rstd, dgamma_out, dbeta_out)
    _check_shapes(op, [dy, x1, x2, dsum_optional, dx_out], [gamma, dgamma_out, dbeta_out], [rstd, mean])
    inputs = [dy, x1, x2, rstd, mean, gamma, dsum_optional]
    _run(op, _formula("AddLayerNormGrad", _added_gradients), inputs, [], [dx_out, dgamma_out, dbeta_out])


@operator(
    "aclnnDeepNorm",
    f"{_FOLDER}/deep_norm/op_host/deep_norm_def.cpp",
    outputs=lambda infer, x, gx, beta, gamma, *_: (*[_statistic(x, gamma)] * 2, like(x)),
    sample=lambda dtype: (*[rows(dtype)] * 2, *[TensorSpec((8,), dtype)] * 2, 0.3, 1e-6),
)
def _deep_norm(
    op: Op,
    x: Operand,
    gx: Operand,
    beta: Operand,
    gamma: Operand,
    alpha: float,
    epsilon: float,
    mean_out: Out,
    rstd_out: Out,
    y_out: Out,
) -> None:
    """The layer norm of alpha * x + gx. It follows the doc."""
    check_alike(op, x, gx, beta, gamma, y_out)
    op.check_rank(x, least=gamma.ndim + 1)
    _check_shapes(op, [x, gx, y_out], [gamma, beta], [mean_out, rstd_out])
    formula = _formula("DeepNorm", _deep, alpha=alpha, epsilon=epsilon)
    _run(op, formula, [x, gx, beta, gamma], [alpha, epsilon], [mean_out, rstd_out, y_out])


@operator(
    "aclnnDeepNormGrad",
    f"{_FOLDER}/deep_norm_grad/op_host/deep_norm_grad_def.cpp",
    outputs=lambda infer, dy, x, gx, gamma, *_: (like(x), like(gx), *[_of_parameter(gamma)] * 2),
    sample=lambda dtype: (*[_sample(dtype)[0]] * 3, _sample(dtype)[1], *[_sample(dtype)[2]] * 2, 0.3),
)
def _deep_norm_backward(
    op: Op,
    dy: Operand,
    x: Operand,
    gx: Operand,
    gamma: Operand,
    mean: Operand,
    rstd: Operand,
    alpha: float,
    dx_out: Out,
    dgx_out: Out,
    dbeta_out: Out,
    dgamma_out: Out,
) -> None:
    """The gradients of aclnnDeepNorm. It follows the doc."""
    check_alike(op, dy, x, gx, gamma, dx_out, dgx_out)
    op.check_same_dtype(rstd, dgamma_out, dbeta_out)
    op.check_rank(x, least=gamma.ndim + 1)
    _check_shapes(op, [dy, x, gx, dx_out, dgx_out], [gamma, dgamma_out, dbeta_out], [rstd, mean])
    formula, outs = _formula("DeepNormGrad", _deep_gradients, alpha=alpha), [dx_out, dgx_out, dbeta_out, dgamma_out]
    _run(op, formula, [dy, x, gx, gamma, mean, rstd], [alpha], outs)
