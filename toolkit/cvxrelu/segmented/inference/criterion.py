"""The Bayesian information criterion (BIC) of a fitted line, under each kind of noise."""

import math

import numpy as np

from cvxrelu.errors import InputError, Option
from cvxrelu.losses import Squared
from cvxrelu.numerics import Floats
from cvxrelu.problem import LossSpec
from cvxrelu.problem.likelihood import noise_floor
from cvxrelu.segmented.inference.noise import NoiseModel
from cvxrelu.segmented.proof.model import Rules
from cvxrelu.segmented.settings import NOISES

# Fewer rows than the first of these cannot tell one kind of noise from another, and fewer than the second
# cannot tell overdispersed counts from a kink.
_MIN_ROWS_FOR_KINDS, _MIN_ROWS_FOR_DISPERSION = 15, 10
# Counts are taken to have noise of unequal size only if their dispersion is at least this.
_MIN_UNEQUAL_DISPERSION = 2.0
# A season has two coefficients and a period, which counts twice because it was searched for.
_SEASON_PARAMETERS = 4
# This is the constant in the deviance of Student's t with 4 degrees of freedom, less that of the Gaussian.
_STUDENT_CONSTANT = -2 * math.log(3 / 8) - math.log(2 * math.pi) - 1


def parameters(rules: Rules) -> float:
    """Return what the BIC counts for a line, apart from covariates.

    The place of a kink counts twice, because it was searched for. That of a jump counts for more, because
    the error varies faster with it, so that a search finds more in noise.
    """
    if rules.jumps:
        return 3.5 * rules.kinks + 1 if rules.steps else 5 * rules.kinks + 2
    return 3 * rules.kinks + 2 - sum(rules.flat)


def scaled_deviance(errors: Floats, rows: int, counted: bool) -> Floats:
    """Return -2 times the log likelihood of sums of squares or deviances at the likeliest dispersion."""
    dispersion = np.maximum(errors / rows, 1.0 if counted else 1e-300)
    return np.asarray(errors / dispersion + rows * np.log(dispersion))


def allowed_kinds(rows: NoiseModel, option: str) -> list[str]:
    """Return the kinds of noise among which the option `noise` chooses, or refuse it."""
    faults = {
        "ar1": len(rows.sites) < len(rows.y) and "one row for each x, so that the rows have an order",
        "unequal": rows.loss.classifies and rows.dispersion_is_known and "several trials to a row",
    }
    if rows.loss.classifies and not rows.loss.has_moments:
        faults = dict.fromkeys(faults, f"a loss with a model of the noise, not {rows.loss.name}")
    if fault := faults.get(option):
        raise InputError(Option("noise", value=option), f" needs {fault}")
    if option != "auto":
        return [option]
    if len(rows.y) < _MIN_ROWS_FOR_KINDS:
        return ["independent"]
    return [kind for kind in NOISES if not faults.get(kind)]


class Criterion:
    """The BIC for the lines of one problem.

    `reference` is the model of any one fit. It calibrates a loss that is not the likelihood of the noise.
    """

    def __init__(self, spec: LossSpec, reference: NoiseModel, option: str) -> None:
        self._spec, self._kinds = spec, allowed_kinds(reference, option)
        rows, loss = len(reference.y), reference.loss
        self._known_dispersion = (loss.classifies and not loss.has_moments) or (
            reference.counted and (reference.dispersion_is_known or rows < _MIN_ROWS_FOR_DISPERSION)
        )
        self.observations = (
            max(reference.weights.sum(), rows) if loss.classifies and self._known_dispersion else rows
        )
        self.price = math.log(self.observations + 1)
        """What one parameter adds to the BIC."""
        self._overstatement = 1.0 if self._known_dispersion else max(_overstatement(reference), 1.0)

    def scores(self, model: NoiseModel, rules: Rules, seasonal: bool = False) -> dict[str, float]:
        """Return the BIC of a fit under each kind of noise, up to a constant.

        If the scale of the noise is estimated from few rows, it comes out too small. A correction therefore
        makes each parameter cost more. With `seasonal`, the strongest wave in the errors is taken out first.
        """
        count, price = parameters(rules) + model.inputs.shape[1] - 1, self.price
        count += _SEASON_PARAMETERS * seasonal
        spare = self.observations - len(model.columns.T) - rules.kinks
        if rules.kinks and spare < 1:
            return {self._kinds[0]: math.inf}
        penalty = count * price + (0.0 if self._known_dispersion else count * (count - 2) / max(spare - 2, 1))
        regression, scores = model.regression(seasonal=seasonal), {}
        plain = float(np.sum(regression.residuals**2))
        is_choice = len(self._kinds) > 1
        for kind in self._kinds:
            is_underdispersed = model.counted and plain < _MIN_UNEQUAL_DISPERSION * len(model.y)
            if is_choice and kind == "unequal" and is_underdispersed:
                continue
            noise, shocks = regression.fitted(kind, positive=is_choice)
            if self._spec.is_least_squares:
                deviance = self._gaussian_or_student(shocks)
            else:
                deviance = self._from_loss(model, kind, float(shocks @ shocks) / plain if plain else 1.0)
            deviance = (deviance + noise.log_determinant(len(shocks))) / self._overstatement
            scores[kind] = deviance + penalty + price * (kind != "independent")
        return scores

    def _gaussian_or_student(self, shocks: Floats) -> float:
        """Return the deviance of shocks that are Gaussian, or for one parameter more have heavy tails."""
        rows, floor, variance = len(shocks), noise_floor(self._spec), float(np.mean(shocks**2))
        gaussian = rows * math.log(variance + floor**2)
        if not variance or np.mean((shocks**2 / variance) ** 2) <= 3:
            return gaussian
        student = Squared().mean_deviance(0 * shocks, shocks, np.full(rows, 1 / rows), floor)
        return min(gaussian, rows * (student + _STUDENT_CONSTANT) + self.price)

    def _from_loss(self, model: NoiseModel, kind: str, share: float) -> float:
        """Return the deviance of a fit by its own loss, if the noise leaves this `share` of the variance."""
        loss, rows, weights = model.loss, len(model.y), model.weights
        if not (loss.linked and loss.has_moments):
            mean = loss.mean_deviance(model.values, model.y, weights / weights.sum(), noise_floor(self._spec))
            return self.observations * (mean + math.log(share + 1e-6))
        deviance = share * (weights @ loss.deviances(model.values, model.y))
        if self._known_dispersion:
            return float(deviance)
        floor = 0 if model.counted else noise_floor(self._spec) ** 2 * (weights @ model.y)
        scaled = float(scaled_deviance(deviance + floor, rows, model.counted))
        # A rate that drifts is overdispersed by that very fact, so only the other kinds pay for a dispersion.
        return min(float(deviance), scaled + self.price / 2) if model.counted and kind != "ar1" else scaled


def _overstatement(model: NoiseModel) -> float:
    """Return the factor by which differences in the loss's deviance exceed chi-squared statistics.

    It is above 1 for an extreme quantile, and for sparse counts that come in clusters.
    """
    loss, rows, errors = model.loss, len(model.y), model.y - model.values
    if loss.linked:
        if not model.counted or np.median(model.precisions) > 1:
            return 1.0
        pearson = model.precisions @ (model.targets - model.values) ** 2
        deviance = model.weights @ loss.deviances(model.values, model.y)
        return float(pearson / max(float(deviance), rows))
    if loss.has_moments:
        return 1.0
    spread = np.mean(model.influences(errors) * loss.negative_gradient(model.values, model.y))
    return float(spread / (loss.degree * np.mean(loss.value(model.values, model.y)) or np.inf))
