"""The products whose right-hand matrix is already in FRACTAL_NZ."""

import math
from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.kernels import write
from ascend_ops.kernels.layout import swapped
from ascend_ops.linalg.addmm import check_addend, combine
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.linalg.matmul import check_depth, multiply_stacks, product_output
from ascend_ops.linalg.operands import TILE, is_transposed
from ascend_ops.linalg.precision import FLOAT32_RESULT, KEEP_DTYPE, USE_FP32_ADD, check_dtypes
from ascend_ops.linalg.products import multiply
from ascend_ops.promotion import to_float
from ascend_ops.steps import fill_output
from ascend_sim.authoring import BF16, F16, F32, DType, Int8, Op, Operand, Out, Scalar, Status, TensorSpec, in_format

_MATMUL = "ops-nn/matmul/mat_mul_v3/op_host/op_api"
#: The width of a float32 weight's tiles.
_FLOAT32_COLUMNS = 8


def _matrices(dtype: DType, *batch: int) -> tuple[Any, ...]:
    return TensorSpec((*batch, 16, 32), dtype), in_format(TensorSpec((*batch, 32, 48), dtype), NZ)


def _check_weight(op: Op, a: Operand, weight: Operand) -> None:
    op.require(weight.format == NZ, f"{weight.name} has format {weight.format}; it must be {NZ}")
    op.check_rank(a, weight, least=2, most=2)
    _check_storage_rank(op, weight)
    op.require(1 not in weight.shape, f"{weight.name} is {weight!r}; its sizes must exceed 1")
    check_depth(op, a, weight)


def _check_storage_rank(op: Op, weight: Operand) -> None:
    reason = f"{weight.name} has a storage of shape {list(weight.storage_shape)}; it must have {weight.ndim + 2} axes"
    op.require(len(weight.storage_shape) == weight.ndim + 2, reason)


def _check_storage_size(op: Op, weight: Operand, status: int) -> None:
    columns = _FLOAT32_COLUMNS if weight.dtype == F32 else TILE
    wanted = math.prod(-(-size // side) * side for size, side in zip(weight.shape, (TILE, columns), strict=True))
    reason = f"{weight.name} has a storage of shape {list(weight.storage_shape)}; its tiles take {wanted} elements"
    op.require(math.prod(weight.storage_shape) == wanted, reason, status)


def _check_narrow(op: Op, a: Operand, weight: Operand) -> None:
    op.require(op.has("cube_float32"), "this SoC does not have this operator")
    op.check_dtype(a, {F16, BF16})
    op.check_same_dtype(a, weight)


@operator(
    "aclnnMatmulWeightNz",
    f"{_MATMUL}/aclnn_matmul.cpp",
    outputs=lambda infer, a, b, _: product_output(infer, a, b, rank=2),
    sample=lambda dtype: (*_matrices(dtype), KEEP_DTYPE),
)
def _matmul(op: Op, self: Operand, mat2: Operand, out: Out, cube_math_type: Int8) -> None:
    """aclnnMm for a weight in FRACTAL_NZ, which may be a transposed view. DAV_1001 does not have it.

    Only DAV_2201 takes float32, and the values of a float32 weight are not modelled.
    """
    op.require(op.has("cube_float32") or op.has("tiled_filters"), "this SoC does not have this operator")
    check_dtypes(op, self, mat2, out, mode=cube_math_type)
    if op.has("regbase") or not op.has("cube_float32"):
        op.require(F32 not in (self.dtype, mat2.dtype), f"on this SoC float32 cannot meet a weight in {NZ}")
    narrows = cube_math_type == KEEP_DTYPE and (self.dtype, out.dtype) == (F32, F16)
    op.require(not narrows, "self is float32 and cubeMathType is 0, so out cannot be float16")
    op.require({self.dtype, mat2.dtype} != {F16, BF16}, "float16 and bfloat16 cannot be mixed")
    _check_weight(op, self, mat2)
    if self.is_empty or mat2.is_empty:
        fill_output(op, out, 0)
        return
    _check_storage_size(op, swapped(mat2) if is_transposed(mat2) else mat2, Status.INNER_NULLPTR)
    if mat2.dtype == F32:
        op.not_modelled(f"float32 tiles that are {_FLOAT32_COLUMNS} wide")
    product = multiply(op, self, mat2, out, cube_math_type)
    op.require(product.size == out.size, f"out is {out!r}; it must be {list(product.shape)}", Status.INNER_NULLPTR)
    write(op, product.reshape(out.shape), out)


@operator(
    "aclnnAddmmWeightNz",
    f"{_MATMUL}/aclnn_addmm.cpp",
    outputs=lambda infer, c, a, b, *_: product_output(infer, a, b, c, rank=2),
    sample=lambda dtype: (TensorSpec((48,), dtype), *_matrices(dtype), 1, 1, KEEP_DTYPE),
)
def _addmm(
    op: Op, self: Operand, mat1: Operand, mat2: Operand, beta: Scalar, alpha: Scalar, out: Out, cube_math_type: Int8
) -> None:
    """aclnnAddmm for a 16-bit weight in FRACTAL_NZ, on DAV_2201 and DAV_3510. The other tensors must be ND."""
    _check_narrow(op, mat1, mat2)
    for x in self, mat1:
        op.require(x.format == ND, f"{x.name} has format {x.format}; it must be {ND}")
    check_dtypes(op, mat1, mat2, self, out, mode=cube_math_type)
    _check_weight(op, mat1, mat2)
    _check_storage_size(op, mat2, Status.PARAM_INVALID)
    check_addend(op, self, mat1, mat2, out)
    if not (self.is_empty or out.is_empty):
        write(op, combine(op, self, mat1, mat2, to_float(beta), to_float(alpha), out, cube_math_type), out)


@operator(
    "aclnnBatchMatMulWeightNz",
    "ops-nn/matmul/batch_mat_mul_v3/op_host/op_api/aclnn_batch_matmul.cpp",
    outputs=lambda infer, a, b, _: product_output(infer, a, b, rank=3),
    sample=lambda dtype: (*_matrices(dtype, 2), KEEP_DTYPE),
)
def _batch_matmul(op: Op, self: Operand, mat2: Operand, out: Out, cube_math_type: Int8) -> None:
    """aclnnBatchMatMul for 16-bit weights in FRACTAL_NZ, on DAV_2201 and DAV_3510."""
    _check_narrow(op, self, mat2)
    op.check_dtype(out, {self.dtype, F32})
    op.require(FLOAT32_RESULT <= cube_math_type <= USE_FP32_ADD, f"cubeMathType is {cube_math_type}; it must be 0 to 4")
    _check_storage_rank(op, mat2)
    wide = op.has("regbase") and cube_math_type == USE_FP32_ADD
    multiply_stacks(op, self, mat2, out, FLOAT32_RESULT if wide else cube_math_type)
