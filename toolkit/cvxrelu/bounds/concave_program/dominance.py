"""The second step at each row: remove the proposed lines that another piece attains for less.

Suppose that the optimum has a proposed kink, with the value v and the slope s before it. By the lower claim
its cost so far is at least T(v) + price s - `cost_error`. If another piece is attainable at that line, some
network has the same line at a cost of at most that piece's F + `cost_error`. If this is less, condition (g)
fails.

Along the computed segment, the difference of the two costs is a quadratic in z. The true s is within
`slope_error` of the segment, and the difference changes with s at the rate P - price, which the size of P
bounds. That, both cost errors and the errors of evaluation are added to the quadratic. Its roots only suggest
a range: the range is removed after the quadratic has been found negative at its ends and at its vertex.

**The index.** A comparison that is left out costs time later, but cannot make the bound false. So the search
needs no margins. Proposals are filed in buckets by their slopes. Each piece visits the buckets that its
polygon spans, and is compared only with the segments that meet the box of that polygon. A proposal leaves its
buckets once nothing is left of it, so the buckets soon become short. A piece that is not near to making a
proposal of its own is left out, since it hardly ever removes one that no other piece would.
"""

import math

import numpy as np

from cvxrelu.bounds.concave_program.pieces import attainable_range, cost_at, cost_size, dual_sizes, duals_at
from cvxrelu.bounds.concave_program.polygons import Record, Records, clamp, greater, lesser
from cvxrelu.numerics import Floats, Ints
from cvxrelu.numerics.compiling import compiled

ENTRY = np.dtype(
    [*((name, float) for name in ("value", "slope", "value_radius", "slope_radius")), ("proposal", np.int64)]
)
"""An entry of a bucket has the middle of a proposal's segment, and the step from there to its upper end."""


@compiled()
def file_proposals(proposals: Records, count: int, edges: Floats, buckets: Ints, entries: Records) -> int:
    """File the proposals in the buckets that `edges` divide, and return the number of entries.

    Bucket b gets the entries from buckets[0, b] to buckets[1, b]. If there is too little room, nothing is
    filed.
    """
    for bucket in range(len(edges) + 1):
        buckets[1, bucket] = 0
    total = 0
    for index in range(count):
        proposal = proposals[index]
        # Until the entries are written, two spare fields keep the first and the last bucket.
        proposal.visitor = _bucket(edges, proposal.slope + proposal.turn * proposal.low)
        proposal.next = _bucket(edges, proposal.slope + proposal.turn * proposal.high)
        for bucket in range(proposal.visitor, proposal.next + 1):
            buckets[1, bucket] += 1
    for bucket in range(len(edges) + 1):
        size = buckets[1, bucket]
        buckets[0, bucket] = buckets[1, bucket] = total
        total += size
    if total > len(entries):
        return total
    for index in range(count):
        proposal = proposals[index]
        for bucket in range(proposal.visitor, proposal.next + 1):
            entry = entries[buckets[1, bucket]]
            entry.value, entry.slope, entry.proposal = proposal.centre, proposal.slope, index
            entry.value_radius, entry.slope_radius = proposal.high, proposal.turn * proposal.high
            buckets[1, bucket] += 1
        proposal.visitor, proposal.hole_low, proposal.hole_high = -1, np.inf, np.inf
    return total


@compiled()
def remove_dominated(
    moments: Records,
    pieces: Records,
    polygons: Records,
    count: int,
    proposals: Records,
    edges: Floats,
    buckets: Ints,
    entries: Records,
) -> tuple[int, int]:
    """Shorten the filed proposals, and return the numbers of entries looked at and of comparisons made.

    A proposal of which nothing is left has `low` above `high`.
    """
    looked = compared = 0
    for index in range(count):
        piece, polygon = pieces[index], polygons[index]
        if polygon.count == 0 or not polygon.is_near:
            continue
        sums = moments[piece.origin]
        distance = sums.distance
        u_middle, u_radius = (polygon.u_low + polygon.u_high) / 2, (polygon.u_high - polygon.u_low) / 2
        s_middle, s_radius = (polygon.s_low + polygon.s_high) / 2, (polygon.s_high - polygon.s_low) / 2
        for bucket in range(_bucket(edges, polygon.s_low), _bucket(edges, polygon.s_high) + 1):
            start = buckets[0, bucket]
            looked += buckets[1, bucket] - start + 1
            for place in range(buckets[1, bucket] - 1, start - 1, -1):
                entry = entries[place]
                u_offset = abs(entry.value - distance * entry.slope - u_middle)
                if u_offset > u_radius + abs(entry.value_radius - distance * entry.slope_radius):
                    continue
                if abs(entry.slope - s_middle) > s_radius + entry.slope_radius:
                    continue
                proposal = proposals[entry.proposal]
                if proposal.low <= proposal.high and proposal.parent != index and proposal.visitor != index:
                    proposal.visitor = index
                    compared += 1
                    _compare(proposal, piece, sums)
                if proposal.low > proposal.high:
                    buckets[1, bucket] -= 1
                    entries[place] = entries[buckets[1, bucket]]
                else:
                    middle = (proposal.low + proposal.high) / 2
                    entry.value, entry.slope = (
                        proposal.centre + middle,
                        proposal.slope + proposal.turn * middle,
                    )
                    entry.value_radius = proposal.high - middle
                    entry.slope_radius = proposal.turn * entry.value_radius
    return looked, compared


