"""The first step at each row: add its loss, clip the polygons, and propose the optimum's possible kinks.

Let rho' be the slope of rho, and Q = G + P rho'_j / rho_j. Since P_{j+1} = P_j - (x_{j+1} - x_j) G_j,
conditions (b) and (c) ask the following of a kink of sign sigma. Both kinds need P = beta rho_j, and also

    on x_j:                sigma Q >= 0   and   sigma (G - w_j e_j + P rho'_{j-1} / rho_j) <= 0,
    in the gap after it:   Q = 0.

All are linear in the last line, so they cut a segment out of a polygon, which for a gap is tiny. Each is
relaxed by the error that the lower claim allows and by the error of evaluation (see `pieces`). Both cases
confine Q to a narrow band around 0. Most polygons miss that band, and for the others the range of P in it
leaves few types.

**The ceiling.** F is convex, so it lies above its tangent plane at the middle of a polygon's box. The lines at
which that plane exceeds the row's ceiling fail (f). What the plane leaves of the ceiling limits the next kink.

**A proposal** describes that segment by the line's value v = `centre` + z at x_j, for z from `low` to `high`.
For fixed v, let T(v) be the least of F - beta rho_j s, and S(v) the slope that attains it. With the parabola
of the piece counted as one more row at x_i, and L1 and L2 the sums of w l and w l^2,

    S' = L1 / L2,      T' = G,      T'' = determinant / L2.

None of these quotients involves a cancellation. If the optimum has this kink, then P - D e = beta rho_j at
its line. So its slope is S(v) + D e / L2, and its G_j is T'(v) - e sum(w t l) / L2. Its cost so far, less
beta rho_j s, is at least T(v) - `cost_error`, because T is a minimum. The fields `cost`, `gradient`,
`curvature`, `slope` and `turn` are T, S and their derivatives at the centre. The computed slope misses S by
at most some d, the rounding in P over L2. That adds L1 d to the error of T', and L2 d^2 / 2 to that of T. The
three errors of a proposal add up these terms over its range.

The piece is attainable at the line (v, S(v)) for z from `inner_low` to `inner_high`. That range is allowed to
reach beyond the segment, so that the attainable regions of neighbouring pieces overlap and leave no slivers
between them.
"""

import numpy as np

from cvxrelu.bounds.concave_program.pieces import (
    PARABOLA_FIELDS,
    add_row,
    cost_at,
    cost_size,
    dual_sizes,
    duals_at,
    where_positive,
)
from cvxrelu.bounds.concave_program.polygons import (
    Record,
    Records,
    clip,
    extent,
    extent_in_band,
    extent_of_box,
    greater,
    lesser,
)
from cvxrelu.numerics import Floats
from cvxrelu.numerics.compiling import compiled

ROW = np.dtype(
    [(name, float) for name in ("x", "y", "weight", "rho", "rho_slope", "max_residual", "ceiling")]
)
"""`rho_slope` is the slope of rho in the gap after the row. `ceiling` bounds the optimum's cost for the
rows up to this one, and for its kinks up to the gap after it."""

PROPOSAL = np.dtype(
    [
        *((name, np.int64) for name in ("parent", "chord", "in_gap", "visitor", "next")),
        *((name, float) for name in ("low", "high", "hole_low", "hole_high")),
        *PARABOLA_FIELDS,
    ]
)
"""`parent` is the index of the proposing piece. `visitor`, `next` and the hole serve later steps."""

INTERCEPT, SLOPE, LOW, HIGH = range(4)
"""These are the rows of the table of chords."""

# A proposal's errors hold up to this many times the half-length of its segment from the centre.
_INNER_REACH = 3.0
# Condition (f) only serves to make a new polygon small, so it is applied for this many rows.
_RESIDUAL_ROWS = 2
# A polygon is clipped by the ceiling once in this many rows. So it is by (a), unless it could have a kink.
_ROWS_BETWEEN_CLIPS = 4
# A polygon is near to having a kink if it meets a band of Q that is this many times as wide as it should be.
_NEAR = 4.0
# Condition (a) is applied only if it removes at least this share of a polygon's range of P.
_MIN_CUT = 0.1
# A sweep is abandoned at an error this large. Errors are proportional to sizes, so nothing else can overflow.
_MAX_ERROR = 1e40


