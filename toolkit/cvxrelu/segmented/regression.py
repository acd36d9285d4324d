"""A broken line plus linear covariates, for given kinks."""

from typing import NamedTuple

import numpy as np

from cvxrelu.core import Network
from cvxrelu.numerics import Clock, Floats
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem import LossSpec
from cvxrelu.segmented.proof.columns import regressors, slopes_of
from cvxrelu.segmented.proof.program import Rules
from cvxrelu.solvers.interior_point import DenseForms, minimise
from cvxrelu.solvers.terms import loss_terms, units_of


class Regressed(NamedTuple):
    """A mean loss, infinite if the kinks are not allowed, and the coefficients of the `regressors`."""

    loss: float
    kinks: Floats
    coefficients: Floats


class Regression:
    """The first input of the `spec` is x, and the others are covariates."""

    def __init__(self, spec: LossSpec, rules: Rules, clock: Clock) -> None:
        self.spec, self.clock, self.inputs = spec, clock, spec.sample.points[:, :-1]
        self.rules, self.flat = rules, (rules.flat_first, rules.flat_last)
        self.sites = np.unique(self.inputs[:, 0])

    def columns(self, kinks: Floats) -> Floats:
        return regressors(self.inputs, kinks, self.flat)

    def fit(self, kinks: Floats) -> Regressed:
        """Return the best fit with these kinks."""
        columns, sample = self.columns(kinks), self.spec.sample
        if not self.rules.leave_room(self.sites, kinks):
            return Regressed(np.inf, kinks, np.zeros(columns.shape[1]))
        coefficients = self.solved(columns)
        return Regressed(
            sample.mean(self.spec.loss.value(columns @ coefficients, sample.targets)), kinks, coefficients
        )

    def solved(self, columns: Floats) -> Floats:
        """Return the coefficients of least loss."""
        spec, sample = self.spec, self.spec.sample
        start = weighted_least_squares(columns, spec.guess * (not spec.loss.classifies), sample.weights)
        if spec.is_least_squares:
            return start
        terms = loss_terms(spec.loss, DenseForms(columns), sample.targets, sample.weights)
        units = units_of(spec.loss, spec.spread or 1e-3 * sample.target_size, sample.target_size)
        return minimise([terms], start, units, 1e-11, self.clock.overtime())[0]

    def network(self, kinks: Floats, coefficients: Floats) -> Network:
        """Return a fit as a network of x and the covariates."""
        slopes, size = slopes_of(coefficients, len(kinks), self.flat), self.inputs.shape[1]
        linear = np.append(slopes[0], coefficients[len(coefficients) - size + 1 :])
        intercept = coefficients[0] - slopes[0] * kinks[:1].sum()
        return Network(
            np.eye(1, size).repeat(len(kinks), axis=0),
            -kinks,
            np.diff(slopes),
            slope=linear,
            intercept=intercept,
        )
