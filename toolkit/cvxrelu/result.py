"""The one type that every solve returns."""

import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from cvxrelu.certificate import Certificate, relative_gap
from cvxrelu.data import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.network import Network


class Status(StrEnum):
    """How a solve ended, judged by our own certificates and never by a solver's word."""

    OPTIMAL = "optimal"
    LOCALLY_OPTIMAL = "locally_optimal"
    STATIONARY = "stationary"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    PROOF_LIMIT = "proof_limit"
    STALLED = "stalled"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"

    @property
    def proved(self) -> bool:
        """Whether the network is certified as a global or a local minimum."""
        return self in (Status.OPTIMAL, Status.LOCALLY_OPTIMAL)


@dataclass(frozen=True)
class Round:
    """The state of a solve after one round.

    Attributes
    ----------
    stage : str
        "l1" for the convex problem, whether it is the goal or a warm start. The other stages,
        "reweight", "search" and "bound", belong to the problem with the concave penalty.
        In interpolation, the stage is the method.
    objective, lower_bound, gap : float
        Those of the stage's problem, for the best network and bound so far.
    width : int
    time : float
        Seconds since the solve began.
    """

    stage: str
    objective: float
    lower_bound: float
    gap: float
    width: int
    time: float


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The problem that was solved, with every default filled in, and None for what does not apply.

    `task` is "fit", "interpolate" or "classify". The rest are the options of those functions.
    """

    task: str = "fit"
    alpha: float | None = None
    penalty: str = "l1"
    gamma: float | None = None
    skip: bool
    intercept: bool = False
    penalize_bias: bool = True
    standardize: bool
    tol: float
    solver: str | None
    method: str | None = None
    grid: int | None = None
    seed: int = 0
    proof_budget: float | None = None


@dataclass(frozen=True)
class Comparison:
    """A second method's answer to the same problem.

    Attributes
    ----------
    method, grid, objective
        The second method's.
    difference : float
        Its objective less the result's, relative to the result's.
    consistent : bool
        Whether it is no better than the result, and neither objective is below the other's bound.
    """

    method: str
    grid: int
    objective: float
    difference: float
    consistent: bool


@dataclass(frozen=True, eq=False)
class Result:
    """A network, and what is proved about it.

    With `standardize`, the objective, the bound, alpha and gamma belong to the standardised
    problem, while `network` and `data` are in the caller's units.

    Attributes
    ----------
    status : Status
    objective : float
        Recomputed from the network.
    solution : Network
        The network in the problem's units, with nodes of norm 1.
    certificate : Certificate
    settings : Settings
    scaling : Scaling
        From the caller's units to the problem's.
    history : tuple of Round
    data : Data
    check : Comparison or None
        Present if a check was asked for.
    estimated_gap : float or None
        Where an l1 proof fell short, the gap that would hold if the search had missed no node. It
        is an estimate, and proves nothing.
    """

    status: Status
    objective: float
    settings: Settings
    scaling: Scaling
    solution: Network
    certificate: Certificate
    history: tuple[Round, ...]
    data: Data
    check: Comparison | None = None
    estimated_gap: float | None = None

    def __post_init__(self) -> None:
        if not self.data.inputs.shape[1] == self.solution.n_inputs == len(self.scaling.input_scale):
            raise InputError("the network, the scaling and the data differ in their number of inputs")
        if self.certificate.dual.shape != self.data.targets.shape:
            raise InputError("the certificate and the data differ in their number of rows")

    @cached_property
    def network(self) -> Network:
        """The network, taking and returning the caller's units."""
        return self.scaling.to_caller(self.solution)

    @property
    def lower_bound(self) -> float:
        """No network of any width has a smaller objective."""
        return self.certificate.lower_bound

    @property
    def gap(self) -> float:
        """(objective - lower_bound) / |objective|, or 0 for an objective below `certificate.gap_floor`."""
        return relative_gap(self.objective, self.lower_bound, self.certificate.gap_floor)

    @property
    def rmse(self) -> float:
        """The weighted root mean squared error over the data and the outputs, in the caller's units."""
        errors = self.network(self.data.inputs) - self.data.targets
        return float(np.sqrt(np.mean(self.data.weights @ errors**2)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one versioned JSON file, which `cvxrelu.load` reads. It includes the data."""
        from cvxrelu.io.document import write_document

        write_document(path, self)

    def __repr__(self) -> str:
        return (
            f"Result(status={self.status}, width={self.solution.width}, objective={self.objective:.8g}, "
            f"lower_bound={self.lower_bound:.8g}, gap={self.gap:.2g})"
        )


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` wrote. Its claims are read as they stand, not checked again."""
    from cvxrelu.io.document import read_document

    return read_document(path, Result)
