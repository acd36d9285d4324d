"""The l1 problem on whole arcs of nodes, as a second-order cone program. On all arcs it is the problem itself.

The neurons of one sign on one arc act on the data as weights u, v >= 0 on the arc's two ends. They
cost at least the norm of u start + v end, and the one neuron with that vector costs no more.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.arrays import Floats, Ints, Mask
from cvxrelu.oracles import Pricing
from cvxrelu.oracles.circle import Circle
from cvxrelu.solvers import conic, facings
from cvxrelu.solvers.grid_model import GridLoss
from cvxrelu.solvers.line.arcs import tidy
from cvxrelu.solvers.line.geometry import Line
from cvxrelu.solvers.loop import Iterate
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.reweighting import Reweighting

_DENSE = 30  # points to a neuron. With fewer, refining a grid would take longer than whole arcs do
_FINE = 1e-7  # a violation of |p| <= alpha that is below a conic solver's accuracy


@dataclass(frozen=True)
class WholeArcs(Reweighting):
    """For l1 on a `Line`: solve on `every` arc, or else on the promising ones once the neurons are dense."""

    line: Line
    every: bool

    def steps(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        circle, measure = self.line.oracle, iterate.measure
        dense = (
            len(circle.points) <= _DENSE * measure.width and pricing.found > (1 + _FINE) * iterate.threshold
        )
        if self.every or dense:
            chosen = self._live() if self.every else self._live() & self._promising(iterate, pricing)
            negative, arcs = np.nonzero(chosen)
            if len(arcs):
                yield solve_on_arcs(
                    circle, self.problem, measure, arcs, np.where(negative, -1.0, 1.0), self.solver
                )
        if not self.every:
            yield from super().steps(iterate, pricing)

    def _live(self) -> Mask:
        """Mark the arcs that can do what the free terms cannot, for a positive neuron and for a negative."""
        sample, count = self.line.sample, len(self.line.oracle.points)
        live = np.ones((2, 2 * count), dtype=bool)
        live[:, count - 1 : None if sample.skip else count] = False
        live[:, -1] &= sample.penalize_bias
        return live

    def _promising(self, iterate: Iterate, pricing: Pricing) -> Mask:
        """Mark those with a neuron or a violation, and those where |p| is as close to alpha as it may yet move."""
        circle, measure = self.line.oracle, iterate.measure
        p = self.line.correlations(circle.corners, iterate.dual)
        marks: Mask = np.array([p, -p]) > iterate.threshold - 5 * (pricing.found - iterate.threshold)
        places = circle.locate(np.vstack([measure.nodes, pricing.nodes]))
        marks[(np.append(measure.weights, pricing.values) < 0).astype(int), places // 2] = True
        return marks | np.roll(marks, -1, axis=1)


def solve_on_arcs(
    circle: Circle, problem: Problem, measure: Measure, arcs: Ints, signs: Floats, solver: str
) -> Measure | None:
    """Solve with one neuron of the given sign on each arc. Returns None if the solver gave no point."""
    sample = problem.sample
    starts, ends = circle.corners[arcs], circle.corners.take(arcs + 1, axis=0, mode="wrap")
    # The arc that is active everywhere can span half the circle, so it is taken in two parts.
    everywhere, constant = arcs == len(circle.corners) - 1, np.array([0.0, 1.0])
    starts = np.vstack([starts, np.tile(constant, (everywhere.sum(), 1))])
    ends = np.vstack([np.where(everywhere[:, None], constant, ends), ends[everywhere]])
    signs, count = np.append(signs, signs[everywhere]), len(starts)

    nodes, which = np.unique(np.vstack([starts, ends]), axis=0, return_inverse=True)
    fit = GridLoss(problem, nodes, measure)
    parts, sizes = cp.Variable((2 * count, 1)), cp.Variable(count)
    columns = sparse.csc_array((np.tile(signs, 2), (which.ravel(), np.arange(2 * count))))
    u, v = parts[:count], parts[count:]
    vectors = cp.multiply(starts * sample.metric, u) + cp.multiply(ends * sample.metric, v)
    positive = parts >= 0
    model = cp.Problem(
        cp.Minimize(fit.loss + cp.sum(sizes)),
        [positive, cp.SOC(sizes, vectors, axis=1), fit.link(parts, columns)],
    )
    if not conic.solve(model, solver, problem.clock.remaining):
        return None

    shares = fit.unit * parts.value * (parts.value > np.maximum(0.01 * positive.dual_value, 1e-13))
    solved = sample.measure(shares[:count] * starts + shares[count:] * ends, signs, fit.solved_affine())
    if sample.skip:
        return solved
    # Where the facings do not matter, an interior point takes both on every arc, and not quite at one kink.
    single = tidy(circle, sample.with_skip, solved)
    faced = facings.absorb(single, ~sample.free_columns) if single.width < 0.75 * solved.width else None
    return solved if faced is None else faced
