"""What a loss must supply."""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any, ClassVar, Self

from cvxrelu.numerics import Floats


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

    @classmethod
    def default(cls, unit: float) -> Self:
        """Return the loss that its name stands for, for targets whose typical size is `unit`."""
        return cls()

    @abstractmethod
    def value(self, f: Floats, y: Floats) -> Floats:
        """Return l(f, y), entry by entry."""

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

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        """Return `value` for a CVXPY expression f. CVXPY loads slowly, so it is passed in as `cp`."""
        raise NotImplementedError
