"""Find the table in a sheet: its header, its rows of data, and what stands above and below."""

import random
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from cvxrelu.errors import InputError
from cvxrelu.io.cells import MONTH_YEAR, Kind, kind_of
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.sheet import MOST_COLUMNS, Line, Sheet

_VALUES = (Kind.NUMBER, Kind.DATE)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average)\b.*", re.IGNORECASE)
_STATISTIC = re.compile(r"(s\.?d|s\.?e|std|stdev|var|variance|min|max|median|count|n)\b.*", re.IGNORECASE)
_UNITS = re.compile(
    r"[\[(].*[\])]|[\W\d]*|[kmµunMG]?(s|m|g|N|V|A|W|Hz|Pa)|°?[CF]|K|cm|min|h|sec|deg|.+/.{1,3}"
)
_NAME = re.compile(r"(?!inf(inity)?$)[^\W\d].*|[\[(].*", re.IGNORECASE)
_YEAR = re.compile(r"[XY]?((?:1[5-9]|2[01])\d\d)(?:\.0*|[-/ ]?[QM]?\d\d?(?:-\d\d.*)?| \[.*\])?")
_LONGEST_PREAMBLE = 1000


class Layout(NamedTuple):
    """`headers` holds each row of names, the chief one first. `kinds` is what most cells of each column are."""

    headers: list[list[str]]
    kinds: list[Kind]
    rows: list[Line]
    notes: list[str]
    years_across: bool


def find_layout(sheet: Sheet, source: str, dialect: Dialect) -> Layout:
    """Pass over only what cannot be data, and say so. A doubtful row stays, and is reported cell by cell."""
    rows = sheet.rows
    if not rows:
        raise InputError(f"{source} is empty")
    width, kinds = _columns(rows, dialect)
    if width > MOST_COLUMNS:
        raise InputError(f"{source} has {width:,} columns; the limit is {MOST_COLUMNS:,}")
    valued = [index for index, kind in enumerate(kinds) if kind in _VALUES]

    def held(cells: list[str]) -> list[Kind]:
        return [kind_of(cells[index], dialect.na) if index < len(cells) else Kind.MISSING for index in valued]

    def is_data(cells: list[str]) -> bool:
        found = held(cells)
        aligned = sheet.delimiter != " " or len(cells) == width
        marked = len(cells) == width and all(kind_of(cell, dialect.na) is Kind.MISSING for cell in cells)
        return marked or (aligned and Kind.WORD not in found and any(kind in _VALUES for kind in found))

    first = next(
        (n for n, (_, cells) in enumerate(rows[:_LONGEST_PREAMBLE]) if is_data(cells)), min(1, len(rows))
    )
    following = [cells for _, cells in rows[first + 1 : first + 20]]
    if (
        dialect.header is None
        and following
        and _are_years(rows[first][1])
        and not any(map(_has_years, following))
    ):
        first, headers = first + 1, [rows[first]]
    elif dialect.header is not None:
        first, headers = int(dialect.header), [rows[0]] * dialect.header
    else:
        first, headers = _headers(
            rows, first, [held(cells) for _, cells in rows[:first]], width, sheet.delimiter == " "
        )
    if headers and first < len(rows) and _are_units(rows[first], headers[-1], dialect):
        first, headers = first + 1, [*headers, rows[first]]
    above, last = first - len(headers), len(rows)
    # A statistic counts as a footer only below a total or a mean.
    for index in range(len(rows) - 1, first, -1):
        cells = rows[index][1]
        if _is_footer(cells, held(cells), width):
            last = index
        elif not _STATISTIC.fullmatch(_label(cells)):
            break
    if first == last:
        raise InputError(f"{source} has a header but no data")
    if not headers and dialect.header is None:  # as NumPy writes one
        headers = [row for row in sheet.comments if row[0] == rows[first][0] - 1 and len(row[1]) == width]

    if (
        headers
        and len(headers[-1][1]) == width - 1
        and _has_row_names(rows[first:last], kinds, sheet.delimiter)
    ):
        headers = [(headers[-1][0], ["", *headers[-1][1]])]

    width = max([width, *(_used(cells) for _, cells in headers)])
    limit = min([width, *(len(cells) for _, cells in headers[-1:])])
    for line, cells in rows[first:last]:
        if len(cells) > limit and _used(cells) > limit:
            raise InputError(
                f"{source}, line {line}: more cells than the table's {limit}. If the decimals have commas, the cells "
                "need another --delimiter; if the table begins further down, give --skip-rows"
            )
        if sheet.delimiter == " " and len(cells) < width:
            raise InputError(
                f"{source}, line {line}: {len(cells)} cells for {width} columns; mark the missing one as NA"
            )
    notes = [*sheet.notes, *[f"passed over {above} line(s) above the table"] * (above > 0)]
    notes += [
        f"passed over line {line} below the table: {' '.join(cells).strip()[:40]!r}"
        for line, cells in rows[last:][:5]
    ]
    notes += _doubts(sheet, headers, rows[first:last], width)
    names = [
        [" ".join(cell.split()) for cell in (cells + [""] * width)[:width]] for _, cells in reversed(headers)
    ]
    names.sort(key=lambda cells: sum(bool(_UNITS.fullmatch(cell)) for cell in cells))
    kinds, rows = (kinds + [Kind.MISSING] * width)[:width], rows[first:last]
    kinds = [
        Kind.DATE if kind is Kind.NUMBER and _are_months(rows, n) else kind for n, kind in enumerate(kinds)
    ]
    return Layout(names, kinds, rows, notes, any(_are_years(cells) for _, cells in headers))


