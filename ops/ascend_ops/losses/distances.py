"""The squared, absolute, smooth L1 and soft margin losses, and their gradients."""

from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.activations.kernels import sigmoid, softplus
from ascend_ops.activations.template import check_one_float, spread, spread_both
from ascend_ops.arithmetic.kernels import SUB
from ascend_ops.kernels import cast, contiguous, write
from ascend_ops.kernels.layout import mover
from ascend_ops.losses.template import (
    Reduction,
    check_pair,
    check_reduction,
    divisor,
    gradient_kernel,
    like_argument,
    loss,
    loss_gradient,
    loss_kernel,
    reduced,
    write_empty_loss,
)
from ascend_ops.nn.common import CORE_FLOATS, check_floats
from ascend_ops.outputs import promoted
from ascend_ops.pointwise import check_shapes, dense, gathered
from ascend_ops.promotion import is_floating
from ascend_ops.reduce.kernels import REDUCE_SUM
from ascend_ops.unary.kernels import ABS
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I64,
    Array,
    Chip,
    DType,
    Float32,
    Inference,
    Op,
    Operand,
    Out,
    PerArch,
    TensorSpec,
    dtype_name,
    dtype_table,
    elementwise,
    in_format,
    on_cores,
    promote,
)

_L1_DTYPES = dtype_table(F32, F16, I64, bf16=[BF16])
_HAS_MSE_V2 = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=True)
_HAS_MSE_GRAD_V2 = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=False)
_IMAGE_FORMATS, _TILED_IMAGE = ("NCHW", "NHWC"), "NC1HWC0"


def _smooth_l1(x: Array, target: Array, beta: float) -> Any:
    distance = np.abs(x - target)
    return np.where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta)


def _smooth_l1_slope(x: Array, target: Array, beta: float) -> Any:
    return np.clip((x - target) / beta, -1, 1) if beta else np.sign(x - target)


def _squared_gradient(chip: Chip, out: Array, gradient: Array, x: Array, target: Array, *, reduction: int) -> None:
    """The difference is scaled before the gradient multiplies it."""
    factor = 2 / F32.type(divisor(x.shape, reduction))
    elementwise(lambda gradient, x, target: (x - target) * factor * gradient)(chip, out, gradient, x, target)


MSE_LOSS, MSE_LOSS_V2 = (
    loss_kernel(type, lambda x, target: np.square(x - target), "MseLoss", "arithmetic")
    for type in ("MseLoss", "MSELossV2")
)
MSE_LOSS_GRAD = gradient_kernel("MseLossGrad", lambda x, target: 2 * (x - target), "MseLossBackward", "selection")
MSE_LOSS_GRAD_V2 = replace(MSE_LOSS_GRAD, type="MseLossGradV2", compute=_squared_gradient)
LP_LOSS = loss_kernel("LpLoss", lambda x, target: np.abs(x - target), "L1Loss", "arithmetic")
L1_LOSS_GRAD = gradient_kernel(
    "L1LossGrad", lambda x, target: np.subtract(x > target, x < target, dtype=F32), "L1LossBackward", "selection"
)
SMOOTH_L1_LOSS_V2 = loss_kernel("SmoothL1LossV2", _smooth_l1, "SmoothL1Loss", "function")
SMOOTH_L1_LOSS_GRAD_V2 = gradient_kernel("SmoothL1LossGradV2", _smooth_l1_slope, "SmoothL1LossBackward", "function")
SOFT_MARGIN_LOSS = loss_kernel("SoftMarginLoss", lambda x, target: softplus(-x * target), "SoftMarginLoss", "function")
SOFT_MARGIN_LOSS_GRAD = gradient_kernel(
    "SoftMarginLossGrad", lambda x, target: -target * sigmoid(-x * target), "SoftMarginLossBackward", "function"
)
#: The tiled tensor is only listed: an element's loss does not depend on where it lies.
_TRANS_DATA = mover("TransData", "layout", on_cores())


def _common_dtype(op: Op, gradient: Operand, x: Operand, target: Operand) -> DType:
    return op.check_promotion(op.check_promotion(gradient, x), target)


@loss("MseLoss", "mse_loss", 1, aten="mse_loss")
def _mse_loss(op: Op, self: Operand, target: Operand, reduction: int, out: Out) -> None:
    """(x - target) ** 2 for each element (reduction 0), or their mean (1) or sum (2)."""
    check_floats(op, self, target, out)
    check_reduction(op, reduction)
    shape = check_pair(op, self, target, reduction, out)
    if 0 in shape:
        write_empty_loss(op, reduction, out)
        return
    inputs = [dense(op, tensor, promote(self.dtype, target.dtype)) for tensor in (self, target)]
    x, wanted = (spread(op, tensor, shape) for tensor in inputs)
    suits_v2 = _HAS_MSE_V2[op.arch] and x.format == wanted.format and x.format in ("ND", "NCL")
    write(op, (MSE_LOSS_V2 if suits_v2 else MSE_LOSS).run(op, x, wanted, reduction=reduction), out)


