"""torch_npu's operators that compute and communicate in one kernel. They import the hccl package late."""

import functools
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.meta_forms import tracing
from ascend_sim.frontends.torch.private_formats import leave_alone
from ascend_sim.frontends.torch.routes.experts import require, require_matrices
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import empty

_WORLD_SIZES = 2, 4, 8, 16, 32
_SERVER, _NOTES_PER_ROW = 8, 128
_SPLIT_TENSORS = "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None"
_SPLIT_SETTINGS = "int comm_turn=0, ScalarType? output_dtype=None, str? comm_mode=None"
_GROUP = "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num"
_RANKS = """str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1,
    int shared_expert_rank_num=0"""
_SPECIAL = 'str comm_alg="", int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0'
_DISPATCH = f"""Tensor x, Tensor expert_ids, {_GROUP}, *, Tensor? scales=None, Tensor? x_active_mask=None,
    Tensor? expert_scales=None"""
_COUNTING = "int quant_mode=0, int global_bs=0, int expert_token_nums_type=1"
_SEVEN = f"({', '.join(['Tensor'] * 7)})"
_COMBINE = f"""Tensor ep_send_counts, Tensor expert_scales, {_GROUP}, *, Tensor? tp_send_counts=None,
    Tensor? x_active_mask=None"""
_BEYOND_THE_MODEL = """shared_expert_rank_num expert_shard_type elastic_info performance_info zero_expert_num
    copy_expert_num const_expert_num comm_quant_mode x_dtype y_dtype scales_dtype activation_scale weight_scale
    group_list"""

for _name in "npu_mm_all_reduce_base", "npu_mm_reduce_scatter_base", "npu_all_gather_base_mm":
    leave_alone(f"npu::{_name}")


def _require_defaults(operator: str, given: dict[str, Any], names: str) -> None:
    for name in names.split():
        if isinstance(given.get(name), Tensor) or given.get(name):
            raise NotModelledError(f"{operator} with {name} is not modelled")


def _require_depth(x1: Tensor, x2: Tensor) -> None:
    require(x1.size(-1) == x2.size(0), f"the summed axes must be equal, but they are {x1.size(-1)} and {x2.size(0)}")


@custom("""npu_mm_all_reduce_base(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum', Tensor? bias=None,
    Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? x3=None, Tensor? dequant_scale=None,
    Tensor? pertoken_scale=None, Tensor? comm_quant_scale_1=None, Tensor? comm_quant_scale_2=None,
    int antiquant_group_size=0, int comm_turn=0, int[]? group_sizes=None, int? y_dtype=None, int? x1_dtype=None,
    int? x2_dtype=None, int? dequant_scale_dtype=None, int? pertoken_scale_dtype=None, int comm_quant_mode=0,
    str? comm_mode=None) -> Tensor""")
def _mm_all_reduce(x1: Tensor, x2: Tensor, group: str, **given: Any) -> Tensor:
    narrow = "group_sizes y_dtype x1_dtype x2_dtype dequant_scale_dtype pertoken_scale_dtype comm_quant_mode"
    _require_defaults("npu_mm_all_reduce_base", given, f"comm_quant_scale_1 comm_quant_scale_2 {narrow}")
    require_matrices(x2=x2)
    require(x1.ndim in (2, 3), f"x1 must have 2 or 3 dimensions, not {x1.ndim}")
    _require_depth(x1, x2)
    scale, weight_scale, bias = given.get("dequant_scale"), given.get("antiquant_scale"), given.get("bias")
    require((scale is None) != (x1.dtype == torch.int8), "dequant_scale goes with an int8 x1, and only with it")
    dtype = x1.dtype if scale is None else torch.bfloat16 if scale.dtype == torch.bfloat16 else torch.float16
    out = empty((*x1.shape[:-1], x2.size(1)), dtype)

    def dequantized(rows: Tensor) -> Any:
        wide = bias.float() if bias is not None and dtype == torch.bfloat16 else bias
        vectors = weight_scale, given.get("antiquant_offset"), None, None, wide
        return torch.ops.npu.npu_weight_quant_batchmatmul(rows, x2, *vectors, given.get("antiquant_group_size", 0))

    if not tracing.on:
        from ascend_sim.frontends.torch.hccl.fused_products import all_reduce

        settings, scales = (
            (given.get("reduce_op", "sum"), given.get("comm_turn", 0)),
            (scale, given.get("pertoken_scale")),
        )
        product = None if weight_scale is None else dequantized
        all_reduce(out, x1, x2, group, *settings, bias, given.get("x3"), scales, product)
    return out


