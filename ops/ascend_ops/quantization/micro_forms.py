"""The MX formats along two axes, for square blocks, for groups of rows, in two levels, and after SwiGLU.

Only DAV_3510 has these, and all follow their docs.
"""

import itertools
import math
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.quantization.codes import FLOAT8, RANGES
from ascend_ops.quantization.gated import swiglu
from ascend_ops.quantization.launching import HALVES, NUMBERS, Formula, launch, numbered
from ascend_ops.quantization.micro import check_codes, check_pair, chosen_largest
from ascend_ops.quantization.scaling import (
    DYNAMIC_RANGE,
    MICRO_BLOCK,
    OCP,
    ROUNDED_UP,
    block_peaks,
    micro_scaled,
    paired,
    paired_shape,
    shared_exponents,
    spread,
    unscaled,
)
from ascend_sim.authoring import (
    F4_E1M2,
    F4_E2M1,
    F8_E8M0,
    F32,
    I32,
    I64,
    U8,
    Array,
    DType,
    Inference,
    NotModelledError,
    Op,
    Operand,
    Out,
    Shape,
    TensorSpec,
    rounded,
    widen,
)

_E4M3, _PAIR, _OUTER_BLOCK, _MOST_GROUPS = NUMBERS[FLOAT8[0]], 2 * MICRO_BLOCK, 512, 256


def _source(name: str) -> str:
    return f"ops-nn/quant/{name}/op_host/{name}_def.cpp"


def _sample(*others: Any) -> Any:
    return lambda dtype: (TensorSpec((64, 64), dtype), *others)


def _scales(shape: Shape, axis: int) -> TensorSpec:
    return TensorSpec(paired_shape(shape or (1,), axis), F8_E8M0)


def _check_both_axes(op: Op, x: Operand, codes: list[Operand], scales: list[Operand], how: list[Any]) -> dict[str, Any]:
    mode, number, algorithm, largest = how
    for y, scale, axis in zip(codes, scales, (-1, -2), strict=True):
        check_pair(op, x, y, scale, axis, MICRO_BLOCK)
        check_codes(op, y, number, mode, algorithm)
    op.check_dtype(x, {*HALVES})
    return {"dtype": codes[0].dtype, "algorithm": algorithm, "largest": chosen_largest(op, algorithm, largest)}


@operator(
    "aclnnDynamicMxQuantWithDualAxisV2",
    _source("dynamic_mx_quant_with_dual_axis"),
    outputs=lambda infer, x, mode, number, *_: tuple(
        spec for axis in (-1, -2) for spec in (TensorSpec(x.shape, numbered(infer, number)), _scales(x.shape, axis))
    ),
    sample=_sample("rint", _E4M3, OCP, 0.0),
)
def _with_dual_axis(
    op: Op,
    x: Operand,
    round_mode_optional: str | None,
    dst_type: int,
    scale_alg: int,
    dst_type_max: float,
    y1_out: Out,
    mxscale1_out: Out,
    y2_out: Out,
    mxscale2_out: Out,
) -> None:
    """aclnnDynamicMxQuantV2 along the last axis, and along the one before it. It follows the doc."""
    settings: list[Any] = [round_mode_optional or "rint", dst_type, scale_alg, dst_type_max]
    how = _check_both_axes(op, x, [y1_out, y2_out], [mxscale1_out, mxscale2_out], settings)
    if not x.is_empty:
        formula = Formula(
            "DynamicMxQuantWithDualAxis", lambda x: micro_scaled(x, axis=-1, **how) + micro_scaled(x, axis=-2, **how)
        )
        launch(op, formula, [x], settings, [y1_out, mxscale1_out, y2_out, mxscale2_out], mode=settings[0])


def _in_squares(x: Array, *, dtype: DType, algorithm: int, largest: float) -> list[Array]:
    peaks = block_peaks(block_peaks(x, -1, MICRO_BLOCK), -2, MICRO_BLOCK)
    exponents = shared_exponents(peaks, dtype, algorithm, largest)
    of_rows, of_columns = (spread(exponents, axis, MICRO_BLOCK, x.shape[axis]) for axis in (-2, -1))
    return [unscaled(x, spread(of_rows, -1, MICRO_BLOCK, x.shape[-1])), paired(of_rows, -1), paired(of_columns, -2)]


@operator(
    "aclnnDynamicBlockMxQuant",
    _source("dynamic_block_mx_quant"),
    outputs=lambda infer, x, mode, number, *_: (
        TensorSpec(x.shape, numbered(infer, number)),
        *(_scales(x.shape, axis) for axis in (-1, -2)),
    ),
    sample=_sample("rint", _E4M3, OCP, 0.0),
)
def _dynamic_block_mx_quant(
    op: Op,
    x: Operand,
    round_mode_optional: str | None,
    dst_type: int,
    scale_alg: int,
    dst_type_max: float,
    y_out: Out,
    scale1_out: Out,
    scale2_out: Out,
) -> None:
    """One scale for each square of 32 by 32, given as the scales of either axis. It follows the doc."""
    settings: list[Any] = [round_mode_optional or "rint", dst_type, scale_alg, dst_type_max]
    how = _check_both_axes(op, x, [y_out, y_out], [scale1_out, scale2_out], settings)
    op.check_rank(x, least=2, most=3)
    op.require(scale_alg != ROUNDED_UP and how["largest"] in (0, 6, 7), "use scaleAlg 0 or 2, and dstTypeMax 0, 6 or 7")
    op.require(not x.is_empty, "x is empty")
    formula = Formula("DynamicBlockMxQuant", _in_squares).given(**how)
    launch(op, formula, [x], settings, [y_out, scale1_out, scale2_out], mode=settings[0])


