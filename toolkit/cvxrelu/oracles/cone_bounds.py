"""Compiled bounds on |p| over one simplicial cone, from the terms whose hyperplanes cross that cone.

`cones.py` runs the search, and defines the terms h_k |z_k . node|. They are stored in a work array called the
*pool*, with one column for each term. With D vertices and m outputs, the pool has these rows:

0 to D - 1
    These hold |h_k| z_k . vertex, for each vertex.
D + SLOPE
    This holds the slope mu of the linear function that replaces a concave term.
D + MIDDLE
    This holds |h_k| z_k . midpoint, for the midpoint of the edge that is being bisected.
D + SPARE
    This is workspace.
D + DIRECTION onwards
    These hold the m entries of h_k / |h_k|.

A *block* (start, split, end) is the range of columns that belongs to one cone. For one output, the columns
before `split` have h >= 0 and the rest have h < 0. Loops run along the columns with unsigned indices, so that
they compile to vector instructions.
"""

import numpy as np

from cvxrelu.numerics import Floats, Mask
from cvxrelu.numerics.compiling import compiled, unsigned_range

SLOPE, MIDDLE, SPARE, DIRECTION = range(4)
Dimension = tuple[int, ...]
"""A `Dimension` is any tuple of length D, and its entries are ignored.

Numba compiles a kernel once for each length of tuple, and so can unroll the loops over D.
"""


@compiled(reorder=True, inner=True)
def _row_dot(pool: Floats, first: int, second: int, start: int, end: int) -> float:
    """Return the inner product of two rows of the pool, over the columns from `start` to `end`."""
    total = 0.0
    for k in unsigned_range(start, end):
        total += pool[first, k] * pool[second, k]
    return total


@compiled(reorder=True, inner=True)
def abs_sum_at_midpoint(pool: Floats, first: int, second: int, start: int, end: int) -> float:
    """Return the sum of the terms' absolute values midway between the vertices `first` and `second`.

    Passing the same vertex twice gives the sum at that vertex.
    """
    total = 0.0
    for k in unsigned_range(start, end):
        total += abs(pool[first, k] + pool[second, k])
    return total / 2


@compiled(reorder=True, inner=True)
def prove_one_output(
    pool: Floats,
    block: tuple[int, int, int],
    linear: Floats,
    odd: Floats,
    allowed: Floats,
    unproved_signs: Mask,
    scratch: Floats,
    dimension: Dimension,
) -> int:
    """Try to prove p <= level and -p <= level on the cone and its opposite, and return the work done.

    Each inequality that is proved has its entry of `unproved_signs` set to False. `linear` and `odd` hold the
    linear terms and the odd part of p at the vertices, and `allowed` holds the most that |p| may be there. On
    return, scratch[0] holds the larger of |p| at each vertex and at its opposite.

    A term h |t| is convex if h > 0, so it needs checking only at the vertices. If h < 0 it is at most the
    linear function h mu t, for every mu in [-1, 1]. A few subgradient steps look for slopes mu that bring all
    the vertices under the level at once. For -p the two signs of h swap roles.
    """
    size, work = len(dimension), 0
    # These name the rows of `scratch`. The sums take two rows, one for each sign of h.
    exact, sums, slack, excess = 0, 1, 3, 4
    for i in range(size):
        for side in range(2):
            scratch[sums + side, i] = abs_sum_at_midpoint(pool, i, i, block[side], block[side + 1])
        scratch[exact, i] = abs(linear[0, i] + scratch[sums, i] - scratch[sums + 1, i]) + abs(odd[0, i])

    for side in range(2):
        if not unproved_signs[side]:
            continue
        # These columns hold the terms that are concave in this inequality.
        start, end = block[1 - side], block[2 - side]
        for i in range(size):
            scratch[slack, i] = (
                allowed[i] - (1 - 2 * side) * linear[0, i] - abs(odd[0, i]) - scratch[sums + side, i]
            )
            scratch[excess, i] = 1.0
        for k in unsigned_range(start, end):
            low, high = 0.0, 0.0
            for i in range(size):
                t = pool[i, k]
                low, high = t if t < low else low, t if t > high else high
            pool[size + SLOPE, k] = min(max((high + low) / (high - low), -1.0), 1.0)
        for step in range(size + 3):
            work += (end - start) // 4
            if step:
                proved = True
                for i in range(size):
                    violation = -scratch[slack, i] - _row_dot(pool, size + SLOPE, i, start, end)
                    scratch[excess, i], proved = max(violation, 0.0), proved and violation <= 0
                if proved:
                    unproved_signs[side] = False
                    break
            # Weighting the vertices by their excesses gives a point of the cone. No slope makes mu t larger
            # than |t| there, so if the inequality fails even with |t|, no slopes can prove it.
            best_case, total, norm = 0.0, 0.0, 0.0
            for i in range(size):
                best_case += scratch[excess, i] * scratch[slack, i]
                total += scratch[excess, i] * scratch[excess, i]
            for k in unsigned_range(start, end):
                t, length = 0.0, 1e-300
                for i in range(size):
                    t, length = t + scratch[excess, i] * pool[i, k], length + abs(pool[i, k])
                ascent = t / length if t * pool[size + SLOPE, k] < abs(t) else 0.0
                best_case, norm, pool[size + SPARE, k] = best_case + abs(t), norm + ascent * t, ascent
            if best_case < 0 or (step and not norm > 0):
                break
            rate = 1.9 * total / norm if step else 0.0
            for k in unsigned_range(start, end):
                pool[size + SLOPE, k] = min(
                    max(pool[size + SLOPE, k] + rate * pool[size + SPARE, k], -1.0), 1.0
                )
    return work