def _split_product(
    x1: Tensor, x2: Tensor, ranks: int, given: dict[str, Any]
) -> tuple[torch.dtype, str, tuple[Any, ...]]:
    """The result's dtype, the mode, and the last arguments."""
    require(ranks in _WORLD_SIZES, f"world_size is {ranks}; it must be one of {_WORLD_SIZES}")
    require_matrices(x1=x1, x2=x2)
    _require_depth(x1, x2)
    scale, mode, dtype = given.get("x2_scale"), given.get("comm_mode") or "ai_cpu", x1.dtype
    if scale is not None:
        require(mode != "ai_cpu" or session.has("regbase"), "with scales, comm_mode must be 'aiv'")
        dtype = torch.float16 if scale.dtype == torch.int64 else given.get("output_dtype") or torch.bfloat16
    scales = scale, None if scale is None else given.get("x1_scale")
    return dtype, mode, (given.get("comm_turn", 0), given.get("bias"), scales)


@custom(f"""npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *, str reduce_op='sum',
    {_SPLIT_TENSORS}, {_SPLIT_SETTINGS}) -> Tensor""")
def _mm_reduce_scatter(x1: Tensor, x2: Tensor, group: str, ranks: int, **given: Any) -> Tensor:
    dtype, mode, rest = _split_product(x1, x2, ranks, given)
    require(x1.size(0) % ranks == 0, f"world_size is {ranks}; it must divide the rows of x1")
    out = empty((x1.size(0) // ranks, x2.size(1)), dtype)
    if not tracing.on:
        from ascend_sim.frontends.torch.hccl.fused_products import reduce_scatter

        reduce_scatter(out, x1, x2, (group, ranks), mode, given.get("reduce_op", "sum"), *rest)
    return out


@custom(f"""npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, {_SPLIT_TENSORS},
    int gather_index=0, bool gather_output=True, {_SPLIT_SETTINGS}) -> (Tensor, Tensor)""")
def _all_gather_mm(x1: Tensor, x2: Tensor, group: str, ranks: int, **given: Any) -> Any:
    dtype, mode, rest = _split_product(x1, x2, ranks, given)
    out = empty((x1.size(0) * ranks, x2.size(1)), dtype)
    gathered = empty((out.size(0), x1.size(1)) if given.get("gather_output", True) else (0,), x1.dtype)
    if not tracing.on:
        from ascend_sim.frontends.torch.hccl.fused_products import all_gather

        all_gather(out, gathered, x1, x2, (group, ranks), mode, given.get("gather_index", 0), *rest)
    return out, gathered


def _global_tokens(operator: str, x: Tensor, ids: Tensor, ranks: int, rank: int, given: dict[str, Any]) -> int:
    require_matrices(x=x, expert_ids=ids)
    require(0 <= rank < ranks, f"ep_rank_id is {rank}; it must be from 0 to below ep_world_size, {ranks}")
    require(given.get("global_bs", 0) >= 0, "global_bs must not be negative")
    _require_defaults(operator, given, _BEYOND_THE_MODEL)
    require(given.get("shared_expert_num", 1) in (0, 1), "without ranks for them, shared_expert_num must be 0 or 1")
    if given.get("tp_world_size", 0) > 1 or x.dtype == torch.int32:
        raise NotModelledError(f"{operator} with a tp_world_size above 1, or with int32 tokens, is not modelled")
    return given.get("global_bs") or ids.size(0) * ranks


def _spread(version: str, ids: Tensor, group: tuple[Any, ...], tokens: int, given: dict[str, Any]) -> Any:
    from ascend_sim.frontends.torch.hccl.fused_experts import Spread

    name, ranks, rank, experts = group
    more = given.get("comm_alg", ""), given.get("shared_expert_num", 1)
    return Spread(version, name, ranks, rank, experts, tokens, ids.size(1), *more)


def _dispatch(version: str, x: Tensor, ids: Tensor, *group: Any, **given: Any) -> Any:
    _, ranks, rank, experts = group
    tokens, mode = _global_tokens("npu_moe_distribute_dispatch", x, ids, ranks, rank, given), given.get("quant_mode", 0)
    counting = given.get("expert_token_nums_type", 1)
    require(counting in (0, 1), f"expert_token_nums_type is {counting}; it must be 0 or 1")
    if mode not in (0, 2) and session.has("regbase"):
        raise NotModelledError(f"npu_moe_distribute_dispatch with quant_mode {mode} is not modelled")
    optional = [given.get(name) for name in ("scales", "x_active_mask", "expert_scales")]
    local = max(experts, 0) // ranks
    rows, ends = tokens * min(local, ids.size(1)), ranks * local
    if optional[2] is not None and not (version and session.has("aclnn_only")):
        ends += 2 * tokens * ids.size(1) * (ranks // _SERVER)
    outputs = (
        empty((rows, x.size(1)), torch.int8 if mode else x.dtype),
        empty((rows,), torch.float32),
        empty((torch.sym_max(ids.numel(), rows * _NOTES_PER_ROW) if version else ids.numel(),), torch.int32),
        empty((local,), torch.int64),
        empty((ends,), torch.int32),
        empty((max(given.get("tp_world_size", 0), 0),), torch.int32),
        empty((rows,), torch.float32),
    )
    if not tracing.on:
        from ascend_sim.frontends.torch.hccl.fused_experts import dispatch

        dispatch(_spread(version, ids, group, tokens, given), outputs, x, ids, mode, counting == 0, *optional)
    return outputs


def _combine(
    version: str, rows: Tensor, ids: Tensor, turns: Tensor, ends: Tensor, shares: Tensor, *group: Any, **given: Any
) -> Tensor:
    """The first version drops `shared_expert_x`."""
    tokens = _global_tokens("npu_moe_distribute_combine", rows, ids, group[1], group[2], given)
    out = empty((ids.size(0), rows.size(1)), rows.dtype)
    if not tracing.on:
        from ascend_sim.frontends.torch.hccl.fused_experts import combine

        optional = given.get("x_active_mask"), given.get("shared_expert_x") if version else None
        combine(_spread(version, ids, group, tokens, given), out, rows, ids, turns, ends, shares, *optional)
    return out


custom(f"npu_moe_distribute_dispatch({_DISPATCH}, {_RANKS}, {_COUNTING}) -> {_SEVEN}")(functools.partial(_dispatch, ""))
custom(f"""npu_moe_distribute_dispatch_v2({_DISPATCH}, Tensor? elastic_info=None, Tensor? performance_info=None,
    {_RANKS}, {_COUNTING}, {_SPECIAL}, int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None)
    -> {_SEVEN}""")(functools.partial(_dispatch, "V2"))
custom(f"""npu_moe_distribute_combine(Tensor expand_x, Tensor expert_ids, Tensor expand_idx, {_COMBINE},
    Tensor? activation_scale=None, Tensor? weight_scale=None, Tensor? group_list=None, Tensor? expand_scales=None,
    Tensor? shared_expert_x=None, {_RANKS}, int global_bs=0, int out_dtype=0, int comm_quant_mode=0,
    int group_list_type=0) -> Tensor""")(functools.partial(_combine, ""))
custom(f"""npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids, Tensor assist_info_for_combine, {_COMBINE},
    Tensor? expand_scales=None, Tensor? shared_expert_x=None, Tensor? elastic_info=None, Tensor? ori_x=None,
    Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None,
    Tensor? performance_info=None, {_RANKS}, int global_bs=0, int comm_quant_mode=0, {_SPECIAL})
    -> Tensor""")(functools.partial(_combine, "V2"))
