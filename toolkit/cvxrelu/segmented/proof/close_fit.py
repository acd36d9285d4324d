"""A tighter bound for a line that fits so closely that the program's rounding margin decides its gap.

Such a line leaves only a few sites at which a rival can have a kink. The program then runs once more on the
stretches between those sites. It makes few joins there, and is short enough to run in extended precision.
"""

from contextlib import suppress
from itertools import pairwise

import numpy as np

from cvxrelu.numerics import EXTENDED_ROUNDOFF, UNIT_ROUNDOFF, Floats, extended
from cvxrelu.segmented.proof.model import Budget, OutOfBudget
from cvxrelu.segmented.proof.program import Program, deflated, localised, rounding
from cvxrelu.segmented.proof.search import Points, ProvenSearch
from cvxrelu.segmented.proof.stretches import FIRST, Stretches

_MAX_STRETCHES = 400
# A step of the program costs about this many times more in Python than it does when it is compiled.
_PYTHON_SLOWDOWN = 100
# NumPy sums in pairs, so a summary of any number of rows errs less than this many joins would.
_JOINS_PER_SUMMARY = 32


def close_bound(search: ProvenSearch, budget: Budget) -> float:
    """Return a bound on the exact error, scatter included, of every line that keeps the search's rules.

    It is 0 if too many sites remain, as they do if the rules allow more kinks than the data have.
    """
    points, rules, rows = search.points, search.rules, search.rows
    # This exceeds the error of the search's line by more than rounding can take off it again.
    total = (np.sqrt(search.line.error + points.scatter) + 4 * rounding(points.count)) ** 2 * 1.001
    # A kernel may divide by 0, which is silent only when it is compiled.
    with suppress(OutOfBudget), np.errstate(all="ignore"):
        count = min(len(rows), int(np.sqrt(budget.work / (4 * (rules.kinks + 1)))) + 1)
        near = localised(rows, rules, total - points.scatter, count, budget)[1]
        if len(near) <= _MAX_STRETCHES:
            budget = Budget(budget.work / _PYTHON_SLOWDOWN, budget.clock)
            program = search.program(_in_extended_precision(near, points), rules, total, budget)
            if isinstance(program, Program):
                program.best(total, budget)
            # Errors, unlike heights, are still kept in ordinary precision.
            margin = rounding(len(near) + _JOINS_PER_SUMMARY)
            root = np.sqrt(program.bound) * (1 - margin) - margin * EXTENDED_ROUNDOFF / UNIT_ROUNDOFF
            return min(float(max(root, 0) ** 2), deflated(total, points.count))
    return 0.0


def _in_extended_precision(stretches: Stretches, points: Points) -> Stretches:
    """Summarise the same stretches again from their rows. The errors then include the scatter."""
    edges = np.append(points.rows[0].searchsorted(stretches.table[:, FIRST]), points.count)
    table = [_summary(*(extended(each[start:end]) for each in points.rows)) for start, end in pairwise(edges)]
    return Stretches(extended(np.array(table)), stretches.cuts)


def _summary(x: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the row of a table of stretches for some sorted rows."""
    weight, offsets = weights.sum(), x - x[0]
    head, tail, mean = (np.sum(weights * each) / weight for each in (offsets, x[-1] - x, y))
    dx, dy = offsets - head, y - mean
    spread = np.sum(weights * dx * dx)
    slope = np.sum(weights * dx * dy) / spread if spread > 0 else spread
    return np.array(
        [weight, head, tail, mean, spread, slope, np.sum(weights * (dy - slope * dx) ** 2), *x[[0, -1]]]
    )
