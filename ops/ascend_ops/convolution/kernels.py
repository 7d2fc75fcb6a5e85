"""The cube's convolution kernels, after convolution.cpp and convolutionbackward.cpp in ops-nn/conv.

A kernel sees its tensors in the caller's rank, and traces list them in the kernel's own rank and format. Each gets a
`geometry`, and `hf32_bits` as a matrix product does.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from ascend_ops.convolution import arithmetic, tiling
from ascend_ops.convolution.geometry import PLAIN_FORMATS, Geometry
from ascend_ops.convolution.tiles import CubeTensor, block_of, merged_groups, tile_count
from ascend_ops.kernels.layout import as_nd, copy_call
from ascend_ops.linalg.kernels import CUBE_FIDELITY
from ascend_ops.linalg.operands import TILE
from ascend_ops.linalg.precision import ALLOW_FP32_DOWN_PRECISION, KEEP_DTYPE, hf32_bits
from ascend_sim.authoring import (
    EXACT,
    F32,
    Array,
    Checks,
    Chip,
    Engine,
    Int8,
    Kernel,
    Op,
    Operand,
    PublicCall,
    Shape,
    TensorSpec,
    as_product,
)

Limits: TypeAlias = Callable[[Checks, Operand, Operand, Operand, Geometry], None]
Sizes: TypeAlias = tuple[int, int, int, int]


def _channels(weight: TensorSpec, geometry: Geometry, operand: TensorSpec) -> tuple[int, int, int]:
    """How many filters the cube applies, and the channels that each gives and takes."""
    merged = merged_groups(weight.shape, geometry.groups, operand.dtype)
    return tile_count(geometry.groups, merged), merged * (weight.shape[0] // geometry.groups), merged * weight.shape[1]


def _depth(channels: int, weight: TensorSpec, operand: TensorSpec) -> int:
    """Each place in the window brings whole blocks of channels."""
    block = block_of(operand.dtype)
    return tile_count(channels, block) * block * math.prod(weight.shape[2:])


def _forward_sizes(
    y: TensorSpec, x: TensorSpec, weight: TensorSpec, *_: object, geometry: Geometry, **__: Any
) -> Sizes:
    filters, gives, takes = _channels(weight, geometry, x)
    return filters * y.shape[0], math.prod(y.shape[2:]), gives, _depth(takes, weight, x)


def _input_sizes(x: TensorSpec, y: TensorSpec, weight: TensorSpec, *_: object, geometry: Geometry, **__: Any) -> Sizes:
    """The cube also multiplies the zeros that a stride leaves in `y`, unless windows are points."""
    filters, gives, takes = _channels(weight, geometry, y)
    points = y if math.prod(weight.shape[2:]) == 1 else x
    return filters * y.shape[0], math.prod(points.shape[2:]), takes, _depth(gives, weight, y)


def _filter_sizes(weight: TensorSpec, x: TensorSpec, y: TensorSpec, *, geometry: Geometry, **_: Any) -> Sizes:
    """The sum runs over all points of all samples, and each sample fills whole tiles."""
    filters, gives, takes = _channels(weight, geometry, x)
    points = y.shape[0] * tile_count(math.prod(y.shape[2:]), TILE) * TILE
    return filters, gives, _depth(takes, weight, x), points


def _named(x: Operand) -> Operand:
    return x if x.is_packed else x.view(x.shape, x.strides, format=PLAIN_FORMATS[x.ndim])


def _scratch(like: TensorSpec, dtype: Any) -> TensorSpec:
    return TensorSpec(like.shape, dtype, format=PLAIN_FORMATS[like.ndim])


def _mode(operand: Operand, bits: int | None) -> int:
    return KEEP_DTYPE if operand.dtype == F32 and not bits else ALLOW_FP32_DOWN_PRECISION


def _attributes(geometry: Geometry, output_padding: Shape | None = None) -> tuple[Any, ...]:
    transposed, extra = output_padding is not None, output_padding or (0,) * len(geometry.stride)
    return geometry.stride, geometry.padding, geometry.dilation, transposed, extra, geometry.groups


def _forward_calls(y: Operand, x: Operand, weight: Operand, bias: Operand | None, **how: Any) -> list[PublicCall]:
    inputs = _named(x), _named(weight), bias and as_nd(bias)
    return [("aclnnConvolution", *inputs, *_attributes(how["geometry"]), _named(y), _mode(x, how["hf32_bits"]))]


def _transposed_calls(x: Operand, y: Operand, weight: Operand, bias: Operand | None, **how: Any) -> list[PublicCall]:
    least = how["geometry"].covered(y.shape[2:], weight.shape[2:], (0,) * (x.ndim - 2))
    extra = tuple(size - covered for size, covered in zip(x.shape[2:], least, strict=True))
    inputs = _named(y), _named(weight), bias and as_nd(bias)
    return [("aclnnConvolution", *inputs, *_attributes(how["geometry"], extra), _named(x), _mode(y, how["hf32_bits"]))]


def _input_calls(x: Operand, y: Operand, weight: Operand, _: None, **how: Any) -> list[PublicCall]:
    """The public call wants the forward input too, though only its shape counts."""
    unused, wanted = _scratch(x, x.dtype), ([True, False, False], _mode(y, how["hf32_bits"]), _named(x), None, None)
    call = "aclnnConvolutionBackward", _named(y), unused, _named(weight), None, *_attributes(how["geometry"]), *wanted
    return [("aclnnInplaceZero", unused), call]


def _filter_calls(weight: Operand, x: Operand, y: Operand, **how: Any) -> list[PublicCall]:
    """A float32 filter makes the public call keep its float32 sums. HF32 holds any 16-bit operand exactly."""
    unused, wanted = (
        _scratch(weight, F32),
        ([False, True, False], _mode(x, how["hf32_bits"]), None, _named(weight), None),
    )
    call = "aclnnConvolutionBackward", _named(y), _named(x), unused, None, *_attributes(how["geometry"]), *wanted
    return [("aclnnInplaceZero", unused), call]


def _kind(
    compute: Callable[..., None], work: Any, hardware: Callable[..., list[PublicCall]], *order: int
) -> Callable[..., Kernel]:
    """`order` has the positions of x, y and the filter among a kernel's output and inputs."""

    def kernel(type: str, limits: Limits | None = None) -> Kernel:
        def check(checks: Checks, *operands: Operand, geometry: Geometry, **_: object) -> None:
            x, y, weight = (operands[at] for at in order)
            tiling.check_fit(checks, x, y, weight, geometry, hardware is _transposed_calls)
            if limits:
                limits(checks, x, y, weight, geometry)

        return Kernel(
            type,
            engine=lambda *_, **__: Engine.AI_CORE,
            compute=compute,
            work=work,
            fidelity=CUBE_FIDELITY,
            hardware=hardware,
            tiling=check,
            formats={"FRACTAL_Z"},
        )

    return kernel


