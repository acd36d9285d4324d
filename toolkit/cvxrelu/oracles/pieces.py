"""The oracle for one input whose values, derivatives and integrals are observed, with any number of outputs.

For the neuron that faces one way with its kink at t, p = P(t) / sqrt(1 + t^2), and P is a polynomial of
degree 2 between the points. On an interval, P is a mixture of its three Bernstein coefficients, and the
root is no less than the same mixture of three points of a tangent. So the largest of the three ratios bounds |p|.
Intervals are halved until that bound meets the values that were seen.
"""

from dataclasses import dataclass

import numpy as np

from cvxrelu.numerics import TINY, UNIT, Floats, Ints, running_sums, sizes_of
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Oracle, Pricing

_MOST_HALVINGS = 100
_MOST_NODES = 2000
_PRECISION = 1e-12


class Polynomials:
    """P on each piece, for rows (x, order, q) as `Observations.masses` gives them, and kinks from `start` to `end`.

    The first half of the pieces face right. P jumps where a derivative is observed, so each piece has its own
    values at its `ends`, and the outermost pieces are single points. Positions count from the `centre`.
    """

    def __init__(self, masses: Floats, start: float, end: float, penalize_bias: bool) -> None:
        masses = masses[np.argsort(masses[:, 0], kind="stable")]
        self.penalize_bias, self.centre = penalize_bias, float(exact_centre(np.array([start, end])))
        t, order, q = masses[:, 0] - self.centre, masses[:, 1], masses[:, 2:]
        one, zero = np.ones(len(t)), np.zeros(len(t))
        powers = np.select(
            [order == 0, order == 1], [[t, -one, zero], [one, zero, zero]], [t * t / 2, -t, one / 2]
        )
        terms = powers.T[:, :, None] * q[:, None, :]
        self.points = np.union1d(t, np.array([start, end]) - self.centre)
        passed = running_sums(terms)[np.append(t.searchsorted(self.points), len(t))]
        self.coefficients = np.concatenate([passed[-1] - passed, -passed])
        self.ends = np.tile(
            [np.append(self.points[0], self.points), np.append(self.points, self.points[-1])], 2
        )
        # With E the sum of the terms' sizes, a coefficient errs by 10 u E, and a Bernstein coefficient by under 64 u E.
        farthest = np.abs(self.points).max()
        sizes = [1, farthest + abs(self.centre) * penalize_bias, farthest**2]
        self.margin = 64 * UNIT * float(np.abs(terms).sum(axis=(0, 2)) @ sizes) + TINY

    def norms(self, t: Floats) -> Floats:
        """Return those of the nodes (1, -t)."""
        return np.hypot(1, (t + self.centre) * self.penalize_bias)

    def p(self, pieces: Ints, t: Floats) -> Floats:
        """Return it for a kink on each of these pieces."""
        return self._value(pieces, t) / self.norms(t)[:, None]

    def nodes(self, pieces: Ints, t: Floats) -> Floats:
        """Return the nodes of those kinks."""
        signs = np.where(2 * pieces < len(self.coefficients), 1, -1) / self.norms(t)
        return np.column_stack([signs, -signs * (t + self.centre)])

    def ceilings(self, pieces: Ints, low: Floats, high: Floats) -> Floats:
        """Bound |p| on each interval, but for the `margin`."""
        _, linear, square = self.coefficients[pieces].transpose(1, 0, 2)
        first, middle = self._value(pieces, low), (low + high) / 2
        second = first + ((high - low) / 2)[:, None] * (linear + 2 * low[:, None] * square)
        controls = np.array([sizes_of(each) for each in (first, second, self._value(pieces, high))])
        height = self.norms(middle)
        rise = self.penalize_bias * (middle + self.centre) / height
        left, right = height + rise * (low - middle), height + rise * (high - middle)
        tangent = np.array([left, (left + right) / 2, right])
        # On a long interval the tangent falls too low, and the least norm serves instead.
        least = self.norms(np.clip(-self.centre, low, high))
        return np.asarray(
            (controls / np.where(np.minimum(left, right) > height / 2, tangent, least)).max(axis=0)
        )

    def always_active(self) -> tuple[Floats, Floats]:
        """Return the node, if any, at which |p| peaks among those that are active on the whole range, and p there."""
        constant, linear, _ = self.coefficients[0]
        gradient = np.array([constant - self.centre * linear, -linear])
        direction = np.linalg.svd(gradient)[0][:, 0]
        nodes = np.array([direction, -direction])
        active = (nodes @ [self.points[[0, -1]] + self.centre, [1, 1]]).min(axis=1) >= 0
        nodes = nodes[active & self.penalize_bias]
        return nodes, nodes @ gradient

    def _value(self, pieces: Ints, t: Floats) -> Floats:
        constant, linear, square = self.coefficients[pieces].transpose(1, 0, 2)
        return np.asarray(constant + t[:, None] * (linear + t[:, None] * square))


@dataclass(frozen=True)
class Pieces(Oracle):
    """Its dual is rows (x, order, q), with x from `start` to `end`. At a jump of p, both sides count."""

    start: float
    end: float
    penalize_bias: bool

    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> Pricing:
        table = Polynomials(dual, self.start, self.end, self.penalize_bias)
        places, heights, peak = _maxima(table, threshold)
        inside = (places > table.ends[0]) & (places < table.ends[1])
        tops = np.flatnonzero(inside | (heights >= np.maximum(np.roll(heights, 1), np.roll(heights, -1))))
        nodes, values = table.always_active()
        peak = max(peak, sizes_of(values).max(initial=0)) * (1 + (32 + dual.shape[1]) * UNIT) + table.margin
        nodes = np.vstack([nodes, table.nodes(tops, places[tops])])
        values = np.vstack([values, table.p(tops, places[tops])])
        sizes = sizes_of(values)
        order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > threshold), _MOST_NODES)]
        return Pricing(nodes[order], values[order], float(peak), float(sizes.max()))


def _maxima(table: Polynomials, threshold: float) -> tuple[Floats, Floats, float]:
    """Return the best kink that was seen on each piece, |p| there, and a bound on |p| but for rounding."""
    pieces, (low, high) = np.arange(len(table.coefficients)), table.ends
    at_ends = np.array([sizes_of(table.p(pieces, side)) for side in table.ends])
    places: Floats = table.ends[at_ends.argmax(axis=0), pieces]
    heights, peak = at_ends.max(axis=0), 0.0
    for _ in range(_MOST_HALVINGS):
        ceilings = table.ceilings(pieces, low, high)
        needed = np.maximum(heights[pieces], min(threshold, heights.max()))
        unsettled = ceilings > needed * (1 + _PRECISION) + table.margin / 8
        peak = max(peak, ceilings[~unsettled].max(initial=0))
        if not unsettled.any() or unsettled.sum() > 1e5 + 4 * len(heights):
            break
        pieces, low, high = pieces[unsettled], low[unsettled], high[unsettled]
        middle = (low + high) / 2
        seen = sizes_of(table.p(pieces, middle))
        np.maximum.at(heights, pieces, seen)
        places[pieces[seen == heights[pieces]]] = middle[seen == heights[pieces]]
        pieces, low, high = np.tile(pieces, 2), np.append(low, middle), np.append(middle, high)
    return places, heights, max(peak, ceilings.max())
