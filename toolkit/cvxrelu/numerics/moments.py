"""The least-squares lines of stretches of sorted rows, in far less than O(K) for a few stretches."""

from functools import cached_property, partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics.arrays import Floats, Ints, by_row, group_sums

_FEW_ROWS = 10_000  # below this, a pass over all rows is quicker than the bookkeeping of blocks


class SegmentFits(NamedTuple):
    """For each stretch: its weight, the means of x and y, sum w (x - mean)^2, the slope, and sum w error^2."""

    mass: Floats
    centre: Floats
    level: Floats
    spread: Floats
    slope: Floats
    rest: Floats


class Moments:
    """Sorted inputs `x` with their `weights` and `values`.

    Blocks of rows are summed up once, so that only those with a cut are opened again. Running sums
    would be quicker still, but their differences lose the spread of a short stretch to cancellation.
    """

    def __init__(self, x: Floats, weights: Floats, values: Floats) -> None:
        self.x, self._columns = x, (weights, x, values)
        self._block = isqrt(len(x) // 64)

    def between(self, cuts: Ints) -> SegmentFits:
        """Return the fits between rising row numbers, the first 0 and the last K."""
        size, count = self._block, cuts[-1]
        if count < _FEW_ROWS or 2 * size * len(cuts) > count:
            return _joined(cuts, *self._columns)
        edges, whole = self._blocks
        opened = np.unique(cuts[:-1] // size)
        rows = (opened[:, None] * size + np.arange(size)).ravel()
        rows = rows[rows < count]
        firsts = np.union1d(opened * size, cuts[:-1])
        parts = _joined(
            np.append(np.searchsorted(rows, firsts), len(rows)), *(a[rows] for a in self._columns)
        )
        # The first part of an opened block takes its place, and the others go in behind it.
        table, parts_table, later = whole.copy(), np.array(parts), firsts % size > 0
        table[:, opened] = parts_table[:, ~later]
        places = firsts[later] // size + 1
        table = np.insert(table, places, parts_table[:, later], axis=1)
        return _joined(np.searchsorted(np.insert(edges, places, firsts[later]), cuts), *table)

    @cached_property
    def _blocks(self) -> tuple[Ints, Floats]:
        count = len(self._columns[0])
        edges = np.append(np.arange(0, count, self._block), count)
        return edges, np.array(_joined(edges, *self._columns))


def summarised(groups: Ints, x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return two rows (x, y, weight) for each group, on which every line has the same squared error, less a constant.

    They lie on the group's least-squares line, one standard deviation of x from its centre.
    The groups are numbered from 0, and none is empty.
    """
    total = partial(group_sums, groups, count=0)
    mass = total(weights)
    centre, level = (by_row(1 / mass, total(by_row(weights, each))) for each in (x, y))
    distances = x - centre[groups]
    moments = weights * distances
    deviation = np.sqrt(total(moments * distances) / mass)
    rise = by_row(
        1 / (mass * np.where(deviation > 0, deviation, np.inf)), total(by_row(moments, y - level[groups]))
    )
    sides = np.tile([-1.0, 1.0], len(mass))
    x, y = (
        a.repeat(2, axis=0) + by_row(sides, b.repeat(2, axis=0))
        for a, b in ((centre, deviation), (level, rise))
    )
    return x, y, mass.repeat(2) / 2


def _joined(cuts: Ints, weights: Floats, x: Floats, y: Floats, *inner: Floats) -> SegmentFits:
    """Join the rows between cuts. They may be stretches themselves, whose last three figures are `inner`."""
    starts, counts, total = cuts[:-1], cuts[1:] - cuts[:-1], np.add.reduceat
    mass = total(weights, starts)
    centre, level = total(weights * x, starts) / mass, total(weights * y, starts) / mass
    dx, dy = x - centre.repeat(counts), y - level.repeat(counts)
    moments = weights * dx
    squares, products = moments * dx, moments * dy
    if inner:
        squares, products = squares + inner[0], products + inner[0] * inner[1]
    spread = total(squares, starts)
    slope = total(products, starts) / (spread + (spread == 0))
    slopes = slope.repeat(counts)
    errors = weights * (dy - slopes * dx) ** 2
    if inner:
        errors += inner[0] * (inner[1] - slopes) ** 2 + inner[2]
    return SegmentFits(mass, centre, level, spread, slope, total(errors, starts))
