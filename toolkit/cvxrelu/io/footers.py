"""Find where a table's data ends: at its totals and remarks, or at another table further down."""

import re
from collections.abc import Sequence

from cvxrelu.io.cells import COLUMN_NAME, VALUE_KINDS, Kind, kind_of, kinds_in
from cvxrelu.io.sheet import Line, Sheet

_SUMMARY_LABEL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average)\b.*", re.IGNORECASE)
_STATISTIC_LABEL = re.compile(
    r"(s\.?d|s\.?e|std|stdev|var|variance|min|max|median|count|n)\b.*", re.IGNORECASE
)


def first_table(sheet: Sheet, first: int, headers: list[Line]) -> Sheet | None:
    """Return the sheet with its first table alone, or None if it has no further header.

    The data starts at index `first` of the rows. Another table starts at a copy of the header, or at a row of
    names that follows a blank line and perhaps a title. A copy may also just start a new page of the same table,
    and is then removed.
    """
    rows, above = sheet.rows, [cells for _, cells in sheet.rows[:first]]
    pages, skipped, after_blank = rows[: first + 1], list[int](), False
    # A header of numbers alone could equal a row of data.
    header = headers[0][1] if headers and Kind.WORD in map(kind_of, headers[0][1]) else None
    for index in range(first + 1, len(rows) - 1):
        line, cells = rows[index]
        after_blank = after_blank or line > rows[index - 1][0] + 1
        is_copy = cells == header
        if (is_copy and _continues(pages, first, rows[index + len(headers) :][:1])) or (
            skipped and line - skipped[-1] < len(headers) and cells in above
        ):
            # The titles of the first page may be repeated too.
            while len(pages) > first + 1 and pages[-1][1] in above:
                pages.pop()
            skipped.append(line)
            continue
        if is_copy or (after_blank and _is_row_of_names(cells) and _starts_data(rows[index + 1 : index + 3])):
            note = f"read only the first table; another starts on line {line}, and --skip-rows {line - 1} reads it"
            return sheet._replace(rows=pages, notes=(*sheet.notes, *_page_notes(skipped), note))
        pages.append(rows[index])
        after_blank = after_blank and not _has_values(cells)
    if skipped:
        return sheet._replace(rows=[*pages, rows[-1]], notes=(*sheet.notes, *_page_notes(skipped)))
    return None


def start_of_footers(
    rows: list[Line], first: int, width: int, value_columns: Sequence[int], na_marks: tuple[str, ...]
) -> int:
    """Return the index of the first row below the data, which starts at index `first`.

    Footers are removed from the bottom up. A row labelled as a statistic, such as SD or max, counts as a footer
    only if another footer, such as a total or a mean, stands above it. A row with a label in place of its first
    value counts if it belongs to a block that a blank line sets apart from the data.
    """
    end = len(rows)
    for index in range(len(rows) - 1, first, -1):
        line, cells = rows[index]
        kinds = kinds_in(cells, value_columns, na_marks)
        label = next((cell.strip() for cell in cells if cell.strip()), "")
        is_labelled = kinds[:1] == [Kind.WORD] and bool(COLUMN_NAME.fullmatch(label))
        is_apart = index > first + 1 and line - rows[index - 1][0] > rows[first + 1][0] - rows[first][0]
        if _SUMMARY_LABEL.fullmatch(label) or _is_remark(cells, kinds, width) or (is_labelled and is_apart):
            end = index
        elif not (is_labelled or _STATISTIC_LABEL.fullmatch(label)):
            break
    return end


def _is_remark(cells: list[str], kinds: list[Kind], width: int) -> bool:
    """Return whether a row is a remark in words. `kinds` are those of its cells in the columns of values.

    A remark has no value there, and either fills one cell of a wider table or has a different number of cells
    from the table.
    """
    has_words = any(kind_of(cell) is Kind.WORD for cell in cells)
    is_misshapen = sum(bool(cell.strip()) for cell in cells) == 1 < width or len(cells) != width
    return has_words and is_misshapen and not any(kind in VALUE_KINDS for kind in kinds)


def _has_values(cells: list[str]) -> bool:
    return any(kind_of(cell) in VALUE_KINDS for cell in cells)


def _starts_data(rows: list[Line]) -> bool:
    return any(_has_values(cells) for _, cells in rows)


def _is_row_of_names(cells: list[str]) -> bool:
    """Return whether a row has at least two filled cells, and those are distinct names."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(set(filled)) == len(filled) > 1 and all(
        COLUMN_NAME.fullmatch(cell) and kind_of(cell) is Kind.WORD for cell in filled
    )


def _continues(rows: list[Line], first: int, following: list[Line]) -> bool:
    """Return whether the `following` row, below a copy of the header, continues the table in `rows`.

    It does not if a new title or a footer comes between, or if its first value starts again at the table's first.
    """
    above = [cells for _, cells in rows[:first]]
    last = next(cells for _, cells in reversed(rows) if cells not in above or cells is rows[first][1])
    column = next((n for n, cell in enumerate(rows[first][1]) if kind_of(cell) in VALUE_KINDS), 0)
    ends_with_data = column < len(last) and kind_of(last[column]) is not Kind.WORD and _has_values(last)
    restarts = any(cells[: column + 1] == rows[first][1][: column + 1] for _, cells in following)
    return ends_with_data and not restarts


def _page_notes(lines: list[int]) -> list[str]:
    return [f"passed over {len(lines)} line(s) that repeat the header, from line {lines[0]}"] if lines else []
