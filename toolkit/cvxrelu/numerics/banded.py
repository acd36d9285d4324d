"""The banded form of the loss: between two kinks, only five moments of the data matter."""

from functools import cached_property

import numpy as np
from scipy import sparse

from cvxrelu.numerics.arrays import Floats, Ints, Mask, row_dots
from cvxrelu.numerics.least_squares import Block, LeastSquares, assemble
from cvxrelu.numerics.moments import Moments


class Segments:
    """The data cut at some kinks, with the least-squares line of each segment.

    A function that is a line on each segment is described by its *state*: its values at the
    segments' centres, followed by its slopes. Its loss is |scale * state - target|^2 / 2 + floor.

    With S segments, a neuron that is active from segment i on has *side* i, and one that is active
    before segment i has side S + 1 + i. `sides` holds that of each kink, given the number of
    rows `below` it and whether it faces `left`. Side 0 is all the data.
    """

    def __init__(self, moments: Moments, below: Ints, left: Ints) -> None:
        self.span = float(moments.x[-1] - moments.x[0]) or 1.0
        cuts = np.concatenate([below, (0, len(moments.x))])
        cuts.sort()
        cuts = np.concatenate([(0,), cuts[1:][cuts[1:] > cuts[:-1]]])
        self.count = len(cuts) - 1
        self.sides: Ints = cuts.searchsorted(below) + len(cuts) * left
        fits = moments.between(cuts)
        self.centres, self.floor = fits.centre, float(fits.rest.sum()) / 2
        self.scale: Floats = np.sqrt(np.concatenate([fits.mass, fits.spread]))
        self.target: Floats = self.scale * np.concatenate([fits.level, fits.slope])

    def misfit(self, sides: Ints, lines: Floats, affine: Floats | float = 0.0) -> Floats:
        """Return target - scale * state for `affine` plus the `lines`, each on its side."""
        jumps = np.zeros((2 * self.count + 2, 2))
        jumps[0] = affine
        np.add.at(jumps, sides, lines)
        total = jumps[: self.count].cumsum(axis=0) + jumps[: self.count + 1 : -1].cumsum(axis=0)[::-1]
        slopes = total[:, 0]
        misfit: Floats = self.target - self.scale * np.concatenate(
            [slopes * self.centres + total[:, 1], slopes]
        )
        return misfit

    def gradients(self, misfit: Floats) -> Floats:
        """Return the gradient of p for each side, for the residual that `misfit` stands for."""
        terms = (self.scale * misfit).reshape(2, -1)[::-1]
        terms[0] += terms[1] * self.centres
        return self.active_sums(terms.T)

    def active_sums(self, terms: Floats) -> Floats:
        """Sum a row of terms for each segment over each side."""
        sums = np.zeros((2 * self.count + 2, terms.shape[1]))
        sums[: self.count], sums[self.count + 2 :] = terms[::-1].cumsum(axis=0)[::-1], terms.cumsum(axis=0)
        return sums


class BandedLeastSquares(LeastSquares):
    """The loss in the coefficients of some `lines` (M, 2), each active on its side."""

    def __init__(self, segments: Segments, sides: Ints, lines: Floats) -> None:
        self._segments, self._sides, self._lines = segments, sides, lines
        self._left: Mask = sides > segments.count
        self._first: Ints = sides % (segments.count + 1)

    @cached_property
    def scale(self) -> Floats:
        # Slopes are measured over the range of the data, so that the whole state has one unit.
        return self._padded(self._segments.scale / np.repeat([1, self._segments.span], self._segments.count))

    @cached_property
    def target(self) -> Floats:
        return self._padded(self._segments.target)

    def _padded(self, state: Floats) -> Floats:
        return np.concatenate([state, 0 * state]) if self._left.any() else state

    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
        """Each segment's line is that of the one before, plus the lines that switch on between them.

        A line that faces left is on from the start and switches off at its kink. The sum of those
        is carried to the start by further states, since one long row would fill a factorisation.
        No entry divides by a distance between kinks, so nearly repeated points do no harm.
        """
        centres, first, left = self._segments.centres, self._first, self._left
        count, size = len(centres), len(self.scale)
        later = np.arange(1, count)
        chain: list[Block] = [
            (np.arange(size), np.arange(size), 1.0),
            (later, later - 1, -1.0),
            (later, count + later - 1, -np.diff(centres) / self._segments.span),
            (count + later, count + later - 1, -1.0),
        ]
        a, b = self._lines.T
        on = np.flatnonzero((first < count) & ((first > 0) | ~left))
        signs = np.where(left[on], -1, 1)
        links: list[Block] = [
            (first[on], on, signs * (a[on] * centres[first[on]] + b[on])),
            (count + first[on], on, signs * a[on] * self._segments.span),
        ]
        if left.any():
            early = np.flatnonzero(left & (first > 0))
            for part, entries in ((0, a * centres[0] + b), (count, a * self._segments.span)):
                carry = 2 * count + part
                chain += [
                    (np.array([part]), np.array([carry]), -1.0),
                    (carry + later - 1, carry + later, -1.0),
                ]
                links += [(carry + first[early] - 1, early, entries[early])]
        return assemble(chain, (size, size)), assemble(links, (size, len(first)))

    def matrix(self) -> Floats:
        segments, (a, b) = self._segments, self._lines.T
        active = (np.arange(segments.count)[:, None] >= self._first) != self._left
        states: Floats = np.concatenate([(segments.centres[:, None] * a + b) * active, a * active])
        return segments.scale[:, None] * states

    def column_squares(self) -> Floats:
        segments = self._segments
        mass, spread = segments.scale.reshape(2, -1) ** 2
        middle = float(mass @ segments.centres)
        offsets = segments.centres - middle
        moments = np.column_stack([mass * offsets**2 + spread, mass * offsets, mass])
        second, first, zeroth = segments.active_sums(moments)[self._sides].T
        a, b = self._lines[:, 0], self._lines @ np.array([middle, 1])
        even = a**2 * second + b**2 * zeroth
        squares: Floats = np.maximum(even + 2 * a * b * first, 1e-15 * even)  # not lost to cancellation
        return squares

    def correlations(self, coefficients: Floats) -> Floats:
        misfit = self._segments.misfit(self._sides, coefficients[:, None] * self._lines)
        return row_dots(self._segments.gradients(misfit)[self._sides], self._lines)
