"""The oracle for one input when a network's values, derivatives and integrals are observed.

It takes any activation and any number of outputs. For the neuron of a given orientation with its kink at t,
p = P(t) / (1 + t^2)^(degree / 2), where `degree` is that of the activation. The denominator is 1 if the bias
is not penalised. Between neighbouring observed points, P is a polynomial of degree at most degree + 1.
"""

from dataclasses import dataclass
from functools import reduce
from math import comb, factorial

import numpy as np

from cvxrelu.activations import RELU, Activation
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, Ints, row_norms, running_sums
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.ratios import Ratios

_MAX_NODES = 2000


class Polynomials:
    """The dual variable p as a piecewise function of the kink, for kinks from `start` to `end`.

    `dual` must carry its points, and have a column of q for each output. A piece is an interval between
    neighbouring points. The first half of the pieces are for neurons oriented to the right, and the second
    half for those oriented to the left. P can jump where a derivative is observed, so each piece has its own
    values at its ends, and the outermost pieces are single points. All positions are measured from `centre`.
    """

    def __init__(
        self, dual: Dual, start: float, end: float, penalize_bias: bool, activation: Activation
    ) -> None:
        assert dual.x is not None
        by_x, degree = np.argsort(dual.x, kind="stable"), activation.degree
        orders = np.zeros(len(by_x)) if dual.orders is None else dual.orders[by_x]
        self.penalize_bias, self.centre = penalize_bias, float(exact_centre(np.array([start, end])))
        x, q = dual.x[by_x] - self.centre, dual.q[by_x]
        terms = _kink_polynomials(x, (degree - orders).astype(np.intp), degree)[:, :, None] * q[:, None, :]
        self.points = np.union1d(x, np.array([start, end]) - self.centre)
        sums_before = running_sums(terms)[np.append(x.searchsorted(self.points), len(x))]
        right, left = sums_before[-1] - sums_before, (-1) ** degree * sums_before
        self._degree, self._sum_of_terms = degree, sums_before[-1]
        coefficients = np.concatenate([right - activation.leak * left, left - activation.leak * right])
        ends = np.tile([np.append(self.points[0], self.points), np.append(self.points, self.points[-1])], 2)
        # The margin bounds the rounding error. Let E be the sum of the terms' absolute values. A coefficient
        # of P errs by at most 12 u E, or twice that with a leak. A Bernstein coefficient combines those
        # coefficients, with factors that are at most the powers of the farthest point. The sums that form it
        # add an error of 14 u times three times those powers.
        farthest = np.abs(self.points).max()
        sizes = (farthest + (1 + abs(self.centre)) * penalize_bias) ** np.arange(degree + 2.0)
        sizes[-1] = farthest ** (degree + 1)
        margin = (
            64 * 3**degree * UNIT_ROUNDOFF * float(np.abs(terms).sum(axis=(0, 2)) @ sizes) + UNDERFLOW_MARGIN
        )
        self.p = Ratios(coefficients, ends, self.centre, degree * penalize_bias, margin)

    def nodes(self, pieces: Ints, t: Floats) -> Floats:
        """Return the nodes with kinks at `t`, measured from the centre, oriented like their `pieces`."""
        kinks = t + self.centre
        signs = np.where(2 * pieces < len(self.p.coefficients), 1, -1) / np.hypot(
            1, kinks * self.penalize_bias
        )
        return np.column_stack([signs, -signs * kinks])

    def always_active(self) -> tuple[Ratios, Floats]:
        """Return p on the arc of nodes that are active on the whole range, and a frame for each half of it.

        A frame is an orthonormal pair (u, v), and the nodes of that half of the arc are u + t v, normalised.
        On this arc p is a homogeneous polynomial in the node, so it is again a ratio in t. At the opposite
        nodes |p| is multiplied by the size of the leak, so it is no larger.
        """
        start, end = self.points[[0, -1]] + self.centre
        first, length = np.arctan2(-start, 1), np.pi + np.arctan(start) - np.arctan(end)
        angles = first + length * np.array([0.25, 0.75])
        cos, sin = np.cos(angles), np.sin(angles)
        frames = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
        coefficients = np.zeros((2, self._degree + 1, self._sum_of_terms.shape[1]))
        for polynomial, (a, b) in zip(coefficients, frames.transpose(0, 2, 1), strict=True):
            # The highest power is left out, because it cancels between the two ends of each integral.
            for power, term in enumerate(self._sum_of_terms[:-1]):
                factors = [a] * (self._degree - power) + [-b - self.centre * a] * power
                polynomial += np.outer(reduce(np.convolve, factors), term)
        # The range of t is widened slightly, so that it covers its half of the arc despite rounding.
        half_width = np.tan(length / 4) + 32 * UNIT_ROUNDOFF
        return Ratios(
            coefficients, np.array([[-half_width] * 2, [half_width] * 2]), 0.0, self._degree, self.p.margin
        ), frames


def _kink_polynomials(x: Floats, powers: Ints, degree: int) -> Floats:
    """Return, for each row, the coefficients of degree! (x - t)^power / power! in rising powers of t.

    That polynomial is a derivative of (x - t)^degree with respect to x, or for power = degree + 1 an
    antiderivative.
    """
    orders = np.arange(degree + 2)
    table = np.array(
        [[(-1) ** j * comb(n, j) * factorial(degree) / factorial(n) for j in orders] for n in orders]
    )
    return np.asarray(table[powers] * x[:, None] ** (powers[:, None] - orders).clip(min=0))


@dataclass(frozen=True)
class Pieces(Oracle):
    """The exact oracle for one input with observed values, derivatives and integrals.

    The argument `dual` carries its points, which lie from `start` to `end`. Where p jumps, the peak covers
    its limits from both sides.
    """

    start: float
    end: float
    penalize_bias: bool
    activation: Activation = RELU

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        polynomials = Polynomials(dual, self.start, self.end, self.penalize_bias, self.activation)
        positions, heights, peak = polynomials.p.maxima(threshold)
        inside = (positions > polynomials.p.ends[0]) & (positions < polynomials.p.ends[1])
        # A piece's best point is kept if it lies inside the piece, or if neither neighbouring piece has a
        # higher one.
        top_pieces = np.flatnonzero(
            inside | (heights >= np.maximum(np.roll(heights, 1), np.roll(heights, -1)))
        )
        nodes, values = (
            polynomials.nodes(top_pieces, positions[top_pieces]),
            polynomials.p(top_pieces, positions[top_pieces]),
        )
        if self.penalize_bias:
            always_active, frames = polynomials.always_active()
            positions, heights, other_peak = always_active.maxima(threshold)
            best = np.array([heights.argmax()])
            node = (frames[best, 0] + positions[best] * frames[best, 1]) / np.hypot(1, positions[best])
            # Entries that are only rounding error are set to 0. Otherwise a constant neuron would appear to
            # have a kink far away.
            node[np.abs(node) < 8 * UNIT_ROUNDOFF] = 0
            nodes, values = (
                np.vstack([node, nodes]),
                np.vstack([always_active(best, positions[best]), values]),
            )
            peak = max(peak, other_peak)
        sizes = row_norms(values)
        order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > threshold), _MAX_NODES)]
        peak = peak * (1 + (64 + 2 + dual.q.shape[1]) * UNIT_ROUNDOFF) + polynomials.p.margin
        return Pricing(nodes[order], values[order], float(peak), float(sizes.max()))
