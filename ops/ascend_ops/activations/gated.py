"""aclnnGlu and aclnnGluBackward: the first half of an axis, times the sigmoid of the second."""

import numpy as np

from ascend_ops.activations.kernels import SMOOTH, sigmoid
from ascend_ops.activations.template import WITH_FLOAT64, activation
from ascend_ops.arithmetic.kernels import MUL, SUB
from ascend_ops.creation.concat_kernels import concat, resized
from ascend_ops.kernels import contiguous, write
from ascend_ops.nn.common import same_call
from ascend_ops.pointwise import gathered, sample, tensors_and
from ascend_ops.reduce.topk_kernels import SPLIT_V
from ascend_ops.unary.kernels import SIGMOID
from ascend_sim.authoring import (
    F16,
    F32,
    F64,
    Array,
    Chip,
    Inference,
    Kernel,
    Op,
    Operand,
    Out,
    Shape,
    TensorSpec,
    along,
    elementwise,
    widen,
)

_gate = elementwise(lambda values, gates: values * sigmoid(gates))


def _glu_values(chip: Chip, out: Array, x: Array, axis: int) -> None:
    values, gates = np.split(x, 2, axis)
    if out.dtype == F16 and not chip.arch.has("regbase"):
        chip.store(out, sigmoid(widen(gates)))
        chip.store(out, widen(out) * widen(values))
    else:
        _gate(chip, out, values, gates)


def _halved(shape: Shape, axis: int) -> Shape:
    return resized(shape, axis, shape[axis] // 2)


def _gradient(chip: Chip, out: Array, gradient: Array, x: Array, axis: int) -> None:
    values, gates = np.split(widen(x), 2, axis)
    opening = sigmoid(gates)
    to_values = widen(gradient) * opening
    chip.store(out, np.concatenate([to_values, to_values * values * (1 - opening)], axis))


GLU = Kernel(
    "GLU",
    infer=lambda x, axis: TensorSpec(_halved(x.shape, axis), x.dtype),
    compute=_glu_values,
    work=along("gate", "axis"),
    fidelity=SMOOTH,
    hardware=same_call("aclnnGlu"),
)
GLU_GRAD = Kernel(
    "GLUGrad",
    infer=lambda gradient, x, axis: TensorSpec(x.shape, x.dtype),
    compute=_gradient,
    work="function",
    fidelity=SMOOTH,
    hardware=same_call("aclnnGluBackward"),
)


def _check_halves(op: Op, x: Operand, dim: int, half: Operand) -> int:
    """Returns the axis."""
    op.check_dtype(x, WITH_FLOAT64)
    op.check_rank(x, least=1)
    axis = op.check_axis(dim, x)
    op.require(x.shape[axis] % 2 == 0, f"axis {axis} of self has size {x.shape[axis]}; it must be even")
    op.check_shape(half, _halved(x.shape, axis))
    return axis


def _values_and_opening(op: Op, x: Operand, axis: int) -> tuple[Operand, Operand]:
    values, gates = op.run_many(SPLIT_V, x, axis=axis, sizes=(x.shape[axis] // 2,) * 2)
    return values, op.run(SIGMOID, gates)


def _output(infer: Inference, x: TensorSpec, dim: int) -> TensorSpec:
    axis = infer.axis(dim, x.ndim)
    return infer.tensor(_halved(x.shape, axis) if x.ndim else (), x.dtype)


@activation("Glu", "glu", outputs=_output, sample=tensors_and(1, -1), aten="glu")
def _glu(op: Op, self: Operand, dim: int, out: Out) -> None:
    """The first half of an axis, times the sigmoid of the second. Before Atlas A2 it takes three kernels."""
    op.check_dtype(out, WITH_FLOAT64)
    axis = _check_halves(op, self, dim, out)
    if not self.is_empty:
        x, is_fused = contiguous(op, self), op.has("a2_kernels") and self.dtype != F64
        write(op, op.run(GLU, x, axis=axis) if is_fused else op.run(MUL, *_values_and_opening(op, x, axis)), out)


@activation(
    "GluBackward",
    "glu_grad",
    outputs=lambda infer, gradient, x, dim: infer.tensor(x.shape, x.dtype),
    sample=lambda dtype: (TensorSpec((4, 4), dtype), sample(dtype), -1),
    aten="glu_backward",
)
def _glu_backward(op: Op, grad_out: Operand, self: Operand, dim: int, out: Out) -> None:
    """GLU's gradient. Only DAV_3510 has one kernel for it; elsewhere bfloat16 is rounded after each step."""
    op.check_same_dtype(self, grad_out, out)
    axis = _check_halves(op, self, dim, grad_out)
    op.check_same_shape(self, out)
    if self.is_empty:
        return
    if op.has("regbase") and self.dtype != F64:
        x, incoming = gathered(op, self, grad_out)
        write(op, op.run(GLU_GRAD, incoming, x, axis=axis), out)
        return
    x, incoming = gathered(op, self, grad_out, F32 if self.dtype == F16 else None)
    values, opening = _values_and_opening(op, x, axis)
    to_values = op.run(MUL, incoming, opening)
    to_gates = op.run(MUL, op.run(SUB, values, op.run(MUL, values, opening)), to_values)
    write(op, concat(op, [to_values, to_gates], axis), out)
