"""The oracles of several inputs for networks whose outer weights may not be negative.

Only the positive part of p can then make a neuron worth adding. With several outputs, the size of p is the norm of
its positive entries.

The proof is a branch and bound on simplicial cones. On a cone, each term of p with a negative q is at most a linear
function, because relu(t) >= mu t for any mu from 0 to 1. With those in place, the size of p is convex. The norm of
a node is at least its tangent at the cone's centre, so the largest ratio of the two at a vertex bounds the cone.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from cvxrelu.activations import Activation
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Clock, Floats, relu, row_norms
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.pieces import Pieces
from cvxrelu.oracles.sphere import highest_distinct

_MAX_DEPTH = 200
# With more entries in a node than this, the first cones are already too many.
_MAX_DIMENSION = 8
# Cones are bounded in blocks of about this many activations.
_BLOCK = 1 << 18
# A search may spend this many tests of a data point against a cone.
_SEARCH_BUDGET = 2e6
# One such test takes about as long as this many of the compiled kind, in which `proof_budget` is counted.
_COST_OF_TEST = 3
# Apart from its tests, a cone takes as long as this many of them.
_COST_OF_CONE = 200
_MAX_NODES = 50


@dataclass(frozen=True)
class PositiveLine(Oracle):
    """The exact one-sided oracle for one input, whose values `x` are in any order."""

    x: Floats
    penalize_bias: bool
    activation: Activation

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        oracle = Pieces(self.x.min(), self.x.max(), self.penalize_bias, self.activation, one_sided=True)
        pricing = oracle(Dual(dual.q.reshape(len(self.x), -1), self.x), threshold)
        return replace(pricing, values=relu(pricing.values))


class PositiveSphere(Oracle):
    """The one-sided oracle on `points` (x, 1) of several inputs, for an activation of degree 1.

    `two_sided` is the usual oracle on the same points. Its ascent sharpens the nodes that are found here, and its
    peak holds here too.
    """

    exact = False

    def __init__(
        self,
        points: Floats,
        penalize_bias: bool,
        activation: Activation,
        two_sided: Oracle,
        budget: float,
        clock: Clock,
    ) -> None:
        self._points, self._activation, self._two_sided = points, activation, two_sided
        self._budget, self._clock = budget / _COST_OF_TEST, clock
        self._metric = np.append(np.ones(points.shape[1] - 1), penalize_bias)
        self._centre, self._radius = np.zeros(points.shape[1]), 1.0
        # With a free bias, the proof moves the inputs into the unit ball, which only rescales p.
        if not penalize_bias:
            self._centre[:-1] = exact_centre(points[:, :-1])
            self._radius = 2.0 ** np.ceil(
                np.log2(row_norms((points - self._centre)[:, :-1]).max() * 1.001 or 1.0)
            )
        self._moved = (points - self._centre) / np.where(self._metric, self._radius, 1)

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        found, _, work = self._explore(dual.q, threshold, _SEARCH_BUDGET)
        return replace(
            self._sharpened(dual, threshold, found if near is None else np.vstack([found, near])), work=work
        )

    def prove(self, dual: Dual, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        if not pricing.largest_seen <= goal < pricing.peak:
            return pricing
        found, peak, _ = self._explore(dual.q, goal, self._budget)
        better = self._sharpened(dual, threshold, np.vstack([found, pricing.nodes]))
        peak, seen = min(peak, pricing.peak), max(better.largest_seen, pricing.largest_seen)
        return replace(better, peak=peak, largest_seen=seen, exhausted=seen <= goal < peak)

    def _sharpened(self, dual: Dual, threshold: float, nodes: Floats) -> Pricing:
        """Return the best distinct nodes among these and the ends of ascents from them."""
        climbed = self._two_sided(dual, threshold / 2, nodes)
        nodes = np.vstack([climbed.nodes, nodes])
        values = relu(self._activation(nodes @ self._points.T) @ dual.q.reshape(len(dual.q), -1))
        sizes = row_norms(values)
        order = highest_distinct(nodes, sizes, threshold)
        return Pricing(nodes[order], values[order], climbed.peak, float(sizes.max(initial=0)))

    def _explore(self, dual: Floats, level: float, budget: float) -> tuple[Floats, float, float]:
        """Split cones until their bounds are below `level`, or close to the largest value seen above it.

        Return the best nodes that were seen, a proven peak and the work done.
        """
        size, q = len(self._metric), self._radius * dual.reshape(len(dual), -1)
        if size > _MAX_DIMENSION:
            return np.zeros((0, size)), np.inf, 0.0
        # The margin covers the sums over the data, and the slivers that rounded midpoints leave between cones.
        margin = (
            8 * UNIT_ROUNDOFF * (q.size + _MAX_DEPTH + size) * float(row_norms(q) @ row_norms(self._moved))
        )
        cones = np.array([np.diag(signs) for signs in product((1.0, -1.0), repeat=size)])
        best, heights, closed, work = np.zeros((0, size)), np.zeros(0), 0.0, 0.0
        cost = len(q) + _COST_OF_CONE
        for _ in range(_MAX_DEPTH):
            blocks = np.array_split(cones, 1 + cones[..., 0].size * len(q) // _BLOCK)
            bounds, seen = map(
                np.concatenate,
                zip(*(self._bounds(each, q, margin + UNDERFLOW_MARGIN) for each in blocks), strict=True),
            )
            work += len(cones) * cost
            best, heights = _distinct_best(
                np.vstack([best, *cones.transpose(1, 0, 2)]), np.append(heights, seen.T)
            )
            top = heights.max(initial=0)
            still_open = bounds > (level if top <= level else top + 0.1 * (top - level))
            closed = max(closed, bounds[~still_open].max(initial=0))
            cones, peak = cones[still_open], max(closed, bounds.max())
            if not len(cones) or work + 2 * len(cones) * cost > budget or self._clock.expired:
                break
            cones = _halves(cones)
        nodes = best * np.where(self._metric, 1, self._radius) / row_norms(best * self._metric)[:, None]
        nodes[:, -1] -= nodes @ self._centre
        return nodes, float(peak), _COST_OF_TEST * work

    def _bounds(self, cones: Floats, q: Floats, margin: float) -> tuple[Floats, Floats]:
        """Return an upper bound on the size of p on each cone, and its size at each vertex."""
        t, leak = cones @ self._moved.T, self._activation.leak
        active, linear = relu(t), leak * cones @ (self._moved.T @ q)
        shares = active.sum(axis=1) / np.abs(t).sum(axis=1).clip(min=1e-300)
        upper = linear + (1 - leak) * (active @ relu(q) - (shares.clip(max=1)[:, None] * t) @ relu(-q))
        inner = cones * self._metric
        norms, centres = np.linalg.norm(inner, axis=2), inner.sum(axis=1)
        tangents = (
            np.einsum("nvd,nd->nv", inner, centres / row_norms(centres).clip(min=1e-300)[:, None]) - 1e-13
        )
        with np.errstate(all="ignore"):
            bounds = np.where(tangents > 0, (np.linalg.norm(relu(upper), axis=2) + margin) / tangents, np.inf)
            seen = np.linalg.norm(relu(linear + (1 - leak) * active @ q), axis=2) / norms
        if self._metric[-1]:
            return bounds.max(axis=1), seen
        # A neuron whose kink lies beyond the unit ball equals one whose kink touches it, plus a free constant.
        beyond = np.array([cones[..., -1] > norms, cones[..., -1] < -norms])
        return np.where(beyond.all(axis=2).any(axis=0), 0, bounds.max(axis=1)), np.where(
            beyond.any(axis=0), 0, seen
        )


def _halves(cones: Floats) -> Floats:
    """Split each cone at the middle of its longest edge."""
    lengths = ((cones[:, :, None] - cones[:, None]) ** 2).sum(axis=3).reshape(len(cones), -1)
    rows, (first, second) = np.arange(len(cones)), np.divmod(lengths.argmax(axis=1), cones.shape[1])
    one, other = cones.copy(), cones.copy()
    one[rows, first] = other[rows, second] = (cones[rows, first] + cones[rows, second]) / 2
    return np.concatenate([one, other])


def _distinct_best(nodes: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """Keep the highest node in each cell of a coarse lattice, and of those the highest few that are above 0."""
    order = np.argsort(-heights, kind="stable")[: min(np.count_nonzero(heights > 0), 100 * _MAX_NODES)]
    kept = order[
        np.sort(np.unique((30 * nodes[order]).round() + 0.0, axis=0, return_index=True)[1])[:_MAX_NODES]
    ]
    return nodes[kept], heights[kept]
