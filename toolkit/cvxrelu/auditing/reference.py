"""Our own solve of an audited problem: the best network that we find, and a bound for all."""

import contextlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxrelu.bounds import squares
from cvxrelu.core import Network, Result, Status
from cvxrelu.core.notices import quietly
from cvxrelu.fitting.fit import fit
from cvxrelu.numerics import Clock, Floats
from cvxrelu.problem import Spec

_MAX_SHIFTS = 25
_MAX_UNPROVED = 5  # fits without a proof, after which the bound will not close anyway


class Reference(NamedTuple):
    """A network in the caller's units, its objective, the bound, the fit that it came from, and how the solve ended."""

    network: Network
    objective: float
    lower_bound: float
    result: Result
    status: Status


@dataclass(frozen=True)
class ReferenceFit:
    """Fits of one problem with these `options`, which share its time limit."""

    spec: Spec
    clock: Clock
    options: dict[str, Any]

    def solve(self, audited: Network) -> Reference:
        """A concave problem has many valleys, so descend from the audited network as well."""
        starts = [None] if self.spec.penalty.linear else [audited, None]
        results = [self._fit(self.spec.data.targets, start) for start in starts]
        best = min(results, key=lambda result: result.objective)
        bound = max(result.lower_bound for result in results)
        return Reference(best.network, best.objective, bound, best, best.status)

    def solve_with_decayed_constant(self) -> Reference:
        """Minimise J + alpha |b|^2 / 2 over an output bias b too.

        For a fixed b that is a fit of y - b, and at the optimum alpha b = sum q. Since |sum q| <= alpha,
        b lies in the unit ball. Every fit on the way gives a network, and a q that bounds the whole problem.
        """
        from scipy.optimize import brentq, root

        alpha, shape, tol = self.spec.alpha, self.spec.data.targets.shape[1:], self.options["tol"]
        best: list[Reference] = []
        unproved: list[Result] = []

        def imbalance(b: Floats) -> Floats:
            shift = np.reshape(b, shape)
            result = self._fit(self.spec.data.targets - shift, None)
            objective = result.objective + alpha * float(np.sum(shift**2)) / 2
            certificate = result.certificate
            dual, net = certificate.dual[self.spec.sample.rows], result.network
            bound = squares.certify(self.spec, dual, certificate.peak, objective, decayed=True).lower_bound
            network = Network(net.inner, net.bias, net.outer, intercept=shift)
            found = [*best, Reference(network, objective, bound, result, result.status)]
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

    def _fit(self, targets: Floats, start: Network | None) -> Result:
        remaining = self.clock.remaining
        limit = None if remaining == np.inf else max(remaining, 1e-3)
        with quietly():
            return fit(
                self.spec.data.inputs,
                targets,
                sample_weight=self.spec.data.weights,
                start=start,
                time_limit=limit,
                **self.options,
            )
