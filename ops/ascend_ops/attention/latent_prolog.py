"""aclnnMlaPrologV2WeightNz and aclnnMlaPrologV3WeightNz. Both have the sizes that op-plugin's doc gives for V3."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ascend_ops.attention.generated import SingleKernel, as_tiling, check_outputs
from ascend_ops.attention.latent_prolog_kernel import compute, work
from ascend_ops.attention.selected import LATENT_DEPTH, PACKED_DEPTH, POWERS_OF_TWO, ROPE_DEPTH, TILE_SIZE
from ascend_ops.attention.signatures import Outputs, Signature
from ascend_ops.linalg.kernels import NZ
from ascend_sim.authoring import (
    BF16,
    F32,
    I8,
    I32,
    I64,
    DType,
    NotModelledError,
    Op,
    Operand,
    Shape,
    TensorSpec,
    in_format,
    within_ulp,
)

_HIDDEN_SIZES, _LOW_RANKS, _DEPTHS = (1024, 2048, 3072, 4096, 5120, 6144, 7168, 7680, 8192), (1536, 2048), (128, 192)
_PAGE_STEP, _MAX_PAGE = 16, 1024
_PAGED_MODES = "PA_BSND", "PA_NZ", "PA_BLK_BSND", "PA_BLK_NZ"
_PLAIN, _INT8_UP, _INT8_ALL = range(3)
_PER_TENSOR, _PER_CHANNEL, _PER_TILE = range(1, 4)
#: For each weightQuantMode, the kvCacheQuantModes that go with it.
_CACHE_MODES = {_PLAIN: (0,), _INT8_UP: (0, _PER_CHANNEL, _PER_TILE), _INT8_ALL: (0, _PER_TENSOR, _PER_TILE)}
_FLOAT8_MODES = 3, 4, 5
_FIDELITY = within_ulp(
    4,
    "a chosen tolerance: the order of summation is not public, and later steps carry a rounding on",
    of_magnitudes=True,
)


@dataclass(frozen=True, kw_only=True)
class PrologArguments:
    token_x: Operand
    weight_dq: Operand
    weight_uq_qr: Operand
    weight_uk: Operand
    weight_dkv_kr: Operand
    rmsnorm_gamma_cq: Operand
    rmsnorm_gamma_ckv: Operand
    rope_sin: Operand
    rope_cos: Operand
    kv_cache: Operand
    kr_cache: Operand
    cache_index: Operand | None = None
    dequant_scale_x: Operand | None = None
    dequant_scale_w_dq: Operand | None = None
    dequant_scale_w_uq_qr: Operand | None = None
    dequant_scale_w_dkv_kr: Operand | None = None
    quant_scale_ckv: Operand | None = None
    quant_scale_ckr: Operand | None = None
    smooth_scales_cq: Operand | None = None
    actual_seq_len: Operand | None = None
    k_nope_clip_alpha: Operand | None = None
    rmsnorm_epsilon_cq: float = 1e-5
    rmsnorm_epsilon_ckv: float = 1e-5
    cache_mode: str = "PA_BSND"
    weight_quant_mode: int = 0
    kv_cache_quant_mode: int = 0
    query_quant_mode: int = 0
    ckvkr_repo_mode: int = 0
    quant_scale_repo_mode: int = 0
    tile_size: int = TILE_SIZE
    qc_qr_scale: float = 1.0
    kc_scale: float = 1.0


def _with_modes(call: PrologArguments) -> PrologArguments:
    """V2 has them from the dtypes."""
    weights = _INT8_ALL if call.token_x.dtype == I8 else _INT8_UP if call.weight_uq_qr.dtype == I8 else _PLAIN
    cache = 0 if call.kv_cache.dtype != I8 else _PER_TENSOR if weights == _INT8_ALL else _PER_CHANNEL
    return replace(
        call, weight_quant_mode=weights, kv_cache_quant_mode=cache, query_quant_mode=int(cache == _PER_TENSOR)
    )


def _results(call: PrologArguments, *, with_norm: bool = False) -> dict[str, TensorSpec]:
    lead, heads, is_int8 = call.token_x.shape[:-1], call.weight_uk.shape[:1], call.kv_cache_quant_mode == _PER_TENSOR
    results = {
        "query": TensorSpec((*lead, *heads, LATENT_DEPTH), I8 if is_int8 else BF16),
        "query_rope": TensorSpec((*lead, *heads, ROPE_DEPTH), BF16),
    }
    if is_int8:
        results["dequant_scale_q_nope"] = TensorSpec((math.prod(lead), *heads, 1), F32)
    if with_norm:
        results["query_norm"] = TensorSpec((*lead, call.weight_dq.shape[1]), call.weight_uq_qr.dtype)
        if call.weight_quant_mode:
            results["dequant_scale_q_norm"] = TensorSpec((math.prod(lead), 1), F32)
    return results


def _check_modes(op: Op, call: PrologArguments) -> None:
    weights, cache = call.weight_quant_mode, call.kv_cache_quant_mode
    op.require(weights in _CACHE_MODES, f"weightQuantMode is {weights}; this SoC takes 0, 1 or 2")
    op.require(cache in _CACHE_MODES[weights], f"these weights go with a kvCacheQuantMode of {_CACHE_MODES[weights]}")
    op.require(
        call.query_quant_mode == (cache == _PER_TENSOR), "queryQuantMode is 1 if kvCacheQuantMode is 1, or else 0"
    )
    fits = call.ckvkr_repo_mode == call.quant_scale_repo_mode == (cache == _PER_TILE)
    op.require(fits, "ckvkrRepoMode and quantScaleRepoMode are 1 if kvCacheQuantMode is 3, or else 0")
    if cache == _PER_TILE:
        op.require(call.tile_size == TILE_SIZE, f"tileSize is {call.tile_size}; it must be {TILE_SIZE}")
        op.require(not call.cache_mode.startswith(("PA_NZ", "PA_BLK")), "kvCacheQuantMode 3 takes neither NZ nor BLK")


def _expected(call: PrologArguments) -> dict[str, tuple[Shape, DType]]:
    """The tensors that these modes need, but for the caches and their index."""
    *lead, hidden = call.token_x.shape
    (heads, depth, _), rank = call.weight_uk.shape, call.weight_dq.shape[1]
    up, down = heads * (depth + ROPE_DEPTH), LATENT_DEPTH + ROPE_DEPTH
    weights, cache = call.weight_quant_mode, call.kv_cache_quant_mode
    first = I8 if weights == _INT8_ALL else BF16
    tensors: dict[str, tuple[Shape, DType]] = {
        "token_x": (call.token_x.shape, first),
        "weight_dq": ((hidden, rank), first),
        "weight_uq_qr": ((rank, up), I8 if weights else BF16),
        "weight_uk": ((heads, depth, LATENT_DEPTH), BF16),
        "weight_dkv_kr": ((hidden, down), first),
        "rmsnorm_gamma_cq": ((rank,), BF16),
        "rmsnorm_gamma_ckv": ((LATENT_DEPTH,), BF16),
        **dict.fromkeys(("rope_sin", "rope_cos"), ((*lead, ROPE_DEPTH), BF16)),
    }
    is_single = cache == _PER_TENSOR and call.quant_scale_ckv is not None and call.quant_scale_ckv.ndim == 1
    scales: dict[str, tuple[object, Shape]] = {
        "dequant_scale_x": (first == I8, (math.prod(lead), 1)),
        "dequant_scale_w_dq": (first == I8, (1, rank)),
        "dequant_scale_w_dkv_kr": (first == I8, (1, down)),
        "dequant_scale_w_uq_qr": (weights, (1, up)),
        "smooth_scales_cq": (weights and call.smooth_scales_cq, (1, rank)),
        "quant_scale_ckv": (cache in (_PER_TENSOR, _PER_CHANNEL), (1,) if is_single else (1, LATENT_DEPTH)),
        "quant_scale_ckr": (cache == _PER_CHANNEL, (1, ROPE_DEPTH)),
        "k_nope_clip_alpha": (cache == _PER_TILE, (1,)),
    }
    return tensors | {name: (shape, F32) for name, (needed, shape) in scales.items() if needed}


def _check_tensors(op: Op, call: PrologArguments) -> None:
    op.check_rank(call.token_x, least=2, most=3)
    op.check_rank(call.weight_dq, least=2, most=2)
    op.check_rank(call.weight_uk, least=3, most=3)
    for what, size, allowed in (
        ("the hidden size", call.token_x.shape[-1], _HIDDEN_SIZES),
        ("the query's low rank", call.weight_dq.shape[1], _LOW_RANKS),
        ("the number of heads", call.weight_uk.shape[0], POWERS_OF_TWO),
        ("a head's depth", call.weight_uk.shape[1], _DEPTHS),
    ):
        op.require(size in allowed, f"{what} is {size}; it must be one of {allowed}")
    for name, (shape, dtype) in _expected(call).items():
        op.require(x := getattr(call, name), f"these modes need {name}")
        op.check_dtype(x, {dtype})
        op.check_shape(x, shape)
    for x in call.weight_dq, call.weight_uq_qr, call.weight_dkv_kr:
        op.require(x.format == NZ and x.strides[-1] == 1, f"{x.name} is {x!r}; it must be in {NZ}, and not transposed")


def _check_caches(op: Op, call: PrologArguments, modes: tuple[str, ...]) -> None:
    mode, lead, quantized, index = call.cache_mode, call.token_x.shape[:-1], call.kv_cache_quant_mode, call.cache_index
    op.require(mode in modes, f"cacheMode is {mode!r}; for these tokens it must be one of {modes}")
    places = call.kv_cache.shape[:2] if mode in _PAGED_MODES else lead
    caches = [(call.kv_cache, PACKED_DEPTH if quantized == _PER_TILE else LATENT_DEPTH, I8 if quantized else BF16)]
    caches += [(call.kr_cache, ROPE_DEPTH, I8 if quantized == _PER_CHANNEL else BF16)] * (quantized != _PER_TILE)
    for x, depth, dtype in caches:
        op.check_dtype(x, {dtype})
        op.check_shape(x, (*places, 1, depth))
        op.require(x.view(x.shape[1:], x.strides[1:]).is_contiguous, f"{x.name} is {x!r}; it must be contiguous")
    if mode not in _PAGED_MODES:
        op.require(index is None, f"cacheMode {mode} takes no cacheIndex")
        return
    op.check_rank(call.kv_cache, least=4, most=4)
    size = places[1]
    fits = 0 < size <= _MAX_PAGE and size % _PAGE_STEP == 0
    op.require(fits, f"a block has {size} tokens; it needs a multiple of {_PAGE_STEP}, up to {_MAX_PAGE}")
    if index is None:
        op.refuse(f"cacheMode {mode} needs cacheIndex")
    op.check_dtype(index, {I64})
    if "BLK" not in mode:
        op.check_shape(index, lead)
    elif len(lead) == 2:
        op.check_shape(index, (lead[0], -(-lead[1] // size)))
    else:
        lengths = call.actual_seq_len
        op.require(
            lengths and lengths.dtype == I32 and lengths.ndim == 1, f"{mode} needs a row of int32 in actualSeqLen"
        )


_INPUTS = "token_x weight_dq weight_uq_qr weight_uk weight_dkv_kr rmsnorm_gamma_cq rmsnorm_gamma_ckv rope_sin rope_cos"
_SCALES = """dequant_scale_x dequant_scale_w_dq dequant_scale_w_uq_qr dequant_scale_w_dkv_kr quant_scale_ckv
    quant_scale_ckr smooth_scales_cq"""
_SETTINGS = "rmsnorm_epsilon_cq rmsnorm_epsilon_ckv cache_mode=cache_mode_optional"
_OUTPUTS = ">query >query_rope >dequant_scale_q_nope=dequant_scale_q_nope_out_optional?"
_V2 = Signature(
    "aclnnMlaPrologV2WeightNz",
    PrologArguments,
    f"{_INPUTS} cache_index=cache_index &kv_cache &kr_cache {_SCALES} {_SETTINGS} {_OUTPUTS}",
)
_V3 = Signature(
    "aclnnMlaPrologV3WeightNz",
    PrologArguments,
    f"""{_INPUTS} &kv_cache &kr_cache cache_index {_SCALES} actual_seq_len k_nope_clip_alpha {_SETTINGS}
    weight_quant_mode kv_cache_quant_mode query_quant_mode ckvkr_repo_mode quant_scale_repo_mode tile_size qc_qr_scale
    kc_scale {_OUTPUTS} >query_norm=query_norm_out_optional?
    >dequant_scale_q_norm=dequant_scale_q_norm_out_optional?""",
)
_V2_KERNEL = SingleKernel(_V2, "MlaPrologV2", compute, work, fidelity=_FIDELITY, formats={NZ})
_V3_KERNEL = SingleKernel(_V3, "MlaPrologV3", compute, work, fidelity=_FIDELITY, formats={NZ})


def _plan(op: Op, call: PrologArguments, outputs: Outputs, kernel: SingleKernel, modes: tuple[str, ...]) -> None:
    if op.has("regbase") and call.weight_quant_mode in _FLOAT8_MODES:
        raise NotModelledError(
            f"{op.name} is not modelled with weightQuantMode {call.weight_quant_mode}, for 8-bit floats"
        )
    op.check_dtype(call.token_x, {BF16, I8})
    with as_tiling(op):
        _check_modes(op, call)
        _check_tensors(op, call)
        _check_caches(op, call, modes)
        outputs = check_outputs(op, outputs, _results(call, with_norm="query_norm" in outputs))
    if outputs:
        kernel.run(op, call, outputs)


def _sample(dtype: DType) -> dict[str, Any]:
    hidden, rank, depth = _HIDDEN_SIZES[0], _LOW_RANKS[0], _DEPTHS[0]
    tiled = {"dq": (hidden, rank), "uq_qr": (rank, depth + ROPE_DEPTH), "dkv_kr": (hidden, LATENT_DEPTH + ROPE_DEPTH)}
    plain = {"token_x": (1, hidden), "weight_uk": (1, depth, LATENT_DEPTH), "rmsnorm_gamma_cq": (rank,)}
    plain |= {"rmsnorm_gamma_ckv": (LATENT_DEPTH,), "rope_sin": (1, ROPE_DEPTH), "rope_cos": (1, ROPE_DEPTH)}
    plain |= {"kv_cache": (1, _PAGE_STEP, 1, LATENT_DEPTH), "kr_cache": (1, _PAGE_STEP, 1, ROPE_DEPTH)}
    given = {f"weight_{name}": in_format(TensorSpec(shape, dtype), NZ) for name, shape in tiled.items()}
    return (
        given
        | {name: TensorSpec(shape, dtype) for name, shape in plain.items()}
        | {"cache_index": TensorSpec((1,), I64)}
    )


_V2.declare(
    "ops-transformer/attention/mla_prolog_v2",
    "The projections, norms and rotations before latent attention. It gives the two parts of the query, and writes "
    "those of the key into the caches. A token with a negative index is not written. Three weights are in FRACTAL_NZ.",
    lambda op, call, outputs: _plan(op, _with_modes(call), outputs, _V2_KERNEL, _PAGED_MODES[:2]),
    lambda _, call: _results(_with_modes(call)),
    _sample,
)
_V3.declare(
    "ops-transformer/attention/mla_prolog_v3",
    "As aclnnMlaPrologV2WeightNz, with more cache modes, two scales, and the normalised query. Its parameters are "
    "those that op-plugin passes to CANN 8.5 and later. 8-bit floats are not modelled.",
    lambda op, call, outputs: _plan(
        op, call, outputs, _V3_KERNEL, (*_PAGED_MODES, "TND" if call.token_x.ndim == 2 else "BSND")
    ),
    lambda _, call: _results(call),
    _sample,
)
