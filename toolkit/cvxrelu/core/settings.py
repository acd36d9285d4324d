"""The bases of each task's settings, which state the problem that a result solves."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

from cvxrelu import losses
from cvxrelu.core.network_class import NetworkClass
from cvxrelu.core.shapes import Shape


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The problem that was solved, with every default filled in.

    Each task has a subclass, whose fields are named after the options of that task's function.

    Attributes
    ----------
    task : str
        The tag under which this kind of result is saved.
    tol : float
        The relative gap at which the status is `optimal`.
    seed : int
    proof_budget : float or None
        It is None for a method whose proof has no budget.
    """

    task: ClassVar[str]

    tol: float
    seed: int = 0
    proof_budget: float | None = None

    def describe(self, names: Sequence[str] = ()) -> str:
        """Return the problem in words, apart from its units. `names` are the names of the inputs."""
        return ", ".join(phrase for phrase in self._phrases(names) if isinstance(phrase, str) and phrase)

    def _phrases(self, names: Sequence[str]) -> list[object]:
        """Return the parts of the description.

        `describe` leaves out any part that is not text, or is empty.
        """
        raise NotImplementedError

    @property
    def loss_kind(self) -> type[losses.Loss]:
        """The type of loss, which says how to interpret the network's values.

        By default they estimate y itself.
        """
        return losses.Squared


@dataclass(frozen=True, kw_only=True)
class LossSettings(Settings):
    """The settings of a task that minimises a loss on data.

    `delta` and `quantile` are parameters of the loss.
    """

    loss: str
    delta: float | None = None
    quantile: float | None = None
    shape: Shape | None = None

    @property
    def loss_kind(self) -> type[losses.Loss]:
        return losses.kind_of(self.loss)

    @property
    def loss_function(self) -> losses.Loss:
        """The loss as an object, with its parameters."""
        kind = self.loss_kind
        return kind(**{name: getattr(self, name) for name in inspect.signature(kind).parameters})

    @property
    def shapes(self) -> dict[int, Shape]:
        """The shape of each input that has one."""
        return {0: self.shape} if self.shape else {}

    def _loss_phrases(self) -> list[object]:
        return [self.loss_function.describe(), self.shape and str(self.shape)]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings, NetworkClass):
    """The settings of a task that ranges over the networks of any width in a `NetworkClass`.

    `solver` is the solver that the caller named or the method requires. It is None if the choice was left to
    us, or if the method uses no solver.
    """

    standardize: bool = False
    solver: str | None = None

    @property
    def networks(self) -> NetworkClass:
        """The networks that the bound covers."""
        return NetworkClass(**{each.name: getattr(self, each.name) for each in fields(NetworkClass)})

    def _phrases(self, names: Sequence[str]) -> list[object]:
        has_constant = self.intercept or not self.penalize_bias
        return [
            self.restriction(names),
            *self._objective_phrases(names),
            "free affine term" if self.skip else has_constant and "free constant",
            not self.penalize_bias and "biases not penalised",
        ]

    def _objective_phrases(self, names: Sequence[str]) -> list[object]:
        """Return the parts of the description that say what is minimised."""
        raise NotImplementedError
