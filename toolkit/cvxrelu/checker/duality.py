"""Compute the lower bound that a certificate proves.

Let q be orthogonal to the free terms, and let S be at least |p| at every node. Then every network f has
q . f <= S |f|, where |f| is its norm. So an interpolant has |f| >= q . y / S.

A fit has J >= t q . y - t^2 sum (q^2 / w) / 2, where the last term is present only if the loss
`is_quadratic`. This holds for every t from 0 to alpha / S that keeps each t q / w within the limits on the
slope of its row's loss.
"""

import math
from fractions import Fraction

from .exact import BITS, dot, require, sqrt_rounded_up
from .peak import squared_peak
from .problem import ExactProblem


def lower_bound(problem: ExactProblem, alpha: Fraction | None) -> Fraction:
    """Return a lower bound on the objective of a fit or, if alpha is None, on the norm of an interpolant."""
    dual = _orthogonal(problem, _dual_from_eta(problem) if problem.has_eta else problem.dual)
    if (value := Fraction(dot(dual, problem.targets), problem.y_denominator)) <= 0:
        return Fraction(0)
    peak = max(_peak(problem, group, dual) for group in problem.groups)
    if alpha is None:
        require(peak > 0, "one x has two y, so there is no interpolant")
        return value / peak
    limits_on_t, square = [alpha / peak] if peak else [], Fraction(0)
    if problem.is_quadratic:
        terms = (
            (q * q * problem.w_denominator << BITS) // w + 1
            for q, w in zip(dual, problem.weights, strict=True)
        )
        square = Fraction(sum(terms), 1 << BITS)
        limits_on_t.append(value / square)
    if problem.slope_limits:
        ratio = min(
            Fraction(w * (high if q > 0 else -low), abs(q))
            for q, w, (low, high) in zip(dual, problem.weights, problem.slope_limits, strict=True)
            if q
        )
        limits_on_t.append(ratio / (problem.w_denominator * problem.s_denominator))
    t = min(limits_on_t)
    return t * value - t * t * square / 2


def _peak(problem: ExactProblem, group: list[int], dual: list[int]) -> Fraction:
    """Return the greatest |p| over the nodes of one group, rounded up."""
    points = problem.seen_by(group)
    merged = dict.fromkeys(points, 0)
    for z, q in zip(points, dual, strict=True):
        merged[z] += q
    merged = {z: q for z, q in merged.items() if q} or {points[0]: 0}
    numerator, denominator = squared_peak(
        list(merged), list(merged.values()), problem.penalize_bias, problem.leak
    )
    return Fraction(sqrt_rounded_up(numerator * denominator), denominator * problem.x_denominator << BITS)


def _dual_from_eta(problem: ExactProblem) -> list[int]:
    """Return a dual vector q, as the changes of slope of the dual function eta to at least 100 bits.

    Every q gives a valid bound, so the rounding in this step cannot make the proof wrong.
    """
    x, eta, dual = [z[0] for z in problem.points], problem.dual, [0] * len(problem.points)
    shift = (x[-1] - x[0]).bit_length() + BITS
    for k in range(len(x) - 1):
        slope = (eta[k + 1] - eta[k] << shift) // (x[k + 1] - x[k]) if x[k] < x[k + 1] else 0
        dual[k], dual[k + 1] = dual[k] + slope, dual[k + 1] - slope
    return dual


def _orthogonal(problem: ExactProblem, dual: list[int]) -> list[int]:
    """Make q orthogonal to the free terms by Gram-Schmidt, and return a positive multiple of the result.

    Each entry moves in proportion to its row's weight. If the loss limits the slopes, it moves in proportion
    to its own size instead, so that a small correction keeps its sign.
    """
    weights = list(map(abs, dual)) if problem.slope_limits else problem.weights
    columns = [
        list(each) for each, free in zip(zip(*problem.points, strict=True), problem.free, strict=True) if free
    ]
    while columns:
        column = columns.pop()
        weighted = [w * value for w, value in zip(weights, column, strict=True)]
        if length := dot(weighted, column):
            dual = _subtract_multiple(dual, weighted, Fraction(dot(dual, column), length))
            columns = [
                _subtract_multiple(other, column, Fraction(dot(other, weighted), length)) for other in columns
            ]
    return dual


def _subtract_multiple(vector: list[int], other: list[int], times: Fraction) -> list[int]:
    """Return a positive multiple of vector - times * other, as integers without a common factor."""
    result = [a * times.denominator - times.numerator * b for a, b in zip(vector, other, strict=True)]
    divisor = math.gcd(*result) or 1
    return [entry // divisor for entry in result]
