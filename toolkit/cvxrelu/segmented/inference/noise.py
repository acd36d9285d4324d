"""A fitted broken line as a statistical model: its rows, the spread of their noise, and its likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
from scipy import stats

from cvxrelu.core import Result, views
from cvxrelu.losses import Loss, Squared
from cvxrelu.numerics import Clock, Floats, checks, group_sums, scale_rows
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem import Sample
from cvxrelu.segmented.fixed_kinks import fit_columns
from cvxrelu.segmented.inference import correlation
from cvxrelu.segmented.proof.model import Flat, regressors
from cvxrelu.segmented.settings import BreakpointSettings, flat_ends
from cvxrelu.solvers.terms import units_of

# With fewer trials to a row than this, on average, proportions cannot show overdispersion.
_MIN_MEAN_TRIALS = 5


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The rows of a fit, sorted by x and in the problem's units, with the fit's `values` at them.

    The variance of y is a `dispersion` times the loss's own variance, divided by the row's weight. For a loss
    of labels, rows with equal inputs are pooled: y is then a proportion, and its weight is the number of
    trials.
    """

    inputs: Floats
    y: Floats
    weights: Floats
    loss: Loss
    flat: Flat
    correlated: bool
    kinks: Floats
    values: Floats

    @classmethod
    def of(cls, result: Result) -> Self:
        """Return the model of a result of `breakpoints`, or raise `InputError` if it has none."""
        settings = cast(BreakpointSettings, result.settings)
        loss = settings.loss_function
        faults = {
            f"the squared, logistic or poisson loss, not {loss.name}": not loss.has_moments,
            "a fit without a shape": settings.shape,
        }
        checks.refuse({f"intervals and tests need {need}": found for need, found in faults.items()})
        result.data.require_rows("an interval or a test")
        sample = Sample.of(result.scaling.apply(result.data))
        inputs, y = sample.points[:, :-1], sample.targets
        weights = sample.weights * (settings.observations or len(y))
        if loss.classifies:
            inputs, groups = np.unique(inputs, axis=0, return_inverse=True)
            successes, weights = (group_sums(groups, each, 0) for each in (weights * (y > 0), weights))
            y = np.minimum(successes / weights, 1)
        kinks = views.inner_kinks(result.solution.along([0]), *inputs[[0, -1], 0])
        flat, correlated = flat_ends(settings.flat), settings.noise == "ar1"
        model = cls(inputs, y, weights, loss, flat, correlated, kinks, result.solution(inputs))
        too_few = (model.spare_rows < 1 and not model.dispersion_is_known) or not np.ptp(inputs[:, 0])
        checks.refuse(
            {"intervals and tests need a range of x, and more rows than the fit has parameters": too_few}
        )
        return model

    def without_kinks(self) -> Self:
        """Return the model of the most likely fit that has no kink."""
        values = self.fit(regressors(self.inputs, np.zeros(0), self.flat))
        return replace(self, kinks=np.zeros(0), values=values)

    @cached_property
    def columns(self) -> Floats:
        """The design matrix of the fit."""
        return regressors(self.inputs, self.kinks, self.flat)

    @property
    def spare_rows(self) -> int:
        """The number of rows less the number of parameters."""
        return len(self.y) - len(self.columns.T) - len(self.kinks)

    @property
    def dispersion_is_known(self) -> bool:
        """Whether the dispersion is taken as 1, because the data cannot show it."""
        return self.loss.classifies and bool(self.weights.mean() < _MIN_MEAN_TRIALS or self.spare_rows < 1)

    @cached_property
    def rho(self) -> float:
        """The correlation of neighbouring rows.

        A jump at each kink stands for the freedom to move that kink.
        """
        columns = np.hstack([self.columns, self.inputs[:, :1] > self.kinks])
        return correlation.correlation(columns, self.y, self.weights) if self.correlated else 0.0

    @cached_property
    def working(self) -> tuple[Floats, Floats]:
        """The targets and weights of the least-squares approximation of the likelihood near the fit."""
        mean, variance = self.loss.moments(self.values)
        return self.values + (self.y - mean) / variance, self.weights * variance

    def whitened(self, values: Floats, rho: float | None = None) -> Floats:
        """Transform columns so that their noise is independent and of equal variance, by default at our
        `rho`.
        """
        return correlation.whitened(
            scale_rows(np.sqrt(self.working[1]), values), self.rho if rho is None else rho
        )

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion. For least squares it is the variance of the shocks.

        Independent trials have a dispersion of 1, and clustering only adds to it, so for labels it is at
        least 1. The weights of the Poisson loss may be in any unit, so that loss has no such minimum.
        """
        if self.dispersion_is_known:
            return 1.0
        targets = self.working[0]
        squares, floor = (
            np.sum(self.whitened(each) ** 2) for each in (targets - self.fit(self.columns), 1e-13 * targets)
        )
        return float(max(max(squares, floor, 1e-200) / self.spare_rows, self.loss.classifies))

    @property
    def degrees_of_freedom(self) -> float:
        """The degrees of freedom of the variances. An estimated rho takes some, by Satterthwaite's rule."""
        if self.dispersion_is_known:
            return 1e9
        return 1 / (1 / self.spare_rows + self.correlated * 2 * (1 + self.rho) / (1 - self.rho) / len(self.y))

    def quantile(self, level: float) -> float:
        """Return a quantile of the squared t statistic."""
        return float(stats.f.ppf(level, 1, self.degrees_of_freedom))

    def fit(self, columns: Floats) -> Floats:
        """Return the values of the most likely fit by some columns.

        An iteration starts near our own values.
        """
        guess = self.y if isinstance(self.loss, Squared) else self.values
        start = weighted_least_squares(self.whitened(columns), self.whitened(guess), np.ones(len(guess)))
        rows, y, weights = self.loss.rows_for_means(self.y, self.weights)
        units = units_of(self.loss, 1.0, float(np.abs(y).mean()))
        return columns @ fit_columns(
            self.loss, columns[rows], y, weights / weights.sum(), start, units, 1e-9, Clock()
        )

    def deviance(self, values: Floats) -> float:
        """Return -2 times the log likelihood of some fitted values at dispersion 1, up to a constant."""
        if isinstance(self.loss, Squared):
            return float(np.sum(self.whitened(self.y - values) ** 2))
        rows, y, weights = self.loss.rows_for_means(self.y, self.weights)
        return 2 * float(weights @ self.loss.value(values[rows], y))
