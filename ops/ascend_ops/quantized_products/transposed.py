"""Batched products whose result has the batch as its second axis."""

from collections.abc import Sequence
from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.kernels import cast, view_copy
from ascend_ops.linalg.kernels import ND, NZ
from ascend_ops.linalg.precision import USE_HF32, check_dtypes, hf32_bits
from ascend_ops.nn.common import present
from ascend_ops.normalization.common import SUM_ORDER
from ascend_ops.quantization.codes import FLOAT8
from ascend_ops.quantization.launching import ALL_FLOATS, HALVES, NUMBERS, Formula, check_number, launch, numbered
from ascend_ops.quantization.scaling import MICRO_BLOCK, paired_shape, unpaired
from ascend_ops.quantized_products.scales import PACKED, requantized, scale_values
from ascend_sim.authoring import (
    F8_E4M3,
    F8_E8M0,
    F16,
    F32,
    HIF8,
    I8,
    Array,
    DType,
    Engine,
    Inference,
    Int8,
    Int32,
    Op,
    Operand,
    Out,
    Shape,
    Status,
    TensorSpec,
    as_product,
    in_format,
    to_hf32,
)

_SOURCE = "ops-nn/matmul/transpose_batch_mat_mul/op_api/aclnn_transpose_batch_mat_mul.cpp"
AS_IT_IS, BATCH_SECOND, SWAPPED = (0, 1, 2), (1, 0, 2), (0, 2, 1)
#: Before DAV_3510, an inner axis must be shorter than this.
_INNER_LIMIT = 65536
_SCALED_SOURCE = "ops-nn/matmul/transpose_quant_batch_mat_mul/op_api/aclnn_transpose_quant_batch_mat_mul.cpp"
#: The only k and n for float8 with float32 scales, and the bits of a groupSize that say 1 for m and for n.
_FLOAT8_SIDES, _SINGLE_ROWS_AND_COLUMNS = (512, 128), 1 << 32 | 1 << 16


def _values(x1: Array, x2: Array, _: None, scale: Array | None, *, perms: Any, split: int, bits: int | None) -> Any:
    a, b = ((to_hf32(x, bits) if bits else x).transpose(perm) for x, perm in zip((x1, x2), perms, strict=False))
    sums = (a @ b).transpose(BATCH_SECOND).reshape(a.shape[1], split, -1)
    return [sums.swapaxes(0, 1) if scale is None else requantized(sums, scale)]


def product_sizes(x1: TensorSpec, x2: TensorSpec, perms: Sequence[Shape]) -> tuple[int, int, int, int]:
    """The batch, m, n and k."""
    batch, m, k = (x1.shape[at] for at in perms[0])
    return batch, m, x2.shape[perms[1][2]], k


