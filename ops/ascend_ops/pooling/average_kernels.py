"""The kernels that average windows, and their gradients. On the cube an average is a convolution."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ascend_ops.kernels.fill import FILL
from ascend_ops.kernels.layout import copy_call
from ascend_ops.linalg.operands import TILE
from ascend_ops.linalg.precision import KEEP_DTYPE
from ascend_ops.pooling.planes import AVERAGES_IN_3D, TILED, labelled, window_work
from ascend_ops.pooling.windows import PoolWindow, adaptive_spans, areas_of, spread_sums, window_sums
from ascend_sim.authoring import (
    EXACT,
    F32,
    Array,
    Checks,
    Chip,
    DType,
    Engine,
    Kernel,
    Operand,
    PerArch,
    PublicCall,
    Shape,
    TensorSpec,
    Work,
    as_product,
    by_capability,
    widen,
    within_ulp,
)

_SUMMED = within_ulp(4, "a chosen tolerance: we sum in float32, axis by axis, and round once", of_magnitudes=True)


class Averaging(NamedTuple):
    window: PoolWindow
    counts_padding: bool
    divisor: int  #: 0 for the number of elements

    def divisors(self, shape: Shape, pooled: Shape) -> Any:
        return self.divisor or self.window.areas(shape, pooled, with_padding=self.counts_padding)

    def arguments(self) -> tuple[Any, ...]:
        """As the entry points take them."""
        window = self.window
        return *window[:3], window.ceil_mode, self.counts_padding, self.divisor, *[KEEP_DTYPE] * (window.rank == 2)


def _average(chip: Chip, out: Array, x: Array, *, how: Averaging) -> None:
    chip.store(out, window_sums(widen(x), how.window.spans(x.shape, out.shape)) / how.divisors(x.shape, out.shape))


def _spread(chip: Chip, out: Array, grad: Array, *, how: Averaging) -> None:
    shares = widen(grad) / how.divisors(out.shape, grad.shape)
    chip.store(out, spread_sums(shares, how.window.spans(out.shape, grad.shape), out.shape))


def _public_average(out: Operand, x: Operand, *_: Operand, how: Averaging) -> list[PublicCall]:
    return [(f"aclnnAvgPool{how.window.rank}d", labelled(x), *how.arguments(), labelled(out))]


def _public_spread(out: Operand, grad: Operand, *_: Operand | None, how: Averaging) -> list[PublicCall]:
    name, like = f"aclnnAvgPool{how.window.rank}dBackward", labelled(out)
    return [(name, labelled(grad), _blank(like), *how.arguments(), like)]


def _blank(like: TensorSpec) -> TensorSpec:
    """Scratch for the forward input, of which a gradient uses only the shape."""
    return TensorSpec(like.shape, like.dtype, format=like.format)


def _check_gradient_shape(checks: Checks, out: Operand, grad: Operand, *_: object, how: Averaging) -> None:
    checks.check_shape(grad, how.window.pooled(out.shape, truncates=True))


AVG_POOL_3D = Kernel(
    "AvgPool3D",
    infer=lambda x, how: TensorSpec(how.window.pooled(x.shape, truncates=True), x.dtype),
    compute=_average,
    work=lambda out, x, how: window_work("average-pool", out.size * math.prod(how.window.size), [out], x),
    fidelity=_SUMMED,
    hardware=_public_average,
)
AVG_POOL_3D_V2 = replace(AVG_POOL_3D, type="AvgPool3DV2")
AVG_POOL_V2 = replace(
    AVG_POOL_3D,
    type="AvgPoolV2",
    engine=lambda soc, *_, **__: soc.vector_engine if soc.arch.has("regbase") else Engine.AI_CPU,
)
AVG_POOL_3D_GRAD = Kernel(
    "AvgPool3DGrad",
    compute=_spread,
    work=lambda out, grad, how: window_work("average-pool", grad.size * math.prod(how.window.size), [out], grad),
    fidelity=_SUMMED,
    hardware=_public_spread,
    tiling=_check_gradient_shape,
)
AVG_POOL_V2_GRAD = replace(AVG_POOL_3D_GRAD, type="AvgPoolV2Grad")

#: The host fills a weight with one number, and copies it over.
COPY_TO_NPU = replace(FILL, type="CopyToNpu", engine=lambda *_, **__: Engine.MEMCPY)


def _as_convolution(pooled: TensorSpec, window: PoolWindow) -> tuple[int, int, int, int]:
    """Each tile of channels meets a diagonal matrix, once for each element of the window."""
    batch, channels, *plane = pooled.shape
    return batch * -(-channels // TILE), math.prod(plane), TILE, TILE * math.prod(window.size)


def _weighted_sums(chip: Chip, out: Array, x: Array, weight: Array, *, how: Averaging) -> None:
    chip.store(out, window_sums(widen(x), how.window.spans(x.shape, out.shape)) * widen(weight).flat[0])


def _weighted_spread(chip: Chip, out: Array, grad: Array, weight: Array, *_: Array | None, how: Averaging) -> None:
    spans = how.window.spans(out.shape, grad.shape)
    chip.store(out, spread_sums(widen(grad) * widen(weight).flat[0], spans, out.shape))


def _on_cube(type: str, **fields: Any) -> Kernel:
    return Kernel(type, engine=lambda *_, **__: Engine.AI_CORE, fidelity=_SUMMED, formats=TILED, **fields)


POOLING = _on_cube(
    "Pooling",
    compute=_weighted_sums,
    work=as_product(lambda out, *_, how: _as_convolution(out, how.window), "cube-pool"),
    hardware=_public_average,
)


def _convolution_tiling(checks: Checks, out: Operand, grad: Operand, *_: object, how: Averaging) -> None:
    has_kernel = grad.dtype != F32 or checks.has("cube_float32")
    checks.require(has_kernel, "gradOutput is float32, but this cube has only float16; cubeMathType 1 or 2 would work")
    _check_gradient_shape(checks, out, grad, how=how)


CONV_2D_BACKPROP_INPUT = _on_cube(
    "Conv2DBackpropInput",
    compute=_weighted_spread,
    work=as_product(lambda out, *_, how: _as_convolution(out, how.window), "cube-pool"),
    hardware=_public_spread,
    tiling=_convolution_tiling,
    ignores=[2, 3],
)


def _public_areas(shape: Shape, dtype: DType, window: PoolWindow) -> tuple[list[PublicCall], TensorSpec]:
    """The calls that count each window's elements, and the scratch that holds the counts."""
    ones = TensorSpec(shape, dtype, format="NCHW")
    areas = TensorSpec(window.pooled(shape, truncates=True), dtype, format="NCHW")
    return [("aclnnInplaceOne", ones), ("aclnnAvgPool2d", ones, *Averaging(window, True, 1).arguments(), areas)], areas


