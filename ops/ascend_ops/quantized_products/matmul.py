"""aclnnQuantMatmulV5 and aclnnQuantMatmulWeightNz."""

import math
from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.kernels.layout import as_nd, swapped, transpose
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.linalg.operands import TILE, Matrix, is_transposed, load, reformat
from ascend_ops.nn.common import present
from ascend_ops.quantization.codes import CODED, NIBBLES
from ascend_ops.quantization.launching import as_bytes, as_values
from ascend_ops.quantized_products.call import QuantizedCall
from ascend_ops.quantized_products.kernel import LONGEST_ROW, QUANT_BATCH_MATMUL_V3, QUANT_BATCH_MATMUL_V4
from ascend_ops.quantized_products.modes import V5_MODES, WEIGHT_NZ_MODES, check_dtypes
from ascend_ops.quantized_products.scales import INT4_PER_INT32, PACKED, as_int4
from ascend_ops.quantized_products.shapes import check_shapes
from ascend_sim import NotModelledError, TensorSpec
from ascend_sim.authoring import (
    BF16,
    F4_E2M1,
    F8_E4M3,
    F8_E5M2,
    F8_E8M0,
    F16,
    F32,
    I4,
    I8,
    I32,
    DType,
    Inference,
    Op,
    Operand,
    Out,
    PerArch,
    Shape,
    Status,
    dtype_name,
    in_format,
)

_MOST_AXES = 6
#: An int8 by int4 product: its greatest depth, and the depth that shares a scale.
_DEEPEST_INT4, _INT4_GROUP = 29576, 256
#: DAV_2002 reads the weight in tiles, with the summed axis last. From this many rows on it may tile x1 too.
_NEEDS_TILES = PerArch(dav_1001=False, dav_2002=True, dav_2201=False, dav_3510=False)
_MANY_ROWS = 1024
_HAS_INT4_WEIGHTS = PerArch(dav_1001=False, dav_2002=False, dav_2201=True, dav_3510=False)
_TILE_COLUMNS = {I32: INT4_PER_INT32, I4: 4 * TILE, F4_E2M1: 4 * TILE}


def _output(infer: Inference, x1: TensorSpec, x2: TensorSpec, _: object, scale: TensorSpec, *rest: Any) -> TensorSpec:
    """bfloat16 for such a scale, and otherwise float16. For any other dtype, pass the output."""
    infer.require(min(x1.ndim, x2.ndim) >= 2, f"x1 and x2 must be at least 2D, not {x1.ndim}D and {x2.ndim}D")
    rows, columns = x1.shape[-1:] if rest[5] else x1.shape[-2:-1], x2.shape[-2:-1] if rest[6] else x2.shape[-1:]
    batch = infer.broadcast(x1.shape[:-2], x2.shape[:-2])
    return infer.tensor(batch + rows + columns, BF16 if scale.dtype == BF16 else F16)


def _sample(dtype: DType, format: str = ND) -> tuple[Any, ...]:
    matrices = TensorSpec((16, 64), dtype), in_format(TensorSpec((64, 32), dtype), format)
    return (*matrices, TensorSpec((16,), F32), TensorSpec((32,), F32), *[None] * 5, False, False, 0)


def _is_given(x: Operand | None) -> bool:
    return x is not None and not x.is_empty


def _as_stored(op: Op, x: Operand, swap: bool, *, weight: bool = False) -> Matrix:
    op.check_rank(x, least=2, most=_MOST_AXES)
    stored, lies_transposed = load(op, x, x.dtype, weight=weight)
    return Matrix(stored, swap != lies_transposed)


def _vector(op: Op, x: Operand | None) -> Operand | None:
    """A transposed scale is read where it lies."""
    if x is None:
        return None
    if x.ndim > 2 and x.dtype.itemsize == 1 and x.strides[-3:] == (x.shape[-1], x.shape[-1] * x.shape[-3], 1):
        return as_nd(x.permute([*range(x.ndim - 3), x.ndim - 2, x.ndim - 3, x.ndim - 1]))
    return as_nd(swapped(x) if x.ndim > 1 and is_transposed(x) else contiguous(op, x))


