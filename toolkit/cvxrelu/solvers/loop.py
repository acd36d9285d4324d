"""The one loop: solve on a finite grid, ask the oracle, add its nodes, repeat."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple

from cvxrelu.core import Certificate, Status, relative_gap
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.problem import Effort
from cvxrelu.solvers.model import It, Iterate, Model

_AIMS = (1.001, 1.001, 1.02, 1.5)  # of successive proofs without a goal, over the largest |p| found


class Outcome(NamedTuple, Generic[It]):
    """The last iterate of a run, the oracle's last word on it, the best bound, and why it ended."""

    iterate: It
    pricing: Pricing
    certificate: Certificate
    status: Status


def refine(model: Model[It], iterate: It, report: Callable[[It, Certificate], object]) -> Outcome[It]:
    """Refine the grid until the model is satisfied or a limit is met, reporting every round.

    Where a proof is costly, it is tried only once the search suggests that it would end the solve.
    With `Effort.SEARCH`, the solve ends at that point instead. A `trial` proof of a 1% gap comes
    first, to learn whether the real one is affordable. If it is not, the search goes on without proofs, until it
    suggests that the solve is done or has used a further `proof_budget`.
    """
    oracle, tuning, clock = model.oracle, model.tuning, model.options.clock
    prove = trial = model.options.effort is Effort.PROOF
    best: Certificate | None = None
    left: float | None = None  # of that budget, once a proof is out of reach
    rounds, idle, last_objective, least_excess, last_violation = 0, 0, math.inf, math.inf, math.inf
    while True:
        pricing = oracle(iterate.dual, iterate.threshold, iterate.measure.nodes)
        if iterate.objective == math.inf:
            progress = iterate.violation < 0.999 * last_violation
        else:
            excess = pricing.found - iterate.threshold
            gained = iterate.objective < last_objective - tuning.least_gain * abs(iterate.objective)
            progress = gained or (prove and 0 < excess < 0.9 * least_excess)
            least_excess = min(excess, least_excess)
        idle = 0 if progress else idle + 1
        last_objective = iterate.objective
        last_violation = iterate.violation
        limits = {
            Status.TIME_LIMIT: clock.expired,
            Status.ITERATION_LIMIT: rounds >= tuning.most_rounds,
            Status.STALLED: idle >= tuning.patience,
        }
        limit = next((status for status, met in limits.items() if met), None)
        if not oracle.exact:
            goal = model.goal(iterate, pricing)
            aim = goal or (model.goal(iterate, pricing, trial=True) if trial else None)
            if prove and left is None and (aim or limit):
                pricing = prove_or_refute(oracle, iterate, pricing, aim)
                trial = trial and pricing.peak > (aim or 0)
                left = model.options.proof_budget if aim and pricing.exhausted else None
            if left is not None:
                left, pricing = left - pricing.work, replace(pricing, exhausted=True)
            if (left is not None and (goal or limit or left < 0)) or (goal and not prove):
                limit = Status.TIME_LIMIT if clock.expired else Status.PROOF_LIMIT

        best = strongest(model, iterate, model.certify(iterate, pricing), best)
        report(iterate, best)
        if best.lower_bound == math.inf:
            return Outcome(iterate, pricing, best, Status.INFEASIBLE)
        if status := model.verdict(iterate, pricing, gap_of(iterate, best)) or limit:
            return Outcome(iterate, pricing, best, status)
        iterate, rounds = model.step(iterate, pricing), rounds + 1


def strongest(model: Model[It], iterate: It, *certificates: Certificate | None) -> Certificate:
    """Return the first certificate of greatest bound, after checking each against the iterate's objective."""
    checked = (
        replace(each, lower_bound=model.reconcile(iterate, each))
        if each.lower_bound > iterate.objective
        else each
        for each in filter(None, certificates)
    )
    return max(checked, key=lambda each: each.lower_bound)


def gap_of(iterate: Iterate, certificate: Certificate) -> float:
    """Return the relative gap."""
    return relative_gap(iterate.objective, certificate.lower_bound, certificate.gap_floor)


def prove_or_refute(oracle: Oracle, iterate: Iterate, pricing: Pricing, goal: float | None) -> Pricing:
    """Prove the goal. Without one, aim just above the largest |p| found, which the proof may raise."""
    if goal:
        return oracle.prove(iterate.dual, iterate.threshold, pricing, goal)
    for factor in _AIMS:
        aim = factor * pricing.found
        pricing = oracle.prove(iterate.dual, iterate.threshold, pricing, aim)
        if pricing.found <= aim:
            break
    return pricing
