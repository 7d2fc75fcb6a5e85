"""Sorting tokens by a routing map of tokens by experts, putting them back, and the gradients of both.

Without padding, the index gives each choice of each token its sorted row. With padding, each expert has the same
number of rows, and the index gives each row its token. Each entry point is one kernel here; the vendor adds small ones.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, launch_whole, moving_rows, total_bytes, whole_kernel, written_if
from ascend_ops.fused.common import FROM_A2, check_alike, has_shape, like
from ascend_ops.nn.common import CORE_FLOATS, present
from ascend_sim.authoring import (
    BOOL,
    EXACT,
    F32,
    I8,
    I32,
    Array,
    Chip,
    DType,
    Op,
    Operand,
    Out,
    TensorSpec,
    widen,
    within_ulp,
)

_FOLDER = "ops-transformer/moe"
_SORT_LIMIT, _MOST_CHOICES = 2**24 - 1, 512
_SUMMED = within_ulp(4, "a chosen tolerance: we sum in float32, in the order of the rows", of_magnitudes=True)


def _tokens_of_rows(chip: Chip, index: Array, tokens: int, padded: bool) -> Array:
    chip.check_indices("sortedIndices", index, 0, tokens if padded else index.size)
    return index if padded else np.argsort(index) // (index.size // tokens)


def _cells(chip: Chip, owners: Array, routing: Any, experts: int, padded: bool) -> tuple[Array, Array]:
    """Each row's token and expert."""
    if padded:
        return owners, np.arange(owners.size) // (owners.size // experts)
    each = owners.size // len(routing)
    chip.check_indices("the number of experts of token", np.count_nonzero(routing, 1), each, each + 1)
    of_rows, tokens = np.nonzero(routing.T)
    return tokens, of_rows


def _summed(rows: Array, owners: Array, shape: tuple[int, ...]) -> Array:
    total = np.zeros(shape, F32)
    np.add.at(total, owners, rows)
    return total


