"""A primal-dual interior-point method for sums of convex terms, each a function of one linear form.

Every Newton system is a weighted least-squares problem. So where the forms are the values of a piecewise
linear function at sorted points, an iteration costs a few passes over the points, and one factorisation whose
size does not grow with their number. The method only proposes a solution: its multipliers prove nothing until
the package `bounds` has checked them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import blas, lapack

from cvxrelu.numerics.arrays import Floats, Ints
from cvxrelu.numerics.clock import Clock

MAX_ITERATIONS = 100
# This is the lower limit on 1 / curvature of a term, in the problem's `Units`. A smaller value would magnify
# the rounding error in the term's slope.
_MIN_INVERSE_CURVATURE = 1e-7
# Each Newton step has a ridge penalty of this relative size, so that it can be solved even if columns are
# linearly dependent.
_RIDGE = 1e-7
# A Cholesky factor is used only if every pivot keeps at least this share of its entry in the Gram matrix.
_MIN_PIVOT = 1e-9

Reduction = tuple[Floats, Callable[[Floats], Floats]]
"""A reduction replaces a weighted least-squares problem in the forms by an equivalent unweighted one.

The first item is a matrix with the same Gram matrix as the weighted forms. The second is a function that
converts targets for the forms into targets for the rows of that matrix.
"""


class Forms(Protocol):
    """A set of linear forms in the unknowns.

    A call returns the value of each form. `reduced` returns the `Reduction` for one weight on each form.
    """

    def __call__(self, unknowns: Floats) -> Floats: ...

    def reduced(self, weights: Floats) -> Reduction: ...


@dataclass(frozen=True)
class DenseForms:
    """Linear forms that are given as the rows of a dense matrix."""

    matrix: Floats

    def __call__(self, unknowns: Floats) -> Floats:
        return self.matrix @ unknowns

    def reduced(self, weights: Floats) -> Reduction:
        root = np.sqrt(weights)
        return root[:, None] * self.matrix, lambda targets: root * targets


class PiecewiseForms:
    """The values of a piecewise linear function at the sorted points `x`, as linear forms.

    The function is a weighted sum of `lines`, and the unknowns are the weights. Line j is a row (a, b) for a
    x + b, and is active on the rows from starts[j] up to but excluding stops[j]. A *piece* is a range of rows
    on which the same lines are active.
    """

    def __init__(self, x: Floats, lines: Floats, starts: Ints, stops: Ints) -> None:
        cuts = np.unique(np.concatenate([starts, stops, [0, len(x)]]))
        self._first_rows, self._counts = cuts[:-1], np.diff(cuts)
        active = (self._first_rows[:, None] >= starts) & (self._first_rows[:, None] < stops)
        self._origins = x[self._first_rows]
        self._offsets = x - self._origins.repeat(self._counts)
        self._slopes = lines[:, 0] * active
        self._heights = (x[self._first_rows, None] * lines[:, 0] + lines[:, 1]) * active

    @property
    def pieces(self) -> Ints:
        """The index of the piece that each row belongs to."""
        return np.arange(len(self._counts)).repeat(self._counts)

    def at(self, x: Floats, pieces: Ints) -> Self:
        """Return the forms for the same function at other points `x`.

        `pieces` gives the piece of each point. It must be sorted, and must include every piece.
        """
        other = copy(self)
        other._counts, other._offsets = np.bincount(pieces), x - self._origins[pieces]
        other._first_rows = other._counts.cumsum() - other._counts
        return other

    def __call__(self, unknowns: Floats) -> Floats:
        values: Floats = (self._slopes @ unknowns).repeat(self._counts) * self._offsets
        values += (self._heights @ unknowns).repeat(self._counts)
        return values

    def reduced(self, weights: Floats) -> Reduction:
        """Reduce each piece to two rows: its value at the weighted mean of its x, and its slope."""
        firsts, total = self._first_rows, np.add.reduceat
        masses = total(weights, firsts).clip(min=1e-300)
        centres = total(weights * self._offsets, firsts) / masses
        distances = self._offsets - centres.repeat(self._counts)
        moments = weights * distances
        roots = np.sqrt(np.append(masses, total(moments * distances, firsts).clip(min=1e-300)))
        matrix = roots[:, None] * np.vstack([self._heights + centres[:, None] * self._slopes, self._slopes])
        return (
            matrix,
            lambda targets: (
                np.append(total(weights * targets, firsts), total(moments * targets, firsts)) / roots
            ),
        )


class Units(NamedTuple):
    """The natural units of a problem: the typical size of a form's `value`, and of a term's `slope`."""

    value: float
    slope: float


class Terms(ABC):
    """A group of convex terms, sum_k weights[k] l_k(f_k), where f holds the `values` of some linear forms.

    `slopes` holds the current estimate of the negative derivatives s = -l'(f). In each iteration, `minimise`
    calls `curvatures`, then `targets` and `max_step_length` once or twice, and last `move`.
    """

    def __init__(self, forms: Forms, weights: Floats) -> None:
        self.forms, self.weights = forms, weights

    def start(self, values: Floats, units: Units) -> None:
        """Set up the first iterate, at which the forms have these `values`."""
        self.values, self.units = values, units

    @abstractmethod
    def objective(self) -> float:
        """Return the weighted sum of the terms at the current iterate, or an estimate of it."""

    def gap(self, length: float = 0.0) -> float:
        """Return the duality gap that would remain after the fraction `length` of the step.

        The gap is the weighted sum of the products of each slack and its multiplier.
        """
        return 0.0

    @abstractmethod
    def curvatures(self) -> Floats:
        """Return the curvatures that take the place of l''(f) in the next Newton step."""

    @abstractmethod
    def targets(self, barrier: float) -> Floats:
        """Return the change in f that minimises each term's own quadratic model.

        The Newton step fits these targets by weighted least squares. The barrier parameter `barrier` is 0 in
        the first call of an iteration, the predictor, and positive in the second, the corrector.
        """

    @abstractmethod
    def max_step_length(self, change: Floats) -> float:
        """Record the `change` in f that a full step makes, and return the longest feasible step length."""

    @abstractmethod
    def move(self, length: float) -> None:
        """Advance the iterate by the fraction `length` of the recorded step."""

    slopes: Floats
    barriers = 0.0
    """This is the total weight of the logarithmic barriers in the group."""
    decrement = 0.0
    """This is the group's part of the squared Newton decrement of the last step."""


