"""Repeat the sweep with ever closer chords, within a budget of work.

Every sweep that ends gives a valid bound, whatever its chords and its ceiling are. So this module only decides
which sweeps are worth their work, except that it hands the first sweep's bounds on to the later ones.

The first sweep runs from right to left, so its prefixes bound what any fit pays for the rows after each one.
If a later sweep's chords are at least some share of the first one's, the same share of those bounds holds for
it. It can then discard a partial fit as soon as that leaves too little of the ceiling for the remaining rows.

The gap of a sweep is about proportional to the error of its chords, and so falls with the square of their
number. The first sweep has a few chords. Its gap and its work then predict how many the next one needs, and
can afford.
"""

from typing import NamedTuple, Self

import numpy as np

from cvxrelu.bounds.concave_program.chords import ChordMaker, Chords
from cvxrelu.bounds.concave_program.rows import BrokenLine, Rows
from cvxrelu.numerics import Clock, Floats
from cvxrelu.penalties import Penalty

_MAX_CHORDS, _MAX_LEVELS = 400, 10
# The first sweep has four chords, and one fewer for each of these numbers of rows that is reached.
_ROWS_FOR_FEWER_CHORDS = (500, 2500)
# The work of a sweep grows about as this power of the number of chords, and a sweep has at most this many
# times the chords of the one before, so that the prediction stays good.
_WORK_POWER, _MAX_GROWTH = 1.25, 12.0
# The bounds of the first sweep leave about this share of the work of a later one.
_SHARE_AFTER_PRUNING = 0.6
# A sweep that would add fewer chords than this is not worth its work.
_MIN_GROWTH = 1.15
# Nor is a sweep worth its work if it cannot close this share of the gap.
_MIN_SHARE_OF_GAP = 0.1
# The chords are closest up to this multiple of the largest weight that has been seen.
_HEADROOM = 1.5
# Two sweeps over n rows take at least about n (_WORK_PER_ROW + _WORK_PER_PAIR n) units of work.
_WORK_PER_ROW, _WORK_PER_PAIR = 50_000, 100


class Level(NamedTuple):
    """A sweep's proven lower `bound`, and the relaxed optimum if that is below the known objective."""

    bound: float
    winner: BrokenLine | None


