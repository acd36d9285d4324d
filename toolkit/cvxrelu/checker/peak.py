"""Compute the exact maximum of p(v)^2 / |v|^2 over all nodes v.

Here p(v) is the sum over k of q_k max(t, leak t) at t = v . z_k. The points z_k are distinct integer vectors
that all have the same last entry. If biases are not penalised, |v| leaves out the last entry of v, and the
q_k must sum to 0.
"""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction

Vector = tuple[int, ...]
Ratio = tuple[int, int]


def squared_peak(
    points: Sequence[Vector], dual: Sequence[int], penalize_bias: bool, leak: Fraction = Fraction(0)
) -> Ratio:
    """Return the maximum of p(v)^2 / |v|^2 as a numerator and a denominator, for one input or two."""
    # The gradient of p is `base` plus the `terms` of the active points. The base is the part that the leak
    # lets through from all points, active or not.
    leak_numerator, leak_denominator = leak.as_integer_ratio()
    products = [(*(q * x for x in z[:-1]), q) for q, z in zip(dual, points, strict=True)]
    base = tuple(leak_numerator * sum(column) for column in zip(*products, strict=True))
    terms = [tuple((leak_denominator - leak_numerator) * entry for entry in row) for row in products]
    best_numerator, best_denominator = 0, 1
    candidates = _candidates_on_circle if len(points[0]) == 2 else _candidates_on_sphere
    for numerator, denominator in candidates(points, terms, base, penalize_bias):
        if numerator * best_denominator > best_numerator * denominator:
            best_numerator, best_denominator = numerator, denominator
    return best_numerator, best_denominator * leak_denominator**2


def _candidates_on_circle(
    points: Sequence[Vector], terms: Sequence[Vector], base: Vector, penalize_bias: bool
) -> Iterator[Ratio]:
    """Yield the values of p^2 / |v|^2 among which the maximum lies, for one input."""
    for start, end, (moment, total) in arcs(points, terms, base):
        yield from _candidates_on_arc(start, end, (moment, total * points[0][1]), (1, 0, int(penalize_bias)))


def _candidates_on_sphere(
    points: Sequence[Vector], terms: Sequence[Vector], base: Vector, penalize_bias: bool
) -> Iterator[Ratio]:
    """Yield the values of p^2 / |v|^2 among which the maximum lies, for two inputs.

    The great circles v . z_k = 0 cut the sphere into cells, and p is linear on each cell. So |p| is greatest
    either on a circle, or inside a cell in the direction of that cell's gradient. The nodes on the circle of
    a point x are (a, -a . x). On that circle, p is as in a problem with one input, whose node is a and whose
    points are the differences from x.
    """
    constant = points[0][2]
    # The test of whether a gradient lies in its cell stops at the first point on the wrong side. In a random
    # order, such a point tends to come early.
    shuffled = random.Random(0).sample(points, len(points))
    for (x, y, _), own in zip(points, terms, strict=True):
        form = (
            (constant**2 + x * x, x * y, constant**2 + y * y)
            if penalize_bias
            else (constant**2, 0, constant**2)
        )
        for start, end, sums in arcs([(u - x, v - y) for u, v, _ in points], terms, base):
            for numerator, denominator in _candidates_on_arc(
                start, end, (sums[0] - sums[2] * x, sums[1] - sums[2] * y), form
            ):
                yield numerator * constant**2, denominator
            # Without a penalty on the bias, p / |v| is linear in it, and so is no higher inside a cell.
            if not penalize_bias:
                continue
            # The sum of the arc's two ends is a node inside the arc.
            a, b = start[0] + end[0], start[1] + end[1]
            # The arc borders two cells. The point (x, y) is inactive in one and active in the other.
            for active in (0, 1):
                g, h, total = (s + active * t for s, t in zip(sums, own, strict=True))
                offset = total * constant * constant
                sign = 1 if (g * x + h * y + offset > 0) == active else -1
                if (g or h or total) and all(
                    sign * (g * u + h * v + offset) * (a * (u - x) + b * (v - y)) >= 0 for u, v, _ in shuffled
                ):
                    yield g * g + h * h + total * offset, 1


def arcs(
    vectors: Sequence[Vector], terms: Sequence[Vector], base: Vector
) -> Iterator[tuple[Vector, Vector, Vector]]:
    """Go clockwise round the circle of directions a, and yield the start, end and gradient of each arc.

    The gradient is `base` plus the terms of those vectors for which a . vector > 0 on the arc.
    """
    # The crossings are sorted by the slope u / v, rounded to an integer key. Two different slopes of integers
    # below 2^bits differ by more than 2^(-2 bits), so the keys keep their order.
    shift = 2 * max(abs(entry).bit_length() for vector in vectors for entry in vector) + 2
    nothing = (0,) * len(terms[0])
    sums, crossings = base, []
    # The two axes are added as vectors without a term, to keep every arc shorter than half the circle.
    for (u, v), term in (*zip(vectors, terms, strict=True), ((1, 0), nothing), ((0, 1), nothing)):
        if (v, u) > (0, 0):
            sums, change = tuple(s + t for s, t in zip(sums, term, strict=True)), tuple(-t for t in term)
        elif u or v:
            u, v, change = -u, -v, term
        else:
            continue
        crossings.append(((v == 0, v and (u << shift) // v), (v, -u), change))
    crossings.sort(key=lambda crossing: crossing[0])
    arc_ends = [(side * a, side * b) for side in (1, -1) for _, (a, b), _ in crossings]
    changes = (tuple(side * t for t in change) for side in (1, -1) for *_, change in crossings)
    for start, end, change in zip(arc_ends, arc_ends[1:] + arc_ends[:1], changes, strict=True):
        sums = tuple(s + t for s, t in zip(sums, change, strict=True))
        if start[0] * end[1] != start[1] * end[0]:
            yield start, end, sums


def _candidates_on_arc(start: Vector, end: Vector, gradient: Vector, form: Vector) -> Iterator[Ratio]:
    """Yield (gradient . a)^2 / a'Ma at an arc's start, and at its stationary point if the arc holds one.

    `form` holds the entries (M11, M12, M22) of M. The arc's end is left out because it starts the next arc.
    """
    (a, b), (g, h), (m11, m12, m22) = start, gradient, form
    if norm := m11 * a * a + 2 * m12 * a * b + m22 * b * b:
        yield (g * a + h * b) ** 2, norm
    if determinant := m11 * m22 - m12 * m12:
        # The stationary point lies in the direction of inverse(M) times the gradient.
        u, v = m22 * g - m12 * h, m11 * h - m12 * g
        if (a * v - b * u) * (u * end[1] - v * end[0]) > 0:
            yield g * u + h * v, determinant
