"""torch_npu's fused attention for inference: `npu_fused_infer_attention_score`, and the two older operators."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.error_codes import ErrCode
from ascend_sim.frontends.torch.numbered_dtypes import dtype_of
from ascend_sim.frontends.torch.routes.keywords import by_keywords, call_by_name, optional, require
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import device_dtype, empty

#: The part after "_" is the result's layout.
_LAYOUTS = "BSH BSND BNSD NSD TND NTD BNSD_BSND BSH_BNSD BSND_BNSD BSH_NBSD BSND_NBSD BNSD_NBSD NTD_TND TND_NTD"
_INT4_IN_WORD = 8
#: What tiling always asks for. op-plugin allocates an element for each byte.
_SYSTEM_WORKSPACE = 16 << 20
#: `npu_prompt_flash_attention` takes a sparse mode with this added as a wish for high precision.
_PRECISE_MODES = range(10, 15)

#: torch_npu's names, and those of the entry points.
_RENAMED = {
    "scale": "scale_value",
    "dequant_scale1": "deq_scale1",
    "dequant_scale2": "deq_scale2",
    "softmax_scale": "scale_value",
    "actual_seq_qlen": "actual_seq_lengths",
    "actual_seq_kvlen": "actual_seq_lengths_kv",
    "dequant_scale_key": "key_antiquant_scale",
    "dequant_offset_key": "key_antiquant_offset",
    "dequant_scale_value": "value_antiquant_scale",
    "dequant_offset_value": "value_antiquant_offset",
    "dequant_scale_key_rope": "key_rope_antiquant_scale",
    "quant_scale_out": "quant_scale2",
    "quant_offset_out": "quant_offset2",
    "num_query_heads": "num_heads",
    "key_quant_mode": "key_antiquant_mode",
    "value_quant_mode": "value_antiquant_mode",
    "return_softmax_lse": "softmax_lse_flag",
}


def _renamed(call: Any) -> Any:
    """An argument such as `key_dtype` may name the dtype that its tensor has anyway."""
    given = vars(call)
    renamed = SimpleNamespace(**{_RENAMED.get(name, name): value for name, value in given.items()})
    for name, number in given.items():
        if not name.endswith("_dtype") or number is None:
            continue
        tensor = given.get(name.removesuffix("_dtype"))
        own = _result_dtype(renamed) if name == "out_dtype" else None if tensor is None else tensor.dtype
        if own is not None and device_dtype(own) != dtype_of(number):
            raise NotModelledError(f"npu_fused_infer_attention_score_v2 is not modelled where {name} is not {own}")
    return renamed


def _value_depth(call: Any, layout: str) -> Any:
    value = call.value
    if call.block_table is None:
        require(value.ndim == call.query.ndim, "value must have as many dimensions as query", ErrCode.VALUE)
    else:
        require(value.ndim in (3, 4, 5), f"a paged value has 3 to 5 dimensions, not {value.ndim}", ErrCode.VALUE)
    depth = value.size(-1) * (_INT4_IN_WORD if value.dtype == torch.int32 else 1)
    if value.ndim == 3 and (call.block_table is not None or layout == "BSH"):
        return depth // (call.num_key_value_heads or call.num_heads)
    return depth * value.size(2) if value.ndim == 5 else depth


def _result_dtype(call: Any) -> Any:
    if call.quant_scale2 is not None:
        return torch.int8
    if call.query.dtype not in (torch.int8, torch.float8_e4m3fn):
        return call.query.dtype
    return torch.float16 if getattr(call, "query_rope", None) is None else call.query_rope.dtype


def _outputs(call: Any) -> tuple[Tensor, Tensor]:
    query, heads, both = call.query, call.num_heads, call.input_layout
    layout = both.partition("_")[0]
    require(heads > 0, f"num_heads must be positive, but is {heads}", ErrCode.VALUE)
    require(both in _LAYOUTS.split(), f"input_layout must be one of {_LAYOUTS}, but is {both}", ErrCode.VALUE)
    require(query.ndim == len(layout), f"query has {query.ndim} dimensions, which is not {layout}", ErrCode.VALUE)
    sizes = {"B": 1, "N": heads} | dict(zip(layout, query.shape, strict=True))
    depth = _value_depth(call, layout)
    if depth != 0 and query.size(-1) != 0:
        sizes |= {"D": depth, "H": heads * depth}
    elif layout == "BSH":
        sizes["D"] = sizes["H"] // heads
    rows = [*(sizes[letter] for letter in ("TN" if "T" in layout else "BNS")), 1]
    result = empty([sizes[letter] for letter in both.rpartition("_")[2]], _result_dtype(call))
    return result, empty(rows if call.softmax_lse_flag else [0], torch.float32)


def _attend(call: Any) -> tuple[Tensor, Tensor]:
    """A `workspace` is left alone: the kernel's own scratch memory is not modelled."""
    version, call = 4 if "softmax_scale" in vars(call) else 3, _renamed(call)
    if "out" in vars(call):
        require(len(call.out) == 2, f"out must hold 2 tensors, but holds {len(call.out)}")
    result, lse = getattr(call, "out", None) or _outputs(call)
    values = {"key": [call.key], "value": [call.value], "attention_out": result}
    values["softmax_lse"] = lse if call.softmax_lse_flag else None
    if session.has("regbase"):
        version = 5
        values["quant_scale1"] = getattr(call, "quant_scale_p", getattr(call, "quant_scale1", None))
    call_by_name(f"aclnnFusedInferAttentionScoreV{version}", vars(call) | values)
    return result, lse


