"""The answers that the routes of a cross-check give, and the table in which they are compared."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cvxrelu.core import Network, NetworkSettings, percent, relative_gap, rounded_down
from cvxrelu.core.views import text_table


class Claim(NamedTuple):
    """A route's network in the problem's units, with the status and objective that the route reports.

    If the claim is `binding`, a wrong objective makes the cross-check inconsistent. The value that a bare
    solver reports is not binding, so an error in it is only remarked on.
    """

    network: Network
    status: str | None = None
    objective: float | None = None
    remark: str = ""
    binding: bool = True


@dataclass(frozen=True, kw_only=True)
class RouteRow:
    """The row of one route in a cross-check. If the route failed, it has no network and `remark` says why.

    Attributes
    ----------
    status, claimed
        The status and the objective that the route itself reported.
    objective, gap
        The objective recomputed from the route's network, and its gap to the best bound of all routes.
    contradicts : bool
        Whether the route's claim is refuted, or its network refutes the bound.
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
        """The number of neurons in the route's network."""
        return None if self.network is None else self.network.width


@dataclass(frozen=True, repr=False)
class Crosscheck:
    """The result of `crosscheck`, which `print` shows as a table.

    It holds one of the `rows` for each route, the best `lower_bound` of all routes, and whether any route
    `proved` its answer. The problem is `convex` unless its penalty is concave, and an objective below
    `gap_floor` is rounding noise.
    """

    rows: tuple[RouteRow, ...]
    lower_bound: float
    settings: NetworkSettings
    proved: bool
    convex: bool = True
    gap_floor: float = 0.0

    @property
    def consistent(self) -> bool:
        """Whether no row contradicts the others."""
        return not any(row.contradicts for row in self.rows)

    @property
    def spread(self) -> float:
        """The share by which the best rescored objective is below the worst, among feasible networks."""
        found = [row.objective for row in self.rows if row.objective is not None and row.gap != math.inf]
        return relative_gap(max(found), min(found), self.gap_floor) if found else 0.0

    @property
    def different_minima(self) -> bool:
        """Whether the penalty is concave, and the routes ended at objectives that differ by more than `tol`.

        Such routes can still be `consistent`, because none of them claims the global minimum.
        """
        return not self.convex and self.spread > self.settings.tol

    def _conclusion(self) -> str:
        if not self.consistent:
            return "the routes are INCONSISTENT"
        scored = [row for row in self.rows if row.objective is not None]
        best = min(scored, key=lambda row: row.objective or 0.0)
        if not self.different_minima:
            is_open = not self.convex and (best.gap or 0.0) > self.settings.tol
            return "the routes are consistent" + (
                ", but their minimum is not proved to be global" if is_open else ""
            )
        return (
            f"the routes found DIFFERENT MINIMA, as a concave penalty allows: the best, from {best.route}, "
            f"is {percent(self.spread)} below the worst"
        )

    def __repr__(self) -> str:
        bound = rounded_down(self.lower_bound, 8)
        outcome = f"consistent={self.consistent}" + (", different minima" if self.different_minima else "")
        return f"Crosscheck({len(self.rows)} routes, {outcome}, lower_bound={bound})"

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
        problem = self.settings.describe() + ", standardised" * self.settings.standardize
        return "\n".join(
            [problem, *lines, f"no network is below {rounded_down(self.lower_bound)}; {self._conclusion()}"]
        )
