"""Proven maxima of |P(t)| / (1 + t^2)^(power / 2) on intervals, for polynomials P with vector values.

On an interval, P is a mixture of its Bernstein coefficients, and the convex denominator is no less than the same
mixture of as many points of a tangent. So the largest of their ratios is a bound. Intervals are halved until that
bound meets the values that were seen.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from cvxrelu.numerics import Floats, Ints, sizes_of

_MOST_HALVINGS = 100
_PRECISION = 1e-12


@dataclass(frozen=True)
class Ratios:
    """Each piece has `coefficients` (degree + 1, m) in rising powers of t - `centre`, and two `ends` in the same units.

    The `margin` is the most by which rounding can have lowered a bound.
    """

    coefficients: Floats
    ends: Floats
    centre: float
    power: int
    margin: float

    def norms(self, t: Floats) -> Floats:
        """Return the denominator."""
        return np.asarray(np.hypot(1, t + self.centre) ** self.power)

    def __call__(self, pieces: Ints, t: Floats) -> Floats:
        """Return the ratio at a point of each of these pieces."""
        return np.asarray(self._expanded(pieces, t, 1)[0] / self.norms(t)[:, None])

    def maxima(self, threshold: float) -> tuple[Floats, Floats, float]:
        """Return the best point that was seen on each piece, the ratio's size there, and a bound but for the margin."""
        pieces, (low, high) = np.arange(len(self.coefficients)), self.ends
        at_ends = np.array([sizes_of(self(pieces, side)) for side in self.ends])
        places: Floats = self.ends[at_ends.argmax(axis=0), pieces]
        heights, peak = at_ends.max(axis=0), 0.0
        for _ in range(_MOST_HALVINGS):
            ceilings = self._ceilings(pieces, low, high)
            needed = np.maximum(heights[pieces], min(threshold, heights.max()))
            unsettled = ceilings > needed * (1 + _PRECISION) + self.margin / 8
            peak = max(peak, ceilings[~unsettled].max(initial=0))
            if not unsettled.any() or unsettled.sum() > 1e5 + 4 * len(heights):
                break
            pieces, low, high = pieces[unsettled], low[unsettled], high[unsettled]
            middle = (low + high) / 2
            seen = sizes_of(self(pieces, middle))
            np.maximum.at(heights, pieces, seen)
            places[pieces[seen == heights[pieces]]] = middle[seen == heights[pieces]]
            pieces, low, high = np.tile(pieces, 2), np.append(low, middle), np.append(middle, high)
        return places, heights, max(peak, ceilings.max())

    def _expanded(self, pieces: Ints, t: Floats, count: int) -> Floats:
        """Return the first Taylor coefficients at t, by Horner's rule."""
        terms = self.coefficients[pieces].transpose(1, 0, 2)
        for done in range(count):
            for index in range(len(terms) - 2, done - 1, -1):
                terms[index] += t[:, None] * terms[index + 1]
        return terms[:count]

    def _ceilings(self, pieces: Ints, low: Floats, high: Floats) -> Floats:
        count, middle = self.coefficients.shape[1], (low + high) / 2
        orders = np.arange(count)
        scaled = self._expanded(pieces, low, count) * ((high - low) ** orders[:, None])[:, :, None]
        to_bernstein = [[comb(i, j) / comb(count - 1, j) for j in orders] for i in orders]
        controls = np.hypot.reduce(np.abs(np.tensordot(to_bernstein, scaled, 1)), axis=2)
        height, position = self.norms(middle), middle + self.centre
        rise = self.power * height * position / (1 + position**2)
        shares = (orders / (count - 1))[:, None]
        tangent = height + rise * ((1 - shares) * (low - middle) + shares * (high - middle))
        # On a long interval the tangent falls too low, and the least norm serves instead.
        least = self.norms(np.clip(-self.centre, low, high))
        return np.asarray((controls / np.where(tangent.min(axis=0) > height / 2, tangent, least)).max(axis=0))
