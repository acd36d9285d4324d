"""The refinement loop: solve on a finite grid, ask the oracle for violating nodes, add them, and repeat."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple

from cvxrelu.core import Certificate, Status, relative_gap
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Effort
from cvxrelu.refinement.model import It, Iterate, Model
from cvxrelu.refinement.proofs import ProofSchedule


class FinalRound(NamedTuple, Generic[It]):
    """The outcome of one run of the loop.

    It holds the last iterate, the oracle's answer for that iterate, the best bound, and why the run ended.
    """

    iterate: It
    pricing: Pricing
    certificate: Certificate
    status: Status


def refine(model: Model[It], iterate: It, report: Callable[[It, Certificate], object]) -> FinalRound[It]:
    """Refine the grid, from `iterate` on, until the model is solved or a limit is met.

    In each round the oracle finds the nodes where |p| is largest, its answer is turned into a bound, and the
    model takes a step with the new nodes. `report` is called with each round's iterate and the best bound so
    far.
    """
    limits, proofs = _Limits(model), ProofSchedule(model)
    best: Certificate | None = None
    while True:
        pricing = model.oracle(iterate.dual, iterate.threshold, iterate.measure.nodes)
        limit = limits.reached_after(iterate, pricing)
        if not model.oracle.exact:
            pricing, limit = proofs.advance(iterate, pricing, limit)
        best = strongest(model, iterate, model.certify(iterate, pricing), best)
        report(iterate, best)
        if best.lower_bound == math.inf:
            return FinalRound(iterate, pricing, best, Status.INFEASIBLE)
        if status := model.verdict(iterate, pricing, gap_of(iterate, best)) or limit:
            return FinalRound(iterate, pricing, best, status)
        iterate = model.step(iterate, pricing)


class _Limits(Generic[It]):
    """The limits that can end one run of the loop: on time, on rounds, and on rounds without progress."""

    def __init__(self, model: Model[It]) -> None:
        self._tuning, self._options = model.tuning, model.options
        self._rounds = self._idle_rounds = 0
        self._last_objective = self._last_violation = self._smallest_excess = math.inf

    def reached_after(self, iterate: It, pricing: Pricing) -> Status | None:
        """Count one round, and return the limit that is now reached, if any."""
        self._idle_rounds = 0 if self._made_progress(iterate, pricing) else self._idle_rounds + 1
        self._last_objective, self._last_violation = iterate.objective, iterate.violation
        self._rounds += 1
        limits = {
            Status.TIME_LIMIT: self._options.clock.expired,
            Status.ITERATION_LIMIT: self._rounds > self._tuning.max_rounds,
            Status.STALLED: self._idle_rounds >= self._tuning.patience,
        }
        return next((status for status, reached in limits.items() if reached), None)

    def _made_progress(self, iterate: It, pricing: Pricing) -> bool:
        """Return whether this round made progress.

        A fall in the objective is progress. In a solve that is to be proved, so is a 10% fall in the excess
        of |p| over its threshold. While no feasible network is known, progress is a smaller violation of the
        constraints.
        """
        if iterate.objective == math.inf:
            return iterate.violation < 0.999 * self._last_violation
        excess, smallest_before = pricing.largest_seen - iterate.threshold, self._smallest_excess
        self._smallest_excess = min(excess, smallest_before)
        gained = iterate.objective < self._last_objective - self._tuning.min_gain * abs(iterate.objective)
        return gained or (self._options.effort is Effort.PROOF and 0 < excess < 0.9 * smallest_before)


def strongest(model: Model[It], iterate: It, *certificates: Certificate | None) -> Certificate:
    """Return the first of the certificates that has the greatest bound. Any that is None is skipped.

    A bound above the iterate's objective goes to `Model.reconcile` first, which decides what may be reported.
    """
    checked = (
        replace(each, lower_bound=model.reconcile(iterate, each))
        if each.lower_bound > iterate.objective
        else each
        for each in filter(None, certificates)
    )
    return max(checked, key=lambda each: each.lower_bound)


def gap_of(iterate: Iterate, certificate: Certificate) -> float:
    """Return the relative gap between an iterate's objective and a certificate's bound."""
    return relative_gap(iterate.objective, certificate.lower_bound, certificate.gap_floor)
