"""The solvers' working form of a network."""

from typing import NamedTuple, Self

import numpy as np

from cvxrelu.arrays import Floats, Ints, Mask, group_sums
from cvxrelu.network import Network


class Measure(NamedTuple):
    """Signed `weights` (N,) on `nodes` (N, d + 1) of norm 1, and an `affine` term (d + 1,)."""

    nodes: Floats
    weights: Floats
    affine: Floats

    @classmethod
    def empty(cls, affine: Floats) -> Self:
        """Return the measure without neurons."""
        return cls(np.zeros((0, len(affine))), np.zeros(0), affine)

    @property
    def width(self) -> int:
        """The number of neurons."""
        return len(self.weights)

    def take(self, which: Ints | Mask) -> "Measure":
        """Keep some of the neurons."""
        return Measure(self.nodes[which], self.weights[which], self.affine)

    def extended(self, nodes: Floats, weights: Floats) -> "Measure":
        """Add neurons."""
        return Measure(np.vstack([self.nodes, nodes]), np.append(self.weights, weights), self.affine)

    def pooled(self) -> "Measure":
        """Add up the weights on equal nodes."""
        distinct, which = np.unique(self.nodes + 0.0, axis=0, return_inverse=True)
        weights = group_sums(which, self.weights, len(distinct))
        return Measure(distinct, weights, self.affine)

    def flipped(self, which: Mask) -> "Measure":
        """Turn some neurons round, and keep the function by relu(t) = relu(-t) + t."""
        affine = self.affine + self.weights[which] @ self.nodes[which]
        return Measure(np.where(which[:, None], -self.nodes, self.nodes), self.weights, affine)

    def network(self) -> Network:
        """Return the same function as a `Network`."""
        return Network(
            self.nodes[:, :-1],
            self.nodes[:, -1],
            self.weights,
            slope=self.affine[:-1],
            intercept=self.affine[-1],
        )
