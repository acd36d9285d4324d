"""A primal-dual interior-point method for sums of convex terms, each a function of one linear form.

Every Newton system is a weighted least-squares problem. So where the forms are the values of a piecewise
linear function at sorted points, an iteration costs a few passes over them, and a factorisation whose size
does not grow with them. The method only proposes: its multipliers prove nothing until `bounds` has checked them.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import lapack

from cvxrelu.numerics.arrays import Floats, Ints
from cvxrelu.numerics.clock import Clock

_MAX_ITERATIONS = 100
_STIFFEST = (
    1e-7  # the least 1 / curvature of a term, in natural units. Less would magnify rounding in its slope
)
_RIDGE = 1e-7  # on each step, so that dependent columns stay solvable

Reduction = tuple[Floats, Callable[[Floats], Floats]]
"""A matrix with the Gram matrix of the weighted forms, and what turns their targets into its own."""


class Forms(Protocol):
    """Linear forms in the unknowns."""

    def __call__(self, unknowns: Floats) -> Floats: ...

    def reduced(self, weights: Floats) -> Reduction: ...


@dataclass(frozen=True)
class DenseForms:
    """The rows of a matrix."""

    matrix: Floats

    def __call__(self, unknowns: Floats) -> Floats:
        return self.matrix @ unknowns

    def reduced(self, weights: Floats) -> Reduction:
        root = np.sqrt(weights)
        return root[:, None] * self.matrix, lambda targets: root * targets


class PiecewiseForms:
    """The values at sorted `x` of a sum of `lines` (a, b), each active from its row in `starts` to that in `stops`."""

    def __init__(self, x: Floats, lines: Floats, starts: Ints, stops: Ints) -> None:
        cuts = np.unique(np.concatenate([starts, stops, [0, len(x)]]))
        self._firsts, self._counts = cuts[:-1], np.diff(cuts)
        active = (self._firsts[:, None] >= starts) & (self._firsts[:, None] < stops)
        self._origins = x[self._firsts]
        self._offsets = x - self._origins.repeat(self._counts)
        self._slopes = lines[:, 0] * active
        self._heights = (x[self._firsts, None] * lines[:, 0] + lines[:, 1]) * active

    @property
    def pieces(self) -> Ints:
        """The piece of each row, on which the sum is one line."""
        return np.arange(len(self._counts)).repeat(self._counts)

    def at(self, x: Floats, pieces: Ints) -> Self:
        """Return the values of those lines at other points. Their `pieces` rise, and leave none out."""
        other = copy(self)
        other._counts, other._offsets = np.bincount(pieces), x - self._origins[pieces]
        other._firsts = other._counts.cumsum() - other._counts
        return other

    def __call__(self, unknowns: Floats) -> Floats:
        values: Floats = (self._slopes @ unknowns).repeat(self._counts) * self._offsets
        values += (self._heights @ unknowns).repeat(self._counts)
        return values

    def reduced(self, weights: Floats) -> Reduction:
        """Each piece is two rows: its value at the weighted mean of its x, and its slope."""
        firsts, total = self._firsts, np.add.reduceat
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
    """The typical size of a form's `value`, and of a term's `slope`."""

    value: float
    slope: float


class Terms:
    """sum_k weights[k] l_k(f_k), for the `values` f of some forms. `slopes` holds s = -l'(f), as far as it is known."""

    def __init__(self, forms: Forms, weights: Floats) -> None:
        self.forms, self.weights = forms, weights

    def start(self, values: Floats, units: Units) -> None:
        self.values, self.units = values, units

    def objective(self) -> float:
        raise NotImplementedError

    def gap(self, length: float = 0.0) -> float:
        """Return the weighted sum of the complementary products, after this much of the step."""
        return 0.0

    def curvatures(self) -> Floats:
        """Return what stands for l''(f) in the next step."""
        raise NotImplementedError

    def targets(self, barrier: float) -> Floats:
        """Return the change in f that each term would like. Only the second call of an iteration has a `barrier`."""
        raise NotImplementedError

    def longest(self, change: Floats) -> float:
        """Note the change in f that the step makes, and return how much of it can be taken."""
        raise NotImplementedError

    def move(self, length: float) -> None:
        raise NotImplementedError

    slopes: Floats
    barriers = 0.0
    """The total weight of its logarithmic barriers."""
    decrement = 0.0
    """Newton's, of the last step."""


