"""What stands for a network's observations and its norm in CVXPY expressions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import cvxpy as cp
import numpy as np

from cvxrelu.core import Network, Shape, shapes
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks, row_norms
from cvxrelu.penalties import Penalty
from cvxrelu.problem.observations import Observations

if TYPE_CHECKING:
    from cvxrelu.modelling.variable import NetworkVariable


class Placeholder(cp.Variable):  # type: ignore[misc]
    """A quantity of a network. `Problem` replaces it; left in, it would be a free variable."""

    def __init__(self, owner: "NetworkVariable", shape: tuple[int, ...], name: str) -> None:
        self.owner = owner
        super().__init__(shape, name=name)

    @property
    def canonical_form(self) -> NoReturn:
        self._refuse()

    def save_value(self, *_: object) -> NoReturn:
        """Not every backend of CVXPY asks for the canonical form, but every solve ends here."""
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise InputError(
            f"{self.name()} belongs to a NetworkVariable, which a plain cvxpy.Problem would take for free "
            "numbers; write cvxrelu.Problem(objective, constraints) instead"
        )

    @property
    def value(self) -> Any:
        return None if self.owner.value is None else self.of(self.owner.value)

    @value.setter
    def value(self, value: object) -> None:
        if value is not None:
            raise InputError(f"{self.name()} follows from the network; set {self.owner.name}.value instead")

    def of(self, network: Network) -> Floats | None:
        """Return the quantity for a network."""
        raise NotImplementedError


class Observed(Placeholder):
    """f(X), f.derivative(x) or f.integral(a, b)."""

    def __init__(
        self, owner: "NetworkVariable", observations: Observations, shape: tuple[int, ...], name: str
    ) -> None:
        super().__init__(owner, shape + owner.outputs, f"{owner.name}{name}")
        self.observations = observations

    def of(self, network: Network) -> Floats:
        return self.observations.of(network).reshape(self.shape)


class OnInterval(Placeholder):
    """f, or its derivative of some `order`, at every point from `start` to `end`. It has no one value."""

    def __init__(self, owner: "NetworkVariable", start: float, end: float, order: int = 0) -> None:
        super().__init__(owner, owner.outputs, owner.name + "'" * order + f".on({start:g}, {end:g})")
        self.start, self.end, self.order = start, end, order

    def of(self, network: Network) -> None:
        return None

    def derivative(self) -> "OnInterval":
        """Return the slope on the same interval."""
        checks.refuse({f"{self.name()} has no derivative; use has('convex') or has('concave')": self.order})
        return OnInterval(self.owner, self.start, self.end, 1)

    def has(self, shape: Shape | str | Sequence[str]) -> list[cp.Constraint]:
        """Return the constraints that give every output a shape on the interval, which is named as for `fit`."""
        checks.refuse({f"a shape goes on the network itself, not on {self.name()}": self.order})
        shape = shapes.resolve(shape)
        constraints = [self.owner(x) == y for x, y in shape.through]
        for order, (low, high) in enumerate((shape.value_range, shape.slope_range, shape.bend_range)):
            along = OnInterval(self.owner, self.start, self.end, order)
            if low == high:
                constraints.append(along == low)
                continue
            if low > -np.inf:
                constraints.append(along >= low)
            if high < np.inf:
                constraints.append(along <= high)
        return constraints


class Cost(Placeholder):
    """sum_n phi(|c_n|)."""

    def __init__(self, owner: "NetworkVariable", penalty: Penalty) -> None:
        super().__init__(owner, (), f"{owner.name}.{'norm' if penalty.linear else 'penalty'}()")
        self.penalty = penalty

    def of(self, network: Network) -> Floats:
        norms = np.hypot.reduce(np.abs(network.nodes if self.owner.penalize_bias else network.inner), axis=1)
        return np.asarray(
            self.penalty.value(norms**network.activation.degree * row_norms(network.outer)).sum()
        )
