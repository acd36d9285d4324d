"""Any loss and shape, for given knots: a small convex problem."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cvxrelu.bounds.conditions import Conditions, conditions_of
from cvxrelu.core import Network, Shape
from cvxrelu.core.data import pooled
from cvxrelu.numerics import Floats, relu
from cvxrelu.problem import LossSpec
from cvxrelu.segmented.proof.program import Rules
from cvxrelu.segmented.proof.segmentation import Budget
from cvxrelu.solvers.interior_point import PiecewiseForms, minimise
from cvxrelu.solvers.terms import condition_terms, loss_terms, units_of, weights_beside

_ITERATION_WORK = 15_000  # what Python adds to each iteration


class Fit(NamedTuple):
    """A mean loss, infinite if the fit is not allowed; the knots; and the slope, intercept and changes of slope."""

    loss: float
    knots: Floats
    coefficients: Floats

    def network(self) -> Network:
        slope, intercept, *changes = self.coefficients
        return Network(np.ones(len(changes)), -self.knots, changes, slope=slope, intercept=intercept)


def broken_lines(x: Floats, knots: Floats) -> PiecewiseForms:
    """Return the values at sorted x as forms in the coefficients of a `Fit`."""
    lines = np.vstack([np.eye(2), np.column_stack([np.ones(len(knots)), -knots])])
    return PiecewiseForms(x, lines, np.append([0, 0], np.searchsorted(x, knots)), np.full(len(lines), len(x)))


def has_shape(spec: LossSpec, network: Network, accuracy: float) -> bool:
    """Whether a network misses the shape by at most this share of the size of y."""
    if not spec.shape:
        return True
    shape = spec.shape.scaled(spec.scaling)
    ends = np.sort([*spec.sample.points[[0, -1], 0], *(x for x, _ in shape.through)])[[0, -1]]
    heights = network(ends)
    return bool(
        shape.violation(network, *ends)
        <= accuracy * max(spec.spread, np.ptp(heights), 1e-3 * np.abs(heights).max())
    )


class FixedKnots:
    """The rows of a problem, with equal ones pooled. `sites` are the x of those, and of the shape's points."""

    def __init__(self, spec: LossSpec, rules: Rules) -> None:
        self.spec, self.rules, sample = spec, rules, spec.sample
        self.shape = spec.shape and spec.shape.scaled(spec.scaling)
        inputs, self.y, self.weights = pooled(sample.points[:, :1], sample.targets, sample.weights)
        self.x, through = inputs[:, 0], [x for x, _ in self.shape.through]
        self._distinct, self._ends = np.unique(self.x), np.sort([*self.x[[0, -1]], *through])[[0, -1]]
        self.sites = np.union1d(self._distinct, np.clip(through, *self.x[[0, -1]]))
        self.units = units_of(spec.loss, spec.spread or 1e-3 * sample.target_size, sample.target_size)

    def fit(self, kinks: Floats, budget: Budget) -> Fit:
        """Return the best broken line with these kinks."""
        kinks = np.unique(kinks)
        if not self.rules.leave_room(self._distinct, kinks):
            return Fit(np.inf, kinks, np.zeros(2 + len(kinks)))
        fit = self.relaxed(kinks, np.zeros(len(kinks)), budget)
        return fit if has_shape(self.spec, fit.network(), 1e-8) else fit._replace(loss=np.inf)

    def relaxed(self, knots: Floats, signs: Floats, budget: Budget, blind: bool = False) -> Fit:
        """Give each change of slope its sign, with 0 for either. If `blind`, ignore all between the knots."""
        x, y, weights, shape = self.x, self.y, self.weights, self.shape
        if blind:
            seen = (x <= knots[0]) | (x >= knots[-1])
            x, y, weights = x[seen], y[seen], weights[seen]
            shape = replace(
                shape, through=[each for each in shape.through if not knots[0] < each[0] < knots[-1]]
            )
        forms = broken_lines(x, knots)
        groups = [loss_terms(self.spec.loss, forms, y, weights)]
        if len((conditions := self._conditions(shape, knots, signs))[0]):
            groups.append(condition_terms(*conditions, self.units, partial(weights_beside, groups[0]))[0])
        start = np.append(self.spec.baseline.affine * (not self.spec.loss.classifies), 0 * knots)
        coefficients, iterations = minimise(groups, start, self.units, 1e-11, budget.clock.overtime())
        budget.work -= iterations * (_ITERATION_WORK + 3 * len(x))
        return Fit(float(weights @ self.spec.loss.value(forms(coefficients), y)), knots, coefficients)

    def _conditions(self, shape: Shape, knots: Floats, signs: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the rows and the limits of the shape, the flat pieces and the signs."""
        edges = np.unique(np.append(knots, self._ends))
        given = Conditions.joined(conditions_of(shape, edges).values() if shape else [], 2)
        hinges = np.einsum("ij,ijk->ik", given.coefficients, relu(given.places[:, :, None] - knots))
        slopes = np.array([[1, 0, *0 * knots], [1, 0, *knots**0]])[
            [self.rules.flat_first, self.rules.flat_last]
        ]
        signed = (np.eye(2 + len(knots))[2:] * signs[:, None])[signs != 0]
        lower = np.concatenate([given.lower, np.zeros(len(slopes) + len(signed))])
        upper = np.concatenate([given.upper, np.zeros(len(slopes)), np.full(len(signed), np.inf)])
        return np.vstack([np.hstack([given.on_affine, hinges]), slopes, signed]), lower, upper
