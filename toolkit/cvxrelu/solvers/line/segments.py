"""The banded form of the loss: between two kinks, only five moments of the data matter."""

import numpy as np
from scipy import sparse

from cvxrelu.arrays import Floats, Ints, Mask, row_dots
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers.least_squares import Block, LeastSquares, assemble


class Segments:
    """The data cut at the kinks of some arcs, with the least-squares line of each segment.

    A function that is a line on each segment is described by its *state*: its values at the
    segments' centres, followed by its slopes. Its loss is |scale * state - target|^2 / 2 + floor.
    """

    def __init__(self, circle: Circle, weights: Floats, values: Floats, arcs: Ints) -> None:
        self.circle = circle
        x = circle.x
        self._cuts = np.unique(np.append(self._rows_below(arcs), [0, len(x)]))
        starts, counts = self._cuts[:-1], np.diff(self._cuts)
        mass = np.add.reduceat(weights, starts)
        self.centres: Floats = np.add.reduceat(weights * x, starts) / mass
        level = np.add.reduceat(weights * values, starts) / mass
        dx, dy = x - np.repeat(self.centres, counts), values - np.repeat(level, counts)
        moments = weights * dx
        spread = np.add.reduceat(moments * dx, starts)
        trend = np.add.reduceat(moments * dy, starts) / np.where(spread > 0, spread, 1)
        self.floor = float(weights @ (dy - np.repeat(trend, counts) * dx) ** 2) / 2
        self.scale: Floats = np.sqrt(np.append(mass, spread))
        self.target: Floats = self.scale * np.append(level, trend)

    def sides(self, arcs: Ints) -> tuple[Ints, Mask]:
        """Return the first segment right of each arc's kink, and whether the arc faces left."""
        return np.searchsorted(self._cuts, self._rows_below(arcs)), arcs >= len(self.circle.points)

    def misfit(self, arcs: Ints, lines: Floats) -> Floats:
        """Return target - scale * state for the sum of `lines`, each on its arc's active side."""
        first, left = self.sides(arcs)
        jumps = np.zeros((len(self._cuts), 2))
        np.add.at(jumps, first, np.where(left[:, None], -lines, lines))
        jumps[0] += lines[left].sum(axis=0)
        slopes, offsets = np.cumsum(jumps[:-1], axis=0).T
        state: Floats = np.append(slopes * self.centres + offsets, slopes)
        return self.target - self.scale * state

    def gradients(self, arcs: Ints, misfit: Floats) -> Floats:
        """Return the gradient of p on each arc, for the residual that `misfit` stands for."""
        level, trend = (self.scale * misfit).reshape(2, -1)
        return self.active_sums(arcs, np.column_stack([level * self.centres + trend, level]))

    def active_sums(self, arcs: Ints, terms: Floats) -> Floats:
        """Sum a row of terms for each segment over each arc's active side."""
        first, left = self.sides(arcs)
        sums = np.zeros((2, len(self._cuts), terms.shape[1]))
        sums[0, :-1], sums[1, 1:] = np.cumsum(terms[::-1], axis=0)[::-1], np.cumsum(terms, axis=0)
        return np.asarray(sums[left.astype(int), first])

    def _rows_below(self, arcs: Ints) -> Ints:
        return self.circle.rows_through[arcs % len(self.circle.points)]


class BandedLeastSquares(LeastSquares):
    """The loss in the coefficients of some `lines` (M, 2), each active on the side of its arc."""

    def __init__(self, segments: Segments, arcs: Ints, lines: Floats) -> None:
        self._segments, self._arcs, self._lines = segments, arcs, lines
        # Slopes are measured over the range of the data, so that the whole state has one unit.
        self._span = float(np.ptp(segments.circle.points[[0, -1]])) or 1.0
        count = len(segments.centres)
        self._padding = 2 * count * bool(segments.sides(arcs)[1].any())
        self.scale = np.pad(segments.scale / np.repeat([1, self._span], count), (0, self._padding))
        self.target = np.pad(segments.target, (0, self._padding))

    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
        """Each segment's line is that of the one before, plus the lines that switch on between them.

        A line that faces left is on from the start and switches off at its kink. The sum of those
        is carried to the start by further states, since one long row would fill a factorisation.
        No entry divides by a distance between kinks, so nearly repeated points do no harm.
        """
        centres, (first, left) = self._segments.centres, self._segments.sides(self._arcs)
        count, size = len(centres), len(self.scale)
        later = np.arange(1, count)
        chain: list[Block] = [
            (np.arange(size), np.arange(size), 1.0),
            (later, later - 1, -1.0),
            (later, count + later - 1, -np.diff(centres) / self._span),
            (count + later, count + later - 1, -1.0),
        ]
        a, b = self._lines.T
        on = np.flatnonzero((first < count) & ((first > 0) | ~left))
        signs = np.where(left[on], -1, 1)
        links: list[Block] = [
            (first[on], on, signs * (a[on] * centres[first[on]] + b[on])),
            (count + first[on], on, signs * a[on] * self._span),
        ]
        if self._padding:
            early = np.flatnonzero(left & (first > 0))
            for part, entries in ((0, a * centres[0] + b), (count, a * self._span)):
                carry = 2 * count + part
                chain += [
                    (np.array([part]), np.array([carry]), -1.0),
                    (carry + later - 1, carry + later, -1.0),
                ]
                links += [(carry + first[early] - 1, early, entries[early])]
        return assemble(chain, (size, size)), assemble(links, (size, len(first)))

    def matrix(self) -> Floats:
        centres, (first, left) = self._segments.centres, self._segments.sides(self._arcs)
        active = (np.arange(len(centres))[:, None] >= first) != left
        a, b = self._lines.T
        states: Floats = np.vstack([(np.outer(centres, a) + b) * active, a * active])
        return self._segments.scale[:, None] * states

    def column_squares(self) -> Floats:
        segments = self._segments
        mass, spread = segments.scale.reshape(2, -1) ** 2
        middle = float(mass @ segments.centres)
        offsets = segments.centres - middle
        moments = np.column_stack([mass * offsets**2 + spread, mass * offsets, mass])
        second, first, zeroth = segments.active_sums(self._arcs, moments).T
        a, b = self._lines[:, 0], self._lines @ np.array([middle, 1])
        even = a**2 * second + b**2 * zeroth
        squares: Floats = np.maximum(even + 2 * a * b * first, 1e-15 * even)  # not lost to cancellation
        return squares

    def correlations(self, coefficients: Floats) -> Floats:
        misfit = self._segments.misfit(self._arcs, coefficients[:, None] * self._lines)
        return row_dots(self._segments.gradients(self._arcs, misfit), self._lines)
