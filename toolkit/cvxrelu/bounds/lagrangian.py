"""The lower bound for any loss and a shape. It holds for every network, rounding included.

Take a multiplier q_k for each row and m_i for each condition, and let p be the dual variable of
the functional sum_k q_k f(x_k) + sum_i m_i L_i(f). If that is 0 on the free terms and |p| <= a, then

    sum_k w_k l(f(x_k), y_k) + a |f|  >=  sum_k w_k dual(q_k / w_k, y_k) + sum_i min(m_i lower_i, m_i upper_i)

for every f that meets the conditions. Unlike with the squared loss, the multipliers have limits; see `balance.py`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxrelu.bounds.balance import Balance
from cvxrelu.bounds.conditions import Conditions
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, sum_with_error_bound
from cvxrelu.problem import LossSpec


@dataclass(frozen=True)
class Lagrangian:
    """Its multipliers belong to the rows of `spec` and then to the conditions.

    `domain` is `spec` with the points that the shape passes through, over which the neurons range.
    """

    spec: LossSpec
    domain: LossSpec
    conditions: Conditions

    @cached_property
    def _balance(self) -> Balance:
        return Balance(
            np.vstack([self.spec.sample.points, self.conditions.on_affine]), self.domain.free.columns
        )

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        low, high = (
            self.spec.sample.weights * side for side in self.spec.loss.limits(self.spec.sample.targets)
        )
        return (
            np.append(low, np.where(self.conditions.upper < np.inf, -np.inf, 0)),
            np.append(high, np.where(self.conditions.lower > -np.inf, np.inf, 0)),
        )

    def projected(self, multipliers: Floats) -> Floats:
        """Return a solver's multipliers with the right signs, and orthogonal as far as floats allow."""
        return self._balance.projected(multipliers.clip(*self._limits))

    def masses(self, multipliers: Floats) -> Floats:
        """Return the conditions' part of the functional as rows (x, mass, input), none of them added up.

        A neuron that does not see the input is constant along it, so those rows add exactly 0 to its p.
        """
        masses = multipliers[len(self.spec.sample.rows) :, None] * self.conditions.coefficients
        rows, columns = np.nonzero(masses)
        return np.column_stack(
            [self.conditions.places[rows, columns], masses[rows, columns], self.conditions.along[rows]]
        )

    def bound(self, multipliers: Floats, peak: float, threshold: float) -> float:
        """Return the bound for a = `threshold`, given a proven `peak` of the functional as it was rounded."""
        sizes, shares = np.abs(multipliers), self._balance.shares(multipliers)
        if not shares.max() < 0.5:
            return 0.0
        # The most that a neuron of norm 1 can add to a row or a condition, and to its rounded masses.
        atoms = self.domain.atoms
        farthest = float(np.linalg.norm(atoms.points, axis=1).max())
        reach = np.linalg.norm(self._balance.rows, axis=1) + farthest * (not atoms.penalize_bias)
        if not atoms.penalize_bias and len(atoms.metric) == 2:  # every kink is within the range
            reach = np.full(len(sizes), max(np.ptp(atoms.points[:, 0]), 1.0))
        rounded = 8 * UNIT_ROUNDOFF * np.abs(self.masses(multipliers)[:, 1]).sum() * 2 * farthest
        peak += 2 * ((shares * sizes) @ reach**atoms.activation.degree + rounded)

        shares += 16 * UNIT_ROUNDOFF  # for the rounding of what follows
        room = np.abs(np.where(multipliers > 0, self._limits[1], self._limits[0]))[sizes > 0]
        t = min(1.0, threshold / peak, (room / (sizes * (1 + shares))[sizes > 0]).min(initial=1.0))
        t *= 1 - 16 * UNIT_ROUNDOFF
        if not t > 0:
            return 0.0
        # Each term is concave in its multiplier, so over an interval it is least at an end.
        ends = [self._terms(t * multipliers * (1 + side * shares)) for side in (-1, 1)]
        value, error = sum_with_error_bound(np.minimum(*ends))
        squares = multipliers[: len(self.spec.sample.rows)] ** 2 / self.spec.sample.weights
        cancels = self.spec.loss.degree == 2 and not self.spec.loss.linked  # s y against s^2 / 2
        bound = value - 8 * error - 32 * UNIT_ROUNDOFF * t**2 * squares.sum() * cancels - UNDERFLOW_MARGIN
        return float(bound) if 0 < bound < np.inf else 0.0

    def _terms(self, multipliers: Floats) -> Floats:
        sample, (rows, others) = self.spec.sample, np.split(multipliers, [len(self.spec.sample.rows)])
        limits = np.where(others > 0, self.conditions.lower, np.where(others < 0, self.conditions.upper, 0))
        return np.append(
            sample.weights * self.spec.loss.dual(rows / sample.weights, sample.targets), others * limits
        )
