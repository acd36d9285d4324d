"""The compiled core of the branch and bound: show that |p| <= level on simplicial cones.

With relu(t) = (t + |t|) / 2, p(+-node) = +-g.node + sum_k h_k |z_k.node|, where h = q / 2 and
g = sum_k h_k z_k. A leak only scales g and h. So half of the sphere settles both a node and its opposite.

A cone is the span of D vertices whose entries sum to 1 in size. A data point whose hyperplane misses
it adds a linear term, which is folded into one linear function for the cone and all its parts. The
other terms are bounded by convex functions. The norm is bounded below by a linear one, its tangent at
the centre. The inequality then holds on the whole cone if it holds at the vertices. Linear functions
are held as their values at the vertices, so that bisecting an edge only takes means.
"""

from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import Floats, Ints, Mask
from cvxrelu.numerics.compiling import compiled
from cvxrelu.oracles.settling import (
    DIRECTION,
    MIDDLE,
    SPARE,
    Dimension,
    columns,
    settle_scalar,
    settle_vector,
    size_of_mean,
)

MAX_DEPTH = 400
_MOST_FOUND = 4
_OVERHEAD = 100  # the work of a cone itself, counted in data points


class _Stack(NamedTuple):
    """Each open cone has its parent's block, and the vertex that it takes from the row MIDDLE."""

    cones: Floats
    linears: Floats
    depths: Ints
    signs_open: Mask
    parents: Ints
    moved: Ints


def explore(
    terms: Floats,
    directions: Floats,
    split: int,
    whole: Floats,
    metric: Floats,
    roots: Floats,
    root_depths: Ints,
    level: float,
    margin: float,
    bias_limit: float,
    allowance: int,
) -> tuple[Floats, Ints, int, Floats, int]:
    """Search the `roots` in turn, depth first, for about `allowance` tests of a data point.

    `terms` (D, K) holds |h_k| z_k and `directions` (m, K) holds h_k / |h_k|, as the block (0, `split`, K)
    of a pool. `whole` (m, D) is g. Nodes with |b| >= bias_limit |a| are left out.

    Returns the cones left open with their depths, the number of roots begun, nodes at which the claim
    is false or cannot be settled, and the work done.
    """
    size, (outputs, count), slots = len(terms), directions.shape, MAX_DEPTH + 2
    stack = _Stack(
        np.empty((slots, size, size)),
        np.empty((slots, outputs, size)),
        np.empty(slots, np.intp),
        np.empty((slots, 2), np.bool_),
        np.empty((slots, 3), np.intp),
        np.empty(slots, np.intp),
    )
    # A block follows its parent's. It is no longer than that, nor than the work that it took to make.
    pool = np.empty((size + DIRECTION + outputs, min(allowance + 3 * count, (slots + 1) * count) | 8))
    found, odd, scratch = np.empty((_MOST_FOUND, size)), np.empty((outputs, size)), np.empty((6, size))
    vectors = np.empty((2, outputs, size)) if outputs > 1 else None
    given = terms, directions, split, whole, metric, roots, root_depths, level, margin, bias_limit, allowance
    left, begun, hits, work = _explore(*given, *stack, pool, found, odd, scratch, vectors, (0,) * size)
    return stack.cones[:left], stack.depths[:left], begun, found[:hits], work


