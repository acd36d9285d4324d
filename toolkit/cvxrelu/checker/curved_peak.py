"""Bound the maximum of |p(v)|^2 / |v|^(2 degree) for several outputs, or for the squared ReLU.

The points are as in `peak`. On an arc of nodes v = s start + t end, with s, t >= 0, the numerator and the
denominator are homogeneous polynomials in s and t. If each coefficient of the numerator is at most B times
that of the denominator, the ratio is at most B on the whole arc. An arc that fails this test is halved.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from .exact import need
from .peak import Vector, arcs

# The bound exceeds the greatest value that was met by one part in 2^_ACCURACY.
_ACCURACY = 64
_MAX_HALVINGS = 400

# An arc has a start, an end, and for each output the sums from which p follows on it.
Arc = tuple[Vector, Vector, list[Vector]]


def squared_curved_peak(
    points: Sequence[Vector], dual: Sequence[Sequence[int]], penalize_bias: bool, leak: Fraction, degree: int
) -> Fraction:
    """Return an upper bound on the maximum. `dual` has a list of the points' q for each output.

    Points of two inputs need degree 1 and no penalty on the bias. With degree 2 and no penalty on the bias, q
    must be orthogonal to every affine function.
    """
    second_weight = int(penalize_bias or len(points[0]) == 3)
    # The first pass finds the greatest value at the ends of the arcs, so that the second halves only a few.
    top, bottom = 0, 1
    for is_proving in (False, True):
        for first, last, sums in _all_arcs(points, dual, leak, degree):
            pending = [(*_of_equal_size(first, last), 0)]
            while pending:
                start, end, depth = pending.pop()
                pairs = _coefficients(start, end, sums, second_weight)
                for above, below in (pairs[0], pairs[-1]):
                    if below and above * bottom > top * below:
                        top, bottom = above, below
                allowed, scale = (top << _ACCURACY) + top, bottom << _ACCURACY
                if is_proving and any(above * scale > allowed * below for above, below in pairs):
                    need(depth < _MAX_HALVINGS, "the search for the dual variable's maximum did not end")
                    middle = (start[0] + end[0], start[1] + end[1])
                    pending += [((2 * a, 2 * b), middle, depth + 1) for a, b in (start, end)]
    return Fraction((top << _ACCURACY) + top, bottom * leak.denominator**2 << _ACCURACY)


def _all_arcs(
    points: Sequence[Vector], dual: Sequence[Sequence[int]], leak: Fraction, degree: int
) -> Iterator[Arc]:
    """Yield arcs that hold the maximum. On each, an output's p is a form of the given degree in the node.

    For two inputs, these are the arcs of each point's great circle, as in `peak`. Off those circles |p| is
    convex in the bias, and so is no higher.
    """
    if degree == 2:
        monomials: list[Vector] = [(x * x, x * one, one * one) for x, one in points]
    else:
        monomials = [z if len(z) == 2 else (z[0], z[1], 1) for z in points]
    size = len(monomials[0])
    products = [[column[k] * each for column in dual for each in own] for k, own in enumerate(monomials)]
    base = tuple(leak.numerator * sum(column) for column in zip(*products, strict=True))
    terms = [tuple((leak.denominator - leak.numerator) * entry for entry in row) for row in products]
    if len(points[0]) == 2:
        for start, end, sums in arcs(points, terms, base):
            yield start, end, [sums[j : j + size] for j in range(0, len(sums), size)]
        return
    for x, y, _ in points:
        for start, end, sums in arcs([(u - x, v - y) for u, v, _ in points], terms, base):
            triples = (sums[j : j + 3] for j in range(0, len(sums), 3))
            yield start, end, [(g - total * x, h - total * y) for g, h, total in triples]


def _coefficients(
    start: Vector, end: Vector, sums: list[Vector], second_weight: int
) -> list[tuple[int, int]]:
    """Return the coefficients of |p|^2 and of |v|^(2 degree) on an arc, in pairs.

    The norm is |v|^2 = v_1^2 + `second_weight` v_2^2.
    """
    norm = _on_arc((1, 0, second_weight), start, end)
    squares = [_squared(_on_arc(form, start, end)) for form in sums]
    return list(
        zip(map(sum, zip(*squares, strict=True)), norm if len(sums[0]) == 2 else _squared(norm), strict=True)
    )


def _on_arc(form: Vector, start: Vector, end: Vector) -> Vector:
    """Return the coefficients in s and t of a linear form (g, h), or of a quadratic form (M11, M12, M22)."""
    (a, b), (c, d) = start, end
    if len(form) == 2:
        return form[0] * a + form[1] * b, form[0] * c + form[1] * d
    m11, m12, m22 = form
    g, h = m11 * a + m12 * b, m12 * a + m22 * b
    return g * a + h * b, 2 * (g * c + h * d), m11 * c * c + 2 * m12 * c * d + m22 * d * d


def _squared(polynomial: Vector) -> list[int]:
    square = [0] * (2 * len(polynomial) - 1)
    for i, first in enumerate(polynomial):
        for j, second in enumerate(polynomial):
            square[i + j] += first * second
    return square


def _of_equal_size(start: Vector, end: Vector) -> tuple[Vector, Vector]:
    """Lengthen the shorter of two vectors by a power of 2, so that their sum roughly halves their angle."""
    excess = max(map(int.bit_length, start)) - max(map(int.bit_length, end))
    return tuple(each << max(-excess, 0) for each in start), tuple(each << max(excess, 0) for each in end)
