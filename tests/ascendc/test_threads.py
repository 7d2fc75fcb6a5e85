"""Each function gives what the case of its name in threads.asc should leave."""

import numpy as np
import pytest

from ascend_sim import SanitizerError
from tests.ascendc.bugs import bugs_in


def histogram(x):
    return [np.bincount(x % 128, minlength=128), [x.max()]]


def warps(x):
    lanes, pairs, eights = (x[:256].reshape(-1, width) for width in (32, 2, 8))
    odd_maxima = np.arange(32) % 2 * lanes[:, 1::2].max(1, keepdims=True)
    votes = np.packbits(lanes % 2, bitorder="little").view(np.int32)
    return [lanes.cumsum(1), pairs[:, ::-1].ravel() - eights[:, 2].repeat(8), odd_maxima, votes.repeat(32)]


def divide(x):
    return [x[:256] // np.arange(1, 257)]


def faulty(x):
    return [x[:256].reshape(2, -1)[:, ::-1]]


CASES = [histogram, warps, divide, faulty]


@pytest.fixture
def launch(a950, kernels_of):
    def run(case, x, bug=0):
        kernels = kernels_of(
            "threads.asc", [f"run<{each.__name__}>" for each in CASES], "Ascend950PR_9599", auto_sync=False
        )
        out = a950.tensor(np.zeros(1024, np.int32))
        kernels[f"run<{case.__name__}>"].launch(a950, 2, a950.tensor(x), out, bug)
        return out.numpy()

    return run


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_values(launch, case, seed):
    x = np.random.default_rng(seed).integers(0, 2**24, 1000, np.int32)
    expected = np.concatenate([np.ravel(piece) for piece in case(x)])
    np.testing.assert_array_equal(launch(case, x), np.pad(expected, (0, 1024 - expected.size)))


@pytest.mark.parametrize(("bug", "kind", "words", "line"), bugs_in("threads.asc"))
def test_a_bug_is_named_with_its_line(launch, bug, kind, words, line):
    with pytest.raises(SanitizerError, match=words) as raised:
        launch(faulty, np.ones(1000, np.int32), bug)
    assert raised.value.finding.kind == kind
    assert raised.value.finding.location.endswith(f"threads.asc:{line}")


def test_data_sync_barrier_orders_a_scalar_store_before_threads(launch):
    assert list(launch(faulty, np.ones(1000, np.int32), 8)[:3]) == [42, 42, 0]
