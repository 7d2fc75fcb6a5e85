"""Manifold-constrained hyper-connections (mHC), which mix a token's streams. They follow op-plugin's docs."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each
from ascend_ops.fused.common import has_shape, like
from ascend_ops.quantization.launching import HALVES, Formula, launch
from ascend_sim.authoring import F32, Array, DType, Float32, NotModelledError, Op, Operand, Out, TensorSpec, within_ulp

_FOLDER = "ops-transformer/mhc"
_FIDELITY = within_ulp(8, "a chosen tolerance: we follow no order of the float32 sums", of_magnitudes=True)
_STREAMS, _MOST_ROUNDS = (4, 6, 8), 100


def _mixed(x: Array, mixing: Array | None, layer: Array, shares: Array) -> list[Array]:
    return [(x if mixing is None else mixing.mT @ x) + shares[..., None] * layer[..., None, :]]


def _mixed_gradients(grad: Array, x: Array, mixing: Array | None, layer: Array, shares: Array) -> list[Array]:
    of_x = grad if mixing is None else mixing @ grad
    return [of_x, x @ grad.mT, shares[..., None, :] @ grad, grad @ layer[..., None]]


def _balanced(x: Array, *, epsilon: np.float32, rounds: int) -> list[Array]:
    x = np.exp(x - x.max(-1, keepdims=True))
    x = x / x.sum(-1, keepdims=True) + epsilon
    for axis in [-2, *(-1, -2) * (rounds - 1)]:
        x = x / (x.sum(axis, keepdims=True) + epsilon)
    return [x]


def _require_modelled(op: Op) -> None:
    """Later releases add SoCs, so we do not say that the others lack it."""
    if not op.has("regbase"):
        raise NotModelledError(f"{op.name} is modelled only for the Ascend 950, the one SoC in op-plugin's doc")


def _mixing(x: TensorSpec) -> TensorSpec:
    return TensorSpec(x.shape[:-1] + x.shape[-2:-1], F32)


def _fits(op: Op, streams: list[Operand], mixings: list[Any], layers: list[Operand], shares: list[Operand]) -> bool:
    _require_modelled(op)
    x = streams[0]
    op.check_dtype(x, {*HALVES})
    op.check_same_dtype(*streams, *layers)
    check_each(op, F32, *mixings, *shares)
    op.check_rank(x, least=3, most=4)
    shapes = x.shape, _mixing(x).shape, x.shape[:-2] + x.shape[-1:], x.shape[:-1]
    pairs = zip(shapes, (streams, mixings, layers, shares), strict=True)
    return all(has_shape(op, shape, *tensors) for shape, tensors in pairs) and not x.is_empty


def _sample(dtype: DType) -> tuple[TensorSpec, ...]:
    return (
        TensorSpec((2, 4, 16), dtype),
        TensorSpec((2, 4, 4), F32),
        TensorSpec((2, 16), dtype),
        TensorSpec((2, 4), F32),
    )


@operator("aclnnMhcPost", f"{_FOLDER}/mhc_post", outputs=lambda infer, x, *_: like(x), sample=_sample)
def _mhc_post(op: Op, x: Operand, h_res: Operand | None, h_out: Operand, h_post: Operand, out: Out) -> None:
    """hRes.T @ x, plus the layer's output times each stream's share. It follows the doc."""
    if _fits(op, [x, out], [h_res], [h_out], [h_post]):
        launch(op, Formula("MhcPost", _mixed, fidelity=_FIDELITY), [x, h_res, h_out, h_post], [], [out])


@operator(
    "aclnnMhcPostBackward",
    f"{_FOLDER}/mhc_post_backward",
    outputs=lambda infer, grad, x, _, layer, shares: (like(x), _mixing(x), like(layer), like(shares)),
    sample=lambda dtype: (_sample(dtype)[0], *_sample(dtype)),
)
def _mhc_post_backward(
    op: Op,
    grad_output: Operand,
    x: Operand,
    h_res: Operand | None,
    h_out: Operand,
    h_post: Operand,
    grad_x: Out,
    grad_h_res: Out,
    grad_h_out: Out,
    grad_h_post: Out,
) -> None:
    """The gradients of aclnnMhcPost. With no hRes, its gradient stays unwritten. It follows the doc."""
    if _fits(op, [x, grad_output, grad_x], [h_res, grad_h_res], [h_out, grad_h_out], [h_post, grad_h_post]):
        inputs, outs = [grad_output, x, h_res, h_out, h_post], [grad_x, grad_h_res, grad_h_out, grad_h_post]
        formula = Formula("MhcPostBackward", _mixed_gradients, fidelity=_FIDELITY)
        launch(op, formula, inputs, [], outs, unused=[] if h_res else [grad_h_res])


@operator(
    "aclnnMhcSinkhorn",
    f"{_FOLDER}/mhc_sinkhorn",
    outputs=lambda infer, x, *_: (like(x), None, None),
    sample=lambda dtype: (TensorSpec((2, 4, 4), dtype), 1e-6, 20),
)
def _mhc_sinkhorn(
    op: Op, x: Operand, eps: Float32, num_iters: int, output: Out, norm_out: Out | None, sum_out: Out | None
) -> None:
    """A softmax, whose columns and rows are then scaled in turn to sum to 1. It follows the doc.

    The intermediate results are not modelled: their layout depends on the tiling.
    """
    _require_modelled(op)
    check_each(op, F32, x, output)
    op.check_rank(x, least=3, most=4)
    op.check_same_shape(x, output)
    op.require(x.size and x.shape[-1] == x.shape[-2] in _STREAMS, f"x needs square matrices with a side in {_STREAMS}")
    op.require(1 <= num_iters <= _MOST_ROUNDS, f"numIters is {num_iters}; it must be 1 to {_MOST_ROUNDS}")
    if norm_out or sum_out:
        op.not_modelled("the intermediate results")
    formula = Formula("MhcSinkhorn", _balanced, fidelity=_FIDELITY).given(epsilon=np.float32(eps), rounds=num_iters)
    launch(op, formula, [x], [eps, num_iters], [output, None, None])
