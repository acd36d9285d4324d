"""Oracles that wrap others: for unsorted or moving points, data far from the origin, and several networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from cvxrelu.activations import RELU, Activation
from cvxrelu.numerics import Floats, row_norms
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.oracles.arcs import Arcs
from cvxrelu.oracles.circle import Circle
from cvxrelu.oracles.pieces import Pieces


@dataclass(frozen=True)
class MovingPoints(Oracle):
    """The exact oracle for one input when the points may differ from one call to the next.

    The argument `dual` carries the points with it, in any order.
    """

    penalize_bias: bool
    activation: Activation = RELU

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        assert dual.x is not None
        return OneInput(dual.x, self.penalize_bias, self.activation)(dual, threshold)


class OneInput(Oracle):
    """The exact oracle for one input whose values `x` are in any order, and for any number of outputs."""

    def __init__(self, x: Floats, penalize_bias: bool, activation: Activation) -> None:
        self._activation, self._order = activation, np.argsort(x, kind="stable")
        self._arcs = Arcs(x[self._order], penalize_bias)

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        x, q = self._arcs.x, dual.q[self._order]
        if q.ndim == 1 and self._activation.degree == 1:
            return Circle(self._arcs, self._activation.leak)(Dual(q), threshold)
        # `Pieces` takes rows (x, order of derivative, q), and order 0 stands for a value.
        oracle = Pieces(x[0], x[-1], self._arcs.penalize_bias, self._activation)
        pricing = oracle(Dual(q.reshape(len(q), -1), x), threshold)
        return replace(pricing, values=pricing.values.reshape(-1, *q.shape[1:]))


class Centred(Oracle):
    """An oracle that centres the inputs before it searches, for use where biases are not penalised.

    A shift of the inputs then only changes the bias of each node, and leaves the values of p as they are.
    `oracle_for` builds the inner oracle from the centred points.
    """

    def __init__(self, oracle_for: Callable[[Floats], Oracle], points: Floats) -> None:
        self._centre = np.append(exact_centre(points[:, :-1]), 0)
        self._oracle = oracle_for(points - self._centre)
        self.exact = self._oracle.exact

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        pricing = self._oracle(dual, threshold, None if near is None else self._shifted(near, 1))
        return replace(pricing, nodes=self._shifted(pricing.nodes, -1))

    def prove(self, dual: Dual, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        pricing = self._oracle.prove(
            dual, threshold, replace(pricing, nodes=self._shifted(pricing.nodes, 1)), goal
        )
        return replace(pricing, nodes=self._shifted(pricing.nodes, -1))

    def _shifted(self, nodes: Floats, sign: int) -> Floats:
        """Convert nodes to the centred inputs if `sign` is 1, or back to the original inputs if it is -1."""
        return np.column_stack([nodes[:, :-1], nodes[:, -1] + sign * nodes @ self._centre])


@dataclass(frozen=True)
class JointPricing(Pricing):
    """The combined answer of several oracles. `parts` holds the answer of each one."""

    parts: Sequence[Pricing] = ()

    @classmethod
    def of(cls, nodes: Floats, values: Floats, parts: Sequence[Pricing]) -> Self:
        """Return the answer with these nodes, the largest peak of the `parts`, and their total work."""
        peak, found = np.max([(part.peak, part.largest_seen) for part in parts], axis=0).tolist()
        exhausted, work = any(part.exhausted for part in parts), sum(part.work for part in parts)
        return cls(nodes, values, peak, found, exhausted, work, parts)


class Joint(Oracle):
    """An oracle for several networks, made from one oracle for each.

    `sizes` gives the number of entries in a node of each network. A joint node has a separate block of
    coordinates for each network, and is zero outside the block of the network that it belongs to.
    """

    def __init__(self, oracles: Sequence[Oracle], sizes: Sequence[int]) -> None:
        self._oracles, self._column_ends = oracles, np.cumsum(sizes)
        self.exact = all(oracle.exact for oracle in oracles)

    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> JointPricing:
        near = np.zeros((0, self._column_ends[-1])) if near is None else near
        parts = zip(
            self._oracles, dual.parts.values(), np.split(near, self._column_ends[:-1], axis=1), strict=True
        )
        return _join_pricings(
            [oracle(own, threshold, block[block.any(axis=1)]) for oracle, own, block in parts]
        )

    def prove(self, dual: Dual, threshold: float, pricing: Pricing, goal: float) -> JointPricing:
        assert isinstance(pricing, JointPricing)
        parts = zip(self._oracles, dual.parts.values(), pricing.parts, strict=True)
        return _join_pricings([oracle.prove(own, threshold, part, goal) for oracle, own, part in parts])


def _join_pricings(parts: Sequence[Pricing]) -> JointPricing:
    """Merge the networks' answers into joint nodes, the largest |p| first. The `values` are |p|, not p."""
    values = np.concatenate([row_norms(part.values) for part in parts])
    order = np.argsort(-values, kind="stable")
    return JointPricing.of(block_diag(*(part.nodes for part in parts))[order], values[order], parts)
