"""Detect values that were read without an error but probably mean something else.

A note that a function returns continues a sentence that starts with the column's name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum

import numpy as np

from cvxrelu.numerics import Floats

# These numbers often stand for a missing value: runs of nines such as -99.99, and the limits of number types.
_NINES = [float(f"{'9' * whole}.{'9' * decimals}") for whole in range(1, 11) for decimals in range(7)]
_LIMITS = [32767.0, 65535.0, 2147483647.0, *(float(f"1e{power}") for power in range(20, 39))]
_SENTINELS = np.array([*_NINES, *_LIMITS, *np.negative([*_NINES, *_LIMITS]), -32768, -2147483648])
# Instruments and single precision have further codes near this size, such as 9.9e37, which nothing measures.
_HUGE = 1e30
# These few could just as well be real counts or prices.
_WEAK_SENTINELS = (9, 9.9, 99, -9, -9.9)
_DATE_COLUMN_NAME = re.compile("date|datum|day|time|month|monat", re.IGNORECASE)


class Suspicion(Enum):
    """How sure it is that a value stands for a missing one."""

    POSSIBLE = "possible"
    LIKELY = "likely"
    CLEAR = "clear"


def sentinels(values: Floats) -> Iterator[tuple[float, Suspicion]]:
    """Yield the values of a column that may be codes for a missing value.

    The evidence is that a value looks like a common code, and its distance from the ordinary values, measured in
    their range. A repeated extreme that is no common code, such as 0, is never more than possible.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_code = np.isin(distinct, _SENTINELS) | (np.abs(distinct) >= _HUGE)
    ordinary = distinct[~is_code]
    if len(ordinary) < 2 or counts[~is_code].sum() < 4 or np.abs(ordinary).max() > _HUGE**0.5:
        return
    low, high, usual_step = ordinary[0], ordinary[-1], np.median(np.diff(ordinary))
    for code in distinct[is_code].tolist():
        gap, is_strong = max(low - code, code - high), code not in _WEAK_SENTINELS
        # A negative code stands out from values that are never negative, however wide their range is.
        has_other_sign = code < 0 <= low and (gap > high - low or (is_strong and gap > 5 * usual_step))
        grade = int(gap > high - low) + int(gap > 3 * (high - low)) + is_strong
        if has_other_sign or gap > high - low:
            yield code, Suspicion.CLEAR if has_other_sign else list(Suspicion)[grade - 1]
    for end, rest in ((0, ordinary[1:]), (-1, ordinary[:-1])) if len(ordinary) > 10 else ():
        if counts[~is_code][end] > 1 and np.abs(rest - ordinary[end]).min() > 3 * np.ptp(rest):
            yield float(ordinary[end]), Suspicion.POSSIBLE


def day_numbers(name: str, values: Floats) -> list[str]:
    """Return a note if a column's name and values suggest a spreadsheet's day numbers.

    They are evenly spaced in time, so a fit to them is right, and only its dates are hard to read.
    """
    is_suspect = _DATE_COLUMN_NAME.search(name) and 20_000 < np.nanmax(values, initial=0) < 80_000
    return ["was read as numbers; for dates give --date-format serial"] if is_suspect else []


def alike_labels(labels: Iterable[str]) -> list[str]:
    """Return up to five notes on labels that differ only in case or in trailing punctuation."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[label.casefold().rstrip(".,;: ")].append(repr(label))
    return [
        f"has the labels {' and '.join(alike)}, which count as different"
        for alike in spellings.values()
        if len(alike) > 1
    ][:5]
