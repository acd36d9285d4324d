"""The losses, and their terms in the dual bound.

The dual term of a loss l is h(s, y), the least value over f of l(f, y) + s f. For a dual vector q and weights
w, the bound has the sum of w h(t q / w, y) over the rows, for a step t that keeps every term finite.
"""

from collections.abc import Sequence
from fractions import Fraction

from .exact import BITS, dot, exp, ln, need, require
from .problem import ExactProblem

# A table has one list of integers for each output, with an entry for each row.
Table = Sequence[Sequence[int]]

_PIECEWISE = ("squared", "huber", "absolute", "quantile", "hinge")
_SMOOTH = ("logistic", "softmax", "poisson")
# This limits the rows times the outputs of a loss that needs exponentials.
_MAX_SMOOTH_VALUES = 500_000


class ExactLoss:
    """The weighted loss of a problem.

    The slope s of each row is confined to its `slope_limits`, which are numerators over `s_denominator`.
    Least squares has no such limits, and those of the softmax and Poisson losses are in `longest_step`.

    Unless the loss `is_smooth`, the loss of a residual r is the maximum over s of s r - s^2 / 2 if it
    `is_quadratic`, and of s r otherwise.
    """

    def __init__(self, problem: ExactProblem) -> None:
        name = self.name = self.description = problem.loss_name
        self.problem, targets, one = problem, problem.targets[0], problem.y_denominator
        need(name in _PIECEWISE + _SMOOTH, f"this checker does not know the loss {name!a:.40}")
        need(problem.outputs == 1 or name in ("squared", "softmax"), f"the {name} loss has only one output")
        self.is_quadratic, self.is_smooth = name in ("squared", "huber"), name in _SMOOTH
        need(
            not self.is_smooth or len(targets) * problem.outputs <= _MAX_SMOOTH_VALUES,
            f"with the {name} loss, the limit on the rows times the outputs is {_MAX_SMOOTH_VALUES:,}",
        )
        self.s_denominator = 1
        self.slope_limits: list[tuple[int, int]] = []
        if name in ("hinge", "logistic"):
            require(all(abs(y) == one for y in targets), "a label is not -1 or 1")
            self.slope_limits = [(0, 1) if y > 0 else (-1, 0) for y in targets]
        elif name == "softmax":
            one_hot = [0] * (problem.outputs - 1) + [one]
            rows = zip(*problem.targets, strict=True)
            require(all(sorted(row) == one_hot for row in rows), "a row of labels has not a single 1")
        elif name == "poisson":
            require(min(targets) >= 0, "a count is negative")
        elif name != "squared":
            key = {"huber": "delta", "quantile": "quantile"}.get(name)
            parameter = problem.settings.numbers(key) if key else 1.0
            high, self.s_denominator = parameter.as_integer_ratio()
            low = high - self.s_denominator if key == "quantile" else -high
            require(low < 0 < high, f"the {key} is out of its range")
            self.slope_limits = [(low, high)] * len(targets)
            self.description += f" ({key} {parameter!r})" if key else ""

    def residuals(self, values: Table, denominator: int) -> list[list[int]]:
        """Return y - f as numerators over `denominator` times that of y. The values are f times the former."""
        return [
            [y * denominator - f * self.problem.y_denominator for f, y in zip(own, targets, strict=True)]
            for own, targets in zip(values, self.problem.targets, strict=True)
        ]

    def value(self, values: Table, denominator: int, up: bool) -> Fraction:
        """Return an upper or a lower bound on the loss of values that are numerators over `denominator`."""
        problem, total = self.problem, Fraction(0)
        if self.is_smooth:
            rows = zip(zip(*values, strict=True), zip(*problem.targets, strict=True), strict=True)
            for w, (f, y) in zip(problem.weights, rows, strict=True):
                total += w * self._smooth_value([Fraction(each, denominator) for each in f], y, up)
            return max(total / problem.w_denominator, Fraction(0))
        common = denominator * problem.y_denominator
        for column in self.residuals(values, denominator):
            slopes = residuals = [r * self.s_denominator for r in column]
            if self.slope_limits:
                slopes = [
                    min(max(r, low * common), high * common)
                    if self.is_quadratic
                    else (high if r > 0 else low) * common
                    for r, (low, high) in zip(residuals, self.slope_limits, strict=True)
                ]
            doubled = [s * (2 * r - self.is_quadratic * s) for s, r in zip(slopes, residuals, strict=True)]
            total += dot(problem.weights, doubled)
        return total / (2 * problem.w_denominator * (common * self.s_denominator) ** 2)

    def _smooth_value(self, f: list[Fraction], y: Sequence[int], up: bool) -> Fraction:
        """Bound the loss of one row."""
        if self.name == "poisson":
            count = Fraction(y[0], self.problem.y_denominator)
            return exp(f[0], up) - count * (f[0] + 1) + _x_ln_x(count, up)
        # The logistic loss is the softmax loss of the two scores f and 0.
        scores, label = (f, y.index(max(y))) if self.name == "softmax" else ([f[0], Fraction(0)], y[0] < 0)
        top = max(scores)
        return top - scores[label] + ln(sum((exp(each - top, up) for each in scores), Fraction(0)), up)

    def longest_step(self, dual: Table) -> Fraction | None:
        """Return the greatest t for which every dual term is finite, or None if every t will do.

        For the softmax loss, each row of q must sum to 0 and be positive only at the row's own class.
        """
        problem, limits, denominator = self.problem, self.slope_limits, self.s_denominator
        if self.name in ("softmax", "poisson"):
            denominator = problem.y_denominator
            ratios = [
                Fraction(w * y, q)
                for column, targets in zip(dual, problem.targets, strict=True)
                for q, w, y in zip(column, problem.weights, targets, strict=True)
                if q > 0
            ]
        else:
            ratios = [
                Fraction(w * (high if q > 0 else -low), abs(q))
                for q, w, (low, high) in zip(dual[0], problem.weights, limits, strict=bool(limits))
                if q
            ]
        return min(ratios) / (problem.w_denominator * denominator) if ratios else None

    def dual_parabola(self, dual: Table) -> tuple[Fraction, Fraction]:
        """Return a and b such that the dual terms sum to at least t a - t^2 b / 2, if the loss is not smooth."""
        problem = self.problem
        linear = Fraction(sum(map(dot, dual, problem.targets)), problem.y_denominator)
        squares = (
            (q * q * problem.w_denominator << BITS) // w + 1
            for column in (dual if self.is_quadratic else ())
            for q, w in zip(column, problem.weights, strict=True)
        )
        return linear, Fraction(sum(squares), 1 << BITS)

    def smooth_dual(self, dual: Table, t: Fraction) -> Fraction:
        """Return a lower bound on the sum of the dual terms of a smooth loss.

        The term is the entropy of the probabilities y - s for labels, and y ln y - m ln m - s with m = y - s
        for counts.
        """
        problem, total = self.problem, Fraction(0)
        for column, targets in zip(dual, problem.targets, strict=True):
            for q, w, target in zip(column, problem.weights, targets, strict=True):
                s, y = t * Fraction(q * problem.w_denominator, w), Fraction(target, problem.y_denominator)
                if self.name == "logistic":
                    total -= w * (_x_ln_x(s * y, True) + _x_ln_x(1 - s * y, True))
                else:
                    # The softmax takes this form too, because its y ln y is 0 and its s sums to 0 in a row.
                    total += w * (_x_ln_x(y, False) - _x_ln_x(y - s, True) - s)
        return total / problem.w_denominator


def _x_ln_x(x: Fraction, up: bool) -> Fraction:
    """Bound x ln x, which is 0 at x = 0. The logarithm is cut to binary places, to keep long sums short."""
    if not x:
        return x
    scaled = ln(x, up) * (1 << 2 * BITS)
    return x * Fraction(-(-scaled // 1) if up else scaled // 1, 1 << 2 * BITS)
