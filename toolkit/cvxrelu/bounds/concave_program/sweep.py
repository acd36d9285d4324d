"""One sweep along x, which solves the relaxed problem for one set of chords.

The loop over the rows runs in Python and calls a few kernels for each, so a time limit or Ctrl-C takes effect
within one row. Work is counted in units of about a nanosecond, from the numbers of operations and not from a
clock.
"""

from typing import NamedTuple

import numpy as np

from cvxrelu.bounds.concave_program import children, dominance, proposals
from cvxrelu.bounds.concave_program.chords import Chords
from cvxrelu.bounds.concave_program.pieces import MOMENTS, PIECE
from cvxrelu.bounds.concave_program.polygons import POLYGON, Record, Records
from cvxrelu.bounds.concave_program.rows import BrokenLine, Rows
from cvxrelu.numerics import UNIT_ROUNDOFF, Clock, Floats

# These are the units of work that are charged for each kind of operation.
_ROW, _PIECE, _SEARCH, _PROPOSAL, _LOOK, _COMPARISON = 40_000, 40, 50, 100, 2, 80
_PROPOSALS_PER_BUCKET, _MAX_BUCKETS = 24, 256
# A sweep is abandoned if it needs more pieces at once, or in all. Together they take less than a gigabyte.
_MAX_PIECES, _MAX_ANCESTORS = 300_000, 5_000_000
# A sweep is abandoned once its pace so far would use the budget this many times over.
_HOPELESS = 2.0
# The optima of at most this many prefixes of the rows are found.
_PREFIXES = 150


class Swept(NamedTuple):
    """The outcome of a sweep, in the units of the rows.

    `bound` is None if the sweep was abandoned. `winner` is the relaxed optimum, unless none is below the
    ceiling. If they were asked for, `prefixes[j]` bounds the relaxed optimum of the rows up to j from below.
    """

    bound: float | None
    winner: BrokenLine | None
    work: float
    prefixes: Floats | None = None