def _has_years(cells: list[str]) -> bool:
    """Whether at least three cells, and most of those that are not words, name a year or a part of one."""
    years = sum(bool(_YEAR.fullmatch(cell.strip())) for cell in cells)
    return years >= max(3, 0.7 * sum(kind_of(cell) in _VALUES for cell in cells))


def _are_years(cells: list[str]) -> bool:
    """Whether, besides, those years run in order."""
    years = [found[1] for cell in cells if (found := _YEAR.fullmatch(cell.strip()))]
    distinct = len({cell for cell in cells if _YEAR.fullmatch(cell.strip())}) == len(years)
    return _has_years(cells) and distinct and years in (sorted(years), sorted(years, reverse=True))


def _are_units(row: Line, header: Line, dialect: Dialect) -> bool:
    """Whether the line under the header holds units, such as "-" and "nA", that read as marks for no value."""
    cells = [cell.strip() for cell in row[1]]
    worded = (
        any(kind_of(cell, dialect.na) is Kind.WORD or cell == "nA" for cell in cells) or cells.count("-") > 1
    )
    units = all(
        _UNITS.fullmatch(cell) and kind_of(cell) not in _VALUES and cell not in ("NA", "N/A", "n/a", "#N/A")
        for cell in cells
    )
    return dialect.header is None and row[0] == header[0] + 1 and worded and units


def _are_months(rows: list[Line], column: int) -> bool:
    """Whether a column is like 01.2024, 02.2024. No number is written with that leading 0."""
    cells = [
        row[column].strip()
        for _, row in rows[:1000]
        if column < len(row) and kind_of(row[column]) is not Kind.MISSING
    ]
    return all(map(MONTH_YEAR.match, cells)) and any(cell[0] == "0" for cell in cells)


def _has_row_names(rows: list[Line], kinds: list[Kind], delimiter: str | None) -> bool:
    """R writes no name above its row names. Between commas, numbers there could be halves of decimals."""
    counted = delimiter != "," and all(cells[0].isdigit() for _, cells in rows[:50])
    return kinds[0] is Kind.WORD or counted


