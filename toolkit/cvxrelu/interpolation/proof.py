"""Turn an interpolator and a dual function into a result with a proven bound and a status.

The claims of a result rest on this module, so it must not import a solver or CVXPY.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from cvxrelu.core import Certificate, Data, NetworkSettings, Round, Scaling, Status, relative_gap
from cvxrelu.interpolation.bounds import certify, largest_violation, norm_upper_bound, reconciled_bound
from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.result import LeastNormResult
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, Ints, frozen
from cvxrelu.problem import Measure
from cvxrelu.refinement.solution import Solution

R = TypeVar("R", bound=LeastNormResult)


class Candidate(NamedTuple):
    """A network with a certificate, whose arrays have one entry for each of these `rows` of the data."""

    measure: Measure
    certificate: Certificate
    rows: Ints

    @property
    def cost(self) -> float:
        """The network's norm, rounded up."""
        return norm_upper_bound(self.measure)

    @property
    def gap(self) -> float:
        return relative_gap(self.cost, self.certificate.lower_bound, 0.0)

    def joined(self, other: "Candidate") -> "Candidate":
        """Return the better bound of the two candidates, together with the cheaper network.

        This candidate's network is kept unless the other is cheaper by more than a rounding error.
        """
        measure = other.measure if other.cost < self.cost * (1 - 1e-11) else self.measure
        return max(self, other, key=lambda each: each.certificate.lower_bound)._replace(measure=measure)


def candidate(chords: Chords, shares: Floats) -> Candidate:
    """Return the interpolator with these shares, and the bound that its own dual function proves."""
    certificate = certify(chords.x, chords.y, chords.eta(shares), chords.penalize_bias)
    return Candidate(chords.measure(shares), certificate, chords.rows)


def conclude(
    kind: type[R],
    settings: NetworkSettings,
    route: str,
    rounds: Sequence[tuple[Candidate, float]],
    data: Data,
    scaling: Scaling,
    limit: Status,
) -> R:
    """Build a result of type `kind` from the last of the `rounds`, and decide its status.

    Each round is a candidate and the time at which it was found. The status is `stalled` if the network
    violates its constraints. Otherwise it is `optimal` if the gap meets the tolerance, and `limit` if it does
    not.
    """
    scaled, margins, tol, history = scaling.apply(data), settings.loss_kind.classifies, settings.tol, []
    for best, seconds in rounds:
        bound = reconciled_bound(best.measure, best.certificate, scaled, margins)
        history.append(Round(route, best.cost, bound, best.gap, best.measure.width, seconds))
    network, x, eta = best.measure.network(), scaled.inputs[:, 0], best.certificate.eta
    epsilon = largest_violation(scaling.to_caller(network), data, margins)
    # The claim must also cover the network in the problem's units, which is the one that is saved.
    if settings.standardize:
        violation = largest_violation(network, scaled, margins) * float(scaling.target_scale)
        epsilon = max(epsilon, violation * (1 + 2 * UNIT_ROUNDOFF))
    eta = None if eta is None else frozen(np.interp(x, x[best.rows], eta))
    certificate = replace(best.certificate, lower_bound=bound, eta=eta, epsilon=epsilon)
    feasible = (
        epsilon <= max(tol, 1e-12) * np.ptp(data.targets) + 64 * UNIT_ROUNDOFF * np.abs(data.targets).max()
    )
    status = Status.STALLED if not feasible else Status.OPTIMAL if best.gap <= tol else limit
    solution = Solution(network, best.cost, certificate, status, tuple(history), route=route)
    return kind(settings=settings, scaling=scaling, **solution.result_fields(data, best.rows)).checked()
