"""Compute the lower bound that a certificate proves.

A certificate has a multiplier q_k for each row, and one m_i >= 0 for each condition L_i(f) >= limit_i of a
shape. Together they make the functional Q(f) = sum q_k . f(x_k) + sum m_i L_i(f). The dual variable p is the
value of Q at a single neuron. Let Q be 0 on the free terms, and let S be at least |p| at every node of norm 1.
Then every network has Q(f) <= S |f|, where |f| is its norm.

So an interpolant has |f| >= q . y / S. So has a network with margins of 1, if each q_k has its label's sign.

For a fit with the weight a on the norm, and any t from 0 to a / S, the objective is at least the loss's dual
terms at t q, plus t sum m_i limit_i. A constant under weight decay takes t^2 |Q(1)|^2 / (2 alpha) off that.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from .curved_peak import squared_curved_peak
from .exact import BITS, integers, need, require, sqrt
from .losses import ExactLoss
from .peak import Vector, squared_peak
from .problem import ExactProblem, seen_by
from .projection import orthogonal, require_few_columns
from .reading import Fields
from .shapes import Condition

# A pair of inputs may have this many distinct points. The work grows as the square of their number.
MAX_POINTS = 1000
MAX_POINTS_WITH_OUTPUTS = 300
# This limits the sum, over all pairs of inputs, of the squared number of points, as a multiple of the above.
_MAX_PAIRS = 30
# This limits the number of points of a pair times the bits in the longest coordinate. It is more than 1000
# ordinary points need.
_MAX_BITS_PER_PAIR = 200_000
# This limits the rows times the groups and the outputs.
_MAX_TERMS = 20_000_000


class _Multipliers(NamedTuple):
    """Multipliers that are 0 on the free terms. `dual` has a list of the rows' for each output."""

    dual: list[list[int]]
    of_conditions: list[int]
    denominator: int


def lower_bound(
    loss: ExactLoss,
    certificate: Fields,
    conditions: Sequence[Condition],
    threshold: Fraction,
    alpha: Fraction,
) -> Fraction:
    """Return a lower bound on the least norm, or on a fit that has the weight `threshold` on its norm."""
    problem = loss.problem
    _require_within_reach(problem)
    dual, others, denominator = _multipliers(problem, certificate, conditions)
    longest = loss.longest_step(dual)
    if not threshold or longest == 0 or min(others, default=0) < 0:
        return Fraction(0)
    peak, totals = _peak(problem, dual, conditions, others)
    linear, square = loss.dual_parabola(dual)
    if problem.is_least_norm:
        require(peak or linear <= 0, "the rows contradict each other, so no network meets them")
        return linear / peak if linear > 0 else Fraction(0)
    from_shapes = sum(m * each.limit for m, each in zip(others, conditions, strict=True))
    decay = sum(total**2 for total in totals) / alpha if problem.decayed_constant else 0
    steps = [step for step in (longest, threshold / peak if peak else None) if step is not None]
    if loss.is_smooth:
        # The solver's own multipliers are nearly the best, so they are only ever shortened.
        t = min([Fraction(1, denominator), *steps])
        bound = loss.smooth_dual(dual, t) + t * from_shapes - t * t * decay / 2
    else:
        linear, square = linear + from_shapes, square + decay
        t = max(min(steps + ([linear / square] if square else []), default=Fraction(0)), Fraction(0))
        bound = t * linear - t * t * square / 2
    return max(bound, Fraction(0))


def _require_within_reach(problem: ExactProblem) -> None:
    """Raise `CannotCheck` if the peak of this problem cannot be found exactly, or would take too long."""
    largest = max(map(len, problem.groups))
    need(largest <= 2, f"a neuron sees {largest} inputs, and the exact search over nodes takes at most 2")
    need(
        len(problem.points) * len(problem.groups) * problem.outputs <= _MAX_TERMS,
        f"the limit on the rows times the groups and the outputs is {_MAX_TERMS:,}",
    )
    need(
        problem.degree == 1 or (largest == 1 and (problem.penalize_bias or problem.free[0])),
        "the squared ReLU needs neurons of one input, and either penalised biases or a free affine term",
    )
    need(
        largest == 1 or problem.outputs == 1 or not problem.penalize_bias,
        "with several outputs and penalised biases, the exact search over nodes takes neurons of one input",
    )
    counts = [len(set(seen_by(problem.points, group))) for group in problem.groups if len(group) == 2]
    if counts:
        limit = MAX_POINTS if problem.outputs == 1 else MAX_POINTS_WITH_OUTPUTS
        need(max(counts) <= limit, f"the limit is {limit} distinct points for neurons of two inputs")
        need(sum(n * n for n in counts) <= _MAX_PAIRS * limit**2, "it has too many pairs for so many points")
        bits = max(entry.bit_length() for z in problem.points for entry in z)
        need(max(counts) * bits <= _MAX_BITS_PER_PAIR, "it has too many points of such unlike sizes")


