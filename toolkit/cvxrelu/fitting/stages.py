"""The stages of a fit: l1, and for a concave penalty reweighting, search and the global bound."""

from dataclasses import dataclass, replace
from functools import partial

from cvxrelu.arrays import Floats
from cvxrelu.certificate import Certificate, relative_gap
from cvxrelu.penalties import L1, Penalty
from cvxrelu.result import Status
from cvxrelu.solvers import duality
from cvxrelu.solvers.loop import Iterate, Outcome, Run, refine
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.penalised import Penalised
from cvxrelu.solvers.search import search

_LADDER_COSTS = 20  # about as much as this many proposals of the search


def solve(model: Penalised, run: Run, start: Measure | None, quick: bool = False) -> Outcome[Iterate]:
    """Solve the model's problem, from `start` if there is one. A `quick` solve looks for no costly proof."""
    problem, oracle = model.problem, model.problem.geometry.oracle
    record = partial(run.record, "l1")
    if problem.convex:
        first = model.score(start or problem.sample.baseline)
        return refine(model, oracle, first, _aside(model, run) if quick else run, record, prove=not quick)
    if quick:
        return _Concave(model, run, start or problem.sample.baseline).sketch()
    if start is not None:
        return _Concave(model, run, start).finish()
    convex = replace(model, problem=replace(problem, penalty=L1()), tol=max(model.tol, 1e-3))
    warm = refine(
        convex, oracle, convex.score(problem.sample.baseline), _aside(model, run), record, prove=False
    ).iterate.measure
    concave = _Concave(model, run, warm)
    concave.try_other_starts(warm)
    return concave.finish()


def _aside(model: Penalised, run: Run) -> Run:
    """Return the limits of a solve that only supplies a start. It shares the run's history."""
    if model.problem.geometry.oracle.exact:
        return run
    return replace(run, max_rounds=min(run.max_rounds, 20), least_gain=2e-4, patience=2)


class _Concave:
    """The best network and the best bound so far for a concave penalty. The history shows these."""

    def __init__(self, model: Penalised, run: Run, start: Measure) -> None:
        self.model, self.problem, self.run = model, model.problem, run
        self.best = model.score(start)
        self.bound = model.certify(
            self.best, self.problem.geometry.oracle(self.best.dual, self.problem.alpha)
        )
        self._descend("reweight", model, start)

    @property
    def _open(self) -> bool:
        """Whether there is both time and room to improve."""
        gap = relative_gap(self.best.objective, self.bound.lower_bound, self.bound.gap_floor)
        return gap > self.model.tol and not self.run.clock.expired

    def try_other_starts(self, warm: Measure) -> None:
        """Start cold, and reach the penalty gradually from l1: each can end in a better valley."""
        if self._open:
            self._descend("search", self.model, self.problem.sample.baseline)
        gentler = [_Flattened(self.problem.penalty, factor) for factor in (0.01, 0.1)]
        largest = warm.sizes.max(initial=0, keepdims=True)
        ladder = [penalty for penalty in gentler if penalty.derivative(largest)[0] < 0.95]
        affordable = self.problem.geometry.proposals(self.problem, self.best.measure.width) >= _LADDER_COSTS
        for penalty in [*ladder, self.problem.penalty] if ladder and affordable else []:
            if self._open:
                step = replace(self.model, problem=replace(self.problem, penalty=penalty))
                warm = self._descend("search", step, warm).iterate.measure

    def sketch(self) -> Outcome[Iterate]:
        """Search with the moves, and leave it at that."""
        iterate = self.model.score(search(self.problem, self.best.measure, quick=True))
        pricing = self.problem.geometry.oracle(iterate.dual, iterate.threshold)
        return Outcome(iterate, pricing, self.bound, Status.ITERATION_LIMIT)

    def finish(self) -> Outcome[Iterate]:
        """Search with the moves, certify the result locally, and tighten the global bound."""
        measure = search(self.problem, self.best.measure) if self._open else self.best.measure
        final, pricing, _, status = self._descend("search", self.model, measure, prove=True)
        self.best = final
        threshold = duality.l1_minorant(self.problem, final.objective)
        slope = threshold / self.problem.alpha
        # At a smaller slope the solve is long and the bound trivial.
        if self._open and slope > 1e-3 and not pricing.exhausted:
            # The bound is loose by about 1 - slope in any case, so this solve need not be tight.
            minorant = replace(self.problem, penalty=L1(), alpha=threshold)
            tol = max(
                self.model.tol / 4, (1 - slope) * (1e-3 if self.problem.geometry.oracle.exact else 0.05)
            )
            self._descend("bound", replace(self.model, problem=minorant, tol=tol), final.measure, prove=True)

        certificate = replace(self.bound, local=self.model.local_certificate(final, pricing))
        gap = relative_gap(final.objective, certificate.lower_bound, certificate.gap_floor)
        limit = Status.STALLED if status is Status.OPTIMAL else status  # only the bound returned counts
        return Outcome(final, pricing, certificate, self.model.verdict(final, pricing, gap) or limit)

    def _descend(
        self, stage: str, model: Penalised, measure: Measure, prove: bool = False
    ) -> Outcome[Iterate]:
        """Run the loop on this or a related problem, keeping whatever helps with this one."""

        def report(iterate: Iterate, certificate: Certificate) -> None:
            own = self.model.score(iterate.measure)
            if own.objective < self.best.objective and stage != "bound":
                self.best = own
            bound = duality.certify(self.problem, certificate.dual, certificate.peak, self.best.objective)
            self.bound = max(self.bound, bound, key=lambda candidate: candidate.lower_bound)
            self.run.record(stage, self.best, self.bound)

        run = self.run if prove else _aside(model, self.run)
        return refine(model, self.problem.geometry.oracle, model.score(measure), run, report, prove)


@dataclass(frozen=True)
class _Flattened(Penalty):
    """phi(factor t) / factor: any penalty with its gamma multiplied by `factor`."""

    base: Penalty
    factor: float

    def value(self, t: Floats) -> Floats:
        return self.base.value(self.factor * t) / self.factor

    def derivative(self, t: Floats) -> Floats:
        return self.base.derivative(self.factor * t)

    def second_derivative(self, t: Floats) -> Floats:
        return self.factor * self.base.second_derivative(self.factor * t)
