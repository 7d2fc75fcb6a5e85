import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim
from ascend_sim import SanitizerError

A2, A5 = "Ascend910B3", "Ascend950PR_9599"
BIAS, RELU, UNIT_FLAGS, WINDOWS, STRIPS = 1, 2, 4, 8, 16
HALF, FLOAT = "product<half, float, float, NoQuant>", "product<float, float, float, NoQuant>"
DEQUANTIZE, REQUANTIZE = "product<int8_t, int32_t, half, DEQF16>", "product<int8_t, int32_t, int8_t, REQ8>"
PRODUCTS = {
    HALF: (np.float16, np.float32, np.float32),
    FLOAT: (np.float32, np.float32, np.float32),
    "product<bfloat16_t, float, bfloat16_t, F322BF16>": (ml_dtypes.bfloat16, np.float32, ml_dtypes.bfloat16),
    "product<int8_t, int32_t, int32_t, NoQuant>": (np.int8, np.int32, np.int32),
}
SCALED = {DEQUANTIZE: (np.int8, np.int32, np.float16), REQUANTIZE: (np.int8, np.int32, np.int8)}
NAMES = {
    A2: [*PRODUCTS, *SCALED, "convolve", "round_trip", "fused", "partial", "padded", "tile", "faulty"],
    A5: [*PRODUCTS, "by_tensors"],
}
BUGS = [
    pytest.param(int(found[1]), found[2], found[3], number, id=f"{found[1]}-{found[2]}")
    for number, line in enumerate(Path(__file__).with_name("cube.asc").read_text().splitlines(), 1)
    if (found := re.search(r"// (\d+) ([\w-]+): (.*)", line))
]


@pytest.fixture
def kernels_for(kernels_of):
    """Built before hypothesis starts, which would try a failed build again and again."""
    return {soc: kernels_of("cube.asc", names, soc, auto_sync=False) for soc, names in NAMES.items()}


@pytest.fixture
def kernels(kernels_for):
    return kernels_for[A2]


def whole_numbers(*shapes):
    """Their sums are exact in any order."""
    random = np.random.default_rng(0)
    return [random.integers(-9, 10, shape) for shape in shapes]


def product(npu, kernels, name, m, n, k, options=0, scale=0):
    factor, total, result = (PRODUCTS | SCALED)[name]
    a, b, bias = whole_numbers((m, k), (k, n), n)
    c = npu.empty((m, n), result)
    inputs = npu.tensor(a.astype(factor)), npu.tensor(b.astype(factor)), npu.tensor(bias.astype(total))
    kernels[name].launch(npu, 1, *inputs, c, m, n, k, scale, options)
    exact = a @ b + bias * bool(options & BIAS)
    return c.numpy(), np.maximum(exact, 0) if options & RELU else exact


@pytest.mark.parametrize("soc", [A2, A5])
@pytest.mark.parametrize("name", PRODUCTS)
@settings(max_examples=12)
@given(m=st.integers(2, 70), n=st.integers(1, 70), k=st.integers(1, 100), options=st.integers(0, 7))
def test_a_product_of_any_shape_is_right(kernels_for, soc, name, m, n, k, options):
    with ascend_sim.open_device(soc) as npu:
        got, exact = product(npu, kernels_for[soc], name, m, n, k, options)
    assert np.array_equal(got, exact.astype(np.float32).astype(got.dtype))


@pytest.mark.parametrize("name", [HALF, FLOAT])
def test_the_load_of_windows_transposes_and_results_can_stay_in_strips(a2, kernels, name):
    got, exact = product(a2, kernels, name, 20, 48, 40, WINDOWS | STRIPS)
    assert np.array_equal(got.reshape(3, 20, 16), exact.reshape(20, 3, 16).swapaxes(0, 1))


def test_a_scale_keeps_ten_bits_of_its_fraction(a2, kernels):
    word = int(np.float32(0.375 + 2**-13).view(np.uint32))
    got, exact = product(a2, kernels, DEQUANTIZE, 30, 40, 70, scale=word)
    assert np.array_equal(got, (exact * 0.375).astype(np.float16))
    got, exact = product(a2, kernels, REQUANTIZE, 30, 40, 70, scale=word | (-5 % 512) << 37 | 1 << 46)
    assert np.array_equal(got, np.clip(np.rint(exact * 0.375) - 5, -128, 127))


def test_a_convolution_through_queues(a2, kernels):
    image, weights = whole_numbers((4, 4, 16), (3, 3, 16, 16))
    result = a2.empty((4, 4, 16), np.float32)
    kernels["convolve"].launch(a2, 1, *(a2.tensor(np.float16(each)) for each in (image, weights)), result)
    patches = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, [(1, 1), (1, 1), (0, 0)], constant_values=2), (3, 3), (0, 1)
    )
    assert np.array_equal(result.numpy(), np.einsum("yxchw,hwoc->yxo", patches, weights))


def test_a_copy_into_strips_and_back_while_the_cube_core_fills_l1(a2, kernels):
    x, y, sevens = np.arange(320, dtype=np.float16), a2.empty(320, np.float16), a2.empty(16, np.float16)
    kernels["round_trip"].launch(a2, 1, a2.tensor(x), y, sevens)
    assert np.array_equal(y.numpy(), x)
    assert list(sevens.numpy()) == [7] * 16


