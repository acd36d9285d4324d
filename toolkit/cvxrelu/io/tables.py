"""Columns of numbers from a table, however it was saved."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.io import columns
from cvxrelu.io.cells import Kind, is_missing, tidied
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.layout import find_layout
from cvxrelu.io.sheets import Line, read_sheet
from cvxrelu.numerics import Floats

_EARLIEST_SERIAL = -20_000  # days since 1970. A smaller number is likelier to be a measurement


@dataclass(frozen=True)
class Table:
    """The cells of a file as text. Only the columns that are asked for need to hold values.

    Attributes
    ----------
    names : tuple of str
        From the header, or "column 1", "column 2", ... where there is none.
    headers : list of list of str
        Every row of names, by any of which a column can be found.
    kinds : list of Kind
        What each column mostly holds.
    notes : list of str
        What was passed over or assumed. Reading a column may add to them.
    """

    source: str
    names: tuple[str, ...]
    headers: list[list[str]]
    kinds: list[Kind]
    rows: list[Line]
    notes: list[str]
    dialect: Dialect
    delimiter: str | None

    @classmethod
    def read(cls, path: str | os.PathLike[str], dialect: Dialect | None = None) -> Self:
        """Read text, an .xlsx workbook or an .npy array; "-" is standard input."""
        source, dialect = "standard input" if path == "-" else os.fspath(path), dialect or Dialect()
        sheet = read_sheet(path, source, dialect)
        headers, kinds, rows, notes = find_layout(sheet, source, dialect)
        names = tuple(
            next((row[n] for row in headers if row[n]), f"column {n + 1}") for n in range(len(kinds))
        )
        return cls(source, names, headers, kinds, rows, notes, dialect, sheet.delimiter)

    @property
    def has_header(self) -> bool:
        """Whether the file names its columns."""
        return bool(self.headers)

    def find(self, column: str) -> int:
        """Return the index of a column given by its name, in any case, or its number from 1."""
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
        """Whether the column's first value is a date in the format that was given."""
        form, cells = self.dialect.date_format, self._cells(column, self.rows[:1000])
        first = [cell for cell in cells if not is_missing(tidied(cell), self.dialect.na)][:1]
        try:
            days = columns.read_dates(first, self.dialect, []) if form and first else [-np.inf]
        except columns.BadFormat as error:
            raise InputError(f"--date-format {form} is no format such as %Y-%m-%d") from error
        except columns.BadCell:
            return False
        return bool(days[0] > (_EARLIEST_SERIAL if form == "serial" else -np.inf))

    def column(self, column: int, dates: bool = False) -> Floats:
        """Return one column, with NaN where a value is missing, and `dates` as days since 1970."""
        cells, dialect = self._cells(column, self.rows), self.dialect
        if dates and self.kinds[column] is Kind.DATE and not self.has_format(column):
            dialect = replace(dialect, date_format=None)
        try:
            if dates:
                return columns.read_dates(cells, dialect, self.notes)
            return columns.read_numbers(cells, self.dialect, lambda: self._usual_point(cells))
        except columns.BadCell as error:
            raise InputError(
                f"{self._place(error.row, column)}: {cells[error.row].strip()[:60]!r} {error}"
            ) from error

    def numbers(self, chosen: Sequence[int]) -> Floats:
        """Return columns in which no value may be missing, of shape (K, len(chosen))."""
        values = np.column_stack([self.column(column) for column in chosen])
        if np.isnan(values).any():
            row, place = np.argwhere(np.isnan(values))[0]
            raise InputError(f"{self._place(row, chosen[place])}: the value is missing")
        return values

    def _place(self, row: int, column: int) -> str:
        return f"{self.source}, line {self.rows[row][0]}, column {self.names[column]!r}"

    @staticmethod
    def _cells(column: int, rows: Sequence[Line]) -> list[str]:
        return [cells[column] if column < len(cells) else "" for _, cells in rows]

    def _usual_point(self, doubtful: Sequence[str]) -> str | None:
        """Settle a column of cells like 1.234 or 1,234 by the others, and by the delimiter."""
        numeric = [index for index, kind in enumerate(self.kinds) if kind is Kind.NUMBER]
        point = columns.only_style([cell for n in numeric for cell in self._cells(n, self.rows[:500])])
        text = "\n".join(doubtful)
        if point or "," in text:
            return point
        # Beside whole numbers of three digits, in a file of semicolons, a point may well mark the thousands.
        return None if self.delimiter == ";" and re.search(r"^\s*-?\d{3}\s*$", text, re.MULTILINE) else "."


def quoted(names: Sequence[str]) -> str:
    """List column names for a message."""
    return ", ".join(repr(name[:60]) for name in names[:20]) + ", ..." * (len(names) > 20)


def as_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a table whose header a spreadsheet will take as text, never as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in names)
    writer.writerows(rows)
    return text.getvalue().encode()
