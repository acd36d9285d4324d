"""A primal active-set method for a quadratic with lower bounds, started from a known support.

A round changes few of the neurons, so updating one Cholesky factor is far cheaper than solving from
scratch. Unlike an interior-point method, this method ends with exact zeros.
"""

import numpy as np
from scipy import linalg

from cvxrelu.numerics import Floats, Ints, Mask
from cvxrelu.numerics.compiling import compiled, dot, subtract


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
    _iterate(hessian, rhs - hessian @ x, lower, x, factor, members, count, tolerance, np.empty(len(x)))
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
    step: Floats,
) -> None:
    """Run the active-set iteration on `x` in place.

    The first `count` of `members` are the free variables, and `factor` is the upper Cholesky factor of their
    Hessian. `rhs` is kept equal to the negative gradient at x. `step` is working space.
    """
    size = len(x)
    for _ in range(10 * size + 10):
        # The free variables take a Newton step, which ends at the first bound that it meets.
        for i in range(count):
            step[i] = rhs[members[i]]
        _forward_substitute(factor, step, count)
        for i in range(count - 1, -1, -1):
            step[i] = (step[i] - dot(factor[i, i + 1 : count], step[i + 1 : count])) / factor[i, i]
        length, blocked = 1.0, -1
        for i in range(count):
            if x[members[i]] + length * step[i] < lower[members[i]]:
                length, blocked = max((lower[members[i]] - x[members[i]]) / step[i], 0.0), i
        for i in range(count if length else 0):
            x[members[i]] += length * step[i]
            subtract(rhs, length * step[i], hessian[members[i]])

        if blocked >= 0:
            leaving = members[blocked]
            x[leaving] = lower[leaving]
            _delete_column(factor, blocked, count)
            count -= 1
            for i in range(blocked, count):
                members[i] = members[i + 1]
            members[count] = leaving
            # A variable that returns to its bound as soon as it is freed has a gradient that is only rounding
            # error.
            if length == 0 and blocked == count:
                rhs[leaving] = 0
            continue
        # No bound was met, so the variable with the largest negative gradient is freed, and the factor gains
        # a column.
        best, steepest = -1, tolerance
        for i in range(count, size):
            if rhs[members[i]] > steepest:
                best, steepest = i, rhs[members[i]]
        if best < 0:
            return
        members[count], members[best] = members[best], members[count]
        row = hessian[members[count]]
        for i in range(count):
            step[i] = row[members[i]]
        _forward_substitute(factor, step, count)
        diagonal = row[members[count]]
        for i in range(count):
            factor[i, count] = step[i]
        factor[count, count] = np.sqrt(max(diagonal - dot(step[:count], step[:count]), 1e-14 * abs(diagonal)))
        count += 1


@compiled(inner=True)
def _forward_substitute(factor: Floats, vector: Floats, count: int) -> None:
    """Solve factor' y = vector in place."""
    for i in range(count):
        vector[i] /= factor[i, i]
        subtract(vector[i + 1 : count], vector[i], factor[i, i + 1 : count])


@compiled(reorder=True, inner=True)
def _delete_column(factor: Floats, column: int, count: int) -> None:
    """Remove a column of the Cholesky factor, and make it triangular again by Givens rotations."""
    for i in range(count):
        row = factor[i, max(column, i - 1) : count]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(column, count - 1):
        upper, under = factor[i, i : count - 1], factor[i + 1, i : count - 1]
        norm = np.hypot(upper[0], under[0])
        cos, sin = upper[0] / norm, under[0] / norm
        for j in range(len(upper)):
            upper[j], under[j] = cos * upper[j] + sin * under[j], cos * under[j] - sin * upper[j]
