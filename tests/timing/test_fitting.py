import numpy as np
import pytest

from ascend_sim.core.dtypes import F32
from ascend_sim.core.soc import REPRESENTATIVES, SOCS
from ascend_sim.timing import CostModel
from ascend_sim.timing.calibration import shipped_calibration
from ascend_sim.timing.fitting import collect, cross_validate, error_percentiles, fit, predict
from ascend_sim.timing.guessing import guess_work
from ascend_sim.trace.work import read_measurement_table
from tests.timing.cases import kernels, row, slow_card_us, spread, tensor

pytest.importorskip("scipy", reason="needs scipy")
B3 = SOCS["Ascend910B3"]


def add(elements):
    x = tensor(elements, dtype=F32)
    return row("Add", [x, x], [x])


def slow_card(sizes):
    return collect((B3, add(size), 1000 * slow_card_us(size)) for size in sizes)


def durations(samples):
    return np.array([sample.duration_ns for sample in samples])


@pytest.fixture(scope="module")
def table(shared):
    return collect(read_measurement_table(shared / "data/kernel-times.csv", None))


@pytest.fixture(scope="module")
def second_table(shared):
    return collect(read_measurement_table(shared / "data/kernel-times-2.csv", None))


@pytest.mark.parametrize("soc", REPRESENTATIVES)
def test_the_fit_and_the_simulator_compute_the_same_durations(soc):
    works = kernels(3, 5) + kernels(4100, 1000)
    expected = [CostModel(soc).estimate(guess_work(each)).duration_ns for each in works]
    assert predict(shipped_calibration(), collect((soc, each, 1) for each in works)) == pytest.approx(
        expected, abs=1.01
    )


def test_repeats_become_one_sample_with_their_median():
    unknown = row("Conv2D", [tensor(1)], [tensor(1)])
    samples = collect([(B3, add(8), 10), (B3, add(8), 0), (B3, add(8), 12), (B3, add(8), 900), (B3, unknown, 5)])
    assert durations(samples).tolist() == [12]


def test_a_slow_card_is_learnt_despite_outliers():
    samples = slow_card(spread(30))
    for at in (7, 19):
        samples[at] = samples[at]._replace(duration_ns=20 * samples[at].duration_ns)
    unseen = slow_card([300, 70_000, 3_000_000, 40_000_000])
    assert predict(fit(samples, shipped_calibration()), unseen) == pytest.approx(durations(unseen), rel=0.15)


def test_thin_and_unmeasured_kinds_keep_their_defaults():
    x = tensor(64, 64)
    refined = fit(slow_card(spread(12)) + collect([(B3, row("SoftmaxV2", [x], [x]), 1e6)]), shipped_calibration())
    others = collect((B3, each, 1) for each in kernels(64, 64) if each.type not in ("Add", "Mul"))
    others += collect([(SOCS["Ascend910B2"], add(64), 1)])
    assert predict(refined, others).tolist() == predict(shipped_calibration(), others).tolist()
    assert (refined.trust(B3, "arithmetic"), refined.trust(B3, "softmax")) == ("fitted", "sibling")


@pytest.mark.parametrize(("count", "is_learnt"), [(1, False), (8, True)])
def test_the_cost_of_runs_needs_enough_cases_that_have_runs(count, is_learnt):
    def scaled(rows):
        x = tensor(rows, 24, dtype=F32)
        return row("Add", [x, tensor(rows, 1, dtype=F32)], [x])

    with_runs = collect((B3, scaled(100_000 + at), 2e6) for at in range(count))
    refined = fit(slow_card(spread(12)) + with_runs, shipped_calibration())
    assert ("run_cycles" in refined.factors["Ascend910B3/arithmetic"]) == is_learnt


@pytest.mark.parametrize("defaults", [None, shipped_calibration()], ids=["from scratch", "refining"])
def test_a_held_out_measurement_does_not_reach_its_own_prediction(defaults):
    samples = slow_card(spread(10))
    changed = [samples[0]._replace(duration_ns=1.3 * samples[0].duration_ns), *samples[1:]]
    before, after = cross_validate(samples, defaults), cross_validate(changed, defaults)
    assert before[0] == after[0]
    assert (before != after).any()


def test_error_on_a_fifth_that_is_left_out(table, second_table):
    """Wider than the targets, which benchmarks/timing_accuracy.py checks on all five fifths."""
    samples = table + second_table
    left_out, is_new = np.arange(len(samples)) % 5 == 0, np.arange(len(samples)) >= len(table)
    predicted, measured = cross_validate(samples, None, np.where(left_out, 0, -1)), durations(samples)
    is_attention = np.array([each.case.family == "attention" for each in samples])
    is_int8 = np.array([each.case.kernel == "QuantBatchMatmul" for each in samples]) & is_new
    assert (len(table), len(second_table)) == (2881, 3703)
    for chosen, limits in [(~is_new, (10.5, 42)), (is_attention, (12, 45)), (is_int8, (10, 25)), (is_new, (12, 42))]:
        assert np.less(error_percentiles(predicted[chosen & left_out], measured[chosen & left_out]), limits).all()


def test_a_time_that_may_be_the_host_s_only_limits_the_kernel_s():
    floored = [each._replace(duration_ns=80_000, is_upper_bound=True) for each in slow_card(range(100, 130))]
    assert predict(fit(floored, shipped_calibration()), floored).max() < 5_000


def test_a_time_of_two_kernels_is_shared_between_them():
    pairs = [each._replace(others=(each.case,), duration_ns=2 * each.duration_ns) for each in slow_card(spread(30))]
    unseen = slow_card([300, 3_000_000])
    assert predict(fit(pairs, shipped_calibration()), unseen) == pytest.approx(durations(unseen), rel=0.15)


@pytest.mark.parametrize("soc", ["Ascend910A", "Ascend910B4"])
def test_error_on_a_soc_left_out(table, soc):
    unseen = [each for each in table if each.soc.name == soc]
    calibration = fit([each for each in table if each.soc.name != soc], None)
    assert error_percentiles(predict(calibration, unseen), durations(unseen))[0] <= 25


def test_the_shipped_coefficients_are_the_fit_of_the_tables(table, second_table):
    table = table + second_table
    fresh, shipped = fit(table, None), shipped_calibration()
    assert fresh.measured == shipped.measured
    # Rounding decides which of two like factors is dropped: another order of the rows moves this figure by up to 2%.
    assert error_percentiles(predict(fresh, table), predict(shipped, table))[1] < 3
