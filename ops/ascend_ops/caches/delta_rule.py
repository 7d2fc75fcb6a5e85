"""The gated delta rule: linear attention, whose cache is one matrix for each head."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ascend_ops.caches.pages import updating
from ascend_ops.caches.scatter import from_a2
from ascend_ops.declaring import operator
from ascend_ops.fused.common import launch, like, tiling_requires, tiling_requires_shape
from ascend_ops.kernels import contiguous, view_copy
from ascend_ops.nn.common import present
from ascend_sim.authoring import (
    BF16,
    F32,
    I32,
    Array,
    Chip,
    DType,
    DtypeList,
    Engine,
    Float32,
    Kernel,
    Op,
    Operand,
    Out,
    TensorSpec,
    Work,
    dtype_table,
    stand_in,
    widen,
    within_ulp,
)

#: The most heads, and the largest head.
_RECURRENT_LIMITS, _CHUNKED_LIMITS = (256, 512), (64, 128)
_LONGEST_RECURRENCE = 8
_CHUNK = 64
#: Vector operations for each element of the state and each token.
_STEPS = 7


def _spans(chip: Chip, lengths: Array, tokens: int) -> list[range]:
    ends = np.concatenate([[0], np.cumsum(lengths)])
    chip.check_indices("the running sum of actualSeqLengths", ends, 0, tokens + 1)
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def _recur(
    chip: Chip, out: Array, state: Array, tokens: range, inputs: Sequence[Any], scale: float
) -> Iterator[tuple[int, Array]]:
    """Writes each token's result, and gives the state after it."""
    query, key, value, beta, gate, key_gate = inputs
    state, group = np.array(widen(state)), value.shape[1] // key.shape[1]
    for at in tokens:
        q, k = (np.repeat(widen(x[at]), group, 0) for x in (query, key))
        for decay in (x for x in (gate, key_gate) if x is not None):
            state *= np.exp(decay[at]).reshape(len(state), 1, -1)
        change = widen(beta[at])[:, None, None] * (widen(value[at])[..., None] - state @ k[..., None])
        state += change * k[:, None]
        chip.store(out[at], (state @ (q * np.float32(scale))[..., None])[..., 0])
        yield at, state


def _recurrent(chip: Chip, out: Array, states: Array, *inputs: Any, scale: float) -> None:
    *projections, _, lengths, places, gate, key_gate, accepted = inputs
    chip.check_indices("actualSeqLengths", lengths, 0, _LONGEST_RECURRENCE + 1)
    for sequence, tokens in enumerate(_spans(chip, lengths, len(out))):
        if not tokens:
            continue
        own, count = places[tokens], np.array(1 if accepted is None else accepted[sequence])
        chip.check_indices(f"ssmStateIndices of sequence {sequence}", own, 0, len(states))
        chip.check_indices(f"numAcceptedTokens[{sequence}]", count, 1, len(own) + 1)
        chip.reach(states, own)
        for at, state in _recur(chip, out, states[own[count - 1]], tokens, [*projections, gate, key_gate], scale):
            chip.store(states[places[at]], state)


def _chunked(chip: Chip, out: Array, final: Array, *inputs: Any, scale: float) -> None:
    *projections, initial, lengths, gate = inputs
    for sequence, tokens in enumerate(_spans(chip, lengths, len(out))):
        state = widen(initial[sequence])
        for _, state in _recur(chip, out, initial[sequence], tokens, [*projections, gate, None], scale):  # noqa: B007
            pass
        chip.store(final[sequence], state)


def _recurrent_work(out: Operand, states: Operand, *inputs: Any, scale: float) -> Work:
    """A state is read for each sequence, and written for each token."""
    one, read = states.nbytes // states.shape[0], sum(x.nbytes for x in inputs[:4])
    elements = out.size * states.shape[3]
    moved = read + inputs[5].size * one, out.nbytes + out.shape[0] * one
    return Work("arithmetic", *moved, F32, vector_operations=_STEPS * elements, elements=elements)


