"""The exact oracle for one input, in O(K)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvxrelu.numerics import TINY, UNIT, Floats, running_sums
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.oracles.arcs import Arcs

_STRETCHES = 2048
Signs = NDArray[np.int8]


@dataclass(frozen=True)
class Circle(Oracle):
    """On each arc p is linear, so it peaks at a corner or in the direction of its gradient.

    With a `leak`, the points that are not active add that share of their terms: those of the opposite arc.
    """

    arcs: Arcs
    leak: float = 0.0

    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> Pricing:
        """Return the local maxima of |p| above `threshold`, and a proven bound on |p|."""
        arcs = self.arcs
        terms, count = (dual * arcs.x, dual), len(arcs.points)
        gradients = np.empty((2, 2 * count))  # p(node) = gradients[:, i] . node on arc i
        for row, column in zip(gradients, terms, strict=True):
            sums = running_sums(column)
            row[count:] = sums[1:] if count == len(column) else sums[arcs.rows_through]
            np.subtract(sums[-1], row[count:], out=row[:count])
        if self.leak:
            gradients += self.leak * np.roll(gradients, count, axis=1)
        at_corners = np.einsum("ji,ij->i", gradients, arcs.corners)
        leaving, arriving = self._slopes(gradients, arcs.corners), np.empty(2 * count, dtype=np.int8)
        arriving[:-1] = self._slopes(gradients[:, :-1], arcs.corners[1:])
        arriving[-1:] = self._slopes(gradients[:, -1:], arcs.corners[:1])
        # No arc is longer than half the circle, so p turns inside one only if its slope changes
        # sign. Rounding can misjudge a sign only when the turn is so close to a corner that the
        # two values agree to O(u^2).
        turning = np.flatnonzero((leaving * arriving < 0) & arcs.penalize_bias)
        at_turns = leaving[turning] * np.hypot(*gradients[:, turning])

        # With E the sums of |terms|, each gradient is within 7 u E, a corner within 3 u of the
        # true one, and a product or norm adds 2 u. A leak at most doubles that.
        farthest = max(np.abs(arcs.corners[[0, count - 1], 1]).max(), 1)
        roundings = 32 if self.leak else 16
        margin = roundings * UNIT * (np.abs(terms[0]).sum() + farthest * np.abs(dual).sum()) + TINY
        peak = np.abs(np.append(at_turns, [at_corners.max(), at_corners.min()])).max() + margin

        signs = _signs(at_corners, 0.0)
        rises, falls = signs * np.roll(arriving, 1) >= 0, signs * leaving <= 0
        if not arcs.penalize_bias:  # the nodes end at the outermost points
            ends = np.array([0, count])
            rises[ends] = falls[ends - 1] = True
        tops = np.flatnonzero(rises & falls)
        nodes = np.vstack([arcs.corners[tops], (gradients[:, turning] / at_turns).T])
        values = np.append(at_corners[tops], at_turns)
        # Noise puts a crowd of maxima round each true one. The best of each stretch stands for them.
        stretches = np.append(tops, turning) * _STRETCHES // len(signs)
        above = np.flatnonzero(np.abs(values) > threshold)
        order = above[np.argsort(-np.abs(values[above]), kind="stable")]
        order = order[np.sort(np.unique(2 * stretches[order] + (values[order] > 0), return_index=True)[1])]
        return Pricing(nodes[order], values[order], float(peak), float(peak - margin))

    def _slopes(self, gradients: Floats, corners: Floats) -> Signs:
        """Return the sign of p's slope clockwise at these corners."""
        return _signs(
            gradients[0] * corners[:, 1] if self.arcs.penalize_bias else 0.0, gradients[1] * corners[:, 0]
        )


def _signs(first: Floats | float, second: Floats | float) -> Signs:
    """Return the sign of first - second."""
    return np.subtract(np.greater(first, second), np.less(first, second), dtype=np.int8)


def peak_of_eta(x: Floats, eta: Floats, penalize_bias: bool = True) -> float:
    """Return a proven bound on |p| from its second form, p(node with kink t) = eta(t) / sqrt(1 + t^2).

    Here eta is given at the distinct sorted points x and is linear between them. Each interval is
    checked from its own two values, so rounding does not build up along dense data.
    """
    norms = np.hypot(1, x * penalize_bias)
    peak = float((np.abs(eta) / norms).max())
    if penalize_bias and len(x) > 1:
        slopes = np.diff(eta) / np.diff(x)
        signs = []
        for end in (slice(None, -1), slice(1, None)):
            rise, fall = slopes * norms[end] ** 2, eta[end] * x[end]
            signs.append(
                np.sign(rise - fall)
                * (np.abs(rise - fall) > 16 * UNIT * (np.abs(rise) + np.abs(fall)) + TINY)
            )
        # Unless p surely rises or surely falls at both ends, take the norm of the line, which bounds it anywhere.
        offsets = np.abs(eta[:-1] - slopes * x[:-1]) + 8 * UNIT * (np.abs(eta[:-1]) + np.abs(slopes * x[:-1]))
        peak = max(peak, np.hypot(slopes, offsets)[signs[0] * signs[1] <= 0].max(initial=0))
    return float(peak * (1 + 16 * UNIT) + TINY * norms.max())  # x multiplies a slope's underflow
