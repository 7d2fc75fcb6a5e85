"""The limits and quirks of the operators for mixtures of experts, and the 950's narrow formats."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim as sim
from ascend_sim import AclError, SanitizerError, TensorSpec
from ascend_sim.authoring import BF16, F8_E4M3, F8_E8M0, invoke

X, IDS = TensorSpec((4, 32), "float16"), TensorSpec((4, 2), "int32")


def gate(experts=8, k=2, kept=1, groups=1, by_two=0, renorm=0):
    return (
        "aclnnMoeGatingTopK",
        TensorSpec((2, experts), "float16"),
        None,
        k,
        kept,
        groups,
        by_two,
        renorm,
        1,
        False,
        1.0,
        0.0,
    )


def sort(experts=4, capacity=-1, pads=0, counting=1, bounds=(), by_row=0):
    return "aclnnMoeInitRoutingV3", X, IDS, None, None, -1, capacity, experts, pads, counting, True, -1, bounds, by_row


def run(npu, name, *arguments):
    return invoke(
        name, *(npu.tensor(np.zeros(x.shape, x.dtype)) if isinstance(x, TensorSpec) else x for x in arguments)
    )


@pytest.mark.parametrize(
    ("taken", "refused", "reason"),
    [
        (gate(2048), gate(2049), "2048 at most"),
        (gate(k=4, groups=2), gate(k=5, groups=2), "4 experts that are kept"),
        (gate(128, groups=64), gate(130, groups=65), "padded to 32"),
        (gate(k=1, groups=4, by_two=1), gate(k=1, groups=8, by_two=1), "two experts"),
        (gate(), gate(renorm=1), "renorm"),
        (sort(10240), sort(10241), "1 to 10240"),
        (sort(5120, counting=2), sort(5121, counting=2), "1 to 5120"),
        (sort(capacity=4, pads=1), sort(capacity=5, pads=1), "4 at most"),
        (sort(bounds=[1, 4]), sort(bounds=[1, 5]), "active experts"),
        (sort(by_row=1), sort(capacity=2, pads=1, by_row=1), "rowIdxType must be 0"),
    ],
)
def test_both_sides_of_each_limit(taken, refused, reason):
    with sim.open_device("A2") as npu:
        run(npu, *taken)
        with pytest.raises(AclError, match=reason):
            run(npu, *refused)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(-1, 6), min_size=2, max_size=16), st.integers(0, 4))
def test_each_active_choice_finds_its_token(choices, first):
    ids = np.array(choices[: len(choices) // 2 * 2], np.int32).reshape(-1, 2)
    with sim.open_device("A2") as npu:
        x = npu.tensor(np.arange(len(ids))[:, None], "float32")
        outs = invoke("aclnnMoeInitRoutingV3", x, npu.tensor(ids), None, None, -1, -1, 6, 0, 1, True, -1, [first, 6], 0)
        rows, places, counts = (out.numpy() for out in outs[:3])
    active = (ids.ravel() >= first) & (ids.ravel() < 6)
    assert (places >= 0).tolist() == active.tolist()
    assert rows[places[active], 0].tolist() == (np.flatnonzero(active) // 2).tolist()
    assert counts.tolist() == [np.count_nonzero(ids == expert) for expert in range(first, 6)]
    assert np.isnan(rows[active.sum() :]).all()


def test_counts_that_outnumber_the_tokens_are_a_finding():
    with pytest.raises(SanitizerError, match="sum of expertTokenNumPerRank"), sim.open_device("A2") as npu:
        run(npu, "aclnnMoeReRouting", X, npu.tensor([[3, 2]], "int32"), None, 1, 0)[0].numpy()


def test_an_mx_layer_on_the_950():
    """Small whole numbers times powers of two lose nothing in e4m3."""
    rng = np.random.default_rng(0)
    x = rng.integers(-7, 8, (2, 64)) * np.repeat([1, 16], 32)
    weight, powers = rng.integers(-3, 4, (2, 128, 64)), rng.integers(-2, 2, (2, 128, 1, 2))
    sums = np.einsum("mk,mnk->mn", x[::-1], weight * np.repeat(2.0 ** powers[:, :, 0], 32, -1))
    with sim.open_device("950") as npu:
        ids, sorting = npu.tensor([[1], [0]], "int32"), (-1, -1, 2, 0, 0, True, 3, [], 0)
        rows, _, ends, scales = invoke("aclnnMoeInitRoutingV3", npu.tensor(x.astype(BF16)), ids, None, None, *sorting)
        scales = npu.tensor(scales.numpy().reshape(2, 1, 2))
        weights = [npu.tensor(weight.astype(F8_E4M3).transpose(0, 2, 1))]
        of_weights = [npu.tensor((2.0**powers).astype(F8_E8M0).transpose(0, 2, 1, 3))]
        out, extras = npu.empty((2, 128), "float32"), (None, of_weights, None, None, None, [scales])
        npu.call(
            "aclnnGroupedMatmulV4", [rows], weights, *extras, ends, None, None, None, 2, 0, 0, 0, [out], None, None
        )
        assert out.numpy().tolist() == sums.tolist()
        inputs = rows, weights, of_weights, None, None, scales, None, ends
        values, steps = (
            y.numpy().astype(float) for y in invoke("aclnnGroupedMatmulSwigluQuantV2", *inputs, 2, 0, 2, 0, None)
        )
    active = sums[:, :64] * (1 + np.tanh(sums[:, :64] / 2)) / 2 * sums[:, 64:]
    steps = np.repeat(steps[:, 0], 32, 1)
    assert (np.abs(values * steps - active) <= np.abs(active) / 8 + steps / 512).all()
