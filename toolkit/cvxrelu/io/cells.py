"""Classify the text of one cell as a number, a date, a missing value or a word, and parse numbers."""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum

_MISSING_MARKS = frozenset(
    ("", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "<na>")
)
# This pattern matches a spreadsheet's error values in any language. Most end in ! or ?, as #DIV/0! and
# #¡VALOR! do. The translations of #N/A and #NAME? that do not are two initials, such as #N/D, or are listed.
SPREADSHEET_ERROR = re.compile(
    r"#([¡¿]?[^\W\d][\w/.]*[!?]|[^\W\d]/[^\W\d]|nv|yok|hiányzik|není_k_dispozici|nedostupný|#{3,})|err:\d{3}",
    re.IGNORECASE,
)
_UNIT_SYMBOLS = "$€£¥%"
# Each decimal mark has its own pattern. Thousands may be separated by the other mark, a space or an
# apostrophe.
_NUMBER_PATTERNS = {
    point: re.compile(
        rf"[+-]?(?=\{point}?\d)([1-9]\d{{0,2}}([\{group} ']\d{{3}})+|\d*)(\{point}\d*)?([eEdD][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"({'|'.join(MONTHS)})[a-z]*\.?"
_YEAR = r"(?:1[89]|2[01])\d\d"
# These patterns match the label of a quarter (Q or T), a half year (H or S), a month (M) or a week (W), such
# as 2012-Q1, 2012M01, Q1 2012 or 1Q12.
_PERIODS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<year>{_YEAR})[-/ :]*(?P<unit>[QTHSMW])(?P<number>\d\d?)",
        rf"(?P<unit>[QTH])(?P<number>\d)[-/ ,]*(?P<year>{_YEAR})",
        r"(?P<unit>Q)(?P<number>[1-4])[-/ ']+(?P<year>\d\d)",
        rf"(?P<number>\d)(?P<unit>Q)[-/ ']*(?P<year>{_YEAR}|\d\d)",
    )
]
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{{4}}|\d\d)|\d{{4}}-\d\d|\d\d?[-/](19|20)\d\d"
    rf"|{_YEAR}[-/ ]{_MONTH_NAME}([-/ ]\d\d?)?"
    rf"|(\d\d?[-/. ]+)?{_MONTH_NAME}[-/ ]+(\d\d?,? )?(\d{{4}}|\d\d))((t|,? )\d\d?:\d\d.{{0,22}})?",
    re.IGNORECASE,
)
# A plausible column name starts with a letter, an underscore or a bracket, and does not spell infinity.
COLUMN_NAME = re.compile(r"(?!inf(inity)?$)[^\W\d].*|[\[(].*", re.IGNORECASE)
# This pattern matches a month and a year in digits, such as 01.2024 or 1/2024.
NUMERIC_MONTH_YEAR = re.compile(r"^(0?[1-9]|1[0-2])[-/.]((?:19|20)\d\d)$")


class Kind(Enum):
    """The kind of content that a cell holds. WORD stands for any text that is none of the other three."""

    NUMBER = "number"
    DATE = "date"
    MISSING = "missing"
    WORD = "word"


VALUE_KINDS = (Kind.NUMBER, Kind.DATE)


def tidied(cell: str) -> str:
    """Strip a cell, and replace Unicode variants of digits, spaces and signs with their ASCII forms."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace("\u2019", "'").strip()


def is_missing(cell: str, na_marks: tuple[str, ...] = ()) -> bool:
    """Return whether a cell, already passed through `tidied`, stands for a missing value.

    It does if it is empty, a common mark such as NA, a spreadsheet's error value, or one of the user's
    `na_marks`.
    """
    return cell.casefold() in _MISSING_MARKS or bool(SPREADSHEET_ERROR.fullmatch(cell)) or cell in na_marks


def unit_symbol(cell: str) -> str:
    """Return the currency and percent signs that occur in a cell, or an empty string if there are none."""
    return "".join(mark for mark in _UNIT_SYMBOLS if mark in cell)


def parse_number(cell: str, point: str) -> float | None:
    """Return the finite number in a cell that was passed through `tidied`, or None if it holds none.

    `point` is the decimal mark, "." or ",", and the other of the two may separate thousands. One currency or
    percent sign is ignored. The accounting forms (12) and 12- both mean -12.
    """
    if len(cell) > 400:
        return None
    if len(mark := unit_symbol(cell)) == 1:
        cell = cell.replace(mark, "", 1).strip()
    if cell.startswith("(") and cell.endswith(")"):
        cell = f"-{cell[1:-1].strip()}"
    elif cell.endswith("-"):
        cell = f"-{cell[:-1]}"
    if not _NUMBER_PATTERNS[point].fullmatch(cell):
        return None
    value = float(re.sub(rf"[^\d{point}eEdD+-]", "", cell).replace(point, ".").lower().replace("d", "e"))
    return value if abs(value) < float("inf") else None


def match_period(cell: str) -> re.Match[str] | None:
    """Match the label of a period, such as Q1 2012. The groups are named year, unit and number."""
    return next((found for pattern in _PERIODS if (found := pattern.fullmatch(cell))), None)


def kind_of(cell: str, na_marks: tuple[str, ...] = ()) -> Kind:
    """Return the kind of content in a cell. `na_marks` are the user's own marks for a missing value."""
    cell = tidied(cell)
    if is_missing(cell, na_marks):
        return Kind.MISSING
    if parse_number(cell, ".") is not None or parse_number(cell, ",") is not None:
        return Kind.NUMBER
    return Kind.DATE if _DATE.fullmatch(cell) or match_period(cell) else Kind.WORD


def kinds_in(cells: Sequence[str], columns: Sequence[int], na_marks: tuple[str, ...]) -> list[Kind]:
    """Return the kinds of a row's cells in some columns. A cell beyond the end of the row is missing."""
    return [kind_of(cells[n], na_marks) if n < len(cells) else Kind.MISSING for n in columns]
