"""The lower bound for any loss and a shape. It holds for every network, rounding included.

Take a multiplier q_k for each row and m_i for each condition, and let p be the dual variable of
the functional sum_k q_k f(x_k) + sum_i m_i L_i(f). If that is 0 on the free terms and |p| <= a, then

    sum_k w_k l(f(x_k), y_k) + a |f|  >=  sum_k w_k dual(q_k / w_k, y_k) + sum_i min(m_i lower_i, m_i upper_i)

for every f that meets the conditions. Unlike in plain least squares, each multiplier is confined to an
interval, so a plain projection cannot make them orthogonal to the free terms; see `balance.py`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr, xlog1py

from cvxrelu.bounds.balance import Balance
from cvxrelu.bounds.conditions import Conditions
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, Mask, scale_rows, sum_with_error_bound
from cvxrelu.problem import LossSpec


@dataclass(frozen=True)
class Lagrangian:
    """The lower bound as a function of multipliers: those of the rows of `spec`, then of the conditions.

    `domain` is `spec` together with the points that the shape passes through. The neurons range over its
    rows.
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
        """The lower and the upper limit of each multiplier, beyond which its term of the bound is -inf."""
        low, high = (
            self.spec.sample.weights * side for side in self.spec.loss.limits(self.spec.sample.targets)
        )
        return (
            np.append(low, np.where(self.conditions.upper < np.inf, -np.inf, 0)),
            np.append(high, np.where(self.conditions.lower > -np.inf, np.inf, 0)),
        )

    def projected(self, multipliers: Floats) -> Floats:
        """Return a solver's multipliers clipped to their limits, and orthogonal to the free terms.

        They are orthogonal only as far as floats allow.
        """
        return self._balance.projected(multipliers.clip(*self._limits))

    def masses(self, multipliers: Floats) -> Floats:
        """Return the conditions' part of the functional as rows (x, mass, input).

        Rows with equal x are not added up.

        A neuron that does not use an input is constant along it, so that input's rows add exactly 0 to the
        neuron's p.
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
        # The peak must hold for the exactly orthogonal multipliers and the exact masses. `reach` bounds what
        # a neuron of norm 1 adds to each row or condition, and `rounded` bounds what the rounding of the
        # masses adds to p.
        atoms = self.domain.atoms
        farthest = float(np.linalg.norm(atoms.points, axis=1).max())
        reach = np.linalg.norm(self._balance.rows, axis=1) + farthest * (not atoms.penalize_bias)
        if not atoms.penalize_bias and len(atoms.metric) == 2:
            # With one input and a free bias, only kinks within the range of the data need be considered.
            reach = np.full(len(sizes), max(np.ptp(atoms.points[:, 0]), 1.0))
        rounded = 8 * UNIT_ROUNDOFF * np.abs(self.masses(multipliers)[:, 1]).sum() * 2 * farthest
        peak += 2 * ((shares * sizes) @ reach**atoms.activation.degree + rounded)

        # This margin covers the rounding in the lines that follow.
        shares += 16 * UNIT_ROUNDOFF
        room = np.abs(np.where(multipliers > 0, self._limits[1], self._limits[0]))[sizes > 0]
        t = min(1.0, threshold / peak, (room / (sizes * (1 + shares))[sizes > 0]).min(initial=1.0))
        t *= 1 - 16 * UNIT_ROUNDOFF
        if not t > 0:
            return 0.0
        # Each term is concave in its multiplier, so its minimum over an interval is at an end.
        ends = [self._terms(t * multipliers * (1 + side * shares)) for side in (-1, 1)]
        value, error = sum_with_error_bound(np.minimum(*ends))
        squares = multipliers[: len(self.spec.sample.rows)] ** 2 / self.spec.sample.weights
        # The dual of a quadratic loss is s y - s^2 / 2, whose two parts can cancel and so need a margin of
        # their own.
        cancels = self.spec.loss.degree == 2 and not self.spec.loss.linked
        bound = value - 8 * error - 32 * UNIT_ROUNDOFF * t**2 * squares.sum() * cancels - UNDERFLOW_MARGIN
        return float(bound) if 0 < bound < np.inf else 0.0

    def _terms(self, multipliers: Floats) -> Floats:
        """Return each multiplier's term of the bound."""
        sample, (rows, others) = self.spec.sample, np.split(multipliers, [len(self.spec.sample.rows)])
        limits = np.where(others > 0, self.conditions.lower, np.where(others < 0, self.conditions.upper, 0))
        return np.append(
            sample.weights * self.spec.loss.dual(rows / sample.weights, sample.targets), others * limits
        )


class SoftmaxLagrangian(Lagrangian):
    """The lower bound for the softmax loss.

    Give each row k and wrong class j a mass m_kj >= 0, on the margin f_y(x_k) - f_j(x_k) of the row's own
    class y. Read m_kj / w_k as the probability of class j, and leave the rest to y. If the sum of those
    margins is 0 on the free terms and has |p| <= a, then the loss plus a |f| is at least the weighted entropy
    of the probabilities.

    The multipliers are a matrix q, which has -m_kj at the wrong classes and the row's total mass at its own
    class.
    """

    @cached_property
    def _wrong(self) -> Mask:
        return np.asarray(self.spec.sample.targets == 0)

    @cached_property
    def _balance(self) -> Balance:
        """The requirement that the weighted sum of the margins is 0 on the free terms.

        Adding the same free term to every class changes no margin, so the last class is left out.
        """
        sample, (rows, classes) = self.spec.sample, np.nonzero(self._wrong)
        margins = (sample.targets[rows] - np.eye(sample.outputs)[classes])[:, :-1]
        products = np.einsum("ic,ij->icj", margins, sample.points[rows]).reshape(len(rows), -1)
        return Balance(products, np.tile(self.spec.free.columns, sample.outputs - 1))

    def projected(self, multipliers: Floats) -> Floats:
        dual = np.zeros(multipliers.shape)
        dual[self._wrong] = -self._balance.projected((-multipliers[self._wrong]).clip(min=0))
        dual[~self._wrong] = -dual.sum(axis=1)
        return dual

    def bound(self, multipliers: Floats, peak: float, threshold: float) -> float:
        sample, masses = self.spec.sample, -multipliers[self._wrong]
        shares = self._balance.shares(masses)
        if not (shares.max() < 0.5 and masses.min() >= 0):
            return 0.0
        # The rounding in a row's total, and in the lines that follow, counts as a further change of the row's
        # masses.
        shares = (shares + (16 + 2 * sample.outputs) * UNIT_ROUNDOFF).reshape(len(sample.rows), -1)
        masses, radii = masses.reshape(shares.shape), np.linalg.norm(sample.points, axis=1)
        atoms = self.spec.atoms
        reach = (radii + radii.max() * (not atoms.penalize_bias)) ** atoms.activation.degree
        peak += 3 * (shares * masses).sum(axis=1) @ reach
        ends = scale_rows(1 / sample.weights, masses) * np.array([1 - shares, 1 + shares])
        ends *= (1 - (16 + sample.outputs) * UNIT_ROUNDOFF) / max(
            1, peak / threshold, ends[1].sum(axis=1).max()
        )
        # Each term of the entropy is concave, so its minimum over an interval is at an end.
        errors = ends.sum(axis=2)
        terms = np.column_stack([entr(ends).min(axis=0), (-xlog1py(1 - errors, -errors)).min(axis=0)])
        value, error = sum_with_error_bound(scale_rows(sample.weights, terms))
        bound = value - 8 * error - UNDERFLOW_MARGIN
        return float(bound) if 0 < bound < np.inf else 0.0
