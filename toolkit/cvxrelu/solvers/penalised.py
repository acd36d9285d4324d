"""What every route to the penalised least-squares problem shares: scoring, bounds and verdicts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from cvxrelu.arrays import by_row, sizes_of
from cvxrelu.certificate import Certificate, LocalCertificate, relative_gap
from cvxrelu.oracles import Pricing
from cvxrelu.result import Status
from cvxrelu.rounding import UNIT
from cvxrelu.solvers import duality
from cvxrelu.solvers.loop import ROUGH_TOL, Iterate
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.outer import add_penalty_hessian
from cvxrelu.solvers.problem import Problem

_MAX_HESSIAN = 4000  # outer weights; the test of curvature is dense


@dataclass(frozen=True)
class Penalised(ABC):
    """A `RestrictedModel` that is solved to a gap of `tol` or, if it is not convex, to first order."""

    problem: Problem
    tol: float

    @abstractmethod
    def solve(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        """Return an iterate that is no worse, using the present nodes and the new ones."""

    def score(self, measure: Measure) -> Iterate:
        """Compute the objective and the dual vector from the network alone."""
        residual = self.problem.sample.residual(measure)
        dual = duality.dual_of(self.problem.sample, residual)
        return Iterate(measure, self.problem.objective(measure, residual), dual, self.problem.alpha)

    def best_of(self, *iterates: Iterate) -> Iterate:
        """Return the last iterate that is, to rounding, as good as any."""
        best = min(iterates, key=lambda iterate: iterate.objective)
        ceiling = best.objective + self.problem.noise(best.measure, best.objective)
        return next(iterate for iterate in reversed(iterates) if iterate.objective <= ceiling)

    def certify(self, iterate: Iterate, pricing: Pricing) -> Certificate:
        return duality.certify(self.problem, iterate.dual, pricing.peak, iterate.objective)

    def goal(self, iterate: Iterate, pricing: Pricing, rough: bool = False) -> float | None:
        problem, alpha = self.problem, self.problem.alpha
        # Scaling q down by 1 + e costs the bound about e times the penalty, plus e^2 J.
        share = problem.cost(iterate.measure) / (iterate.objective or 1.0)
        tol = max(self.tol, ROUGH_TOL) if rough else self.tol
        goals = [alpha * (1 + 0.9 * tol / (share + np.sqrt(tol)))]
        if rough:
            return float(goals[0]) if pricing.found < goals[0] and tol > self.tol else None
        if not problem.convex:
            goals = [(alpha + pricing.found) / 2, alpha * (1 + 0.9 * tol), *goals]
        for goal in (goal for goal in goals if goal > pricing.found):
            hoped = replace(pricing, peak=goal)
            bound = self.certify(iterate, hoped)
            if self.verdict(
                iterate, hoped, relative_gap(iterate.objective, bound.lower_bound, bound.gap_floor)
            ):
                return float(goal)
        return None

    def verdict(self, iterate: Iterate, pricing: Pricing, gap: float) -> Status | None:
        if self._closed(iterate, gap):
            return Status.OPTIMAL
        if self.problem.convex or pricing.peak > self.problem.alpha * (1 + self.tol):
            return None
        local = self.local_certificate(iterate, pricing)
        if local.holds:
            return Status.LOCALLY_OPTIMAL
        may_improve = local.strongly_concave and len(pricing.nodes)
        return Status.STATIONARY if local.stationary and not may_improve else None

    def local_certificate(self, iterate: Iterate, pricing: Pricing) -> LocalCertificate:
        """Measure the conditions of Theorem 4 at a network."""
        problem, sample, measure = self.problem, self.problem.sample, iterate.measure
        residual = sample.residual(measure)
        loss = problem.geometry.least_squares(measure.nodes, residual)
        force = loss.correlations(np.zeros((measure.width + len(sample.free), *residual.shape[1:])))
        force[: measure.width] -= by_row(problem.prices(measure) / measure.sizes, measure.weights)
        rounding = sample.reach * sample.evaluation_error(measure)  # the most that it can move p
        mismatch = sizes_of(force) * np.where(np.arange(len(force)) < measure.width, 1, sample.reach)
        stationarity = (mismatch + rounding).max(initial=0) / problem.alpha

        curvature = 1.0 if measure.weights.size <= _MAX_HESSIAN else 0.0
        if len(force) and curvature:
            norms = np.sqrt(np.diag(loss.gram)).clip(min=1e-100).repeat(sample.outputs)
            hessian = add_penalty_hessian(problem, loss.gram, measure.weights.reshape(-1, sample.outputs))
            eigenvalues, vectors = np.linalg.eigh(hessian / np.outer(norms, norms))
            curvature = eigenvalues[0] - 16 * UNIT * (force.size + np.abs(eigenvalues).max())
            if curvature > 0 and iterate.objective > problem.gap_floor:
                # Where phi is flat, a force that is small beside alpha can still be worth much of J.
                gain = ((force.ravel() / norms) @ vectors) ** 2 @ (0.5 / eigenvalues)
                stationarity = max(stationarity, gain / iterate.objective)

        # The oracle saw q, which is not quite the exact residual of the network.
        unseen = sample.rms(residual - by_row(1 / sample.weights, iterate.dual))
        return LocalCertificate(
            stationarity=float(stationarity),
            tolerance=self.tol,
            curvature=float(curvature),
            slack=float(1 - (pricing.peak + 2 * (rounding + sample.reach * unseen)) / problem.alpha),
            strongly_concave=bool(problem.penalty.meets_a2),
        )

    def _closed(self, iterate: Iterate, gap: float) -> bool:
        """Whether the gap meets `tol`, even with the objective rounded up."""
        if not gap <= self.tol or iterate.objective <= self.problem.gap_floor:
            return gap <= self.tol
        return gap + max(self.problem.ceiling(iterate.measure) / iterate.objective - 1, 0) <= self.tol
