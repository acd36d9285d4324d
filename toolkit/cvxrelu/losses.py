"""The losses of `fit`, each with the closed-form dual on which its bound rests."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cvxrelu import checks
from cvxrelu.arrays import Floats
from cvxrelu.errors import InputError

__all__ = ["Absolute", "Hinge", "Huber", "Logistic", "Loss", "Quantile", "Squared"]


class Loss(ABC):
    """A convex, nonnegative l(f, y) of a network's value f and a target y.

    Attributes
    ----------
    degree : int
        Scaling f and y by s scales the loss by s to this power.
    classifies : bool
        Whether y is a label, -1 or 1.
    """

    name: ClassVar[str]
    degree: ClassVar[int] = 1
    classifies: ClassVar[bool] = False

    @abstractmethod
    def value(self, f: Floats, y: Floats) -> Floats:
        """Return l(f, y), entry by entry."""

    @abstractmethod
    def limits(self, y: Floats) -> tuple[Floats | float, Floats | float]:
        """Return the least and the greatest s for which `dual` is finite. 0 lies between them."""

    def dual(self, s: Floats, y: Floats) -> Floats:
        """Return the least value of l(f, y) + s f over f, for s within the `limits`."""
        return s * y - (s**2 / 2 if self.degree == 2 else 0)


@dataclass(frozen=True)
class Squared(Loss):
    """(f - y)^2 / 2."""

    name = "squared"
    degree = 2

    def value(self, f: Floats, y: Floats) -> Floats:
        return (f - y) ** 2 / 2

    def limits(self, y: Floats) -> tuple[float, float]:
        return -np.inf, np.inf


@dataclass(frozen=True)
class Huber(Loss):
    """(f - y)^2 / 2 up to |f - y| = delta, and linear beyond. That is half of `cvxpy.huber`."""

    delta: float
    name = "huber"
    degree = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.moderate(self.delta, "delta"))

    def value(self, f: Floats, y: Floats) -> Floats:
        size = np.abs(f - y)
        capped = np.minimum(size, self.delta)
        return np.asarray(capped * (size - capped / 2))

    def limits(self, y: Floats) -> tuple[float, float]:
        return -self.delta, self.delta


@dataclass(frozen=True)
class Absolute(Loss):
    """|f - y|."""

    name = "absolute"

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.abs(f - y)

    def limits(self, y: Floats) -> tuple[float, float]:
        return -1.0, 1.0


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss: quantile (y - f) where y is above f, and (1 - quantile) (f - y) elsewhere."""

    quantile: float
    name = "quantile"

    def __post_init__(self) -> None:
        object.__setattr__(self, "quantile", checks.positive(self.quantile, "quantile"))
        if self.quantile >= 1:
            raise InputError(f"quantile must lie between 0 and 1, such as 0.9; got {self.quantile!r}")

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.maximum(self.quantile * (y - f), (1 - self.quantile) * (f - y))

    def limits(self, y: Floats) -> tuple[float, float]:
        return self.quantile - 1, self.quantile


class _Margin(Loss):
    """A loss of the margin y f, whose slope lies between -1 and 0."""

    classifies = True

    def limits(self, y: Floats) -> tuple[Floats, Floats]:
        return np.minimum(y, 0), np.maximum(y, 0)


@dataclass(frozen=True)
class Hinge(_Margin):
    """max(0, 1 - y f)."""

    name = "hinge"

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.maximum(1 - y * f, 0)


@dataclass(frozen=True)
class Logistic(_Margin):
    """log(1 + exp(-y f)), so that f is the log of the odds of the label 1."""

    name = "logistic"

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.logaddexp(0, -y * f)

    def dual(self, s: Floats, y: Floats) -> Floats:
        share = s * y  # the dual is its entropy
        inside = (share > 0) & (share < 1)
        share = np.where(inside, share, 0.5)
        return np.asarray(inside * (-share * np.log(share) - (1 - share) * np.log1p(-share)))


_KINDS = {kind.name: kind for kind in (Squared, Huber, Absolute, Quantile, Logistic, Hinge)}
NAMES = tuple(_KINDS)


def kind_of(loss: str | Loss) -> type[Loss]:
    """Return the class of a loss, given as one or by name."""
    if type(loss) in _KINDS.values():  # a subclass may have changed the loss, but not its model
        return type(loss)  # type: ignore[return-value]
    if not isinstance(loss, str):
        raise InputError(
            f"loss must be a name or one of the losses in cvxrelu.losses, such as Huber(0.5); got {loss!r}. "
            "Write any other with cvxrelu.Problem"
        )
    return _KINDS[checks.one_of(loss, "loss", NAMES)]


def rebuilt(settings: object) -> Loss:
    """Return the loss that a result's settings record."""
    kind = kind_of(getattr(settings, "loss", None) or "squared")
    return kind(**{name: getattr(settings, name) for name in inspect.signature(kind).parameters})


def resolve(loss: str | Loss, unit: float) -> Loss:
    """Return the loss that an option describes, for targets whose typical size is `unit`."""
    kind = kind_of(loss)
    if isinstance(loss, Loss):
        return loss
    return Huber(unit / 10) if kind is Huber else Quantile(0.5) if kind is Quantile else kind()
