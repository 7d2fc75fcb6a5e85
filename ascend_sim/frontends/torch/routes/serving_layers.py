"""torch_npu's feed-forward blocks, adapters, cache updates, decoding steps and packed signs. None has a gradient."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.error_codes import ErrCode
from ascend_sim.frontends.torch.private_formats import leave_alone
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.keywords import by_keywords, call_by_name, optional, require
from ascend_sim.frontends.torch.routes.quantized_products import tiled_weights
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, empty

_FFN_TENSORS = """bias1 bias2 scale offset deq_scale1 deq_scale2 antiquant_scale1 antiquant_scale2 antiquant_offset1
    antiquant_offset2"""
_ADAPTER = """Tensor x, Tensor weight_b, Tensor indices, Tensor? weight_a=None, int layer_idx=0, float scale=1e-3,
    int y_offset=0, int y_slice_size=-1"""
_SCATTER = "Tensor indices, Tensor updates, Tensor? mask=None, str reduce='update', int axis=-2"

leave_alone("npu::npu_quant_matmul_gelu")


@by_keywords(f"""npu_ffn(Tensor x, Tensor weight1, Tensor weight2, str activation, *,
    {optional("int[]", "expert_tokens expert_tokens_index")}, {optional("Tensor", _FFN_TENSORS)},
    int? inner_precise=None, ScalarType? output_dtype=None) -> Tensor""")
def _ffn(given: Any) -> Tensor:
    x, ends = given.x, given.expert_tokens_index
    require(2 <= x.ndim <= 8, f"x must have 2 to 8 dimensions, not {x.ndim}")
    require(
        x.size(-1) == given.weight1.size(-2), f"x has {x.size(-1)} columns, and weight1 {given.weight1.size(-2)} rows"
    )
    require(ends is None or given.expert_tokens is None, "give expert_tokens or expert_tokens_index, and not both")
    dtype = x.dtype if given.deq_scale1 is None else given.output_dtype or torch.float16
    y = empty((*x.shape[:-1], given.weight2.size(-1)), dtype)
    experts = {"expert_tokens": ends or given.expert_tokens, "tokens_index_flag": ends is not None}
    call_by_name("aclnnFFNV2", vars(given) | experts | {"inner_precise": given.inner_precise or 0, "y": y})
    return y


@by_keywords("""npu_quant_matmul_gelu(Tensor x1, Tensor x2, Tensor x1_scale, Tensor x2_scale, *, Tensor? bias=None,
    str? approximate='gelu_erf') -> Tensor""")
def _quant_matmul_gelu(given: Any) -> Tensor:
    x1, x2, scales, bias, mode = given.x1, given.x2, (given.x1_scale, given.x2_scale), given.bias, given.approximate
    fits = x1.dtype == x2.dtype and x1.dtype in (torch.int8, torch.int32)
    require(fits, f"x1 and x2 must both be int8, or int4 in int32, not {x1.dtype} and {x2.dtype}", ErrCode.TYPE)
    require(mode in (None, "gelu_erf", "gelu_tanh"), f"approximate must be gelu_erf or gelu_tanh, not {mode}")
    columns = x2.size(-1) * (8 if x1.size(-1) * 8 == x2.size(-2) else 1)
    is_wide = any(x is not None and x.dtype == torch.bfloat16 for x in (scales[1], bias))
    shape = *torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), x1.size(-2), columns
    out = empty(shape, torch.bfloat16 if is_wide else torch.float16)
    with tiled_weights("npu_quant_matmul_gelu", [x2], [x1, scales, bias]) as tiled:
        name, weight = ("aclnnFusedQuantMatmulWeightNz", tiled[0]) if tiled else ("aclnnFusedQuantMatmul", x2)
        call(name, x1, weight, *scales, *[None] * 4, bias, None, mode or "gelu_erf", 0, out)
    return out


@by_keywords(f"""npu_quant_matmul_dequant(Tensor x, Tensor quantized_weight, Tensor weight_scale, *,
    {optional("Tensor", "bias x_scale x_offset smooth_scale")}, str? quant_mode='pertoken') -> Tensor""")
def _quant_matmul_dequant(given: Any) -> Any:
    *tensors, mode = vars(given).values()
    return invoke("aclnnQuantMatmulDequant", *tensors, mode or "pertoken", True)


@by_keywords(f"npu_batch_gather_matmul(Tensor self, {_ADAPTER}) -> Tensor")
def _batch_gather_matmul(given: Any) -> Any:
    """It changes `self` too, as op-plugin's does."""
    return _batch_gather_matmul_(given).clone()


