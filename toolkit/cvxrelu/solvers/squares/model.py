"""What the methods for least squares share: their polish, and their search for better local minima."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cvxrelu.core import Network
from cvxrelu.numerics import Floats
from cvxrelu.penalties import Penalty
from cvxrelu.problem import Effort, Measure, Spec
from cvxrelu.refinement.model import Iterate, Tuning
from cvxrelu.refinement.squares import SquaresProblem
from cvxrelu.solvers import orientations
from cvxrelu.solvers.squares.moves import Moves
from cvxrelu.solvers.squares.polishers import Polisher, polisher_for

# One restart goes from l1 to the concave penalty by way of these fractions of its gamma.
_CONTINUATION = (0.01, 0.1)
# That restart costs about as much as this many proposals of the local search.
_CONTINUATION_COST = 20
# Without `skip`, the global method's network is polished in this many of its cheapest orientations.
_ORIENTATIONS = 3


@dataclass(frozen=True, kw_only=True)
class SquaresModel(SquaresProblem):
    """A least-squares problem with a method to solve it.

    Each subclass is one method, and supplies its `step`.
    """

    @staticmethod
    def quick_rows(spec: Spec) -> float:
        """Return a number of rows on which a round takes well under a second; see `pacing.py`."""
        return 2000

    @cached_property
    def polisher(self) -> Polisher:
        return polisher_for(self.spec, self.options.clock)

    @property
    def tuning(self) -> Tuning:
        rounds = self.options.max_rounds
        tuning = Tuning(
            patience=4,
            min_gain=1e-13,
            max_rounds=rounds,
            search_tol=1e-4,
            reweighting_tol=0,
            bound_tol=1e-3,
        )
        if self.oracle.exact:
            return tuning
        # With several inputs a round is costly, and the last rounds gain too little to matter to a search.
        if self.options.effort is Effort.SEARCH:
            return tuning._replace(patience=2, min_gain=2e-4, max_rounds=min(rounds, 20))
        return tuning._replace(bound_tol=0.05)

    @property
    def precision(self) -> float:
        """The fraction of J that a step must gain for a polish to go on.

        At 0 the polish goes on until its gains are rounding error, which is what a proof needs.
        """
        return 0.0

    def best_of(self, *iterates: Iterate) -> Iterate:
        """Return the last iterate that is, to rounding, as good as any."""
        best = min(iterates, key=lambda iterate: iterate.objective)
        limit = best.objective + self.spec.rounding_error(best.measure, best.objective)
        return next(iterate for iterate in reversed(iterates) if iterate.objective <= limit)

    def unshared(self, measure: Measure) -> Measure:
        """Return the same function with few kinks shared by opposite neurons; see `orientations.unshare`."""
        return orientations.unshare(measure, ~self.spec.free.columns, self.spec.atoms.activation)

    def start(self, network: Network | None) -> Iterate:
        if network is None:
            return self.score(self.spec.baseline)
        return self.score(self.polisher.polish(self.spec.as_measure(network), self.precision))

    def restarts(self, warm: Iterate, best: Iterate) -> Iterator[tuple[Iterate, Sequence[Self]]]:
        """Yield a start from the empty network, and one that makes the penalty concave by degrees.

        Either can end in a better local minimum. The second skips the penalties that hardly differ from l1 on
        the weights of `warm`.
        """
        yield self.start(None), [self]
        largest = warm.measure.sizes.max(initial=0, keepdims=True)
        gentler = [_LessConcave(self.spec.penalty, factor) for factor in _CONTINUATION]
        curved = [penalty for penalty in gentler if penalty.derivative(largest)[0] < 0.95]
        if curved and self.polisher.proposals(best.measure.width) >= _CONTINUATION_COST:
            yield warm, [*(replace(self, spec=replace(self.spec, penalty=each)) for each in curved), self]

    def polished_with_skip(self, measure: Measure) -> Measure:
        return polisher_for(self.spec.with_skip, self.options.clock).polish(measure)

    def networks_from(self, measure: Measure) -> list[Measure]:
        spec = self.spec
        if spec.free.skip:
            return [measure]
        # The neurons must pay for the affine term, which often costs least if some of them are reversed.
        reversible = spec.atoms.activation.odd and measure.width and measure.weights.ndim == 1
        starts = orientations.cheapest(spec, measure)[:_ORIENTATIONS] if reversible else []
        starts.append(spec.as_measure(spec.atoms.network(measure)))
        return [self.polisher.polish(each, 1e-7) for each in starts]

    def local_search(self, iterate: Iterate) -> Iterate:
        return self.score(Moves(self.polisher, self.oracle).search(iterate.measure, self.options.effort))


@dataclass(frozen=True)
class _LessConcave(Penalty):
    """The `base` penalty with its gamma multiplied by `factor`, which is phi(factor t) / factor."""

    base: Penalty
    factor: float

    def value(self, t: Floats) -> Floats:
        return self.base.value(self.factor * t) / self.factor

    def derivative(self, t: Floats) -> Floats:
        return self.base.derivative(self.factor * t)

    def second_derivative(self, t: Floats) -> Floats:
        return self.factor * self.base.second_derivative(self.factor * t)
