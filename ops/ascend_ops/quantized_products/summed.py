"""aclnnQuantMatmulReduceSumWeightNz."""

from collections.abc import Sequence
from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.linalg.kernels import NZ
from ascend_ops.nn.common import present
from ascend_ops.normalization.common import SUM_ORDER
from ascend_ops.quantization.launching import Formula, kernel_limit, launch
from ascend_ops.quantized_products.scales import exact_product
from ascend_sim.authoring import (
    BF16,
    F32,
    I8,
    Array,
    DType,
    Engine,
    Op,
    Operand,
    Out,
    PerArch,
    Status,
    TensorSpec,
    as_product,
    in_format,
)

_HAS_KERNEL = PerArch(dav_1001=False, dav_2002=False, dav_2201=True, dav_3510=False)


def _values(x1: Array, x2: Array, scale1: Array, scale2: Array, *_: object) -> list[Array]:
    return [(exact_product(x1, x2).astype(F32) * scale2 * scale1[..., None]).sum(0)]


def _sample(dtype: DType) -> tuple[Any, ...]:
    matrices = TensorSpec((2, 16, 64), dtype), in_format(TensorSpec((2, 64, 32), dtype), NZ)
    return *matrices, TensorSpec((2, 16), F32), TensorSpec(32, BF16), *[None] * 5, False, False, 0, [0], False


@operator(
    "aclnnQuantMatmulReduceSumWeightNz",
    "ops-nn/matmul/quant_matmul_reduce_sum/op_host/op_api/aclnn_quant_matmul_reduce_sum.cpp",
    outputs=lambda infer, x1, x2, *_: TensorSpec(x1.shape[1:2] + x2.shape[2:], BF16),
    sample=_sample,
)
def _quant_matmul_reduce_sum(
    op: Op,
    x1: Operand,
    x2: Operand,
    x1_scale: Operand,
    x2_scale: Operand,
    y_scale: Operand | None,
    x1_offset: Operand | None,
    x2_offset: Operand | None,
    y_offset: Operand | None,
    bias: Operand | None,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
    dims: Sequence[int],
    keep_dims: bool,
    out: Out,
) -> None:
    """The sum over the batch of (x1 @ x2) * x1Scale * x2Scale, for int8 matrices. We round the sum once."""
    reserved = [y_scale, x1_offset, x2_offset, y_offset, bias]
    for x in present(*reserved):
        op.require(x.is_empty, f"{x.name} is given; it must be null or empty")
    op.require(
        not (transpose_x1 or transpose_x2 or keep_dims or group_size > 0), "it takes no transpose, groups or keepDims"
    )
    for x, dtype in (x1, I8), (x2, I8), (x1_scale, F32), (x2_scale, BF16), (out, BF16):
        op.check_dtype(x, {dtype})
        op.require((x.format == NZ) == (x is x2), f"{x.name} has format {x.format}; x2 must be {NZ}, and only x2")
    op.check_rank(x1, x2, least=3, most=3)
    (batch, m, k), n = x1.shape, x2.shape[2]
    for x, shape in (x2, (batch, k, n)), (x1_scale, (batch, m)), (x2_scale, (n,)):
        op.check_shape(x, shape)
    op.require(out.shape == (m, n), f"out is {list(out.shape)}; it must be {[m, n]}", Status.INNER_NULLPTR)
    limits = kernel_limit(_HAS_KERNEL[op.arch], "needs Atlas A2 or A3")
    limits["dims must be [0], and no matrix may be empty"] = list(dims) == [0] and x1.size and x2.size
    formula = Formula(
        "QuantMatmulReduceSum", _values, as_product(lambda *_: (batch, m, n, k)), SUM_ORDER, Engine.AI_CORE
    )
    attributes = *[None] * len(reserved), False, False, group_size, dims, False
    launch(op, formula, [x1, x2, x1_scale, x2_scale], attributes, [out], limits=limits)