def _multipliers(problem: ExactProblem, certificate: Fields, conditions: Sequence[Condition]) -> _Multipliers:
    """Read the multipliers, and correct them so that their functional is exactly 0 on the free terms.

    Where nothing limits a multiplier, it moves in proportion to its row's weight. Otherwise it moves in
    proportion to its own size, so that a small correction keeps its sign.
    """
    count, free = len(problem.rows), [j for j, is_free in enumerate(problem.free) if is_free]
    table = problem.by_output(certificate, "dual", problem.row_count)
    given: list[Sequence[float]] = [[column[k] for k in problem.rows] for column in table]
    if problem.loss_name == "softmax":
        return _softmax_multipliers(problem, given, free)
    if problem.is_least_norm and problem.inputs == 1 and certificate.has("eta"):
        given = [_dual_from_eta(problem, certificate.numbers("eta", problem.row_count), given[0])]
    require_few_columns(len(free), (count + len(conditions)) * problem.outputs)
    columns = [
        integers([*(z[j] for z in problem.points), *(_on_term(each, j, problem) for each in conditions)])[0]
        for j in free
    ]
    weights = problem.weights
    if conditions or problem.loss_name != "squared":
        weights = integers([*map(abs, given[0]), *(each.weight for each in conditions)])[0]
    # Only a problem with one output has conditions, whose multipliers follow those of the rows.
    flat, denominator = integers([q for own in given for q in own] + [each.multiplier for each in conditions])
    size = count + len(conditions)
    parts = [orthogonal(flat[start : start + size], weights, columns) for start in range(0, len(flat), size)]
    return _Multipliers([own[:count] for own, _ in parts], parts[0][0][count:], denominator * parts[0][1])


def _on_term(condition: Condition, j: int, problem: ExactProblem) -> Fraction:
    """Return a condition's functional at the coordinate j of a point, times the points' denominator."""
    terms = zip(condition.coefficients, condition.places, strict=True)
    total = sum(c * (1 if j == problem.inputs else x if j == condition.input else 0) for c, x in terms)
    return Fraction(total * problem.x_denominator)


def _softmax_multipliers(
    problem: ExactProblem, given: Sequence[Sequence[float]], free: list[int]
) -> _Multipliers:
    """Correct the multipliers of the softmax loss, keeping the sum of each row at 0.

    The unknowns are the masses -q at the wrong classes, and a row's own class gets their total. A mass that
    ends up negative makes the loss's `longest_step` 0.
    """
    labels = [row.index(max(row)) for row in zip(*problem.targets, strict=True)]
    wrong = [(k, c) for k, label in enumerate(labels) for c in range(problem.outputs) if c != label]
    require_few_columns(len(free) * (problem.outputs - 1), len(wrong))
    masses, denominator = integers([max(-given[c][k], 0) for k, c in wrong])
    # The last class needs no columns, because its q is minus the sum of the others.
    columns = [
        [problem.points[k][j] * ((labels[k] == output) - (c == output)) for k, c in wrong]
        for output in range(problem.outputs - 1)
        for j in free
    ]
    masses, factor = orthogonal(masses, masses, columns)
    dual = [[0] * len(labels) for _ in given]
    for (k, c), mass in zip(wrong, masses, strict=True):
        dual[c][k] -= mass
        dual[labels[k]][k] += mass
    return _Multipliers(dual, [], denominator * factor)


def _dual_from_eta(problem: ExactProblem, eta: list[float], rounded: Sequence[float]) -> list[int]:
    """Return a dual vector q, as the changes of slope of the dual function eta to at least 100 bits.

    Every q gives a valid bound, so the rounding in this step cannot make the proof wrong. For margins, eta
    bends only where the file's `rounded` q is not 0, and a change of slope against its label is left out.
    """
    x, margins = [z[0] for z in problem.points], problem.task == "classify"
    heights, dual = integers([eta[k] for k in problem.rows])[0], [0] * len(x)
    shift = (x[-1] - x[0]).bit_length() + BITS
    for a, b in pairwise(k for k in range(len(x)) if rounded[k] or not margins):
        slope = (heights[b] - heights[a] << shift) // (x[b] - x[a]) if x[a] < x[b] else 0
        dual[a], dual[b] = dual[a] + slope, dual[b] - slope
    return [0 if margins and q * y < 0 else q for q, y in zip(dual, problem.targets[0], strict=True)]


def _peak(
    problem: ExactProblem, dual: list[list[int]], conditions: Sequence[Condition], others: Sequence[int]
) -> tuple[Fraction, list[Fraction]]:
    """Return an upper bound on |p| over all nodes, and for each output the functional's value at f = 1."""
    points, factor = problem.points, 1
    if conditions:
        # The conditions are point masses too. They lie where the other inputs are 0, and there they cancel
        # for every neuron that does not see their own input.
        pairs = zip(others, conditions, strict=True)
        masses, factor = integers([m * c for m, each in pairs for c in each.coefficients])
        dual = [[q * factor for q in dual[0]] + masses]
        places = [x * problem.x_denominator for each in conditions for x in each.places]
        coordinates, finer = integers(places)
        along = [each.input for each in conditions for _ in each.places]
        points = [tuple(entry * finer for entry in z) for z in points] + [
            (*(x * (j == index) for j in range(problem.inputs)), problem.x_denominator * finer)
            for x, index in zip(coordinates, along, strict=True)
        ]
    square = max(_squared_peak(problem, seen_by(points, group), dual) for group in problem.groups)
    unit = square.denominator * factor * points[0][-1] ** problem.degree << BITS
    peak = Fraction(sqrt(square.numerator * square.denominator, True), unit)
    return peak, [Fraction(sum(column), factor) for column in dual]


def _squared_peak(problem: ExactProblem, points: list[Vector], dual: list[list[int]]) -> Fraction:
    """Bound |p|^2 over the nodes of one group, whose integer points may repeat."""
    merged = [dict.fromkeys(points, 0) for _ in dual]
    for sums, column in zip(merged, dual, strict=True):
        for z, q in zip(points, column, strict=True):
            sums[z] += q
    if not (used := [z for z in merged[0] if any(sums[z] for sums in merged)]):
        return Fraction(0)
    table = [[sums[z] for z in used] for sums in merged]
    if problem.degree == problem.outputs == 1:
        return Fraction(*squared_peak(used, table[0], problem.penalize_bias, problem.leak))
    return squared_curved_peak(used, table, problem.penalize_bias, problem.leak, problem.degree)
