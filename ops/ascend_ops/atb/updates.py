"""What a layer does before its attention: it rotates the query and key, and writes or reads the caches."""

from dataclasses import replace

from ascend_ops.atb.declaring import HALVES, operation, require_a2, require_dense, require_filled, run_dense, specs
from ascend_ops.caches.gather import GATHER_PA_KV_CACHE, gather_sample, run_gather
from ascend_ops.caches.positions import rotate_heads, rotation_work
from ascend_ops.caches.scatter import SCATTER_PA_KV_CACHE, cache_sample, check_scatter, run_scatter
from ascend_ops.declaring import ATB_PORTED, ATB_THROUGH_ACLNN
from ascend_ops.fused.rotary import ROTATION_FIDELITY, Rotation
from ascend_ops.kernels import contiguous
from ascend_ops.nn.common import present
from ascend_sim.authoring import BF16, F16, F32, I8, I32, Array, Chip, Kernel, Op, Operand, Out, on_cores

TILE_ROWS = 16
_ROTATED_WIDTHS = range(16, 4097)

_CACHING = {
    name: replace(
        SCATTER_PA_KV_CACHE, type=f"ReshapeAndCache{name}Kernel", engine=on_cores(), tiling=None, hardware=None
    )
    for name in ("Nd", "Nz", "NdSiso")
}


@operation(
    "atbReshapeAndCache",
    "reshape_and_cache",
    sample=lambda dtype: [
        (*cache_sample(dtype)[:1] * 2, *specs(dtype, shape, shape), cache_sample(dtype)[2], tiled)
        for shape, tiled in (((2, 16, 2, 32), False), ((2, 4, 16, 16), True))
    ],
)
def _reshape_and_cache(
    op: Op,
    key: Operand,
    value: Operand | None,
    key_cache_ref: Out,
    value_cache_ref: Out | None,
    slot_mapping: Operand,
    is_nz: bool,
) -> None:
    """Writes each token's key and value to its slot. A negative slot is padding. The 310P needs FRACTAL_NZ caches."""
    tokens, caches = present(key, value), present(key_cache_ref, value_cache_ref)
    op.require(len(tokens) == len(caches), "a value and its cache go together")
    if value is None:
        require_a2(op, "a cache with no values")
        op.require(not is_nz, "a cache with no values must be ND")
        op.check_shape(slot_mapping, key.shape[:1])
    op.require(is_nz or op.has("a2_kernels"), "on this SoC both caches must be FRACTAL_NZ")
    op.check_dtype(slot_mapping, {I32})
    for x, cache in zip(tokens, caches, strict=True):
        op.check_dtype(x, {F16, BF16} if is_nz and x is value else {F16, BF16, I8})
        op.check_same_dtype(x, cache, *[key] * (not (is_nz and op.has("a2_kernels"))))
    layout = "PA_NZ" if is_nz else "Norm"
    op.check_rank(*caches, most=4)
    check_scatter(op, *caches, slot_mapping, *tokens, layout=layout)
    if is_nz:
        op.require(key_cache_ref.shape[2] % TILE_ROWS == 0, f"the block size must be a multiple of {TILE_ROWS}")
        whole = all(x.shape[1] * x.shape[2] % cache.shape[3] == 0 for x, cache in zip(tokens, caches, strict=True))
        op.require(whole, "a token must be a multiple of 32 bytes")
    require_dense(op, *caches)
    require_filled(op, slot_mapping, *tokens, *caches)
    kernel = _CACHING["Nz" if is_nz else "Nd" if value else "NdSiso"]
    run_scatter(op, kernel, contiguous(op, slot_mapping), [contiguous(op, x) for x in tokens], caches, layout)


def _rotate(chip: Chip, *tensors: Array, mode: int) -> None:
    *both, cos, sin = tensors
    for out, x in zip(both[:2], both[2:], strict=True):
        rotate_heads(chip, out, x, cos, sin, cos.shape[1], mode)