@compiled(inner=True)
def _bucket(edges: Floats, slope: float) -> int:
    """Return the number of edges below a slope. There must be one edge fewer than some power of two."""
    place, step = 0, (len(edges) + 1) >> 1
    while step:
        place += step * (edges[place + step - 1] < slope)
        step >>= 1
    return place


@compiled(inner=True)
def _compare(proposal: Record, piece: Record, sums: Record) -> None:
    """Remove the part of a proposal's range on which a piece is certainly attainable and cheaper."""
    distance, slope, turn, price = sums.distance, proposal.slope, proposal.turn, proposal.price
    u, rate = proposal.centre - distance * slope, 1 - distance * turn
    g, p = duals_at(piece, sums, u, slope)
    # The piece's cost less the proposal's is constant + linear z + square z^2.
    constant = cost_at(piece, sums, u, slope) - price * slope - proposal.cost
    linear = g + (p - price) * turn - proposal.gradient
    curvature = (piece.curvature + sums.w) * rate * rate + turn * (2 * sums.t * rate + sums.tt * turn)
    square, radius = (curvature - proposal.curvature) / 2, greater(-proposal.low, proposal.high)
    if constant > radius * (abs(linear) + abs(square) * radius):
        return
    low, high = attainable_range(piece, sums, proposal, proposal.low, proposal.high)
    if not low <= high:
        return

    s_size = abs(slope) + turn * radius + proposal.slope_error
    u_size = abs(proposal.centre) + radius + distance * s_size
    size = cost_size(piece, sums, u_size, s_size) + abs(price) * s_size + abs(proposal.cost)
    size += radius * (abs(proposal.gradient) + proposal.curvature * radius)
    rounding = 2 * sums.roundoff * size
    constant += piece.cost_error + proposal.cost_error + rounding
    constant += proposal.slope_error * (dual_sizes(piece, sums, u_size, s_size)[1] + abs(price))

    # The roots are those of a slightly higher quadratic, so that the test below is passed at them.
    first = second = high
    discriminant = linear * linear - 4 * square * (constant + rounding)
    if discriminant > 0:
        larger = -(linear + math.copysign(math.sqrt(discriminant), linear)) / 2
        first, second = clamp(larger / square, low, high), clamp((constant + rounding) / larger, low, high)
    vertex = -linear / (2 * square) if square < 0 else low
    cuts = (low, lesser(first, second), greater(first, second), high)
    for part in range(3):
        start, stop = cuts[part], cuts[part + 1]
        peak = clamp(vertex, start, stop)
        if (
            start < stop
            and constant + start * (linear + square * start) < 0
            and constant + stop * (linear + square * stop) < 0
            and constant + peak * (linear + square * peak) < 0
        ):
            _remove(proposal, start, stop)


@compiled(inner=True)
def _remove(proposal: Record, start: float, stop: float) -> None:
    """Remove a closed range from a proposal. Only the longest inner range is remembered, as its hole."""
    if start <= proposal.hole_high and stop >= proposal.hole_low:
        start, stop = lesser(start, proposal.hole_low), greater(stop, proposal.hole_high)
        proposal.hole_low = proposal.hole_high = np.inf
    if start <= proposal.low and stop >= proposal.high:
        proposal.low, proposal.high = np.inf, -np.inf
    elif start <= proposal.low:
        proposal.low = greater(proposal.low, stop)
    elif stop >= proposal.high:
        proposal.high = lesser(proposal.high, start)
    elif proposal.hole_low == np.inf or stop - start > proposal.hole_high - proposal.hole_low:
        proposal.hole_low, proposal.hole_high = start, stop
