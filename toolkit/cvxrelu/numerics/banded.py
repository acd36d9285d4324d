"""The least-squares loss for one input, in a banded form whose size depends only on the number of kinks.

Between two neighbouring kinks a network is a line, so the loss there depends on only five moments of the
data, apart from a constant.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from cvxrelu.numerics.arrays import Floats, Ints, Mask, row_dots
from cvxrelu.numerics.least_squares import Block, LeastSquares, assemble
from cvxrelu.numerics.moments import Moments


class Segments:
    """The sorted data cut into segments at some kinks, with the least-squares line of each segment.

    A function that is a line on each segment is described by its *state*: its values at the centres of the
    segments, followed by its slopes. Its loss is |scale * state - target|^2 / 2 + floor, where `floor` is the
    loss of the segments' own least-squares lines.

    A *side* is a number that says on which of the S segments a neuron is active. Side i means from segment i
    onwards, so side 0 is all the data. Side S + 1 + i means before segment i.

    For each kink, `below` gives the number of rows below it, and `left` is 1 if its neuron is active to the
    left and otherwise 0. The attribute `sides` holds the side of each of those neurons.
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
        """Return target - scale * state, for the function that is `affine` plus the sum of the `lines`.

        Each line is a row (slope, intercept), and is active only on its entry of `sides`. `affine` is a line
        that is active everywhere.
        """
        line_per_side = np.zeros((2 * self.count + 2, 2))
        line_per_side[0] = affine
        np.add.at(line_per_side, sides, lines)
        line_per_segment = (
            line_per_side[: self.count].cumsum(axis=0)
            + line_per_side[: self.count + 1 : -1].cumsum(axis=0)[::-1]
        )
        slopes = line_per_segment[:, 0]
        misfit: Floats = self.target - self.scale * np.concatenate(
            [slopes * self.centres + line_per_segment[:, 1], slopes]
        )
        return misfit

    def gradients(self, misfit: Floats) -> Floats:
        """Return the gradient of p with respect to the node, with one row for each side.

        The dual vector of this p is the weighted residual of the function for which `misfit` was computed.
        """
        terms = (self.scale * misfit).reshape(2, -1)[::-1]
        terms[0] += terms[1] * self.centres
        return self.active_sums(terms.T)

    def active_sums(self, terms: Floats) -> Floats:
        """Given a row of `terms` for each segment, return for each side the sum over its active segments."""
        sums = np.zeros((2 * self.count + 2, terms.shape[1]))
        sums[: self.count], sums[self.count + 2 :] = terms[::-1].cumsum(axis=0)[::-1], terms.cumsum(axis=0)
        return sums


class BandedLeastSquares(LeastSquares):
    """The least-squares loss as a function of the coefficients of M lines, each active on part of the data.

    `lines` (M, 2) holds rows (slope, intercept), and `sides` says where each is active, as `Segments`
    defines.
    """

    def __init__(self, segments: Segments, sides: Ints, lines: Floats) -> None:
        self._segments, self._sides, self._lines = segments, sides, lines
        self._is_leftward: Mask = sides > segments.count
        self._switch_segment: Ints = sides % (segments.count + 1)

    @cached_property
    def scale(self) -> Floats:
        # In this state each slope is multiplied by the range of x, so that all entries have the same units.
        return self._padded(self._segments.scale / np.repeat([1, self._segments.span], self._segments.count))

    @cached_property
    def target(self) -> Floats:
        return self._padded(self._segments.target)

    def _padded(self, state: Floats) -> Floats:
        """Append zeros for the extra states that `lifted` needs if any line is active to the left."""
        return np.concatenate([state, 0 * state]) if self._is_leftward.any() else state

    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
        """Return the sparse matrices (chain, links) for which chain @ state = links @ coefficients.

        The equations say that each segment's line equals the previous segment's line, plus the lines that
        switch on between the two.

        A line that is active to the left is on from the first segment, and switches off at its kink. Extra
        states carry the sum of those lines back to the first segment, because a single long row would cause
        fill-in in a factorisation. No entry divides by a distance between kinks, so nearly repeated points do
        no harm.
        """
        centres, switch, left = self._segments.centres, self._switch_segment, self._is_leftward
        count, size = len(centres), len(self.scale)
        later = np.arange(1, count)
        chain: list[Block] = [
            (np.arange(size), np.arange(size), 1.0),
            (later, later - 1, -1.0),
            (later, count + later - 1, -np.diff(centres) / self._segments.span),
            (count + later, count + later - 1, -1.0),
        ]
        a, b = self._lines.T
        switching = np.flatnonzero((switch < count) & ((switch > 0) | ~left))
        signs = np.where(left[switching], -1, 1)
        links: list[Block] = [
            (
                switch[switching],
                switching,
                signs * (a[switching] * centres[switch[switching]] + b[switching]),
            ),
            (count + switch[switching], switching, signs * a[switching] * self._segments.span),
        ]
        if left.any():
            on_at_start = np.flatnonzero(left & (switch > 0))
            for part, entries in ((0, a * centres[0] + b), (count, a * self._segments.span)):
                carry = 2 * count + part
                chain += [
                    (np.array([part]), np.array([carry]), -1.0),
                    (carry + later - 1, carry + later, -1.0),
                ]
                links += [(carry + switch[on_at_start] - 1, on_at_start, entries[on_at_start])]
        return assemble(chain, (size, size)), assemble(links, (size, len(switch)))

    def matrix(self) -> Floats:
        segments, (a, b) = self._segments, self._lines.T
        active = (np.arange(segments.count)[:, None] >= self._switch_segment) != self._is_leftward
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
        square_terms = a**2 * second + b**2 * zeroth
        # The lower limit stops cancellation from making a sum of squares zero or negative.
        squares: Floats = np.maximum(square_terms + 2 * a * b * first, 1e-15 * square_terms)
        return squares

    def correlations(self, coefficients: Floats) -> Floats:
        misfit = self._segments.misfit(self._sides, coefficients[:, None] * self._lines)
        return row_dots(self._segments.gradients(misfit)[self._sides], self._lines)
