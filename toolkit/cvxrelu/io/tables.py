"""Read columns of numbers, dates or labels from a table in any supported format."""

import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.io import columns, date_columns, period_codes, suspect_values
from cvxrelu.io.cells import Kind, is_missing, tidied
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.layout import Layout, find_layout
from cvxrelu.io.sheet import Line, Sheet
from cvxrelu.io.sources import open_source
from cvxrelu.io.suspect_values import Suspicion
from cvxrelu.numerics import Floats

# A number is taken for a spreadsheet's day number only if its date is later than this, which is in 1915. A
# smaller number is more likely to be a measurement.
_MIN_SERIAL_DAYS_SINCE_1970 = -20_000
# This value of --date-format says that no numbers are dates.
NO_DATE_FORMAT = "none"


@dataclass(frozen=True)
class Table(Layout):
    """A table from a file, with its cells kept as text.

    A column is parsed only when it is requested, so the other columns may hold anything. Reading a
    column may add to the `notes`. A column can be found by its name in any row of the `headers`.

    Attributes
    ----------
    source : str
        The name of the file, for use in messages.
    names : tuple of str
        The column names from the header, or "column 1", "column 2", ... where it gives none.
    """

    source: str
    names: tuple[str, ...]
    dialect: Dialect
    sheet: Sheet

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        dialect: Dialect | None = None,
        check: Callable[[Self], object] | None = None,
    ) -> Self:
        """Read a table from text, an .xlsx workbook or an .npy array. A `path` of "-" is standard input.

        If the file is long, `check` is first called with a preview of the table. It can raise an error to
        refuse the file before all of it is parsed.
        """
        source, dialect = "standard input" if path == "-" else os.fspath(path), dialect or Dialect()
        read = open_source(path, source, dialect)
        preview = None
        # An error in the preview is ignored, since reading the whole file reports any real fault with the
        # right line numbers.
        with suppress(InputError):
            preview = check and cls._from_sheet(read(True), source, dialect)
        if check and preview and preview.sheet.stride > 1:
            check(preview)
        return cls._from_sheet(read(False), source, dialect)

    @classmethod
    def _from_sheet(cls, sheet: Sheet, source: str, dialect: Dialect) -> Self:
        layout = find_layout(sheet, source, dialect)
        names = tuple(
            next((row[n] for row in layout.headers if row[n]), f"column {n + 1}")
            for n in range(len(layout.kinds))
        )
        if hidden := [line for line, _ in layout.rows if line in sheet.hidden_lines]:
            layout.notes.append(f"used {len(hidden)} row(s) that the workbook hides, from line {hidden[0]}")
        return cls(**vars(layout), source=source, names=names, dialect=dialect, sheet=sheet)

    @property
    def has_header(self) -> bool:
        """Whether the file names its columns."""
        return bool(self.headers)

    def find(self, column: str) -> int:
        """Return the index of a column, given its name (in any case) or its number counted from 1."""
        wanted = " ".join(column.split())
        for names in (self.names, *self.headers):
            for fold in (str, str.casefold):
                matches = [index for index, name in enumerate(names) if fold(name) == fold(wanted)]
                if len(matches) > 1:
                    raise InputError(
                        f"{self.source} has several columns named {column!r}; choose one by its number"
                    )
                if matches:
                    return matches[0]
        if wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        raise InputError(f"{self.source} has no column {column!r}; it has {quoted(self.names)}")

    def has_format(self, column: int) -> bool:
        """Return whether the first value of a column is a date in the dialect's `date_format`."""
        date_format, cells = self.dialect.date_format, self._cells(column, self.rows[:1000])
        first = [cell for cell in cells if not is_missing(tidied(cell), self.dialect.na)][:1]
        if not first or date_format in (None, NO_DATE_FORMAT):
            return False
        try:
            days = self._dates(first, self.kinds[column], date_format, [])
        except date_columns.BadFormat as error:
            raise InputError(f"--date-format {date_format} is no format such as %Y-%m-%d") from error
        except columns.BadCell:
            return False
        return bool(days[0] > (_MIN_SERIAL_DAYS_SINCE_1970 if date_format == "serial" else -np.inf))

    def input(self, column: int) -> tuple[Floats, bool]:
        """Return the values of an input, and whether they are dates, which may be written as numbers."""
        if self.kinds[column] is Kind.DATE:
            return self.column(column, dates=True), True
        values, name = self.as_written(column), self.names[column]
        if self.dialect.date_format != NO_DATE_FORMAT:
            if date_format := self._period_format(column, values, expected=False):
                return self._date_column(column, date_format), True
            self._note(column, *suspect_values.day_numbers(name, values))
        return self._without_sentinels(column, values), False

    def column(self, column: int, dates: bool = False) -> Floats:
        """Return one column as numbers, with NaN where a value is missing or is a code such as -99.99.

        With `dates`, the cells are read as dates and returned as days since 1970.
        """
        if not dates:
            return self._without_sentinels(column, self.as_written(column))
        if self.has_format(column):
            return self._date_column(column, self.dialect.date_format)
        # Any format that the user gave is meant for another column, so that of this column is inferred.
        if self.kinds[column] is Kind.NUMBER:
            return self._date_column(
                column, self._period_format(column, self.as_written(column), expected=True)
            )
        return self._date_column(column, None)

    def as_written(self, column: int) -> Floats:
        """Return one column as numbers, with NaN where a value is missing. No number counts as a code."""
        with self._reading(column) as cells:
            return self._numbers(cells)

    def labels(self, column: int) -> list[str | None]:
        """Return one column as text, with None where a label is missing.

        The word "none" counts as a label, unless the user gave it as a mark for a missing value.
        """
        self.require_values([column])
        cells = (" ".join(tidied(cell).split()) for cell in self._cells(column, self.rows))
        marks = self.dialect.na
        return [
            None if is_missing(cell, marks) and (cell.casefold() != "none" or cell in marks) else cell
            for cell in cells
        ]

    def require_values(self, columns: Container[int]) -> None:
        """Raise `InputError` if one of these columns has a formula without a stored value."""
        first, last = self.rows[0][0], self.rows[-1][0]
        if found := sorted(
            cell
            for cell in self.sheet.formulas_without_value
            if first <= cell[0] <= last and cell[1] in columns
        ):
            line, column = found[0]
            raise InputError(
                f"{self.source}, line {line}, column {column + 1}: a formula has no stored value. "
                "Open the workbook in a spreadsheet program, recalculate it and save it, "
                "or choose other columns with --x and --y"
            )

    def numbers(self, chosen: Sequence[int]) -> Floats:
        """Return the chosen columns as an array of shape (K, len(chosen)). A missing value is an error."""
        values = np.column_stack([self.as_written(column) for column in chosen])
        if np.isnan(values).any():
            row, position = np.argwhere(np.isnan(values))[0]
            raise InputError(f"{self._location(row, chosen[position])}: the value is missing")
        return values

    @contextmanager
    def _reading(self, column: int) -> Iterator[list[str]]:
        """Yield the cells of a column, and turn a `BadCell` into an `InputError` that says where it is."""
        self.require_values([column])
        cells = self._cells(column, self.rows)
        try:
            yield cells
        except columns.BadCell as error:
            cell = cells[error.row].strip()[:60]
            raise InputError(f"{self._location(error.row, column)}: {cell!r} {error}") from error

    def _numbers(self, cells: Sequence[str]) -> Floats:
        return columns.read_numbers(cells, self.dialect, lambda: self._decimal_mark_from_table(cells))

    def _date_column(self, column: int, date_format: str | None) -> Floats:
        with self._reading(column) as cells:
            return self._dates(cells, self.kinds[column], date_format, self.notes)

    def _dates(self, cells: Sequence[str], kind: Kind, date_format: str | None, notes: list[str]) -> Floats:
        """Return cells as days since 1970. The format "serial" stands for a spreadsheet's day numbers."""
        if date_format == "serial":
            return self._numbers(cells) - self.sheet.serial_of_1970
        if date_format and kind is Kind.NUMBER and period_codes.is_code(date_format):
            cells = period_codes.as_text(self._numbers(cells), date_format)
        return date_columns.read_dates(cells, replace(self.dialect, date_format=date_format), notes)

    def _period_format(self, column: int, values: Floats, expected: bool) -> str | None:
        """Return the format in which a column's numbers are dates, with a note, or None if they are not."""
        advice = "" if expected else f"; for plain numbers give --date-format {NO_DATE_FORMAT}"
        try:
            date_format = period_codes.infer_format(self.names[column], values, expected)
        except period_codes.AmbiguousCode as error:
            raise InputError(f"{self.source}, column {self.names[column]!r} {error}{advice}") from error
        if date_format:
            self._note(column, f"was read as dates of the form {date_format}{advice}")
        return date_format

    def _without_sentinels(self, column: int, values: Floats) -> Floats:
        """Replace clear codes for a missing value by NaN, refuse likely ones, and add a note on the others."""
        for code, suspicion in list(suspect_values.sentinels(values)):
            if code in self.dialect.keep:
                continue
            rows, text = np.flatnonzero(values == code), f"{code:.15g}"
            found = f"has {text} in {len(rows)} row(s), far from all else"
            if suspicion is Suspicion.LIKELY:
                raise InputError(
                    f"{self._location(rows[0], column)} {found}; "
                    f"give --na={text} if that marks a gap, or --keep={text} if it is real"
                )
            if suspicion is Suspicion.CLEAR:
                self._note(column, f"{found}, which was taken for a missing value; --keep={text} keeps it")
                values = np.where(values == code, np.nan, values)
            else:
                self._note(column, f"{found}; if that marks a gap, give --na={text}")
        return values

    def _note(self, column: int, *remarks: str) -> None:
        self.notes.extend(f"column {self.names[column]!r} {remark}" for remark in remarks)

    def _location(self, row: int, column: int) -> str:
        """Describe where a cell is in the file, for an error message."""
        return f"{self.source}, line {self.rows[row][0]}, column {self.names[column]!r}"

    @staticmethod
    def _cells(column: int, rows: Sequence[Line]) -> list[str]:
        return [cells[column] if column < len(cells) else "" for _, cells in rows]

    def _decimal_mark_from_table(self, ambiguous_cells: Sequence[str]) -> str | None:
        """Infer the decimal mark of a column whose cells, such as 1.234 or 1,234, allow either mark.

        The other numeric columns decide if they can. Otherwise a comma stays ambiguous, and a full stop is
        usually the decimal mark. The result is None if the mark cannot be inferred.
        """
        numeric = [index for index, kind in enumerate(self.kinds) if kind is Kind.NUMBER]
        point = columns.infer_decimal_mark(
            [cell for n in numeric for cell in self._cells(n, self.rows[:500])]
        )
        text = "\n".join(ambiguous_cells)
        if point or "," in text:
            return point
        # In a workbook or a file delimited by semicolons, a full stop may separate thousands if the column
        # also holds whole numbers of three digits, as in 987 and 1.234.
        return (
            None
            if self.sheet.delimiter in (";", None) and re.search(r"^\s*-?\d{3}\s*$", text, re.MULTILINE)
            else "."
        )


def quoted(names: Sequence[str]) -> str:
    """Return the first 20 column names, quoted and joined by commas, for use in a message."""
    return ", ".join(repr(name[:60]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