@compiled(reorder=True, inner=True)
def prove_several_outputs(
    pool: Floats,
    start: int,
    end: int,
    linear: Floats,
    odd: Floats,
    allowed: Floats,
    exact: Floats,
    exact_even: Floats,
    approximate_even: Floats,
    dimension: Dimension,
) -> bool:
    """Return whether |p| <= level is proved on the cone and its opposite, for several outputs.

    On the cone, each |t| lies between a linear function mu t and its chord, which interpolates |t| linearly
    between the vertices. The mean of those two replaces |t|. That changes the norm of p by at most half their
    difference, which is linear too, and is subtracted from `allowed` in place.

    On return, `exact` holds the larger of |p| at each vertex and at its opposite. `exact_even` and
    `approximate_even` are workspace for the even part of p. The other arguments are as in `prove_one_output`.
    """
    size, outputs = len(dimension), len(linear)
    for output in range(outputs):
        for i in range(size):
            exact_even[output, i] = approximate_even[output, i] = linear[output, i]
    for k in unsigned_range(start, end):
        low, high = 0.0, 0.0
        for i in range(size):
            low, high = min(low, pool[i, k]), max(high, pool[i, k])
        mu = min(max((high + low) / (high - low), -1.0), 1.0)
        for i in range(size):
            chord, line = abs(pool[i, k]), mu * pool[i, k]
            allowed[i] -= (chord - line) / 2
            for output in range(outputs):
                exact_even[output, i] += pool[size + DIRECTION + output, k] * chord
                approximate_even[output, i] += pool[size + DIRECTION + output, k] * (chord + line) / 2
    proved = True
    for i in range(size):
        exact[i] = _larger_norm(exact_even[:, i], odd[:, i])
        proved = proved and _larger_norm(approximate_even[:, i], odd[:, i]) <= allowed[i]
    return proved


@compiled(inner=True)
def _larger_norm(even: Floats, odd: Floats) -> float:
    """Return the larger of |even + odd| and |even - odd|, which are |p| at a node and at its opposite."""
    plus, minus = 0.0, 0.0
    for output in range(len(even)):
        plus, minus = plus + (even[output] + odd[output]) ** 2, minus + (even[output] - odd[output]) ** 2
    return float(np.sqrt(max(plus, minus)))
