import struct
import sys

import numpy as np
import pytest

from ascend_sim.core.dtypes import BF16, F16, F32
from ascend_sim.core.rounding import every_value, rounded, store, widen, widened_panels


def around_every_tie(dtype):
    """Each finite value, each midpoint between neighbours, and the float32 on either side of that midpoint."""
    with np.errstate(invalid="ignore"):
        grid = every_value(dtype)[: 1 << 15].astype(np.float64)
    grid = grid[np.isfinite(grid)]
    ties = ((grid[:-1] + grid[1:]) / 2).astype(F32)
    values = np.concatenate(
        [grid.astype(F32), ties, np.nextafter(ties, F32.type(0)), np.nextafter(ties, F32.type(np.inf))]
    )
    return np.concatenate([values, -values])


def test_float16_rounds_as_the_standard_library_does():
    values = around_every_tie(F16)
    assert rounded(values, F16).tobytes() == struct.pack(f"={len(values)}e", *values.tolist())


def test_bfloat16_rounds_to_nearest_even():
    values = around_every_tie(BF16)
    bits = values.view(np.uint32).astype(np.int64)
    np.testing.assert_array_equal(rounded(values, BF16).view(np.uint16), (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def test_float64_is_rounded_once():
    just_above_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert float(rounded(np.array(just_above_a_tie), BF16)) == 1 + 2.0**-7


def test_widening_float16_is_exact():
    expected = struct.unpack("=65536e", every_value(F16).tobytes())
    np.testing.assert_array_equal(widen(every_value(F16)), np.array(expected, F32))


@pytest.mark.parametrize("repeats", [1, 70])
def test_widening_bfloat16_adds_sixteen_zero_bits(repeats, monkeypatch):
    """The larger size is shared among threads. A float's two halves are written separately, also at a piece's edge."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    bits = np.tile(np.arange(1 << 16, dtype=np.uint16)[::-1], (repeats, 1))
    np.full(bits.size + 1, np.nan, F32)  # leaves used memory for the result
    wide = widen(bits.view(BF16))
    assert wide.flags.carray and np.array_equal(wide.view(np.uint32), bits.astype(np.uint32) << 16)


@pytest.mark.parametrize("columns", [16, 100, 255, 300])
def test_panels_have_the_bits_and_the_memory_order_of_numpys_own(columns):
    """BLAS sums in another order when a matrix is stored the other way round."""
    dense = every_value(BF16).reshape(256, 256)
    for matrix in dense, dense.T, dense[5:, 3:200], dense[5:, 3:200].T:
        for start, panel in zip(range(0, matrix.shape[1], columns), widened_panels(matrix, columns), strict=True):
            expected = matrix[:, start : start + columns].astype(F32)
            assert (panel.shape, panel.tobytes()) == (expected.shape, expected.tobytes())
            assert (panel.flags.carray, panel.flags.fortran) == (expected.flags.carray, expected.flags.fortran)


def test_panels_of_another_dtype_are_refused():
    with pytest.raises(TypeError, match="not float16"):
        next(widened_panels(np.ones((2, 2), F16), 1))


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_ctrl_c_in_a_conversion_stays_what_it_is(dtype):
    """Python can run a signal's handler wherever one of its functions starts, also one that C code has called."""
    wide, narrow = np.ones(8192, F32), np.ones(8192, dtype)
    for fatal in range(100):
        countdown = iter(range(fatal, -100, -1))

        def interrupt(frame, event, _, countdown=countdown):
            if event == "call" and next(countdown) == 0:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            store(narrow, wide), widen(narrow)
        except KeyboardInterrupt:
            continue
        finally:
            sys.setprofile(None)
        break
    assert fatal > 3 and next(countdown) == 0  # only the run with no interrupt came to its end


@pytest.mark.parametrize("repeats", [1, 20_000])
def test_overflow_modes(repeats):
    values = np.tile(np.array([65519, 65520, -1e9, np.inf, np.nan], F32), repeats)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(rounded(values, F16)[-5:], [65504, np.inf, -np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(rounded(values, F16, saturate=True)[-5:], [65504, 65504, -65504, 65504, 0])


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_large_conversions_keep_the_bits_of_numpys_own(dtype):
    """NaNs too, in dense, cut, turned and misaligned arrays."""
    narrow = every_value(dtype).reshape(256, 256)
    wide = np.random.default_rng(0).integers(0, 1 << 32, (256, 256), np.uint32).view(F32)
    with np.errstate(all="ignore"):
        for values in narrow, np.nan_to_num(narrow.astype(F32)).astype(dtype), wide, np.nan_to_num(wide):
            misaligned = np.ndarray(values.shape, values.dtype, b"\0" + values.tobytes(), 1)
            for view in values, values[:, 3:200], values.T, values[::-1], misaligned:
                if view.dtype == F32:
                    out = np.zeros((*view.shape, 2), dtype)[..., 0]
                    store(out, view)
                    assert rounded(view, dtype).tobytes() == out.tobytes() == view.astype(dtype).tobytes()
                else:
                    assert widen(view).tobytes() == view.astype(F32).tobytes()
