"""Local search for the concave problem, by moves that jump from one local minimum towards another.

Each move only proposes networks, the most promising first. The search polishes them and keeps one
only if J falls, so nothing here can make a result worse or a bound false.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.oracles import Oracle
from cvxrelu.problem import Effort, Measure
from cvxrelu.solvers import orientations
from cvxrelu.solvers.squares.polishers import Polisher, polisher_for

# For each effort this gives the fraction of the affordable proposals to use, the number of one move's
# proposals to polish in a row, and the smallest relative gain that counts.
_EFFORTS = {Effort.PROOF: (1.0, 6, 1e-6), Effort.SEARCH: (0.25, 2, 1e-3)}


class Moves:
    """The local search for one problem. Each move is a method that yields proposals from a measure."""

    def __init__(self, polisher: Polisher, oracle: Oracle) -> None:
        self.spec, self.polisher, self.oracle = polisher.spec, polisher, oracle

    def search(self, measure: Measure, effort: Effort) -> Measure:
        """Return a network with no greater J, once no move improves it or the proposals are used up."""
        moves = self.reorientations, self.merges, self.drops, self.insertions, self.flips
        share, tries, min_gain = _EFFORTS[effort]
        objective, left = self.spec.objective(measure), int(share * self.polisher.proposals(measure.width))
        tries, turn, failures = min(tries, 1 + left // (2 * len(moves))), 0, 0
        while failures < len(moves) and left > 0 and not self.polisher.clock.expired:
            for proposal in islice(moves[turn % len(moves)](measure), tries):
                polished, left = self.polisher.polish(proposal, min_gain / 10, objective), left - 1
                if (value := self.spec.objective(polished)) < objective * (1 - min_gain):
                    measure, objective, failures = polished, value, 0
                    break
            else:
                turn, failures = turn + 1, failures + 1
        return measure

    def drops(self, measure: Measure, saving: Floats | None = None) -> Iterator[Measure]:
        """Yield the measure without one neuron, for each neuron in turn.

        The neurons that save the most for each unit of added loss come first. By default the `saving` is the
        penalty that removing a neuron would save, beyond what the marginal penalty accounts for.
        """
        if not measure.width:
            return
        spec, sizes, gram = self.spec, measure.sizes, self.spec.least_squares(measure.nodes).gram
        inverse = np.linalg.pinv(gram + 1e-13 * np.diag(np.diag(gram)), rcond=0, hermitian=True)
        inverse_diagonal = np.abs(np.diag(inverse)[: measure.width])
        if saving is None:
            saving = spec.alpha * spec.penalty.value(sizes) - spec.marginal_penalties(measure) * sizes
        for n in np.argsort(-saving * inverse_diagonal / sizes**2):
            yield measure.take(np.arange(measure.width) != n)

    def merges(self, measure: Measure) -> Iterator[Measure]:
        """Yield the measure with two neurons of one sign replaced by their sum.

        The closest pairs come first, whatever their orientations.
        """
        nodes, sizes = measure.nodes, measure.sizes
        unit = nodes / np.linalg.norm(nodes, axis=1, keepdims=True)
        directions = measure.weights.reshape(-1, self.spec.sample.outputs) / sizes[:, None]
        cosines, alike = unit @ unit.T, directions @ directions.T
        first, second = np.nonzero(np.triu(alike > 0, k=1))
        for pair in np.argsort(-np.abs(cosines * alike)[first, second]):
            both = np.array([first[pair], second[pair]])
            total = measure.weights[both].sum(axis=0, keepdims=True)
            vector = np.copysign(sizes[both], cosines[both[sizes[both].argmax()], both]) @ nodes[both]
            merged = self.spec.atoms.measure(vector[None] / sizes[both].sum(), total, measure.affine)
            yield measure.take(~np.isin(np.arange(measure.width), both)).extended(
                merged.nodes, merged.weights
            )

    def insertions(self, measure: Measure) -> Iterator[Measure]:
        """Yield the measure with a neuron added at a local maximum of |p|.

        That can help even where |p| is below alpha, because a large weight costs less per unit.
        """
        pricing = self.oracle(self.spec.dual_of(self.spec.residual(measure)), 0.0)
        size = np.median(measure.sizes) if measure.width else self.spec.spread
        for node, value in zip(pricing.nodes, pricing.values, strict=True):
            if np.abs(measure.nodes - node).sum(axis=1).min(initial=np.inf) > 1e-3:
                yield measure.extended(node[None], size * value[None] / np.linalg.norm(value))

    @property
    def _orientations_matter(self) -> bool:
        return bool(self.spec.atoms.activation.odd) and not self.spec.free.skip

    def reorientations(self, measure: Measure) -> Iterator[Measure]:
        """Yield the measure with the orientations of all neurons chosen anew.

        With a free affine term, orientations do not matter and no kink is shared between two neurons. So this
        move polishes that easier problem, and then looks for orientations whose affine parts add up to its
        free term.
        """
        if self._orientations_matter and self.spec.sample.outputs == 1:
            relaxed = polisher_for(self.spec.with_skip, self.polisher.clock)
            yield from orientations.cheapest(self.spec, relaxed.polish(measure, 1e-7))

    def flips(self, measure: Measure) -> Iterator[Measure]:
        """Yield the measure with one neuron reversed, smallest first.

        That changes the function by an affine term, which is left for the polish to repair.
        """
        if self._orientations_matter:
            for n in np.argsort(measure.sizes):
                yield measure.flipped(np.arange(measure.width) == n)._replace(affine=measure.affine)
