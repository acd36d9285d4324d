"""Read an .xlsx workbook as rows of cells, and find its hidden cells and its formulas without values."""

import io
import re
import zipfile
from datetime import datetime
from itertools import islice
from typing import Any
from xml.etree.ElementTree import iterparse

import openpyxl
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.datetime import to_excel

from cvxrelu.io.cells import VALUE_KINDS, kind_of
from cvxrelu.io.sheet import MAX_BYTES, MAX_COLUMNS, PREVIEW_ROWS, Sheet, as_text


def read_workbook(content: bytes, wanted: str | None, preview: bool) -> Sheet:
    """Read one worksheet of a workbook.

    `wanted` is the name of the worksheet or, if no name matches, its number counted from 1. If it is None,
    the first visible worksheet that holds a table is read, or failing that the visible one with the most
    rows.
    """
    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"unpacked, it is larger than the limit of {MAX_BYTES // 10**6} MB")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    worksheets = book.worksheets
    if wanted is None:
        candidates = [worksheet for worksheet in worksheets if worksheet.sheet_state == "visible"]
    else:
        candidates = [
            worksheet for worksheet in worksheets if worksheet.title.casefold() == wanted.casefold()
        ]
        candidates = candidates or [
            worksheet for number, worksheet in enumerate(worksheets, start=1) if str(number) == wanted
        ]
    if not candidates:
        fault = "no visible sheet, so give --sheet; it has" if wanted is None else f"no sheet {wanted!r}, but"
        raise ValueError(f"it has {fault} {', '.join(repr(worksheet.title) for worksheet in worksheets)}")
    parsed = {}
    for worksheet in candidates:
        parsed[worksheet] = _read_worksheet(worksheet, preview)
        values_per_row = (
            sum(kind_of(cell) in VALUE_KINDS for cell in row) for _, row in parsed[worksheet].rows[:200]
        )
        # A worksheet holds a table if at least two rows each have at least two numbers or dates.
        if sum(count > 1 for count in values_per_row) > 1:
            break
    else:
        worksheet = max(parsed, key=lambda each: len(parsed[each].rows))
    hidden = [repr(each.title) for each in worksheets if each not in candidates]
    hidden_note = f", and not the hidden {', '.join(hidden)}" if hidden else ""
    notes = (
        (f"read the sheet {worksheet.title!r}{hidden_note}; --sheet chooses another",)
        if len(worksheets) > 1 and wanted is None
        else ()
    )
    sheet = parsed[worksheet]._replace(
        notes=notes, serial_of_1970=int(to_excel(datetime(1970, 1, 1), book.epoch))
    )
    return sheet if preview else _with_hidden_cells_and_formulas(sheet, worksheet, _is_uncalculated(archive))


def _read_worksheet(worksheet: Any, preview: bool) -> Sheet:
    """Return the rows of a worksheet that are not blank. A preview reads only the first rows."""
    stride = max((worksheet.max_row or 0) / PREVIEW_ROWS, 1) if preview else 1
    # Some programs store the wrong dimensions for a worksheet, so the stored ones are discarded.
    worksheet.reset_dimensions()
    raw_rows = islice(worksheet.iter_rows(values_only=True), PREVIEW_ROWS if preview else None)
    cells = (list(map(as_text, values)) for values in raw_rows)
    rows = [(line, row) for line, row in enumerate(cells, start=1) if "".join(row).strip()]
    if (width := max((len(row) for _, row in rows), default=0)) <= MAX_COLUMNS:
        rows = [(line, row + [""] * (width - len(row))) for line, row in rows]
    return Sheet(rows, [], None, stride=stride)


def _is_uncalculated(archive: zipfile.ZipFile) -> bool:
    """Return whether a workbook asks to be calculated when it is opened, as those that programs write do.

    openpyxl cannot tell, because it reports this setting as true where a workbook lacks it.
    """
    parts = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    return any(re.search(rb"fullCalcOnLoad=.(1|true)", part) for part in parts)


def _with_hidden_cells_and_formulas(sheet: Sheet, worksheet: Any, is_uncalculated: bool) -> Sheet:
    """Return the sheet with its hidden lines, hidden columns and formulas without values filled in.

    This parses the worksheet's XML directly, because openpyxl's streaming reader reports only values.
    """
    lines, columns, line = set(), set[int](), 0
    formulas: dict[tuple[int, int], str | None] = {}
    with worksheet._get_source() as source:
        for _, element in iterparse(source):
            tag, hidden = element.tag.rpartition("}")[2], element.get("hidden") in ("1", "true")
            if tag == "col" and hidden:
                columns.update(
                    range(int(element.attrib["min"]) - 1, min(int(element.attrib["max"]), MAX_COLUMNS))
                )
            elif tag == "row":
                line = int(float(element.get("r", line + 1)))
                if hidden:
                    lines.add(line)
                for position, cell in enumerate(element):
                    # A formula of type "str" has a result even if its value is empty: the empty string.
                    if len(cell) and cell[0].tag.endswith("}f") and cell.get("t") != "str":
                        column = (
                            coordinate_to_tuple(cell.attrib["r"])[1] - 1 if "r" in cell.attrib else position
                        )
                        formulas[line, column] = cell.findtext("{*}v")
                element.clear()
    # A program that cannot calculate, such as XlsxWriter, stores 0 for a formula unless it is given the result.
    # So a 0 is believed only in a column where some formula has another value.
    calculated = {column for (_, column), value in formulas.items() if value and value != "0"}
    without_value = (
        cell
        for cell, value in formulas.items()
        if not value or (is_uncalculated and cell[1] not in calculated)
    )
    return sheet._replace(
        hidden_lines=frozenset(lines),
        hidden_columns=frozenset(columns),
        formulas_without_value=frozenset(without_value),
    )
