"""A primal active-set method for a quadratic with lower bounds, started from a known support.

A round changes few of the neurons, so updating one Cholesky factor is far cheaper than solving from
scratch. Unlike an interior-point method, this method ends with exact zeros.
"""

import numpy as np
from scipy import linalg

from cvxrelu.numerics import Floats, Ints, Mask
from cvxrelu.numerics.compiling import compiled, unsigned_range


def solve(hessian: Floats, rhs: Floats, lower: Floats, free: Mask, tolerance: float) -> Floats | None:
    """Minimise x'Hx / 2 - rhs.x over x >= lower, from x = 0 where `free` and `lower` elsewhere.

    A variable leaves its bound if its negative gradient exceeds `tolerance`. Returns None unless H is
    positive definite on the free variables.
    """
    members, count = np.argsort(~free, kind="stable"), int(free.sum())
    factor = np.zeros(hessian.shape)
    if count:
        block = hessian.take(members[:count], axis=0).take(members[:count], axis=1)
        factor[:count, :count], failure = linalg.lapack.dpotrf(block.T, overwrite_a=True)
        if failure:
            return None
    x = np.where(free, 0.0, lower)
    _iterate(hessian, rhs.copy(), lower, x, factor, members, count, tolerance, *np.empty((2, len(x))))
    return x


@compiled(reorder=True)
def _iterate(
    hessian: Floats,
    rhs: Floats,
    lower: Floats,
    x: Floats,
    factor: Floats,
    members: Ints,
    count: int,
    tolerance: float,
    pull: Floats,
    step: Floats,
) -> None:
    """Run the active-set iteration on `x` in place.

    The first `count` of `members` are the free variables, and `factor` is the upper Cholesky factor R of their
    Hessian. `pull` is kept equal to inverse(R') times their negative gradient, so that the Newton step needs only
    a back substitution. Both it and `step` start as working space.
    """
    size = len(x)
    for i in range(count):
        pull[i] = rhs[members[i]] - _row_dot(hessian, members[i], x, 0, size)
    _forward_substitute(factor, pull, count)
    for _ in range(10 * size + 10):
        # The free variables take a Newton step, which ends at the first bound that it meets.
        length, blocked = 1.0, -1
        for i in range(count - 1, -1, -1):
            step[i] = (pull[i] - _row_dot(factor, i, step, i + 1, count)) / factor[i, i]
            room = lower[members[i]] - x[members[i]]
            if length * step[i] < room:
                length, blocked = room / step[i] if room < 0 else 0.0, i
        for i in range(count):
            x[members[i]] += length * step[i]
            pull[i] *= 1 - length

        if blocked >= 0:
            leaving = members[blocked]
            x[leaving] = lower[leaving]
            _delete_column(factor, pull, blocked, count)
            count -= 1
            for i in range(blocked, count):
                members[i] = members[i + 1]
            members[count] = leaving
            # A variable that returns to its bound as soon as it is freed has a gradient that is only rounding
            # error.
            if length == 0 and blocked == count:
                rhs[leaving] = _row_dot(hessian, leaving, x, 0, size)
            continue
        # No bound was met, so the variable with the largest negative gradient is freed, and the factor gains
        # a column.
        best, steepest = -1, tolerance
        for i in range(count, size):
            slope = rhs[members[i]] - _row_dot(hessian, members[i], x, 0, size)
            if slope > steepest:
                best, steepest = i, slope
        if best < 0:
            return
        entering = members[best]
        members[best], members[count] = members[count], entering
        for i in range(count):
            step[i] = hessian[entering, members[i]]
        _forward_substitute(factor, step, count)
        square, least = hessian[entering, entering], 1e-14 * abs(hessian[entering, entering])
        for i in range(count):
            factor[i, count] = step[i]
            square -= step[i] * step[i]
        factor[count, count] = np.sqrt(square if square > least else least)
        pull[count] = steepest / factor[count, count]
        count += 1


@compiled(reorder=True, inner=True)
def _row_dot(matrix: Floats, row: int, vector: Floats, start: int, end: int) -> float:
    """Return the inner product of a row and a vector, over the columns from `start` to `end`."""
    total = 0.0
    for j in unsigned_range(start, end):
        total += matrix[row, j] * vector[j]
    return total


@compiled(reorder=True, inner=True)
def _forward_substitute(factor: Floats, vector: Floats, count: int) -> None:
    """Solve factor' y = vector in place."""
    for i in range(count):
        vector[i] = entry = vector[i] / factor[i, i]
        for j in unsigned_range(i + 1, count):
            vector[j] -= entry * factor[i, j]


@compiled(reorder=True, inner=True)
def _delete_column(factor: Floats, pull: Floats, column: int, count: int) -> None:
    """Remove a column of the Cholesky factor, and make it triangular again by Givens rotations.

    The same rotations are applied to `pull`.
    """
    for i in range(count):
        for j in unsigned_range(column if column >= i else i - 1, count - 1):
            factor[i, j] = factor[i, j + np.uintp(1)]
    for i in range(column, count - 1):
        norm = np.hypot(factor[i, i], factor[i + 1, i])
        cos, sin = factor[i, i] / norm, factor[i + 1, i] / norm
        pull[i], pull[i + 1] = cos * pull[i] + sin * pull[i + 1], cos * pull[i + 1] - sin * pull[i]
        for j in unsigned_range(i, count - 1):
            upper, under = factor[i, j], factor[i + 1, j]
            factor[i, j], factor[i + 1, j] = cos * upper + sin * under, cos * under - sin * upper
