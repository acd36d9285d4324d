"""Columns of numbers from a table, however it was saved."""

import csv
import io
import os
import re
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.io import columns
from cvxrelu.io.cells import Kind, is_missing, tidied
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.layout import find_layout
from cvxrelu.io.sheet import Line, Sheet
from cvxrelu.io.sources import open_source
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
    years_across : bool
        Whether the header is a row of years.
    """

    source: str
    names: tuple[str, ...]
    headers: list[list[str]]
    kinds: list[Kind]
    rows: list[Line]
    notes: list[str]
    dialect: Dialect
    sheet: Sheet
    years_across: bool

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        dialect: Dialect | None = None,
        check: Callable[[Self], object] | None = None,
    ) -> Self:
        """Read text, an .xlsx workbook or an .npy array; "-" is standard input.

        `check` is first shown a preview of a long file, so that it can refuse that quickly.
        """
        source, dialect = "standard input" if path == "-" else os.fspath(path), dialect or Dialect()
        read = open_source(path, source, dialect)
        preview = None
        with suppress(InputError):  # the whole file will tell what is wrong, with the right line numbers
            preview = check and cls._of(read(True), source, dialect)
        if check and preview and preview.sheet.stride > 1:
            check(preview)
        return cls._of(read(False), source, dialect)

    @classmethod
    def _of(cls, sheet: Sheet, source: str, dialect: Dialect) -> Self:
        headers, kinds, rows, notes, years_across = find_layout(sheet, source, dialect)
        names = tuple(
            next((row[n] for row in headers if row[n]), f"column {n + 1}") for n in range(len(kinds))
        )
        if hidden := [line for line, _ in rows if line in sheet.hidden_lines]:
            notes.append(f"used {len(hidden)} row(s) that the workbook hides, from line {hidden[0]}")
        return cls(source, names, headers, kinds, rows, notes, dialect, sheet, years_across)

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
            days = (
                columns.read_dates(first, self.dialect, [], self.sheet.serial_of_1970)
                if form and first
                else [-np.inf]
            )
        except columns.BadFormat as error:
            raise InputError(f"--date-format {form} is no format such as %Y-%m-%d") from error
        except columns.BadCell:
            return False
        return bool(days[0] > (_EARLIEST_SERIAL if form == "serial" else -np.inf))

    def column(self, column: int, dates: bool = False) -> Floats:
        """Return one column, with NaN where a value is missing, and `dates` as days since 1970."""
        self.require_values([column])
        cells, dialect = self._cells(column, self.rows), self.dialect
        if dates and self.kinds[column] is Kind.DATE and not self.has_format(column):
            dialect = replace(dialect, date_format=None)
        try:
            if dates:
                return columns.read_dates(cells, dialect, self.notes, self.sheet.serial_of_1970)
            return columns.read_numbers(cells, self.dialect, lambda: self._usual_point(cells))
        except columns.BadCell as error:
            raise InputError(
                f"{self._place(error.row, column)}: {cells[error.row].strip()[:60]!r} {error}"
            ) from error

    def labels(self, column: int) -> list[str | None]:
        """Return one column as text, with None where a label is missing. Here "none" is a label."""
        self.require_values([column])
        cells = (" ".join(tidied(cell).split()) for cell in self._cells(column, self.rows))
        marks = self.dialect.na
        return [
            None if is_missing(cell, marks) and (cell.casefold() != "none" or cell in marks) else cell
            for cell in cells
        ]

    def require_values(self, columns: Container[int]) -> None:
        """Refuse formulas in these columns whose values the workbook does not hold."""
        first, last = self.rows[0][0], self.rows[-1][0]
        if found := sorted(
            cell for cell in self.sheet.uncomputed if first <= cell[0] <= last and cell[1] in columns
        ):
            line, column = found[0]
            raise InputError(
                f"{self.source}, line {line}, column {column + 1}: a formula has no stored value. Open the workbook "
                "in a spreadsheet program and save it, or choose other columns with --x and --y"
            )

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
        # In a workbook or between semicolons, a point beside whole numbers of three digits may mark the thousands.
        return (
            None
            if self.sheet.delimiter in (";", None) and re.search(r"^\s*-?\d{3}\s*$", text, re.MULTILINE)
            else "."
        )


def quoted(names: Sequence[str]) -> str:
    """List column names for a message."""
    return ", ".join(repr(name[:60]) for name in names[:20]) + ", ..." * (len(names) > 20)


def as_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a table whose text a spreadsheet will take as text, never as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in chain([names], rows))
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
