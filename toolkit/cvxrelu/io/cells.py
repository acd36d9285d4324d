"""What one cell of text holds: a number in either style, a date, nothing, or a word."""

import re
import unicodedata
from enum import Enum

_MISSING = frozenset(
    ("", "-", "--", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "<na>")
)
ERROR = re.compile(r"#(n/a|nv|#{3,}|[a-z/0]+[!?])", re.IGNORECASE)  # a spreadsheet's, in any language
_SYMBOLS = "$€£¥%"
_STYLES = {
    point: re.compile(
        rf"[+-]?(?=\{point}?\d)([1-9]\d{{0,2}}([\{group} ']\d{{3}})+|\d*)(\{point}\d*)?([eEdD][+-]?\d+)?"
    )
    for point, group in (".,", ",.")
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{{4}}|\d\d)|\d{{4}}-\d\d|\d\d?[-/](19|20)\d\d"
    rf"|(\d\d?[-/. ]+)?{_MONTH}[-/ ]+(\d\d?,? )?(\d{{4}}|\d\d))((t|,? )\d\d?:\d\d.{{0,22}})?",
    re.IGNORECASE,
)


MONTH_YEAR = re.compile(r"^(0?[1-9]|1[0-2])[-/.]((?:19|20)\d\d)$")


class Kind(Enum):
    NUMBER = "number"
    DATE = "date"
    MISSING = "missing"
    WORD = "word"


def tidied(cell: str) -> str:
    """Return a cell with plain digits, spaces and signs."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").replace("\u2019", "'").strip()


def is_missing(cell: str, marks: tuple[str, ...] = ()) -> bool:
    """Whether a `tidied` cell is empty, a usual mark for no value, a spreadsheet's error, or one of `marks`."""
    return cell.casefold() in _MISSING or bool(ERROR.fullmatch(cell)) or cell in marks


def symbol(cell: str) -> str:
    """Return the currency or percent sign of a number."""
    return "".join(mark for mark in _SYMBOLS if mark in cell)


def number(cell: str, point: str) -> float | None:
    """Read a `tidied` cell with this decimal mark and the other as its thousands mark, if it is such a number."""
    if len(cell) > 400:
        return None
    if len(mark := symbol(cell)) == 1:
        cell = cell.replace(mark, "", 1).strip()
    if cell.startswith("(") and cell.endswith(")"):
        cell = f"-{cell[1:-1].strip()}"
    elif cell.endswith("-"):
        cell = f"-{cell[:-1]}"
    if not _STYLES[point].fullmatch(cell):
        return None
    value = float(re.sub(rf"[^\d{point}eEdD+-]", "", cell).replace(point, ".").lower().replace("d", "e"))
    return value if abs(value) < float("inf") else None


def kind_of(cell: str, marks: tuple[str, ...] = ()) -> Kind:
    """Return what a cell holds."""
    cell = tidied(cell)
    if is_missing(cell, marks):
        return Kind.MISSING
    if number(cell, ".") is not None or number(cell, ",") is not None:
        return Kind.NUMBER
    return Kind.DATE if _DATE.fullmatch(cell) else Kind.WORD
