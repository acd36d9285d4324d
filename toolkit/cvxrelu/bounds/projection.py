"""Allow for a dual vector of floats that is not exactly orthogonal to the free terms, as a bound needs.

Each bound is stated for the vector's exact projection, and is weakened by what the distance to that
projection can be worth.
"""

import numpy as np

from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, sum_with_error_bound
from cvxrelu.problem import LossSpec


def projected(spec: LossSpec, dual: Floats, peak: float) -> tuple[float, float]:
    """Return a lower bound on q.y and an upper bound on |p|, for the exact projection of q.

    By Cauchy-Schwarz, the projection's distance from q bounds the change in both.
    """
    sample = spec.sample
    distance = distance_to_orthogonal(sample.points, sample.weights, spec.free.basis, dual)
    if distance == np.inf:
        return 0.0, peak
    value, error = sum_with_error_bound(dual * sample.targets)
    # The factors 2 and 1 + 16 u cover the rounding of these lines themselves.
    peak = (peak + 2 * distance * spec.atoms.reach) * (1 + 16 * UNIT_ROUNDOFF)
    return value - 2 * (error + distance * sample.target_size), peak


def distance_to_orthogonal(points: Floats, weights: Floats, free: Floats, dual: Floats) -> float:
    """Bound the distance from q to the vectors orthogonal to the free terms.

    The norm is given by |q|^2 = sum q_k^2 / w_k.

    Let B hold the exact values of the free basis. The distance is the length of B'q in the norm of
    inverse(B'WB). If B'WB is within 1/2 of the identity, that is below 1.5 |B'q|, which is what is returned.
    If that condition cannot be confirmed, the result is infinite.
    """
    if not len(free):
        return 0.0
    if dual.ndim > 1:
        return sum(distance_to_orthogonal(points, weights, free, column) for column in dual.T)
    roundoff = 2 * points.shape[1] * UNIT_ROUNDOFF
    root = np.sqrt(weights)
    basis = root * (free @ points.T)
    rounding = roundoff * np.linalg.norm(root * (np.abs(free) @ np.abs(points.T)))
    # If this test passes, the computed singular values are within 6% of 1. The exact ones are within
    # `rounding` of the computed ones.
    if not (rounding < 0.1 and np.linalg.norm(basis @ basis.T - np.eye(len(free))) < 0.1):
        return np.inf
    moments, errors = np.array([sum_with_error_bound(dual * column) for column in points.T]).T
    sizes = np.abs(free @ moments) + np.abs(free) @ (errors + roundoff * np.abs(moments))
    return float(1.5 * sizes.sum())