@loss_gradient("MseLossBackward", "mse_loss_grad_v2", 1, aten="mse_loss_backward")
def _mse_loss_backward(op: Op, grad_output: Operand, self: Operand, target: Operand, reduction: int, out: Out) -> None:
    """The squared loss's gradient. The three inputs must have one dtype, unlike the two of the loss."""
    check_one_float(op, self, grad_output, target)
    check_floats(op, out)
    check_reduction(op, reduction)
    check_shapes(op, grad_output, self, target, out=out)
    if not out.is_empty:
        inputs = [contiguous(op, tensor) for tensor in (grad_output, self, target)]
        suits_v2 = _HAS_MSE_GRAD_V2[op.arch] and len({(tensor.shape, tensor.format) for tensor in inputs}) == 1
        write(op, op.run(MSE_LOSS_GRAD_V2 if suits_v2 else MSE_LOSS_GRAD, *inputs, reduction=reduction), out)


@loss("L1Loss", "lp_loss/op_api/aclnn_l1_loss.cpp", 2, aten="l1_loss")
def _l1_loss(op: Op, self: Operand, target: Operand, reduction: int, out: Out) -> None:
    """|x - target| for each element (reduction 0), or their mean (1) or sum (2). int64 has no mean."""
    check_reduction(op, reduction)
    dtypes = f"self is {dtype_name(self.dtype)} and target is {dtype_name(target.dtype)}"
    if not is_floating(self.dtype) and reduction == (Reduction.NONE if is_floating(target.dtype) else Reduction.MEAN):
        op.refuse(f"{dtypes}; for reduction {reduction}, self must be a float")
    dtype = op.check_promotion(self, target)
    op.check_dtype(dtype, _L1_DTYPES, "the common dtype of self and target")
    op.check_cast(dtype, out)
    shape = check_pair(op, self, target, reduction, out)
    if 0 in shape:
        write_empty_loss(op, reduction, out)
        return
    inputs = spread_both(op, dense(op, self, dtype), dense(op, target, dtype), shape)
    if dtype != I64:
        write(op, LP_LOSS.run(op, *inputs, reduction=reduction), out)
        return
    result = op.run(ABS, op.run(SUB, *inputs))
    if reduction == Reduction.SUM:
        result = op.run(REDUCE_SUM, result, axes=tuple(range(result.ndim)), keep=True)
    write(op, result, out)


def _l1_gradient_output(
    infer: Inference, gradient: TensorSpec, x: TensorSpec, target: TensorSpec, _: int
) -> TensorSpec:
    each = promoted(2)(infer, x, target)
    return infer.tensor(infer.broadcast(each.shape, gradient.shape), promote(gradient.dtype, each.dtype))


@loss_gradient("L1LossBackward", "l1_loss_grad/op_api/aclnn_l1_loss_backward.cpp", 1, outputs=_l1_gradient_output)
def _l1_loss_backward(
    op: Op, grad_output: Operand, self: Operand, target: Operand, reduction: int, grad_input: Out
) -> None:
    """The absolute loss's gradient. Only the inputs' common dtype need be a float."""
    check_reduction(op, reduction)
    dtype = _common_dtype(op, grad_output, self, target)
    op.check_cast(dtype, grad_input)
    op.check_dtype(dtype, CORE_FLOATS, "the common dtype of the inputs")
    check_shapes(op, grad_output, self, target, out=grad_input)
    if grad_input.is_empty:
        return
    incoming, x, wanted = (contiguous(op, tensor) for tensor in (grad_output, self, target))
    if incoming.ndim or not op.has("regbase"):
        incoming = spread(op, incoming, grad_input.shape)
    x, wanted = spread(op, x, grad_input.shape), spread(op, wanted, grad_input.shape)
    x, incoming, wanted = (cast(op, tensor, dtype) for tensor in (x, incoming, wanted))
    write(op, op.run(L1_LOSS_GRAD, incoming, x, wanted, reduction=reduction), grad_input)


def _check_beta(op: Op, beta: float) -> None:
    op.require(beta >= 0, f"beta is {beta}; it must be 0 or more")


def _smooth_l1_output(infer: Inference, x: TensorSpec, target: TensorSpec, *_: object) -> TensorSpec:
    """op-plugin does not broadcast it."""
    return infer.tensor(x.shape, promoted(2)(infer, x, target).dtype)


