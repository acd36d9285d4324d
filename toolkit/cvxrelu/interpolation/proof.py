"""From an interpolator and a dual function to a proven result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cvxrelu.bounds.interpolation import certify, largest_miss, norm_ceiling, reconciled_bound
from cvxrelu.core import Certificate, Data, Result, Round, Scaling, Status, relative_gap
from cvxrelu.interpolation.chords import Chords
from cvxrelu.numerics import UNIT, Floats, Ints, frozen
from cvxrelu.penalties import L1
from cvxrelu.problem import Measure, NetworkClass
from cvxrelu.solvers.solution import Solution, build_result


class Candidate(NamedTuple):
    """A network, and a certificate whose arrays have one entry for each of `rows`."""

    measure: Measure
    certificate: Certificate
    rows: Ints

    @property
    def cost(self) -> float:
        return norm_ceiling(self.measure)

    @property
    def gap(self) -> float:
        return relative_gap(self.cost, self.certificate.lower_bound, 0.0)

    def joined(self, other: "Candidate") -> "Candidate":
        """Keep the better bound, and this network unless the other is cheaper by more than rounding."""
        measure = other.measure if other.cost < self.cost * (1 - 1e-11) else self.measure
        return max(self, other, key=lambda each: each.certificate.lower_bound)._replace(measure=measure)


def candidate(chords: Chords, shares: Floats) -> Candidate:
    """Return the interpolator with these shares, and the bound that its own dual function proves."""
    certificate = certify(chords.x, chords.y, chords.eta(shares), chords.penalize_bias)
    return Candidate(chords.measure(shares), certificate, chords.rows)


def conclude(
    rounds: Sequence[tuple[Candidate, float]],
    data: Data,
    scaling: Scaling,
    networks: NetworkClass,
    limit: Status,
    **record: Any,
) -> Result:
    """Return the result of the last of the `rounds`, each with its time. `record` is as in `build_result`."""
    scaled, margins, tol, history = scaling.apply(data), record["task"] == "classify", record["tol"], []
    for best, seconds in rounds:
        bound = reconciled_bound(best.measure, best.certificate, scaled, margins)
        history.append(Round(record["method"], best.cost, bound, best.gap, best.measure.width, seconds))
    network, x, eta = best.measure.network(), scaled.inputs[:, 0], best.certificate.eta
    epsilon = largest_miss(scaling.to_caller(network), data, margins)
    if record[
        "standardize"
    ]:  # the claim covers the network in the problem's units too, which is the one saved
        epsilon = max(
            epsilon, largest_miss(network, scaled, margins) * float(scaling.target_scale) * (1 + 2 * UNIT)
        )
    eta = None if eta is None else frozen(np.interp(x, x[best.rows], eta))
    certificate = replace(best.certificate, lower_bound=bound, eta=eta, epsilon=epsilon)
    close = epsilon <= max(tol, 1e-12) * np.ptp(data.targets) + 64 * UNIT * np.abs(data.targets).max()
    status = Status.STALLED if not close else Status.OPTIMAL if best.gap <= tol else limit
    solution = Solution(network, best.cost, certificate, status, tuple(history))
    return build_result(solution, data, scaling, best.rows, networks, L1(), **record)
