"""What the loop and the stages need of a problem that is solved on a finite grid of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

from cvxrelu.core import Certificate, Network, Status
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.problem import Effort, Measure, Options

TRIAL_TOL = 1e-2
"""The gap of a trial proof, which shows early whether the real one is out of reach."""


@dataclass(frozen=True)
class Iterate:
    """A network, its objective, its dual vector, and the |p| above which a node would help.

    While no feasible network is known the objective is infinite, and `violation` measures progress.
    """

    measure: Measure
    objective: float
    dual: Dual
    threshold: float
    violation: float = 0.0


It = TypeVar("It", bound=Iterate)


class Tuning(NamedTuple):
    """The constants of the loop and the stages that suit a family of models."""

    patience: int  # rounds without progress, after which a solve has stalled
    least_gain: float  # the share by which the objective must fall for a round to be progress
    max_rounds: int  # in one run of the loop
    search_tol: float  # of a whole solve with `Effort.SEARCH`
    reweighting_tol: float  # of the first descent with a concave penalty
    bound_tol: float  # of the minorant's solve, as a share of what the minorant gives away in any case


@dataclass(frozen=True, kw_only=True)
class Model(ABC, Generic[It]):
    """A problem with a way to solve it on a grid, and to bound it beyond. The loop uses the first six methods."""

    oracle: Oracle
    options: Options

    @property
    @abstractmethod
    def tuning(self) -> Tuning: ...

    @abstractmethod
    def step(self, iterate: It, pricing: Pricing) -> It:
        """Return an iterate that is no worse, using the present nodes and the new ones."""

    @abstractmethod
    def certify(self, iterate: It, pricing: Pricing) -> Certificate:
        """Return the bound that the oracle's answer proves. It is not capped at the objective."""

    @abstractmethod
    def reconcile(self, iterate: It, certificate: Certificate) -> float:
        """Return the bound to report if it is above the iterate's objective; see `bounds.objective.reconciled`."""

    def goal(self, iterate: It, pricing: Pricing, trial: bool = False) -> float | None:
        """For an oracle that is not exact, return a peak whose proof would end the solve, or pass a `trial`.

        It lies above all that was found. If there is no such peak, a proof is not yet worth trying.
        """
        return None

    def verdict(self, iterate: It, pricing: Pricing, gap: float) -> Status | None:
        """Return a status if the solve is finished."""
        return Status.OPTIMAL if gap <= self.options.tol else None

    @abstractmethod
    def start(self, network: Network | None) -> It:
        """Return the first iterate, from a caller's network if there is one."""

    @abstractmethod
    def network(self, iterate: It) -> Network:
        """Return an iterate's network, or the first of several."""

    def claim(self, iterate: It, pricing: Pricing, certificate: Certificate) -> tuple[It, Certificate]:
        """Add what only the final answer needs, such as an objective that is rounded up."""
        return iterate, certificate

    def without_proof(self, tol: float = 0.0) -> Self:
        """Return the same model, to be solved with `Effort.SEARCH` and a tolerance of at least `tol`."""
        return replace(
            self, options=replace(self.options, tol=max(self.options.tol, tol), effort=Effort.SEARCH)
        )

    # The rest is for concave penalties.

    @property
    def convex(self) -> bool:
        """Whether every penalty is linear."""
        return True

    def as_l1(self) -> Self:
        """Return the model with the l1 norm in place of each penalty."""
        raise NotImplementedError

    def minorant(self, objective: float) -> tuple[Self, float]:
        """Return the model with a multiple of the l1 norm in place of each penalty, and the least such factor.

        Among the networks that do as well as `objective` it is nowhere above this one, so its bounds hold for this.
        """
        raise NotImplementedError

    def rescored(self, iterate: It) -> It:
        """Return the iterate of a related model as one of this."""
        raise NotImplementedError

    def restarts(self, warm: It, best: It) -> Iterator[tuple[It, Sequence[Self]]]:
        """Yield other ways down: each a start, and related models to descend in turn, of which this is the last."""
        return iter(())

    def local_search(self, iterate: It) -> It:
        """Return an iterate that is no worse, after moves that reweighting cannot make."""
        return iterate
