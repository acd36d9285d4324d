"""Bounds on the least norm of a network that interpolates, or that classifies with margins of 1."""

import numpy as np

from cvxrelu.bounds.balance import Balance
from cvxrelu.bounds.objective import reconciled
from cvxrelu.bounds.projection import projected
from cvxrelu.core import Certificate, Data, Network
from cvxrelu.core.network import active_sums
from cvxrelu.numerics import (
    EXTENDED_ROUNDOFF,
    UNIT_ROUNDOFF,
    Floats,
    extended,
    relu,
    sum_with_error_bound,
    with_ones,
)
from cvxrelu.oracles.circle import peak_of_eta
from cvxrelu.problem import LossSpec, Measure


def certify(x: Floats, y: Floats, eta: Floats, penalize_bias: bool = True) -> Certificate:
    """Bound the cost of every exact interpolant, from any eta that is 0 at both ends.

    Let eta be linear between the points. Integrating eta f'' by parts gives the sum over intervals
    of (eta_i - eta_{i+1}) times the chord's slope, whatever f does in between. And that integral is
    at most the cost of f times the peak of |eta(x)| / sqrt(1 + x^2). Unlike a vector q on the data,
    eta is orthogonal to affine terms by its form, and needs no division by the spacing.
    """
    steps = np.diff(eta) / np.diff(x)
    value, error = sum_with_error_bound(-np.diff(y) * steps)
    peak = peak_of_eta(x, eta, penalize_bias)
    bound = max((value - error) / peak * (1 - 8 * UNIT_ROUNDOFF), 0.0) if eta[0] == eta[-1] == 0 else 0.0
    dual = np.diff(steps, prepend=0, append=0)
    return Certificate(bound, dual, peak, threshold=1.0, eta=eta)


def certify_dual(spec: LossSpec, dual: Floats, peak: float) -> Certificate:
    """Do the same from any q and its proven peak, since q . y = q . f(X) <= peak |f|."""
    value, peak = projected(spec, dual, peak)
    return Certificate(max(value / peak * (1 - 8 * UNIT_ROUNDOFF), 0.0), dual, peak, threshold=1.0)


def certify_margins(spec: LossSpec, dual: Floats, peak: float) -> Certificate:
    """Bound the cost of every network with margins of 1, from a q that has the labels' signs: sum |q| <= q . f(X)."""
    sizes, shares = dual * spec.sample.targets, Balance(spec.sample.points, spec.free.columns).shares(dual)
    value, error = sum_with_error_bound(sizes * (1 - shares))
    ceiling = (peak + 2 * float((shares * sizes) @ spec.atoms.radii())) * (1 + 16 * UNIT_ROUNDOFF)
    bound = max((value - error) / ceiling, 0.0) if sizes.min() >= 0 and shares.max() < 0.5 else 0.0
    return Certificate(bound, dual, peak, threshold=1.0)


def holds_for_margins(x: Floats, labels: Floats, eta: Floats) -> bool:
    """Whether each q_i surely has the sign of its label. Then q . f(X) >= q . y for every classifier."""
    slopes = np.pad(np.diff(eta) / np.diff(x), 1)
    return bool(
        (labels * np.diff(slopes) >= 8 * UNIT_ROUNDOFF * (np.abs(slopes[1:]) + np.abs(slopes[:-1]))).all()
    )


def norm_upper_bound(measure: Measure) -> float:
    """Return the norm, rounded up. The nodes have norm 1 to within four roundings."""
    return sum_with_error_bound(np.abs(measure.weights))[0] * (1 + 12 * UNIT_ROUNDOFF)


def reconciled_bound(measure: Measure, certificate: Certificate, data: Data, margins: bool) -> float:
    """Check a bound against a network, which by missing the data can save that miss times sum |q| / peak."""
    bound, cost = certificate.lower_bound, norm_upper_bound(measure)
    if bound <= cost:
        return bound
    saving = (
        largest_violation(measure.network(), data, margins)
        * np.abs(certificate.dual).sum()
        / certificate.peak
    )
    return reconciled(bound, cost, 2 * saving)  # the 2 covers the rounding of q


def largest_violation(network: Network, data: Data, margins: bool) -> float:
    """Bound how far the network is from the data, or its margins below 1, using extended precision."""
    points, nodes = extended(with_ones(data.inputs)), extended(network.nodes)
    pieces, roundings = nodes * network.outer[:, None], 16
    if network.n_inputs == 1:  # these sums are compensated
        values = ((active_sums(nodes, points[:, 0], pieces) + network.affine) * points).sum(axis=1)
    else:
        values = relu(points @ nodes.T) @ network.outer + points @ network.affine
        roundings += 2 * (network.width + network.n_inputs)
    misses = 1 - data.targets * values if margins else np.abs(values - data.targets)
    terms = (np.abs(pieces).sum(axis=0) + np.abs(network.affine)) @ np.abs(points).max(axis=0)
    return float(
        (max(misses.max(), 0) + roundings * EXTENDED_ROUNDOFF * (terms + np.abs(data.targets).max()))
        * (1 + 4 * UNIT_ROUNDOFF)
    )
