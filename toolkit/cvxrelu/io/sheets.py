"""From a file of any kind to its rows of cells, as text."""

import csv
import datetime
import io
import os
import re
import sys
import warnings
import zipfile
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from cvxrelu import dates
from cvxrelu.errors import InputError
from cvxrelu.io.cells import ERROR, Kind, kind_of
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.files import read_bytes

MOST_BYTES = 300_000_000
MOST_COLUMNS = 5000
_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "cp1250", "cp1251"]
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ERROR_CELL = re.compile(rf"\s*{ERROR.pattern}\s*[,;|\t ]\s*[-\d#]", re.IGNORECASE)
_DATE_THEN_TIME = re.compile(r"(\d[-/.]\d\d?[-/.]\d+) +(?=\d\d?:\d\d)")
_COMMENTS = ("#", "%", "//", "```")

Line = tuple[int, list[str]]
"""A line's number, and its cells."""


class Sheet(NamedTuple):
    """The rows that are not blank. `delimiter` is " " for runs of spaces, and None for a workbook or an array."""

    rows: list[Line]
    comments: list[Line]
    delimiter: str | None
    notes: tuple[str, ...] = ()


def read_sheet(path: str | os.PathLike[str], source: str, dialect: Dialect) -> Sheet:
    """Read text, a workbook or a NumPy array, which are told apart by their content. "-" is standard input."""
    content = sys.stdin.buffer.read(MOST_BYTES + 1) if path == "-" else read_bytes(path, MOST_BYTES)
    if len(content) > MOST_BYTES:
        raise InputError(f"{source} is larger than the limit of {MOST_BYTES // 10**6} MB")
    if content.startswith((b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1", b"%PDF")):
        raise InputError(f"{source} is an .xls, compressed or other binary file; save it as .xlsx or as CSV")
    is_workbook, is_array = content.startswith(b"PK\x03\x04"), content.startswith(b"\x93NUMPY")
    if dialect.sheet is not None and not is_workbook:
        raise InputError(f"--sheet is for an .xlsx workbook, which {source} is not")
    if not (is_workbook or is_array):
        return _text(_decoded(content, source, dialect.encoding), source, dialect)
    if dialect.encoding or dialect.delimiter:
        raise InputError(f"--encoding and --delimiter are for text, which {source} is not")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sheet = _workbook(content, dialect) if is_workbook else _array(content)
    except Exception as error:  # on a damaged file these readers raise errors of many kinds
        kind = "an .xlsx workbook" if is_workbook else "a NumPy array"
        raise InputError(f"{source} cannot be read as {kind}: {str(error)[:200]}") from error
    return sheet._replace(rows=[row for row in sheet.rows if not 0 < row[0] <= dialect.skip_rows])


def _decoded(content: bytes, source: str, encoding: str | None) -> str:
    try:
        text: str | None = content.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        if encoding:
            raise InputError(f"{source} cannot be read with --encoding {encoding}: {error}") from error
        text = None
    if not encoding and (text is None or "\0" in text):
        from charset_normalizer import from_bytes

        guess = from_bytes(content, cp_isolation=_ENCODINGS, threshold=0.5).best()
        text = None if guess is None else str(guess)
    if text is None or "\0" in text:
        raise InputError(f"{source} is not text in a known encoding; save it as UTF-8, or give --encoding")
    return text.removeprefix("\ufeff").rstrip("\x1a")


def _text(text: str, source: str, dialect: Dialect) -> Sheet:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines[: dialect.skip_rows] = [""] * min(dialect.skip_rows, len(lines))
    delimiter, remarks = dialect.delimiter and _DELIMITERS.get(dialect.delimiter, dialect.delimiter), []
    if lines[0].strip('"').startswith("sep=") and len(lines[0].strip('"')) == 5:
        delimiter, lines[0] = delimiter or lines[0].strip('"')[4], ""
    if delimiter is not None and len(delimiter) != 1:
        raise InputError(f"--delimiter must be one character, tab or space; got {delimiter!r}")
    for index, line in enumerate(lines):
        if line.lstrip().startswith(_COMMENTS) and not _ERROR_CELL.match(line):
            remarks.append((index + 1, line.lstrip().lstrip("#%/")))
            lines[index] = ""
    try:
        delimiter = delimiter or _guess_delimiter([line for line in lines if line.strip()], dialect.decimal)
        comments = [
            (line, _split([remark], delimiter)[0][1]) for line, remark in remarks[:1000] if remark.strip()
        ]
        rows = [
            row for row in _split(lines, delimiter) if "".join(row[1]).strip() or lines[row[0] - 1] == '""'
        ]
    except csv.Error as error:
        raise InputError(
            f"{source} is not a table: {error}; look for a quote that is never closed"
        ) from error
    return Sheet(rows, comments, delimiter)


def _split(lines: list[str], delimiter: str) -> list[Line]:
    spaced = (
        _DATE_THEN_TIME.sub(r"\1T", line.replace("\t", " ").strip()) if delimiter == " " else line
        for line in lines
    )
    reader = csv.reader((f"{line}\n" for line in spaced), delimiter=delimiter, skipinitialspace=True)
    rows, last = [], 0
    for cells in reader:
        # A quote that is never closed would swallow the rows after it.
        if reader.line_num - last > 1 and re.search(
            rf"\n\s*-?\d[^\n]*{re.escape(delimiter)}", "".join(cells)
        ):
            raise csv.Error(f"a cell runs on from line {last + 1}")
        rows.append((last + 1, cells))
        last = reader.line_num
    return rows


def _guess_delimiter(lines: list[str], decimal: str | None) -> str:
    """Take the one that makes values of most cells. A tab or a semicolon between values settles it."""
    sample, scores = lines[len(lines) // 3 :: 1 + len(lines) // 100] or lines, {}
    commas_are_decimal = decimal == "," and not any('"' in line for line in sample)
    for delimiter in "\t;| " if commas_are_decimal else "\t;|, ":
        rows = [cells for line in sample for _, cells in _split([line[:20_000]], delimiter)]
        kinds = Counter(kind_of(cell) for cells in rows for cell in cells)
        values = kinds[Kind.NUMBER] + kinds[Kind.DATE]
        split = 2 * sum(len(cells) > 1 for cells in rows) > len(rows)
        share = values / max(values + kinds[Kind.WORD], 1)
        scores[delimiter] = (
            split and delimiter in "\t;|" and share > 0.2,
            round(share, 1),
            split,
            values > 0,
        )
    return max(scores, key=lambda delimiter: scores[delimiter])


def _workbook(content: bytes, dialect: Dialect) -> Sheet:
    import openpyxl

    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_BYTES:
        raise ValueError(f"unpacked, it is larger than the limit of {MOST_BYTES // 10**6} MB")
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    names = [sheet.title for sheet in book.worksheets]
    wanted = [
        name
        for n, name in enumerate(names, start=1)
        if str(dialect.sheet).casefold() in (name.casefold(), str(n))
    ]
    if dialect.sheet is not None and not wanted:
        raise ValueError(f"it has no sheet {dialect.sheet!r}, but {', '.join(map(repr, names))}")
    sheets = []
    for name in wanted[:1] or names:
        book[name].reset_dimensions()  # which some programs write wrongly
        cells = (list(map(_as_text, values)) for values in book[name].iter_rows(values_only=True))
        rows = [(line, row) for line, row in enumerate(cells, start=1) if "".join(row).strip()]
        width = max((len(row) for _, row in rows), default=0)
        rows = (
            [(line, row + [""] * (width - len(row))) for line, row in rows] if width <= MOST_COLUMNS else rows
        )
        notes = (f"read the sheet {name!r}; --sheet chooses another",) * (len(names) > 1 and not wanted)
        sheets.append(Sheet(rows, [], None, notes))
        if (
            sum(sum(kind_of(cell) in (Kind.NUMBER, Kind.DATE) for cell in row) > 1 for _, row in rows[:200])
            > 1
        ):
            return sheets[-1]
    return max(sheets, key=lambda sheet: len(sheet.rows))


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.date):
        return value.isoformat()
    # The exponent keeps a true number from being read as one with a thousands point.
    return "" if value is None else f"{value:.17e}" if isinstance(value, float) else str(value)


def _array(content: bytes) -> Sheet:
    array = np.load(io.BytesIO(content), allow_pickle=False)
    names = array.dtype.names
    if array.ndim not in ((1,) if names else (1, 2)) or array[:1].size > MOST_COLUMNS:
        raise ValueError(f"it has shape {array.shape}; save one row for each point")
    columns = [array[name] for name in names] if names else list(np.atleast_2d(array.T))
    texts = [
        dates.as_text(dates.as_numbers(column)[0])
        if column.dtype.kind == "M"
        else map(_as_text, column.tolist())
        for column in columns
    ]
    rows = [(line, list(cells)) for line, cells in enumerate(zip(*texts, strict=True), start=1)]
    return Sheet([(0, list(names)), *rows] if names else rows, [], None)
