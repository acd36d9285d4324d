"""Local ascent of |p| on the sphere of nodes. It finds good nodes, and proves nothing.

Each data point z_k defines a hyperplane of nodes, z_k . node = 0. Between those hyperplanes p is linear, so
most of its maxima are nonsmooth points on one or more of them, where a gradient method would zigzag. Each
step here therefore takes the steepest direction within the hyperplanes that the node should stay on, and does
an exact line search in that direction.
"""

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.numerics.compiling import compiled

# A node counts as lying on the hyperplane of z_k if |z_k . node| is at most this multiple of |z_k|.
_ON_HYPERPLANE_TOLERANCE = 1e-12
# One step takes account of at most this many of the hyperplanes on which the node lies.
_MAX_HYPERPLANES = 128
# These name the rows of the workspace `per_point`. The first three hold z_k . node, which is set to 0 on a
# hyperplane, its derivative along the search direction, and q_k. The others list the step lengths at which the node
# crosses a hyperplane, and the change in the slope of p at each.
_HEIGHT, _RATE, _DUAL, _CROSSING, _SLOPE_CHANGE = range(5)
# This row of the workspace `normals` holds the search direction.
_DIRECTION = _MAX_HYPERPLANES


def ascend(columns: Floats, radii: Floats, dual: Floats, metric: Floats, nodes: Floats, steps: int) -> None:
    """Increase |p| at each row of `nodes` by at most `steps` steps of local ascent, in place.

    `columns` (D, K) holds the data points z_k as columns, and `radii` holds their norms. `dual` has shape
    (m, K). The squared norm of a node is sum(metric * node^2), and it is kept at 1.
    """
    size, count = columns.shape
    per_point, normals = np.empty((5, count)), np.empty((_MAX_HYPERPLANES + 1, size))
    per_normal, p = np.empty((2, _MAX_HYPERPLANES)), np.empty((1, len(dual)))
    _ascend(
        columns,
        _ON_HYPERPLANE_TOLERANCE * radii,
        dual,
        metric,
        nodes,
        steps,
        per_point,
        normals,
        per_normal,
        p,
    )


@compiled(reorder=True)
def _ascend(
    columns: Floats,
    tolerances: Floats,
    dual: Floats,
    metric: Floats,
    nodes: Floats,
    steps: int,
    per_point: Floats,
    normals: Floats,
    per_normal: Floats,
    p: Floats,
) -> None:
    """Run the compiled loop of `ascend`. The last four arguments are workspace, since a kernel may not allocate."""
    size, count = columns.shape
    for start in range(len(nodes)):
        max_step = 0.3
        for _ in range(steps):
            _combine_rows(columns, nodes, start, per_point, _HEIGHT)
            for k in range(count):
                per_point[_HEIGHT, k] *= abs(per_point[_HEIGHT, k]) > tolerances[k]
            value = _direction_of_p(dual, per_point, p)
            if value == 0:
                break
            # With the dual vector for this one combination of the outputs, p at this node is the positive `value`.
            _combine_rows(dual, p, 0, per_point, _DUAL)
            for j in range(size):
                normals[_DIRECTION, j] = -value * metric[j] * nodes[start, j]
            _steepest_ascent(columns, per_point, normals, per_normal)
            along, square, curvature = 0.0, 0.0, 0.0
            for j in range(size):
                along += metric[j] * nodes[start, j] * normals[_DIRECTION, j]
            for j in range(size):
                normals[_DIRECTION, j] = entry = normals[_DIRECTION, j] - along * nodes[start, j]
                square, curvature = square + entry * entry, curvature + metric[j] * entry * entry
            length = np.sqrt(square)
            if length <= 1e-9 * value:
                break
            _combine_rows(columns, normals, _DIRECTION, per_point, _RATE)
            step = _line_search(per_point, value, curvature, max_step / length)
            if step == 0:
                break
            square = 0.0
            for j in range(size):
                nodes[start, j] = entry = nodes[start, j] + step * normals[_DIRECTION, j]
                square += metric[j] * entry * entry
            for j in range(size):
                nodes[start, j] /= np.sqrt(square)
            max_step = 4 * step * length if 12 * step * length > max_step else max_step / 3
            max_step = max_step if max_step < 1 else 1.0


@compiled(reorder=True, inner=True)
def _combine_rows(matrix: Floats, vectors: Floats, vector: int, results: Floats, result: int) -> None:
    """Set results[result] to the matrix product vectors[vector] @ matrix."""
    for j in range(len(matrix)):
        factor = vectors[vector, j]
        for k in range(matrix.shape[1]):
            results[result, k] = factor * matrix[j, k] + (results[result, k] if j else 0.0)


@compiled(reorder=True, inner=True)
def _direction_of_p(dual: Floats, per_point: Floats, p: Floats) -> float:
    """Return |p| at the present node, and set the one row of `p` to the unit vector along it, unless it is 0."""
    square = 0.0
    for output in range(len(dual)):
        total = 0.0
        for k in range(dual.shape[1]):
            height = per_point[_HEIGHT, k]
            total += dual[output, k] * (height if height > 0 else 0.0)
        p[0, output], square = total, square + total * total
    value: float = np.sqrt(square)
    for output in range(len(dual)):
        p[0, output] /= value
    return value


