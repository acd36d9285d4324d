"""Fit a broken line whose kinks are given.

For any loss, shape and covariates, that is a small convex problem.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxrelu.bounds.conditions import Conditions, conditions_of
from cvxrelu.core import Shape
from cvxrelu.core.data import pooled
from cvxrelu.losses import Loss, Squared
from cvxrelu.numerics import Clock, Floats, relu
from cvxrelu.numerics.least_squares import weighted_least_squares
from cvxrelu.problem import LossSpec
from cvxrelu.segmented.proof.model import Budget, Fit, Rules, regressors
from cvxrelu.segmented.proof.scoring import has_shape
from cvxrelu.solvers.interior_point.forms import DenseForms, PiecewiseForms
from cvxrelu.solvers.interior_point.method import minimise
from cvxrelu.solvers.interior_point.posing import (
    condition_terms,
    loss_terms,
    units_of,
    weights_of_further_terms,
)
from cvxrelu.solvers.interior_point.terms import Units

_OVERHEAD_WORK_PER_ITERATION = 15_000
_TOLERANCE = 1e-11


def fit_columns(
    loss: Loss,
    columns: Floats,
    y: Floats,
    weights: Floats,
    start: Floats,
    units: Units,
    tol: float,
    clock: Clock,
) -> Floats:
    """Return the coefficients of the `columns` that minimise the weighted loss, to a relative `tol`.

    `start` is a least-squares fit. For the squared loss it must be the fit of y, and so is the answer.
    """
    if isinstance(loss, Squared):
        return start
    return minimise([loss_terms(loss, DenseForms(columns), y, weights)], start, units, tol, clock)[0]


class FixedKinks:
    """The fitter for given kinks. The first input of the `spec` is x, and any others are covariates.

    Without covariates, equal rows are pooled and no design matrix is formed, so that an iteration costs a few
    passes over the rows however many kinks there are. Only then can there be a shape.

    `sites` holds the distinct x, and the x of the points through which the shape must pass.
    """

    def __init__(self, spec: LossSpec, rules: Rules) -> None:
        self.spec, self.rules, sample = spec, rules, spec.sample
        self.shape = spec.shape and spec.shape.scaled(spec.scaling)
        self.has_covariates = sample.points.shape[1] > 2
        rows = sample.points[:, :-1], sample.targets, sample.weights
        self.inputs, self.y, self.weights = rows if self.has_covariates else pooled(*rows)
        self.x, through = self.inputs[:, 0], [x for x, _ in self.shape.through]
        self._distinct, self._ends = np.unique(self.x), np.sort([*self.x[[0, -1]], *through])[[0, -1]]
        self.sites = np.union1d(self._distinct, np.clip(through, *self.x[[0, -1]]))
        self.units = units_of(spec.loss, spec.spread or 1e-3 * sample.target_size, sample.target_size)

    def fit(self, kinks: Floats, budget: Budget) -> Fit:
        """Return the best fit with these kinks.

        Its loss is infinite if it breaks the rules or lacks the shape.
        """
        kinks = np.unique(kinks)
        # The knots of jumps come from the dynamic program, which keeps the rules.
        if not self.rules.jumps and not self.rules.leave_room(self._distinct, kinks):
            return Fit(np.inf, np.inf, kinks, np.zeros(len(kinks)), np.zeros(self.inputs.shape[1] + 1))
        fit = self.relaxed(kinks, budget)
        is_allowed = not self.shape or has_shape(self.spec, fit.network(), 1e-8)
        return fit if is_allowed else fit._replace(loss=np.inf)

    def fit_outside(self, knots: Floats, budget: Budget) -> Fit:
        """Fit with one or two knots, ignoring the rows between them. This is the `Fitter` of `best_kink`."""
        return self.fit(knots, budget) if len(knots) == 1 else self.relaxed(knots, budget, outside=True)

    def relaxed(
        self, knots: Floats, budget: Budget, signs: Floats | None = None, outside: bool = False
    ) -> Fit:
        """Return the best fit with these knots, however few points they leave on a segment.

        Two options apply only without covariates. `signs` gives the sign of each change of slope, with 0 for
        either. With `outside`, the rows and the shape's points between the first and the last knot are
        ignored.
        """
        x, y, weights, shape, loss = self.x, self.y, self.weights, self.shape, self.spec.loss
        if self.has_covariates or self.rules.jumps:
            columns = regressors(self.inputs, knots, self.rules.flat, self.rules.steps)
            coefficients = self.coefficients(columns, budget.clock)
            value = float(weights @ loss.value(columns @ coefficients, y))
            return Fit.of(value, value, knots, self.rules.flat, coefficients, self.rules.steps)
        if outside:
            seen = (x <= knots[0]) | (x >= knots[-1])
            x, y, weights = x[seen], y[seen], weights[seen]
            shape = replace(
                shape, through=[each for each in shape.through if not knots[0] < each[0] < knots[-1]]
            )
        # The unknowns are the first slope, the intercept, and the change of slope at each knot.
        lines = np.vstack([np.eye(2), np.column_stack([np.ones(len(knots)), -knots])])
        forms = PiecewiseForms(
            x, lines, np.append([0, 0], x.searchsorted(knots)), np.full(len(lines), len(x))
        )
        groups = [loss_terms(loss, forms, y, weights)]
        if len((conditions := self._conditions(shape, knots, 0 * knots if signs is None else signs))[0]):
            groups.append(
                condition_terms(*conditions, self.units, partial(weights_of_further_terms, groups[0]))[0]
            )
        start = np.append(self.spec.baseline.affine * (not loss.classifies), 0 * knots)
        unknowns, iterations = minimise(groups, start, self.units, _TOLERANCE, budget.clock.overtime())
        budget.work -= iterations * (_OVERHEAD_WORK_PER_ITERATION + 3 * len(x))
        value = float(weights @ loss.value(forms(unknowns), y))
        return Fit(value, value, knots, unknowns[2:], unknowns[:2])

    def coefficients(self, columns: Floats, clock: Clock) -> Floats:
        """Return the coefficients of least loss for any design matrix."""
        loss, start = self.spec.loss, self._start(columns, self.y, self.weights)
        return fit_columns(
            loss, columns, self.y, self.weights, start, self.units, _TOLERANCE, clock.overtime()
        )

    def with_multipliers(
        self, columns: Floats, y: Floats, weights: Floats, budget: Budget
    ) -> tuple[Floats, Floats]:
        """Return the coefficients of least loss on any rows, and the rows' multipliers for a dual bound."""
        terms = loss_terms(self.spec.loss, DenseForms(columns), y, weights)
        start = self._start(columns, y, weights)
        coefficients, iterations = minimise([terms], start, self.units, _TOLERANCE, budget.clock.overtime())
        budget.work -= iterations * (_OVERHEAD_WORK_PER_ITERATION + 2 * columns.size)
        return coefficients, terms.weights * terms.slopes

    def _start(self, columns: Floats, y: Floats, weights: Floats) -> Floats:
        loss = self.spec.loss
        return weighted_least_squares(columns, loss.guess(y) * (not loss.classifies), weights)

    def _conditions(self, shape: Shape, knots: Floats, signs: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the shape, the flat pieces and the signs as (matrix, lower limits, upper limits)."""
        edges = np.unique(np.append(knots, self._ends))
        given = Conditions.joined(conditions_of(shape, edges).values() if shape else [], 2)
        hinges = np.einsum("ij,ijk->ik", given.coefficients, relu(given.places[:, :, None] - knots))
        end_slopes = np.array([[1, 0, *np.zeros_like(knots)], [1, 0, *np.ones_like(knots)]])
        slopes = end_slopes[list(self.rules.flat)]
        signed = (np.eye(2 + len(knots))[2:] * signs[:, None])[signs != 0]
        lower = np.concatenate([given.lower, np.zeros(len(slopes) + len(signed))])
        upper = np.concatenate([given.upper, np.zeros(len(slopes)), np.full(len(signed), np.inf)])
        return np.vstack([np.hstack([given.on_affine, hinges]), slopes, signed]), lower, upper
