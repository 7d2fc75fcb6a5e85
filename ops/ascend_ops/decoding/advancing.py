"""Moves a server's inputs on by one step of decoding, in place: tokens, positions, lengths and slots of the cache."""

from typing import Any

import numpy as np

from ascend_ops.declaring import operator
from ascend_ops.experts.whole import check_each, moving_rows
from ascend_ops.fused.common import tiling_requires, tiling_requires_shape
from ascend_ops.kernels import contiguous
from ascend_sim.authoring import (
    EXACT,
    I64,
    Array,
    Chip,
    DType,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    dtype_table,
    on_cores,
)

_SOURCE = "ops-nn/optim/advance_step/op_host/advance_step_tiling.cpp"
_MOST_SEQUENCES = 200_000_000


def _advance(chip: Chip, *tensors: Array, sizes: tuple[int, int, int], cores: int) -> None:
    tokens, positions, lengths, slots, sampled, table = (x.reshape(-1) for x in tensors)
    (sequences, queries, block_size), own = sizes, np.arange(min(sizes[1], cores))
    padding, places = slice(queries, sequences, cores), lengths[own]
    chip.check_indices("seqLens // blockSize", places // block_size, 0, table.size)
    tokens[padding], positions[padding], slots[padding] = 0, 0, -1
    tokens[own], positions[own], lengths[own] = sampled[own], places, places + 1
    slots[own] = (table[places // block_size] + table.size // sequences * own) * block_size + places % block_size


def _advance_drafts(chip: Chip, *tensors: Array, sizes: tuple[int, int, int]) -> None:
    tokens, positions, lengths, slots, sampled, table, drafts, accepted = (x.reshape(sizes[0], -1) for x in tensors)
    places, block_size = positions + accepted + 1, sizes[2]
    last = np.pad(sampled, [(0, 0), (0, 1)], constant_values=-1).argmin(1)[:, None] - 1
    chip.check_indices("the place of the last sampled token", last, 0, sampled.shape[1])
    chip.check_indices("inputPositions // blockSize", places // block_size, 0, table.shape[1])
    tokens[...] = np.concatenate([np.take_along_axis(sampled, last, 1), drafts], 1)
    positions[...], lengths[...] = places, places + 1
    slots[...] = np.take_along_axis(table, places // block_size, 1) * block_size + places % block_size


def _kernel(name: str, compute: Any) -> Kernel:
    def on_card(tokens: Operand, *rest: Operand, sizes: tuple[int, ...], **_: object) -> Any:
        return [(name, tokens, rest[3], *rest[:3], *rest[4:], *sizes)]

    return Kernel(
        "AdvanceStep",
        compute=compute,
        engine=on_cores(dtype_table(a2_kernels=[I64]), otherwise=None),
        work=lambda tokens, *_, **__: moving_rows(tokens, 4 * tokens.nbytes),
        fidelity=EXACT,
        hardware=on_card,
        copies=[1],
        writes_part_of=range(4),
    )


_ADVANCE, _ADVANCE_DRAFTS = _kernel("aclnnAdvanceStep", _advance), _kernel("aclnnAdvanceStepV2", _advance_drafts)


def _run(op: Op, kernel: Kernel, state: list[Operand], inputs: list[Operand], **attributes: Any) -> None:
    for x in state:
        op.require(x.is_contiguous, f"{x.name} is {x!r}; it must be contiguous")
    op.run_many(kernel, *(contiguous(op, x) for x in inputs), outputs=state, **attributes)


def _sample(dtype: DType, width: int, queries: int) -> tuple[TensorSpec, ...]:
    state = TensorSpec((2 * width,), dtype)
    return state, TensorSpec((queries, width), dtype), state, state, state, TensorSpec((2, 4), dtype)


@operator("aclnnAdvanceStep", _SOURCE, sample=lambda dtype: (*_sample(dtype, 1, 1), 2, 1, 16))
def _advance_step(
    op: Op,
    input_tokens: Out,
    sampled_token_ids: Operand,
    input_positions: Out,
    seq_lens: Out,
    slot_mapping: Out,
    block_tables: Operand,
    num_seqs: int,
    num_queries: int,
    block_size: int,
) -> None:
    """Gives each query its sampled token, its next position and its slot. The other sequences are padding.

    The kernel differs from vLLM's. It advances no more queries than the SoC has vector cores, and clears one sequence
    in that many of the padding. It reads each block number from the table's first row, and adds the row's offset to it.
    """
    state, sizes = [input_tokens, input_positions, seq_lens, slot_mapping], (num_seqs, num_queries, block_size)
    check_each(op, I64, *state, sampled_token_ids, block_tables)
    fits = 0 < num_queries < num_seqs < _MOST_SEQUENCES and block_size > 0
    tiling_requires(op, fits, "numQueries and blockSize must be positive, and numSeqs above numQueries")
    for x in *state, block_tables:
        tiling_requires(op, x.size and x.shape[:1] == (num_seqs,), f"{x.name} must have {num_seqs} rows")
    tiling_requires_shape(op, (num_queries, 1), sampled_token_ids)
    _run(op, _ADVANCE, state, [sampled_token_ids, block_tables], sizes=sizes, cores=op.soc.vector_cores)


@operator(
    "aclnnAdvanceStepV2",
    _SOURCE,
    sample=lambda dtype: (*_sample(dtype, 2, 2), TensorSpec((2, 1), dtype), TensorSpec((2,), dtype), 2, 2, 16),
)
def _advance_step_v2(
    op: Op,
    input_tokens: Out,
    sampled_token_ids: Operand,
    input_positions: Out,
    seq_lens: Out,
    slot_mapping: Out,
    block_tables: Operand,
    spec_token: Operand,
    accepted_num: Operand,
    num_seqs: int,
    num_queries: int,
    block_size: int,
) -> None:
    """For speculative decoding: a sequence's last sampled token before any -1, and then its drafts.

    Its positions move on by acceptedNum + 1, and its slots come from its own row of the table.
    """
    state, sizes = [input_tokens, input_positions, seq_lens, slot_mapping], (num_seqs, num_queries, block_size)
    inputs = [sampled_token_ids, block_tables, spec_token, accepted_num]
    check_each(op, I64, *state, *inputs)
    tiling_requires(op, min(sizes) > 0, "numSeqs, numQueries and blockSize must be positive")
    for x in spec_token, block_tables:
        tiling_requires(op, x.size and x.shape[:-1] == (num_seqs,), f"{x.name} must be a matrix of {num_seqs} rows")
    width = spec_token.shape[1] + 1
    tiling_requires_shape(op, (num_seqs * width,), *state)
    tiling_requires_shape(op, (num_seqs, width), sampled_token_ids)
    tiling_requires_shape(op, (num_seqs,), accepted_num)
    _run(op, _ADVANCE_DRAFTS, state, inputs, sizes=sizes)
