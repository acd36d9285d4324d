"""Find gross outliers from their neighbours alone, so that no kink or jump can hide one by absorbing it."""

import numpy as np

from cvxrelu.numerics import Floats, Ints

_MIN_ROWS = 15
# A row is compared with this many neighbours on each side, and the deviation near it comes from the wider
# window.
_RADIUS, _WIDE_RADIUS = 5, 20
# An outlier lies beyond the range of its neighbours by this many deviations, and by this many times that
# range.
_MIN_DEVIATIONS, _MIN_RANGES = 5.0, 1.5


def gross_outliers(x: Floats, residuals: Floats, roots: Floats, min_deviation: float) -> Ints:
    """Return the rows that lie far from all their neighbours, once the local slope is taken out.

    The rows are sorted by x, and `roots` holds the square roots of their precisions. A row beside a jump, or
    at a kink, always has a neighbour near it. So have two wild rows in succession, which are not reported.
    """
    if len(x) < _MIN_ROWS:
        return np.zeros(0, dtype=np.intp)
    bends = np.pad(np.abs(np.diff(residuals, 2)), 1, mode="edge") * roots
    # For Gaussian noise, the median size of a second difference is 1.65 deviations.
    deviation = max(float(np.median(bends)) / 1.65, min_deviation)
    # An outlier between two rows has a second difference of twice its excess, so few rows need a closer look.
    rows = np.union1d(np.flatnonzero(bends > _MIN_DEVIATIONS * deviation), [0, len(x) - 1])
    near = _windows(rows, _RADIUS, len(x))
    runs, rises = (each[:, _RADIUS:] - each[:, :-_RADIUS] for each in (x[near], residuals[near]))
    slopes = np.median(rises / np.where(runs > 0, runs, np.inf), axis=1, keepdims=True)
    heights = residuals[near] - residuals[rows, None] - slopes * (x[near] - x[rows, None])
    # The wildest neighbour that is not adjacent is ignored, since it may be another outlier.
    centres, distances = np.median(heights, axis=1, keepdims=True), np.abs(near - rows[:, None])
    wildest = np.argmax(np.abs(heights - centres) * (distances > 1), axis=1)
    heights = np.where((distances == 0) | (np.arange(near.shape[1]) == wildest[:, None]), centres, heights)
    excess = np.maximum(heights.min(axis=1), -heights.max(axis=1))
    local = np.median(bends[_windows(rows, _WIDE_RADIUS, len(x))], axis=1) / 1.65
    is_far = excess * roots[rows] > _MIN_DEVIATIONS * np.maximum(local, deviation)
    return np.asarray(rows[is_far & (excess > _MIN_RANGES * np.ptp(heights, axis=1))])


def _windows(rows: Ints, radius: int, count: int) -> Ints:
    """Return a window of consecutive rows round each of the `rows`, shifted to fit within `count` rows."""
    width = min(2 * radius + 1, count)
    return np.asarray((rows - radius).clip(0, count - width)[:, None] + np.arange(width))
