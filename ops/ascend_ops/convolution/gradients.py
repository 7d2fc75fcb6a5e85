"""The kernels that a convolution's gradients list."""

import math
from typing import NamedTuple

from ascend_ops.convolution import choices, forward, kernels
from ascend_ops.convolution.geometry import Geometry
from ascend_ops.convolution.precision import EIGHT_BIT, common, cube_dtype
from ascend_ops.convolution.tiles import CubeTensor, Tiles, cast_tiles, retyped, room
from ascend_ops.kernels import cast
from ascend_ops.kernels.layout import as_nd, swapped, transpose
from ascend_ops.linalg.operands import TILE
from ascend_ops.linalg.products import multiply, multiply_batches
from ascend_ops.reduce.kernels import REDUCE_SUM
from ascend_sim.authoring import BF16, F16, F32, DType, Kernel, Op, Operand, Shape, TensorSpec

#: DAV_3510 makes the gradients of one sample's pointwise convolution by products, if all fits this cache.
_L2_BYTES = 128 << 20
#: It first gathers patches with sides of at least this into channels.
_LARGE_PATCH = 8
#: The kernels spread windows well up to this stride.
_SHORT_STRIDE = 2


class Backward(NamedTuple):
    """One call, with dense tensors whose channels come second. An output is None if it is not wanted."""

    grad: Operand
    x: Operand
    weight: Operand
    geometry: Geometry
    transposed: bool
    mode: int
    of_x: Operand | None
    of_weight: Operand | None

    @property
    def dtype(self) -> DType:
        return common(self.grad.dtype, self.x.dtype, self.weight.dtype)


def bias_gradient(op: Op, grad: Operand, dtype: DType) -> Operand:
    rows = as_nd(grad).reshape((*grad.shape[:2], math.prod(grad.shape[2:])))
    return cast(op, op.run(REDUCE_SUM, rows, axes=(0, 2), keep=False), dtype)


def gradients(op: Op, call: Backward) -> tuple[Operand | None, Operand | None]:
    """Those of the input and the filter, in the outputs' dtypes."""
    of_x, of_weight = _by_products(op, call)
    rest = call._replace(of_x=None if of_x else call.of_x, of_weight=None if of_weight else call.of_weight)
    if rest.of_x or rest.of_weight or not (of_x or of_weight or op.has("regbase") or call.x.ndim == 5):
        by_cube = by_kernels(op, rest)
        return of_x or by_cube[0], of_weight or by_cube[1]
    return of_x, of_weight