def _public_update(out: Operand, sums: Operand, x: Operand, *, window: PoolWindow) -> list[PublicCall]:
    calls, areas = _public_areas(x.shape, x.dtype, window)
    return [*calls, ("aclnnDiv", labelled(sums), areas, labelled(out))]


def _public_shares(out: Operand, *, shape: Shape, window: PoolWindow) -> list[PublicCall]:
    calls, areas = _public_areas(shape, out.dtype, window)
    return [*calls, ("aclnnReciprocal", areas, labelled(out))]


AVG_POOL_UPDATE = Kernel(
    "AvgPoolUpdate",
    compute=lambda chip, out, sums, x, window: chip.store(
        out, widen(sums) / window.areas(x.shape, out.shape, with_padding=False)
    ),
    work=lambda out, sums, x, window: Work(
        "division", sums.nbytes, out.nbytes, sums.dtype, vector_operations=2 * out.size
    ),
    fidelity=within_ulp(1, "a chosen tolerance: the vector divide may not round correctly"),
    hardware=_public_update,
    formats=TILED,
    ignores=[1],
)
#: The host works out 1 / area for each result, and copies that over.
COPY_SHARES_TO_NPU = replace(
    COPY_TO_NPU,
    compute=lambda chip, out, shape, window: chip.store(
        out, np.broadcast_to(1 / window.areas(shape, out.shape, with_padding=False), out.shape)
    ),
    work=lambda out, **_: Work("fill", 0, out.nbytes, out.dtype),
    hardware=_public_shares,
)


def _dilate(_: Chip, out: Array, x: Array, *, stride: Shape) -> None:
    out.fill(0)
    spaced = out[..., :: stride[0], :: stride[1]]
    spaced[..., : x.shape[2], : x.shape[3]] = x


def _public_dilation(out: Operand, x: Operand, *, stride: Shape) -> list[PublicCall]:
    whole = labelled(out)
    spaced = whole.view(x.shape, (*whole.strides[:2], whole.strides[2] * stride[0], stride[1]))
    return [("aclnnInplaceZero", whole), copy_call(spaced, labelled(x))]


