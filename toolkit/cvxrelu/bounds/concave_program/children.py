"""The third step at each row: merge the proposals that tie, and turn the rest into new pieces.

**Ties.** Different sites can give the same fit at the same cost, for example where the penalty is flat or the
data are symmetric. Neither copy can be shown to be cheaper, and their number would double again and again. So
a proposal is merged into another of its type if their ranges meet and their T, T' and S agree to about their
errors. The survivor takes both ranges, and its errors grow to cover the measured differences. It then makes
the lower claim for both. Its upper claim only gets weaker.

**A kink on x_j** adds a_k + beta rho_j (s - S(v)) to the cost. So the child's F starts as T(u) + a_k + beta
rho_j s, with the proposal's errors. Its polygon is the segment, swept through the slope changes that the
chord's range allows. It is attainable where the parent is, provided that the slope change has the right sign,
since every chord lies above psi.

**A kink in the gap after x_j** has G = -beta rho'_j, which confines v to a tiny range. The kink adds a_k +
beta rho_j (s - S(v)) - beta rho'_j (u - v), so the child's F starts as a linear function whose gradient is
exact. Its constant is T at the middle of the tiny range, and the change of T(v) + beta rho'_j v over that
range joins its error. The polygon has the lines that cross the parent's line in the gap with a weight in the
chord's range, and its drift covers the uncertainty of the parent's line.
"""

import numpy as np

from cvxrelu.bounds.concave_program.pieces import attainable_range
from cvxrelu.bounds.concave_program.polygons import Record, Records, greater, lesser, measure
from cvxrelu.bounds.concave_program.proposals import HIGH, INTERCEPT, LOW
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints
from cvxrelu.numerics.compiling import compiled

ANCESTOR = np.dtype(
    [
        ("parent", np.int64),
        ("origin", np.int64),
        ("in_gap", np.int64),
        ("centre", float),
        ("slope", float),
        ("turn", float),
    ]
)
"""This is what is kept of every piece, under its serial number, to trace the winner back."""

# No formula in this module has more than 16 roundings.
_ROUNDOFF = 32 * UNIT_ROUNDOFF
# Two proposals tie if they differ by at most this many times the sum of their errors.
_TIE = 16.0


@compiled()
def merge_ties(
    moments: Records, pieces: Records, proposals: Records, count: int, heads: Ints
) -> tuple[int, int]:
    """Move the surviving proposals to the front, with their inner ranges set and their ties merged.

    `heads` has room for one number for each sign, kind of site and chord. The result is the number of
    survivors, and the number of pairs that were examined.
    """
    for chord in range(heads.shape[1]):
        for side in range(4):
            heads[side, chord] = -1
    kept = examined = 0
    for index in range(count):
        proposal = proposals[index]
        if proposal.low > proposal.high:
            continue
        side = 2 * proposal.in_gap + (proposal.sign < 0)
        other = heads[side, proposal.chord]
        while other >= 0 and not _absorb(proposals[other], proposal):
            other = proposals[other].next
            examined += 1
        if other < 0:
            parent, length = pieces[proposal.parent], proposal.high - proposal.low
            # The range only shrank, so this stays within three times its first radius, where the errors hold.
            proposal.inner_low, proposal.inner_high = attainable_range(
                parent, moments[parent.origin], proposal, proposal.low - length, proposal.high + length
            )
            proposal.next, heads[side, proposal.chord] = heads[side, proposal.chord], kept
            proposal.parent = parent.serial
            proposals[kept] = proposal
            kept += 1
    return kept, examined


@compiled(inner=True)
def _absorb(keeper: Record, other: Record) -> bool:
    """Merge `other` into `keeper` if they tie, and return whether they did."""
    middle, radius = (other.low + other.high) / 2, (other.high - other.low) / 2
    z = other.centre - keeper.centre + middle
    radius += _ROUNDOFF * (abs(other.centre) + abs(keeper.centre) + abs(other.low) + abs(other.high))
    if z - radius > keeper.high or z + radius < keeper.low:
        return False
    cost, gradient, slope, cost_error, gradient_error, slope_error = _shifted(keeper, z, radius)
    own_cost, own_gradient, own_slope, own_cost_error, own_gradient_error, own_slope_error = _shifted(
        other, middle, radius
    )
    slope_gap = abs(slope - own_slope) + abs(keeper.turn - other.turn) * radius
    gradient_gap = abs(gradient - own_gradient) + abs(keeper.curvature - other.curvature) * radius
    cost_gap = abs(cost - own_cost) + gradient_gap * radius
    if not (
        slope_gap <= _TIE * (slope_error + own_slope_error)
        and gradient_gap <= _TIE * (gradient_error + own_gradient_error)
        and cost_gap <= _TIE * (cost_error + own_cost_error)
    ):
        return False
    # Each new error is the other's error, the measured gap, and the rounding in the keeper's values there.
    keeper.slope_error = greater(
        keeper.slope_error, own_slope_error + slope_gap + (slope_error - keeper.slope_error)
    )
    keeper.gradient_error = greater(
        keeper.gradient_error, own_gradient_error + gradient_gap + (gradient_error - keeper.gradient_error)
    )
    keeper.cost_error = greater(
        keeper.cost_error, own_cost_error + cost_gap + (cost_error - keeper.cost_error)
    )
    keeper.low, keeper.high = lesser(keeper.low, z - radius), greater(keeper.high, z + radius)
    return True


