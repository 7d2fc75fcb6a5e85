"""aclnnLightningIndexer and aclnnQuantLightningIndexer, which choose the keys for sparse attention."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_ops.attention.generated import SingleKernel, as_tiling, check_outputs
from ascend_ops.attention.ragged import RaggedArguments, check_sequences, most_keys, sequences
from ascend_ops.attention.signatures import Outputs, Signature
from ascend_sim.authoring import (
    BF16,
    F16,
    F32,
    I8,
    I32,
    Chip,
    DType,
    NotModelledError,
    Op,
    Operand,
    TensorSpec,
    Work,
    stand_in,
    widen,
)

_DEPTH, _MAX_HEADS, _REGBASE_HEADS = 128, 64, (8, 16, 24, 32, 64)
_MAX_COUNT, _LARGER_COUNTS = 2048, range(3072, 8193, 1024)
#: Scores of this many queries are held at once.
_ROWS = 32
#: Vector operations for each score: the ReLU, the weight and the sum.
_STEPS = 3
_FIDELITY = stand_in("scores are float32, and the first of equal ones wins; the chip may order near ties otherwise")


@dataclass(frozen=True, kw_only=True)
class IndexerArguments(RaggedArguments):
    weights: Operand
    query_dequant_scale: Operand | None = None
    key_dequant_scale: Operand | None = None
    query_quant_mode: int = 0
    key_quant_mode: int = 0
    sparse_count: int = _MAX_COUNT
    return_values: bool = False


def _choose(chip: Chip, x: Any) -> None:
    is_quantized, values = x.query.dtype == I8, getattr(x, "sparse_values", None)
    x.sparse_indices[...] = -1
    if values is not None:
        values[...] = -np.inf
    for sequence in sequences(chip, x, x.key_dequant_scale):
        keys, weights = sequence.keys(x.key).astype(F32), widen(x.weights[sequence.queries])
        if is_quantized:
            keys *= widen(sequence.keys(x.key_dequant_scale))[:, None]
        for first in range(0, len(weights), _ROWS):
            rows = slice(first, first + _ROWS)
            products = x.query[sequence.queries][rows].astype(F32) @ keys.T
            if is_quantized:
                products *= widen(x.query_dequant_scale[sequence.queries][rows])[..., None]
            scores = (weights[rows, None] @ np.maximum(products, 0))[:, 0]
            visible = sequence.visible[rows, None]
            scores[np.arange(len(keys)) >= visible] = -np.inf
            best = np.argsort(-scores, axis=1, kind="stable")[:, : x.sparse_count]
            place = rows, 0, slice(best.shape[1])
            x.sparse_indices[sequence.queries][place] = np.where(best < visible, best, -1)
            if values is not None:
                chip.store(values[sequence.queries][place], np.take_along_axis(scores, best, 1))


def _work(x: Any) -> Work:
    """The lengths are on the device, so each sequence counts as the longest that the shapes allow."""
    rows, keys = x.query.size // _DEPTH, most_keys(x)
    batch = x.actual_seq_lengths_query.size if x.layout_query == "TND" else x.query.shape[0]
    cached = min(x.key.nbytes, batch * keys * _DEPTH * x.key.dtype.itemsize)
    return Work(
        "softmax",
        x.query.nbytes + x.weights.nbytes + cached,
        x.sparse_indices.nbytes,
        x.query.dtype,
        cube_operations=2 * rows * keys * _DEPTH,
        product=(batch, -(-rows // batch), keys, _DEPTH),
        result_dtype=F32,
        vector_operations=rows * keys * _STEPS,
        elements=rows * keys,
    )


def _results(call: IndexerArguments) -> dict[str, TensorSpec]:
    shape = (*call.query.shape[:-2], 1, max(call.sparse_count, 0))
    values = TensorSpec(shape if call.return_values else (0,), call.query.dtype)
    return {"sparse_indices": TensorSpec(shape, I32), "sparse_values": values}


def _check_sizes(op: Op, call: IndexerArguments, *caches: Operand) -> None:
    check_sequences(op, call, *caches)
    heads, count = call.query.shape[-2], call.sparse_count
    op.require(call.query.shape[-1] == call.key.shape[-1] == _DEPTH, f"the query and the key need heads of {_DEPTH}")
    op.require(heads <= _MAX_HEADS, f"there are {heads} heads; the limit is {_MAX_HEADS}")
    op.require(
        heads in _REGBASE_HEADS or not op.has("regbase"), f"there are {heads} heads; use one of {_REGBASE_HEADS}"
    )
    op.check_shape(call.weights, call.query.shape[:-1])
    fits = 0 < count <= _MAX_COUNT or (count in _LARGER_COUNTS and call.query.dtype != I8)
    op.require(fits, f"sparseCount is {count}; use 1 to {_MAX_COUNT}, or without int8 a multiple of 1024 up to 8192")


_LENGTHS = "actual_seq_lengths_query actual_seq_lengths_key block_table"
_SETTINGS = "layout_query layout_key sparse_count sparse_mode pre_tokens next_tokens"
_PLAIN = Signature(
    "aclnnLightningIndexer",
    IndexerArguments,
    f"query key weights {_LENGTHS} {_SETTINGS} return_values >sparse_indices >sparse_values?",
)
_QUANTIZED = Signature(
    "aclnnQuantLightningIndexer",
    IndexerArguments,
    f"""query key weights query_dequant_scale=query_dequant_scale key_dequant_scale=key_dequant_scale {_LENGTHS}
    query_quant_mode key_quant_mode {_SETTINGS} >sparse_indices=out""",
)
_PADDED = "query", "weights", "block_table"
_PLAIN_KERNEL = SingleKernel(
    _PLAIN, "LightningIndexer", _choose, _work, partly_read=_PADDED, caches=["key"], fidelity=_FIDELITY
)
_QUANTIZED_KERNEL = SingleKernel(
    _QUANTIZED,
    "QuantLightningIndexer",
    _choose,
    _work,
    partly_read=(*_PADDED, "query_dequant_scale"),
    caches=["key", "key_dequant_scale"],
    fidelity=_FIDELITY,
)


def _index(op: Op, call: IndexerArguments, outputs: Outputs) -> None:
    op.check_dtype(call.query, {F16, BF16})
    op.check_same_dtype(call.query, call.key)
    op.check_dtype(call.weights, {call.query.dtype} if op.has("regbase") else {call.query.dtype, F32})
    with as_tiling(op):
        _check_sizes(op, call)
        op.require(not (call.return_values and call.block_table), "returnValues goes with no paged cache")
        outputs = check_outputs(op, outputs, _results(call))
    _PLAIN_KERNEL.run(op, call, outputs)


def _index_quantized(op: Op, call: IndexerArguments, outputs: Outputs) -> None:
    if call.query_dequant_scale is None or call.key_dequant_scale is None:
        op.refuse_null("keyDequantScale" if call.query_dequant_scale else "queryDequantScale")
    if op.has("regbase") and call.query.dtype.name.startswith("float8"):
        raise NotModelledError(f"{op.name} is not modelled with {call.query.dtype}")
    op.check_dtype(call.query, {I8})
    op.check_same_dtype(call.query, call.key)
    for x in call.weights, call.query_dequant_scale, call.key_dequant_scale:
        op.check_dtype(x, {F16})
    with as_tiling(op):
        op.require(call.query_quant_mode == call.key_quant_mode == 0, "queryQuantMode and keyQuantMode must be 0")
        _check_sizes(op, call, call.key_dequant_scale)
        op.check_same_shape(call.weights, call.query_dequant_scale)
        op.check_shape(call.key_dequant_scale, call.key.shape[:-1])
        outputs = check_outputs(op, outputs, _results(call))
    _QUANTIZED_KERNEL.run(op, call, outputs)


def _sample(dtype: DType) -> dict[str, Any]:
    weights = TensorSpec((1, 2, 8), F16 if dtype == I8 else dtype)
    query, key = TensorSpec((1, 2, 8, _DEPTH), dtype), TensorSpec((1, 16, 1, _DEPTH), dtype)
    scales = {"query_dequant_scale": weights, "key_dequant_scale": TensorSpec((1, 16, 1), F16)}
    return {"query": query, "key": key, "weights": weights, "sparse_count": 4} | scales


_PLAIN.declare(
    "ops-transformer/attention/lightning_indexer",
    "For each token, the keys with the largest weights @ relu(query @ key.T), best first, and then -1. It follows "
    "op-plugin's doc only. It is timed as if each sequence were as long as the shapes allow.",
    _index,
    lambda _, call: _results(call),
    _sample,
)
_QUANTIZED.declare(
    "ops-transformer/attention/quant_lightning_indexer",
    "As aclnnLightningIndexer, for int8 with a scale for each head of each token. 8-bit floats are not modelled.",
    _index_quantized,
    lambda _, call: _results(call),
    _sample,
)
