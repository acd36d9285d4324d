"""The chords through the data, and the interpolators that share out their changes of slope.

An interpolator with one kink to an interval is fixed by its slope at each point, which lies between
the two chords there. The *share* t_i in [0, 1] is the part of the change d_i that is made in the
interval left of x_i. All four methods choose shares, and every choice interpolates.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Data, Scaling
from cvxrelu.errors import ConflictingRows, InputError
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints, Mask, group_sums, sorting_order
from cvxrelu.problem import Measure


class Chords:
    """Distinct sorted points, and the broken line through them.

    Attributes
    ----------
    x, y : (n,) arrays
    rows : (n,) array
        The first row of the caller's data that holds each point.
    slopes : (n - 1,) array
        Points that are collinear to the rounding of the data have exactly equal slopes.
    changes : (n,) array
        d_i, with 0 at both ends.
    overshoot : (float, float)
        An end interval is *wide* if 1 + x_1 x_2 < 0. Its kink is then cheapest at -1/x_1, inside the
        interval, which takes this multiple of the inner point's part at the outer point too.
    """

    def __init__(self, data: Data, scaling: Scaling | None = None, penalize_bias: bool = True) -> None:
        if data.inputs.shape[1] != 1:
            raise InputError(f"x has {data.inputs.shape[1]} columns, but this analysis takes one")
        scaling = scaling or Scaling.of(data, standardize=False)
        self.rows = distinct_rows(data, scaling)
        scaled = scaling.apply(data)
        x, y = self.x, self.y = scaled.inputs[self.rows, 0], scaled.targets[self.rows]
        self.penalize_bias = penalize_bias
        # Rounding happened in the caller's units, so it is measured from the caller's origin.
        given = data.inputs[self.rows, 0]
        exact = (given == given.round()).all() and np.abs(given).max() < 2**53  # integers were not rounded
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
        first, last = (
            max(0.0, -(1 + x[end] * x[next_to]) / (1 + x[end] ** 2)) if penalize_bias and len(x) > 2 else 0.0
            for end, next_to in ((0, 1), (-1, -2))
        )
        self.overshoot = (first, last)

    @classmethod
    def through(cls, x: ArrayLike, y: ArrayLike) -> Self:
        """Return the chords of what a caller passed."""
        return cls(Data.checked(x, y))

    @property
    def wide_end(self) -> bool:
        """Whether a wide end interval carries a kink, so that the paper's Lemma 3 fails."""
        return any(
            factor and self.changes[point] for factor, point in zip(self.overshoot, (1, -2), strict=True)
        )

    def runs(self) -> tuple[Ints, Ints]:
        """Return the first and one past the last point of each maximal stretch of d_i of one nonzero sign."""
        signs = np.sign(self.changes)
        edges = np.flatnonzero(np.diff(signs)) + 1
        bent = signs[edges[:-1]] != 0
        return edges[:-1][bent], edges[1:][bent]

    def paired_shares(self) -> Floats:
        """Pair the changes of each run off from the left, which gives the fewest kinks."""
        starts, _ = self.runs()
        index = np.arange(len(self.x))
        run_start = np.maximum.accumulate(np.where(np.isin(index, starts), index, 0))
        return ((index - run_start) % 2).astype(np.float64)

    def parts(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return u and v: each interval's part of the change at its left and at its right end.

        `shares` may have further axes, which are kept.
        """
        changes = self.changes.reshape(-1, *[1] * (shares.ndim - 1))
        u, v = ((1 - shares) * changes)[:-1], (shares * changes)[1:]
        if len(u):
            u[0], v[-1] = self.overshoot[0] * v[0], self.overshoot[1] * u[-1]
        return u, v

    def interval_costs(self, u: Floats, v: Floats, left: Floats | float, right: Floats | float) -> Floats:
        """Return the least cost of changing the slope by u at `left` and by v at `right`.

        One kink serves both only if u and v have one sign. Otherwise it would lie outside the interval.
        """
        if not self.penalize_bias:
            return np.asarray(np.abs(u) + np.abs(v))
        apart = np.abs(u) * np.hypot(1, left) + np.abs(v) * np.hypot(1, right)
        return np.where(np.sign(u) == np.sign(v), np.hypot(u * left + v * right, u + v), apart)

    def kinks(self, shares: Floats) -> tuple[Floats, Floats]:
        """Return where the parts u and v of each interval are put."""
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
        """Return the dual function at the points: optimal if the shares are, and otherwise near it.

        Under a kink at tau, eta runs along the tangent to +-sqrt(1 + x^2) at tau.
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
        # Beside a wide interval, a line down to 0 would cut through the bound; the tangent does not.
        for i in np.flatnonzero(1 + x[:-1] * x[1:] < 0):
            for bent, straight in ((i, i + 1), (i + 1, i)):
                if signs[bent] and not signs[straight] and 0 < straight < len(x) - 1:
                    eta[straight] = signs[bent] * tangent(x[bent], x[straight])
        return eta


def distinct_rows(data: Data, scaling: Scaling) -> Ints:
    """Return one row for each x, in order, refusing an x with two different y."""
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
    """Return the chords' slopes after passing over the points that rounding alone takes off a line."""
    if len(x) < 2:
        return np.zeros(0)
    index = np.arange(len(x))

    def excess(left: Ints, right: Ints, at: Ints) -> Floats:
        """How far each point is from a chord, in units of what rounding explains."""
        slopes = (y[right] - y[left]) / (x[right] - x[left])
        fraction = (x[at] - x[left]) / (x[right] - x[left])
        noise = [y_size[point] + np.abs(slopes) * x_size[point] for point in (at, left, right)]
        allowed = 2 * UNIT_ROUNDOFF * (noise[0] + (1 - fraction) * noise[1] + fraction * noise[2])
        distance = np.abs(y[at] - (1 - fraction) * y[left] - fraction * y[right])
        return np.asarray(distance / np.maximum(allowed, 1e-300))

    corner: Mask = np.ones(len(x), dtype=bool)
    corner[1:-1] = excess(index[:-2], index[2:], index[1:-1]) > 1
    while True:  # many bends too small to see can add up to one that is not
        corners = np.flatnonzero(corner)
        stretch = np.cumsum(corner[:-1]) - 1
        off = excess(corners[stretch], corners[stretch + 1], index[:-1])
        worst = (off > 1) & (off == np.maximum.reduceat(off, corners[:-1])[stretch])
        if not worst.any():
            return np.asarray((np.diff(y[corners]) / np.diff(x[corners]))[stretch])
        corner[:-1] |= worst
