"""Each function gives what the case of its name in vector.asc should leave: pieces, by where they start."""

import re
from pathlib import Path

import numpy as np
import pytest

from ascend_sim import SanitizerError

COUNT = 2048
BUGS = [
    pytest.param(int(found[1]), found[2], found[3], number, id=f"{found[1]}-{found[2]}")
    for number, line in enumerate(Path(__file__).with_name("vector.asc").read_text().splitlines(), 1)
    if (found := re.search(r"// (\d+) ([\w-]+): (.*)", line))
]


def arithmetic(x, y):
    a, b = x[:100].astype(float), y[:100].astype(float)
    pieces = [a / b, np.maximum(a, b), np.minimum(a, 0.25), abs(a) ** 0.5, np.log(abs(a)), np.where(a < 0, a / 2, a)]
    pieces += [[*(3 * a + b), *y[100:128]], a - b, 1 / (1 + np.exp(-a)), abs(a) ** 1.5, np.floor(a)]
    return dict(zip(range(0, COUNT, 128), [*pieces, (a * b)[:3] * [1, 0, 1]], strict=False))


def bits(x, y):
    a, b = x[:64].view(np.int32), y[:64].view(np.int32)
    pieces = [a >> 5, a.view(np.uint32) >> 5, a.view(np.int16) << 3, a | b, (a & b)[:32]]
    return {64 * position: piece.view(np.float32) for position, piece in enumerate(pieces)}


def casts(x, _):
    x = 4 * x[:256]
    return {0: np.clip(np.rint(x.astype(np.float16)), -8, 7), 256: np.trunc(x + np.copysign(0.5, x)) / 2}


def selections(x, y):
    is_less, kept = x < y, x[:100][x[:100] >= 0]
    first_bits = np.where(np.tile(is_less[:64], 2), x[:128], y[:128])
    pieces = {0: np.minimum(x, y)[:200], 256: first_bits, 384: np.where(x >= 0, x, -7)[:128]}
    return pieces | {512: kept, 767: [len(kept)], 768: x[1:128:4]}


def reductions(x, _):
    repeats, rows = x.reshape(-1, 64).astype(float), x[:80].reshape(5, 16)
    pieces = {2 * row: [repeats[row, :50].sum()] for row in range(4)} | {8: repeats[:2].max(1)}
    pieces |= {16 + 8 * row: np.minimum.reduceat(repeats[row, :20], [0, 8, 16]) for row in range(2)}
    pieces |= {32: x[:64:2] + x[1:64:2], 64: [*[x[:1000].sum(dtype=float)] * 2, x[:1000].max(), x[:1000].argmax()]}
    sums = rows[:3].cumsum(1)
    return pieces | {72: rows[:, :13].sum(1), 80: rows[:, :13].max(0), 96: sums, 144: sums[-1]}


def half_sum(x, _):
    sums = x[:256].astype(np.float16)
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    return {0: sums}


def movements(x, _):
    pieces = {0: x[:16].repeat(8), 128: x[102:2:-1], 256: np.arange(5, 105), 384: x[:256].reshape(16, 16).T}
    halves = x[:128].view(np.uint16).reshape(16, 16).T
    return pieces | {640: halves.copy().view(np.float32), 768: x[:6].repeat(8)}


def counted_copy(x, _):
    return {128 * repeat: x[8 * repeat :][:100] for repeat in range(3)}


def sorting(x, _):
    x = np.rint(x[:256])
    order = np.argsort(-x, kind="stable")
    return {0: x[order], 256: order, 512: np.sort(x[:96])[::-1]}


def softmaxes(x, y):
    first, second = x[:128].reshape(4, 32), y[:128].reshape(4, 32)
    whole = np.exp(first[:, :30]) / np.exp(first[:, :30]).sum(1, keepdims=True)
    both = np.hstack([first, second])
    parts = np.exp(both - both.max(1, keepdims=True))
    return {0: np.pad(whole, ((0, 0), (0, 2))), 128: parts[:, 32:], 256: parts.sum(1).repeat(8)}


def gradients_and_norms(x, y):
    rows, grads = x[:128].reshape(4, 32), y[:128].reshape(4, 32)
    gradient = rows * (grads - (rows * grads).sum(1, keepdims=True))
    normed = rows / np.sqrt((rows**2).mean(1, keepdims=True) + 0.5) * y[:32]
    quantised = np.clip(np.rint(rows.astype(np.float16) * 70 + 0.25), -128, 127)
    return {0: gradient, 128: normed, 256: quantised, 384: np.maximum(rows, grads)}


def padded_tail(x, _):
    return {0: np.maximum(x[:13], 0)}


def pools(x, _):
    return {0: 2 * x[:64] + 1}


ROUNDED = [arithmetic, reductions, softmaxes, gradients_and_norms]
EXACT = [bits, casts, selections, half_sum, movements, counted_copy, sorting, padded_tail, pools]


@pytest.fixture
def launch(a2, kernels_of):
    def run(case, given, bug=0):
        kernels = kernels_of("vector.asc", [f"run<{each.__name__}>" for each in ROUNDED + EXACT])
        out = a2.empty(COUNT, np.float32)
        kernels[f"run<{case.__name__}>"].launch(a2, 1, a2.tensor(given), out, bug)
        return out.numpy()

    return run


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", ROUNDED + EXACT)
def test_values(launch, case, seed):
    given = np.random.default_rng(seed).standard_normal((2, COUNT), np.float32)
    expected = np.zeros(COUNT, np.float32)
    for start, piece in case(*given).items():
        expected[start : start + np.size(piece)] = np.ravel(piece)
    tolerance = 1e-5 * (case in ROUNDED)
    np.testing.assert_allclose(launch(case, given), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("bug", "kind", "words", "line"), BUGS)
def test_a_bug_is_named_with_its_line(launch, bug, kind, words, line):
    with pytest.raises(SanitizerError, match=words) as raised:
        launch(bits, np.ones((2, COUNT), np.float32), bug)
    assert raised.value.finding.kind == kind
    assert raised.value.finding.location.endswith(f"vector.asc:{line}")
