"""aclnnBlockSparseAttention and its gradient: for each head, a mask says which blocks of scores are computed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_ops.attention.blockwise import Saved, Scoring, attend, attend_backward
from ascend_ops.attention.generated import SingleKernel, as_tiling, check_outputs
from ascend_ops.attention.layouts import Sizes, by_heads
from ascend_ops.attention.signatures import Outputs, Signature
from ascend_ops.attention.spans import FIDELITY, Span, attention_work, stretches
from ascend_ops.attention.sparsity import UNLIMITED, Window
from ascend_sim.authoring import (
    BF16,
    BOOL,
    F16,
    F32,
    I8,
    U8,
    Array,
    Chip,
    DType,
    NotModelledError,
    Op,
    Operand,
    TensorSpec,
    Work,
)

_KEY_BLOCK_STEP = 128
_DEPTHS, _GRADIENT_DEPTHS = (64, 128), (128,)
#: Vector operations for each score, as in dense attention.
_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class BlockSparseArguments:
    query: Operand
    key: Operand
    value: Operand
    block_sparse_mask: Operand | None = None
    atten_mask: Operand | None = None
    block_table: Operand | None = None
    block_shape: Sequence[int] | None = None
    actual_seq_lengths: Sequence[int] | None = None
    actual_seq_lengths_kv: Sequence[int] | None = None
    q_input_layout: str = "BNSD"
    kv_input_layout: str = "BNSD"
    num_key_value_heads: int = 1
    mask_type: int = 0
    scale_value: float = 1.0
    inner_precise: int = 0
    block_size: int = 0
    pre_tokens: int = UNLIMITED
    next_tokens: int = UNLIMITED
    softmax_lse_flag: int = 0


@dataclass(frozen=True, kw_only=True)
class BlockSparseGradientArguments(BlockSparseArguments):
    dout: Operand
    attention_out: Operand
    softmax_lse: Operand


def _sizes(x: Any) -> Sizes:
    return Sizes.of(x.query, x.key, x.value, x.q_input_layout, 0)


def _spans(x: Any) -> list[Span]:
    """Here the lengths of packed sequences are their own, and not where they end."""
    sizes = _sizes(x)
    lengths = (
        x.actual_seq_lengths or [sizes.rows] * sizes.batch,
        x.actual_seq_lengths_kv or [sizes.columns] * sizes.batch,
    )
    if x.q_input_layout == "TND":
        pairs = zip(*(stretches(list(itertools.accumulate(side))) for side in lengths), strict=True)
        return [Span(slice(0, 1), rows, columns, Window()) for rows, columns in pairs]
    return [
        Span(slice(item, item + 1), slice(0, rows), slice(0, columns), Window())
        for item, (rows, columns) in enumerate(zip(*lengths, strict=True))
    ]


def _blocks(x: Any) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Each block of one head's queries that sees a key, and those keys. Both index an array in BNSD."""
    sizes, (height, width) = _sizes(x), x.block_shape[:2]
    for (item, span), head in itertools.product(enumerate(_spans(x)), range(sizes.heads)):
        shared = head // (sizes.heads // sizes.key_heads)
        for at, first in enumerate(range(span.rows.start, span.rows.stop, height)):
            columns = np.flatnonzero(x.block_sparse_mask[item, head, at].repeat(width)[: span.extents[1]])
            if columns.size:
                queries = span.batch, slice(head, head + 1), slice(first, min(first + height, span.rows.stop))
                yield queries, (span.batch, slice(shared, shared + 1), columns + span.columns.start)


def _heads_first(x: Any, *arrays: Array) -> list[Array]:
    return [by_heads(array, x.q_input_layout, 0) for array in arrays]


def _forward(chip: Chip, x: Any) -> None:
    lse = np.empty((*x.query.shape[:-1], 1), F32) if x.lse is None else x.lse
    query, key, value, out, lse = _heads_first(x, x.query, x.key, x.value, x.attention, lse)
    out[...], lse[...] = 0, -np.inf
    for queries, keys in _blocks(x):
        result, peaks, totals = attend(query[queries], key[keys], value[keys], Scoring(x.scale_value, Window()))
        chip.store(out[queries], result)
        lse[queries] = peaks + np.log(totals)


