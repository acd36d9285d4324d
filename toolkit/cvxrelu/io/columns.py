"""Read a column of cells as numbers, using one style for the whole column."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from cvxrelu.io import cells as cell_text
from cvxrelu.io.dialect import Dialect
from cvxrelu.numerics import Floats


class BadCell(ValueError):
    """An error for a cell that cannot be read. `row` is the index of the cell in its column."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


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
                    "" if cell.isascii() else "; if a sign is garbled, give --encoding, such as cp1250"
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
