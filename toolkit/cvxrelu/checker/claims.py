"""What a saved result claims, and the exact check of it. Every inexact step rounds against the claim."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from .peak import Vector, squared_peak
from .reading import Fields, Unreadable

MOST_POINTS = 1000  # with two inputs, where the work grows as their square
MOST_NEURONS = 5000
_BITS = 100
_MOST_BITS = 200_000  # in all the points of two inputs together, beyond what 1000 ordinary ones have
_LIMITS = ("iteration_limit", "time_limit", "proof_limit", "stalled")


class NotProved(Exception):
    """The file is readable, but its claims are false or beyond this checker."""


@dataclass(frozen=True)
class Proof:
    """The claims that were proved. `epsilon` is present for interpolation."""

    problem: str
    objective: float
    lower_bound: float
    epsilon: float | None = None

    @property
    def gap(self) -> float:
        """(objective - lower_bound) / objective."""
        return max(1 - self.lower_bound / self.objective, 0.0) if self.objective else 0.0

    def __str__(self) -> str:
        near = "" if self.epsilon is None else f", and it is within {self.epsilon!r} of every y"
        return (
            f"proved, for {self.problem}:\n"
            f"  the network's objective is at most {self.objective!r}{near}\n"
            f"  no {'network' if self.epsilon is None else 'exact interpolant'} of any width is below "
            f"{self.lower_bound!r} (gap {self.gap:.2g})"
        )


class Rows:
    """The rows of positive weight in the problem's units, sorted, as integers over `one`, `y_one` and `w_one`."""

    def __init__(self, file: Fields, inputs: int) -> None:
        data, scaling, certificate = file.part("data"), file.part("scaling"), file.part("certificate")
        count, self.has_eta = len(data.take("weights", list)), certificate.has("eta")
        weights = data.numbers("weights", count)
        dual = certificate.numbers("eta" if self.has_eta else "dual", count)
        _require(
            min(weights, default=0) >= 0 and abs(sum(weights) - 1) < 1e-9,
            "the weights are negative, or do not sum to 1",
        )
        columns = [*zip(*data.numbers("inputs", count, inputs), strict=True), data.numbers("targets", count)]
        shifts = [*scaling.numbers("input_shift", inputs), scaling.numbers("target_shift")]
        scales = [*scaling.numbers("input_scale", inputs), scaling.numbers("target_scale")]
        for index, (shift, scale) in enumerate(zip(shifts, scales, strict=True)):
            _require(scale > 0, "a scale is not positive")
            # This is floating point on purpose: the values as rounded define the problem.
            column = columns[index] = [(value - shift) / scale for value in columns[index]]
            if not all(abs(value) < 1e100 for value in column):
                raise Unreadable("the scaled data reaches 1e100")
            mean, square = (
                sum(w * value**n for w, value in zip(weights, column, strict=True)) for n in (1, 2)
            )
            blur = 1e-9 + 1e-15 * abs(shift) / scale
            standard = abs(mean) <= blur and (abs(square - 1) <= blur or (square, scale) == (0, 1))
            fits = standard if file.part("settings").take("standardize", bool) else (shift, scale) == (0, 1)
            _require(fits, "the scaling is not the one that the settings and the data imply")
        rows = sorted(row for row in zip(*columns, weights, dual, strict=True) if row[-2])
        *coordinates, targets, weights, dual = zip(*rows, strict=True)
        flat, self.one = _integers([value for column in coordinates for value in column])
        self.points: list[Vector] = [(*flat[k :: len(rows)], self.one) for k in range(len(rows))]
        (self.targets, self.y_one), (self.weights, self.w_one) = _integers(targets), _integers(weights)
        # Any positive multiple of q proves the same.
        self.dual, self.target_scale = _integers(dual)[0], scales[-1]

    def loss(self, values: Sequence[int], one: int) -> Fraction:
        """Return sum w (value / one)^2 / 2."""
        return Fraction(_dot(self.weights, [value * value for value in values]), 2 * self.w_one * one * one)