class SmoothTerms(Terms):
    """Twice differentiable terms. At f, `value` returns l, and `derivatives` returns l' and l''."""

    def __init__(
        self,
        forms: Forms,
        weights: Floats,
        value: Callable[[Floats], Floats],
        derivatives: Callable[[Floats], tuple[Floats, Floats]],
    ) -> None:
        super().__init__(forms, weights)
        self._value, self._derivatives = value, derivatives

    def start(self, values: Floats, units: Units) -> None:
        super().start(values, units)
        self._objective = float(self.weights @ self._value(values))

    def objective(self) -> float:
        return self._objective

    def curvatures(self) -> Floats:
        first, second = self._derivatives(self.values)
        self._curvatures, self.slopes = (
            np.maximum(second, 1e-14 * self.units.slope / self.units.value),
            -first,
        )
        return np.asarray(self._curvatures)

    def targets(self, barrier: float) -> Floats:
        return self.slopes / self._curvatures

    def max_step_length(self, change: Floats) -> float:
        self._change = change
        return 1.0

    def backtrack(self, length: float) -> float:
        """Halve `length` until the terms are little above their quadratic model, and return that length.

        This also records the objective after the shortened step, and the Newton decrement.
        """
        weighted = self.weights * self._change
        linear, square = -weighted @ self.slopes, weighted @ (self._curvatures * self._change)
        for _ in range(60):
            with np.errstate(over="ignore"):
                value = float(self.weights @ self._value(self.values + length * self._change))
            if value <= self._objective * (1 + 1e-13) + length * linear + 0.9 * length**2 * square:
                break
            length /= 2
        self._objective, self.decrement = value, float(square)
        return length

    def move(self, length: float) -> None:
        self.values = self.values + length * self._change
        self.slopes = self.slopes - length * self._curvatures * self._change


