"""torch_npu's `npu_mla_prolog` and its later versions, which prepare the query and the caches for latent attention."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.error_codes import ErrCode
from ascend_sim.frontends.torch.routes.keywords import by_keywords, call_by_name, optional, require
from ascend_sim.frontends.torch.routes.quantized_products import tiled_weights
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import empty

_TILED = "weight_dq", "weight_uq_qr", "weight_dkv_kr"
_INT8_WEIGHTS, _MX_WEIGHTS, _ONE_SCALE = 2, 3, 1


def _queries(call: Any, *, is_int8: bool) -> dict[str, Any]:
    x, up, angles = call.token_x, call.weight_uk, call.rope_sin
    require(x.ndim in (2, 3), f"token_x must have 2 or 3 dimensions, but has {x.ndim}")
    require(up.ndim == 3, f"weight_uk must have 3 dimensions, but has {up.ndim}")
    require(angles.ndim == x.ndim, f"rope_sin must have {x.ndim} dimensions, but has {angles.ndim}")
    heads = *x.shape[:-1], up.size(0)
    return {
        "query_out": empty([*heads, up.size(2)], x.dtype if is_int8 else torch.bfloat16),
        "query_rope_out": empty([*heads, angles.size(-1)], torch.bfloat16),
        "dequant_scale_q_nope_out": empty([math.prod(heads[:-1]), heads[-1], 1], torch.float32) if is_int8 else None,
    }


def _launch(version: int, call: Any, outputs: Mapping[str, Any]) -> None:
    weights, others = (
        [getattr(call, name) for name in _TILED],
        [x for name, x in vars(call).items() if name not in _TILED],
    )
    with tiled_weights("npu_mla_prolog", weights, others) as tiled:
        given = dict(zip(_TILED, tiled or weights, strict=True))
        given |= {"kv_cache_ref": call.kv_cache, "kr_cache_ref": call.kr_cache}
        call_by_name(f"aclnnMlaPrologV{version}WeightNz", {**vars(call), **given, **outputs})


_INPUTS = """Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, Tensor weight_uk, Tensor weight_dkv_kr,
    Tensor rmsnorm_gamma_cq, Tensor rmsnorm_gamma_ckv, Tensor rope_sin, Tensor rope_cos"""
_SCALES = optional(
    "Tensor",
    """dequant_scale_x dequant_scale_w_dq dequant_scale_w_uq_qr dequant_scale_w_dkv_kr quant_scale_ckv quant_scale_ckr
    smooth_scales_cq""",
)
_SETTINGS = 'float rmsnorm_epsilon_cq=1e-05, float rmsnorm_epsilon_ckv=1e-05, str cache_mode="PA_BSND"'
_OLDER = f"{_INPUTS}, Tensor cache_index, Tensor kv_cache, Tensor kr_cache, *, {_SCALES}, {_SETTINGS}"
_THIRD = f"""*, Tensor? cache_index=None, {_SCALES}, Tensor? actual_seq_len=None, Tensor? k_nope_clip_alpha=None,
    {_SETTINGS}, bool query_norm_flag=False, int weight_quant_mode=0, int kv_cache_quant_mode=0, int query_quant_mode=0,
    int ckvkr_repo_mode=0, int quant_scale_repo_mode=0, int tile_size=128, float qc_qr_scale=1.0, float kc_scale=1.0,
    {optional("int", "token_x_dtype weight_dq_dtype weight_uq_qr_dtype weight_dkv_kr_dtype kv_cache_dtype")}"""
_FIVE = ", ".join(["Tensor"] * 5)


@by_keywords(f"npu_mla_prolog_v2({_OLDER}) -> ({_FIVE})")
def _second(call: Any) -> tuple[Tensor, ...]:
    require(not session.has("aclnn_only"), "this SoC has only npu_mla_prolog_v3", ErrCode.NOT_SUPPORT)
    outputs = _queries(call, is_int8=call.token_x.dtype == torch.int8 and call.quant_scale_ckv is not None)
    _launch(2, call, outputs)
    query, rope, scale = outputs.values()
    return query, rope, call.kv_cache, call.kr_cache, empty([1], torch.float32) if scale is None else scale


@by_keywords(f"npu_mla_prolog({_OLDER}) -> (Tensor, Tensor, Tensor, Tensor)")
def _first(call: Any) -> Any:
    require(call.token_x.dtype != torch.int8, "npu_mla_prolog takes no int8 token_x; use npu_mla_prolog_v2")
    session.note("npu::npu_mla_prolog", "aclnnMlaPrologV2WeightNz stood in for the aclop kernel MlaProlog")
    return _second(call)[:4]


@by_keywords(f"npu_mla_prolog_v3({_INPUTS}, Tensor(a!) kv_cache, Tensor(b!) kr_cache, {_THIRD}) -> ({_FIVE})")
def _third(call: Any) -> tuple[Tensor, ...]:
    mode, lead, norm_dtype = call.weight_quant_mode, call.token_x.shape[:-1], call.weight_uq_qr.dtype
    require(
        mode != _MX_WEIGHTS or session.has("aclnn_only"), "this SoC has no weight_quant_mode 3", ErrCode.NOT_SUPPORT
    )
    if mode >= _MX_WEIGHTS and session.has("regbase"):
        raise NotModelledError(f"npu_mla_prolog_v3 is not modelled with weight_quant_mode {mode}, for 8-bit floats")
    outputs = _queries(call, is_int8=mode >= _INT8_WEIGHTS and call.kv_cache_quant_mode == _ONE_SCALE)
    wants_norm = call.query_norm_flag
    outputs["query_norm_out"] = empty([*lead, call.weight_dq.size(1)], norm_dtype) if wants_norm else None
    outputs["dequant_scale_q_norm_out"] = empty([math.prod(lead), 1], torch.float32) if wants_norm and mode else None
    _launch(3, call, outputs)
    return tuple(
        empty([0], norm_dtype if name == "query_norm_out" else torch.float32) if x is None else x
        for name, x in outputs.items()
    )


@by_keywords(f"""npu_mla_prolog_v3_functional({_INPUTS}, Tensor kv_cache, Tensor kr_cache, {_THIRD})
    -> ({_FIVE}, Tensor, Tensor)""")
def _third_on_copies(call: Any) -> tuple[Tensor, ...]:
    call.kv_cache, call.kr_cache = call.kv_cache.clone(), call.kr_cache.clone()
    return *_third(call), call.kv_cache, call.kr_cache