DILATION = Kernel(
    "Dilation", compute=_dilate, work="move", fidelity=EXACT, hardware=_public_dilation, formats=TILED, copies=[0]
)


def _adapt(chip: Chip, out: Array, x: Array) -> None:
    spans = adaptive_spans(x.shape[2:], out.shape[2:])
    chip.store(out, window_sums(widen(x), spans) / areas_of(spans))


def _adapt_back(chip: Chip, out: Array, grad: Array) -> None:
    spans = adaptive_spans(out.shape[2:], grad.shape[2:])
    chip.store(out, spread_sums(widen(grad) / areas_of(spans), spans, out.shape))


def _adaptive(
    type: str, compute: Callable[..., None], hardware: Callable[..., list[PublicCall]], exists: PerArch[bool]
) -> Kernel:
    def tiling(checks: Checks, *_: Operand) -> None:
        checks.require(exists[checks.arch], f"the checks pass, but {type} is not defined for this SoC")

    def work(out: TensorSpec, x: TensorSpec) -> Work:
        return window_work("average-pool", max(x.size, out.size), [out], x)

    return Kernel(type, compute=compute, work=work, tiling=tiling, fidelity=_SUMMED, hardware=hardware)


def _public_adapt(out: Operand, x: Operand) -> list[PublicCall]:
    return [(f"aclnnAdaptiveAvgPool{x.ndim - 2}d", labelled(x), out.shape[2:], labelled(out))]


def _public_adapt_back(out: Operand, grad: Operand) -> list[PublicCall]:
    return [(f"aclnnAdaptiveAvgPool{out.ndim - 2}dBackward", labelled(grad), _blank(labelled(out)), labelled(out))]


_HAS_GRADIENT = by_capability("a2_kernels", True, otherwise=False)
#: By the number of pooled axes.
ADAPTIVE_AVG_POOL = {
    rank: _adaptive(f"AdaptiveAvgPool{rank}d", _adapt, _public_adapt, AVERAGES_IN_3D) for rank in (2, 3)
}
ADAPTIVE_AVG_POOL_GRAD = {
    rank: _adaptive(f"AdaptiveAvgPool{rank}dGrad", _adapt_back, _public_adapt_back, _HAS_GRADIENT) for rank in (2, 3)
}


def _assist(_: Chip, left: Array, right: Array, shares: Array, *, shape: Shape, pooled: Shape) -> None:
    spans = adaptive_spans(shape, pooled)
    for matrix, along in zip((left, right.T), spans, strict=True):
        place = np.arange(matrix.shape[1]) - along.first[:, None]
        matrix[...] = (place >= 0) & (place < along.lengths[:, None])
    shares[...] = 1 / areas_of(spans)


def _public_assist(left: Operand, right: Operand, shares: Operand, *, shape: Shape, pooled: Shape) -> list[PublicCall]:
    calls: list[PublicCall] = [("aclnnInplaceZero", left), ("aclnnInplaceZero", right)]
    for matrix, along in zip((left, right.permute((1, 0))), adaptive_spans(shape, pooled), strict=True):
        row, step = matrix.strides
        for at, (first, count) in enumerate(zip(along.first.tolist(), along.lengths.tolist(), strict=True)):
            calls.append(
                ("aclnnInplaceOne", matrix.view((count,), (step,), offset=matrix.offset + at * row + first * step))
            )
    heights, widths, areas = (TensorSpec(size, F32) for size in ((pooled[0], 1), (1, pooled[1]), pooled))
    return [
        *calls,
        ("aclnnReduceSum", left, [1], True, F32, heights),
        ("aclnnReduceSum", right, [0], True, F32, widths),
        ("aclnnMul", heights, widths, areas),
        ("aclnnReciprocal", areas, shares),
    ]


#: Two matrices of 0 and 1 that sum the rows and the columns of each window, and 1 / area.
ASSIST_MATRIX = Kernel(
    "AdaptiveAvgPool2dAssistMatrix",
    infer=lambda shape, pooled: [
        TensorSpec(size, F32) for size in ((pooled[0], shape[0]), (shape[1], pooled[1]), pooled)
    ],
    engine=lambda *_, **__: Engine.AI_CPU,
    compute=_assist,
    work=lambda *outputs, **_: Work("fill", 0, sum(x.nbytes for x in outputs)),
    fidelity=within_ulp(1, "the kernel is closed; its matrices are inferred from their use"),
    hardware=_public_assist,
)
