"""The quirks and limits of scaled, grouped and quantised products, distances and factors."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim as sim
from ascend_sim.authoring import invoke
from tests.operators import harness
from tests.operators.record import Output


@pytest.fixture
def a2():
    with sim.open_device("Ascend910B3") as npu:
        yield npu


def status(npu, name, *call):
    refusal = harness.refusal_of(npu, name, call)
    return refusal.status if refusal else 0


def spec(*shape, dtype="float16"):
    return sim.TensorSpec(shape, dtype)


def grouped(x, weight, listed, y, *, bias=None, group_type=0):
    return [x], [weight], bias, *[None] * 5, listed, None, None, None, 3, group_type, 0, 0, [y], None, None


def test_addbmm_adds_a_row_once_for_each_matrix_of_batch2(a2):
    row, a, b = (a2.tensor(x, "float32") for x in ([1, 2], np.zeros((1, 3, 2)), np.zeros((5, 2, 2))))
    assert invoke("aclnnAddbmm", row, a, b, 1, 1, 0).numpy().tolist() == [[5, 10]] * 3


def test_only_batch2_of_baddbmm_broadcasts(a2):
    def call(left, right):
        return spec(2, 3, 4), spec(left, 3, 5), spec(right, 5, 4), 1, 1, spec(2, 3, 4), 0

    assert [status(a2, "aclnnBaddbmm", *call(*batches)) for batches in [(2, 1), (1, 2)]] == [0, 161002]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 6), st.integers(1, 6), st.sampled_from(["float32", "complex64"]))
def test_the_singular_factors_multiply_to_the_matrix(m, n, dtype):
    parts = np.random.default_rng(m * n).normal(size=(2, m, n))
    x = (parts[0] + 1j * parts[1] if dtype == "complex64" else parts[0]).astype(dtype)
    with sim.open_device() as npu:
        sigma, u, v = (factor.numpy() for factor in invoke("aclnnSvd", npu.tensor(x), False, True))
    np.testing.assert_allclose(u * sigma @ v.conj().T, x, atol=1e-5)
    np.testing.assert_allclose(u.conj().T @ u, np.eye(min(m, n)), atol=1e-5)


def test_cholesky_takes_sides_up_to_8192(a2):
    found = [status(a2, "aclnnLinalgCholesky", spec(n, n), False, spec(n, n)) for n in (8192, 8193)]
    assert found == [0, 161002]


def test_cholesky_faults_on_a_matrix_that_is_not_positive_definite(caplog):
    npu = sim.open_device()
    with pytest.raises(sim.AclError, match="507035"):
        invoke("aclnnLinalgCholesky", npu.tensor([[1, 2], [2, 1]], "float32"), False).numpy()
    assert "not positive definite" in caplog.text


def test_the_inverse_of_a_singular_matrix_is_not_guessed(a2):
    with pytest.raises(sim.NotModelledError, match="singular"):
        invoke("aclnnInverse", a2.tensor(np.zeros((2, 2)), "float32")).numpy()
    assert invoke("aclnnInverse", a2.tensor([[4]], "float32")).numpy() == 0.25


@pytest.mark.parametrize(("groups", "depth", "expected"), [(1024, 65535, 0), (1025, 16, 161002), (2, 65536, 161002)])
def test_the_limits_of_a_grouped_product(a2, groups, depth, expected):
    call = grouped(spec(4, depth), spec(groups, depth, 8), spec(groups, dtype="int64"), spec(4, 8))
    assert status(a2, "aclnnGroupedMatmulV4", *call) == expected


def test_a_grouped_product_has_no_kernel_for_a_bfloat16_bias(a2):
    x, weight, y = (spec(*shape, dtype="bfloat16") for shape in [(4, 16), (2, 16, 8), (4, 8)])
    calls = [grouped(x, weight, spec(2, dtype="int64"), y, bias=[spec(2, 8, dtype=t)]) for t in ("float32", "bfloat16")]
    assert [status(a2, "aclnnGroupedMatmulV4", *call) for call in calls] == [0, 561103]


def run_groups(npu, ends):
    x, weight, y = np.ones((4, 2), "float16"), np.ones((2, 2, 2), "float16"), Output((4, 2), np.dtype("float16"))
    return harness.launch(npu, "aclnnGroupedMatmulV4", grouped(x, weight, np.array(ends), y))[0]


def test_a_group_that_ends_after_the_rows_is_a_finding():
    with pytest.raises(sim.SanitizerError, match="end of group"):
        run_groups(sim.open_device(), [2, 5]).numpy()


def test_rows_after_the_last_group_stay_unwritten(a2):
    y = run_groups(a2, [1, 3])
    np.testing.assert_array_equal(y.numpy(), [[2, 2]] * 3 + [[np.nan] * 2])


def test_a_grouped_product_with_one_row_reads_one_weight():
    def duration(rows):
        with sim.open_device(values=False) as npu:
            tensors = [npu.empty(shape, "float16") for shape in [(rows, 2048), (64, 2048, 2048), (rows, 2048)]]
            tensors.insert(2, npu.empty((64,), "int64"))
            npu.call("aclnnGroupedMatmulV4", *grouped(*tensors))
            npu.synchronize()
            return npu.totals.device_ns

    assert duration(64) > 10 * duration(1)


def quantized(x1, x2, scale, out):
    return x1, x2, None, scale, *[None] * 5, False, False, 0, out


def test_deep_int8_sums_are_exact(a2):
    x = np.full((1, 2049), 127, "int8")
    call = quantized(x, x.T.copy(), np.ones(1, "float32"), Output((1, 1), np.dtype("int32")))
    assert harness.launch(a2, "aclnnQuantMatmulV5", call)[0].numpy() == 2049 * 127**2


def test_int32_matrices_hold_int4_values(a2):
    def call(rows):
        matrices = np.ones((2, 2), "int32"), np.ones((rows, 1), "int32")
        return quantized(
            *matrices, np.ones(8, "float32").view("int32").astype("int64"), Output((2, 8), np.dtype("float16"))
        )

    assert [status(a2, "aclnnQuantMatmulV5", *call(rows)) for rows in (16, 2)] == [0, 161002]
    assert harness.launch(a2, "aclnnQuantMatmulV5", call(16))[0].numpy().tolist() == [[2, 0, 0, 0, 0, 0, 0, 0]] * 2


def test_dav_3510_multiplies_float8():
    a, b = (np.array(x, ml_dtypes.float8_e4m3fn) for x in ([[1.5, -2], [4, 0.25]], [[2, 1], [0.5, 3]]))
    scales = np.float32([2]), np.float32([1, 0.5])
    call = a, b, *scales, *[None] * 5, False, False, 0, Output((2, 2), np.dtype("float32"))
    with sim.open_device("Ascend950PR_9599") as npu:
        assert harness.launch(npu, "aclnnQuantMatmulV5", call)[0].numpy().tolist() == [[4, -4.5], [16.25, 4.75]]