def _largest_workspace(call: Any) -> Tensor:
    _outputs(_renamed(call))
    return empty([_SYSTEM_WORKSPACE], call.query.dtype)


_TENSORS = "Tensor query, Tensor key, Tensor value, *"
_WINDOW = "int pre_tokens=2147483647, int next_tokens=2147483647"
_QUANTISATION = "dequant_scale1 quant_scale1 dequant_scale2 quant_scale2 quant_offset2"
_CACHE = """antiquant_scale antiquant_offset key_antiquant_scale key_antiquant_offset value_antiquant_scale
    value_antiquant_offset block_table query_padding_size kv_padding_size key_shared_prefix value_shared_prefix"""
_FIRST = f"""{_TENSORS}, {optional("Tensor", "pse_shift atten_mask")},
    {optional("SymInt[]", "actual_seq_lengths actual_seq_lengths_kv")},
    {optional("Tensor", f"{_QUANTISATION} {_CACHE}")}, SymInt[]? actual_shared_prefix_len=None,
    {optional("Tensor", "query_rope key_rope key_rope_antiquant_scale")}, int num_heads=1, float scale=1.0, {_WINDOW},
    str input_layout="BSH", int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0,
    int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, bool softmax_lse_flag=False"""
_CACHE_V2 = """block_table dequant_scale_query dequant_scale_key dequant_offset_key dequant_scale_value
    dequant_offset_value dequant_scale_key_rope quant_scale_out quant_offset_out quant_scale_p learnable_sink"""
_DTYPES = """query_dtype key_dtype value_dtype query_rope_dtype key_rope_dtype key_shared_prefix_dtype
    value_shared_prefix_dtype dequant_scale_query_dtype dequant_scale_key_dtype dequant_scale_value_dtype
    dequant_scale_key_rope_dtype out_dtype"""
_SECOND = f"""{_TENSORS}, {optional("Tensor", "query_rope key_rope pse_shift atten_mask")},
    {optional("SymInt[]", "actual_seq_qlen actual_seq_kvlen")}, {optional("Tensor", _CACHE_V2)}, int num_query_heads=1,
    int num_key_value_heads=0, float softmax_scale=1.0, {_WINDOW}, str input_layout="BSH", int sparse_mode=0,
    int block_size=0, int query_quant_mode=0, int key_quant_mode=0, int value_quant_mode=0, int inner_precise=0,
    bool return_softmax_lse=False, {optional("int", _DTYPES)}"""

