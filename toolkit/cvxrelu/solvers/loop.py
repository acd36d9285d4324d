"""The one loop: solve on a finite grid, ask the oracle, add its nodes, repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

from cvxrelu import checks
from cvxrelu.arrays import Floats
from cvxrelu.certificate import Certificate, relative_gap
from cvxrelu.errors import InputError
from cvxrelu.oracles import Oracle, Pricing
from cvxrelu.result import Round, Status
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.measure import Measure

ROUGH_TOL = 1e-2


@dataclass(frozen=True)
class Iterate:
    """A network, its objective, its dual vector, and the |p| above which a node would help.

    While no feasible network is known the objective is infinite, and `violation` measures progress.
    """

    measure: Measure
    objective: float
    dual: Floats
    threshold: float
    violation: float = 0.0


It = TypeVar("It", bound=Iterate)


class Outcome(NamedTuple, Generic[It]):
    """The best network of a solve, the oracle's last word on it, the best bound, and why it ended."""

    iterate: It
    pricing: Pricing
    certificate: Certificate
    status: Status


class RestrictedModel(Protocol[It]):
    """A problem that can be solved on a finite grid of nodes, and bounded beyond it."""

    def solve(self, iterate: It, pricing: Pricing) -> It:
        """Return an iterate that is no worse, using the present nodes and the new ones."""

    def certify(self, iterate: It, pricing: Pricing) -> Certificate:
        """Return the bound that the oracle's answer proves."""

    def goal(self, iterate: It, pricing: Pricing, rough: bool = False) -> float | None:
        """Return a peak above all that was found whose proof would finish the solve, or a `rough` one."""

    def verdict(self, iterate: It, pricing: Pricing, gap: float) -> Status | None:
        """Return a status if the solve is finished."""


@dataclass
class Run:
    """The limits and the history that the stages of one solve share."""

    clock: Clock
    max_rounds: int
    callback: Callable[[Round], object] | None = None
    history: list[Round] = field(default_factory=list)
    least_gain: float = 1e-13
    """A round makes progress if the objective falls by this share, or the worst violation shrinks."""
    patience: int = 4
    """Rounds without progress before a solve counts as stalled."""

    @classmethod
    def checked(cls, time_limit: object, max_rounds: object, callback: object) -> "Run":
        """Start the clock, with the limits that a caller passed."""
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be a function of one Round, got {callback!r}")
        clock = Clock(None if time_limit is None else checks.positive(time_limit, "time_limit"))
        return cls(clock, checks.whole(max_rounds, "max_rounds", least=0), callback)

    def record(self, stage: str, iterate: Iterate, certificate: Certificate) -> None:
        """Add a round to the history."""
        bound = min(certificate.lower_bound, iterate.objective)
        gap = relative_gap(iterate.objective, bound, certificate.gap_floor)
        self.history.append(
            Round(stage, iterate.objective, bound, gap, iterate.measure.width, self.clock.elapsed)
        )
        if self.callback is not None:
            self.callback(self.history[-1])


def refine(
    model: RestrictedModel[It],
    oracle: Oracle,
    iterate: It,
    run: Run,
    report: Callable[[It, Certificate], object],
    prove: bool = True,
) -> Outcome[It]:
    """Refine the grid until the model is satisfied or a limit is met, reporting every round.

    Where a proof is costly, it is tried only once the search suggests that it would end the solve.
    A rough one comes first, to learn early if the exact one is out of reach. Without `prove`, the
    solve ends at that point instead.
    """
    best: Certificate | None = None
    rounds, idle, previous, rough = 0, 0, (math.inf, math.inf, math.inf), prove
    while True:
        pricing = oracle(iterate.dual, iterate.threshold, iterate.measure.nodes)
        excess = pricing.found - iterate.threshold
        if iterate.objective == math.inf:
            progress, excess = iterate.violation < 0.999 * previous[2], math.inf
        else:
            gained = iterate.objective < previous[0] - run.least_gain * abs(iterate.objective)
            progress = gained or (prove and 0 < excess < 0.9 * previous[1])
        idle = 0 if progress else idle + 1
        previous = iterate.objective, min(excess, previous[1]), iterate.violation
        limits = {
            Status.TIME_LIMIT: run.clock.expired,
            Status.ITERATION_LIMIT: rounds >= run.max_rounds,
            Status.STALLED: idle >= run.patience,
        }
        limit = next((status for status, met in limits.items() if met), None)
        if not oracle.exact:
            goal = model.goal(iterate, pricing) or (
                model.goal(iterate, pricing, rough=True) if rough else None
            )
            if prove and (goal or limit):
                pricing = prove_or_refute(oracle, iterate, pricing, goal)
                rough = rough and pricing.peak > (goal or 0)
            if goal and (pricing.exhausted or not prove):
                limit = Status.TIME_LIMIT if run.clock.expired else Status.PROOF_LIMIT

        certificate = model.certify(iterate, pricing)
        # A bound that rests on a solver can be refuted by a later network.
        if best is None or not certificate.lower_bound < best.lower_bound <= iterate.objective:
            best = certificate
        report(iterate, best)
        if best.lower_bound == math.inf:
            return Outcome(iterate, pricing, best, Status.INFEASIBLE)
        gap = relative_gap(iterate.objective, best.lower_bound, best.gap_floor)
        if status := model.verdict(iterate, pricing, gap) or limit:
            return Outcome(iterate, pricing, best, status)
        iterate = model.solve(iterate, pricing)
        rounds += 1


def prove_or_refute(oracle: Oracle, iterate: Iterate, pricing: Pricing, goal: float | None) -> Pricing:
    """Prove the goal. Without one, aim just above the largest |p| found, which the proof may raise."""
    for room in (1.001,) if goal else (1.001, 1.001, 1.02, 1.5):
        aim = goal or room * pricing.found
        pricing = oracle.prove(iterate.dual, iterate.threshold, pricing, aim)
        if pricing.found <= aim:
            break
    return pricing
