"""One level of the dynamic program: extend the partial fits with l lines to those with l + 1.

Some optimum has each kink either on a data point or inside a gap, and is the plain least-squares fit for
those sites: a kink on a point ties two lines' values there, and one in a gap ties nothing, provided that
the lines cross in it. So a *state* at a site is of one of two kinds, with v the value at the last x before
it:

- a kink on that x: the least error COST + CURVATURE (v - VALUE)^2, for v from LOW to HIGH. The last line then
  has the slope TILT + TURN (v - VALUE);
- a kink in the gap after it, with CURVATURE 0: an error COST, and the last line by its VALUE and TILT.

A fit whose v or crossing leaves its range is dropped: the best on the edge of that range has another
kink on a point, and is found as such. Ranges are widened for rounding, which can only add fits.
"""

import math

from cvxrelu.numerics import Floats, Ints
from cvxrelu.numerics.compiling import compiled
from cvxrelu.segmented.proof.stretches import ERROR, FIRST, LAST, joined, summary

SITE, PARENT, COST, VALUE, TILT, CURVATURE, LOW, HIGH, TURN = range(9)
# For y of size 1, two lines count as crossing in a gap if they come this close to each other there.
_CROSSING_TOLERANCE = 1e-12
_TINY = 1e-300


@compiled()
def advance(
    table: Floats,
    cuts: Ints,
    old: Floats,
    firsts: Ints,
    least: Floats,
    j: int,
    max_error: float,
    rules: tuple[int, bool, bool, bool],
    new: Floats,
    parabolas: Floats,
) -> tuple[int, int, int]:
    """Extend the `old` states by one line to the site j, as far as that keeps the error within `max_error`.

    The old states at site i are the rows from firsts[i] on, and have errors of at least least[i]. The `rules`
    are the fewest points on a line, whether the first and the last line are flat, and whether kinks may lie
    in gaps. The new states of the second kind go to `new`, and those of the first kind to `parabolas`. The
    function returns the numbers of both, and the work.
    """
    min_points, flat_first, flat_last, in_gaps = rules
    end = j == len(table)
    lines = curves = work = 0
    rows = summary(table, j - 1)
    for i in range(j - 1, int(old[0, SITE]) - 1, -1):
        if i < j - 1:
            rows = joined(summary(table, i), rows, table[i + 1, FIRST] - table[i, LAST])
        work += 1
        if rows[ERROR] > max_error:
            break
        if least[i] + rows[ERROR] > max_error:
            continue
        gap = table[i, FIRST] - table[i - 1, LAST] if i else 0.0
        # All parents of the second kind lead to the same line, so they share one row, which the cheapest
        # takes.
        shared_row = -1
        for parent in range(firsts[i], firsts[i + 1]):
            on_point, cost, height = old[parent, CURVATURE] > 0, old[parent, COST], old[parent, VALUE]
            if cost + rows[ERROR] > max_error or (
                cuts[j] - cuts[i] + on_point < min_points and (i > 0 or not end)
            ):
                continue
            work += 1
            # A parabola acts as one more data point.
            fit = (
                joined((old[parent, CURVATURE], 0.0, 0.0, height, 0.0, 0.0, 0.0), rows, gap)
                if on_point
                else rows
            )
            weight, head, tail, mean, spread, slope, error = fit
            inverse = 1 / spread if spread > 0 else 0.0
            if (flat_first and i == 0) or (flat_last and end):
                error, slope, inverse = error + spread * slope * slope, 0.0, 0.0
            cost += error
            if cost > max_error:
                continue
            # Raising v by z from its best value costs z^2 / variance, and lowers the line's start by z *
            # drop.
            variance = 1 / weight + tail * tail * inverse
            value, turn, start = mean + slope * tail, tail * inverse / variance, mean - slope * head
            drop = turn * head - 1 / (weight * variance)
            drop = drop if drop > _TINY else _TINY
            low, high = -math.inf, math.inf
            if on_point:
                low, high = (start - old[parent, HIGH]) / drop, (start - old[parent, LOW]) / drop
            elif i:
                # The difference between the new line and the old one must change sign within the gap.
                rise = old[parent, TILT] * gap
                slack = _CROSSING_TOLERANCE * (1 + abs(height) + abs(rise) + abs(start) + abs(slope * gap))
                near, far, far_drop = start - height - rise, start - slope * gap - height, drop + turn * gap
                low, high = (near - slack) / drop, (near + slack) / drop
                low = (far - slack) / far_drop if far - slack < low * far_drop else low
                high = (far + slack) / far_drop if far + slack > high * far_drop else high

            radius = math.sqrt((max_error - cost) * variance)
            for kind in range(2):
                if kind == 0 and (end or in_gaps) and low <= 0 <= high:
                    states, row, curvature = new, lines if on_point or shared_row < 0 else shared_row, 0.0
                    if row < lines and new[row, COST] <= cost:
                        continue
                    lines, shared_row = lines + (row == lines), shared_row if on_point else row
                elif kind == 1 and not end and low < radius and high > -radius:
                    states, row, curvature = parabolas, curves, 1 / variance
                    curves += 1
                else:
                    continue
                states[row, SITE], states[row, PARENT], states[row, COST] = j, parent, cost
                states[row, VALUE], states[row, TILT], states[row, TURN] = value, slope, turn
                states[row, CURVATURE] = curvature
                states[row, LOW] = value + (low if low > -radius else -radius)
                states[row, HIGH] = value + (high if high < radius else radius)
    return lines, curves, work


