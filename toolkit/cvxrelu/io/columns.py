"""Read a column of cells as numbers or as dates, using one format for the whole column."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cvxrelu import dates
from cvxrelu.io import cells as cell_text
from cvxrelu.io.dialect import Dialect
from cvxrelu.numerics import Floats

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


class BadCell(ValueError):
    """An error for a cell that cannot be read. `row` is the index of the cell in its column."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


class BadFormat(BadCell):
    """An error for a date format that is itself invalid, whatever the cell holds."""


def infer_decimal_mark(cells: Sequence[str]) -> str | None:
    """Return the decimal mark, "." or ",", of the first cell that is a number with only one of the two.

    The result is None if no cell decides the question. For example, 1.5 decides it, but 1.234 does not.
    """
    for cell in cells:
        points = [
            point for point in ".," if cell_text.parse_number(cell_text.tidied(cell), point) is not None
        ]
        if len(points) == 1:
            return points[0]
    return None


def read_numbers(
    cells: Sequence[str], dialect: Dialect, point_from_table: Callable[[], str | None]
) -> Floats:
    """Return the numbers in a column, with NaN for missing values.

    If neither the dialect nor the column decides the decimal mark, `point_from_table` is called to infer it
    from the rest of the table. It returns None if it cannot, and the first ambiguous cell is then an error.
    """
    point = (
        dialect.decimal
        or infer_decimal_mark(cells[:2000])
        or infer_decimal_mark([cell for cell in cells if "," in cell or "." in cell][:20_000])
    )
    ambiguous_row = next(
        (row for row, cell in enumerate(cells) if point is None and re.search(r"\d[,.]\d", cell)), None
    )
    if ambiguous_row is not None and (point := point_from_table()) is None:
        raise BadCell(
            ambiguous_row, "may have a decimal mark or a thousands mark; give --decimal , or --decimal ."
        )
    values = _read_plain_numbers(cells) if point != "," else None
    if values is None:
        values = np.full(len(cells), np.nan)
        present = [
            (row, cell)
            for row, cell in enumerate(map(cell_text.tidied, cells))
            if not cell_text.is_missing(cell, dialect.na)
        ]
        for row, cell in present:
            if (value := cell_text.parse_number(cell, point or ".")) is None:
                example = f"-1234{point or '.'}5"
                encoding_hint = (
                    "" if cell.isascii() else "; if a sign is garbled, give --encoding, such as cp1252"
                )
                raise BadCell(
                    row,
                    f"is not a finite number such as {example}; mend it, "
                    f"or if it marks no value give --na{encoding_hint}",
                )
            if cell_text.unit_symbol(cell) != cell_text.unit_symbol(present[0][1]):
                raise BadCell(row, f"is in other units than {present[0][1]!r}")
            values[row] = value
    # The user's marks for a missing value are also compared as numbers, so that -99 matches -99.0.
    na_values = [
        cell_text.parse_number(mark, infer_decimal_mark([mark]) or point or ".") for mark in dialect.na
    ]
    return np.where(np.isin(values, [mark for mark in na_values if mark is not None]), np.nan, values)


def _read_plain_numbers(cells: Sequence[str]) -> Floats | None:
    """Convert a whole column in one NumPy call, or return None if its cells must be parsed one by one.

    NumPy also accepts infinities and numbers with underscores, which are not valid in a table.
    """
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        return None
    return None if np.isinf(values).any() or "_" in "".join(cells) else values


def read_dates(cells: Sequence[str], dialect: Dialect, notes: list[str], serial_of_1970: int) -> Floats:
    """Return the dates in a column as days since 1970, with NaN for missing values.

    `serial_of_1970` is the spreadsheet's day number for 1 January 1970. If the years have two digits, a note
    on how they were read is appended to `notes`.
    """
    if dialect.date_format == "serial":
        return read_numbers(cells, dialect, lambda: ".") - serial_of_1970
    import pandas as pd

    tidy = list(map(cell_text.tidied, cells))
    rows = [row for row, cell in enumerate(tidy) if not cell_text.is_missing(cell, dialect.na)]
    texts, date_format = [tidy[row] for row in rows], dialect.date_format
    if date_format is None:
        texts = [cell_text.NUMERIC_MONTH_YEAR.sub(r"\2-\1-1", text) for text in texts]
        for row, text in zip(rows, texts, strict=True):
            if cell_text.kind_of(text) is not cell_text.Kind.DATE:
                raise BadCell(row, "is not a date such as 2024-01-31; mend it, or give --date-format")
        texts = [_GMT_OFFSET.sub(_iso_offset, _NAMED_MONTH_YEAR.sub(r"1 \1 \2", text)) for text in texts]
        matches = [_NUMERIC_DATE.fullmatch(text) for text in texts]
        has_short_years = any(
            len(found[4]) == 2 if found else _NAMED_MONTH_SHORT_YEAR.match(text)
            for found, text in zip(matches, texts, strict=True)
        )
        day_first = _day_first(rows, matches, dialect.dayfirst)
        texts = [
            text if found is None else _iso_date(found, day_first)
            for text, found in zip(texts, matches, strict=True)
        ]
    else:
        has_short_years = "%y" in date_format
    try:
        parsed: Any = pd.to_datetime(
            pd.Series(texts), format=date_format or "ISO8601", errors="coerce", utc=True
        )
    except (ValueError, re.error) as error:
        raise BadFormat(rows[0], f"cannot be read with --date-format {date_format}: {error}") from error
    # Dates with the name of a month, or with AM or PM, need the general parser. They are recognised by a
    # letter other than the T and Z of ISO 8601.
    if date_format is None and parsed.isna().any():
        with_words = pd.Series([text if re.search("[a-su-y]", text, re.IGNORECASE) else "" for text in texts])
        parsed = parsed.astype("datetime64[us, UTC]").fillna(
            pd.to_datetime(with_words, format="mixed", errors="coerce", utc=True)
        )
    if parsed.isna().any():
        raise BadCell(
            rows[int(parsed.isna().argmax())],
            f"is no date of the form {date_format}" if date_format else "is no date",
        )
    instants = parsed.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    if has_short_years and rows:
        instants = _choose_centuries(instants)
        notes.append(
            f"read two-digit years as {instants.min().astype('M8[Y]')} to {instants.max().astype('M8[Y]')}"
        )
    days = np.full(len(cells), np.nan)
    days[rows] = dates.as_numbers(instants)[0]
    return days


def _day_first(rows: list[int], matches: Sequence[re.Match[str] | None], given: bool | None) -> bool:
    """Return whether dates such as 01/02/2024 have the day before the month.

    The user's choice, `given`, decides if there is one. Otherwise a number above 12 must be the day. Failing
    that, dates separated by full stops have the day first, and any other date whose two readings differ is an
    error that asks the user to choose.
    """
    dated_rows = [(row, match) for row, match in zip(rows, matches, strict=True) if match]
    for _, match in dated_rows if given is None else ():
        if max(int(match[1]), int(match[3])) > 12:
            return int(match[1]) > 12
    for row, match in dated_rows if given is None else ():
        if int(match[1]) != int(match[3]) and match[2] != ".":
            raise BadCell(row, "may have the day or the month first; give --dayfirst or --no-dayfirst")
    return given is not False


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
