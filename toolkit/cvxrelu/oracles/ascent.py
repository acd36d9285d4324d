"""Local ascent of |p| on the sphere of nodes. It finds good nodes, and proves nothing.

Each data point z_k defines a hyperplane of nodes, z_k . node = 0. Between those hyperplanes p is linear, so
most of its maxima are nonsmooth points on one or more of them, where a gradient method would zigzag. Each
step here therefore takes the steepest direction within the hyperplanes that the node should stay on, and does
an exact line search in that direction.
"""

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.numerics.compiling import compiled, dot, subtract

# A node counts as lying on the hyperplane of z_k if |z_k . node| is at most this multiple of |z_k|.
_ON_HYPERPLANE_TOLERANCE = 1e-12
# One step takes account of at most this many of the hyperplanes on which the node lies.
_MAX_HYPERPLANES = 128


def ascend(columns: Floats, radii: Floats, dual: Floats, metric: Floats, nodes: Floats, steps: int) -> None:
    """Increase |p| at each row of `nodes` by at most `steps` steps of local ascent, in place.

    `columns` (D, K) holds the data points z_k as columns, and `radii` holds their norms. `dual` has shape
    (m, K). The squared norm of a node is sum(metric * node^2), and it is kept at 1.
    """
    size, count = columns.shape
    per_point, normals = np.empty((5, count)), np.empty((_MAX_HYPERPLANES + 1, size))
    _ascend(
        columns,
        radii,
        dual,
        metric,
        nodes,
        steps,
        per_point,
        normals,
        np.empty((2, _MAX_HYPERPLANES)),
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
    per_point: Floats,
    normals: Floats,
    per_normal: Floats,
    p: Floats,
) -> None:
    """Run the compiled loop of `ascend`.

    The last four arguments are workspace, since a kernel may not allocate. In the loop, t_k is z_k . node,
    and `rates` holds the derivative of t along the search direction.
    """
    size, count = columns.shape
    direction, t, rates, q, crossings, slope_changes = (
        normals[-1],
        per_point[0],
        per_point[1],
        per_point[2],
        per_point[3],
        per_point[4],
    )
    for start in range(len(nodes)):
        node, max_step = nodes[start], 0.3
        for _ in range(steps):
            _combine_rows(columns, node, t)
            value = _reduce_to_one_output(dual, t, q, p)
            if value == 0:
                break
            for j in range(size):
                direction[j] = -value * metric[j] * node[j]
            _steepest_ascent(columns, radii, t, q, direction, normals, per_normal)
            subtract(direction, _metric_dot(metric, node, direction), node)
            length = np.sqrt(dot(direction, direction))
            if length <= 1e-9 * value:
                break
            _divide(direction, length)
            _combine_rows(columns, direction, rates)
            # The next loop finds the slope of p along the direction. It also lists the step lengths at which
            # the node crosses a hyperplane, and the change in slope at each.
            slope, n_crossings = 0.0, 0
            for k in range(count):
                t_k = t[k] if abs(t[k]) > _ON_HYPERPLANE_TOLERANCE * radii[k] else 0.0
                if t_k > 0 or (t_k == 0 and rates[k] > 0):
                    slope += q[k] * rates[k]
                if t_k * rates[k] < 0 and abs(t_k) < max_step * abs(rates[k]):
                    crossings[n_crossings], slope_changes[n_crossings] = -t_k / rates[k], q[k] * abs(rates[k])
                    n_crossings += 1
            step, best = _line_search(
                crossings,
                slope_changes,
                n_crossings,
                value,
                slope,
                _metric_dot(metric, direction, direction),
                max_step,
            )
            if best <= value * (1 + 1e-14):
                break
            subtract(node, -step, direction)
            _divide(node, np.sqrt(_metric_dot(metric, node, node)))
            max_step = min(max(4 * step, max_step / 3), 1.0)


@compiled(reorder=True, inner=True)
def _combine_rows(columns: Floats, vector: Floats, out: Floats) -> None:
    """Set `out` to the matrix product vector @ columns."""
    for k in range(len(out)):
        out[k] = 0.0
    for j in range(len(vector)):
        subtract(out, -vector[j], columns[j])


@compiled(inner=True)
def _metric_dot(metric: Floats, first: Floats, second: Floats) -> float:
    """Return the inner product of two vectors, with each coordinate weighted by `metric`."""
    total = 0.0
    for j in range(len(metric)):
        total += metric[j] * first[j] * second[j]
    return total