@compiled(reorder=True)
def _explore(
    terms: Floats,
    directions: Floats,
    split: int,
    whole: Floats,
    metric: Floats,
    roots: Floats,
    root_depths: Ints,
    level: float,
    margin: float,
    bias_limit: float,
    allowance: int,
    cones: Floats,
    linears: Floats,
    depths: Ints,
    signs_open: Mask,
    parents: Ints,
    moved: Ints,
    pool: Floats,
    found: Floats,
    odd: Floats,
    scratch: Floats,
    vectors: Floats | None,
    dimension: Dimension,
) -> tuple[int, int, int, int]:
    """For one output `vectors` is None, and Numba leaves out the code for several."""
    size, (outputs, count), allowed = len(dimension), directions.shape, scratch[5]
    top, work, begun, hits = -1, 0, 0, 0
    while (top >= 0 or begun < len(roots)) and work < allowance and hits < _MOST_FOUND:
        if top < 0:
            top = 0
            _fill(pool, terms, directions, roots[begun], cones[0], linears[0], dimension)
            signs_open[0, 0], signs_open[0, 1], depths[0], moved[0] = True, True, root_depths[begun], -1
            parents[0, 0], parents[0, 1], parents[0, 2] = 0, split, count
            begun += 1
        cone, linear = cones[top], linears[top]
        work += parents[top, 2] - parents[top, 0] + _OVERHEAD
        if bias_limit < np.inf and _beyond_the_data(cone, bias_limit):
            top -= 1
            continue
        block = _narrow(
            pool, (parents[top, 0], parents[top, 1], parents[top, 2]), moved[top], linear, dimension
        )
        _at_vertices(whole, cone, odd, dimension)
        _tangent_to_the_norm(cone, metric, scratch[0], allowed, dimension)
        for i in range(size):
            allowed[i] = level * allowed[i] - margin
        if vectors is None:
            work += settle_scalar(pool, block, linear, odd, allowed, signs_open[top], scratch, dimension)
        else:
            signs_open[top, 0] = signs_open[top, 1] = not settle_vector(
                pool, block[0], block[2], linear, odd, allowed, scratch[0], vectors[0], vectors[1], dimension
            )
        if not (signs_open[top, 0] or signs_open[top, 1]):
            top -= 1
            continue

        worst, excess = 0, -np.inf
        for i in range(size):
            square, bias = 0.0, abs(cone[i, size - 1])
            for j in range(size):
                square += metric[j] * cone[i, j] ** 2
            over = scratch[0, i] - level * np.sqrt(square) + 2 * margin
            if over > excess and (bias_limit == np.inf or bias < bias_limit * np.sqrt(square)):
                worst, excess = i, over
        first, second = _edge(pool, block, cone, level, scratch[1], dimension)
        if excess > 0 or depths[top] >= MAX_DEPTH or first == second:
            for j in range(size):
                found[hits, j] = cone[worst, j]
            hits, top = hits + 1, top - 1
            continue

        for k in columns(block[0], block[2]):
            pool[size + MIDDLE, k] = (pool[first, k] + pool[second, k]) / 2
        for i in range(size):
            for j in range(size):
                cones[top + 1, i, j] = cone[i, j]
            for output in range(outputs):
                linears[top + 1, output, i] = linear[output, i]
        for j in range(size):
            cone[first, j] = cones[top + 1, second, j] = (cone[first, j] + cone[second, j]) / 2
        for output in range(outputs):
            linear[output, first] = linears[top + 1, output, second] = (
                linear[output, first] + linear[output, second]
            ) / 2
        for j in range(3):
            parents[top, j] = parents[top + 1, j] = block[j]
        depths[top] = depths[top + 1] = depths[top] + 1
        signs_open[top + 1, 0], signs_open[top + 1, 1] = signs_open[top, 0], signs_open[top, 1]
        moved[top], moved[top + 1] = first, second
        top += 1
    return top + 1, begun, hits, work


@compiled(reorder=True, inner=True)
def _fill(
    pool: Floats,
    terms: Floats,
    directions: Floats,
    root: Floats,
    cone: Floats,
    linear: Floats,
    dimension: Dimension,
) -> None:
    """Begin the pool with every term's values at the vertices of `root`, copy that to `cone`, and clear `linear`."""
    size = len(dimension)
    for k in columns(0, terms.shape[1]):
        for i in range(size):
            t = 0.0
            for j in range(size):
                t += root[i, j] * terms[j, k]
            pool[i, k] = t
        for output in range(len(directions)):
            pool[size + DIRECTION + output, k] = directions[output, k]
    for i in range(size):
        for j in range(size):
            cone[i, j] = root[i, j]
        for output in range(len(linear)):
            linear[output, i] = 0.0


