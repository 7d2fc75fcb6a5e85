"""The limits of the attention operators for inference, and a property of sliding windows over a paged cache."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim as sim
from tests.operators import attention_reference as reference
from tests.operators.harness import launch, refusal_of
from tests.operators.record import Data, Output
from tests.operators.records import sparse_attention as records
from tests.operators.records.attention import SCALE, call_of

A2, NEWEST = "Ascend910B3", "Ascend950PR_9599"
FUSED, INVALID, TILING = "aclnnFusedInferAttentionScoreV4", 161002, 561002


def blank(*shape, dtype="float16"):
    return np.zeros(shape, dtype)


def status(soc, name, values):
    with sim.open_device(soc) as npu:
        refusal = refusal_of(npu, name, call_of(name, **values))
    return refusal.status if refusal else 0


def latent(heads=4, depth=512, sink=None):
    cache, query = blank(1, 1, 16, depth), blank(1, heads, depth)
    values = {"query": query, "key": [cache], "value": [cache], "attention_out": query, "learnable_sink": sink}
    values |= {"query_rope": blank(1, heads, 64), "key_rope": blank(1, 1, 16, 64), "block_size": 16}
    values |= {"block_table": blank(1, 1, dtype="int32"), "actual_seq_lengths": [1], "actual_seq_lengths_kv": [9]}
    return values | {"num_heads": heads, "num_key_value_heads": 1, "input_layout": "TND"}


def joining(count, depth=8):
    return {"lse": [blank(2, dtype="float32")] * count, "local_out": [blank(2, depth)] * count, "out": blank(2, depth)}


def indexing(count):
    return records.indexed(Data("", np.dtype("float16"))) | {
        "sparse_count": count,
        "sparse_indices_out": Output((3, 1, count), np.dtype("int32")),
    }


def selecting(size):
    return records.selected(Data("", np.dtype("float16"))) | {"sparse_block_size": size}


@pytest.mark.parametrize(
    ("soc", "name", "taken", "refused", "wanted"),
    [
        (A2, FUSED, latent(8), latent(6), TILING),
        (A2, FUSED, latent(6, 128), latent(6, 256), TILING),
        (A2, FUSED, latent(4, 128, blank(4)), latent(4, 512, blank(4)), TILING),
        (A2, "aclnnAttentionUpdate", joining(128), joining(129), INVALID),
        (NEWEST, "aclnnAttentionUpdate", joining(16), joining(17), INVALID),
        (A2, "aclnnAttentionUpdate", joining(2, 512), joining(2, 520), INVALID),
        (A2, "aclnnLightningIndexer", indexing(3072), indexing(2049), TILING),
        (A2, "aclnnSparseFlashAttention", selecting(16), selecting(32), TILING),
        (NEWEST, "aclnnSparseFlashAttention", selecting(1), selecting(2), TILING),
    ],
)
def test_both_sides_of_a_limit(soc, name, taken, refused, wanted):
    assert [status(soc, name, x) for x in (taken, refused)] == [0, wanted]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 140), st.integers(0, 370), st.integers(0, 300), st.permutations(range(4)))
def test_a_window_over_any_order_of_blocks(rows, older, window, order):
    data, columns = Data("", np.dtype("float16")), rows + older
    query, cache = data.tensor((rows, 1, 64), -1, 1), data.tensor((4, 128, 64), -1, 1)
    values = {"query": query, "key": [cache], "value": [cache], "attention_out": data.out(query.shape), "num_heads": 1}
    values |= {"block_table": np.array([order], "int32"), "block_size": 128, "atten_mask": reference.TRIANGLE}
    values |= {"actual_seq_lengths": [rows], "actual_seq_lengths_kv": [columns], "input_layout": "TND"}
    with sim.open_device(A2) as npu:
        (found,) = launch(npu, FUSED, call_of(FUSED, **values, sparse_mode=4, pre_tokens=window, next_tokens=0))
        found = found.numpy()
    behind = np.arange(older, columns)[:, None] - np.arange(columns)
    q, k = (x.astype("float64").reshape(1, 1, -1, 64) for x in (query, cache[order].reshape(-1, 64)[:columns]))
    wanted = reference.attention(q, k, k, SCALE, (behind < 0) | (behind > window))[0]
    np.testing.assert_allclose(found.ravel(), wanted.ravel(), atol=1e-3)