@compiled()
def advance(rows: Records, j: int, moments: Records, pieces: Records, polygons: Records, count: int) -> None:
    """Add row j to the moments of all origins that still have a piece. The pieces are sorted by origin."""
    row, done = rows[j], -1
    for index in range(count):
        origin = pieces[index].origin
        if origin != done and polygons[index].count:
            add_row(
                moments[origin], row.x - rows[j - 1].x, row.x - rows[origin].x, row.y, row.weight, j - origin
            )
            done = origin


@compiled()
def propose(
    rows: Records,
    j: int,
    chords: Floats,
    moments: Records,
    pieces: Records,
    polygons: Records,
    count: int,
    scratch: Records,
    proposals: Records,
) -> tuple[int, int, int]:
    """Clip the first `count` pieces at row j, and write what they propose.

    At the last row, `chords` must be a single chord of slope 0. The proposals are then the lines that meet
    (d).

    Returns
    -------
    made, alive, searched : int
        The numbers of proposals, of pieces that remain, and of searches for a segment. If `made` exceeds the
        room in `proposals`, the call must be repeated with more room. If it is -1, the sweep must be
        abandoned.
    """
    row, last = rows[j], j == len(rows) - 1
    limit = chords[SLOPE, 0] * row.rho
    after = row.rho_slope / row.rho
    bend = 0.0 if last else (abs(rows[j - 1].rho_slope - row.rho_slope) + 1e-9 * abs(row.rho_slope)) / row.rho
    weight = 0.0 if last else row.weight
    made = alive = searched = 0
    for index in range(count):
        piece, polygon = pieces[index], polygons[index]
        if polygon.count == 0:
            continue
        sums = moments[piece.origin]
        distance = sums.distance
        if j - piece.origin <= _RESIDUAL_ROWS:
            reach = row.max_residual + sums.roundoff * (polygon.u_size + distance * polygon.s_size)
            clip(polygon, scratch[0], 1.0, distance, reach + row.y)
            clip(polygon, scratch[0], -1.0, -distance, reach - row.y)
            if polygon.count == 0:
                continue
        is_due = (j - piece.origin) % _ROWS_BETWEEN_CLIPS == 1
        if is_due:
            _clip_to_ceiling(piece, polygon, sums, scratch[0], row.ceiling)
            if polygon.count == 0:
                continue
        alive += 1

        g_zero, p_zero = duals_at(piece, sums, 0.0, 0.0)
        p_u, p_s = -(piece.curvature * distance + sums.l), -sums.tl
        g_size, p_size = dual_sizes(piece, sums, polygon.u_size, polygon.s_size)
        p_error = distance * piece.gradient_error + sums.roundoff * (p_size + limit)
        # For either kind of kink, Q lies between 0 and w_j e_j + P (rho'_j - rho'_{j-1}) / rho_j.
        drift = polygon.u_drift + distance * polygon.s_drift
        band_low = lesser(weight * (polygon.u_low + distance * polygon.s_low - drift - row.y), 0.0)
        band_high = greater(weight * (polygon.u_high + distance * polygon.s_high + drift - row.y), 0.0)
        q_error = piece.gradient_error + 2 * sums.roundoff * g_size + abs(after) * p_error
        middle = (band_low + band_high) / 2 - (g_zero + after * p_zero)
        radius = (band_high - band_low) / 2 + bend * limit * (1 + 1e-9) + q_error
        q_u, q_s = piece.curvature + sums.w + after * p_u, sums.t + after * p_s
        q_low, q_high = extent_of_box(polygon, q_u, q_s)
        miss = greater(q_low - middle, middle - q_high)
        polygon.is_near = not miss > _NEAR * radius
        if miss > radius and not is_due:
            continue

        p_low, p_high = extent(polygon, p_u, p_s)
        beyond = limit + p_error + _MIN_CUT * (p_high - p_low)
        if p_high + p_zero > beyond:
            clip(polygon, scratch[0], p_u, p_s, limit + p_error - p_zero)
        if p_low + p_zero < -beyond:
            clip(polygon, scratch[0], -p_u, -p_s, limit + p_error + p_zero)
        # The point after a kink in a gap belongs to that kink.
        if polygon.count == 0 or miss > radius or (piece.curvature == 0 and j == piece.origin + 1):
            continue
        searched += 1
        p_low, p_high = extent_in_band(polygon, p_u, p_s, q_u, q_s, middle, radius)
        p_low, p_high = p_low + p_zero - p_error, p_high + p_zero + p_error
        for side in range(1 if last else 2):
            sign = 1.0 - 2 * side
            least, most = (-p_high, -p_low) if side else (p_low, p_high)
            if most < chords[SLOPE, -1] * row.rho:
                continue
            for chord in range(chords.shape[1]):
                price = chords[SLOPE, chord] * row.rho
                if price < least:
                    break
                if price > most:
                    continue
                if _kink_cost(chords, chord, sums.roundoff) + polygon.least_cost > row.ceiling:
                    break
                if made + 2 > len(proposals):
                    return len(proposals) + 1, alive, searched
                low, high = extent_in_band(polygon, 1.0, distance, p_u, p_s, sign * price - p_zero, p_error)
                if low <= high:
                    whole = proposals[made]
                    _describe(whole, piece, sums, sign * price, low, high)
                    if not whole.cost_error + whole.gradient_error + whole.slope_error < _MAX_ERROR:
                        return -1, alive, searched
                    whole.parent, whole.chord, whole.sign = index, chord, sign
                    made = _cut_to_sites(rows, j, chords, piece, sums, proposals, made)
                    searched += 2
    return made, alive, searched


