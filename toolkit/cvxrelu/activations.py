"""The activation functions. Each has the form sigma(t) = relu(t)^degree - leak relu(-t)^degree."""

import math
import numbers
from typing import ClassVar

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks, relu

__all__ = ["AbsoluteValue", "Activation", "Leaky", "ReLU", "SquaredReLU"]


class Activation:
    """An activation function sigma that is positively homogeneous.

    It satisfies sigma(s t) = s^degree sigma(t) for s > 0, and |sigma(t)| <= |t|^degree. The oracles and the
    bounds use only its `degree` and its `leak`.
    """

    name: ClassVar[str]
    degree: ClassVar[int] = 1

    @property
    def leak(self) -> float:
        """The slope of the activation for negative t."""
        return 0.0

    @property
    def odd(self) -> float | None:
        """The constant k with sigma(t) - sigma(-t) = k t, or None if there is no such constant.

        Where k exists, reversing the orientation of a neuron changes the network only by an affine term.
        """
        return 1 + self.leak

    def __call__(self, t: Floats) -> Floats:
        return np.maximum(t, self.leak * t) if self.leak else relu(t)

    def derivative(self, t: Floats, order: int = 1) -> Floats:
        """Return the derivative of sigma of order 1 or 2. At t = 0, the derivative from the left is used."""
        return np.where(t > 0, 1.0, self.leak) * (order == 1)

    def smoothed(self, t: Floats, width: float) -> tuple[Floats, Floats, Floats]:
        """Return the value and the first two derivatives of a smoothed version of sigma.

        If the slope of sigma jumps at 0, a parabola replaces sigma on [-width, width].
        """
        relu_slope, slope_change = np.clip(t / (2 * width) + 0.5, 0, 1), 1 - self.leak
        value = slope_change * np.maximum(t, width * relu_slope**2) + self.leak * t
        return (
            value,
            slope_change * relu_slope + self.leak,
            np.where(np.abs(t) < width, slope_change / (2 * width), 0.0),
        )

    def identity(self, reach: float) -> Floats:
        """Return neurons whose sum is the identity function, at least for |t| <= reach.

        Each row is (scale, shift, weight), and the sum of weight * sigma(scale * t + shift) over the rows is
        t.
        """
        if self.odd:
            return np.array([[1, 0, 1 / self.odd], [-1, 0, -1 / self.odd]])
        if reach == math.inf:
            raise InputError("neurons with the absolute value cannot make up a free slope; fit without skip")
        return np.array([[1, reach, 1], [0, reach, -1]])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and (self.degree, self.leak) == (other.degree, other.leak)

    def __hash__(self) -> int:
        return hash((self.degree, self.leak))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __str__(self) -> str:
        return f"{self.name} activation"


class ReLU(Activation):
    """The rectified linear unit, max(t, 0)."""

    name = "relu"


class Leaky(Activation):
    """The leaky ReLU, max(t, leak t), where -1 <= leak < 1. The default leak is the same as PyTorch's."""

    name = "leaky"

    def __init__(self, leak: float = 0.01) -> None:
        if isinstance(leak, bool) or not isinstance(leak, numbers.Real) or not -1 <= float(leak) < 1:
            raise InputError(f"leak must be a number from -1 to below 1, such as 0.1; got {leak!r}")
        self._leak: float = float(leak)

    @property
    def leak(self) -> float:
        return self._leak

    def __repr__(self) -> str:
        return f"Leaky({self.leak!r})"

    def __str__(self) -> str:
        return f"leaky activation with leak {self.leak:.6g}"


class AbsoluteValue(Activation):
    """The absolute value |t|, which is the leaky ReLU with a leak of -1."""

    name, leak = "absolute", -1.0


class SquaredReLU(Activation):
    """The squared ReLU, max(t, 0)^2.

    With one input, its networks are quadratic splines with a continuous derivative.
    """

    name, degree, odd = "squared", 2, None

    def __call__(self, t: Floats) -> Floats:
        return relu(t) ** 2

    def derivative(self, t: Floats, order: int = 1) -> Floats:
        return np.where(t > 0, 2 * t if order == 1 else 2.0, 0.0)

    def smoothed(self, t: Floats, width: float) -> tuple[Floats, Floats, Floats]:
        return self(t), self.derivative(t), self.derivative(t, 2)

    def identity(self, reach: float) -> Floats:
        """Return four neurons whose sum is t, in the form that `Activation.identity` describes.

        They follow from 4 r t = (t + r)^2 - (t - r)^2, where each square is the sum of two neurons.
        """
        r = reach if 0 < reach < math.inf else 1.0
        return np.array([[side, side * sign * r, sign / (4 * r)] for sign in (1, -1) for side in (1, -1)])


RELU = ReLU()
_KINDS = {kind.name: kind for kind in (ReLU, Leaky, AbsoluteValue, SquaredReLU)}
NAMES = tuple(_KINDS)


def resolve(activation: object) -> Activation:
    """Return the activation that an option describes, given as a name or as a built-in activation."""
    # A subclass is refused because it might change the function, while the oracle would still assume the
    # original one.
    if isinstance(activation, Activation) and type(activation) in _KINDS.values():
        return activation
    return _KINDS[checks.one_of(activation, "activation, unless it is one of cvxrelu.activations,", NAMES)]()


def as_record(activation: Activation) -> dict[str, object]:
    """Return the dictionary that represents an activation in a saved file."""
    return {"name": activation.name, "leak": activation.leak}


def from_record(record: object) -> Activation:
    """Rebuild an activation from the dictionary that `as_record` returned."""
    if isinstance(record, dict):
        activation = Leaky(record["leak"]) if record["name"] == Leaky.name else resolve(record["name"])
        if as_record(activation) == record:
            return activation
    raise InputError(f"{record!r:.80} is no activation")
