"""Shapes: how far a network is from having one, and the conditions that every function with it meets."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import NamedTuple

from .exact import need
from .network import ExactNetwork
from .problem import ExactProblem, known
from .reading import Fields, Unreadable

_FLAGS = ("increasing", "decreasing", "convex", "concave")
_MAX_THROUGH = 1000

Point = tuple[Fraction, Fraction]


class Condition(NamedTuple):
    """The inequality sum_j coefficients[j] f(places[j]) >= limit along one input, with a positive multiplier.

    The projection moves the multiplier in proportion to `weight`.
    """

    input: int
    places: Sequence[Fraction]
    coefficients: Sequence[Fraction | int]
    limit: Fraction
    multiplier: float
    weight: float


class ExactShape:
    """The shape along one input, in the problem's units. It holds from `start` to `end`.

    A sign of 1 stands for a lower limit and -1 for an upper limit. `slopes` and `values` list pairs of a sign
    and a limit, so that sign (f' - limit) >= 0 or sign (f - limit) >= 0. `bends` lists the signs for which
    sign f is convex.
    """

    def __init__(self, fields: Fields, index: int, problem: ExactProblem) -> None:
        self.index, flags = index, [name for name in _FLAGS if known(fields, "shape").take(name, bool)]
        x_shift, x_scale = problem.shifts[index], problem.scales[index]
        y_shift, y_scale = problem.shifts[-1], problem.scales[-1]
        slopes, values = _limits(fields, "slope"), _limits(fields, "value")
        through = fields.numbers("through", len(fields.take("through", list)), 2)
        need(len(through) <= _MAX_THROUGH, f"the limit is {_MAX_THROUGH} points to pass through")
        need(
            problem.degree == problem.outputs == 1
            and all(group == [index] for group in problem.groups if index in group)
            and (problem.inputs == 1 or not (values or through)),
            "a shape needs one output that is piecewise linear and additive in its input, and with several "
            "inputs it may have no values",
        )
        words = [
            f"{name} {'>=' if sign > 0 else '<='} {limit!r}"
            for name, limits in (("slope", slopes), ("value", values))
            for sign, limit in limits
        ]
        words += [f"through {len(through)} given point(s)"] if through else []
        self.description = " and ".join(flags + words) + (f" in input {index}" if problem.inputs > 1 else "")
        # The limits are scaled in floating point, as the data is, because the rounded values define the problem.
        self.slopes = [(sign, _exact(limit * x_scale / y_scale)) for sign, limit in slopes]
        self.slopes += [
            (sign, Fraction(0)) for sign, name in zip((1, -1), _FLAGS[:2], strict=True) if name in flags
        ]
        self.values = [(sign, _exact((limit - y_shift) / y_scale)) for sign, limit in values]
        self.bends = [sign for sign, name in zip((1, -1), _FLAGS[2:], strict=True) if name in flags]
        self.through = [
            (_exact((x - x_shift) / x_scale), _exact((y - y_shift) / y_scale)) for x, y in through
        ]
        column = [z[index] for z in problem.points]
        ends = [Fraction(pick(column), problem.x_denominator) for pick in (min, max)]
        ends += [x for x, _ in self.through]
        self.start, self.end = min(ends), max(ends)

    def violation(self, network: ExactNetwork) -> Fraction:
        """Return how far a network is from having the shape, in the units of its values.

        That is the most by which a value, or the rise between any two places, passes its limit, or by which
        the graph leaves its convex or concave envelope.
        """
        kinks, (value, slope) = network.kinks(self.index), network.line_after(self.index, self.start)
        graph, offset = [(self.start, value)], value - slope * self.start
        places = {*kinks, *(x for x, _ in self.through), self.end}
        for x in sorted(x for x in places if self.start < x <= self.end):
            graph.append((x, slope * x + offset))
            slope, offset = slope + kinks.get(x, 0), offset - kinks.get(x, 0) * x
        heights = dict(graph)
        found = [Fraction(0), *(abs(heights[x] - y) for x, y in self.through)]
        found += [sign * (limit - y) for sign, limit in self.values for _, y in graph]
        for sign, limit in self.slopes:
            rising = [sign * (y - limit * x) for x, y in graph]
            found += [top - y for top, y in zip(accumulate(rising, max), rising, strict=True)]
        for sign in self.bends:
            found += _heights_above_envelope([(x, sign * y) for x, y in graph])
        return max(found)

    def conditions(self, masses: Sequence[tuple[float, float]]) -> Iterator[Condition]:
        """Yield the conditions for which a certificate's point masses (x, mass) stand.

        The file lists three masses for a bend, two for a slope and one for a value, without saying which is
        which. A wrong guess can only weaken the bound, because every function with the shape meets every
        condition that is yielded. For the same reason, a mass that fits no condition is left out.
        """
        masses = [(x, mass) for x, mass in masses if self.start <= x <= self.end and 0 < abs(mass) < 1e150]
        through, position = dict(self.through), 0
        while position < len(masses):
            xs, ms = zip(*masses[position : position + 3], strict=True)
            places, sign, size = [Fraction(x) for x in xs], 1 if ms[0] > 0 else -1, abs(ms[0])
            gaps = [b - a if b - a > 1e-150 else 0.0 for a, b in pairwise(xs)]
            slopes = [-sign * limit for side, limit in self.slopes if side == -sign]
            values = [sign * limit for side, limit in self.values if side == sign]
            values += [sign * through[places[0]]] if places[0] in through else []
            if len(gaps) == 2 and all(gaps) and sign in self.bends and _is_second_difference(gaps, ms):
                left, right = (sign * (b - a) for a, b in pairwise(places))
                coefficients = [right, -left - right, left]
                yield Condition(self.index, places, coefficients, Fraction(0), size / gaps[1], 0.0)
                position += 3
            elif gaps and gaps[0] and ms[1] == -ms[0] and slopes and not {*places[:2]} <= through.keys():
                rise = max(slopes) * (places[1] - places[0])
                yield Condition(self.index, places[:2], [sign, -sign], rise, size, size / gaps[0])
                position += 2
            else:
                if values:
                    yield Condition(self.index, places[:1], [sign], max(values), size, size)
                position += 1


def read_shapes(problem: ExactProblem) -> list[ExactShape]:
    """Return the shapes in the problem's settings."""
    settings = problem.settings
    pairs = settings.take("term_shapes", list) if settings.has("term_shapes") else []
    if not all(type(pair) is list and len(pair) == 2 and pair[0] in range(problem.inputs) for pair in pairs):
        raise Unreadable("settings.term_shapes must list pairs of an input and its shape")
    parts = [(int(index), Fields(shape, "settings.term_shapes.")) for index, shape in pairs]
    parts += [(0, settings.part("shape"))] if settings.has("shape") else []
    need(len(dict(parts)) == len(parts), "an input has two shapes")
    return [ExactShape(fields, index, problem) for index, fields in parts]


def read_conditions(certificate: Fields, shapes: Sequence[ExactShape], inputs: int) -> list[Condition]:
    """Return the conditions that a certificate uses. With several inputs, a mass also names its input."""
    if not (shapes and certificate.has("masses")):
        return []
    rows = certificate.numbers("masses", len(certificate.take("masses", list)), 2 if inputs == 1 else 3)
    return [
        condition
        for shape in shapes
        for condition in shape.conditions([(x, m) for x, m, *own in rows if own in ([], [shape.index])])
    ]


def _is_second_difference(gaps: Sequence[float], masses: Sequence[float]) -> bool:
    """Whether three masses, with these gaps between them, nearly give 0 on every affine function."""
    moment = masses[0] * gaps[0]
    has_no_total = abs(sum(masses)) <= 1e-12 * abs(masses[1])
    return has_no_total and abs(moment - masses[2] * gaps[1]) <= 1e-12 * abs(moment)


def _heights_above_envelope(graph: list[Point]) -> Iterator[Fraction]:
    """Yield the heights of a broken line's corners above the greatest convex function below it."""

    def height(left: int, middle: int, right: int) -> Fraction:
        (x0, y0), (x, y), (x1, y1) = graph[left], graph[middle], graph[right]
        return y - y0 - (y1 - y0) * (x - x0) / (x1 - x0)

    hull: list[int] = []
    for k in range(len(graph)):
        while len(hull) > 1 and height(hull[-2], hull[-1], k) >= 0:
            hull.pop()
        hull.append(k)
    return (height(left, k, right) for left, right in pairwise(hull) for k in range(left + 1, right))


def _limits(fields: Fields, key: str) -> list[tuple[int, float]]:
    """Read a pair (least, greatest), in which null is an open side. Return each limit with its sign."""
    pair = fields.take(key, list)
    if len(pair) != 2 or not all(side is None or type(side) is float for side in pair):
        raise Unreadable(f"the {key} of a shape must be a pair of numbers or nulls")
    return [(sign, side) for sign, side in zip((1, -1), pair, strict=True) if side is not None]


def _exact(value: float) -> Fraction:
    need(abs(value) < 1e200, "a number in the scaled shape reaches the limit of 1e200")
    return Fraction(value)
