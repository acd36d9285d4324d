"""The restricted model of `fit`: reweighted l1 steps, each polished and rescored."""

from dataclasses import dataclass

import numpy as np

from cvxrelu.certificate import Certificate, LocalCertificate
from cvxrelu.oracles import Pricing
from cvxrelu.result import Status
from cvxrelu.rounding import UNIT
from cvxrelu.solvers import duality, facings
from cvxrelu.solvers.grid_model import solve_on_grid
from cvxrelu.solvers.loop import Iterate
from cvxrelu.solvers.measure import Measure
from cvxrelu.solvers.problem import Problem

_MAX_HESSIAN = 4000  # neurons; the test of curvature is dense


@dataclass(frozen=True)
class Reweighting:
    """Penalised least squares, solved to a gap of `tol` or, if it is not convex, to first order."""

    problem: Problem
    solver: str
    tol: float

    def score(self, measure: Measure) -> Iterate:
        """Compute the objective and the dual vector from the network alone."""
        residual = self.problem.sample.residual(measure)
        dual = duality.dual_of(self.problem.sample, residual)
        return Iterate(measure, self.problem.objective(measure, residual), dual, self.problem.alpha)

    def solve(self, iterate: Iterate, pricing: Pricing) -> Iterate:
        """Take one step in CVXPY, and polish it.

        The last gains are below a conic solver's accuracy. When its step brings none, the polish
        starts from the old network instead, with a small weight on each new node.
        """
        problem, measure = self.problem, iterate.measure
        noise = problem.noise(measure, iterate.objective)
        solved = solve_on_grid(problem, measure, pricing.nodes, self.solver)
        if solved is not None:
            polished = self.polish(solved)
            if polished.objective < iterate.objective - noise:
                return polished
        excess = pricing.values - problem.alpha * np.sign(pricing.values)
        polished = self.polish(
            measure.extended(pricing.nodes, excess / (len(excess) * problem.sample.reach**2))
        )
        return polished if polished.objective <= iterate.objective + noise else iterate

    def polish(self, measure: Measure) -> Iterate:
        """Remove needless neurons and descend. The descent can bring two facings together anew."""
        problem, paid = self.problem, ~self.problem.sample.free_columns
        polished = problem.geometry.polish(problem, facings.unshare(measure, paid))
        unshared = facings.unshare(polished, paid)
        return self.score(polished if unshared is polished else problem.geometry.polish(problem, unshared))

    def closed(self, iterate: Iterate, gap: float) -> bool:
        """Whether the gap meets `tol`, even if rounding made the objective come out too low."""
        if not gap <= self.tol or iterate.objective <= self.problem.gap_floor:
            return gap <= self.tol
        error = self.problem.sample.evaluation_error(iterate.measure)
        misfit = np.sqrt(2 * max(iterate.objective - self.problem.cost(iterate.measure), 0))
        return bool(gap + error * (misfit + error / 2) / iterate.objective <= self.tol)

    def certify(self, iterate: Iterate, pricing: Pricing) -> Certificate:
        return duality.certify(self.problem, iterate.dual, pricing.peak, iterate.objective)

    def verdict(self, iterate: Iterate, pricing: Pricing, gap: float) -> Status | None:
        if self.closed(iterate, gap):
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
        wanted = np.append(problem.prices(measure) * np.sign(measure.weights), np.zeros(len(sample.free)))
        force = loss.correlations(np.zeros(len(wanted))) - wanted
        rounding = sample.reach * sample.evaluation_error(measure)  # the most that it can move p
        mismatch = np.abs(force) * np.where(np.arange(len(force)) < measure.width, 1, sample.reach)
        stationarity = (mismatch + rounding).max(initial=0) / problem.alpha

        curvature = 1.0 if measure.width <= _MAX_HESSIAN else 0.0
        if len(wanted) and curvature:
            bend = problem.alpha * problem.penalty.second_derivative(np.abs(measure.weights))
            norms = np.sqrt(np.diag(loss.gram)).clip(min=1e-100)
            hessian = (loss.gram + np.diag(np.pad(bend, (0, len(sample.free))))) / np.outer(norms, norms)
            eigenvalues, vectors = np.linalg.eigh(hessian)
            curvature = eigenvalues[0] - 16 * UNIT * (len(wanted) + np.abs(eigenvalues).max())
            if curvature > 0 and iterate.objective > problem.gap_floor:
                # Where phi is flat, a force that is small beside alpha can still be worth much of J.
                gain = ((force / norms) @ vectors) ** 2 @ (0.5 / eigenvalues)
                stationarity = max(stationarity, gain / iterate.objective)

        # The oracle saw q, which is not quite the exact residual of the network.
        peak = pricing.peak + 2 * (
            rounding + sample.reach * sample.rms(residual - iterate.dual / sample.weights)
        )
        return LocalCertificate(
            stationarity=float(stationarity),
            tolerance=self.tol,
            curvature=float(curvature),
            slack=float(1 - peak / problem.alpha),
            strongly_concave=bool(problem.penalty.meets_a2),
        )
