"""Compiled bounds on |p| over one simplicial cone, from the terms whose hyperplanes cross it.

The terms stand in columns of a *pool*. With D vertices and m outputs its rows are: |h_k| z_k.vertex for
each vertex; then `SLOPE`, `MIDDLE` and `SPARE`, counted on from D; and last the m entries of h_k / |h_k|.
A *block* is (start, split, end): for one output the columns before `split` have h > 0 and the rest h < 0.
Loops run along the columns with unsigned indices, so that they compile to vector instructions.
"""

import numpy as np

from cvxrelu.numerics import Floats, Mask
from cvxrelu.numerics.compiling import compiled

SLOPE, MIDDLE, SPARE, DIRECTION = range(4)
Dimension = tuple[int, ...]
"""Any tuple of length D. Numba compiles once for each length, and so can unroll the loops over D."""


@compiled(inner=True)
def columns(start: int, end: int) -> range:
    return range(np.uintp(start), np.uintp(end))


@compiled(reorder=True, inner=True)
def _row_product(pool: Floats, first: int, second: int, start: int, end: int) -> float:
    total = 0.0
    for k in columns(start, end):
        total += pool[first, k] * pool[second, k]
    return total


@compiled(reorder=True, inner=True)
def size_of_mean(pool: Floats, first: int, second: int, start: int, end: int) -> float:
    """Return the sum of the terms' sizes midway between two vertices."""
    total = 0.0
    for k in columns(start, end):
        total += abs(pool[first, k] + pool[second, k])
    return total / 2


@compiled(reorder=True, inner=True)
def settle_scalar(
    pool: Floats,
    block: tuple[int, int, int],
    linear: Floats,
    odd: Floats,
    allowed: Floats,
    signs_open: Mask,
    scratch: Floats,
    dimension: Dimension,
) -> int:
    """Close p <= level and -p <= level where possible; put |p| at the vertices in scratch[0]. Return the work.

    A term h |t| is convex if h > 0. If h < 0 it is below h mu t for every mu in [-1, 1], and a few
    subgradient steps look for such slopes as bring all the vertices under the level together.
    """
    size, work = len(dimension), 0
    exact, sums, room, excess = 0, 1, 3, 4  # rows of the scratch; the sums take two
    for i in range(size):
        for side in range(2):
            scratch[sums + side, i] = size_of_mean(pool, i, i, block[side], block[side + 1])
        scratch[exact, i] = abs(linear[0, i] + scratch[sums, i] - scratch[sums + 1, i]) + abs(odd[0, i])

    for side in range(2):
        if not signs_open[side]:
            continue
        start, end = block[1 - side], block[2 - side]  # the concave terms
        for i in range(size):
            scratch[room, i] = (
                allowed[i] - (1 - 2 * side) * linear[0, i] - abs(odd[0, i]) - scratch[sums + side, i]
            )
            scratch[excess, i] = 1.0
        for k in columns(start, end):
            low, high = 0.0, 0.0
            for i in range(size):
                t = pool[i, k]
                low, high = t if t < low else low, t if t > high else high
            pool[size + SLOPE, k] = min(max((high + low) / (high - low), -1.0), 1.0)
        for step in range(size + 3):
            work += (end - start) // 4
            if step:
                settled = True
                for i in range(size):
                    over = -scratch[room, i] - _row_product(pool, size + SLOPE, i, start, end)
                    scratch[excess, i], settled = max(over, 0.0), settled and over <= 0
                if settled:
                    signs_open[side] = False
                    break
            # The excesses weight the vertices to a point of the cone, where no slopes do better than |t|.
            best_case, total, norm = 0.0, 0.0, 0.0
            for i in range(size):
                best_case += scratch[excess, i] * scratch[room, i]
                total += scratch[excess, i] ** 2
            for k in columns(start, end):
                t, length = 0.0, 1e-300
                for i in range(size):
                    t, length = t + scratch[excess, i] * pool[i, k], length + abs(pool[i, k])
                ascent = t / length if t * pool[size + SLOPE, k] < abs(t) else 0.0
                best_case, norm, pool[size + SPARE, k] = best_case + abs(t), norm + ascent * t, ascent
            if best_case < 0 or (step and not norm > 0):
                break
            rate = 1.9 * total / norm if step else 0.0
            for k in columns(start, end):
                pool[size + SLOPE, k] = min(
                    max(pool[size + SLOPE, k] + rate * pool[size + SPARE, k], -1.0), 1.0
                )
    return work


@compiled(reorder=True, inner=True)
def settle_vector(
    pool: Floats,
    start: int,
    end: int,
    linear: Floats,
    odd: Floats,
    allowed: Floats,
    exact: Floats,
    true: Floats,
    mean: Floats,
    dimension: Dimension,
) -> bool:
    """Return whether |p| <= level for several outputs, and put |p| at the vertices in `exact`.

    |t| lies between a line mu t and its chord through the vertices. Take the mean of those two, and
    charge half their difference, which is linear too, to the norm. `true` and `mean` are room to work in.
    """
    size, outputs = len(dimension), len(linear)
    for output in range(outputs):
        for i in range(size):
            true[output, i] = mean[output, i] = linear[output, i]
    for k in columns(start, end):
        low, high = 0.0, 0.0
        for i in range(size):
            low, high = min(low, pool[i, k]), max(high, pool[i, k])
        mu = min(max((high + low) / (high - low), -1.0), 1.0)
        for i in range(size):
            chord, line = abs(pool[i, k]), mu * pool[i, k]
            allowed[i] -= (chord - line) / 2
            for output in range(outputs):
                true[output, i] += pool[size + DIRECTION + output, k] * chord
                mean[output, i] += pool[size + DIRECTION + output, k] * (chord + line) / 2
    settled = True
    for i in range(size):
        exact[i] = _larger_norm(true[:, i], odd[:, i])
        settled = settled and _larger_norm(mean[:, i], odd[:, i]) <= allowed[i]
    return settled


@compiled(inner=True)
def _larger_norm(even: Floats, odd: Floats) -> float:
    plus, minus = 0.0, 0.0
    for output in range(len(even)):
        plus, minus = plus + (even[output] + odd[output]) ** 2, minus + (even[output] - odd[output]) ** 2
    return float(np.sqrt(max(plus, minus)))
