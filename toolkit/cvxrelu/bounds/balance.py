"""Make multipliers orthogonal to the free terms without changing their signs, as a plain projection could.

Each multiplier is corrected in proportion to its own size, so a small correction keeps its sign.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from cvxrelu.bounds.projection import distance_to_orthogonal
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Mask
from cvxrelu.problem.free_terms import orthonormal_basis

_FEW_ROWS = 1000


@dataclass(frozen=True)
class Balance:
    """The requirement on multipliers m that sum_i m_i rows[i] is 0 in some `columns`."""

    rows: Floats
    columns: Mask

    def projected(self, given: Floats) -> Floats:
        """Return multipliers near the given ones that meet the requirement as far as floats allow.

        If a free term separates some labels at no cost, their multipliers must be exactly 0. So ever larger
        multipliers are set to 0, until the correction that remains is small.
        """
        for negligible in (0, 1e-11, 1e-8, 1e-5):
            multipliers = given * (np.abs(given) > negligible * np.abs(given).max())
            values = self._basis(multipliers) @ self.rows.T
            for _ in range(3):
                multipliers = multipliers - np.abs(multipliers) * (values @ multipliers @ values).clip(-1, 1)
            if self.shares(multipliers).max() < 1e-2:
                break
        return np.asarray(multipliers)

    def shares(self, multipliers: Floats) -> Floats:
        """Bound the relative change in each multiplier that would make them all exactly orthogonal.

        The change in m_i is -|m_i| b_i . inverse(G) sum_j m_j b_j, where b_i holds the values of the basis at
        row i and G is their Gram matrix under the weights |m|. If the distance below is finite, G is within
        1/2 of the identity.
        """
        sizes, basis = np.abs(multipliers), self._basis(multipliers)
        distance = distance_to_orthogonal(self.rows, sizes, basis, multipliers)
        if distance == np.inf:
            return np.ones(len(sizes))
        rounding = 2 * basis.shape[1] * UNIT_ROUNDOFF * (np.abs(basis) @ np.abs(self.rows.T))
        return np.asarray(2 * distance * (np.abs(basis @ self.rows.T) + rounding).sum(axis=0) * (sizes > 0))

    def _basis(self, multipliers: Floats) -> Floats:
        columns = _spanning(self.rows.T.compress(multipliers != 0, axis=1).T, self.columns)
        return orthonormal_basis(self.rows, np.abs(multipliers), columns)


def _spanning(rows: Floats, columns: Mask) -> Mask:
    """Return the columns without those that are exact combinations of others.

    Orthogonality to the rest implies orthogonality to those.

    If the rank is in doubt, Gaussian elimination in rational arithmetic decides.
    """
    part = rows[:, columns]
    if not part.size:
        return columns & False
    # Columns that are independent on a few of the rows are independent on all of them.
    for some in (part[:: len(part) // _FEW_ROWS + 1], part):
        if np.linalg.matrix_rank(some / np.abs(some).max(axis=0).clip(min=1e-300)) == part.shape[1]:
            return columns
    exact, kept = np.vectorize(Fraction, otypes=[object])(np.unique(part, axis=0)), columns.copy()
    for index, column in enumerate(np.flatnonzero(columns)):
        pivots = np.flatnonzero(exact[:, index])
        kept[column] = len(pivots) > 0
        if len(pivots):
            exact = exact - np.outer(exact[:, index] / exact[pivots[0], index], exact[pivots[0]])
    return kept
