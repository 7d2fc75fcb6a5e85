"""Each function gives the rows that the case of its name in registers.asc should leave."""

import ml_dtypes
import numpy as np
import pytest

from ascend_sim import SanitizerError
from ascend_sim.core.rounding import rounded
from tests.ascendc.bugs import bugs_in

COUNT, LANES = 2048, 64
SOC = "Ascend950PR_9599"
FIRST_LANES = np.arange(LANES)
NARROW = {
    "half": np.float16,
    "bfloat16_t": ml_dtypes.bfloat16,
    "fp8_e4m3fn_t": ml_dtypes.float8_e4m3fn,
    "fp8_e5m2_t": ml_dtypes.float8_e5m2,
}


def bits(values, dtype):
    return np.asarray(values).astype(dtype).view(np.float32)


def arithmetic(x, y):
    a, b = x[:LANES], y[:LANES]
    sums, is_early = np.where(FIRST_LANES < 40, a + b, 0), FIRST_LANES < 40
    fused = a.astype(np.longdouble) * b + a / b
    chosen = np.where((a < b) & is_early | (a <= 0), a, b)
    rows = [sums, np.where(FIRST_LANES % 3, sums, np.maximum(a, b)), a / b, fused, chosen]
    return [*rows, np.zeros(LANES), np.full(LANES, 2.0**-70), 5 + FIRST_LANES[::-1]]


def integers(x, y):
    a, b = x[:LANES].view(np.int32), y[:LANES].view(np.int32)
    products, tripled = a.astype(np.int64) * b, 3 * x[:128].view(np.int64)
    borrows = -(a.view(np.uint32) < b.view(np.uint32)).astype(int)
    counts = np.bincount(a.view(np.uint8), minlength=256).cumsum()[128:] + 1
    words = [bits(each, np.int32) for each in (products, products >> 32, a >> 7, borrows)]
    return [*words, tripled.view(np.float32), bits(tripled >> 32, np.int32), bits(counts, np.uint16)]


def distributions(x, _):
    halves = x.view(np.uint16)[:LANES]
    rows = [np.full(LANES, x[3]), x[80:88].repeat(8), np.tile(x[8:16], 8), bits(halves, np.uint32)]
    rows += [halves.repeat(2).view(np.float32), x[:192].reshape(8, 24)[:, :8], x[:128].reshape(-1, 2)[:, ::-1]]
    rows += [bits(x[:128:2].view(np.uint32), np.uint16), [0, x[1]], np.zeros(6)]
    rows += [x[:16:2], np.zeros(8), x[16:20:2], np.zeros(7)]
    return [*rows, x[5:155].reshape(3, 50)[:, :21]]


def movements(x, y):
    a, b = x[:LANES], y[:LANES]
    scattered = np.zeros(LANES)
    scattered[:48:3] = a[:16]
    rows = [np.stack([a, b], 1), a[::2], b[::2], a[1::2], b[1::2], x[:192:3], a[3 * FIRST_LANES % LANES], scattered]
    rows += [bits(a.view(np.int16)[LANES:], np.int32), bits((a > 0).cumsum() - (a > 0), np.int32)]
    return [*rows, a[a > 0], b[a > 0]]


def reductions(x, _):
    a = x[:LANES]
    tree = np.where(FIRST_LANES < 50, a, 0)
    while tree.size > 1:
        tree = tree[::2] + tree[1::2]
    rows = [tree, np.append(a[:50].max(), bits([a[:50].argmax()], np.int32)), a.reshape(8, 8).min(1), a[::2] + a[1::2]]
    return [np.pad(row, (0, LANES - row.size)) for row in rows]


def saturation(x, _):
    """A trait's NO_SAT counts only after SetCtrlSpr."""
    scaled = x[:LANES] * np.float32(30000)
    clipped = [np.clip(each(scaled), -(2**15), 2**15 - 1).astype(int) for each in (np.rint, np.floor)]
    wrapped = [each(scaled).astype(int) for each in (np.rint, np.ceil)]
    return [bits(row, np.uint32) for odd, even in (clipped, wrapped) for row in (odd << 16, even & 0xFFFF)]


def faulty(x, _):
    return [x[-8:] + x[:8]]


