"""A fitted broken line as a statistical model: its rows, the spread of their noise, and its likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats
from scipy.special import expit, rel_entr

from cvxrelu.core import views
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks, group_sums, scale_rows
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem import Sample
from cvxrelu.segmented.inference import correlation
from cvxrelu.segmented.proof.columns import Flat, flat_ends, regressors
from cvxrelu.segmented.result import BreakpointResult

_FEW_TRIALS = 5  # to a row, on average. With fewer, proportions cannot show overdispersion
_NEWTON_STEPS = 25


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """Rows sorted by x, in the problem's units. `values` are the fit's.

    The variance of y is a `dispersion` times the loss's own, over the weight. For the logistic loss y is a
    proportion, and its weight the number of trials.
    """

    inputs: Floats
    y: Floats
    weights: Floats
    loss: str
    flat: Flat
    correlated: bool
    kinks: Floats
    values: Floats

    @classmethod
    def of(cls, result: BreakpointResult) -> Self:
        """Return the model of a result, or refuse one that has none."""
        settings = result.settings
        faults = {
            f"the squared, logistic or poisson loss, not {settings.loss}": settings.loss
            not in ("squared", "logistic", "poisson"),
            "a fit without a shape": settings.shape,
        }
        checks.refuse({f"intervals and tests need {need}": found for need, found in faults.items()})
        result.data.require_rows("an interval or a test")
        sample = Sample.of(result.scaling.apply(result.data))
        inputs, y, weights = (
            sample.points[:, :-1],
            sample.targets,
            sample.weights * (settings.observations or len(sample.rows)),
        )
        if settings.loss == "logistic":
            inputs, which = np.unique(inputs, axis=0, return_inverse=True)
            ones, weights = (group_sums(which, each, 0) for each in (weights * (y > 0), weights))
            y = np.minimum(ones / weights, 1)
        flat = flat_ends(settings.flat)
        kinks = views.inner_kinks(result.solution.along([0]), *inputs[[0, -1], 0])
        model = cls(
            inputs,
            y,
            weights,
            settings.loss or "",
            flat,
            settings.noise == "ar1",
            kinks,
            result.solution(inputs),
        )
        if (model.spare < 1 and not model.known) or not np.ptp(inputs[:, 0]):
            raise InputError(
                "intervals and tests need a range of x, and more rows than the fit has parameters"
            )
        return model

    def without_kinks(self) -> Self:
        """Return the best fit that has none."""
        return replace(
            self, kinks=np.zeros(0), values=self.fit(regressors(self.inputs, np.zeros(0), self.flat))
        )

    @cached_property
    def columns(self) -> Floats:
        return regressors(self.inputs, self.kinks, self.flat)

    @property
    def spare(self) -> int:
        """The rows less the parameters."""
        return len(self.y) - len(self.columns.T) - len(self.kinks)

    @property
    def known(self) -> bool:
        """Whether the dispersion is taken as 1, since the data cannot show it."""
        return self.loss == "logistic" and bool(self.weights.mean() < _FEW_TRIALS or self.spare < 1)

    @cached_property
    def rho(self) -> float:
        """The correlation of neighbouring rows. A jump at each kink stands for the freedom to move it."""
        columns = np.hstack([self.columns, self.inputs[:, :1] > self.kinks])
        return correlation.correlation(columns, self.y, self.weights) if self.correlated else 0.0

    @cached_property
    def working(self) -> tuple[Floats, Floats]:
        """The targets and weights of the least-squares problem that the likelihood is near the fit."""
        return self._working(self.values)

    def whitened(self, values: Floats, rho: float | None = None) -> Floats:
        """Return columns on the scale on which the noise is independent, and of one size."""
        return correlation.whitened(
            scale_rows(np.sqrt(self.working[1]), values), self.rho if rho is None else rho
        )

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate. For least squares it is the variance of the shocks.

        Trials that are independent have 1, and a clustering only adds to that. The weights of the Poisson loss may
        be in any unit, so it has no such floor.
        """
        if self.known:
            return 1.0
        targets = self.working[0]
        squares, floor = (
            np.sum(self.whitened(each) ** 2) for each in (targets - self.fit(self.columns), 1e-13 * targets)
        )
        return float(max(max(squares, floor, 1e-200) / self.spare, self.loss == "logistic"))

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the variances. An estimated rho takes some, by Satterthwaite's rule."""
        if self.known:
            return 1e9
        return 1 / (1 / self.spare + self.correlated * 2 * (1 + self.rho) / (1 - self.rho) / len(self.y))

    def quantile(self, level: float) -> float:
        """Return that of the squared t statistic."""
        return float(stats.f.ppf(level, 1, self.freedom))

    def fit(self, columns: Floats) -> Floats:
        """Return the values of the most likely fit by some columns, by Newton's method from our own."""
        if self.loss == "squared":
            return columns @ weighted_least_squares(
                self.whitened(columns), self.whitened(self.y), np.ones(len(self.y))
            )
        values = columns @ weighted_least_squares(columns, self.values, self.working[1])
        for _ in range(_NEWTON_STEPS):
            step, before = (
                columns @ weighted_least_squares(columns, *self._working(values)) - values,
                self.deviance(values),
            )
            trials = (values + length * step for length in 0.5 ** np.arange(10))
            values = next((each for each in trials if self.deviance(each) <= before), values)
            if before - self.deviance(values) <= 1e-9 * before:
                break
        return values

    def deviance(self, values: Floats) -> float:
        """Return -2 times the log likelihood at dispersion 1, less its least value."""
        if self.loss == "squared":
            return float(np.sum(self.whitened(self.y - values) ** 2))
        y, mean = self.y, self._moments(values)[0]
        return 2 * float(
            self.weights
            @ (rel_entr(y, mean) + (rel_entr(1 - y, 1 - mean) if self.loss == "logistic" else mean - y))
        )

    def _moments(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of y."""
        if self.loss == "squared":
            return values, np.ones(len(values))
        mean = expit(values.clip(-30, 30)) if self.loss == "logistic" else np.exp(values.clip(-200, 200))
        return mean, mean * (1 - mean) if self.loss == "logistic" else mean

    def _working(self, values: Floats) -> tuple[Floats, Floats]:
        mean, variance = self._moments(values)
        return values + (self.y - mean) / variance, self.weights * variance
