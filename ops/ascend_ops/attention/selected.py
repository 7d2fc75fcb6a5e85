"""aclnnSparseFlashAttention and aclnnKvQuantSparseFlashAttention: latent attention over each token's chosen keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_ops.attention.generated import SingleKernel, as_tiling, check_outputs
from ascend_ops.attention.ragged import RaggedArguments, RaggedSequence, check_sequences, most_keys, sequences
from ascend_ops.attention.signatures import Outputs, Signature
from ascend_ops.attention.sparsity import UNLIMITED
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I8,
    I32,
    Array,
    Chip,
    DType,
    NotModelledError,
    Op,
    Operand,
    TensorSpec,
    Work,
    rounded,
    widen,
    within_ulp,
)

LATENT_DEPTH, ROPE_DEPTH, TILE_SIZE = 512, 64, 128
#: A quantised token is its int8 latent, its rotary part in 16 bits, and a float32 scale for each tile of the latent.
SCALES_START = LATENT_DEPTH + 2 * ROPE_DEPTH
PACKED_DEPTH = SCALES_START + 4 * LATENT_DEPTH // TILE_SIZE
POWERS_OF_TWO = tuple(1 << bits for bits in range(8))
_MAX_QUANTIZED_BLOCK = 16
_ABSORBED, _PER_TILE, _SCALES_INSIDE = 2, 2, 1
#: Vector operations for each score, as in dense attention.
_STEPS = 8
_FIDELITY = within_ulp(
    4, "a chosen tolerance: the chip rounds the weights to the query's dtype before it multiplies", of_magnitudes=True
)


@dataclass(frozen=True, kw_only=True)
class SelectedArguments(RaggedArguments):
    value: Operand
    sparse_indices: Operand
    query_rope: Operand | None = None
    key_rope: Operand | None = None
    key_dequant_scale: Operand | None = None
    value_dequant_scale: Operand | None = None
    scale_value: float = 1.0
    sparse_block_size: int = 1
    attention_mode: int = _ABSORBED
    return_softmax_lse: bool = False
    key_quant_mode: int = _PER_TILE
    value_quant_mode: int = _PER_TILE
    quant_scale_repo_mode: int = _SCALES_INSIDE
    tile_size: int = TILE_SIZE
    rope_head_dim: int = ROPE_DEPTH


def _chosen(x: Any, sequence: RaggedSequence, tokens: Array) -> tuple[Array, Array]:
    """The keys, with their rotary parts, and the values."""
    stored = sequence.keys(x.key, tokens)
    if stored.dtype != I8:
        key = np.concatenate([widen(stored), widen(sequence.keys(x.key_rope, tokens))], axis=1)
        return key, widen(sequence.keys(x.value, tokens))
    scales = stored[:, SCALES_START:].view(F32).repeat(TILE_SIZE, 1)
    latent = widen(rounded(stored[:, :LATENT_DEPTH] * scales, x.query.dtype))
    return np.concatenate([latent, widen(stored[:, LATENT_DEPTH:SCALES_START].view(x.query.dtype))], axis=1), latent


def _attend(chip: Chip, x: Any) -> None:
    statistics = [
        np.moveaxis(getattr(x, name), -3, -2)
        for name in ("softmax_max", "softmax_sum")
        if vars(x).get(name) is not None
    ]
    for out in x.attention, *statistics:
        out[...] = 0
    for sequence in sequences(chip, x, x.value, x.key_rope):
        parts = (part for part in (x.query, x.query_rope) if part is not None)
        queries = np.concatenate([widen(part[sequence.queries]) for part in parts], axis=2)
        listed = x.sparse_indices[sequence.queries][:, 0]
        chip.check_indices("sparseIndices", listed, -1, UNLIMITED)
        for row, (query, blocks, visible) in enumerate(zip(queries, listed, sequence.visible, strict=True)):
            blocks = blocks[np.logical_and.accumulate(blocks >= 0)].astype(np.int64)
            tokens = (blocks[:, None] * x.sparse_block_size + np.arange(x.sparse_block_size)).ravel()
            if not (tokens := tokens[tokens < visible]).size:
                continue
            key, value = _chosen(x, sequence, tokens)
            scores = query @ key.T * np.float32(x.scale_value)
            peak = scores.max(1, keepdims=True)
            weights = np.exp(scores - peak)
            total = weights.sum(1, keepdims=True)
            chip.store(x.attention[sequence.queries][row], weights @ value / total)
            for out, found in zip(statistics, (peak, total), strict=False):
                out[sequence.queries][row] = found.T


def _work(x: Any) -> Work:
    """The indices are on the device, so each counts as used. Each token fetches its own keys."""
    heads, keys = x.query.shape[-2], min(x.sparse_indices.shape[-1] * x.sparse_block_size, most_keys(x))
    tokens = x.attention.size // (heads * LATENT_DEPTH)
    fetched = tokens * keys * (PACKED_DEPTH if x.key.dtype == I8 else 2 * (LATENT_DEPTH + ROPE_DEPTH))
    scores = tokens * heads * keys
    return Work(
        "attention",
        x.query.nbytes + x.sparse_indices.nbytes + fetched,
        x.attention.nbytes,
        x.query.dtype,
        cube_operations=2 * scores * (2 * LATENT_DEPTH + ROPE_DEPTH),
        product=(tokens * heads, 1, keys, 2 * LATENT_DEPTH + ROPE_DEPTH),
        groups=tokens,
        vector_operations=scores * _STEPS,
        elements=scores,
    )


def _results(call: SelectedArguments) -> dict[str, TensorSpec]:
    shape = call.query.shape
    rows = TensorSpec((*shape[:-3], 1, *shape[-3:-1]) if call.return_softmax_lse else (0,), F32)
    return {
        "attention": TensorSpec((*shape[:-1], LATENT_DEPTH), call.query.dtype),
        "softmax_max": rows,
        "softmax_sum": rows,
    }


def _check_selection(op: Op, call: SelectedArguments, largest_block: int) -> None:
    heads, size, indices = call.query.shape[-2], call.sparse_block_size, call.sparse_indices
    op.require(call.attention_mode == _ABSORBED, f"attentionMode is {call.attention_mode}; it must be {_ABSORBED}")
    fits = heads <= POWERS_OF_TWO[-1] if op.has("regbase") else heads in POWERS_OF_TWO
    op.require(fits, f"there are {heads} heads; use one of {POWERS_OF_TWO}")
    sizes = (1,) if op.has("regbase") else tuple(x for x in POWERS_OF_TWO if x <= largest_block)
    op.require(size in sizes, f"sparseBlockSize is {size}; use one of {sizes}")
    op.require(not call.block_table or call.key.shape[1] % size == 0, "sparseBlockSize must divide the cache's blocks")
    op.require(
        indices.ndim and not indices.is_empty, f"{indices.name} is {indices!r}; it needs an index for each token"
    )
    op.check_shape(indices, (*call.query.shape[:-2], 1, indices.shape[-1]))


_LENGTHS = "block_table actual_seq_lengths_query actual_seq_lengths_key=actual_seq_lengths_kv_optional"
_SETTINGS = "sparse_block_size layout_query layout_key=layout_kv sparse_mode pre_tokens next_tokens attention_mode"
_PLAIN = Signature(
    "aclnnSparseFlashAttention",
    SelectedArguments,
    f"""query key value sparse_indices {_LENGTHS} query_rope key_rope scale_value {_SETTINGS} return_softmax_lse
    >attention >softmax_max=softmax_max? >softmax_sum=softmax_sum?""",
)
_QUANTIZED = Signature(
    "aclnnKvQuantSparseFlashAttention",
    SelectedArguments,
    f"""query key value sparse_indices key_dequant_scale value_dequant_scale {_LENGTHS} scale_value key_quant_mode
    value_quant_mode {_SETTINGS} quant_scale_repo_mode tile_size rope_head_dim >attention""",
)
_PADDED = "query", "sparse_indices", "block_table"
_PLAIN_KERNEL = SingleKernel(
    _PLAIN,
    "SparseFlashAttention",
    _attend,
    _work,
    partly_read=(*_PADDED, "query_rope"),
    caches=("key", "value", "key_rope"),
    fidelity=_FIDELITY,
)
_QUANTIZED_KERNEL = SingleKernel(
    _QUANTIZED,
    "KvQuantSparseFlashAttention",
    _attend,
    _work,
    partly_read=_PADDED,
    caches=("key", "value"),
    fidelity=_FIDELITY,
)


def _plan(op: Op, call: SelectedArguments, outputs: Outputs) -> None:
    op.check_dtype(call.query, {F16, BF16})
    op.check_same_dtype(call.query, call.key, call.value, *filter(None, (call.query_rope, call.key_rope)))
    op.check_dtype(call.sparse_indices, {I32})
    with as_tiling(op):
        if call.query_rope is None or call.key_rope is None:
            op.refuse("queryRope and keyRope are required")
        check_sequences(op, call, call.value, call.key_rope)
        for x, like, depth in (
            *((x, call.key, LATENT_DEPTH) for x in (call.key, call.value)),
            (call.query, call.query, LATENT_DEPTH),
            (call.query_rope, call.query, ROPE_DEPTH),
            (call.key_rope, call.key, ROPE_DEPTH),
        ):
            op.check_shape(x, (*like.shape[:-1], depth))
        _check_selection(op, call, POWERS_OF_TWO[-1])
        op.require(not (call.return_softmax_lse and call.block_table), "returnSoftmaxLse goes with no paged cache")
        outputs = check_outputs(op, outputs, _results(call))
    _PLAIN_KERNEL.run(op, call, outputs)


def _plan_quantized(op: Op, call: SelectedArguments, outputs: Outputs) -> None:
    if op.has("regbase") and call.key.dtype.name.startswith("float8"):
        raise NotModelledError(f"{op.name} is not modelled with {call.key.dtype}")
    op.check_dtype(call.query, {F16, BF16})
    op.check_dtype(call.key, {I8})
    op.check_same_dtype(call.key, call.value)
    op.check_dtype(call.sparse_indices, {I32})
    with as_tiling(op):
        check_sequences(op, call, call.value)
        for name in "key_quant_mode", "value_quant_mode", "quant_scale_repo_mode", "tile_size", "rope_head_dim":
            given, only = getattr(call, name), getattr(SelectedArguments, name)
            op.require(given == only, f"{name} is {given}; it must be {only}")
        op.check_shape(call.query, (*call.query.shape[:-1], LATENT_DEPTH + ROPE_DEPTH))
        op.check_shape(call.key, (*call.key.shape[:-1], PACKED_DEPTH))
        _check_selection(op, call, _MAX_QUANTIZED_BLOCK)
        outputs = check_outputs(op, outputs, _results(call))
    _QUANTIZED_KERNEL.run(op, call, outputs)


def _sample(dtype: DType) -> dict[str, Any]:
    tokens, ropes = (TensorSpec((1, 2, 1, depth), dtype) for depth in (LATENT_DEPTH, ROPE_DEPTH))
    given = dict.fromkeys(("query", "key", "value"), tokens) | dict.fromkeys(("query_rope", "key_rope"), ropes)
    return given | {"sparse_indices": TensorSpec((1, 2, 1, 1), I32)}


def _quantized_sample(dtype: DType) -> dict[str, Any]:
    query, cache = TensorSpec((1, 2, 1, LATENT_DEPTH + ROPE_DEPTH), dtype), TensorSpec((1, 2, 1, PACKED_DEPTH), I8)
    return _sample(dtype) | {"query": query, "key": cache, "value": cache}


_PLAIN.declare(
    "ops-transformer/attention/sparse_flash_attention",
    "Latent attention in which each token sees the blocks of keys that sparseIndices lists before its first -1. It "
    "follows op-plugin's doc only, and is timed as if every index were used.",
    _plan,
    lambda _, call: _results(call),
    _sample,
)
_QUANTIZED.declare(
    "ops-transformer/attention/kv_quant_sparse_flash_attention",
    "As aclnnSparseFlashAttention. A key is 512 int8, its rotary part and 4 float32 scales, and is the value too. "
    "8-bit floats are not modelled.",
    _plan_quantized,
    lambda _, call: _results(call),
    _quantized_sample,
)
