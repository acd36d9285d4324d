"""The oracle for one input when a network's values, derivatives and integrals are observed.

It takes any activation and any number of outputs. For the neuron of a given orientation with its kink at t,
p = P(t) / (1 + t^2)^(degree / 2), where `degree` is that of the activation. The denominator is 1 if the bias
is not penalised. Between neighbouring observed points, P is a polynomial of degree at most degree + 1, or higher
where moments are observed. The arithmetic has the precision of the dual vector.
"""

from dataclasses import dataclass, replace
from functools import reduce
from math import comb, factorial

import numpy as np

from cvxrelu.activations import RELU, Activation
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, Ints, running_sums
from cvxrelu.numerics.quadrature import overlaps
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.ratios import Ratios, binomials

_MAX_NODES = 2000


class Polynomials:
    """The dual variable p as a piecewise function of the kink, for kinks from `start` to `end`.

    `dual` must carry its points, and have a column of q for each output. A piece is an interval between
    neighbouring points. The first half of the pieces are for neurons oriented to the right, and the second
    half for those oriented to the left. P can jump where a derivative is observed, so each piece has its own
    values at its ends, and the outermost pieces are single points. All positions are measured from `centre`.
    With `one_sided`, the size of p is that of its positive part.
    """

    def __init__(
        self,
        dual: Dual,
        start: float,
        end: float,
        penalize_bias: bool,
        activation: Activation,
        one_sided: bool = False,
    ) -> None:
        assert dual.x is not None
        degree, leak, kind = activation.degree, activation.leak, dual.q.dtype
        orders = np.zeros(len(dual.x)) if dual.orders is None else dual.orders
        self.penalize_bias, self.centre = penalize_bias, float(exact_centre(np.array([start, end])))
        x, is_mass = (dual.x - self.centre).astype(kind), orders >= -1
        self.points = np.union1d(x, np.array([start, end]) - self.centre)
        density = _Density(self.points, x[~is_mass], orders[~is_mass], dual.q[~is_mass], degree)
        masses = (x[is_mass], x[is_mass], orders[is_mass], dual.q[is_mass])
        keys, x, orders, q = map(np.concatenate, zip(masses, density.as_masses(), strict=True))
        by_key = np.argsort(keys, kind="stable")
        terms = (
            _kink_polynomials(x[by_key], (degree - orders[by_key]).astype(np.intp), degree)[:, :, None]
            * q[by_key, None, :]
        )
        sums_before = running_sums(terms)[np.append(keys[by_key].searchsorted(self.points), len(x))]
        right, left = sums_before[-1] - sums_before, (-1) ** degree * sums_before
        self._activation, self._sum_of_terms = activation, sums_before[-1]
        coefficients = np.concatenate([right - leak * left, left - leak * right])
        ends = np.tile([np.append(self.points[0], self.points), np.append(self.points, self.points[-1])], 2)
        # The margin bounds the rounding error. Let E be the sum of the terms' absolute values. A coefficient
        # of P errs by at most 12 u E, or twice that with a leak. A Bernstein coefficient combines those
        # coefficients, with factors that are at most the powers of the farthest point. The sums that form it
        # add an error of 14 u times three times those powers.
        farthest = np.abs(self.points).max()
        sizes = (farthest + (1 + abs(self.centre)) * penalize_bias) ** np.arange(degree + 2.0)
        sizes[-1] = farthest ** (degree + 1)
        total = np.abs(terms).sum(axis=(0, 2)) @ sizes + density.total * (3 * farthest + sizes[1]) ** degree
        margin = float(32 * 3**degree * np.finfo(kind).eps * density.roundings * total) + UNDERFLOW_MARGIN
        self.p = Ratios(coefficients, ends, self.centre, degree * penalize_bias, margin, one_sided=one_sided)
        if density.total:
            # The masses count a piece's density as lying wholly to the right of a kink on that piece. The part
            # to the left of the kink is moved to the other side here.
            right, left = -density.left_of_kink(), (-1) ** degree * density.left_of_kink()
            local = np.concatenate([right - leak * left, left - leak * right])
            local[:, : degree + 2] += self.p.about(ends[0])
            self.p = replace(self.p, coefficients=local, origins=ends[0])

    def nodes(self, pieces: Ints, t: Floats) -> Floats:
        """Return the nodes with kinks at `t`, measured from the centre, oriented like their `pieces`."""
        kinks = (t + self.centre).astype(float)
        signs = np.where(2 * pieces < len(self.p.coefficients), 1, -1) / np.hypot(
            1, kinks * self.penalize_bias
        )
        return np.column_stack([signs, -signs * kinks])

    def always_active(self) -> tuple[Ratios, Floats]:
        """Return p on the arc of nodes that are active on the whole range, and a frame for each half of it.

        A frame is an orthonormal pair (u, v), and the nodes of that half of the arc are u + t v, normalised.
        On this arc p is a homogeneous polynomial in the node, so it is again a ratio in t. At the opposite
        nodes p is multiplied by minus the leak, so it is no larger. But a positive leak changes its sign there, so
        for a one-sided peak the opposite arc is included.
        """
        (start, end), degree = self.points[[0, -1]].astype(float) + self.centre, self._activation.degree
        first, length = np.arctan2(-start, 1), np.pi + np.arctan(start) - np.arctan(end)
        angles = first + length * np.array([0.25, 0.75])
        cos, sin = np.cos(angles), np.sin(angles)
        frames = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
        coefficients = np.zeros((2, degree + 1, self._sum_of_terms.shape[1]), self.points.dtype)
        for polynomial, (a, b) in zip(
            coefficients, frames.transpose(0, 2, 1).astype(self.points.dtype), strict=True
        ):
            # The highest power is left out, because it cancels between the two ends of each integral.
            for power, term in enumerate(self._sum_of_terms[:-1]):
                factors = [a] * (degree - power) + [-b - self.centre * a] * power
                polynomial += np.outer(reduce(np.convolve, factors), term)
        # The range of t is widened slightly, so that it covers its half of the arc despite rounding.
        half_width = np.tan(length / 4) + 32 * UNIT_ROUNDOFF
        if self.p.one_sided and self._activation.leak > 0:
            coefficients = np.concatenate([coefficients, -self._activation.leak * coefficients])
            frames = np.concatenate([frames, -frames])
        ends = np.outer([-half_width, half_width], np.ones(len(frames), self.points.dtype))
        return Ratios(coefficients, ends, 0.0, degree, self.p.margin, one_sided=self.p.one_sided), frames