def _permute(
    chip: Chip, out: Array, shares: Any, index: Array, x: Array, routing: Array, probs: Any, padded: bool
) -> None:
    if padded:
        index[...] = np.argsort(routing.T == 0, kind="stable")[:, : index.size // routing.shape[1]].ravel()
    tokens, experts = _cells(chip, index, routing, routing.shape[1], padded)
    if not padded:
        index[...] = np.argsort(tokens, kind="stable")
    out[...] = x[tokens]
    if shares is not None:
        shares[...] = probs[tokens, experts]


def _permute_gradient(chip: Chip, out: Array, of_probs: Any, *inputs: Any, padded: bool) -> None:
    grad, of_shares, index, routing = inputs
    owners = _tokens_of_rows(chip, index, len(out), padded)
    chip.store(out, _summed(widen(grad), owners, out.shape))
    if of_probs is not None:
        of_probs[...] = 0
        of_probs[_cells(chip, owners, routing, of_probs.shape[1], padded)] = of_shares


def _unpermute(chip: Chip, out: Array, order: Any, in_order: Any, shares: Any, *inputs: Any, padded: bool) -> None:
    rows, index, routing, probs = inputs
    owners, rows = _tokens_of_rows(chip, index, len(out), padded), widen(rows)
    if padded:
        order[...], in_order[...] = np.argsort(index, kind="stable"), np.sort(index)
    if probs is not None:
        shares[...] = probs[_cells(chip, owners, routing, probs.shape[1], padded)]
        rows = rows * widen(shares)[:, None]
    chip.store(out, _summed(rows, owners, out.shape))


def _unpermute_gradient(chip: Chip, out: Array, of_probs: Any, grad: Array, *inputs: Any, padded: bool) -> None:
    order, in_order, routing, rows, probs = inputs
    owners = _tokens_of_rows(chip, in_order[np.argsort(order)] if padded else order, len(grad), padded)
    spread = widen(grad[owners])
    if probs is not None:
        cells, dots = _cells(chip, owners, routing, probs.shape[1], padded), np.zeros(probs.shape, F32)
        dots[cells] = (spread * widen(rows)).sum(1)
        chip.store(of_probs, dots)
        spread = spread * widen(probs[cells])[:, None]
    chip.store(out, spread)


def _kernel(type: str, compute: Any, outputs: int, sorted_at: int, **fields: Any) -> Any:
    return whole_kernel(
        type,
        compute,
        lambda *tensors: moving_rows(tensors[sorted_at], total_bytes(*tensors[:outputs])),
        engine=FROM_A2,
        **{"fidelity": _SUMMED} | fields,
    )


_PERMUTE = _kernel("MoeTokenPermuteWithRoutingMap", _permute, 3, 0, fidelity=EXACT, copies=[0])
_PERMUTE_GRAD = _kernel("MoeTokenPermuteWithRoutingMapGrad", _permute_gradient, 2, 2)
_UNPERMUTE = _kernel("MoeTokenUnpermuteWithRoutingMap", _unpermute, 4, 4)
_UNPERMUTE_GRAD = _kernel("MoeTokenUnpermuteWithRoutingMapGrad", _unpermute_gradient, 2, 0)


def _fit(
    op: Op, rows: Operand, tokens: Operand, padded: bool, vectors: Sequence[Any], routing: Any, *maps: Any
) -> bool:
    """Whether the sorted rows, the tokens, the vectors for the rows and the tensors like the map are as documented."""
    check_alike(op, rows, tokens)
    op.check_rank(rows, tokens, *present(routing, *maps), least=2, most=2)
    if routing is not None:
        op.check_dtype(routing, {I8, BOOL})
    for x in present(*maps):
        op.check_dtype(x, CORE_FLOATS)
    if rows.is_empty or tokens.is_empty:
        return False
    count, experts = rows.shape[0], next((x.shape[1] for x in present(routing, *maps)), 1)
    runs = experts if padded else tokens.shape[0]
    lacks_map = routing is None and not padded and any(x is not None for x in maps)
    if not runs or count % runs or lacks_map or count // runs > (tokens.shape[0] if padded else _MOST_CHOICES):
        op.not_modelled(f"{count} rows that do not divide evenly, over {_MOST_CHOICES} choices, or probs with no map")
        return False
    shapes: list[Any] = [
        ((count, tokens.shape[1]), rows),
        ((count,), *vectors),
        ((tokens.shape[0], experts), routing, *maps),
    ]
    return all(has_shape(op, *row) for row in shapes)


def _permuted(_: object, x: TensorSpec, routing: TensorSpec, probs: Any, count: int, padded: bool) -> tuple[Any, ...]:
    step = max(sum(routing.shape[padded : padded + 1]), 1)
    rows = max(count, 0) // step * step
    shares = None if probs is None else TensorSpec((rows,), probs.dtype)
    return TensorSpec((rows, *x.shape[1:]), x.dtype), shares, TensorSpec((rows,), I32)


def _sample(dtype: DType) -> tuple[TensorSpec, Array]:
    return TensorSpec((2, 8), dtype), np.arange(2, dtype=I32)


@operator(
    "aclnnMoeTokenPermuteWithRoutingMap",
    f"{_FOLDER}/moe_token_permute_with_routing_map",
    outputs=_permuted,
    sample=lambda dtype: (_sample(dtype)[0], np.eye(2, dtype=BOOL), None, 2, False),
)
def _permute_with_map(
    op: Op,
    tokens: Operand,
    routing_map: Operand,
    probs_optional: Operand | None,
    num_out_tokens: int,
    drop_and_pad: bool,
    permute_tokens_out: Out,
    permute_probs_out_optional: Out | None,
    sorted_indices_out: Out,
) -> None:
    """Sorts tokens by expert. With dropAndPad, tokens that did not choose an expert fill the rest of its rows."""
    out, shares, index, probs = permute_tokens_out, permute_probs_out_optional, sorted_indices_out, probs_optional
    if probs is not None and shares is None:
        op.refuse_null("permuteProbsOutOptional")
    check_each(op, I32, index)
    if probs is not None:
        check_each(op, probs.dtype, shares)
    op.check_rank(routing_map, least=2, most=2)
    op.require(0 <= num_out_tokens <= routing_map.size, f"numOutTokens must be from 0 to {routing_map.size}")
    op.require(max(routing_map.shape) < _SORT_LIMIT, f"tokens and experts must each be fewer than {_SORT_LIMIT}")
    op.check_shape(out, _permuted(None, tokens, routing_map, probs, num_out_tokens, drop_and_pad)[0].shape)
    if _fit(op, out, tokens, drop_and_pad, [shares, index], routing_map, probs):
        outs, settings = (out, written_if(probs is not None, shares), index), (num_out_tokens, drop_and_pad)
        launch_whole(op, _PERMUTE, [tokens, routing_map, probs], settings, outs, padded=drop_and_pad)


@operator(
    "aclnnMoeTokenPermuteWithRoutingMapGrad",
    f"{_FOLDER}/moe_token_permute_with_routing_map_grad",
    outputs=lambda infer, grad, of_shares, index, routing, experts, tokens, _: (
        TensorSpec((max(tokens, 0), *grad.shape[1:]), grad.dtype),
        None if of_shares is None else TensorSpec((max(tokens, 0), max(experts, 0)), of_shares.dtype),
    ),
    sample=lambda dtype: (_sample(dtype)[0], None, _sample(dtype)[1], None, 2, 2, False),
)
def _permute_with_map_backward(
    op: Op,
    permuted_token_output_grad: Operand,
    permuted_probs_output_grad_optional: Operand | None,
    sorted_indices: Operand,
    routing_map_optional: Operand | None,
    num_experts: int,
    tokens_num: int,
    drop_and_pad: bool,
    tokens_grad_out: Out,
    probs_grad_out_optional: Out | None,
) -> None:
    """The gradients of aclnnMoeTokenPermuteWithRoutingMap. It follows the doc."""
    inputs = permuted_token_output_grad, permuted_probs_output_grad_optional, sorted_indices, routing_map_optional
    of_probs = None if inputs[1] is None else probs_grad_out_optional
    check_each(op, I32, sorted_indices)
    if inputs[1] is not None:
        check_each(op, inputs[1].dtype, of_probs)
    if _fit(op, inputs[0], tokens_grad_out, drop_and_pad, inputs[1:3], routing_map_optional, of_probs):
        outs, settings = (tokens_grad_out, written_if(True, of_probs)), (num_experts, tokens_num, drop_and_pad)
        launch_whole(op, _PERMUTE_GRAD, inputs, settings, outs, padded=drop_and_pad)


def _unpermuted(
    _: object, rows: TensorSpec, index: TensorSpec, routing: Any, probs: Any, *rest: Any
) -> tuple[Any, ...]:
    tokens = tuple(rest[1] or (rows if probs is None else probs).shape)[:1]
    shares = None if probs is None else TensorSpec(index.shape, probs.dtype)
    return TensorSpec((*tokens, *rows.shape[1:]), rows.dtype), like(index), like(index), shares


@operator(
    "aclnnMoeTokenUnpermuteWithRoutingMap",
    f"{_FOLDER}/moe_token_unpermute_with_routing_map",
    outputs=_unpermuted,
    sample=lambda dtype: (*_sample(dtype), None, None, False, [2, 8]),
)
def _unpermute_with_map(
    op: Op,
    permuted_tokens: Operand,
    sorted_indices: Operand,
    routing_map_optional: Operand | None,
    probs_optional: Operand | None,
    padded_mode: bool,
    restore_shape_optional: Sequence[int] | None,
    unpermuted_tokens: Out,
    out_index: Out,
    permute_token_id: Out,
    permute_probs: Out | None,
) -> None:
    """Sums each token's rows, times their probs. Only paddedMode writes the two indices, which its gradient needs."""
    probs, indices = probs_optional, (out_index, permute_token_id)
    if probs is None and restore_shape_optional is None:
        op.refuse_null("restoreShapeOptional")
    if probs is not None:
        if permute_probs is None:
            op.refuse_null("permuteProbs")
        check_each(op, probs.dtype, permute_probs)
    check_each(op, I32, sorted_indices, *indices)
    vectors = sorted_indices, *indices, None if probs is None else permute_probs
    if _fit(op, permuted_tokens, unpermuted_tokens, padded_mode, vectors, routing_map_optional, probs):
        outs = (
            unpermuted_tokens,
            *(written_if(padded_mode, x) for x in indices),
            written_if(probs is not None, permute_probs),
        )
        inputs = permuted_tokens, sorted_indices, routing_map_optional, probs
        launch_whole(op, _UNPERMUTE, inputs, (padded_mode, restore_shape_optional), outs, padded=padded_mode)


@operator(
    "aclnnMoeTokenUnpermuteWithRoutingMapGrad",
    f"{_FOLDER}/moe_token_unpermute_with_routing_map_grad/op_host/moe_token_unpermute_with_routing_map_grad_def.cpp",
    outputs=lambda infer, grad, order, in_order, routing, rows, probs, *_: (
        TensorSpec((order.size, *grad.shape[1:]), grad.dtype),
        None if probs is None else TensorSpec(probs.shape, grad.dtype),
    ),
    sample=lambda dtype: (*_sample(dtype), _sample(dtype)[1], None, None, None, False, [2, 8]),
)
def _unpermute_with_map_backward(
    op: Op,
    unpermuted_tokens_grad: Operand,
    out_index: Operand,
    permute_token_id: Operand,
    routing_map_optional: Operand | None,
    permuted_tokens_optional: Operand | None,
    probs_optional: Operand | None,
    drop_and_pad: bool,
    restore_shape_optional: Sequence[int] | None,
    permuted_tokens_grad_out: Out,
    probs_grad_out_optional: Out | None,
) -> None:
    """The gradients of aclnnMoeTokenUnpermuteWithRoutingMap. It follows the doc."""
    grad, out, rows, probs = unpermuted_tokens_grad, permuted_tokens_grad_out, permuted_tokens_optional, probs_optional
    indices, of_probs = (out_index, permute_token_id), None if probs is None else probs_grad_out_optional
    if probs is not None and (rows is None or of_probs is None):
        op.refuse_null("with probs, permutedTokensOptional or probsGradOutOptional")
    check_each(op, I32, *indices)
    check_each(op, grad.dtype, rows)
    if _fit(op, out, grad, drop_and_pad, indices, routing_map_optional, probs, of_probs) and has_shape(
        op, out.shape, rows
    ):
        inputs, settings = (grad, *indices, routing_map_optional, rows, probs), (drop_and_pad, restore_shape_optional)
        launch_whole(op, _UNPERMUTE_GRAD, inputs, settings, [out, written_if(True, of_probs)], padded=drop_and_pad)
