"""The objective J as a function of the outer weights alone, on fixed nodes."""

import numpy as np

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
        self.matrix = columns[:, : len(nodes)]
        self.target = loss.target[: len(columns)].reshape(len(columns), -1)
        if len(spec.free):
            free = np.linalg.qr(columns[:, len(nodes) :])[0]
            self.matrix, self.target = (part - free @ (free.T @ part) for part in (self.matrix, self.target))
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
        spec = self.spec
        shaped = weights.reshape(len(weights), *spec.sample.targets.shape[1:])
        return spec.with_best_free_term(
            Measure(self.nodes, shaped, 0 * spec.baseline.affine).take(row_norms(weights) > 0)
        )