@compiled(inner=True)
def _divide(vector: Floats, divisor: float) -> None:
    for j in range(len(vector)):
        vector[j] /= divisor


@compiled(reorder=True, inner=True)
def _reduce_to_one_output(dual: Floats, t: Floats, q: Floats, p: Floats) -> float:
    """Return |p| at the node for which t_k = z_k . node, and set `q` to a dual vector for one output.

    The argument `p` is set to the unit vector along the dual variable, and `q` to the component of `dual` in
    that direction. The dual variable of `q` at this node is then the positive number |p|. If |p| is 0, `q` is
    left as it was.
    """
    for output in range(len(dual)):
        total = 0.0
        for k in range(len(t)):
            total += dual[output, k] * max(t[k], 0.0)
        p[output] = total
    value = np.sqrt(dot(p, p))
    if value > 0:
        _divide(p, value)
        _combine_rows(dual, p, q)
    return float(value)


@compiled(reorder=True, inner=True)
def _steepest_ascent(
    columns: Floats,
    radii: Floats,
    t: Floats,
    q: Floats,
    gradient: Floats,
    normals: Floats,
    per_normal: Floats,
) -> None:
    """Add to `gradient` the supergradient of p that makes the sum shortest, which gives the steepest ascent.

    An active point adds q_k z_k. A point with q_k < 0 whose hyperplane contains the node may add any share
    from 0 to 1 of q_k z_k, and coordinate descent chooses those shares. `normals` and `per_normal` are
    workspace.
    """
    size, count = columns.shape
    for j in range(size):
        total = 0.0
        for k in range(count):
            total += q[k] * columns[j, k] if t[k] > _ON_HYPERPLANE_TOLERANCE * radii[k] else 0.0
        gradient[j] += total
    shares, squares, n_normals = per_normal[0], per_normal[1], 0
    for k in range(count):
        if abs(t[k]) <= _ON_HYPERPLANE_TOLERANCE * radii[k] and q[k] < 0 and n_normals < _MAX_HYPERPLANES:
            for j in range(size):
                normals[n_normals, j] = q[k] * columns[j, k]
            shares[n_normals], squares[n_normals] = 0.0, dot(normals[n_normals], normals[n_normals]) + 1e-300
            n_normals += 1
    for _ in range(100):
        largest_change = 0.0
        for i in range(n_normals):
            overlap = dot(normals[i], gradient)
            change = min(max(shares[i] - overlap / squares[i], 0.0), 1.0) - shares[i]
            subtract(gradient, -change, normals[i])
            shares[i], largest_change = shares[i] + change, max(largest_change, abs(change))
        if largest_change < 1e-6:
            break
    # A share strictly between 0 and 1 marks a hyperplane that the node should stay on. Gram-Schmidt projects
    # the gradient exactly into those hyperplanes. It overwrites the first `rank` rows of `normals` with an
    # orthonormal basis of their normals.
    rank = 0
    for i in range(n_normals):
        if 0 < shares[i] < 1 and rank < size:
            normal = normals[i]
            for b in range(rank):
                subtract(normal, dot(normal, normals[b]), normals[b])
            length = np.sqrt(dot(normal, normal))
            if length > 1e-7 * np.sqrt(squares[i]):
                for j in range(size):
                    normals[rank, j] = normal[j] / length
                subtract(gradient, dot(gradient, normals[rank]), normals[rank])
                rank += 1


@compiled(inner=True)
def _line_search(
    crossings: Floats,
    slope_changes: Floats,
    count: int,
    value: float,
    slope: float,
    curvature: float,
    max_step: float,
) -> tuple[float, float]:
    """Maximise (value + slope s) / sqrt(1 + curvature s^2) over the step length s, from 0 to `max_step`.

    The numerator is continuous and piecewise linear: at each of the first `count` entries of `crossings`, its
    slope changes by the matching entry of `slope_changes`. Return the best step length and the maximum.
    """
    _sort(crossings, slope_changes, count)
    step, best, start = 0.0, value, 0.0
    for index in range(count + 1):
        end = crossings[index] if index < count else max_step
        s = (
            max(slope / (value * curvature), start)
            if slope < end * value * curvature and value * curvature > 0
            else end
        )
        height = (value + slope * s) / np.sqrt(1 + curvature * s * s)
        if height > best:
            step, best = s, height
        if index < count:
            value, slope, start = value - slope_changes[index] * end, slope + slope_changes[index], end
    return step, best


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
