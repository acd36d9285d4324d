"""Find the table in a sheet: its header, its rows of data, and any titles and footers around it.

In this module, a "value" is a cell that holds a number or a date.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from cvxrelu.errors import InputError
from cvxrelu.io.cells import COLUMN_NAME, NUMERIC_MONTH_YEAR, VALUE_KINDS, Kind, kind_of, kinds_in
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.footers import first_table, start_of_footers
from cvxrelu.io.sheet import MAX_COLUMNS, Line, Sheet

_UNITS = re.compile(
    r"[\[(].*[\])]|[\W\d]*|[kmµunMG]?(s|m|g|N|V|A|W|Hz|Pa)|°?[CF]|K|cm|min|h|sec|deg|.+/.{1,3}"
)
# This pattern matches a year or a period within one, such as 2020, X2020, 2020Q1, Q1 2020 or 2020-01.
_YEAR = re.compile(
    r"(?:[XY]|Q[1-4][-/ ]?)?((?:1[5-9]|2[01])\d\d)(?:\.0*|[-/ ]?[QM]?\d\d?(?:-\d\d.*)?| \[.*\])?"
)
_MAX_PREAMBLE_ROWS = 1000


@dataclass(frozen=True)
class Layout:
    """The table that was found in a sheet.

    Attributes
    ----------
    headers : list of list of str
        The rows of column names. The main one, which looks least like a row of units, comes first.
    kinds : list of Kind
        The kind of content that each column mostly holds.
    rows : list of Line
        The rows of data.
    notes : list of str
        Messages that tell the user what was skipped or assumed.
    years_across : bool
        Whether the header is a row of years.
    """

    headers: list[list[str]]
    kinds: list[Kind]
    rows: list[Line]
    notes: list[str]
    years_across: bool


def find_layout(sheet: Sheet, source: str, dialect: Dialect) -> Layout:
    """Separate a sheet into its header and its rows of data. `source` names the file in messages.

    Only lines that cannot be data are skipped, and the notes say so. A doubtful row is kept as data, so that
    any bad cell in it is reported when its column is read.
    """
    rows = sheet.rows
    if not rows:
        raise InputError(f"{source} is empty")
    width, kinds = _infer_columns(rows, dialect)
    if width > MAX_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    value_columns = [index for index, kind in enumerate(kinds) if kind in VALUE_KINDS]

    def is_data(cells: list[str]) -> bool:
        found = kinds_in(cells, value_columns, dialect.na)
        aligned = sheet.delimiter != " " or len(cells) == width
        all_missing = len(cells) == width and all(kind_of(cell, dialect.na) is Kind.MISSING for cell in cells)
        return all_missing or (
            aligned and Kind.WORD not in found and any(kind in VALUE_KINDS for kind in found)
        )

    # The data is rows[first:end]. This first guess at its start is corrected once the header is known.
    first = next(
        (n for n, (_, cells) in enumerate(rows[:_MAX_PREAMBLE_ROWS]) if is_data(cells)), min(1, len(rows))
    )
    following = [cells for _, cells in rows[first + 1 : first + 20]]
    if (
        dialect.header is None
        and following
        and _is_year_header(rows[first][1])
        and not any(map(_has_years, following))
    ):
        first, headers = first + 1, [rows[first]]
    elif dialect.header is not None:
        first, headers = int(dialect.header), rows[:1] if dialect.header else []
    else:
        kinds_above = [kinds_in(cells, value_columns, dialect.na) for _, cells in rows[:first]]
        first, headers = _find_headers(rows, first, kinds_above, width, sheet.delimiter == " ")
    if headers and first < len(rows) and _is_units_row(rows[first], headers[-1], dialect):
        first, headers = first + 1, [*headers, rows[first]]
    if (shorter := first_table(sheet, first, headers)) is not None:
        return find_layout(shorter, source, dialect)
    n_above = first - len(headers)
    end = start_of_footers(rows, first, width, value_columns, dialect.na)
    if first == end:
        raise InputError(f"{source} has a header but no data")
    # NumPy's savetxt writes the header as a comment directly above the data.
    if not headers and dialect.header is None:
        headers = [row for row in sheet.comments if row[0] == rows[first][0] - 1 and len(row[1]) == width]

    if (
        headers
        and len(headers[-1][1]) == width - 1
        and _has_row_names(rows[first:end], kinds, sheet.delimiter)
    ):
        headers = [(headers[-1][0], ["", *headers[-1][1]])]

    width = max([width, *(_used_width(cells) for _, cells in headers)])
    max_cells = min([width, *(len(cells) for _, cells in headers[-1:])])
    for line, cells in rows[first:end]:
        if len(cells) > max_cells and _used_width(cells) > max_cells:
            raise InputError(
                f"{source}, line {line}: more cells than the table's {max_cells}. If the decimals have "
                "commas, the cells need another --delimiter; if the table begins further down, "
                "give --skip-rows"
            )
        if sheet.delimiter == " " and len(cells) < width:
            raise InputError(
                f"{source}, line {line}: {len(cells)} cells for {width} columns; mark the missing one as NA"
            )
    notes = [*sheet.notes, *([f"passed over {n_above} line(s) above the table"] if n_above > 0 else [])]
    notes += [
        f"passed over line {line} below the table: {' '.join(cells).strip()[:40]!r}"
        for line, cells in rows[end:][:5]
    ]
    notes += _ambiguity_notes(sheet, headers, rows[first:end], width)
    names = [
        [" ".join(cell.split()) for cell in (cells + [""] * width)[:width]] for _, cells in reversed(headers)
    ]
    # The main header is the row with the fewest cells that look like units, or the lowest in a tie.
    names.sort(key=lambda cells: sum(bool(_UNITS.fullmatch(cell)) for cell in cells))
    kinds, rows = (kinds + [Kind.MISSING] * width)[:width], rows[first:end]
    kinds = [
        Kind.DATE if kind is Kind.NUMBER and _is_month_column(rows, n) else kind
        for n, kind in enumerate(kinds)
    ]
    return Layout(names, kinds, rows, notes, any(_is_year_header(cells) for _, cells in headers))


def _has_years(cells: list[str]) -> bool:
    """Return whether a row consists mainly of years, or of periods such as 2020Q1.

    There must be at least three of them, and at least 70% as many as the row has numbers and dates.
    """
    years = sum(bool(_YEAR.fullmatch(cell.strip())) for cell in cells)
    return years >= max(3, 0.7 * sum(kind_of(cell) in VALUE_KINDS for cell in cells))


def _is_year_header(cells: list[str]) -> bool:
    """Return whether a row consists mainly of distinct years or periods, with the years in order."""
    years = [found[1] for cell in cells if (found := _YEAR.fullmatch(cell.strip()))]
    distinct = len({cell for cell in cells if _YEAR.fullmatch(cell.strip())}) == len(years)
    return _has_years(cells) and distinct and years in (sorted(years), sorted(years, reverse=True))


def _is_units_row(row: Line, header: Line, dialect: Dialect) -> bool:
    """Return whether the row directly under the header holds units rather than data.

    Such a row can pass for data, because units such as "-" and "nA" also read as missing values.
    """
    cells = [cell.strip() for cell in row[1]]
    suggests_units = (
        any(kind_of(cell, dialect.na) is Kind.WORD or cell == "nA" for cell in cells) or cells.count("-") > 1
    )
    all_could_be_units = all(
        _UNITS.fullmatch(cell)
        and kind_of(cell) not in VALUE_KINDS
        and cell not in ("NA", "N/A", "n/a", "#N/A")
        for cell in cells
    )
    return dialect.header is None and row[0] == header[0] + 1 and suggests_units and all_could_be_units


def _is_month_column(rows: list[Line], column: int) -> bool:
    """Return whether a column that reads as numbers holds months, such as 01.2024 and 02.2024.

    At least one cell must have a leading zero, with which no number would be written.
    """
    cells = [
        row[column].strip()
        for _, row in rows[:1000]
        if column < len(row) and kind_of(row[column]) is not Kind.MISSING
    ]
    return all(map(NUMERIC_MONTH_YEAR.match, cells)) and any(cell[0] == "0" for cell in cells)


def _has_row_names(rows: list[Line], kinds: list[Kind], delimiter: str | None) -> bool:
    """Return whether the first column holds row names, above which R writes no column name.

    Row names are words or whole numbers. Whole numbers do not count if commas separate the cells, since they
    could then be the integer parts of numbers with a decimal comma.
    """
    numbered = delimiter != "," and all(cells[0].isdigit() for _, cells in rows[:50])
    return kinds[0] is Kind.WORD or numbered


def _ambiguity_notes(sheet: Sheet, headers: list[Line], rows: list[Line], width: int) -> list[str]:
    """Return notes on lines that were read as a header, data or a comment, but could be another of these."""
    notes = [
        f"took line {line} for the header; --no-header reads it as data"
        for line, cells in headers[-1:]
        if any(kind_of(cell) in VALUE_KINDS for cell in cells)
    ]
    if (
        not headers
        and width > 1
        and len(rows) > 1
        and rows[0][1] == list(map(str, range(width)))
        and "." in rows[1][1][0]
    ):
        notes.append(f"read line {rows[0][0]} as data; if it numbers the columns, give --header")
    start = headers[-1][0] if headers else rows[0][0]
    commented_rows = [
        line
        for line, cells in sheet.comments
        if line > start and len(cells) == width and kind_of(cells[-1]) in VALUE_KINDS
    ]
    if commented_rows:
        notes.append(
            f"passed over {len(commented_rows)} row(s) that start as a comment does, "
            f"from line {min(commented_rows)}"
        )
    return notes


def _used_width(cells: list[str]) -> int:
    """Return the number of cells in a row, not counting blank cells at its end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _infer_columns(rows: list[Line], dialect: Dialect) -> tuple[int, list[Kind]]:
    """Return the number of columns and the kind of each, judged from a sample of the rows with values."""
    chosen = sorted(random.Random(0).sample(range(len(rows)), min(len(rows), 300)))
    sample = [[kind_of(cell, dialect.na) for cell in rows[n][1][: MAX_COLUMNS + 1]] for n in chosen]
    sample = [kinds for kinds in sample if any(kind in VALUE_KINDS for kind in kinds)] or sample
    usual_width = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    counts = [
        Counter(kinds[index] for kinds in sample if len(kinds) == usual_width) for index in range(usual_width)
    ]
    kinds = []
    for index, count in enumerate(counts):
        # The sample can miss every entry of a sparse column, so the first entries of that column are used.
        if count.keys() <= {Kind.MISSING} and usual_width <= MAX_COLUMNS:
            filled = (cells[index] for _, cells in rows[1:] if index < len(cells) and cells[index].strip())
            count.update(kind_of(cell, dialect.na) for cell in islice(filled, 20))
        value_kind = max(VALUE_KINDS, key=lambda kind: count[kind])
        fallback = Kind.WORD if count[Kind.WORD] else Kind.MISSING
        kinds.append(value_kind if count[value_kind] >= max(count[Kind.WORD], 1) else fallback)
    while (
        len(kinds) > 1
        and kinds[-1] is Kind.MISSING
        and all(_used_width(cells) < len(kinds) for _, cells in rows)
    ):
        kinds.pop()
    return len(kinds), kinds