def _result(sizes: Sequence[int], split: int, dtype: DType, is_scaled: bool) -> TensorSpec:
    batch, m, n, _ = sizes
    if is_scaled:
        return TensorSpec((m, 1, batch * n), I8)
    return TensorSpec((split, m, batch * n // split) if split > 1 else (m, batch, n), dtype)


def _output(infer: Inference, x1: TensorSpec, x2: TensorSpec, _: object, scale: object, *how: Any) -> TensorSpec:
    fits = x1.ndim == x2.ndim == 3 and all(sorted(perm) == [0, 1, 2] for perm in how[:2])
    infer.require(fits, "x1 and x2 must have 3 dimensions, and each perm must order them")
    return _result(product_sizes(x1, x2, how), how[4], x1.dtype, scale is not None) if fits else x1


def _sample(dtype: DType, format: str = ND) -> tuple[Any, ...]:
    weight = in_format(TensorSpec((2, 128, 128), dtype), format)
    return TensorSpec((2, 16, 128), dtype), weight, None, None, AS_IT_IS, AS_IT_IS, BATCH_SECOND, 0, 1


def _check_perms(op: Op, perms: Sequence[Shape], *choices: Sequence[Shape]) -> None:
    for name, perm, allowed in zip(("permX1", "permX2", "permY"), perms, (*choices, [BATCH_SECOND]), strict=True):
        op.require(perm in allowed, f"{name} is {list(perm)}; it must be {' or '.join(map(str, map(list, allowed)))}")


def _check_inner_axes(op: Op, sizes: Sequence[int], perms: Sequence[Shape], scale: Operand | None, split: int) -> None:
    (batch, _, n, k), is_plain = sizes, scale is None and split == 1
    depth = k if perms[0] == AS_IT_IS else 0 if is_plain else batch * k
    longest = max(batch, n, depth, scale.size if scale else 0)
    op.require(longest < _INNER_LIMIT, f"an inner axis has {longest} values; this SoC needs fewer than {_INNER_LIMIT}")
    reason = f"on this SoC, permX2 {list(SWAPPED)} needs permX1 {list(BATCH_SECOND)}, no scale and no split"
    op.require(perms[1] == AS_IT_IS or (is_plain and perms[0] == BATCH_SECOND), reason)


def _run(op: Op, inputs: list[Any], given: list[Sequence[int]], mode: int, split: int, out: Operand) -> None:
    (x1, x2, bias, scale), perms = inputs, [tuple(perm) for perm in given]
    op.check_rank(x1, x2, least=3, most=3)
    check_dtypes(op, x1, x2, mode=mode)
    op.require(NZ not in (x1.format, out.format), f"only x2 may have the format {NZ}")
    op.check_same_dtype(x1, x2)
    op.check_dtype(out, {I8, *ALL_FLOATS})
    if x2.format == NZ:
        op.require(op.has("a2_kernels") and 1 not in x2.shape[1:], f"{NZ} needs Atlas A2 or later, and sides above 1")
        op.require(len(x2.storage_shape) == 5, f"x2 has storage {list(x2.storage_shape)}; it needs 5 dimensions")
        op.check_dtype(x1, set(HALVES))
        op.check_dtype(out, {I8, *HALVES} if op.has("regbase") else {x1.dtype})
    _check_perms(op, perms, [AS_IT_IS, BATCH_SECOND], [AS_IT_IS, SWAPPED])
    batch, _, n, k = sizes = product_sizes(x1, x2, perms)
    op.require(k == x2.shape[perms[1][1]], f"x1 sums over {k} values and x2 over {x2.shape[perms[1][1]]}")
    if not op.has("regbase"):
        _check_inner_axes(op, sizes, perms, scale, split)
    if scale:
        op.check_dtype(scale, PACKED)
        op.check_dtype(x1, {F16})
        op.check_shape(scale, [x2.shape[0] * n])
        op.require(split == 1, "with a scale, batchSplitFactor must be 1")
    op.require(split > 0 and batch % split == 0, f"batchSplitFactor is {split}; it must divide the batch of {batch}")
    op.require(not (x1.is_empty or x2.is_empty), "x1 or x2 is empty; each needs at least one value")
    op.require(bias is None, "bias is given; it must be null")
    op.require(op.has("a2_kernels"), "this SoC has no TransposeBatchMatMul kernel")
    op.require(batch == x2.shape[0], f"x1 has a batch of {batch} and x2 of {x2.shape[0]}; they must be equal")
    spec = _result(sizes, split, x1.dtype, scale is not None)
    op.check_shape(out, spec.shape)
    result = out if out.dtype == spec.dtype else op.temporary(spec, "the product")
    formula = Formula("TransposeBatchMatMul", _values, as_product(lambda *_: sizes), SUM_ORDER, Engine.AI_CORE)
    bits = hf32_bits(op, x1.dtype, mode) if mode == USE_HF32 else None
    launch(op, formula.given(perms=perms, split=split, bits=bits), inputs, [*perms, mode, split], [result])
    if result is not out:
        view_copy(op, cast(op, result, out.dtype), out)


@operator("aclnnTransposeBatchMatMul", _SOURCE, outputs=_output, sample=_sample)
def _transpose_batch_matmul(
    op: Op,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    scale: Operand | None,
    perm_x1: Sequence[int],
    perm_x2: Sequence[int],
    perm_y: Sequence[int],
    cube_math_type: Int8,
    batch_split_factor: Int32,
    out: Out,
) -> None:
    """Permutes x1 to [B, M, K] and x2 to [B, K, N], and gives their product as [M, B, N]. From Atlas A2 on.

    batchSplitFactor S gives [S, M, B * N / S], and a packed scale gives int8 [M, 1, B * N]. The tiling is not followed.
    """
    if x2.format == NZ:
        op.not_modelled(f"a weight in {NZ} whose bytes are read as {ND}")
    _run(op, [x1, x2, bias, scale], [perm_x1, perm_x2, perm_y], cube_math_type, batch_split_factor, out)


@operator("aclnnTransposeBatchMatMulWeightNz", _SOURCE, outputs=_output, sample=lambda dtype: _sample(dtype, NZ))
def _transpose_batch_matmul_weight_nz(
    op: Op,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    scale: Operand | None,
    perm_x1: Sequence[int],
    perm_x2: Sequence[int],
    perm_y: Sequence[int],
    cube_math_type: Int8,
    batch_split_factor: Int32,
    out: Out,
) -> None:
    """As aclnnTransposeBatchMatMul, for a 16-bit x2 in FRACTAL_NZ."""
    op.require(x2.format == NZ, f"x2 has format {x2.format}; it must be {NZ}")
    _run(op, [x1, x2, bias, scale], [perm_x1, perm_x2, perm_y], cube_math_type, batch_split_factor, out)


def _scaled_values(x1: Array, x2: Array, _: None, scale1: Any, scale2: Array, *, perm: Shape) -> list[Array]:
    if scale2.ndim > 1:
        x1, x2 = x1 * unpaired(scale1, 2, x1.shape[2]), x2 * unpaired(scale2, perm.index(1), x1.shape[2])
    sums = (x1.transpose(BATCH_SECOND) @ x2.transpose(perm)).transpose(BATCH_SECOND)
    if scale2.ndim == 1:
        sums *= scale_values(scale2)
    return [sums * scale1[:, None, None] if scale2.ndim == 1 and scale2.dtype == F32 else sums]


def _scaled_output(infer: Inference, x1: TensorSpec, x2: TensorSpec, *others: Any) -> TensorSpec:
    spec = _output(infer, x1, x2, None, None, *others[5:8], 0, 1)
    return TensorSpec(spec.shape, numbered(infer, others[3]))


def _scaled_sample(dtype: DType, format: str = ND) -> tuple[Any, ...]:
    matrices = TensorSpec((16, 2, 64), F8_E4M3), in_format(TensorSpec((2, 64, 32), F8_E4M3), format)
    scales = TensorSpec((16, 2, 1, 2), F8_E8M0), TensorSpec((2, 1, 32, 2), F8_E8M0)
    return *matrices, None, *scales, NUMBERS.get(dtype, -1), MICRO_BLOCK, BATCH_SECOND, AS_IT_IS, BATCH_SECOND, 1


def _run_scaled(op: Op, inputs: list[Any], attributes: list[Any], out: Operand) -> None:
    (x1, x2, bias, scale1, scale2), (number, groups, *given, split) = inputs, attributes
    op.require(op.has("regbase"), "it needs an Ascend 950")
    perms, is_hif8 = [tuple(perm) for perm in given], x1.dtype == x2.dtype == HIF8
    op.require(scale1 or is_hif8, "x1Scale is null, and these matrices need it", Status.PARAM_NULLPTR)
    is_micro = bool(scale1) and scale1.dtype == scale2.dtype == F8_E8M0
    _check_perms(op, perms, [BATCH_SECOND], [AS_IT_IS, SWAPPED] if is_micro or is_hif8 else [AS_IT_IS])
    op.check_rank(x1, x2, least=3, most=3)
    batch, m, n, k = sizes = product_sizes(x1, x2, perms)
    op.check_shape(x2, [(batch, k, n)[at] for at in perms[1]])
    if is_micro:
        op.require(k % (2 * MICRO_BLOCK) == 0, f"k is {k}; with e8m0 scales it must be a multiple of 64")
        op.require(groups & ~_SINGLE_ROWS_AND_COLUMNS == MICRO_BLOCK, "the groups must be [0 or 1, 0 or 1, 32]")
        shapes = paired_shape(x1.shape, 2), paired_shape(x2.shape, perms[1].index(1))
        matrices, scales = [F8_E4M3], [F8_E8M0]
    else:
        op.require(is_hif8 or (k, n) == _FLOAT8_SIDES, f"k and n are {k} and {n}; here they must be 512 and 128")
        shapes, (matrices, scales) = ((m,), (n,)), ([HIF8], list(PACKED)) if is_hif8 else (list(FLOAT8), [F32])
    for x, scale, shape in zip((x1, x2), (scale1, scale2), shapes, strict=True):
        op.check_dtype(x, set(matrices))
        if scale:
            op.check_dtype(scale, set(scales))
            op.check_shape(scale, scale.shape if is_hif8 and x is x1 else shape)
    op.check_dtype(out, {*HALVES, *[HIF8] * is_hif8})
    check_number(op, number, out)
    op.require(
        x2.format != NZ or (is_micro and len(x2.storage_shape) == 5), f"{NZ} needs e8m0 scales, and 5 stored axes"
    )
    op.require(all(x.format != NZ for x in present(x1, scale1, scale2, out)), f"only x2 may have the format {NZ}")
    op.require(split == 1 and bias is None, "batchSplitFactor must be 1, and bias null")
    op.require(not (x1.is_empty or x2.is_empty), "x1 or x2 is empty; each needs at least one value")
    op.check_shape(out, (m, batch, n))
    if is_hif8 and scale1:
        op.not_modelled("an x1Scale for hifloat8")
    work = as_product(lambda *_: sizes)
    formula = Formula("TransposeQuantBatchMatMul", _scaled_values, work, SUM_ORDER, Engine.AI_CORE)
    launch(op, formula.given(perm=perms[1]), inputs, attributes, [out])


@operator("aclnnTransposeQuantBatchMatMul", _SCALED_SOURCE, outputs=_scaled_output, sample=_scaled_sample)
def _transpose_quant_batch_matmul(
    op: Op,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    x1_scale: Operand | None,
    x2_scale: Operand,
    dtype: Int32,
    group_size: int,
    perm_x1: Sequence[int],
    perm_x2: Sequence[int],
    perm_y: Sequence[int],
    batch_split_factor: Int32,
    out: Out,
) -> None:
    """[M, B, K] by [B, K, N] in 8-bit floats, as [M, B, N]. Only on DAV_3510.

    It takes MX scales, or float32 scales for the rows and the columns if K is 512 and N is 128.
    """
    attributes = [dtype, group_size, perm_x1, perm_x2, perm_y, batch_split_factor]
    _run_scaled(op, [x1, x2, bias, x1_scale, x2_scale], attributes, out)


@operator(
    "aclnnTransposeQuantBatchMatMulWeightNz",
    _SCALED_SOURCE,
    outputs=_scaled_output,
    sample=lambda dtype: _scaled_sample(dtype, NZ),
)
def _transpose_quant_batch_matmul_weight_nz(
    op: Op,
    x1: Operand,
    x2: Operand,
    bias: Operand | None,
    x1_scale: Operand | None,
    x2_scale: Operand,
    dtype: Int32,
    group_size: int,
    perm_x1: Sequence[int],
    perm_x2: Sequence[int],
    perm_y: Sequence[int],
    batch_split_factor: Int32,
    out: Out,
) -> None:
    """As aclnnTransposeQuantBatchMatMul, for MX scales and x2 in FRACTAL_NZ."""
    attributes = [dtype, group_size, perm_x1, perm_x2, perm_y, batch_split_factor]
    _run_scaled(op, [x1, x2, bias, x1_scale, x2_scale], attributes, out)
    op.require(x2.format == NZ, f"x2 has format {x2.format}; it must be {NZ}")
