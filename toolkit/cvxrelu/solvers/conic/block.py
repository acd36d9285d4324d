"""One network of a conic model."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from cvxrelu.activations import RELU
from cvxrelu.numerics import Floats
from cvxrelu.penalties import Penalty
from cvxrelu.problem import Atoms, FreeTerms, KnotAtoms, Measure
from cvxrelu.problem.measure import unique_up_to_sign
from cvxrelu.solvers import facings
from cvxrelu.solvers.clusters import clustered
from cvxrelu.solvers.conic.span import BandedSpan, DenseSpan, Span


@dataclass(frozen=True)
class Block:
    """Its variables count from a `baseline` without neurons, and the model may charge it several `penalties`."""

    atoms: Atoms
    free: FreeTerms
    baseline: Measure
    penalties: tuple[Penalty, ...] = ()

    def both_ways(self, nodes: Floats) -> Floats:
        """Return the nodes and their opposites, unless those are needless."""
        half = unique_up_to_sign(nodes)
        return half if self.atoms.one_facing(self.free) else np.vstack([half, -half])

    def span(self, nodes: Floats) -> Span:
        """Return every network on these nodes, as CVXPY variables."""
        kind = (
            BandedSpan if isinstance(self.atoms, KnotAtoms) and self.atoms.activation == RELU else DenseSpan
        )
        nodes = nodes if len(nodes) else np.eye(1, len(self.baseline.affine))
        return kind(self.atoms, self.free, self.baseline.affine, nodes)

    def pruned(self, grid: Floats, slacks: Floats, width: int) -> Floats:
        """Return the nodes to keep for the next round."""
        return self.atoms.pruned(grid, slacks, width, not all(penalty.linear for penalty in self.penalties))

    def thinned(self, measure: Measure) -> Measure:
        """Return a network with no greater norm, fewer neurons, and the same values at the points.

        With several outputs, `curved` atoms or the squared activation, it is only nearly the same network.
        """
        measure = facings.unshare(measure, ~self.free.columns, self.atoms.activation)
        if measure.weights.ndim > 1 or self.atoms.curved or self.atoms.activation.degree > 1:
            return clustered(measure, self.atoms, self.free)
        measure = self.atoms.merged(measure, self.free)
        if isinstance(self.atoms, KnotAtoms) or measure.width <= len(self.atoms.points):
            return measure
        # By Caratheodory's theorem, one neuron for each point and one for the norm are enough.
        columns = self.atoms.columns(measure.nodes) * np.sign(measure.weights)
        columns = np.vstack([columns, np.full(measure.width, np.abs(columns).mean())])
        try:
            sizes = nnls(columns, columns @ measure.sizes)[0]
        except RuntimeError:  # it ran out of steps
            return measure
        return measure._replace(weights=np.sign(measure.weights) * sizes).take(sizes > 0)
