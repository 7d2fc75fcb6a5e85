"""Kernels that surround a tensor with a constant, or blank a corner of it.

They follow padv3.cpp, pad_v3_tiling_arch35.cpp, tril.cpp and triu.cpp in ops-math.
"""

from collections.abc import Sequence

import numpy as np

from ascend_ops.creation import dtypes
from ascend_ops.kernels.layout import FLOAT4, copy_call
from ascend_sim.authoring import EXACT, Array, Checks, Chip, Kernel, Operand, PublicCall, TensorSpec, on_cores

#: How many elements go before and after each axis, from the first axis on.
Margins = Sequence[tuple[int, int]]


def padded(x: TensorSpec, margins: Margins) -> list[int]:
    return [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)]


def _pad(_: Chip, out: Array, x: Array, value: Array, *, margins: Margins) -> None:
    inner: list[slice] = []
    for size, (before, _after) in zip(x.shape, margins, strict=True):
        out[(*inner, slice(before))] = out[(*inner, slice(before + size, None))] = value.reshape(())
        inner.append(slice(before, before + size))
    out[tuple(inner)] = x


def _pad_on_hardware(out: Operand, x: Operand, value: Operand, *, margins: Margins) -> list[PublicCall]:
    if not value.in_workspace:
        return [("aclnnConstantPadNd", x, [amount for margin in reversed(margins) for amount in margin], value, out)]
    # A scalar cannot come from the device.
    corner = out.offset + sum(before * stride for (before, _), stride in zip(margins, out.strides, strict=True))
    return [copy_call(out, value), copy_call(out.view(x.shape, out.strides, offset=corner), x)]


def _pad_tiling(checks: Checks, _: Operand, x: Operand, __: Operand, *, margins: Margins) -> None:
    odd = x.dtype in FLOAT4 and any(count % 2 for count in (x.shape[-1], *margins[-1]))
    checks.require(not odd, f"{x.name} is {x!r}, so its last size and that axis's amounts, {margins[-1]}, must be even")


PAD_V3 = Kernel(
    "PadV3",
    infer=lambda x, _, margins: TensorSpec(padded(x, margins), x.dtype, format=x.format),
    engine=on_cores(dtypes.PAD_ON_CORES),
    compute=_pad,
    work="join",
    fidelity=EXACT,
    hardware=_pad_on_hardware,
    tiling=_pad_tiling,
    copies=[0],
)


def _triangle(type: str, *, lower: bool) -> Kernel:
    def compute(_: Chip, out: Array, x: Array, *, diagonal: int) -> None:
        rows, columns = x.shape[-2:]
        # One flag for each diagonal. A row's flags are those of the row above, moved by one.
        diagonals = np.arange(-rows, columns)
        flags = diagonals <= diagonal if lower else diagonals >= diagonal
        kept = np.ndarray((rows, columns), np.uint8, flags, rows, (-1, 1))
        bits = f"u{x.itemsize}"  # as integers, so that inf and NaN are blanked too
        np.multiply(x.view(bits), kept, out=out.view(bits))

    return Kernel(
        type,
        infer=lambda x, diagonal: TensorSpec(x.shape, x.dtype, format=x.format),
        compute=compute,
        work="selection",
        fidelity=EXACT,
        hardware=lambda out, x, diagonal: [(f"aclnn{type}", x, diagonal, out)],
        copies=[0],
    )


TRIL = _triangle("Tril", lower=True)
TRIU = _triangle("Triu", lower=False)
