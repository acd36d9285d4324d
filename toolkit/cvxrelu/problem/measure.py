"""The solvers' working form of a network."""

from typing import NamedTuple, Self

import numpy as np

from cvxrelu.activations import RELU, Activation
from cvxrelu.core import Network
from cvxrelu.numerics import Floats, Ints, Mask, distinct_rows, group_sums, row_keys, row_norms, scale_rows


class Measure(NamedTuple):
    """A network as signed `weights` (N,) on `nodes` (N, d + 1) of norm 1, plus an `affine` term (d + 1,).

    With m outputs, the weights and the affine term have a last axis of length m.
    """

    nodes: Floats
    weights: Floats
    affine: Floats

    @classmethod
    def empty(cls, affine: Floats) -> Self:
        """Return the measure without neurons."""
        return cls(np.zeros((0, len(affine))), affine[:0], affine)

    @classmethod
    def of(cls, network: Network) -> Self:
        """Return the neurons of a network as a measure, without normalising them."""
        return cls(network.nodes, network.outer, network.affine)

    @property
    def width(self) -> int:
        """The number of neurons."""
        return len(self.weights)

    @property
    def sizes(self) -> Floats:
        """The size |c_n| of each neuron's weight."""
        return row_norms(self.weights)

    def take(self, which: Ints | Mask) -> "Measure":
        """Keep some of the neurons."""
        return Measure(self.nodes[which], self.weights[which], self.affine)

    def extended(self, nodes: Floats, weights: Floats | None = None) -> "Measure":
        """Add neurons, by default of weight 0."""
        weights = np.zeros((len(nodes), *self.weights.shape[1:])) if weights is None else weights
        return Measure(np.vstack([self.nodes, nodes]), np.concatenate([self.weights, weights]), self.affine)

    def pooled(self) -> "Measure":
        """Add up the weights on equal nodes."""
        distinct, which = np.unique(self.nodes + 0.0, axis=0, return_inverse=True)
        return Measure(distinct, group_sums(which, self.weights, len(distinct)), self.affine)

    def flipped(self, which: Mask, activation: Activation = RELU) -> "Measure":
        """Reverse the orientation of some neurons, and keep the function by sigma(t) = sigma(-t) + odd t."""
        assert activation.odd is not None
        affine = self.affine + activation.odd * self.nodes[which].T @ self.weights[which]
        return Measure(np.where(which[:, None], -self.nodes, self.nodes), self.weights, affine)

    def network(self, activation: Activation = RELU) -> Network:
        """Return the measure as a `Network`.

        Code that serves every activation calls `Atoms.network` instead.
        """
        inner, bias = self.nodes[:, :-1], self.nodes[:, -1]
        return Network(
            inner,
            bias,
            self.weights,
            slope=self.affine[:-1],
            intercept=self.affine[-1],
            activation=activation,
        )


def directions(nodes: Floats) -> Floats:
    """Return the sign of each node's first nonzero entry. A node and its opposite have opposite signs."""
    return np.asarray(np.sign(nodes[np.arange(len(nodes)), (nodes != 0).argmax(axis=1)]))


def unique_up_to_sign(nodes: Floats) -> Floats:
    """Return the distinct nodes, after reversing those whose first nonzero entry is negative."""
    return distinct_rows(scale_rows(directions(nodes), nodes))


def first_up_to_sign(nodes: Floats) -> Ints:
    """Return the indices of the nodes that do not repeat an earlier one or its opposite, to 11 digits."""
    # The shift drops the last 14 bits of each entry.
    rows = np.ascontiguousarray(scale_rows(directions(nodes), nodes) + 0.0).view(np.int64) >> 14
    return np.sort(np.unique(row_keys(rows), return_index=True)[1])
