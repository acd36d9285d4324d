"""The least-squares loss on a finite set of columns, in a form whose size need not grow with the data."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from cvxrelu.numerics.arrays import Floats, Ints, scale_rows

# A Newton step adds this multiple of each column's squared norm to the diagonal, so that it can be solved
# even if columns are linearly dependent.
_RIDGE = 1e-14
# Up to this many columns, a dense Newton step is faster than a sparse one.
_MAX_DENSE_COLUMNS = 250
# Negative curvature needs the dense step, which tests for positive definiteness. That step is affordable up
# to this many columns.
_MAX_DENSE_COLUMNS_IF_CONCAVE = 600

Block = tuple[Ints, Ints, Floats | float]
"""A block lists some entries of a sparse matrix as (rows, columns, values)."""


def assemble(blocks: list[Block], shape: tuple[int, int]) -> sparse.coo_array:
    """Return the sparse matrix that has the entries of all the `blocks`."""
    rows, columns, values = (
        np.concatenate(part) for part in zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
    )
    return sparse.coo_array((values, (rows, columns)), shape=shape)


class LeastSquares(ABC):
    """A least-squares loss in the coefficients c: |A c - target|^2 / 2 plus a constant.

    The matrix is given in the factored form A = diag(scale) inverse(chain) links. The factors `chain` and
    `links` are sparse where the geometry allows. So a model or a Newton step never has to form A, if it keeps
    the *state* inverse(chain) links c as a further variable.
    """

    @property
    @abstractmethod
    def scale(self) -> Floats: ...

    @property
    @abstractmethod
    def target(self) -> Floats: ...

    @abstractmethod
    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
        """Return the sparse factors (chain, links) of A."""

    @abstractmethod
    def matrix(self) -> Floats:
        """Return A as a dense matrix."""

    @abstractmethod
    def column_squares(self) -> Floats:
        """Return the squared norm of each column of A, which is the diagonal of A'A."""

    @abstractmethod
    def correlations(self, coefficients: Floats) -> Floats:
        """Return A'(target - A c), the negative gradient of the loss at the coefficients c."""

    def reduced(self) -> "LeastSquares":
        """Return the same loss, up to a constant, in the form that suits a conic solver."""
        return self

    @cached_property
    def gram(self) -> Floats:
        """The Gram matrix A'A."""
        matrix = self.matrix()
        return matrix.T @ matrix

    def newton_step(self, diagonal: Floats, rhs: Floats) -> Floats | None:
        """Solve (A'A + diag(diagonal)) step = rhs, with a small ridge, and return the step.

        Return None if the matrix is not positive definite. Also return None if `diagonal` has a negative
        entry and there are too many columns for a dense factorisation.
        """
        concave = (diagonal < 0).any()
        if len(rhs) > (_MAX_DENSE_COLUMNS_IF_CONCAVE if concave else _MAX_DENSE_COLUMNS):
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
        """Solve the system of `newton_step` in its sparse KKT form, or return None if that is singular."""
        chain, links = self.lifted()
        squares = self.column_squares()
        columns, states = len(rhs), len(self.scale)
        # The unknowns are the step and the state, followed by one multiplier for each equation of the chain.
        # `total` counts the first two parts.
        total = columns + states
        curvature = np.append(diagonal + np.where(squares > 0, _RIDGE * squares, 1.0), self.scale**2)
        rows = total + np.append(links.row, chain.row)
        others, entries = np.append(links.col, columns + chain.col), np.append(-links.data, chain.data)
        blocks: list[Block] = [
            (np.arange(total), np.arange(total), curvature),
            (rows, others, entries),
            (others, rows, entries),
        ]
        system = assemble(blocks, (total + states, total + states)).tocsc()
        try:
            # The factors are so sparse that SuperLU's panels and supernodes save no time, so both are set to
            # the smallest size.
            solution = splu(system, relax=1, panel_size=1).solve(np.append(rhs, np.zeros(2 * states)))
        except RuntimeError:
            # SuperLU raises this error if the matrix is singular.
            return None
        return np.asarray(solution[: len(rhs)])


class DenseLeastSquares(LeastSquares):
    """A least-squares loss whose matrix A, the weighted activations, is stored explicitly."""

    def __init__(self, matrix: Floats, target: Floats) -> None:
        self._matrix, self._target = matrix, target

    @property
    def scale(self) -> Floats:
        return np.ones(len(self._matrix))

    @property
    def target(self) -> Floats:
        return self._target

    def reduced(self) -> "DenseLeastSquares":
        """Return the same loss, up to a constant, with at most as many rows as columns.

        It uses a QR factorisation, which unlike the Gram matrix does not square the condition number.
        """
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
    """Return the coefficients c that minimise sum(weights * (columns @ c - targets)^2).

    The columns are normalised first, so they may differ widely in size.
    """
    weighted = scale_rows(np.sqrt(weights), columns)
    scales = np.linalg.norm(weighted, axis=0).clip(min=1e-100)
    return np.asarray(np.linalg.lstsq(weighted / scales, np.sqrt(weights) * targets)[0] / scales)
