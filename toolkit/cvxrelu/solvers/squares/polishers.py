"""Local descent in nodes and weights, by the method that suits the atoms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cvxrelu.numerics import Clock
from cvxrelu.problem import Atoms, CircleAtoms, GroupAtoms, KnotAtoms, Measure, Spec, SphereAtoms
from cvxrelu.solvers.clusters import clustered
from cvxrelu.solvers.squares import levenberg_marquardt
from cvxrelu.solvers.squares.newton_knots import NewtonKnots

# A search may afford this many multiplications, if one step of training is counted for each proposal.
_SEARCH_WORK = 1.5e9


@dataclass(frozen=True)
class Polisher(ABC):
    """A method of local descent for one problem."""

    spec: Spec
    clock: Clock

    @property
    def max_columns(self) -> float:
        """The size of the largest grid that is worth solving before a polish."""
        return np.inf

    @abstractmethod
    def polish(self, measure: Measure, precision: float = 0.0, rival: float = np.inf) -> Measure:
        """Descend, dropping and merging neurons.

        Stop once a step gains less than `precision` times J, or no more than rounding error, or once J
        seems unlikely to fall below the objective `rival`.
        """

    def train(self, measure: Measure, precision: float = 0.0) -> Measure:
        """Move nodes and weights together, even where `polish` would leave the nodes to the oracle."""
        return self.polish(measure, precision)

    @abstractmethod
    def proposals(self, width: int) -> int:
        """Return how many networks of this width a search can afford to polish."""


class NewtonKnotsPolisher(Polisher):
    """The polisher for one input, which runs Newton's method on the banded form of the loss."""

    def polish(self, measure: Measure, precision: float = 0.0, rival: float = np.inf) -> Measure:
        return NewtonKnots(self.spec, self.clock).descend(measure, precision, rival)

    def proposals(self, width: int) -> int:
        # The moves use dense matrices with a row for each neuron, so a very wide network gets no search.
        return 600 if width <= 1000 else 0


class ActiveSetPolisher(Polisher):
    """The polisher for dense matrices of activations.

    It takes active-set steps on the weights. For a concave penalty or a smooth activation it also trains the
    nodes.
    """

    @property
    def max_columns(self) -> float:
        # For l1 the polish itself solves the problem on the grid, if with only one orientation of each node.
        return 30 if self.spec.penalty.linear else 120

    def polish(self, measure: Measure, precision: float = 0.0, rival: float = np.inf) -> Measure:
        # This import waits until it is needed, because Numba loads slowly.
        from cvxrelu.solvers.squares.active_set import solve_weights

        spec, clock = self.spec, self.clock
        # A move's proposal is trained first, because solving for the weights would drop its new neuron at
        # once.
        if precision:
            return solve_weights(spec, self.train(measure, precision), clock, precision)
        best = solve_weights(spec, measure, clock)
        if (merged := spec.merged(best)).width < best.width:
            # Merging keeps the residual, so for l1 the next round can take up what is left to gain.
            best = merged if spec.penalty.linear else solve_weights(spec, merged, clock)
        # With a smooth activation, training alone puts the nodes in place.
        if spec.atoms.activation.degree > 1:
            trained = solve_weights(spec, clustered(self.train(best), spec.atoms, spec.free), clock)
            return trained if spec.objective(trained) <= spec.objective(best) * (1 + 1e-11) else best
        # For l1 the oracle moves the nodes. For a concave penalty they are trained only if the new weights
        # gained something, since otherwise they are already in place.
        if spec.penalty.linear or spec.objective(best) > spec.objective(measure) * (1 - 1e-7):
            return best
        return min(best, solve_weights(spec, self.train(best), clock), key=spec.objective)

    def train(self, measure: Measure, precision: float = 0.0) -> Measure:
        spec = self.spec
        return spec.merged(levenberg_marquardt.train(spec, spec.merged(measure), self.clock, precision))

    def proposals(self, width: int) -> int:
        return int(np.clip(_SEARCH_WORK / max(levenberg_marquardt.step_work(self.spec, width), 1), 6, 100))


POLISHERS: dict[type[Atoms], type[Polisher]] = {
    KnotAtoms: NewtonKnotsPolisher,
    CircleAtoms: NewtonKnotsPolisher,
    SphereAtoms: ActiveSetPolisher,
    GroupAtoms: ActiveSetPolisher,
}
"""The polisher for each kind of neuron.

A kind that is not listed is solved by the routes in `solvers.conic`.
"""


def polisher_for(spec: Spec, clock: Clock) -> Polisher:
    """Return the polisher of a problem."""
    return POLISHERS[type(spec.atoms)](spec, clock)
