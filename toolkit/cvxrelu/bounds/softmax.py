"""The lower bound for the softmax loss. It holds for every network, rounding included.

Give each row k and wrong class j a mass m_kj >= 0, on the margin f_y(x_k) - f_j(x_k) of the row's own class y.
Read m_kj / w_k as the probability of class j, and leave the rest to y. If the sum of those margins is 0 on the
free terms and has |p| <= a, then the loss plus a |f| is at least the weighted entropy of the probabilities.
"""

from functools import cached_property

import numpy as np
from scipy.special import entr, xlog1py

from cvxrelu.bounds.balance import Balance
from cvxrelu.bounds.lagrangian import Lagrangian
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, Mask, scale_rows, sum_with_error_bound


class SoftmaxLagrangian(Lagrangian):
    """Its multipliers are a matrix q, with -m_kj at the wrong classes, and their total at the right one."""

    @cached_property
    def _wrong(self) -> Mask:
        return np.asarray(self.spec.sample.targets == 0)

    @cached_property
    def _balance(self) -> Balance:
        """A margin ignores what all classes share, so the last class needs no columns."""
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
        # The rounding of a row's total counts as a further change of its masses, as does that of what follows.
        shares = (shares + (16 + 2 * sample.outputs) * UNIT_ROUNDOFF).reshape(len(sample.rows), -1)
        masses, radii = masses.reshape(shares.shape), np.linalg.norm(sample.points, axis=1)
        atoms = self.spec.atoms
        reach = (radii + radii.max() * (not atoms.penalize_bias)) ** atoms.activation.degree
        peak += 3 * (shares * masses).sum(axis=1) @ reach
        ends = scale_rows(1 / sample.weights, masses) * np.array([1 - shares, 1 + shares])
        ends *= (1 - (16 + sample.outputs) * UNIT_ROUNDOFF) / max(
            1, peak / threshold, ends[1].sum(axis=1).max()
        )
        # Each term of the entropy is concave, so over an interval it is least at an end.
        errors = ends.sum(axis=2)
        terms = np.column_stack([entr(ends).min(axis=0), (-xlog1py(1 - errors, -errors)).min(axis=0)])
        value, error = sum_with_error_bound(scale_rows(sample.weights, terms))
        bound = value - 8 * error - UNDERFLOW_MARGIN
        return float(bound) if 0 < bound < np.inf else 0.0