def _backward(chip: Chip, x: Any) -> None:
    query, key, value, dout, out, lse = _heads_first(x, x.query, x.key, x.value, x.dout, x.attention_out, x.softmax_lse)
    of_query, of_key, of_value = sums = [np.zeros(array.shape, F32) for array in (query, key, value)]
    for queries, keys in _blocks(x):
        saved, scoring = Saved(out[queries], lse[queries], np.ones_like(lse[queries])), Scoring(x.scale_value, Window())
        found = attend_backward(query[queries], key[keys], value[keys], dout[queries], saved, scoring)
        of_query[queries] = found[0]
        of_key[keys] += found[1]
        of_value[keys] += found[2]
    for gradient, total in zip(_heads_first(x, x.dq, x.dk, x.dv), sums, strict=True):
        chip.store(gradient, total)


def _work(x: Any, products: int) -> Work:
    """The mask is on the device, so every block counts."""
    sizes, read = _sizes(x), x.query.nbytes + x.key.nbytes + x.value.nbytes
    moved = (read, x.query.nbytes) if products == 2 else (read + 2 * x.query.nbytes, read)
    kind = "attention" if products == 2 else "attention-gradient"
    return attention_work(kind, sizes, _spans(x), x.query.dtype, moved, [sizes.depth] * products, _STEPS)


