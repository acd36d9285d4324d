"""The lower bound for least squares. It holds for every network, rounding included."""

import numpy as np

from cvxrelu.bounds.concave import chord_slope
from cvxrelu.bounds.objective import term_size
from cvxrelu.bounds.projection import projected
from cvxrelu.core import Certificate
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, scale_rows, sum_with_error_bound
from cvxrelu.problem import LossSpec, Spec


def certify(
    spec: Spec, dual: Floats, peak: float, objective: float, floor: float = 0.0, decayed: bool = False
) -> Certificate:
    """Turn any q, and a proven S >= max |p|, into a lower bound on J.

    For the l1 problem with weight a on the norm, weak duality gives J >= t q.y - t^2 |q|^2 / 2 for
    0 <= t <= a / S, where |q|^2 = sum q_k^2 / w_k. That needs q exactly orthogonal to the free
    terms, so the bound is stated for q's exact projection. The projection's norm is at most |q|.

    `objective` is the J of some network, which for a concave penalty sets a. If `decayed`, the network
    also has a constant b at the cost alpha |b|^2 / 2, which adds |sum q|^2 / alpha to |q|^2.
    """
    threshold = spec.alpha * (
        1.0 if spec.penalty.linear else chord_slope(spec.penalty, objective / spec.alpha)
    )
    value, peak = projected(spec, dual, peak)
    bound = 0.0
    if value > 0:
        square = sum(sum_with_error_bound(scale_rows(1 / spec.sample.weights, dual) * dual))
        if decayed:
            totals = [sum_with_error_bound(column) for column in dual.reshape(len(dual), -1).T]
            square += sum((abs(total) + error) ** 2 for total, error in totals) / spec.alpha * (1 + 1e-13)
        t = max(min(threshold / peak, value / square), 0.0)
        bound = max(t * (value - t * square / 2) * (1 - 32 * UNIT_ROUNDOFF) - UNDERFLOW_MARGIN, 0.0)
    return Certificate(bound if np.isfinite(bound) else 0.0, dual, peak, threshold, gap_floor=floor)


def gap_floor(spec: LossSpec) -> float:
    """Return the objective of a residual of about ten rounding errors of the data.

    Any smaller objective is noise.
    """
    return min(10 * UNIT_ROUNDOFF * term_size(spec, spec.baseline), 1e-12 * spec.sample.target_size) ** 2 / 2
