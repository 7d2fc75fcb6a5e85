"""aclnnAddLora: each row gets the low-rank product of the adapter that its index names."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, total_bytes
from ascend_ops.fused.common import tiling_requires, tiling_requires_shape
from ascend_ops.kernels import contiguous, view_copy
from ascend_sim.authoring import (
    F16,
    F32,
    I32,
    Array,
    Chip,
    Engine,
    Kernel,
    Op,
    Operand,
    Out,
    PerArch,
    TensorSpec,
    Work,
    widen,
    within_ulp,
)

_TILE, _HIGHEST_RANK, _MOST_ADAPTERS, _WIDEST = 16, 128, 32, 131072
_ENGINE = PerArch(dav_1001=None, dav_2002=Engine.AI_CORE, dav_2201=Engine.MIX_AIC, dav_3510=None)


def _add(chip: Chip, y: Array, x: Array, up: Array, indices: Array, down: Any, _: Array, **how: Any) -> None:
    chip.check_indices("indices", np.maximum(indices, 0), 0, len(up))
    total, columns = widen(y), slice(how["offset"], how["offset"] + how["size"])
    for adapter in np.unique(indices[indices >= 0]):
        rows = indices == adapter
        low = x[rows] if down is None else (widen(x[rows]) @ widen(down[adapter, how["layer"]]).T).astype(F16)
        total[rows, columns] += widen(low) @ widen(up[adapter, how["layer"]]).T * F32.type(how["scale"])
    chip.store(y, total)


def _work(
    y: Operand, x: Operand, up: Operand, indices: Operand, down: Operand | None, *_: object, **__: object
) -> Work:
    """The indices are values, so we take it that as many adapters as possible are in use."""
    (adapters, layers, columns, rank), rows = up.shape, x.shape[0]
    used, width = min(adapters, rows), columns + (0 if down is None else x.shape[1])
    return Work(
        "matmul",
        total_bytes(x, y) + total_bytes(up, down) * used / (adapters * layers),
        y.nbytes,
        F16,
        cube_operations=2 * rows * rank * width,
        product=(used, -(-rows // used), width, rank),
    )


_ADD_LORA = Kernel(
    "AddLora",
    compute=_add,
    engine=lambda soc, *_, **__: _ENGINE[soc.arch],
    work=_work,
    fidelity=within_ulp(2, "a chosen tolerance: the chip rounds each product to float16", of_magnitudes=True),
    hardware=lambda y, x, up, indices, down, _, **how: [("aclnnAddLora", y, x, up, indices, down, *how.values(), y)],
)


def _sample(dtype: Any) -> tuple[Any, ...]:
    rows, weight = TensorSpec((2, 16), dtype), TensorSpec((2, 1, 16, 16), dtype)
    return rows, rows, weight, np.array([1, 0], I32), weight, 0, 1.0, 0, 16, rows


@operator("aclnnAddLora", "ops-math/math/add_lora/op_host/add_lora_def.cpp", sample=_sample)
def _add_lora(
    op: Op,
    y: Out,
    x: Operand,
    weight_b: Operand,
    indices: Operand,
    weight_a_optional: Operand | None,
    layer_idx: int,
    scale: float,
    y_offset: int,
    y_slice_size: int,
    out: Operand,
) -> None:
    """Adds x @ A.T @ B.T * scale to some columns of y. A row with a negative index stays as it is.

    The kernel writes y itself, and `out` is left alone. The limits follow the doc, which also excludes Atlas A3.
    """
    down = weight_a_optional
    check_each(op, F16, y, x, weight_b, down, out)
    check_each(op, I32, indices)
    tiling_requires(op, (y.ndim, x.ndim, weight_b.ndim) == (2, 2, 4), "y and x must be matrices, and weightB 4D")
    (rows, width), (adapters, layers, columns, rank) = y.shape, weight_b.shape
    tiling_requires_shape(op, (rows, rank if down is None else x.shape[1]), x)
    tiling_requires_shape(op, (rows,), indices)
    tiling_requires_shape(op, (adapters, layers, rank, x.shape[1]), down)
    sides = width, columns, rank, x.shape[1]
    tiling_requires(op, all(side and side % _TILE == 0 for side in sides), f"{sides} must be multiples of {_TILE}")
    tiling_requires(
        op, rows and rank <= _HIGHEST_RANK and width <= _WIDEST, "y is empty or too wide, or the rank above 128"
    )
    tiling_requires(op, 0 <= layer_idx < layers, f"layerIdx is {layer_idx}; there are {layers} layers")
    tiling_requires(op, adapters, "there is no adapter")
    if max(adapters, layers) > _MOST_ADAPTERS:
        op.warn(f"the vendor's doc allows {_MOST_ADAPTERS} adapters and layers, so a card may refuse more")
    if y_slice_size != columns or not 0 <= y_offset <= width - columns:
        op.not_modelled("a slice that does not lie in y, or that is not as wide as weightB")
    target, *inputs = (tensor and contiguous(op, tensor) for tensor in (y, x, weight_b, indices, down))
    how: dict[str, Any] = {"layer": layer_idx, "scale": scale, "offset": y_offset, "size": y_slice_size}
    view_copy(op, op.run(_ADD_LORA, *inputs, target, out=target, **how), y)
