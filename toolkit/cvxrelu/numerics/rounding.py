"""Sums whose rounding error is known, on which the margins of every bound rest."""

from typing import cast

import numpy as np

from cvxrelu.numerics.arrays import Floats

UNIT = 2.0**-53
"""Unit roundoff u: one arithmetic operation has a relative error of at most this."""

EXTENDED_UNIT = float(np.finfo(np.longdouble).eps) / 2
"""That of `extended` values. On some platforms it is no smaller."""

TINY = 1e-290
"""More than all that underflow can lose in a sum of `MAX_TERMS` products."""

MAX_TERMS = 50_000_000
"""The longest sum for which the guarantee of `running_sums` holds: it needs (n u)^2 <= u / 2."""


def extended(values: Floats) -> Floats:
    """Return the values in the widest floating-point type, in which arithmetic then stays."""
    return cast(Floats, values.astype(np.longdouble))


def exact_centre(columns: Floats) -> Floats:
    """Return the middle of each column if its entries lie within a factor 2 of one another, and otherwise 0.

    By Sterbenz's lemma, subtracting that rounds nothing.
    """
    low, high = columns.min(axis=0), columns.max(axis=0)
    return np.where((high <= 2 * low) | (2 * high <= low), (low + high) / 2, 0)


def running_sums(terms: Floats) -> Floats:
    """Return the sums of the first 0, 1, ..., n terms along axis 0, each within 2 u sum|terms|.

    Knuth's two-sum recovers the exact error of every addition in a plain cumulative sum. Adding
    those errors back leaves u |sum| + (n u)^2 sum|terms|, where the plain sum has n u sum|terms|.
    """
    sums = np.zeros((len(terms) + 1, *terms.shape[1:]), dtype=terms.dtype)
    before, after = sums[:-1], sums[1:]
    np.cumsum(terms, axis=0, out=after)
    added = after - before
    errors = after - added  # in place from here on: (before - (after - added)) + (terms - added)
    np.subtract(before, errors, out=errors)
    errors += np.subtract(terms, added, out=added)
    after += np.cumsum(errors, axis=0, out=errors)
    return sums


def enclose_sum(terms: Floats) -> tuple[float, float]:
    """Return the sum of `terms` and a bound on its error.

    The bound allows for up to four roundings in each term, so that the terms may be products.
    """
    return float(running_sums(terms.ravel())[-1]), 8 * UNIT * float(np.abs(terms).sum()) + TINY
