"""Sums with known rounding errors, and the constants from which every bound takes its safety margin."""

import math
from typing import cast

import numpy as np

from cvxrelu.numerics.arrays import Floats

UNIT_ROUNDOFF = 2.0**-53
"""This is the unit roundoff u, the largest relative error of one arithmetic operation."""

EXTENDED_ROUNDOFF = float(np.finfo(np.longdouble).eps) / 2
"""This is the unit roundoff of the values that `extended` returns. On some platforms it equals `UNIT_ROUNDOFF`."""

UNDERFLOW_MARGIN = 1e-290
"""This exceeds the total error that underflow can cause in a sum of `MAX_TERMS` products."""

MAX_TERMS = 50_000_000
"""The error bounds of the sums below hold for up to this many terms n, since they need (n u)^2 <= u / 2."""

# The intermediate results for this many terms stay in the processor's cache.
_TERMS_PER_BLOCK = 8192


def extended(values: Floats) -> Floats:
    """Return the values in the widest floating-point type, so that arithmetic on them uses that type too."""
    return cast(Floats, values.astype(np.longdouble))


def exact_centre(columns: Floats) -> Floats:
    """Return a centre for each column that can be subtracted from its entries with no rounding error.

    If the entries lie within a factor of 2 of one another, the centre is the middle of their range, and the
    subtraction is exact by Sterbenz's lemma. Otherwise the centre is 0.
    """
    low, high = columns.min(axis=0), columns.max(axis=0)
    return np.where((high <= 2 * low) | (2 * high <= low), (low + high) / 2, 0)


def running_sums(terms: Floats) -> Floats:
    """Return the sums of the first 0, 1, ..., n terms along axis 0, each with error at most 2 u sum|terms|.

    Knuth's two-sum recovers the exact error of every addition in a plain cumulative sum. Adding those errors
    back leaves an error of at most u |sum| + (n u)^2 sum|terms|, whereas the bound for the plain sum is n u
    sum|terms|.
    """
    sums = np.zeros((len(terms) + 1, *terms.shape[1:]), dtype=terms.dtype)
    before, after = sums[:-1], sums[1:]
    terms.cumsum(axis=0, out=after)
    errors = np.empty_like(after)
    for first in range(0, len(terms), _TERMS_PER_BLOCK):
        block = slice(first, first + _TERMS_PER_BLOCK)
        old, new = before[block], after[block]
        added = new - old
        np.add(old - (new - added), terms[block] - added, out=errors[block])
    after += errors.cumsum(axis=0, out=errors)
    return sums


def sum_with_error_bound(terms: Floats) -> tuple[float, float]:
    """Return the sum of `terms` and a bound on its error.

    The bound allows for up to four roundings in each term, so that the terms may be products.

    Adding and subtracting a power of two, s, splits each term exactly into a multiple of u s and a rest of at
    most u s. If s is 2 to 4 times sum|terms|, the multiples add up without error in any order, and the sum of
    the rests errs by at most (n u)^2 s <= 2 u sum|terms|. Adding the two sums is one more rounding.
    """
    terms = terms.ravel(order="K")
    parts = np.abs(terms)
    size = float(parts.sum())
    if not size < 1e300:
        return float(terms.sum()), math.inf
    shift = math.ldexp(2.0, math.frexp(size)[1])
    np.add(terms, shift, out=parts)
    parts -= shift
    multiples = parts.sum()
    rests = np.subtract(terms, parts, out=parts).sum()
    return float(multiples + rests), 8 * UNIT_ROUNDOFF * size + UNDERFLOW_MARGIN