def _gather(
    op: Op, x1: Operand, x2: Operand, vectors: list[Operand | None], swaps: tuple[bool, bool], groups: int, out: Operand
) -> QuantizedCall:
    left = _as_stored(op, x1, swaps[0])
    token_scale, scale, offset, bias = (_vector(op, x) for x in vectors)
    right = _as_stored(op, x2, swaps[1], weight=True)
    op.check_rank(out, least=2, most=_MOST_AXES)
    assert scale is not None
    return QuantizedCall(left, right, token_scale, scale, offset, bias, groups, out)


def _unpacked(op: Op, call: QuantizedCall) -> QuantizedCall:
    x1, x2 = (x._replace(stored=as_int4(op, x.stored)) for x in (call.x1, call.x2))
    if x2.stored.dtype == I4 and call.offset is not None and call.offset.ndim > 1:
        raise NotModelledError(f"{op.name} with an int4 weight and an offset for each group")
    return call._replace(x1=x1, x2=x2)


def _has_no_rows(op: Op, x1: Operand, x2: Operand, swaps: tuple[bool, bool]) -> bool:
    """DAV_3510 then succeeds before any check."""
    if not op.has("regbase") or min(x1.ndim, x2.ndim) < 2 or (x1.dtype == I8 and x2.dtype in (I32, I4)):
        return False
    return x1.shape[-2 + swaps[0]] == 0 or (x2.format != NZ and x2.shape[-1 - swaps[1]] == 0)


def _check_float4_weight(op: Op, x1: Operand, x2: Operand, weights: set[DType]) -> None:
    if x1.dtype in (F8_E4M3, F8_E5M2) and x2.dtype in weights and op.has("regbase"):
        raise NotModelledError(f"{op.name} with a float8 x1 and this form of a float4 weight")


def _summed_axis_last(op: Op, x: Matrix, wanted: bool) -> Matrix:
    rank = x.stored.ndim
    if x.transposed == wanted:
        return x
    return Matrix(transpose(op, x.stored, [*range(rank - 2), rank - 1, rank - 2]), wanted)


def _run(
    op: Op,
    call: QuantizedCall,
    seen: QuantizedCall,
    shape: Shape,
    y_offset: Operand | None = None,
    *,
    tiles_rows: bool = False,
) -> None:
    x1, x2, out = call.x1, call.x2, call.out
    tiles_x1 = _NEEDS_TILES[op.arch] and (call.token_scale is not None or tiles_rows)
    if _NEEDS_TILES[op.arch]:
        op.require(
            out.dtype in (I8, F16), "this SoC has a kernel only for an int8 or float16 result", Status.INNER_NULLPTR
        )
        x1 = _summed_axis_last(op, x1, False)
        if x2.stored.format != NZ:
            x2 = Matrix(reformat(op, _summed_axis_last(op, x2, True).stored, NZ), True)
    dtypes = seen.x1.stored.dtype, seen.x2.stored.dtype
    if x2.stored.format == NZ and dtypes[1] in CODED:
        op.not_modelled(f"{dtype_name(dtypes[1])} values in {NZ}")
    kernel = (
        QUANT_BATCH_MATMUL_V4
        if (dtypes[0] == I8 and call.is_block_scaled) or (dtypes[0] not in NIBBLES and dtypes[1] in NIBBLES)
        else QUANT_BATCH_MATMUL_V3
    )
    result = op.temporary(in_format(TensorSpec(shape, out.dtype), NZ if tiles_x1 else ND), "the product")
    inputs = (
        reformat(op, x1.stored, NZ if tiles_x1 else ND),
        x2.stored,
        call.scale,
        call.offset,
        call.bias,
        call.token_scale,
        y_offset and contiguous(op, y_offset),
    )
    listed = [*map(as_values, inputs[:2], dtypes), *present(*inputs[2:])], [result]
    how: dict[str, Any] = {"transposed": (x1.transposed, x2.transposed), "group_size": call.group_size}
    op.run(kernel, *(x and as_bytes(op, x) for x in inputs), out=result, listed=listed, dtypes=dtypes, **how)
    view_copy(op, reformat(op, result, ND).reshape(out.shape), out)


