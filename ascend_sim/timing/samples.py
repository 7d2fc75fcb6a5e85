"""Measured durations, and the model's durations for many of them at once."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ascend_sim.core.dtypes import Array
from ascend_sim.core.soc import Soc
from ascend_sim.timing.calibration import Calibration
from ascend_sim.timing.formulas import FORMULAS, Arithmetic, Coefficients, Peaks
from ascend_sim.timing.guessing import ProfiledKernel, guess_work
from ascend_sim.timing.pricing import Case, classify

_ARRAYS = Arithmetic(np.maximum, np.minimum, np.ceil)


class Sample(NamedTuple):
    soc: Soc
    case: Case
    duration_ns: float
    others: tuple[Case, ...] = ()  #: the kernels that were timed with it
    is_upper_bound: bool = False  #: the time may be the host's, and the kernels' may be shorter


def collect(measurements: Iterable[tuple[Soc, ProfiledKernel, float]]) -> list[Sample]:
    """One sample for each distinct case that the model covers, so that no case lands on both sides of a validation."""
    durations = defaultdict(list)
    for soc, kernel, duration_ns in measurements:
        if duration_ns > 0:
            durations[soc, kernel].append(duration_ns)
    samples = []
    for (soc, kernel), times in durations.items():
        cases = [classify(work, soc) for each in (kernel, *kernel.timed_with) if (work := guess_work(each))]
        if len(cases) > len(kernel.timed_with):
            median = statistics.median(times)
            samples.append(Sample(soc, cases[0], median, tuple(cases[1:]), median < kernel.floor_ns))
    return samples


class Batch:
    """The samples' kernels as arrays. `values` have a row for each coefficient and a column for each kernel."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.kernels = [(sample.soc, case) for sample in samples for case in (sample.case, *sample.others)]
        self.owners = np.repeat(np.arange(len(samples)), [1 + len(sample.others) for sample in samples])
        peaks = {soc: Peaks.of(soc) for soc in {sample.soc for sample in samples}}
        by_load = defaultdict(list)
        for at, (_, case) in enumerate(self.kernels):
            by_load[type(case.load)].append(at)
        self._groups = [
            (
                FORMULAS[load],
                np.array(members),
                load(*np.array([self.kernels[at][1].load for at in members], float).T.copy()),
                Peaks(*np.array([peaks[self.kernels[at][0]] for at in members], float).T.copy()),
            )
            for load, members in by_load.items()
        ]

    def values(self, calibration: Calibration) -> Array:
        keys = [(soc, case.kind, case.kernel) for soc, case in self.kernels]
        resolved = {key: calibration.coefficients(*key) for key in set(keys)}
        return np.array([resolved[key] for key in keys], float).reshape(len(keys), len(Coefficients._fields)).T.copy()

    def kernel_durations(self, values: Array) -> Array:
        durations = np.empty(len(self.kernels))
        for formula, columns, load, peaks in self._groups:
            durations[columns] = formula(load, Coefficients(*values[:, columns]), peaks, _ARRAYS).total
        return durations

    def durations(self, values: Array) -> Array:
        return np.bincount(self.owners, self.kernel_durations(values))


def predict(calibration: Calibration, samples: Sequence[Sample]) -> Array:
    """Durations in ns."""
    batch = Batch(samples)
    return batch.durations(batch.values(calibration))


def error_percentiles(predicted: Array, measured: Array) -> tuple[float, float]:
    """The median and the 90th percentile of the absolute error, in percent."""
    median, tail = np.percentile(100 * np.abs(predicted / measured - 1), [50, 90])
    return float(median), float(tail)
