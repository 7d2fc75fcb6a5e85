"""Finds the most probable factors, and drops those that the measurements do not need."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ascend_sim.core.dtypes import Array
from ascend_sim.timing.samples import Batch, Sample

_NOISE = 0.07  # in the logarithm of a duration; errors well beyond it count as outliers
_TAILS = 8  # degrees of freedom of the errors' t-distribution
_NUDGE = 0.02
_NEGLIGIBLE = 0.05  # of a factor's spread
_ROUNDS = 4


def sparse() -> Any:
    try:
        import scipy.sparse
    except ImportError:
        raise ImportError("calibration needs scipy: pip install '.[calibrate]' in the ascend-sim checkout") from None
    return scipy.sparse


class FitProblem:
    """`design` takes the unknowns to the flattened logarithms of the factors on `start`.

    The unknowns are in units of their spreads, so their penalty is their sum of squares.
    """

    def __init__(self, samples: Sequence[Sample], batch: Batch, start: Array, design: Any) -> None:
        self.design = design.tocsc()
        self._batch, self._start = batch, start
        self._target = np.log([sample.duration_ns for sample in samples])
        self._least = np.array([0 if sample.is_upper_bound else -np.inf for sample in samples])

    def _values(self, unknowns: Array) -> Array:
        values: Array = self._start * np.exp(self.design @ unknowns).reshape(self._start.shape)
        return values

    def errors(self, unknowns: Array) -> Array:
        errors: Array = np.maximum(np.log(self._batch.durations(self._values(unknowns))) - self._target, self._least)
        return errors

    def jacobian(self, unknowns: Array) -> Any:
        """A kernel's duration depends on its own coefficients alone, so one nudge serves all kernels."""
        values, owners = self._values(unknowns), self._batch.owners
        durations = self._batch.kernel_durations(values)
        counts = (self.errors(unknowns) > self._least) / np.bincount(owners, durations)
        slopes = np.empty(values.shape)
        for row, kept in enumerate(values.copy()):
            values[row] = kept * np.exp(_NUDGE)
            slopes[row] = (self._batch.kernel_durations(values) - durations) / _NUDGE * counts[owners]
            values[row] = kept
        entries = slopes.ravel(), np.tile(owners, len(values)), np.arange(slopes.size + 1)
        return sparse().csc_array(entries, shape=(len(counts), slopes.size)) @ self.design

    def minimum(self, unknowns: Array, evaluations: int) -> tuple[Array, Any]:
        """The most probable unknowns near these, and the curvature of the cost there."""
        from scipy.optimize import least_squares

        def residuals(unknowns: Array) -> Array:
            return np.concatenate([_softened(self.errors(unknowns)), unknowns])

        def jacobian(unknowns: Array) -> Any:
            errors = self.errors(unknowns)
            slopes = sparse().diags_array((_softened(errors + 1e-6) - _softened(errors)) / 1e-6)
            return sparse().vstack([slopes @ self.jacobian(unknowns), sparse().eye_array(len(unknowns))], format="csr")

        found: Any = least_squares(residuals, unknowns, jacobian, max_nfev=evaluations)
        return found.x, found.jac.T @ found.jac


def _softened(errors: Array) -> Array:
    """Their squares add up to the misfit under a t-distribution. A `loss=` would soften the penalty too."""
    softened: Array = np.sign(errors) * np.sqrt(_TAILS * np.log1p((errors / _NOISE) ** 2 / _TAILS))
    return softened


def solve(problem: FitProblem, least_gain: float) -> dict[int, float]:
    """The unknowns that are kept, by their columns. Each lowers the cost by about `least_gain` or more."""
    unknowns, _ = problem.minimum(np.zeros(problem.design.shape[1]), 24)
    columns, kept = np.arange(len(unknowns)), np.abs(unknowns) > _NEGLIGIBLE
    for round in range(_ROUNDS + 1):
        columns, unknowns, problem.design = columns[kept], unknowns[kept], problem.design[:, kept]
        if not len(columns):
            break
        unknowns, curvature = problem.minimum(unknowns, 8)
        if round < _ROUNDS:
            unknowns, kept = _pruned(unknowns, curvature.toarray(), least_gain * min(1, 2.0 ** (round + 3 - _ROUNDS)))
    return dict(zip(columns.tolist(), unknowns.tolist(), strict=True))


def _pruned(unknowns: Array, curvature: Array, least_gain: float) -> tuple[Array, Array]:
    """Drops the least useful unknown again and again, and lets the others make up for it."""
    covariance = np.linalg.inv(curvature)
    variances, kept = covariance.diagonal().copy(), np.ones(len(unknowns), bool)
    explained = np.zeros_like(covariance)  # a row for each one dropped, so that the covariance need not be updated
    for count in range(len(unknowns)):
        gains = np.where(kept, unknowns**2 / np.maximum(variances, 1e-12), np.inf)
        at = gains.argmin()
        if gains[at] >= least_gain:
            break
        column = covariance[at] - explained[:count, at] @ explained[:count]
        unknowns = unknowns - column * unknowns[at] / column[at]
        explained[count] = column / np.sqrt(column[at])
        variances -= explained[count] ** 2
        kept[at] = False
    return unknowns, kept
