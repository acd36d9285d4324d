"""Local ascent of |p| on the sphere. It finds nodes, and proves nothing.

p is linear between the data points' hyperplanes, so most of its maxima lie in creases, where a
gradient method would zigzag. Each step here follows the steepest direction along the creases that
hold the node, and searches that line exactly.
"""

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.numerics.compiling import compiled, dot, subtract

_TIGHT = 1e-12
_MOST_CREASES = 128


def ascend(columns: Floats, radii: Floats, dual: Floats, metric: Floats, nodes: Floats, steps: int) -> None:
    """Move each row of `nodes` uphill, in place. `columns` is Z transposed, `radii` its norms, `dual` (m, K)."""
    size, count = columns.shape
    rows, creases = np.empty((5, count)), np.empty((_MOST_CREASES + 1, size))
    _ascend(
        columns,
        radii,
        dual,
        metric,
        nodes,
        steps,
        rows,
        creases,
        np.empty((2, _MOST_CREASES)),
        np.empty(len(dual)),
    )


@compiled(reorder=True)
def _ascend(
    columns: Floats,
    radii: Floats,
    dual: Floats,
    metric: Floats,
    nodes: Floats,
    steps: int,
    rows: Floats,
    creases: Floats,
    figures: Floats,
    p: Floats,
) -> None:
    """The last four arguments are room to work in."""
    size, count = columns.shape
    direction, t, rates, q, breaks, jumps = creases[-1], rows[0], rows[1], rows[2], rows[3], rows[4]
    for start in range(len(nodes)):
        node, reach = nodes[start], 0.3
        for _ in range(steps):
            _apply(columns, node, t)
            value = _signed(dual, t, q, p)
            if value == 0:
                break
            for j in range(size):
                direction[j] = -value * metric[j] * node[j]
            _steepest(columns, radii, t, q, direction, creases, figures)
            subtract(direction, _product(metric, node, direction), node)
            length = np.sqrt(dot(direction, direction))
            if length <= 1e-9 * value:
                break
            _divide(direction, length)
            _apply(columns, direction, rates)
            slope, crossed = 0.0, 0
            for k in range(count):
                level = t[k] if abs(t[k]) > _TIGHT * radii[k] else 0.0
                if level > 0 or (level == 0 and rates[k] > 0):
                    slope += q[k] * rates[k]
                if level * rates[k] < 0 and abs(level) < reach * abs(rates[k]):
                    breaks[crossed], jumps[crossed] = -level / rates[k], q[k] * abs(rates[k])
                    crossed += 1
            step, best = _search(
                breaks, jumps, crossed, value, slope, _product(metric, direction, direction), reach
            )
            if best <= value * (1 + 1e-14):
                break
            subtract(node, -step, direction)
            _divide(node, np.sqrt(_product(metric, node, node)))
            reach = min(max(4 * step, reach / 3), 1.0)


@compiled(reorder=True, inner=True)
def _apply(columns: Floats, vector: Floats, out: Floats) -> None:
    for k in range(len(out)):
        out[k] = 0.0
    for j in range(len(vector)):
        subtract(out, -vector[j], columns[j])


@compiled(inner=True)
def _product(metric: Floats, first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(metric)):
        total += metric[j] * first[j] * second[j]
    return total


@compiled(inner=True)
def _divide(vector: Floats, divisor: float) -> None:
    for j in range(len(vector)):
        vector[j] /= divisor


@compiled(reorder=True, inner=True)
def _signed(dual: Floats, t: Floats, q: Floats, p: Floats) -> float:
    """Return |p|, and set q to the dual's component along p, for which p is that positive number."""
    for output in range(len(dual)):
        total = 0.0
        for k in range(len(t)):
            total += dual[output, k] * max(t[k], 0.0)
        p[output] = total
    value = np.sqrt(dot(p, p))
    if value > 0:
        _divide(p, value)
        _apply(dual, p, q)
    return float(value)


@compiled(reorder=True, inner=True)
def _steepest(
    columns: Floats, radii: Floats, t: Floats, q: Floats, gradient: Floats, creases: Floats, figures: Floats
) -> None:
    """Add to `gradient` the supergradient of p that makes it shortest: the steepest way up."""
    size, count = columns.shape
    for j in range(size):
        total = 0.0
        for k in range(count):
            total += q[k] * columns[j, k] if t[k] > _TIGHT * radii[k] else 0.0
        gradient[j] += total
    shares, squares, held = figures[0], figures[1], 0
    for k in range(count):
        if abs(t[k]) <= _TIGHT * radii[k] and q[k] < 0 and held < _MOST_CREASES:
            for j in range(size):
                creases[held, j] = q[k] * columns[j, k]
            shares[held], squares[held] = 0.0, dot(creases[held], creases[held]) + 1e-300
            held += 1
    for _ in range(100):
        moved = 0.0
        for i in range(held):
            overlap = dot(creases[i], gradient)
            change = min(max(shares[i] - overlap / squares[i], 0.0), 1.0) - shares[i]
            subtract(gradient, -change, creases[i])
            shares[i], moved = shares[i] + change, max(moved, abs(change))
        if moved < 1e-6:
            break
    # The sweeps tell which creases hold the node. Gram-Schmidt then keeps it exactly in them.
    rank = 0  # the first rows of `creases` become the basis
    for i in range(held):
        if 0 < shares[i] < 1 and rank < size:
            normal = creases[i]
            for b in range(rank):
                subtract(normal, dot(normal, creases[b]), creases[b])
            length = np.sqrt(dot(normal, normal))
            if length > 1e-7 * np.sqrt(squares[i]):
                for j in range(size):
                    creases[rank, j] = normal[j] / length
                subtract(gradient, dot(gradient, creases[rank]), creases[rank])
                rank += 1


@compiled(inner=True)
def _search(
    breaks: Floats, jumps: Floats, count: int, value: float, slope: float, curvature: float, reach: float
) -> tuple[float, float]:
    """Maximise (value + slope s) / sqrt(1 + curvature s^2) up to `reach`, the slope jumping at `count` breaks."""
    _sort(breaks, jumps, count)
    step, best, start = 0.0, value, 0.0
    for index in range(count + 1):
        end = breaks[index] if index < count else reach
        s = (
            max(slope / (value * curvature), start)
            if slope < end * value * curvature and value * curvature > 0
            else end
        )
        height = (value + slope * s) / np.sqrt(1 + curvature * s * s)
        if height > best:
            step, best = s, height
        if index < count:
            value, slope, start = value - jumps[index] * end, slope + jumps[index], end
    return step, best


@compiled(inner=True)
def _sort(keys: Floats, values: Floats, count: int) -> None:
    """Shell's sort of the first entries. Numba's own sort takes seconds to compile."""
    gap = count
    while gap > 1:
        gap = gap * 3 // 10 | 1
        for i in range(gap, count):
            key, value, j = keys[i], values[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j], values[j] = keys[j - gap], values[j - gap]
                j -= gap
            keys[j], values[j] = key, value
