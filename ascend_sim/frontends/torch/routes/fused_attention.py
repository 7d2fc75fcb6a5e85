"""torch_npu's fused attention for training: `npu_fusion_attention`."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend_sim.core.errors import NotModelledError
from ascend_sim.frontends.torch import compat
from ascend_sim.frontends.torch.capturing import is_capturing
from ascend_sim.frontends.torch.error_codes import ErrCode, ops_error
from ascend_sim.frontends.torch.generators import next_state
from ascend_sim.frontends.torch.kernels import find
from ascend_sim.frontends.torch.routes.declared import invoke
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.keywords import by_keywords, require
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.session import session
from ascend_sim.planning.declaration import Operator
from ascend_sim.planning.registry import find_operator

_LAYOUTS = "BSH", "SBH", "BNSD", "BSND", "TND"
_SPARSE_MODES, _PACKED_SPARSE_MODES = (0, 1, 2, 3, 4, 5, 6), (0, 1, 2, 3, 4, 6, 7, 8)
#: A keep_prob this near to 1 draws no mask.
_EPSILON = 1e-9
_BIAS_BEFORE_SCALING = 1
_MAX_PACKED_TOKENS_V2 = 1_000_000

#: An entry point's parameters that torch_npu names otherwise. Its "_optional" is left out.
_TORCH_NAMES = {
    "key_in": "key",
    "real_shift": "pse",
    "sink_in": "sink",
    "actual_seq_q_len": "actual_seq_qlen",
    "actual_seq_kv_len": "actual_seq_kvlen",
    "softmax_out_layout": "softmax_layout",
    "softmax_in_layout": "softmax_layout",
    "pre_tokens": "pre_tockens",
    "next_tokens": "next_tockens",
    "pse_shift": "pse",
    "scale_value": "scale",
}


@functools.cache
def _names_and_defaults(operator: Operator) -> list[tuple[str, str, Any]]:
    """For each input: its own name, torch_npu's, and null or 0 for an operator of torch_npu that has neither."""
    named = ((p.python_name.removesuffix("_optional"), p.c_type) for p in operator.inputs)
    return [(name, _TORCH_NAMES.get(name, name), None if c_type.endswith("*") else 0) for name, c_type in named]


def _invoke_by_name(entry_point: str, values: Mapping[str, Any]) -> Any:
    inputs = _names_and_defaults(find_operator(entry_point))
    return invoke(entry_point, *[values.get(name, values.get(other, default)) for name, other, default in inputs])


def _check_training(call: Any, *tensors: str) -> None:
    for name in "query", "key", "value", *tensors:
        rank = getattr(call, name).ndim
        require(rank in (3, 4), f"{name} should be 3 or 4 dimensional, but is {rank}-dimensional")
    require(0 < call.keep_prob <= 1, f"keep_prob must be in (0, 1], but is {call.keep_prob}")
    modes = _PACKED_SPARSE_MODES if call.input_layout == "TND" else _SPARSE_MODES
    require(call.sparse_mode in modes, f"sparse_mode must be one of {modes}, but is {call.sparse_mode}")
    require(call.input_layout.upper() in _LAYOUTS, f"input_layout must be one of {_LAYOUTS}, not {call.input_layout!r}")


def _count_scores(call: Any) -> int:
    layout, query, key = call.input_layout.upper(), call.query, call.key
    require(min(query.ndim, key.ndim) >= len(layout), f"{layout} needs a query and a key of {len(layout)} dimensions")
    if layout == "TND":
        both = call.actual_seq_qlen or (), call.actual_seq_kvlen or ()
        require(len(both[0]) == len(both[1]) > 0, "TND needs actual_seq_qlen and actual_seq_kvlen, of the same length")
        lengths = ([b - a for a, b in itertools.pairwise([0, *ends])] for ends in both)
        return int(query.size(1) * sum(rows * columns for rows, columns in zip(*lengths, strict=True)))
    heads = query.size(layout.index("N")) if "N" in layout else call.head_num
    return int(query.size(layout.index("B")) * heads * query.size(layout.index("S")) * key.size(layout.index("S")))


def _drops(call: Any) -> bool:
    return bool(1 - call.keep_prob >= _EPSILON)


def _dropout_mask(call: Any, scores: int) -> Tensor | None:
    """The 950 draws it inside the kernel. The others' is made on the same stream here, and on a second one there."""
    if session.has("regbase") or not _drops(call):
        return None
    drop = float(1 - np.float32(call.keep_prob))
    form, state = ("V2Tensor", (0,)) if isinstance(call.seed, Tensor) else ("V2", ())
    mask: Tensor = invoke(
        f"aclnnDropoutGenMask{form}", [scores], drop, call.seed, call.offset, *state, call.query.dtype
    )
    return mask


@custom("""_npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, *, bool? parallel=True,
    bool? sync=None) -> Tensor""")
