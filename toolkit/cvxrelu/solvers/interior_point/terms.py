"""Groups of convex terms, each of which keeps its own part of the iterate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics.arrays import Floats
from cvxrelu.solvers.interior_point.forms import Forms, StackedForms

# This is the lower limit on 1 / curvature of a term, in the problem's `Units`. A smaller value would magnify
# the rounding error in the term's slope.
_MIN_INVERSE_CURVATURE = 1e-7
# Groups of up to this many terms are joined into one.
_MAX_TERMS_TO_JOIN = 3000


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

    def finish(self) -> None:  # noqa: B027
        """Act on the end of the iteration, if the group needs to."""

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
        curvature: Floats | float = 0.0,
    ) -> None:
        super().__init__(forms, weights)
        self.y, self.low, self.high, self.curvature = y, low, high, curvature
        self.barriers = 2 * float(weights.sum())

    def start(self, values: Floats, units: Units) -> None:
        """Set up a first iterate whose slopes s lie strictly between their limits.

        `_slacks` holds the distances of s from its lower and its upper limit, in two rows. `_multipliers`
        holds the Lagrange multipliers of those limits. They are the two halves of `_positives`, so that one call
        to NumPy can move both, and `_steps` is arranged likewise.
        """
        super().start(values, units)
        self._min_inverse = self.curvature + _MIN_INVERSE_CURVATURE * units.value / units.slope
        inset = np.minimum((self.high - self.low) / 2, units.slope)
        self.slopes = np.clip(0 * values, self.low + inset, self.high - inset)
        slacks = np.array([self.slopes - self.low, self.high - self.slopes])
        residual = self.y - values - self.curvature * self.slopes
        near = slacks <= 10 * units.slope
        multipliers = units.value * units.slope / slacks + np.maximum([-residual, residual], 0) * near
        self._positives, self._steps = np.array([slacks, multipliers]), np.empty((2, *slacks.shape))
        self._slacks, self._multipliers = self._positives
        self._slack_step, self._multiplier_step = self._steps

    def objective(self) -> float:
        return float((self.weights * self.slopes) @ (self.y - self.values - self.curvature / 2 * self.slopes))

    def gap(self, length: float = 0.0) -> float:
        positives = self._positives + length * self._steps if length else self._positives
        return float(np.vdot(positives[0] * self.weights, positives[1]))

    def curvatures(self) -> Floats:
        self._ratios = self._multipliers / self._slacks
        inverses = self._ratios[0] + self._ratios[1] + self._min_inverse
        curvatures: Floats = 1 / inverses
        self._curvatures, self._pull = curvatures, self.slopes * inverses
        self._residual = self.y - self.values - self.curvature * self.slopes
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
                barrier - self._slack_step * self._multiplier_step
            ) / self._slacks
            self._corrected_residual = self._residual + target_multipliers[0] - target_multipliers[1]
        return np.asarray(self._pull + self._corrected_residual)

    def max_step_length(self, change: Floats) -> float:
        self._change, rise, fall = change, self._slack_step[0], self._slack_step[1]
        # A rise in the slope increases the slack at the lower limit, and decreases the slack at the upper limit.
        np.negative(np.multiply(self._corrected_residual - change, self._curvatures, out=rise), out=fall)
        np.subtract(
            self._target_multipliers - self._multipliers,
            self._ratios * self._slack_step,
            out=self._multiplier_step,
        )
        return -1 / min(float((self._steps / self._positives).min()), -1e-9)

    def move(self, length: float) -> None:
        steps = length * self._steps
        self.values, self.slopes = self.values + length * self._change, self.slopes + steps[0, 0]
        self._positives += steps


class JoinedTerms(BoxTerms):
    """Several groups of `BoxTerms` as one group.

    A small problem spends its time on NumPy's overhead for each call, which the groups then share.
    """

    def __init__(self, members: Sequence[BoxTerms]) -> None:
        ends = list(accumulate((len(terms.weights) for terms in members), initial=0))
        self._members = [(terms, slice(*pair)) for terms, pair in zip(members, pairwise(ends), strict=True)]
        fields = np.empty((5, ends[-1]))
        for terms, part in self._members:
            for field, own in zip(
                fields, (terms.weights, terms.y, terms.low, terms.high, terms.curvature), strict=True
            ):
                field[part] = own
        super().__init__(StackedForms([(terms.forms, part) for terms, part in self._members]), *fields)

    def finish(self) -> None:
        """Give each member its part of the last iterate."""
        for terms, part in self._members:
            terms.values, terms.slopes = self.values[part], self.slopes[part]


def joined(groups: Sequence[Terms]) -> list[Terms]:
    """Return the groups, with all small groups of box terms as one group, which comes last."""
    small = [
        each for each in groups if isinstance(each, BoxTerms) and len(each.weights) <= _MAX_TERMS_TO_JOIN
    ]
    if len(small) < 2:
        return list(groups)
    return [*(terms for terms in groups if terms not in small), JoinedTerms(small)]
