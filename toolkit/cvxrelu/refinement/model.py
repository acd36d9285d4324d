"""What the loop and the stages need of a problem that is solved on a finite grid of nodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self, TypeVar

from cvxrelu.bounds.total_norm import TotalNormBound
from cvxrelu.core import Certificate, Network, Status
from cvxrelu.oracles import Dual, Oracle, Pricing
from cvxrelu.problem import Effort, Measure, Options

TRIAL_TOL = 1e-2
"""The relative gap at which a trial proof aims. The trial shows early whether the real one is affordable."""


@dataclass(frozen=True)
class Iterate:
    """The state of a solve: a network, its objective and its dual vector.

    A new node would lower the objective if |p| there exceeds the `threshold`. While no feasible network is
    known, the objective is infinite and the `violation` of the constraints measures progress.
    """

    measure: Measure
    objective: float
    dual: Dual
    threshold: float
    violation: float = 0.0


It = TypeVar("It", bound=Iterate)


class GlobalLevel(NamedTuple, Generic[It]):
    """One step of a global method: a proven `bound`, and the best `iterate` after that step.

    `searched` says that the method also polished its best candidate, so that a local search has little to
    add.
    """

    bound: float
    iterate: It
    searched: bool


GlobalProver = Callable[[It], GlobalLevel[It] | None]
"""A function from the best iterate so far to the next level, or to None if none is worth its work."""


class Tuning(NamedTuple):
    """The constants with which the loop and the stages run a family of models.

    Attributes
    ----------
    patience : int
        A solve has stalled after this many rounds in a row without progress.
    min_gain : float
        A round counts as progress if the objective falls by more than this fraction.
    max_rounds : int
        One run of the loop takes at most this many steps.
    search_tol : float
        A solve with `Effort.SEARCH` uses at least this tolerance.
    reweighting_tol : float
        The first descent with a concave penalty uses at least this tolerance.
    bound_tol : float
        A minorant of slope s can lose a fraction 1 - s of the bound however well it is solved. So it is
        solved only to a tolerance of `bound_tol` times that fraction.
    """

    patience: int
    min_gain: float
    max_rounds: int
    search_tol: float
    reweighting_tol: float
    bound_tol: float


@dataclass(frozen=True, kw_only=True)
class Model(ABC, Generic[It]):
    """A problem, with a way to solve it on a grid of nodes and a way to bound it over all nodes.

    The loop uses the methods from `tuning` to `verdict`. The stages use the others too.
    """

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
        """Return the bound to report when the certificate's bound is above the iterate's objective.

        See `bounds.objective.reconciled`.
        """

    def goal(self, iterate: It, pricing: Pricing, trial: bool = False) -> float | None:
        """Return a value g such that a proof of |p| <= g would end the solve, or would pass a `trial`.

        Only an oracle that is not exact needs a goal. The goal lies above every |p| that was found. None
        means that there is no such value, so that a proof is not yet worth trying.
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
        """Return an iterate's network. If the model has several networks, return the first."""

    def claim(self, iterate: It, pricing: Pricing, certificate: Certificate) -> tuple[It, Certificate]:
        """Return the final iterate and certificate, with what is too costly to compute in every round.

        An objective that is rounded up is one example.
        """
        return iterate, certificate

    def without_proof(self, tol: float = 0.0) -> Self:
        """Return the same model, to be solved with `Effort.SEARCH` and a tolerance of at least `tol`."""
        return replace(
            self, options=replace(self.options, tol=max(self.options.tol, tol), effort=Effort.SEARCH)
        )

    # The members below matter only for concave penalties.

    @property
    def convex(self) -> bool:
        """Whether every penalty is linear."""
        return True

    def minorant(self, objective: float) -> tuple[Self, float]:
        """Return a convex model that bounds this one from below, and the smallest slope that it uses.

        Each penalty is replaced by a slope times the l1 norm. For every network that does as well as
        `objective`, the new objective is no greater than the old one. So the new model's bounds hold for this
        model.
        """
        raise NotImplementedError

    def with_slope(self, slope: float) -> Self:
        """Return the model with `slope` times the l1 norm in place of each penalty."""
        raise NotImplementedError

    def total_norm_bound(self, objective: float) -> TotalNormBound | None:
        """Return an empty `TotalNormBound` for networks that do as well as `objective`.

        It is None unless the objective has the form that the bound needs, with one concave penalty.
        """
        return None

    def global_prover(self) -> GlobalProver[It] | None:
        """Return a method that proves ever closer global bounds, if the problem has one."""
        return None

    def rescored(self, iterate: It) -> It:
        """Return an iterate of this model with the same network as an iterate of a related model."""
        raise NotImplementedError

    def restarts(self, warm: It, best: It) -> Iterator[tuple[It, Sequence[Self]]]:
        """Yield other descents to try, which may end in better local minima.

        Each is a first iterate and a sequence of related models to solve in turn, of which this model is the
        last. `warm` is the l1 solution, and `best` is the best iterate so far.
        """
        return iter(())

    def local_search(self, iterate: It) -> It:
        """Return an iterate that is no worse, after moves that reweighting cannot make."""
        return iterate