@by_keywords(f"npu_batch_gather_matmul_(Tensor(a!) self, {_ADAPTER}) -> Tensor(a!)")
def _batch_gather_matmul_(given: Any) -> Any:
    y, *others, size = vars(given).values()
    require((y.ndim, given.x.ndim, given.weight_b.ndim) == (2, 2, 4), "y and x must have 2 dimensions, and weight_b 4")
    require(given.indices.shape == y.shape[:1], "indices must have one entry for each row of y")
    call("aclnnAddLora", y, *others, y.size(1) if size == -1 else size, y)
    return y


@by_keywords(f"npu_scatter_list_(Tensor(a!)[] self, {_SCATTER}) -> ()")
def _scatter_list_(given: Any) -> None:
    call("aclnnScatterList", *vars(given).values())


@by_keywords(f"npu_scatter_list(Tensor[] self, {_SCATTER}) -> Tensor[]")
def _scatter_list(given: Any) -> Any:
    given.self = [x.clone() for x in given.self]
    _scatter_list_(given)
    return given.self


def _in_place_of_aclop(name: str, entry_point: str, *inputs: Any) -> Any:
    require(
        not session.has("aclnn_only"), f"{name} has only an aclop kernel, and this SoC has none", ErrCode.NOT_SUPPORT
    )
    session.note(f"npu::{name}", f"{entry_point} stood in for an aclop kernel")
    return invoke(entry_point, *inputs)


@custom("npu_sign_bits_pack(Tensor self, int size) -> Tensor")
def _sign_bits_pack(self: Tensor, size: int) -> Any:
    return _in_place_of_aclop("npu_sign_bits_pack", "aclnnSignBitsPack", self, size)


@custom("npu_sign_bits_unpack(Tensor input, int size, ScalarType dtype) -> Tensor")
def _sign_bits_unpack(input: Tensor, size: int, dtype: torch.dtype) -> Any:
    return _in_place_of_aclop("npu_sign_bits_unpack", "aclnnSignBitsUnpack", input, size, dtype)


def _rope_quant_kvcache(given: Any) -> tuple[Tensor, ...]:
    """The caches are changed, though the schema does not say so."""
    x, splits = given.x, given.size_splits
    require(x.ndim in (2, 3) and given.v_cache.ndim == 4, "x must have 2 or 3 dimensions, and the caches 4")
    require(len(splits) == 3 and splits[0] >= 0, f"size_splits must be three sizes, not {splits}")
    heads, depth = given.v_cache.shape[2:]
    query = empty((*x.shape[:-1], splits[0] // depth if depth else 0, depth), given.cos.dtype)
    key, value = (empty((*x.shape[:-1], heads, depth) if given.kv_output else (0,), query.dtype) for _ in range(2))
    values = {"k_cache_ref": given.k_cache, "v_cache_ref": given.v_cache, "q_out": query, "k_out": key, "v_out": value}
    values |= {"quant_mode": "dynamic" if given.quant_mode == 1 else "static", "layout": given.input_layout}
    call_by_name("aclnnDequantRopeQuantKvcache", vars(given) | values)
    return query, key, value, given.k_cache, given.v_cache


def _caching_schema(name: str, more_tensors: str = "") -> str:
    return f"""{name}(Tensor x, Tensor cos, Tensor sin, Tensor k_cache, Tensor v_cache, Tensor indices, Tensor scale_k,
        Tensor scale_v, int[3] size_splits, *, {optional("Tensor", f"offset_k offset_v {more_tensors}")},
        int quant_mode=0, str input_layout="BSND", bool kv_output=False, str cache_mode="contiguous")
        -> (Tensor, Tensor, Tensor, Tensor, Tensor)"""


by_keywords(_caching_schema("npu_rope_quant_kvcache"))(_rope_quant_kvcache)


@by_keywords(_caching_schema("npu_dequant_rope_quant_kvcache", "weight_scale activation_scale bias"))
def _dequant_rope_quant_kvcache(given: Any) -> tuple[Tensor, ...]:
    require(given.x.dtype == torch.int32, f"x must be int32, not {given.x.dtype}")
    return _rope_quant_kvcache(given)


@by_keywords("""npu_advance_step_flashattn(Tensor(a!) input_tokens, Tensor sampled_token_ids,
    Tensor(b!) input_positions, Tensor(c!) seq_lens, Tensor(d!) slot_mapping, Tensor block_tables, int num_seqs,
    int num_queries, int block_size, *, Tensor? spec_token=None, Tensor? accepted_num=None) -> ()""")
def _advance_step(given: Any) -> None:
    has_drafts = given.spec_token is not None or given.accepted_num is not None
    call_by_name("aclnnAdvanceStepV2" if has_drafts else "aclnnAdvanceStep", vars(given))