def check(file: Fields) -> Proof:
    """Prove that the objective is not below the network's, and that the lower bound holds for all networks."""
    settings, inputs = file.part("settings"), len(file.part("scaling").take("input_scale", list))
    task, status = settings.take("task", str), file.take("status", str)
    skip, intercept, penalize_bias = (
        settings.take(key, bool) for key in ("skip", "intercept", "penalize_bias")
    )
    _require_covered(file, inputs)
    objective, bound = file.numbers("objective"), file.part("certificate").numbers("lower_bound")
    rows, free = Rows(file, inputs), [skip] * inputs + [skip or intercept or not penalize_bias]
    distinct = len(set(rows.points))
    _require(
        inputs == 1 or distinct <= MOST_POINTS, f"cannot check more than {MOST_POINTS} points with two inputs"
    )
    bits = max(abs(entry).bit_length() for z in rows.points for entry in z)
    _require(
        inputs == 1 or distinct * bits <= _MOST_BITS, "cannot check so many inputs of such different sizes"
    )

    values, affine_sizes, one, norm = _evaluate(file.part("solution"), rows, free, penalize_bias)
    errors = [value * rows.y_one - y * one for value, y in zip(values, rows.targets, strict=True)]
    problem = f"{len(errors)} rows with {inputs} input(s)" + ", standardised" * settings.take(
        "standardize", bool
    )
    problem += ", a free affine term" if skip else ", a free constant" * free[-1]
    problem += ", biases not penalised" * (not penalize_bias)
    if task == "fit":
        alpha, epsilon = Fraction(settings.numbers("alpha")), None
        _require(alpha > 0, "alpha is not positive")
        problem = f"the l1 least-squares fit at alpha {float(alpha)!r} of {problem}"
        actual = rows.loss(errors, one * rows.y_one) + alpha * norm
    else:
        alpha, epsilon, actual = None, file.part("certificate").numbers("epsilon"), norm
        _require(
            len(errors) == len(file.part("data").take("weights", list)), "a row to interpolate has weight 0"
        )
        problem = f"the least-norm interpolation of {problem}"
        miss = Fraction(max(map(abs, errors)), one * rows.y_one) * Fraction(rows.target_scale)
        _require(
            miss <= epsilon,
            f"the network misses the data by {_shown(miss)}, more than the claimed {epsilon!r}",
        )
    _require(
        actual <= objective, f"the network's objective is {_shown(actual)}, above the claimed {objective!r}"
    )
    proved = _lower_bound(rows, free, penalize_bias, alpha)
    _require(
        bound <= proved, f"the certificate proves a bound of {_shown(proved)}, below the claimed {bound!r}"
    )

    proof = Proof(problem, objective, bound, epsilon)
    _require(bound <= objective, "the lower bound is above the objective")
    _require(status in ("optimal", *_LIMITS), f"the status {status!r:.40} cannot be that of this problem")
    # A gap counts as 0 where the objective is that of some 30 roundings of y and of the affine term.
    sizes = [abs(y) * one + rows.y_one * size for y, size in zip(rows.targets, affine_sizes, strict=True)]
    noise = rows.loss(sizes, one * rows.y_one << 48) if alpha else 0
    closed = status == "optimal" or objective <= file.part("certificate").numbers("gap_floor")
    met = proof.gap <= settings.numbers("tol") + 1e-15 or objective <= noise
    _require(met or not closed, f"the status is optimal, or the gap is shown as 0, but it is {proof.gap:.2g}")
    return proof


def _require_covered(file: Fields, inputs: int) -> None:
    settings = file.part("settings")
    task, penalty = settings.take("task", str), settings.take("penalty", str)
    loss = settings.take("loss", str) if settings.has("loss") else "squared"
    targets = file.part("data").take("targets", list)
    beyond = {
        f"the task {task!r:.40}": task not in ("fit", "interpolate"),
        "a model-only file, which holds no data": not targets,
        f"the penalty {penalty!r:.40}": penalty != "l1",
        f"the loss {loss!r:.40}": loss != "squared",
        "a shape": settings.has("shape"),
        "interactions": settings.has("interactions"),
        "another activation": settings.has("activation")
        and settings.part("activation").take("name", str) != "relu",
        "several outputs": bool(targets) and isinstance(targets[0], list),
        f"{inputs} inputs": inputs not in ((1, 2) if task == "fit" else (1,)),
    }
    for what, applies in beyond.items():
        _require(
            not applies,
            f"cannot check {what}; only l1 least squares with one or two inputs, and interpolation",
        )


def _evaluate(
    network: Fields, rows: Rows, free: list[bool], penalize_bias: bool
) -> tuple[list[int], list[int], int, Fraction]:
    """Return the network's exact values at the points, the sizes of its affine terms, their denominator, and its norm
    rounded up."""
    width, inputs = len(network.take("bias", list)), len(free) - 1
    _require(
        inputs == 1 or width <= MOST_NEURONS, f"cannot check more than {MOST_NEURONS} neurons with two inputs"
    )
    affine = [*network.numbers("slope", inputs), network.numbers("intercept")]
    _require(
        not any(value for value, is_free in zip(affine, free, strict=True) if not is_free),
        "the network has an affine term that is not free",
    )
    inner, bias = network.numbers("inner", width, inputs), network.numbers("bias", width)
    flat, node_one = _integers(
        [*(value for a, b in zip(inner, bias, strict=True) for value in (*a, b)), *affine]
    )
    *nodes, line = (flat[start : start + len(free)] for start in range(0, len(flat), len(free)))
    outer, outer_one = _integers(network.numbers("outer", width))
    neurons = list(zip(outer, nodes, strict=True))
    norm = sum(abs(c) * _root_above(_dot(v, v) - v[-1] ** 2 * (not penalize_bias)) for c, v in neurons)

    points = sorted(set(rows.points))
    bent = (
        _bent_along(neurons, points)
        if inputs == 1
        else (sum(c * max(_dot(v, z), 0) for c, v in neurons) for z in points)
    )
    values = {z: part + outer_one * _dot(line, z) for z, part in zip(points, bent, strict=True)}
    one = node_one * outer_one
    sizes = [outer_one * sum(abs(a * b) for a, b in zip(line, z, strict=True)) for z in rows.points]
    return [values[z] for z in rows.points], sizes, one * rows.one, Fraction(norm, one << _BITS)