@compiled(inner=True)
def _shifted(proposal: Record, z: float, radius: float) -> tuple[float, float, float, float, float, float]:
    """Return T, T' and S at z, and their errors if they are expanded about the float nearest to `centre` + z.

    The errors hold within `radius` of that point.
    """
    reach = abs(z) + radius + abs(proposal.centre)
    gradient_size = abs(proposal.gradient) + proposal.curvature * reach
    return (
        proposal.cost + z * (proposal.gradient + proposal.curvature * z / 2),
        proposal.gradient + proposal.curvature * z,
        proposal.slope + proposal.turn * z,
        proposal.cost_error + _ROUNDOFF * (proposal.cost_error + abs(proposal.cost) + gradient_size * reach),
        proposal.gradient_error + _ROUNDOFF * (proposal.gradient_error + gradient_size),
        proposal.slope_error
        + _ROUNDOFF * (proposal.slope_error + abs(proposal.slope) + proposal.turn * reach),
    )


@compiled()
def add_children(
    rows: Records,
    j: int,
    chords: Floats,
    proposals: Records,
    survivors: int,
    pieces: Records,
    polygons: Records,
    count: int,
    ancestors: Records,
    serial: int,
) -> None:
    """Append a piece for each surviving proposal after the first `count`, and number them from `serial`."""
    row, following = rows[j], rows[j + 1]
    for index in range(survivors):
        proposal = proposals[index]
        low, high = chords[LOW, proposal.chord], chords[HIGH, proposal.chord]
        piece, polygon, ancestor = pieces[count + index], polygons[count + index], ancestors[serial + index]
        if proposal.in_gap:
            _in_gap(piece, polygon, proposal, row, following, low, high)
        else:
            _on_point(piece, polygon, proposal, low / row.rho, high / row.rho)
        piece.origin, piece.serial, piece.price, piece.sign = j, serial + index, proposal.price, proposal.sign
        piece.cost += chords[INTERCEPT, proposal.chord]
        polygon.count, polygon.least_cost = 4, 0.0
        measure(polygon)
        ancestor.parent, ancestor.origin, ancestor.in_gap = proposal.parent, j, proposal.in_gap
        ancestor.centre, ancestor.slope, ancestor.turn = piece.centre, piece.slope, piece.turn


@compiled(inner=True)
def _on_point(piece: Record, polygon: Record, proposal: Record, least: float, most: float) -> None:
    """Make the child whose kink lies on the point, and changes the slope by between `least` and `most`."""
    piece.centre, piece.cost, piece.gradient = proposal.centre, proposal.cost, proposal.gradient
    piece.curvature, piece.slope, piece.turn = proposal.curvature, proposal.slope, proposal.turn
    piece.cost_error, piece.gradient_error = proposal.cost_error, proposal.gradient_error
    piece.slope_error, piece.inner_low, piece.inner_high = (
        proposal.slope_error,
        proposal.inner_low,
        proposal.inner_high,
    )
    for corner in range(4):
        z = proposal.low if corner < 2 else proposal.high
        polygon.u[corner] = proposal.centre + z
        polygon.s[corner] = (
            proposal.slope + proposal.turn * z + proposal.sign * (most if 0 < corner < 3 else least)
        )
    radius = greater(-proposal.low, proposal.high)
    polygon.u_drift, polygon.s_drift = 0.0, proposal.slope_error
    polygon.u_size, polygon.s_size = (
        abs(proposal.centre) + radius,
        abs(proposal.slope) + proposal.turn * radius + most,
    )


@compiled(inner=True)
def _in_gap(
    piece: Record,
    polygon: Record,
    proposal: Record,
    row: Record,
    following: Record,
    least: float,
    most: float,
) -> None:
    """Make the child whose kink lies in the gap with a weight from `least` to `most`."""
    sign, step = proposal.sign, following.x - row.x
    wanted = -proposal.price / row.rho * row.rho_slope
    low, high = proposal.low, proposal.high
    z = (low + high) / 2
    radius = (high - low) / 2 + _ROUNDOFF * (abs(low) + abs(high) + abs(proposal.centre))
    cost, gradient, slope, cost_error, gradient_error, slope_error = _shifted(proposal, z, radius)
    mismatch = abs(gradient - wanted) + gradient_error + _ROUNDOFF * abs(wanted) + proposal.curvature * radius
    piece.centre, piece.cost, piece.gradient, piece.curvature = proposal.centre + z, cost, wanted, 0.0
    piece.cost_error, piece.gradient_error = cost_error + mismatch * radius, 0.0
    # The share at the far end of the gap is -z / step, and the rest of the slope change is the share at this
    # end.
    piece.slope, piece.turn, piece.slope_error = slope, -1 / step, slope_error
    piece.inner_low, piece.inner_high = (-np.inf, 0.0) if sign > 0 else (0.0, np.inf)
    if not (proposal.inner_low <= z - radius and z + radius <= proposal.inner_high):
        piece.inner_low, piece.inner_high = np.inf, -np.inf
    for corner in range(4):
        change = sign * (most if 0 < corner < 3 else least) / (row.rho if corner < 2 else following.rho)
        polygon.u[corner] = piece.centre - (0.0 if corner < 2 else change * step)
        polygon.s[corner] = slope + change
    polygon.u_drift, polygon.s_drift = radius, slope_error + proposal.turn * radius
    polygon.u_size = abs(piece.centre) + most / following.rho * step
    polygon.s_size = abs(slope) + most / lesser(row.rho, following.rho)


@compiled()
def drop_empty(pieces: Records, polygons: Records, count: int) -> int:
    """Move the pieces whose polygons are not empty to the front, in order, and return their number."""
    kept = 0
    for index in range(count):
        if polygons[index].count:
            pieces[kept], polygons[kept] = pieces[index], polygons[index]
            kept += 1
    return kept
