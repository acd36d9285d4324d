"""Lower bounds that hold for every network, rounding included."""

import numpy as np

from cvxrelu.arrays import Floats, by_row
from cvxrelu.certificate import Certificate
from cvxrelu.penalties import chord_slope
from cvxrelu.rounding import TINY, UNIT, enclose_sum
from cvxrelu.solvers.problem import Problem
from cvxrelu.solvers.sample import Sample


def dual_of(sample: Sample, residual: Floats) -> Floats:
    """Return q = w * residual, made orthogonal to the free terms as far as floats allow."""
    if len(sample.free):
        residual = residual - sample.points @ sample.best_free_term(residual)
    return by_row(sample.weights, residual)


def certify(
    problem: Problem, dual: Floats, peak: float, objective: float, decayed: bool = False
) -> Certificate:
    """Turn any q, and a proven S >= max |p|, into a lower bound on J.

    For the l1 problem with weight a on the norm, weak duality gives J >= t q.y - t^2 |q|^2 / 2 for
    0 <= t <= a / S, where |q|^2 = sum q_k^2 / w_k. That needs q exactly orthogonal to the free
    terms, so the bound is stated for q's exact projection. That is no longer than q.

    `objective` may be any number; the result is tightest for the least J known. If `decayed`, the
    network also has a constant b at the cost alpha |b|^2 / 2, which adds |sum q|^2 / alpha to |q|^2.
    """
    sample, threshold = problem.sample, l1_minorant(problem, objective)
    value, peak = projected(sample, dual, peak)
    bound = 0.0
    if value > 0:
        square = sum(enclose_sum(by_row(1 / sample.weights, dual) * dual))
        if decayed:
            totals = [enclose_sum(column) for column in dual.reshape(len(dual), -1).T]
            square += sum((abs(total) + error) ** 2 for total, error in totals) / problem.alpha * (1 + 1e-13)
        t = max(min(threshold / peak, value / square), 0.0)
        bound = max(t * (value - t * square / 2) * (1 - 32 * UNIT) - TINY, 0.0)
    return Certificate(
        min(bound, objective) if np.isfinite(bound) else 0.0, dual, peak, threshold, problem.gap_floor
    )


def projected(sample: Sample, dual: Floats, peak: float) -> tuple[float, float]:
    """Return a lower bound on q.y and an upper bound on |p|, for the exact projection of q.

    By Cauchy-Schwarz, the projection's distance from q bounds the change in both.
    """
    distance = distance_to_orthogonal(sample.points, sample.weights, sample.free, dual)
    if distance == np.inf:
        return 0.0, peak
    value, error = enclose_sum(dual * sample.targets)
    # The factors 2 and 1 + 16 u cover the rounding of these lines themselves.
    return value - 2 * (error + distance * sample.target_size), (peak + 2 * distance * sample.reach) * (
        1 + 16 * UNIT
    )


def l1_minorant(problem: Problem, objective: float) -> float:
    """Return a with alpha phi(t) >= a t for every weight of every network with J <= objective."""
    return problem.alpha * (
        1.0 if problem.convex else chord_slope(problem.penalty, objective / problem.alpha)
    )


def distance_to_orthogonal(points: Floats, weights: Floats, free: Floats, dual: Floats) -> float:
    """Bound the distance, in the norm |q|, from q to the vectors orthogonal to the free terms.

    With B the exact values of the free basis, the distance is |B'q| in the norm of inverse(B'WB).
    If B'WB is within 1/2 of the identity, as is checked here, that is below the 1.5 |B'q| returned.
    """
    if not len(free):
        return 0.0
    if dual.ndim > 1:
        return sum(distance_to_orthogonal(points, weights, free, column) for column in dual.T)
    roundoff = 2 * points.shape[1] * UNIT
    root = np.sqrt(weights)[:, None]
    basis = root * (points @ free.T)
    blur = roundoff * np.linalg.norm(root * (np.abs(points) @ np.abs(free.T)))
    # The singular values lie within `blur` of the computed ones, and those within 6% of 1.
    if not (blur < 0.1 and np.linalg.norm(basis.T @ basis - np.eye(len(free))) < 0.1):
        return np.inf
    moments, errors = np.array([enclose_sum(dual * column) for column in points.T]).T
    sizes = np.abs(free @ moments) + np.abs(free) @ (errors + roundoff * np.abs(moments))
    return float(1.5 * sizes.sum())
