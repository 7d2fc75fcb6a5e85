"""Rotary position embedding with the angles looked up by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.caches.pages import with_dense_blocks
from ascend_ops.declaring import operator
from ascend_ops.fused.common import FROM_A2, launch, like, tiling_requires, tiling_requires_shape
from ascend_ops.fused.rotary import ROTATION_FIDELITY, Rotation, rotary_embedding, rotate_pairs
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.outputs import like_input
from ascend_sim.authoring import (
    BF16,
    BOOL,
    F16,
    F32,
    I32,
    I64,
    Array,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    Work,
    dtype_table,
)

_SOURCE = "ops-transformer/posembedding/rope_with_sin_cos_cache/op_host/op_api/aclnn_rope_with_sin_cos_cache.cpp"
_DTYPES = dtype_table(dav_2201=[F16, BF16, F32, I32, I64, BOOL])
#: The doc asks for heads in multiples of this.
_HEAD_BYTES = 64
_IN_SECTIONS, _IN_TURN = 0, 1
#: Vector operations for each element: two products, a sum and a swap.
_STEPS = 4
#: The sizes of DeepSeek's latent attention, for which several kernels are built: the rotated part and the rest.
LATENT_ROPE, LATENT_DEPTH = 64, 512


def rotate_heads(chip: Chip, out: Array, x: Array, cos: Array, sin: Array, head_size: int, mode: int) -> None:
    """The angles have a row for each token. What a head has beyond them stays as it is."""
    out, x = (each.reshape(len(cos), -1, head_size) for each in (out, x))
    width = cos.shape[-1]
    out[..., width:] = x[..., width:]
    rotate_pairs(chip, out[..., :width], x[..., :width], cos[:, None], sin[:, None], mode=mode)


def rotation_work(rotated: Sequence[TensorSpec], angle_bytes: int) -> Work:
    moved, elements = sum(x.nbytes for x in rotated), sum(x.size for x in rotated)
    operations = _STEPS * elements
    return Work("selection", moved + angle_bytes, moved, rotated[0].dtype, vector_operations=operations)


def _rows_of_positions(sections: Sequence[int], cache_mode: int) -> Array:
    """For each angle, which row of positions it takes."""
    if cache_mode == _IN_SECTIONS:
        return np.repeat(np.arange(len(sections)), sections)
    rows = np.zeros(sum(sections), I64)
    for row in 1, 2:
        rows[row : 3 * sections[row] : 3] = row
    return rows


def _rotate_by_position(
    chip: Chip, *tensors: Array, sections: Sequence[int], head_size: int, is_neox: bool, cache_mode: int
) -> None:
    query_out, key_out, positions, query, key, table = tensors
    chip.check_indices("positions", positions, 0, len(table))
    half = table.shape[1] // 2
    rows = positions[_rows_of_positions(sections, cache_mode)].T if any(sections) else positions[:, None]
    angles = (table[rows, np.arange(half) + start] for start in (0, half))
    cos, sin = (np.tile(x, 2) if is_neox else np.repeat(x, 2, axis=1) for x in angles)
    for out, x in (query_out, query), (key_out, key):
        rotate_heads(chip, out, x, cos, sin, head_size, Rotation.HALF if is_neox else Rotation.INTERLEAVE)


_ROPE = Kernel(
    "RopeWithSinCosCache",
    infer=lambda _, query, key, *__, **___: (like(query), like(key)),
    engine=lambda soc, _, query, *__, **___: FROM_A2(soc, query),
    compute=_rotate_by_position,
    work=lambda query, key, positions, *inputs, **_: rotation_work(
        [query, key], positions.size * inputs[2].shape[1] * query.dtype.itemsize
    ),
    fidelity=ROTATION_FIDELITY,
    hardware=lambda query, key, *inputs, sections, head_size, is_neox, cache_mode: [
        ("aclnnRopeWithSinCosCacheV2", *inputs, list(sections) or None, head_size, is_neox, cache_mode, query, key)
    ],
)


def _outside_the_doc(tensors: Sequence[Operand], sections: Sequence[int], head_size: int, cache_mode: int) -> list[str]:
    """The tiling checks none of these, and what the kernel then does is unknown."""
    positions, query, key, table = tensors
    width, unit = table.shape[1], _HEAD_BYTES // query.dtype.itemsize
    rows = [len(sections)] * any(sections)
    rules = {
        "positions that are not int64": positions.dtype == I64,
        f"positions of a shape other than {[*rows, query.shape[0]]}": positions.shape == (*rows, query.shape[0]),
        "an empty tensor": all(x.size for x in tensors),
        "a query or key that is not whole heads": query.shape[1] % head_size == key.shape[1] % head_size == 0,
        f"a head or a cache row that is no multiple of {unit}": head_size % unit == width % unit == 0,
        "a cache row that is longer than a head": width <= head_size,
        "sections that do not add up to half a cache row": not rows
        or (min(sections) >= 0 and 2 * sum(sections) == width and len(sections) in (3, 4)),
        f"cacheMode {cache_mode} with these sections": not rows
        or cache_mode == _IN_SECTIONS
        or (cache_mode == _IN_TURN and len(sections) == 3),
    }
    return [what for what, holds in rules.items() if not holds]


def _sample(dtype: DType) -> tuple[Any, ...]:
    tensors = (TensorSpec(shape, dtype) for shape in ((2, 128), (2, 64), (8, 64)))
    return np.array([5, 0], I64), *tensors, None, 64, True


def _outputs(_: object, positions: TensorSpec, query: TensorSpec, key: TensorSpec, *__: object) -> Any:
    return like(query), like(key)


@operator("aclnnRopeWithSinCosCacheV2", _SOURCE, outputs=_outputs, sample=lambda dtype: (*_sample(dtype), 0))
def _rope_v2(
    op: Op,
    positions: Operand,
    query_in: Operand,
    key_in: Operand,
    cos_sin_cache: Operand,
    mrope_section: Sequence[int] | None,
    head_size: int,
    is_neox_style: bool,
    cache_mode: int,
    query_out: Out,
    key_out: Out,
) -> None:
    """As aclnnRopeWithSinCosCache. With cacheMode 1 the three rows of positions take turns; that follows the doc."""
    op.check_dtype(positions, _DTYPES)
    op.check_dtype(query_in, _DTYPES)
    op.check_same_dtype(query_in, key_in, cos_sin_cache, query_out, key_out)
    op.check_rank(query_in, key_in, cos_sin_cache, least=2, most=2)
    op.check_shape(key_in, (query_in.shape[0], key_in.shape[1]))
    op.check_same_shape(query_in, query_out)
    op.check_same_shape(key_in, key_out)
    op.require(head_size, "headSize is 0")
    rotated = (with_dense_blocks(op, x) for x in (query_in, key_in))  # the kernel takes a stride for the tokens
    inputs, sections = (contiguous(op, positions), *rotated, contiguous(op, cos_sin_cache)), tuple(mrope_section or ())
    for what in _outside_the_doc(inputs, sections, head_size, cache_mode)[:1]:
        op.not_modelled(what)
    results = op.run_many(
        _ROPE, *inputs, sections=sections, head_size=head_size, is_neox=is_neox_style, cache_mode=cache_mode
    )
    for result, out in zip(results, (query_out, key_out), strict=True):
        view_copy(op, result, out)


@operator("aclnnRopeWithSinCosCache", _SOURCE, outputs=_outputs, sample=_sample)
def _rope(
    op: Op,
    positions: Operand,
    query_in: Operand,
    key_in: Operand,
    cos_sin_cache: Operand,
    mrope_section: Sequence[int] | None,
    head_size: int,
    is_neox_style: bool,
    query_out: Out,
    key_out: Out,
) -> None:
    """Rotates each head by the cache's row at the token's position. A row holds the cosines and then the sines.

    With sections, positions has a row for each, and each section of the angles takes its own row.
    """
    inputs = positions, query_in, key_in, cos_sin_cache
    _rope_v2(op, *inputs, mrope_section, head_size, is_neox_style, _IN_SECTIONS, query_out, key_out)


_INTERLEAVE = Kernel(
    "InterleaveRope",
    engine=FROM_A2,
    compute=lambda *arguments: rotate_pairs(*arguments, mode=Rotation.INTERLEAVE_HALF),
    work="selection",
    fidelity=ROTATION_FIDELITY,
    hardware=lambda out, *inputs: [("aclnnInterleaveRope", *inputs, out)],
)


@operator(
    "aclnnInterleaveRope",
    "ops-transformer/posembedding/interleave_rope",
    outputs=like_input(),
    sample=lambda dtype: tuple(TensorSpec((2, heads, 1, LATENT_ROPE), dtype) for heads in (4, 1, 1)),
)
def _interleave_rope(op: Op, x: Operand, cos: Operand, sin: Operand, out: Out) -> None:
    """Rotates neighbouring pairs, and gives all their first members and then all their second. x is [B, N, S, 64].

    On the 950 it is aclnnRotaryPositionEmbedding in the mode interleave-half.
    """
    if op.has("regbase"):
        rotary_embedding(op, x, cos, sin, int(Rotation.INTERLEAVE_HALF), out)
        return
    op.check_dtype(x, {F16, BF16})
    op.check_same_dtype(x, cos, sin, out)
    if x.is_empty:
        return
    tiling_requires(op, x.shape[3:] == (LATENT_ROPE,), f"x is {list(x.shape)}; it must be [B, N, S, {LATENT_ROPE}]")
    tiling_requires_shape(op, (x.shape[0], 1, 1 if cos.shape[2:3] == (1,) else x.shape[2], LATENT_ROPE), cos, sin)
    tiling_requires_shape(op, x.shape, out)
    launch(op, _INTERLEAVE, [x, cos, sin], [out])
