"""Several inputs or outputs, as the loop sees them."""

from copy import copy

import numpy as np
from scipy import sparse

from cvxrelu.arrays import Floats, by_row, group_sums
from cvxrelu.oracles.sphere import Sphere
from cvxrelu.solvers.least_squares import LeastSquares
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample
from cvxrelu.solvers.space import training
from cvxrelu.solvers.space.weights import solve_weights

_CONIC_IS_QUICK = 120  # columns of a dense model
_SEARCH_WORK = 1.5e9  # multiplications in one step of training, summed over the proposals of a search


class DenseLeastSquares(LeastSquares):
    """The loss with an explicit matrix of weighted activations."""

    def __init__(self, matrix: Floats, target: Floats) -> None:
        self._matrix, self._target = matrix, target

    @property
    def scale(self) -> Floats:
        return np.ones(len(self._matrix))

    @property
    def target(self) -> Floats:
        return self._target

    def reduced(self) -> "DenseLeastSquares":
        """A QR factorisation leaves at most one row for each column, without squaring the condition number."""
        basis, triangle = np.linalg.qr(self._matrix)
        return DenseLeastSquares(triangle, basis.T @ self.target)

    def lifted(self) -> tuple[sparse.coo_array, sparse.coo_array]:
        return sparse.eye_array(len(self._matrix), format="coo"), sparse.coo_array(self._matrix)

    def matrix(self) -> Floats:
        return self._matrix

    def column_squares(self) -> Floats:
        return np.asarray((self._matrix**2).sum(axis=0))

    def correlations(self, coefficients: Floats) -> Floats:
        return self._matrix.T @ (self.target - self._matrix @ coefficients)


class Space:
    """The `Geometry` of any number of inputs and outputs."""

    def __init__(self, sample: Sample, oracle: Sphere) -> None:
        self.sample, self.oracle = sample, oracle

    def with_skip(self) -> "Space":
        other = copy(self)
        other.sample = self.sample.with_skip
        return other

    def grid(self, measure: Measure, violators: Floats) -> Floats | None:
        nodes = np.vstack([measure.nodes, violators])
        columns = len(nodes) * (1 if self.sample.skip else 2) * self.sample.outputs
        return nodes if 0 < columns <= _CONIC_IS_QUICK else None

    def least_squares(self, nodes: Floats, values: Floats) -> DenseLeastSquares:
        points, root = self.sample.points, np.sqrt(self.sample.weights)
        columns = by_row(root, points) @ np.vstack([nodes, self.sample.free]).T
        np.maximum(columns[:, : len(nodes)], 0, out=columns[:, : len(nodes)])
        return DenseLeastSquares(columns, by_row(root, values))

    def proposals(self, problem: Problem, width: int) -> int:
        return int(np.clip(_SEARCH_WORK / max(training.step_work(problem, width), 1), 6, 100))

    def train(self, problem: Problem, measure: Measure, precision: float = 0.0) -> Measure:
        return self.tidy(training.train(problem, self.tidy(measure), precision))

    def polish(
        self, problem: Problem, measure: Measure, precision: float = 0.0, rival: float = np.inf
    ) -> Measure:
        """Solve for the weights. For a concave penalty train the nodes too; for l1 the oracle moves them."""
        if precision:  # a move's proposal is trained as it stands, or its new neuron would go at once
            return solve_weights(problem, self.train(problem, measure, precision), precision)
        best = solve_weights(problem, measure)
        if (merged := self.tidy(best)).width < best.width:
            best = solve_weights(problem, merged)
        # Once new nodes bring next to nothing, the old ones are in place too.
        if problem.convex or problem.objective(best) > problem.objective(measure) * (1 - 1e-7):
            return best
        return min(best, solve_weights(problem, self.train(problem, best)), key=problem.objective)

    def tidy(self, measure: Measure) -> Measure:
        """Add up neurons of one sign that are active on the same points. That keeps the values and costs no more."""
        if measure.weights.ndim > 1 or not measure.width:
            return measure
        active = measure.nodes @ self.sample.points.T > 1e-13 * self.sample.reach
        patterns = np.packbits(np.column_stack([active, measure.weights > 0]), axis=1)
        _, first, which = np.unique(
            patterns.view(f"V{patterns.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        if len(first) == measure.width:
            return measure
        vectors = group_sums(which, by_row(measure.sizes, measure.nodes), len(first))
        return self.sample.measure(vectors, np.sign(measure.weights[first]), measure.affine)
