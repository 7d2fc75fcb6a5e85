"""Quirks and limits of the Foreach family and the fused optimizers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ascend_sim as sim
from ascend_sim import AclError, NotModelledError, Scalar, TensorSpec
from tests.operators import harness
from tests.operators.record import Output

A2, REGBASE = "Ascend910B3", "Ascend950PR_9599"
X = TensorSpec((2, 3), "float32")
ONE = TensorSpec((1,), "float32")


def result(soc, name, dtype, *inputs):
    """Each list of numbers is a list of one tensor."""
    lists = [[np.array(x, dtype)] if isinstance(x, list) else x for x in inputs]
    with sim.open_device(soc) as npu:
        (out,) = harness.launch(npu, f"aclnnForeach{name}", [*lists, [Output((len(inputs[0]),), np.dtype(dtype))]])
        return out.numpy().tolist()


@pytest.mark.parametrize("weight", [0.25, 0.75])
def test_lerp_of_a_tensor_that_is_computed_in_pieces(weight):
    size = 300_000
    assert result(A2, "LerpScalar", "float32", [4] * size, [8] * size, weight) == [4 + 4 * weight] * size


def status(soc, name, *arguments):
    refusal = harness.refusal_of(sim.open_device(soc, values=False), f"aclnn{name}", arguments)
    return refusal.status if refusal else 0


@pytest.mark.parametrize(
    ("soc", "name", "dtype", "inputs", "expected"),
    [
        (A2, "Expm1", "float32", ([2.0**-30],), [0]),
        (REGBASE, "Expm1", "float32", ([2.0**-30],), [2.0**-30]),
        (A2, "Log1p", "float16", ([2.0**-12],), [0]),
        (A2, "MulScalarV2", "float16", ([1024], 2.0**-26), [0]),
        (REGBASE, "MulScalarV2", "float16", ([1024], 2.0**-26), [2.0**-16]),
        (A2, "MulScalarList", "float16", ([1024], (2.0**-26,)), [0]),
        (A2, "AddcmulScalarV2", "float16", ([0], [256], [256], 0.25), [16384]),
        (A2, "AddcdivScalarV2", "float16", ([0], [256], [2.0**-8], 0.25), [16384]),
        (A2, "AddcmulScalarList", "float16", ([0], [256], [256], np.float16([0.25])), [16384]),
        (A2, "AddcdivScalarList", "float16", ([0], [256], [2.0**-8], np.float16([0.25])), [np.inf]),
        (REGBASE, "AddcmulScalarV2", "float16", ([0], [256], [256], 0.25), [16384]),
        (A2, "AddScalarV2", "int8", ([100, -1], 100), [127, 99]),
        (A2, "SubListV2", "uint8", ([1, 5], [2, 2], 1), [0, 3]),
        (A2, "PowList", "int32", ([2, -1, 3], [-1, -3, 2]), [0, -1, 9]),
    ],
)
def test_values_that_differ_from_the_cpus(soc, name, dtype, inputs, expected):
    assert result(soc, name, dtype, *inputs) == expected


def test_a_lerp_by_lists_subtracts_from_the_end():
    (end,) = result(A2, "LerpList", "float16", [1.5], [-0.0], [1])
    assert not np.signbit(end)  # -0 - (-1.5 * 0)


@pytest.mark.parametrize(
    ("mode", "expected"),
    list(enumerate([[-2, 0, 2], [-3, 0, 1], [-2, 1, 2], [-3, 0, 2], [-2, 0, 1], [-3, 1, 1], [-0.5, 0.25, 0.5]], 1)),
)
def test_round_modes(mode, expected):
    assert result(A2, "RoundOffNumberV2", "float32", [-2.5, 0.25, 1.5], mode) == expected


@pytest.mark.parametrize(
    ("soc", "order", "expected"), [(A2, np.inf, 5), (REGBASE, np.inf, 4), (A2, 3, 5), (A2, 1.5, 7)]
)
def test_a_norm_of_an_unknown_order(soc, order, expected):
    with sim.open_device(soc) as npu:
        (out,) = harness.launch(npu, "aclnnForeachNorm", [[np.float32([3, -4])], order, [Output((), X.dtype)]])
        assert out.numpy() == expected


def test_an_output_is_written_as_if_it_were_contiguous(caplog):
    values = np.arange(6, dtype="float32").reshape(2, 3)
    with sim.open_device(A2) as npu:
        storage = npu.empty((3, 2), "float32")
        npu.call("aclnnForeachMulScalarV2", [npu.tensor(values)], 1.0, [storage.T])
        assert storage.numpy().ravel().tolist() == values.ravel().tolist()
    assert "not contiguous" in caplog.text


@pytest.mark.parametrize(
    ("soc", "name", "arguments", "expected"),
    [
        (A2, "ForeachAbs", ([X], [TensorSpec((7,), "float32")]), 0),
        (A2, "ForeachAbs", ([X], [TensorSpec((5,), "float32")]), 561002),
        (A2, "ForeachAbs", ([X], [TensorSpec((2, 3), "float16")]), 161002),
        (A2, "ForeachAbs", ([X, TensorSpec((2, 3), "float16")], [X, X]), 561002),
        (A2, "ForeachAbs", ([TensorSpec((1,) * 9, "float32")], [X]), 561002),
        (REGBASE, "ForeachSqrt", ([X] * 256, [X] * 256), 0),
        (REGBASE, "ForeachSqrt", ([X] * 257, [X] * 257), 561002),
        ("Ascend910A", "ForeachSqrt", ([], []), 0),
        ("Ascend910A", "ForeachCopy", ([], []), 161002),
        (A2, "ForeachAddScalarV2", ([X], 1.0, [X, X]), 161001),
        (A2, "ForeachMulScalarV2", ([X], 1.0, [X, X]), 161002),
        (A2, "ForeachPowScalarV2", ([X], 1.0, [X, X]), 0),
        (A2, "ForeachAddScalarList", ([X, X], [1.0], [X, X]), 561002),
        (A2, "ForeachAddScalarList", ([X], [1], [X]), 161002),
        (A2, "ForeachAddScalarList", ([X], [Scalar(1, "float32")], [X]), 0),
        (A2, "ForeachMinimumScalarV2", ([X], 3e38, [X]), 0),
        (A2, "ForeachMinimumScalarV2", ([X], np.inf, [X]), 161002),
        (A2, "ForeachDivScalar", ([X], TensorSpec((1,), "float64"), [X]), 561103),
        (A2, "ForeachNonFiniteCheckAndUnscale", ([TensorSpec((0,), "float32")], ONE, ONE), 561002),
        (REGBASE, "ForeachNonFiniteCheckAndUnscale", ([TensorSpec((0,), "float32")], ONE, ONE), 0),
        (A2, "FusedSgd", ([X], [X], None, None, 0, 0.9, 0.1, 0, False, False, False), 161002),
        (A2, "FusedSgd", ([X], [X], [X], None, 0, 0.9, 0.1, 0.5, True, False, False), 161002),
        (A2, "AmpUpdateScale", (ONE, TensorSpec((), "int32"), ONE, 2, 0.5, 0, ONE, TensorSpec((), "int32")), 561002),
    ],
)
def test_limits(soc, name, arguments, expected):
    assert status(soc, name, *arguments) == expected


def test_too_long_a_list_is_not_guessed_at():
    with sim.open_device(A2) as npu, pytest.raises(NotModelledError, match="256"):
        npu.call("aclnnForeachZeroInplace", [npu.empty((1,), "float32") for _ in range(257)])


def test_a_dtype_with_no_kernel_is_refused_at_the_launch():
    with sim.open_device(A2) as npu:
        x = [npu.tensor(np.int32([1]))]
        npu.plan("aclnnForeachRoundOffNumberV2", x, 1, x)
        with pytest.raises(AclError, match="not built for int32"):
            npu.call("aclnnForeachRoundOffNumberV2", x, 1, x)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3), max_size=3), min_size=1, max_size=5))
def test_each_tensor_gets_its_own_scalar_in_place(shapes):
    with sim.open_device(A2) as npu:
        tensors = [npu.tensor(np.ones(shape, "float32")) for shape in shapes]
        npu.call("aclnnForeachAddScalarList", tensors, [float(at) for at in range(len(shapes))], tensors)
        for at, (tensor, shape) in enumerate(zip(tensors, shapes, strict=True)):
            np.testing.assert_array_equal(tensor.numpy(), np.full(shape, at + 1))
        assert npu.findings == []
