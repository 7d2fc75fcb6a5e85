"""Normalises, rotates and caches the keys of latent attention in one kernel."""

from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.caches.pages import moving_tokens, tile_width, updating, write_slots
from ascend_ops.caches.positions import LATENT_DEPTH, LATENT_ROPE
from ascend_ops.caches.scatter import from_a2
from ascend_ops.declaring import operator
from ascend_ops.fused.common import like, tiling_requires, tiling_requires_shape
from ascend_ops.fused.rotary import Rotation, rotate_pairs
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.nn.common import present
from ascend_sim.authoring import (
    BF16,
    F8_E4M3,
    F8_E5M2,
    F16,
    F32,
    HIF8,
    I8,
    I64,
    Array,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    PublicCall,
    TensorSpec,
    Work,
    dtype_table,
    widen,
    within_ulp,
)

_SOURCE = "ops-transformer/posembedding/kv_rms_norm_rope_cache/op_host/kv_rms_norm_rope_cache_def.cpp"
_MODES = "Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"
_QUANTISED = dtype_table(I8, regbase=[HIF8, F8_E5M2, F8_E4M3])
#: With values of their own, the sizes of a key and of a value.
_SEPARATE_DEPTHS = 192, 128
_STEPS = 5


def rms_normalised(x: Array, gamma: Array, epsilon: float) -> Array:
    x = widen(x)
    return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + np.float32(epsilon)) * widen(gamma))


def to_int8(values: Array) -> Array:
    return np.asarray(np.clip(np.rint(values), -128, 127).astype(I8))


def _as_cached(chip: Chip, values: Array, dtype: DType, scale: Array | None, offset: Array | None) -> Array:
    """The values are [B, S, N, D]."""
    if scale is not None:
        values = values * scale + (0 if offset is None else offset)
    if dtype == I8:
        return to_int8(values)
    chip.store(result := np.empty(values.shape, dtype), values)
    return result