def _check_int4_weight(op: Op, call: QuantizedCall, y_scale: Operand | None, y_offset: Operand | None) -> Shape:
    """For an int8 x1. The scales are for each column, or for each 256 values of the summed axis."""
    (m, k, n), grouped = call.sizes, call.scale.ndim > 1
    op.require(not call.x1.transposed, "x1 is transposed, which an int4 weight does not allow")
    wanted = _INT4_GROUP * grouped
    op.require(call.group_size == wanted, f"groupSize is {call.group_size}; with this x2Scale it must be {wanted}")
    op.check_rank(call.x1.stored, call.x2.stored, call.out, call.scale, least=1, most=2)
    op.require(_HAS_INT4_WEIGHTS[op.arch], "this SoC has no int8 by int4 product", Status.RUNTIME_ERROR)
    if call.token_scale is None or y_offset is None or call.bias is not None or y_scale is not None:
        op.refuse("an int4 weight needs x1Scale and yOffset, and takes no bias or yScale")
    op.require(
        0 < k <= _DEEPEST_INT4 and k % (wanted or 2) == 0,
        f"k is {k}; use a multiple of {wanted or 2} up to {_DEEPEST_INT4}",
    )
    op.require(
        m and n and k == call.x2.shape[0],
        f"x1 is {list(call.x1.shape)} and x2 {list(call.x2.shape)}; they must multiply",
    )
    for x, dtypes, shape in [
        (call.token_scale, {F32}, (m, 1) if grouped else (m,)),
        (call.scale, PACKED, (k // _INT4_GROUP, n) if grouped else (n,)),
        (y_offset, {F32}, (n,)),
        (call.out, {F16, BF16}, (m, n)),
    ]:
        op.check_dtype(x, dtypes)
        op.check_shape(x, shape)
    return m, n


@operator(
    "aclnnQuantMatmulV5",
    "ops-nn/matmul/quant_batch_matmul_v4/op_host/op_api/aclnn_quant_matmul_v5.cpp",
    outputs=_output,
    sample=_sample,
)
def _quant_matmul_v5(
    op: Op,
    x1: Operand,
    x2: Operand,
    x1_scale: Operand | None,
    x2_scale: Operand,
    y_scale: Operand | None,
    x1_offset: Operand | None,
    x2_offset: Operand | None,
    y_offset: Operand | None,
    bias: Operand | None,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
    out: Out,
) -> None:
    """(x1 @ x2 + an int32 bias) * x2Scale * x1Scale + a float bias, with exact sums. An int32 result is not scaled.

    An int8 result gets its offset from the packed x2Scale. An int32 matrix holds int4 values. int8 by int4 gives
    ((x1 - 8) @ (x2 * x2Scale) + yOffset) * x1Scale, so yOffset must be 8 times the column sums of x2 * x2Scale.
    DAV_3510 also multiplies float8, hifloat8 and float4, with scales for blocks too; float8 by float4 follows the doc,
    and only with MX scales. int4 with offsets for groups is not modelled.
    Of the tiling we follow only DAV_2201's limit on the length of a row.
    """
    swaps, int4_weight = (transpose_x1, transpose_x2), (x1.dtype, x2.dtype) == (I8, I32)
    op.require(not (op.has("regbase") and x2.format == NZ), f"x2 has format {NZ}; use aclnnQuantMatmulWeightNz")
    _check_float4_weight(op, x1, x2, set() if x2_scale.dtype == F8_E8M0 and x2_scale.ndim > 2 else {F4_E2M1})
    for x in (x1_offset,) if int4_weight else (x1_offset, y_scale, y_offset):
        op.require(not _is_given(x), f"{x and x.name} is given; here it must be null or empty", Status.PARAM_NULLPTR)
    op.require(
        not int4_weight or x2_offset is None, "x2Offset is given; an int4 weight takes none", Status.PARAM_NULLPTR
    )
    if _has_no_rows(op, x1, x2, swaps):
        return
    call = _gather(op, x1, x2, [x1_scale, x2_scale, x2_offset, bias], swaps, group_size, out)
    if x1_scale is not None and not (op.has("a2_kernels") or int4_weight):
        op.check_rank(x2_scale, least=1, most=1)
    seen = _unpacked(op, call)
    if (x1.dtype, seen.x2.stored.dtype) == (I8, I4):
        _run(op, call, seen, _check_int4_weight(op, seen, y_scale, y_offset), y_offset)
        return
    check_dtypes(op, seen, V5_MODES)
    if group_size and x1_scale is None and (x1.dtype, out.dtype) == (I8, BF16):
        op.check_dtype(x2_scale, {BF16})
    if x2.format == NZ or _NEEDS_TILES[op.arch]:
        op.require(1 not in call.sizes[1:], f"k or n is 1, which a weight in {NZ} does not allow")
    _run(op, call, seen, check_shapes(op, seen))


@operator(
    "aclnnQuantMatmulWeightNz",
    "ops-nn/matmul/quant_batch_matmul_v3/op_api/aclnn_quant_matmul_v4.cpp",
    outputs=_output,
    sample=lambda dtype: _sample(dtype, NZ),
)
def _quant_matmul_weight_nz(
    op: Op,
    x1: Operand,
    x2: Operand,
    x1_scale: Operand | None,
    x2_scale: Operand,
    y_scale: Operand | None,
    x1_offset: Operand | None,
    x2_offset: Operand | None,
    y_offset: Operand | None,
    bias: Operand | None,
    transpose_x1: bool,
    transpose_x2: bool,
    group_size: int,
    out: Out,
) -> None:
    """As aclnnQuantMatmulV5, for x2 in FRACTAL_NZ.

    4-bit weights and hifloat8 get their verdict, but no values.
    With k = 3696 and n = 8192, some parts of DAV_2201 tile x1 first. We do not list that TransData.
    """
    swaps, int4_weight = (transpose_x1, transpose_x2), x1.dtype == I8 and x2.dtype in (I32, I4)
    _check_float4_weight(op, x1, x2, {F4_E2M1, F32})
    for x in (x1_offset, y_scale) if int4_weight else (x1_offset, y_scale, y_offset):
        op.require(not _is_given(x), f"{x and x.name} is given; here it must be null or empty")
    for_blocks = x2_scale.ndim > 1 and x1_scale is not None and x1_scale.ndim > 1
    op.require(for_blocks or not group_size, "groupSize must be 0 unless the scales are for blocks")
    op.check_rank(x2, least=2)
    if op.has("regbase"):
        op.require(x2.format == NZ and 1 not in x2.shape[-2:], f"x2 is {x2!r}; it must be {NZ}, with sides above 1")
    *batch, rows, row = (swapped(x2) if is_transposed(x2) and not int4_weight else x2).shape
    columns = _TILE_COLUMNS.get(x2.dtype, 2 * TILE)
    tiles = *batch, -(-row // columns), -(-rows // TILE), TILE, columns
    op.require(
        math.prod(x2.storage_shape) == math.prod(tiles),
        f"x2 has storage {list(x2.storage_shape)}; it must be {list(tiles)}",
    )
    if x2.format != NZ:
        op.not_modelled(f"a weight in {x2.format} whose bytes are read as {NZ}")
    if _has_no_rows(op, x1, x2, swaps):
        return
    call = _gather(op, x1, x2, [x1_scale, x2_scale, x2_offset, bias], swaps, group_size, out)
    seen = _unpacked(op, call)
    check_dtypes(op, seen, WEIGHT_NZ_MODES)
    op.require(not (for_blocks and x1.dtype == I8), "an int8 product here takes only vectors of scales")
    if not op.has("regbase") and not (op.has("a2_kernels") and x1_scale is not None and x2_scale.dtype not in PACKED):
        row = max(x.stored.shape[-1] for x in (seen.x1, seen.x2))
        op.require(row <= LONGEST_ROW, f"x1 or x2 has rows of {row} in memory; they may be {LONGEST_ROW} at most")
    tiles_rows = call.sizes[0] >= _MANY_ROWS and bias is not None and call.x2.transposed
    _run(op, call, seen, check_shapes(op, seen), tiles_rows=tiles_rows)
