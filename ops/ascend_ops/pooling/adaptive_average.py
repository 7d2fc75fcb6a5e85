"""Average pooling to a given size, and its gradients."""

import math
from collections.abc import Callable, Sequence

from ascend_ops.arithmetic.kernels import MUL
from ascend_ops.declaring import operator
from ascend_ops.kernels import cast
from ascend_ops.kernels.fill import fill
from ascend_ops.kernels.layout import swapped
from ascend_ops.linalg.precision import ALLOW_FP32_DOWN_PRECISION
from ascend_ops.linalg.products import multiply_batches
from ascend_ops.pooling import average_kernels as kernels
from ascend_ops.pooling.planes import (
    AVERAGES_IN_3D,
    LABELS,
    POOLED_DTYPES,
    as_one_batch,
    batched,
    check_format,
    check_not_empty,
    check_planes,
    deliver,
    image,
    like_self,
    run_channels_last,
    shaped_like,
    with_depth,
)
from ascend_ops.pooling.windows import has_planes
from ascend_ops.reduce.kernels import REDUCE_MEAN
from ascend_sim.authoring import F32, F64, Inference, Op, Operand, Out, Scalar, Shape, Status, TensorSpec

_LARGEST_MATRIX = 2**29 - 1


def resized(rank: int) -> Callable[..., TensorSpec]:
    """The output of an operator whose second argument gives the last `rank` sizes."""

    def output(infer: Inference, x: TensorSpec, size: Sequence[int]) -> TensorSpec:
        wanted = f"output_size is {list(size)}; it must be {rank} sizes, none of them negative"
        fits = has_planes(infer, x, rank) and infer.require(len(size) == rank and min(size) >= 0, wanted)
        return shaped_like(x, (*x.shape[:-rank], *size) if fits else x.shape)

    return output


def _output_3d(infer: Inference, x: TensorSpec, size: Sequence[int]) -> TensorSpec:
    """In PyTorch's words, which programs and their tests look for."""
    expected, shape = "adaptive_avg_pool3d(): Expected", list(x.shape)
    infer.require(0 not in shape[1:], f"{expected} input to have non-zero size for non-batch dimensions: {shape}")
    infer.require(x.ndim in (4, 5), f"{expected} 4D or 5D tensor, but got {shape}")
    return resized(3)(infer, x, size)


def _check_forward(op: Op, rank: int, x: Operand, size: Sequence[int], out: Operand, least: int = 1) -> None:
    check_planes(op, rank, x)
    op.check_dtype(x, POOLED_DTYPES)
    op.check_same_dtype(x, out)
    op.check_same_format(x, out)
    op.check_public_format(x)
    fits = len(size) == rank and min(size) >= least
    op.require(fits, f"outputSize is {list(size)}; it must be {rank} numbers, each at least {least}")
    op.check_shape(out, (*x.shape[:-rank], *size))


def _assist_matrices(op: Op, shape: Shape, pooled: Shape) -> list[Operand]:
    largest = max(pooled[0] * shape[0], shape[1] * pooled[1], math.prod(pooled))
    reason = f"pooling {list(shape)} to {list(pooled)} needs a matrix of more than {_LARGEST_MATRIX} elements"
    op.require(largest <= _LARGEST_MATRIX, reason, Status.INNER_NULLPTR)
    return [x.view((1, 1, *x.shape)) for x in op.run_many(kernels.ASSIST_MATRIX, shape=shape, pooled=pooled)]


def _product(op: Op, a: Operand, b: Operand) -> Operand:
    return multiply_batches(op, a, b, a, ALLOW_FP32_DOWN_PRECISION)


def _pool_by_products(op: Op, x: Operand, plane: Shape) -> Operand:
    left, right, shares = _assist_matrices(op, x.shape[2:], plane)
    left, right = cast(op, left, x.dtype), cast(op, right, x.dtype)
    sums = _product(op, swapped(_product(op, swapped(x), swapped(left))), right)
    return op.run(MUL, sums, cast(op, shares, x.dtype))


def _spread_by_products(op: Op, grad: Operand, plane: Shape) -> Operand:
    left, right, shares = _assist_matrices(op, plane, grad.shape[2:])
    grad = op.run(MUL, grad, cast(op, shares, grad.dtype))
    columns = _product(op, swapped(grad), cast(op, left, grad.dtype))
    return _product(op, swapped(columns), swapped(cast(op, right, grad.dtype)))


def _pool(op: Op, x: Operand, plane: Shape) -> Operand:
    rank = len(plane)
    if set(plane) == {1}:
        return op.run(REDUCE_MEAN, x, axes=tuple(range(2, x.ndim)), keep=True)
    if op.has("regbase"):
        return op.run(kernels.ADAPTIVE_AVG_POOL[rank], x, out=op.temporary(TensorSpec(x.shape[:2] + plane, x.dtype)))
    if rank == 3:
        return run_channels_last(op, kernels.ADAPTIVE_AVG_POOL[3], x, plane)
    return _pool(op, with_depth(x), (1, *plane)) if AVERAGES_IN_3D[op.arch] else _pool_by_products(op, x, plane)


