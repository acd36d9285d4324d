"""A piece of the sweep: the partial fits whose last kink is on the point x_i or in the gap after it.

A last line is given by its value u at x_i and its slope s. At row j, let D = x_j - x_i, t_k = x_k - x_i, l_k
= x_j - x_k and z = u - `centre`. Sums run over the rows i < k <= j. The piece defines these functions
*exactly*:

    F = `cost` + `gradient` z + `curvature` z^2 / 2 + `price` s + sum w_k (u + s t_k - y_k)^2 / 2,
    G = dF/du,        P = dF/ds - D G.

`price` stands for the real number beta rho_i, and in a gap `gradient` stands for -beta rho'_i. Their rounding
counts as an error of evaluation. The sweep maintains two claims.

**The lower claim.** After each row, some piece follows the optimum. Its polygon holds the optimum's last
line. At that line the optimum's cost so far is at least F - `cost_error`, and for some |e| <=
`gradient_error`, the optimum has G_j = G + e and P_j = P - D e. Adding a row adds the same terms to both
sides, so it keeps this claim.

**The upper claim.** Every piece is *attainable* on the lines with z from `inner_low` to `inner_high` and
`sign` (s - `slope` - `turn` z) >= `slope_error`: some network has that last line and costs at most F +
`cost_error`. Only this region is used to discard other pieces.

**Errors of evaluation.** Each sum in `MOMENTS` comes from a recurrence that only adds products. After N rows,
each term has passed through at most 4 N + 8 roundings, and in a quotient of two sums at most 7 N + 16. The
formulas that use the sums add fewer than 40. So a formula has an error of at most (7 N + 56) u times its
*size*, which is its value with all terms made positive. `roundoff` is 16 (N + 8) u, which is more than twice
that. The spare half pays for terms of second order, for the rounding of the margins themselves, and for the
second error that `polygons.clip` asks for.
"""

import numpy as np

from cvxrelu.bounds.concave_program.polygons import Record, greater, lesser
from cvxrelu.numerics import UNIT_ROUNDOFF
from cvxrelu.numerics.compiling import compiled

PARABOLA_FIELDS = [
    (name, float)
    for name in (
        *("centre", "cost", "gradient", "curvature", "price", "sign", "slope", "turn"),
        *("cost_error", "gradient_error", "slope_error", "inner_low", "inner_high"),
    )
]
PIECE = np.dtype([("origin", np.int64), ("serial", np.int64), *PARABOLA_FIELDS])
"""`origin` is the row i, and `serial` numbers the pieces in order of creation. In a gap, `curvature` is 0."""

_SUMS = ("w", "t", "tt", "y", "ty", "yy", "l", "ll", "tl", "yl", "abs_y", "abs_yl", "determinant")
MOMENTS = np.dtype([(name, float) for name in (*_SUMS, "distance", "roundoff")])
"""These are the weighted sums that all pieces of one origin share. For example, `tl` is sum w t l.

`determinant` is w tt - t^2, found without cancellation. `distance` is D.
"""

# Every |y| counts as at least this in a size, so that no size is small enough for underflow to matter.
_MIN_TARGET_SIZE = 1e-20


@compiled(inner=True)
def add_row(sums: Record, step: float, distance: float, y: float, weight: float, age: int) -> None:
    """Add the row that lies `step` beyond the last one, and `distance` or `age` rows beyond the origin."""
    sums.ll += step * (2 * sums.l + step * sums.w)
    sums.l += step * sums.w
    sums.tl += step * sums.t
    sums.yl += step * sums.y
    sums.abs_yl += step * sums.abs_y
    sums.determinant += weight * sums.ll
    sums.w += weight
    sums.t += weight * distance
    sums.tt += weight * distance * distance
    sums.y += weight * y
    sums.ty += weight * distance * y
    sums.yy += weight * (y * y + _MIN_TARGET_SIZE**2)
    sums.abs_y += weight * (abs(y) + _MIN_TARGET_SIZE)
    sums.distance, sums.roundoff = distance, 16 * UNIT_ROUNDOFF * (age + 8)


@compiled(inner=True)
def cost_at(piece: Record, sums: Record, u: float, s: float) -> float:
    """Return F."""
    z = u - piece.centre
    loss = u * (sums.w * u / 2 + sums.t * s - sums.y) + s * (sums.tt * s / 2 - sums.ty) + sums.yy / 2
    return float(piece.cost + z * (piece.gradient + piece.curvature * z / 2) + piece.price * s + loss)


@compiled(inner=True)
def duals_at(piece: Record, sums: Record, u: float, s: float) -> tuple[float, float]:
    """Return G and P."""
    inherited = piece.gradient + piece.curvature * (u - piece.centre)
    return (
        inherited + sums.w * u + sums.t * s - sums.y,
        piece.price - sums.distance * inherited - sums.l * u - sums.tl * s + sums.yl,
    )


@compiled(inner=True)
def cost_size(piece: Record, sums: Record, u_size: float, s_size: float) -> float:
    """Bound the size of F for |u| <= u_size and |s| <= s_size."""
    z = u_size + abs(piece.centre)
    # The square of a sum of three terms is at most three times the sum of their squares.
    loss = 1.5 * (sums.w * u_size * u_size + sums.tt * s_size * s_size + sums.yy)
    inherited = abs(piece.cost) + z * (abs(piece.gradient) + piece.curvature * z / 2)
    return float(inherited + abs(piece.price) * s_size + loss)


@compiled(inner=True)
def dual_sizes(piece: Record, sums: Record, u_size: float, s_size: float) -> tuple[float, float]:
    """Bound the sizes of G and P for |u| <= u_size and |s| <= s_size."""
    inherited = abs(piece.gradient) + piece.curvature * (u_size + abs(piece.centre))
    return (
        inherited + sums.w * u_size + sums.t * s_size + sums.abs_y,
        abs(piece.price) + sums.distance * inherited + sums.l * u_size + sums.tl * s_size + sums.abs_yl,
    )


@compiled(inner=True)
def attainable_range(
    piece: Record, sums: Record, segment: Record, low: float, high: float
) -> tuple[float, float]:
    """Narrow a range of z to where the piece is certainly attainable on the lines of a proposal's `segment`.

    Such a line has the value `centre` + z at the present row, and a slope within `slope_error` of `slope` +
    `turn` z.
    """
    distance, radius = sums.distance, greater(-low, high)
    s_size = abs(segment.slope) + segment.turn * radius + segment.slope_error
    u_size = abs(segment.centre) + radius + distance * s_size + abs(piece.centre)
    offset, rate = segment.centre - distance * segment.slope - piece.centre, 1 - distance * segment.turn
    u_error = distance * segment.slope_error + sums.roundoff * u_size
    low, high = where_positive(low, high, offset - piece.inner_low - u_error, rate)
    low, high = where_positive(low, high, piece.inner_high - offset - u_error, -rate)
    margin = piece.slope_error + abs(piece.sign) * (
        segment.slope_error + abs(piece.turn) * u_error + sums.roundoff * (s_size + abs(piece.slope))
    )
    change = piece.sign * (segment.slope - piece.slope - piece.turn * offset)
    return where_positive(low, high, change - margin, piece.sign * (segment.turn - piece.turn * rate))


@compiled(inner=True)
def where_positive(low: float, high: float, constant: float, rate: float) -> tuple[float, float]:
    """Narrow a range of z to where constant + rate z >= 0."""
    if rate > 0:
        return greater(low, -constant / rate), high
    if rate < 0:
        return low, lesser(high, -constant / rate)
    return (low, high) if constant >= 0 else (np.inf, -np.inf)
