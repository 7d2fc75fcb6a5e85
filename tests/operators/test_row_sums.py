"""The compiled loop for long rows must give the bits of numpy's sum."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ascend_ops as ops
import ascend_sim as sim
from ascend_ops.reduce import row_sums
from ascend_sim.authoring import BF16, F16

DTYPES = pytest.mark.parametrize("dtype", [F16, BF16], ids=str)


def compiled(dtype):
    pytest.importorskip("llvmlite", minversion="0.45", reason="needs the `fast` extra")
    loop = row_sums._compile(dtype)
    if loop is None:
        pytest.skip("this host or this numpy does without the compiled loop")
    return loop


@DTYPES
@given(width=st.integers(64, 300) | st.integers(300, 40_000), seed=st.integers(0, 99))
def test_rows_of_any_length_and_alignment(dtype, width, seed):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=3 * width + 1) * 10.0 ** rng.integers(-7, 4, 3 * width + 1)).astype(dtype)
    rows = values[1:].reshape(3, width)
    rows[0] = -0.0
    assert compiled(dtype)(rows).tobytes() == rows.astype(np.float32).sum(1).tobytes()


@DTYPES
@pytest.mark.parametrize(("function", "axes"), [(ops.sum, 2), (ops.sum, (1, 2)), (ops.sum, None), (ops.mean, 2)])
def test_operators_give_the_same_bits_without_llvmlite(monkeypatch, dtype, function, axes):
    compiled(dtype)
    values = np.random.default_rng(0).normal(size=(3, 701, 1001)).astype(dtype)
    if axes == 2:
        values[0, 0, :2], values[0, 1, 5] = (np.inf, -np.inf), np.inf
        values.view(np.uint16)[0, 2, [3, 900]] = 0x7FC1, 0xFFD2  # two different NaNs
    npu = sim.open_device("Ascend910B3")
    x = npu.tensor(values)
    assert row_sums.compiled_for(values)
    quick = function(x, axes).numpy()
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    monkeypatch.setattr(row_sums, "_compile", row_sums._compile.__wrapped__)
    assert row_sums.compiled_for(values) is None
    assert quick.tobytes() == function(x, axes).numpy().tobytes()
