"""The oracle for one input whose values, derivatives and integrals are observed, with any activation and outputs.

For the neuron that faces one way with its kink at t, p = P(t) / (1 + t^2)^(degree / 2), and between the points P is a
polynomial of one degree more than the activation.
"""

from dataclasses import dataclass
from functools import reduce
from math import comb, factorial

import numpy as np

from cvxrelu.activations import RELU, Activation
from cvxrelu.numerics import TINY, UNIT, Floats, Ints, running_sums, sizes_of
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.oracles.ratios import Ratios

_MOST_NODES = 2000


class Polynomials:
    """p on each piece, for rows (x, order, q) as `Observations.masses` gives them, and kinks from `start` to `end`.

    The first half of the pieces face right. P can jump where a derivative is observed, so each piece has its own
    values at its ends, and the outermost pieces are single points. Positions count from the `centre`.
    """

    def __init__(
        self, masses: Floats, start: float, end: float, penalize_bias: bool, activation: Activation
    ) -> None:
        masses, degree = masses[np.argsort(masses[:, 0], kind="stable")], activation.degree
        self.penalize_bias, self.centre = penalize_bias, float(exact_centre(np.array([start, end])))
        x, q = masses[:, 0] - self.centre, masses[:, 2:]
        terms = _in_the_kink(x, (degree - masses[:, 1]).astype(np.intp), degree)[:, :, None] * q[:, None, :]
        self.points = np.union1d(x, np.array([start, end]) - self.centre)
        passed = running_sums(terms)[np.append(x.searchsorted(self.points), len(x))]
        right, left = passed[-1] - passed, (-1) ** degree * passed
        self._degree, self._whole = degree, passed[-1]
        coefficients = np.concatenate([right - activation.leak * left, left - activation.leak * right])
        ends = np.tile([np.append(self.points[0], self.points), np.append(self.points, self.points[-1])], 2)
        # With E the sum of the terms' sizes, a coefficient errs by 12 u E, or twice that with a leak. A Bernstein
        # coefficient mixes them with factors of at most the farthest point's powers, and its own sums add 14 u times
        # three times those powers.
        farthest = np.abs(self.points).max()
        sizes = (farthest + (1 + abs(self.centre)) * penalize_bias) ** np.arange(degree + 2.0)
        sizes[-1] = farthest ** (degree + 1)
        margin = 64 * 3**degree * UNIT * float(np.abs(terms).sum(axis=(0, 2)) @ sizes) + TINY
        self.p = Ratios(coefficients, ends, self.centre, degree * penalize_bias, margin)

    def nodes(self, pieces: Ints, t: Floats) -> Floats:
        """Return the nodes with these kinks on these pieces."""
        kinks = t + self.centre
        signs = np.where(2 * pieces < len(self.p.coefficients), 1, -1) / np.hypot(
            1, kinks * self.penalize_bias
        )
        return np.column_stack([signs, -signs * kinks])

    def always_active(self) -> tuple[Ratios, Floats]:
        """Return p for the nodes that are active on the whole range, with the frame (u, v) of each half of that arc.

        They are u + t v, and there p is a form in the node. Their opposites have p times the leak, which is no larger.
        """
        start, end = self.points[[0, -1]] + self.centre
        first, length = np.arctan2(-start, 1), np.pi + np.arctan(start) - np.arctan(end)
        angles = first + length * np.array([0.25, 0.75])
        cos, sin = np.cos(angles), np.sin(angles)
        frames = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
        coefficients = np.zeros((2, self._degree + 1, self._whole.shape[1]))
        for own, (a, b) in zip(coefficients, frames.transpose(0, 2, 1), strict=True):
            for power, term in enumerate(
                self._whole[:-1]
            ):  # the last cancels between the ends of each integral
                factors = [a] * (self._degree - power) + [-b - self.centre * a] * power
                own += np.outer(reduce(np.convolve, factors), term)
        half = np.tan(length / 4) + 32 * UNIT  # a little more than the arc
        return Ratios(
            coefficients, np.array([[-half] * 2, [half] * 2]), 0.0, self._degree, self.p.margin
        ), frames


def _in_the_kink(x: Floats, powers: Ints, degree: int) -> Floats:
    """Return the coefficients in t of degree! (x - t)^power / power!, which is a derivative of (x - t)^degree."""
    orders = np.arange(degree + 2)
    table = np.array(
        [[(-1) ** j * comb(n, j) * factorial(degree) / factorial(n) for j in orders] for n in orders]
    )
    return np.asarray(table[powers] * x[:, None] ** (powers[:, None] - orders).clip(min=0))


@dataclass(frozen=True)
class Pieces(Oracle):
    """Its dual is rows (x, order, q), with x from `start` to `end`. At a jump of p, both sides count."""

    start: float
    end: float
    penalize_bias: bool
    activation: Activation = RELU

    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> Pricing:
        table = Polynomials(dual, self.start, self.end, self.penalize_bias, self.activation)
        places, heights, peak = table.p.maxima(threshold)
        inside = (places > table.p.ends[0]) & (places < table.p.ends[1])
        tops = np.flatnonzero(inside | (heights >= np.maximum(np.roll(heights, 1), np.roll(heights, -1))))
        nodes, values = table.nodes(tops, places[tops]), table.p(tops, places[tops])
        if self.penalize_bias:
            beyond, frames = table.always_active()
            places, heights, other = beyond.maxima(threshold)
            best = np.array([heights.argmax()])
            node = (frames[best, 0] + places[best] * frames[best, 1]) / np.hypot(1, places[best])
            node[np.abs(node) < 8 * UNIT] = 0  # or a constant would have a kink far away
            nodes, values = np.vstack([node, nodes]), np.vstack([beyond(best, places[best]), values])
            peak = max(peak, other)
        sizes = sizes_of(values)
        order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > threshold), _MOST_NODES)]
        peak = peak * (1 + (64 + dual.shape[1]) * UNIT) + table.p.margin
        return Pricing(nodes[order], values[order], float(peak), float(sizes.max()))