def tensors(x, _):
    transposed = np.pad(x[:15].reshape(3, 5).T, ((0, 1), (1, 2)), constant_values=9)
    looped = [x[10 * outer + 100 * inner :][:8] for outer in range(3) for inner in range(2)]
    published = bits([0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1], np.uint32)  # Random123's known answer
    rows = [transposed, x[:40].reshape(8, 5)[:, :3], looped, x[:32], x[:32].reshape(-1, 2).T, published]
    rows += [np.where(np.unpackbits(published[:1].view(np.uint8), bitorder="little"), 7, x[:32])]
    return [np.pad(np.ravel(row), (0, LANES - np.size(row))) for row in rows]


CASES = [arithmetic, integers, distributions, movements, reductions, saturation, faulty]
NAMES = [*(case.__name__ for case in CASES), *(f"round_trip<{name}>" for name in [*NARROW, "hifloat8_t"]), "chains"]


@pytest.fixture
def launch(a950, kernels_of):
    def run(name, given, bug=0):
        kernels = kernels_of("registers.asc", ["tensors", *(f"run<{each}>" for each in NAMES)], SOC)
        out = a950.empty(COUNT, np.float32)
        kernels[name if name in kernels else f"run<{name}>"].launch(a950, 1, a950.tensor(given), out, bug)
        return out.numpy()

    return run


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", [*CASES, tensors])
def test_values_are_exact(launch, case, seed):
    given = np.random.default_rng(seed).standard_normal((2, COUNT), np.float32)
    expected = np.concatenate([np.ravel(row).astype(np.float32) for row in case(*given)])
    expected = np.pad(expected, (0, COUNT - expected.size))
    np.testing.assert_array_equal(launch(case.__name__, given).view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", NARROW)
def test_casts_round_as_python_does(launch, name, seed):
    dtype, random = np.dtype(NARROW[name]), np.random.default_rng(seed)
    unsigned, limits = f"u{dtype.itemsize}", ml_dtypes.finfo(dtype)
    codes = random.integers(0, np.array(limits.max).view(unsigned), 200).astype(unsigned)
    ties = (codes.view(dtype).astype(float) / 2 + (codes + 1).view(dtype).astype(float) / 2).astype(np.float32)
    past_the_top = np.linspace(float(limits.max), min(1.2 * float(limits.max), 3.4e38), 220)
    x = np.float32([*ties, *-ties, *np.nextafter(ties, 0), *np.nextafter(ties, np.inf), *past_the_top])
    x = np.append(x, np.float32([0, -0.0, np.inf, -np.inf]))
    with np.errstate(over="ignore", invalid="ignore"):
        expected = rounded(x, dtype)
    codes, values = launch(f"round_trip<{name}>", np.resize(x, 2 * COUNT)).reshape(2, -1)
    np.testing.assert_array_equal(codes.view(np.uint32), expected.view(unsigned))
    np.testing.assert_array_equal(values, expected.astype(np.float32))


def test_hifloat8_has_fewer_fraction_bits_far_from_1(launch):
    x = np.float32([1.125, 15, 17, 29, 300, 2**15, 2**16, 2.0**-22, 2.0**-24, -0.140625])
    values = launch("round_trip<hifloat8_t>", np.resize(x, 2 * COUNT))[COUNT // 2 :][: x.size]
    np.testing.assert_array_equal(values, [1.125, 15, 16, 28, 256, 2**15, np.inf, 2.0**-22, 0, -0.140625])


@pytest.mark.parametrize(("bug", "kind", "words", "line"), bugs_in("registers.asc"))
def test_a_bug_is_named_with_its_line(launch, bug, kind, words, line):
    with pytest.raises(SanitizerError, match=words) as raised:
        launch("faulty", np.ones((2, COUNT), np.float32), bug)
    assert raised.value.finding.kind == kind
    assert raised.value.finding.location.endswith(f"registers.asc:{line}")


def test_independent_instructions_overlap(a950, launch):
    with a950.profile() as trace:
        for count in (1, 4):
            launch("chains", np.ones((2, COUNT), np.float32), count)
    one_chain, four_chains = trace.kernels["duration_ns"]
    assert one_chain > 2 * four_chains
