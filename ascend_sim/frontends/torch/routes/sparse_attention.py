"""torch_npu's attention over chosen keys, the operators that choose them, and those that join partial results."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.keywords import by_keywords, call_by_name, optional, require
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call as launch
from ascend_sim.frontends.torch.tensors import empty

_ENDLESS = "int sparse_mode=3, int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807"
_UNLIMITED = {"pre_tokens": 2**31 - 1, "next_tokens": 2**31 - 1}
_DEFAULT_BLOCK_SHAPE, _MAX_GRADIENT_DEPTH = [128, 128], 128
#: FlashAttention writes each row's maximum and sum this many times.
_COPIES = 8


def _like(x: Tensor) -> Tensor:
    return empty(x.shape, x.dtype)


@custom("npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)")
def _join(lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int) -> Any:
    require(lse and local_out, "lse and local_out must each hold a tensor")
    results = _like(local_out[0]), _like(lse[0]) if update_type == 1 else None
    launch("aclnnAttentionUpdate", list(lse), list(local_out), update_type, *results)
    return results


@by_keywords("""npu_ring_attention_update(Tensor prev_attn_out, Tensor prev_softmax_max, Tensor prev_softmax_sum,
    Tensor cur_attn_out, Tensor cur_softmax_max, Tensor cur_softmax_sum, *, Tensor? actual_seq_qlen=None,
    str input_layout="SBH", str input_softmax_layout="") -> (Tensor, Tensor, Tensor)""")
def _join_two(call: Any) -> tuple[Tensor, ...]:
    first, second, peak, layout = call.prev_attn_out, call.cur_attn_out, call.prev_softmax_max, call.input_layout
    statistics = peak, call.prev_softmax_sum, call.cur_softmax_max, call.cur_softmax_sum
    require(layout in ("SBH", "TND"), f"input_layout must be SBH or TND, not {layout}")
    require(call.input_softmax_layout in ("", "SBH", "TND"), "input_softmax_layout must be empty, SBH or TND")
    require((first.shape, first.dtype) == (second.shape, second.dtype), "both results need one shape and dtype")
    require(first.dtype in (torch.float16, torch.float32, torch.bfloat16), f"{first.dtype} is not supported")
    fits = all(x.shape == peak.shape and x.dtype == torch.float32 for x in statistics)
    require(fits and peak.ndim and peak.size(-1) == _COPIES, "the maxima and sums need float32, and one shape [..., 8]")
    require(first.ndim == 3 and peak.ndim == 3 + (layout == "SBH"), f"the tensors' ranks do not fit {layout}")
    require(layout == "SBH" or call.actual_seq_qlen is not None, "TND needs actual_seq_qlen")
    require(call.actual_seq_qlen is None or call.actual_seq_qlen.dtype == torch.int64, "actual_seq_qlen must be int64")
    results = {"attn_out": _like(first), "softmax_max_out": _like(peak), "softmax_sum_out": _like(peak)}
    call_by_name("aclnnRingAttentionUpdateV2", vars(call) | results)
    return tuple(results.values())


def _check_selecting(call: Any, *names: str) -> None:
    for name in names:
        require(getattr(call, name).numel() > 0, f"Tensor {name} is empty")
    if named := [name for name, value in vars(call).items() if name.endswith("_dtype") and value is not None]:
        raise NotModelledError(f"sparse attention and its indexer are not modelled with {', '.join(named)}")
    if getattr(call, "sinks", None) is not None:
        require(session.has("regbase"), "this SoC takes no sinks in sparse attention")
        raise NotModelledError("sparse attention is not modelled with sinks")


def _indices_shape(call: Any) -> list[Any]:
    _check_selecting(call, "query", "key")
    require(call.sparse_count > 0, f"sparse_count must be positive, but is {call.sparse_count}")
    tokens = call.query.shape[: 2 if call.layout_query == "BSND" else 1]
    return [*tokens, call.key.size(1 if call.layout_key == "TND" else 2), call.sparse_count]


_INDEXER = f"""{optional("Tensor", "actual_seq_lengths_query actual_seq_lengths_key block_table")},
    str layout_query="BSND", str layout_key="BSND", int sparse_count=2048, {_ENDLESS}"""


@by_keywords(f"""npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *, {_INDEXER}, bool return_value=False)
    -> (Tensor, Tensor)""")
def _index(call: Any) -> tuple[Tensor, Tensor]:
    shape = _indices_shape(call)
    indices, values = empty(shape, torch.int32), empty(shape if call.return_value else [0], call.query.dtype)
    given = {"return_values": call.return_value, "sparse_indices_out": indices, "sparse_values_out": values}
    call_by_name("aclnnLightningIndexer", vars(call) | given)
    return indices, values


@by_keywords(f"""npu_quant_lightning_indexer(Tensor query, Tensor key, Tensor weights, Tensor query_dequant_scale,
    Tensor key_dequant_scale, int query_quant_mode, int key_quant_mode, *, {_INDEXER}, int? query_dtype=None,
    int? key_dtype=None) -> Tensor""")
def _index_quantized(call: Any) -> Tensor:
    indices = empty(_indices_shape(call), torch.int32)
    call_by_name("aclnnQuantLightningIndexer", vars(call) | {"out": indices})
    return indices


def _selected_result(call: Any, rope_depth: int) -> Tensor:
    _check_selecting(call, "query", "key", "sparse_indices")
    query, layout = call.query, call.layout_query
    require(layout in ("BSND", "TND"), f"layout_query must be BSND or TND, not {layout}")
    require(query.ndim == len(layout), f"query has {query.ndim} dimensions, which is not {layout}")
    require(query.size(-1) >= rope_depth, f"rope_head_dim is {rope_depth}, which is more than a head of the query")
    return empty([*query.shape[:-1], query.size(-1) - rope_depth], query.dtype)


_SELECTED = "Tensor query, Tensor key, Tensor value, Tensor sparse_indices, float scale_value"
_LENGTHS = optional("Tensor", "block_table actual_seq_lengths_query actual_seq_lengths_kv")
_SELECTION = f'int sparse_block_size=1, str layout_query="BSND", str layout_kv="BSND", {_ENDLESS}, int attention_mode=0'


@by_keywords(f"""npu_sparse_flash_attention({_SELECTED}, *, {_LENGTHS}, Tensor? query_rope=None, Tensor? key_rope=None,
    {_SELECTION}, bool return_softmax_lse=False, Tensor? sinks=None) -> (Tensor, Tensor, Tensor)""")
def _attend_to_selected(call: Any) -> tuple[Tensor, Tensor, Tensor]:
    result, shape, rows = _selected_result(call, 0), call.query.shape, [0]
    if call.return_softmax_lse:
        key_heads = call.key.size(len(shape) - 2)
        rows = [*shape[:-3], key_heads, shape[-3], shape[-2] // key_heads]
    peak, total = empty(rows, torch.float32), empty(rows, torch.float32)
    outputs = {"attention_out": result, "softmax_max": peak, "softmax_sum": total}
    call_by_name("aclnnSparseFlashAttention", vars(call) | outputs)
    return result, peak, total


@gradient("npu::npu_sparse_flash_attention")
def _attend_to_selected_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    raise NotModelledError("the gradient of npu_sparse_flash_attention is not modelled")


@by_keywords(f"""npu_kv_quant_sparse_flash_attention({_SELECTED}, int key_quant_mode, int value_quant_mode, *,
    Tensor? key_dequant_scale=None, Tensor? value_dequant_scale=None, {_LENGTHS}, {_SELECTION},
    int quant_scale_repo_mode=1, int tile_size=128, int rope_head_dim=64, int? key_dtype=None, int? value_dtype=None,
    Tensor? sinks=None) -> Tensor""")
def _attend_to_quantized(call: Any) -> Tensor:
    result = _selected_result(call, call.rope_head_dim)
    call_by_name("aclnnKvQuantSparseFlashAttention", vars(call) | {"attention_out": result})
    return result


def _check_dtypes(call: Any) -> None:
    dtypes = call.query.dtype, call.key.dtype, call.value.dtype
    require(len(set(dtypes)) == 1, f"query, key and value must have the same dtype, but have {dtypes}")


@by_keywords("""npu_block_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor block_sparse_mask,
    int[] block_shape, *, str q_input_layout='TND', str kv_input_layout='TND', int num_key_value_heads=1,
    float scale_value=0.0, int inner_precise=1, int[]? actual_seq_lengths=None, int[]? actual_seq_lengths_kv=None,
    int? softmax_lse_flag=0) -> (Tensor, Tensor)""")
def _attend_to_blocks(call: Any) -> tuple[Tensor, Tensor]:
    """As on a card, the second result is left unwritten without `softmax_lse_flag`."""
    _check_dtypes(call)
    result, lse = _like(call.query), empty([*call.query.shape[:-1], 1], torch.float32)
    given = {"softmax_lse_flag": call.softmax_lse_flag or 0, "attention_out": result, "softmax_lse": lse}
    call_by_name("aclnnBlockSparseAttention", vars(call) | _UNLIMITED | given)
    return result, lse


@by_keywords("""npu_block_sparse_attention_backward(Tensor d_out, Tensor query, Tensor key, Tensor value,
    Tensor attention_out, Tensor softmax_lse, Tensor block_sparse_mask, int[]? block_shape, int[]? actual_seq_lengths,
    int[]? actual_seq_lengths_kv, str q_input_layout, str kv_input_layout, int num_key_value_heads, float scale_value)
    -> (Tensor, Tensor, Tensor)""")
def _differentiate_blocks(call: Any) -> tuple[Tensor, ...]:
    _check_dtypes(call)
    require(call.query.size(-1) <= _MAX_GRADIENT_DEPTH, f"head_dim must be <= {_MAX_GRADIENT_DEPTH}")
    for layout, lengths in ("q_input_layout", "actual_seq_lengths"), ("kv_input_layout", "actual_seq_lengths_kv"):
        require(vars(call)[layout] != "TND" or vars(call)[lengths], f"{lengths} must be specified when {layout} is TND")
    block_shape = call.block_shape if len(call.block_shape or ()) >= 2 else _DEFAULT_BLOCK_SHAPE
    results = {"dq": _like(call.query), "dk": _like(call.key), "dv": _like(call.value)}
    given = {"dout": call.d_out, "block_shape": block_shape}
    call_by_name("aclnnBlockSparseAttentionGrad", vars(call) | _UNLIMITED | given | results)
    return tuple(results.values())


@gradient("npu::npu_block_sparse_attention", saves="query key value block_sparse_mask result0 result1")
def _attend_to_blocks_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    call.d_out, call.attention_out, call.softmax_lse = grad, call.result0, call.result1
    return dict(zip(("query", "key", "value"), _differentiate_blocks(call), strict=True))
