"""The compiled core of the branch and bound: show that |p| <= level on a simplicial cone.

With relu(t) = (t + |t|) / 2, p(+-node) = +-g.node + sum_k h_k |z_k.node|, where h = q / 2 and
g = sum_k h_k z_k. So half of the sphere settles both a node and its opposite.

A cone is the span of D vertices whose entries sum to 1 in size. A data point whose hyperplane misses
it adds a linear term, which is folded into a running gradient for the cone and all its parts. The
other terms are bounded by convex functions. The norm is bounded below by a linear one, its tangent at
the centre. The inequality then holds on the whole cone if it holds at the vertices.
"""

import numpy as np

from cvxrelu.arrays import Floats, Ints, Mask
from cvxrelu.compiling import compiled

MAX_DEPTH = 400
_MOST_FOUND = 4
_OVERHEAD = 30  # the work of a cone itself, counted in data points


@compiled(reorder=True)
def explore(
    points: Floats,
    half: Floats,
    whole: Floats,
    metric: Floats,
    root: Floats,
    root_depth: int,
    level: float,
    margin: float,
    bias_limit: float,
    allowance: int,
    shape: tuple[int, ...],
) -> tuple[Floats, Ints, Floats, int]:
    """Search a cone depth first, for about `allowance` tests of a data point.

    Returns the cones left open with their depths, nodes at which the claim is false or cannot be
    settled, and the work done. `half` is h, of shape (K, m), and `whole` is g.
    The length of `shape` is D, which makes it a constant of the code.
    Nodes with |b| >= bias_limit |a| are left out.
    """
    size, (count, outputs) = len(shape), half.shape
    slots = MAX_DEPTH + 2
    cones, gradients = np.empty((slots, size, size)), np.zeros((slots, outputs, size))
    depths, lengths = np.zeros(slots, np.intp), np.zeros(slots, np.intp)
    signs_open = np.ones((slots, 2), np.bool_)
    # A cone's crossing points are moved to the front of its parent's, so one array serves the stack.
    order, values = np.arange(count), np.empty((count, size))
    found, hits = np.empty((_MOST_FOUND, size)), 0
    linear, odd, allowed = np.empty((outputs, size)), np.empty((outputs, size)), np.empty(size)
    scratch, slopes = np.empty((6, size)), np.empty((2, count))
    t = np.empty(size)
    depths[0], lengths[0] = root_depth, count
    for i in range(size):
        for j in range(size):
            cones[0, i, j] = root[i, j]

    top, work = 0, 0
    while top >= 0 and work < allowance and hits < _MOST_FOUND:
        cone, gradient = cones[top], gradients[top]
        work += lengths[top] + _OVERHEAD
        if bias_limit < np.inf and _beyond_the_data(cone, bias_limit):
            top -= 1
            continue
        crossing = 0
        for position in range(lengths[top]):
            k, low, high = order[position], np.inf, -np.inf
            for i in range(size):
                dot = 0.0
                for j in range(size):
                    dot += cone[i, j] * points[k, j]
                t[i], low, high = dot, min(low, dot), max(high, dot)
            if low < 0 < high:
                order[position], order[crossing] = order[crossing], k
                for i in range(size):
                    values[crossing, i] = t[i]
                crossing += 1
            else:
                for output in range(outputs):
                    weight = half[k, output] if low >= 0 else -half[k, output]
                    for j in range(size):
                        gradient[output, j] += weight * points[k, j]

        _at_vertices(gradient, cone, linear, shape)
        _at_vertices(whole, cone, odd, shape)
        _tangent_to_the_norm(cone, metric, t, allowed, shape)
        for i in range(size):
            allowed[i] = level * allowed[i] - margin
        if outputs == 1:
            work += _settle_scalar(
                values, order, crossing, half, linear, odd, allowed, signs_open[top], scratch, slopes, shape
            )
        else:
            signs_open[top, 0] = signs_open[top, 1] = not _settle_vector(
                values, order, crossing, half, linear, odd, allowed, scratch[0], shape
            )
        if not (signs_open[top, 0] or signs_open[top, 1]):
            top -= 1
            continue

        worst, excess, longest, first, second = 0, -np.inf, -1.0, 0, 0
        for i in range(size):
            square, bias = 0.0, abs(cone[i, size - 1])
            for j in range(size):
                square += metric[j] * cone[i, j] ** 2
            over = scratch[0, i] - level * np.sqrt(square) + 2 * margin
            if over > excess and (bias_limit == np.inf or bias < bias_limit * np.sqrt(square)):
                worst, excess = i, over
            for other in range(i):
                square = 0.0
                for j in range(size):
                    square += (cone[i, j] - cone[other, j]) ** 2
                if square > longest:
                    longest, first, second = square, i, other
        if excess > 0 or depths[top] >= MAX_DEPTH or longest < 1e-26:
            for j in range(size):
                found[hits, j] = cone[worst, j]
            hits, top = hits + 1, top - 1
            continue
        depths[top], lengths[top] = depths[top] + 1, crossing
        depths[top + 1], lengths[top + 1] = depths[top], crossing
        signs_open[top + 1, 0], signs_open[top + 1, 1] = signs_open[top, 0], signs_open[top, 1]
        for j in range(size):
            for i in range(size):
                cones[top + 1, i, j] = cone[i, j]
            for output in range(outputs):
                gradients[top + 1, output, j] = gradient[output, j]
            cone[first, j] = cones[top + 1, second, j] = (cone[first, j] + cone[second, j]) / 2
        top += 1
    return cones[: top + 1], depths[: top + 1], found[:hits], work


