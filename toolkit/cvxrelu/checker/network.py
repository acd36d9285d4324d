"""Compute a saved network's values exactly, and its norm rounded up."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from .exact import BITS, dot, integers, require, sqrt_rounded_up
from .peak import Vector
from .problem import ExactProblem
from .reading import Fields

MAX_NEURONS = 5000


class Evaluated(NamedTuple):
    """A network's `values` at the points, and an upper bound on its `norm`.

    `affine_sizes` holds, for each point, the sum of the absolute values of the terms of the affine part. Both
    lists are numerators over `denominator`.
    """

    values: list[int]
    affine_sizes: list[int]
    denominator: int
    norm: Fraction


def evaluate(network: Fields, problem: ExactProblem) -> Evaluated:
    """Evaluate a network, and refuse one that is not of the problem's class."""
    width, size, points = len(network.take("bias", list)), len(problem.free), problem.points
    require(
        size == 2 or width <= MAX_NEURONS,
        f"cannot check more than {MAX_NEURONS} neurons with several inputs",
    )
    activation = network.part("activation")
    name, leak = activation.take("name", str), activation.numbers("leak")
    require(
        name != "squared" and leak == problem.leak,
        "the network has another activation than the settings",
    )
    affine = [*network.numbers("slope", size - 1), network.numbers("intercept")]
    require(
        not any(value for value, is_free in zip(affine, problem.free, strict=True) if not is_free),
        "the network has an affine term that is not free",
    )
    inner, bias = network.numbers("inner", width, size - 1), network.numbers("bias", width)
    flat, node_denominator = integers(
        [*(value for a, b in zip(inner, bias, strict=True) for value in (*a, b)), *affine]
    )
    *nodes, line = (flat[start : start + size] for start in range(0, len(flat), size))
    outer, outer_denominator = integers(network.numbers("outer", width))
    neurons = list(zip(outer, nodes, strict=True))
    norm = sum(
        abs(c) * sqrt_rounded_up(dot(v, v) - v[-1] ** 2 * (not problem.penalize_bias)) for c, v in neurons
    )

    relu_totals = [0] * len(points)
    for group in problem.groups:
        inside = [not any(a for index, a in enumerate(v[:-1]) if index not in group) for _, v in neurons]
        members = [
            (c, [*(v[index] for index in group), v[-1]])
            for (c, v), own in zip(neurons, inside, strict=True)
            if own
        ]
        neurons = [neuron for neuron, own in zip(neurons, inside, strict=True) if not own]
        seen = problem.seen_by(group)
        distinct = sorted(set(seen))
        sums = dict(zip(distinct, _relu_sums(members, distinct), strict=True))
        relu_totals = [total + sums[z] for total, z in zip(relu_totals, seen, strict=True)]
    require(not neurons, "a neuron sees inputs that are in no one group")

    # The activation splits into a ReLU and a linear part: max(t, leak t) = (1 - leak) relu(t) + leak t.
    leak_numerator, leak_denominator = problem.leak.as_integer_ratio()
    linear = [
        leak_numerator * dot(outer, [v[j] for v in nodes]) + leak_denominator * outer_denominator * line[j]
        for j in range(size)
    ]
    values = [
        (leak_denominator - leak_numerator) * part + dot(linear, z)
        for z, part in zip(points, relu_totals, strict=True)
    ]
    affine_sizes = [
        leak_denominator * outer_denominator * sum(abs(a * b) for a, b in zip(line, z, strict=True))
        for z in points
    ]
    denominator = node_denominator * outer_denominator
    return Evaluated(
        values,
        affine_sizes,
        denominator * leak_denominator * problem.x_denominator,
        Fraction(norm, denominator << BITS),
    )


def _relu_sums(neurons: list[tuple[int, list[int]]], points: list[Vector]) -> Iterator[int]:
    """Yield the sum of c relu(v . z) over the neurons (c, v), at each of the sorted points z.

    With one input this is a sweep from left to right, in which passing a kink switches its neuron on or off.
    """
    if len(points[0]) > 2:
        yield from (sum(c * max(dot(v, z), 0) for c, v in neurons) for z in points)
        return
    at_first = [(c, v) for c, v in neurons if v[0] < 0 or (v[0] == 0 and v[1] > 0)]
    slope, offset = (sum(c * v[j] for c, v in at_first) for j in (0, 1))
    ahead = sorted(((Fraction(-b, a), c if a > 0 else -c, a, b) for c, (a, b) in neurons if a), reverse=True)
    for x, constant in points:
        while ahead and ahead[-1][0].numerator * constant < x * ahead[-1][0].denominator:
            _, c, a, b = ahead.pop()
            slope, offset = slope + c * a, offset + c * b
        yield slope * x + offset * constant