def _dropout_mask_from_seed(self: Tensor, size: list[int], p: float, seed: int, offset: int, **_: Any) -> Any:
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}" + ops_error(ErrCode.VALUE))
    return invoke("aclnnDropoutGenMaskV2", [math.prod(size)], p, seed, offset, self.dtype)


def _run_training(call: Any, plain: str, packed: str, drop_mask: Tensor | None) -> Any:
    """`plain` and `packed` are the first versions of the entry points."""
    is_packed, in_order = call.actual_seq_qlen and call.actual_seq_kvlen, call.softmax_layout == "TND"
    if session.has("regbase"):
        entry_point = f"{plain}V4"
    elif call.sink is not None:
        entry_point = f"{packed}V5" if is_packed else f"{plain}V3"
    elif "pse_type" in vars(call):
        entry_point = f"{packed if is_packed else plain}V2"
    else:
        entry_point = packed + "V4" * in_order if is_packed else plain
    values = {
        "input_layout": call.input_layout.upper(),
        "softmax_layout": "same_as_input" if in_order else call.softmax_layout,
        "drop_mask": drop_mask,
        "pse_type": getattr(call, "pse_type", _BIAS_BEFORE_SCALING),
    }
    return _invoke_by_name(f"aclnnFlashAttention{entry_point}", vars(call) | values)


_INPUTS = "int head_num, str input_layout"
_MASKS = "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None"
_SAVED = "Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None, Tensor? attention_in=None"
_WINDOW = "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0"
_ENDS = "int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None"
_TENSOR_ENDS = "SymInt[]? prefix=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None"
_LAST = 'int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout="", Tensor? sink=None'
_FORWARD = f"Tensor query, Tensor key, Tensor value, {_INPUTS}, {_MASKS}, float scale=1., {_WINDOW}"
_BACKWARD = f"""Tensor query, Tensor key, Tensor value, Tensor dy, {_INPUTS}, *, {_MASKS}, {_SAVED},
    float scale_value=1., {_WINDOW}"""


_GIVEN_MASK = "Tensor? dropout_mask=None, int seed=0, int offset=0"
_RESULTS = "(Tensor, Tensor, Tensor, Tensor, int, int, int)"


def _state_for_the_host() -> tuple[int, int]:
    if is_capturing():
        raise RuntimeError(
            "Cannot call NPUGeneratorImpl::philox_engine_inputs during NPU graph capture. "
            "Only npu_fusion_attention_v3 can be captured with dropout"
        )
    return next_state()


def _forward(call: Any, draw: Callable[[], tuple[int, int]]) -> tuple[Any, ...]:
    require(call.head_num > 0, f"head_num must be positive, but is {call.head_num}")
    _check_training(call)
    allowed = ("", "TND") if call.input_layout == "TND" else ("",)
    require(call.softmax_layout in allowed, f"with this input_layout, softmax_layout must be one of {allowed}")
    scores, drop_mask = _count_scores(call), call.dropout_mask
    if drop_mask is None and _drops(call):
        call.seed, call.offset = draw()
        drop_mask = _dropout_mask(call, scores)
    *statistics, result = _run_training(call, "Score", "VarLenScore", drop_mask)
    return result, *statistics, _as_signed(call.seed), call.offset, scores


@by_keywords(f"npu_fusion_attention({_FORWARD}, {_ENDS}, {_LAST}, {_GIVEN_MASK}) -> {_RESULTS}")
def _attend(call: Any) -> tuple[Any, ...]:
    if call.sink is not None and session.has("regbase"):
        session.add_to_verdict("on this SoC, torch_npu does not pass the sink of npu_fusion_attention to its kernel")
        call.sink = None
    return _forward(call, _state_for_the_host)


def _as_signed(seed: int) -> int:
    return seed - (1 << 64) if seed >= 1 << 63 else seed


@by_keywords(f"""npu_fusion_attention_grad({_BACKWARD}, int seed=0, int offset=0, int numels=0, {_ENDS}, {_LAST})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor)""")
def _differentiate(call: Any) -> tuple[Any, ...]:
    """As on a card, nothing is written to the gradient of `pse`."""
    _check_training(call, "dy")
    results = _run_training(call, "ScoreGrad", "UnpaddingScoreGrad", _dropout_mask(call, call.numels))
    of_pse = None if call.pse is None else call.pse.new_empty(call.pse.shape)
    return *results[:3], of_pse, call.key.new_empty(0, dtype=torch.float32) if call.sink is None else results[-1]


def _gradients(backward: str, call: Any, grad: Tensor, **state: Any) -> dict[str, Tensor]:
    op = find(backward)
    saved = {"softmax_max": call.result1, "softmax_sum": call.result2, "softmax_in": call.result3}
    known = vars(call) | saved | state | {"dy": grad, "attention_in": call.result0, "scale_value": call.scale}
    results = op(**{x.name: known[x.name] for x in compat.schema(op).arguments})
    return dict(zip(("query", "key", "value", "pse"), results, strict=False), sink=results[-1])


