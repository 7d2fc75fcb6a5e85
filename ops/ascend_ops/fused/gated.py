"""Fast GELU, and the units in which one half of a tensor gates the other: SwiGLU and GeGLU."""

import math
from typing import Any

import numpy as np

from ascend_ops.activations.kernels import SMOOTH, sigmoid
from ascend_ops.declaring import operator
from ascend_ops.fused.common import (
    FROM_310P,
    check_alike,
    has_shape,
    launch,
    like,
    tiling_requires,
    tiling_requires_shape,
)
from ascend_ops.nn.activation_kernels import factored_gelu_gradient, gelu_gradient, gelu_values, silu_gradient
from ascend_ops.nn.common import CORE_FLOATS, rows, same_call
from ascend_ops.outputs import like_input
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    Array,
    Checks,
    Chip,
    DType,
    Inference,
    Kernel,
    Op,
    Operand,
    Out,
    PerArch,
    Shape,
    TensorSpec,
    along,
    dtype_table,
    elementwise,
    widen,
)

_FAST_GELU_SLOPE = 1.702
_FAST_GELU_DTYPES = dtype_table(a2_kernels=[F32, F16, BF16])
_APPROXIMATIONS = "none", "tanh"
#: What the bytes of a half must be a multiple of, from the split axis on.
_SWIGLU_BLOCK = PerArch(dav_1001=1, dav_2002=64, dav_2201=1, dav_3510=1)
_GEGLU_GRADIENT_HAS_ERF = PerArch(dav_1001=True, dav_2002=False, dav_2201=True, dav_3510=True)

_silu_product = elementwise(lambda gate, x: gate * sigmoid(gate) * x)


@elementwise
def _silu_product_gradient(gate: Array, first: Array, second: Array) -> Any:
    opening = sigmoid(gate)
    return (opening * (1 - opening) * gate + opening) * first * second


def _swiglu_gradient(chip: Chip, dx: Array, dy: Array, x: Array, *, dim: int) -> None:
    (of_gate, of_values), (gate, values) = np.split(dx, 2, dim), np.split(x, 2, dim)
    _silu_product_gradient(chip, of_gate, gate, *((values, dy) if dx.dtype == F32 else (dy, values)))
    _silu_product(chip, of_values, gate, dy)


def _gate_and_values(x: Array, dim: int, left: bool) -> list[Array]:
    return np.split(x, 2, dim)[:: 1 if left else -1]


def _geglu(chip: Chip, out: Array, activated: Array, x: Array, *, dim: int, approximate: int, left: bool) -> None:
    gate, values = _gate_and_values(widen(x), dim, left)
    exact = gelu_values(gate, _APPROXIMATIONS[approximate])
    chip.store(activated, exact)
    keeps_digits = out.dtype == BF16 and not chip.arch.has("regbase")
    chip.store(out, (exact if keeps_digits else widen(activated)) * values)


def _geglu_gradient(chip: Chip, dx: Array, *inputs: Array, dim: int, approximate: int, left: bool) -> None:
    dy, x, activated = map(widen, inputs)
    (of_gate, of_values), (gate, values) = _gate_and_values(dx, dim, left), _gate_and_values(x, dim, left)
    incoming, is_a2_kernel = dy * values, chip.arch.has("a2_kernels") and not chip.arch.has("regbase")
    if is_a2_kernel and dx.dtype == F16:
        chip.store(of_gate, incoming)
        incoming = widen(of_gate)
    if is_a2_kernel and approximate:
        chip.store(of_gate, factored_gelu_gradient(incoming, gate))
    else:
        chip.store(of_gate, gelu_gradient(incoming, gate, _APPROXIMATIONS[approximate]))
    chip.store(of_values, dy * activated)


def _check_gradient_tiling(checks: Checks, *_: Operand, approximate: int, **__: object) -> None:
    checks.require(approximate or _GEGLU_GRADIENT_HAS_ERF[checks.arch], "approximate is 0; this SoC has only 1, tanh")


