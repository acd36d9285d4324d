"""The table that a cross-check returns."""

from dataclasses import dataclass

from cvxrelu.core import Network, NetworkSettings, rounded_down
from cvxrelu.core.views import text_table


@dataclass(frozen=True, kw_only=True)
class RouteRow:
    """One route. If it failed, `remark` says how, and it has no network.

    Attributes
    ----------
    status, claimed
        What the route itself said of its answer, and the objective that it gave.
    objective, gap
        Rescored from its network, and against the best bound of all routes.
    contradicts : bool
        Whether its claim is refuted, or its network refutes the bound.
    """

    route: str
    time: float
    status: str | None = None
    claimed: float | None = None
    objective: float | None = None
    gap: float | None = None
    network: Network | None = None
    remark: str = ""
    contradicts: bool = False

    @property
    def width(self) -> int | None:
        """The number of neurons."""
        return None if self.network is None else self.network.width


@dataclass(frozen=True, repr=False)
class Crosscheck:
    """The `rows`, the best `lower_bound`, and whether some route `proved` its answer. `print` gives the table."""

    rows: tuple[RouteRow, ...]
    lower_bound: float
    settings: NetworkSettings
    proved: bool

    @property
    def consistent(self) -> bool:
        """Whether no row contradicts the others."""
        return not any(row.contradicts for row in self.rows)

    def __repr__(self) -> str:
        bound = rounded_down(self.lower_bound, 8)
        return f"Crosscheck({len(self.rows)} routes, consistent={self.consistent}, lower_bound={bound})"

    def __str__(self) -> str:
        cells = [("route", "status", "claimed", "rescored", "proven gap", "width", "seconds", "")]
        for row in self.rows:
            numbers = (
                (row.claimed, ".10g"),
                (row.objective, ".10g"),
                (row.gap, ".1e"),
                (row.width, "d"),
                (row.time, ".2f"),
            )
            claimed, objective, gap, width, time = (
                "-" if value is None else format(value, form) for value, form in numbers
            )
            status = row.status or ("-" if row.network else "failed")
            cells.append(
                (row.route, status, claimed, objective, gap, width, time, " ".join(row.remark.split())[:120])
            )
        lines = text_table(cells)
        verdict = "the routes are consistent" if self.consistent else "the routes are INCONSISTENT"
        problem = self.settings.describe() + ", standardised" * self.settings.standardize
        return "\n".join(
            [problem, *lines, f"no network is below {rounded_down(self.lower_bound)}; {verdict}"]
        )
