"""The kernels that a forward convolution lists, plain or transposed."""

from typing import NamedTuple

from ascend_ops.arithmetic.kernels import ADD
from ascend_ops.convolution import choices, kernels
from ascend_ops.convolution.geometry import Geometry
from ascend_ops.convolution.precision import EIGHT_BIT, common, cube_dtype
from ascend_ops.convolution.tiles import CubeTensor, Tiles, room
from ascend_ops.convolution.tiling import MOST_STRIDE
from ascend_ops.kernels import cast, contiguous
from ascend_ops.kernels.layout import as_nd, swapped, transpose
from ascend_ops.linalg.kernels import BATCH_MAT_MUL_V2, MAT_MUL_V3
from ascend_ops.linalg.operands import Matrix, Recipe, run_recipe
from ascend_ops.linalg.precision import KEEP_DTYPE, USE_FP16
from ascend_ops.linalg.products import multiply, multiply_batches
from ascend_sim.authoring import BF16, F32, HIF8, DType, Kernel, Op, Operand, Status, TensorSpec, dtype_name

#: The status with which the vendor reports that it has no kernel for a pair of dtypes.
_NO_SUCH_KERNEL = 361001


class Convolution(NamedTuple):
    """One call. Its tensors have their channels second."""

    x: Operand
    weight: Operand
    bias: Operand | None
    out: Operand
    geometry: Geometry
    mode: int

    def dtype(self, op: Op) -> DType:
        """What the cube multiplies."""
        return cube_dtype(op, common(self.x.dtype, self.weight.dtype), self.mode)


def channels_second(x: Operand) -> Operand:
    return x.permute((0, 4, 1, 2, 3)) if x.format == "NDHWC" else x


def _dense(op: Op, x: Operand) -> Operand:
    """Contiguous, in the order of its format."""
    if x.format == "NDHWC":
        return contiguous(op, x.permute((0, 2, 3, 4, 1)))
    return x if x.format == "FRACTAL_Z" else contiguous(op, x)


def _load(
    op: Op, call: Convolution, tiles: Tiles, bias_dtype: DType
) -> tuple[CubeTensor, CubeTensor, CubeTensor | None]:
    x, weight, bias = _dense(op, call.x), _dense(op, call.weight), call.bias and contiguous(op, call.bias)
    features = tiles.load(op, channels_second(cast(op, x, call.dtype(op))))
    filters = tiles.load_filter(op, channels_second(cast(op, weight, call.dtype(op))), call.geometry.groups)
    bias = bias and as_nd(cast(op, bias, bias_dtype))
    return features, filters, CubeTensor(bias, bias) if bias else None


def _run(op: Op, call: Convolution, kernel: Kernel, tiles: Tiles, *inputs: CubeTensor | None) -> Operand:
    out = room(op, call.out.shape, tiles.of_features(TensorSpec(call.out.shape, call.dtype(op))), "the result")
    return tiles.unload(op, kernels.run_on_cube(op, kernel, out, *inputs, geometry=call.geometry, mode=call.mode))


def _bias_dtype(op: Op, dtype: DType) -> DType:
    return F32 if dtype in EIGHT_BIT or (dtype == BF16 and not op.has("regbase")) else dtype


def turned(op: Op, weight: CubeTensor) -> CubeTensor:
    """The filter, with its channels last in memory."""
    rank = weight.values.ndim
    values = transpose(op, weight.values, (0, *range(2, rank), 1), "the cube reads this filter faster channels last")
    return CubeTensor(values.permute((0, rank - 1, *range(1, rank - 1))), weight.listed)


def kernel_for(op: Op, axes: int) -> Kernel:
    if axes == 2:
        return kernels.CONV_2D_V2 if op.has("regbase") else kernels.CONV_2D
    return kernels.CONV_3D_V2 if op.has("cube_float32") else kernels.CONV_3D


def convolve(op: Op, call: Convolution) -> Operand:
    x, weight, geometry, dtype = call.x, call.weight, call.geometry, call.dtype(op)
    if weight.format == "FRACTAL_Z":
        op.require(op.has("tiled_filters"), f"{weight.name} has format FRACTAL_Z, which this SoC does not take")
        op.check_same_dtype(x, weight)
        if geometry.groups > 1:
            op.not_modelled("a grouped filter in FRACTAL_Z")
    mixed = (x.dtype == HIF8) != (weight.dtype == HIF8)
    op.require(not mixed, f"only one of {x.name} and {weight.name} is hifloat8", Status.INNER_NULLPTR)
    tiles, bias_dtype = Tiles(max(x.ndim - 2, 2), not op.has("regbase")), _bias_dtype(op, dtype)
    if op.has("cube_float32") and tiles.private and "NDHWC" not in (x.format, weight.format):
        bias_bytes = bias_dtype.itemsize if call.bias else 0
        if x.ndim == 4 and choices.needs_split_rows(x.shape, weight.shape, call.out.shape, geometry, dtype, bias_bytes):
            tiles = Tiles(3, True)
        elif x.ndim == 5 and choices.reads_points_untiled(x, weight, geometry):
            tiles, bias_dtype = Tiles(3, False), F32
    elif op.has("tiled_filters") and x.format == weight.format == "NCDHW":
        is_plane = x.shape[2] == weight.shape[2] == 1 and not geometry.before[0]
        tiles = Tiles(2, True) if is_plane else tiles
    return _run(op, call, kernel_for(op, tiles.axes), tiles, *_load(op, call, tiles, bias_dtype))


