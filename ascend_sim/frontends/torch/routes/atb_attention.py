"""ATB's attention functions, as `torch.ops.atb`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.routes.atb import atb, mode_number, output
from ascend_sim.frontends.torch.routes.keywords import call_by_name, require
from ascend_sim.frontends.torch.routes.stored import is_nz
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, empty

_HEADS = "int num_kv_heads, int num_heads, float scale_value"
_CACHES = "Tensor query, Tensor key_cache, Tensor value_cache"
_DECODING = f"{_CACHES}, {_HEADS}, Tensor block_table, Tensor context_lens"
_DECODING_V2 = """Tensor query, Tensor key_cache, Tensor block_table, SymInt[] context_lens, *,
    Tensor? value_cache=None, Tensor? mask=None, int num_kv_heads=0, int num_heads=0, float scale_value=1.0,
    int mask_type=0"""
_CHUNKS = f"{_CACHES}, Tensor block_table, Tensor context_lens, Tensor mask, Tensor seq_len, {_HEADS}"
_PROMPT = "Tensor query, Tensor key, Tensor value"
_PROMPT_SIZES = "Tensor seq_len, float scale_value, int num_heads, int num_kv_heads"
_PREFIXED = f"""{_PROMPT}, Tensor block_tables, SymInt[] seqlen, SymInt[] kv_seqlen, int q_headnum, float qk_scale,
    int kv_headnum, *, Tensor? mask=None, Tensor? slopes=None, str? mask_type=None"""
#: The numbers of PagedAttention's masks, and then of SelfAttention's.
_ALIBI, _BY_TOKEN, _PAGED_TRIANGLE = 2, 3, 5
_PLAIN, _TRIANGLE, _COMPRESSED_ALIBI = 1, 3, (4, 5, 6)
_PREFIX_MASKS = {
    "mask_type_norm_compress": _TRIANGLE,
    "mask_type_alibi_compress": 4,
    "mask_type_alibi_compress_sort": 5,
    "mask_type_causal_mask": 9,
}
_LATENT = """Tensor q_nope, Tensor q_rope, Tensor ctkv, Tensor k_rope, Tensor block_tables, SymInt[] context_lens,
    int q_headnum, float qk_scale, int kv_headnum"""
_LATENT_OPTIONS = """*, Tensor? mask=None, SymInt[]? qseqlen=None, Tensor? qk_descale=None, Tensor? pv_descale=None,
    str? mask_type=None, str? calc_type=None, str? cache_mode=None"""
_LATENT_WITH_LSE = f"{_LATENT}, bool return_lse, {_LATENT_OPTIONS}"
_LATENT_MASKS = {"undefined": 0, "mask_type_spec": 1, "mask_type_free": 2}
_LATENT_CALCULATIONS = {"calc_type_undefined": 0, "calc_type_spec": 1, "calc_type_ring": 2}
_LATENT_CACHES = {"krope_ctkv": 1, "int8_nzcache": 2, "nzcache": 3}
_RING = """Tensor q_nope, Tensor q_rope, Tensor k_nope, Tensor k_rope, Tensor value, Tensor mask, Tensor seqlen,
    int head_num, int kv_head_num, *, Tensor? pre_out=None, Tensor? prev_lse=None, float qk_scale=1,
    str? kernel_type=None, str? mask_type=None, str? input_layout=None, str? calc_type=None"""
_RING_CALCULATIONS = {"calc_type_default": 0, "calc_type_first_ring": 1}
_ACL_DTYPES = {torch.float16: 1, torch.bfloat16: 27}
#: The part of a paged kernel's scratch that does not depend on the call: 65536 elements of 18 bytes for each cube core.
_SCRATCH_PER_CORE = 18 << 16


def on_host(name: str, lengths: Tensor | Sequence[int], ranks: Sequence[int] = (1,)) -> list[Any]:
    if not isinstance(lengths, Tensor):
        return list(lengths)
    reason = f"ATB reads {name} on the host, so it must be an int32 CPU tensor of rank {' or '.join(map(str, ranks))}"
    is_usable = lengths.is_cpu and lengths.dtype == torch.int32 and lengths.ndim in ranks
    require(is_usable, f"{reason}, but it is {lengths.dtype}{list(lengths.shape)} on {lengths.device}")
    return lengths.tolist()


def both_lengths(name: str, lengths: Tensor | Sequence[int]) -> Sequence[list[int]]:
    """Of the queries and of the keys, from one row for both or a row for each."""
    rows = on_host(name, lengths, (1, 2))
    if not (isinstance(lengths, Tensor) and lengths.ndim == 2):
        return rows, rows
    require(len(rows) == 2, f"{name} is {list(lengths.shape)}; it must be [batch] or [2, batch]")
    return rows


def workspace(_: Any) -> Tensor:
    """Our kernels do not use it."""
    return empty([session.device.soc.cube_cores * _SCRATCH_PER_CORE], torch.uint8)


def _paged(x: Any, **more: Any) -> None:
    values = vars(x) | more
    lengths = values.pop("context_lens")
    is_on_device = isinstance(lengths, Tensor) and not lengths.is_cpu
    values |= {"context_lens": lengths} if is_on_device else {"host_context_lens": on_host("context_lens", lengths)}
    values |= {"head_num": x.num_heads, "kv_head_num": x.num_kv_heads, "qk_scale": x.scale_value}
    formats = {"is_nz": is_nz(x.key_cache), "is_mask_nz": is_nz(values.get("mask"))}
    call_by_name("atbPagedAttention", values | formats | {"block_tables": x.block_table})


atb(f"_npu_paged_attention({_DECODING}, Tensor(a!) out, *, Tensor? workspace=None) -> ()")(_paged)
atb(f"_npu_paged_attention_get_workspace({_DECODING}, Tensor(a!) out) -> Tensor")(workspace)
atb(f"_npu_paged_attention_v2_get_workspace({_DECODING_V2}, Tensor(a!) out) -> Tensor")(workspace)


@atb(f"_npu_paged_attention_v2.out({_DECODING_V2}, Tensor? workspace=None, Tensor(a!) out) -> Tensor(a!)")
def _paged_v2(x: Any) -> Any:
    require(x.mask_type in (0, _ALIBI), f"mask_type is {x.mask_type}; it must be 0 or {_ALIBI}")
    _paged(x, mask=x.mask if x.mask_type else None)
    return x.out


@atb(
    f"""_npu_paged_attention_mla(Tensor query, Tensor key_cache, {_HEADS}, Tensor block_table, Tensor context_lens,
    int mla_vheadsize, Tensor(a!) out) -> ()"""
)
def _paged_latent(x: Any) -> None:
    _paged(x, mla_v_head_size=x.mla_vheadsize)


@atb(
    f"""_npu_paged_attention_quant({_DECODING}, int quant_type, int outdata_type, Tensor k_descale, Tensor v_descale,
    Tensor(a!) out) -> ()"""
)
def _paged_quantised(x: Any) -> None:
    fits = x.query.dtype != torch.int8 or _ACL_DTYPES.get(x.out.dtype) == x.outdata_type
    require(fits, f"outdata_type is {x.outdata_type} and out is {x.out.dtype}; they must be a pair of {_ACL_DTYPES}")
    _paged(x)


@atb(f"_npu_paged_attention_splitfuse({_CHUNKS}, Tensor(a!) out) -> ()")
def _chunks(x: Any) -> None:
    _paged(x, query_lens=on_host("seq_len", x.seq_len), mask_type=_BY_TOKEN)


@atb(f"_npu_paged_attention_splitfuse_v2({_CHUNKS}, *, int? mask_type=5, Tensor(a!) out) -> ()")
def _chunks_v2(x: Any) -> None:
    require(x.mask_type in (None, _PAGED_TRIANGLE), f"mask_type is {x.mask_type}; it must be {_PAGED_TRIANGLE}")
    _paged(x, query_lens=on_host("seq_len", x.seq_len), mask_type=_PAGED_TRIANGLE)


def _prompt(x: Any, mask_type: int, mask: Tensor | None = None, slopes: Tensor | None = None, kernel: int = 0) -> None:
    sizes = *both_lengths("seq_len", x.seq_len), x.num_heads, x.num_kv_heads, x.scale_value
    call("atbSelfAttention", x.query, x.key, x.value, mask, slopes, *sizes, mask_type, kernel, is_nz(mask), x.out)


@atb(f"_npu_flash_attention({_PROMPT}, Tensor mask, {_PROMPT_SIZES}, Tensor(a!) out) -> ()")
def _masked(x: Any) -> None:
    _prompt(x, _PLAIN, x.mask)


@atb(
    f"""_npu_flash_attention_v2.out({_PROMPT}, SymInt[] seq_len, *, Tensor? mask=None, Tensor? slopes=None,
    int kernel_type=0, int mask_type=2, float scale_value=1, int num_heads=0, int num_kv_heads=0, Tensor(a!) out)
    -> Tensor(a!)"""
)
def _masked_v2(x: Any) -> Any:
    known = _PLAIN, _ALIBI, *_COMPRESSED_ALIBI
    require(x.mask_type in known, f"mask_type is {x.mask_type}; torch_npu passes the tensors only for {known}")
    _prompt(x, x.mask_type, x.mask, x.slopes if x.mask_type in _COMPRESSED_ALIBI else None, x.kernel_type)
    return x.out


@atb(f"_npu_flash_attention_v3({_PROMPT}, Tensor mask, {_PROMPT_SIZES}, *, int? mask_type=3, Tensor(a!) out) -> ()")
def _masked_v3(x: Any) -> None:
    require(x.mask_type in (None, _TRIANGLE), f"mask_type is {x.mask_type}; it must be {_TRIANGLE}")
    _prompt(x, _TRIANGLE, x.mask)


@atb(f"_npu_flash_attention_unpad({_PROMPT}, {_PROMPT_SIZES}, Tensor(a!) out) -> ()")
def _unmasked(x: Any) -> None:
    _prompt(x, 0)


@atb(f"_npu_flash_attention_unpad_v2({_PROMPT}, {_PROMPT_SIZES}, *, int? kernel_type=0, Tensor(a!) out) -> ()")
def _unmasked_v2(x: Any) -> None:
    require(x.kernel_type in (None, 0, 2), f"kernel_type is {x.kernel_type}; it must be 0 or 2")
    _prompt(x, 0, kernel=x.kernel_type or 0)


def _after_prefix(x: Any, mask_type: int, slopes: Tensor | None = None) -> None:
    tensors = x.query, x.key_cache, x.value_cache, x.block_table, x.mask, slopes
    lengths = on_host("seq_len", x.seq_len), on_host("context_lens", x.context_lens)
    heads = x.num_heads, x.num_kv_heads, x.scale_value
    call("atbSelfAttentionPrefixEncoder", *tensors, *lengths, *heads, mask_type, x.out)


@atb(
    f"""_npu_flash_attention_qlens({_CACHES}, Tensor block_table, Tensor mask, Tensor seq_len, Tensor context_lens,
    {_HEADS}, Tensor(a!) out) -> ()"""
)
def _query_lengths(x: Any) -> None:
    _after_prefix(x, _TRIANGLE)


@atb(
    f"""_npu_flash_attention_prefix_v2.out({_CACHES}, Tensor block_table, Tensor mask, SymInt[] seq_len,
    SymInt[] context_lens, *, Tensor? slopes=None, int kernel_type=1, int mask_type=3, int num_kv_heads=0,
    int num_heads=0, float scale_value=1, Tensor(a!) out) -> Tensor(a!)"""
)
def _prefix_v2(x: Any) -> Any:
    require(x.kernel_type == 1, f"kernel_type is {x.kernel_type}; it must be 1")
    _after_prefix(x, x.mask_type, None if x.mask_type == _TRIANGLE else x.slopes)
    return x.out


@atb(f"npu_self_attention_prefix_encoder({_PREFIXED}) -> Tensor")
@atb(f"npu_self_attention_prefix_encoder.out({_PREFIXED}, Tensor(a!) output) -> Tensor(a!)")
def _prefix_encoder(x: Any) -> Any:
    out = output(x, "output", x.query.shape, x.query.dtype)
    mask_type = mode_number("mask_type", x.mask_type, "mask_type_causal_mask", _PREFIX_MASKS)
    tensors, heads = (
        (x.query, x.key, x.value, x.block_tables, x.mask, x.slopes),
        (x.q_headnum, x.kv_headnum, x.qk_scale),
    )
    call("atbSelfAttentionPrefixEncoder", *tensors, x.seqlen, x.kv_seqlen, *heads, mask_type, out)
    return out


def _latent(x: Any, *, may_give_lse: bool) -> tuple[Tensor, Tensor | None]:
    mask_type = mode_number("mask_type", x.mask_type, "undefined", _LATENT_MASKS)
    calc_type = mode_number("calc_type", x.calc_type, "calc_type_undefined", _LATENT_CALCULATIONS)
    cache_mode = mode_number("cache_mode", x.cache_mode, "krope_ctkv", _LATENT_CACHES)
    out, lse = output(x, "output", x.q_nope.shape, x.q_rope.dtype), getattr(x, "lse", None)
    if x.calc_type == "calc_type_ring":
        require(may_give_lse, "calc_type_ring needs the form with return_lse")
        lse = output(x, "lse", (*x.q_nope.shape[:2], 1), x.q_rope.dtype)
    inputs = x.q_nope, x.q_rope, x.ctkv, x.k_rope, x.block_tables, x.context_lens, x.mask, x.qseqlen
    settings = x.q_headnum, x.qk_scale, x.kv_headnum, mask_type, calc_type, cache_mode
    call("atbMultiLatentAttention", *inputs, x.qk_descale, x.pv_descale, *settings, out, lse)
    return out, lse


@atb(f"npu_multi_head_latent_attention({_LATENT}, {_LATENT_OPTIONS}) -> Tensor")
@atb(f"npu_multi_head_latent_attention.out({_LATENT}, {_LATENT_OPTIONS}, Tensor(a!) output) -> Tensor(a!)")
def _latent_alone(x: Any) -> Tensor:
    return _latent(x, may_give_lse=False)[0]


@atb(f"npu_multi_head_latent_attention.lse({_LATENT_WITH_LSE}, Tensor? workspace=None) -> (Tensor, Tensor)")
@atb(
    f"""npu_multi_head_latent_attention.lse_out({_LATENT_WITH_LSE}, Tensor? workspace=None, Tensor(a!) output,
    Tensor(b!) lse) -> (Tensor(a!), Tensor(b!))"""
)
def _latent_with_lse(x: Any) -> Any:
    out, lse = _latent(x, may_give_lse=True)
    return out, lse if x.return_lse or hasattr(x, "lse") else None


atb(f"_npu_multi_head_latent_attention_get_workspace.lse({_LATENT_WITH_LSE}) -> Tensor")(workspace)


@atb(f"npu_ring_mla({_RING}) -> (Tensor, Tensor)")
@atb(f"npu_ring_mla.out({_RING}, Tensor(a!) output, Tensor(b!) softmax_lse) -> (Tensor(a!), Tensor(b!))")
def _ring(x: Any) -> Any:
    mode_number("kernel_type", x.kernel_type, "kernel_type_high_precision", {"kernel_type_high_precision": 1})
    mode_number("input_layout", x.input_layout, "type_bsnd", {"type_bsnd": 0})
    is_masked = mode_number("mask_type", x.mask_type, "no_mask", {"no_mask": 0, "mask_type_triu": 1})
    is_first = mode_number("calc_type", x.calc_type, "calc_type_first_ring", _RING_CALCULATIONS)
    require(is_first or x.pre_out is not None, "calc_type_default needs pre_out and prev_lse")
    tokens = x.q_nope.size(0)
    outs = (
        output(x, "output", (tokens, x.head_num, x.value.size(2)), x.q_nope.dtype),
        output(x, "softmax_lse", (x.head_num, tokens), torch.float32),
    )
    inputs = x.q_nope, x.q_rope, x.k_nope, x.k_rope, x.value, x.mask if is_masked else None
    earlier = (None, None) if is_first else (x.pre_out, x.prev_lse)
    call(
        "atbRingMla", *inputs, *both_lengths("seqlen", x.seqlen), *earlier, x.head_num, x.kv_head_num, x.qk_scale, *outs
    )
    return outs
