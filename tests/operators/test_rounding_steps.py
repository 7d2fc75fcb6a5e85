"""Where the vendor's kernels round on the way. Each expected value is worked by hand, or in float64 steps."""

import ml_dtypes
import numpy as np
import pytest

import ascend_sim as sim
from tests.operators import harness
from tests.operators.record import Output

A2, REGBASE = "Ascend910B3", "Ascend950PR_9599"
F16, BF16, F32, I8 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.int8))
A2_VECTOR_CORES = 40


def results(name, *arguments, soc=A2):
    with sim.open_device(soc) as npu:
        return [out.numpy() for out in harness.launch(npu, f"aclnn{name}", list(arguments))]


def through(dtype, values):
    return np.asarray(values, float).astype(dtype).astype(float)


def normal(seed, shape, dtype):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_nearly_all_equal(actual, expected):
    """The order of a float32 sum can move a rare value over a tie. A missing rounding moves about a quarter."""
    assert np.mean(actual.astype(float) != expected) < 0.002


def added_norm(x1, x2, gamma, *, for_rstd, for_sum, for_norm):
    """Each keyword is the dtype to which that step is rounded."""
    total = x1.astype(float) + x2.astype(float)
    rstd = np.mean(through(for_rstd, total) ** 2, -1, keepdims=True) ** -0.5
    return through(for_norm, through(for_sum, total) * rstd) * gamma.astype(float)


def norm_inputs(shape, dtype):
    return normal(0, shape, dtype), normal(1, shape, dtype), normal(2, shape[-1], dtype)


@pytest.mark.parametrize(
    ("soc", "dtype", "shape", "for_rstd", "for_sum", "for_norm"),
    [
        (A2, F16, (41, 2048), F16, F16, F16),
        (A2, BF16, (A2_VECTOR_CORES, 2048), BF16, BF16, BF16),
        (A2, BF16, (41, 2000), BF16, BF16, BF16),
        (A2, BF16, (41, 2001), F32, F32, BF16),
        (A2, BF16, (2, 12289), F32, BF16, BF16),
        (REGBASE, F16, (41, 64), F16, F16, F32),
    ],
)
def test_add_rms_norm(soc, dtype, shape, for_rstd, for_sum, for_norm):
    inputs, out = norm_inputs(shape, dtype), Output(shape, dtype)
    y, *_ = results("AddRmsNorm", *inputs, 0.0, out, Output((shape[0], 1), F32), out, soc=soc)
    expected = added_norm(*inputs, for_rstd=for_rstd, for_sum=for_sum, for_norm=for_norm)
    assert_nearly_all_equal(y, through(dtype, expected))


@pytest.mark.parametrize(
    ("dtype", "shape", "steps", "for_sum", "for_result"),
    [
        (F16, (8, 512), F16, F16, F16),
        (BF16, (A2_VECTOR_CORES, 512), F32, F32, F32),
        (BF16, (41, 512), F32, F32, BF16),
        (BF16, (2, 8705), F32, BF16, BF16),
    ],
)
def test_the_float32_result_of_add_rms_norm_cast(dtype, shape, steps, for_sum, for_result):
    inputs, out, rstd = norm_inputs(shape, dtype), Output(shape, dtype), Output((shape[0], 1), F32)
    wide, *_ = results("AddRmsNormCast", *inputs, 0.0, Output(shape, F32), out, rstd, out)
    expected = through(for_result, added_norm(*inputs, for_rstd=steps, for_sum=for_sum, for_norm=steps))
    assert np.mean(np.isclose(wide, expected, rtol=1e-6, atol=0)) > 0.998


@pytest.mark.parametrize(
    ("dtype", "rows", "for_sum", "for_norm"), [(F16, 41, F16, F16), (BF16, 40, BF16, F32), (BF16, 41, F32, F32)]
)
def test_add_rms_norm_quant(dtype, rows, for_sum, for_norm):
    shape, scale = (rows, 512), 2.0**-7
    inputs, out = norm_inputs(shape, dtype), Output(shape, I8)
    settings = np.full(512, scale, F32), None, np.zeros(512, np.int32), None, -1, 0.0, True
    y, *_ = results("AddRmsNormQuant", *inputs, *settings, out, out, Output(shape, dtype))
    norm = through(for_norm, added_norm(*inputs, for_rstd=for_sum, for_sum=for_sum, for_norm=for_norm))
    assert_nearly_all_equal(y, np.clip(np.rint(norm / scale), -128, 127))


@pytest.mark.parametrize(("soc", "expected"), [(A2, 64), (REGBASE, 65)])
def test_rms_norm_quant_goes_by_way_of_float16(soc, expected):
    # 64 + 0.5 + 2**-7 is a tie in float16, which goes to the even number.
    x, gamma, beta = np.ones((1, 32), F16), np.full(32, 64, F16), np.full(32, 0.5 + 2.0**-7, F16)
    (y,) = results("RmsNormQuant", x, gamma, beta, np.float16([1]), np.int8([0]), 0.0, Output(x.shape, I8), soc=soc)
    assert (y == expected).all()


def test_rms_norm_quant_reads_only_the_first_scale_and_offset():
    x, scale, offset = np.ones((1, 32), F16), np.arange(2, 34).astype(F16), np.arange(1, 33, dtype=I8)
    (y,) = results("RmsNormQuant", x, 8 * x[0], 0 * x[0], scale, offset, 0.0, Output(x.shape, I8))
    assert (y == 8 / 2 + 1).all()


