"""Detect values that were read without an error but probably mean something else.

Each function returns notes for the user. A note continues a sentence that starts with the column's name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from cvxrelu.numerics import Floats

# This pattern matches numbers that often stand for a missing value, such as -99.99, 1e+30 and 32767.
_SENTINEL = re.compile(r"-?9+(\.9+)?|-?99+\.0|-?9(\.9+)?e\+\d+|-?1e\+[23]\d|-?3276[78]|65535")
_DATE_COLUMN_NAME = re.compile("date|datum|day|time|month|monat", re.IGNORECASE)
# Each of these date formats looks like a plain number, and has the range in which such numbers usually lie.
_NUMERIC_DATE_RANGES = {"serial": (20_000, 80_000), "%Y%m%d": (19_000_000, 21_000_000)}


def sentinel(values: Floats) -> list[str]:
    """Return a note for each extreme of a column that seems to be a code for a missing value.

    The smallest or largest value is suspect if it looks like a common code, such as -99.99, and its distance
    from the other values exceeds their range. Any other extreme is suspect only if it is repeated and lies
    more than three such ranges away.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    notes = []
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])) if len(distinct) > 3 else ():
        text, distance = f"{distinct[end]:.15g}", np.abs(rest - distinct[end]).min() / np.ptp(rest)
        # A column may have a code at each end, and each would inflate the range by which the other is judged.
        # So the distance is also measured with both extremes left out.
        distance_from_interior = np.abs(distinct[1:-1] - distinct[end]).min() / np.ptp(distinct[1:-1])
        is_common_code = _SENTINEL.fullmatch(text) and (
            distance > 1 or (distance_from_interior > 3 and len(distinct) > 6)
        )
        if is_common_code or (counts[end] > 1 and distance > 3 and len(rest) > 9):
            notes.append(
                f"has {text} in {counts[end]} row(s), far from all else; "
                f"if that marks a gap, give --na {text}"
            )
    return notes


def disguised_dates(name: str, values: Floats) -> list[str]:
    """Return a note for each date format that a column of numbers seems to have.

    A spreadsheet's day numbers, and numbers such as 20240131, are suspect only if the column's `name`
    suggests dates. Months such as 1.2024 or 2024.01 are recognised by their values alone.
    """
    values = values[~np.isnan(values)][:1000]
    if not len(values):
        return []
    formats = [
        date_format
        for date_format, (low, high) in _NUMERIC_DATE_RANGES.items()
        if _DATE_COLUMN_NAME.search(name) and low < values.max() < high
    ]
    for date_format, year, month, digits in (
        ("%m.%Y", values % 1 * 1e4, values // 1, 4),
        ("%Y.%m", values // 1, values % 1 * 100, 2),
    ):
        plausible = (abs(year - 2000) <= 100) & (abs(month - 6.5) < 5.6) & (values == values.round(digits))
        if plausible.all() and len(np.unique(month.round())) > 3 and (digits == 4 or np.ptp(year) > 0):
            formats.append(date_format)
    return [f"was read as numbers; for dates give --date-format {date_format}" for date_format in formats]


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
