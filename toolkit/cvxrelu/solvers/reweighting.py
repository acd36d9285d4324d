"""The restricted model of `fit`: reweighted l1 steps, each polished and rescored."""

from dataclasses import dataclass

import numpy as np

from cvxrelu.certificate import Certificate, LocalCertificate
from cvxrelu.oracles import Pricing
from cvxrelu.result import Status
from cvxrelu.rounding import UNIT
from cvxrelu.solvers import duality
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
            polished = self.score(problem.geometry.polish(problem, solved))
            if polished.objective < iterate.objective - noise:
                return polished
        excess = pricing.values - problem.alpha * np.sign(pricing.values)
        seeded = measure.extended(pricing.nodes, excess / (len(excess) * problem.sample.reach**2))
        polished = self.score(problem.geometry.polish(problem, seeded))
        return polished if polished.objective <= iterate.objective + noise else iterate

    def certify(self, iterate: Iterate, pricing: Pricing) -> Certificate:
        return duality.certify(self.problem, iterate.dual, pricing.peak, iterate.objective)

    def verdict(self, iterate: Iterate, pricing: Pricing, gap: float) -> Status | None:
        if gap <= self.tol:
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
        mismatch = np.abs(loss.correlations(np.zeros(len(wanted))) - wanted)
        mismatch[measure.width :] *= sample.reach  # what that imbalance can do to p

        curvature = 1.0 if measure.width <= _MAX_HESSIAN else 0.0
        if len(wanted) and curvature:
            bend = problem.alpha * problem.penalty.second_derivative(np.abs(measure.weights))
            norms = np.sqrt(np.diag(loss.gram)).clip(min=1e-100)
            hessian = (loss.gram + np.diag(np.pad(bend, (0, len(sample.free))))) / np.outer(norms, norms)
            eigenvalues = np.linalg.eigvalsh(hessian)
            curvature = eigenvalues[0] - 16 * UNIT * (len(wanted) + np.abs(eigenvalues).max())

        # The oracle saw q, not the exact residual of the network; the rest moves p by at most this.
        # The norm of the network's terms bounds what rounding did to its values.
        terms = np.abs(measure.weights) @ np.abs(measure.nodes) + np.abs(measure.affine)
        error = 16 * UNIT * (np.abs(sample.points) @ terms + np.abs(sample.targets))
        offset = np.abs(residual - iterate.dual / sample.weights) + error
        peak = pricing.peak + 2 * sample.reach * sample.rms(offset)
        return LocalCertificate(
            stationarity=float(mismatch.max(initial=0) / problem.alpha),
            tolerance=self.tol,
            curvature=float(curvature),
            slack=float(1 - peak / problem.alpha),
            strongly_concave=bool(problem.penalty.meets_a2),
        )
