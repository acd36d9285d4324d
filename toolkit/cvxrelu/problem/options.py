"""The options that say how a problem is solved, and with how much effort.

None of them changes the problem.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from cvxrelu.core import Round
from cvxrelu.errors import InputError
from cvxrelu.numerics import Clock, checks


class Effort(Enum):
    """Whether a solve is to be proved, or need only find a good network for a later one."""

    PROOF = auto()
    SEARCH = auto()


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of a solve. Most are arguments of `fit`, and a running `clock` holds its time limit."""

    tol: float = 1e-6
    clock: Clock = field(default_factory=Clock)
    max_rounds: int = 200
    proof_budget: float = 1e9
    seed: int = 0
    n_jobs: int | None = None
    solver: str | None = None
    method: str = "auto"
    effort: Effort = Effort.PROOF
    on_path: bool = False
    """Whether the solve is one of a search along alpha, and so starts close to its answer."""
    rough: bool = False
    """Whether only the network's predictions matter, as in a fold of a cross-validation, and not its width."""
    keeps_minimum: bool = False
    """Whether a concave solve must end in the local minimum of its start, and so looks for no better one."""
    trial_nodes: int | None = None
    train_nodes: bool = True
    callback: Callable[[Round], object] | None = None

    @classmethod
    def checked(
        cls,
        tol: float,
        time_limit: float | None,
        max_rounds: int,
        proof_budget: float,
        seed: int,
        **others: Any,
    ) -> Self:
        """Validate what a caller passed, and start the clock."""
        if (callback := others.get("callback")) is not None and not callable(callback):
            raise InputError(f"callback must be a function of one Round, got {callback!r}")
        return cls(
            tol=checks.positive(tol, "tol"),
            clock=Clock(None if time_limit is None else checks.positive(time_limit, "time_limit")),
            max_rounds=checks.whole(max_rounds, "max_rounds", minimum=0),
            proof_budget=checks.positive(proof_budget, "proof_budget"),
            seed=checks.whole(seed, "seed", minimum=0),
            **others,
        )

    @property
    def cvxpy_solver(self) -> str:
        """The solver to which a CVXPY model goes: the one that the caller named, or else Clarabel."""
        return self.solver or "CLARABEL"

    def record(self) -> dict[str, Any]:
        """Return the fields that a result's `Settings` keep."""
        return {name: getattr(self, name) for name in ("tol", "solver", "seed", "proof_budget")}
