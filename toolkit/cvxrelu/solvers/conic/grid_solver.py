"""Solve a conic model on fixed grids of nodes, and turn the solver's dense answer into sparse networks."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence

import cvxpy as cp
import numpy as np
from scipy.optimize import nnls

from cvxrelu.core import Status
from cvxrelu.numerics import Floats
from cvxrelu.problem import KnotAtoms, Measure
from cvxrelu.refinement.conic import Block, ConicIterate, ConicProblem, D, PrimalPoint
from cvxrelu.solvers import clusters, gateway, orientations
from cvxrelu.solvers.conic.span import Span, span_of

# With more points than this, no solve is repeated only to gain a few more digits.
_MANY_POINTS = 5000
# A sparse point may be worse than the solver's dense one by this share of the tolerance.
_SHARE_OF_TOL = 0.2
# Each stage of `_sparser` is the last if it meets the constraints to within its entry here.
_ACCEPTED_VIOLATIONS = (1e-11, 1e-9, 1.0, 1.0)


class GridSolver(ConicProblem[D]):
    """A conic problem that can be solved on fixed grids. By default CVXPY solves what `formulate` writes."""

    max_pruning_tol = 1e-6
    """`sparsest` caps a loose tolerance at this, so that it drops no neuron that matters."""

    @abstractmethod
    def formulate(
        self, spans: Sequence[Span], costs: Sequence[Sequence[cp.Expression]]
    ) -> tuple[cp.Problem, Callable[[], tuple[D, Sequence[Floats]]]]:
        """Return the CVXPY problem on the spans, and a function that reads its solution.

        That function returns the duals and the other variables.

        `costs` has an expression for each penalty of each block.
        """

    def hand_over(self, problem: cp.Problem, size: float | None) -> gateway.SolverReport:
        """Give a problem on some grids to the solver. Its objective is expected to be of about `size`."""
        return gateway.solve_scaled(problem, self.options.cvxpy_solver, self.options.clock, size)

    def on_grids(
        self,
        grids: Sequence[Floats],
        about: Sequence[Measure],
        size: float | None,
        slopes_at: Sequence[Measure] | None = None,
    ) -> ConicIterate[D] | Status:
        """Solve on one grid for each block.

        Return the solver's own dense answer, or the status of a failed solve.

        Each penalty is replaced by its tangent at the networks `about`; see `Span.tangent`, also for
        `slopes_at`. `size` is the expected size of the objective, if that is known. The status is UNBOUNDED
        if the solver found a ray of descent, and STALLED for any other failure.
        """
        spans = list(map(span_of, self.blocks, grids))
        costs = [
            [span.tangent(penalty, measure, other) for penalty in block.penalties]
            for block, span, measure, other in zip(self.blocks, spans, about, slopes_at or about, strict=True)
        ]
        problem, read = self.formulate(spans, costs)
        report = self.hand_over(problem, size)
        if not report.solved:
            return Status.UNBOUNDED if report.unbounded else Status.STALLED
        duals, variables = read()
        slacks = [
            span.slacks() / marginal for span, marginal in zip(spans, duals.marginal_penalties, strict=True)
        ]
        point, nodes = (
            self.score([span.measure() for span in spans], variables),
            [span.nodes for span in spans],
        )
        return ConicIterate.of(point, duals, nodes, slacks=slacks, scale=report.scale, floor=report.floor)

    def sparsest(self, solved: ConicIterate[D]) -> PrimalPoint:
        """Return a point with few neurons that is as good as the solver's.

        The solver's own weights have no exact zeros.
        """
        whole = solved.point
        tol = min(self.options.tol, self.max_pruning_tol)
        max_objective = whole.objective + _SHARE_OF_TOL * tol * self.size(solved) + solved.floor
        good: list[PrimalPoint] = []
        costly = sum(len(block.atoms.points) for block in self.blocks) > _MANY_POINTS
        for enough, points in zip(
            np.maximum(_ACCEPTED_VIOLATIONS, 1e-9 * costly), self._sparser(solved), strict=True
        ):
            good += [
                point for point in points if point.objective <= max_objective and point.objective < math.inf
            ]
            if good and (least := min(point.violation for point in good)) <= enough:
                close = (point for point in good if point.violation <= max(10 * least, 1e-9))
                return min(close, key=lambda point: sum(measure.width for measure in point.measures))
        # If the true answer is 0, a solver returns only rounding errors, whose violation of the constraints
        # is as large as they are. The networks without neurons are then feasible, although the solver's are
        # not.
        zero = self.score([block.baseline for block in self.blocks], whole.variables)
        return zero if zero.objective < math.inf == whole.objective else whole

    def support(self, solved: ConicIterate[D]) -> list[Measure]:
        """Return the networks with only those neurons whose cost is large beside their slack.

        By complementary slackness one of the two is 0 in the exact solution, so the smaller is taken for the
        solver's error.
        """
        parts = zip(solved.point.measures, solved.duals.marginal_penalties, solved.slacks, strict=True)
        return [
            measure.take(measure.sizes * marginal / solved.scale > np.maximum(0.01 * slacks, 1e-13))
            for measure, marginal, slacks in parts
        ]

    def _sparser(self, solved: ConicIterate[D]) -> Iterator[list[PrimalPoint]]:
        """Yield four lists of sparser points, from the boldest to the most cautious.

        The first has the support with close neurons merged. The next two come from solving again, on those
        merged nodes and on the whole support. The last drops only tiny weights from the solver's answer, or
        only adds up its neurons that are active on the same points.
        """
        support = self.support(solved)
        merged = self._thinned(support)
        yield [self.score(merged, solved.point.variables)]
        for measures in (merged, support):
            again = self.on_grids([measure.nodes for measure in measures], measures, solved.scale)
            if isinstance(again, ConicIterate):
                kept = self.support(again)
                yield [self.score(each, again.point.variables) for each in (self._thinned(kept), kept)]
            else:
                yield []
        whole = solved.point.measures
        cautious = [
            self._thinned([each.take(each.sizes > share * each.sizes.sum()) for each in whole])
            for share in (1e-9, 1e-11, 0)
        ]
        pairs = zip(self.blocks, whole, strict=True)
        cautious.append([block.atoms.merged(each, block.free) for block, each in pairs])
        yield [self.score(measures, solved.point.variables) for measures in cautious]

    def _thinned(self, measures: Sequence[Measure]) -> list[Measure]:
        return list(map(_with_fewer_neurons, self.blocks, measures))


def _with_fewer_neurons(block: Block, measure: Measure) -> Measure:
    """Return a network with no greater norm, fewer neurons, and the same values at the points.

    With several outputs, `curved` atoms or the squared activation, its values are only nearly the same.
    """
    measure = orientations.unshare(measure, ~block.free.columns, block.atoms.activation)
    if measure.weights.ndim > 1 or block.atoms.curved or block.atoms.activation.degree > 1:
        return clusters.clustered(measure, block.atoms, block.free)
    measure = block.atoms.merged(measure, block.free)
    if isinstance(block.atoms, KnotAtoms) or measure.width <= len(block.atoms.points):
        return measure
    # By Caratheodory's theorem, one neuron for each point and one for the norm are enough.
    columns = block.atoms.columns(measure.nodes) * np.sign(measure.weights)
    columns = np.vstack([columns, np.full(measure.width, np.abs(columns).mean())])
    try:
        sizes = nnls(columns, columns @ measure.sizes)[0]
    except RuntimeError:
        # SciPy's `nnls` ran out of iterations.
        return measure
    return measure._replace(weights=np.sign(measure.weights) * sizes).take(sizes > 0)