@compiled(inner=True)
def _clip_to_ceiling(piece: Record, polygon: Record, sums: Record, scratch: Record, ceiling: float) -> None:
    """Remove lines at which the cost certainly exceeds the `ceiling`, and record the least cost of any line."""
    u, s = (polygon.u_low + polygon.u_high) / 2, (polygon.s_low + polygon.s_high) / 2
    per_u, p = duals_at(piece, sums, u, s)
    per_s = p + sums.distance * per_u
    g_size, p_size = dual_sizes(piece, sums, polygon.u_size, polygon.s_size)
    # A line that is held lies within twice the polygon's sizes of the middle.
    size = 4 * (g_size * polygon.u_size + (p_size + sums.distance * g_size) * polygon.s_size)
    size += cost_size(piece, sums, polygon.u_size, polygon.s_size) + abs(ceiling) + piece.cost_error
    constant = cost_at(piece, sums, u, s) - per_u * u - per_s * s - piece.cost_error - sums.roundoff * size
    low, high = extent(polygon, per_u, per_s)
    polygon.least_cost = greater(polygon.least_cost, constant + low)
    if constant + high - _MIN_CUT * (high - low) > ceiling:
        clip(polygon, scratch, per_u, per_s, ceiling - constant)


@compiled(inner=True)
def _kink_cost(chords: Floats, chord: int, roundoff: float) -> float:
    """Bound the cost of a kink of this chord from below. It rises from one chord to the next."""
    return float((chords[INTERCEPT, chord] + chords[SLOPE, chord] * chords[LOW, chord]) * (1 - roundoff))


