"""The kernels that find the maximum of each window, and those that send gradients back to it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.pooling.planes import TILED, labelled, window_work
from ascend_ops.pooling.windows import PoolWindow, adaptive_spans, window_maxima
from ascend_sim.authoring import (
    I32,
    I64,
    Array,
    Checks,
    Chip,
    DType,
    Engine,
    Fidelity,
    Kernel,
    Operand,
    PublicCall,
    Shape,
    TensorSpec,
    Work,
    stand_in,
    widen,
    within_ulp,
)

#: A mask has a row for each element of the window. A row has a block of bytes for each 16 results, and a spare one.
_MASK_RESULTS, _MASK_BLOCK = 16, 32
#: We pool whole planes, about this many elements at a time.
_CACHED_ELEMENTS = 2**17

_FIRST_WINS = Fidelity(note="NaN and -inf act as on a CPU, but the vendor's doc excludes them on Atlas A2 and A3")
_SUMMED = within_ulp(2, "a chosen tolerance, where overlapping windows share a maximum", of_magnitudes=True)
_OWN_MASK = stand_in("the values are right, but the mask's layout is not public; only the gradient can read ours")


def mask_shape(pooled: Shape, window: PoolWindow) -> Shape:
    blocks = -(-math.prod(pooled[-2:]) // _MASK_RESULTS) + 1
    return (*pooled[:-2], math.prod(window.size), blocks * _MASK_BLOCK)


def _find(chip: Chip, out: Array, indices: Array, x: Array, *, window: PoolWindow | None = None, **_: Any) -> None:
    spans = window.spans(x.shape, out.shape) if window else adaptive_spans(x.shape[2:], out.shape[2:])
    step = max(_CACHED_ELEMENTS // math.prod(x.shape[2:]), 1)
    parts: list[tuple[slice, slice]]
    if step >= x.shape[1]:
        parts = [np.s_[at : at + step // x.shape[1], :] for at in range(0, len(x), step // x.shape[1])]
    else:
        parts = [np.s_[n : n + 1, at : at + step] for n in range(len(x)) for at in range(0, x.shape[1], step)]
    for part in parts:
        values, indices[part] = window_maxima(widen(x[part]), spans)
        chip.store(out[part], values)


def _results(x: TensorSpec, *, plane: Shape, dtype: DType, **_: Any) -> list[TensorSpec]:
    return [TensorSpec((*x.shape[:2], *plane), each) for each in (x.dtype, dtype)]


def _finding_work(out: TensorSpec, indices: TensorSpec, x: TensorSpec, **how: Any) -> Work:
    terms = out.size * math.prod(how["window"].size) if "window" in how else max(x.size, out.size)
    return window_work("max-pool", terms, [out, indices], x)


def _sliding(entry_point: str) -> Callable[..., list[PublicCall]]:
    return lambda out, indices, x, window, **_: [(entry_point, labelled(x), *window, labelled(out), labelled(indices))]


def _public_adaptive_2d(out: Operand, indices: Operand, x: Operand, *, plane: Shape, dtype: DType) -> list[PublicCall]:
    wide = labelled(indices) if dtype == I64 else TensorSpec(indices.shape, I64, format="NCHW")
    narrowing = [] if dtype == I64 else [("aclnnCast", wide, dtype, labelled(indices))]
    return [("aclnnAdaptiveMaxPool2d", labelled(x), plane, labelled(out), wide), *narrowing]


MAX_POOL_3D = Kernel(
    "MaxPool3DWithArgmaxV2",
    infer=_results,
    compute=_find,
    work=_finding_work,
    fidelity=_FIRST_WINS,
    hardware=_sliding("aclnnMaxPool3dWithArgmax"),
)
MAX_POOL_V3 = replace(MAX_POOL_3D, type="MaxPoolWithArgmaxV3", hardware=_sliding("aclnnMaxPool2dWithIndices"))
ADAPTIVE_MAX_POOL_2D = replace(
    MAX_POOL_3D,
    type="AdaptiveMaxPool2d",
    engine=lambda soc, x, plane, dtype: soc.vector_engine if dtype == I32 else Engine.AI_CPU,
    hardware=_public_adaptive_2d,
)
ADAPTIVE_MAX_POOL_3D = replace(
    MAX_POOL_3D,
    type="AdaptiveMaxPool3d",
    hardware=lambda out, indices, x, plane, dtype: [
        ("aclnnAdaptiveMaxPool3d", labelled(x), plane, labelled(out), labelled(indices))
    ],
)


def _send_back(chip: Chip, out: Array, grad: Array, _: Array, indices: Array, **__: Any) -> None:
    planes, size = math.prod(out.shape[:2]), math.prod(out.shape[2:])
    chip.check_indices("indices", indices, 0, size)
    places = indices.reshape(planes, -1) + np.arange(planes)[:, None] * size
    chip.store(out, np.bincount(places.ravel(), widen(grad).ravel(), out.size).reshape(out.shape))


def _gradient_tiling(
    checks: Checks, _: Operand, grad: Operand, x: Operand, indices: Operand, window: PoolWindow | None = None
) -> None:
    checks.check_dtype(indices, {I32, I64} if checks.has("regbase") else {I32})
    checks.check_shape(grad, window.pooled(x.shape) if window else (*x.shape[:2], *grad.shape[2:]))
    checks.check_same_shape(grad, indices)


def _sending_back(entry_point: str) -> Callable[..., list[PublicCall]]:
    return lambda out, *inputs, window=(): [(entry_point, *map(labelled, inputs), *window, labelled(out))]


MAX_POOL_3D_GRAD = Kernel(
    "MaxPool3DGradWithArgmax",
    infer=lambda grad, x, *_, **__: TensorSpec(x.shape, x.dtype),
    compute=_send_back,
    work=lambda out, grad, x, indices, window=None: window_work(
        "max-pool-gradient",
        grad.size * math.prod(window.size) if window else max(out.size, grad.size),
        [out],
        grad,
        indices,
    ),
    fidelity=_SUMMED,
    hardware=_sending_back("aclnnMaxPool3dWithArgmaxBackward"),
    tiling=_gradient_tiling,
    ignores=[1],
)
MAX_POOL_GRAD_V3 = replace(
    MAX_POOL_3D_GRAD, type="MaxPoolGradWithArgmaxV3", hardware=_sending_back("aclnnMaxPool2dWithIndicesBackward")
)
ADAPTIVE_MAX_POOL_GRAD = replace(
    MAX_POOL_3D_GRAD, type="AdaptiveMaxPool3DGrad", hardware=_sending_back("aclnnAdaptiveMaxPool3dBackward")
)


def _corners(window: PoolWindow, pooled: Shape) -> tuple[Array, Array]:
    """The row and the column at which each window starts."""
    rows, columns = np.indices(pooled[2:]).reshape(2, -1)
    return rows * window.stride[0] - window.padding[0], columns * window.stride[1] - window.padding[1]


def _mark(chip: Chip, out: Array, mask: Array, x: Array, *, window: PoolWindow) -> None:
    """Our mask has a byte for each result, which is 1 in the row of the element that won."""
    places = np.empty(out.shape, I64)
    _find(chip, out, places, x, window=window)
    (rows, columns), (top, left) = (
        np.divmod(places.reshape(*out.shape[:2], 1, -1), x.shape[3]),
        _corners(window, out.shape),
    )
    mask.fill(0)
    np.put_along_axis(mask[..., : top.size], (rows - top) * window.size[1] + columns - left, 1, 2)


def _send_to_marked(chip: Chip, out: Array, grad: Array, x: Array, mask: Array, *, window: PoolWindow) -> None:
    top, left = _corners(window, grad.shape)
    rows, columns = np.divmod(mask[..., : top.size].argmax(2), window.size[1])
    _send_back(chip, out, grad, x, (top + rows) * out.shape[3] + left + columns)


MAX_POOL_V1 = replace(
    MAX_POOL_3D,
    type="MaxPoolWithArgmaxV1",
    compute=_mark,
    fidelity=_OWN_MASK,
    hardware=_sliding("aclnnMaxPool2dWithMask"),
    formats=TILED,
)
MAX_POOL_GRAD_V1 = replace(
    MAX_POOL_3D_GRAD,
    type="MaxPoolGradWithArgmaxV1",
    compute=_send_to_marked,
    fidelity=_OWN_MASK,
    hardware=_sending_back("aclnnMaxPool2dWithMaskBackward"),
    tiling=None,
    formats=TILED,
)