def _find_headers(
    rows: list[Line], first: int, kinds_above: list[list[Kind]], width: int, space_delimited: bool
) -> tuple[int, list[Line]]:
    """Return the index of the first row of data, and the rows of names above it (at most two).

    `first` is the index of the first row that is clearly data. For each row before it, `kinds_above` gives
    the kinds of its cells in the columns of values. `space_delimited` says whether spaces separate the cells.
    """

    def as_header(index: int) -> list[str] | None:
        """Return the cells of a row if it has the shape of a header, and otherwise None."""
        cells = rows[index][1]
        if space_delimited:
            cells = cells[1:] if cells[0].endswith(":") else cells
            # R writes no name above its row numbers, so its header is one cell short.
            written_by_r = (
                index == 0 and len(cells) == width - 1 > 1 and rows[min(1, len(rows) - 1)][1][0] == "1"
            )
            return cells if len(cells) == width or written_by_r else None
        return (
            cells
            if sum(bool(cell.strip()) for cell in cells) >= min(width, 2) or not cells[0].strip()
            else None
        )

    def touches_next_row(index: int) -> bool:
        return index + 1 < len(rows) and rows[index][0] + 1 == rows[index + 1][0]

    # A row with both values and words may be a header, or data with a bad cell. It is data if a row of names
    # stands directly above it, or if its words do not look like names.
    top = first
    while top and as_header(top - 1) and any(kind in VALUE_KINDS for kind in kinds_above[top - 1]):
        top -= 1
    if top < first:
        has_header_above = top and as_header(top - 1) and touches_next_row(top - 1)
        words = [cell.strip() for cell in rows[top][1] if kind_of(cell) is Kind.WORD]
        if has_header_above or not all(map(COLUMN_NAME.fullmatch, words)):
            first = top
        elif first - top > 1 and touches_next_row(first - 2):
            first = top + 1
    # A row of units may stand under the names, with so many blank cells that it does not look like a header.
    if (
        first > 1
        and as_header(first - 1) is None
        and touches_next_row(first - 2)
        and as_header(first - 2)
        and not space_delimited
        and len(rows[first - 1][1]) == width
    ):
        return first, [rows[first - 2], rows[first - 1]]
    if not first or (lower := as_header(first - 1)) is None:
        return first, []
    headers = [(rows[first - 1][0], lower)]
    if first > 1 and touches_next_row(first - 2) and (upper := as_header(first - 2)) and len(upper) >= width:
        headers.insert(0, (rows[first - 2][0], upper))
    return first, headers