_ROPE = Kernel(
    "AtbRopeKernel",
    compute=_rotate,
    work=lambda query, key, *inputs, mode: rotation_work([query, key], 2 * inputs[-1].nbytes),
    fidelity=ROTATION_FIDELITY,
)


def _as_rows(op: Op, x: Operand) -> tuple[int, int]:
    op.require(x.ndim in (2, 4), f"{x.name} is {list(x.shape)}; it must have 2 or 4 dimensions")
    return (x.shape[0], x.shape[1]) if x.ndim == 2 else (x.shape[0] * x.shape[1], x.shape[2] * x.shape[3])


@operation(
    "atbRope",
    "rope",
    archs=(*ATB_PORTED, *ATB_THROUGH_ACLNN),
    sample=lambda dtype: (*specs(dtype, (2, 64), (2, 32), (2, 32), (2, 32)), 2),
)
def _rope(op: Op, query_ref: Out, key_ref: Out, cos: Operand, sin: Operand, rotary_coeff: int) -> None:
    """Rotates the query and the key in place. rotaryCoeff is 2 for halves, 4 for quarters or the head size for pairs.

    A head is as wide as cos. On the 950, where ATB calls aclnn, the kernel's name is that of Atlas A2.
    """
    op.check_dtype(query_ref, HALVES)
    op.check_same_dtype(query_ref, key_ref)
    op.check_dtype(cos, {F16, F32} if query_ref.dtype == F16 else {BF16})
    op.check_same_dtype(cos, sin)
    op.check_rank(cos, least=2, most=2)
    op.check_same_shape(cos, sin)
    require_filled(op, query_ref, key_ref, cos)
    (tokens, query_width), (key_tokens, key_width) = _as_rows(op, query_ref), _as_rows(op, key_ref)
    width = cos.shape[1]
    op.require(tokens == key_tokens, f"the query has {tokens} tokens and the key {key_tokens}")
    op.require(width in _ROTATED_WIDTHS, f"cos is {width} wide; it must be 16 to {_ROTATED_WIDTHS[-1]}")
    reason = f"the query, the key and cos are {query_width}, {key_width} and {width} wide"
    op.require(query_width % key_width == key_width % width == 0, f"{reason}; each must be a multiple of the next")
    modes = {width: Rotation.INTERLEAVE, 2: Rotation.HALF, 4: Rotation.QUARTER}
    is_known = rotary_coeff in modes and width % rotary_coeff == width % 2 == 0
    op.require(is_known, f"rotaryCoeff is {rotary_coeff}; it must be 2, 4 or {width}, and divide {width}")
    if cos.shape[0] != tokens:
        op.not_modelled(f"{cos.shape[0]} rows of cos for {tokens} tokens")
    run_dense(op, _ROPE, [query_ref, key_ref, cos, sin], [query_ref, key_ref], mode=int(modes[rotary_coeff]))


_LOADING = {
    tiled: replace(GATHER_PA_KV_CACHE, type=f"PagedCacheLoad{name}Kernel", hardware=None)
    for tiled, name in ((False, "Nd"), (True, "Nz"))
}


@operation("atbPagedCacheLoad", "paged_cache_load", sample=lambda dtype: (*gather_sample(dtype), False, False))
def _paged_cache_load(
    op: Op,
    key_cache: Operand,
    value_cache: Operand,
    block_tables: Operand,
    context_lens: Operand,
    key_ref: Out,
    value_ref: Out,
    seq_starts: Operand | None,
    is_nz: bool,
    is_cumsum: bool,
) -> None:
    """As aclnnGatherPaKvCache. FRACTAL_NZ caches take neither starts nor running sums."""
    require_a2(op, "the loading of a paged cache")
    op.require(not (is_nz and (seq_starts or is_cumsum)), "FRACTAL_NZ caches take neither seqStarts nor running sums")
    if not (is_nz and key_cache.dtype == I8):
        op.check_same_dtype(key_cache, value_cache)
    inputs = key_cache, value_cache, block_tables, context_lens, seq_starts
    run_gather(op, _LOADING[is_nz], inputs, (key_ref, value_ref), tiled=is_nz, is_cumulative=is_cumsum)
