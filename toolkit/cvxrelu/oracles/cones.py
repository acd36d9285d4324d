"""The compiled core of the branch and bound, which proves |p| <= level on simplicial cones of nodes.

Since relu(t) = (t + |t|) / 2, the dual variable has an odd and an even part:
    p(+-node) = +-g . node + sum_k h_k |z_k . node|, where h = q / 2 and g = sum_k h_k z_k.

A leak only scales g and h. So a search of half of the sphere covers both each node and its opposite.

A cone is the set of nonnegative combinations of D vertices, each of l1 norm 1. If the hyperplane
z_k . node = 0 does not cross the cone, the term of that data point is linear there. All such terms are added
into one linear function, which serves the cone and all its subcones. The other terms are bounded above by
convex functions. The norm of the node is bounded below by a linear function, its tangent at the centre of the
cone. The inequality then holds on the whole cone if it holds at the vertices. A cone on which that test fails
is bisected along one edge. Linear functions are stored as their values at the vertices, so a bisection only
has to take means.

`cone_bounds.py` bounds |p| on a single cone, and describes the arrays called the pool and its blocks.
"""

from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import Floats, Ints, Mask
from cvxrelu.numerics.compiling import compile_ahead, compiled, unsigned_range
from cvxrelu.oracles.cone_bounds import (
    DIRECTION,
    MIDDLE,
    SPARE,
    Dimension,
    abs_sum_at_midpoint,
    prove_one_output,
    prove_several_outputs,
)

# A cone is bisected at most this many times. The margin for rounding depends on this limit.
MAX_DEPTH = 400
# A call of `explore` returns once it has found this many nodes at which the claim fails.
_MAX_VIOLATORS = 4
# Each cone has a fixed cost, which counts as much as testing this many data points.
_WORK_PER_CONE = 100


class _Stack(NamedTuple):
    """The open cones of the depth-first search. Each array has one entry for each cone.

    `cones` holds the vertices as rows, `linears` the sum of the linear terms at each vertex, and `depths` the
    number of bisections so far. `unproved_signs` says whether p <= level and -p <= level are still to be
    proved.

    A cone reads its terms from its parent's block of the pool, which `parent_blocks` gives. It differs from
    its parent in one vertex, whose values are in the pool's row `MIDDLE`. `new_vertex` is the index of that
    vertex, or -1 for a root.
    """

    cones: Floats
    linears: Floats
    depths: Ints
    unproved_signs: Mask
    parent_blocks: Ints
    new_vertex: Ints


