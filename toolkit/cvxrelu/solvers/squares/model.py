"""What the least-squares models share: scoring, bounds, verdicts, and the ways round a concave penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cvxrelu.bounds import squares
from cvxrelu.bounds.concave import chord_slope
from cvxrelu.bounds.local import local_certificate
from cvxrelu.bounds.objective import ceiling, reconciled, rounding_margin
from cvxrelu.core import Certificate, LocalCertificate, Network, Status
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.penalties import L1, Penalty
from cvxrelu.problem import CircleAtoms, Effort, Measure, Spec
from cvxrelu.solvers.loop import gap_of
from cvxrelu.solvers.model import TRIAL_TOL, Iterate, Model, Tuning
from cvxrelu.solvers.squares.moves import Moves
from cvxrelu.solvers.squares.polishers import Polisher, polisher_for

_CONTINUATION = (0.01, 0.1)  # the shares of gamma by which a restart goes from l1 to the penalty
_CONTINUATION_COSTS = 20  # about as much as this many proposals of the local search


@dataclass(frozen=True, kw_only=True)
class SquaresModel(Model[Iterate]):
    """A subclass supplies `step`. It is solved to a gap of `tol` or, if it is not convex, to first order."""

    spec: Spec

    @cached_property
    def polisher(self) -> Polisher:
        return polisher_for(self.spec, self.options.clock)

    @cached_property
    def gap_floor(self) -> float:
        return squares.gap_floor(self.spec)

    @property
    def convex(self) -> bool:
        return self.spec.penalty.linear

    @property
    def tuning(self) -> Tuning:
        rounds = self.options.max_rounds
        tuning = Tuning(4, 1e-13, rounds, search_tol=1e-4, reweighting_tol=0, bound_tol=1e-3)
        if self.oracle.exact:
            return tuning._replace(patience=1, least_gain=10 * self.precision) if self.hasty else tuning
        if self.options.effort is Effort.SEARCH:  # dense rounds are costly, and the last gain little
            return tuning._replace(patience=2, least_gain=2e-4, most_rounds=min(rounds, 20))
        return tuning._replace(bound_tol=0.05)

    @property
    def hasty(self) -> bool:
        """Whether this is one of many l1 fits with one input, each of which starts close to its answer."""
        return (
            self.options.on_path
            and self.options.any_route
            and isinstance(self.spec.atoms, CircleAtoms)
            and self.convex
        )

    @property
    def precision(self) -> float:
        """The share of J below which a gain ends a polish. At 0 it goes on to rounding, as a proof needs."""
        return self.options.tol / 100 if self.hasty else 0.0

    def score(self, measure: Measure) -> Iterate:
        """Compute the objective and the dual vector from the network alone."""
        spec, residual = self.spec, self.spec.residual(measure)
        objective = spec.sample.mean(residual**2) / 2 + spec.cost(measure)
        return Iterate(measure, objective, spec.dual_of(residual), spec.alpha)

    def best_of(self, *iterates: Iterate) -> Iterate:
        """Return the last iterate that is, to rounding, as good as any."""
        best = min(iterates, key=lambda iterate: iterate.objective)
        most = best.objective + self.spec.noise(best.measure, best.objective)
        return next(iterate for iterate in reversed(iterates) if iterate.objective <= most)

    def start(self, network: Network | None) -> Iterate:
        if network is None:
            return self.score(self.spec.baseline)
        return self.score(self.polisher.polish(self.spec.admit(network), self.precision))

    def network(self, iterate: Iterate) -> Network:
        return self.spec.atoms.network(iterate.measure)

    def certify(self, iterate: Iterate, pricing: Pricing) -> Certificate:
        return squares.certify(self.spec, iterate.dual, pricing.peak, iterate.objective, self.gap_floor)

    def reconcile(self, iterate: Iterate, certificate: Certificate) -> float:
        margin = rounding_margin(self.spec, iterate.measure, iterate.objective)
        return reconciled(certificate.lower_bound, iterate.objective, margin)

    def goal(self, iterate: Iterate, pricing: Pricing, trial: bool = False) -> float | None:
        alpha, tol = self.spec.alpha, max(self.options.tol, TRIAL_TOL) if trial else self.options.tol
        # Scaling q down by 1 + e costs the bound about e times the penalty, plus e^2 J.
        share = self.spec.cost(iterate.measure) / (iterate.objective or 1.0)
        goals = [float(alpha * (1 + 0.9 * tol / (share + np.sqrt(tol))))]
        if trial:
            return goals[0] if pricing.found < goals[0] and tol > self.options.tol else None
        if not self.convex:  # a local minimum needs a peak below alpha, and a stationary point one within tol
            goals = [(alpha + pricing.found) / 2, alpha * (1 + 0.9 * tol), *goals]
        for goal in goals:
            hoped = replace(pricing, peak=goal)
            if goal > pricing.found and self.verdict(
                iterate, hoped, gap_of(iterate, self.certify(iterate, hoped))
            ):
                return goal
        return None

    def verdict(self, iterate: Iterate, pricing: Pricing, gap: float) -> Status | None:
        tol = self.options.tol
        if (
            gap <= tol and iterate.objective > self.gap_floor
        ):  # it must hold with the objective rounded up too
            gap += max(ceiling(self.spec, iterate.measure) / iterate.objective - 1, 0)
        if gap <= tol:
            return Status.OPTIMAL
        if self.convex or pricing.peak > self.spec.alpha * (1 + tol):
            return None
        local = self._local(iterate, pricing)
        if local.holds:
            return Status.LOCALLY_OPTIMAL
        may_improve = local.strongly_concave and len(pricing.nodes)
        return Status.STATIONARY if local.stationary and not may_improve else None

    def claim(
        self, iterate: Iterate, pricing: Pricing, certificate: Certificate
    ) -> tuple[Iterate, Certificate]:
        """Round the objective up, keeping it under the floor if it was, and add the local certificate."""
        objective = max(ceiling(self.spec, iterate.measure), iterate.objective)
        floor = max(self.gap_floor, objective) if iterate.objective <= self.gap_floor else self.gap_floor
        local = None if self.convex or self.options.effort is Effort.SEARCH else self._local(iterate, pricing)
        return replace(iterate, objective=objective), replace(certificate, gap_floor=floor, local=local)

    def as_l1(self) -> Self:
        return replace(self, spec=replace(self.spec, penalty=L1()))

    def minorant(self, objective: float) -> tuple[Self, float]:
        slope = chord_slope(self.spec.penalty, objective / self.spec.alpha)
        return replace(self, spec=replace(self.spec, penalty=L1(), alpha=self.spec.alpha * slope)), slope

    def rescored(self, iterate: Iterate) -> Iterate:
        return self.score(iterate.measure)

    def restarts(self, warm: Iterate, best: Iterate) -> Iterator[tuple[Iterate, Sequence[Self]]]:
        """Start cold, and reach the penalty gradually from l1: each can end in a better valley."""
        yield self.start(None), [self]
        largest = warm.measure.sizes.max(initial=0, keepdims=True)
        gentler = [_Flattened(self.spec.penalty, factor) for factor in _CONTINUATION]
        curved = [penalty for penalty in gentler if penalty.derivative(largest)[0] < 0.95]
        if curved and self.polisher.proposals(best.measure.width) >= _CONTINUATION_COSTS:
            yield warm, [*(replace(self, spec=replace(self.spec, penalty=each)) for each in curved), self]

    def local_search(self, iterate: Iterate) -> Iterate:
        return self.score(Moves(self.polisher, self.oracle).search(iterate.measure, self.options.effort))

    def _local(self, iterate: Iterate, pricing: Pricing) -> LocalCertificate:
        return local_certificate(self.spec, iterate.measure, iterate.dual, pricing.peak, self.options.tol)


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