_SPREADING = as_product(_input_sizes, "transposed-convolution")
_forward = _kind(arithmetic.convolve, as_product(_forward_sizes, "convolution"), _forward_calls, 1, 0, 2)
_transposed = _kind(arithmetic.spread, _SPREADING, _transposed_calls, 0, 1, 2)
_input_gradient = _kind(arithmetic.spread, _SPREADING, _input_calls, 0, 1, 2)
_filter_gradient = _kind(arithmetic.correlate, as_product(_filter_sizes, "filter-gradient"), _filter_calls, 1, 2, 0)

CONV_2D, CONV_2D_V2, CONV_3D = _forward("Conv2D"), _forward("Conv2DV2"), _forward("Conv3D")
CONV_3D_V2 = _forward("Conv3DV2", tiling.check_forward_3d)
TRANSPOSED_2D, TRANSPOSED_3D = _transposed("Conv2DTranspose"), _transposed("Conv3DTranspose")
TRANSPOSED_3D_V2 = _transposed("Conv3DTransposeV2", tiling.check_input_gradient)
INPUT_GRADIENT_2D, INPUT_GRADIENT_3D = _input_gradient("Conv2DBackpropInput"), _input_gradient("Conv3DBackpropInput")
INPUT_GRADIENT_3D_V2 = _input_gradient("Conv3DBackpropInputV2", tiling.check_input_gradient)
FILTER_GRADIENT_2D = _filter_gradient("Conv2DBackpropFilter")
FILTER_GRADIENT_3D = _filter_gradient("Conv3DBackpropFilter")
FILTER_GRADIENT_3D_V2 = _filter_gradient("Conv3DBackpropFilterV2", tiling.check_filter_gradient)


def run_on_cube(
    op: Op, kernel: Kernel, out: CubeTensor, *inputs: CubeTensor | None, geometry: Geometry, mode: Int8
) -> CubeTensor:
    values = [x and x.values for x in inputs]
    listed = [x.listed for x in inputs if x], [out.listed]
    bits = hf32_bits(op, listed[0][0].dtype, mode)
    op.run(kernel, *values, out=out.values, listed=listed, geometry=geometry, hf32_bits=bits)
    return out


def _kept(out: Shape, x: Shape, geometry: Geometry) -> tuple[list[range], list[range]]:
    """For each axis, the indices in the result that are not gaps, and those of the elements that go there."""
    targets, sources = [range(size) for size in out[:2]], [range(size) for size in out[:2]]
    for size, count, step, cut in zip(out[2:], x[2:], geometry.stride, geometry.before, strict=True):
        first = tile_count(cut, step)
        targets.append(range(first * step - cut, size, step)[: max(count - first, 0)])
        sources.append(range(first, first + len(targets[-1])))
    return targets, sources


def _part(x: Operand, indices: list[range]) -> Operand:
    pairs = list(zip(indices, x.strides, strict=True))
    offset = x.offset + sum(along.start * stride for along, stride in pairs)
    return x.view(map(len, indices), [along.step * stride for along, stride in pairs], offset=offset)


def _dilate(_: Chip, out: Array, x: Array, *, geometry: Geometry) -> None:
    target, source = ([slice(r.start, r.stop, r.step) for r in part] for part in _kept(out.shape, x.shape, geometry))
    out.fill(0)
    out[tuple(target)] = x[tuple(source)]


def _dilate_calls(out: Operand, x: Operand, *, geometry: Geometry) -> list[PublicCall]:
    return [("aclnnInplaceZero", out), copy_call(*map(_part, (out, x), _kept(out.shape, x.shape, geometry)))]


#: It moves the elements a stride apart, with zeros between them, and cuts the padding off.
DILATION = Kernel("Dilation", compute=_dilate, work="move", fidelity=EXACT, hardware=_dilate_calls)