def explore(
    terms: Floats,
    directions: Floats,
    split: int,
    odd_gradient: Floats,
    metric: Floats,
    roots: Floats,
    root_depths: Ints,
    level: float,
    margin: float,
    bias_limit: float,
    max_work: int,
) -> tuple[Floats, Ints, int, Floats, int]:
    """Search the cones `roots` in turn, depth first, for about `max_work` tests of a data point.

    `terms` (D, K) holds |h_k| z_k and `directions` (m, K) holds h_k / |h_k|. Their columns are ordered as the
    block (0, `split`, K) of a pool. `odd_gradient` (m, D) is g. `margin` is the allowance for rounding error.
    Nodes (a, b) with |b| >= bias_limit |a| are not searched.

    Return the cones left open, their depths, the number of roots begun, the nodes at which |p| <= level is
    false or cannot be decided, and the work done.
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
    # A block is the range of the pool's columns that belongs to one cone; see `cone_bounds.py`. It is
    # stored directly after its parent's block. It is no longer than that block, and no longer than the
    # work that it took to make. So the depth and the work each limit the columns that the pool needs.
    pool = np.empty((size + DIRECTION + outputs, min(max_work + 3 * count, (slots + 1) * count) | 8))
    violators, odd, scratch = np.empty((_MAX_VIOLATORS, size)), np.empty((outputs, size)), np.empty((6, size))
    vectors = np.empty((2, outputs, size)) if outputs > 1 else None
    problem = (
        terms,
        directions,
        split,
        odd_gradient,
        metric,
        roots,
        root_depths,
        level,
        margin,
        bias_limit,
        max_work,
    )
    n_open, begun, n_violators, work = _explore(
        *problem, *stack, pool, violators, odd, scratch, vectors, (0,) * size
    )
    return stack.cones[:n_open], stack.depths[:n_open], begun, violators[:n_violators], work


def prepare(size: int, outputs: int) -> None:
    """Let the kernel compile on another core, for nodes of this `size`, while the search for nodes goes on."""
    compile_ahead(_explore, _rehearse, size, outputs)


def _rehearse(size: int, outputs: int) -> None:
    """Search no cones at all, with arguments of the same types as in a real search."""
    terms, directions, odd_gradient = np.ones((size, 1)), np.ones((outputs, 1)), np.ones((outputs, size))
    roots, depths = np.ones((0, size, size)), np.ones(0, np.intp)
    explore(terms, directions, 0, odd_gradient, np.ones(size), roots, depths, 1.0, 0.0, np.inf, 1)


@compiled(reorder=True)
def _explore(
    terms: Floats,
    directions: Floats,
    split: int,
    odd_gradient: Floats,
    metric: Floats,
    roots: Floats,
    root_depths: Ints,
    level: float,
    margin: float,
    bias_limit: float,
    max_work: int,
    cones: Floats,
    linears: Floats,
    depths: Ints,
    unproved_signs: Mask,
    parent_blocks: Ints,
    new_vertex: Ints,
    pool: Floats,
    violators: Floats,
    odd: Floats,
    scratch: Floats,
    vectors: Floats | None,
    dimension: Dimension,
) -> tuple[int, int, int, int]:
    """Run the compiled loop of `explore`, in the arrays that it has allocated.

    For one output `vectors` is None, and Numba then leaves out the code for several outputs. Return the
    number of open cones, of roots begun and of violators, and the work done.
    """
    size, (outputs, count), allowed = len(dimension), directions.shape, scratch[5]
    top, work, begun, n_violators = -1, 0, 0, 0
    while (top >= 0 or begun < len(roots)) and work < max_work and n_violators < _MAX_VIOLATORS:
        if top < 0:
            top = 0
            _start_root(pool, terms, directions, roots[begun], cones[0], linears[0], dimension)
            unproved_signs[0, 0], unproved_signs[0, 1], depths[0], new_vertex[0] = (
                True,
                True,
                root_depths[begun],
                -1,
            )
            parent_blocks[0, 0], parent_blocks[0, 1], parent_blocks[0, 2] = 0, split, count
            begun += 1
        cone, linear = cones[top], linears[top]
        work += parent_blocks[top, 2] - parent_blocks[top, 0] + _WORK_PER_CONE
        if bias_limit < np.inf and _beyond_the_data(cone, bias_limit, dimension):
            top -= 1
            continue
        block = _keep_crossing_terms(
            pool,
            (parent_blocks[top, 0], parent_blocks[top, 1], parent_blocks[top, 2]),
            new_vertex[top],
            linear,
            dimension,
        )
        _at_vertices(odd_gradient, cone, odd, dimension)
        _tangent_to_the_norm(cone, metric, scratch[0], allowed, dimension)
        for i in range(size):
            allowed[i] = level * allowed[i] - margin
        if vectors is None:
            work += prove_one_output(
                pool, block, linear, odd, allowed, unproved_signs[top], scratch, dimension
            )
        else:
            unproved_signs[top, 0] = unproved_signs[top, 1] = not prove_several_outputs(
                pool, block[0], block[2], linear, odd, allowed, scratch[0], vectors[0], vectors[1], dimension
            )
        if not (unproved_signs[top, 0] or unproved_signs[top, 1]):
            top -= 1
            continue

        # The bound has failed on this cone. The next loop finds the vertex at which |p|, held in scratch[0],
        # most exceeds the level. If that vertex violates the claim to within the margin, or the cone cannot
        # be bisected, the vertex is reported and the cone is dropped.
        worst, worst_violation = 0, -np.inf
        for i in range(size):
            square, bias = 0.0, abs(cone[i, size - 1])
            for j in range(size):
                square += metric[j] * (cone[i, j] * cone[i, j])
            violation = scratch[0, i] - level * np.sqrt(square) + 2 * margin
            if violation > worst_violation and (bias_limit == np.inf or bias < bias_limit * np.sqrt(square)):
                worst, worst_violation = i, violation
        first, second = _edge_to_bisect(pool, block, cone, level, scratch[1], dimension)
        if worst_violation > 0 or depths[top] >= MAX_DEPTH or first == second:
            for j in range(size):
                violators[n_violators, j] = cone[worst, j]
            n_violators, top = n_violators + 1, top - 1
            continue

        # The cone is bisected at the midpoint of the chosen edge. One half takes its place on the stack, and
        # the other half goes on top.
        for k in unsigned_range(block[0], block[2]):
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
            parent_blocks[top, j] = parent_blocks[top + 1, j] = block[j]
        depths[top] = depths[top + 1] = depths[top] + 1
        unproved_signs[top + 1, 0], unproved_signs[top + 1, 1] = (
            unproved_signs[top, 0],
            unproved_signs[top, 1],
        )
        new_vertex[top], new_vertex[top + 1] = first, second
        top += 1
    return top + 1, begun, n_violators, work


@compiled(reorder=True, inner=True)
def _start_root(
    pool: Floats,
    terms: Floats,
    directions: Floats,
    root: Floats,
    cone: Floats,
    linear: Floats,
    dimension: Dimension,
) -> None:
    """Set up the search of the cone `root`.

    This writes every term's values at the vertices of `root` to the start of the pool, copies `root` to
    `cone`, and sets `linear` to zero.
    """
    size = len(dimension)
    for k in unsigned_range(0, terms.shape[1]):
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
def _keep_crossing_terms(
    pool: Floats, parent: tuple[int, int, int], new_vertex: int, linear: Floats, dimension: Dimension
) -> tuple[int, int, int]:
    """Copy the parent's terms whose hyperplanes cross this cone to a new block, and return that block.

    The parent's other terms are linear on this cone, and are added to `linear`.
    """
    size, (start, _, end) = len(dimension), parent
    sign_row = size + SPARE
    for k in unsigned_range(start, end):
        low, high = np.inf, -np.inf
        for i in range(size):
            t = pool[size + MIDDLE if i == new_vertex else i, k]
            low, high = t if t < low else low, t if t > high else high
        pool[sign_row, k] = 1.0 if low >= 0 else -1.0 if high <= 0 else 0.0
    split = last = np.uintp(end)
    for side in range(2):
        split = last
        for k in unsigned_range(parent[side], parent[side + 1]):
            for i in range(size):
                pool[i, last] = pool[size + MIDDLE if i == new_vertex else i, k]
            for row in range(size + DIRECTION, len(pool)):
                pool[row, last] = pool[row, k]
            # Every column is copied, but the next one overwrites it unless its hyperplane crosses the cone,
            # which the sign 0 marks.
            last += np.uintp(pool[sign_row, k] == 0)
    for output in range(len(linear)):
        for i in range(size):
            row, total = size + MIDDLE if i == new_vertex else i, 0.0
            for k in unsigned_range(start, end):
                total += pool[sign_row, k] * pool[size + DIRECTION + output, k] * pool[row, k]
            linear[output, i] += total
    return end, np.intp(split), np.intp(last)  # type: ignore[return-value]


@compiled(reorder=True, inner=True)
def _edge_to_bisect(
    pool: Floats, block: tuple[int, int, int], cone: Floats, level: float, sums: Floats, dimension: Dimension
) -> tuple[int, int]:
    """Return the two vertices of the edge at whose midpoint the bounds are loosest.

    The looseness is the error of replacing each term by its chord, plus that of replacing the norm by its
    tangent. If every edge is too short to bisect, return (0, 0). `sums` is workspace.
    """
    size, start, end = len(dimension), block[0], block[2]
    best, first, second = -np.inf, 0, 0
    for i in range(size):
        sums[i] = abs_sum_at_midpoint(pool, i, i, start, end)
        for other in range(i):
            square = 0.0
            for j in range(size):
                difference = cone[i, j] - cone[other, j]
                square += difference * difference
            slack = (
                (sums[i] + sums[other]) / 2
                - abs_sum_at_midpoint(pool, i, other, start, end)
                + abs(level) * square / 4
            )
            if slack > best and square > 1e-26:
                best, first, second = slack, i, other
    return first, second


@compiled(reorder=True, inner=True)
def _at_vertices(gradient: Floats, cone: Floats, out: Floats, dimension: Dimension) -> None:
    """Set `out` (m, D) to the values of the linear function with this gradient at the vertices of `cone`."""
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
    """Set `out` to the values at the vertices of a linear lower bound on the norm of a node.

    The bound is w . node, where w is the centre of the cone scaled to norm 1. By Cauchy-Schwarz it is at most
    the node's norm. `centre` is workspace.
    """
    size, square = len(dimension), 0.0
    for j in range(size):
        total = 0.0
        for i in range(size):
            total += cone[i, j]
        centre[j] = metric[j] * total
        square += centre[j] * centre[j]
    scale = 1 / np.sqrt(square) if square > 0 else 0.0
    for i in range(size):
        dot = 0.0
        for j in range(size):
            dot += centre[j] * cone[i, j]
        out[i] = dot * scale


@compiled(inner=True)
def _beyond_the_data(cone: Floats, bias_limit: float, dimension: Dimension) -> bool:
    """Return whether the whole cone consists of nodes (a, b) with |b| >= bias_limit |a|.

    Those nodes form two convex cones, one for each sign of b. So the test is whether all the vertices lie in
    the same one of the two.
    """
    last = len(dimension) - 1
    for i in range(len(dimension)):
        square = 0.0
        for j in range(last):
            square += cone[i, j] * cone[i, j]
        if cone[i, last] * cone[0, last] <= 0 or abs(cone[i, last]) < bias_limit * np.sqrt(square):
            return False
    return True
