"""Run the dynamic program on a set of rows, and keep account of the bound that it proves."""

from collections.abc import Iterator

import numpy as np

from cvxrelu.core import Bound, Network
from cvxrelu.numerics import UNIT_ROUNDOFF, Clock, Floats
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.segmented.proof.jumps import JumpProgram
from cvxrelu.segmented.proof.model import Budget, Rules
from cvxrelu.segmented.proof.program import BrokenLine, Program, deflated, localised, rounding
from cvxrelu.segmented.proof.stretches import Stretches

# After a threshold that took less work than this, the next one is twice as far above the first bound.
_MAX_WORK_FOR_DOUBLING = 1e6
_MIN_ROWS_PER_BLOCK = 8
_MIN_HALVED_GAP = 1e-4


def unit_scale(values: Floats) -> tuple[float, float]:
    """Return a shift and a scale that bring the values into [-1, 1] without rounding."""
    shift = float(exact_centre(values))
    return shift, float(np.ldexp(1.0, np.frexp(np.abs(values - shift).max())[1]))


class Points:
    """Sorted rows whose weights sum to 1, in the form that the dynamic program takes.

    The program sees y scaled into [-1, 1], and its *error* is the weighted sum of squares in those units.
    That error leaves out the `scatter` among rows of equal x, which no line can reduce.
    """

    def __init__(self, x: Floats, y: Floats, weights: Floats) -> None:
        self._shift, self._scale = unit_scale(y)
        self.rows = x, (y - self._shift) / self._scale, weights
        self.stretches, self.scatter = Stretches.of(*self.rows)
        self.count = len(x)

    def bound(self, error: float) -> Bound:
        """Turn the program's bound on the error into a proven bound on half the weighted mean square."""
        return self.exact_bound(deflated(error + self.scatter, self.count))

    def exact_bound(self, error: float) -> Bound:
        """Do the same for a bound on the exact error, which includes the scatter."""
        bound = error * self._scale**2 / 2 * (1 - 4 * UNIT_ROUNDOFF)
        floor = (2 * rounding(self.count) * self._scale + 16 * UNIT_ROUNDOFF * abs(self._shift)) ** 2 / 2
        return Bound(bound, gap_floor=floor)

    def network(self, line: BrokenLine) -> Network:
        """Return a broken line as a network in the units of y."""
        apart = np.diff(line.knots, prepend=-np.inf) > 0
        knots, heights = line.knots[apart], line.heights[apart] * self._scale
        slopes = np.diff(heights) / np.diff(knots) if len(knots) > 1 else np.zeros(1)
        intercept = heights[0] - slopes[0] * knots[0] + self._shift
        return Network(
            np.ones(len(slopes) - 1), -knots[1:-1], np.diff(slopes), slope=slopes[:1], intercept=intercept
        )


class ProvenSearch:
    """The best `line` so far under some rules, and a proven `bound` on the error of every such line.

    Only `prove` raises the bound. A heuristic may replace the line, which affects the work that a proof takes
    but not its validity. A `goal` is a relative gap between the line's error and the bound.
    """

    def __init__(self, points: Points, rules: Rules, start: BrokenLine | None = None) -> None:
        self.points, self.rows, self.bound = points, points.stretches, 0.0
        self.rules = rules._replace(kinks=max(min(rules.kinks, len(self.rows) - 2), 0))
        self.program = JumpProgram if rules.jumps else Program
        self.line = start or self._straight_line()
        self.rounding_error = rounding(points.count) ** 2

    def _straight_line(self) -> BrokenLine:
        unlimited = Budget(np.inf, Clock())
        line = self.program(self.rows.blocks(1), self.rules._replace(kinks=0), 4.0, unlimited).best(
            4.0, unlimited
        )
        # Because |y| <= 1, the best line's error is below 4.
        assert line is not None
        return line

    def reached(self, goal: float) -> bool:
        """Return whether the gap is within the goal, or the line's error is only rounding."""
        return self.bound >= self._needed_bound(goal) or self.line.error <= self.rounding_error

    def _needed_bound(self, goal: float) -> float:
        return self.line.error - goal * (self.line.error + self.points.scatter)

    def prove(self, goal: float, budget: Budget) -> None:
        """Raise the bound towards the goal: first on blocks of rows, and then on the remaining sites."""
        kinks, rows, max_error = self.rules.kinks, self.rows, self._needed_bound(goal)
        count = min(len(rows) // _MIN_ROWS_PER_BLOCK, int(np.sqrt(budget.work / (8 * (kinks + 1)))))
        if count > 2 * kinks:
            bound, rows = localised(rows, self.rules, max_error, count, budget)
            self.bound = max(self.bound, bound)
        if not self.reached(goal) and (kinks + 1) * len(rows) ** 2 / 8 <= budget.work:
            for bound in self.raise_threshold(rows, max_error, budget):
                self.bound = max(self.bound, bound)

    def raise_threshold(self, stretches: Stretches, max_error: float, budget: Budget) -> Iterator[float]:
        """Raise the program's threshold until it admits a line, which is then kept, or reaches `max_error`.

        Each value that is yielded bounds the error of the lines with kinks at the sites of these stretches.
        The work grows steeply with the threshold, so a threshold far above the optimum would be wasteful.
        """
        program = self.program(stretches, self.rules, max_error, budget)
        first = program.bound
        excess = max(
            first * self.rules.kinks / len(self.rows), (max_error - first) / 64, 1.2 * (self.bound - first)
        )
        # If an exact fit is possible, it is tried first, because it is found quickly.
        exact = [self.rounding_error] if first <= self.rounding_error else []
        yield first
        while program.bound < max_error:
            before = budget.work
            threshold = min(exact.pop() if exact else first + excess, max_error)
            rest = max_error - program.bound
            # If one run could use up the budget, the last stretch is approached in halves, so that little is
            # lost.
            if (
                len(stretches) ** 2 > budget.work
                and rest > _MIN_HALVED_GAP * max_error
                and not self.rules.jumps
            ):
                threshold = min(threshold, program.bound + rest / 2)
            line = program.best(threshold, budget)
            self.line = line or self.line
            yield program.bound
            if line is not None:
                return
            excess *= 2 if before - budget.work < _MAX_WORK_FOR_DOUBLING else 1.3
