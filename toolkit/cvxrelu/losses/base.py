"""What a loss must supply."""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.numerics import Floats


class Loss(ABC):
    """A convex, nonnegative l(f, y) of a network's value f and a target y.

    Attributes
    ----------
    degree : int
        Scaling f and y by s scales the loss by s to this power. For counts, it is the order of the minimum.
    linked : bool
        Whether f has a scale of its own, such as log odds. Then y is never standardised.
    classifies : bool
        Whether y is a label: -1 or 1, unless the loss is `joint`.
    scale_name : str
        What a network's values are, as a prefix to the name of y, such as "log odds of ".
    joint : bool
        Whether it scores all of a row's outputs together.
    """

    name: ClassVar[str]
    scale_name: ClassVar[str] = ""
    degree: ClassVar[int] = 1
    linked: ClassVar[bool] = False
    classifies: ClassVar[bool] = False
    joint: ClassVar[bool] = False

    @classmethod
    def default(cls, unit: float) -> Self:
        """Return the loss that its name stands for, for targets whose typical size is `unit`."""
        return cls()

    @classmethod
    def checked(cls, y: ArrayLike) -> ArrayLike:
        """Return a caller's targets as the loss takes them, or refuse them."""
        return y

    @staticmethod
    def response(f: Floats) -> Floats:
        """Return what is compared with y, for a network's values."""
        return f

    def describe(self) -> str:
        """Return the loss and its parameters in words, for the description of a problem."""
        return f"{self.name} loss"

    def guess(self, y: Floats) -> Floats:
        """Return values of f that roughly suit the targets. They set the origin and the scale of a solve."""
        return y

    def of_error(self, errors: Floats, y: Floats) -> Floats:
        """Return the loss of values that miss their best by so much. It is not for labels, which have no best."""
        return np.maximum(self.value(errors, 0 * errors), self.value(-errors, 0 * errors))

    @abstractmethod
    def value(self, f: Floats, y: Floats) -> Floats:
        """Return l(f, y), entry by entry."""

    def greatest(self, f: Floats, errors: Floats, y: Floats) -> Floats:
        """Return the greatest loss of values within `errors` of f. Being convex, it is greatest at an end."""
        return np.maximum(self.value(f - errors, y), self.value(f + errors, y))

    @abstractmethod
    def limits(self, y: Floats) -> tuple[Floats | float, Floats | float]:
        """Return the least and the greatest s for which `dual` is finite. 0 lies between them."""

    def dual(self, s: Floats, y: Floats) -> Floats:
        """Return the least value of l(f, y) + s f over f, for s within the `limits`.

        This formula holds if the loss is linear on each side of f = y, or else (f - y)^2 / 2 where it is curved.
        It holds for the hinge too.
        """
        return s * y - (s**2 / 2 if self.degree == 2 else 0)

    def derivatives(self, f: Floats, y: Floats) -> tuple[Floats, Floats] | None:
        """Return the first two derivatives in f, if the loss is smooth."""
        return None

    def negative_gradient(self, f: Floats, y: Floats) -> Floats:
        """Return -l'(f, y), or at a corner one of its values there."""
        if (derivatives := self.derivatives(f, y)) is not None:
            return -derivatives[0]
        return np.asarray(np.clip(y - f if self.degree == 2 else np.sign(y - f), *self.limits(y)))

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        """Return `value` for a CVXPY expression f. CVXPY loads slowly, so it is passed in as `cp`."""
        raise NotImplementedError
