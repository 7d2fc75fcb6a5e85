"""Sorting tokens by their experts, and putting the experts' results back, for mixtures of experts.

sortedIndices gives each choice of each token its row among the sorted tokens. Rows past the end are dropped.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.fused.common import (
    FROM_310P,
    FROM_A2,
    check_alike,
    has_shape,
    launch,
    like,
    tiling_requires,
    tiling_requires_shape,
)
from ascend_ops.nn.common import CORE_FLOATS, present, rows
from ascend_sim.authoring import (
    BF16,
    EXACT,
    F16,
    F32,
    I8,
    I32,
    I64,
    Array,
    Chip,
    DType,
    Inference,
    Kernel,
    Op,
    Operand,
    Out,
    PublicCall,
    TensorSpec,
    Work,
    dtype_table,
    on_cores,
    widen,
    within_ulp,
)

_FOLDER = "ops-transformer/moe"
_MOST_CHOICES, _SORT_LIMIT = 512, 2**24 - 1
_PERMUTED_DTYPES = F32, F16, BF16, I8
_SUMMED = within_ulp(4, "a chosen tolerance, in ulp of the largest term: the order of the sums is not followed")
#: The 950 does the same work with the kernels of its general routing operators.
_ON_REGBASE = {
    "MoeTokenPermute": "MoeInitRoutingV2",
    "MoeTokenPermuteGrad": "MoeInitRoutingV2Grad",
    "MoeTokenUnpermute": "MoeFinalizeRoutingV2",
    "MoeTokenUnpermuteGrad": "MoeFinalizeRoutingV2Grad",
}


def _permute(_: Chip, out: Array, places: Array, tokens: Array, experts: Array) -> None:
    order = np.argsort(experts, axis=None, kind="stable")
    places[order] = np.arange(order.size)
    np.take(tokens, order[: len(out)] // (experts.size // len(tokens)), 0, out=out)


def _by_choice(chip: Chip, places: Array, tokens: int, kept: int) -> Any:
    """For each choice: its number, the tokens for which it was kept, and their sorted rows."""
    chip.check_indices("sortedIndices", places, 0, np.iinfo(I32).max)  # the kernel compares only with the end
    for choice, column in enumerate(places.reshape(tokens, -1).T):
        (found,) = np.nonzero((column >= 0) & (column < kept))
        yield choice, found, column[found]


def _unpermute(chip: Chip, out: Array, permuted: Array, places: Array, probs: Array | None = None) -> None:
    total = np.zeros(out.shape, F32)
    if probs is not None:  # a row with no share is not read, whatever its index
        places = np.where(widen(probs).ravel() == 0, len(permuted), places)
    for choice, found, sources in _by_choice(chip, places, len(out), len(permuted)):
        share = np.float32(1) if probs is None else widen(probs[found, choice, None])
        total[found] += widen(permuted[sources]) * share
    chip.store(out, total)


def _unpermute_gradient(chip: Chip, out: Array, *tensors: Any) -> None:
    *of_probs, permuted, grad, places, probs = tensors
    spread, dots = np.zeros(out.shape, F32), np.zeros((len(grad), places.size // len(grad)), F32)
    for choice, found, sources in _by_choice(chip, places, len(grad), len(out)):
        own = widen(grad[found])
        spread[sources] = own if probs is None else own * widen(probs[found, choice, None])
        if probs is not None:
            dots[found, choice] = (own * widen(permuted[sources])).sum(1)
    chip.store(out, spread)
    for target in of_probs:
        chip.store(target, dots)


def _moving_rows(*tensors: Any) -> Work:
    """The largest tensor is the sorted one. Each of its rows is moved once, to or from the first tensor."""
    given = present(*tensors)
    moved, out = max(given, key=lambda x: x.nbytes), given[0]
    read = max(sum(x.nbytes for x in given[1:]), moved.nbytes)
    return Work(
        "routing",
        read=read,
        written=out.nbytes,
        dtype=out.dtype,
        vector_operations=2 * moved.size * (out.size < moved.size),
        elements=moved.size,
        runs=moved.shape[0],
        run_length=moved.size // moved.shape[0],
    )


def _unpermute_gradient_calls(out: Operand, *tensors: Any) -> list[PublicCall]:
    *of_probs, permuted, grad, places, probs = tensors
    of_probs = of_probs or [TensorSpec((), out.dtype)]
    return [("aclnnMoeTokenUnpermuteGrad", permuted, grad, places, probs, False, None, out, *of_probs)]


_PERMUTE = Kernel(
    "MoeTokenPermute",
    engine=lambda soc, tokens, _: on_cores(dtype_table(a2_kernels=_PERMUTED_DTYPES), otherwise=None)(soc, tokens),
    compute=_permute,
    work=_moving_rows,
    fidelity=EXACT,
    hardware=lambda out, places, *inputs: [("aclnnMoeTokenPermute", *inputs, out.shape[0], False, out, places)],
    copies=[0],
)
_PERMUTE_GRAD = Kernel(
    "MoeTokenPermuteGrad",
    engine=lambda soc, grad, *_: FROM_A2(soc, grad),
    compute=_unpermute,
    work=_moving_rows,
    fidelity=_SUMMED,
    hardware=lambda out, grad, places: [
        ("aclnnMoeTokenPermuteGrad", grad, places, places.size // out.shape[0], False, out)
    ],
)
_UNPERMUTE = Kernel(
    "MoeTokenUnpermute",
    engine=lambda soc, permuted, *_: FROM_310P(soc, permuted),
    compute=_unpermute,
    work=_moving_rows,
    fidelity=_SUMMED,
    hardware=lambda out, *inputs: [("aclnnMoeTokenUnpermute", *inputs, False, None, out)],
)
_UNPERMUTE_GRAD = Kernel(
    "MoeTokenUnpermuteGrad",
    engine=lambda soc, _, grad, *__: FROM_A2(soc, grad),
    compute=_unpermute_gradient,
    work=_moving_rows,
    fidelity=_SUMMED,
    hardware=_unpermute_gradient_calls,
)
_RENAMED = {
    old.type: replace(old, type=_ON_REGBASE[old.type]) for old in (_PERMUTE, _PERMUTE_GRAD, _UNPERMUTE, _UNPERMUTE_GRAD)
}


def _launch(op: Op, kernel: Kernel, inputs: Sequence[Operand | None], *outs: Operand) -> None:
    if not all(out.is_empty for out in outs):
        launch(op, _RENAMED[kernel.type] if op.has("regbase") else kernel, inputs, outs)


def _check_sorted(op: Op, places: Operand, probs: Operand | None, padded: bool, *matrices: Operand | None) -> bool:
    """Whether the call is one that the doc describes."""
    op.require(not (padded and op.has("regbase")), "paddedMode is true; it must be false")
    given = present(*matrices)
    check_alike(op, *given)
    op.check_dtype(places, {I32})
    if probs is not None:
        op.check_dtype(probs, CORE_FLOATS)
    if padded or any(x.ndim != 2 for x in present(*given, probs)):
        op.not_modelled("paddedMode" if padded else "tokens or probs that are not matrices")
        return False
    return has_shape(op, (places.size if probs is None else probs.size,), places)


def _kept(count: int, choices: int) -> int:
    return max(0, min(count if count > 0 else count + choices, choices))


def _permuted(infer: Inference, tokens: TensorSpec, indices: TensorSpec, count: int, _: bool) -> tuple[TensorSpec, ...]:
    return TensorSpec((_kept(count, indices.size), *tokens.shape[1:]), tokens.dtype), TensorSpec((indices.size,), I32)


def _places(dtype: DType) -> TensorSpec:
    return TensorSpec(rows(dtype).shape[:1], I32)


@operator(
    "aclnnMoeTokenPermute",
    f"{_FOLDER}/moe_token_permute",
    outputs=_permuted,
    sample=lambda dtype: (rows(dtype), TensorSpec((4, 2), I32), 0, False),
)
def _token_permute(
    op: Op,
    tokens: Operand,
    indices: Operand,
    num_out_tokens: int,
    padded_mode: bool,
    permute_tokens_out: Out,
    sorted_indices_out: Out,
) -> None:
    """Repeats each token for its experts, and sorts them by expert. The limits are those of Atlas A2's tiling."""
    op.require(not (padded_mode and op.has("regbase")), "paddedMode is true; it must be false")
    op.check_dtype(tokens, set(_PERMUTED_DTYPES))
    op.check_same_dtype(tokens, permute_tokens_out)
    op.check_dtype(indices, {I32, I64})
    op.check_dtype(sorted_indices_out, {I32})
    tiling_requires(op, not padded_mode, "paddedMode is true; it must be false")
    fits = tokens.ndim >= 2 and indices.ndim in (1, 2) and indices.shape[0] == tokens.shape[0]
    tiling_requires(
        op, fits, f"tokens is {list(tokens.shape)} and indices is {list(indices.shape)}; each needs a row for a token"
    )
    if not op.has("regbase"):
        is_small = max(indices.shape[1:], default=1) <= _MOST_CHOICES and indices.size < _SORT_LIMIT
        reason = (
            f"indices is {list(indices.shape)}; the most is {_MOST_CHOICES} for a token, and {_SORT_LIMIT - 1} in all"
        )
        tiling_requires(op, is_small, reason)
    tiling_requires_shape(op, (indices.size,), sorted_indices_out)
    tiling_requires_shape(op, (_kept(num_out_tokens, indices.size), *tokens.shape[1:]), permute_tokens_out)
    _launch(op, _PERMUTE, [tokens, indices], permute_tokens_out, sorted_indices_out)


