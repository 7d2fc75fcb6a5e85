"""Matrix products and TransData, after matmul.cpp and batch_matmul.cpp in ops-nn/matmul, and the tiling there.

A product takes its matrices as they are stored. `transposed` says which of the two multiply with their last axes
swapped, and `hf32_bits` how much of a float32's mantissa the cube keeps, or None for all. GemmV3 may get
`alpha` and `beta`.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.kernels.layout import copy_call, mover, swapped
from ascend_ops.linalg.precision import ALLOW_FP32_DOWN_PRECISION, KEEP_DTYPE, USE_FP32_ADD, USE_HF32
from ascend_sim import NotModelledError, TensorSpec
from ascend_sim.authoring import (
    BF16,
    BLOCK,
    F32,
    Array,
    Checks,
    Chip,
    Engine,
    Kernel,
    Operand,
    PublicCall,
    along,
    as_product,
    blocks,
    on_cores,
    to_hf32,
    widen,
    widened_panels,
    within_ulp,
)

ND, NZ = "ND", "FRACTAL_NZ"
LARGEST_INT32 = (1 << 31) - 1
#: Elements of a right-hand matrix converted at a time, so that BLAS finds them still in the host's cache.
_PANEL = 8 * BLOCK
_SUM_ORDER = "a chosen tolerance, on the sum of the products' magnitudes: the sum is in float32, in the host's order"
_HF32 = (
    "HF32 is taken to round ties away from zero, and to keep 11 mantissa bits. On DAV_3510 it keeps 10, as the "
    "vendor's manuals say, though one of its reference scripts keeps 11 there too"
)
CUBE_FIDELITY = within_ulp(8, f"{_SUM_ORDER}. {_HF32}", of_magnitudes=True, in_float32=True)


def as_float32(x: Array, hf32_bits: int | None) -> Array:
    """What the cube multiplies, in the memory order of `x`."""
    if x.dtype == F32 and not hf32_bits:
        return x
    if x.strides[-2] < x.strides[-1]:
        return as_float32(x.swapaxes(-1, -2), hf32_bits).swapaxes(-1, -2)
    if not hf32_bits and (x.size <= _PANEL or x.flags.c_contiguous):
        return widen(x, for_sums=True)
    if hf32_bits and x.size <= _PANEL:
        return to_hf32(x, hf32_bits)
    result = np.empty(x.shape, F32)
    for block in blocks(x.shape):
        result[block] = to_hf32(x[block], hf32_bits) if hf32_bits else widen(x[block])
    return result


def _product(a: Array, b: Array, hf32_bits: int | None, out: Array | None) -> Array:
    left = as_float32(a, hf32_bits)
    columns = max(_PANEL // b.shape[-2], 4 * a.shape[-2], 16)
    if b.ndim > 2 or b.shape[-1] <= columns or (b.dtype == F32 and not hf32_bits):
        product: Array = np.matmul(left, as_float32(b, hf32_bits), out=out)
        return product
    product = np.empty((*a.shape[:-1], b.shape[-1]), F32)
    starts = range(0, b.shape[-1], columns)
    if b.dtype == BF16 and len(b) * columns <= _PANEL and min(b.strides) == b.itemsize:
        panels = widened_panels(b, columns)  # with so little to multiply, a call for each panel would show
    else:
        panels = (as_float32(b[:, start : start + columns], hf32_bits) for start in starts)
    for start in starts:
        np.matmul(left, next(panels), out=product[..., start : start + columns])
    return product


def _multiply(chip: Chip, out: Array, a: Array, b: Array, c: Array | None, **how: Any) -> None:
    a, b = (x.swapaxes(-1, -2) if swap else x for x, swap in zip((a, b), how["transposed"], strict=True))
    direct = out.dtype == F32 and (c is None or not np.may_share_memory(out, c))
    product = _product(a, b, how["hf32_bits"], out if direct else None)
    if (alpha := how.get("alpha", 1)) != 1:
        product *= alpha
    if c is not None and (beta := how.get("beta", 1)):
        product += widen(c) if beta == 1 else beta * widen(c)
    if product is not out:
        chip.store(out, product)


def _sizes(out: TensorSpec, a: TensorSpec, b: TensorSpec, _: object, **how: Any) -> tuple[int, int, int, int]:
    """Where one right-hand matrix serves the whole batch, the left-hand ones are a single tall matrix."""
    (*batch, m, n), k = out.shape, a.shape[-2 if how["transposed"][0] else -1]
    return (1, out.size // n, n, k) if math.prod(b.shape[:-2]) == 1 else (math.prod(batch), m, n, k)


def _tiling(checks: Checks, out: Operand, a: Operand, b: Operand, c: Operand | None, **_: object) -> None:
    for x in a, b:
        checks.require(max(x.shape[-2:]) <= LARGEST_INT32, f"{x.name} is {x!r}; no side may exceed {LARGEST_INT32}")
    if c is not None and checks.check_broadcast(c, out) != out.shape:
        checks.refuse(f"{c.name} has shape {list(c.shape)}; it must broadcast to the product's, {list(out.shape)}")


def _for_card(x: Operand) -> Operand:
    """No public call writes tiles, so on a card the values in the workspace stay row-major. Nobody sees them there."""
    return x.view(x.shape, format=ND) if x.is_packed and x.in_workspace else x


def _on_cube(type: str, narrow_mode: int = KEEP_DTYPE, *, open_tiling: bool = True) -> Kernel:
    def hardware(out: Operand, a: Operand, b: Operand, c: Operand | None, **how: Any) -> list[PublicCall]:
        a, b = (swapped(x) if swap else x for x, swap in zip(map(_for_card, (a, b)), how["transposed"], strict=True))
        mode = narrow_mode if a.dtype != F32 else USE_HF32 if how["hf32_bits"] else KEEP_DTYPE
        call = ("aclnnMatmul", a, b) if c is None else ("aclnnAddmm", c, a, b, how.get("beta", 1), how.get("alpha", 1))
        return [(*call, _for_card(out), mode)]

    return Kernel(
        type,
        engine=lambda *_, **__: Engine.AI_CORE,
        compute=_multiply,
        work=as_product(_sizes),
        fidelity=CUBE_FIDELITY,
        hardware=hardware,
        tiling=_tiling if open_tiling else None,
        formats={NZ},
    )


def _trans_data_on_card(out: Operand, x: Operand) -> list[PublicCall]:
    if x.format == NZ and not x.in_workspace:
        raise NotModelledError(f'no public call takes {x.name} out of {NZ}; use dispatch="operator"')
    return [copy_call(_for_card(out), _for_card(x))]


MAT_MUL_V2, MAT_MUL_V3 = _on_cube("MatMulV2", open_tiling=False), _on_cube("MatMulV3")
BATCH_MAT_MUL_V2, BATCH_MAT_MUL_V3 = _on_cube("BatchMatMulV2", open_tiling=False), _on_cube("BatchMatMulV3")
GEMM_V3 = _on_cube("GemmV3", USE_FP32_ADD)
DOT = Kernel(
    "Dot",
    infer=lambda a, b: TensorSpec((), a.dtype),
    compute=lambda chip, out, a, b: chip.store(out, np.dot(widen(a), widen(b))),
    work=along("reduction", 0),
    fidelity=within_ulp(8, _SUM_ORDER, of_magnitudes=True, in_float32=True),
    hardware=lambda out, a, b: [("aclnnMatmul", a, b, out, ALLOW_FP32_DOWN_PRECISION)],
)
TRANS_DATA = replace(mover("TransData", "layout", on_cores()), formats={NZ}, hardware=_trans_data_on_card)
