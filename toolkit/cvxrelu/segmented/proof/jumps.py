"""The best lines or constants with jumps between them, which is the classical segmentation problem."""

import numpy as np

from cvxrelu.numerics import Floats
from cvxrelu.segmented.proof.model import Budget, Rules
from cvxrelu.segmented.proof.program import BrokenLine, deflated
from cvxrelu.segmented.proof.segmentation import one_more_line, segmentation
from cvxrelu.segmented.proof.stretches import FIRST, HEAD, LAST, MEAN, SLOPE, TAIL, Stretches


class JumpProgram:
    """The dynamic program for rules with jumps, which may lie at the sites of some stretches.

    It takes the place of a `Program`. The pieces are independent of one another, so one table holds the
    optimum itself, and there is no need for a greedy form that stays `near` some kinks.
    """

    def __init__(
        self, stretches: Stretches, rules: Rules, max_error: float, budget: Budget, near: Floats | None = None
    ) -> None:
        self.stretches, self.rules = stretches, rules
        self._fitted = stretches.levelled() if rules.steps else stretches
        self._least = segmentation(
            self._fitted, rules.kinks + 1, max_error, budget, min_points=rules.min_points
        )
        self.bound = min(float(self._least[-1, -1]), max_error)

    def best(self, threshold: float, budget: Budget) -> BrokenLine | None:
        """Return the best line if its error is within the threshold."""
        totals, end = self._least[:, -1], len(self.stretches)
        if totals[-1] > threshold:
            return None
        # Further jumps must gain more than rounding.
        lines = next(n for n, total in enumerate(totals) if deflated(total, 0) <= totals[-1])
        sites, mirrored = [end], self._fitted.mirrored()
        for before in self._least[lines - 1 : 0 : -1]:
            if sites[-1]:
                start = np.where(np.arange(end + 1) == end - sites[-1], 0, np.inf)
                errors = one_more_line(mirrored, start, np.zeros(end + 1), 4.0, budget, self.rules.min_points)
                sites.append(int(np.argmin(before + errors[::-1])))
        pieces = self.stretches.only(np.array(sites)).table
        slopes = pieces[:, [SLOPE]] * (not self.rules.steps)
        heights = pieces[:, [MEAN]] + slopes * pieces[:, [HEAD, TAIL]] * [-1, 1]
        return BrokenLine(pieces[:, [FIRST, LAST]].ravel(), heights.ravel(), float(totals[lines]))