class ConcaveProgram:
    """The program for one problem, with the state of its refinement and the `work` that it has done."""

    def __init__(self, rows: Rows, penalty: Penalty, alpha: float, budget: float) -> None:
        self._rows, self._penalty, self._alpha, self._budget = rows, penalty, alpha, budget
        self.work, self._levels = 0.0, 0
        # These describe the last sweep, in the units of the rows. No bound is known before the first.
        self._bound, self._error, self._typical, self._count, self._last_work = -np.inf, 0.0, 0.0, 0, 0.0
        self._largest_weight, self._undercharge, self._stalled = 0.0, np.inf, False
        self._first: tuple[Chords, Floats] | None = None

    @classmethod
    def of(
        cls,
        x: Floats,
        y: Floats,
        weights: Floats,
        penalty: Penalty,
        alpha: float,
        *,
        budget: float,
        penalize_bias: bool = True,
        unit_weight: float = 1.0,
    ) -> Self | None:
        """Return the program for rows that are sorted by x, or None if they are too many or do not suit it.

        The `weights` are positive and have a sum of about 1. `unit_weight` is the outer weight that a slope
        change of 1 at x = 0 needs. The `budget` is in units of about a nanosecond.
        """
        distinct = np.count_nonzero(np.diff(x)) + 1.0
        if distinct * (_WORK_PER_ROW + _WORK_PER_PAIR * distinct) > budget:
            return None
        rows = Rows.of(x, y, weights, penalize_bias, unit_weight)
        return None if rows is None else cls(rows, penalty, alpha, budget)

    def refine(self, objective: float, sizes: Floats, goal: float, clock: Clock) -> Level | None:
        """Run the next sweep, or return None if the goal is met or no further sweep would end or help.

        `objective` and `sizes` are the objective and the outer weights of the best network that is known.
        `goal` is the difference between that objective and the bound that is good enough.
        """
        rows = self._rows
        # The scaled targets have a mean square of at most 2, so the optimum costs at most 1.
        ceiling, goal = min(rows.scaled_cost(objective) * (1 + 1e-9), 2.0), goal / rows.scale**2
        if self._stalled or self._levels == _MAX_LEVELS or clock.expired or not ceiling > 1e-100:
            return None
        gap = ceiling - self._bound
        if gap <= goal or self._undercharge < _MIN_SHARE_OF_GAP * gap:
            return None
        maker = ChordMaker(rows, self._penalty, self._alpha, ceiling)
        if not maker.usable:
            return None
        typical = _HEADROOM * max(sizes.max(initial=0) / rows.scale, self._largest_weight) or 1.0
        error = self._next_error(maker, typical, gap, goal, len(sizes))
        if error is None:
            return None
        chords = maker.chords(error, typical)

        bound, winner, work = self._sweep(chords, ceiling, clock)
        self.work, self._levels = self.work + work, self._levels + 1
        if bound is None:
            self._stalled = True
            return None
        self._stalled = winner is None
        if winner is not None:
            weights = np.abs(winner.changes) * np.interp(winner.knots, rows.x, rows.rho)
            self._largest_weight = float(weights.max(initial=0))
            # Closer chords can raise the bound by no more than these ones undercharge the winner. The rest of
            # the gap comes from rho, from rounding, or from the known network.
            charged = chords(weights).sum()
            owed = self._alpha * self._penalty.value(weights * rows.scale).sum() / rows.scale**2
            self._undercharge = float(owed - charged)
        self._bound, self._error, self._typical = max(bound, self._bound), error, typical
        self._count, self._last_work = (
            len(chords.slopes),
            work * (_SHARE_AFTER_PRUNING if self._levels == 1 else 1),
        )
        return Level(rows.original_bound(bound), None if winner is None else rows.original_line(winner))

    def _sweep(
        self, chords: Chords, ceiling: float, clock: Clock
    ) -> tuple[float | None, BrokenLine | None, float]:
        """Run one sweep, and return its bound, its winner and its work."""
        # Numba is slow to import, so it is loaded only when a sweep is certain to run.
        from cvxrelu.bounds.concave_program.sweep import Sweep

        budget = self._budget - self.work
        if self._first is not None:
            first_chords, to_go = self._first
            return Sweep(self._rows, chords, ceiling, chords.share_of(first_chords) * to_go).run(
                budget, clock
            )[:3]
        bound, winner, work, prefixes = Sweep(self._rows.mirrored(), chords, ceiling).run(
            budget, clock, with_prefixes=True
        )
        if prefixes is not None:
            self._first = chords, np.append(prefixes[-2::-1], 0)
        return bound, winner and winner.mirrored(), work

    def _next_error(
        self, maker: ChordMaker, typical: float, gap: float, goal: float, kinks: int
    ) -> float | None:
        """Return the error of the chords for the next sweep, or None if no sweep is worth its work."""
        if not self._levels:
            count = 4 - sum(len(self._rows) >= rows for rows in _ROWS_FOR_FEWER_CHORDS)
            return max(maker.error_for(count, typical), goal / max(kinks, 1) / 2)
        affordable = (0.85 * max(self._budget - self.work, 0) / self._last_work) ** (1 / _WORK_POWER)
        count = int(min(self._count * min(affordable, _MAX_GROWTH), _MAX_CHORDS))
        # Where the winner has outgrown the close chords, the gap says little about their error.
        outgrown = self._largest_weight > self._typical
        if count < (1 if outgrown else _MIN_GROWTH) * self._count:
            return None
        wanted = self._error * min(0.85 * goal / gap, 0.6)
        if outgrown:
            wanted = max(wanted, min(self._error, goal / max(kinks, 1)))
        return max(wanted, maker.error_for(count, typical))
