"""Read a column of cells as dates, using one format for the whole column. The parsing is left to pandas."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cvxrelu import dates
from cvxrelu.io import cells as cell_text
from cvxrelu.io.columns import BadCell
from cvxrelu.io.dialect import Dialect
from cvxrelu.numerics import Floats

_MONTHS_BY_UNIT = {"M": 1, "Q": 3, "T": 3, "H": 6, "S": 6}
# Excel shows a month as its name and a two-digit year, such as Jan-24.
_NAMED_MONTH_YEAR = re.compile(r"^([a-z]+)\.?[-/ ]+(\d\d)$", re.IGNORECASE)
# The date parser would reverse the sign of a time zone such as GMT+2, so it is rewritten as +02:00 first.
_GMT_OFFSET = re.compile(r" ?(?:GMT|UTC) ?([+-])(\d\d?):?(\d\d)?$")
# This pattern matches a date such as 31/01/2024 or 1/31/24. Its groups are the first number, the separator,
# the second number, the year and whatever follows.
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d)(.*)")
# This pattern matches a date with a named month and a two-digit year, such as 31 Jan 24.
_NAMED_MONTH_SHORT_YEAR = re.compile(
    r"\D*(\d\d?[-/. ]+)?[a-z]+\.?[-/ ]+(\d\d?,? )?\d\d(?!\d)(?![, ]+\d{2,4}(?!:))", re.IGNORECASE
)


class BadFormat(BadCell):
    """An error for a date format that is itself invalid, whatever the cell holds."""


def read_dates(cells: Sequence[str], dialect: Dialect, notes: list[str]) -> Floats:
    """Return the dates in a column as days since 1970, with NaN for missing values.

    What was assumed about periods and two-digit years is appended to `notes`.
    """
    tidy, date_format = list(map(cell_text.tidied, cells)), dialect.date_format
    texts = {row: cell for row, cell in enumerate(tidy) if not cell_text.is_missing(cell, dialect.na)}
    days = np.full(len(cells), np.nan)
    if not texts:
        return days
    if date_format is None:
        parsed, has_short_years = _parse_any(texts, dialect.dayfirst)
        if cell_text.match_period(first := next(iter(texts.values()))):
            notes.append(f"read periods such as {first!r} as their first days")
    else:
        parsed, has_short_years = parse_format(list(texts.values()), date_format), "%y" in date_format
    if (failed := np.isnat(parsed)).any():
        raise BadCell(
            list(texts)[failed.argmax()],
            "is no date" + (f" of the form {date_format}" if date_format else ""),
        )
    if has_short_years:
        parsed = _choose_centuries(parsed)
        notes.append(
            f"read two-digit years as {parsed.min().astype('M8[Y]')} to {parsed.max().astype('M8[Y]')}"
        )
    days[list(texts)] = dates.as_days(parsed)[0]
    return days


def parse_format(texts: Sequence[str], date_format: str) -> Any:
    """Return texts as an array of instants, with NaT for any that does not have the format.

    The format is one of strptime, in which %q stands for a quarter. A week, %V, needs no weekday.
    """
    if "%q" in date_format:
        months = parse_format(texts, date_format.replace("%q", "%m")).astype("M8[M]")
        quarter = months - months.astype("M8[Y]")
        return np.where(quarter.astype(int) < 4, months + 2 * quarter, np.datetime64("NaT")).astype("M8[us]")
    if "%V" in date_format and not re.search("%[uwaA]", date_format):
        return parse_format([f"{text} 1" for text in texts], f"{date_format} %u")
    import pandas as pd

    try:
        parsed = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)  # type: ignore[call-overload]
    except (ValueError, re.error) as error:
        raise BadFormat(0, f"cannot be read with --date-format {date_format}: {error}") from error
    return parsed.tz_localize(None).to_numpy().astype("M8[us]")


def _parse_any(cells: dict[int, str], dayfirst: bool | None) -> tuple[Any, bool]:
    """Return the instants of cells in any common format, and whether some have two-digit years.

    `cells` maps rows to their text. Forms that pandas would have to guess at are rewritten first.
    """
    texts = []
    for row, text in cells.items():
        text = cell_text.NUMERIC_MONTH_YEAR.sub(r"\2-\1-1", text)
        if cell_text.kind_of(text) is not cell_text.Kind.DATE:
            raise BadCell(row, "is not a date such as 2024-01-31; mend it, or give --date-format")
        if period := cell_text.match_period(text):
            text = _first_day(row, period)
        texts.append(_GMT_OFFSET.sub(_iso_offset, _NAMED_MONTH_YEAR.sub(r"1 \1 \2", text)))
    matches = [_NUMERIC_DATE.fullmatch(text) for text in texts]
    has_short_years = any(
        len(found[4]) == 2 if found else _NAMED_MONTH_SHORT_YEAR.match(text)
        for found, text in zip(matches, texts, strict=True)
    )
    day_first = _day_first(list(cells), matches, dayfirst)
    texts = [
        _iso_date(found, day_first) if found else text for text, found in zip(texts, matches, strict=True)
    ]
    parsed = parse_format(texts, "ISO8601")
    # Dates with the name of a month, or with AM or PM, need the general parser. They are recognised by a
    # letter other than the T and Z of ISO 8601.
    worded = [n for n in np.flatnonzero(np.isnat(parsed)) if re.search("[a-su-y]", texts[n], re.IGNORECASE)]
    parsed[worded] = parse_format([texts[n] for n in worded], "mixed")
    return parsed, has_short_years


def _first_day(row: int, period: re.Match[str]) -> str:
    """Rewrite the label of a period as the date on which it starts."""
    year, unit, number = period["year"], period["unit"].upper(), int(period["number"])
    if unit == "W" and 1 <= number <= datetime.date(int(year), 12, 28).isocalendar().week:
        return datetime.date.fromisocalendar(int(year), number, 1).isoformat()
    if unit != "W" and 1 <= number <= 12 // _MONTHS_BY_UNIT[unit]:
        return f"1 {cell_text.MONTHS[(number - 1) * _MONTHS_BY_UNIT[unit]]} {year}"
    raise BadCell(row, "is no period of that year")


def _day_first(rows: list[int], matches: Sequence[re.Match[str] | None], given: bool | None) -> bool:
    """Return whether dates such as 01/02/2024 have the day before the month.

    The user's choice, `given`, decides if there is one. Otherwise a number above 12 must be the day. Failing
    that, dates separated by full stops have the day first, and any other date whose two readings differ is an
    error that asks the user to choose.
    """
    if given is not None:
        return given
    dated_rows = [(row, match) for row, match in zip(rows, matches, strict=True) if match]
    for _, match in dated_rows:
        if max(int(match[1]), int(match[3])) > 12:
            return int(match[1]) > 12
    for row, match in dated_rows:
        if int(match[1]) != int(match[3]) and match[2] != ".":
            raise BadCell(row, "may have the day or the month first; give --dayfirst or --no-dayfirst")
    return True


def _iso_offset(found: re.Match[str]) -> str:
    """Rewrite a match of `_GMT_OFFSET` as an ISO 8601 offset, such as +02:00."""
    return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"


def _iso_date(found: re.Match[str], day_first: bool) -> str:
    """Rewrite a match of `_NUMERIC_DATE` in ISO 8601. A two-digit year is provisionally read as 20xx."""
    day, month = (found[1], found[3]) if day_first else (found[3], found[1])
    return (
        f"{found[4] if len(found[4]) == 4 else '20' + found[4]}-{month:0>2}-{day:0>2}{found[5].lstrip(',')}"
    )


def _choose_centuries(instants: Any) -> Any:
    """Choose the centuries of dates with two-digit years so that they span as few years as possible.

    The latest year is placed between 1950 and 2049.
    """
    months = instants.astype("M8[M]")
    years = months.astype(np.int64) // 12 + 1970
    distinct = np.unique(years % 100)
    # On a circle of 100 years, the latest year is the one that comes before the widest gap.
    last = distinct[np.diff(distinct, append=distinct[0] + 100).argmax()]
    end = last + (2000 if last < 50 else 1900)
    return months + ((end - (end - years) % 100 - years) * 12).astype("m8[M]") + (instants - months)
