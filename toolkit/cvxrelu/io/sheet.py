"""The cells of a file, as text."""

import datetime
from typing import Any, NamedTuple, TypeVar

MOST_BYTES = 300_000_000
MOST_COLUMNS = 5000
PREVIEW_ROWS = 2000

Line = tuple[int, list[str]]
"""A line's number, and its cells."""
T = TypeVar("T")


class Sheet(NamedTuple):
    """The rows that are not blank. `delimiter` is " " for runs of spaces, and None for a workbook or an array.

    In a preview each row stands for about `stride` rows of the file. The last four fields are a workbook's:
    its hidden lines and columns, the (line, column) of each formula without a value, and the serial number of 1970.
    """

    rows: list[Line]
    comments: list[Line]
    delimiter: str | None
    notes: tuple[str, ...] = ()
    stride: float = 1.0
    hidden_lines: frozenset[int] = frozenset()
    hidden_columns: frozenset[int] = frozenset()
    uncomputed: frozenset[tuple[int, int]] = frozenset()
    serial_of_1970: int = 25_569


def thinned(rows: list[T]) -> list[T]:
    """Return the rows of a preview: the first, among which is any header, and an even choice of the rest."""
    head = PREVIEW_ROWS // 10
    return rows[:head] + rows[head :: 1 + len(rows) // PREVIEW_ROWS]


def as_text(value: Any) -> str:
    """Return the value of a workbook's cell or an array's entry."""
    if isinstance(value, datetime.date):
        return value.isoformat()
    # The exponent keeps a true number from being read as one with a thousands point.
    return "" if value is None else f"{value:.17e}" if isinstance(value, float) else str(value)
