"""The loss on a finite set of columns, in a form whose size need not grow with the data."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from cvxrelu.numerics.arrays import Floats, Ints, by_row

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

    def newton_step(self, diagonal: Floats, rhs: Floats) -> Floats | None:
        """Solve (A'A + diag(diagonal)) step = rhs; None unless the matrix is positive definite."""
        concave = (diagonal < 0).any()
        if len(rhs) > (_DENSE_IS_AFFORDABLE if concave else _DENSE_IS_FASTER):
            return None if concave else self._sparse_step(diagonal, rhs)
        squares = self.gram.diagonal()
        for ridge in (_RIDGE,) if concave else (_RIDGE, 1e3 * _RIDGE):
            hessian = self.gram.copy()
            hessian.ravel()[:: len(rhs) + 1] += diagonal + ridge * squares + (squares == 0)
            _, step, failure = linalg.lapack.dposv(hessian.T, rhs, overwrite_a=True)
            if not failure:
                return np.asarray(step)
        return None

    def _sparse_step(self, diagonal: Floats, rhs: Floats) -> Floats | None:
        chain, links = self.lifted()
        squares = self.column_squares()
        columns, states = len(rhs), len(self.scale)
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
            solution = splu(system, relax=1, panel_size=1).solve(np.append(rhs, np.zeros(2 * states)))
        except RuntimeError:  # singular
            return None
        return np.asarray(solution[: len(rhs)])


class DenseLeastSquares(LeastSquares):
    """The loss with an explicit matrix of weighted activations."""

    def __init__(self, matrix: Floats, target: Floats) -> None:
        self._matrix, self._target = matrix, target

    @property
    def scale(self) -> Floats:
        return np.ones(len(self._matrix))

    @property
    def target(self) -> Floats:
        return self._target

    def reduced(self) -> "DenseLeastSquares":
        """A QR factorisation leaves at most one row for each column, without squaring the condition number."""
        basis, triangle = np.linalg.qr(self._matrix)
        return DenseLeastSquares(triangle, basis.T @ self.target)

    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
        return sparse.eye_array(len(self._matrix), format="coo"), sparse.coo_array(self._matrix)

    def matrix(self) -> Floats:
        return self._matrix

    def column_squares(self) -> Floats:
        return np.asarray((self._matrix**2).sum(axis=0))

    def correlations(self, coefficients: Floats) -> Floats:
        return self._matrix.T @ (self.target - self._matrix @ coefficients)


def weighted_least_squares(columns: Floats, targets: Floats, weights: Floats) -> Floats:
    """Return the coefficients. Columns may differ widely in size."""
    weighted = by_row(np.sqrt(weights), columns)
    scales = np.linalg.norm(weighted, axis=0).clip(min=1e-100)
    return np.asarray(np.linalg.lstsq(weighted / scales, np.sqrt(weights) * targets)[0] / scales)