def _group_scales(x: TensorSpec, groups: TensorSpec) -> TensorSpec:
    return TensorSpec((sum(x.shape[:1]) // _PAIR + groups.size, *x.shape[1:], 2), F8_E8M0)


def _in_groups(x: Array, ends: Array, **how: Any) -> list[Array]:
    """A group's scales start at its number, plus the whole pairs of blocks that its first row comes after."""
    values, scales = np.zeros_like(x), np.zeros((len(x) // _PAIR + len(ends), x.shape[1], 2), U8).view(F8_E8M0)
    for group, (start, end) in enumerate(itertools.pairwise([0, *np.clip(ends, 0, len(x))])):
        if start < end:
            values[start:end], own = micro_scaled(x[start:end], axis=0, **how)
            scales[start // _PAIR + group :][: len(own)] = own
    return [values, scales]


@operator(
    "aclnnGroupedDynamicMxQuantV2",
    "ops-nn/quant/grouped_dynamic_mx_quant/op_api/aclnn_grouped_dynamic_mx_quant_v2.cpp",
    outputs=lambda infer, x, groups, mode, number, *_: (
        TensorSpec(x.shape, numbered(infer, number)),
        _group_scales(x, groups),
    ),
    sample=_sample(np.array([64], I32), "rint", _E4M3, MICRO_BLOCK, OCP, 0.0),
)
def _grouped_dynamic_mx_quant(
    op: Op,
    x: Operand,
    group_index: Operand,
    round_mode: str,
    dst_type: int,
    blocksize: int,
    scale_alg: int,
    dst_type_max: float,
    y: Out,
    mxscale: Out,
) -> None:
    """aclnnDynamicMxQuantV2 down the columns of each group of rows. groupIndex has the groups' ends.

    It follows the doc. The ends are not checked, and the scales between two groups are zero here.
    """
    op.require(op.has("regbase"), "the MX formats need an Ascend 950")
    if y.dtype == F4_E1M2 and scale_alg == DYNAMIC_RANGE:
        raise NotModelledError(f"{op.name} is not modelled with scaleAlg 2 for float4_e1m2")
    op.check_dtype(x, {*HALVES})
    op.check_dtype(group_index, {I32})
    op.check_dtype(mxscale, {F8_E8M0})
    op.check_rank(x, least=2, most=2)
    op.require(group_index.ndim == 1 and group_index.size, "groupIndex must be a vector that is not empty")
    op.require(blocksize == MICRO_BLOCK, f"blocksize is {blocksize}; it must be {MICRO_BLOCK}")
    check_codes(op, y, dst_type, round_mode, scale_alg)
    op.check_same_shape(x, y)
    op.require(mxscale.is_contiguous, f"mxscale is {mxscale!r}; it must be contiguous")
    op.check_shape(mxscale, _group_scales(x, group_index).shape)
    how = {"dtype": y.dtype, "algorithm": scale_alg, "largest": chosen_largest(op, scale_alg, dst_type_max)}
    if not x.is_empty:
        settings = round_mode, dst_type, blocksize, scale_alg, dst_type_max
        formula = Formula("GroupedDynamicMxQuant", _in_groups).given(**how)
        launch(op, formula, [x, group_index], settings, [y, mxscale], mode=round_mode)


def _outer_scales(x: TensorSpec) -> TensorSpec:
    return TensorSpec((*x.shape[:-1], -(-sum(x.shape[-1:]) // _OUTER_BLOCK)), F32)


def _in_levels(x: Array, smooth: Array | None, *, dtype: DType) -> list[Array]:
    x = x if smooth is None else widen(rounded(x * smooth, dtype))
    outer = block_peaks(x, -1, _OUTER_BLOCK) / F32.type(RANGES[F4_E2M1][1])
    each = spread(outer, -1, _OUTER_BLOCK, x.shape[-1])
    values, inner = micro_scaled(widen(rounded(np.where(each == 0, each, x / each), dtype)), F4_E2M1)
    return [values, outer, inner]


@operator(
    "aclnnDynamicDualLevelMxQuant",
    _source("dynamic_dual_level_mx_quant"),
    outputs=lambda infer, x, *_: (TensorSpec(x.shape, F4_E2M1), _outer_scales(x), _scales(x.shape, -1)),
    sample=_sample(None, "rint", _OUTER_BLOCK, MICRO_BLOCK),
)
def _dynamic_dual_level_mx_quant(
    op: Op,
    x: Operand,
    smooth_scale_optional: Operand | None,
    round_mode_optional: str | None,
    level0_block_size: int,
    level1_block_size: int,
    y_out: Out,
    level0_scale_out: Out,
    level1_scale_out: Out,
) -> None:
    """A float32 scale for each 512 values of a row, and then float4 in the MX format. It follows the doc."""
    mode, sizes = round_mode_optional or "rint", (level0_block_size, level1_block_size)
    check_pair(op, x, y_out, level1_scale_out, -1, MICRO_BLOCK)
    check_codes(op, y_out, NUMBERS[F4_E2M1], mode, OCP)
    op.check_dtype(x, {*HALVES})
    op.check_dtype(level0_scale_out, {F32})
    op.require(
        x.size and sizes == (_OUTER_BLOCK, MICRO_BLOCK), "x must not be empty, and the blocks must be 512 and 32"
    )
    op.check_shape(level0_scale_out, _outer_scales(x).shape)
    if smooth_scale_optional is not None:
        op.check_same_dtype(x, smooth_scale_optional)
        op.check_shape(smooth_scale_optional, x.shape[-1:])
    formula = Formula("DynamicDualLevelMxQuant", _in_levels).given(dtype=x.dtype)
    outs = y_out, level0_scale_out, level1_scale_out
    launch(op, formula, [x, smooth_scale_optional], [mode, *sizes], outs, mode=mode)


def _activated(x: Array, _: object, *, halved: int, gating: dict[str, Any], source: DType, **how: Any) -> Any:
    values = np.moveaxis(swiglu(np.moveaxis(x, halved, -1), **gating), -1, halved)
    return micro_scaled(widen(rounded(values, source)), **how)


def _swiglu_outputs(infer: Inference, x: TensorSpec, _: object, halved: int, *rest: Any) -> tuple[TensorSpec, ...]:
    at, axis, number = infer.axis(halved, x.ndim), *rest[6:8]
    shape = tuple(size // 2 if other == at else size for other, size in enumerate(x.shape))
    return TensorSpec(shape, numbered(infer, number)), _scales(shape, axis)


@operator(
    "aclnnSwigluMxQuant",
    _source("swiglu_mx_quant"),
    outputs=_swiglu_outputs,
    sample=_sample(None, -1, True, 0, 7.0, 1.702, 1.0, 0, -1, _E4M3, "rint", OCP, 0.0),
)
def _swiglu_mx_quant(
    op: Op,
    x: Operand,
    group_index_optional: Operand | None,
    activate_dim: int,
    activate_left: bool,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
    group_mode: int,
    axis: int,
    dst_type: int,
    round_mode_optional: str | None,
    scale_alg: int,
    max_dtype_value: float,
    y_out: Out,
    mxscale_out: Out,
) -> None:
    """SwiGLU, rounded to the dtype of x, and then aclnnDynamicMxQuant. It follows the doc.

    A card leaves the rows after the last group unwritten; here they are computed. Groups along the quantised or the
    halved axis are not modelled.
    """
    groups, mode = group_index_optional, round_mode_optional or "rint"
    op.check_dtype(x, {*HALVES})
    op.check_rank(x, least=2)
    halved, at = (op.check_axis(*pair) - x.ndim for pair in ((activate_dim, x, "activateDim"), (axis, x, "axis")))
    op.require(min(halved, at) >= -2 and x.shape[halved] % 2 == 0, "use the last two axes, and halve an even one")
    op.require(swiglu_mode in (0, halved == -1), "swigluMode must be 0, or 1 for the last axis")
    op.require(0 < clamp_limit < math.inf, f"clampLimit is {clamp_limit}; it must be positive and finite")
    op.require(scale_alg != DYNAMIC_RANGE and group_mode in (0, 1), "scaleAlg and groupMode must each be 0 or 1")
    if groups is not None:
        op.check_dtype(groups, {I64})
        op.require(groups.ndim == 1 and 0 < groups.size <= _MOST_GROUPS, f"there must be 1 to {_MOST_GROUPS} groups")
        if min(halved, at) < -1 and op.has("regbase"):
            raise NotModelledError(f"{op.name} is not modelled with groups along the quantised or the halved axis")
    shape = [size // 2 if other == x.ndim + halved else size for other, size in enumerate(x.shape)]
    check_pair(op, x.view(shape), y_out, mxscale_out, at, MICRO_BLOCK)
    check_codes(op, y_out, dst_type, mode, scale_alg)
    if not x.is_empty:
        clipping = clamp_limit, glu_alpha, glu_bias
        gating = {"left": activate_left, "mode": swiglu_mode, "clipping": clipping}
        how = {"halved": halved, "source": x.dtype, "dtype": y_out.dtype, "axis": at, "algorithm": scale_alg}
        settings = activate_dim, activate_left, swiglu_mode, *clipping, group_mode, axis, dst_type, mode, scale_alg
        formula = Formula("SwigluMxQuant", _activated).given(gating=gating, **how)
        launch(op, formula, [x, groups], [*settings, max_dtype_value], [y_out, mxscale_out], mode=mode)
