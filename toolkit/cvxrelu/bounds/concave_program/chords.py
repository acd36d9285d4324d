"""The chords of the penalty: a concave, piecewise linear psi that lies below alpha phi.

A line that lies below a concave function at both ends of an interval lies below it on all of the interval.
Each chord is lowered by 1e-12 of the penalty at its ends, which covers the 1e-13 to which `Penalty.value` is
accurate and the rounding here. So the least of the chords is below alpha phi from 0 to the last end. No fit
in normal form that costs less than the ceiling has a greater weight: either the data rule it out, or it alone
costs the ceiling.

The floats a_k and b_k then define the relaxed problem exactly. They are strictly monotone, so a chord can be
the least only between its crossings with its two neighbours. Those have three roundings each, and are moved
outwards.
"""

from typing import NamedTuple

import numpy as np

from cvxrelu.bounds.concave_program.rows import Rows
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats
from cvxrelu.penalties import Penalty

_LOWERING = 1 - 1e-12
# The ends of the chords are chosen from a geometric grid of this many points, which spans this ratio.
_GRID_POINTS, _GRID_SPAN = 8000, 1e16


class Chords(NamedTuple):
    """The lines `intercepts` + `slopes` t, each of which can be the least only for t from `lows` to `highs`.

    All are in the units of the `Rows`. The slopes fall and are not negative, and the intercepts rise from 0.
    """

    intercepts: Floats
    slopes: Floats
    lows: Floats
    highs: Floats

    def __call__(self, weights: Floats) -> Floats:
        """Return psi at each weight."""
        return np.asarray((self.intercepts + self.slopes * weights[:, None]).min(axis=1))

    def share_of(self, other: "Chords") -> float:
        """Return a factor of at most 1 by which the psi of the `other` chords lies below this one.

        The other psi is at most its chord k on that chord's range, and this psi is concave. So it is enough to
        compare those two at the ends of each range, up to the largest weight that these chords allow.
        """
        largest = self.highs[-1]
        ends = np.array([other.lows, np.append(other.highs[:-1], largest)]).clip(max=largest)
        needed = (ends > 0) & (other.lows <= largest)
        ratios = self(ends[needed]) / (other.intercepts + other.slopes * ends)[needed]
        return float(ratios.min(initial=1.0)) * (1 - 16 * UNIT_ROUNDOFF)


class ChordMaker:
    """The penalty, tabulated over all weights that a fit can have if it costs at most `ceiling`."""

    def __init__(self, rows: Rows, penalty: Penalty, alpha: float, ceiling: float) -> None:
        self._max_weight, self._ceiling = rows.max_weight(ceiling), ceiling

        def tabulate(end: float) -> tuple[Floats, Floats]:
            weights = np.append(0.0, end * np.geomspace(1 / _GRID_SPAN, 1, _GRID_POINTS))
            return weights, alpha * penalty.value(weights * rows.scale) / rows.scale**2

        weights, costs = tabulate(self._max_weight * (1 + 1e-9))
        too_costly = np.flatnonzero(costs * _LOWERING > ceiling)
        end = weights[too_costly[0]] * (1 + 1e-9) if len(too_costly) else weights[-1]
        self._weights, self._costs = tabulate(end)
        # On an interval, the error of a chord is about an eighth of the square of the integral of
        # sqrt(-phi'').
        slopes = np.diff(self._costs) / np.diff(self._weights)
        noise = 1e-12 * self._costs[2:] / np.diff(self._weights)[1:]
        self._bends = np.sqrt(np.maximum(-np.diff(slopes) - noise, 0) * np.diff(self._weights)[1:])

    @property
    def usable(self) -> bool:
        """Whether the tabulated penalty is finite, and far enough from underflow for its accuracy to hold."""
        return bool(((self._costs >= 0) & (self._costs < 1e100)).all() and self._costs[-1] > 1e-150)

    def error_for(self, count: float, typical: float) -> float:
        """Return the error of a chord at which about `count` chords are needed."""
        return float((self._lengths(typical)[-1] / count) ** 2 / 8)

    def chords(self, error: float, typical: float) -> Chords:
        """Return chords with about this `error` up to the weight `typical`, and a larger one beyond."""
        lengths = self._lengths(typical)
        count = max(int(np.ceil(lengths[-1] / np.sqrt(8 * error) - 1e-9)), 1) if error > 0 else 1
        inner = np.searchsorted(lengths, np.linspace(0, lengths[-1], count + 1)[1:-1]) + 1
        ends = np.unique(np.concatenate([[0], inner, [_GRID_POINTS]]))
        while True:
            weights, costs = self._weights[ends], self._costs[ends] * _LOWERING
            slopes = np.maximum(np.diff(costs) / np.diff(weights), 0)
            intercepts = np.minimum(costs[:-1] - slopes * weights[:-1], costs[1:] - slopes * weights[1:])
            intercepts[0] = 0.0
            # Where the penalty is straight to within rounding, two chords become one.
            straight = np.flatnonzero((np.diff(slopes) >= 0) | (np.diff(intercepts) <= 0))
            if not len(straight):
                break
            ends = np.delete(ends, straight[0] + 1)
        crossings = np.diff(intercepts) / -np.diff(slopes)
        affordable = self._ceiling / slopes[-1] if slopes[-1] > 0 else np.inf
        highs = np.append(crossings, min(self._max_weight, affordable)) * (1 + 8 * UNIT_ROUNDOFF)
        return Chords(intercepts, slopes, np.append(0.0, crossings) * (1 - 8 * UNIT_ROUNDOFF), highs)

    def _lengths(self, typical: float) -> Floats:
        """Return the running integral of sqrt(-phi''), in which weights beyond `typical` count less."""
        return np.cumsum(self._bends * np.minimum(typical / self._weights[1:-1], 1))