class BoxTerms(Terms):
    """Terms whose conjugates are quadratics on an interval, so that their slopes have box constraints.

    Each term is
        l_k(f) = the maximum of s (y_k - f) - curvature s^2 / 2 over s from `low` to `high`.

    This form covers the absolute, quantile, hinge and Huber losses, and an l1 penalty. With a wide interval
    it also stands for a constraint.
    """

    def __init__(
        self,
        forms: Forms,
        weights: Floats,
        y: Floats,
        low: Floats | float,
        high: Floats | float,
        curvature: float = 0.0,
    ) -> None:
        super().__init__(forms, weights)
        self._y, self._low, self._high, self._curvature = y, low, high, curvature
        self.barriers = 2 * float(weights.sum())

    def start(self, values: Floats, units: Units) -> None:
        """Set up a first iterate whose slopes s lie strictly between their limits.

        `_slacks` holds the distances of s from its lower and its upper limit, in two rows. `_multipliers`
        holds the Lagrange multipliers of those limits.
        """
        super().start(values, units)
        inset = np.minimum((self._high - self._low) / 2, units.slope)
        self.slopes = np.clip(0 * values, self._low + inset, self._high - inset)
        self._slacks = np.array([self.slopes - self._low, self._high - self.slopes])
        residual = self._y - values - self._curvature * self.slopes
        near = self._slacks <= 10 * units.slope
        self._multipliers = (
            units.value * units.slope / self._slacks + np.maximum([-residual, residual], 0) * near
        )

    def objective(self) -> float:
        return float(
            (self.weights * self.slopes) @ (self._y - self.values - self._curvature / 2 * self.slopes)
        )

    def gap(self, length: float = 0.0) -> float:
        if not length:
            return float(((self._slacks * self._multipliers) @ self.weights).sum())
        products = (self._slacks + length * self._slope_step * _SLACK_SIGNS) * (
            self._multipliers + length * self._multiplier_step
        )
        return float((products @ self.weights).sum())

    def curvatures(self) -> Floats:
        self._ratios = self._multipliers / self._slacks
        min_inverse = self._curvature + _MIN_INVERSE_CURVATURE * self.units.value / self.units.slope
        curvatures: Floats = 1 / (self._ratios[0] + self._ratios[1] + min_inverse)
        self._curvatures = curvatures
        self._residual = self._y - self.values - self._curvature * self.slopes
        return curvatures

    def targets(self, barrier: float) -> Floats:
        """Return the change in f that minimises each term's own quadratic model.

        As in Mehrotra's predictor-corrector method, the second call corrects for the product of the first
        call's steps in the slacks and in the multipliers.
        """
        self._target_multipliers: Floats | float = 0.0
        self._corrected_residual: Floats = self._residual
        if barrier:
            self._target_multipliers = target_multipliers = (
                barrier - self._slope_step * _SLACK_SIGNS * self._multiplier_step
            ) / self._slacks
            self._corrected_residual = self._residual + target_multipliers[0] - target_multipliers[1]
        return np.asarray(self.slopes / self._curvatures + self._corrected_residual)

    def max_step_length(self, change: Floats) -> float:
        self._change = change
        self._slope_step: Floats = (self._corrected_residual - change) * self._curvatures
        slack_step = self._slope_step * _SLACK_SIGNS
        self._multiplier_step: Floats = (
            self._target_multipliers - self._multipliers - self._ratios * slack_step
        )
        return -1 / min(
            (slack_step / self._slacks).min(), (self._multiplier_step / self._multipliers).min(), -1e-9
        )

    def move(self, length: float) -> None:
        self.values, self.slopes = (
            self.values + length * self._change,
            self.slopes + length * self._slope_step,
        )
        self._slacks += length * self._slope_step * _SLACK_SIGNS
        self._multipliers += length * self._multiplier_step


