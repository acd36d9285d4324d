"""What a user can say about how a table was saved."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Each field is an option of the command. None leaves it to be told from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    skip_rows: int = 0
    header: bool | None = None
    na: tuple[str, ...] = ()
    dayfirst: bool | None = None
    date_format: str | None = None
