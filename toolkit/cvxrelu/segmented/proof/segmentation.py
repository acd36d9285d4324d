"""Lower bounds from lines that need not meet: the classical segmentation in O(k n^2)."""

import numpy as np

from cvxrelu.numerics import Clock, Floats, Ints
from cvxrelu.numerics.compiling import compiled
from cvxrelu.segmented.proof.stretches import ERROR, FIRST, LAST, Stretches, joined, summary

CHUNK = 5_000_000  # work in one compiled call, which keeps Ctrl-C and the time limit prompt


class OutOfBudget(Exception):
    """The work or the time is used up."""


class Budget:
    """The `work` that is left, counted in lines that are extended by a stretch, and a clock."""

    def __init__(self, work: float, clock: Clock) -> None:
        self.work, self.clock = work, clock

    def spend(self, work: float) -> None:
        self.work -= work
        if self.work < 0 or self.clock.expired:
            raise OutOfBudget


def segmentation(
    stretches: Stretches, lines: int, ceiling: float, budget: Budget, blocks: bool = False
) -> Floats:
    """Return the least error before each site, in row l with at most l lines. Errors above `ceiling` are infinite.

    With `blocks` the lines may change inside a stretch, which is then left out. That bounds the error on the rows.
    """
    least = np.full((lines + 1, len(stretches) + 1), np.inf)
    least[0, 0] = 0
    for count in range(1, lines + 1):
        before = np.append(0, least[count - 1, :-1]) if blocks and count > 1 else least[count - 1]
        least[count] = np.minimum(
            before, one_more_line(stretches, before, np.zeros(len(before)), ceiling, budget)
        )
    return least


def one_more_line(
    stretches: Stretches, before: Floats, ahead: Floats, ceiling: float, budget: Budget
) -> Floats:
    """Return the least error up to each site, given that up to the line's start.

    It is infinite where it exceeds the ceiling with the error that lies `ahead` added.
    """
    least, starts = np.full(len(before), np.inf), np.flatnonzero(before[:-1] < np.inf)
    for chunk in np.array_split(starts, 1 + len(starts) * len(stretches) // CHUNK):
        budget.spend(_extend(stretches.table, chunk, before, ceiling, least))
    return np.where(least + ahead <= ceiling, least, np.inf)


@compiled()
def _extend(table: Floats, starts: Ints, before: Floats, ceiling: float, least: Floats) -> int:
    work = 0
    for index in range(len(starts)):
        i = starts[index]
        line = summary(table, i)
        for j in range(i + 1, len(least)):
            error, work = before[i] + line[ERROR], work + 1
            if error < least[j]:
                least[j] = error
            if error > ceiling or j == len(table):
                break
            line = joined(line, summary(table, j), table[j, FIRST] - table[j - 1, LAST])
    return work
