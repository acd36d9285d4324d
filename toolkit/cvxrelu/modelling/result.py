"""The result that `Problem.solve` leaves in `problem.result`, and its settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cvxrelu.core import DualResult, Network, NetworkSettings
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

    def _problem_rows(self) -> Sequence[tuple[str, str]]:
        return []
