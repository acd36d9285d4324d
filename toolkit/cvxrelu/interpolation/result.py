"""The settings and the results of `interpolate` and `max_margin`."""

from collections.abc import Sequence
from dataclasses import dataclass

from cvxrelu import losses
from cvxrelu.core import DualResult, NetworkSettings
from cvxrelu.problem import LossSpec


@dataclass(frozen=True, kw_only=True)
class InterpolationSettings(NetworkSettings):
    """The options of `interpolate`. `grid` is None if neither the method nor a check used one."""

    task = "interpolate"

    method: str
    grid: int | None = None

    def _objective_phrases(self, names: Sequence[str]) -> list[object]:
        return ["least norm through every point"]


@dataclass(frozen=True, kw_only=True)
class MarginSettings(NetworkSettings):
    """The options of `max_margin`."""

    task = "classify"

    method: str = "socp"

    @property
    def loss_kind(self) -> type[losses.Loss]:
        """A margin of 1 at every row is a hinge loss of 0."""
        return losses.Hinge

    def _objective_phrases(self, names: Sequence[str]) -> list[object]:
        return ["least norm with a margin of 1 at every point"]


@dataclass(frozen=True)
class Comparison:
    """A second method's answer to the same problem.

    Attributes
    ----------
    method, grid, objective
        The second method's name, the size of its grid, and the objective that it reached.
    difference : float
        The second objective minus the result's objective, divided by the result's objective.
    consistent : bool
        Whether the second answer is no better than the result, and neither is below the other's bound.
    """

    method: str
    grid: int
    objective: float
    difference: float
    consistent: bool


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LeastNormResult(DualResult):
    """The result of minimising a network's norm under a constraint at every row. Its objective is that norm."""

    _takes_interactions = False

    def spec(self) -> LossSpec:
        """Return the rows and the class of networks, in the form that the solvers and the bounds take."""
        return LossSpec.of(self.data, self.scaling, self.settings.networks)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class InterpolationResult(LeastNormResult):
    """The `Result` of `interpolate`. `check` compares it with the dynamic program, if that was asked for."""

    settings: InterpolationSettings
    check: Comparison | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MarginResult(LeastNormResult):
    """The `Result` of `max_margin`."""

    settings: MarginSettings
