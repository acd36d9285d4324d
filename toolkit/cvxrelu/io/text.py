"""Split delimited text, such as CSV, into rows of cells."""

import csv
import re
from collections import Counter

from cvxrelu.errors import InputError
from cvxrelu.io.cells import SPREADSHEET_ERROR, Kind, kind_of
from cvxrelu.io.dialect import Dialect
from cvxrelu.io.sheet import Line, Sheet, preview_sample

_DELIMITERS_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
# A row of data may start with an error value such as #N/A, and must not then be taken for a comment.
_STARTS_WITH_ERROR_VALUE = re.compile(rf"\s*{SPREADSHEET_ERROR.pattern}\s*[,;|\t ]\s*[-\d#]", re.IGNORECASE)
# Where spaces separate the cells, the space between a date and its time must not split them.
_DATE_THEN_TIME = re.compile(r"(\d[-/.]\d\d?[-/.]\d+) +(?=\d\d?:\d\d)")
_COMMENT_PREFIXES = ("#", "%", "//", "```")


def read_text(text: str, source: str, dialect: Dialect, preview: bool) -> Sheet:
    """Split text into rows of cells, and keep the comment lines apart from them.

    `source` names the file in messages. With `preview`, only a sample of the lines is read.
    """
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines[: dialect.skip_rows] = [""] * min(dialect.skip_rows, len(lines))
    delimiter = dialect.delimiter and _DELIMITERS_BY_NAME.get(dialect.delimiter, dialect.delimiter)
    # Excel may declare the delimiter in a first line such as "sep=;".
    if lines[0].strip('"').startswith("sep=") and len(lines[0].strip('"')) == 5:
        delimiter, lines[0] = delimiter or lines[0].strip('"')[4], ""
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(
            f"--delimiter must be one character other than a quote, or tab or space; got {delimiter!r}"
        )
    n_lines, lines = len(lines), preview_sample(lines) if preview else lines
    comment_lines = []
    for index, line in enumerate(lines):
        if line.lstrip().startswith(_COMMENT_PREFIXES) and not _STARTS_WITH_ERROR_VALUE.match(line):
            comment_lines.append((index + 1, line.lstrip().lstrip("#%/")))
            lines[index] = ""
    try:
        delimiter = delimiter or _guess_delimiter([line for line in lines if line.strip()], dialect.decimal)
        comments = [
            (line, _split_cells([comment], delimiter)[0][1])
            for line, comment in comment_lines[:1000]
            if comment.strip()
        ]
        # Blank rows are dropped, but a line of just two quotes is a missing value in a one-column table.
        rows = [
            row
            for row in _split_cells(lines, delimiter)
            if "".join(row[1]).strip() or lines[row[0] - 1] == '""'
        ]
    except csv.Error as error:
        raise InputError(
            f"{source} is not a table: {error}; look for a quote that is never closed"
        ) from error
    return Sheet(rows, comments, delimiter, stride=n_lines / len(lines))


def _split_cells(lines: list[str], delimiter: str) -> list[Line]:
    """Parse lines as CSV, and return each row with the number of the line on which it starts."""
    prepared = (
        _DATE_THEN_TIME.sub(r"\1T", line.replace("\t", " ").strip()) if delimiter == " " else line
        for line in lines
    )
    reader = csv.reader((f"{line}\n" for line in prepared), delimiter=delimiter, skipinitialspace=True)
    rows, previous_line = [], 0
    for cells in reader:
        # A quote that is never closed would absorb the following rows into one cell. So a cell that spans
        # several lines is refused if one of them looks like a row of numbers.
        if reader.line_num - previous_line > 1 and re.search(
            rf"\n\s*-?\d[^\n]*{re.escape(delimiter)}", "".join(cells)
        ):
            raise csv.Error(f"a cell runs on from line {previous_line + 1}")
        rows.append((previous_line + 1, cells))
        previous_line = reader.line_num
    return rows


def _guess_delimiter(lines: list[str], decimal: str | None) -> str:
    """Return the delimiter that turns the largest share of a sample's cells into numbers or dates.

    A tab, semicolon or bar takes precedence if it splits most lines and over a fifth of its cells that are
    not missing are numbers or dates.
    """
    sample, scores = lines[len(lines) // 3 :: 1 + len(lines) // 100] or lines, {}
    commas_are_decimal = decimal == "," and not any('"' in line for line in sample)
    for delimiter in "\t;| " if commas_are_decimal else "\t;|, ":
        rows = [cells for line in sample for _, cells in _split_cells([line[:20_000]], delimiter)]
        kinds = Counter(kind_of(cell) for cells in rows for cell in cells)
        n_values = kinds[Kind.NUMBER] + kinds[Kind.DATE]
        splits_most_lines = 2 * sum(len(cells) > 1 for cells in rows) > len(rows)
        share = n_values / max(n_values + kinds[Kind.WORD], 1)
        scores[delimiter] = (
            splits_most_lines and delimiter in "\t;|" and share > 0.2,
            round(share, 1),
            splits_most_lines,
            n_values > 0,
        )
    return max(scores, key=lambda delimiter: scores[delimiter])
