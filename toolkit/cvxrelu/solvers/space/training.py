"""Train nodes and weights together by Levenberg-Marquardt steps.

With several inputs the creases of J are too many to track one by one. So the ReLU's corner is
rounded off over a width that shrinks from stage to stage, and the caller rescores the outcome with
the true ReLU. The variables are v_n = |c_n| node_n; each weight's sign or direction stays fixed.
"""

import numpy as np
from scipy import linalg

from cvxrelu.arrays import Floats, by_row
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_WIDTHS = (3e-3, 3e-4, 3e-5, 3e-6)  # of the rounded corner, relative to the size of the data
_MAX_STEPS = 15  # in each stage
_MOST_WORK = 4e9  # multiplications in one step


def step_work(problem: Problem, width: int) -> float:
    """Estimate the multiplications in one step."""
    rows, size = problem.sample.points.shape
    return float((rows + width * size) * (width * size) ** 2)


def train(problem: Problem, measure: Measure, precision: float) -> Measure:
    """Return a network whose J is lower as a rule, though not surely."""
    if not measure.width or step_work(problem, measure.width) > _MOST_WORK:
        return measure
    sample = problem.sample
    root = np.sqrt(sample.weights)[:, None]
    free = np.linalg.qr(root * (sample.points @ sample.free.T))[0]
    weights = measure.weights.reshape(measure.width, -1)
    vectors, directions = measure.sizes[:, None] * measure.nodes, weights / measure.sizes[:, None]
    damping = 1e-7
    for width in _WIDTHS:
        point = _Smoothed(problem, free, width * sample.reach, vectors, directions)
        for _ in range(_MAX_STEPS):
            if not len(point.vectors) or problem.clock.expired:
                break
            before = point.objective
            point, damping = point.improved(damping)
            if before - point.objective <= max(precision, 1e-7) * before:
                break
        vectors, directions, damping = point.vectors, point.directions, min(damping, 1e-4)
    shaped = directions.reshape(len(directions), *sample.targets.shape[1:])
    return sample.with_best_free_term(sample.measure(vectors, shaped, measure.affine))


class _Smoothed:
    """A network under the rounded ReLU, with the free terms projected out."""

    def __init__(
        self, problem: Problem, free: Floats, width: float, vectors: Floats, directions: Floats
    ) -> None:
        self.problem, self.free, self.width = problem, free, width
        self.vectors, self.directions = vectors, directions
        sample = problem.sample
        self.root = np.sqrt(sample.weights)
        self.sizes = sample.norms(vectors)
        self.nodes = vectors / self.sizes[:, None]
        self.t = sample.points @ self.nodes.T
        self.gates = np.clip(self.t / (2 * width) + 0.5, 0, 1)  # the derivative of the rounded ReLU
        self.activations = np.maximum(self.t, width * self.gates**2)
        misfit = sample.targets.reshape(len(self.t), -1) - self.activations @ by_row(self.sizes, directions)
        self.residual = by_row(self.root, misfit)
        self.residual -= free @ (free.T @ self.residual)
        self.objective = float(
            (self.residual**2).sum() / 2 + problem.alpha * problem.penalty.value(self.sizes).sum()
        )

    def improved(self, damping: float) -> tuple["_Smoothed", float]:
        """Take one step, raising the damping until it descends. Return the damping for the next."""
        hessian, force = self._model()
        for _ in range(8):
            damped = hessian + damping * self.problem.sample.reach**2 * np.eye(len(force))
            _, step, failure = linalg.lapack.dposv(damped.T, force, overwrite_a=True)
            if not failure:
                vectors = self.vectors + step.reshape(self.vectors.shape)
                kept = (
                    np.einsum("nj,nj->n", vectors, self.nodes * self.problem.sample.metric)
                    > 1e-6 * self.sizes
                )
                trial = _Smoothed(self.problem, self.free, self.width, vectors[kept], self.directions[kept])
                if (gain := self.objective - trial.objective) > 0:
                    return trial, max(damping / 5, 1e-13) if gain > force @ step / 4 else damping
            damping *= 6
        return self, damping

    def _model(self) -> tuple[Floats, Floats]:
        """Return the Gauss-Newton matrix, with each neuron's own curvature added, and minus the gradient."""
        problem, points, (count, size) = self.problem, self.problem.sample.points, self.vectors.shape
        radial = self.nodes * problem.sample.metric
        rounding = by_row(self.root, self.activations - self.t * self.gates)
        jacobian = self.gates[:, :, None] * by_row(self.root, points)[:, None, :]
        rows, neurons = np.nonzero((self.gates > 0) & (self.gates < 1))
        jacobian[rows, neurons] += rounding[rows, neurons, None] * radial[neurons]
        flat = jacobian.reshape(len(points), -1)
        overlap, directions = self.free.T @ flat, self.directions.repeat(size, axis=0)
        hessian = (flat.T @ flat - overlap.T @ overlap) * (directions @ directions.T)
        prices = problem.alpha * problem.penalty.derivative(self.sizes)
        force = np.einsum("ij,ij->i", flat.T @ self.residual, directions) - by_row(prices, radial).ravel()

        along = radial[:, :, None] * radial[:, None, :]
        blocks = by_row(prices, np.diag(problem.sample.metric) - along)
        pull = (
            -self.root[rows]
            * np.einsum("ij,ij->i", self.residual[rows], self.directions[neurons])
            / (2 * self.width)
        )
        np.add.at(blocks, neurons, by_row(pull, points[rows, :, None] * points[rows, None, :]))
        eigenvalues, axes = np.linalg.eigh(by_row(1 / self.sizes, blocks))
        blocks = (axes * np.maximum(eigenvalues, 0)[:, None, :]) @ axes.transpose(0, 2, 1)
        own = np.arange(count)
        bend = problem.alpha * problem.penalty.second_derivative(self.sizes)
        hessian.reshape(count, size, count, size)[own, :, own, :] += blocks + by_row(bend, along)
        return hessian, force
