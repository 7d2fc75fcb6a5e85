"""The small dtypes, and the quirks and limits of quantisation."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim as sim
from ascend_ops.quantization.codes import decoded, encoded
from ascend_sim.authoring import F4_E1M2, F4_E2M1, HIF8, I4, TensorSpec, invoke
from tests.operators.records.quantization import words
from tests.operators.verdicts import A2, A5

E4M3, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-72, 72), min_size=8, max_size=8))
def test_four_bits_round_as_ml_dtypes_does(eighths):
    values = np.float32(eighths) / 8
    assert decoded(encoded(values, F4_E2M1), F4_E2M1).tolist() == values.astype(F4_E2M1).astype(float).tolist()
    assert encoded(values, I4).view("int32") == words(np.clip(np.rint(values), -8, 7))


@pytest.mark.parametrize(("mode", "expected"), [("rint", [0, -0.5]), ("round", [0.25, -0.75]), ("floor", [0, -0.75])])
def test_each_rounding_of_a_tie(mode, expected):
    assert decoded(encoded(np.float32([0.125, -0.625]), F4_E1M2, mode), F4_E1M2).tolist() == expected


def test_hifloat8_has_the_values_of_its_paper():
    codes = np.arange(256, dtype="uint8")
    values = decoded(codes, HIF8)
    positive = np.unique(values[np.isfinite(values) & (values > 0)])
    assert (len(positive), positive[0], positive[-1], values[0x08]) == (126, 2**-22, 2**15, 1)
    in_binades = [((positive >= 2.0**at) & (positive < 2.0 ** (at + 1))).sum() for at in (-16, -8, -4, -3, 3, 4, 8)]
    assert in_binades == [1, 2, 4, 8, 8, 4, 2]
    assert encoded(values, HIF8, saturate=False).tolist() == codes.tolist()


def test_a_row_of_zeros_gets_the_scale_0():
    with sim.open_device(A2) as npu:
        y, scale = invoke("aclnnDynamicQuant", npu.tensor([[0, 0], [127, -1]], "float16"), None)
        assert (y.numpy().tolist(), scale.numpy().tolist()) == ([[0, 0], [127, -1]], [0, 1])


def test_mx_scales_along_an_outer_axis_lie_in_pairs_and_are_padded():
    x = np.float32([1, 4, 16]).repeat(32)[:, None] * [1, 2]
    with sim.open_device(A5) as npu:
        y, scales = invoke("aclnnDynamicMxQuant", npu.tensor(x, "float16"), 0, "rint", 40, 32, 0)
        assert scales.numpy().view("uint8").tolist() == [[[125, 127], [126, 128]], [[129, 0], [130, 0]]]
        assert invoke("aclnnAntiMxQuant", y, scales, 0, 0).numpy().tolist() == x.tolist()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("micro", [False, True])
def test_a_product_applies_the_scale_of_each_block(micro, transposed):
    rng, depth = np.random.default_rng(0), 32 if micro else 128
    a, b = rng.integers(-2, 3, (3, 256)), rng.integers(-2, 3, (256, 128))
    counts = (3, 256 // depth), (256 // depth, 128 if micro else 1)
    left, right = (2.0 ** rng.integers(-1, 2, shape) for shape in counts)
    expected = (a * left.repeat(depth, 1)) @ (b * right.repeat(depth, 0))
    if micro:
        left, right = left.reshape(3, 4, 2).astype(E8M0), right.reshape(4, 2, 128).swapaxes(1, 2).astype(E8M0)
    else:
        left, right = left.astype("float32"), right.astype("float32")
    if transposed:
        b, right = b.T, right.swapaxes(0, 1)
    with sim.open_device(A5) as npu:
        inputs = [npu.tensor(x.copy()) for x in (a.astype(E4M3), b.astype(E4M3), left, right)]
        out = npu.empty((3, 128), "float32")
        npu.call("aclnnQuantMatmulV5", *inputs, *[None] * 5, False, transposed, 0, out)
        assert out.numpy().tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("depth", "by_token", "runs"), [(65535, False, True), (65536, False, False), (65536, True, True)]
)
def test_the_tiling_limits_a_row_unless_tokens_have_scales(depth, by_token, runs):
    with sim.open_device(A2, values=False) as npu:
        matrices = npu.empty((2, depth), "int8"), npu.empty((depth, 32), "int8")
        scales = npu.empty(2, "float32") if by_token else None, npu.empty(32, "bfloat16")
        try:
            invoke("aclnnQuantMatmulV5", *matrices, *scales, *[None] * 5, False, False, 0)
        except sim.AclError as refusal:
            assert (runs, refusal.status) == (False, 561103)
        else:
            assert runs


def test_narrower_weights_take_less_time_at_a_large_models_size():
    def duration(weight):
        with sim.open_device(A2, values=False, sanitize=False) as npu:
            inputs = npu.empty((8, 5120), "float16"), npu.empty(weight.shape, weight.dtype), npu.empty(25600, "float16")
            invoke("aclnnWeightQuantBatchMatmulV2", *inputs, *[None] * 4, 0)
            npu.synchronize()
            return npu.now_ns

    assert duration(TensorSpec((5120, 3200), "int32")) < duration(TensorSpec((5120, 25600), "int8"))
