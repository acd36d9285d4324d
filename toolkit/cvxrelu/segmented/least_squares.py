"""The best broken line in least squares: a good fit first, and then the proof, within a budget."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cvxrelu.core import Network
from cvxrelu.numerics import UNIT_ROUNDOFF, Clock, Floats
from cvxrelu.numerics.rounding import exact_centre
from cvxrelu.segmented.proof.program import BrokenLine, Program, Rules, deflated, localised, rounding
from cvxrelu.segmented.proof.segmentation import Budget, OutOfBudget
from cvxrelu.segmented.proof.stretches import LAST, Stretches

_FIRST_WORK = 2e5  # kinks times the square of the number of sites in the first greedy fit
_WINDOW = 6  # sites on each side of a kink, when it is moved
_CHEAP = 1e6  # the work of a threshold after which the next may be twice as far from the first bound
_BLOCK = 8  # the fewest rows in one


def unit_scale(values: Floats) -> tuple[float, float]:
    """Return a shift and a scale that bring the values into [-1, 1] without rounding."""
    shift = float(exact_centre(values))
    return shift, float(np.ldexp(1.0, np.frexp(np.abs(values - shift).max())[1]))


class Points:
    """Sorted rows with weights of sum 1, as the dynamic program takes them. Its errors are in their own units."""

    def __init__(self, x: Floats, y: Floats, weights: Floats) -> None:
        self._shift, self._scale = unit_scale(y)
        self.stretches, self.scatter = Stretches.of(x, (y - self._shift) / self._scale, weights)
        self.count = len(x)

    def bound(self, error: float) -> float:
        """Turn the program's bound on the error into a proven one on half the weighted mean square."""
        return deflated(error + self.scatter, self.count) * self._scale**2 / 2 * (1 - 4 * UNIT_ROUNDOFF)

    @property
    def floor(self) -> float:
        """Half a mean square that the program cannot tell from 0."""
        return (2 * rounding(self.count) * self._scale + 16 * UNIT_ROUNDOFF * abs(self._shift)) ** 2 / 2

    def network(self, line: BrokenLine) -> Network:
        """Return a broken line in the units of y."""
        apart = np.diff(line.knots, prepend=-np.inf) > 0
        knots, heights = line.knots[apart], line.heights[apart] * self._scale
        slopes = np.diff(heights) / np.diff(knots) if len(knots) > 1 else np.zeros(1)
        intercept = heights[0] - slopes[0] * knots[0] + self._shift
        return Network(
            np.ones(len(slopes) - 1), -knots[1:-1], np.diff(slopes), slope=slopes[:1], intercept=intercept
        )


class Search:
    """The best `line` so far under some rules, and a `bound` on the error of all others. Both only ever improve."""

    def __init__(self, points: Points, rules: Rules, clock: Clock, start: BrokenLine | None = None) -> None:
        self.points, self.rows, self.clock, self.bound = points, points.stretches, clock, 0.0
        self.rules = rules._replace(kinks=max(min(rules.kinks, len(self.rows) - 2), 0))
        self.line = start or self._straight()
        self._greedy_sites, self._noise = 0, rounding(points.count) ** 2

    def _straight(self) -> BrokenLine:
        unlimited = Budget(np.inf, Clock())
        line = Program(self.rows.blocks(1), self.rules._replace(kinks=0), 4.0, unlimited).best(4.0, unlimited)
        assert line is not None  # |y| <= 1
        return line

    def reached(self, goal: float) -> bool:
        """Whether the bound is within this share of the line's error, or that error is only rounding."""
        return self.bound >= self._threshold(goal) or self.line.error <= self._noise

    def improve(self, goal: float, work: float) -> None:
        """Work until the goal is `reached`, or the work or the time is used up."""
        self._guess(_FIRST_WORK, Budget(max(work / 4, 1e8), self.clock.overtime()))
        with suppress(OutOfBudget):
            if self.line.error <= self._noise:  # an exact guess may have spent two kinks where one would do
                budget, near = Budget(work, self.clock), self._around(self.line, 1)
                self.line = (
                    Program(near, self.rules, self._noise, budget).best(self._noise, budget) or self.line
                )
            elif not self.reached(goal):
                self._prove(goal, Budget(0.7 * work, self.clock))
        if not self.reached(goal):
            self._guess(work / 20, Budget(0.2 * work, self.clock))
            self._polish(Budget(0.1 * work, self.clock))

    def _threshold(self, goal: float) -> float:
        return self.line.error - goal * (self.line.error + self.points.scatter)

    def _guess(self, work: float, budget: Budget) -> None:
        """Fit greedily with kinks between blocks, and then within ever finer windows round them."""
        kinks, rows = self.rules.kinks, self.rows
        sites = min(max(int(np.sqrt(work / max(kinks, 1))), 3 * kinks), len(rows))
        if not kinks or sites <= self._greedy_sites:
            return
        self._greedy_sites, stride, stretches, error = sites, len(rows) / sites, rows.blocks(sites), 4.0
        with suppress(OutOfBudget):
            while (
                line := Program(stretches, self.rules, error, budget, greedy=True).best(error, budget)
            ) is not None:
                self.line = min(self.line, line, key=lambda each: each.error)
                if stride <= 1:
                    break
                stride, error = stride / 3, line.error * (1 + 1e-9)
                stretches = self._around(line, int(np.ceil(stride)))

    def _around(self, line: BrokenLine, stride: int) -> Stretches:
        centres = np.searchsorted(self.rows.table[:, LAST], line.knots[1:-1], side="right")
        return self.rows.only((centres[:, None] + stride * np.arange(-_WINDOW, _WINDOW + 1)).ravel())

    def _polish(self, budget: Budget) -> None:
        """Move all kinks at once to their exact best nearby, for as long as that helps."""
        error = np.inf
        with suppress(OutOfBudget):
            while self.line.error < error:
                error = self.line.error
                for _ in self._climb(self._around(self.line, 1), error * (1 - 1e-9), budget):
                    pass

    def _prove(self, goal: float, budget: Budget) -> None:
        kinks, rows, ceiling = self.rules.kinks, self.rows, self._threshold(goal)
        count = min(len(rows) // _BLOCK, int(np.sqrt(budget.work / (8 * (kinks + 1)))))
        if count > 2 * kinks:
            bound, rows = localised(rows, kinks, ceiling, count, budget)
            self.bound = max(self.bound, bound)
        if not self.reached(goal) and (kinks + 1) * len(rows) ** 2 / 8 <= budget.work:
            for bound in self._climb(rows, ceiling, budget):
                self.bound = max(self.bound, bound)

    def _climb(self, stretches: Stretches, ceiling: float, budget: Budget) -> Iterator[float]:
        """Raise the threshold until it admits a fit or meets the ceiling. Yield each bound for kinks at these sites.

        The work grows steeply with the threshold, so one that is far above the optimum would be wasted.
        """
        program = Program(stretches, self.rules, ceiling, budget)
        first = program.bound
        excess = max(
            first * self.rules.kinks / len(self.rows), (ceiling - first) / 64, 1.2 * (self.bound - first)
        )
        exact = [self._noise] if first <= self._noise else []  # an exact fit is quickly found
        yield first
        while program.bound < ceiling:
            before = budget.work
            line = program.best(min(exact.pop() if exact else first + excess, ceiling), budget)
            self.line = line or self.line
            yield program.bound
            if line is not None:
                return
            excess *= 2 if before - budget.work < _CHEAP else 1.3
