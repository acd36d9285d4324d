"""The default method for least squares: `Reweighting`, with each round solved in the quickest way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cvxrelu.core import Network
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.problem import CircleAtoms, Measure, Options, Spec
from cvxrelu.refinement.model import Iterate, Tuning
from cvxrelu.refinement.stages import Stages
from cvxrelu.solvers import orientations
from cvxrelu.solvers.squares import least_distance
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from cvxrelu.solvers.squares.trend_filter import solve_on_points
from cvxrelu.solvers.squares.whole_arcs import PromisingArcs

# A network with more neurons than this counts as wide. A polish of it is slow, and gains little.
_MAX_NARROW_WIDTH = 100
# Among more points than this, moving a kink from the points to a place between them gains too little to be tried.
_MAX_POINTS_TO_POLISH = 2000
# If trend filtering gives no start, a fit of very many rows starts from the fit of this many bins.
_BINS, _MIN_ROWS_PER_BIN = 10_000, 20
# The polish that follows ends once a step gains less than this share of the objective. Any share above 0 also lets
# it hold the kinks still, rather than stop them at the data points one by one.
_PRECISION_AFTER_BINS = 1e-14
# A rough fit ends once a round gains less than this share of the objective.
_ROUGH_GAIN = 7e-3


@dataclass(frozen=True, kw_only=True)
class Hybrid(PromisingArcs):
    """The route "hybrid".

    The l1 problem with one input is first solved by trend filtering, which often leaves nothing to do.

    A small grid is solved directly, without CVXPY. A large grid of one input goes to Clarabel. A large grid
    of several inputs is not solved at all, because the active-set polish is quicker than any solver on a
    dense model.

    `uses_arcs` says that the caller's problem is l1 with one input, so that trend filtering and whole arcs
    can be tried. It is a field so that it stays false in the l1 models that are derived from a concave one.
    """

    uses_arcs: bool

    @classmethod
    def of(cls, spec: Spec, options: Options, **fields: Any) -> Self:
        return super().of(
            spec, options, uses_arcs=spec.penalty.linear and isinstance(spec.atoms, CircleAtoms), **fields
        )

    def start(self, network: Network | None) -> Iterate:
        """Start by trend filtering if that applies, or else from a fit of bins if there are very many rows."""
        spec = self.spec
        given = spec.as_measure(network) if network else spec.baseline
        if filtered := self._trend_filtered(given, given.nodes[:0], np.inf):
            return self.best_of(self.score(given), filtered) if network else filtered
        many = network is None and self.convex and len(spec.sample.rows) > _MIN_ROWS_PER_BIN * _BINS
        if many and (binned := spec.binned(_BINS)) is not spec:
            options = replace(self.options, callback=None)
            model = replace(self, spec=binned, oracle=binned.atoms.oracle(options), options=options)
            measure = spec.as_measure(Stages(model).solve()[0].network)
            return self.score(self.polisher.polish(measure, _PRECISION_AFTER_BINS))
        return super().start(network)

    def step(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        to_beat = iterate.objective - self.spec.rounding_error(iterate.measure, iterate.objective)
        # `start` has already tried to go on from the empty network.
        filtered = iterate.measure.width and self._trend_filtered(iterate.measure, pricing.nodes, to_beat)
        return filtered or super().step(iterate, pricing)

    def _trend_filtered(self, measure: Measure, peaks: Floats, to_beat: float) -> Iterate | None:
        """Solve with kinks at the data points, or return None if that gives no objective below `to_beat`.

        Trend filtering needs a free affine term. Without `skip` its answer serves only if the neurons can supply
        that term by their orientations, at no cost. For a narrow network that often fails, and a polish is
        quick anyway. So without `skip`, trend filtering starts only from an empty or a wide network.
        """
        spec, options, orient = self.spec, self.options, not self.spec.free.skip
        if not self.uses_arcs or (orient and 0 < measure.width <= _MAX_NARROW_WIDTH):
            return None
        if (count := len(self._atoms.arcs.points)) < 3:
            return None
        with_skip = spec.with_skip if orient else spec
        merged = with_skip.merged(solve_on_points(with_skip, measure, peaks, options.tol / 10, options.clock))
        solved = orientations.absorb(merged, ~spec.free.columns) if orient else merged
        if solved is None or not (iterate := self.score(solved)).objective < to_beat:
            return None
        polish_pays = (
            solved.width <= _MAX_NARROW_WIDTH and count <= _MAX_POINTS_TO_POLISH and not options.on_path
        )
        return self._polish(solved) if polish_pays else iterate

    def solutions(self, iterate: Iterate, pricing: Pricing) -> Iterator[Measure | None]:
        spec, nodes = self.spec, self.grid(iterate, pricing)
        if self.uses_arcs and not self._stop_early:
            yield from self.arc_solutions(iterate, pricing)
        if 0 < len(nodes) * spec.sample.outputs <= self.polisher.max_columns:
            yield self._on_grid(iterate.measure, nodes)

    def _on_grid(self, measure: Measure, nodes: Floats) -> Measure | None:
        """Take one reweighted-l1 step from a measure on some nodes, or return None if the solver fails."""
        if self.spec.sample.outputs == 1 and len(nodes) <= least_distance.MAX_NODES:
            return least_distance.solve_on_small_grid(self.spec, measure, nodes)
        return solve_on_grid(self.spec, measure, nodes, self.options)

    @property
    def _stop_early(self) -> bool:
        """Whether this is one of many l1 fits with one input, each of which starts close to its answer."""
        return self.options.on_path and self.uses_arcs

    @property
    def tuning(self) -> Tuning:
        tuning, min_gain = super().tuning, 10 * self.precision
        return tuning._replace(patience=1, min_gain=min_gain) if min_gain else tuning

    @property
    def precision(self) -> float:
        return self.options.tol / 100 if self._stop_early else 0.0


class RoughHybrid(Hybrid):
    """The rough version of the route "hybrid", of which only the network's predictions matter."""

    @property
    def tuning(self) -> Tuning:
        # With an exact oracle, what is left to gain is about a tenth of the last round's gain, and the gap
        # overstates it a hundredfold. So the fit may end after the first round that gains little.
        if self.oracle.exact and self.convex:
            return super().tuning._replace(patience=1, min_gain=_ROUGH_GAIN)
        return super().tuning
