"""Stretches of consecutive rows, summarised so that the error of any line on them is known.

A *summary* is a tuple of the first seven columns below. A line f has the weighted squared error
ERROR + WEIGHT (f(mean x) - MEAN)^2 + SPREAD (f' - SLOPE)^2. HEAD and TAIL are the distances from the mean of
x to the first and the last x. Positions enter only as such distances, and errors only as sums of squares, so
nothing cancels however close the points are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar, cast

import numpy as np

from cvxrelu.numerics import Floats, Ints
from cvxrelu.numerics.compiling import compiled

WEIGHT, HEAD, TAIL, MEAN, SPREAD, SLOPE, ERROR, FIRST, LAST = range(9)
Summary = tuple[float, float, float, float, float, float, float]
Kernel = TypeVar("Kernel", bound=Callable[..., object])


@dataclass(frozen=True)
class Stretches:
    """A sequence of stretches, with one row of the `table` for each.

    The *site* i lies before stretch i, and has `cuts[i]` distinct x on its left.
    """

    table: Floats
    cuts: Ints

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats) -> tuple[Self, float]:
        """Return one stretch for each distinct x of sorted rows, and the error that remains within them."""
        table = np.zeros((len(x), 9))
        table[:, WEIGHT], table[:, MEAN], table[:, FIRST], table[:, LAST] = weights, y, x, x
        table = _grouped(table, np.flatnonzero(np.diff(x, prepend=-np.inf, append=np.inf)))
        scatter = float(table[:, ERROR].sum())
        table[:, ERROR] = 0
        return cls(table, np.arange(len(table) + 1)), scatter

    def __len__(self) -> int:
        return len(self.table)

    def runnable(self, kernel: Kernel) -> Kernel:
        """Return a kernel, or for a table in extended precision, which Numba lacks, its Python source."""
        return kernel if self.table.dtype.char == "d" else cast(Kernel, kernel.py_func)  # type: ignore[attr-defined]

    def only(self, sites: Ints) -> "Stretches":
        """Keep only these sites and the two ends, and join the stretches between them."""
        sites = np.union1d(np.clip(sites, 0, len(self)), [0, len(self)]).astype(np.intp)
        return Stretches(_grouped(self.table, sites), self.cuts[sites])

    def blocks(self, count: int) -> "Stretches":
        """Join the stretches into at most `count` blocks of about equal length."""
        return self.only(np.linspace(0, len(self), min(count, len(self)) + 1).round().astype(np.intp))

    def levelled(self) -> "Stretches":
        """Return the stretches of the same rows with all x equal, on which the best line is a constant."""
        table = np.zeros_like(self.table)
        table[:, [WEIGHT, MEAN]] = self.table[:, [WEIGHT, MEAN]]
        table[:, ERROR] = self.table[:, ERROR] + self.table[:, SPREAD] * self.table[:, SLOPE] ** 2
        return Stretches(table, self.cuts)

    def mirrored(self) -> "Stretches":
        """Return the stretches of the same rows with x negated."""
        table = self.table[::-1, [WEIGHT, TAIL, HEAD, MEAN, SPREAD, SLOPE, ERROR, LAST, FIRST]]
        return Stretches(
            np.ascontiguousarray(table * [1, 1, 1, 1, 1, -1, 1, -1, -1]), self.cuts[-1] - self.cuts[::-1]
        )


def _grouped(table: Floats, sites: Ints) -> Floats:
    """Return the table in which the stretches between neighbouring `sites` are joined."""
    if len(sites) > len(table):
        return table
    grouped = np.empty((len(sites) - 1, 9))
    _group(table, sites, grouped)
    grouped[:, FIRST], grouped[:, LAST] = table[sites[:-1], FIRST], table[sites[1:] - 1, LAST]
    return grouped


@compiled(inner=True)
def summary(table: Floats, i: int) -> Summary:
    return table[i, 0], table[i, 1], table[i, 2], table[i, 3], table[i, 4], table[i, 5], table[i, 6]


@compiled(inner=True)
def joined(left: Summary, right: Summary, gap: float) -> Summary:
    """Return the summary of two stretches that are `gap` apart."""
    w1, head, tail, y1, s1, b1, e1 = left
    w2, inner, outer, y2, s2, b2, e2 = right
    inverse = 1 / (w1 + w2)
    dx, dy, between = tail + gap + inner, y2 - y1, w1 * w2 * inverse
    spread = s1 + s2 + between * dx * dx
    slope = (s1 * b1 + s2 * b2 + between * dx * dy) / spread if spread > 0 else 0.0
    d1, d2, offset = b1 - slope, b2 - slope, dy - slope * dx
    error = e1 + e2 + s1 * d1 * d1 + s2 * d2 * d2 + between * offset * offset
    mean = (w1 * y1 + w2 * y2) * inverse
    return w1 + w2, head + w2 * inverse * dx, outer + w1 * inverse * dx, mean, spread, slope, error


@compiled()
def _group(table: Floats, sites: Ints, grouped: Floats) -> None:
    for group in range(len(grouped)):
        whole = summary(table, sites[group])
        for i in range(sites[group] + 1, sites[group + 1]):
            whole = joined(whole, summary(table, i), table[i, FIRST] - table[i - 1, LAST])
        for column in range(7):
            grouped[group, column] = whole[column]
