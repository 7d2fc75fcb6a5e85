"""Cross entropy over a vocabulary that is split among cards. The caller joins the cards' maxima and sums."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import launch_whole, whole_kernel, written_if
from ascend_ops.nn.common import CORE_FLOATS
from ascend_ops.quantization.launching import HALVES, Formula, kernel_limit, launch
from ascend_sim.authoring import (
    BOOL,
    F32,
    I32,
    I64,
    U8,
    Array,
    Chip,
    DType,
    Engine,
    Float32,
    Op,
    Operand,
    Out,
    Soc,
    Status,
    TensorSpec,
    Work,
    rounded,
    widen,
    within_ulp,
)

_BITS, _DEEPEST, _LEAST_VOCABULARY = 8, 65534, 128
_FIDELITY = within_ulp(
    8, "a chosen tolerance: the logits are rounded to 16 bits, from sums in any order", of_magnitudes=True
)


def _logits(x: Array, weight: Array) -> Array:
    return widen(rounded(widen(x) @ widen(weight).T, x.dtype))


def _max_sum(chip: Chip, *tensors: Any, start: int, end: int) -> None:
    peaks, totals, predicted, mask, own_target, logits_out, x, weight, target = tensors
    logits, is_other = _logits(x, weight), (target < start) | (target >= end)
    own_target[...] = np.where(is_other, 0, target - start)
    chip.check_indices("target - vocabStartIndex", own_target, 0, len(weight))
    peaks[...] = logits.max(1)
    totals[...] = np.exp(logits - peaks[:, None]).sum(1)
    predicted[...] = np.where(is_other, 0, logits[np.arange(len(x)), own_target] - peaks)
    mask[...] = ~np.packbits(~is_other, bitorder="little")
    if logits_out is not None:
        chip.store(logits_out, logits)


def _gradients(chip: Chip, of_x: Array, of_weight: Array, grad: Array, x: Array, weight: Array, *inputs: Any) -> None:
    mask, target, peaks, totals, softmax = inputs
    shares = np.exp(_logits(x, weight) - peaks[:, None]) / totals[:, None] if softmax is None else softmax.copy()
    own = np.flatnonzero((mask if mask.dtype == BOOL else np.unpackbits(mask, count=len(x), bitorder="little")) == 0)
    chip.check_indices("maskedTarget", target[own], 0, len(weight))
    shares[own, target[own]] -= 1
    of_logits = widen(rounded(shares * grad[:, None], x.dtype))
    chip.store(of_x, of_logits @ widen(weight))
    chip.store(of_weight, of_logits.T @ widen(x))


def _work(x: TensorSpec, weight: TensorSpec, products: int) -> Work:
    (rows, depth), words = x.shape, weight.shape[0]
    return Work(
        "matmul",
        x.nbytes + weight.nbytes,
        rows * words * x.dtype.itemsize,
        x.dtype,
        cube_operations=2 * products * rows * words * depth,
        product=(products, rows, words, depth),
    )


def _engine(soc: Soc, *_: object, **__: object) -> Engine | None:
    return Engine.MIX_AIC if soc.arch.has("a2_kernels") and not soc.arch.has("regbase") else None


_MAX_SUM = whole_kernel(
    "FusedLinearOnlineMaxSum",
    _max_sum,
    lambda *tensors: _work(tensors[6], tensors[7], 1),
    engine=_engine,
    fidelity=_FIDELITY,
)
_GRADIENTS = whole_kernel(
    "FusedLinearCrossEntropyLossGrad",
    _gradients,
    lambda *tensors: _work(tensors[3], tensors[4], 2 + (tensors[-1] is None)),
    engine=_engine,
    fidelity=_FIDELITY,
)


def _check(op: Op, *rows: tuple[Operand | None, Any, tuple[int, ...]]) -> None:
    for tensor, dtypes, shape in rows:
        if tensor is not None:
            op.check_dtype(tensor, dtypes)
            op.check_shape(tensor, shape)


def _check_layer(op: Op, x: Operand, weight: Operand) -> tuple[int, int]:
    """Gives the numbers of tokens and of words."""
    op.check_dtype(x, {*HALVES})
    op.check_rank(x, weight, least=2, most=2)
    _check(op, (weight, {x.dtype}, (weight.shape[0], x.shape[1])))
    return x.shape[0], weight.shape[0]


def _layer(dtype: DType) -> tuple[TensorSpec, TensorSpec]:
    return TensorSpec((2, 16), dtype), TensorSpec((_LEAST_VOCABULARY, 16), dtype)


def _max_sum_outputs(_: object, x: TensorSpec, weight: TensorSpec, target: TensorSpec, *__: int) -> Any:
    rows, mask = x.shape[:1], TensorSpec((-(-sum(x.shape[:1]) // _BITS),), U8)
    return *[TensorSpec(rows, F32)] * 3, mask, TensorSpec(rows, target.dtype), None


@operator(
    "aclnnFusedLinearOnlineMaxSum",
    "ops-nn/matmul/fused_linear_online_max_sum",
    outputs=_max_sum_outputs,
    sample=lambda dtype: (*_layer(dtype), np.array([1, 200]), 0, _LEAST_VOCABULARY),
)
def _fused_linear_online_max_sum(
    op: Op,
    input: Operand,
    weight: Operand,
    target: Operand,
    vocab_start_index: int,
    vocab_end_index: int,
    logits_max_local_out: Out,
    sum_exp_logits_local_out: Out,
    predicted_logits_local_out: Out,
    target_mask_out: Out,
    masked_target_out: Out,
    vocab_parallel_logits_out_optional: Out | None,
) -> None:
    """Of input @ weight.T: each row's maximum, and with that taken off, its sum of exponentials and its target's logit.

    The mask has a bit for each target of another card. The kernel counts vocabEndIndex among those; the doc does not.
    """
    (rows, words), logits = _check_layer(op, input, weight), vocab_parallel_logits_out_optional
    sums = logits_max_local_out, sum_exp_logits_local_out, predicted_logits_local_out
    _check(op, (target, {I32, I64}, (rows,)), *((out, {F32}, (rows,)) for out in sums))
    _check(op, (target_mask_out, {U8}, (-(-rows // _BITS),)), (masked_target_out, {target.dtype}, (rows,)))
    _check(op, (logits, {input.dtype}, (rows, words)))
    op.require(words and input.shape[1] <= _DEEPEST, f"weight needs rows, of at most {_DEEPEST} values")
    op.require(0 <= vocab_start_index <= vocab_end_index, "vocabStartIndex must be from 0 to vocabEndIndex")
    outs, bounds = (
        [*sums, target_mask_out, masked_target_out, written_if(True, logits)],
        (vocab_start_index, vocab_end_index),
    )
    launch_whole(op, _MAX_SUM, [input, weight, target], bounds, outs, start=vocab_start_index, end=vocab_end_index)


def _loss(peaks: Array, totals: Array, predicted: Array, _: None, __: None, logits: Array | None) -> list[Array | None]:
    return [np.log(totals) - predicted, None if logits is None else np.exp(logits - peaks[:, None]) / totals[:, None]]


@operator(
    "aclnnFusedCrossEntropyLossWithMaxSum",
    "ops-nn/loss/fused_cross_entropy_loss_with_max_sum",
    outputs=lambda infer, peaks, *rest: (TensorSpec(peaks.shape, F32), rest[-1] and TensorSpec(rest[-1].shape, F32)),
    sample=lambda dtype: (*[TensorSpec((2,), F32)] * 3, 0.0, None, None, TensorSpec((2, 16), dtype)),
)
def _fused_cross_entropy_loss_with_max_sum(
    op: Op,
    logits_max: Operand,
    sum_exp_logits: Operand,
    predicted_logits: Operand,
    label_smoothing: Float32,
    input_optional: Operand | None,
    weight_optional: Operand | None,
    vocab_parallel_logits_optional: Operand | None,
    loss_out: Out,
    soft_max_out_optional: Out | None,
) -> None:
    """log(sumExpLogits) - predictedLogits, and the softmax of this card's logits. It follows the doc."""
    vectors, logits = [logits_max, sum_exp_logits, predicted_logits], vocab_parallel_logits_optional
    _check(op, *((vector, {F32}, (logits_max.size,)) for vector in (*vectors, loss_out)))
    op.require(label_smoothing == 0, f"labelSmoothing is {label_smoothing}; it must be 0")
    if logits is not None:
        op.check_rank(logits, least=2, most=2)
        shape = logits_max.size, logits.shape[1]
        _check(op, (logits, CORE_FLOATS, shape), (soft_max_out_optional, {F32}, shape))
    if input_optional or weight_optional:
        op.not_modelled("an input or a weight, which the doc excludes")
    if not logits_max.is_empty:
        launch(
            op,
            Formula("FusedCrossEntropyLossWithMaxSum", _loss, fidelity=_FIDELITY),
            [*vectors, None, None, logits],
            [],
            [loss_out, logits and soft_max_out_optional],
            among_inputs={3: 0.0},
            limits=kernel_limit(op.has("a2_kernels"), "does not exist"),
        )


