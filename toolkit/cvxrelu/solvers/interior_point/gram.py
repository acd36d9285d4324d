"""The matrix of a Newton system, and three ways to factorise it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from cvxrelu.numerics.arrays import Floats

Solver = Callable[[Floats], Floats]
"""A solver maps the right-hand side of a linear system to its solution, and reuses one factorisation."""

# With more than this many unknowns for each row, it is quicker to factorise a matrix of the rows' size.
_MAX_UNKNOWNS_PER_ROW = 2
# LAPACK's QR routines work on this many columns at a time.
_BLOCK = 16


class Gram(NamedTuple):
    """The symmetric matrix rows.T @ rows + diag(diagonal), which is kept in these two parts.

    `rows` is None if the matrix is diagonal.
    """

    rows: Floats | None = None
    diagonal: Floats | float = 0.0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        """Return the sum of some matrices. It is an error if none of them has `rows`."""
        rows, diagonals = zip(*parts, strict=True)
        blocks = [block for block in rows if block is not None]
        return cls(blocks[0] if len(blocks) == 1 else np.concatenate(blocks), sum(diagonals))

    def whole_diagonal(self) -> Floats:
        """Return the diagonal of the matrix, which must have `rows`."""
        return np.asarray(np.square(np.asarray(self.rows)).sum(axis=0) + self.diagonal)

    def solver(self, min_pivot: float) -> Solver:
        """Factorise the matrix, which must have `rows`, and a vector of positive numbers as its `diagonal`.

        Cholesky's method is several times quicker than QR. It is used if every pivot keeps the share `min_pivot`
        of its entry in the matrix, and so has enough digits left.
        """
        rows, diagonal = np.asarray(self.rows), np.asarray(self.diagonal)
        if len(diagonal) > _MAX_UNKNOWNS_PER_ROW * len(rows):
            return _solver_by_rows(rows, np.sqrt(diagonal))
        matrix = rows.T @ rows
        matrix.ravel()[:: len(diagonal) + 1] += diagonal
        factor, failure = lapack.dpotrf(matrix.T)
        if failure or not (factor.diagonal() ** 2 > min_pivot * matrix.diagonal()).all():
            factor = lapack.dtpqrt(0, min(len(diagonal), _BLOCK), np.diag(np.sqrt(diagonal)), rows)[0]
        return lambda right: np.asarray(lapack.dpotrs(factor, right)[0])


def _solver_by_rows(rows: Floats, scales: Floats) -> Solver:
    """Factorise rows.T @ rows + diag(scales^2), in a time that is only linear in the number of unknowns.

    With B = rows / scales, the inverse of B.T @ B + I is the first block of the projection onto the complement
    of the columns of [B.T; I]. The rows of that matrix differ enormously in size, and QR stays accurate for
    the small ones only if the large ones come first.
    """
    count, tall = len(rows), np.vstack([(rows / scales).T, np.eye(len(rows))])
    order = np.argsort(-np.abs(tall).max(axis=1))
    reflectors, blocks, _ = lapack.dgeqrt(min(count, 2 * _BLOCK), tall[order])

    def solve(right: Floats) -> Floats:
        vector = np.append(right / scales, np.zeros(count))
        rotated = lapack.dgemqrt(reflectors, blocks, vector[order, None], trans="T")[0]
        rotated[:count] = 0
        vector[order] = lapack.dgemqrt(reflectors, blocks, rotated)[0][:, 0]
        return np.asarray(vector[:-count] / scales)

    return solve