@operator(
    "aclnnMoeTokenPermuteGrad",
    f"{_FOLDER}/moe_token_permute_grad",
    outputs=lambda infer, grad, places, choices, _: TensorSpec(
        (places.size // max(choices, 1), *grad.shape[1:]), grad.dtype
    ),
    sample=lambda dtype: (rows(dtype), _places(dtype), 2, False),
)
def _token_permute_backward(
    op: Op, permuted_output_grad: Operand, sorted_indices: Operand, num_topk: int, padded_mode: bool, out: Out
) -> None:
    """Sums the gradients of each token's copies. It follows the kernel's definition and doc."""
    grad = permuted_output_grad
    if not _check_sorted(op, sorted_indices, None, padded_mode, grad, out):
        return
    if has_shape(op, (out.shape[0] * num_topk,), sorted_indices) and has_shape(op, (out.shape[0], grad.shape[1]), out):
        _launch(op, _PERMUTE_GRAD, [grad, sorted_indices], out)


def _unpermuted(
    _: Inference | None, permuted: TensorSpec, places: TensorSpec, probs: TensorSpec | None, *__: object
) -> TensorSpec:
    return TensorSpec((*(places if probs is None else probs).shape[:1], *permuted.shape[1:]), permuted.dtype)


@operator(
    "aclnnMoeTokenUnpermute",
    f"{_FOLDER}/moe_token_unpermute",
    outputs=_unpermuted,
    sample=lambda dtype: (rows(dtype), _places(dtype), TensorSpec((2, 2), dtype), False, None),
)
def _token_unpermute(
    op: Op,
    permuted_tokens: Operand,
    sorted_indices: Operand,
    probs_optional: Operand | None,
    padded_mode: bool,
    restore_shape_optional: Sequence[int] | None,
    out: Out,
) -> None:
    """Puts sorted rows back, and with probs sums those of each token. It follows the kernel's definition and doc."""
    inputs = permuted_tokens, sorted_indices, probs_optional
    is_known = _check_sorted(op, sorted_indices, probs_optional, padded_mode, permuted_tokens, out)
    if is_known and has_shape(op, _unpermuted(None, *inputs).shape, out):
        _launch(op, _UNPERMUTE, inputs, out)


def _unpermute_gradients(
    infer: Inference, permuted: Any, grad: TensorSpec, places: TensorSpec, probs: Any, *_: object
) -> tuple[TensorSpec, ...]:
    of_rows = TensorSpec((places.size, *grad.shape[1:]), grad.dtype) if permuted is None else like(permuted)
    return of_rows, TensorSpec((), grad.dtype) if probs is None else like(probs)


@operator(
    "aclnnMoeTokenUnpermuteGrad",
    f"{_FOLDER}/moe_token_unpermute_grad",
    outputs=_unpermute_gradients,
    sample=lambda dtype: (rows(dtype), rows(dtype), _places(dtype), None, False, None),
)
def _token_unpermute_backward(
    op: Op,
    permute_tokens_optional: Operand | None,
    unpermuted_tokens_grad: Operand,
    sorted_indices: Operand,
    probs_optional: Operand | None,
    padded_mode: bool,
    restore_shape_optional: Sequence[int] | None,
    permuted_tokens_grad_out: Out,
    probs_grad_out: Out,
) -> None:
    """The gradients of aclnnMoeTokenUnpermute. Without probs it needs no tokens, and leaves probsGradOut unwritten."""
    permuted, grad, probs, out = (
        permute_tokens_optional,
        unpermuted_tokens_grad,
        probs_optional,
        permuted_tokens_grad_out,
    )
    if permuted is None and probs is not None:
        op.refuse_null("permuteTokensOptional")
    if not _check_sorted(op, sorted_indices, probs, padded_mode, permuted, grad, out):
        return
    outs = [out]
    if probs is not None:
        op.check_same_dtype(probs, probs_grad_out)
        is_small = probs.shape[1] <= _MOST_CHOICES or op.has("regbase")
        tiling_requires(op, is_small, f"probs is {list(probs.shape)}; a token may have at most {_MOST_CHOICES} experts")
        outs.append(probs_grad_out)
    fits = has_shape(op, _unpermuted(None, out, sorted_indices, probs).shape, grad) and has_shape(
        op, out.shape, permuted
    )
    if fits and (probs is None or has_shape(op, probs.shape, probs_grad_out)):
        tiling_requires(
            op, bool(out.size) == bool(grad.size), "only one of the sorted tokens and their gradient is empty"
        )
        _launch(op, _UNPERMUTE_GRAD, [permuted, grad, sorted_indices, probs], *outs)
