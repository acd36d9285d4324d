"""The penalised least-squares problem, and what a solver needs to know about its nodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from cvxrelu.arrays import Floats, by_row
from cvxrelu.oracles import Oracle
from cvxrelu.penalties import Penalty
from cvxrelu.rounding import UNIT, enclose_sum
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.least_squares import LeastSquares
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.sample import Sample


class Geometry(Protocol):
    """The parts of a solve that depend on the number of inputs."""

    @property
    def sample(self) -> Sample: ...

    @property
    def oracle(self) -> Oracle: ...

    def with_skip(self) -> "Geometry":
        """Return the geometry of the same data with a free affine term."""

    def grid(self, measure: Measure, violators: Floats) -> Floats | None:
        """Return the nodes to offer, with their opposites, to CVXPY; None if it would be slow on them."""

    def least_squares(self, nodes: Floats, values: Floats) -> LeastSquares:
        """Return the loss of fitting `values` by these nodes, followed by the free terms."""

    def tidy(self, measure: Measure) -> Measure:
        """Merge neurons, keeping the values on the data, at no greater cost."""

    def proposals(self, problem: "Problem", width: int) -> int:
        """Return how many networks of this width a search can afford to polish."""

    def train(self, problem: "Problem", measure: Measure, precision: float = 0.0) -> Measure:
        """Move nodes and weights together, toward a lower J."""

    def polish(
        self, problem: "Problem", measure: Measure, precision: float = 0.0, rival: float = np.inf
    ) -> Measure:
        """Descend locally in nodes and weights, dropping and merging neurons.

        Stop once a step gains less than `precision` times J, or no more than rounding, or once J
        seems unlikely to fall below `rival`.
        """


@dataclass(frozen=True)
class Problem:
    """Minimise J = sum_k w_k (f(x_k) - y_k)^2 / 2 + alpha sum_n phi(|c_n|), within a time limit."""

    geometry: Geometry
    alpha: float
    penalty: Penalty
    clock: Clock

    @property
    def sample(self) -> Sample:
        """The data."""
        return self.geometry.sample

    @property
    def convex(self) -> bool:
        """Whether the penalty is l1."""
        return self.penalty.linear

    @cached_property
    def gap_floor(self) -> float:
        """An objective no larger is rounding noise: a residual of some ten roundings of the data."""
        return (
            min(10 * UNIT * self.sample.term_size(self.sample.baseline), 1e-12 * self.sample.target_size) ** 2
            / 2
        )

    def cost(self, measure: Measure) -> float:
        """Return the penalty term of J."""
        return self.alpha * float(self.penalty.value(measure.sizes).sum())

    def prices(self, measure: Measure) -> Floats:
        """Return alpha phi'(|c_n|), the marginal cost of each neuron."""
        return self.alpha * self.penalty.derivative(measure.sizes)

    def objective(self, measure: Measure, residual: Floats | None = None) -> float:
        """Return J."""
        residual = self.sample.residual(measure) if residual is None else residual
        return float((self.sample.weights @ residual**2).sum()) / 2 + self.cost(measure)

    def ceiling(self, measure: Measure) -> float:
        """Return J rounded up: for l1 it is no less than the exact J of the measure's floats."""
        sample, weights = self.sample, self.sample.weights
        squares = enclose_sum(by_row(weights, sample.residual(measure) ** 2))[0]
        misfit = np.sqrt(squares) + sample.evaluation_error(measure)
        cost = enclose_sum(self.penalty.value(measure.sizes * sample.norms(measure.nodes)))[0]
        return float((misfit**2 / 2 + self.alpha * cost) * (1 + (24 + 2 * measure.affine.size) * UNIT))

    def noise(self, measure: Measure, objective: float) -> float:
        """Estimate the change in J that rounding alone can cause. No bound rests on this."""
        size = self.sample.target_size + measure.sizes.sum()
        misfit = np.sqrt(2 * max(objective - self.cost(measure), 0))
        return float(UNIT * (8 * objective + size * misfit))