@operator(
    "aclnnFusedLinearCrossEntropyLossGrad",
    "ops-nn/matmul/fused_linear_cross_entropy_loss_grad",
    outputs=lambda infer, grad, x, weight, *_: (TensorSpec(x.shape, x.dtype), TensorSpec(weight.shape, x.dtype)),
    sample=lambda dtype: (
        *(TensorSpec((2,), F32), *_layer(dtype), np.array([2], U8), np.array([1, 0])),
        *(0.0, None, None, TensorSpec((2, _LEAST_VOCABULARY), F32)),
    ),
)
def _fused_linear_cross_entropy_loss_grad(
    op: Op,
    grad: Operand,
    input: Operand,
    weight: Operand,
    target_mask: Operand,
    masked_target: Operand,
    label_smoothing: Float32,
    logits_max_optional: Operand | None,
    sum_exp_logits_optional: Operand | None,
    softmax_optional: Operand | None,
    input_grad_out: Out,
    weight_grad_out: Out,
) -> None:
    """The gradients of input and weight. With no softmax, it computes the logits again."""
    sums = [logits_max_optional, sum_exp_logits_optional] if softmax_optional is None else [None, None]
    if softmax_optional is None and not all(sums):
        op.refuse_null("with no softmax, logitsMax or sumExpLogits")
    rows, words = _check_layer(op, input, weight)
    op.require(label_smoothing == 0, f"labelSmoothing is {label_smoothing}; it must be 0")
    op.require(words >= _LEAST_VOCABULARY or not softmax_optional, f"a softmax needs {_LEAST_VOCABULARY} words or more")
    op.check_dtype(target_mask, {U8, BOOL})
    covers = target_mask.size == rows if target_mask.dtype == BOOL else target_mask.size * _BITS >= rows
    op.require(target_mask.ndim == 1 and covers, "targetMask needs a bool or a bit for each row")
    _check(op, *((vector, {F32}, (rows,)) for vector in (grad, *sums)), (masked_target, {I32, I64}, (rows,)))
    _check(op, (softmax_optional, {F32}, (rows, words)), (input_grad_out, {input.dtype}, input.shape))
    _check(op, (weight_grad_out, {input.dtype}, weight.shape))
    op.require(_engine(op.soc), "only Atlas A2 and A3 have it", Status.RUNTIME_ERROR)
    inputs = [grad, input, weight, target_mask, masked_target, *sums, softmax_optional]
    launch_whole(op, _GRADIENTS, inputs, [], [input_grad_out, weight_grad_out], among_inputs={5: 0.0})
