"""Lower bounds on the norm of every network that interpolates, or that classifies with margins of 1.

The claims of a result rest on this module, so it must not import a solver or CVXPY.
"""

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
    """Bound the norm of every exact interpolant of one input, from any dual function eta.

    `eta` holds that function's values at the sorted points x. It must be 0 at both ends, or else the bound is
    0. Let eta be linear between the points. Integrating eta f'' by parts gives the sum over the intervals of
    (eta_i - eta_{i+1}) times the chord's slope, whatever f does in between. The same integral is at most the
    norm of f times the peak of |eta(x)| / sqrt(1 + x^2).

    Unlike a dual vector q on the data, eta is orthogonal to affine terms by construction, and needs no
    division by the spacing of the points.
    """
    steps = np.diff(eta) / np.diff(x)
    value, error = sum_with_error_bound(-np.diff(y) * steps)
    peak = peak_of_eta(x, eta, penalize_bias)
    bound = max((value - error) / peak * (1 - 8 * UNIT_ROUNDOFF), 0.0) if eta[0] == eta[-1] == 0 else 0.0
    dual = np.diff(steps, prepend=0, append=0)
    return Certificate(bound, dual, peak, threshold=1.0, eta=eta)


def certify_dual(spec: LossSpec, dual: Floats, peak: float) -> Certificate:
    """Bound the norm of every exact interpolant, from any dual vector q and the proven peak of its |p|.

    The bound holds because q . y = q . f(X) <= peak |f|, once q is orthogonal to the free terms.
    """
    value, peak = projected(spec, dual, peak)
    return Certificate(max(value / peak * (1 - 8 * UNIT_ROUNDOFF), 0.0), dual, peak, threshold=1.0)


def certify_margins(spec: LossSpec, dual: Floats, peak: float) -> Certificate:
    """Bound the norm of every network with margins of 1, from a dual vector q with the labels' signs.

    Such a network has sum |q| <= q . f(X) <= peak |f|. Making q exactly orthogonal to the free terms changes
    each entry by at most the fraction `shares` of itself, and both sides allow for that change.
    """
    sizes, shares = dual * spec.sample.targets, Balance(spec.sample.points, spec.free.columns).shares(dual)
    value, error = sum_with_error_bound(sizes * (1 - shares))
    peak_upper_bound = (peak + 2 * float((shares * sizes) @ spec.atoms.radii())) * (1 + 16 * UNIT_ROUNDOFF)
    bound = max((value - error) / peak_upper_bound, 0.0) if sizes.min() >= 0 and shares.max() < 0.5 else 0.0
    return Certificate(bound, dual, peak, threshold=1.0)


def holds_for_margins(x: Floats, labels: Floats, eta: Floats) -> bool:
    """Whether each entry of eta's dual vector q has the sign of its label, even allowing for rounding.

    If so, q . f(X) >= q . y for every f with margins of 1, so the bound of `certify` covers those networks
    too.
    """
    slopes = np.pad(np.diff(eta) / np.diff(x), 1)
    return bool(
        (labels * np.diff(slopes) >= 8 * UNIT_ROUNDOFF * (np.abs(slopes[1:]) + np.abs(slopes[:-1]))).all()
    )


def norm_upper_bound(measure: Measure) -> float:
    """Return a measure's norm, rounded up to allow for nodes whose length is 1 only to four roundings."""
    return sum_with_error_bound(np.abs(measure.weights))[0] * (1 + 12 * UNIT_ROUNDOFF)


def reconciled_bound(measure: Measure, certificate: Certificate, data: Data, margins: bool) -> float:
    """Return the certificate's lower bound, after checking it against the norm of a network.

    A network that violates its constraints can be below the bound by that violation times sum |q| / peak. A
    bound that exceeds the norm by no more is lowered to the norm. A larger excess raises `InternalError`.
    """
    bound, cost = certificate.lower_bound, norm_upper_bound(measure)
    if bound <= cost:
        return bound
    saving = (
        largest_violation(measure.network(), data, margins)
        * np.abs(certificate.dual).sum()
        / certificate.peak
    )
    # The factor 2 covers the rounding error in q.
    return reconciled(bound, cost, 2 * saving)


def largest_violation(network: Network, data: Data, margins: bool) -> float:
    """Return an upper bound on the network's largest error on the data, computed in extended precision.

    With `margins`, the error at a row is the amount by which its margin is below 1.
    """
    points, nodes = extended(with_ones(data.inputs)), extended(network.nodes)
    pieces, roundings = nodes * network.outer[:, None], 16
    # With one input the sums are compensated, so their rounding error does not grow with the width.
    if network.n_inputs == 1:
        values = (active_sums(nodes, points[:, 0], pieces, network.affine) * points).sum(axis=1)
    else:
        values = relu(points @ nodes.T) @ network.outer + points @ network.affine
        roundings += 2 * (network.width + network.n_inputs)
    violations = 1 - data.targets * values if margins else np.abs(values - data.targets)
    terms = (np.abs(pieces).sum(axis=0) + np.abs(network.affine)) @ np.abs(points).max(axis=0)
    return float(
        (max(violations.max(), 0) + roundings * EXTENDED_ROUNDOFF * (terms + np.abs(data.targets).max()))
        * (1 + 4 * UNIT_ROUNDOFF)
    )
