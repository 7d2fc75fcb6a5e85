"""What the quantised grouped products with a fused step share. One tensor holds the weights of all experts."""

from typing import Any

from ascend_ops.grouped.call import lies_transposed
from ascend_ops.linalg.kernels import NZ
from ascend_ops.quantization.codes import NIBBLES
from ascend_ops.quantization.launching import INT4_PER_INT32, target
from ascend_sim.authoring import F32, I8, I32, I64, Engine, Op, Operand, Shape, Soc, TensorSpec, Work, within_ulp

SUMMED = within_ulp(
    8,
    "a chosen tolerance, on the sum of the products' magnitudes: we follow no order of the float32 steps",
    of_magnitudes=True,
    in_float32=True,
)


def on_split_cores(soc: Soc, *_: object, **__: object) -> Engine | None:
    return Engine.MIX_AIC if soc.arch.has("split_cores") else None


def values_shape(x: TensorSpec) -> Shape:
    """An int32 holds eight int4 values, along the axis that lies innermost."""
    inner = x.ndim - 1 - (x.ndim > 1 and x.strides[-2] == 1 and x.strides[-1] != 1)
    return tuple(size * INT4_PER_INT32 if x.dtype == I32 and at == inner else size for at, size in enumerate(x.shape))


def check_operands(op: Op, x: Operand, weight: Operand, listed: Operand) -> tuple[int, int, int, int]:
    """Returns the experts, M, K and N."""
    op.check_rank(x, least=2, most=2)
    op.check_rank(weight, least=3, most=3)
    op.check_rank(listed, least=1, most=1)
    op.check_dtype(listed, {I64})
    (rows, depth), (experts, own_depth, columns) = values_shape(x), values_shape(weight)
    op.require(depth == own_depth, f"{x.name} has rows of {depth} and {weight.name} columns of {own_depth}")
    if weight.format == NZ and lies_transposed(weight):
        op.not_modelled(f"a transposed weight in {NZ}")
    return experts, rows, depth, columns


def holding(x: Operand, weight: Operand) -> dict[str, Any]:
    """The attributes with which a kernel decodes them."""
    return {"held": (target(x), target(weight)), "transposed": lies_transposed(weight) and target(weight) in NIBBLES}


def grouped_work(x: TensorSpec, weight: TensorSpec, columns: int, written: int) -> Work:
    """The sizes of the groups are values, so the cost model assumes them."""
    (rows, depth), experts = values_shape(x), weight.shape[0]
    return Work(
        "matmul",
        x.nbytes + weight.nbytes,
        written,
        weight.dtype if weight.dtype.itemsize == 1 else I8,
        cube_operations=2 * rows * depth * columns,
        product=(1, rows, columns, depth),
        groups=experts,
        result_dtype=I8 if written < 2 * rows * columns else F32,
    )