@compiled(reorder=True)
def _at_vertices(gradient: Floats, cone: Floats, out: Floats, shape: tuple[int, ...]) -> None:
    for output in range(len(gradient)):
        for i in range(len(shape)):
            dot = 0.0
            for j in range(len(shape)):
                dot += gradient[output, j] * cone[i, j]
            out[output, i] = dot


@compiled(reorder=True)
def _tangent_to_the_norm(
    cone: Floats, metric: Floats, centre: Floats, out: Floats, shape: tuple[int, ...]
) -> None:
    """Set `out` to w.vertex for a w of norm 1. By Cauchy-Schwarz, w.node is at most the node's norm."""
    size, square = len(shape), 0.0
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


@compiled()
def _beyond_the_data(cone: Floats, bias_limit: float) -> bool:
    """Whether all vertices lie in one of the two convex cones +-b >= bias_limit |a|."""
    for vertex in cone:
        square = 0.0
        for entry in vertex[:-1]:
            square += entry**2
        if vertex[-1] * cone[0, -1] <= 0 or abs(vertex[-1]) < bias_limit * np.sqrt(square):
            return False
    return True


@compiled(reorder=True)
def _settle_scalar(
    values: Floats,
    order: Ints,
    crossing: int,
    half: Floats,
    linear: Floats,
    odd: Floats,
    allowed: Floats,
    signs_open: Mask,
    scratch: Floats,
    slopes: Floats,
    shape: tuple[int, ...],
) -> int:
    """Close p <= level and -p <= level where possible; put |p| at the vertices in scratch[0].

    A term h |t| is convex if h > 0. If h < 0 it is below h mu t for every mu in [-1, 1], and a few
    subgradient steps look for such slopes as pull all the vertices under the level together.
    """
    size, work = len(shape), 0
    exact, room, excess, sums = scratch[0], scratch[1], scratch[2], scratch[3:5]
    mu, pull = slopes[0], slopes[1]
    sums[:] = 0
    central_up, central_down = 0.0, 0.0
    for c in range(crossing):
        h, total, low, high = half[order[c], 0], 0.0, 0.0, 0.0
        side = int(h < 0)
        for i in range(size):
            t = values[c, i]
            sums[side, i] += abs(h * t)
            total, low, high = total + t, min(low, t), max(high, t)
        mu[c] = (high + low) / (high - low)
        central_up += max(-h, 0.0) * abs(total)
        central_down += max(h, 0.0) * abs(total)
    for i in range(size):
        exact[i] = abs(linear[0, i] + sums[0, i] - sums[1, i]) + abs(odd[0, i])

    for side in range(2):
        if not signs_open[side]:
            continue
        sign, hope = 1.0 - 2 * side, central_down if side else central_up
        for i in range(size):
            room[i] = allowed[i] - sign * linear[0, i] - abs(odd[0, i]) - sums[side, i]
            hope += room[i]
        for _ in range(2 * size if hope >= 0 else 0):  # no slopes do better than |t| at the centre
            work += crossing // 2
            for i in range(size):
                excess[i] = -room[i]
            for c in range(crossing):
                weight = min(sign * half[order[c], 0], 0.0) * mu[c]
                for i in range(size):
                    excess[i] += weight * values[c, i]
            total, settled = 0.0, True
            for i in range(size):
                settled = settled and excess[i] <= 0
                excess[i] = max(excess[i], 0.0)
                total += excess[i] ** 2
            if settled:
                signs_open[side] = False
                break
            norm = 0.0
            for c in range(crossing):
                dot = 0.0
                for i in range(size):
                    dot += excess[i] * values[c, i]
                weight = max(-sign * half[order[c], 0], 0.0)
                pull[c] = dot if weight > 0 and dot * mu[c] < abs(dot) else 0.0
                norm += weight * pull[c] ** 2
            if not norm > 0:
                break
            for c in range(crossing):
                mu[c] = min(max(mu[c] + 1.5 * total / norm * pull[c], -1.0), 1.0)
    return work


@compiled(reorder=True)
def _settle_vector(
    values: Floats,
    order: Ints,
    crossing: int,
    half: Floats,
    linear: Floats,
    odd: Floats,
    allowed: Floats,
    exact: Floats,
    shape: tuple[int, ...],
) -> bool:
    """Return whether |p| <= level for several outputs, and put |p| at the vertices in `exact`.

    |t| lies between a line mu t and its chord through the vertices. Take the mean of those two, and
    charge half their difference, which is linear too, to the norm.
    """
    size, outputs = len(shape), half.shape[1]
    true, mean = linear.copy(), linear.copy()
    for c in range(crossing):
        low, high, square = 0.0, 0.0, 0.0
        for i in range(size):
            low, high = min(low, values[c, i]), max(high, values[c, i])
        for output in range(outputs):
            square += half[order[c], output] ** 2
        mu, weight = min(max((high + low) / (high - low), -1.0), 1.0), np.sqrt(square)
        for i in range(size):
            chord, line = abs(values[c, i]), mu * values[c, i]
            allowed[i] -= weight * (chord - line) / 2
            for output in range(outputs):
                true[output, i] += half[order[c], output] * chord
                mean[output, i] += half[order[c], output] * (chord + line) / 2
    settled = True
    for i in range(size):
        exact[i] = _larger_norm(true[:, i], odd[:, i])
        settled = settled and _larger_norm(mean[:, i], odd[:, i]) <= allowed[i]
    return settled


@compiled()
def _larger_norm(even: Floats, odd: Floats) -> float:
    plus, minus = 0.0, 0.0
    for output in range(len(even)):
        plus, minus = plus + (even[output] + odd[output]) ** 2, minus + (even[output] - odd[output]) ** 2
    return float(np.sqrt(max(plus, minus)))
