"""Our own solve of an audited problem: the best network that we find, and a bound for all."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxrelu.bounds import squares
from cvxrelu.core import Network, Status
from cvxrelu.core.notices import quietly
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.result import FitResult
from cvxrelu.modelling import NetworkVariable, Problem
from cvxrelu.numerics import Clock, Floats
from cvxrelu.problem import Spec

_MAX_SHIFTS = 25
_MAX_UNPROVED = 5  # fits without a proof, after which the bound will not close anyway


class Reference(NamedTuple):
    """A network in the caller's units, its objective, the bound, the fit that it came from, and how the solve ended."""

    network: Network
    objective: float
    lower_bound: float
    result: FitResult
    status: Status
    estimate: float | None = None
    """Where the proof fell short, the least objective that the search suggests. It is no bound."""


@dataclass(frozen=True)
class ReferenceFit:
    """Fits of one problem with these `options`, which share its time limit."""

    spec: Spec
    clock: Clock
    options: dict[str, Any]

    def solve(self, audited: Network) -> Reference:
        """Without a global proof, the search goes on from the audited network as well."""
        results = []
        for start in (None, audited) if self.spec.penalty.linear else (audited, None):
            results.append(self._fit(self.spec.data.targets, start))
            if results[-1].status is Status.OPTIMAL:
                break
        best = min(results, key=lambda result: result.objective)
        bound = max(result.lower_bound for result in results)
        return Reference(best.network, best.objective, bound, best, best.status, _estimate(best))

    def solve_with_decayed_constant(self) -> Reference:
        """Minimise J + alpha |b|^2 / 2 over an output bias b too."""
        return self._by_shifts() if self.spec.is_least_squares else self._as_problem()

    def _as_problem(self) -> Reference:
        """Its bound is as accurate as Clarabel. That of the fit in which b is free holds too."""
        spec, options, sample = self.spec, self.options, self.spec.sample
        f = NetworkVariable(len(spec.atoms.metric) - 1, n_outputs=sample.outputs, **vars(spec.networks))
        bias, free = cp.Variable(sample.targets.shape[1:]), self._fit(spec.data.targets, None, intercept=True)
        values = f(sample.points[:, :-1]) + (cp.outer(np.ones(len(sample.rows)), bias) if bias.ndim else bias)
        misfit = sample.weights @ spec.loss.expression(cp, values, sample.targets)
        problem = Problem(cp.Minimize(misfit + spec.alpha * (f.norm() + cp.sum_squares(bias) / 2)))
        network, decay = free.network, spec.alpha * float(np.sum(free.network.intercept**2)) / 2
        found = Reference(network, free.objective + decay, free.lower_bound, free, Status.STALLED)
        with quietly():
            value = problem.solve(
                time_limit=self._limit, **{name: options[name] for name in ("tol", "seed", "proof_budget")}
            )
        assert problem.result is not None
        if f.value is not None and value < found.objective:
            found = found._replace(network=replace(f.value, intercept=bias.value), objective=value)
        bound = max(found.lower_bound, min(problem.result.lower_bound, found.objective))
        return found._replace(lower_bound=bound, status=problem.result.status)

    def _by_shifts(self) -> Reference:
        """For least squares and a fixed b, that is a fit of y - b, and at the optimum alpha b = sum q.

        Since |sum q| <= alpha, b lies in the unit ball. Every fit on the way gives a network, and a q that bounds the
        whole problem.
        """
        from scipy.optimize import brentq, root

        alpha, shape, tol = self.spec.alpha, self.spec.data.targets.shape[1:], self.options["tol"]
        best: list[Reference] = []
        unproved: list[FitResult] = []

        def imbalance(b: Floats) -> Floats:
            shift = np.reshape(b, shape)
            result = self._fit(self.spec.data.targets - shift, None)
            objective = result.objective + alpha * float(np.sum(shift**2)) / 2
            certificate = result.certificate
            dual, net = certificate.dual[self.spec.sample.rows], result.network
            bound = squares.certify(self.spec, dual, certificate.peak, objective, decayed=True).lower_bound
            network = replace(net, intercept=shift)
            found = [*best, Reference(network, objective, bound, result, result.status, _estimate(result))]
            bound = max(each.lower_bound for each in found)
            best[:] = [min(found, key=lambda each: each.objective)._replace(lower_bound=bound)]
            unproved.extend([result] * (not result.status.proved))
            if (
                bound >= best[0].objective * (1 - 2 * tol)
                or len(unproved) >= _MAX_UNPROVED
                or self.clock.expired
            ):
                raise StopIteration
            return np.asarray(shift - dual.sum(axis=0) / alpha)

        with contextlib.suppress(StopIteration):
            if shape:
                root(
                    imbalance,
                    np.zeros(shape),
                    method="hybr",
                    options={"maxfev": _MAX_SHIFTS * shape[0], "eps": 1e-8},
                )
            else:
                side = -np.sign(first := imbalance(np.zeros(())))
                # b alone costs no more than that J.
                end = 1.001 * side * min(1, np.sqrt(2 * best[0].objective / alpha))
                with contextlib.suppress(ValueError):  # inexact fits may show no change of sign
                    brentq(
                        lambda b: imbalance(b) if b else first,
                        0,
                        end,
                        maxiter=_MAX_SHIFTS,
                        xtol=1e-300,
                        disp=False,
                    )
            best[0] = best[0]._replace(status=Status.STALLED)
        return best[0]

    @property
    def _limit(self) -> float | None:
        return None if self.clock.remaining == np.inf else max(self.clock.remaining, 1e-3)

    def _fit(self, targets: Floats, start: Network | None, **changes: Any) -> FitResult:
        with quietly():
            return fit(
                self.spec.data.inputs,
                targets,
                sample_weight=self.spec.data.weights,
                start=start,
                time_limit=self._limit,
                **self.options | changes,
            )


def _estimate(result: FitResult) -> float | None:
    return None if result.estimated_gap is None else result.objective * (1 - result.estimated_gap)
