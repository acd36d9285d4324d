"""The options with which a user describes how a table was saved."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The format of a table's file. Each field is the command-line option of the same name.

    A field that is None is inferred from the file.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    skip_rows: int = 0
    header: bool | None = None
    na: tuple[str, ...] = ()
    keep: tuple[float, ...] = ()
    dayfirst: bool | None = None
    date_format: str | None = None