class SmoothTerms(Terms):
    """Terms with two derivatives. `derivatives` returns l' and l'' at f."""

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

    def longest(self, change: Floats) -> float:
        self._change = change
        return 1.0

    def trusted(self, length: float) -> float:
        """Shorten a step until the terms rise by little more than their quadratic model says."""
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
    """l_k(f) = the most of s (y_k - f) - curvature s^2 / 2 over s from `low` to `high`.

    That is the absolute, quantile, hinge and Huber loss, an l1 penalty, and with a wide box a constraint.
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
        """`_room` holds the distances of s from its two limits, and `_prices` their multipliers."""
        super().start(values, units)
        inset = np.minimum((self._high - self._low) / 2, units.slope)
        self.slopes = np.clip(0 * values, self._low + inset, self._high - inset)
        self._room = np.array([self.slopes - self._low, self._high - self.slopes])
        residual = self._y - values - self._curvature * self.slopes
        near = self._room <= 10 * units.slope
        self._prices = units.value * units.slope / self._room + np.maximum([-residual, residual], 0) * near

    def objective(self) -> float:
        return float(
            (self.weights * self.slopes) @ (self._y - self.values - self._curvature / 2 * self.slopes)
        )

    def gap(self, length: float = 0.0) -> float:
        if not length:
            return float(((self._room * self._prices) @ self.weights).sum())
        products = (self._room + length * self._step * _SIDES) * (self._prices + length * self._price_step)
        return float((products @ self.weights).sum())

    def curvatures(self) -> Floats:
        self._ratios = self._prices / self._room
        least = self._curvature + _STIFFEST * self.units.value / self.units.slope
        curvatures: Floats = 1 / (self._ratios[0] + self._ratios[1] + least)
        self._curvatures = curvatures
        self._residual = self._y - self.values - self._curvature * self.slopes
        return curvatures

    def targets(self, barrier: float) -> Floats:
        """The second call corrects for the product of the first one's steps, as in Mehrotra's method."""
        self._aims: Floats | float = 0.0
        self._wanted: Floats = self._residual
        if barrier:
            self._aims = aims = (barrier - self._step * _SIDES * self._price_step) / self._room
            self._wanted = self._residual + aims[0] - aims[1]
        return np.asarray(self.slopes / self._curvatures + self._wanted)

    def longest(self, change: Floats) -> float:
        self._change = change
        self._step: Floats = (self._wanted - change) * self._curvatures
        moves = self._step * _SIDES
        self._price_step: Floats = self._aims - self._prices - self._ratios * moves
        return -1 / min((moves / self._room).min(), (self._price_step / self._prices).min(), -1e-9)

    def move(self, length: float) -> None:
        self.values, self.slopes = self.values + length * self._change, self.slopes + length * self._step
        self._room += length * self._step * _SIDES
        self._prices += length * self._price_step


_SIDES = np.array([[1.0], [-1.0]])


def _least_squares(ridge: Floats, matrix: Floats) -> Callable[[Floats], Floats]:
    """Factorise once. Return what takes t to the u that minimises |matrix u - t|^2 + |ridge u|^2."""
    triangle, reflectors, blocks, _ = lapack.dtpqrt(0, min(len(ridge), 16), ridge, matrix)

    def solve(targets: Floats) -> Floats:
        rotated = lapack.dtpmqrt(0, reflectors, blocks, 0 * ridge[:, :1], targets[:, None], trans="T")[0]
        return np.asarray(lapack.dtrtrs(triangle, rotated)[0][:, 0])

    return solve


def minimise(
    groups: Sequence[Terms], unknowns: Floats, units: Units, tol: float, clock: Clock
) -> tuple[Floats, int]:
    """Minimise the sum of the groups from a start, until the gap is `tol` of it. Also return the iterations.

    The first group is the data. Afterwards weights * slopes are each group's multipliers.
    """
    for terms in groups:
        terms.start(terms.forms(unknowns), units)
    sizes = np.linalg.norm(groups[0].forms.reduced(groups[0].weights)[0], axis=0)
    ridge = np.diag(_RIDGE * np.sqrt(units.slope / units.value) * np.where(sizes > 1e-100, sizes, 1))
    barriers, infeasibility, iterations = sum(terms.barriers for terms in groups), 1.0, 0
    while iterations < _MAX_ITERATIONS and not clock.expired:
        matrices, reducers = zip(
            *(terms.forms.reduced(terms.weights * terms.curvatures()) for terms in groups), strict=True
        )
        solve = _least_squares(ridge, np.vstack(matrices))
        gap, barrier, iterations = sum(terms.gap() for terms in groups), 0.0, iterations + 1
        for _ in range(2 if barriers else 1):
            targets = np.concatenate(
                [reduce(terms.targets(barrier)) for reduce, terms in zip(reducers, groups, strict=True)]
            )
            step = solve(targets)
            length = min(terms.longest(terms.forms(step)) for terms in groups)
            if barriers and not barrier:
                hoped = sum(terms.gap(min(length, 1)) for terms in groups)
                barrier = max(np.clip(hoped / gap, 1e-2, 1) ** 3 * gap / barriers, 1e-300)
        if not np.isfinite(step).all():
            break
        length = min(1.0, 0.995 * length) if barriers else length
        if isinstance(groups[0], SmoothTerms):
            length = groups[0].trusted(length)
        for terms in groups:
            terms.move(length)
        unknowns, infeasibility = unknowns + length * step, infeasibility * (1 - length)
        size = abs(sum(terms.objective() for terms in groups)) + 1e-4 * units.value * units.slope
        if sum(terms.gap() + terms.decrement for terms in groups) <= tol * size and infeasibility <= tol:
            break
    return unknowns, iterations