def _doubts(sheet: Sheet, headers: list[Line], rows: list[Line], width: int) -> list[str]:
    """Say where a line could have been taken another way."""
    notes = [
        f"took line {line} for the header; --no-header reads it as data"
        for line, cells in headers[-1:]
        if any(kind_of(cell) in _VALUES for cell in cells)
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
    hidden = [
        line
        for line, cells in sheet.comments
        if line > start and len(cells) == width and kind_of(cells[-1]) in _VALUES
    ]
    if hidden:
        notes.append(
            f"passed over {len(hidden)} row(s) that start as a comment does, from line {min(hidden)}"
        )
    return notes


def _label(cells: list[str]) -> str:
    return next((cell.strip() for cell in cells if cell.strip()), "")


def _used(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _columns(rows: list[Line], dialect: Dialect) -> tuple[int, list[Kind]]:
    """Return the number of columns and the kind of each, from a sample of the rows that hold values."""
    chosen = sorted(random.Random(0).sample(range(len(rows)), min(len(rows), 300)))
    sample = [[kind_of(cell, dialect.na) for cell in rows[n][1][: MOST_COLUMNS + 1]] for n in chosen]
    sample = [kinds for kinds in sample if any(kind in _VALUES for kind in kinds)] or sample
    usual = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    counts = [Counter(kinds[index] for kinds in sample if len(kinds) == usual) for index in range(usual)]
    kinds = []
    for index, count in enumerate(counts):
        # A sparse column can hide from the sample.
        if count.keys() <= {Kind.MISSING} and usual <= MOST_COLUMNS:
            filled = (cells[index] for _, cells in rows[1:] if index < len(cells) and cells[index].strip())
            count.update(kind_of(cell, dialect.na) for cell in islice(filled, 20))
        best = max(_VALUES, key=lambda kind: count[kind])
        otherwise = Kind.WORD if count[Kind.WORD] else Kind.MISSING
        kinds.append(best if count[best] >= max(count[Kind.WORD], 1) else otherwise)
    while (
        len(kinds) > 1 and kinds[-1] is Kind.MISSING and all(_used(cells) < len(kinds) for _, cells in rows)
    ):
        kinds.pop()
    return len(kinds), kinds


def _headers(
    rows: list[Line], first: int, held: list[list[Kind]], width: int, spaced: bool
) -> tuple[int, list[Line]]:
    """Return where the data starts, and the one or two rows of names above it."""

    def names(index: int) -> list[str] | None:
        cells = rows[index][1]
        if spaced:
            cells = cells[1:] if cells[0].endswith(":") else cells
            from_r = index == 0 and len(cells) == width - 1 > 1 and rows[min(1, len(rows) - 1)][1][0] == "1"
            return cells if len(cells) == width or from_r else None
        return (
            cells
            if sum(bool(cell.strip()) for cell in cells) >= min(width, 2) or not cells[0].strip()
            else None
        )

    def adjacent(index: int) -> bool:
        return index + 1 < len(rows) and rows[index][0] + 1 == rows[index + 1][0]

    # A row with both values and words is data with a bad cell if a row of names stands above it.
    top = first
    while top and names(top - 1) and any(kind in _VALUES for kind in held[top - 1]):
        top -= 1
    if top < first:
        headed = top and names(top - 1) and adjacent(top - 1)
        words = [cell.strip() for cell in rows[top][1] if kind_of(cell) is Kind.WORD]
        if headed or not all(map(_NAME.fullmatch, words)):
            first = top
        elif first - top > 1 and adjacent(first - 2):
            first = top + 1
    # Under the names may stand units of which most are blank.
    if (
        first > 1
        and names(first - 1) is None
        and adjacent(first - 2)
        and names(first - 2)
        and not spaced
        and len(rows[first - 1][1]) == width
    ):
        return first, [rows[first - 2], rows[first - 1]]
    if not first or (chief := names(first - 1)) is None:
        return first, []
    headers = [(rows[first - 1][0], chief)]
    if first > 1 and adjacent(first - 2) and (other := names(first - 2)) and len(other) >= width:
        headers.insert(0, (rows[first - 2][0], other))
    return first, headers


def _is_footer(cells: list[str], held: list[Kind], width: int) -> bool:
    remark = not any(kind in _VALUES for kind in held) and any(kind_of(cell) is Kind.WORD for cell in cells)
    summary = bool(_SUMMARY.fullmatch(_label(cells)))
    return summary or (
        remark and (sum(bool(cell.strip()) for cell in cells) == 1 < width or len(cells) != width)
    )