def test_the_tensor_api(kernels_for):
    a, b = whole_numbers((37, 75), (75, 50))
    with ascend_sim.open_device(A5) as npu:
        c = npu.empty((37, 50), np.float16)
        kernel = kernels_for[A5]["by_tensors"]
        kernel.launch(npu, 1, npu.tensor(np.float16(a)), npu.tensor(np.float16(b)), c, 37, 50, 75)
        assert np.array_equal(c.numpy(), a @ b)


def tiling_for(npu, kernels, m, n, k, cores, base=-1):
    out = npu.empty(50, np.int32)
    kernels["tile"].launch(npu, 1, out, m, n, k, cores, base)
    return out.numpy()


@pytest.mark.parametrize("way", [0, 1, 2], ids=["IterateAll", "Iterate", "asynchronous"])
@pytest.mark.parametrize(("cores", "base", "transposes"), [(1, -1, False), (4, 32, True), (7, -1, False)])
def test_the_matmul_class_with_its_tiling(a2, kernels, way, cores, base, transposes):
    m, n, k = 150, 200, 90
    a, b, bias = whole_numbers((m, k), (k, n), n)
    tiling, c = tiling_for(a2, kernels, m, n, k, cores, base), a2.empty((m, n), np.float32)
    stored = [a2.tensor(np.ascontiguousarray(each.T if transposes else each, np.float16)) for each in (a, b)]
    with a2.profile() as trace:
        kernels["fused"].launch(a2, (cores + 1) // 2, *stored, a2.tensor(np.float32(bias)), c, tiling, transposes, way)
    assert np.array_equal(c.numpy(), 2 * (a @ b + bias))
    assert list(trace.kernels["engine"]) == ["MIX_AIC"]
    assert "vector core 0 M" in {each.track for each in trace.pipe_timelines[0].instructions}


def test_partial_sums_with_a_constant_tiling_and_a_scale_for_each_column(a2, kernels):
    a, b = whole_numbers((48, 64), (64, 48))
    scales, c = np.arange(48, dtype=np.float32) / 16, a2.empty((40, 48), np.float16)
    strips = np.ascontiguousarray(a.reshape(48, 2, 32).swapaxes(0, 1), np.int8)
    words = scales.view(np.uint32).astype(np.uint64)
    kernels["partial"].launch(a2, 1, a2.tensor(strips), a2.tensor(np.int8(b)), a2.tensor(words), c)
    assert np.array_equal(c.numpy(), np.float16(3 * a[:40] @ b * scales))


def test_rows_in_the_unified_buffer_and_aligned_results_take_whole_blocks(a2, kernels):
    (a, b), c = whole_numbers((20, 20), (20, 20)), a2.empty((20, 24), np.float32)
    tiling = tiling_for(a2, kernels, 20, 20, 20, 1)
    kernels["padded"].launch(a2, 1, a2.tensor(np.float16(a)), a2.tensor(np.float16(b)), c, tiling)
    assert np.array_equal(c.numpy(), np.pad(a @ b, [(0, 0), (0, 4)]))


@settings(max_examples=25)
@given(shape=st.tuples(*[st.integers(1, 9000)] * 3), cores=st.integers(1, 48))
def test_a_tiling_covers_the_result_and_fits_the_chip(kernels, shape, cores):
    with ascend_sim.open_device(A2) as npu:
        tiling = tiling_for(npu, kernels, *shape, cores)
    used, m, n, _, _, single_m, single_n, single_k, base_m, base_n, base_k = tiling[:11]
    assert (m, n, single_k) == shape
    assert used == -(-m // single_m) * -(-n // single_n) <= cores
    assert base_m % 16 == base_n % 16 == base_k % 16 == 0
    assert 0 < base_m * base_n * 4 <= 128 * 1024
    assert 0 < max(base_m, base_n) * base_k * 2 <= 64 * 1024


def test_a_fixed_split_that_is_too_large_gives_no_tiling(a2, kernels):
    assert not tiling_for(a2, kernels, 1024, 1024, 64, 1, 256).any()


def run_faulty(npu, kernels, bug):
    y = npu.empty((16, 16), np.float32)
    kernels["faulty"].launch(npu, 1, npu.tensor(np.eye(16, dtype=np.float16) * 3), y, bug)
    return y.numpy()


@pytest.mark.parametrize(("bug", "kind", "words", "line"), BUGS)
def test_a_bug_is_named_with_its_line(a2, kernels, bug, kind, words, line):
    with pytest.raises(SanitizerError, match=f"(?s)on cube core 0: .*{words}") as raised:
        run_faulty(a2, kernels, bug)
    assert raised.value.finding.kind == kind
    assert raised.value.finding.location.endswith(f"cube.asc:{line}")


def test_sums_that_start_from_unwritten_memory(a2, kernels):
    assert np.array_equal(run_faulty(a2, kernels, 0), 9 * np.eye(16))
    with pytest.raises(SanitizerError, match=r"(?s)unwritten-read.*Mmad"):
        run_faulty(a2, kernels, 3)
