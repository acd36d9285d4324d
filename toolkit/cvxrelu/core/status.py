"""How a solve ended, and the rounds that led there."""

from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    """How a solve ended.

    It is judged by our own certificates, and never by the status that a solver reports.
    """

    OPTIMAL = "optimal"
    LOCALLY_OPTIMAL = "locally_optimal"
    STATIONARY = "stationary"
    BEST_FOUND = "best_found"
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
        "reweight", "global", "search" and "bound", belong to the problem with the concave penalty.
        In interpolation, the stage is the method. `breakpoints` has one round.
    objective, lower_bound, gap : float
        These values belong to the stage's problem, and are for the best network and bound so far.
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
