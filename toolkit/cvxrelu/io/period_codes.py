"""Recognise dates that are written as plain numbers, such as 202101 for January 2021.

Taken as numbers, such codes jump at the end of each year or month, and a fit would put its kinks there.
"""

import re
from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import Floats


class _Code(NamedTuple):
    """A way to write a date as a number of `width` characters, with `decimals` digits after the point.

    Ordinary numbers hardly ever look like a code that is `distinctive`. A code that is `ambiguous` has several
    conventions, so the user must confirm it.
    """

    width: int
    decimals: int = 0
    distinctive: bool = False
    ambiguous: bool = False


# If a column has several of these formats, the first counts.
_CODES = {
    "%Y%m%d": _Code(8, distinctive=True),
    "%Y%m%d%H": _Code(10, distinctive=True),
    "%Y%m%d%H%M": _Code(12, distinctive=True),
    "%Y%m%d%H%M%S": _Code(14, distinctive=True),
    "%Y%m": _Code(6, distinctive=True),
    "%Y%q": _Code(5),
    "%Y%j": _Code(7),
    "%Y.%q": _Code(6, decimals=1),
    "%Y.%m": _Code(7, decimals=2),
    "%m.%Y": _Code(7, decimals=4),
    "%G%V": _Code(6, ambiguous=True),
    "%y%m%d": _Code(6, ambiguous=True),
    "%d%m%Y": _Code(8, ambiguous=True),
    "%m%d%Y": _Code(8, ambiguous=True),
}
_FIELDS = {
    **dict.fromkeys("YG", r"1[89]\d\d|2[01]\d\d"),
    **dict.fromkeys("MS", r"[0-5]\d"),
    "y": r"\d\d",
    "q": "[1-4]",
    "m": "0[1-9]|1[0-2]",
    "V": r"0[1-9]|[1-4]\d|5[0-3]",
    "j": r"(?!000)[0-2]\d\d|3[0-5]\d|36[0-6]",
    "d": r"0[1-9]|[12]\d|3[01]",
    "H": r"[01]\d|2[0-4]",
}
_DATE_NAME = re.compile("date|datum|fecha|day|week|month|monat|mois|quart|qtr|period|yyyy", re.IGNORECASE)
_YEAR_NAME = re.compile("year|yr|jahr|année|annee|año|ano|anno|jaar|år", re.IGNORECASE)
# A few values may be mistyped. The column is still read as dates, and the error then names them.
_MIN_MATCHING_SHARE = 0.9
_SAMPLE_SIZE = 300


class AmbiguousCode(ValueError):
    """An error for numbers that are dates in a format that only the user can tell."""


def is_code(date_format: str | None) -> bool:
    """Return whether dates in this format look like plain numbers."""
    return date_format in _CODES


def as_text(values: Floats, date_format: str) -> list[str]:
    """Write numbers as the dates of a format for which `is_code` holds. NaN becomes an empty cell.

    This restores what a spreadsheet drops from a number: the zeros in front, and those at the end of the decimals.
    """
    width, decimals = _CODES[date_format][:2]
    texts = (
        f"{each:.{decimals}f}" if round(each, decimals) == each else str(each) for each in values.tolist()
    )
    return ["" if text == "nan" else text.zfill(width) for text in texts]


def tells_time(name: str, values: Floats) -> bool:
    """Return whether a column of numbers holds codes for periods, or years in order under a name such as year."""
    steps = np.diff(values := values[~np.isnan(values)])
    if _YEAR_NAME.fullmatch(name) and np.isin(values, np.arange(1000, 2200)).all():
        return bool((steps >= 0).all() or (steps <= 0).all())
    try:
        return infer_format(name, values) is not None
    except AmbiguousCode:
        return True


def infer_format(name: str, values: Floats, expected: bool = False) -> str | None:
    """Return the date format of a column of numbers, or None if they seem to be plain numbers.

    Fewer values suffice as evidence if the column's `name` suggests dates, and one does if dates are `expected`.
    """
    distinct = np.unique(values[~np.isnan(values)])
    sample = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _SAMPLE_SIZE)).round().astype(int)]
    is_named, found = bool(_DATE_NAME.search(name)), {}
    for date_format, code in _CODES.items():
        # Three values are tried first, because they rule the format out for almost every column.
        if not _fields(sample[len(sample) // 4 :: 1 + len(sample) // 4], date_format):
            continue
        if len(rows := _fields(sample, date_format)) < _MIN_MATCHING_SHARE * len(sample):
            continue
        fields = np.array(rows, dtype=int)
        # Unless two fields vary, the numbers are evenly spaced in time, and a fit to them is right as it is.
        is_uneven = int(np.count_nonzero(np.ptp(fields, axis=0))) > 1
        if code.distinctive:
            is_evident = is_named or len(rows) >= 6
        else:
            is_evident = is_uneven and len(rows) >= (4 if is_named else 10)
        if expected or is_evident:
            found[date_format] = fields[:, -1].max() if is_uneven else None
    if not found:
        return None
    date_format, last = next(iter(found.items()))
    if _CODES[date_format].ambiguous:
        raise AmbiguousCode(f"seems to hold dates; if so, give --date-format {' or '.join(found)}")
    # Years that all end early are probably divided into longer periods than the format says.
    if last is not None and last <= {"m": 4, "q": 3}.get(date_format[-1], -1):
        raise AmbiguousCode(
            f"seems to hold years with the periods 1 to {last}; give --date-format {date_format[:-1]}m if those "
            f"are months or {date_format[:-1]}q if they are quarters, and write half years as 2024-H1"
        )
    return date_format


def _fields(values: Floats, date_format: str) -> list[tuple[str, ...]]:
    """Return the fields, such as the year and the month, of each value that has the format."""
    pattern = re.sub("%(.)", lambda field: f"({_FIELDS[field[1]]})", date_format.replace(".", r"\."))
    # Small numbers, such as 101 and 202, must not pass for dates of the year 00.
    texts = (text for text in as_text(values, date_format) if not text.startswith("00"))
    return [match.groups() for text in texts if (match := re.fullmatch(pattern, text))]
