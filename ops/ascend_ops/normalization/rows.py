"""Norms over the last axes: aclnnFastLayerNorm, aclnnAddRmsNorm and aclnnRmsNormGrad."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.fill import fill
from ascend_ops.nn.common import check_floats, check_parameter_dtype, present
from ascend_ops.nn.norm_kernels import LAYER_NORM_V4, RMS_NORM, row_blocks, with_statistics
from ascend_ops.normalization.common import SUM_ORDER, statistics_of_nothing, write_each
from ascend_ops.promotion import to_float
from ascend_ops.reduce.kernels import sum_pairwise
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I32,
    Array,
    Checks,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    PerArch,
    Status,
    TensorSpec,
    along,
    widen,
)

_ALL_FLOATS = frozenset({F32, F16, BF16})
_ADD_RMS_DTYPES = PerArch(
    dav_1001=_ALL_FLOATS, dav_2002=_ALL_FLOATS - {BF16}, dav_2201=_ALL_FLOATS, dav_3510=_ALL_FLOATS
)
#: AddRmsNorm's tiling has a kernel for several short rows at once, and one that takes a long row in pieces.
_LONGEST_MERGED_ROW, _LONGEST_WHOLE_ROW = 2000, 12288
#: RmsNormGrad's rows must be a multiple of this many elements.
_GRAD_ROW_MULTIPLE = PerArch(dav_1001=64, dav_2002=1, dav_2201=1, dav_3510=1)


def _rows(dtype: DType) -> TensorSpec:
    return TensorSpec((4, 64), dtype)


#: On a card, aclnnLayerNorm could choose an older kernel, whose statistics have 16 bits.
_FAST_KERNEL = replace(
    LAYER_NORM_V4,
    hardware=lambda y, mean, rstd, x, weight, bias, first, epsilon: [
        ("aclnnFastLayerNorm", x, x.shape[first:], weight, bias, epsilon, y, mean, rstd)
    ],
)


@operator(
    "aclnnFastLayerNorm",
    "ops-nn/norm/layer_norm_v4",
    outputs=lambda infer, x, shape, *_: with_statistics(x, x.ndim - len(shape), F32, F32),
    sample=lambda dtype: (_rows(dtype), [64], TensorSpec(64, dtype), TensorSpec(64, dtype), 1e-5),
)
def _fast_layer_norm(
    op: Op,
    input: Operand,
    normalized_shape: Sequence[int],
    weight_optional: Operand | None,
    bias_optional: Operand | None,
    eps: float,
    out: Out,
    mean_out_optional: Out | None,
    rstd_out_optional: Out | None,
) -> None:
    """aclnnLayerNorm, always with the kernel LayerNormV4."""
    parameters, statistics = present(weight_optional, bias_optional), (mean_out_optional, rstd_out_optional)
    for tensor in present(input, *parameters, out, *statistics):
        op.check_dtype(tensor, _ALL_FLOATS)  # on every SoC
        op.check_rank(tensor)
    shape, first = tuple(normalized_shape), input.ndim - len(normalized_shape)
    reason = f"normalizedShape is {list(shape)}; it must be one or more last axes of input {list(input.shape)}"
    op.require(shape and input.shape[-len(shape) :] == shape, reason)
    for parameter in parameters:
        check_parameter_dtype(op, parameter, input)
        op.check_same_dtype(parameters[0], parameter)
        op.check_shape(parameter, shape)
    op.check_same_shape(input, out)
    if 0 in shape:
        statistics_of_nothing(op, *statistics)
    if input.is_empty:
        return
    x, dtype = contiguous(op, input), (parameters or [input])[0].dtype
    weight, bias = (
        fill(op, shape, op.constant(value, dtype)) if given is None else contiguous(op, given)
        for given, value in ((weight_optional, 1), (bias_optional, 0))
    )
    listed = [x, TensorSpec(len(shape), I32), weight, bias], with_statistics(x, first, F32, F32)
    y, *results = op.run_many(_FAST_KERNEL, x, weight, bias, listed=listed, first=first, epsilon=to_float(eps))
    view_copy(op, y, out)
    write_each(op, results[::-1], statistics[::-1])


def _add_and_normalise(
    chip: Chip, y: Array, rstd: Array, total: Array, *inputs: Array, epsilon: float, cores: int
) -> None:
    x1, x2, gamma = inputs
    if chip.arch.has("regbase"):
        chip.store(total, widen(x1) + widen(x2))
        RMS_NORM.compute(chip, y, rstd, total, gamma, epsilon=epsilon)
        return
    is_split = gamma.size > _LONGEST_WHOLE_ROW
    keeps_digits = y.dtype == BF16 and (is_split or (rstd.size > cores and gamma.size > _LONGEST_MERGED_ROW))
    scale = widen(gamma).reshape(-1)
    for first, second, total_rows, y_rows, rstd_rows in row_blocks(x1.ndim - gamma.ndim, x1, x2, total, y, rstd):
        exact = widen(first) + widen(second)
        chip.store(total_rows, exact)
        rows = exact if keeps_digits else widen(total_rows)
        reciprocal = 1 / np.sqrt(np.vecdot(rows, rows)[:, None] / gamma.size + epsilon)
        chip.store(rstd_rows, reciprocal)
        chip.store(y_rows, (widen(total_rows) if is_split else rows) * reciprocal)
        chip.store(y_rows, widen(y_rows) * scale)


def _add_rms_tiling(checks: Checks, *tensors: Operand, epsilon: float, **_: object) -> None:
    x, gamma = tensors[3], tensors[5]
    reason = f"gamma has shape {list(gamma.shape)}; it must be one or more last axes of x1 {list(x.shape)}"
    checks.require(gamma.shape == x.shape[-gamma.ndim :], reason)
    checks.require(not epsilon < 0, f"epsilon is {epsilon:g}; it must not be negative")


def _add_rms_results(x: TensorSpec, _: TensorSpec, gamma: TensorSpec, **__: object) -> tuple[TensorSpec, ...]:
    y, rstd = with_statistics(x, x.ndim - gamma.ndim, F32)
    return y, rstd, y


ADD_RMS_NORM = Kernel(
    "AddRmsNorm",
    infer=_add_rms_results,
    compute=_add_and_normalise,
    work=along("norm", lambda x1, x2, gamma, **_: range(-min(gamma.ndim, x1.ndim), 0)),
    fidelity=SUM_ORDER,
    tiling=_add_rms_tiling,
    hardware=lambda *tensors, epsilon, **_: [("aclnnAddRmsNorm", *tensors[3:], epsilon, *tensors[:3])],
)


@operator(
    "aclnnAddRmsNorm",
    "ops-nn/norm/add_rms_norm",
    outputs=lambda infer, x1, x2, gamma, _: _add_rms_results(x1, x2, gamma),
    sample=lambda dtype: (_rows(dtype), _rows(dtype), TensorSpec(64, dtype), 1e-6),
    aten="npu::npu_add_rms_norm",
)
def _add_rms_norm(
    op: Op,
    x1: Operand,
    x2: Operand,
    gamma: Operand,
    epsilon: float,
    y_out: Out,
    rstd_out: Out | None,
    x_out: Out | None,
) -> None:
    """x1 + x2, and its RmsNorm. gamma has the dtype of x1. Without rstdOut it takes only 16-bit floats.

    Before the 950, the normalised row is rounded before gamma multiplies it. The sum is rounded before the norm, but
    not in bfloat16 with more rows than cores and over 2,000 columns. The 950 may keep more of its digits than we do.
    """
    if rstd_out is not None and x_out is None:
        op.refuse_null("xOut")
    op.check_dtype(x1, _ADD_RMS_DTYPES[op.arch] - ({F32} if rstd_out is None else set()))
    op.check_same_dtype(x1, x2, gamma, y_out, *present(x_out))
    op.check_rank(x1, gamma, least=1)
    op.check_same_shape(x1, x2, y_out, *present(x_out))
    if rstd_out is None:
        op.check_rank(gamma, most=2)
    else:
        op.check_dtype(rstd_out, {F32})
        op.check_rank(rstd_out)
    if x1.is_empty or gamma.is_empty:
        return
    x1, x2, gamma = (contiguous(op, tensor) for tensor in (x1, x2, gamma))
    if rstd_out is None and gamma.shape == (1, x1.shape[-1]):
        gamma = gamma.reshape(x1.shape[-1:])
    results = op.run_many(ADD_RMS_NORM, x1, x2, gamma, epsilon=to_float(epsilon), cores=op.soc.vector_units)
    write_each(op, results, (y_out, rstd_out, x_out))


def _rms_gradients(chip: Chip, grad_x: Array, grad_gamma: Array, *inputs: Array) -> None:
    gradient, x, gamma = (widen(inputs[at]).reshape(-1, grad_gamma.size) for at in (0, 1, 3))
    rstd = inputs[2].reshape(-1, 1)
    normalised, values = x * rstd, gradient * gamma
    chip.store(grad_gamma, sum_pairwise(gradient * normalised, (0,)).reshape(grad_gamma.shape))
    normalised *= np.vecdot(values, normalised)[:, None] / gamma.size
    values -= normalised
    values *= rstd
    chip.store(grad_x, values.reshape(grad_x.shape))


def _rms_gradient_specs(_: Any, x: TensorSpec, __: Any, gamma: TensorSpec) -> tuple[TensorSpec, ...]:
    return TensorSpec(x.shape, x.dtype), TensorSpec(gamma.shape, F32)


RMS_NORM_GRAD = Kernel(
    "RmsNormGrad",
    infer=_rms_gradient_specs,
    compute=_rms_gradients,
    work=along("norm-gradient", lambda dy, x, rstd, gamma: range(-gamma.ndim, 0)),
    fidelity=SUM_ORDER,
    hardware=lambda *tensors: [("aclnnRmsNormGrad", *tensors[2:], *tensors[:2])],
)


@operator(
    "aclnnRmsNormGrad",
    "ops-nn/norm/rms_norm_grad/op_host/rms_norm_grad_def.cpp",
    outputs=lambda infer, *inputs: _rms_gradient_specs(*inputs),
    sample=lambda dtype: (_rows(dtype), _rows(dtype), TensorSpec((4, 1), F32), TensorSpec(64, dtype)),
    aten="npu::npu_rms_norm_backward(dy, self, rstd, gamma)",
)
def _rms_norm_grad(
    op: Op, dy: Operand, x: Operand, rstd: Operand, gamma: Operand, dx_out: Out, dgamma_out: Out
) -> None:
    """RmsNorm's gradients; that of gamma is float32. The checks are those of the kernel's definition and tiling.

    On Ascend910A a row must be a multiple of 64 elements.
    """

    def require(condition: object, reason: str) -> None:
        op.require(condition, f"{reason} (refused by the kernel's tiling)", Status.INNER_TILING)

    check_floats(op, dy)
    op.check_same_dtype(dy, x, dx_out, *([] if op.has("a2_kernels") else [gamma]))
    check_parameter_dtype(op, gamma, x)
    for tensor in rstd, dgamma_out:
        op.check_dtype(tensor, {F32})
    if dx_out.is_empty and dgamma_out.is_empty:
        return
    require(dy.shape == x.shape == dx_out.shape, f"dy and dxOut must have the shape of x, {list(x.shape)}")
    fits = gamma.ndim and gamma.shape == dgamma_out.shape == x.shape[-gamma.ndim :]
    require(fits, f"gamma and dgammaOut must have the shape of one or more last axes of x {list(x.shape)}")
    rows = math.prod(x.shape[: -gamma.ndim])
    require(rstd.size == rows, f"rstd has shape {list(rstd.shape)}; it must have one value for each of {rows} rows")
    multiple = _GRAD_ROW_MULTIPLE[op.arch]
    require(gamma.size % multiple == 0, f"a row has {gamma.size} elements; this SoC needs a multiple of {multiple}")
    require(x.size or op.has("regbase"), f"x is empty, {list(x.shape)}")
    results = op.run_many(RMS_NORM_GRAD, *(contiguous(op, tensor) for tensor in (dy, x, rstd, gamma)))
    write_each(op, results, (dx_out, dgamma_out))