@compiled()
def lower_envelope(parabolas: Floats, count: int, edges: Floats, owners: Ints) -> tuple[int, int]:
    """Find which parabola is lowest where.

    Piece p runs from edges[0, p] to edges[0, p + 1], and belongs to the parabola owners[0, p].

    An owner of -1 means that no parabola covers the piece. The second rows of both arrays are scratch space.
    Return the number of pieces, or -1 if the arrays are too small, and the work.
    """
    edges[0, 0], edges[0, 1], owners[0, 0] = -math.inf, math.inf, -1
    pieces, work = 1, 0
    for new in range(count):
        low, high, a, centre = (
            parabolas[new, LOW],
            parabolas[new, HIGH],
            parabolas[new, CURVATURE],
            parabolas[new, VALUE],
        )
        first, last = 0, pieces
        while last - first > 1:
            middle = (first + last) // 2
            first, last = (middle, last) if edges[0, middle] <= low else (first, middle)
        # The pieces that the new parabola overlaps are cut anew into the scratch rows.
        made, wins, last = 0, False, first
        while last < pieces and edges[0, last] < high:
            owner, left, right = owners[0, last], edges[0, last], edges[0, last + 1]
            # The new parabola less the old one is square z^2 + 2 linear z + constant, for z = v - centre.
            square, linear, constant, root, other = 0.0, 0.0, -1.0, low, low
            if owner >= 0:
                shift, b = parabolas[owner, VALUE] - centre, parabolas[owner, CURVATURE]
                square, linear = a - b, b * shift
                constant = parabolas[new, COST] - parabolas[owner, COST] - linear * shift
                if linear * linear > square * constant:
                    large = -linear - math.copysign(math.sqrt(linear * linear - square * constant), linear)
                    root, other = centre + constant / large, centre + large / square
            while left < right:
                stop = right
                for point in (low, high, root, other):
                    stop = point if left < point < stop else stop
                z = (left + stop) / 2 - centre
                lower = low <= left and stop <= high and (square * z + 2 * linear) * z + constant < 0
                if not made or owners[1, made - 1] != (new if lower else owner):
                    edges[1, made], owners[1, made] = left, new if lower else owner
                    made += 1
                left, wins = stop, wins or lower
                if pieces + made + 2 >= owners.shape[1]:
                    return -1, work
            last, work = last + 1, work + 2
        if wins:
            move = made - (last - first)
            for step in range(pieces + 1 - last):
                piece = pieces - step if move > 0 else last + step
                edges[0, piece + move], owners[0, piece + move] = edges[0, piece], owners[0, piece]
            for piece in range(made):
                edges[0, first + piece], owners[0, first + piece] = edges[1, piece], owners[1, piece]
            pieces, work = pieces + move, work + (pieces - last) // 16
    return pieces, work
