"""Neurons of one input, for a problem that observes more than the values of one output at fixed points."""

import numpy as np

from cvxrelu.activations import RELU
from cvxrelu.core import NetworkClass, kink_positions
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, with_ones
from cvxrelu.oracles import Oracle
from cvxrelu.oracles.pieces import Pieces
from cvxrelu.problem.atoms.knots import KnotAtoms
from cvxrelu.problem.measure import Measure
from cvxrelu.problem.observations import INTEGRAL, Observations
from cvxrelu.problem.options import Options

# A kink stays away from an observed derivative by this fraction of the distance to the next point.
_CLEARANCE = 1e-9
_EVEN_KNOTS = 100


class ObservedAtoms(KnotAtoms):
    """The atoms of one input, whose points are all those that the observations involve.

    The `sharp` points are those at which the problem observes a derivative that jumps at a kink. Kinks are
    kept away from them by the `clearances`.
    """

    def __init__(self, observations: Observations, networks: NetworkClass, on_intervals: bool) -> None:
        x = np.union1d(observations.inputs, observations.ends)
        x = x if len(x) > 1 else x + np.array([-1, 0, 1]) * max(1, abs(x[0]) / 4)
        gaps = np.minimum(np.diff(x, prepend=-np.inf), np.diff(x, append=np.inf))
        sharp = np.isin(x, observations.ends[observations.orders == networks.activation.degree])
        self.sharp = x[sharp]
        self.clearances = np.maximum(_CLEARANCE * gaps[sharp], 256 * UNIT_ROUNDOFF * np.abs(x).max())
        self.curved = (
            on_intervals or networks.activation != RELU or bool((observations.orders <= INTEGRAL).any())
        )
        x = np.union1d(x, [self.sharp - self.clearances, self.sharp + self.clearances])
        super().__init__(with_ones(x), np.full(len(x), 1 / len(x)), networks)

    def oracle(self, options: Options) -> Oracle:
        return Pieces(self.points[0, 0], self.points[-1, 0], self.penalize_bias, self.activation)

    def first_grid(self, seed: int, count: int | None = None) -> Floats:
        even = np.linspace(self.points[0, 0], self.points[-1, 0], (count or _EVEN_KNOTS) * self.curved)
        knots = np.append(even, self._near_zero())
        return self.grown(super().first_grid(seed, count), Measure.empty(np.zeros(2)), self.at(knots))

    def _near_zero(self) -> Floats:
        """Return knots in geometric steps on both sides of 0, where a penalised bias makes kinks far cheaper."""
        start, end = self.points[[0, -1], 0]
        steps = 2.0 ** np.arange(-2, np.log2(end - start) - 5)
        knots = np.append(-steps, steps)
        return np.asarray(knots[(knots > start) & (knots < end) & self.penalize_bias])

    def grown(self, grid: Floats, measure: Measure, violators: Floats) -> Floats:
        """Grow the grid, and replace any kink too close to an observed derivative by one on each side."""
        grid = super().grown(grid, measure, violators)
        edges = np.sort(np.append(self.sharp - self.clearances / 2, self.sharp + self.clearances / 2))
        hit, close = np.divmod(edges.searchsorted(kink_positions(grid)), 2)
        places, steps = self.sharp[hit[close == 1]], self.clearances[hit[close == 1]]
        return np.vstack([grid[close == 0], self.at(places - steps), self.at(places + steps)])