@compiled(reorder=True, inner=True)
def _steepest_ascent(columns: Floats, per_point: Floats, normals: Floats, per_normal: Floats) -> None:
    """Add to the direction the supergradient of p that makes the sum shortest, which gives the steepest ascent.

    An active point adds q_k z_k. A point with q_k < 0 whose hyperplane contains the node may add any share
    from 0 to 1 of q_k z_k, and coordinate descent chooses those shares. The two rows of `per_normal` hold the
    shares and the squared lengths of those vectors.
    """
    size, count = columns.shape
    for j in range(size):
        total = 0.0
        for k in range(count):
            total += per_point[_DUAL, k] * columns[j, k] * (per_point[_HEIGHT, k] > 0)
        normals[_DIRECTION, j] += total
    n_normals = 0
    for k in range(count):
        if per_point[_HEIGHT, k] == 0 and per_point[_DUAL, k] < 0 and n_normals < _MAX_HYPERPLANES:
            for j in range(size):
                normals[n_normals, j] = per_point[_DUAL, k] * columns[j, k]
            per_normal[0, n_normals] = 0.0
            per_normal[1, n_normals] = _row_dot(normals, n_normals, n_normals) + 1e-300
            n_normals += 1
    for _ in range(100):
        is_settled = True
        for i in range(n_normals):
            share = per_normal[0, i] - _row_dot(normals, i, _DIRECTION) / per_normal[1, i]
            share = 0.0 if share < 0 else 1.0 if share > 1 else share
            change, per_normal[0, i] = share - per_normal[0, i], share
            _add_row(normals, _DIRECTION, change, i)
            is_settled &= abs(change) < 1e-6
        if is_settled:
            break
    # A share strictly between 0 and 1 marks a hyperplane that the node should stay on. Gram-Schmidt projects
    # the direction exactly into those hyperplanes. It overwrites the first `rank` rows of `normals` with an
    # orthonormal basis of their normals.
    rank = 0
    for i in range(n_normals):
        if 0 < per_normal[0, i] < 1 and rank < size:
            for other in range(rank):
                _add_row(normals, i, -_row_dot(normals, i, other), other)
            square = _row_dot(normals, i, i)
            if square > 1e-14 * per_normal[1, i]:
                for j in range(size):
                    normals[rank, j] = normals[i, j] / np.sqrt(square)
                _add_row(normals, _DIRECTION, -_row_dot(normals, _DIRECTION, rank), rank)
                rank += 1


@compiled(inner=True)
def _row_dot(rows: Floats, first: int, second: int) -> float:
    """Return the inner product of two rows."""
    total = 0.0
    for j in range(rows.shape[1]):
        total += rows[first, j] * rows[second, j]
    return total


@compiled(inner=True)
def _add_row(rows: Floats, target: int, factor: float, source: int) -> None:
    """Add `factor` times the row `source` to the row `target`."""
    for j in range(rows.shape[1]):
        rows[target, j] += factor * rows[source, j]


@compiled(reorder=True, inner=True)
def _line_search(per_point: Floats, value: float, curvature: float, max_step: float) -> float:
    """Return the step s up to `max_step` that maximises p / sqrt(1 + curvature s^2), or 0 if none gains.

    Along the direction, p starts at `value`. It is continuous and piecewise linear, and its slope changes wherever
    the node crosses a hyperplane.
    """
    slope, count = 0.0, 0
    for k in range(per_point.shape[1]):
        height, rate = per_point[_HEIGHT, k], per_point[_RATE, k]
        slope += per_point[_DUAL, k] * rate * ((height if height else rate) > 0)
    for k in range(per_point.shape[1]):
        height, rate = per_point[_HEIGHT, k], per_point[_RATE, k]
        if height * (height + max_step * rate) < 0:
            per_point[_CROSSING, count] = -height / rate
            per_point[_SLOPE_CHANGE, count] = per_point[_DUAL, k] * abs(rate)
            count += 1
    _sort(per_point[_CROSSING], per_point[_SLOPE_CHANGE], count)
    step, best, start = 0.0, value * (1 + 1e-14), 0.0
    for index in range(count + 1):
        s = end = per_point[_CROSSING, index] if index < count else max_step
        if slope < end * value * curvature and value * curvature > 0:
            s = slope / (value * curvature) if slope > start * value * curvature else start
        reached = (value + slope * s) / np.sqrt(1 + curvature * s * s)
        if reached > best:
            step, best = s, reached
        if index < count:
            change = per_point[_SLOPE_CHANGE, index]
            value, slope, start = value - change * end, slope + change, end
    return step


@compiled(inner=True)
def _sort(keys: Floats, values: Floats, count: int) -> None:
    """Sort the first `count` keys in place by Shell sort, and reorder `values` with them.

    Numba's own sort is avoided because it takes seconds to compile.
    """
    gap = count
    while gap > 1:
        gap = gap * 3 // 10 | 1
        for i in range(gap, count):
            key, value, j = keys[i], values[i], i
            while j >= gap and keys[j - gap] > key:
                keys[j], values[j] = keys[j - gap], values[j - gap]
                j -= gap
            keys[j], values[j] = key, value
