"""The loss on a finite set of columns, in a form whose size need not grow with the data."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from cvxrelu.arrays import Floats, Ints

_RIDGE = 1e-14  # relative to each column's square; keeps dependent columns solvable
_DENSE_IS_FASTER = 250  # columns
_DENSE_IS_AFFORDABLE = 600

Block = tuple[Ints, Ints, Floats | float]
"""Some entries of a sparse matrix: rows, columns, values."""


def assemble(blocks: list[Block], shape: tuple[int, int]) -> sparse.coo_array:
    """Return the sparse matrix with these entries."""
    rows, columns, values = (
        np.concatenate(part) for part in zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
    )
    return sparse.coo_array((values, (rows, columns)), shape=shape)


class LeastSquares(ABC):
    """|A c - target|^2 / 2 plus a constant, with A = diag(scale) inverse(chain) links.

    `chain` and `links` are sparse where the geometry allows, so a model or a Newton step that
    keeps the state inverse(chain) links c as a variable never forms A.
    """

    @property
    @abstractmethod
    def scale(self) -> Floats: ...

    @property
    @abstractmethod
    def target(self) -> Floats: ...

    @abstractmethod
    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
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

    def reduced(self) -> "LeastSquares":
        """Return the same loss, up to a constant, in the form that suits a conic solver."""
        return self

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
        squares = self.gram.diagonal()
        for ridge in (_RIDGE,) if concave else (_RIDGE, 1e3 * _RIDGE):
            hessian = self.gram.copy()
            hessian.ravel()[:: len(force) + 1] += diagonal + ridge * squares + (squares == 0)
            _, step, failure = linalg.lapack.dposv(hessian.T, force, overwrite_a=True)
            if not failure:
                return np.asarray(step)
        return None

    def _sparse_step(self, diagonal: Floats, force: Floats) -> Floats | None:
        chain, links = self.lifted()
        squares = self.column_squares()
        columns, states = len(force), len(self.scale)
        total = columns + states  # the unknowns are the step, the state and the chain's multipliers
        curvature = np.append(diagonal + np.where(squares > 0, _RIDGE * squares, 1.0), self.scale**2)
        rows = total + np.append(links.row, chain.row)
        others, entries = np.append(links.col, columns + chain.col), np.append(-links.data, chain.data)
        blocks: list[Block] = [
            (np.arange(total), np.arange(total), curvature),
            (rows, others, entries),
            (others, rows, entries),
        ]
        system = assemble(blocks, (total + states, total + states)).tocsc()
        try:  # the factors are too sparse for panels or supernodes to pay
            solution = splu(system, relax=1, panel_size=1).solve(np.append(force, np.zeros(2 * states)))
        except RuntimeError:  # singular
            return None
        return np.asarray(solution[: len(force)])