def convolve_transposed(op: Op, call: Convolution) -> Operand:
    dtype, out = call.dtype(op), call.out
    if call.bias and dtype in EIGHT_BIT:
        op.refuse(f"a transposed convolution in {dtype_name(dtype)} takes no bias")
    if out.dtype == F32 != dtype and dtype not in EIGHT_BIT and op.has("cube_float32") and call.mode != USE_FP16:
        op.refuse(f"{out.name} is float32, and no transposed kernel makes that of {dtype_name(dtype)}", _NO_SUCH_KERNEL)
    if op.has("regbase"):
        tiles = Tiles(3, False)
        x, weight, bias = _load(op, call, tiles, F32)
        weight = turned(op, weight) if choices.turns_transposed_filter(weight.values, call.geometry) else weight
        return _run(op, call, kernels.TRANSPOSED_3D_V2, tiles, x, weight, bias)
    bias_dtype = common(dtype, call.bias.dtype) if call.bias and op.has("cube_float32") else dtype
    if out.ndim < 5:
        tiles = Tiles(2, True)
        return _run(op, call, kernels.TRANSPOSED_2D, tiles, *_load(op, call, tiles, _bias_dtype(op, bias_dtype)))
    tiles = Tiles(3, True)
    x, weight, bias = _load(op, call, tiles, bias_dtype)
    has_v2 = choices.transposes_with_v2(op, out.shape, call.x.shape, call.weight.shape, call.geometry, dtype)
    has_v2 &= call.x.format != "NDHWC" or call.geometry.groups > 1 or dtype == F32
    result = _run(op, call, kernels.TRANSPOSED_3D_V2 if has_v2 else kernels.TRANSPOSED_3D, tiles, x, weight, None)
    return op.run(ADD, result, bias.values.reshape((1, out.shape[1], 1, 1, 1))) if bias else result


def is_one_window(op: Op, call: Convolution, transposed: bool) -> bool:
    """Whether the vendor sees that each sample meets the filter once, and runs a matrix product."""
    x, weight = call.x, call.weight
    if not (op.has("cube_float32") and call.geometry.is_plain) or x.dtype in EIGHT_BIT:
        return False
    if not transposed:
        return x.format in ("NCHW", "NCDHW") and x.format == weight.format and x.shape[2:] == weight.shape[2:]
    once = x.shape[2:] == (1,) and call.out.shape[2:] == weight.shape[2:]
    return op.has("regbase") and once and (call.bias is None or weight.shape[2] == 1)


def multiply_whole(op: Op, call: Convolution, transposed: bool) -> Operand:
    dtype = call.dtype(op)
    *loaded, bias = _load(op, call, Tiles(3, False), F32 if transposed else _bias_dtype(op, dtype))
    x, weight = (
        as_nd(each.values).reshape((each.values.shape[0], each.values.size // each.values.shape[0])) for each in loaded
    )
    if bias:
        recipe = Recipe(MAT_MUL_V3 if op.has("regbase") else BATCH_MAT_MUL_V2, dtype)
        product = run_recipe(op, recipe, Matrix(x), Matrix(weight, not transposed), call.mode, bias.values)
    else:
        x, weight = x.reshape((1, *x.shape)), weight.reshape((1, *weight.shape))
        product = multiply_batches(op, x, weight if transposed else swapped(weight), call.out, call.mode)
    return product.reshape(call.out.shape)


def is_framing(call: Convolution) -> bool:
    """Whether it cuts one channel into frames that are longer than the cube's longest stride."""
    stride = call.geometry.stride
    return (
        call.geometry.is_plain and call.weight.shape[1:] == (1, *stride) == (1, stride[0]) and stride[0] > MOST_STRIDE
    )


def multiply_frames(op: Op, call: Convolution) -> Operand:
    """As on a card, the bias is lost, and the frames run on from one sample into the next."""
    x, weight, _ = _load(op, call, Tiles(2, False), _bias_dtype(op, call.dtype(op)))
    (samples, filters, frames), (length,) = call.out.shape, call.geometry.stride
    columns = transpose(op, as_nd(weight.values).reshape((filters, length)), (1, 0))
    product = multiply(op, as_nd(x.values).view((x.values.size // length, length)), columns, columns, KEEP_DTYPE)
    return transpose(op, product.view((samples, frames, filters)), (0, 2, 1))