# A rise in the slope increases the slack at the lower limit, and decreases the slack at the upper limit.
_SLACK_SIGNS = np.array([[1.0], [-1.0]])


def _ridge_solver(ridge: Floats, matrix: Floats) -> Callable[[Floats], Floats]:
    """Return a function that maps targets t to the u that minimises |matrix u - t|^2 + |ridge u|^2.

    The factorisation is computed once, here, and every call of that function reuses it. It is Cholesky's, which
    is several times quicker than QR, unless that has lost too many digits.
    """
    gram = blas.dsyrk(1.0, matrix.T) + ridge**2
    factor, failure = lapack.dpotrf(gram)
    if not failure and (factor.diagonal() ** 2 > _MIN_PIVOT * gram.diagonal()).all():
        return lambda targets: np.asarray(lapack.dpotrs(factor, targets @ matrix)[0])
    triangle, reflectors, blocks, _ = lapack.dtpqrt(0, min(len(ridge), 16), ridge, matrix)

    def solve(targets: Floats) -> Floats:
        rotated = lapack.dtpmqrt(0, reflectors, blocks, 0 * ridge[:, :1], targets[:, None], trans="T")[0]
        return np.asarray(lapack.dtrtrs(triangle, rotated)[0][:, 0])

    return solve


def minimise(
    groups: Sequence[Terms],
    unknowns: Floats,
    units: Units,
    tol: float,
    clock: Clock,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Floats, int]:
    """Minimise the sum of all terms in `groups`, and return the solution and the number of iterations.

    The method starts from `unknowns`. It stops once the duality gap is at most `tol` relative to the
    objective, or at the limit on iterations or time, or if a step is not finite. The first group must be the
    loss on the data. Afterwards, the multipliers of each group are its weights * slopes.
    """
    for terms in groups:
        terms.start(terms.forms(unknowns), units)
    sizes = np.linalg.norm(groups[0].forms.reduced(groups[0].weights)[0], axis=0)
    ridge = np.diag(_RIDGE * np.sqrt(units.slope / units.value) * np.where(sizes > 1e-100, sizes, 1))
    barriers, infeasibility, iterations = sum(terms.barriers for terms in groups), 1.0, 0
    while iterations < max_iterations and not clock.expired:
        matrices, reducers = zip(
            *(terms.forms.reduced(terms.weights * terms.curvatures()) for terms in groups), strict=True
        )
        solve = _ridge_solver(ridge, np.vstack(matrices))
        gap, barrier, iterations = sum(terms.gap() for terms in groups), 0.0, iterations + 1
        for _ in range(2 if barriers else 1):
            targets = np.concatenate(
                [reduce(terms.targets(barrier)) for reduce, terms in zip(reducers, groups, strict=True)]
            )
            step = solve(targets)
            length = min(terms.max_step_length(terms.forms(step)) for terms in groups)
            if barriers and not barrier:
                predicted_gap = sum(terms.gap(min(length, 1)) for terms in groups)
                barrier = max(np.clip(predicted_gap / gap, 1e-2, 1) ** 3 * gap / barriers, 1e-300)
        if not np.isfinite(step).all():
            break
        length = min(1.0, 0.995 * length) if barriers else length
        if isinstance(groups[0], SmoothTerms):
            length = groups[0].backtrack(length)
        for terms in groups:
            terms.move(length)
        unknowns, infeasibility = unknowns + length * step, infeasibility * (1 - length)
        size = abs(sum(terms.objective() for terms in groups)) + 1e-4 * units.value * units.slope
        if sum(terms.gap() + terms.decrement for terms in groups) <= tol * size and infeasibility <= tol:
            break
    return unknowns, iterations
