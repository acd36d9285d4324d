"""The best broken line in least squares: heuristics find a good line, and the dynamic program proves it."""

from contextlib import suppress

import numpy as np

from cvxrelu.numerics import Clock, Floats
from cvxrelu.segmented.proof.model import Budget, OutOfBudget, Rules
from cvxrelu.segmented.proof.program import BrokenLine
from cvxrelu.segmented.proof.search import Points, ProvenSearch
from cvxrelu.segmented.proof.stretches import LAST, Stretches
from cvxrelu.segmented.settings import NEAR_TIE

# In the first greedy fit, this is the number of kinks times the square of the number of sites.
_FIRST_GREEDY_WORK = 2e5
# When a kink is moved, this many sites are tried on each side of it.
_WINDOW_RADIUS = 6


class Search(ProvenSearch):
    """A `ProvenSearch` together with the heuristics that supply it with good lines."""

    _greedy_sites = 0

    def improve(self, goal: float, work: float, clock: Clock) -> None:
        """Work until the goal is `reached`, or the work or the time is used up."""
        self._guess(_FIRST_GREEDY_WORK, Budget(max(work / 4, 1e8), clock.overtime()))
        with suppress(OutOfBudget):
            if self.line.error <= (exact := self.rounding_error):
                # An exact guess may have spent two kinks where one would do.
                budget, near = Budget(work, clock), self._around(self.line, 1)
                self.line = self.program(near, self.rules, exact, budget).best(exact, budget) or self.line
            elif not self.reached(goal):
                self.prove(goal, Budget(0.7 * work, clock))
        if not self.reached(goal):
            self._guess(work / 20, Budget(0.2 * work, clock))
            self._polish(Budget(0.1 * work, clock))

    def _guess(self, work: float, budget: Budget) -> None:
        """Fit greedily with kinks between blocks of rows, and then in ever finer windows round them."""
        kinks, rows = self.rules.kinks, self.rows
        sites = min(max(int(np.sqrt(work / max(kinks, 1))), 3 * kinks), len(rows))
        if not kinks or sites <= self._greedy_sites:
            return
        self._greedy_sites, stride, stretches, error = sites, len(rows) / sites, rows.blocks(sites), 4.0
        near = np.zeros(0)
        with suppress(OutOfBudget):
            while line := self.program(stretches, self.rules, error, budget, near).best(error, budget):
                self.line = min(self.line, line, key=lambda each: each.error)
                if stride <= 1:
                    break
                stride, error = stride / 3, line.error * (1 + 1e-9)
                stretches, near = self._around(line, int(np.ceil(stride))), line.knots[1:-1]

    def _around(self, line: BrokenLine, stride: int) -> Stretches:
        """Return the rows with only a window of sites, `stride` apart, round each kink of a line."""
        centres = np.searchsorted(self.rows.table[:, LAST], line.knots[1:-1], side="right")
        offsets = stride * np.arange(-_WINDOW_RADIUS, _WINDOW_RADIUS + 1)
        return self.rows.only((centres[:, None] + offsets).ravel())

    def _polish(self, budget: Budget) -> None:
        """Move all kinks at once to their best places nearby, for as long as that helps."""
        error = np.inf
        with suppress(OutOfBudget):
            while self.line.error < error:
                error = self.line.error
                # These bounds hold only for kinks within the windows, so they are discarded.
                list(self.raise_threshold(self._around(self.line, 1), error * (1 - 1e-9), budget))


def with_near_ties_equal(x: Floats) -> Floats:
    """Return sorted and scaled x, with each run of nearly tied values replaced by its first."""
    return np.maximum.accumulate(np.where(np.diff(x, prepend=-np.inf) > NEAR_TIE, x, -np.inf))


def least_squares_kinks(
    x: Floats, y: Floats, weights: Floats, rules: Rules, work: float, clock: Clock, goal: float = 1e-6
) -> Floats:
    """Return the best kinks for weighted least squares that this much work finds.

    The rows are sorted by x, and nearly tied x count as equal. The search ends at the relative gap `goal`.
    A jump counts as its two knots.
    """
    search = Search(Points(with_near_ties_equal(x), y, weights / weights.sum()), rules)
    search.improve(goal, work, clock)
    return search.line.knots[1:-1]