def _bent_along(neurons: list[tuple[int, list[int]]], points: list[Vector]) -> Iterator[int]:
    """Yield the neurons' sum at sorted points of one input. Passing a kink switches its neuron on or off."""
    at_first = [(c, v) for c, v in neurons if v[0] < 0 or (v[0] == 0 and v[1] > 0)]
    slope, offset = (sum(c * v[j] for c, v in at_first) for j in (0, 1))
    ahead = sorted(((Fraction(-b, a), c if a > 0 else -c, a, b) for c, (a, b) in neurons if a), reverse=True)
    for x, one in points:
        while ahead and ahead[-1][0].numerator * one < x * ahead[-1][0].denominator:
            _, c, a, b = ahead.pop()
            slope, offset = slope + c * a, offset + c * b
        yield slope * x + offset * one


def _lower_bound(rows: Rows, free: list[bool], penalize_bias: bool, alpha: Fraction | None) -> Fraction:
    """Weak duality. For q orthogonal to the free terms, and S >= |p|, every network has q . f <= S |f|.

    So an interpolant has |f| >= q . y / S, and a fit has J >= t q . y - t^2 sum (q^2 / w) / 2 for 0 <= t <= alpha / S.
    """
    dual = _orthogonal(rows, _from_eta(rows) if rows.has_eta else rows.dual, free)
    merged = dict.fromkeys(rows.points, 0)
    for z, q in zip(rows.points, dual, strict=True):
        merged[z] += q
    merged = {z: q for z, q in merged.items() if q} or {rows.points[0]: 0}
    top, bottom = squared_peak(list(merged), list(merged.values()), penalize_bias)
    peak = Fraction(_root_above(top * bottom), bottom * rows.one << _BITS)
    if (value := Fraction(_dot(dual, rows.targets), rows.y_one)) <= 0:
        return Fraction(0)
    if alpha is None:
        _require(peak > 0, "one x has two y, so there is no interpolant")
        return value / peak
    terms = ((q * q * rows.w_one << _BITS) // w + 1 for q, w in zip(dual, rows.weights, strict=True))
    square = Fraction(sum(terms), 1 << _BITS)
    t = min(value / square, alpha / peak) if peak else value / square
    return t * value - t * t * square / 2


def _from_eta(rows: Rows) -> list[int]:
    """Return the changes of slope of eta, to 100 bits and more. Any q is valid, so this step needs no trust."""
    x, eta, dual = [z[0] for z in rows.points], rows.dual, [0] * len(rows.points)
    shift = (x[-1] - x[0]).bit_length() + _BITS
    for k in range(len(x) - 1):
        slope = (eta[k + 1] - eta[k] << shift) // (x[k + 1] - x[k]) if x[k] < x[k + 1] else 0
        dual[k], dual[k + 1] = dual[k] + slope, dual[k + 1] - slope
    return dual


def _orthogonal(rows: Rows, dual: list[int], free: list[bool]) -> list[int]:
    """Return a positive multiple of q's projection, by Gram-Schmidt under the weights."""
    weights = _integers(rows.weights)[0]
    columns = [
        list(column) for column, is_free in zip(zip(*rows.points, strict=True), free, strict=True) if is_free
    ]
    while columns:
        column = columns.pop()
        weighted = [w * value for w, value in zip(weights, column, strict=True)]
        if length := _dot(weighted, column):
            dual = _less(dual, weighted, Fraction(_dot(dual, column), length))
            columns = [_less(other, column, Fraction(_dot(other, weighted), length)) for other in columns]
    return dual


def _less(vector: list[int], other: list[int], times: Fraction) -> list[int]:
    """Return vector - times * other, times the denominator of `times`."""
    return [a * times.denominator - times.numerator * b for a, b in zip(vector, other, strict=True)]


def _integers(values: Sequence[float]) -> tuple[list[int], int]:
    """Return the values as integers over a common denominator, and that."""
    ratios = [value.as_integer_ratio() for value in values]
    one = math.lcm(*{below for _, below in ratios})
    return [above * (one // below) for above, below in ratios], one


def _dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def _root_above(square: int) -> int:
    """Return 2^_BITS times the square root, rounded up."""
    return math.isqrt((square << 2 * _BITS) - 1) + 1 if square else 0


def _shown(value: Fraction) -> str:
    return repr(float(value)) if abs(value) < 10**300 else "more than 1e300"


def _require(condition: bool, failure: str) -> None:
    if not condition:
        raise NotProved(failure)
