"""Solve an audited problem ourselves, to get the best network that we can find and a lower bound."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq, root

from cvxrelu.bounds import squares
from cvxrelu.core import Certificate, Network, Status
from cvxrelu.core.notices import quietly
from cvxrelu.fitting.fit import fit
from cvxrelu.fitting.result import FitResult
from cvxrelu.modelling import NetworkVariable, Problem
from cvxrelu.numerics import Clock, Floats, scale_rows
from cvxrelu.problem import Spec

# The search for an output bias tries about this many values for each output.
_MAX_BIAS_TRIALS = 25
# After this many fits without a proof, further fits are not expected to close the gap.
_MAX_UNPROVED_FITS = 5


class Reference(NamedTuple):
    """The outcome of our own solve, with which the audited network is compared.

    `network` is in the caller's units, and `result` is the fit that supplies the settings. If the proof fell
    short, `estimate` is the least objective that the search suggests. It is not a bound. The exact checker
    derives a bound from the `certificates`.
    """

    network: Network
    objective: float
    lower_bound: float
    result: FitResult
    status: Status
    certificates: tuple[Certificate, ...]
    estimate: float | None = None


@dataclass(frozen=True)
class ReferenceFit:
    """A solver for one audited problem. It calls `fit` with `options`, and all calls share one `clock`."""

    spec: Spec
    clock: Clock
    options: dict[str, Any]

    def solve(self, audited: Network) -> Reference:
        """Fit both from scratch and from the audited network, unless the first fit is proved optimal.

        With a concave penalty, the fit from the audited network comes first.
        """
        found = []
        for start in (None, audited) if self.spec.penalty.linear else (audited, None):
            found.append(self._fit(self.spec.data.targets, start))
            if found[-1].status is Status.OPTIMAL:
                break
        return _best_of(found)

    def solve_with_decayed_constant(self) -> Reference:
        """Minimise J + alpha |b|^2 / 2 over both the network and an output bias b."""
        return self._search_over_bias() if self.spec.is_least_squares else self._solve_as_problem()

    def _solve_as_problem(self) -> Reference:
        """Solve for the network and the output bias together, as a `Problem`, for any loss.

        That gives a bound which is only as accurate as Clarabel. The fit with an unpenalised bias is a
        relaxation, so its bound holds too, and its network is the fallback if the `Problem` does no better.
        """
        spec, sample = self.spec, self.spec.sample
        relaxed = self._fit(spec.data.targets, None, intercept=True)
        objective = relaxed.objective + self._decay(relaxed.network.intercept)
        f = NetworkVariable(len(spec.atoms.metric) - 1, n_outputs=sample.outputs, **vars(spec.networks))
        bias = cp.Variable(sample.targets.shape[1:])
        values = f(sample.points[:, :-1]) + (cp.outer(np.ones(len(sample.rows)), bias) if bias.ndim else bias)
        misfit = sample.weights @ spec.loss.expression(cp, values, sample.targets)
        problem = Problem(cp.Minimize(misfit + spec.alpha * (f.norm() + cp.sum_squares(bias) / 2)))
        with quietly():
            value = problem.solve(
                time_limit=self._time_left,
                **{name: self.options[name] for name in ("tol", "seed", "proof_budget")},
            )
        assert problem.result is not None
        network = relaxed.network
        if f.value is not None and value < objective:
            network, objective = replace(f.value, intercept=bias.value), value
        bound = max(relaxed.lower_bound, min(problem.result.lower_bound, objective))
        # The `Problem` leaves no dual vector. At the optimum, the loss's negative gradient is one.
        gradient = spec.loss.negative_gradient(network(spec.data.inputs), spec.data.targets)
        certificates = (
            *relaxed.certificates,
            replace(relaxed.certificates[0], dual=scale_rows(spec.data.weights, gradient)),
        )
        return Reference(network, objective, bound, relaxed.result, problem.result.status, certificates)

    def _search_over_bias(self) -> Reference:
        """Solve a least-squares problem by a root search for the optimal output bias b.

        For a fixed b the problem is a plain fit of y - b, with a dual vector q, and b is optimal if
        alpha b = sum q. Every fit on the way gives a network and a bound for the whole problem, so the search
        stops as soon as the best network and the best bound are close enough.
        """
        alpha, shape = self.spec.alpha, self.spec.data.targets.shape[1:]
        found: list[Reference] = []

        def optimality_residual(b: Floats) -> Floats:
            """Return b - sum q / alpha, or raise StopIteration to end the root finder's search."""
            bias = np.reshape(b, shape)
            found.append(self._fit_with_bias(bias))
            if self._should_stop(found):
                raise StopIteration
            return np.asarray(
                bias - found[-1].result.certificate.dual[self.spec.sample.rows].sum(axis=0) / alpha
            )

        try:
            if shape:
                options = {"maxfev": _MAX_BIAS_TRIALS * shape[0], "eps": 1e-8}
                root(optimality_residual, np.zeros(shape), method="hybr", options=options)
            else:
                # The root is bracketed by 0 and `end`. First, |b| <= 1 because |sum q| <= alpha. Second, the
                # decay of the optimal b cannot exceed the objective that b = 0 achieves.
                at_zero = optimality_residual(np.zeros(()))
                end = 1.001 * -np.sign(at_zero) * min(1, np.sqrt(2 * found[0].objective / alpha))
                # Inexact fits may show no change of sign, for which brentq raises ValueError.
                with contextlib.suppress(ValueError):
                    brentq(
                        lambda b: optimality_residual(b) if b else at_zero,
                        0,
                        end,
                        maxiter=_MAX_BIAS_TRIALS,
                        xtol=1e-300,
                        disp=False,
                    )
        except StopIteration:
            return _best_of(found)
        return _best_of(found)._replace(status=Status.STALLED)

    def _fit_with_bias(self, bias: Floats) -> Reference:
        """Fit with the output bias fixed. The bound that is returned holds for every output bias."""
        fitted = self._fit(self.spec.data.targets - bias, None)
        objective, certificate = fitted.objective + self._decay(bias), fitted.result.certificate
        dual = certificate.dual[self.spec.sample.rows]
        bound = squares.certify(self.spec, dual, certificate.peak, objective, decayed=True).lower_bound
        return fitted._replace(
            network=replace(fitted.network, intercept=bias), objective=objective, lower_bound=bound
        )

    def _should_stop(self, found: list[Reference]) -> bool:
        """Whether the fits have closed the gap, failed too often to give a proof, or used up the time."""
        best = _best_of(found)
        return (
            best.lower_bound >= best.objective * (1 - 2 * self.options["tol"])
            or sum(not each.status.proved for each in found) >= _MAX_UNPROVED_FITS
            or self.clock.expired
        )

    def _decay(self, bias: Floats | float) -> float:
        """Return alpha |b|^2 / 2, which is what weight decay adds to the objective for an output bias b."""
        return self.spec.alpha * float(np.sum(np.square(bias))) / 2

    @property
    def _time_left(self) -> float | None:
        return None if self.clock.remaining == np.inf else max(self.clock.remaining, 1e-3)

    def _fit(self, targets: Floats, start: Network | None, **changes: Any) -> Reference:
        """Call `fit` on these targets, with `changes` to the options and without warnings."""
        with quietly():
            result = fit(
                self.spec.data.inputs,
                targets,
                sample_weight=self.spec.data.weights,
                start=start,
                time_limit=self._time_left,
                **self.options | changes,
            )
        estimate = None if result.estimated_gap is None else result.objective * (1 - result.estimated_gap)
        return Reference(
            result.network,
            result.objective,
            result.lower_bound,
            result,
            result.status,
            (result.certificate,),
            estimate,
        )


def _best_of(found: list[Reference]) -> Reference:
    """Return the outcome with the least objective, with the greatest lower bound of all the outcomes."""
    strongest = max(found, key=lambda each: each.lower_bound)
    return min(found, key=lambda each: each.objective)._replace(
        lower_bound=strongest.lower_bound, certificates=strongest.certificates
    )
