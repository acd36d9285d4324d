"""`NetworkVariable`, and the placeholders that stand for its values and its norm in expressions."""

from dataclasses import astuple
from itertools import count
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import penalties
from cvxrelu.core import Network
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks, frozen
from cvxrelu.penalties import L1, Penalty
from cvxrelu.problem import NetworkClass

_SERIALS = count(1)


class NetworkVariable:
    """An unknown network of any width, f(x) = sum_n c_n relu(a_n . x + b_n), with nodes of norm 1.

    `f(X)`, `f.norm()` and `f.penalty(...)` are CVXPY expressions, for use in a `cvxrelu.Problem`.

    Parameters
    ----------
    n_inputs : int
    skip, intercept, penalize_bias : bool
        As in `fit`.
    name : str, optional
        For messages and printed expressions.

    Examples
    --------
    >>> f = NetworkVariable(1, name="f")
    >>> f.value = Network([1, -1], [0, 0], [1, 1])
    >>> print(f([-2, 3]).value, f.norm().value, f.norm().curvature)
    [2. 3.] 2.0 CONVEX
    """

    def __init__(
        self,
        n_inputs: int = 1,
        *,
        skip: bool = False,
        intercept: bool = False,
        penalize_bias: bool = True,
        name: str | None = None,
    ) -> None:
        self.n_inputs = checks.whole(n_inputs, "n_inputs", least=1)
        self.skip, self.intercept, self.penalize_bias = astuple(NetworkClass(skip, intercept, penalize_bias))
        self.serial = next(_SERIALS)
        self.name = f"network{self.serial}" if name is None else str(name)
        self._value: Network | None = None
        self._norm = Cost(self, L1())

    @property
    def value(self) -> Network | None:
        """The network that the last solve found, from which the expressions take their values."""
        return self._value

    @value.setter
    def value(self, network: Network | None) -> None:
        if network is not None and not (
            isinstance(network, Network) and network.affine.shape == (self.n_inputs + 1,)
        ):
            raise InputError(
                f"{self.name} takes a Network of {self.n_inputs} input(s) and one output, got {network!r}"
            )
        self._value = network

    def __call__(self, X: ArrayLike) -> cp.Expression:
        """Return the values at fixed points, an affine expression shaped as a `Network` would return them."""
        if isinstance(X, cp.Expression):
            raise InputError(f"{self.name} takes points as numbers: its value is not convex in an expression")
        array = frozen(checks.finite_array(X, "X"))
        if not array.size or np.abs(array).max() > 1e60:
            raise InputError("X must hold at least one point, and no number above 1e60 in size")
        return Values(self, array)

    def norm(self) -> cp.Expression:
        """Return sum_n |c_n|, a convex expression."""
        # Wrapped in abs, so that CVXPY's own rules refuse a norm that is pushed upward.
        return cp.abs(self._norm)

    def penalty(self, penalty: str | Penalty = "mixed_log", *, gamma: float | None = None) -> cp.Expression:
        """Return sum_n phi(|c_n|), for the objective. The names are those of `fit`, and gamma is 1 by default.

        It is not convex, but may stand wherever the norm may. The solve then reweights, and ends as
        `stationary` with a loose global bound.
        """
        phi = penalties.resolve(penalty, gamma, 1.0)
        return self.norm() if phi.linear else cp.abs(Cost(self, phi))

    def __repr__(self) -> str:
        options = {"skip": self.skip, "intercept": self.intercept, "penalize_bias": self.penalize_bias}
        given = "".join(
            f", {key}={value}" for key, value in options.items() if value != (key == "penalize_bias")
        )
        return f"NetworkVariable({self.n_inputs}{given}, name={self.name!r})"


class Placeholder(cp.Variable):  # type: ignore[misc]
    """A quantity of a network. `Problem` replaces it; left in, it would be a free variable."""

    def __init__(self, owner: NetworkVariable, shape: tuple[int, ...], name: str) -> None:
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

    def of(self, network: Network) -> Floats:
        """Return the quantity for a network."""
        raise NotImplementedError


class Values(Placeholder):
    """f(X)."""

    def __init__(self, owner: NetworkVariable, X: Floats) -> None:
        shape = Network(np.zeros((0, owner.n_inputs)), [], [])(X).shape
        super().__init__(owner, shape, f"{owner.name}(X)")
        self.points = X.reshape(-1, owner.n_inputs)

    def of(self, network: Network) -> Floats:
        return network(self.points).reshape(self.shape)


class Cost(Placeholder):
    """sum_n phi(|c_n|)."""

    def __init__(self, owner: NetworkVariable, penalty: Penalty) -> None:
        super().__init__(owner, (), f"{owner.name}.{'norm' if penalty.linear else 'penalty'}()")
        self.penalty = penalty

    def of(self, network: Network) -> Floats:
        norms = np.hypot.reduce(np.abs(network.nodes if self.owner.penalize_bias else network.inner), axis=1)
        return np.asarray(self.penalty.value(norms * np.abs(network.outer)).sum())
