"""aclnnScaledMaskedSoftmax, its gradient, and aclnnTransformBiasRescaleQkv: the steps around two plain products."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.outputs import like_input
from ascend_sim.authoring import (
    BF16,
    BLOCK,
    BOOL,
    EXACT,
    F16,
    F32,
    Array,
    Chip,
    DType,
    Inference,
    Kernel,
    Op,
    Operand,
    Out,
    Status,
    TensorSpec,
    along,
    blocks,
    by_capability,
    dtype_table,
    on_cores,
    rounded,
    widen,
    within_ulp,
)

_DTYPES = {F32, F16, BF16}
_ON_NEWER_CORES = on_cores(dtype_table(a2_kernels=_DTYPES), otherwise=None)
_MAX_WIDTH = by_capability("regbase", 8192, otherwise=4096)
#: What a hidden score becomes. Scores near it or below still get weight.
_HIDDEN = np.float32(-10000)
_CLOSED = within_ulp(8, "a chosen tolerance: the chip's exp and order of summation are not public")


def _by_rows(formula: Callable[..., Any]) -> Callable[..., None]:
    def compute(chip: Chip, out: Array, *inputs: Array, scale: float) -> None:
        spread = [np.broadcast_to(x, out.shape) for x in inputs]
        for block in blocks(out.shape[:-1], max(1, BLOCK // out.shape[-1])):
            chip.store(out[block], formula(*(widen(x[block]) for x in spread), np.float32(scale)))

    return compute


def _masked_softmax(x: Array, mask: Array, scale: float, *, in_half: bool) -> Any:
    scaled = widen(rounded(x * widen(rounded(scale, F16)), F16)) if in_half else x * scale
    scores = np.where(mask, _HIDDEN, scaled)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _softmax_values(chip: Chip, out: Array, *inputs: Array, scale: float) -> None:
    """float16 is widened only after the scaling."""
    _by_rows(functools.partial(_masked_softmax, in_half=out.dtype == F16))(chip, out, *inputs, scale=scale)


def _masked_softmax_gradient(dy: Array, y: Array, mask: Array, scale: float) -> Any:
    return np.where(mask, np.float32(0), (dy * y - (dy * y).sum(-1, keepdims=True) * y) * scale)


_SOFTMAX = Kernel(
    "ScaledMaskedSoftmaxV2",
    engine=_ON_NEWER_CORES,
    compute=_softmax_values,
    work=along("softmax", -1),
    fidelity=_CLOSED,
    hardware=lambda out, *inputs, scale: [("aclnnScaledMaskedSoftmax", *inputs, scale, False, out)],
)
_SOFTMAX_GRADIENT = Kernel(
    "ScaledMaskedSoftmaxGradV2",
    engine=on_cores(dtype_table(a2_kernels=_DTYPES, dav_2002=[F32, F16]), otherwise=None),
    compute=_by_rows(_masked_softmax_gradient),
    work=along("softmax", -1),
    fidelity=_CLOSED,
    hardware=lambda out, *inputs, scale: [("aclnnScaledMaskedSoftmaxBackward", *inputs, scale, False, out)],
)


def _check_scores(op: Op, x: Operand, mask: Operand, triangle: bool, *others: Operand) -> None:
    for tensor in x, *others:
        op.check_dtype(tensor, _DTYPES)
    op.check_dtype(mask, {BOOL})
    op.check_rank(x, mask, *others, least=4, most=4)
    spreads = all(size in (1, whole) for size, whole in zip(mask.shape, x.shape, strict=True))
    op.require(
        spreads and mask.shape[2:] == x.shape[2:],
        f"mask has shape {list(mask.shape)}; it must be {list(x.shape)}, but its first two sizes may be 1",
    )
    op.require(x.shape[3] <= _MAX_WIDTH[op.arch], f"rows have {x.shape[3]} scores; the limit is {_MAX_WIDTH[op.arch]}")
    op.require(not triangle, "fixedTriuMask is true; only false is supported")


def _scores(dtype: DType) -> TensorSpec:
    return TensorSpec((1, 2, 4, 32), dtype)


@operator(
    "aclnnScaledMaskedSoftmax",
    "ops-nn/vfusion/scaled_masked_softmax_v2",
    outputs=like_input(),
    sample=lambda dtype: (_scores(dtype), _scores(BOOL), 1.0, False),
    null_status=Status.INNER_NULLPTR,
    function="scaled_masked_softmax(x, mask, scale=1.0, fixed_triu_mask=False)",
)
def _scaled_masked_softmax(op: Op, x: Operand, mask: Operand, scale: float, fixed_triu_mask: bool, y: Out) -> None:
    """Softmax of x * scale along the last axis. A true mask entry makes the score -10000, not -inf."""
    _check_scores(op, x, mask, fixed_triu_mask, y)
    op.check_same_dtype(x, y)
    op.require(x.shape[3], "rows have no scores")
    if not x.is_empty:
        view_copy(op, op.run(_SOFTMAX, contiguous(op, x), contiguous(op, mask), scale=scale), y)


@operator(
    "aclnnScaledMaskedSoftmaxBackward",
    "ops-nn/vfusion/scaled_masked_softmax_grad_v2",
    outputs=like_input(),
    sample=lambda dtype: (_scores(dtype), _scores(dtype), _scores(BOOL), 1.0, False),
)
def _scaled_masked_softmax_backward(
    op: Op, grad_output: Operand, y: Operand, mask: Operand, scale: float, fix_triu_mask: bool, out: Out
) -> None:
    """The gradient of aclnnScaledMaskedSoftmax from its output y. It is 0 where the mask is true."""
    _check_scores(op, grad_output, mask, fix_triu_mask, y, out)
    for x in () if op.has("regbase") else (grad_output, y, mask, out):
        op.require(x.format != "FRACTAL_NZ", f"{x.name} has the format FRACTAL_NZ; ND would work")
    op.check_same_shape(grad_output, y, out)
    op.check_same_dtype(grad_output, y)
    if out.dtype != y.dtype:
        op.not_modelled("an `out` of another dtype, which the vendor writes as if it had the gradient's")
    elif not y.is_empty:
        inputs = [contiguous(op, x) for x in (grad_output, y, mask)]
        view_copy(op, op.run(_SOFTMAX_GRADIENT, *inputs, scale=scale), out)


def _split_heads(chip: Chip, query: Array, key: Array, value: Array, qkv: Array, bias: Array, *, heads: int) -> None:
    batch, _, tokens, depth = query.shape
    parts = (widen(qkv) + widen(bias)).reshape(batch, tokens, 3, heads, depth).transpose(2, 0, 3, 1, 4)
    parts[0] *= 1 / np.sqrt(np.float32(depth))
    for out, part in zip((query, key, value), parts, strict=True):
        chip.store(out, part)


def _heads_of(qkv: TensorSpec, heads: int) -> TensorSpec:
    batch, tokens, width = (*qkv.shape, 0, 0, 0)[:3]
    return TensorSpec((batch, max(heads, 0), tokens, width // 3 // max(heads, 1)), qkv.dtype)


_TRANSFORM = Kernel(
    "TransformBiasRescaleQkv",
    infer=lambda qkv, _, heads: [_heads_of(qkv, heads)] * 3,
    engine=_ON_NEWER_CORES,
    compute=_split_heads,
    work="move",
    fidelity=EXACT,
    hardware=lambda query, key, value, *inputs, heads: [
        ("aclnnTransformBiasRescaleQkv", *inputs, heads, query, key, value)
    ],
)


def _transformed(infer: Inference, qkv: TensorSpec, bias: TensorSpec, heads: int) -> tuple[TensorSpec, ...]:
    divides = heads > 0 and bias.size // 3 % heads == 0
    infer.require(divides, f"_transform_bias_rescale_qkv cannot divide {bias.size // 3} features into {heads} heads")
    return (_heads_of(qkv, heads),) * 3


@operator(
    "aclnnTransformBiasRescaleQkv",
    "ops-math/math/transform_bias_rescale_qkv/op_host/transform_bias_rescale_qkv_def.cpp",
    outputs=_transformed,
    sample=lambda dtype: (TensorSpec((2, 4, 48), dtype), TensorSpec((48,), dtype), 2),
    aten="_transform_bias_rescale_qkv",
)
def _transform_bias_rescale_qkv(
    op: Op, qkv: Operand, qkv_bias: Operand, num_heads: int, q_out: Out, k_out: Out, v_out: Out
) -> None:
    """Adds the bias, splits [B, T, 3 * N * D] into three [B, N, T, D], and divides the first by sqrt(D).

    It follows the vendor's op definition and doc.
    """
    op.check_dtype(qkv, _DTYPES)
    op.check_same_dtype(qkv, qkv_bias, q_out, k_out, v_out)
    op.check_rank(qkv, least=3, most=3)
    op.check_shape(qkv_bias, qkv.shape[2:])
    divides = num_heads > 0 and qkv.shape[2] % (3 * num_heads) == 0
    op.require(divides, f"qkv has {qkv.shape[2]} features; that must be a multiple of 3 * numHeads, {3 * num_heads}")
    for out in q_out, k_out, v_out:
        op.check_shape(out, _heads_of(qkv, num_heads).shape)
    if not qkv.is_empty:
        results = op.run_many(_TRANSFORM, contiguous(op, qkv), contiguous(op, qkv_bias), heads=num_heads)
        for result, out in zip(results, (q_out, k_out, v_out), strict=True):
            view_copy(op, result, out)
