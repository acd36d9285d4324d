"""The form in which a reproduced figure or table is returned and printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from cvxrelu.core import Result

CODE = "authors' code"
_HEADER = ("quantity", "ours", "theirs", "source", "difference")


class Row(NamedTuple):
    """One quantity, with the value computed here (`ours`) and any published value (`theirs`).

    `source` says where the published value comes from, and `form` is the format specification of both values.
    """

    quantity: str
    ours: float | str
    theirs: float | str | None = None
    form: str = ""
    source: str = "paper"

    def cells(self) -> tuple[str, ...]:
        """Return the quantity, both values, the source, and their relative difference."""
        ours, theirs = (
            format(value, "" if isinstance(value, str) else self.form) if value is not None else ""
            for value in (self.ours, self.theirs)
        )
        difference = "same" if ours == theirs else ""
        if not (difference or isinstance(self.ours, str) or isinstance(self.theirs, str | None)):
            ratio = self.ours / self.theirs
            difference = f"{100 * (ratio - 1):+.3g}%" if 0.1 < ratio < 10 else f"x {ratio:.2g}"
        return self.quantity, ours, theirs, self.source if theirs else "", difference

    def as_json(self) -> dict[str, object]:
        """Return the row as JSON values, without rounding."""
        source = None if self.theirs is None else self.source
        return {"quantity": self.quantity, "ours": self.ours, "theirs": self.theirs, "source": source}


@dataclass(frozen=True)
class Exhibit:
    """One reproduced figure or table of a paper.

    It holds the picture, the numbers, the `results` of the solves behind them, and a `note` on how it differs
    from the paper's version.
    """

    title: str
    figure: Figure
    rows: Sequence[Row]
    results: Sequence[Result] = ()
    note: str = ""

    @property
    def proved(self) -> bool:
        """Whether every solve ended with a global or a local proof."""
        return all(result.status.proved for result in self.results)

    def table(self) -> list[tuple[str, ...]]:
        """Return a header and the rows, as text."""
        return [_HEADER, *(row.cells() for row in self.rows)]

    def markdown(self, picture: str) -> str:
        """Return a page that shows the file `picture` above the table."""
        header, *rows = ("| " + " | ".join(cells) + " |" for cells in self.table())
        table = "\n".join([header, "|---" * len(_HEADER) + "|", *rows])
        parts = f"# {self.title}", f"![{self.title}]({picture})", table, self.note
        return "\n\n".join(filter(None, parts)) + "\n"


def panels(rows: int, columns: int, **sharing: Any) -> tuple[Figure, Any]:
    """Return a figure that needs no screen, and its axes."""
    figure = Figure((5.2 * columns + 0.8, 4.2 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **sharing)