_FAST_GELU = Kernel(
    "FastGelu",
    compute=elementwise(lambda x: x * sigmoid(_FAST_GELU_SLOPE * x)),
    work="function",
    fidelity=SMOOTH,
    hardware=same_call("aclnnFastGelu"),
)
_FAST_GELU_GRAD = Kernel(
    "FastGeluGrad",
    compute=elementwise(lambda dy, x: silu_gradient(dy, _FAST_GELU_SLOPE * x)),
    work="function",
    fidelity=SMOOTH,
    hardware=same_call("aclnnFastGeluBackward"),
)
_SWIGLU = Kernel(
    "SwiGlu",
    engine=FROM_310P,
    compute=lambda chip, out, x, dim: _silu_product(chip, out, *np.split(x, 2, dim)),
    work=along("gate", "dim"),
    fidelity=SMOOTH,
    hardware=same_call("aclnnSwiGlu"),
)
_SWIGLU_GRAD = Kernel(
    "SwiGluGrad",
    engine=FROM_310P,
    compute=_swiglu_gradient,
    work="function",
    fidelity=SMOOTH,
    hardware=same_call("aclnnSwiGluGrad"),
)
_GEGLU = Kernel(
    "GeGluV2",
    compute=_geglu,
    work=along("gate", "dim"),
    fidelity=SMOOTH,
    hardware=lambda out, gelu, x, **attributes: [("aclnnGeGluV3", x, *attributes.values(), out, gelu)],
)
_GEGLU_GRAD = Kernel(
    "GeGluGradV2",
    compute=_geglu_gradient,
    work="series",
    fidelity=SMOOTH,
    tiling=_check_gradient_tiling,
    hardware=same_call("aclnnGeGluV3Backward"),
)


def _fast(op: Op, kernel: Kernel, inputs: list[Operand], out: Operand) -> None:
    op.check_same_dtype(*inputs, out)
    op.check_dtype(out, _FAST_GELU_DTYPES)
    op.check_same_shape(*inputs, out)
    op.check_rank(out)
    op.check_same_format(*inputs, out)
    if not out.is_empty:
        launch(op, kernel, inputs, [out])


@operator("aclnnFastGelu", "ops-nn/activation/fast_gelu", outputs=like_input())
def _fast_gelu(op: Op, self: Operand, out: Out) -> None:
    """x * sigmoid(1.702 * x). From Atlas A2 on."""
    _fast(op, _FAST_GELU, [self], out)


@operator("aclnnFastGeluBackward", "ops-nn/activation/fast_gelu_grad", outputs=lambda infer, _, x: like(x))
def _fast_gelu_backward(op: Op, grad_output: Operand, self: Operand, grad_input: Out) -> None:
    """The gradient of aclnnFastGelu."""
    _fast(op, _FAST_GELU_GRAD, [grad_output, self], grad_input)


