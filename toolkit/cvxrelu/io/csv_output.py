"""Write a table as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain


def as_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a table as CSV, with text escaped so that a spreadsheet never runs it as a formula."""
    return "".join(",".join(map(_csv_cell, row)) + "\n" for row in chain([names], rows)).encode()


def _csv_cell(cell: object) -> str:
    """Write one cell. Text that a spreadsheet would take for a formula gets an apostrophe in front.

    Text is quoted if it holds any character at which some spreadsheet splits cells or rows. The `csv` module
    would quote only for the comma, and in some versions of Python not for a carriage return.
    """
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;|\t\r\n]', text) else text