@compiled(inner=True)
def _cut_to_sites(
    rows: Records, j: int, chords: Floats, piece: Record, sums: Record, proposals: Records, made: int
) -> int:
    """Replace proposals[made] by its parts where the kink can lie on x_j or in the gap. Return the new count.

    Along the segment, G_j is T' up to `gradient_error`. That error is doubled for the rounding here.
    """
    row, whole = rows[j], proposals[made]
    parent, chord, sign, price, centre = whole.parent, whole.chord, whole.sign, whole.price, whole.centre
    after, before = price / row.rho * row.rho_slope, price / row.rho * rows[j - 1].rho_slope
    margin = 2 * whole.gradient_error + sums.roundoff * (abs(after) + abs(before))
    right, rate = sign * (whole.gradient + after), sign * whole.curvature
    left = sign * (whole.gradient - row.weight * (centre - row.y) + before)
    low, high = where_positive(whole.low, whole.high, right + margin, rate)
    kink_cost = _kink_cost(chords, chord, sums.roundoff)
    last = j == len(rows) - 1
    for in_gap in range(1 if last else 0, 2 if last or (chord > 0 and j < len(rows) - 2) else 1):
        start, stop = where_positive(
            low, high, margin - (right if in_gap else left), (0.0 if in_gap else sign * row.weight) - rate
        )
        if start <= stop:
            proposal, rounding = proposals[made], sums.roundoff * (abs(start) + abs(stop))
            _describe(proposal, piece, sums, price, centre + (start - rounding), centre + (stop + rounding))
            proposal.parent, proposal.chord, proposal.sign, proposal.in_gap = parent, chord, sign, in_gap
            if not _least_cost(proposal, sums.roundoff) + kink_cost > row.ceiling:
                made += 1
    return made


@compiled(inner=True)
def _describe(proposal: Record, piece: Record, sums: Record, price: float, low: float, high: float) -> None:
    """Fill in the proposal for the lines of a piece that have P = price, and values from `low` to `high`."""
    distance, roundoff = sums.distance, sums.roundoff
    first = sums.l + piece.curvature * distance
    second = sums.ll + piece.curvature * distance * distance
    inverse, centre = 1 / second, (low + high) / 2
    slope = (price - duals_at(piece, sums, centre, 0.0)[1]) * inverse
    u, u_size = centre - distance * slope, abs(centre) + distance * abs(slope)
    radius = (high - low) / 2 + roundoff * (abs(low) + abs(high))
    proposal.centre, proposal.low, proposal.high = centre, -radius, radius
    proposal.price, proposal.slope, proposal.turn = price, slope, first * inverse
    proposal.cost = cost_at(piece, sums, u, slope) - price * slope
    proposal.gradient = duals_at(piece, sums, u, slope)[0]
    proposal.curvature = (sums.determinant + piece.curvature * sums.tt) * inverse

    reach = _INNER_REACH * radius
    g_size, p_size = dual_sizes(piece, sums, u_size, abs(slope))
    slope_miss = roundoff * (p_size + abs(price)) * inverse
    gradient_miss = roundoff * (g_size + proposal.curvature * reach) + first * slope_miss
    cost_miss = roundoff * (cost_size(piece, sums, u_size, abs(slope)) + abs(price * slope))
    cost_miss += second * slope_miss * slope_miss / 2 + gradient_miss * reach
    inherited = piece.gradient_error * inverse * (1 + roundoff)
    proposal.slope_error = inherited * distance + slope_miss + roundoff * proposal.turn * reach
    proposal.gradient_error = inherited * sums.tl + gradient_miss
    proposal.cost_error = piece.cost_error + cost_miss


@compiled(inner=True)
def _least_cost(proposal: Record, roundoff: float) -> float:
    """Bound the optimum's cost so far from below, if it has this kink. A parabola lies above its tangent."""
    rise = abs(proposal.gradient + proposal.price * proposal.turn) * proposal.high
    slope_size = abs(proposal.slope) + proposal.turn * proposal.high
    size = abs(proposal.cost) + abs(proposal.gradient) * proposal.high + abs(proposal.price) * slope_size
    error = proposal.cost_error + abs(proposal.price) * proposal.slope_error + roundoff * size
    return float(proposal.cost + proposal.price * proposal.slope - rise - error)
