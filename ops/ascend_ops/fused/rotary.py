"""Rotary position embedding: x * cos + rotated(x) * sin, and its gradient."""

import enum
from typing import Any

from ascend_ops.declaring import operator
from ascend_ops.fused.common import (
    FROM_A2,
    check_alike,
    has_shape,
    launch,
    like,
    tiling_requires,
    tiling_requires_shape,
)
from ascend_ops.kernels.layout import BLOCK_BYTES, copy_call
from ascend_ops.outputs import like_input
from ascend_sim.authoring import (
    BF16,
    F16,
    U32,
    Array,
    Chip,
    DType,
    Engine,
    Kernel,
    Op,
    Operand,
    Out,
    PerArch,
    PublicCall,
    Shape,
    TensorSpec,
    as_product,
    rounded,
    widen,
    within_ulp,
)


class Rotation(enum.IntEnum):
    HALF = 0
    INTERLEAVE = 1
    QUARTER = 2
    INTERLEAVE_HALF = 3


_FOLDER = "ops-transformer/posembedding"
_WIDEST, _WIDEST_ON_REGBASE = 896, 1024
#: Where cos is shared by the batch and the heads, the tiling refuses what separate kernels would do faster.
_HEADS_PER_POSITION, _UNALIGNED_HEAD_COST, _WIDE_ENOUGH_UNALIGNED = 8, 2, 80
#: ApplyRotaryPosEmb's layouts, by number, and its limits before the 950.
_LAYOUTS = {1: "BSND", 2: "SBND", 3: "BNSD", 4: "TND"}
_APPLIED_WIDTHS = 64, 128
_UNIFIED_BUFFER = PerArch(dav_1001=256 * 1024, dav_2002=256 * 1024, dav_2201=192 * 1024)
ROTATION_FIDELITY = within_ulp(2, "a chosen tolerance, in ulp of the larger product: the chip may round each step")


def _pairs(x: Array, mode: int, *, is_result: bool = False) -> tuple[Array, Array]:
    """Views of the first and the second member of each pair that turns together."""
    if mode == Rotation.INTERLEAVE or (mode == Rotation.INTERLEAVE_HALF and not is_result):
        return x[..., None, ::2], x[..., None, 1::2]
    groups = x.reshape(*x.shape[:-1], 2 if mode == Rotation.QUARTER else 1, 2, -1)
    return groups[..., 0, :], groups[..., 1, :]


def rotate_pairs(chip: Chip, out: Array, x: Array, cos: Array, sin: Array, *, mode: int) -> None:
    first, second = _pairs(widen(x), mode)
    outs, cosines, sines = (_pairs(each, mode, is_result=True) for each in (out, widen(cos), widen(sin)))
    results = first * cosines[0] - second * sines[0], second * cosines[1] + first * sines[1]
    for part, values in zip(outs, results, strict=True):
        chip.store(part, values)


def _rotate_by_matrix(chip: Chip, out: Array, *inputs: Array, mode: int) -> None:
    x, cos, sin, matrix = map(widen, inputs)
    chip.store(out, x * cos + x @ matrix * sin)


def _rotate_back(chip: Chip, dx: Array, *tensors: Any, mode: int) -> None:
    *of_angles, dy, cos, sin, x = tensors
    (upper, lower), cosines, sines = (_pairs(widen(each), mode, is_result=True) for each in (dy, cos, sin))
    results = upper * cosines[0] + lower * sines[1], lower * cosines[1] - upper * sines[0]
    for part, values in zip(_pairs(dx, mode), results, strict=True):
        chip.store(part, values)
    if x is None:
        return
    first, second = _pairs(widen(x), mode)
    shared = tuple(axis for axis in range(x.ndim - 1) if cos.shape[axis] == 1)
    for out, factors in zip(of_angles, [(first, second), (-second, first)], strict=True):
        for part, grad, factor in zip(_pairs(out, mode, is_result=True), (upper, lower), factors, strict=True):
            chip.store(part, (grad * factor).sum(shared, keepdims=True))


def _rotate_in_steps(chip: Chip, out: Array, x: Array, cos: Array, sin: Array, *, mode: int) -> None:
    """ApplyRotaryPosEmb before the 950: float16 rounds each product, and bfloat16 rounds a tie away from zero."""
    first, second = _pairs(widen(x), mode)
    outs, cosines, sines = (_pairs(each, mode, is_result=True) for each in (out, widen(cos), widen(sin)))
    terms = (first * cosines[0], second * -sines[0]), (second * cosines[1], first * sines[1])
    for part, (straight, crossed) in zip(outs, terms, strict=True):
        if out.dtype == F16:
            straight, crossed = (widen(rounded(each, F16, saturate=chip.saturate)) for each in (straight, crossed))
        values = straight + crossed
        if out.dtype == BF16:
            bits = values.view(U32)
            bits += (bits & 0xFFFF) == 0x8000  # just past the tie
        chip.store(part, values)


