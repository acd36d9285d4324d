"""The exact maximum, over all nodes v, of p(v)^2 / |v|^2, where p(v) = sum_k q_k max(t, leak t) at t = v . z_k.

The points z_k are distinct integer vectors with one last entry. If biases are not penalised, |v|
leaves out the last entry of v, and sum q_k must be 0.
"""

import random
from collections.abc import Iterator, Sequence
from fractions import Fraction

Vector = tuple[int, ...]
Ratio = tuple[int, int]


def squared_peak(
    points: Sequence[Vector], dual: Sequence[int], penalize_bias: bool, leak: Fraction = Fraction(0)
) -> Ratio:
    """Return the maximum as a numerator and a denominator, for one input or two."""
    # p is the sum of the `terms` of the active points, and a `base`: the leak's share of all of them.
    share, whole = leak.as_integer_ratio()
    products = [(*(q * x for x in z[:-1]), q) for q, z in zip(dual, points, strict=True)]
    base = tuple(share * sum(column) for column in zip(*products, strict=True))
    terms = [tuple((whole - share) * entry for entry in row) for row in products]
    top, bottom = 0, 1
    for above, below in (_circle if len(points[0]) == 2 else _sphere)(points, terms, base, penalize_bias):
        if above * bottom > top * below:
            top, bottom = above, below
    return top, bottom * whole**2


def _circle(
    points: Sequence[Vector], terms: Sequence[Vector], base: Vector, penalize_bias: bool
) -> Iterator[Ratio]:
    for start, end, (moment, total) in _arcs(points, terms, base):
        yield from _on_arc(start, end, (moment, total * points[0][1]), (1, 0, int(penalize_bias)))


def _sphere(
    points: Sequence[Vector], terms: Sequence[Vector], base: Vector, penalize_bias: bool
) -> Iterator[Ratio]:
    """The great circles v . z_k = 0 cut the sphere into cells, on each of which p is linear.

    So |p| peaks on a circle, or inside a cell along its gradient. The nodes on the circle of the
    point x are (a, -a . x), and there p is a one-input problem in a, on the differences from x.
    """
    one = points[0][2]
    shuffled = random.Random(0).sample(points, len(points))  # so that a point that disagrees comes early
    for (x, y, _), own in zip(points, terms, strict=True):
        form = (one**2 + x * x, x * y, one**2 + y * y) if penalize_bias else (one**2, 0, one**2)
        for start, end, sums in _arcs([(u - x, v - y) for u, v, _ in points], terms, base):
            for above, below in _on_arc(start, end, (sums[0] - sums[2] * x, sums[1] - sums[2] * y), form):
                yield above * one**2, below
            if not penalize_bias:  # then p / |v| is linear in the bias, and no higher inside a cell
                continue
            a, b = start[0] + end[0], start[1] + end[1]  # a node inside the arc
            for active in (0, 1):  # the cells on its two sides
                g, h, total = (s + active * t for s, t in zip(sums, own, strict=True))
                offset = total * one * one
                sign = 1 if (g * x + h * y + offset > 0) == active else -1
                if (g or h or total) and all(
                    sign * (g * u + h * v + offset) * (a * (u - x) + b * (v - y)) >= 0 for u, v, _ in shuffled
                ):
                    yield g * g + h * h + total * offset, 1


def _arcs(
    vectors: Sequence[Vector], terms: Sequence[Vector], base: Vector
) -> Iterator[tuple[Vector, Vector, Vector]]:
    """Go clockwise round the circle. Yield each arc's ends, and the base plus the terms with a . vector > 0 on it."""
    # Two slopes u / v with integers below 2^bits differ by more than 2^(-2 bits), so the keys keep their order.
    shift = 2 * max(abs(entry).bit_length() for vector in vectors for entry in vector) + 2
    nothing = (0,) * len(terms[0])
    sums, crossings = base, []
    # The two axes keep every arc shorter than half the circle.
    for (u, v), term in (*zip(vectors, terms, strict=True), ((1, 0), nothing), ((0, 1), nothing)):
        if (v, u) > (0, 0):
            sums, change = tuple(s + t for s, t in zip(sums, term, strict=True)), tuple(-t for t in term)
        elif u or v:
            u, v, change = -u, -v, term
        else:
            continue
        crossings.append(((v == 0, v and (u << shift) // v), (v, -u), change))
    crossings.sort(key=lambda crossing: crossing[0])
    corners = [(side * a, side * b) for side in (1, -1) for _, (a, b), _ in crossings]
    changes = (tuple(side * t for t in change) for side in (1, -1) for *_, change in crossings)
    for start, end, change in zip(corners, corners[1:] + corners[:1], changes, strict=True):
        sums = tuple(s + t for s, t in zip(sums, change, strict=True))
        if start[0] * end[1] != start[1] * end[0]:
            yield start, end, sums


def _on_arc(start: Vector, end: Vector, gradient: Vector, form: Vector) -> Iterator[Ratio]:
    """Yield (gradient . a)^2 / a'Ma at an arc's start, and at its turning point if it has one.

    `form` is (M11, M12, M22). The arc's end is the start of the next.
    """
    (a, b), (g, h), (m11, m12, m22) = start, gradient, form
    if norm := m11 * a * a + 2 * m12 * a * b + m22 * b * b:
        yield (g * a + h * b) ** 2, norm
    if determinant := m11 * m22 - m12 * m12:
        u, v = m22 * g - m12 * h, m11 * h - m12 * g  # along inverse(M) gradient
        if (a * v - b * u) * (u * end[1] - v * end[0]) > 0:
            yield g * u + h * v, determinant