def _slots(chip: Chip, index: Array, cache: Array, length: int, mode: str) -> Array:
    if mode == "Norm":
        chip.check_indices("index", index, -1, cache.shape[2])
        return np.where(index < 0, -1, index + cache.shape[2] * np.arange(len(index))[:, None]).reshape(-1)
    if "BLK" not in mode:
        return index
    size = cache.shape[1]
    blocks, places = np.divmod(np.arange(length), size)
    starts = index.reshape(-1, -(-length // size))[:, blocks]
    return np.where(starts < 0, -1, starts // size * size + places).reshape(-1)


def _compute(chip: Chip, *tensors: Any, epsilon: float, mode: str) -> None:
    *outputs, kv, gamma, cos, sin, index, key_scale, value_scale, key_offset, value_offset, value = tensors
    normalised, width = rms_normalised(kv[..., : len(gamma)], gamma, epsilon), cos.shape[3]
    key, value = (widen(kv[..., len(gamma) :]), normalised) if value is None else (normalised, widen(value))
    key = np.array(key)
    rotate_pairs(chip, key[..., :width], key[..., :width], cos, sin, mode=Rotation.INTERLEAVE_HALF)
    for out, values in zip(outputs[2:], (key, value), strict=False):
        chip.store(out, values)
    slots = _slots(chip, index, outputs[0], kv.shape[2], mode)
    for cache, values, scale, offset in zip(
        outputs, (key, value), (key_scale, value_scale), (key_offset, value_offset), strict=False
    ):
        tokens = _as_cached(chip, values.swapaxes(1, 2), cache.dtype, scale, offset).reshape(len(slots), -1)
        if "NZ" in mode:
            cache = cache.reshape(len(cache), -1, cache.shape[1], tile_width(cache.dtype))
        write_slots(chip, cache, slots, tokens, tiled="NZ" in mode or mode == "Norm")


def _results(kv: TensorSpec, gamma: TensorSpec, cos: TensorSpec, value: TensorSpec | None) -> tuple[TensorSpec, ...]:
    depths = (*cos.shape[-1:], gamma.size) if value is None else (*kv.shape[-1:], *value.shape[-1:])
    return tuple(TensorSpec((*kv.shape[:3], depth), kv.dtype) for depth in depths)


def _work(*tensors: Any, epsilon: float, mode: str) -> Work:
    *outputs, kv, gamma, cos, _, _, _, _, _, _, value = tensors
    rows = (TensorSpec((x.size // x.shape[3], x.shape[3]), x.dtype) for x in _results(kv, gamma, cos, value))
    work = moving_tokens(*rows, tiled="NZ" in mode)
    moved = {"read": work.read + 2 * cos.nbytes, "written": work.written + sum(x.nbytes for x in outputs[2:])}
    return replace(work, **moved, vector_operations=_STEPS * kv.size)


def _public(*tensors: Any, epsilon: float, mode: str) -> list[PublicCall]:
    outputs, inputs = tensors[:-10], tensors[-10:]
    results = outputs[2:] or _results(inputs[0], inputs[1], inputs[2], inputs[-1])
    settings = epsilon, mode, len(outputs) > 2
    return [("aclnnKvRmsNormRopeCacheV2", *inputs[:5], *outputs[:2], *inputs[5:], *settings, *results)]


_KERNEL = Kernel(
    "KvRmsNormRopeCache",
    engine=from_a2,
    compute=_compute,
    work=_work,
    fidelity=within_ulp(2, "a chosen tolerance, in ulp of the larger product; a quantised value may be off by one"),
    hardware=_public,
    writes_part_of=(0, 1),
    paged=(0, 1),
)


def _check_depths(op: Op, kv: Operand, gamma: Operand, cos: Operand, value: Operand | None) -> None:
    found = kv.shape[3], gamma.size, cos.shape[3]
    if value is not None:
        wanted = *[_SEPARATE_DEPTHS[0]] * 2, LATENT_ROPE
        tiling_requires_shape(op, (*kv.shape[:3], _SEPARATE_DEPTHS[1]), value)
    else:
        rope, depth = (cos.shape[3] // 2 * 2, gamma.size) if op.has("regbase") else (LATENT_ROPE, LATENT_DEPTH)
        wanted = depth + rope, depth, rope
        tiling_requires(op, kv.shape[1] == 1, f"kv has {kv.shape[1]} heads; it must have 1")
    tiling_requires(op, found == wanted, f"kv, gamma and cos end in {list(found)}; they must end in {list(wanted)}")


def _check_cache(op: Op, cache: Operand, first: Operand, result: TensorSpec, index: Operand, mode: str) -> None:
    batch, heads, length, depth = result.shape
    if mode == "Norm":
        tiling_requires(op, cache.shape[0] >= batch, f"{cache.name} has fewer than {batch} sequences")
        tiling_requires_shape(op, (first.shape[0], heads, max(first.shape[2], length), depth), cache)
        tiling_requires_shape(op, (batch, length), index)
        return
    size, width = first.shape[1], tile_width(cache.dtype)
    tiling_requires_shape(op, (*first.shape[:2], heads, depth), cache)
    tiling_requires_shape(op, [batch * (-(-length // size) if "BLK" in mode else length)], index)
    if "NZ" in mode:
        tiling_requires(op, size % width == depth % width == 0, f"a block and a head must be multiples of {width}")


def _sample(dtype: DType) -> tuple[Any, ...]:
    shapes = (2, 1, 1, 576), (512,), (2, 1, 1, 64), (2, 1, 1, 64), (2, 16, 1, 64), (2, 16, 1, 512)
    tensors = [TensorSpec(shape, dtype) for shape in shapes]
    return *tensors[:4], np.array([17, 3], I64), *tensors[4:], *[None] * 4


@operator(
    "aclnnKvRmsNormRopeCacheV2",
    _SOURCE,
    outputs=lambda _, kv, gamma, cos, *rest: _results(kv, gamma, cos, rest[8]),
    sample=lambda dtype: (*_sample(dtype), None, 1e-5, "PA", True),
)
def _v2(
    op: Op,
    kv: Operand,
    gamma: Operand,
    cos: Operand,
    sin: Operand,
    index: Operand,
    k_cache_ref: Out,
    ckv_cache_ref: Out,
    k_rope_scale_optional: Operand | None,
    c_kv_scale_optional: Operand | None,
    k_rope_offset_optional: Operand | None,
    c_kv_offset_optional: Operand | None,
    v_optional: Operand | None,
    epsilon: float,
    cache_mode_optional: str | None,
    is_output_kv: bool,
    k_rope_out: Out,
    c_kv_out: Out,
) -> None:
    """As aclnnKvRmsNormRopeCache. With v, which the 950 ignores, kv is a key of 192 and v is cached as it is.

    That key is normalised, and then its first 64 elements are rotated.
    """
    scales, offsets = (k_rope_scale_optional, c_kv_scale_optional), (k_rope_offset_optional, c_kv_offset_optional)
    caches, outs, mode = (k_cache_ref, ckv_cache_ref), (k_rope_out, c_kv_out), cache_mode_optional or "Norm"
    value = None if op.has("regbase") else v_optional
    op.check_dtype(kv, {F16, BF16})
    op.check_same_dtype(kv, gamma, cos, sin, *outs, *present(value))
    op.check_dtype(index, {I64})
    for cache, scale, offset in zip(caches, scales, offsets, strict=True):
        op.check_dtype(cache, _QUANTISED if scale else {kv.dtype})
        tiling_requires(op, scale or not offset, f"the offset for {cache.name} needs a scale")
    for x in present(*scales, *offsets):
        op.check_dtype(x, {F32})
    tiling_requires(op, mode in _MODES, f"cacheMode is {mode!r}; it must be one of {_MODES}")
    for x in kv, cos, *caches:
        tiling_requires(op, x.ndim == 4 and x.size, f"{x.name} is {list(x.shape)}; it needs 4 sizes above 0")
    tiling_requires_shape(op, [gamma.size], gamma)
    _check_depths(op, kv, gamma, cos, value)
    batch, heads, length, _ = kv.shape
    angles = batch, 1 if cos.shape[1] == 1 else heads, 1 if cos.shape[2] == 1 else length, cos.shape[3]
    tiling_requires_shape(op, angles, cos, sin)
    results, is_quantised = _results(kv, gamma, cos, value), any(scales)
    for cache, out, result, *factors in zip(caches, outs, results, scales, offsets, strict=True):
        _check_cache(op, cache, k_cache_ref, result, index, mode)
        tiling_requires_shape(op, result.shape, out if is_output_kv else None)
        shapes = [(heads, result.shape[3]), result.shape[3:], *[(1,)] * op.has("regbase")]
        for x in present(*factors):
            tiling_requires(op, x.shape in shapes, f"{x.name} is {list(x.shape)}; it must be one of {shapes}")
    if not op.has("regbase"):
        tiling_requires(op, value or mode != "Norm" or not is_quantised, 'the mode "Norm" cannot quantise')
        offsets = offsets if value else (None, None)
        if cos.shape[2] != length and (is_quantised or mode not in ("Norm", "PA")):
            op.not_modelled(f"one row of cos for several tokens in the mode {mode!r}")
    gives_results = is_output_kv and (mode != "Norm" or is_quantised)
    inputs = [x and contiguous(op, x) for x in (kv, gamma, cos, sin, index, *scales, *offsets, value)]
    made = [op.temporary(like(out)) for out in outs if gives_results]
    with updating(op, *caches) as dense:
        op.run_many(_KERNEL, *inputs, outputs=[*dense, *made], epsilon=epsilon, mode=mode)
    for x, out in zip(made, outs, strict=False):
        view_copy(op, x, out)


@operator(
    "aclnnKvRmsNormRopeCache",
    _SOURCE,
    outputs=lambda _, kv, gamma, cos, *rest: _results(kv, gamma, cos, None),
    sample=lambda dtype: (*_sample(dtype), 1e-5, "PA", True),
)
def _v1(
    op: Op,
    kv: Operand,
    gamma: Operand,
    cos: Operand,
    sin: Operand,
    index: Operand,
    k_cache_ref: Out,
    ckv_cache_ref: Out,
    k_rope_scale_optional: Operand | None,
    c_kv_scale_optional: Operand | None,
    k_rope_offset_optional: Operand | None,
    c_kv_offset_optional: Operand | None,
    epsilon: float,
    cache_mode_optional: str | None,
    is_output_kv: bool,
    k_rope_out: Out,
    c_kv_out: Out,
) -> None:
    """Normalises the start of kv, rotates the rest as aclnnInterleaveRope does, and caches both. Index -1 is padding.

    Before the 950 the two parts must be 512 and 64 long, and offsets are ignored. The results are written only with
    isOutputKv, and not in the mode "Norm" without quantisation. It follows the doc and the tiling of Atlas A2.
    """
    tensors = kv, gamma, cos, sin, index, k_cache_ref, ckv_cache_ref
    factors = k_rope_scale_optional, c_kv_scale_optional, k_rope_offset_optional, c_kv_offset_optional
    _v2(op, *tensors, *factors, None, epsilon, cache_mode_optional, is_output_kv, k_rope_out, c_kv_out)
