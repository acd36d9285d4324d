"""The exact values of a saved network, and its norm rounded up."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from .exact import BITS, dot, integers, require, root_above
from .peak import Vector
from .problem import ExactProblem
from .reading import Fields

MAX_NEURONS = 5000


class Evaluated(NamedTuple):
    """The `values` at the points and the `sizes` of their affine terms, as integers over `one`, and the `norm`."""

    values: list[int]
    sizes: list[int]
    one: int
    norm: Fraction


def evaluate(network: Fields, problem: ExactProblem) -> Evaluated:
    """Evaluate a network, and refuse one that is not of the problem's class."""
    width, size, points = len(network.take("bias", list)), len(problem.free), problem.points
    require(
        size == 2 or width <= MAX_NEURONS,
        f"cannot check more than {MAX_NEURONS} neurons with several inputs",
    )
    own = network.part("activation") if network.has("activation") else None
    alike = (own.take("name", str), own.numbers("leak")) if own else ("relu", 0)
    require(
        alike[0] != "squared" and alike[1] == problem.leak,
        "the network has another activation than the settings",
    )
    affine = [*network.numbers("slope", size - 1), network.numbers("intercept")]
    require(
        not any(value for value, is_free in zip(affine, problem.free, strict=True) if not is_free),
        "the network has an affine term that is not free",
    )
    inner, bias = network.numbers("inner", width, size - 1), network.numbers("bias", width)
    flat, node_one = integers(
        [*(value for a, b in zip(inner, bias, strict=True) for value in (*a, b)), *affine]
    )
    *nodes, line = (flat[start : start + size] for start in range(0, len(flat), size))
    outer, outer_one = integers(network.numbers("outer", width))
    neurons = list(zip(outer, nodes, strict=True))
    norm = sum(abs(c) * root_above(dot(v, v) - v[-1] ** 2 * (not problem.penalize_bias)) for c, v in neurons)

    bent = [0] * len(points)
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
        bent = [total + sums[z] for total, z in zip(bent, seen, strict=True)]
    require(not neurons, "a neuron sees inputs that are in no one group")

    # max(t, leak t) = (1 - leak) relu(t) + leak t
    above, below = problem.leak.as_integer_ratio()
    linear = [above * dot(outer, [v[j] for v in nodes]) + below * outer_one * line[j] for j in range(size)]
    values = [(below - above) * part + dot(linear, z) for z, part in zip(points, bent, strict=True)]
    sizes = [below * outer_one * sum(abs(a * b) for a, b in zip(line, z, strict=True)) for z in points]
    one = node_one * outer_one
    return Evaluated(values, sizes, one * below * problem.one, Fraction(norm, one << BITS))


def _relu_sums(neurons: list[tuple[int, list[int]]], points: list[Vector]) -> Iterator[int]:
    """Yield the neurons' sum at sorted points. With one input, passing a kink switches its neuron on or off."""
    if len(points[0]) > 2:
        yield from (sum(c * max(dot(v, z), 0) for c, v in neurons) for z in points)
        return
    at_first = [(c, v) for c, v in neurons if v[0] < 0 or (v[0] == 0 and v[1] > 0)]
    slope, offset = (sum(c * v[j] for c, v in at_first) for j in (0, 1))
    ahead = sorted(((Fraction(-b, a), c if a > 0 else -c, a, b) for c, (a, b) in neurons if a), reverse=True)
    for x, one in points:
        while ahead and ahead[-1][0].numerator * one < x * ahead[-1][0].denominator:
            _, c, a, b = ahead.pop()
            slope, offset = slope + c * a, offset + c * b
        yield slope * x + offset * one