def _check(op: Op, call: BlockSparseArguments, depths: Sequence[int]) -> None:
    layout, mask, block = call.q_input_layout, call.block_sparse_mask, call.block_shape or ()
    if mask is None or call.atten_mask or call.block_table or call.mask_type or layout == "BSND":
        raise NotModelledError(
            f"{op.name} is modelled only with blockSparseMask as its one mask, unpaged, and not in BSND"
        )
    op.require(layout == call.kv_input_layout and layout in ("TND", "BNSD"), "both layouts must be TND, or both BNSD")
    op.check_rank(call.query, call.key, call.value, least=len(layout), most=len(layout))
    sizes, lengths = _sizes(call), (call.actual_seq_lengths or (), call.actual_seq_lengths_kv or ())
    op.require(not call.query.is_empty and not call.key.is_empty, "the query and the key must not be empty")
    op.check_shape(call.key, sizes.shapes(layout)[1])
    op.check_same_shape(call.key, call.value)
    op.require(sizes.depth in depths, f"the heads are {sizes.depth} deep; use one of {depths}")
    fits = sizes.key_heads == call.num_key_value_heads and sizes.heads % sizes.key_heads == 0
    op.require(
        fits, f"numKeyValueHeads must be the key's {sizes.key_heads} heads, and divide the query's {sizes.heads}"
    )
    fits = len(block) >= 2 and min(block[:2]) > 0 and block[1] % _KEY_BLOCK_STEP == 0
    op.require(fits, f"blockShape is {list(block)}; it needs two positive sizes, the second a multiple of 128")
    counts = [len(side) for side in lengths]
    fits = counts[0] == counts[1] and (counts[0] > 0 if layout == "TND" else counts[0] in (0, sizes.batch))
    op.require(fits, "the two lists of lengths go together, with an entry for each sequence, and TND needs them")
    for side, whole in zip(lengths, (sizes.rows, sizes.columns), strict=True):
        used = sum(side) if layout == "TND" else max(side, default=0)
        op.require(min(side, default=0) >= 0 and used <= whole, f"the lengths {list(side)} do not fit {whole} tokens")
    spans = _spans(call)
    longest = map(max, zip(*(span.extents for span in spans), strict=True))
    least = len(spans), sizes.heads, *(-(-size // step) for size, step in zip(longest, block, strict=False))
    op.check_dtype(mask, {I8, U8, BOOL})
    fits = (
        mask.ndim == 4 and mask.shape[:2] == least[:2] and all(a >= b for a, b in zip(mask.shape, least, strict=True))
    )
    op.require(fits, f"{mask.name} has shape {list(mask.shape)}; it must be {list(least)}")


def _results(call: BlockSparseArguments) -> dict[str, TensorSpec]:
    rows = (*call.query.shape[:-1], 1) if call.softmax_lse_flag else (0,)
    return {"attention": TensorSpec(call.query.shape, call.query.dtype), "lse": TensorSpec(rows, F32)}


def _gradients(call: BlockSparseArguments) -> dict[str, TensorSpec]:
    return {
        name: TensorSpec(x.shape, x.dtype) for name, x in {"dq": call.query, "dk": call.key, "dv": call.value}.items()
    }


_MASKS = "block_sparse_mask atten_mask block_shape actual_seq_lengths actual_seq_lengths_kv"
_SETTINGS = "q_input_layout kv_input_layout num_key_value_heads mask_type scale_value"
_FORWARD = Signature(
    "aclnnBlockSparseAttention",
    BlockSparseArguments,
    f"""query key value {_MASKS} block_table {_SETTINGS} inner_precise block_size pre_tokens next_tokens
    softmax_lse_flag >attention >lse=softmax_lse_optional?""",
)
_BACKWARD = Signature(
    "aclnnBlockSparseAttentionGrad",
    BlockSparseGradientArguments,
    f"dout query key value attention_out softmax_lse {_MASKS} {_SETTINGS} pre_tokens next_tokens >dq=dq >dk=dk >dv=dv",
)
_FORWARD_KERNEL = SingleKernel(_FORWARD, "BlockSparseAttention", _forward, lambda x: _work(x, 2), fidelity=FIDELITY)
_BACKWARD_KERNEL = SingleKernel(
    _BACKWARD, "BlockSparseAttentionGrad", _backward, lambda x: _work(x, 5), fidelity=FIDELITY
)


def _plan(op: Op, call: BlockSparseArguments, outputs: Outputs) -> None:
    op.check_dtype(call.query, {F16, BF16})
    op.check_same_dtype(call.query, call.key, call.value)
    with as_tiling(op):
        _check(op, call, _DEPTHS)
        modes = (0,) if call.query.dtype == BF16 else (0, 1)
        op.require(
            call.inner_precise in modes or op.has("regbase"), f"innerPrecise must be one of {modes} for this dtype"
        )
        outputs = check_outputs(op, outputs, _results(call))
    _FORWARD_KERNEL.run(op, call, outputs)


def _plan_gradient(op: Op, call: BlockSparseGradientArguments, outputs: Outputs) -> None:
    op.check_dtype(call.query, {F16, BF16})
    op.check_same_dtype(call.query, call.key, call.value, call.dout, call.attention_out)
    op.check_dtype(call.softmax_lse, {F32})
    with as_tiling(op):
        _check(op, call, _GRADIENT_DEPTHS)
        op.check_same_shape(call.query, call.dout, call.attention_out)
        op.check_shape(call.softmax_lse, (*call.query.shape[:-1], 1))
        outputs = check_outputs(op, outputs, _gradients(call))
    _BACKWARD_KERNEL.run(op, call, outputs)


def _sample(dtype: DType) -> dict[str, Any]:
    given = dict.fromkeys(("query", "key", "value", "dout", "attention_out"), TensorSpec((1, 1, 4, 128), dtype))
    others = {"block_sparse_mask": TensorSpec((1, 1, 1, 1), I8), "softmax_lse": TensorSpec((1, 1, 4, 1), F32)}
    return given | others | {"block_shape": [128, 128]}


_FORWARD.declare(
    "ops-transformer/attention/block_sparse_attention",
    "Attention over the blocks of scores where blockSparseMask is not 0. It follows op-plugin's doc only, and is timed "
    "as if every block were computed. DAV_3510's own limits are not checked.",
    _plan,
    lambda _, call: _results(call),
    _sample,
)
_BACKWARD.declare(
    "ops-transformer/attention/block_sparse_attention_grad",
    "The gradients of aclnnBlockSparseAttention's query, key and value, from its result and its softmaxLse.",
    _plan_gradient,
    lambda _, call: _gradients(call),
    _sample,
)