_SAVES = "query key value pse padding_mask atten_mask sink result0 result1 result2 result3"


@gradient("npu::npu_fusion_attention", saves=_SAVES)
def _attend_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    state = {"seed": call.result4, "offset": call.result5, "numels": call.result6}
    return _gradients("npu::npu_fusion_attention_grad", call, grad, **state)


_ROPE = "Tensor? query_rope=None, Tensor? key_rope=None"
_WINDOW_V2 = _WINDOW.replace("tockens", "tokens")
_LAST_V2 = _LAST.replace("str ", "int pse_type=1, int[]? q_start_idx=None, int[]? kv_start_idx=None, str ")


def _without_rope(call: Any) -> Any:
    if call.query_rope is not None or call.key_rope is not None:
        raise NotModelledError("npu_fusion_attention_v2 is not modelled with query_rope or key_rope")
    return call


@by_keywords(f"""npu_fusion_attention_v2(Tensor query, Tensor key, Tensor value, {_INPUTS}, *, {_MASKS}, {_ROPE},
    float scale=1., {_WINDOW_V2}, {_ENDS}, {_LAST_V2}, {_GIVEN_MASK}) -> {_RESULTS}""")
def _attend_v2(call: Any) -> tuple[Any, ...]:
    """On the 950 it takes the caller's seed and offset, and leaves the generator alone."""
    tokens = max([0, *(call.actual_seq_qlen or ()), *(call.actual_seq_kvlen or ())])
    require(tokens <= _MAX_PACKED_TOKENS_V2, f"the sequences end at {tokens}; the limit is {_MAX_PACKED_TOKENS_V2}")
    given = call.seed, call.offset
    return _forward(_without_rope(call), (lambda: given) if session.has("regbase") else _state_for_the_host)


@by_keywords(f"""npu_fusion_attention_grad_v2(Tensor query, Tensor key, Tensor value, Tensor dy, {_INPUTS}, *, {_MASKS},
    {_SAVED}, {_ROPE}, float scale_value=1., {_WINDOW_V2}, int seed=0, int offset=0, int numels=0, {_ENDS}, {_LAST_V2})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)""")
def _differentiate_v2(call: Any) -> tuple[Any, ...]:
    *results, of_sink = _differentiate(_without_rope(call))
    return *results, None, None, of_sink


@gradient("npu::npu_fusion_attention_v2", saves=_SAVES)
def _attend_v2_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    state = {"seed": call.result4, "offset": call.result5, "numels": call.result6}
    return _gradients("npu::npu_fusion_attention_grad_v2", call, grad, **state)


def _with_lists(call: Any) -> Any:
    """The V3 operators take the ends of the sequences as CPU tensors."""
    if session.has("regbase"):
        raise RuntimeError("npu_fusion_attention_v3 is not supported on this SoC" + ops_error(ErrCode.NOT_SUPPORT))
    for name in "actual_seq_qlen", "actual_seq_kvlen":
        if (ends := getattr(call, name)) is not None:
            require(ends.is_cpu and ends.ndim == 1, f"{name} must be a 1-dimensional tensor on the CPU")
            setattr(call, name, ends.long().tolist())
    return call


@by_keywords(f"""npu_fusion_attention_v3({_FORWARD}, {_TENSOR_ENDS}, {_LAST})
    -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)""")
def _attend_v3(call: Any) -> tuple[Any, ...]:
    call.dropout_mask, call.seed, call.offset = None, 0, 0
    *results, seed, offset, _ = _forward(_with_lists(call), next_state)
    device = call.query.device if is_capturing() else "cpu"  # each replay has its own, for the gradient to read
    return *results, *(torch.full((1,), number, dtype=torch.int64, device=device) for number in (seed, offset))


@by_keywords(f"""npu_fusion_attention_grad_v3({_BACKWARD}, Tensor? seed=None, Tensor? offset=None, {_TENSOR_ENDS},
    {_LAST}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)""")
def _differentiate_v3(call: Any) -> Any:
    _check_training(_with_lists(call), "dy")
    call.numels = 0
    if _drops(call):
        require(call.seed is not None and call.offset is not None, "dropout needs the forward call's seed and offset")
        call.numels = _count_scores(call)
        if not is_capturing():
            call.seed, call.offset = int(call.seed), int(call.offset)
    return _differentiate(call)


@gradient("npu::npu_fusion_attention_v3", saves=f"{_SAVES} result4 result5 actual_seq_qlen actual_seq_kvlen")
def _attend_v3_backward(call: Any, grad: Tensor) -> dict[str, Tensor]:
    return _gradients("npu::npu_fusion_attention_grad_v3", call, grad, seed=call.result4, offset=call.result5)
