"""Decide when to ask for a proof, if the oracle's search does not prove its own answer.

With several inputs, finding nodes where |p| is large is cheap, but proving that there are no others can cost
more than all the rounds together. So a proof is tried only when it is likely to end the solve.
"""

from dataclasses import replace
from typing import Generic

from cvxrelu.core import Status
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.problem import Effort
from cvxrelu.refinement.model import It, Iterate, Model

# Successive proofs without a goal aim at these multiples of the largest |p| that has been found.
_AIMS = (1.001, 1.001, 1.02, 1.5)


class ProofSchedule(Generic[It]):
    """The schedule of proofs in one run of the loop.

    A proof is tried once the model names a `goal`, which is a peak that would end the solve, or when a limit
    ends the solve anyway. Before that comes one trial proof of a 1% gap, which shows whether the real proof
    is affordable. If a proof runs out of budget, no other is tried. The search for a better network then goes
    on until it suggests that the solve is done, or has used one more `proof_budget`.

    With `Effort.SEARCH` nothing is proved, and the solve ends where the proof would have begun.
    """

    def __init__(self, model: Model[It]) -> None:
        self._model, self._proves = model, model.options.effort is Effort.PROOF
        self._trial_pending = self._proves
        # This is the work that is left for the search. It is None until a proof has run out of budget.
        self._search_budget: float | None = None

    def advance(self, iterate: It, pricing: Pricing, limit: Status | None) -> tuple[Pricing, Status | None]:
        """Try a proof if one is due in this round.

        Return the oracle's answer after that, and the limit that ends the solve, if there is one.
        """
        model, goal = self._model, self._model.goal(iterate, pricing)
        if not self._proves:
            return pricing, self._unproved_status() if goal else limit
        aim = goal or (model.goal(iterate, pricing, trial=True) if self._trial_pending else None)
        if self._search_budget is None and (aim or limit):
            pricing = prove_or_refute(model.oracle, iterate, pricing, aim)
            self._trial_pending &= pricing.peak > (aim or 0)
            self._search_budget = model.options.proof_budget if aim and pricing.exhausted else None
        if self._search_budget is None:
            return pricing, limit
        self._search_budget -= pricing.work
        finished = goal or limit or self._search_budget < 0
        return replace(pricing, exhausted=True), self._unproved_status() if finished else None

    def _unproved_status(self) -> Status:
        """Return the status of a solve that ends without the proof that it needs."""
        return Status.TIME_LIMIT if self._model.options.clock.expired else Status.PROOF_LIMIT


def prove_or_refute(oracle: Oracle, iterate: Iterate, pricing: Pricing, goal: float | None) -> Pricing:
    """Prove that |p| <= goal, or find a node that refutes it.

    Without a goal, aim just above the largest |p| that was found, and aim higher each time that is refuted.
    """
    if goal:
        return oracle.prove(iterate.dual, iterate.threshold, pricing, goal)
    for factor in _AIMS:
        aim = factor * pricing.largest_seen
        pricing = oracle.prove(iterate.dual, iterate.threshold, pricing, aim)
        if pricing.largest_seen <= aim:
            break
    return pricing
