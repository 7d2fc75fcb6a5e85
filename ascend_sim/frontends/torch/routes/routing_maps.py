"""Sorting tokens by a routing map, and putting them back, with their gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ascend_sim.frontends.torch.routes.experts import require, require_matrices
from ascend_sim.frontends.torch.routes.gradients import gradient
from ascend_sim.frontends.torch.routes.table import custom
from ascend_sim.frontends.torch.tensors import call, empty

_UNPERMUTE = """npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices,
    int[] restore_shape, *, Tensor? probs=None, Tensor? routing_map=None, bool drop_and_pad=False)"""


@custom("""npu_moe_token_permute_with_routing_map(Tensor tokens, Tensor routing_map, *, Tensor? probs=None,
    int? num_out_tokens=None, bool drop_and_pad=False) -> (Tensor, Tensor, Tensor)""")
def _permute(
    tokens: Tensor,
    routing: Tensor,
    *,
    probs: Tensor | None = None,
    num_out_tokens: int | None = None,
    drop_and_pad: bool = False,
) -> Any:
    require_matrices(tokens=tokens, routing_map=routing)
    count, step = tokens.size(0) if num_out_tokens is None else num_out_tokens, routing.size(int(drop_and_pad))
    require(count >= 0 and step > 0, "num_out_tokens must not be negative, nor routing_map empty")
    rows = count // step * step
    shares = None if probs is None else empty((rows,), probs.dtype)
    outputs = empty((rows, tokens.size(1)), tokens.dtype), shares, empty((rows,), torch.int32)
    call("aclnnMoeTokenPermuteWithRoutingMap", tokens, routing, probs, count, drop_and_pad, *outputs)
    return outputs


@custom("""npu_moe_token_permute_with_routing_map_grad(Tensor permuted_token_out_grad, Tensor? probs_grad,
    Tensor sorted_indices, Tensor routing_map, SymInt experts_num, SymInt tokens_num, bool drop_and_pad)
    -> (Tensor, Tensor)""")
def _permute_backward(
    grad: Tensor, of_shares: Tensor | None, index: Tensor, routing: Tensor, experts: int, tokens: int, padded: bool
) -> Any:
    of_probs = None if of_shares is None else empty((tokens, experts), of_shares.dtype)
    outputs = empty((tokens, grad.size(1)), grad.dtype), of_probs
    call("aclnnMoeTokenPermuteWithRoutingMapGrad", grad, of_shares, index, routing, experts, tokens, padded, *outputs)
    return outputs


@gradient("npu::npu_moe_token_permute_with_routing_map", saves="routing_map result0 result2", differentiable=(0, 1))
def _permute_gradient(call: Any, grad: Tensor | None, of_shares: Tensor | None) -> dict[str, Tensor]:
    grad, (tokens, experts) = torch.zeros_like(call.result0) if grad is None else grad, call.routing_map.shape
    grads = _permute_backward(grad, of_shares, call.result2, call.routing_map, experts, tokens, call.drop_and_pad)
    return dict(zip(("tokens", "probs"), grads, strict=True))


@custom(f"_{_UNPERMUTE} -> (Tensor, Tensor, Tensor, Tensor)")
def _unpermute_with_indices(rows: Tensor, index: Tensor, shape: Sequence[int], **given: Any) -> Any:
    require(len(shape) == 2 and min(shape) >= 0, f"restore_shape must be two sizes, not {list(shape)}")
    probs, indices = given.get("probs"), (empty(index.shape, index.dtype) for _ in range(2))
    outputs = empty(shape, rows.dtype), *indices, None if probs is None else empty(index.shape, probs.dtype)
    settings = given.get("drop_and_pad", False), shape
    call("aclnnMoeTokenUnpermuteWithRoutingMap", rows, index, given.get("routing_map"), probs, *settings, *outputs)
    return outputs


@custom(f"{_UNPERMUTE} -> Tensor")
def _unpermute(*arguments: Any, **given: Any) -> Any:
    return _unpermute_with_indices(*arguments, **given)[0]


@custom("""npu_moe_token_unpermute_with_routing_map_grad(Tensor unpermuted_tokens_grad, Tensor out_index,
    Tensor permuted_token_id, Tensor? routing_map, Tensor? permuted_tokens, Tensor? probs, bool drop_and_pad,
    int[] restore_shape) -> (Tensor, Tensor)""")
def _unpermute_backward(grad: Tensor, order: Tensor, *rest: Any) -> Any:
    probs = rest[3]
    outputs = (
        empty((order.size(0), grad.size(1)), grad.dtype),
        None if probs is None else empty(probs.shape, grad.dtype),
    )
    call("aclnnMoeTokenUnpermuteWithRoutingMapGrad", grad, order, *rest, *outputs)
    return outputs


def _unpermute_gradient(call: Any, grad: Tensor) -> dict[str, Tensor]:
    """The public form returns no indices, so they are sorted again."""
    order = in_order = call.sorted_indices
    if call.drop_and_pad:
        in_order, order = (x.int() for x in order.float().sort(stable=True))
    others = call.routing_map, call.permuted_tokens, call.probs, call.drop_and_pad, call.restore_shape
    return dict(zip(("permuted_tokens", "probs"), _unpermute_backward(grad, order, in_order, *others), strict=True))


for _prefix in "", "_":
    _saved = "permuted_tokens sorted_indices probs routing_map"
    gradient(f"npu::{_prefix}npu_moe_token_unpermute_with_routing_map", saves=_saved)(_unpermute_gradient)