for _name, _inputs in ("npu_fused_infer_attention_score", _FIRST), ("npu_fused_infer_attention_score_v2", _SECOND):
    by_keywords(f"{_name}({_inputs}) -> (Tensor, Tensor)")(_attend)
    # torch_npu's generator turns several outputs into one list.
    by_keywords(f"{_name}.out({_inputs}, Tensor? workspace=None, Tensor[] out) -> (Tensor, Tensor)")(_attend)
    by_keywords(f"_{_name}_get_max_workspace({_inputs}) -> Tensor")(_largest_workspace)


@by_keywords("""_npu_fused_infer_attention_score_infer_output(Tensor query, Tensor value, *, str input_layout="BSH",
    Tensor? quant_scale2=None, Tensor? block_table=None, int num_heads=1, int num_key_value_heads=0,
    bool softmax_lse_flag=False, Tensor? query_rope=None) -> (Tensor, Tensor)""")
@by_keywords("""_npu_fused_infer_attention_score_v2_infer_output(Tensor query, Tensor value, *, int? query_dtype=None,
    int? value_dtype=None, str input_layout="BSH", Tensor? quant_scale_out=None, Tensor? block_table=None,
    int num_query_heads=1, int num_key_value_heads=0, bool return_softmax_lse=False, Tensor? query_rope=None,
    int? out_dtype=None) -> (Tensor, Tensor)""")
def _allocate(call: Any) -> tuple[Tensor, Tensor]:
    return _outputs(_renamed(call))


def _check_older(name: str, call: Any) -> None:
    require(not session.has("regbase"), f"{name} is no longer supported on this SoC", ErrCode.NOT_SUPPORT)
    require(call.input_layout, "input_layout is empty")


_MASKS = optional("Tensor", "padding_mask atten_mask pse_shift")


@by_keywords(f"""npu_prompt_flash_attention({_TENSORS}, {_MASKS}, int[]? actual_seq_lengths=None,
    {optional("Tensor", _QUANTISATION.replace("dequant", "deq"))}, int num_heads=1, float scale_value=1.0,
    int pre_tokens=2147483647, int next_tokens=0, str input_layout="BSH", int num_key_value_heads=0,
    int[]? actual_seq_lengths_kv=None, int sparse_mode=0) -> Tensor""")
def _attend_to_prompt(call: Any) -> Tensor:
    _check_older("npu_prompt_flash_attention", call)
    query, shape = call.query, call.query.shape
    if call.input_layout == "BNSD_BSND":
        shape = [query.size(axis) for axis in (0, 2, 1, 3)]
    elif call.input_layout == "TND":
        shape = [query.size(0), query.size(1), call.value.size(2)]
    call.inner_precise = int(call.sparse_mode not in _PRECISE_MODES)
    call.sparse_mode -= 0 if call.inner_precise else _PRECISE_MODES.start
    result = empty(shape, _result_dtype(call))
    call_by_name("aclnnPromptFlashAttentionV3", vars(call) | {"attention_out": result})
    return result


@by_keywords(f"""npu_incre_flash_attention({_TENSORS}, {_MASKS}, SymInt[]? actual_seq_lengths=None,
    {optional("Tensor", f"antiquant_scale antiquant_offset block_table {_QUANTISATION} kv_padding_size")},
    int num_heads=1, float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0, int block_size=0,
    int inner_precise=1) -> Tensor""")
def _attend_to_cache(call: Any) -> Tensor:
    _check_older("npu_incre_flash_attention", call)
    result = empty(call.query.shape, _result_dtype(call))
    values = {"key": [call.key], "value": [call.value], "blocktable": call.block_table, "attention_out": result}
    call_by_name("aclnnIncreFlashAttentionV4", vars(call) | values)
    return result