class _Density:
    """The piecewise polynomial against which the observed moments, times their multipliers, integrate a neuron.

    `x`, `orders` and `q` have a row for the start of each moment, and then one for the end of each.

    Attributes
    ----------
    total : float
        An upper bound on the integral of the density's size.
    roundings : float
        The factor by which the density's longer sums can raise the rounding error of p. It is 1 without moments.
    """

    def __init__(self, points: Floats, x: Floats, orders: Floats, q: Floats, degree: int) -> None:
        (starts, ends), powers, q = (
            x.reshape(2, -1),
            (-1 - orders[len(x) // 2 :]).astype(np.intp),
            q[len(x) // 2 :],
        )
        self._points, self._degree, self._powers = points, degree, np.arange(powers.max(initial=0) + 1)
        self.total = float(np.abs(q).sum(axis=1) @ (ends - starts))
        rows, segments = overlaps(points, starts, ends)
        self._used = np.unique(segments)
        self.roundings = 1 + bool(len(q)) * (
            len(self._powers) + degree + np.bincount(segments).max(initial=0) / 8
        )
        widths, own = (ends - starts)[rows, None], powers[rows, None]
        shares = (points[segments] - starts[rows])[:, None] / widths
        factors = (
            binomials(len(self._powers))[own, self._powers]
            * shares ** (own - self._powers).clip(min=0)
            / widths**self._powers
        )
        # The coefficients are in powers of the distance from the start of each segment between the points.
        self._coefficients = np.zeros((len(points) - 1, len(self._powers), q.shape[1]), q.dtype)
        np.add.at(self._coefficients, segments, factors[:, :, None] * q[rows, None, :])

    def as_masses(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return masses that act as the density does on any neuron without a kink inside their segment.

        They lie at the start of each segment. The arrays are the segment's end, and then x, the order and q.
        """
        count, used = self._degree + 1, self._used
        exponents = np.arange(count)[:, None] + self._powers + 1
        divisors = exponents * np.array([factorial(order) for order in range(count)])[:, None]
        q = np.diff(self._points)[used, None, None] ** exponents / divisors @ self._coefficients[used]
        ends, starts = self._points[used + 1].repeat(count), self._points[used].repeat(count)
        return ends, starts, np.tile(np.arange(count, dtype=float), len(used)), q.reshape(-1, q.shape[-1])

    def left_of_kink(self) -> Floats:
        """Return the integral of the density times (x - t)^degree, from the start of each piece to a kink t on it.

        It is a polynomial in the distance of t from that start.
        """
        degree, (_, _, outputs) = self._degree, self._coefficients.shape
        divisors = np.array([(-1) ** degree * (degree + 1) * comb(k + degree + 1, k) for k in self._powers])
        result = np.zeros(
            (len(self._points) + 1, len(self._powers) + degree + 1, outputs), self._points.dtype
        )
        result[1:-1, degree + 1 :] = self._coefficients / divisors[:, None]
        return result


def _kink_polynomials(x: Floats, powers: Ints, degree: int) -> Floats:
    """Return, for each row, the coefficients of degree! (x - t)^power / power! in rising powers of t.

    That polynomial is a derivative of (x - t)^degree with respect to x, or for power = degree + 1 an
    antiderivative.
    """
    orders = np.arange(degree + 2)
    factorials = np.array([factorial(n) for n in orders], dtype=x.dtype)
    table = (-1) ** orders * binomials(len(orders)) * factorials[degree] / factorials[:, None]
    return np.asarray(table[powers] * x[:, None] ** (powers[:, None] - orders).clip(min=0))


@dataclass(frozen=True)
class Pieces(Oracle):
    """The exact oracle for one input with observed values, derivatives and integrals.

    The argument `dual` carries its points, which lie from `start` to `end`. Where p jumps, the peak covers
    its limits from both sides. With `one_sided`, only the positive part of p counts, as it does for a network
    whose outer weights may not be negative.
    """

    start: float
    end: float
    penalize_bias: bool
    activation: Activation = RELU
    one_sided: bool = False

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        polynomials = Polynomials(
            dual, self.start, self.end, self.penalize_bias, self.activation, self.one_sided
        )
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
            t = positions[best].astype(float)
            node = (frames[best, 0] + t * frames[best, 1]) / np.hypot(1, t)
            # Entries that are only rounding error are set to 0. Otherwise a constant neuron would appear to
            # have a kink far away.
            node[np.abs(node) < 8 * UNIT_ROUNDOFF] = 0
            nodes, values = (
                np.vstack([node, nodes]),
                np.vstack([always_active(best, positions[best]), values]),
            )
            peak = max(peak, other_peak)
        sizes = polynomials.p.sizes(values)
        order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > threshold), _MAX_NODES)]
        peak = peak * (1 + (64 + 2 + dual.q.shape[1]) * UNIT_ROUNDOFF) + polynomials.p.margin
        return Pricing(nodes[order], values[order].astype(float), float(peak), float(sizes.max()))
