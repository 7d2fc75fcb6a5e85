"""torch_npu's operators for KV caches and position embeddings."""

from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.error_codes import ErrCode
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.keywords import by_keywords, optional, require
from ascend_sim.frontends.torch.routes.stored import as_stored
from ascend_sim.frontends.torch.tensors import call

_COMPRESSION = optional("Tensor", "compress_lens compress_seq_offsets seq_lens")
_SCATTERED = f"Tensor slot_mapping, *, {_COMPRESSION}, str? cache_mode='PA_NZ'"
_ANGLE_ORDERS = ["default", "interleave"]


def _dense_copy(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)


@as_stored(
    f"""npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache,
    {_SCATTERED}) -> ()"""
)
def _scatter_pairs(x: Any) -> None:
    tensors = x.key, x.key_cache, x.slot_mapping, x.value, x.value_cache
    compression = x.compress_lens, x.compress_seq_offsets, x.seq_lens
    call("aclnnScatterPaKvCache", *tensors, *compression, x.cache_mode, "None", [1, 1], [0, 0])


@by_keywords(
    f"""npu_scatter_pa_kv_cache_functional(Tensor key, Tensor value, Tensor key_cache, Tensor value_cache,
    {_SCATTERED}) -> (Tensor, Tensor)"""
)
def _scatter_into_copies(x: Any) -> tuple[Tensor, Tensor]:
    x.key_cache, x.value_cache = _dense_copy(x.key_cache), _dense_copy(x.value_cache)
    _scatter_pairs(x)
    return x.key_cache, x.value_cache


@by_keywords(
    """npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *,
    int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default') -> (Tensor, Tensor)"""
)
def _mrope(x: Any) -> Any:
    mode, order = x.rotary_mode or "half", x.cache_mode or "default"
    require(mode in ("half", "interleave"), f"rotary_mode is {mode!r}; it must be half or interleave", ErrCode.VALUE)
    require(order in _ANGLE_ORDERS, f"cache_mode is {order!r}; it must be one of {_ANGLE_ORDERS}", ErrCode.VALUE)
    settings = x.mrope_section or [0, 0, 0], x.head_size, mode == "half", _ANGLE_ORDERS.index(order)
    return invoke("aclnnRopeWithSinCosCacheV2", x.positions, x.query, x.key, x.cos_sin_cache, *settings)