@loss(
    "SmoothL1Loss",
    "smooth_l1_loss_v2/op_api/aclnn_smooth_l1_loss.cpp",
    1,
    1.0,
    outputs=reduced(_smooth_l1_output),
    aten="smooth_l1_loss",
)
def _smooth_l1_loss(op: Op, self: Operand, target: Operand, reduction: int, beta: Float32, result: Out) -> None:
    """A squared loss up to a distance of beta, and an absolute one beyond.

    Before DAV_3510, images in NCHW or NHWC go through TransData if there is no reduction.
    """
    check_floats(op, self, target)
    dtype = promote(self.dtype, target.dtype)
    op.check_cast(dtype, result)
    check_reduction(op, reduction)
    op.check_rank(self, target)
    shape = op.check_broadcast(self, target)
    if reduction == Reduction.NONE:
        op.check_shape(result, shape)
    _check_beta(op, beta)
    if 0 in shape:
        write_empty_loss(op, reduction, result)
        return

    def is_tiled(tensor: Operand) -> bool:
        is_image = tensor.format in _IMAGE_FORMATS and tensor.ndim == 4
        return is_image and reduction == Reduction.NONE and not op.has("regbase")

    def prepared(tensor: Operand) -> Operand:
        x = cast(op, tensor, dtype)
        return op.run(_TRANS_DATA, x, listed=([x], [in_format(x, _TILED_IMAGE)])) if is_tiled(tensor) else x

    x, wanted = spread_both(op, *gathered(op, self, target), shape)
    losses = SMOOTH_L1_LOSS_V2.run(op, prepared(x), prepared(wanted), reduction=reduction, beta=beta)
    if is_tiled(x) and is_tiled(result):
        losses = op.run(_TRANS_DATA, losses, listed=([in_format(losses, _TILED_IMAGE)], [losses]))
    elif is_tiled(x) or is_tiled(wanted):
        op.not_modelled("images beside tensors of another format")
    write(op, losses, result)


@loss_gradient(
    "SmoothL1LossBackward",
    "smooth_l1_loss_grad_v2/op_api/aclnn_smooth_l1_loss_backward.cpp",
    1,
    1.0,
    aten="smooth_l1_loss_backward",
)
def _smooth_l1_loss_backward(
    op: Op, grad_out: Operand, self: Operand, target: Operand, reduction: int, beta: Float32, grad_input: Out
) -> None:
    """The smooth L1 loss's gradient."""
    check_floats(op, grad_out, self, target, grad_input)
    check_reduction(op, reduction)
    _check_beta(op, beta)
    check_shapes(op, grad_out, self, target, out=grad_input)
    if not grad_input.is_empty:
        inputs = [contiguous(op, tensor) for tensor in (grad_out, self, target)]
        inputs = [cast(op, tensor, _common_dtype(op, *inputs)) for tensor in inputs]
        write(op, op.run(SMOOTH_L1_LOSS_GRAD_V2, *inputs, reduction=reduction, beta=beta), grad_input)


@loss("SoftMarginLoss", "soft_margin_loss", 1, outputs=reduced(like_argument(0, broadcasts=2)), aten="soft_margin_loss")
def _soft_margin_loss(op: Op, self: Operand, target: Operand, reduction: int, out: Out) -> None:
    """log(1 + exp(-x * target)) for each element (reduction 0), or their mean (1) or sum (any other)."""
    check_floats(op, self, target, out)
    shape = check_pair(op, self, target, reduction, out)
    is_known = 0 <= reduction <= Reduction.SUM
    if 0 not in shape:
        inputs = spread_both(op, *gathered(op, self, target, promote(self.dtype, target.dtype)), shape)
        write(op, SOFT_MARGIN_LOSS.run(op, *inputs, reduction=reduction if is_known else Reduction.SUM), out)
    elif is_known:
        write_empty_loss(op, reduction, out)


@loss_gradient("SoftMarginLossBackward", "soft_margin_loss_grad", 1, aten="soft_margin_loss_backward")
def _soft_margin_loss_backward(
    op: Op, grad_output: Operand, self: Operand, target: Operand, reduction: int, out: Out
) -> None:
    """The soft margin loss's gradient. The vendor does not check the reduction."""
    check_floats(op, grad_output, self, target, out)
    check_shapes(op, grad_output, self, target, out=out)
    if out.is_empty:
        return
    if not 0 <= reduction <= Reduction.SUM:
        op.not_modelled(f"reduction {reduction}, for which the vendor reads outside a table")
    inputs = [contiguous(op, tensor) for tensor in (grad_output, self, target)]
    inputs = [cast(op, tensor, _common_dtype(op, *inputs)) for tensor in inputs]
    inputs = [spread(op, tensor, out.shape) for tensor in inputs]
    write(op, op.run(SOFT_MARGIN_LOSS_GRAD, *inputs, reduction=reduction), out)