def _flat(x: Operand, *shape: int) -> Operand:
    return as_nd(x).reshape((*shape, x.size // math.prod(shape)))


def _by_products(op: Op, call: Backward) -> tuple[Operand | None, Operand | None]:
    """The gradients that are matrix products, because no two windows overlap."""
    grad, x, weight, geometry = call[:4]
    if call.transposed or not (op.has("cube_float32") and geometry.is_plain) or call.dtype in EIGHT_BIT:
        return None, None
    if grad.shape != geometry.result_shape(x.shape, weight.shape):
        return None, None
    samples, filters, channels, points = x.shape[0], *weight.shape[:2], math.prod(x.shape[2:])
    cached = (filters * channels + (filters + channels) * points) * x.dtype.itemsize <= _L2_BYTES
    one_sample = op.has("regbase") and samples == 1 and choices.is_pointwise(weight.shape, geometry) and cached
    of_x = of_weight = None

    def product(a: Operand, b: Operand, out: Operand) -> Operand:
        return cast(op, multiply_batches(op, a, b, out, call.mode), out.dtype)

    if x.shape[2:] == weight.shape[2:]:
        of_x = call.of_x and product(_flat(grad, samples, 1), _flat(weight, 1, filters), call.of_x)
        of_weight = call.of_weight and product(swapped(_flat(grad, 1, samples)), _flat(x, 1, samples), call.of_weight)
    elif one_sample:
        if call.of_x:
            rows = multiply(op, swapped(_flat(weight, filters)), _flat(grad, filters), grad, call.mode)
            of_x = cast(op, rows, call.of_x.dtype)
        of_weight = call.of_weight and product(_flat(grad, 1, filters), swapped(_flat(x, 1, channels)), call.of_weight)
    elif call.of_x and _spreads_patches_by_product(op, call):
        patches = product(swapped(_flat(grad, samples, filters)), _flat(weight, 1, filters), call.of_x)
        axes = x.ndim - 2
        order = [0, axes + 1, *(at for axis in range(1, axes + 1) for at in (axis, axis + axes + 1))]
        of_x = transpose(op, patches.reshape((samples, *grad.shape[2:], *weight.shape[1:])), order)
    return of_x and of_x.reshape(x.shape), of_weight and of_weight.reshape(weight.shape)


def _spreads_patches_by_product(op: Op, call: Backward) -> bool:
    if not choices.is_patchwise(call.x.shape, call.weight.shape, call.geometry):
        return False
    _, down, across = stride = call.geometry.in_3d().stride
    if op.has("regbase"):
        return down != across or down > _SHORT_STRIDE
    return max(stride) > 1 and (call.x.ndim == 5 or not call.of_weight)


def by_kernels(op: Op, call: Backward, *, rearranges: bool = True) -> tuple[Operand | None, Operand | None]:
    """Each gradient lies in memory as its tensor does. Without `rearranges`, no Transpose speeds the kernels up."""
    dtype, groups = cube_dtype(op, call.dtype, call.mode), call.geometry.groups
    tiles = Tiles(3, False) if op.has("regbase") else Tiles(max(call.x.ndim - 2, 2), True)
    grad = tiles.load(op, _cast(op, call.grad, dtype))
    skips_x = call.transposed and tiles.axes == 3 and not call.of_weight
    x = CubeTensor(call.x, call.x) if skips_x else tiles.load(op, _cast(op, call.x, dtype))
    weight = tiles.load_filter(op, _cast(op, call.weight, dtype), groups)
    of_x = of_weight = None
    if call.of_x:
        if call.transposed:
            result = _run(
                op,
                call,
                forward.kernel_for(op, tiles.axes),
                _features(op, tiles, call.x.shape, dtype),
                grad,
                weight,
                None,
            )
        else:
            result = _input_gradient(op, call, tiles, grad, weight, rearranges)
        of_x = _cast(op, tiles.unload(op, result), call.of_x.dtype)
    if call.of_weight:
        large, small = (grad, x) if call.transposed else (x, grad)
        result = _filter_gradient(op, call, tiles, large, small, weight, rearranges)
        if groups > 1 and result.is_tiled and result.listed.shape[-1] == TILE:
            # TransData cannot part the groups of float32 tiles that are 16 wide.
            result = cast_tiles(op, result, F16 if call.of_weight.dtype == F32 else call.of_weight.dtype)
        of_weight = _cast(op, tiles.unload(op, tiles.part_groups(op, result, groups)), call.of_weight.dtype)
    return of_x, of_weight


def _memory_order(x: Operand) -> tuple[list[int], list[int]]:
    """The permutation that makes it contiguous, and the one that undoes that."""
    order = sorted(range(x.ndim), key=lambda axis: 0 if x.is_contiguous else -x.strides[axis])
    return order, [order.index(axis) for axis in range(x.ndim)]


def _cast(op: Op, x: Operand, dtype: DType) -> Operand:
    order, back = _memory_order(x)
    return cast(op, x.permute(order), dtype).permute(back)


def _laid_out_like(out: CubeTensor, source: Operand) -> CubeTensor:
    order, back = _memory_order(source)
    return out._replace(values=out.values.reshape([source.shape[axis] for axis in order]).permute(back))


def _features(op: Op, tiles: Tiles, shape: Shape, dtype: DType) -> CubeTensor:
    return room(op, shape, tiles.of_features(TensorSpec(shape, dtype)), "the input's gradient")


def _run(op: Op, call: Backward, kernel: Kernel, out: CubeTensor, *inputs: CubeTensor | None) -> CubeTensor:
    return kernels.run_on_cube(op, kernel, out, *inputs, geometry=call.geometry, mode=call.mode)


def _input_gradient(
    op: Op, call: Backward, tiles: Tiles, grad: CubeTensor, weight: CubeTensor, rearranges: bool
) -> CubeTensor:
    shape, dtype, kernel = call.x.shape, grad.values.dtype, kernels.INPUT_GRADIENT_3D_V2
    if tiles.axes == 2:
        return _input_gradient_2d(op, call, tiles, grad, weight)
    if op.has("regbase"):
        turns = rearranges and choices.turns_gradient_filter(shape, weight.values, call.geometry)
        weight = forward.turned(op, weight) if turns else weight
    elif not choices.input_gradient_has_v2(shape, call.grad.shape, call.weight.shape, call.geometry, dtype):
        kernel = kernels.INPUT_GRADIENT_3D
    elif dtype != F32:
        tiles = Tiles(3, False)
    return _run(op, call, kernel, _laid_out_like(_features(op, tiles, shape, dtype), call.x), grad, weight, None)


def _input_gradient_2d(op: Op, call: Backward, tiles: Tiles, grad: CubeTensor, weight: CubeTensor) -> CubeTensor:
    """DAV_2201 leaves the gaps of a long stride to a vector kernel: before the cube, or after it for points."""
    geometry, shape, dtype, kernel = call.geometry, call.x.shape, grad.values.dtype, kernels.INPUT_GRADIENT_2D
    fits = (
        call.grad.shape == geometry.result_shape(shape, call.weight.shape)
        and min(geometry.slack(shape[2:], call.weight.shape[2:])) >= 0
    )
    dilates, dense = fits and op.has("cube_float32") and dtype != BF16, Geometry.dense(len(shape) - 2, geometry.groups)

    def dilated(x: CubeTensor, shape: Shape, how: Geometry) -> CubeTensor:
        out = _features(op, tiles, shape, dtype)
        op.run(kernels.DILATION, x.values, out=out.values, geometry=how, listed=([x.listed], [out.listed]))
        return out

    if dilates and max(call.weight.shape[2:]) == 1 and max(geometry.stride) > 1:
        points = _features(op, tiles, shape[:2] + call.grad.shape[2:], dtype)
        return dilated(_run(op, call._replace(geometry=dense), kernel, points, grad, weight, None), shape, geometry)
    if dilates and max(geometry.stride) > _SHORT_STRIDE:
        sizes = geometry._replace(stride=dense.stride).result_shape(shape, call.weight.shape)
        spaced, listed = dilated(grad, sizes, dense._replace(stride=geometry.stride))
        # The host has no need to multiply the zeros, so it steps over them.
        strides = [stride * step for stride, step in zip(spaced.strides, (1, 1, *geometry.stride), strict=True)]
        grad = CubeTensor(spaced.view(call.grad.shape, strides), listed)
    return _run(op, call, kernel, _features(op, tiles, shape, dtype), grad, weight, None)


def _filter_gradient(
    op: Op, call: Backward, tiles: Tiles, x: CubeTensor, y: CubeTensor, weight: CubeTensor, rearranges: bool
) -> CubeTensor:
    shape = call.weight.shape
    out, kernel = room(op, shape, retyped(weight.listed, F32), "the filter's gradient"), kernels.FILTER_GRADIENT_3D_V2
    if tiles.axes == 2:
        kernel = kernels.FILTER_GRADIENT_2D
    elif not (op.has("regbase") or choices.filter_gradient_has_v2(shape, call.geometry, x.values.dtype)):
        kernel = kernels.FILTER_GRADIENT_3D
    elif op.has("regbase") and rearranges and not call.transposed and _gathers_patches(call):
        axes, (samples, channels), positions = len(shape) - 2, call.x.shape[:2], call.grad.shape[2:]
        cut = x.values.reshape(
            (samples * channels, *(n for pair in zip(positions, shape[2:], strict=True) for n in pair))
        )
        patches = transpose(op, cut, (0, *range(2, 2 * axes + 1, 2), *range(1, 2 * axes, 2)))
        patches = patches.reshape((samples, math.prod(shape[1:]), *positions))
        points = out._replace(values=out.values.reshape((shape[0], patches.shape[1], *(1,) * axes)))
        _run(op, call._replace(geometry=Geometry.dense(axes)), kernel, points, tiles.load(op, patches), y)
        return out
    return _run(op, call, kernel, _laid_out_like(out, call.weight), x, y)


def _gathers_patches(call: Backward) -> bool:
    x, weight, geometry = call.x.shape, call.weight.shape, call.geometry
    large = min(geometry.in_3d().stride[1:]) >= _LARGE_PATCH and call.dtype not in EIGHT_BIT
    return large and choices.is_patchwise(x, weight, geometry) and call.grad.shape == geometry.result_shape(x, weight)
