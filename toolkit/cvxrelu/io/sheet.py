"""The form in which every reader returns a file: rows of cells, each of which is text."""

import datetime
import re
from typing import Any, NamedTuple

MAX_BYTES = 300_000_000
MAX_COLUMNS = 5000
PREVIEW_ROWS = 2000

Line = tuple[int, list[str]]
"""A `Line` pairs the number of a line in the file with the cells on that line."""


class Sheet(NamedTuple):
    """The cells of a file as text, before the table among them has been located.

    Attributes
    ----------
    rows : list of Line
        The rows that are not blank.
    comments : list of Line
        The comment lines of a text file, split into cells.
    delimiter : str or None
        The character between cells. It is " " for runs of spaces, and None for a workbook or an array.
    notes : tuple of str
        Messages that tell the user what the reader assumed.
    stride : float
        Roughly how many rows of the file each row stands for. It exceeds 1 only in a preview.
    hidden_lines, hidden_columns : frozenset of int
        The numbers of the lines, from 1, and the indices of the columns, from 0, that a workbook hides.
    formulas_without_value : frozenset of (int, int)
        The line and column of each formula for which a workbook stores no value.
    serial_of_1970 : int
        The workbook's day number for 1 January 1970.
    """

    rows: list[Line]
    comments: list[Line]
    delimiter: str | None
    notes: tuple[str, ...] = ()
    stride: float = 1.0
    hidden_lines: frozenset[int] = frozenset()
    hidden_columns: frozenset[int] = frozenset()
    formulas_without_value: frozenset[tuple[int, int]] = frozenset()
    serial_of_1970: int = 25_569


def preview_sample(rows: list[str]) -> list[str]:
    """Return the rows for a preview: the first rows, which hold any header, then evenly spaced ones."""
    head = PREVIEW_ROWS // 10
    return rows[:head] + rows[head :: 1 + len(rows) // PREVIEW_ROWS]


def as_text(value: Any) -> str:
    """Return the value of a workbook's cell, or an entry of an array, as text."""
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, float):
        # Three decimals get a fourth, so that 1.234 cannot be read as 1234 with a thousands separator.
        return re.sub(r"\.\d{3}(?!\d)", r"\g<0>0", repr(value))
    return "" if value is None else str(value)
