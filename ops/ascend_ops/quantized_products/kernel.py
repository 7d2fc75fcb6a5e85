"""The kernels of a quantised product. They take their matrices as they are stored."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.quantization.codes import decoded
from ascend_ops.quantization.launching import as_values, from_bytes
from ascend_ops.quantization.scaling import paired_shape, spread, unpaired
from ascend_ops.quantized_products.scales import exact_product, requantized, scale_values
from ascend_sim import TensorSpec
from ascend_sim.authoring import (
    BF16,
    F8_E8M0,
    F32,
    I8,
    I32,
    Array,
    Checks,
    Chip,
    DType,
    Engine,
    Kernel,
    Operand,
    PublicCall,
    as_product,
    widen,
    within_ulp,
)

LONGEST_ROW = 65535
#: The side of a block that shares a float32 scale.
_BLOCK = 128
#: The cube multiplies an int8 x1 as two int4 halves, which takes this from each value. yOffset is meant to restore it.
_INT4_SHIFT = 8


def _with_block_scales(x: Array, scales: Array, summed: int, rows: int) -> Array:
    """Both are as they are stored. `rows` share a scale along the axis that is not summed, unless it is 0."""
    if scales.dtype == F8_E8M0:
        return np.asarray(x * unpaired(scales.reshape(paired_shape(x.shape, summed)), summed, x.shape[summed]))
    other = -3 - summed
    scales = spread(scales, other, rows or x.shape[other] // scales.shape[other], x.shape[other])
    return np.asarray(x * spread(scales, summed, _BLOCK, x.shape[summed]))


def _compute(
    chip: Chip,
    out: Array,
    x1: Array,
    x2: Array,
    scale: Array,
    offset: Array | None,
    bias: Array | None,
    token_scale: Array | None,
    y_offset: Array | None,
    *,
    transposed: tuple[bool, bool],
    group_size: int,
    dtypes: tuple[DType, DType],
) -> None:
    """The kernel takes the offset from the packed scale, and never reads the tensor."""
    a, b = (decoded(x, dtype) for x, dtype in zip((x1, x2), dtypes, strict=True))
    if y_offset is None and token_scale is not None and min(scale.ndim, token_scale.ndim) > 1:
        a = _with_block_scales(a, token_scale, -1 - transposed[0], group_size >> 32)
        b = _with_block_scales(b, scale, transposed[1] - 2, _BLOCK)
        scale, token_scale = np.ones(1, F32), None
    a, b = (x.mT if swap else x for x, swap in zip((a, b), transposed, strict=True))
    if y_offset is not None and token_scale is not None:
        weights = b * spread(np.atleast_2d(scale_values(scale)), 0, group_size or len(b), len(b))
        chip.store(out, ((a.astype(F32) - _INT4_SHIFT) @ weights + y_offset) * token_scale.reshape(-1, 1))
        return
    sums = exact_product(a, b) if a.dtype == I8 else a.astype(F32) @ b.astype(F32)
    if bias is not None and (bias.dtype == I32 or (a.dtype != I8 and token_scale is None)):
        sums, bias = sums + bias, None
    if out.dtype in (I8, I32):
        chip.store(out, sums if out.dtype == I32 else requantized(sums, scale))
        return
    values = sums.astype(F32) * scale_values(scale)
    if token_scale is not None:
        values *= token_scale[:, None]
    chip.store(out, values if bias is None else values + widen(bias))


def _sizes(out: TensorSpec, x1: TensorSpec, x2: TensorSpec, *_: object, **how: Any) -> tuple[int, int, int, int]:
    (*batch, m, n), k = out.shape, as_values(x1, how["dtypes"][0]).shape[-2 if how["transposed"][0] else -1]
    return (1, out.size // n, n, k) if math.prod(x2.shape[:-2]) == 1 else (math.prod(batch), m, n, k)


def _tiling(checks: Checks, out: Operand, x1: Operand, x2: Operand, *vectors: Any, **how: Any) -> None:
    """The one limit that we follow. DAV_2201 lifts it for int8 with float scales for the tokens and the columns."""
    scale, _, _, token_scale, _ = vectors
    is_lifted = how["dtypes"] == (I8, I8) and scale.dtype in (F32, BF16) and token_scale and scale.ndim == 1
    if checks.has("a2_kernels") and not (checks.has("regbase") or is_lifted):
        row = max(as_values(x, dtype).shape[-1] for x, dtype in zip((x1, x2), how["dtypes"], strict=True))
        checks.require(row <= LONGEST_ROW, f"x1 or x2 has rows of {row} in memory; they may be {LONGEST_ROW} at most")


def _on_card(out: Operand, x1: Operand, x2: Operand, *others: Operand | None, **how: Any) -> list[PublicCall]:
    """No public call writes tiles, so on a card the values in the workspace stay row-major."""
    out, x1, x2 = (x.view(x.shape, format=ND) if x.is_packed and x.in_workspace else x for x in (out, x1, x2))
    x1, x2 = (from_bytes(x, dtype) for x, dtype in zip((x1, x2), how["dtypes"], strict=True))
    scale, offset, bias, token_scale, y_offset = others
    name = "aclnnQuantMatmulWeightNz" if x2.format == NZ else "aclnnQuantMatmulV5"
    return [
        (
            name,
            x1,
            x2,
            token_scale,
            scale,
            None,
            None,
            offset,
            y_offset,
            bias,
            *how["transposed"],
            how["group_size"],
            out,
        )
    ]


QUANT_BATCH_MATMUL_V3 = Kernel(
    "QuantBatchMatmulV3",
    engine=lambda *_, **__: Engine.AI_CORE,
    compute=_compute,
    work=as_product(_sizes),
    fidelity=within_ulp(
        1, "a chosen tolerance: int8 sums are exact, but we follow no order of the scales, or of a float8 sum"
    ),
    tiling=_tiling,
    hardware=_on_card,
    formats={NZ},
    ignores=[3],
)
#: For int8 with scales of blocks, and for a weight that is narrower than x1.
QUANT_BATCH_MATMUL_V4 = replace(QUANT_BATCH_MATMUL_V3, type="QuantBatchMatmulV4", tiling=None)
