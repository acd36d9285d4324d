"""The lower bound that a certificate proves.

For q orthogonal to the free terms, and S >= |p|, every network has q . f <= S |f|. So an interpolant has
|f| >= q . y / S. And a fit has J >= t q . y - curved t^2 sum (q^2 / w) / 2, for any t from 0 to alpha / S that keeps
each t q / w within its limits.
"""

import math
from fractions import Fraction

from .exact import BITS, dot, require, root_above
from .peak import squared_peak
from .problem import ExactProblem


def lower_bound(problem: ExactProblem, alpha: Fraction | None) -> Fraction:
    """Return that of a fit, or without alpha that of an interpolation."""
    dual = _orthogonal(problem, _from_eta(problem) if problem.has_eta else problem.dual)
    if (value := Fraction(dot(dual, problem.targets), problem.y_one)) <= 0:
        return Fraction(0)
    peak = max(_peak(problem, group, dual) for group in problem.groups)
    if alpha is None:
        require(peak > 0, "one x has two y, so there is no interpolant")
        return value / peak
    ceilings, square = [alpha / peak] if peak else [], Fraction(0)
    if problem.curved:
        terms = ((q * q * problem.w_one << BITS) // w + 1 for q, w in zip(dual, problem.weights, strict=True))
        square = Fraction(sum(terms), 1 << BITS)
        ceilings.append(value / square)
    if problem.limits:
        room, size = 1, 0  # the least ratio so far
        for q, w, (low, high) in zip(dual, problem.weights, problem.limits, strict=True):
            if (own := w * (high if q > 0 else -low)) * size < room * abs(q):
                room, size = own, abs(q)
        ceilings.append(Fraction(room, size * problem.w_one * problem.s_one))
    t = min(ceilings)
    return t * value - t * t * square / 2


def _peak(problem: ExactProblem, group: list[int], dual: list[int]) -> Fraction:
    """Return the greatest |p| over the nodes of one group, rounded up."""
    points = problem.seen_by(group)
    merged = dict.fromkeys(points, 0)
    for z, q in zip(points, dual, strict=True):
        merged[z] += q
    merged = {z: q for z, q in merged.items() if q} or {points[0]: 0}
    top, bottom = squared_peak(list(merged), list(merged.values()), problem.penalize_bias, problem.leak)
    return Fraction(root_above(top * bottom), bottom * problem.one << BITS)


def _from_eta(problem: ExactProblem) -> list[int]:
    """Return the changes of slope of eta, to 100 bits and more. Any q is valid, so this step needs no trust."""
    x, eta, dual = [z[0] for z in problem.points], problem.dual, [0] * len(problem.points)
    shift = (x[-1] - x[0]).bit_length() + BITS
    for k in range(len(x) - 1):
        slope = (eta[k + 1] - eta[k] << shift) // (x[k + 1] - x[k]) if x[k] < x[k + 1] else 0
        dual[k], dual[k + 1] = dual[k] + slope, dual[k + 1] - slope
    return dual


def _orthogonal(problem: ExactProblem, dual: list[int]) -> list[int]:
    """Return a positive multiple of q's projection, by Gram-Schmidt.

    Each entry moves in proportion to its weight, or where it has limits to its own size, which keeps its sign.
    """
    weights = list(map(abs, dual)) if problem.limits else problem.weights
    columns = [
        list(each) for each, free in zip(zip(*problem.points, strict=True), problem.free, strict=True) if free
    ]
    while columns:
        column = columns.pop()
        weighted = [w * value for w, value in zip(weights, column, strict=True)]
        if length := dot(weighted, column):
            dual = _less(dual, weighted, Fraction(dot(dual, column), length))
            columns = [_less(other, column, Fraction(dot(other, weighted), length)) for other in columns]
    return dual


def _less(vector: list[int], other: list[int], times: Fraction) -> list[int]:
    """Return a positive multiple of vector - times * other, in small integers."""
    result = [a * times.denominator - times.numerator * b for a, b in zip(vector, other, strict=True)]
    divisor = math.gcd(*result) or 1
    return [entry // divisor for entry in result]
