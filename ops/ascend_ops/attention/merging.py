"""aclnnAttentionUpdate and aclnnRingAttentionUpdateV2, which join the results of attention over parts of the keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_ops.attention.generated import SingleKernel, as_tiling, check_outputs
from ascend_ops.attention.signatures import Outputs, Signature
from ascend_ops.attention.spans import stretches
from ascend_ops.declaring import operator
from ascend_ops.kernels import contiguous, view_copy
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I64,
    Array,
    Chip,
    DType,
    Engine,
    Inference,
    Kernel,
    Op,
    Operand,
    Out,
    PublicCall,
    TensorSpec,
    Work,
    by_capability,
    widen,
    within_ulp,
)

_DTYPES = {F32, F16, BF16}
_MAX_PARTS = by_capability("regbase", 16, otherwise=128)
_DEPTH_STEP, _MAX_DEPTH = 8, 512
#: FlashAttention writes each row's maximum and sum this many times.
_COPIES = 8
_FIDELITY = within_ulp(8, "a chosen tolerance: the chip's exp and log are not public", of_magnitudes=True)


def _join(chip: Chip, *arrays: Array, parts: int) -> None:
    (out, *lse_out), logs = arrays[: -2 * parts], np.stack(arrays[-2 * parts : -parts])
    logs[logs == np.inf] = -np.inf
    peak = logs.max(0)
    whole = peak + np.log(np.exp(logs - peak).sum(0))
    chip.store(
        out, sum(widen(x) * share[:, None] for x, share in zip(arrays[-parts:], np.exp(logs - whole), strict=True))
    )
    for x in lse_out:
        x[...] = whole


def _joining_work(read: Sequence[Operand], written: Sequence[Operand], parts: int) -> Work:
    moved = (sum(x.nbytes for x in side) for side in (read, written))
    return Work("arithmetic", next(moved), next(moved), written[0].dtype, vector_operations=2 * parts * written[0].size)


def _join_on_a_card(*x: Operand, parts: int) -> list[PublicCall]:
    out, *lse = x[: -2 * parts]
    return [
        ("aclnnAttentionUpdate", list(x[-2 * parts : -parts]), list(x[-parts:]), len(lse), out, lse[0] if lse else None)
    ]


_ATTENTION_UPDATE = Kernel(
    "AttentionUpdate",
    engine=lambda soc, *_, **__: Engine.AI_VECTOR_CORE if soc.arch.has("a2_kernels") else None,
    compute=_join,
    work=lambda *x, parts: _joining_work(x[-2 * parts :], x[: -2 * parts], parts),
    fidelity=_FIDELITY,
    hardware=_join_on_a_card,
)


def _joined(infer: Inference, lse: Sequence[TensorSpec], parts: Sequence[TensorSpec], update_type: int) -> Any:
    if not infer.require(lse and parts, "lse and local_out must each hold a tensor"):
        return infer.tensor((), F32), None
    return infer.tensor(parts[0].shape, parts[0].dtype), infer.tensor(lse[0].shape, F32) if update_type == 1 else None


@operator(
    "aclnnAttentionUpdate",
    "ops-transformer/attention/attention_update",
    outputs=_joined,
    sample=lambda dtype: ([TensorSpec((4,), F32)] * 2, [TensorSpec((4, 16), dtype)] * 2, 0),
)
def _attention_update(
    op: Op, lse: Sequence[Operand], local_out: Sequence[Operand], update_type: int, out: Out, lse_out: Out | None
) -> None:
    """The sum of the parts, weighted by the softmax of their lse. A part whose lse is +inf has no weight."""
    op.require(update_type in (0, 1), f"updateType is {update_type}; it must be 0 or 1")
    op.require((lse_out is not None) == update_type, "lseOut must be given if updateType is 1, and only then")
    most = _MAX_PARTS[op.arch]
    fits = 0 < len(lse) == len(local_out) <= most
    op.require(fits, f"lse has {len(lse)} tensors and localOut {len(local_out)}; both need the same 1 to {most}")
    logs, parts = [*lse, *filter(None, [lse_out])], [*local_out, out]
    for x in logs:
        op.check_dtype(x, {F32})
    op.check_dtype(parts[0], _DTYPES)
    op.check_same_dtype(*parts)
    op.check_rank(parts[0], least=2, most=2)
    op.check_same_shape(*parts)
    rows, depth = out.shape
    for x in logs:
        op.check_shape(x, (rows,))
    fits = 0 < depth <= _MAX_DEPTH and depth % _DEPTH_STEP == 0
    op.require(fits, f"the heads are {depth} deep; they need a multiple of {_DEPTH_STEP}, up to {_MAX_DEPTH}")
    if not rows:
        return
    outputs = [out, *logs[len(lse) :]]
    results = [op.temporary(TensorSpec(x.shape, x.dtype), x.name) for x in outputs]
    op.run_many(_ATTENTION_UPDATE, *(contiguous(op, x) for x in (*lse, *local_out)), outputs=results, parts=len(lse))
    for result, x in zip(results, outputs, strict=True):
        view_copy(op, result, x)


@dataclass(frozen=True, kw_only=True)
class RingArguments:
    prev_attn_out: Operand
    prev_softmax_max: Operand
    prev_softmax_sum: Operand
    cur_attn_out: Operand
    cur_softmax_max: Operand
    cur_softmax_sum: Operand
    actual_seq_qlen: Operand | None = None
    input_layout: str = "SBH"
    input_softmax_layout: str = ""


_HALVES = [f"{half}_{part}" for half in ("prev", "cur") for part in ("attn_out", "softmax_max", "softmax_sum")]
_RING = Signature(
    "aclnnRingAttentionUpdateV2",
    RingArguments,
    f"{' '.join(_HALVES)} actual_seq_qlen input_layout input_softmax_layout >attn >softmax_max >softmax_sum",
)


def _by_tokens(chip: Chip, x: Any, share: Array) -> Array:
    """One share for each head of each token. Packed ones lie head by head in each sequence, unless they are in TND."""
    if x.input_layout == "SBH":
        return share.transpose(2, 0, 1)
    if x.input_softmax_layout == "TND":
        return share
    chip.check_indices("actualSeqQlen", x.actual_seq_qlen, 0, len(share) + 1)
    ordered = share.copy()
    for rows in stretches(x.actual_seq_qlen.tolist()):
        ordered[rows] = share[rows].reshape(share.shape[1], -1).T
    return ordered


def _join_two(chip: Chip, x: Any) -> None:
    peak = np.maximum(x.prev_softmax_max, x.cur_softmax_max)
    sums = x.prev_softmax_sum * np.exp(x.prev_softmax_max - peak), x.cur_softmax_sum * np.exp(x.cur_softmax_max - peak)
    total = sums[0] + sums[1]
    shares = (_by_tokens(chip, x, (part / total)[..., 0]) for part in sums)
    halves = zip((x.prev_attn_out, x.cur_attn_out), shares, strict=True)
    first, second = (widen(half).reshape(*share.shape, -1) * share[..., None] for half, share in halves)
    chip.store(x.attn, (first + second).reshape(x.attn.shape))
    x.softmax_max[...], x.softmax_sum[...] = peak, total


_RING_KERNEL = SingleKernel(
    _RING,
    "RingAttentionUpdate",
    _join_two,
    lambda x: _joining_work([getattr(x, name) for name in _HALVES], [x.attn, x.softmax_max, x.softmax_sum], 2),
    engine=Engine.AI_VECTOR_CORE,
    fidelity=_FIDELITY,
)


def _ring_results(call: RingArguments) -> dict[str, TensorSpec]:
    rows = TensorSpec(call.prev_softmax_max.shape, F32)
    result = TensorSpec(call.prev_attn_out.shape, call.prev_attn_out.dtype)
    return {"attn": result, "softmax_max": rows, "softmax_sum": rows}


def _ring_update(op: Op, call: RingArguments, outputs: Outputs) -> None:
    first, layout = call.prev_attn_out, call.input_layout
    statistics = [getattr(call, name) for name in _HALVES if "softmax" in name]
    op.check_dtype(first, _DTYPES)
    op.check_same_dtype(first, call.cur_attn_out)
    for x in statistics:
        op.check_dtype(x, {F32})
    if call.actual_seq_qlen is not None:
        op.check_dtype(call.actual_seq_qlen, {I64})
    with as_tiling(op):
        op.require(layout in ("SBH", "TND"), f"inputLayout is {layout!r}; it must be SBH or TND")
        op.require(call.input_softmax_layout in ("", "SBH", "TND"), "inputSoftmaxLayout must be empty, SBH or TND")
        op.require(layout == "SBH" or call.actual_seq_qlen, "TND needs actualSeqQlen")
        op.check_rank(first, least=3, most=3)
        op.check_same_shape(first, call.cur_attn_out)
        op.check_rank(*statistics, least=3, most=4)
        op.require(not first.is_empty, f"{first.name} is empty")
        heads = statistics[0].shape[1]
        rows = (first.shape[1], heads, first.shape[0]) if layout == "SBH" else first.shape[:2]
        for x in statistics:
            op.check_shape(x, (*rows, _COPIES))
        op.require(layout == "TND" or (heads and first.shape[2] % heads == 0), f"{heads} heads do not divide {first!r}")
        outputs = check_outputs(op, outputs, _ring_results(call))
    _RING_KERNEL.run(op, call, outputs)


def _ring_sample(dtype: DType) -> dict[str, Any]:
    result, rows = TensorSpec((4, 1, 32), dtype), TensorSpec((1, 2, 4, _COPIES), F32)
    return {name: rows if "softmax" in name else result for name in _HALVES}


_RING.declare(
    "ops-transformer/attention/ring_attention_update",
    "Joins two results of FlashAttention by their maxima and sums. It follows op-plugin's doc only.",
    _ring_update,
    lambda _, call: _ring_results(call),
    _ring_sample,
)
