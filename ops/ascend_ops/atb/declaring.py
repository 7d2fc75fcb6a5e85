"""How an operation of ATB is declared. Its host tensors are arrays, and a flag says that a tensor is FRACTAL_NZ."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ascend_ops.declaring import ATB_PORTED, Function, operator
from ascend_ops.kernels import contiguous
from ascend_sim.authoring import BF16, F16, Kernel, Op, Operand, TensorSpec, dtype_table

HALVES = dtype_table(F16, bf16=[BF16])


def operation(name: str, folder: str, **declaration: Any) -> Callable[[Function], Function]:
    source = f"ascend-transformer-boost/src/ops/ops_infer/{folder}/{folder}_operation.cpp"
    declaration.setdefault("archs", ATB_PORTED)

    def declare(function: Function) -> Function:
        function.__doc__ = f"{inspect.getdoc(function)}\n\nIt is an operation of ATB, and follows ATB's docs."
        return operator(name, source, in_c=False, **declaration)(function)

    return declare


def require_a2(op: Op, what: str) -> None:
    op.require(op.has("a2_kernels"), f"only Atlas A2 and A3 have {what}")


def require_dense(op: Op, *tensors: Operand) -> None:
    for x in tensors:
        op.require(x.is_contiguous, f"{x.name} is not contiguous")


def require_filled(op: Op, *tensors: Operand | None) -> None:
    for x in tensors:
        op.require(x is None or not x.is_empty, f"{x and x.name} is empty")


def run_dense(
    op: Op, kernel: Kernel, inputs: Sequence[Operand | None], outputs: Sequence[Operand], **attributes: Any
) -> None:
    """torch_npu makes the inputs contiguous, and refuses outputs that are not."""
    require_dense(op, *outputs)
    require_filled(op, *inputs, *outputs)
    op.run_many(kernel, *(x and contiguous(op, x) for x in inputs), outputs=outputs, **attributes)


def specs(dtype: Any, *shapes: Sequence[int]) -> list[TensorSpec]:
    return [TensorSpec(shape, dtype) for shape in shapes]