def _rotate_both(
    chip: Chip, query_out: Array, key_out: Array, query: Array, key: Array, *angles: Array, layout: int, mode: int
) -> None:
    rotate = rotate_pairs if chip.arch.has("regbase") else _rotate_in_steps
    rotate(chip, query_out, query, *angles, mode=mode)
    rotate(chip, key_out, key, *angles, mode=mode)


def _gradient_calls(dx: Operand, *tensors: Any, mode: int) -> list[PublicCall]:
    *of_angles, dy, cos, sin, x = tensors
    return [("aclnnRotaryPositionEmbeddingGrad", dy, cos, sin, x, mode, dx, *(of_angles or (like(cos), like(sin))))]


def _applied_calls(
    query_out: Operand, key_out: Operand, query: Operand, key: Operand, *angles: Operand, layout: int, mode: int
) -> list[PublicCall]:
    call = "aclnnApplyRotaryPosEmbV2", query_out, key_out, *angles, layout, Rotation(mode).name.lower()
    return [copy_call(query_out, query), copy_call(key_out, key), call]


_ROTARY = Kernel(
    "RotaryPositionEmbedding",
    engine=FROM_A2,
    compute=rotate_pairs,
    work="selection",
    fidelity=ROTATION_FIDELITY,
    hardware=lambda out, *inputs, mode: [("aclnnRotaryPositionEmbedding", *inputs, mode, out)],
)
_BY_MATRIX = Kernel(
    "RotaryPositionEmbedding",
    engine=lambda soc, *_, **__: Engine.MIX_AIC if soc.arch.has("a2_kernels") else None,
    compute=_rotate_by_matrix,
    work=as_product(lambda out, *_, **__: (1, out.size // out.shape[-1], out.shape[-1], out.shape[-1])),
    fidelity=ROTATION_FIDELITY,
    hardware=lambda out, x, cos, sin, matrix, mode: [
        ("aclnnRotaryPositionEmbeddingV2", x, cos, sin, mode, matrix, out)
    ],
)
_ROTARY_GRAD = Kernel(
    "RotaryPositionEmbeddingGrad",
    engine=FROM_A2,
    compute=_rotate_back,
    work="selection",
    fidelity=ROTATION_FIDELITY,
    hardware=_gradient_calls,
)
_APPLY = Kernel(
    "ApplyRotaryPosEmb", compute=_rotate_both, work="selection", fidelity=ROTATION_FIDELITY, hardware=_applied_calls
)


def _leading(x: Operand) -> Shape:
    """The three axes before the last. Tokens and heads count as a batch of one."""
    return (1, *x.shape)[-4:-1]


def _check_width(op: Op, x: Operand, mode: int, widest: int) -> None:
    width, parts = x.shape[-1], 4 if mode == Rotation.QUARTER else 2
    reason = f"{x.name} is {list(x.shape)}; its last size must be a multiple of {parts}, and at most {widest}"
    tiling_requires(op, width <= widest and width % parts == 0, reason)


def _check_angles(op: Op, x: Operand, cos: Operand, sin: Operand, mode: int) -> None:
    last_mode = max(Rotation) if op.has("regbase") else Rotation.INTERLEAVE
    tiling_requires(op, 0 <= mode <= last_mode, f"mode is {mode}; on this SoC it must be 0 to {last_mode:d}")
    shapes = f"{x.name} is {list(x.shape)} and cos is {list(cos.shape)}"
    tiling_requires(op, x.ndim == cos.ndim and x.ndim in (3, 4), f"{shapes}; both need 3 dimensions, or both 4")
    tiling_requires_shape(op, cos.shape, sin)
    fits = cos.shape[-1] == x.shape[-1] and all(size in (1, own) for size, own in zip(cos.shape, x.shape, strict=True))
    tiling_requires(op, fits, f"{shapes}; they must have one last size, and cos must broadcast")
    _check_width(op, x, mode, _WIDEST_ON_REGBASE if op.has("regbase") else _WIDEST)


def _check_layout(op: Op, x: Operand, cos: Operand, is_known: bool) -> None:
    tiling_requires(
        op, is_known, f"{x.name} is {list(x.shape)} and cos is {list(cos.shape)}; no kernel has this layout"
    )


def _varies_on_one_axis(cos: Operand, x: Operand) -> bool:
    return _leading(cos) in [
        tuple(size if at == axis else 1 for at, size in enumerate(_leading(x))) for axis in range(3)
    ]


def _check_half_layout(op: Op, x: Operand, cos: Operand) -> None:
    sizes, own = _leading(x), _leading(cos)
    shared = tuple(size != mine for size, mine in zip(sizes, own, strict=True))
    if own == (1, 1, 1):
        if all(shared):
            op.not_modelled("one row of cos for three axes above 1, where the tiling leaves its row count unset")
    elif shared == (True, False, False):
        _check_layout(op, x, cos, 1 in own[1:])
    elif shared == (True, True, False):
        heads, positions, width = sizes[0] * sizes[1], sizes[2], x.shape[-1]
        if width // 2 * x.dtype.itemsize % BLOCK_BYTES == 0:
            is_taken = heads <= _HEADS_PER_POSITION * positions
        else:
            per_core = -(-positions // op.soc.vector_cores)
            is_taken = width >= _WIDE_ENOUGH_UNALIGNED or _UNALIGNED_HEAD_COST * heads <= per_core
        tiling_requires(op, is_taken, f"x is {list(x.shape)}; as BNSD, B * N is too large for this S and D")


def _suits_half_gradient(dy: Operand, cos: Operand) -> bool:
    (first, second, third), own = _leading(dy), _leading(cos)
    layouts: dict[Shape, bool] = {
        (first, second, third): True,
        (first, 1, third): first < third or second == 1,
        (first, second, 1): True,
    }
    one_axis = [(1, second, 1), (1, 1, third)] * (first != 1) + [(first, 1, 1)] * (second != 1)
    return layouts.get(own, False) or own in one_axis


def _has_fixed_layouts(op: Op) -> bool:
    return op.has("a2_kernels") and not op.has("regbase")


def _sample(dtype: DType) -> tuple[TensorSpec, ...]:
    return TensorSpec((2, 4, 2, 64), dtype), *[TensorSpec((1, 4, 1, 64), dtype)] * 2


@operator(
    "aclnnRotaryPositionEmbeddingV2",
    f"{_FOLDER}/rotary_position_embedding/op_host/rotary_position_embedding_def.cpp",
    outputs=like_input(),
    sample=lambda dtype: (*_sample(dtype), 0, None),
)
def _rotary_v2(op: Op, x: Operand, cos: Operand, sin: Operand, mode: int, rotate: Operand | None, out: Out) -> None:
    """As aclnnRotaryPositionEmbedding. With a matrix, which the 950 refuses, x @ rotate is the rotated x.

    For the matrix it follows the doc.
    """
    check_alike(op, x, cos, sin, rotate, out)
    op.require(rotate is None or not op.has("regbase"), "rotate is given; on this SoC it must be null")
    if x.is_empty:
        return
    _check_angles(op, x, cos, sin, mode)
    tiling_requires_shape(op, x.shape, out)
    if rotate is not None:
        if has_shape(op, x.shape[-1:] * 2, rotate):
            launch(op, _BY_MATRIX, [x, cos, sin, rotate], [out], mode=mode)
        return
    if _has_fixed_layouts(op) and mode == Rotation.HALF:
        _check_half_layout(op, x, cos)
    elif _has_fixed_layouts(op):
        _check_layout(op, x, cos, _varies_on_one_axis(cos, x))
    launch(op, _ROTARY, [x, cos, sin], [out], mode=mode)


@operator(
    "aclnnRotaryPositionEmbedding",
    f"{_FOLDER}/rotary_position_embedding",
    outputs=like_input(),
    sample=lambda dtype: (*_sample(dtype), 0),
)
def rotary_embedding(op: Op, x: Operand, cos: Operand, sin: Operand, mode: int, out: Out) -> None:
    """x * cos + rotated(x) * sin. The modes are half and interleave, and on the 950 quarter and interleave-half.

    Atlas A2 and A3 take only some layouts, as their tiling says. For the 950 it follows the doc.
    """
    _rotary_v2(op, x, cos, sin, mode, None, out)


@operator(
    "aclnnRotaryPositionEmbeddingGrad",
    f"{_FOLDER}/rotary_position_embedding_grad/op_host/rotary_position_embedding_grad_def.cpp",
    outputs=lambda infer, dy, cos, sin, *_: (like(dy), like(cos), like(sin)),
    sample=lambda dtype: (*_sample(dtype), _sample(dtype)[0], 0),
)
def _rotary_backward(
    op: Op,
    dy: Operand,
    cos: Operand,
    sin: Operand,
    x_optional: Operand | None,
    mode: int,
    dx_out: Out,
    dcos_out: Out,
    dsin_out: Out,
) -> None:
    """The gradients of aclnnRotaryPositionEmbedding. Without x, it writes neither dcosOut nor dsinOut."""
    check_alike(op, dy, cos, sin, x_optional, dx_out, dcos_out, dsin_out)
    if dy.is_empty:
        return
    _check_angles(op, dy, cos, sin, mode)
    if _has_fixed_layouts(op):
        _check_layout(
            op, dy, cos, _suits_half_gradient(dy, cos) if mode == Rotation.HALF else _varies_on_one_axis(cos, dy)
        )
    of_angles = [] if x_optional is None else [dcos_out, dsin_out]
    if has_shape(op, dy.shape, x_optional, dx_out) and has_shape(op, cos.shape, *of_angles):
        launch(op, _ROTARY_GRAD, [dy, cos, sin, x_optional], [dx_out, *of_angles], mode=mode)


def _check_applied_size(op: Op, query: Operand, heads: int, cos: Operand) -> None:
    """One position's heads must fit the unified buffer five times, beside its angles. bfloat16 goes as float32."""
    width, is_widened = query.shape[-1], query.dtype == BF16
    reason = (
        f"the last sizes are {width} and, for cos, {cos.shape[-1]}; each must be 64 or 128, and that of cos no larger"
    )
    tiling_requires(op, {width, cos.shape[-1]} <= set(_APPLIED_WIDTHS) and cos.shape[-1] <= width, reason)
    itemsize = query.dtype.itemsize
    needed = width * (5 * heads * (4 if is_widened else itemsize) + 4 * itemsize + 8 * is_widened)
    tiling_requires(op, needed <= _UNIFIED_BUFFER[op.arch], f"{heads} heads of query and key do not fit on one core")


def _applied_sample(dtype: DType) -> tuple[Any, ...]:
    return *(TensorSpec((1, 4, heads, 128), dtype) for heads in (4, 2, 1, 1)), 1


@operator(
    "aclnnApplyRotaryPosEmbV2",
    f"{_FOLDER}/apply_rotary_pos_emb/op_host/op_api/aclnn_apply_rotary_pos_emb_v2.cpp",
    sample=lambda dtype: (*_applied_sample(dtype), "half"),
)
def _apply_v2(op: Op, query_ref: Out, key_ref: Out, cos: Operand, sin: Operand, layout: int, rotary_mode: str) -> None:
    """Rotates the query and the key in place. The layouts are 1 BSND, 2 SBND, 3 BNSD and 4 TND.

    Only the 950 has layouts 2 and 3, and the modes "interleave" and "quarter". For the 950 it follows the doc.
    """
    check_alike(op, query_ref, key_ref, cos, sin)
    layouts = list(_LAYOUTS) if op.has("regbase") else [1, 4]
    tiling_requires(op, layout in layouts, f"layout is {layout}; on this SoC it must be one of {layouts}")
    axes = _LAYOUTS[layout]
    for x in query_ref, key_ref, cos:
        tiling_requires(
            op, x.ndim == len(axes) and x.size, f"{x.name} is {list(x.shape)}; it must be {axes}, and not empty"
        )
    sizes, head_axis = dict(zip(axes, query_ref.shape, strict=True)), axes.index("N")
    tiling_requires_shape(op, list((sizes | {"N": key_ref.shape[head_axis]}).values()), key_ref)
    if op.has("regbase"):
        tiling_requires(op, rotary_mode in ("half", "interleave", "quarter"), f"rotaryMode is {rotary_mode!r}")
        _check_width(op, query_ref, Rotation[rotary_mode.upper()], _WIDEST_ON_REGBASE)
        sizes |= {"B": 1} if "B" in axes and cos.shape[axes.index("B")] == 1 else {}
    else:
        _check_applied_size(op, query_ref, sizes["N"] + key_ref.shape[head_axis], cos)
    tiling_requires_shape(op, list((sizes | {"N": 1, "D": cos.shape[-1]}).values()), cos, sin)
    if cos.shape[-1] != sizes["D"]:
        op.not_modelled("rotating only a part of each head")
    elif rotary_mode != "half" and not op.has("regbase"):
        op.not_modelled(f"rotaryMode {rotary_mode!r}, which this SoC's tiling does not read")
    else:
        both = [query_ref, key_ref]
        launch(op, _APPLY, [*both, cos, sin], both, layout=layout, mode=int(Rotation[rotary_mode.upper()]))


@operator("aclnnApplyRotaryPosEmb", f"{_FOLDER}/apply_rotary_pos_emb", sample=_applied_sample)
def _apply(op: Op, query_ref: Out, key_ref: Out, cos: Operand, sin: Operand, layout: int) -> None:
    """As aclnnApplyRotaryPosEmbV2, in the mode "half"."""
    _apply_v2(op, query_ref, key_ref, cos, sin, layout, "half")
