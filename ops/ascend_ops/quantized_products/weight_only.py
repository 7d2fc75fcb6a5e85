"""Products of 16-bit floats with a quantised weight."""

from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.kernels.layout import swapped, transpose
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.linalg.operands import is_transposed, reformat
from ascend_ops.nn.common import present
from ascend_ops.normalization.common import SUM_ORDER
from ascend_ops.quantization.codes import NIBBLES
from ascend_ops.quantization.launching import INT4_PER_INT32, WORDS, Formula, launch
from ascend_ops.quantization.scaling import MICRO_BLOCK, spread
from ascend_ops.quantized_products.scales import PACKED, requantized, scale_values
from ascend_sim import NotModelledError
from ascend_sim.authoring import (
    BF16,
    F4_E2M1,
    F8_E4M3,
    F8_E8M0,
    F16,
    F32,
    HIF8,
    I4,
    I8,
    I32,
    U8,
    Array,
    DType,
    Engine,
    Inference,
    Int32,
    Op,
    Operand,
    Out,
    PerArch,
    Shape,
    Status,
    TensorSpec,
    as_product,
    broadcast_shape,
    dtype_table,
    in_format,
    rounded,
    widen,
)

_SOURCE = "ops-nn/matmul/weight_quant_batch_matmul_v2/op_host/op_api/aclnn_weight_quant_batch_matmul_v2.cpp"
_FLOATS = dtype_table(F16, bf16=[BF16])
_WEIGHTS = dtype_table(I8, a2_kernels=[I4], regbase=[F8_E4M3, HIF8, F4_E2M1])
_SCALES = dtype_table(F16, bf16=[BF16], dav_2201=PACKED, regbase=[F8_E8M0])
_NZ_FORMATS = NZ, "FRACTAL_NZ_C0_2"
_LONGEST_SIDE, _GROUP_MULTIPLE, _NZ_GROUPS, _NZ_COLUMNS = 65535, 32, (64, 128), 64
#: DAV_2002 takes batches, and reads the weight in tiles, with the summed axis last.
_NEEDS_TILES = PerArch(dav_2002=True, dav_2201=False, dav_3510=False)
_EXISTS = PerArch(dav_1001=False, dav_2002=True, dav_2201=True, dav_3510=True)
_REQUANTIZES = PerArch(dav_2002=False, dav_2201=True, dav_3510=False)


def _values(x: Array, weight: Array, *vectors: Any, group: int, dtype: DType) -> list[Array]:
    """The weight is rounded to x's dtype before the cube gets it."""
    scale, offset, out_scale, _, bias = vectors
    if scale.dtype in PACKED:  # the cube's output stage applies these
        weight, after = weight.astype(F32) if offset is None else (weight + offset).astype(F32), scale_values(scale)
    else:
        if group:
            scale, offset = (v if v is None else spread(v, 0, group, len(weight)) for v in (scale, offset))
        weight, after = weight if offset is None else widen(rounded(weight + offset, dtype)), F32.type(1)
        weight = widen(rounded(weight * scale, dtype))
    sums = x @ weight * after
    if bias is not None and bias.size:
        sums += bias
    return [requantized(sums, out_scale) if out_scale is not None and out_scale.size else sums]


def _weight_shape(weight: TensorSpec, lies_transposed: bool) -> Shape:
    inner = weight.ndim - 1 - lies_transposed
    return tuple(
        n * INT4_PER_INT32 if at == inner and weight.dtype in WORDS else n for at, n in enumerate(weight.shape)
    )


def _output(infer: Inference, x: TensorSpec, weight: TensorSpec, *vectors: Any) -> TensorSpec:
    infer.require(min(x.ndim, weight.ndim) >= 2, "x and weight must have at least 2 dimensions")
    columns = _weight_shape(weight, weight.strides[-1:] != (1,))[-1:]
    batch = infer.broadcast(x.shape[:-2], weight.shape[:-2])
    return infer.tensor(batch + x.shape[-2:-1] + columns, x.dtype if vectors[2] is None else I8)


