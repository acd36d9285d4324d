"""Values that are very likely not what they seem."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from cvxrelu.numerics import Floats

_SENTINEL = re.compile(r"-?9+(\.9+)?|-?99+\.0|-?9(\.9+)?e\+\d+|-?1e\+[23]\d|-?3276[78]|65535")
_DATE_NAME = re.compile("date|datum|day|time|month|monat", re.IGNORECASE)
_DATES_AS_NUMBERS = {"serial": (20_000, 80_000), "%Y%m%d": (19_000_000, 21_000_000)}


def sentinel(values: Floats) -> list[str]:
    """Name a value that stands for a gap, if one lies further from the rest than they are spread.

    It counts if it looks like -99.99, or if it is repeated and very far off.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    notes = []
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])) if len(distinct) > 3 else ():
        text, distance = f"{distinct[end]:.15g}", np.abs(rest - distinct[end]).min() / np.ptp(rest)
        # A column may have a mark at each end, and each would hide the other.
        inner = np.abs(distinct[1:-1] - distinct[end]).min() / np.ptp(distinct[1:-1])
        typical = _SENTINEL.fullmatch(text) and (distance > 1 or (inner > 3 and len(distinct) > 6))
        if typical or (counts[end] > 1 and distance > 3 and len(rest) > 9):
            notes.append(
                f"has {text} in {counts[end]} row(s), far from all else; if that marks a gap, give --na {text}"
            )
    return notes


def disguised_dates(name: str, values: Floats) -> list[str]:
    """Name the date format that an input which was read as numbers seems to have."""
    values = values[~np.isnan(values)][:1000]
    if not len(values):
        return []
    forms = [
        form
        for form, (low, high) in _DATES_AS_NUMBERS.items()
        if _DATE_NAME.search(name) and low < values.max() < high
    ]
    for form, year, month, digits in (
        ("%m.%Y", values % 1 * 1e4, values // 1, 4),
        ("%Y.%m", values // 1, values % 1 * 100, 2),
    ):
        fits = (abs(year - 2000) <= 100) & (abs(month - 6.5) < 5.6) & (values == values.round(digits))
        if fits.all() and len(np.unique(month.round())) > 3 and (digits == 4 or np.ptp(year) > 0):
            forms.append(form)
    return [f"was read as numbers; for dates give --date-format {form}" for form in forms]


def alike_labels(labels: Iterable[str]) -> list[str]:
    """Name labels that differ only in their case, or in a closing mark."""
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[label.casefold().rstrip(".,;: ")].append(repr(label))
    return [
        f"has the labels {' and '.join(alike)}, which count as different"
        for alike in spellings.values()
        if len(alike) > 1
    ][:5]
