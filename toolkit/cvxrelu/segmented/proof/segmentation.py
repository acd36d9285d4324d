"""Lower bounds from lines that need not meet: the classical segmentation in O(k n^2)."""

import numpy as np

from cvxrelu.numerics import Floats, Ints
from cvxrelu.numerics.compiling import compiled
from cvxrelu.segmented.proof.model import Budget
from cvxrelu.segmented.proof.stretches import ERROR, FIRST, LAST, Stretches, joined, summary

# One compiled call does about this much work at most, so that Ctrl-C and the time limit take effect promptly.
_MAX_WORK_PER_CALL = 5_000_000


def segmentation(
    stretches: Stretches,
    lines: int,
    max_error: float,
    budget: Budget,
    blocks: bool = False,
    min_points: int = 1,
) -> Floats:
    """Return a table whose row l holds the least error before each site with at most l lines.

    Errors above `max_error` are infinite. With `blocks`, the line may also change inside a stretch, whose
    error is then left out. The result then bounds the error for changes at any row. Each line must cover
    `min_points` distinct x, unless it is the only one.
    """
    least = np.full((lines + 1, len(stretches) + 1), np.inf)
    least[0, 0] = 0
    for count in range(1, lines + 1):
        before = np.append(0, least[count - 1, :-1]) if blocks and count > 1 else least[count - 1]
        least[count] = np.minimum(
            before, one_more_line(stretches, before, np.zeros(len(before)), max_error, budget, min_points)
        )
    return least


def one_more_line(
    stretches: Stretches, before: Floats, ahead: Floats, max_error: float, budget: Budget, min_points: int = 1
) -> Floats:
    """Return the least error up to each site with one more line, given the least error `before` each start.

    The result is infinite where it would exceed `max_error` once the error that lies `ahead` is added.
    """
    least, starts = np.full(len(before), np.inf), np.flatnonzero(before[:-1] < np.inf)
    cuts, extend = stretches.cuts, stretches.runnable(_extend)
    first_ends = cuts.searchsorted(cuts + min(min_points, cuts[-1]))
    for chunk in np.array_split(starts, 1 + len(starts) * len(stretches) // _MAX_WORK_PER_CALL):
        budget.spend(extend(stretches.table, chunk, first_ends, before, max_error, least))
    return np.where(least + ahead <= max_error, least, np.inf)


@compiled()
def _extend(
    table: Floats, starts: Ints, first_ends: Ints, before: Floats, max_error: float, least: Floats
) -> int:
    """Extend a line from each start, lower `least` wherever that does better, and return the work.

    A line that starts at site i may end at the sites from first_ends[i] on.
    """
    work = 0
    for index in range(len(starts)):
        i = starts[index]
        line, first_end = summary(table, i), first_ends[i]
        for j in range(i + 1, len(least)):
            error, work = before[i] + line[ERROR], work + 1
            if error < least[j] and j >= first_end:
                least[j] = error
            if error > max_error or j == len(table):
                break
            line = joined(line, summary(table, j), table[j, FIRST] - table[j - 1, LAST])
    return work
