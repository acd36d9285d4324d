"""From an interpolator and a dual function to a proven result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxrelu.arrays import Floats, Ints, frozen
from cvxrelu.certificate import Certificate, relative_gap
from cvxrelu.data import Data, Scaling
from cvxrelu.interpolation.chords import Chords
from cvxrelu.network import Network, active_sums
from cvxrelu.oracles.circle import peak_of_eta
from cvxrelu.result import Result, Round, Settings, Status
from cvxrelu.rounding import EXTENDED_UNIT, UNIT, enclose_sum, extended
from cvxrelu.solvers.clock import Clock
from cvxrelu.solvers.measure import Measure


class Candidate(NamedTuple):
    """A network, and a certificate whose arrays have one entry for each of `rows`."""

    measure: Measure
    certificate: Certificate
    rows: Ints

    @property
    def cost(self) -> float:
        """The network's norm, rounded up. Its nodes have norm 1 to within four roundings."""
        return enclose_sum(np.abs(self.measure.weights))[0] * (1 + 12 * UNIT)

    @property
    def gap(self) -> float:
        return relative_gap(self.cost, self.certificate.lower_bound, 0.0)

    def joined(self, other: "Candidate") -> "Candidate":
        """Keep the better bound, and this network unless the other is cheaper by more than rounding."""
        measure = other.measure if other.cost < self.cost * (1 - 1e-11) else self.measure
        return max(self, other, key=lambda each: each.certificate.lower_bound)._replace(measure=measure)

    def as_round(self, stage: str, clock: Clock) -> Round:
        """Return a line of history."""
        bound = min(self.certificate.lower_bound, self.cost)
        return Round(stage, self.cost, bound, self.gap, self.measure.width, clock.elapsed)


def candidate(chords: Chords, shares: Floats) -> Candidate:
    """Return the interpolator with these shares, and the bound that its own dual function proves."""
    return Candidate(chords.measure(shares), certify(chords, chords.eta(shares)), chords.rows)


def certify(chords: Chords, eta: Floats) -> Certificate:
    """Bound the cost of every exact interpolant, from any eta that is 0 at both ends.

    Let eta be linear between the points. Integrating eta f'' by parts gives the sum over intervals
    of (eta_i - eta_{i+1}) times the chord's slope, whatever f does in between. And that integral is
    at most the cost of f times the peak of |eta(x)| / sqrt(1 + x^2). Unlike a vector q on the data,
    eta is orthogonal to affine terms by its form, and needs no division by the spacing.
    """
    steps = np.diff(eta) / np.diff(chords.x)
    value, error = enclose_sum(-np.diff(chords.y) * steps)
    peak = peak_of_eta(chords.x, eta, chords.penalize_bias)
    bound = max((value - error) / peak * (1 - 8 * UNIT), 0.0) if eta[0] == eta[-1] == 0 else 0.0
    dual = np.diff(steps, prepend=0, append=0)
    return Certificate(bound, dual, peak, threshold=1.0, gap_floor=0.0, eta=eta)


def conclude(
    best: Candidate, settings: Settings, data: Data, scaling: Scaling, history: list[Round], limit: Status
) -> Result:
    """Measure how well the network meets its constraints, and give the status that was earned."""
    scaled, network, margins = scaling.apply(data), best.measure.network(), settings.task == "classify"
    x, epsilon = scaled.inputs[:, 0], _largest_miss(scaling.to_caller(network), data, margins)
    # The claim covers the network in the problem's units too, which is the one saved.
    if settings.standardize:
        epsilon = max(
            epsilon, _largest_miss(network, scaled, margins) * float(scaling.target_scale) * (1 + 2 * UNIT)
        )
    dual = np.zeros(len(x))
    dual[best.rows] = best.certificate.dual
    eta = best.certificate.eta
    certificate = replace(
        best.certificate,
        lower_bound=min(best.certificate.lower_bound, best.cost),
        dual=frozen(dual),
        eta=None if eta is None else frozen(np.interp(x, x[best.rows], eta)),
        epsilon=epsilon,
    )
    status = Status.OPTIMAL if best.gap <= settings.tol else limit
    if (
        not epsilon
        <= max(settings.tol, 1e-12) * np.ptp(data.targets) + 64 * UNIT * np.abs(data.targets).max()
    ):
        status = Status.STALLED
    return Result(status, best.cost, settings, scaling, network, certificate, tuple(history), data)


def _largest_miss(network: Network, data: Data, margins: bool) -> float:
    """Bound how far the network is from the data, or its margins below 1, using extended precision."""
    x, nodes = extended(data.inputs[:, 0]), extended(network.nodes)
    pieces = nodes * network.outer[:, None]
    slopes, offsets = (active_sums(nodes, x, pieces) + network.affine).T
    values = slopes * x + offsets
    misses = 1 - data.targets * values if margins else np.abs(values - data.targets)
    terms = (np.abs(pieces).sum(axis=0) + np.abs(network.affine)) @ np.array([np.abs(x).max(), 1])
    return float(
        (max(misses.max(), 0) + 16 * EXTENDED_UNIT * (terms + np.abs(data.targets).max())) * (1 + 4 * UNIT)
    )
