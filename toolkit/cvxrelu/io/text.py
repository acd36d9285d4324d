"""Delimited text as rows of cells."""

import csv
import re
from collections import Counter

from cvxrelu.errors import InputError
from cvxrelu.io.cells import ERROR, Kind, kind_of
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.sheet import Line, Sheet, thinned

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ERROR_CELL = re.compile(rf"\s*{ERROR.pattern}\s*[,;|\t ]\s*[-\d#]", re.IGNORECASE)
_DATE_THEN_TIME = re.compile(r"(\d[-/.]\d\d?[-/.]\d+) +(?=\d\d?:\d\d)")
_COMMENTS = ("#", "%", "//", "```")


def read_text(text: str, source: str, dialect: Dialect, preview: bool) -> Sheet:
    """Split text into lines and cells, and set the comments aside."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines[: dialect.skip_rows] = [""] * min(dialect.skip_rows, len(lines))
    delimiter, remarks = dialect.delimiter and _DELIMITERS.get(dialect.delimiter, dialect.delimiter), []
    if lines[0].strip('"').startswith("sep=") and len(lines[0].strip('"')) == 5:
        delimiter, lines[0] = delimiter or lines[0].strip('"')[4], ""
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(
            f"--delimiter must be one character other than a quote, or tab or space; got {delimiter!r}"
        )
    length, lines = len(lines), thinned(lines) if preview else lines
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
    return Sheet(rows, comments, delimiter, stride=length / len(lines))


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