class Sweep:
    """The state of the program between two rows.

    `to_go[j]` is a lower bound on what the optimum pays for the rows after j, and for the kinks beyond the gap
    after j.
    """

    def __init__(self, rows: Rows, chords: Chords, ceiling: float, to_go: Floats | float = 0.0) -> None:
        self._chords, self._ceiling, self._work = np.array(chords), ceiling, 0.0
        self._rows = table = np.zeros(len(rows), proposals.ROW)
        table["x"], table["y"], table["weight"], table["rho"] = rows.x, rows.y, rows.weights, rows.rho
        table["rho_slope"][:-1] = np.diff(rows.rho) / np.diff(rows.x)
        table["max_residual"], table["ceiling"] = rows.max_residuals(ceiling), ceiling * (1 + 1e-9) - to_go

        self._moments, self._scratch = np.zeros(len(rows), MOMENTS), np.zeros(2, POLYGON)
        self._pieces, self._polygons = np.zeros(256, PIECE), np.zeros(256, POLYGON)
        self._proposals, self._entries = np.zeros(256, proposals.PROPOSAL), np.zeros(256, dominance.ENTRY)
        self._ancestors = np.zeros(256, children.ANCESTOR)
        self._buckets = np.zeros((2, _MAX_BUCKETS), np.int64)
        self._heads = np.zeros((4, len(chords.slopes)), np.int64)

        # The first piece has no kink. Its cost is the first row's loss, and every line is attainable.
        self._count = self._serial = 1
        piece, polygon = self._pieces[0], self._polygons[0]
        piece["centre"], piece["curvature"] = rows.y[0], rows.weights[0]
        piece["inner_low"], piece["inner_high"] = -np.inf, np.inf
        u_size, s_size = abs(rows.y[0]) + table["max_residual"][0], rows.max_slopes(ceiling)[0]
        polygon["u"][:4], polygon["s"][:4] = (
            [-u_size, -u_size, u_size, u_size],
            [-s_size, s_size, s_size, -s_size],
        )
        for name, size in (("u", u_size), ("s", s_size)):
            polygon[f"{name}_low"], polygon[f"{name}_high"], polygon[f"{name}_size"] = -size, size, size
        polygon["count"] = 4

    def run(self, budget: float, clock: Clock, with_prefixes: bool = False) -> Swept:
        """Go through all rows, unless that would take more than the `budget` or the time that is left.

        A sweep `with_prefixes` must have no `to_go`, which could discard the optimum of a prefix.
        """
        last = len(self._rows) - 1
        prefixes, stride = np.zeros(last + 1), 2 + last // _PREFIXES
        for j in range(1, last):
            allowed = budget * min(1.0, _HOPELESS * max(j / last, 0.05))
            if self._work > allowed or clock.expired:
                return Swept(None, None, self._work)
            self._advance(j)
            if with_prefixes and j % stride == 0:
                prefixes[j] = self._end_at(j)[0] or 0.0
            if not self._step(j):
                return Swept(None, None, self._work)
        self._advance(last)
        bound, best = self._end_at(last)
        winner = (
            None
            if best is None
            else self._trace(self._pieces[best["parent"]]["serial"], best["centre"], best["slope"])
        )
        # More rows cannot cost less.
        return Swept(bound, winner, self._work, np.maximum.accumulate(prefixes) if with_prefixes else None)

    def _advance(self, j: int) -> None:
        """Add the loss of row j to every piece."""
        proposals.advance(self._rows, j, self._moments, self._pieces, self._polygons, self._count)

    def _step(self, j: int) -> bool:
        """Take in an inner row. Return False if the sweep must be abandoned."""
        made, alive = self._propose(self._rows, j, self._chords, self._polygons)
        if made <= 0:
            return made == 0
        self._remove_dominated(made)
        survivors, pairs = children.merge_ties(
            self._moments, self._pieces, self._proposals, made, self._heads
        )
        self._work += _LOOK * 4 * pairs + _PROPOSAL * survivors
        if alive + survivors > _MAX_PIECES or self._serial > _MAX_ANCESTORS:
            return False
        if alive < 0.8 * self._count:
            self._count = children.drop_empty(self._pieces, self._polygons, self._count)
        count, room = self._count, survivors
        self._pieces, self._polygons = (
            _grown(self._pieces, count + room),
            _grown(self._polygons, count + room),
        )
        self._ancestors = _grown(self._ancestors, self._serial + room)
        children.add_children(
            *(self._rows, j, self._chords, self._proposals, survivors),
            *(self._pieces, self._polygons, count, self._ancestors, self._serial),
        )
        self._count, self._serial = count + survivors, self._serial + survivors
        return True

    def _propose(self, rows: Records, j: int, chords: Floats, polygons: Records) -> tuple[int, int]:
        """Return the number of proposals at row j, or -1 to abandon the sweep, and that of live pieces."""
        state = self._moments, self._pieces, polygons, self._count
        while True:
            made, alive, searched = proposals.propose(rows, j, chords, *state, self._scratch, self._proposals)
            self._work += _ROW + _PIECE * alive + _SEARCH * searched + _PROPOSAL * made
            if made <= len(self._proposals):
                return made, alive
            if made > _MAX_PIECES:
                return -1, alive
            self._proposals = _grown(self._proposals, made)

    def _remove_dominated(self, made: int) -> None:
        buckets = min(1 << (made // _PROPOSALS_PER_BUCKET >> 1).bit_length(), _MAX_BUCKETS)
        slopes = np.sort(self._proposals["slope"][: made : max(made // (2 * buckets), 1)])
        edges = slopes[np.arange(1, buckets) * len(slopes) // buckets]
        while (
            size := dominance.file_proposals(self._proposals, made, edges, self._buckets, self._entries)
        ) > len(self._entries):
            # Long segments are filed many times. If that takes too much room, there are fewer buckets.
            if size > 8 * _MAX_PIECES:
                edges = edges[1::2].copy()
            else:
                self._entries = _grown(self._entries, size)
        looked, compared = dominance.remove_dominated(
            *(self._moments, self._pieces, self._polygons, self._count),
            *(self._proposals, edges, self._buckets, self._entries),
        )
        self._work += _LOOK * (looked + 4 * size) + _COMPARISON * compared

    def _end_at(self, j: int) -> tuple[float | None, Record | None]:
        """Return the bound if row j were the last, and the cheapest proposal that meets condition (d) there.

        The bound is None if the numbers have overflowed.
        """
        # Condition (d) clips the polygons, so it is applied to a copy.
        polygons = self._polygons[: self._count].view(np.uint8).copy().view(POLYGON)
        made = self._propose(self._rows[: j + 1], j, np.zeros((4, 1)), polygons)[0]
        if made <= 0:
            return self._ceiling if made == 0 else None, None
        ends = self._proposals[:made]
        # A parabola lies above its tangent at the centre.
        drops = np.abs(ends["gradient"]) * ends["high"] + ends["cost_error"]
        bound = float((ends["cost"] - drops - 8 * UNIT_ROUNDOFF * (np.abs(ends["cost"]) + drops)).min())
        if not np.isfinite(bound):
            return None, None
        return min(bound, self._ceiling), ends[np.argmin(ends["cost"] + drops)]

    def _trace(self, serial: int, value: float, slope: float) -> BrokenLine:
        """Return the fit of a piece whose last line has this `value` at the last x, and this `slope`."""
        x, knots, changes = self._rows["x"], [], []
        position = x[-1]
        while serial:
            serial, origin, in_gap, centre, earlier, turn = self._ancestors[serial].tolist()
            value, position = value - slope * (position - x[origin]), x[origin]
            shift = 0.0
            if in_gap:
                shift = (centre - value) / (slope - earlier) if slope != earlier else 0.0
                value = centre
            else:
                earlier += turn * (value - centre)
            knots.append(np.clip(position + shift, position, x[origin + 1]))
            changes.append(slope - earlier)
            slope = earlier
        return BrokenLine(value - slope * position, slope, np.array(knots[::-1]), np.array(changes[::-1]))


def _grown(array: Records, size: int) -> Records:
    """Return the array if it has room for `size` records, or else a larger copy of it."""
    if size <= len(array):
        return array
    larger = np.zeros(2 * size, array.dtype)
    # NumPy copies bytes much faster than it copies records.
    larger.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return larger
