"""Proven maxima of |P(t)| / (1 + t^2)^(power / 2) on intervals, for polynomials P with vector values.

On an interval, P(t) is a convex combination of its Bernstein coefficients. The denominator is convex, so it
lies above its tangent, and the tangent is the same convex combination of its values at equally spaced points.
So the largest ratio of a coefficient's norm to the matching value of the tangent is an upper bound. Intervals
are bisected until that bound is close to the values that were seen. The same holds for any
convex, positively homogeneous measure of size in place of the norm, such as the norm of the positive part.

The arithmetic has the precision of the coefficients.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from cvxrelu.numerics import Floats, Ints, relu

_MAX_BISECTIONS = 100
_RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Ratios:
    """A piecewise function P(t) / (1 + t^2)^(power / 2), where P is a polynomial on each piece.

    `coefficients` has shape (pieces, degree + 1, m), in rising powers of t - `centre`. `ends` (2, pieces)
    holds the two ends of each piece. The ends, and the positions that the methods take and return, are
    measured from `centre` too. `margin` is the most by which rounding can have lowered a bound. If there are
    `origins`, each piece's powers are of the distance from its own origin instead. With `one_sided`, only the
    positive entries of P count.
    """

    coefficients: Floats
    ends: Floats
    centre: float
    power: int
    margin: float
    origins: Floats | None = None
    one_sided: bool = False

    def sizes(self, values: Floats) -> Floats:
        """Return the size of each vector along the last axis."""
        return np.asarray(np.hypot.reduce(relu(values) if self.one_sided else np.abs(values), axis=-1))

    def about(self, origins: Floats) -> Floats:
        """Return the coefficients of each piece in powers of the distance from these origins."""
        pieces, count = np.arange(len(origins)), self.coefficients.shape[1]
        return self._taylor_coefficients(pieces, origins, count).transpose(1, 0, 2)

    def norms(self, t: Floats) -> Floats:
        """Return the denominator at the positions `t`."""
        return np.asarray(np.hypot(1, t + self.centre) ** self.power)

    def __call__(self, pieces: Ints, t: Floats) -> Floats:
        """Return the ratio at position t[i] of piece pieces[i], for each i."""
        return np.asarray(self._taylor_coefficients(pieces, t, 1)[0] / self.norms(t)[:, None])

    def maxima(self, threshold: float) -> tuple[Floats, Floats, float]:
        """Return the best position seen on each piece, the ratio's norm there, and a bound over all pieces.

        The caller must add `margin` to the bound. A piece is not refined once its bound is below both
        `threshold` and the largest value seen on any piece.
        """
        pieces, (low, high) = np.arange(len(self.coefficients)), self.ends
        at_ends = np.array([self.sizes(self(pieces, side)) for side in self.ends])
        positions: Floats = self.ends[at_ends.argmax(axis=0), pieces]
        heights, peak = at_ends.max(axis=0), 0.0
        for _ in range(_MAX_BISECTIONS):
            bounds = self._upper_bounds(pieces, low, high)
            needed = np.maximum(heights[pieces], min(threshold, heights.max()))
            too_loose = bounds > needed * (1 + _RELATIVE_TOLERANCE) + self.margin / 8
            peak = max(peak, bounds[~too_loose].max(initial=0))
            if not too_loose.any() or too_loose.sum() > 1e5 + 4 * len(heights):
                break
            pieces, low, high = pieces[too_loose], low[too_loose], high[too_loose]
            middle = (low + high) / 2
            seen = self.sizes(self(pieces, middle))
            np.maximum.at(heights, pieces, seen)
            positions[pieces[seen == heights[pieces]]] = middle[seen == heights[pieces]]
            pieces, low, high = np.tile(pieces, 2), np.append(low, middle), np.append(middle, high)
        return positions, heights, max(peak, bounds.max())

    def _taylor_coefficients(self, pieces: Ints, t: Floats, count: int) -> Floats:
        """Return the first `count` Taylor coefficients of P at `t` on each piece, by Horner's rule."""
        terms = self.coefficients[pieces].transpose(1, 0, 2)
        t = t if self.origins is None else t - self.origins[pieces]
        for done in range(count):
            for index in range(len(terms) - 2, done - 1, -1):
                terms[index] += t[:, None] * terms[index + 1]
        return terms[:count]

    def _upper_bounds(self, pieces: Ints, low: Floats, high: Floats) -> Floats:
        """Return an upper bound on the ratio's norm on each interval from `low` to `high` of these pieces."""
        count, middle = self.coefficients.shape[1], (low + high) / 2
        orders = np.arange(count)
        scaled = self._taylor_coefficients(pieces, low, count) * ((high - low) ** orders[:, None])[:, :, None]
        pascal = binomials(count).astype(scaled.dtype)
        bernstein_norms = self.sizes(np.tensordot(pascal / pascal[-1], scaled, 1))
        height, position = self.norms(middle), middle + self.centre
        slope = self.power * height * position / (1 + position**2)
        fractions = (orders / (count - 1))[:, None]
        tangent = height + slope * ((1 - fractions) * (low - middle) + fractions * (high - middle))
        # On a long interval the tangent can fall far below the denominator. The minimum of the denominator on
        # the interval is then used instead.
        min_denominator = self.norms(np.clip(-self.centre, low, high))
        return np.asarray(
            (bernstein_norms / np.where(tangent.min(axis=0) > height / 2, tangent, min_denominator)).max(
                axis=0
            )
        )


def binomials(count: int) -> Ints:
    """Return the first rows of Pascal's triangle, as a square matrix."""
    return np.array([[comb(n, k) for k in range(count)] for n in range(count)], dtype=np.intp)