def _sample(*others: int, format: str = ND) -> Any:
    weight = in_format(TensorSpec((64, 32), I8), format)
    return lambda dtype: (TensorSpec((16, 64), dtype), weight, TensorSpec(32, dtype), *[None] * 4, 0, *others)


def _check_layout(op: Op, x: Operand, weight: Operand, scales: list[Operand], others: list[Operand]) -> None:
    op.check_rank(x, weight, others[0], least=2, most=6 if _NEEDS_TILES[op.arch] else 2)
    op.check_rank(*scales, *others[1:], least=1, most=2)
    for matrix in x, weight:
        op.require(
            matrix.is_contiguous or is_transposed(matrix),
            f"{matrix.name} is strided; it must be contiguous or transposed",
        )
    op.require(not (op.has("regbase") and is_transposed(x)), "x is transposed; on this SoC it must be contiguous")
    for vector in scales:
        if not is_transposed(weight):
            op.require(vector.is_contiguous, f"{vector.name} is strided; as weight is, it must be contiguous")
        elif vector.ndim == 2 and vector.size > 1 and op.has("regbase"):
            op.require(is_transposed(vector), f"weight is transposed, so {vector.name} must be too")
        elif vector.ndim == 2 and 1 not in vector.shape and not is_transposed(vector):
            op.not_modelled(f"a transposed weight whose {vector.name} is not: a card reads it as if it were")
    for vector in others:
        op.require(vector.is_contiguous, f"{vector.name} is strided; it must be contiguous")
    for vector in *scales, *others[1:]:
        op.require(vector.format == ND, f"{vector.name} has format {vector.format}; use {ND}")


def _check_dtypes(op: Op, inputs: list[Any], held: DType, y: Operand) -> None:
    x, weight, scale, offset, out_scale, out_offset, bias = inputs
    op.check_dtype(x, _FLOATS)
    op.check_dtype(held, _WEIGHTS, "weight")
    op.check_dtype(scale, _SCALES)
    op.check_dtype(y, {I8 if out_scale else x.dtype})
    is_float = held not in (I8, I4)
    if scale.dtype in PACKED:
        op.require((x.dtype, held, y.dtype) == (F16, I8, F16), "a packed scale needs float16 x and y, and int8 weights")
    elif scale.dtype != F8_E8M0:
        op.check_same_dtype(x, scale)
    if offset:
        op.require(not is_float, "antiquantOffset is given, which a float weight does not allow")
        op.check_dtype(offset, {I32 if scale.dtype in PACKED else scale.dtype})
    if bias:
        only_wide = not op.has("regbase") or (held == I8 and weight.format == NZ)
        op.check_dtype(bias, {F16} if x.dtype == F16 else {BF16} if is_float else {F32} if only_wide else {BF16, F32})
    op.require(out_scale or not out_offset, "quantOffset needs quantScale")
    if out_scale:
        op.check_dtype(out_scale, PACKED)


