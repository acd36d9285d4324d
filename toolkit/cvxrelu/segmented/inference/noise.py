"""A fitted line as a statistical model.

The choice of its size, the test and the intervals all rest on this.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cvxrelu.core import Network, views
from cvxrelu.core.header import Season
from cvxrelu.losses import Loss, Squared
from cvxrelu.numerics import Clock, Floats, Ints, Mask, group_sums, scale_rows
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem import Sample
from cvxrelu.segmented.fixed_kinks import fit_columns
from cvxrelu.segmented.inference.kinds import LinearModel, Noise
from cvxrelu.segmented.inference.outliers import gross_outliers
from cvxrelu.segmented.inference.pattern import has_pattern, likeliest_period
from cvxrelu.segmented.proof.model import Rules, regressors
from cvxrelu.segmented.settings import NOISES
from cvxrelu.solvers.interior_point.posing import units_of

# With fewer trials to a row than this, on average, proportions cannot show overdispersion.
_MIN_MEAN_TRIALS = 5
# For a robust loss, the kind of noise is judged from errors that are clipped at this many median errors.
_MAX_MEDIAN_ERRORS = 6


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The rows of a fit, sorted by x and in the problem's units, with the fit's `values` at them.

    The variance of y is a `dispersion` times the loss's own variance, divided by the row's weight. For the
    logistic loss, rows with equal inputs are pooled: y is then a proportion, and its weight is the number of
    trials.

    Attributes
    ----------
    counted : bool
        Whether y times its weight is a count. Such data are never taken to be surer than at dispersion 1.
    places : array
        The kinks, or if the `rules` have jumps, the middles of the gaps that hold them.
    kind : str
        The kind of noise: "independent", "ar1" or "unequal".
    """

    inputs: Floats
    y: Floats
    weights: Floats
    loss: Loss
    counted: bool
    rules: Rules
    places: Floats
    values: Floats
    kind: str = "independent"

    @classmethod
    def of(cls, sample: Sample, loss: Loss, observations: float | None, events: float | None) -> Self:
        """Return the model of some rows, without a fit. `observations` and `events` are as in the settings."""
        inputs, y, weights = sample.points[:, :-1], sample.targets, sample.weights
        weights = weights * (events / (weights @ y) if events else observations or len(y))
        if loss.classifies and loss.has_moments:
            inputs, groups = np.unique(inputs, axis=0, return_inverse=True)
            successes, weights = (group_sums(groups, each, 0) for each in (weights * (y > 0), weights))
            y = np.minimum(successes / weights, 1)
        return cls(inputs, y, weights, loss, bool(loss.classifies or events), Rules(0), np.zeros(0), 0 * y)

    def with_fit(self, rules: Rules, network: Network, jumps: Sequence[float]) -> Self:
        """Return the model of a fitted network on the same rows."""
        kinks = views.inner_kinks(network.along([0]), *self.inputs[[0, -1], 0])
        places = np.array(jumps, dtype=float) if rules.jumps else kinks
        return replace(self, rules=rules, places=places, values=network(self.inputs))

    def straight(self) -> Self:
        """Return the model of the best fit that has no kink or jump."""
        rules = Rules(0) if self.rules.jumps else self.rules
        return replace(self, rules=rules, places=np.zeros(0)).refitted()

    def refitted(self) -> Self:
        """Return the model with the coefficients that have the least loss at its places."""
        return replace(self, values=self._least_loss(self.columns))

    def only(self, rows: Mask | slice) -> Self:
        """Return the model with the same fit on some of the rows."""
        return replace(
            self, **{name: getattr(self, name)[rows] for name in ("inputs", "y", "weights", "values")}
        )

    def outliers(self) -> Ints:
        """Return the rows that are gross outliers.

        Labels have none, and nor has a y that is mostly one value.
        """
        if self.loss.classifies or np.mean(self.y == np.median(self.y)) > 0.5:
            return np.zeros(0, dtype=np.intp)
        # Least squares on the scale of f takes out the covariates, whatever the loss.
        heights, roots = self.y, np.sqrt(self.weights)
        if self.loss.log_link:
            # The square root of a count has a deviation of 1/2.
            heights = 2 * np.sqrt(self.y)
        columns = regressors(self.inputs, np.zeros(0), (False, False))
        residuals = heights - columns @ weighted_least_squares(columns, heights, self.weights)
        floor = 1.0 if self.counted else 1e-6 * float(np.std(heights)) + 1e-12 * float(np.abs(heights).max())
        return gross_outliers(self.inputs[:, 0], residuals, roots, floor)

    @cached_property
    def sites(self) -> Floats:
        """The distinct x."""
        return np.unique(self.inputs[:, 0])

    def columns_at(self, places: Floats) -> Floats:
        """Return the design matrix of a line with its kinks or jumps at these places."""
        if self.rules.jumps:
            places = self.sites.take(self.sites.searchsorted(places)[:, None] + np.arange(-1, 1)).ravel()
        return regressors(self.inputs, places, self.rules.flat, self.rules.steps)

    @cached_property
    def columns(self) -> Floats:
        """The design matrix of the fit."""
        return self.columns_at(self.places)

    @property
    def spare_rows(self) -> int:
        """The number of rows less the number of parameters."""
        return len(self.y) - len(self.columns.T) - len(self.places)

    @property
    def dispersion_is_known(self) -> bool:
        """Whether the dispersion is taken as 1, because the data cannot show it."""
        return self.loss.classifies and bool(self.weights.mean() < _MIN_MEAN_TRIALS or self.spare_rows < 1)

    @cached_property
    def precisions(self) -> Floats:
        """The weights of the least-squares approximation of the likelihood near the fit."""
        return self.weights * self.loss.moments(self.values)[1]

    def regression(
        self, errors: Floats | None = None, movable: bool = False, seasonal: bool = False
    ) -> LinearModel:
        """Return the regression of the fit's errors on its columns, from which the noise is estimated.

        If the kinks are `movable`, a jump at each stands for the freedom to move it. If it is `seasonal`,
        the sine and the cosine of the `period` are further columns.
        """
        if errors is None:
            errors = self.y - self.loss.moments(self.values)[0]
            if self.loss.linked and self.loss.has_moments:
                # Deviance residuals, unlike Pearson's, stay moderate where a poor fit expects next to
                # nothing.
                deviances = self.weights * self.loss.deviances(self.values, self.y).clip(min=0)
                errors = np.sign(errors) * np.sqrt(deviances / self.precisions)
            elif not self.loss.has_moments:
                errors = errors - np.median(errors)
                reach = _MAX_MEDIAN_ERRORS * np.median(np.abs(errors)) or np.inf
                errors = errors.clip(-reach, reach)
        x, roots = self.inputs[:, 0], np.sqrt(self.precisions)
        moves = x[:, None] > (self.places if movable and not self.rules.jumps else self.places[:0])
        waves = Season(self.period, x[0], 2)(x) if seasonal else moves[:, :0]
        return LinearModel(
            x,
            scale_rows(roots, np.hstack([self.columns, moves, waves])),
            roots * errors,
            self.precisions if self.counted else None,
        )

    @property
    def unexplained(self) -> float:
        """The share of the variance of y that the fit leaves."""
        left = np.sum(self.regression().residuals ** 2)
        fitted = self.precisions @ (self.values - np.average(self.values, weights=self.precisions)) ** 2
        return float(left / (left + fitted or 1.0))

    @property
    def leaves_pattern(self) -> bool:
        """Whether the errors of the fit rise and fall in a way that no kind of noise explains."""
        is_exact = (
            self.unexplained < 1e-20 or np.abs(self.y - self.values).max() <= 1e-12 * np.abs(self.y).max()
        )
        # The errors are evened out first, or else chance in the few noisiest rows could pass for a pattern.
        return not is_exact and has_pattern(self.inputs[:, 0], self.regression().fitted("unequal")[1])

    @cached_property
    def period(self) -> float:
        """The period of the strongest wave in the errors of the fit, which may be mere chance."""
        return likeliest_period(self.inputs[:, 0], self.regression().residuals)

    @cached_property
    def noise(self) -> Noise:
        """The estimate of the correlation, or of the unequal deviations."""
        if self.kind == "independent":
            return Noise()
        errors = self.targets - self.values if self.kind == "ar1" else None
        return self.regression(errors, movable=True).fitted(self.kind, restricted=True)[0]

    @cached_property
    def targets(self) -> Floats:
        """The targets of the least-squares approximation of the loss near the fit.

        For a robust loss they are Huber's pseudo-observations, whose least-squares fit varies as the robust
        fit does.
        """
        if self.loss.has_moments:
            mean, variance = self.loss.moments(self.values)
            return self.values + (self.y - mean) / variance
        scales = self.noise.scales if self.kind == "unequal" and self.noise.scales is not None else 1.0
        return self.values + scales * self.influences((self.y - self.values) / scales)

    def influences(self, errors: Floats) -> Floats:
        """Return the slope of a robust loss at each error, divided by the mean curvature of the loss.

        The curvature is a difference quotient, over a width that holds the errors nearest to 0. The errors
        that a loss with a nonsmooth point has fitted exactly are left out of it.
        """
        fitted_exactly = (len(errors) - self.spare_rows) * (self.loss.degree == 1)
        free = errors[np.argsort(np.abs(errors))[min(fitted_exactly, len(errors) - 1) :]]
        width = abs(free[min(self._rows_near_fit, len(free) - 1)]) * (1 + 1e-9)
        width = max(width, 1e-3 * float(np.abs(errors).mean()), 1e-100)
        above, below = (self.loss.negative_gradient(0 * free, free + side * width) for side in (1, -1))
        curvature = max(float(np.mean(above - below)) / (2 * width), 1e-100)
        return self.loss.negative_gradient(0 * errors, errors) / curvature

    @property
    def _rows_near_fit(self) -> int:
        """The number of errors that give a robust loss's curvature, by Hall and Sheather's bandwidth."""
        low, high = self.loss.limits(self.y)
        return max(int(-8 * low * high / (high - low) ** 2 * len(self.y) ** (2 / 3)), 3)

    def whitened(self, values: Floats, rho: float | None = None) -> Floats:
        """Make the noise of some columns independent and of equal variance, by default at our rho."""
        noise = self.noise if rho is None else self.noise._replace(rho=rho)
        return noise.whitened(scale_rows(np.sqrt(self.precisions), values))

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion. For least squares it is the variance of the shocks.

        Independent trials or events have a dispersion of 1, and clustering only adds to it.
        """
        if self.dispersion_is_known:
            return 1.0
        errors = self.targets - self.fit(self.columns)
        squares, floor = (np.sum(self.whitened(each) ** 2) for each in (errors, 1e-13 * self.targets))
        return float(max(max(squares, floor, 1e-200) / self.spare_rows, self.counted))

    @property
    def degrees_of_freedom(self) -> float:
        """The degrees of freedom of the variances.

        Each estimate of the noise takes some, by Satterthwaite's rule.
        """
        if self.dispersion_is_known:
            return 1e9
        rho = self.noise.rho
        by_kind = {"independent": 0, "ar1": 2 * (1 + rho) / (1 - rho), "unequal": 3}
        variability = by_kind[self.kind] / len(self.y)
        variability += 0 if self.loss.has_moments else 2 / self.loss.degree**2 / self._rows_near_fit
        # The rule fails for a correlation near 1, where it would leave a small fraction of one degree.
        return max(1 / (1 / self.spare_rows + variability), min(self.spare_rows, 2))

    @property
    def _has_own_likelihood(self) -> bool:
        """Whether the loss is the likelihood of the noise, and is not quadratic."""
        return self.loss.linked and self.kind == "independent"

    def fit(self, columns: Floats) -> Floats:
        """Return the values of the most likely fit by some columns."""
        if self._has_own_likelihood:
            return self._least_loss(columns)
        whitened = self.whitened(columns)
        whitened /= (scales := np.linalg.norm(whitened, axis=0).clip(min=1e-100))
        return np.asarray(columns @ (np.linalg.lstsq(whitened, self.whitened(self.targets))[0] / scales))

    def deviance(self, values: Floats) -> float:
        """Return -2 times the log likelihood of some fitted values at dispersion 1, up to a constant."""
        if self._has_own_likelihood:
            return float(self.weights @ self.loss.deviances(values, self.y))
        return float(np.sum(self.whitened(self.targets - values) ** 2))

    def _least_loss(self, columns: Floats) -> Floats:
        """Return the values of the fit by some columns that has the least loss.

        It starts near our own values.
        """
        guess = self.y if isinstance(self.loss, Squared) else self.values
        start = weighted_least_squares(columns, guess, self.precisions)
        rows, y, weights = self.loss.rows_for_means(self.y, self.weights)
        if self.loss.linked:
            # Where the fit is nearly certain its values are huge, and other columns may then start far off.
            level = np.full(
                len(columns), 0.0 if self.loss.classifies else np.log(weights @ y / weights.sum())
            )
            starts = start, weighted_least_squares(columns, level, self.weights)
            start = min(
                starts, key=lambda each: weights @ self.loss.value((columns @ each).clip(max=500)[rows], y)
            )
        units = units_of(
            self.loss, 1.0 if self.loss.linked else float(y.std()) or 1.0, float(np.abs(y).mean())
        )
        return columns @ fit_columns(
            self.loss, columns[rows], y, weights / weights.sum(), start, units, 1e-9, Clock()
        )

    def describe(self) -> str:
        """Return what is assumed of the noise, in words and with its estimates."""
        text, (rho, scales, counting) = NOISES[self.kind], self.noise
        if self.kind == "ar1":
            text += f"{' in the rate,' if counting else ''} with correlation {rho:.2f}"
        if self.kind == "unequal" and scales is not None:
            text += f", whose deviation changes by a factor of {scales[-1] / scales[0]:.2g} along x"
        if self.loss.linked and not self.dispersion_is_known:
            text += (
                f", with dispersion {self.dispersion:.3g}" if self.counted else ", with estimated dispersion"
            )
        return text