def _chunked_work(out: Operand, final: Operand, *inputs: Any, scale: float) -> Work:
    """Each token meets the state in three products, and the tokens of its chunk in five."""
    (tokens, heads, value_depth), depth = out.shape, final.shape[3]
    per_token = 3 * depth * value_depth + _CHUNK * (3 * depth + 2 * value_depth)
    return Work(
        "softmax",
        sum(x.nbytes for x in present(*inputs)),
        out.nbytes + final.nbytes,
        out.dtype,
        cube_operations=2 * tokens * heads * per_token,
        product=(heads * -(-tokens // _CHUNK), _CHUNK, value_depth, depth),
        vector_operations=_STEPS * tokens * heads * _CHUNK,
        elements=tokens * heads * _CHUNK,
    )


_RECURRENT = Kernel(
    "RecurrentGatedDeltaRule",
    engine=from_a2,
    compute=_recurrent,
    work=_recurrent_work,
    fidelity=within_ulp(2, "a chosen tolerance: the sums are float32, in another order", of_magnitudes=True),
    hardware=lambda out, _, *inputs, scale: [("aclnnRecurrentGatedDeltaRule", *inputs, scale, out)],
    copies=[4],  # most states are not in use
    writes_part_of=(0, 1),
    paged=(1, 6),
)
_CHUNKED = Kernel(
    "ChunkGatedDeltaRule",
    engine=lambda soc, *_, **__: Engine.MIX_AIC if soc.arch.has("a2_kernels") else None,
    compute=_chunked,
    work=_chunked_work,
    fidelity=stand_in("the recurrence in float32, where the chip multiplies chunks of tokens in bfloat16"),
    hardware=lambda out, final, *inputs, scale: [("aclnnChunkGatedDeltaRule", *inputs, scale, out, final)],
)


def _check(op: Op, tensors: Sequence[Any], state_dtypes: DtypeList, limits: tuple[int, int]) -> None:
    query, key, value, beta, state, lengths, gate, out = tensors
    op.check_dtype(query, {BF16})
    op.check_same_dtype(query, key, value, beta, out)
    op.check_dtype(state, state_dtypes)
    op.check_dtype(lengths, {I32})
    for x in present(gate):
        op.check_dtype(x, {F32})
    for x, rank in (query, 3), (value, 3), (state, 4), (lengths, 1):
        tiling_requires(op, x.ndim == rank and x.size, f"{x.name} is {list(x.shape)}; it needs {rank} sizes above 0")
    (tokens, key_heads, depth), (_, heads, value_depth) = query.shape, value.shape
    tiling_requires_shape(op, query.shape, key)
    tiling_requires_shape(op, (tokens, heads, value_depth), value, out)
    tiling_requires_shape(op, (tokens, heads), beta, gate)
    tiling_requires_shape(op, (state.shape[0], heads, value_depth, depth), state)
    reason = f"the value has {heads} heads; they must be a multiple of the key's {key_heads}, and at most {limits[0]}"
    tiling_requires(op, heads % key_heads == 0 and heads <= limits[0], reason)
    tiling_requires(op, max(depth, value_depth) <= limits[1], f"a head has at most {limits[1]} elements")


def _sample(dtype: DType) -> tuple[Any, ...]:
    shapes = (2, 1, 16), (2, 1, 16), (2, 2, 16), (2, 2), (2, 2, 16, 16)
    return *(TensorSpec(shape, dtype) for shape in shapes), np.ones(2, I32)


@operator(
    "aclnnRecurrentGatedDeltaRule",
    "ops-transformer/attention/recurrent_gated_delta_rule",
    outputs=lambda _, query, key, value, *__: TensorSpec(value.shape, BF16),
    sample=lambda dtype: (*_sample(dtype), np.array([1, 0], I32), None, None, None, 0.25),
)
def _recurrent_rule(
    op: Op,
    query: Operand,
    key: Operand,
    value: Operand,
    beta: Operand,
    state_ref: Out,
    actual_seq_lengths: Operand,
    ssm_state_indices: Operand,
    g: Operand | None,
    gk: Operand | None,
    num_accepted_tokens: Operand | None,
    scale_value: Float32,
    out: Out,
) -> None:
    """For up to 8 tokens of each sequence: S = aS + beta (v - aSk) k, with a = exp(g + gk), and out = scale Sq.

    A sequence starts from the state of its last accepted token, and each token stores its own. It follows the doc.
    """
    _check(op, [query, key, value, beta, state_ref, actual_seq_lengths, g, out], {BF16, F32}, _RECURRENT_LIMITS)
    op.check_same_dtype(actual_seq_lengths, *present(ssm_state_indices, num_accepted_tokens))
    for x in present(gk):
        op.check_dtype(x, {F32})
    tiling_requires_shape(op, (*beta.shape, key.shape[2]), gk)
    tiling_requires_shape(op, key.shape[:1], ssm_state_indices)
    tiling_requires_shape(op, actual_seq_lengths.shape, num_accepted_tokens)
    given = query, key, value, beta, actual_seq_lengths, ssm_state_indices, g, gk, num_accepted_tokens
    dense, result = [x and contiguous(op, x) for x in given], op.temporary(like(out))
    with updating(op, state_ref) as states:
        op.run_many(_RECURRENT, *dense[:4], *states, *dense[4:], outputs=[result, *states], scale=scale_value)
    view_copy(op, result, out)


@operator(
    "aclnnChunkGatedDeltaRule",
    "ops-transformer/attention/chunk_gated_delta_rule",
    outputs=lambda _, query, key, value, beta, state, *__: (TensorSpec(value.shape, BF16), like(state)),
    sample=lambda dtype: (*_sample(dtype), None, 0.25),
)
def _chunked_rule(
    op: Op,
    query: Operand,
    key: Operand,
    value: Operand,
    beta: Operand,
    initial_state: Operand,
    actual_seq_lengths: Operand,
    g_optional: Operand | None,
    scale_value: Float32,
    out: Out,
    final_state: Out,
) -> None:
    """As aclnnRecurrentGatedDeltaRule, for sequences of any length, with one state for each. It follows the doc."""
    inputs = query, key, value, beta, initial_state, actual_seq_lengths, g_optional
    _check(op, [*inputs, out], dtype_table(BF16, regbase={F32}), _CHUNKED_LIMITS)
    op.check_same_dtype(initial_state, final_state)
    tiling_requires_shape(op, (actual_seq_lengths.size, *initial_state.shape[1:]), initial_state, final_state)
    launch(op, _CHUNKED, inputs, [out, final_state], scale=scale_value)