def _check_scales(op: Op, inputs: list[Any], held: DType, k: int, n: int, group: int) -> None:
    _, _, scale, offset, out_scale, out_offset, bias = inputs
    fits = group == 0 or (group % _GROUP_MULTIPLE == 0 and 0 < group < k)
    op.require(fits, f"antiquantGroupSize is {group}; it must be 0, or a multiple of {_GROUP_MULTIPLE} below k = {k}")
    shapes = [(-(-k // group), n)] if group else [(1,), (n,), (1, 1), (1, n)]
    op.require(scale.shape in shapes, f"antiquantScale is {list(scale.shape)}; it must be {list(shapes[-1])}")
    op.check_same_shape(scale, *present(offset))
    if out_scale:
        op.require(out_scale.shape in [(0,), (1,), (n,), (1, n)], f"quantScale must have 1 or {n} values")
        op.check_same_shape(out_scale, *present(out_offset))
    op.require(not bias or bias.shape in [(0,), (n,), (1, n)], f"bias must be [{n}] or [1, {n}]")
    if held == F4_E2M1:
        fits = group == MICRO_BLOCK if scale.dtype == F8_E8M0 else group > 0
        op.require(fits, f"a float4 weight needs groups, of {MICRO_BLOCK} for e8m0 scales")
    elif held in (F8_E4M3, HIF8):
        op.require(
            scale.dtype != F8_E8M0 and not group and scale.size == n, "this weight needs a scale for each column"
        )


def _check_tiles(op: Op, inputs: list[Any], held: DType, k: int, n: int, group: int) -> None:
    (x, weight, scale, _, out_scale, *_), is_newer = inputs, op.has("regbase")
    if held == I4:
        op.require(not out_scale and (group or scale.size > 1), f"int4 in {NZ} takes no quantScale or single scale")
        wanted = not (group or is_newer)
        op.require(is_transposed(weight) == wanted, f"here int4 in {NZ} must {'' if wanted else 'not '}be transposed")
        fits = not is_transposed(x) and (is_newer or (group in _NZ_GROUPS and k % group == n % _NZ_COLUMNS == 0))
        op.require(not group or fits, f"int4 in {NZ} needs groups of 64 or 128 that divide k, and n a multiple of 64")
    elif is_newer and held != F4_E2M1:
        fits = held == I8 and not group and scale.size > 1 and max(k, n) <= _LONGEST_SIDE
        op.require(fits, f"an 8-bit weight in {NZ} must be int8, with a scale for each column and sides below 65536")


def _turned(op: Op, x: Operand) -> Operand:
    """The same values, stored transposed."""
    return x if is_transposed(x) else swapped(transpose(op, x, [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]))


def _run(op: Op, inputs: list[Any], attributes: list[int], y: Operand, *, takes_tiles: bool = False) -> None:
    is_there = op.has("regbase") if takes_tiles else _EXISTS[op.arch]
    op.require(is_there, "this SoC does not have this entry point", Status.RUNTIME_ERROR)
    (x, weight, scale, offset, *others), group = inputs, attributes[0]
    reason = "quantScale or quantOffset is given, which this SoC does not allow"
    op.require(_REQUANTIZES[op.arch] or not any(others[:2]), reason, Status.PARAM_NULLPTR)
    if op.has("regbase"):
        wanted = _NZ_FORMATS if takes_tiles else (ND,)
        op.require(weight.format in wanted, f"weight has format {weight.format}; here it must be {wanted[0]}")
    elif weight.format == NZ and _NEEDS_TILES[op.arch]:
        raise NotModelledError(f"{op.name} with a weight in {NZ} on this SoC")
    _check_layout(op, x, weight, present(scale, offset), present(y, *others))
    held = WORDS.get(weight.dtype, weight.dtype)
    if weight.dtype == F32 and scale.dtype == U8:
        scale = inputs[2] = scale.view(scale.shape, scale.strides, dtype=F8_E8M0)
    _check_dtypes(op, inputs, held, y)
    (*batch, m, k), (*stack, depth, n) = x.shape, _weight_shape(weight, is_transposed(weight))
    op.require(k == depth and m and n and k, f"x is {list(x.shape)} and weight {[depth, n]}; they must multiply")
    longest = max(k, n, m * is_transposed(x)) * _REQUANTIZES[op.arch]
    op.require(longest <= _LONGEST_SIDE, f"a side has {longest} values; on this SoC it may have {_LONGEST_SIDE}")
    op.require(held != I4 or (k if is_transposed(weight) else n) % 2 == 0, "int4 weights need rows of even length")
    both = broadcast_shape(tuple(batch), tuple(stack))
    op.require(both is not None, "the batches of x and weight must broadcast")
    op.check_shape(y, (*(both or ()), m, n))
    _check_scales(op, inputs, held, k, n, group)
    if weight.format in _NZ_FORMATS:
        _check_tiles(op, inputs, held, k, n, group)
        if held in NIBBLES:
            op.not_modelled(f"4-bit values in {weight.format}")
    if _NEEDS_TILES[op.arch]:
        inputs[1] = swapped(reformat(op, swapped(_turned(op, weight)), NZ))
    work = as_product(lambda *_: (y.size // (m * n), m, n, k))
    formula = Formula("WeightQuantBatchMatmulV2", _values, work, SUM_ORDER, Engine.AI_CORE)
    turned = [matrix for matrix in present(*inputs[:4]) if matrix.ndim > 1 and is_transposed(matrix)]
    # The entry point takes the groups' scales in the order of the weight, which a Transpose above may have changed.
    scales = present(*inputs[2:4]) if _NEEDS_TILES[op.arch] and group else []
    behind = [matrix for matrix in scales if not is_transposed(matrix)]
    formula = formula.given(group=group, dtype=x.dtype)
    launch(op, formula, inputs, attributes, [y], int4=inputs[1:2], turned=turned, turned_for_card=behind)


@operator("aclnnWeightQuantBatchMatmulV2", _SOURCE, outputs=_output, sample=_sample())
def _weight_quant_batch_matmul_v2(
    op: Op,
    x: Operand,
    weight: Operand,
    antiquant_scale: Operand,
    antiquant_offset_optional: Operand | None,
    quant_scale_optional: Operand | None,
    quant_offset_optional: Operand | None,
    bias_optional: Operand | None,
    antiquant_group_size: Int32,
    y: Out,
) -> None:
    """x @ ((weight + antiquantOffset) * antiquantScale) + bias. A packed quantScale makes the result int8.

    The scales are for the tensor, for each column, or for each group along k. An int32 weight holds int4 values, and on
    DAV_3510 a float32 one holds float4. 4-bit weights in FRACTAL_NZ get their verdict, but no values. The tiling is not
    followed, nor are the Transpose kernels that DAV_2002 spends on the scales.
    """
    vectors = antiquant_scale, antiquant_offset_optional, quant_scale_optional, quant_offset_optional, bias_optional
    _run(op, [x, weight, *vectors], [antiquant_group_size], y)


@operator("aclnnWeightQuantBatchMatmulV3", _SOURCE, outputs=_output, sample=_sample(0))
def _weight_quant_batch_matmul_v3(
    op: Op,
    x: Operand,
    weight: Operand,
    antiquant_scale: Operand,
    antiquant_offset_optional: Operand | None,
    quant_scale_optional: Operand | None,
    quant_offset_optional: Operand | None,
    bias_optional: Operand | None,
    antiquant_group_size: Int32,
    inner_precise: Int32,
    y: Out,
) -> None:
    """As aclnnWeightQuantBatchMatmulV2. innerPrecise 1 lets a card give up some accuracy; our values stay the same."""
    op.require(inner_precise in (0, 1), f"innerPrecise is {inner_precise}; it must be 0 or 1")
    vectors = antiquant_scale, antiquant_offset_optional, quant_scale_optional, quant_offset_optional, bias_optional
    _run(op, [x, weight, *vectors], [antiquant_group_size, inner_precise], y)


@operator("aclnnWeightQuantBatchMatmulNz", _SOURCE, outputs=_output, sample=_sample(format=NZ))
def _weight_quant_batch_matmul_nz(
    op: Op,
    x: Operand,
    weight: Operand,
    antiquant_scale: Operand,
    antiquant_offset_optional: Operand | None,
    quant_scale_optional: Operand | None,
    quant_offset_optional: Operand | None,
    bias_optional: Operand | None,
    antiquant_group_size: Int32,
    y: Out,
) -> None:
    """As aclnnWeightQuantBatchMatmulV2, for a weight in FRACTAL_NZ on DAV_3510."""
    vectors = antiquant_scale, antiquant_offset_optional, quant_scale_optional, quant_offset_optional, bias_optional
    _run(op, [x, weight, *vectors], [antiquant_group_size], y, takes_tiles=True)
