"""Polygons of lines (u, s), which are clipped in floats without losing any line that they should keep.

A polygon is a closed chain of vertices with a `drift` in each coordinate. It *holds* a line if that is within
the drift of a point that lies on the chain or is encircled by it. Such a point is in the convex hull of the
vertices, even if rounding has made the chain slightly concave.

`clip` replaces each part of the chain that lies beyond a limit by a straight edge. It first moves the limit
out by the effect of the drift. The caller has moved it out by twice the rounding error of the function at any
vertex. So all that is removed, and each new edge, lies beyond the true limit, and the chain encircles any
point within that limit as often as before. Each new vertex is then rounded, by at most 4 u times the largest
coordinate. That changes the encircled points only within the same distance of the chain, so it is added to
the drift.
"""

from typing import Any

import numpy as np

from cvxrelu.numerics import UNIT_ROUNDOFF
from cvxrelu.numerics.compiling import compiled

Record = Any
"""This is one element of a NumPy structured array, whose fields a kernel reads and writes as attributes."""

Records = Any
"""This is a NumPy structured array."""

_MAX_VERTICES = 6
_BOX = ("u_low", "u_high", "s_low", "s_high", "u_size", "s_size")
POLYGON = np.dtype(
    [
        ("count", np.int32),
        ("is_near", np.int32),
        *((name, float) for name in ("u_drift", "s_drift", "least_cost", *_BOX)),
        ("u", float, _MAX_VERTICES),
        ("s", float, _MAX_VERTICES),
    ]
)
"""The box of the vertices serves the index. `u_size` and `s_size` bound |u| and |s| of every line held.
If the optimum's line is among them, its cost so far is at least `least_cost`. `is_near` is 0 if its
lines are all far from any that could have a kink at the present row."""


@compiled(inner=True)
def measure(polygon: Record) -> None:
    """Bring the box and the sizes up to date, and add the rounding of new vertices to the drift."""
    u_low = u_high = polygon.u[0]
    s_low = s_high = polygon.s[0]
    for k in range(1, polygon.count):
        u_low, u_high = lesser(u_low, polygon.u[k]), greater(u_high, polygon.u[k])
        s_low, s_high = lesser(s_low, polygon.s[k]), greater(s_high, polygon.s[k])
    polygon.u_low, polygon.u_high, polygon.s_low, polygon.s_high = u_low, u_high, s_low, s_high
    # The sizes are still those from before the change, and so bound the numbers that the vertices came from.
    polygon.u_drift += 8 * UNIT_ROUNDOFF * polygon.u_size
    polygon.s_drift += 8 * UNIT_ROUNDOFF * polygon.s_size
    polygon.u_size = greater(-u_low, u_high) + polygon.u_drift
    polygon.s_size = greater(-s_low, s_high) + polygon.s_drift


@compiled(inner=True)
def extent(polygon: Record, per_u: float, per_s: float) -> tuple[float, float]:
    """Return the range of per_u u + per_s s over the lines that the polygon holds, up to rounding."""
    low = high = per_u * polygon.u[0] + per_s * polygon.s[0]
    for k in range(1, polygon.count):
        value = per_u * polygon.u[k] + per_s * polygon.s[k]
        low, high = lesser(low, value), greater(high, value)
    drift = abs(per_u) * polygon.u_drift + abs(per_s) * polygon.s_drift
    return low - drift, high + drift


@compiled(inner=True)
def extent_of_box(polygon: Record, per_u: float, per_s: float) -> tuple[float, float]:
    """Return the `extent` of the polygon's box, which is wider but quicker to find."""
    u_first, u_last = per_u * polygon.u_low, per_u * polygon.u_high
    s_first, s_last = per_s * polygon.s_low, per_s * polygon.s_high
    drift = abs(per_u) * polygon.u_drift + abs(per_s) * polygon.s_drift
    return (
        lesser(u_first, u_last) + lesser(s_first, s_last) - drift,
        greater(u_first, u_last) + greater(s_first, s_last) + drift,
    )


@compiled(inner=True)
def clip(polygon: Record, scratch: Record, per_u: float, per_s: float, limit: float) -> None:
    """Keep the lines with per_u u + per_s s <= limit. If that needs too many vertices, keep all lines."""
    limit += abs(per_u) * polygon.u_drift + abs(per_s) * polygon.s_drift
    count, cut = 0, False
    if polygon.count == 0:
        return
    last_u, last_s = polygon.u[polygon.count - 1], polygon.s[polygon.count - 1]
    last = per_u * last_u + per_s * last_s - limit
    for k in range(polygon.count):
        u, s = polygon.u[k], polygon.s[k]
        excess = per_u * u + per_s * s - limit
        crosses = (excess > 0) != (last > 0)
        if count + crosses + (not excess > 0) > _MAX_VERTICES:
            return
        if crosses:
            share = last / (last - excess)
            scratch.u[count], scratch.s[count] = last_u + share * (u - last_u), last_s + share * (s - last_s)
            count += 1
        if excess > 0:
            cut = True
        else:
            scratch.u[count], scratch.s[count] = u, s
            count += 1
        last_u, last_s, last = u, s, excess
    if cut:
        polygon.count = count
        for k in range(count):
            polygon.u[k], polygon.s[k] = scratch.u[k], scratch.s[k]
        if count:
            measure(polygon)


@compiled(inner=True)
def extent_in_band(
    polygon: Record, of_u: float, of_s: float, per_u: float, per_s: float, middle: float, radius: float
) -> tuple[float, float]:
    """Return the range of of_u u + of_s s over the lines held with |per_u u + per_s s - middle| <= radius.

    The extremes lie on the chain, so each edge is cut to the band. If there is no such line, the range is
    empty.
    """
    radius += abs(per_u) * polygon.u_drift + abs(per_s) * polygon.s_drift
    low, high = np.inf, -np.inf
    u, s = polygon.u[polygon.count - 1], polygon.s[polygon.count - 1]
    last, last_value = per_u * u + per_s * s - middle, of_u * u + of_s * s
    for k in range(polygon.count):
        u, s = polygon.u[k], polygon.s[k]
        offset, value = per_u * u + per_s * s - middle, of_u * u + of_s * s
        if lesser(last, offset) <= radius and greater(last, offset) >= -radius:
            enter, leave = last_value, value
            if offset != last:
                rate = (value - last_value) / (offset - last)
                enter += rate * (clamp(last, -radius, radius) - last)
                leave += rate * (clamp(offset, -radius, radius) - offset)
            low, high = lesser(low, lesser(enter, leave)), greater(high, greater(enter, leave))
        last, last_value = offset, value
    margin = abs(of_u) * (polygon.u_drift + 32 * UNIT_ROUNDOFF * polygon.u_size)
    margin += abs(of_s) * (polygon.s_drift + 32 * UNIT_ROUNDOFF * polygon.s_size)
    return low - margin, high + margin


# Numba's own min and max take longer to compile and to run, because they look for NaN.


@compiled(inner=True)
def lesser(first: float, second: float) -> float:
    return first if first < second else second


@compiled(inner=True)
def greater(first: float, second: float) -> float:
    return first if first > second else second


@compiled(inner=True)
def clamp(value: float, low: float, high: float) -> float:
    return lesser(greater(value, low), high)
