"""torch_npu's operators for mixtures of experts on one card. None has a gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.core.dtypes import F4_E2M1, F8_E4M3, F8_E5M2, F8_E8M0, I8
from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch.error_codes import ErrCode, ops_error
from ascend_sim.frontends.torch.numbered_dtypes import dtype_of, new_result, seen_as, seen_by_number
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.frontends.torch.tensors import call, device_dtype, empty

_FLOATS = torch.float16, torch.bfloat16, torch.float32
_UNQUANTIZED, _DYNAMIC, _PAIRS, _SUMMED = -1, 1, 2, 1
_MICRO_MODES = {2: F8_E5M2, 3: F8_E4M3, 9: F4_E2M1, 16: F8_E5M2, 17: F8_E4M3}
_UNMODELLED_MODES = {*range(4, 9), *range(11, 16)}
#: The values that two MX scales cover.
_SCALED_PAIR = 64


def require(condition: Any, message: str, code: ErrCode = ErrCode.PARAM) -> None:
    if not condition:
        raise RuntimeError(message + ops_error(code))


def require_matrices(**tensors: Tensor) -> None:
    for name, x in tensors.items():
        require(x.ndim == 2, f"{name} must have 2 dimensions, not {x.ndim}")


def _as_exponents(scale: Tensor | None) -> Any:
    return seen_as(scale, F8_E8M0 if scale is not None and scale.dtype == torch.uint8 else None)


def _require_floats(x: Tensor) -> None:
    require(x.dtype in _FLOATS, f"x must be float16, bfloat16 or float32, not {x.dtype}", ErrCode.TYPE)


@custom("""npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, Tensor? tid2eid=None,
    int k_group=1, int group_count=1, int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False,
    float routed_scaling_factor=1.0, float eps=1e-20) -> (Tensor, Tensor, Tensor)""")
def _gating_top_k(
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None = None,
    input_ids: Tensor | None = None,
    tid2eid: Tensor | None = None,
    k_group: int = 1,
    group_count: int = 1,
    group_select_mode: int = 0,
    renorm: int = 0,
    norm_type: int = 0,
    out_flag: bool = False,
    routed_scaling_factor: float = 1.0,
    eps: float = 1e-20,
) -> Any:
    require_matrices(x=x)
    _require_floats(x)
    if bias is not None:
        require(bias.dtype == x.dtype, f"bias is {bias.dtype}; it must have the dtype of x, {x.dtype}")
        require(bias.shape == x.shape[1:], "bias must be a vector with a value for each expert")
    require((input_ids is None) == (tid2eid is None), "input_ids and tid2eid go together")
    require(k >= 0, f"k is {k}; it must not be negative")
    if input_ids is not None:
        raise NotModelledError("npu_moe_gating_top_k with input_ids needs aclnnMoeGatingTopKV2, which is not open")
    outputs = empty((x.size(0), k), x.dtype), empty((x.size(0), k), torch.int32), empty(x.shape, torch.float32)
    settings = k_group, group_count, group_select_mode, renorm, norm_type, out_flag, routed_scaling_factor, eps
    call("aclnnMoeGatingTopK", x, bias, k, *settings, *outputs)
    return outputs


def _chosen(x: Tensor, finished: Tensor | None, k: int) -> tuple[Tensor, Tensor]:
    require(x.ndim in (2, 3), f"x must have 2 or 3 dimensions, not {x.ndim}")
    _require_floats(x)
    require(0 <= k <= x.size(-1), f"k is {k}; it must be from 0 to the number of experts")
    if finished is not None:
        require(finished.dtype == torch.bool, f"finished must be bool, not {finished.dtype}", ErrCode.TYPE)
        require(finished.shape == x.shape[:-1], "finished must have the shape of x without its last dimension")
    return empty((*x.shape[:-1], k), x.dtype), empty((*x.shape[:-1], k), torch.int32)


@custom("npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)")
def _gating_top_k_softmax(x: Tensor, finished: Tensor | None = None, k: int = 1) -> Any:
    y, experts = _chosen(x, finished, k)
    rows = empty(y.shape, torch.int32)
    if y.numel() != 0:
        call("aclnnMoeGatingTopKSoftmax", x, finished, k, y, experts, rows)
    return y, experts, rows


@custom("""npu_moe_gating_top_k_softmax_v2(Tensor x, *, int k=1, Tensor? finished=None, int? renorm=0,
    bool? output_softmax=False) -> (Tensor, Tensor, Tensor)""")
def _gating_top_k_softmax_v2(
    x: Tensor,
    *,
    k: int = 1,
    finished: Tensor | None = None,
    renorm: int | None = 0,
    output_softmax: bool | None = False,
) -> Any:
    y, experts = _chosen(x, finished, k)
    require(renorm in (None, 0, 1), f"renorm is {renorm}; it must be 0 or 1")
    is_wanted = bool(output_softmax and not renorm)
    shares = empty(x.shape if is_wanted else (0,), torch.float32)
    if y.numel() != 0:
        call("aclnnMoeGatingTopKSoftmaxV2", x, finished, k, renorm or 0, is_wanted, y, experts, shares)
    return y, experts, shares


@custom("npu_moe_init_routing(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num) -> (Tensor, Tensor, Tensor)")
def _init_routing(x: Tensor, rows: Tensor, choices: Tensor, active: int) -> Any:
    require_matrices(x=x, row_idx=rows, expert_idx=choices)
    _require_floats(x)
    require(rows.dtype == choices.dtype == torch.int32, "row_idx and expert_idx must be int32", ErrCode.TYPE)
    require(active >= 0, f"active_num is {active}; it must not be negative")
    require(x.size(0) == choices.size(0) and rows.shape == choices.shape, "x and the indices must have the same rows")
    active = torch.sym_min(active, x.size(0))
    indices = (empty((choices.numel(),), torch.int32) for _ in range(2))
    outputs = empty((active * choices.size(1), x.size(1)), x.dtype), *indices
    call("aclnnMoeInitRouting", x, rows, choices, active, *outputs)
    return outputs


def _sorted_rows(choices: Tensor, active: int, capacity: int, experts: int, pads: int) -> tuple[tuple[int, ...], int]:
    """The leading sizes of the sorted tokens, and their product."""
    if pads == 1:
        require(min(experts, capacity) >= 0, "with drop_pad_mode 1, give expert_num and expert_capacity")
        return (experts, capacity), experts * capacity
    count = torch.sym_min(active, choices.numel()) if active > 0 else choices.numel()
    return (count,), count


@custom("""npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None,
    int active_num=-1, int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0,
    bool expert_tokens_num_flag=False, int quant_mode=-1, int[2] active_expert_range=[], int row_idx_type=0,
    int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)""")
def _init_routing_v2(
    x: Tensor,
    choices: Tensor,
    *,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    active_num: int = -1,
    expert_capacity: int = -1,
    expert_num: int = -1,
    drop_pad_mode: int = 0,
    expert_tokens_num_type: int = 0,
    expert_tokens_num_flag: bool = False,
    quant_mode: int = _UNQUANTIZED,
    active_expert_range: Sequence[int] = (),
    row_idx_type: int = 0,
    x_dtype: int | None = None,
) -> Any:
    """On the 310P, op-plugin calls the older entry point, which sums the counts and ignores most settings."""
    require_matrices(x=x, expert_idx=choices)
    bounds = list(active_expert_range)
    require(len(bounds) in (0, 2), "active_expert_range must be a start and an end")
    first, last = bounds or (0, expert_num)
    require(last >= first, f"the active experts are {first} to {last}; give expert_num or active_expert_range")
    if quant_mode in _UNMODELLED_MODES and session.has("regbase"):
        raise NotModelledError(f"npu_moe_init_routing_v2 with quant_mode {quant_mode} is not modelled")
    layout = active_num, expert_capacity, expert_num, drop_pad_mode
    rows, count = _sorted_rows(choices, *layout)
    held = dtype_of(x_dtype if quant_mode == _UNQUANTIZED else None, device_dtype(x.dtype))
    width = x.size(1) * (2 if held == F4_E2M1 else 1)
    out, seen = new_result((*rows, width), held if quant_mode == _UNQUANTIZED else _MICRO_MODES.get(quant_mode, I8))
    places = empty((choices.numel(),), choices.dtype)
    arguments: list[Any]
    if not session.has("a2_kernels"):
        counts, last_output = empty((last - first,), torch.int32), empty((max(expert_num, 0),), torch.int32)
        name, arguments = "aclnnMoeInitRoutingV2", [active_num, 0, expert_num, 0, _SUMMED, False]
    else:
        counts = empty((max(expert_num, 0), 2) if expert_tokens_num_type == _PAIRS else (last - first,), torch.int64)
        last_output = empty((count,), torch.float32)
        pairs, has_exponents = (width + _SCALED_PAIR - 1) // _SCALED_PAIR, held in _MICRO_MODES.values()
        if _MICRO_MODES.get(quant_mode) in (F8_E4M3, F8_E5M2):
            last_output = empty((count, 2 * pairs), torch.float8_e8m0fnu)
        elif quant_mode in _MICRO_MODES or (has_exponents and scale is not None):
            last_output = empty((count, pairs, 2), torch.uint8)
        scale = seen_as(scale, F8_E8M0 if has_exponents else None)
        settings = expert_tokens_num_type, expert_tokens_num_flag, quant_mode, bounds, row_idx_type
        name, arguments = "aclnnMoeInitRoutingV3", [scale, offset, *layout, *settings]
    if x.size(0) == 0:
        counts.zero_()
    else:
        call(name, seen_as(x, held), choices, *arguments, seen, places, counts, _as_exponents(last_output))
    return out, places, counts, last_output


@custom("""npu_moe_init_routing_quant(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None,
    int active_num=1024, int expert_capacity=0, int expert_num=256, int drop_pad_mode=0, int expert_tokens_num_mode=0,
    bool expert_tokens_before_capacity_flag=False, int quant_mode=1) -> (Tensor, Tensor, Tensor, Tensor, Tensor)""")
def _init_routing_quant(
    x: Tensor,
    choices: Tensor,
    *,
    scale: Tensor | None = None,
    offset: Tensor | None = None,
    active_num: int = 1024,
    expert_capacity: int = 0,
    expert_num: int = 256,
    drop_pad_mode: int = 0,
    expert_tokens_num_mode: int = 0,
    expert_tokens_before_capacity_flag: bool = False,
    quant_mode: int = _DYNAMIC,
) -> Any:
    """An output that is not asked for is None."""
    require_matrices(x=x, expert_idx=choices)
    require(x.size(0) == choices.size(0), "x and expert_idx must have the same rows")
    require({drop_pad_mode, quant_mode} <= {0, 1}, "drop_pad_mode and quant_mode must be 0 or 1")
    require(expert_tokens_num_mode in (0, 1, 2), "expert_tokens_num_mode must be 0, 1 or 2")
    layout = active_num, expert_capacity, expert_num, drop_pad_mode
    flags = expert_tokens_num_mode, expert_tokens_before_capacity_flag
    rows, count = _sorted_rows(choices, *layout)
    outputs = (
        empty((*rows, x.size(1)), torch.int8),
        empty((choices.numel(),), choices.dtype),
        *(
            empty((max(expert_num, 0),), torch.int32) if flag and drop_pad_mode == mode else None
            for mode, flag in enumerate(flags)
        ),
        empty((count,), torch.float32) if quant_mode == _DYNAMIC else None,
    )
    call("aclnnMoeInitRoutingQuantV2", x, choices, scale, offset, *layout, *flags, quant_mode, *outputs)
    return outputs


@custom("npu_moe_compute_expert_tokens(Tensor sorted_expert_for_source_row, int num_expert) -> Tensor")
def _compute_expert_tokens(experts: Tensor, count: int) -> Tensor:
    require(count >= 0, f"num_expert is {count}; it must not be negative")
    out = empty((count,), experts.dtype)
    call("aclnnMoeComputeExpertTokens", experts, count, out)
    return out


@custom("""npu_moe_finalize_routing(Tensor expanded_permuted_rows, Tensor? skip1, Tensor? skip2, Tensor? bias,
    Tensor? scales, Tensor expanded_src_to_dst_row, Tensor? export_for_source_row, int? drop_pad_mode=0, int? k=1)
    -> Tensor""")
def _finalize_routing(
    rows: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    bias: Tensor | None,
    scales: Tensor | None,
    places: Tensor,
    experts: Tensor | None,
    mode: int | None = 0,
    k: int | None = 1,
) -> Tensor:
    if k not in (None, 1):
        raise NotModelledError("npu_moe_finalize_routing with k needs aclnnMoeFinalizeRoutingV4, which is not open")
    out = empty(((places if scales is None else scales).size(0), rows.size(2 if rows.ndim == 3 else 1)), rows.dtype)
    call("aclnnMoeFinalizeRoutingV2", rows, places, first, second, bias, scales, experts, mode or 0, out)
    return out


@custom("""npu_moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *, Tensor? per_token_scales=None,
    int expert_token_num_type=1, int idx_type=0, int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)""")
def _re_routing(
    tokens: Tensor,
    counts: Tensor,
    *,
    per_token_scales: Tensor | None = None,
    expert_token_num_type: int = 1,
    idx_type: int = 0,
    tokens_dtype: int | None = None,
) -> Any:
    require(min(tokens.ndim, counts.ndim) > 1, "tokens and expert_token_num_per_rank need more than 1 dimension")
    scales = per_token_scales
    outputs = (
        empty(tokens.shape, tokens.dtype),
        empty(tokens.shape[:1], torch.float32) if scales is None else empty(scales.shape, scales.dtype),
        empty(tokens.shape[:1], torch.int32),
        empty(counts.shape[1:2], counts.dtype),
    )
    inputs = seen_by_number(tokens, tokens_dtype), counts, _as_exponents(scales)
    seen = seen_by_number(outputs[0], tokens_dtype), _as_exponents(outputs[1]), *outputs[2:]
    call("aclnnMoeReRouting", *inputs, expert_token_num_type, idx_type, *seen)
    return outputs
