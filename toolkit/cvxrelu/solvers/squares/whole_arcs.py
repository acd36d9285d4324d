"""The l1 problem on whole arcs of nodes, as a second-order cone program.

On all arcs it is the problem itself.

The neurons of one sign on one arc act on the data like weights u, v >= 0 on the arc's start and end.
Together they cost at least the norm of u * start + v * end, and the single neuron with that vector costs
no more.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.numerics import Mask
from cvxrelu.oracles import Pricing
from cvxrelu.problem import CircleAtoms, Measure
from cvxrelu.refinement.model import Iterate
from cvxrelu.solvers import gateway, orientations
from cvxrelu.solvers.squares.grid_model import GridLoss
from cvxrelu.solvers.squares.model import SquaresModel
from cvxrelu.solvers.squares.reweighting import Reweighting

# Whole arcs are used at up to this many points per neuron, where refining a grid would take longer.
_MAX_POINTS_PER_NEURON = 30
# A smaller relative violation of |p| <= alpha is below a conic solver's accuracy.
_MIN_VIOLATION = 1e-7


class _OnArcs(Reweighting):
    """An l1 model with one input, which can solve on any set of whole arcs."""

    @property
    def _atoms(self) -> CircleAtoms:
        assert isinstance(self.spec.atoms, CircleAtoms)
        return self.spec.atoms

    def _useful(self) -> Mask:
        """Mark the arcs whose neurons can do something that the free terms cannot.

        The first row is for positive neurons, and the second for negative ones.
        """
        spec, count = self.spec, len(self._atoms.arcs.points)
        useful = np.ones((2, 2 * count), dtype=bool)
        useful[:, count - 1 : None if spec.free.skip else count] = False
        useful[:, -1] &= spec.atoms.penalize_bias
        return useful

    def _solve_on_arcs(self, measure: Measure, chosen: Mask) -> Measure | None:
        """Solve with a neuron on each `chosen` arc: positive for the first row, negative for the second.

        Return None if no arc is chosen, or if the solver gave no point.
        """
        negative, arcs = np.nonzero(chosen)
        if not len(arcs):
            return None
        spec, circle = self.spec, self._atoms.arcs
        starts, ends = circle.endpoints[arcs], circle.corners(arcs + 1)
        # The arc that is active everywhere can span half the circle, so it is taken in two parts.
        everywhere, constant = arcs == len(circle.endpoints) - 1, np.array([0.0, 1.0])
        starts = np.vstack([starts, np.tile(constant, (everywhere.sum(), 1))])
        ends = np.vstack([np.where(everywhere[:, None], constant, ends), ends[everywhere]])
        signs, count = np.where(np.append(negative, negative[everywhere]), -1.0, 1.0), len(starts)

        nodes, which = np.unique(np.vstack([starts, ends]), axis=0, return_inverse=True)
        fit = GridLoss(spec, nodes, measure)
        parts, sizes = cp.Variable((2 * count, 1)), cp.Variable(count)
        columns = sparse.csc_array((np.tile(signs, 2), (which.ravel(), np.arange(2 * count))))
        u, v = parts[:count], parts[count:]
        vectors = cp.multiply(starts * spec.atoms.metric, u) + cp.multiply(ends * spec.atoms.metric, v)
        positive = parts >= 0
        model = cp.Problem(
            cp.Minimize(fit.loss + cp.sum(sizes)),
            [positive, cp.SOC(sizes, vectors, axis=1), fit.link(parts, columns)],
        )
        if not gateway.solve(model, self.options.cvxpy_solver, self.options.clock):
            return None

        shares = fit.unit * parts.value * (parts.value > np.maximum(0.01 * positive.dual_value, 1e-13))
        solved = spec.atoms.measure(
            shares[:count] * starts + shares[count:] * ends, signs, fit.solved_affine()
        )
        if spec.free.skip:
            return solved
        # Where the orientations do not matter, an interior-point solution uses both on every arc, with kinks
        # that differ slightly. So such pairs are merged and oriented again, if that saves many neurons.
        single = spec.atoms.merged(solved, spec.free.with_skip)
        oriented = (
            orientations.absorb(single, ~spec.free.columns) if single.width < 0.75 * solved.width else None
        )
        return solved if oriented is None else oriented


class AllArcs(_OnArcs):
    """The route "socp": each round solves the whole problem, with a cone for every arc."""

    quick_rows = staticmethod(SquaresModel.quick_rows)

    def solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        yield self._solve_on_arcs(iterate.measure, self._useful())


class PromisingArcs(_OnArcs):
    """The route "arcs", which refines a grid until the neurons are dense and then solves on whole arcs."""

    def solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        yield from self.arc_solutions(iterate, pricing)
        yield from super().solutions(iterate, pricing)

    def arc_solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        """Yield the solution on the promising arcs, if the neurons are dense enough for that to pay."""
        violated = pricing.largest_seen > (1 + _MIN_VIOLATION) * iterate.threshold
        if violated and len(self._atoms.arcs.points) <= _MAX_POINTS_PER_NEURON * iterate.measure.width:
            yield self._solve_on_arcs(iterate.measure, self._useful() & self._promising(iterate, pricing))

    def _promising(self, iterate: Iterate, pricing: Pricing) -> Mask:
        """Mark the arcs that hold a neuron or a violating node, or where |p| may yet reach alpha.

        The last are those with an end where |p| is within five times the present violation of alpha.
        """
        circle, measure = self._atoms.arcs, iterate.measure
        p = self._atoms.correlations(self.spec.sample, circle.endpoints, self.spec.free, iterate.dual.q)
        marks: Mask = np.array([p, -p]) > iterate.threshold - 5 * (pricing.largest_seen - iterate.threshold)
        places = circle.locate(np.vstack([measure.nodes, pricing.nodes]))
        marks[(np.append(measure.weights, pricing.values) < 0).astype(int), places // 2] = True
        return marks | np.roll(marks, -1, axis=1)
