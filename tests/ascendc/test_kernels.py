import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from ascend_sim import SanitizerError
from ascend_sim.core import rounding

CASTS = {
    "cast<half, float>": (np.float16, np.float32),
    "cast<bfloat16_t, float>": (ml_dtypes.bfloat16, np.float32),
    "cast<float, half>": (np.float32, np.float16),
    "cast<int32_t, float>": (np.int32, np.float32),
    "cast<float, int64_t>": (np.float32, np.int64),
}
NONE, RINT, FLOOR, CEIL, ROUND, TRUNC = range(6)
MODES = {"cast<float, half>": NONE, "cast<int32_t, float>": TRUNC}
BUGS = [
    pytest.param(int(found[1]), found[2], found[3], number, id=f"{found[1]}-{found[2]}")
    for number, line in enumerate(Path(__file__).with_name("faulty.asc").read_text().splitlines(), 1)
    if (found := re.search(r"// (\d+) ([\w-]+): (.*)", line))
]


@pytest.fixture
def kernels(kernels_of):
    return kernels_of("correct.asc", ["tiled", "masks", "total", "mixed", "relay", "short_result", *CASTS])


def awkward(dtype):
    random = np.random.default_rng(0)
    if dtype == np.float16:
        return rounding.every_value(np.dtype(dtype))
    if dtype == np.int64:
        return random.integers(-(2**63), 2**63, 1 << 16) >> random.integers(0, 63, 1 << 16)
    bits = random.integers(0, 2**32, 1 << 16, np.uint32)
    bits[::2] &= 0xFFFFF000  # ties
    bits[::4] &= 0xFFFF8000
    return bits.view(np.float32)


def cast(a2, kernels, name, mode):
    target, source = CASTS[name]
    values = awkward(source)
    out = a2.empty(values.shape, target)
    kernels[name].launch(a2, values.size // 4096, a2.tensor(values), out, mode)
    return values, out.numpy()


@pytest.mark.parametrize("name", CASTS)
def test_rounding_agrees_with_python(a2, kernels, name):
    target = np.dtype(CASTS[name][0])
    values, got = cast(a2, kernels, name, MODES.get(name, RINT))
    with np.errstate(all="ignore"):
        expected = rounding.rounded(rounding.convert(values, target), target)
        is_number = expected == expected
        assert np.array_equal(got == got, is_number)
    assert got[is_number].tobytes() == expected[is_number].tobytes()


def test_directed_rounding_gives_the_two_neighbours(a2, kernels):
    values, below = cast(a2, kernels, "cast<half, float>", FLOOR)
    _, above = cast(a2, kernels, "cast<half, float>", CEIL)
    values, below, above = (each[~np.isnan(values)] for each in (values, below, above))
    assert np.all((below <= values) & (values <= above))
    with np.errstate(over="ignore"):
        assert np.array_equal(above, np.where(below == values, below, np.nextafter(below, np.float16("inf"))))


def test_a_tiled_kernel_is_right_and_gains_from_double_buffering(a2, kernels):
    x, y = np.random.default_rng(0).standard_normal((2, 100_003), np.float32)
    with a2.profile() as trace:
        for buffers in (1, 2):
            z = a2.empty(x.shape, np.float32)
            kernels["tiled"].launch(a2, 2, a2.tensor(x), a2.tensor(y), z, x.size, 4096, buffers)
            np.testing.assert_allclose(z.numpy(), np.exp(x + y) / 2, rtol=1e-6)
    assert list(trace.kernels["type"]) == ["tiled", "tiled"]
    single, double = trace.kernels["end_ns"] - trace.kernels["start_ns"]
    assert double < single


def test_masks_repeats_and_strides(a2, kernels):
    x, y = np.arange(256, dtype=np.int32), a2.empty((3, 256), np.int32)
    kernels["masks"].launch(a2, 1, a2.tensor(x), y)
    expected, i = np.full((3, 256), -1), np.arange(20)
    for repeat in range(2):
        expected[0, 128 * repeat + i] = x[64 * repeat + i // 8 * 16 + i % 8] + x[8 * repeat + i % 8]
    expected[1, 1::2] = 3 * x[1::2]
    expected[2, :100] = x[:100] + 7
    assert np.array_equal(y.numpy(), expected)


def test_atomics_sync_all_and_a_stored_pointer(a2, kernels):
    out = a2.empty(40, np.int32)
    table = a2.tensor(np.array([out.buffer.address], np.int64))
    kernels["total"].launch(a2, 40, a2.tensor(np.zeros(8, np.int32)), table)
    assert list(out.numpy()) == [sum(range(41))] * 40


def test_cube_and_vector_cores_of_one_launch(a2, kernels):
    sums = a2.empty(3, np.int32)
    kernels["mixed"].launch(a2, 3, a2.empty(6, np.int32), sums)
    assert list(sums.numpy()) == [21, 25, 29]


def test_one_core_waits_for_another_and_padding_has_the_set_value(a2, kernels):
    y = a2.empty(16, np.int32)
    kernels["relay"].launch(a2, 2, a2.tensor(np.arange(5, dtype=np.int32)), y)
    assert list(y.numpy()) == 2 * [-1, 0, 1, 2, 3, 4, -1, -1]


def test_the_rest_of_a_short_results_block_may_not_destroy_values(a2, kernels):
    kernels["short_result"].launch(a2, 1, y := a2.empty(8, np.float32))
    assert y.numpy()[0] == 64
    kernels["short_result"].launch(a2, 1, a2.tensor(np.ones(8, np.float32)))
    with pytest.raises(SanitizerError, match="unwritten-read"):
        a2.synchronize()


def test_launches_on_two_streams_race(a2, kernels):
    x, y = a2.tensor(np.arange(256, dtype=np.int32)), a2.empty(768, np.int32)
    kernels["masks"].launch(a2, 1, x, y)
    with pytest.raises(SanitizerError, match="race: masks on stream"):
        kernels["masks"].launch(a2, 1, x, y, stream=a2.stream())


@pytest.mark.parametrize(("bug", "kind", "words", "line"), BUGS)
def test_a_bug_is_named_with_its_line_and_core(a2, kernels_of, monkeypatch, bug, kind, words, line):
    monkeypatch.setenv("ASCEND_SIM_KERNEL_SECONDS", "0.2")
    faulty = kernels_of("faulty.asc", ["faulty"], auto_sync=False)["faulty"]
    x, y = a2.tensor(np.arange(128, dtype=np.float32)), a2.empty(128, np.float32)
    faulty.launch(a2, 2, x, y, bug)
    with pytest.raises(SanitizerError, match=words) as raised:
        a2.synchronize()
    finding = raised.value.finding
    assert finding.kind == kind
    assert finding.location.endswith(f"faulty.asc:{line}")
    assert re.match(r"kernel faulty on vector core \d", finding.message)

    faulty.launch(a2, 2, x, y, 0)
    assert list(y.numpy()) == 2 * list(range(64))


@pytest.mark.parametrize("bug", [3, 22])
def test_automatic_synchronisation_orders_scalar_and_vector_work(a2, kernels_of, bug):
    x, y = a2.tensor(np.arange(128, dtype=np.float32)), a2.empty(128, np.float32)
    kernels_of("faulty.asc", ["faulty"])["faulty"].launch(a2, 2, x, y, bug)
    assert list(y.numpy()) == 2 * list(range(64))
    assert not a2.findings