@pytest.mark.parametrize(
    ("soc", "dtype", "x", "cos", "sin", "expected"),
    [
        (A2, F16, 1 + 2.0**-10, 1 + 2.0**-10, 1, 2.0**-10),  # x * cos loses its 2**-20
        (REGBASE, F16, 1 + 2.0**-10, 1 + 2.0**-10, 1, 2.0**-10 + 2.0**-20),
        (A2, BF16, -1, 1, -(2.0**-8), -1 - 2.0**-7),  # a tie, whose even neighbour is -1
    ],
)
def test_the_applied_rotation(soc, dtype, x, cos, sin, expected):
    query, key, *angles = (np.full((1, 1, 1, 128), value, dtype) for value in (x, x, cos, sin))
    assert [out.flat[0] for out in results("ApplyRotaryPosEmb", query, key, *angles, 1, soc=soc)] == [expected] * 2


def test_the_masked_softmax_scales_in_float16():
    # 1025 * 1.5 and 1026 * 1.5 are 1537.5 and 1539. The first rounds to 1538, so they are 1 apart.
    x = np.float16([[[[1025, 1026]]]])
    (y,) = results("ScaledMaskedSoftmax", x, np.zeros(x.shape, bool), 1.5, False, Output(x.shape, F16))
    assert y.ravel().tolist() == through(F16, np.array([1, np.e]) / (1 + np.e)).tolist()


def test_glu_rounds_its_sigmoid_to_float16():
    # sigmoid(-16) is 1.89 * 2**-24, which rounds to 2**-23.
    assert results("Glu", np.float16([1024, -16]), 0, Output((1,), F16))[0] == 2.0**-13


@pytest.mark.parametrize(("dtype", "expected"), [(F16, 5 * 1723 / 2048), (BF16, 135 / 32)])
def test_geglu_multiplies_the_rounded_gelu_only_in_float16(dtype, expected):
    # gelu(1) is 0.84119. Five times that is 134.6 / 32, but five times its bfloat16, 215 / 256, is 134.4 / 32.
    out = Output((1,), dtype)
    assert results("GeGluV3", np.array([5, 1], dtype), 0, 1, False, out, out)[0] == through(dtype, expected)


def test_the_geglu_gradient_multiplies_in_float16_first():
    # At a gate of 0 the slope is a half, but 256 * 256 has overflowed by then.
    dy, x, activated = np.float16([256]), np.float16([256, 0]), np.float16([0])
    assert results("GeGluV3Backward", dy, x, activated, 0, 1, False, Output((2,), F16))[0].tolist() == [0, np.inf]


def test_the_geglu_gradient_of_an_infinite_gate_is_nan():
    one = np.float32([1])
    (dx,) = results("GeGluV3Backward", one, np.float32([1, np.inf]), one, 0, 1, False, Output((2,), F32))
    assert np.isnan(dx[1])  # (1 - 1) * inf


def test_the_swiglu_gradient_of_a_closed_gate_is_a_positive_zero():
    (dx,) = results("SwiGluGrad", np.float32([1]), np.float32([-1000, 1]), 0, Output((2,), F32))
    assert dx[0] == 0
    assert not np.signbit(dx[0])  # 0 * 1 * -1000 + 0


@pytest.mark.parametrize(("dtype", "underflows"), [(F32, False), (BF16, True)])
def test_the_order_of_the_swiglu_gradients_factors(dtype, underflows):
    # The slope at -20 is about -2**-24.6. Times 2**-126 it underflows to 0, unless 2**127 multiplies it first.
    (dx,) = results(
        "SwiGluGrad", np.array([2.0**-126], dtype), np.array([-20, 2.0**127], dtype), 0, Output((2,), dtype)
    )
    assert (dx[0] == 0) == underflows


def test_a_dynamic_scale_is_a_product_or_with_groups_a_reciprocal():
    peaks = np.arange(1.0, 65)
    x, outs = np.repeat(peaks[:, None], 32, 1).astype(F16), (Output((64, 32), I8), Output((64,), F32))
    product, reciprocal = through(F32, peaks * through(F32, 1 / 127)), through(F32, 1 / through(F32, 127 / peaks))
    assert len({each.tobytes() for each in (product, reciprocal, through(F32, peaks / 127))}) == 3
    assert np.array_equal(results("DynamicQuant", x, None, *outs)[1], product)
    grouped = results("DynamicQuantV2", x, np.ones((1, 32), F16), np.int32([64]), 2, *outs, None)
    assert np.array_equal(grouped[1], reciprocal)


def test_the_mean_squared_gradient_is_scaled_before_it_can_overflow():
    x, gradient = np.full(8, 2.0**127, F32), np.ones(8, F32)
    assert (results("MseLossBackward", gradient, x, 0 * x, 1, Output((8,), F32))[0] == 2.0**125).all()


def test_group_norm_silu_loses_the_variance_beside_a_large_mean():
    # The variance is 1 / 16, but both squares lose it in float32, so only eps is left.
    x, statistic = np.float32([[[4095.75, 4096.25]]]), Output((1, 1), F32)
    parameters = np.float32([1]), np.float32([0])
    *_, rstd = results("GroupNormSilu", x, *parameters, 1, 2.0**-10, Output(x.shape, F32), statistic, statistic)
    assert rstd == 32
