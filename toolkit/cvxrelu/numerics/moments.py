"""Least-squares lines on segments of sorted rows. For a few segments they cost far less than O(K)."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics.arrays import Floats, Ints, group_sums, scale_rows

# With fewer rows than this, one pass over all of them is quicker than the bookkeeping for blocks.
_MIN_ROWS_FOR_BLOCKS = 10_000
# A block has this many rows, or this many blocks of the level below.
_BLOCK_SIZE = 16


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

    The rows are divided into blocks, those blocks into larger ones, and so on, and each block is summarised
    once. A segment is then made up of a few blocks of each level. Running sums would be quicker still, but their
    differences lose the spread of a short segment to cancellation.
    """

    def __init__(self, x: Floats, weights: Floats, values: Floats) -> None:
        self.x, self._columns = x, (weights, x, values)

    def between(self, cuts: Ints) -> SegmentFits:
        """Return the fit of each segment between `cuts`, which are increasing row numbers from 0 to K."""
        if cuts[-1] < _MIN_ROWS_FOR_BLOCKS or 4 * _BLOCK_SIZE * len(cuts) > cuts[-1]:
            return _fit_segments(cuts, *self._columns)
        table, level_starts = self._blocks
        # At each level, a segment contains the whole blocks from `first` up to `stop`. It takes those at either end
        # that make up no whole block of the next level.
        sizes = _BLOCK_SIZE ** np.arange(len(level_starts) + 1)
        first, stop = -(-cuts[:-1, None] // sizes), cuts[1:, None] // sizes
        left_stop = np.minimum(first[:, 1:] * _BLOCK_SIZE, stop[:, :-1])
        right_first = np.maximum(stop[:, 1:] * _BLOCK_SIZE, left_stop)
        starts = np.hstack([first[:, :-1] + level_starts, right_first + level_starts]).ravel()
        counts = np.hstack([np.maximum(left_stop - first[:, :-1], 0), stop[:, :-1] - right_first]).ravel()
        ends = counts.cumsum()
        taken = np.arange(ends[-1]) + (starts - ends + counts).repeat(counts)
        return _fit_segments(np.append(0, ends.reshape(len(first), -1)[:, -1]), *table.take(taken, axis=1))

    @cached_property
    def _blocks(self) -> tuple[Floats, Ints]:
        """A table of `SegmentFits` with a column for each row and each block, and the first column of each level."""
        counts = [len(self.x)]
        while counts[-1] >= _BLOCK_SIZE:
            counts.append(counts[-1] // _BLOCK_SIZE)
        starts = np.cumsum([0, *counts])
        table = np.zeros((len(SegmentFits._fields), starts[-1]))
        for row, column in zip(table, self._columns, strict=False):
            row[: len(column)] = column
        for level, count in enumerate(counts[1:]):
            below = table[: 6 if level else 3, starts[level] : starts[level] + count * _BLOCK_SIZE]
            table[:, starts[level + 1] : starts[level + 2]] = _fit_segments(
                np.arange(count + 1) * _BLOCK_SIZE, *below
            )
        return table, starts[:-1]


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
