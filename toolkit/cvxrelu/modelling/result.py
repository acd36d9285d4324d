"""The result that `Problem.solve` leaves in `problem.result`, and its settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING
from typing import Any

from cvxrelu.core import DualResult, Network, NetworkSettings, Status, percent, rounded_down
from cvxrelu.numerics import Floats


@dataclass(frozen=True, kw_only=True)
class ModelSettings(NetworkSettings):
    """The options of `Problem.solve`, with the class and the penalty of the problem's first network."""

    task = "model"

    penalty: str
    gamma: float | None = None
    nonneg: bool = False

    def _objective_phrases(self, names: Sequence[str]) -> list[object]:
        return [
            f"a model of your own with the {self.penalty} penalty",
            self.gamma and f"gamma {self.gamma:.6g}",
            self.nonneg and "no negative outer weights",
        ]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ModelResult(DualResult):
    """The `Result` of a `Problem`. Its `data` has no rows, because the problem's data is in its expressions.

    Attributes
    ----------
    settings : ModelSettings
    others : tuple of Network
        The networks after the first, in the order in which they were declared.
    source : Problem or None
        The problem itself, for `grid_problem`. A file cannot hold it.
    probes : tuple of arrays
        For each network, the rows (x, order, q) of its dual variable. The plots use them, and they are not
        saved.
    """

    settings: ModelSettings
    others: tuple[Network, ...] = ()
    source: Any = field(default=None, metadata={"saved": False})
    probes: tuple[Floats, ...] = field(default=(), metadata={"saved": False})

    @property
    def has_loose_bound(self) -> bool:
        # The settings name only the first network's penalty, but any concave one adds stages to the history.
        is_concave = self.settings.penalty != "l1" or any(each.stage != "l1" for each in self.history)
        has_gap = self.status is not Status.OPTIMAL and math.isfinite(self.objective - self.lower_bound)
        return is_concave and has_gap and not self.certificate.can_be_tight

    def _largest_gain(self) -> str:
        """Say how much can be gained, in words that hold for `Maximize` and for an objective of any sign."""
        if self.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            return f"the problem is {self.status}, so it has no optimum"
        if not math.isfinite(self.objective):
            return "no feasible network was found"
        if not math.isfinite(self.lower_bound):
            return "no bound was proved, so the optimum may be any distance away"
        if self.objective:
            gain = f"{percent(self.gap, ROUND_CEILING)} of its size"
        else:
            gain = rounded_down(self.lower_bound, 2).removeprefix("-")
        return f"to the solver's accuracy, no feasible network improves on this objective by more than {gain}"

    def _problem_rows(self) -> Sequence[tuple[str, str]]:
        return []
