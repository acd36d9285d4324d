"""The loss on a finite set of columns, in a form whose size need not grow with the data."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from cvxrelu.arrays import Floats

_RIDGE = 1e-14  # relative to each column's square; keeps dependent columns solvable
_DENSE_IS_FASTER = 150  # columns
_DENSE_IS_AFFORDABLE = 600


class LeastSquares(ABC):
    """|A c - target|^2 / 2 plus a constant, with A = diag(scale) inverse(chain) links.

    `chain` and `links` are sparse where the geometry allows, so a model or a Newton step that
    keeps the state inverse(chain) links c as a variable never forms A.
    """

    scale: Floats
    target: Floats

    @abstractmethod
    def lifted(self) -> tuple[sparse.csc_array, sparse.csc_array]:
        """Return (chain, links)."""

    @abstractmethod
    def matrix(self) -> Floats:
        """Return A."""

    @abstractmethod
    def column_squares(self) -> Floats:
        """Return the diagonal of A'A."""

    @abstractmethod
    def correlations(self, coefficients: Floats) -> Floats:
        """Return A'(target - A c)."""

    @cached_property
    def gram(self) -> Floats:
        """A'A."""
        matrix = self.matrix()
        return matrix.T @ matrix

    def newton_step(self, diagonal: Floats, force: Floats) -> Floats | None:
        """Solve (A'A + diag(diagonal)) step = force; None unless the matrix is positive definite."""
        concave = (diagonal < 0).any()
        if len(force) > (_DENSE_IS_AFFORDABLE if concave else _DENSE_IS_FASTER):
            return None if concave else self._sparse_step(diagonal, force)
        squares = np.diag(self.gram)
        for ridge in (_RIDGE,) if concave else (_RIDGE, 1e3 * _RIDGE):
            hessian = self.gram + np.diag(diagonal + np.where(squares > 0, ridge * squares, 1.0))
            _, step, failure = linalg.lapack.dposv(hessian, force)
            if not failure:
                return np.asarray(step)
        return None

    def _sparse_step(self, diagonal: Floats, force: Floats) -> Floats | None:
        chain, links = self.lifted()
        # Shrinking the few long rows keeps them from being chosen as pivots, which would fill the factor.
        shrink = sparse.diags_array(
            np.where(np.bincount(links.indices, minlength=len(self.scale)) > 20, 1e-9, 1)
        )
        squares = self.column_squares()
        curvature = sparse.diags_array(diagonal + np.where(squares > 0, _RIDGE * squares, 1.0))
        system = sparse.block_array(
            [
                [curvature, None, -links.T],
                [None, sparse.diags_array(self.scale**2), chain.T],
                [-shrink @ links, shrink @ chain, None],
            ],
            format="csc",
        )
        try:
            solution = splu(system).solve(np.append(force, np.zeros(2 * len(self.scale))))
        except RuntimeError:  # singular
            return None
        return np.asarray(solution[: len(force)])
