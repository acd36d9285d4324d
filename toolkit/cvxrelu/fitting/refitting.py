"""Remove the shrinkage of a fit: optimise its knots and weights on the loss alone.

Nothing here is certified.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cvxrelu.core import Network, Status
from cvxrelu.numerics import Clock
from cvxrelu.numerics.parallel import run_all
from cvxrelu.penalties import L1
from cvxrelu.problem import KnotAtoms, Measure, Options, Spec
from cvxrelu.refinement.solution import Solution
from cvxrelu.solvers.interior_point.posing import is_supported
from cvxrelu.solvers.squares.moves import Moves
from cvxrelu.solvers.squares.polishers import polisher_for

# A refit keeps these fractions of the fit's alpha. They cause no real shrinkage, but keep the steps well
# posed.
_SQUARES_ALPHA, _CONIC_ALPHA = 1e-7, 1e-4
# This much work lets the search for the best kinks run for about a second.
_KINK_SEARCH_WORK = 1e8
# With more kinks than this, the local search of `breakpoints` has little to add.
_MAX_LOCAL_KINKS = 30
_MAX_TRIES = 4
_POLISH_TOLERANCE = 1e-5


def refit(spec: Spec, options: Options, solution: Solution, width: int | None) -> Network:
    """Return a network of no greater loss than the solution's, with at most `width` neurons.

    By default `width` is that of the solution.
    """
    clock, seed, network = options.clock, options.seed, solution.network
    if solution.status is Status.TIME_LIMIT:
        return network
    max_width = network.width if width is None else width
    found = [
        _least_squares(spec, network, 0, seed, clock)
        if spec.is_least_squares
        else _conic(spec, options, network)
    ]
    if spec.free.skip and isinstance(spec.atoms, KnotAtoms):
        found += _best_kinks(spec, options, max_width)
    elif spec.is_least_squares and width is not None:
        jobs = [(spec, each, width, seed, clock) for each in (network, spec.atoms.network(spec.baseline))]
        found += run_all(_least_squares, jobs, options.n_jobs)
    return min([network, *(each for each in found if each.width <= max_width)], key=spec.misfit)


def _best_kinks(spec: Spec, options: Options, kinks: int) -> list[Network]:
    """Return the best broken line that the search of `breakpoints` finds, in a list that may be empty.

    With one input and a free affine term, the networks are exactly the broken lines.
    """
    with Clock.compiling():
        from cvxrelu.segmented.kink_fitter import KinkFitter
        from cvxrelu.segmented.proof.model import Rules

    if (
        options.clock.expired
        or not is_supported(spec.loss)
        or (kinks > _MAX_LOCAL_KINKS and not spec.is_least_squares)
    ):
        return []
    best = KinkFitter(spec, Rules(kinks), options).solve(kinks, _KINK_SEARCH_WORK)
    return [] if best is None else [best.network]


def _least_squares(spec: Spec, start: Network, width: int, seed: int, clock: Clock) -> Network:
    """Polish a least-squares fit, and for a positive `width` exchange neurons for as long as that helps."""
    if clock.expired:
        return start
    alpha = _SQUARES_ALPHA * min(spec.alpha, spec.spread * spec.atoms.reach or spec.alpha)
    spec = replace(spec, alpha=alpha, penalty=L1())
    moves = _Exchanges(polisher_for(spec, clock), spec.atoms.oracle(Options(seed=seed, clock=clock)))
    measure = moves.polished(spec.with_best_free_term(spec.as_measure(start)))
    for _ in range(min(3 * width, moves.polisher.proposals(width))):
        to_beat = spec.objective(measure) * (1 - 1e-3) - 1e-16 * spec.spread**2
        better = next(
            (each for each in moves.exchanges(measure, width) if spec.objective(each) < to_beat), None
        )
        if better is None:
            break
        measure = better
    return spec.atoms.network(moves.polisher.polish(measure, 1e-10))


class _Exchanges(Moves):
    """The moves of a local search that adds and exchanges neurons, up to a given width."""

    def exchanges(self, measure: Measure, width: int) -> Iterator[Measure]:
        """Yield the network with one neuron more or, once it is full, with one neuron exchanged."""
        if measure.width < width:
            yield from sorted(self._grown(measure), key=self.spec.objective)
            return
        for smaller in self._shrunk(measure):
            yield from self._grown(smaller)
        for larger in self._grown(measure):
            yield from self._shrunk(larger) if larger.width > width else [larger]

    def polished(self, measure: Measure) -> Measure:
        """Solve for the weights with free signs, and then polish.

        The weights come first because a descent in the nodes drops any neuron whose sign changes.
        """
        spec, loss = self.spec, self.spec.least_squares(measure.nodes)
        matrix = loss.matrix()
        weights, free = np.split(
            np.linalg.lstsq(matrix, loss.target[: len(matrix)], rcond=1e-9)[0], [measure.width]
        )
        exact = spec.atoms.measure(measure.nodes, weights, spec.free.basis.T @ free)
        return self.polisher.polish(min(measure, exact, key=spec.objective), _POLISH_TOLERANCE)

    def _grown(self, measure: Measure) -> Iterator[Measure]:
        spec = self.spec
        pricing = self.oracle(spec.dual_of(spec.residual(measure)), spec.alpha)
        pairs = zip(pricing.nodes, pricing.values / spec.atoms.reach**2, strict=True)
        return self._tried(measure.extended(node[None], weight[None]) for node, weight in pairs)

    def _shrunk(self, measure: Measure) -> Iterator[Measure]:
        return self._tried(self.drops(measure, saving=np.ones(measure.width)))

    def _tried(self, proposals: Iterator[Measure]) -> Iterator[Measure]:
        first = islice(proposals, _MAX_TRIES if self.oracle.exact else 1)
        return (self.polished(each) for each in first if not self.polisher.clock.expired)


def _conic(spec: Spec, options: Options, network: Network) -> Network:
    """Refit under any loss and shape, by a local search of the conic model with a tiny alpha."""
    from cvxrelu.refinement.conic import ConicIterate
    from cvxrelu.solvers.conic.loss_model import LossModel
    from cvxrelu.solvers.conic.ring_search import ring_search

    model = LossModel.of(replace(spec, alpha=_CONIC_ALPHA * spec.alpha, penalty=L1()), options)
    measure = model.domain.as_measure(network)
    solved = model.on_grids([measure.nodes], [measure], None)
    if not measure.width or not isinstance(solved, ConicIterate) or solved.point.objective == np.inf:
        return network
    return model.networks(ring_search(model, solved.point, most=network.width).measures)[0]
