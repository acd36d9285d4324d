"""The exact oracle for one input and one output. It takes O(K) time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, running_sums
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.arcs import Arcs

# More arcs than this are grouped into this many sectors of the circle. Each sector then returns at most one node
# for each sign of p.
_SECTORS = 2048
# Products for this many arcs at a time stay in the processor's cache.
_ARCS_PER_BLOCK = 16_384
Signs = NDArray[np.int8]


@dataclass(frozen=True)
class Circle(Oracle):
    """The exact oracle for one sorted input and one output, with the ReLU or the leaky ReLU.

    On each arc p is a linear function of the node. So |p| is largest either at a corner, which is an end of
    the arc, or at the node that is parallel to the gradient of p.

    With a `leak`, each inactive point adds `leak` times its term. The inactive points of an arc are the
    active points of the opposite arc.
    """

    arcs: Arcs
    leak: float = 0.0

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        """Return the local maxima of |p| above `threshold`, and a proven bound on |p|."""
        arcs, (around, margin) = self.arcs, self._gradients(dual.q)
        gradients = around[:, 1:]
        at_corners = np.einsum("ji,ij->i", gradients, arcs.endpoints)
        # These are the signs of p's clockwise slope just before and just after each corner.
        arriving, leaving = self._slope_signs(around[:, :-1]), self._slope_signs(gradients)
        # No arc is longer than half the circle, so p has a turning point inside an arc only if its slope has
        # opposite signs at the two ends. Rounding can give a wrong sign only when the turning point is so
        # close to a corner that the values of p at the two agree to O(u^2).
        at_ends = np.concatenate([arriving[1:], arriving[:1]])
        turning_arcs = ((leaving * at_ends < 0) & arcs.penalize_bias).nonzero()[0]
        turning_gradients = gradients.take(turning_arcs, axis=1)
        at_turning_points = leaving[turning_arcs] * np.hypot(*turning_gradients)
        peak = float(np.abs(np.concatenate([at_turning_points, [at_corners.max(), at_corners.min()]])).max())

        # A corner is a local maximum of |p| if |p| rises into it and falls after it.
        signs = _sign_of_difference(at_corners, 0.0)
        rises, falls = signs * arriving >= 0, signs * leaving <= 0
        # If the bias is not penalised, the kinks end at the outermost data points, so the corners there have
        # a neighbouring arc on one side only.
        if not arcs.penalize_bias:
            ends = np.array([0, len(arcs.points)])
            rises[ends] = falls[ends - 1] = True
        top_corners = (rises & falls).nonzero()[0]
        nodes = np.concatenate([arcs.endpoints[top_corners], (turning_gradients / at_turning_points).T])
        values = np.concatenate([at_corners[top_corners], at_turning_points])
        heights = np.abs(values)
        order = (-heights).argsort(kind="stable")[: np.count_nonzero(heights > threshold)]
        # Noise creates many small local maxima around each true one. So only the largest of each sign is kept
        # in each sector.
        if len(signs) > _SECTORS:
            sectors = np.append(top_corners, turning_arcs)[order] * _SECTORS // len(signs)
            order = order[np.sort(np.unique(2 * sectors + (values[order] > 0), return_index=True)[1])]
        return Pricing(nodes[order], values[order], peak + margin, peak)

    def _gradients(self, q: Floats) -> tuple[Floats, float]:
        """Return the gradient of p on each arc, and a bound on the rounding error of any p computed from them.

        On arc i, p(node) is the product of the node with column i + 1. Column 0 repeats the last, whose arc leads
        to corner 0.
        """
        arcs, count = self.arcs, len(self.arcs.points)
        terms, around = (q * arcs.x, q), np.empty((2, 2 * count + 1))
        gradients = around[:, 1:]
        for row, column in zip(gradients, terms, strict=True):
            sums = running_sums(column)
            row[count:] = sums[1:] if count == len(column) else sums[arcs.rows_through]
            np.subtract(sums[-1], row[count:], out=row[:count])
        if self.leak:
            gradients += self.leak * np.roll(gradients, count, axis=1)
        around[:, 0] = around[:, -1]
        # Let E be the sum of the absolute values of the terms in an entry of a gradient. That entry is within
        # 7 u E of its exact value, a corner is within 3 u of the true corner, and a product or a norm adds 2 u.
        # A leak at most doubles the total.
        farthest = max(abs(arcs.endpoints[0, 1]), abs(arcs.endpoints[count - 1, 1]), 1)
        size = np.abs(terms[0]).sum() + farthest * np.abs(q).sum()
        return around, float((32 if self.leak else 16) * UNIT_ROUNDOFF * size + UNDERFLOW_MARGIN)

    def _slope_signs(self, gradients: Floats) -> Signs:
        """Return the sign of p's clockwise slope at each corner, given the gradient on an arc beside it."""
        corners = self.arcs.endpoints.T
        signs = np.empty(corners.shape[1], dtype=np.int8)
        for first in range(0, len(signs), _ARCS_PER_BLOCK):
            block = slice(first, first + _ARCS_PER_BLOCK)
            products = gradients[:, block] * corners[::-1, block]
            signs[block] = _sign_of_difference(products[0] if self.arcs.penalize_bias else 0.0, products[1])
        return signs


def _sign_of_difference(first: Floats | float, second: Floats | float) -> Signs:
    """Return the sign of first - second."""
    return np.subtract(np.greater(first, second), np.less(first, second), dtype=np.int8)


def peak_of_eta(x: Floats, eta: Floats, penalize_bias: bool = True) -> float:
    """Return a proven bound on |p|, given the dual function eta of interpolation.

    For the node with its kink at t, p = eta(t) / sqrt(1 + t^2). The denominator is 1 if the bias is not
    penalised. `eta` is given at the distinct sorted points `x`, and is linear between them. Each interval is
    bounded from its own two values of eta, so rounding errors do not accumulate along dense data.
    """
    norms = np.hypot(1, x * penalize_bias)
    peak = float((np.abs(eta) / norms).max())
    if penalize_bias and len(x) > 1:
        slopes = np.diff(eta) / np.diff(x)
        signs = []
        for end in (slice(None, -1), slice(1, None)):
            # The derivative of p with respect to t has the sign of rise - fall. The sign is recorded as 0 if
            # rounding leaves it in doubt.
            rise, fall = slopes * norms[end] ** 2, eta[end] * x[end]
            signs.append(
                np.sign(rise - fall)
                * (
                    np.abs(rise - fall)
                    > 16 * UNIT_ROUNDOFF * (np.abs(rise) + np.abs(fall)) + UNDERFLOW_MARGIN
                )
            )
        # If p certainly rises at both ends of an interval, or certainly falls at both, the values at the ends
        # bound it. Otherwise the bound is the norm of (slope, offset) for the line that eta follows there,
        # which by Cauchy-Schwarz holds for every t.
        offsets = np.abs(eta[:-1] - slopes * x[:-1]) + 8 * UNIT_ROUNDOFF * (
            np.abs(eta[:-1]) + np.abs(slopes * x[:-1])
        )
        peak = max(peak, np.hypot(slopes, offsets)[signs[0] * signs[1] <= 0].max(initial=0))
    # UNDERFLOW_MARGIN is scaled by the largest norm because any underflow in a slope is multiplied by x.
    return float(peak * (1 + 16 * UNIT_ROUNDOFF) + UNDERFLOW_MARGIN * norms.max())
