"""Compute a saved network's values exactly, and bound the sizes of its neurons."""

import math
from collections.abc import Iterator
from fractions import Fraction

from .exact import BITS, dot, integers, need, require, sqrt
from .peak import Vector
from .problem import ExactProblem, known, read_activation, seen_by
from .reading import Fields

# This limits the products of one evaluation. Neurons of one input are swept in order, and count only once.
_MAX_PRODUCTS = 100_000_000

Neuron = tuple[int, list[int]]


class ExactNetwork:
    """A network of the problem's class. Reading it refuses any other.

    `nodes` are numerators over `node_denominator`. `outer` and `affine` have one list for each output. The
    first holds numerators over `outer_denominator`, and the second the slopes and then the constant.
    """

    def __init__(self, fields: Fields, problem: ExactProblem) -> None:
        self.problem, inputs = problem, problem.inputs
        width = len(known(fields, "network").take("bias", list))
        require(
            read_activation(fields) == (problem.degree, problem.leak),
            "the network has another activation than the settings",
        )
        slopes, constants = problem.by_output(fields, "slope", inputs), problem.by_output(fields, "intercept")
        self.affine = [list(map(Fraction, a + b)) for a, b in zip(slopes, constants, strict=True)]
        allowed = [*problem.free[:-1], problem.free[-1] or problem.decayed_constant]
        require(
            all(free or not value for line in self.affine for value, free in zip(line, allowed, strict=True)),
            "the network has an affine term that is not free",
        )
        inner, bias = fields.numbers("inner", width, inputs), fields.numbers("bias", width)
        flat, self.node_denominator = integers(
            [value for a, b in zip(inner, bias, strict=True) for value in (*a, b)]
        )
        self.nodes = [flat[start : start + inputs + 1] for start in range(0, len(flat), inputs + 1)]
        outer = problem.by_output(fields, "outer", width)
        flat, self.outer_denominator = integers([value for column in outer for value in column])
        self.outer = [flat[j * width : (j + 1) * width] for j in range(problem.outputs)]

    def sizes(self, up: bool) -> list[Fraction]:
        """Bound the size of each neuron, which is |outer weights| times |node|^degree, from above or below."""
        problem = self.problem
        denominator = self.outer_denominator * self.node_denominator**problem.degree << BITS
        lengths = (dot(v, v) - (0 if problem.penalize_bias else v[-1] ** 2) for v in self.nodes)
        return [
            Fraction(sqrt(dot(c, c) * length**problem.degree, up), denominator)
            for c, length in zip(zip(*self.outer, strict=True), lengths, strict=True)
        ]

    def values(self) -> tuple[list[list[int]], int]:
        """Return each output's values at the problem's points as numerators, and their denominator."""
        problem, points = self.problem, self.problem.points
        totals = self._relu_totals()
        # The activation splits into a ReLU and a linear part: max(t, leak t) = (1 - leak) relu(t) + leak t.
        unit = Fraction(1, self.outer_denominator * self.node_denominator**problem.degree)
        coefficients = [(1 - problem.leak) * unit / problem.x_denominator**problem.degree]
        for outer, line in zip(self.outer, self.affine, strict=True):
            coefficients += [
                (a + problem.leak * unit * dot(outer, [v[j] for v in self.nodes])) / problem.x_denominator
                for j, a in enumerate(line)
            ]
        (factor, *flat), denominator = integers(coefficients)
        lines = [flat[start : start + len(points[0])] for start in range(0, len(flat), len(points[0]))]
        values = [
            [factor * part + dot(line, z) for part, z in zip(column, points, strict=True)]
            for column, line in zip(totals, lines, strict=True)
        ]
        return values, denominator

    def _relu_totals(self) -> list[list[int]]:
        """Return the sum of c relu(v . z)^degree over the neurons (c, v), for each output and each point z."""
        problem, members = self.problem, dict[tuple[int, ...], list[int]]()
        groups = [set(group) for group in problem.groups]
        need(len(groups) * len(self.nodes) <= _MAX_PRODUCTS, "it has too many neurons for so many groups")
        for n, v in enumerate(self.nodes):
            used = {index for index, a in enumerate(v[:-1]) if a}
            group = next((each for each in groups if used <= each), set())
            require(group, "a neuron sees inputs that are in no one group")
            members.setdefault(tuple(sorted(group)), []).append(n)
        work = sum(1 if len(group) == 1 else len(own) * len(group) for group, own in members.items())
        need(
            work * len(problem.points) * problem.outputs <= _MAX_PRODUCTS,
            f"the limit on the rows times the neurons, their inputs and the outputs is {_MAX_PRODUCTS:,}",
        )
        totals = [[0] * len(problem.points) for _ in self.outer]
        for inputs, own in members.items():
            seen = seen_by(problem.points, inputs)
            distinct = sorted(set(seen))
            for total, outer in zip(totals, self.outer, strict=True):
                neurons = [(outer[n], [self.nodes[n][index] for index in (*inputs, -1)]) for n in own]
                sums = dict(zip(distinct, _relu_sums(neurons, distinct, problem.degree), strict=True))
                total[:] = [part + sums[z] for part, z in zip(total, seen, strict=True)]
        return totals

    def kinks(self, index: int) -> dict[Fraction, Fraction]:
        """Return the change of slope at each kink of the first output, along an input with its own neurons."""
        changes, unit = dict[Fraction, Fraction](), self.outer_denominator * self.node_denominator
        for c, v in zip(self.outer[0], self.nodes, strict=True):
            if v[index]:
                place = Fraction(-v[-1], v[index])
                changes[place] = changes.get(place, 0) + (1 - self.problem.leak) * c * abs(v[index]) / unit
        return {place: change for place, change in changes.items() if change}

    def line_after(self, index: int, x: Fraction) -> tuple[Fraction, Fraction]:
        """Return the value at x and the slope just after x, of the first output along one input.

        The other inputs are held at 0.
        """
        slope, offset = self.affine[0][index], self.affine[0][-1]
        for c, v in zip(self.outer[0], self.nodes, strict=True):
            is_active = (v[index] * x + v[-1], v[index]) > (0, 0)
            weight = Fraction(c, self.outer_denominator * self.node_denominator)
            weight *= 1 if is_active else self.problem.leak
            slope, offset = slope + weight * v[index], offset + weight * v[-1]
        return slope * x + offset, slope


def _relu_sums(neurons: list[Neuron], points: list[Vector], degree: int) -> Iterator[int]:
    """Yield the sum of c relu(v . z)^degree over the neurons (c, v), at each of the sorted points z.

    With one input this is a sweep from left to right, in which passing a kink switches its neuron on or off.
    The active neurons sum to a polynomial in the two coordinates of z.
    """
    if len(points[0]) > 2:
        yield from (sum(c * max(dot(v, z), 0) ** degree for c, v in neurons) for z in points)
        return
    polynomial = [0] * (degree + 1)

    def add(c: int, a: int, b: int) -> None:
        for power in range(degree + 1):
            polynomial[power] += c * math.comb(degree, power) * a**power * b ** (degree - power)

    for c, (a, b) in neurons:
        if a < 0 or (a == 0 and b > 0):
            add(c, a, b)
    ahead = sorted(((Fraction(-b, a), c if a > 0 else -c, a, b) for c, (a, b) in neurons if a), reverse=True)
    for x, constant in points:
        while ahead and ahead[-1][0].numerator * constant < x * ahead[-1][0].denominator:
            add(*ahead.pop()[1:])
        linear = polynomial[0] * constant + polynomial[1] * x
        yield linear if degree == 1 else linear * constant + polynomial[2] * x * x
