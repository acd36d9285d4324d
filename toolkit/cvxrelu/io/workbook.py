"""An .xlsx workbook as rows of cells, with what it hides."""

import io
import zipfile
from datetime import datetime
from itertools import islice
from typing import Any
from xml.etree.ElementTree import iterparse

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.datetime import to_excel

from cvxrelu.io.cells import Kind, kind_of
from cvxrelu.io.sheet import MOST_BYTES, MOST_COLUMNS, PREVIEW_ROWS, Sheet, as_text


def read_workbook(content: bytes, wanted: str | None, preview: bool) -> Sheet:
    """Read the sheet of this name or else number, or the first visible one that holds a table."""
    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_BYTES:
        raise ValueError(f"unpacked, it is larger than the limit of {MOST_BYTES // 10**6} MB")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    pages = book.worksheets
    if wanted is None:
        chosen = [page for page in pages if page.sheet_state == "visible"]
    else:
        chosen = [page for page in pages if page.title.casefold() == wanted.casefold()]
        chosen = chosen or [page for number, page in enumerate(pages, start=1) if str(number) == wanted]
    if not chosen:
        fault = "no visible sheet, so give --sheet; it has" if wanted is None else f"no sheet {wanted!r}, but"
        raise ValueError(f"it has {fault} {', '.join(repr(page.title) for page in pages)}")
    read = {}
    for page in chosen:
        read[page] = _rows(page, preview)
        values = (
            sum(kind_of(cell) in (Kind.NUMBER, Kind.DATE) for cell in row) for _, row in read[page].rows[:200]
        )
        if sum(count > 1 for count in values) > 1:
            break
    else:
        page = max(read, key=lambda each: len(read[each].rows))
    hidden = [repr(each.title) for each in pages if each not in chosen]
    passed = f", and not the hidden {', '.join(hidden)}" * bool(hidden)
    notes = (f"read the sheet {page.title!r}{passed}; --sheet chooses another",) * (
        len(pages) > 1 and wanted is None
    )
    sheet = read[page]._replace(notes=notes, serial_of_1970=int(to_excel(datetime(1970, 1, 1), book.epoch)))
    return sheet if preview else _with_what_is_hidden(sheet, page)


def _rows(page: Any, preview: bool) -> Sheet:
    stride = max((page.max_row or 0) / PREVIEW_ROWS, 1) if preview else 1
    page.reset_dimensions()  # which some programs write wrongly
    given = islice(page.iter_rows(values_only=True), PREVIEW_ROWS if preview else None)
    cells = (list(map(as_text, values)) for values in given)
    rows = [(line, row) for line, row in enumerate(cells, start=1) if "".join(row).strip()]
    if (width := max((len(row) for _, row in rows), default=0)) <= MOST_COLUMNS:
        rows = [(line, row + [""] * (width - len(row))) for line, row in rows]
    return Sheet(rows, [], None, stride=stride)


def _with_what_is_hidden(sheet: Sheet, page: Any) -> Sheet:
    """Go through the sheet's XML, since openpyxl's streaming reader tells of values only."""
    lines, columns, uncomputed, line = set(), set[int](), set(), 0
    with page._get_source() as source:
        for _, element in iterparse(source):
            tag, hidden = element.tag.rpartition("}")[2], element.get("hidden") in ("1", "true")
            if tag == "col" and hidden:
                columns.update(
                    range(int(element.attrib["min"]) - 1, min(int(element.attrib["max"]), MOST_COLUMNS))
                )
            elif tag == "row":
                line = int(float(element.get("r", line + 1)))
                if hidden:
                    lines.add(line)
                for place, cell in enumerate(element):
                    # A formula whose value is the empty text has the type "str".
                    if (
                        len(cell)
                        and cell[0].tag.endswith("}f")
                        and not cell.findtext("{*}v")
                        and cell.get("t") != "str"
                    ):
                        uncomputed.add(
                            (
                                line,
                                coordinate_to_tuple(cell.attrib["r"])[1] - 1 if "r" in cell.attrib else place,
                            )
                        )
                element.clear()
    return sheet._replace(
        hidden_lines=frozenset(lines), hidden_columns=frozenset(columns), uncomputed=frozenset(uncomputed)
    )
