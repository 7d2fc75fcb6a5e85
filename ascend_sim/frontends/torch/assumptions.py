"""Plausible values for a timing-only device, where zeros would make a script skip work.

They arise where integers come from floats that have no values: a choice of experts, or a mask. Integer arithmetic then
carries them on, and the verdict lists an assumption once the script has used it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ascend_sim.frontends.torch import compat, shadows
from ascend_sim.frontends.torch.blame import warn
from ascend_sim.frontends.torch.compat import Overload, tree_leaves
from ascend_sim.frontends.torch.session import session

BALANCED = "routing is assumed to be balanced"
HALF_TRUE = "half of each mask is assumed to be true"
#: A choice among more than these is one of tokens. Spread evenly, it would hit the token that ends a text.
_MOST_EXPERTS = 1024

#: Takes a call's arguments by name, and its results.
_Rule: TypeAlias = Callable[[dict[str, Any], list[Tensor]], None]
_rules: dict[str, _Rule] = {}


def report(assumption: str) -> None:
    session.note("values that decide the work", f"{assumption} in timing-only mode")
    warn(f"this device is timing-only, so {assumption}")


def half_true(shape: Sequence[int]) -> Tensor:
    flat = torch.zeros(math.prod(shape), dtype=torch.bool, device="cpu")
    flat[::2] = True
    return flat.view(tuple(shape))


def rule_for(op: Overload) -> Callable[[Any, Any, Any], None] | None:
    """It is called with the arguments and the result, once the result's shadows are up to date."""
    schema = compat.schema(op)
    if (rule := _rules.get(schema.name)) is None:
        return None
    defaults = {parameter.name: parameter.default_value for parameter in schema.arguments}
    return lambda args, kwargs, result: rule(
        defaults | dict(zip(defaults, args, strict=False)) | kwargs, tree_leaves(result)
    )


def _rule(*names: str) -> Callable[[_Rule], _Rule]:
    def add(rule: _Rule) -> _Rule:
        _rules.update(dict.fromkeys(names, rule))
        return rule

    return add


def _is_unknown(scores: Tensor) -> bool:
    return scores.is_floating_point() and not shadows.has_shadow(scores)


def _choose(indices: Tensor, choices: int, dim: int, *, step: int) -> None:
    """Each row of `indices` counts up along `dim`, and starts `step` after the row before it."""
    if not (indices.numel() and choices and shadows.can_assume(indices)):
        return
    shape = list(indices.shape) or [1]
    picked = shape.pop(dim)
    starts = torch.arange(math.prod(shape), device="cpu").view(*shape, 1) * step
    values = ((starts + torch.arange(picked, device="cpu")) % choices).movedim(-1, dim)
    shadows.write(indices, values.reshape(indices.shape), guessed=True, assumption=BALANCED)


@_rule("aten::topk", "aten::sort")
def _best_few(given: dict[str, Any], results: list[Tensor]) -> None:
    scores, dim = given["self"], given["dim"]
    if _is_unknown(scores) and scores.ndim and scores.size(dim) <= _MOST_EXPERTS:
        _choose(results[1], scores.size(dim), dim, step=given.get("k", 1))


@_rule("aten::argmax", "aten::max")
def _best(given: dict[str, Any], results: list[Tensor]) -> None:
    """With fewer rows than choices, it may as well pick the next token of a small vocabulary."""
    scores, dim, indices = given["self"], given.get("dim"), results[-1]
    if _is_unknown(scores) and scores.ndim and dim is not None:
        choices = scores.size(dim)
        if 0 < choices <= min(_MOST_EXPERTS, indices.numel()) and shadows.can_assume(indices):
            values = torch.arange(indices.numel(), device="cpu").view(indices.shape) % choices
            shadows.write(indices, values, guessed=True, assumption=BALANCED)


@_rule("npu::npu_moe_gating_top_k", "npu::npu_moe_gating_top_k_softmax", "npu::npu_moe_gating_top_k_softmax_v2")
def _gating(given: dict[str, Any], results: list[Tensor]) -> None:
    _choose(results[1], given["x"].size(-1), -1, step=given["k"])


def _count(counts: Tensor, choices: Tensor, first: int, *, summed: bool) -> None:
    """The tokens of each expert from `first` on. With two columns, each expert's number stands before its count."""
    if not (counts.numel() and shadows.has_shadow(choices)):
        return
    experts = torch.arange(first, first + len(counts), device="cpu")
    chosen = shadows.read(choices).flatten().long().clamp(-1, first + len(counts)) + 1
    found = torch.bincount(chosen, minlength=first + len(counts) + 2)[experts + 1]
    if counts.ndim == 2:
        used = torch.stack([experts, found], 1)[found > 0]
        found = torch.cat([used, used.new_zeros(len(counts) - len(used), 2)])
    values = found.cumsum(0) if summed else found
    shadows.write(counts, values, guessed=shadows.is_guessed(choices), assumption=shadows.assumption_of(choices))


@_rule("npu::npu_moe_compute_expert_tokens")
def _expert_tokens(given: dict[str, Any], results: list[Tensor]) -> None:
    _count(results[0], given["sorted_expert_for_source_row"], 0, summed=True)


@_rule("npu::npu_moe_init_routing_v2")
def _routing_counts(given: dict[str, Any], results: list[Tensor]) -> None:
    counts, first = results[2], max(0, next(iter(given["active_expert_range"] or ()), 0))
    is_summed = given["expert_tokens_num_type"] == 0 or not session.has("a2_kernels")
    _count(counts, given["expert_idx"], first, summed=is_summed)


@_rule("npu::npu_moe_init_routing_quant")
def _quantized_routing_counts(given: dict[str, Any], results: list[Tensor]) -> None:
    for counts, is_summed in (results[2], given["expert_tokens_num_mode"] == 1), (results[3], False):
        if isinstance(counts, Tensor):
            _count(counts, given["expert_idx"], 0, summed=is_summed)


@_rule("npu::npu_moe_init_routing")
def _sorted_experts(given: dict[str, Any], results: list[Tensor]) -> None:
    if shadows.has_shadow(choices := given["expert_idx"]):
        guessed, assumption = shadows.is_guessed(choices), shadows.assumption_of(choices)
        shadows.write(results[2], shadows.read(choices).flatten().sort().values, guessed=guessed, assumption=assumption)


@_rule("aten::gt", "aten::ge", "aten::lt", "aten::le")
def _comparison(given: dict[str, Any], results: list[Tensor]) -> None:
    mask, operands = results[0], (x for x in (given["self"], given["other"]) if isinstance(x, Tensor) and not x.is_cpu)
    if mask.dtype == torch.bool and mask.numel() > 1 and shadows.has_shadow(mask) and any(map(_is_unknown, operands)):
        shadows.write(mask, half_true(mask.shape), guessed=True, assumption=HALF_TRUE)


@_rule("aten::any")
def _check_for_trouble(given: dict[str, Any], results: list[Tensor]) -> None:
    """Scripts raise errors `if (x < 0).any()`, so that still reads as zero."""
    if results[0].numel() == 1 and shadows.assumption_of(given["self"]) == HALF_TRUE:
        shadows.write(results[0], torch.zeros((), device="cpu"), guessed=True)
