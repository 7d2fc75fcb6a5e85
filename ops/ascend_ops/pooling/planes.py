"""The checks and layouts that pooling operators share. Inside an operator a tensor is [N, C, *plane], in ND."""

import math
from dataclasses import replace
from typing import Any

from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import as_nd, copy_call, transpose
from ascend_ops.linalg.kernels import TRANS_DATA
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    DType,
    Kernel,
    Op,
    Operand,
    PerArch,
    Shape,
    TensorSpec,
    Work,
    dtype_table,
    in_format,
)

POOLED_DTYPES = dtype_table(F32, F16, bf16=[BF16])
#: For the operators that came with Atlas A2.
NEWER_DTYPES = dtype_table(a2_kernels=[F32, F16, BF16])
#: Whether the vector cores have kernels that average in three axes.
AVERAGES_IN_3D = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=True)
NC1HWC0, FRACTAL_Z = "NC1HWC0", "FRACTAL_Z"
TILED = frozenset({NC1HWC0, FRACTAL_Z})
#: The public format that names the axes of each rank.
LABELS = {3: "NCL", 4: "NCHW", 5: "NCDHW"}


def image(dtype: DType, *plane: int) -> TensorSpec:
    """For samples."""
    return TensorSpec((2, 16, *plane), dtype, format=LABELS[2 + len(plane)])


def shaped_like(x: TensorSpec, shape: Shape, dtype: DType | None = None) -> TensorSpec:
    """An output in the format of `x`, which most entry points ask for."""
    return TensorSpec(shape, x.dtype if dtype is None else dtype, format="ND" if x.is_packed else x.format)


def like_self(_: object, __: TensorSpec, self: TensorSpec, *___: object) -> TensorSpec:
    """The output of a gradient, whose second argument is the forward input."""
    return shaped_like(self, self.shape)


def labelled(x: Operand) -> Operand:
    """For hardware forms. A card keeps our tiled intermediates untiled, in the same memory."""
    return x.view(x.shape, None if x.format in TILED else x.strides, format=LABELS[x.ndim])


_LANES = 64  #: the planes that a search for maxima takes side by side


def window_work(kind: str, terms: float, outputs: list[TensorSpec], *inputs: TensorSpec) -> Work:
    """One operation for each element of each window. An instruction covers a row of the pooled tensor."""
    pooled = min(inputs[0], outputs[0], key=lambda x: x.size)
    run = max(math.prod(pooled.storage_shape[-2:] if pooled.is_packed else pooled.shape[-1:]), 1)
    if kind != "average-pool" and not pooled.is_packed:
        run = max(run, min(math.prod(pooled.shape[:2]), _LANES))
    read, written = sum(x.nbytes for x in inputs), sum(x.nbytes for x in outputs)
    terms = max(terms, 0)
    return Work(
        kind, max(read, 0), max(written, 0), inputs[0].dtype, vector_operations=terms, runs=terms / run, run_length=run
    )


def check_planes(op: Op, rank: int, *tensors: Operand) -> None:
    """`rank` pooled axes, after the channels and perhaps a batch."""
    op.check_rank(*tensors, least=rank + 1, most=rank + 2)


def check_not_empty(op: Op, x: Operand, start: int) -> None:
    op.require(
        min(x.shape[start:]) > 0, f"{x.name} is {list(x.shape)}; its last {len(x.shape[start:])} axes must not be empty"
    )


def check_format(op: Op, x: Operand, *formats: str) -> None:
    op.require(
        x.format in formats, f"{x.name} {list(x.shape)} has format {x.format}; it must be {' or '.join(formats)}"
    )


def batched(op: Op, x: Operand, rank: int) -> Operand:
    """Contiguous, and with a batch axis."""
    return as_nd(contiguous(op, x)).view((1,) * (rank + 2 - x.ndim) + x.shape)


def with_depth(x: Operand) -> Operand:
    return x.view((*x.shape[:2], 1, *x.shape[2:]))


def deliver(op: Op, result: Operand, out: Operand) -> None:
    """Copies a result into `out`, whose shape holds the same elements."""
    view_copy(op, result.view(out.shape) if result.size == out.size else result, out)


def run_channels_last(op: Op, kernel: Kernel, x: Operand, plane: Shape, **attributes: Any) -> Operand:
    """A kernel that reads and writes NDHWC, between two Transposes."""
    cause, back = f"{kernel.type} wants the channels last", (0, 4, 1, 2, 3)
    moved = transpose(op, x, (0, 2, 3, 4, 1), cause)
    result = op.temporary(TensorSpec((x.shape[0], *plane, x.shape[1]), x.dtype), f"the {kernel.type} result")
    op.run(kernel, moved.permute(back), out=result.permute(back), listed=([moved], [result]), **attributes)
    return transpose(op, result, back, cause)


def as_one_batch(x: Operand) -> Operand:
    return x.view((1, math.prod(x.shape[:2]), *x.shape[2:]))


TILING_TRANS_DATA = replace(TRANS_DATA, formats=TILED, hardware=lambda out, x: [copy_call(labelled(out), labelled(x))])


def reformatted(op: Op, x: Operand, format: str) -> Operand:
    cause = f"this SoC pools in {NC1HWC0}"
    return op.run(TILING_TRANS_DATA, x, out=op.temporary(in_format(x, format), x.name), cause=cause)
