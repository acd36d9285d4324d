"""Read a whole column of cells as numbers or as dates, in the one style that fits it."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cvxrelu import dates
from cvxrelu.io import cells as cell_text
from cvxrelu.io.dialect import Dialect
from cvxrelu.numerics import Floats

_MONTH_YEAR = re.compile(r"^([a-z]+)\.?[-/ ]+(\d\d)$", re.IGNORECASE)  # as Excel shows a month
_ZONE = re.compile(r" ?(?:GMT|UTC) ?([+-])(\d\d?):?(\d\d)?$")  # whose sign the parser would turn round
_TRIPLE = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d)(.*)")
_SHORT_YEAR = re.compile(
    r"\D*(\d\d?[-/. ]+)?[a-z]+\.?[-/ ]+(\d\d?,? )?\d\d(?!\d)(?![, ]+\d{2,4}(?!:))", re.IGNORECASE
)


class BadCell(ValueError):
    """The cell in this `row` of a column cannot be read, for the reason given."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


class BadFormat(BadCell):
    """The date format itself is at fault."""


def only_style(cells: Sequence[str]) -> str | None:
    """Return the decimal mark that the first cell to allow only one of them has."""
    for cell in cells:
        points = [point for point in ".," if cell_text.number(cell_text.tidied(cell), point) is not None]
        if len(points) == 1:
            return points[0]
    return None


def read_numbers(cells: Sequence[str], dialect: Dialect, elsewhere: Callable[[], str | None]) -> Floats:
    """Return the numbers, with NaN for the missing. `elsewhere` tells the style of the table's other columns."""
    point = (
        dialect.decimal
        or only_style(cells[:2000])
        or only_style([cell for cell in cells if "," in cell or "." in cell][:20_000])
    )
    doubtful = next(
        (row for row, cell in enumerate(cells) if point is None and re.search(r"\d[,.]\d", cell)), None
    )
    if doubtful is not None and (point := elsewhere()) is None:
        raise BadCell(
            doubtful, "may have a decimal mark or a thousands mark; give --decimal , or --decimal ."
        )
    values = _plain(cells) if point != "," else None
    if values is None:
        values = np.full(len(cells), np.nan)
        present = [
            (row, cell)
            for row, cell in enumerate(map(cell_text.tidied, cells))
            if not cell_text.is_missing(cell, dialect.na)
        ]
        for row, cell in present:
            if (value := cell_text.number(cell, point or ".")) is None:
                example = f"-1234{point or '.'}5"
                garbled = "" if cell.isascii() else "; if a sign is garbled, give --encoding, such as cp1252"
                raise BadCell(
                    row,
                    f"is not a finite number such as {example}; mend it, or if it marks no value give --na{garbled}",
                )
            if cell_text.symbol(cell) != cell_text.symbol(present[0][1]):
                raise BadCell(row, f"is in other units than {present[0][1]!r}")
            values[row] = value
    marks = [cell_text.number(mark, only_style([mark]) or point or ".") for mark in dialect.na]
    return np.where(np.isin(values, [mark for mark in marks if mark is not None]), np.nan, values)


def _plain(cells: Sequence[str]) -> Floats | None:
    """The usual case, at once."""
    try:
        values = np.array(cells, dtype=np.float64)
    except ValueError:
        return None
    return None if np.isinf(values).any() or "_" in "".join(cells) else values


def read_dates(cells: Sequence[str], dialect: Dialect, notes: list[str], serial_of_1970: int) -> Floats:
    """Return the days since 1970, with NaN for the missing."""
    if dialect.date_format == "serial":
        return read_numbers(cells, dialect, lambda: ".") - serial_of_1970
    import pandas as pd

    tidy = list(map(cell_text.tidied, cells))
    rows = [row for row, cell in enumerate(tidy) if not cell_text.is_missing(cell, dialect.na)]
    texts, form = [tidy[row] for row in rows], dialect.date_format
    if form is None:
        texts = [cell_text.MONTH_YEAR.sub(r"\2-\1-1", text) for text in texts]
        for row, text in zip(rows, texts, strict=True):
            if cell_text.kind_of(text) is not cell_text.Kind.DATE:
                raise BadCell(row, "is not a date such as 2024-01-31; mend it, or give --date-format")
        texts = [_ZONE.sub(_offset, _MONTH_YEAR.sub(r"1 \1 \2", text)) for text in texts]
        triples = [_TRIPLE.fullmatch(text) for text in texts]
        short = any(
            len(found[4]) == 2 if found else _SHORT_YEAR.match(text)
            for found, text in zip(triples, texts, strict=True)
        )
        day_first = _day_first(rows, triples, dialect.dayfirst)
        texts = [
            text if found is None else _iso(found, day_first)
            for text, found in zip(texts, triples, strict=True)
        ]
    else:
        short = "%y" in form
    try:
        parsed: Any = pd.to_datetime(pd.Series(texts), format=form or "ISO8601", errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise BadFormat(rows[0], f"cannot be read with --date-format {form}: {error}") from error
    if form is None and parsed.isna().any():  # names of months, or hours with AM and PM
        wordy = pd.Series([text if re.search("[a-su-y]", text, re.IGNORECASE) else "" for text in texts])
        parsed = parsed.astype("datetime64[us, UTC]").fillna(
            pd.to_datetime(wordy, format="mixed", errors="coerce", utc=True)
        )
    if parsed.isna().any():
        raise BadCell(rows[int(parsed.isna().argmax())], f"is no date{f' of the form {form}' * bool(form)}")
    instants = parsed.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    if short and rows:
        instants = _in_one_century(instants)
        notes.append(
            f"read two-digit years as {instants.min().astype('M8[Y]')} to {instants.max().astype('M8[Y]')}"
        )
    days = np.full(len(cells), np.nan)
    days[rows] = dates.as_numbers(instants)[0]
    return days


def _day_first(rows: list[int], triples: Sequence[re.Match[str] | None], given: bool | None) -> bool:
    """A number above 12 is a day, and points are used only with the day first. Otherwise the user must say."""
    found = [(row, each) for row, each in zip(rows, triples, strict=True) if each]
    for _, each in found if given is None else ():
        if max(int(each[1]), int(each[3])) > 12:
            return int(each[1]) > 12
    for row, each in found if given is None else ():
        if int(each[1]) != int(each[3]) and each[2] != ".":
            raise BadCell(row, "may have the day or the month first; give --dayfirst or --no-dayfirst")
    return given is not False


def _offset(found: re.Match[str]) -> str:
    return f"{found[1]}{found[2]:0>2}:{found[3] or '00'}"


def _iso(found: re.Match[str], day_first: bool) -> str:
    day, month = (found[1], found[3]) if day_first else (found[3], found[1])
    return (
        f"{found[4] if len(found[4]) == 4 else '20' + found[4]}-{month:0>2}-{day:0>2}{found[5].lstrip(',')}"
    )


def _in_one_century(instants: Any) -> Any:
    """Place two-digit years so that they lie closest together, and end by 2049."""
    months = instants.astype("M8[M]")
    years = months.astype(np.int64) // 12 + 1970
    distinct = np.unique(years % 100)
    last = distinct[np.diff(distinct, append=distinct[0] + 100).argmax()]
    end = last + (2000 if last < 50 else 1900)
    return months + ((end - (end - years) % 100 - years) * 12).astype("m8[M]") + (instants - months)
