"""The unknowns of a user's problem, each of which a solver sees as an origin plus a unit times a variable."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.modelling.expressions import times
from cvxrelu.numerics import Floats


def rounded(size: Any) -> Any:
    """Return the nearest power of 16, or 1 for a size that is 0 or not finite.

    Scaling by such a power has no rounding error, and leaves a problem at unit scale as it is.
    """
    usable = np.isfinite(size) & (np.asarray(size) > 0)
    return 16.0 ** np.round(np.log2(np.where(usable, size, 1.0)) / 4).clip(-120, 120)


def exactly(values: Any) -> Any:
    """Return an array of fractions that equal the given numbers. Infinities stay as they are."""
    flat = [Fraction(each) if math.isfinite(each) else each for each in np.ravel(values).tolist()]
    return np.array(flat, dtype=object).reshape(np.shape(values))


class Unknown(ABC):
    """A network or an ordinary variable. It is centred and scaled before the solve, and stays so.

    Attributes
    ----------
    leaves : sequence of variables
        What stands for the unknown in the user's expressions.
    origin : array
        The point from which the unknown is measured. For a network it is a free term.
    unit : float
        The typical distance from the origin. For a network it is in units of y.
    """

    leaves: Sequence[cp.Variable]
    origin: Floats
    unit: float = 1.0

    @property
    def scalable(self) -> bool:
        """Whether the unit may differ from 1."""
        return True

    @abstractmethod
    def directions(self, slopes: bool) -> list[Floats]:
        """Return a basis of the possible origins. Without `slopes` it has only the constant ones."""

    @abstractmethod
    def at(self, leaf: cp.Variable, origin: Floats, exact: bool = False) -> Any:
        """Return a leaf's value at some origin, as floats or, if `exact` is true, as fractions."""

    @abstractmethod
    def typical(self, leaf: cp.Variable) -> Floats | float:
        """Return the typical size of each entry of a leaf, if the unit is 1."""

    @abstractmethod
    def departure(self, leaf: cp.Variable) -> cp.Expression:
        """Return a leaf less its value at the origin, in terms of the solver's variables."""


class Ordinary(Unknown):
    """One of the user's own CVXPY variables. It keeps its units if it is `fixed`, bounded, sparse or complex."""

    def __init__(self, given: cp.Variable, fixed: bool) -> None:
        self.given, self.leaves, self.origin = given, [given], np.zeros(())
        attributes = given.attributes.items()
        self._attributes = {name: each for name, each in attributes if each is not None and each is not False}
        self._fixed = (
            fixed or not set(self._attributes).isdisjoint({"bounds", "sparsity"}) or given.is_complex()
        )
        self._scaled = given if self._fixed else cp.Variable(given.shape, given.name(), **self._attributes)

    @property
    def scalable(self) -> bool:
        return not self._fixed

    @property
    def variable(self) -> cp.Variable:
        """The variable that the solver sees."""
        return self.given if self.unit == 1 and not self.origin else self._scaled

    def directions(self, slopes: bool) -> list[Floats]:
        return [] if self._fixed or self._attributes else [np.ones(())]

    def at(self, leaf: cp.Variable, origin: Floats, exact: bool = False) -> Any:
        values = np.full(leaf.shape, origin)
        return exactly(values) if exact else values

    def typical(self, leaf: cp.Variable) -> float:
        return 1.0

    def departure(self, leaf: cp.Variable) -> cp.Expression:
        return times(self.unit, self.variable)

    def in_callers_units(self, value: Any) -> Any:
        """Return the user's variable for a value of the solver's."""
        return self.origin + self.unit * value if self.origin else self.unit * value