def _spread(op: Op, grad: Operand, x: Operand, out: Operand) -> Operand:
    rank, plane = x.ndim - 2, x.shape[2:]
    if set(grad.shape[2:]) == {1}:
        share = op.constant(Scalar(1 / math.prod(plane), F32), x.dtype)
        return cast(op, op.run(MUL, fill(op, x.shape, share), grad), out.dtype)
    if op.has("regbase"):
        return op.run(kernels.ADAPTIVE_AVG_POOL_GRAD[rank], grad, out=op.temporary(TensorSpec(x.shape, x.dtype)))
    if rank == 2 and not op.has("a2_kernels"):
        return _spread_by_products(op, grad, plane)
    if rank == 2:
        grad, plane = with_depth(grad), (1, *plane)
    return run_channels_last(op, kernels.ADAPTIVE_AVG_POOL_GRAD[3], as_one_batch(grad), plane)


@operator(
    "aclnnAdaptiveAvgPool2d",
    "ops-nn/pooling/adaptive_avg_pool2d/op_api/aclnn_adaptive_avg_pool2d.cpp",
    outputs=resized(2),
    sample=lambda dtype: (image(dtype, 8, 8), [3, 3]),
    aten="_adaptive_avg_pool2d",
)
def _adaptive_avg_pool_2d(op: Op, self: Operand, output_size: Sequence[int], out: Out) -> None:
    """Averages each plane down to a size. The format must be NCHW, or NCL without a batch.

    DAV_1001 does it with two matrix products in float16, unless the size is 1 by 1.
    """
    _check_forward(op, 2, self, output_size, out, least=0 if op.has("regbase") else 1)
    check_format(op, self, LABELS[self.ndim])
    if op.has("regbase"):
        check_not_empty(op, self, -2)
    if not (self.is_empty or out.is_empty):
        deliver(op, _pool(op, batched(op, self, 2), tuple(output_size)), out)


@operator(
    "aclnnAdaptiveAvgPool3d",
    "ops-nn/pooling/adaptive_avg_pool3d/op_api/aclnn_adaptive_avg_pool3d.cpp",
    outputs=_output_3d,
    sample=lambda dtype: (image(dtype, 8, 8, 8), [3, 3, 3]),
    aten="_adaptive_avg_pool3d",
)
def _adaptive_avg_pool_3d(op: Op, self: Operand, output_size: Sequence[int], out: Out) -> None:
    """Averages the last three axes down to a size. Only DAV_3510 takes an empty batch.

    DAV_1001 has no kernel for any size but 1 by 1 by 1. We refuse that at the launch; a card may do so earlier.
    """
    _check_forward(op, 3, self, output_size, out)
    check_not_empty(op, self, op.has("regbase"))
    if op.has("regbase"):
        check_format(op, self, "NCDHW", "NCHW", "ND")
    if not self.is_empty:
        deliver(op, _pool(op, batched(op, self, 3), tuple(output_size)), out)


def _check_gradient(op: Op, rank: int, grad: Operand, x: Operand, out: Operand) -> None:
    check_planes(op, rank, x)
    op.check_rank(grad, out, least=x.ndim, most=x.ndim)
    op.check_shape(grad, x.shape[:-rank] + grad.shape[-rank:])
    op.check_same_dtype(x, grad)
    op.check_same_format(x, grad)
    op.check_public_format(x)


@operator(
    "aclnnAdaptiveAvgPool2dBackward",
    "ops-nn/pooling/adaptive_avg_pool2d_grad/op_api/aclnn_adaptive_avg_pool2d_backward.cpp",
    outputs=like_self,
    sample=lambda dtype: (image(dtype, 3, 3), image(dtype, 8, 8)),
    aten="_adaptive_avg_pool2d_backward",
)
def _adaptive_avg_pool_2d_backward(op: Op, grad_output: Operand, self: Operand, out: Out) -> None:
    """The gradient of aclnnAdaptiveAvgPool2d. DAV_1001 and DAV_2002 use two matrix products in float16."""
    _check_gradient(op, 2, grad_output, self, out)
    op.require(min(*self.shape, *grad_output.shape) >= 0, "self or gradOutput has a negative size")
    op.check_shape(out, self.shape[:-2] + out.shape[-2:])
    op.check_dtype(self, POOLED_DTYPES)
    if not (self.is_empty or grad_output.is_empty):
        deliver(op, _spread(op, batched(op, grad_output, 2), batched(op, self, 2), out), out)


@operator(
    "aclnnAdaptiveAvgPool3dBackward",
    "ops-nn/pooling/adaptive_avg_pool3d_grad/op_api/aclnn_adaptive_avg_pool3d_backward.cpp",
    outputs=like_self,
    sample=lambda dtype: (image(dtype, 3, 3, 3), image(dtype, 8, 8, 8)),
    aten="_adaptive_avg_pool3d_backward",
)
def _adaptive_avg_pool_3d_backward(op: Op, grad_output: Operand, self: Operand, out: Out) -> None:
    """The gradient of aclnnAdaptiveAvgPool3d. DAV_1001 and DAV_2002 have it only for the size 1 by 1 by 1."""
    _check_gradient(op, 3, grad_output, self, out)
    start, is_global = int(op.has("regbase")), grad_output.shape[-3:] == (1, 1, 1)
    check_not_empty(op, self, start)
    check_not_empty(op, grad_output, -3)
    op.check_shape(out, out.shape[:start] + self.shape[start:])
    op.check_dtype(self, {*POOLED_DTYPES[op.arch], *[F64] * (is_global or not op.has("a2_kernels"))})
    op.check_same_dtype(self, out)
    op.check_same_format(self, out)
    op.require(is_global or AVERAGES_IN_3D[op.arch], "gradOutput's last three sizes must be 1 on this SoC")
    if not self.is_empty:
        deliver(op, _spread(op, batched(op, grad_output, 3), batched(op, self, 3), out), out)