def _halved(shape: Shape, axis: int) -> Shape:
    return tuple(size // 2 if at == axis else size for at, size in enumerate(shape))


def _half(infer: Inference, x: TensorSpec, dim: int, *_: object) -> TensorSpec:
    return TensorSpec(_halved(x.shape, infer.axis(dim, x.ndim)), x.dtype)


def _half_sample(dtype: DType) -> TensorSpec:
    return TensorSpec(_halved(rows(dtype).shape, 1), dtype)


def _swiglu_axis(op: Op, x: Operand, dim: int) -> int:
    tiling_requires(op, -x.ndim <= dim < x.ndim, f"dim is {dim}, but x has {x.ndim} dimensions")
    run = math.prod(x.shape[dim:])
    tiling_requires(op, run % 2 == 0, f"x is {list(x.shape)}; its size on dim {dim} must be even")
    block = _SWIGLU_BLOCK[op.arch]
    reason = f"x is {list(x.shape)}; on this SoC each half, from dim {dim} on, must be a multiple of {block} bytes"
    tiling_requires(op, run // 2 * x.dtype.itemsize % block == 0, reason)
    if x.shape[dim] % 2:
        op.not_modelled(f"an odd size on dim {dim}, which the tiling accepts if a later size is even")
    return dim % x.ndim


@operator(
    "aclnnSwiGlu",
    "ops-nn/activation/swi_glu/op_host/swi_glu_def.cpp",
    outputs=_half,
    sample=lambda dtype: (TensorSpec((4, 64), dtype), -1),
)
def _swiglu(op: Op, x: Operand, dim: int, out: Out) -> None:
    """SiLU of the first half along dim, times the second half. It follows the kernel's definition and tiling."""
    check_alike(op, x, out)
    if x.is_empty:
        tiling_requires(op, out.is_empty, "x is empty, but out is not")
    elif has_shape(op, _halved(x.shape, axis := _swiglu_axis(op, x, dim)), out):
        launch(op, _SWIGLU, [x], [out], dim=axis)


@operator(
    "aclnnSwiGluGrad",
    "ops-nn/activation/swi_glu_grad/op_host/swi_glu_grad_def.cpp",
    outputs=lambda infer, _, x, __: like(x),
    sample=lambda dtype: (TensorSpec((4, 32), dtype), TensorSpec((4, 64), dtype), -1),
)
def _swiglu_backward(op: Op, y_grad: Operand, x: Operand, dim: int, out: Out) -> None:
    """The gradient of aclnnSwiGlu. It follows the kernel's definition and tiling."""
    check_alike(op, y_grad, x, out)
    if x.is_empty:
        return
    axis = _swiglu_axis(op, x, dim)
    if op.has("regbase"):
        tiling_requires_shape(op, _halved(x.shape, axis), y_grad)
    if has_shape(op, _halved(x.shape, axis), y_grad) and has_shape(op, x.shape, out):
        launch(op, _SWIGLU_GRAD, [y_grad, x], [out], dim=axis)


def _geglu_axis(op: Op, x: Operand, dim: int, approximate: int, *halves: Operand) -> int:
    axis = op.check_axis(dim, x)
    op.require(x.ndim and x.shape[axis] % 2 == 0, f"self is {list(x.shape)}; its size on dim {dim} must be even")
    for half in halves:
        op.check_shape(half, _halved(x.shape, axis))
    op.require(approximate in (0, 1), f"approximate is {approximate}; it must be 0 for erf or 1 for tanh")
    return axis


def _halves(infer: Inference, *inputs: Any) -> tuple[TensorSpec, ...]:
    return (_half(infer, *inputs),) * 2


_GEGLU_SOURCE = "ops-nn/activation/ge_glu_v2/op_host/op_api/aclnn_geglu.cpp"
_GEGLU_GRAD_SOURCE = "ops-nn/activation/ge_glu_grad_v2/op_host/op_api/aclnn_geglu_backward.cpp"


@operator("aclnnGeGluV3", _GEGLU_SOURCE, outputs=_halves, sample=lambda dtype: (rows(dtype), -1, 1, False))
def _geglu_v3(op: Op, self: Operand, dim: int, approximate: int, activate_left: bool, out: Out, out_gelu: Out) -> None:
    """GELU of one half along dim, times the other half. outGelu gets the GELU, which the gradient needs."""
    for tensor in self, out, out_gelu:
        op.check_dtype(tensor, CORE_FLOATS)
    op.check_rank(self)
    axis = _geglu_axis(op, self, dim, approximate, out, out_gelu)
    if not self.is_empty:
        op.check_same_dtype(self, out, out_gelu)
        launch(op, _GEGLU, [self], [out, out_gelu], dim=axis, approximate=approximate, left=activate_left)


@operator("aclnnGeGlu", _GEGLU_SOURCE, outputs=_halves, sample=lambda dtype: (rows(dtype), -1, 1))
def _geglu_v1(op: Op, self: Operand, dim: int, approximate: int, out: Out, out_gelu: Out) -> None:
    """As aclnnGeGluV3, with the GELU on the second half."""
    _geglu_v3(op, self, dim, approximate, False, out, out_gelu)


@operator(
    "aclnnGeGluV3Backward",
    _GEGLU_GRAD_SOURCE,
    outputs=lambda infer, _, x, *__: like(x),
    sample=lambda dtype: (_half_sample(dtype), rows(dtype), _half_sample(dtype), -1, 1, False),
)
def _geglu_v3_backward(
    op: Op,
    grad_output: Operand,
    self: Operand,
    gelu: Operand,
    dim: int,
    approximate: int,
    activate_left: bool,
    grad_input: Out,
) -> None:
    """The gradient of aclnnGeGluV3."""
    check_alike(op, grad_output, self, gelu, grad_input)
    op.check_same_shape(self, grad_input)
    axis = _geglu_axis(op, self, dim, approximate, grad_output, gelu)
    if not self.is_empty:
        inputs = [grad_output, self, gelu]
        launch(op, _GEGLU_GRAD, inputs, [grad_input], dim=axis, approximate=approximate, left=activate_left)


@operator(
    "aclnnGeGluBackward",
    _GEGLU_GRAD_SOURCE,
    outputs=lambda infer, _, x, *__: like(x),
    sample=lambda dtype: (_half_sample(dtype), rows(dtype), _half_sample(dtype), -1, 1),
)
def _geglu_backward(
    op: Op, grad_output: Operand, self: Operand, gelu: Operand, dim: int, approximate: int, grad_input: Out
) -> None:
    """The gradient of aclnnGeGlu."""
    _geglu_v3_backward(op, grad_output, self, gelu, dim, approximate, False, grad_input)
