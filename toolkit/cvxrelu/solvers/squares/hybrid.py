"""The default method for least squares: `Reweighting`, with each round solved in the quickest way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from cvxrelu.core import Network
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.problem import CircleAtoms, Measure, Options, Spec
from cvxrelu.refinement.model import Iterate, Tuning
from cvxrelu.refinement.stages import Stages
from cvxrelu.solvers.squares import least_distance
from cvxrelu.solvers.squares.grid_model import solve_on_grid
from cvxrelu.solvers.squares.whole_arcs import PromisingArcs

# A convex fit of very many rows starts from the fit of this many bins.
# That is usually within one polish of the answer.
_BINS, _MIN_ROWS_PER_BIN = 2500, 80
# That polish ends once a step gains less than this share of the objective. Any share above 0 also lets it hold
# the kinks still, rather than stop them at the data points one by one.
_PRECISION_AFTER_BINS = 1e-14
# A rough fit ends once a round gains less than this share of the objective.
_ROUGH_GAIN = 7e-3
# A start with more neurons than this is thinned first, if it is the fit for a smaller share of alpha than this.
_MAX_WIDTH_TO_SHED, _MIN_SHARE_OF_ALPHA = 100, 0.9


@dataclass(frozen=True, kw_only=True)
class Hybrid(PromisingArcs):
    """The route "hybrid".

    A small grid is solved directly, without CVXPY. A large grid of one input goes to Clarabel. A large grid
    of several inputs is not solved at all, because the active-set polish is quicker than any solver on a
    dense model.

    `uses_arcs` says that the caller's problem is l1 with one input, so that whole arcs can be tried first. It
    is a field so that it stays false in the l1 models that are derived from a concave one.
    """

    uses_arcs: bool

    @classmethod
    def of(cls, spec: Spec, options: Options, **fields: Any) -> Self:
        return super().of(
            spec, options, uses_arcs=spec.penalty.linear and isinstance(spec.atoms, CircleAtoms), **fields
        )

    def start(self, network: Network | None) -> Iterate:
        """Without a network, start a convex fit of very many rows and one input from a fit of their bins."""
        many = network is None and self.convex and len(self.spec.sample.rows) > _MIN_ROWS_PER_BIN * _BINS
        if many and (binned := self.spec.binned(_BINS)) is not self.spec:
            options = replace(self.options, callback=None)
            model = replace(self, spec=binned, oracle=binned.atoms.oracle(options), options=options)
            measure = self.spec.as_measure(Stages(model).solve()[0].network)
            return self.score(self.polisher.polish(measure, _PRECISION_AFTER_BINS))
        if network is not None and self.uses_arcs and network.width > _MAX_WIDTH_TO_SHED:
            network = self._thinned(network)
        return super().start(network)

    def _thinned(self, network: Network) -> Network:
        """Solve on a wide network's own nodes, if it belongs to a much smaller alpha.

        Most of its neurons must then go, and a polish sheds only a few of them in each step.
        """
        spec, measure = self.spec, self.spec.as_measure(network)
        residual = spec.residual(measure)
        # At an optimum, q . f(X) equals the penalty.
        if spec.dual_of(residual).q @ (spec.guess - residual) > _MIN_SHARE_OF_ALPHA * spec.cost(measure):
            return network
        solved = self._on_grid(measure, measure.nodes)
        return network if solved is None else spec.atoms.network(self.unshared(solved))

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