@compiled(reorder=True, inner=True)
def _narrow(
    pool: Floats, parent: tuple[int, int, int], moved: int, linear: Floats, dimension: Dimension
) -> tuple[int, int, int]:
    """Copy the parent's terms that cross this cone to a new block, and fold the others into `linear`."""
    size, (start, _, end) = len(dimension), parent
    sign = size + SPARE
    for k in columns(start, end):
        low, high = np.inf, -np.inf
        for i in range(size):
            t = pool[size + MIDDLE if i == moved else i, k]
            low, high = t if t < low else low, t if t > high else high
        pool[sign, k] = 1.0 if low >= 0 else -1.0 if high <= 0 else 0.0
    split = last = np.uintp(end)
    for side in range(2):
        split = last
        for k in columns(parent[side], parent[side + 1]):
            for i in range(size):
                pool[i, last] = pool[size + MIDDLE if i == moved else i, k]
            for row in range(size + DIRECTION, len(pool)):
                pool[row, last] = pool[row, k]
            last += np.uintp(pool[sign, k] == 0)
    for output in range(len(linear)):
        for i in range(size):
            row, total = size + MIDDLE if i == moved else i, 0.0
            for k in columns(start, end):
                total += pool[sign, k] * pool[size + DIRECTION + output, k] * pool[row, k]
            linear[output, i] += total
    return end, np.intp(split), np.intp(last)  # type: ignore[return-value]


@compiled(reorder=True, inner=True)
def _edge(
    pool: Floats, block: tuple[int, int, int], cone: Floats, level: float, sums: Floats, dimension: Dimension
) -> tuple[int, int]:
    """Return the edge at whose middle the chords and the tangent give most away; (0, 0) if all are tiny."""
    size, start, end = len(dimension), block[0], block[2]
    best, first, second = -np.inf, 0, 0
    for i in range(size):
        sums[i] = size_of_mean(pool, i, i, start, end)
        for other in range(i):
            square = 0.0
            for j in range(size):
                square += (cone[i, j] - cone[other, j]) ** 2
            slack = (
                (sums[i] + sums[other]) / 2
                - size_of_mean(pool, i, other, start, end)
                + abs(level) * square / 4
            )
            if slack > best and square > 1e-26:
                best, first, second = slack, i, other
    return first, second


@compiled(reorder=True, inner=True)
def _at_vertices(gradient: Floats, cone: Floats, out: Floats, dimension: Dimension) -> None:
    for output in range(len(gradient)):
        for i in range(len(dimension)):
            dot = 0.0
            for j in range(len(dimension)):
                dot += gradient[output, j] * cone[i, j]
            out[output, i] = dot


@compiled(reorder=True, inner=True)
def _tangent_to_the_norm(
    cone: Floats, metric: Floats, centre: Floats, out: Floats, dimension: Dimension
) -> None:
    """Set `out` to w.vertex for a w of norm 1. By Cauchy-Schwarz, w.node is at most the node's norm."""
    size, square = len(dimension), 0.0
    for j in range(size):
        total = 0.0
        for i in range(size):
            total += cone[i, j]
        centre[j] = metric[j] * total
        square += centre[j] ** 2
    scale = 1 / np.sqrt(square) if square > 0 else 0.0
    for i in range(size):
        dot = 0.0
        for j in range(size):
            dot += centre[j] * cone[i, j]
        out[i] = dot * scale


@compiled(inner=True)
def _beyond_the_data(cone: Floats, bias_limit: float) -> bool:
    """Whether all vertices lie in one of the two convex cones +-b >= bias_limit |a|."""
    for vertex in cone:
        square = 0.0
        for entry in vertex[:-1]:
            square += entry**2
        if vertex[-1] * cone[0, -1] <= 0 or abs(vertex[-1]) < bias_limit * np.sqrt(square):
            return False
    return True
