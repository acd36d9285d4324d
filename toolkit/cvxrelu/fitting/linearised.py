"""A fitted network as a linear model in its parameters, from which standard errors and leverages follow.

Everything here is a statistical approximation. No bound rests on it.
"""

import math
from collections.abc import Iterator

import numpy as np

from cvxrelu.core import Network
from cvxrelu.numerics import Floats, row_norms
from cvxrelu.problem import Spec

# With more parameters than this, each node moves only in a random subspace, which has the same effect on
# average.
_MAX_PARAMETERS = 4000
# The Jacobian is built for about this many entries at a time.
_ENTRIES_PER_BLOCK = 4_000_000
# This share of its diagonal is added to the Hessian, since neurons and free terms can be collinear.
_RIDGE = 1e-11


class Linearised:
    """The small changes of a network: of its free terms, its outer weights and the directions of its nodes.

    The penalty is flat along a change in the size of an outer weight c. It has the curvature alpha / |c|
    along a turn of c, or of its node. `stiffness` multiplies that curvature for the nodes, which by default
    are fixed.

    `free` holds the affine terms that may change, one in each row.
    """

    def __init__(self, spec: Spec, network: Network, free: Floats, stiffness: float = np.inf) -> None:
        self._free, self._outputs = free, spec.sample.outputs
        self._network = network = network.normalized()
        sizes = np.maximum(row_norms(network.outer), 1e-100)
        self._directions = network.outer.reshape(network.width, self._outputs) / sizes[:, None]
        rng, most = np.random.default_rng(0), max(_MAX_PARAMETERS // max(network.width, 1), 1)
        turns = [_turns(node, most, rng) if stiffness < np.inf else free[:0] for node in network.nodes]
        self._turns = np.vstack([free[:0], *turns])
        self._turned = np.repeat(np.arange(network.width), [len(each) for each in turns])
        # The first vector of each frame is the direction of the outer weight, and the others turn it.
        self._frames = np.linalg.svd(self._directions[:, None])[2]
        curvatures = spec.alpha * spec.penalty.derivative(sizes) / sizes
        self.penalty_curvatures = np.concatenate(
            [
                np.zeros(len(free) * self._outputs),
                np.outer(curvatures, np.arange(self._outputs) > 0).ravel(),
                stiffness * curvatures[self._turned],
            ]
        )

    def jacobian(self, points: Floats) -> Floats:
        """Return the derivatives of the outputs at the points (x, 1), as (points, outputs, parameters)."""
        activation, levels = self._network.activation, points @ self._network.nodes.T
        moved = activation.derivative(levels)[:, self._turned] * (points @ self._turns.T)
        parts = (
            np.einsum("kf,ij->kifj", points @ self._free.T, np.eye(self._outputs)),
            np.einsum("kn,nji->kinj", activation(levels), self._frames),
            moved[:, None, :] * self._directions[self._turned].T,
        )
        return np.concatenate([each.reshape(*each.shape[:2], math.prod(each.shape[2:])) for each in parts], 2)

    def blocks(self, points: Floats) -> Iterator[tuple[slice, Floats]]:
        """Yield stretches of the points, each with its Jacobian, so that little memory is needed."""
        step = 1 + _ENTRIES_PER_BLOCK // (1 + len(self.penalty_curvatures) * self._outputs)
        for start in range(0, len(points), step):
            yield (rows := slice(start, start + step)), self.jacobian(points[rows])

    def inverse_hessian(self, points: Floats, curvatures: Floats) -> Floats:
        """Invert the objective's Hessian. `curvatures` holds that of the weighted loss at each point."""
        hessian = np.diag(self.penalty_curvatures)
        for rows, jacobian in self.blocks(points):
            hessian += np.tensordot(jacobian, curvatures[rows] @ jacobian, ((0, 1), (0, 1)))
        scale = np.sqrt(np.diag(hessian)).clip(min=1e-100)
        scales = np.outer(scale, scale)
        return np.asarray(np.linalg.inv(hessian / scales + _RIDGE * np.eye(len(scale))) / scales)


def _turns(node: Floats, most: int, rng: np.random.Generator) -> Floats:
    """Return at most `most` directions in which a node can turn without seeing a further input."""
    seen = np.append(node[:-1] != 0, True)
    if seen.sum() - 1 <= most:
        within = np.linalg.svd(node[None, seen])[2][1:]
    else:
        within = rng.standard_normal((most, seen.sum())) / np.sqrt(most)
        within -= np.outer(within @ node[seen], node[seen])
    turns = np.zeros((len(within), len(node)))
    turns[:, seen] = within
    return turns
