"""Exact integration of piecewise polynomials."""

import numpy as np

from cvxrelu.numerics.arrays import Floats, Ints


def gauss_rule(degree: int) -> tuple[Floats, Floats]:
    """Return the points and the weights on [0, 1] of a rule that is exact for polynomials of this degree."""
    points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    return (points + 1) / 2, weights / 2


def overlaps(knots: Floats, starts: Floats, ends: Floats) -> tuple[Ints, Ints]:
    """Return every pair of an interval and a segment between neighbouring knots that lies inside it.

    The sorted `knots` must include all the `starts` and `ends`.
    """
    first, last = knots.searchsorted(starts), knots.searchsorted(ends)
    intervals = np.arange(len(starts)).repeat(last - first)
    return intervals, np.arange(len(intervals)) - (np.cumsum(last - first) - last)[intervals]
