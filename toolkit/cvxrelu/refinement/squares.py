"""Least squares as a `Model`: its objective, its bound, and when it counts as solved."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxrelu.bounds import squares
from cvxrelu.bounds.concave import chord_slope
from cvxrelu.bounds.local import local_certificate
from cvxrelu.bounds.objective import evaluation_error, objective_upper_bound, reconciled, rounding_margin
from cvxrelu.bounds.total_norm import TotalNormBound
from cvxrelu.core import Certificate, LocalCertificate, Network, Status
from cvxrelu.oracles import Pricing
from cvxrelu.penalties import L1
from cvxrelu.problem import Effort, Measure, Options, Spec
from cvxrelu.refinement.global_proof import GlobalProof
from cvxrelu.refinement.loop import gap_of
from cvxrelu.refinement.model import TRIAL_TOL, GlobalLevel, GlobalProver, Iterate, Model


@dataclass(frozen=True, kw_only=True)
class SquaresProblem(Model[Iterate]):
    """The part of every least-squares model on which its claims rest.

    A subclass adds the method that finds networks. The problem counts as solved at a gap of `tol` or, if it
    is not convex, at a stationary point.
    """

    spec: Spec
    _last_rounded: list[tuple[Measure, float]] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def of(cls, spec: Spec, options: Options, **fields: Any) -> Self:
        """Return the model of a fit. The `fields` are those that a subclass adds."""
        return cls(spec=spec, oracle=spec.atoms.oracle(options), options=options, **fields)

    @cached_property
    def gap_floor(self) -> float:
        return squares.gap_floor(self.spec)

    @property
    def convex(self) -> bool:
        return self.spec.penalty.linear

    def score(self, measure: Measure) -> Iterate:
        """Compute the objective and the dual vector from the network alone."""
        spec, residual = self.spec, self.spec.residual(measure)
        objective = spec.sample.mean(residual**2) / 2 + spec.cost(measure)
        return Iterate(measure, objective, spec.dual_of(residual), spec.alpha)

    def network(self, iterate: Iterate) -> Network:
        return self.spec.atoms.network(iterate.measure)

    def certify(self, iterate: Iterate, pricing: Pricing) -> Certificate:
        return squares.certify(self.spec, iterate.dual.q, pricing.peak, iterate.objective, self.gap_floor)

    def reconcile(self, iterate: Iterate, certificate: Certificate) -> float:
        margin = rounding_margin(self.spec, iterate.measure, iterate.objective)
        return reconciled(certificate.lower_bound, iterate.objective, margin)

    def goal(self, iterate: Iterate, pricing: Pricing, trial: bool = False) -> float | None:
        alpha, tol = self.spec.alpha, max(self.options.tol, TRIAL_TOL) if trial else self.options.tol
        # Scaling q down by 1 + e costs the bound about e times the penalty, plus e^2 J.
        penalty_fraction = self.spec.cost(iterate.measure) / (iterate.objective or 1.0)
        goals = [float(alpha * (1 + 0.9 * tol / (penalty_fraction + np.sqrt(tol))))]
        if trial:
            return goals[0] if pricing.largest_seen < goals[0] and tol > self.options.tol else None
        # A local minimum needs a peak below alpha, and a stationary point needs one within tol of alpha.
        if not self.convex:
            goals = [(alpha + pricing.largest_seen) / 2, alpha * (1 + 0.9 * tol), *goals]
        for goal in goals:
            if_proved = replace(pricing, peak=goal)
            if goal > pricing.largest_seen and self.verdict(
                iterate, if_proved, gap_of(iterate, self.certify(iterate, if_proved))
            ):
                return goal
        return None

    def verdict(self, iterate: Iterate, pricing: Pricing, gap: float) -> Status | None:
        tol = self.options.tol
        # The gap must also be small enough once the objective is rounded up.
        if gap <= tol and iterate.objective > self.gap_floor and self.options.effort is Effort.PROOF:
            gap += max(self._rounded_up(iterate) / iterate.objective - 1, 0)
        if gap <= tol:
            return Status.OPTIMAL
        if self.convex or pricing.peak > self.spec.alpha * (1 + tol):
            return None
        local = self._local_certificate(iterate, pricing)
        if local.holds:
            return Status.LOCALLY_OPTIMAL
        may_improve = local.strongly_concave and len(pricing.nodes)
        return Status.STATIONARY if local.stationary and not may_improve else None

    def claim(
        self, iterate: Iterate, pricing: Pricing, certificate: Certificate
    ) -> tuple[Iterate, Certificate]:
        """Round the objective up, and add the local certificate for a concave penalty.

        If the objective was below the gap floor, the floor rises with it, so that the gap stays 0.
        A search claims nothing, so its iterate stays as it is.
        """
        if self.options.effort is Effort.SEARCH:
            return iterate, certificate
        objective = max(self._rounded_up(iterate), iterate.objective)
        floor = max(self.gap_floor, objective) if iterate.objective <= self.gap_floor else self.gap_floor
        local = None if self.convex else self._local_certificate(iterate, pricing)
        return replace(iterate, objective=objective), replace(certificate, gap_floor=floor, local=local)

    def _rounded_up(self, iterate: Iterate) -> float:
        """Return an iterate's objective rounded up. The last answer is kept, since `claim` follows `verdict`."""
        if not self._last_rounded or self._last_rounded[0][0] is not iterate.measure:
            self._last_rounded[:] = [(iterate.measure, objective_upper_bound(self.spec, iterate.measure))]
        return self._last_rounded[0][1]

    def with_slope(self, slope: float) -> Self:
        return replace(self, spec=replace(self.spec, penalty=L1(), alpha=self.spec.alpha * slope))

    def minorant(self, objective: float) -> tuple[Self, float]:
        slope = chord_slope(self.spec.penalty, objective / self.spec.alpha)
        return self.with_slope(slope), slope

    def total_norm_bound(self, objective: float) -> TotalNormBound:
        return TotalNormBound(self.spec.penalty, self.spec.alpha)

    def global_prover(self) -> GlobalProver[Iterate] | None:
        proof = GlobalProof.of(self.spec, self.options, self.polished_with_skip)
        if proof is None:
            return None

        def advance(best: Iterate) -> GlobalLevel[Iterate] | None:
            if (level := proof.advance(best.measure, best.objective)) is None:
                return None
            bound, searched = level
            # Between two nearly equal x, a jump can need weights so large that rounding hides whether the
            # network is a local minimum. Such a network is not returned.
            spec = self.spec
            tolerable = 0.1 * self.options.tol * spec.alpha / spec.atoms.reach
            limit = max(tolerable, 10 * evaluation_error(spec, best.measure))
            accurate = (
                each for each in self.networks_from(proof.best) if evaluation_error(spec, each) <= limit
            )
            candidates = [best, *map(self.score, accurate)]
            return GlobalLevel(bound, min(candidates, key=lambda each: each.objective), searched)

        return advance

    @abstractmethod
    def polished_with_skip(self, measure: Measure) -> Measure:
        """Descend from a network in the same problem with a free affine term."""

    @abstractmethod
    def networks_from(self, measure: Measure) -> list[Measure]:
        """Propose networks of this problem that are made from one with a free affine term."""

    def rescored(self, iterate: Iterate) -> Iterate:
        return self.score(iterate.measure)

    def _local_certificate(self, iterate: Iterate, pricing: Pricing) -> LocalCertificate:
        return local_certificate(self.spec, iterate.measure, iterate.dual.q, pricing.peak, self.options.tol)
