"""Least-squares lines on segments of sorted rows. For a few segments they cost far less than O(K)."""

from functools import cached_property, partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics.arrays import Floats, Ints, group_sums, scale_rows

# With fewer rows than this, one pass over all of them is quicker than the bookkeeping for blocks.
_MIN_ROWS_FOR_BLOCKS = 10_000


class SegmentFits(NamedTuple):
    """The weighted least-squares line of each segment of the rows, with one entry per segment in each array.

    Attributes
    ----------
    mass
        The total weight, sum w.
    centre, level
        The weighted means of x and of y.
    spread
        The sum of w (x - centre)^2.
    slope
        The slope of the line, which passes through (centre, level).
    rest
        The residual sum of squares, sum w (y - line)^2.
    """

    mass: Floats
    centre: Floats
    level: Floats
    spread: Floats
    slope: Floats
    rest: Floats


class Moments:
    """Sorted inputs `x` with their `weights` and target `values`, prepared for fitting lines to segments.

    The rows are divided into blocks, and each block is summarised once. A query then reads the rows of only
    those blocks that contain a cut. Running sums would be quicker still, but their differences lose the
    spread of a short segment to cancellation.
    """

    def __init__(self, x: Floats, weights: Floats, values: Floats) -> None:
        self.x, self._columns = x, (weights, x, values)
        self._block_size = isqrt(len(x) // 64)

    def between(self, cuts: Ints) -> SegmentFits:
        """Return the fit of each segment between `cuts`, which are increasing row numbers from 0 to K."""
        size, count = self._block_size, cuts[-1]
        if count < _MIN_ROWS_FOR_BLOCKS or 2 * size * len(cuts) > count:
            return _fit_segments(cuts, *self._columns)
        edges, block_fits = self._blocks
        cut_blocks = np.unique(cuts[:-1] // size)
        rows = (cut_blocks[:, None] * size + np.arange(size)).ravel()
        rows = rows[rows < count]
        first_rows = np.union1d(cut_blocks * size, cuts[:-1])
        parts = _fit_segments(
            np.append(np.searchsorted(rows, first_rows), len(rows)), *(a[rows] for a in self._columns)
        )
        # The table has a column for each block. The first part of a block that is cut replaces that block,
        # and its other parts are inserted after it.
        table, parts_table, is_later_part = block_fits.copy(), np.array(parts), first_rows % size > 0
        table[:, cut_blocks] = parts_table[:, ~is_later_part]
        places = first_rows[is_later_part] // size + 1
        table = np.insert(table, places, parts_table[:, is_later_part], axis=1)
        return _fit_segments(
            np.searchsorted(np.insert(edges, places, first_rows[is_later_part]), cuts), *table
        )

    @cached_property
    def _blocks(self) -> tuple[Ints, Floats]:
        """The row numbers that bound the blocks, and a table of their `SegmentFits`, one column per block."""
        count = len(self._columns[0])
        edges = np.append(np.arange(0, count, self._block_size), count)
        return edges, np.array(_fit_segments(edges, *self._columns))


def two_rows_per_group(groups: Ints, x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Replace each group of rows by two rows, and return their x, y and weights.

    Every line has the same weighted squared error on the two rows as on the group, up to a constant. The two
    rows lie on the group's least-squares line, one standard deviation of x to either side of its centre.
    `groups` gives the group of each row. The groups are numbered from 0, and none may be empty.
    """
    total = partial(group_sums, groups, count=0)
    mass = total(weights)
    centre, level = (scale_rows(1 / mass, total(scale_rows(weights, each))) for each in (x, y))
    distances = x - centre[groups]
    moments = weights * distances
    deviation = np.sqrt(total(moments * distances) / mass)
    rise = scale_rows(
        1 / (mass * np.where(deviation > 0, deviation, np.inf)), total(scale_rows(moments, y - level[groups]))
    )
    sides = np.tile([-1.0, 1.0], len(mass))
    x, y = (
        a.repeat(2, axis=0) + scale_rows(sides, b.repeat(2, axis=0))
        for a, b in ((centre, deviation), (level, rise))
    )
    return x, y, mass.repeat(2) / 2


def _fit_segments(cuts: Ints, weights: Floats, x: Floats, y: Floats, *within: Floats) -> SegmentFits:
    """Return the least-squares line of the rows between each pair of neighbouring `cuts`.

    Each row may itself summarise a segment. Then `weights`, `x` and `y` are its mass, centre and level, and
    `within` holds the other three fields of its `SegmentFits`.
    """
    starts, counts, total = cuts[:-1], cuts[1:] - cuts[:-1], np.add.reduceat
    mass = total(weights, starts)
    centre, level = total(weights * x, starts) / mass, total(weights * y, starts) / mass
    dx, dy = x - centre.repeat(counts), y - level.repeat(counts)
    moments = weights * dx
    squares, products = moments * dx, moments * dy
    if within:
        squares, products = squares + within[0], products + within[0] * within[1]
    spread = total(squares, starts)
    slope = total(products, starts) / (spread + (spread == 0))
    slopes = slope.repeat(counts)
    errors = weights * (dy - slopes * dx) ** 2
    if within:
        errors += within[0] * (within[1] - slopes) ** 2 + within[2]
    return SegmentFits(mass, centre, level, spread, slope, total(errors, starts))
