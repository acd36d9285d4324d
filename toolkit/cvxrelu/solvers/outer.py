"""J as a function of the outer weights alone, on fixed nodes."""

import numpy as np

from cvxrelu.arrays import Floats, sizes_of
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem


class OuterProblem:
    """The weights are (N, m) here, even for one output. The free terms are projected out.

    The Gram matrix is too ill-conditioned to solve with once. It serves as a Hessian only: forces
    come from the residual itself, so that repeated steps correct one another.
    """

    def __init__(self, problem: Problem, nodes: Floats) -> None:
        self.problem, self.nodes, sample = problem, nodes, problem.sample
        loss = problem.geometry.least_squares(nodes, sample.targets)
        columns = loss.matrix()
        self.matrix, self.target = (
            columns[:, : len(nodes)],
            loss.target[: len(columns)].reshape(len(columns), -1),
        )
        if len(sample.free):
            free = np.linalg.qr(columns[:, len(nodes) :])[0]
            self.matrix, self.target = (part - free @ (free.T @ part) for part in (self.matrix, self.target))
        self.gram: Floats = self.matrix.T @ self.matrix
        self.ridge = 1e-13 * max(float(np.diag(self.gram).max(initial=0)), 1e-6 * sample.reach**2)

    def correlations(self, weights: Floats) -> Floats:
        """Return p at each node, of shape (N, m)."""
        return np.asarray(self.matrix.T @ (self.target - self.matrix @ weights))

    def objective(self, weights: Floats) -> float:
        """Return J, less a constant."""
        penalty = self.problem.alpha * self.problem.penalty.value(sizes_of(weights)).sum()
        return float(((self.target - self.matrix @ weights) ** 2).sum() / 2 + penalty)

    def measure(self, weights: Floats) -> Measure:
        """Return the network with these weights, without the zeros and with its best free term."""
        sample = self.problem.sample
        shaped = weights.reshape(len(weights), *sample.targets.shape[1:])
        return sample.with_best_free_term(
            Measure(self.nodes, shaped, 0 * sample.baseline.affine).take(sizes_of(weights) > 0)
        )


def add_penalty_hessian(problem: Problem, gram: Floats, weights: Floats) -> Floats:
    """Return the Hessian of J in nonzero `weights` (N, m), given that of the loss for one output.

    `gram` may go on with rows for free terms.
    """
    count, outputs = weights.shape
    sizes = sizes_of(weights)
    units = weights / sizes[:, None]
    along = units[:, :, None] * units[:, None, :]
    bend, turn = (
        problem.penalty.second_derivative(sizes),
        problem.penalty.derivative(sizes) / sizes,
    )
    blocks = bend[:, None, None] * along + turn[:, None, None] * (np.eye(outputs) - along) * (outputs > 1)
    hessian = np.kron(gram, np.eye(outputs)).astype(np.float64) if outputs > 1 else gram.copy()
    own = np.arange(count)
    hessian.reshape(len(gram), outputs, len(gram), outputs)[own, :, own, :] += problem.alpha * blocks
    return hessian
