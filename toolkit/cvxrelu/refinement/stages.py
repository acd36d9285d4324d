"""The one driver of stages: l1, and for a concave penalty reweighting, search and the global bound."""

import math
from dataclasses import replace
from functools import partial
from typing import Generic

from cvxrelu.core import Certificate, Network, Round, Status
from cvxrelu.problem import Effort
from cvxrelu.refinement.loop import FinalRound, gap_of, refine, strongest
from cvxrelu.refinement.model import It, Model
from cvxrelu.refinement.solution import Solution

_WARM_TOL = 1e-3  # of the l1 solve from which a concave penalty starts
_LEAST_SLOPE = 1e-3  # of a minorant. Below it the solve is long and the bound trivial


class Stages(Generic[It]):
    """One solve of a model. Each stage runs the loop on the model or on a related one, and adds to the `history`."""

    def __init__(self, model: Model[It]) -> None:
        self.prove = model.options.effort is Effort.PROOF
        self.model = model if self.prove else model.without_proof(model.tuning.search_tol)
        self.history: list[Round] = []

    def solve(self, start: Network | None = None) -> tuple[Solution, It]:
        """Return the solution, and the iterate behind it."""
        model, estimate = self.model, None
        if model.convex:
            outcome = refine(model, model.start(start), partial(self._record, "l1"))
            iterate, pricing, _, status = outcome
            if self.prove and status is not Status.OPTIMAL and not model.oracle.exact:
                hoped = replace(pricing, peak=max(pricing.largest_seen, iterate.threshold))
                estimate = gap_of(iterate, model.certify(iterate, hoped))
        elif start is None and self.prove:
            outcome = self._from_l1()
        else:
            outcome = self._concave(model.start(start), restart=False)
        iterate, certificate = model.claim(*outcome[:3])
        network, history = model.network(iterate), tuple(self.history)
        return Solution(network, iterate.objective, certificate, outcome.status, history, estimate), iterate

    def _from_l1(self) -> FinalRound[It]:
        l1, record = self.model.without_proof(_WARM_TOL).as_l1(), partial(self._record, "l1")
        warm = refine(l1, l1.start(None), record)
        # The penalty changes neither feasibility nor a fall without end, so those are settled with l1.
        if not math.isfinite(warm.iterate.objective):
            warm = refine(replace(l1, options=replace(l1.options, effort=Effort.PROOF)), warm.iterate, record)
        if not math.isfinite(warm.iterate.objective):
            bound = math.inf if warm.status is Status.INFEASIBLE else -math.inf
            return warm._replace(certificate=replace(warm.certificate, lower_bound=bound))
        return self._concave(self.model.without_proof(_WARM_TOL).rescored(warm.iterate), restart=True)

    def _concave(self, first: It, restart: bool) -> FinalRound[It]:
        """Keep the `best` iterate and the best `bound` up to date while descending in several ways."""
        model, self.best = self.model, first
        minorant, pricing = model.minorant(first.objective)[0], model.oracle(first.dual, first.threshold)
        self.bound = strongest(model, first, minorant.certify(first, pricing))
        outcome = self._descend("reweight", model.without_proof(model.tuning.reweighting_tol), first)
        self.best = outcome.iterate
        for iterate, related in model.restarts(first, self.best) if restart else ():
            for each in related:
                if self._open:
                    iterate = self._detour(each, iterate)
        if self._open:
            self.best = model.local_search(self.best)
        if not self.prove:
            return outcome._replace(iterate=self.best, certificate=self.bound, status=Status.ITERATION_LIMIT)
        final, pricing, _, status = self._descend("search", model, self.best)
        self.best = final

        minorant, slope = model.minorant(final.objective)
        if self._open and slope > _LEAST_SLOPE and not pricing.exhausted:
            tol = max(model.options.tol / 4, (1 - slope) * model.tuning.bound_tol)
            minorant = replace(minorant, options=replace(model.options, tol=tol))
            refine(minorant, minorant.rescored(final), lambda _, bound: self._update("bound", final, bound))
        # The status is judged anew by the bound that is returned. An `optimal` that it does not bear out is dropped.
        limit = Status.STALLED if status is Status.OPTIMAL else status
        return FinalRound(
            final, pricing, self.bound, model.verdict(final, pricing, gap_of(final, self.bound)) or limit
        )

    @property
    def _open(self) -> bool:
        """Whether there is both time and room to improve."""
        options = self.model.options
        return gap_of(self.best, self.bound) > options.tol and not options.clock.expired

    def _descend(self, stage: str, model: Model[It], start: It) -> FinalRound[It]:
        return refine(model, start, partial(self._update, stage))

    def _detour(self, related: Model[It], start: It) -> It:
        """Descend in a related problem. Its networks count for this one, but its bounds do not."""

        def report(iterate: It, _: Certificate) -> None:
            self._update("search", self.model.rescored(iterate), None)

        return refine(related.without_proof(), related.rescored(start), report).iterate

    def _update(self, stage: str, iterate: It, certificate: Certificate | None) -> None:
        self.best = min(self.best, iterate, key=lambda each: each.objective)
        self.bound = strongest(self.model, self.best, self.bound, certificate)
        self._record(stage, self.best, self.bound)

    def _record(self, stage: str, iterate: It, certificate: Certificate) -> None:
        options, gap = self.model.options, gap_of(iterate, certificate)
        bound, width = certificate.lower_bound, iterate.measure.width
        self.history.append(Round(stage, iterate.objective, bound, gap, width, options.clock.elapsed))
        if options.callback is not None:
            options.callback(self.history[-1])
