"""Columns of numbers from a delimited text file."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.errors import InputError
from cvxrelu.io.files import read_bytes

_MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf")


@dataclass(frozen=True)
class Table:
    """The cells of a file as text. Only the columns that are asked for need to hold numbers.

    Attributes
    ----------
    names : tuple of str
        From the header, or "column 1", "column 2", ... where the first row is data.
    rows : list of (line number, cells)
    """

    source: str
    names: tuple[str, ...]
    has_header: bool
    rows: list[tuple[int, list[str]]]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read UTF-8 text separated by commas, semicolons or tabs, passing over blank rows."""
        source = os.fspath(path)
        try:
            text = read_bytes(path).decode("utf-8-sig")
            first_line = next(filter(str.strip, io.StringIO(text, newline="")), "")
            # A comma comes last: in a file that uses one of the others, it is part of the cells.
            delimiter = next((mark for mark in "\t;" if len(next(_reader(first_line, mark), [])) > 1), ",")
            reader = _reader(text, delimiter)
            rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
        except (UnicodeError, csv.Error) as error:
            raise InputError(f"{source} is not CSV text in UTF-8 ({error}); save it as such") from error
        if not rows:
            raise InputError(f"{source} is empty")
        width = max(index for _, cells in rows for index, cell in enumerate(cells, start=1) if cell.strip())
        first = [cell.strip() for cell in rows[0][1]]
        if width > len(first):
            line = next(line for line, cells in rows if "".join(cells[len(first) :]).strip())
            raise InputError(
                f"{source}, line {line}: more cells than the {len(first)} on line {rows[0][0]}; the file "
                "must begin with its header, and decimals must be written with a point"
            )
        has_header = _is_header(first, rows[-1][1] if len(rows) > 1 else [])
        names = [
            (name if has_header else "") or f"column {n}" for n, name in enumerate(first[:width], start=1)
        ]
        if len(rows) == has_header:
            raise InputError(f"{source} has a header but no data")
        return cls(source, tuple(names), has_header, rows[has_header:])

    def find(self, column: str) -> int:
        """Return the index of a column given by its name, in any case, or its number from 1."""
        for fold in (str.strip, str.casefold):
            matches = [index for index, name in enumerate(self.names) if fold(name) == fold(column)]
            if len(matches) > 1:
                raise InputError(
                    f"{self.source} has several columns named {column!r}; choose one by its number"
                )
            if matches:
                return matches[0]
        if column.isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        raise InputError(f"{self.source} has no column {column!r}; it has {quoted(self.names)}")

    def numbers(self, columns: Sequence[int]) -> Floats:
        """Return the given columns, of shape (K, len(columns))."""
        return np.array(
            [[self._number(line, cells, column) for column in columns] for line, cells in self.rows]
        )

    def _number(self, line: int, cells: list[str], column: int) -> float:
        cell = cells[column].strip() if column < len(cells) else ""
        if _is_number(cell):
            return float(cell)
        fault = f"{cell!r} is not a finite number, such as -1234.5" if cell else "the cell is empty"
        raise InputError(
            f"{self.source}, line {line}, column {self.names[column]!r}: {fault}; mend or remove that row"
        )


def quoted(names: Sequence[str]) -> str:
    """List column names for a message."""
    return ", ".join(map(repr, names))


def as_csv(names: Sequence[str], values: Floats) -> bytes:
    """Return a table whose header a spreadsheet will take as text, never as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in names)
    writer.writerows(values.tolist())
    return text.getvalue().encode()


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _is_header(first: list[str], last: list[str]) -> bool:
    """A header has a word above a number. A mark for a missing value is no word."""
    words = [
        index for index, cell in enumerate(first) if not _is_number(cell) and cell.casefold() not in _MISSING
    ]
    below = [index for index, cell in enumerate(last) if _is_number(cell)]
    return len(words) == len(first) or bool(set(words) & set(below)) or (bool(words) and not below)


def _is_number(cell: str) -> bool:
    try:
        return "_" not in cell and abs(float(cell)) < np.inf
    except ValueError:
        return False
