"""Read columns of numbers, dates or labels from a table in any supported format, and write CSV."""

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
from cvxrelu.io.layout import Layout, find_layout
from cvxrelu.io.sheet import Line, Sheet
from cvxrelu.io.sources import open_source
from cvxrelu.numerics import Floats

# A number is taken for a spreadsheet's day number only if its date is later than this, which is in 1915. A
# smaller number is more likely to be a measurement.
_MIN_SERIAL_DAYS_SINCE_1970 = -20_000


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
        try:
            days = (
                columns.read_dates(first, self.dialect, [], self.sheet.serial_of_1970)
                if date_format and first
                else [-np.inf]
            )
        except columns.BadFormat as error:
            raise InputError(f"--date-format {date_format} is no format such as %Y-%m-%d") from error
        except columns.BadCell:
            return False
        return bool(days[0] > (_MIN_SERIAL_DAYS_SINCE_1970 if date_format == "serial" else -np.inf))

    def column(self, column: int, dates: bool = False) -> Floats:
        """Return one column as numbers, with NaN where a value is missing.

        With `dates`, the cells are read as dates and returned as days since 1970.
        """
        self.require_values([column])
        cells, dialect = self._cells(column, self.rows), self.dialect
        # The user's date format may be meant for another column, so this column's format is inferred.
        if dates and self.kinds[column] is Kind.DATE and not self.has_format(column):
            dialect = replace(dialect, date_format=None)
        try:
            if dates:
                return columns.read_dates(cells, dialect, self.notes, self.sheet.serial_of_1970)
            return columns.read_numbers(cells, self.dialect, lambda: self._decimal_mark_from_table(cells))
        except columns.BadCell as error:
            raise InputError(
                f"{self._location(error.row, column)}: {cells[error.row].strip()[:60]!r} {error}"
            ) from error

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
                "Open the workbook in a spreadsheet program and save it, "
                "or choose other columns with --x and --y"
            )

    def numbers(self, chosen: Sequence[int]) -> Floats:
        """Return the chosen columns as an array of shape (K, len(chosen)). A missing value is an error."""
        values = np.column_stack([self.column(column) for column in chosen])
        if np.isnan(values).any():
            row, position = np.argwhere(np.isnan(values))[0]
            raise InputError(f"{self._location(row, chosen[position])}: the value is missing")
        return values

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


def as_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a table as CSV, with text escaped so that a spreadsheet never runs it as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(_escape_formula, row) for row in chain([names], rows))
    return text.getvalue().encode()


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
