"""The chords between neighbouring data points, and the interpolators that can be built from them.

An interpolator with at most one kink in each interval is determined by its slope at each point, which lies
between the slopes of the two chords that meet there. Let d_i be the change of slope between those chords. The
*share* t_i in [0, 1] is the fraction of d_i that the interpolator makes in the interval to the left of x_i.
All four methods choose shares, and every choice of shares interpolates the data.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Data, Scaling
from cvxrelu.errors import ConflictingRows, InputError
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints, Mask, group_sums, sorting_order
from cvxrelu.problem import Measure


class Chords:
    """The distinct data points in sorted order, and the broken line through them.

    Attributes
    ----------
    x, y : (n,) arrays
    rows : (n,) array
        The first row of the caller's data that holds each point.
    slopes : (n - 1,) array
        The slope of each chord. Points that are collinear up to rounding give exactly equal slopes.
    changes : (n,) array
        The change of slope d_i at each point, which is 0 at both ends.
    overshoot : (float, float)
        A factor for each end interval, which is 0 unless the interval is *wide*: 1 + x_1 x_2 < 0, where x_1
        is the outer point. The kink of a wide interval is cheapest at -1/x_1, inside the interval. Putting it
        there adds a change of slope at the outer point, of this factor times the one at the inner point.
    """

    def __init__(self, data: Data, scaling: Scaling | None = None, penalize_bias: bool = True) -> None:
        if data.inputs.shape[1] != 1:
            raise InputError(f"x has {data.inputs.shape[1]} columns, but this analysis takes one")
        scaling = scaling or Scaling.of(data, standardize=False)
        self.rows = distinct_rows(data, scaling)
        scaled = scaling.apply(data)
        x, y = self.x, self.y = scaled.inputs[self.rows, 0], scaled.targets[self.rows]
        self.penalize_bias = penalize_bias
        # The data was rounded in the caller's units, so its rounding error is measured from the caller's
        # origin.
        given = data.inputs[self.rows, 0]
        # Integers below 2^53 are exact, so they bring no rounding error of their own.
        exact = (given == given.round()).all() and np.abs(given).max() < 2**53
        x_size = (
            np.abs(x) * (scaling.input_scale != 1)
            if exact
            else np.abs(x) + np.abs(given) / scaling.input_scale
        )
        self.slopes = _straightened_slopes(
            x, y, x_size, np.abs(y) + np.abs(data.targets[self.rows]) / scaling.target_scale
        )
        self.changes: Floats = np.zeros(len(x))
        self.changes[1:-1] = np.diff(self.slopes)
        self.overshoot = tuple(
            max(0.0, -(1 + x[end] * x[next_to]) / (1 + x[end] ** 2)) if penalize_bias and len(x) > 2 else 0.0
            for end, next_to in ((0, 1), (-1, -2))
        )

    @classmethod
    def through(cls, x: ArrayLike, y: ArrayLike) -> Self:
        """Check the points that a caller passed, and return the chords through them."""
        return cls(Data.checked(x, y))

    @property
    def wide_end(self) -> bool:
        """Whether a wide end interval carries a kink, so that the paper's Lemma 3 fails."""
        return any(
            factor and self.changes[point] for factor, point in zip(self.overshoot, (1, -2), strict=True)
        )

    def runs(self) -> tuple[Ints, Ints]:
        """Return the first index of each run, and the index after its last.

        A *run* is a maximal sequence of consecutive points whose changes of slope have the same nonzero sign.
        """
        signs = np.sign(self.changes)
        edges = np.flatnonzero(np.diff(signs)) + 1
        bent = signs[edges[:-1]] != 0
        return edges[:-1][bent], edges[1:][bent]

    def paired_shares(self) -> Floats:
        """Return the shares with the fewest kinks, which pair the points of each run from the left."""
        starts, _ = self.runs()
        index = np.arange(len(self.x))
        run_start = np.maximum.accumulate(np.where(np.isin(index, starts), index, 0))
        return ((index - run_start) % 2).astype(np.float64)

    def parts(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return u and v, the changes of slope that each interval takes from its left and its right point.

        `shares` may have further axes, which are kept.
        """
        changes = self.changes.reshape(-1, *[1] * (shares.ndim - 1))
        u, v = ((1 - shares) * changes)[:-1], (shares * changes)[1:]
        if len(u):
            u[0], v[-1] = self.overshoot[0] * v[0], self.overshoot[1] * u[-1]
        return u, v

    def interval_costs(self, u: Floats, v: Floats, left: Floats | float, right: Floats | float) -> Floats:
        """Return the least cost of changing the slope by u at `left` and by v at `right`.

        One kink can make both changes only if u and v have the same sign. Otherwise it would lie outside the
        interval, and so two kinks at the ends are used.
        """
        if not self.penalize_bias:
            return np.asarray(np.abs(u) + np.abs(v))
        apart = np.abs(u) * np.hypot(1, left) + np.abs(v) * np.hypot(1, right)
        return np.where(np.sign(u) == np.sign(v), np.hypot(u * left + v * right, u + v), apart)

    def kinks(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return the positions of the kinks that make the changes u and v in each interval.

        The two positions are equal where u and v have the same sign, and are the interval's ends elsewhere.
        """
        u, v = self.parts(shares)
        joined = (np.sign(u) == np.sign(v)) & (u != 0)
        left, right = self.x[:-1], self.x[1:]
        shared = np.clip(left + (right - left) * v / np.where(joined, u + v, 1), left, right)
        return np.where(joined, shared, left), np.where(joined, shared, right)

    def measure(self, shares: Floats) -> Measure:
        """Return the interpolator with these shares."""
        u, v = self.parts(shares)
        kinks, which = np.unique(np.append(*self.kinks(shares)), return_inverse=True)
        jumps = group_sums(which, np.append(u, v), len(kinks))
        norms = np.hypot(1, kinks * self.penalize_bias)
        slope = self.slopes[0] - u[0] if len(u) else 0.0
        nodes = np.column_stack([1 / norms, -kinks / norms])
        return Measure(nodes, jumps * norms, np.array([slope, self.y[0] - slope * self.x[0]])).take(
            jumps != 0
        )

    def eta(self, shares: Floats) -> Floats:
        """Return the dual function eta at the points. It is optimal if the shares are, and otherwise close.

        In an interval with a kink at tau, eta follows the tangent to +-sqrt(1 + x^2) at tau.
        """
        signs, x = np.sign(self.changes), self.x
        if not self.penalize_bias or len(x) < 3:
            return signs

        def tangent(tau: Floats, at: Floats) -> Floats:
            return np.asarray((1 + tau * at) / np.hypot(1, tau))

        of_u, of_v = self.kinks(shares)
        eta = np.zeros(len(x))
        eta[:-1] += (1 - shares[:-1]) * tangent(of_u, x[:-1])
        eta[1:] += shares[1:] * tangent(of_v, x[1:])
        eta *= signs
        # Across a wide interval, a line from the bound +-sqrt(1 + x^2) down to 0 would cross that bound. The
        # tangent does not cross it, so eta follows the tangent.
        for i in np.flatnonzero(1 + x[:-1] * x[1:] < 0):
            for bent, straight in ((i, i + 1), (i + 1, i)):
                if signs[bent] and not signs[straight] and 0 < straight < len(x) - 1:
                    eta[straight] = signs[bent] * tangent(x[bent], x[straight])
        return eta


def distinct_rows(data: Data, scaling: Scaling) -> Ints:
    """Return the index of one row for each distinct x, in sorted order. Refuse an x with two different y."""
    if data.targets.ndim > 1:
        raise InputError(
            f"y has {data.targets.shape[1]} columns, but interpolation takes one output; use fit"
        )
    inputs = scaling.apply(data).inputs
    order = sorting_order(inputs)
    new = np.asarray(np.diff(inputs[order], axis=0, prepend=-np.inf).any(axis=1))
    clashes = np.flatnonzero(~new[1:] & (np.diff(data.targets[order]) != 0))
    if len(clashes):
        first, second = order[clashes[0] : clashes[0] + 2].tolist()
        merged = "" if (data.inputs[first] == data.inputs[second]).all() else ", once standardised,"
        x = data.inputs[first].squeeze()
        raise ConflictingRows(
            (first, second),
            f"have the same x = {x}{merged} but different y, {data.targets[first]} and "
            f"{data.targets[second]}; no function passes through both, so use fit",
        )
    return order[new]


def _straightened_slopes(x: Floats, y: Floats, x_size: Floats, y_size: Floats) -> Floats:
    """Return the slopes of the chords, skipping the points that are off a straight line only by rounding.

    The rounding error of each coordinate is proportional to its entry in `x_size` or `y_size`.
    """
    if len(x) < 2:
        return np.zeros(0)
    index = np.arange(len(x))

    def excess(left: Ints, right: Ints, at: Ints) -> Floats:
        """Return the distance of each point `at` from a chord, as a multiple of its rounding error."""
        slopes = (y[right] - y[left]) / (x[right] - x[left])
        fraction = (x[at] - x[left]) / (x[right] - x[left])
        noise = [y_size[point] + np.abs(slopes) * x_size[point] for point in (at, left, right)]
        allowed = 2 * UNIT_ROUNDOFF * (noise[0] + (1 - fraction) * noise[1] + fraction * noise[2])
        distance = np.abs(y[at] - (1 - fraction) * y[left] - fraction * y[right])
        return np.asarray(distance / np.maximum(allowed, 1e-300))

    is_knot: Mask = np.ones(len(x), dtype=bool)
    is_knot[1:-1] = excess(index[:-2], index[2:], index[1:-1]) > 1
    # Many bends that are each within rounding can add up to one that is not. So the worst point of each
    # segment becomes a knot, until every point is within rounding of its segment.
    while True:
        knots = np.flatnonzero(is_knot)
        segment = np.cumsum(is_knot[:-1]) - 1
        off = excess(knots[segment], knots[segment + 1], index[:-1])
        worst = (off > 1) & (off == np.maximum.reduceat(off, knots[:-1])[segment])
        if not worst.any():
            return np.asarray((np.diff(y[knots]) / np.diff(x[knots]))[segment])
        is_knot[:-1] |= worst
