"""The objective J as a function of the outer weights alone, on fixed nodes."""

import numpy as np
from scipy.linalg import blas

from cvxrelu.numerics import Floats, row_norms
from cvxrelu.problem import Measure, Spec


class OuterProblem:
    """The problem in the outer weights on fixed nodes, with the free terms projected out.

    The weights have shape (N, m) here, even for one output.

    The Gram matrix is too ill-conditioned for one solve to be accurate, so it serves only as a Hessian. The
    gradients come from the residual itself, so that repeated steps correct one another.
    """

    def __init__(self, spec: Spec, nodes: Floats) -> None:
        self.spec, self.nodes = spec, nodes
        loss = spec.least_squares(nodes)
        columns = loss.matrix()
        self.matrix = np.asfortranarray(columns[:, : len(nodes)])
        self.target = loss.target[: len(columns)].reshape(len(columns), -1)
        free, self._free_triangle = np.linalg.qr(columns[:, len(nodes) :])
        self._free_parts = free.T @ self.matrix, free.T @ self.target
        if len(spec.free) and len(nodes):
            # BLAS subtracts the product in place, which saves two copies of the matrix.
            self.matrix = blas.dgemm(-1.0, free, self._free_parts[0], 1.0, self.matrix, overwrite_c=True)
        self.target = self.target - free @ self._free_parts[1]
        self.gram: Floats = self.matrix.T @ self.matrix
        self.ridge = 1e-13 * max(float(np.diag(self.gram).max(initial=0)), 1e-6 * spec.atoms.reach**2)

    def correlations(self, weights: Floats) -> Floats:
        """Return p at each node, of shape (N, m)."""
        return np.asarray(self.matrix.T @ (self.target - self.matrix @ weights))

    def objective(self, weights: Floats) -> float:
        """Return J, less a constant."""
        penalty = self.spec.alpha * self.spec.penalty.value(row_norms(weights)).sum()
        return float(((self.target - self.matrix @ weights) ** 2).sum() / 2 + penalty)

    def measure(self, weights: Floats) -> Measure:
        """Return the network with these weights, without the zeros and with its best free term."""
        outputs, (of_neurons, of_target) = self.spec.sample.targets.shape[1:], self._free_parts
        affine = (
            self.spec.free.basis.T @ np.linalg.lstsq(self._free_triangle, of_target - of_neurons @ weights)[0]
        )
        whole = Measure(
            self.nodes, weights.reshape(len(weights), *outputs), affine.reshape(len(affine), *outputs)
        )
        return whole.take(row_norms(weights) > 0)
