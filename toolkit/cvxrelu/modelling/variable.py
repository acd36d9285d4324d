"""The unknown network `NetworkVariable`, and the placeholders that stand for it in CVXPY expressions."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NoReturn

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import penalties
from cvxrelu.activations import Activation
from cvxrelu.core import Header, Interactions, Network, NetworkClass, Shape, shapes
from cvxrelu.errors import InputError
from cvxrelu.modelling import kernels
from cvxrelu.numerics import Floats, checks, frozen, row_norms
from cvxrelu.penalties import L1, Penalty
from cvxrelu.problem.observations import INTEGRAL, Observations

_SERIALS = count(1)


class NetworkVariable:
    """An unknown network of any width, f(x) = sum_n c_n relu(a_n . x + b_n), with nodes of norm 1.

    `f(X)`, `f.norm()` and `f.penalty(...)` are CVXPY expressions, for use in a `cvxrelu.Problem`.
    With one input, so are `f.derivative(x)`, `f.integral(a, b)`, `f.convolution(kernel, x)` and `f.on(a, b)`.

    Parameters
    ----------
    n_inputs : int
    n_outputs : int
        With several, each c_n is a vector and |c_n| its length, and every observation gains a last axis.
    skip, intercept, penalize_bias, interactions, activation
        As in `fit`. Groups list their inputs by number.
    nonneg : bool
        Whether every outer weight must be at least 0, which makes the network convex. The free terms keep any sign.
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
        n_outputs: int = 1,
        skip: bool = False,
        intercept: bool = False,
        penalize_bias: bool = True,
        interactions: Interactions = None,
        activation: str | Activation = "relu",
        nonneg: bool = False,
        name: str | None = None,
    ) -> None:
        self.n_inputs = checks.whole(n_inputs, "n_inputs", minimum=1)
        self.n_outputs = checks.whole(n_outputs, "n_outputs", minimum=1)
        # This is the shape of one value of the network.
        self.outputs = (self.n_outputs,) if self.n_outputs > 1 else ()
        self.networks = networks = NetworkClass.checked(
            Header(self.n_inputs),
            interactions,
            skip=skip,
            intercept=intercept,
            penalize_bias=penalize_bias,
            activation=activation,
        )
        self.skip, self.intercept = networks.skip, networks.intercept
        self.penalize_bias = networks.penalize_bias
        self.nonneg = checks.flag(nonneg, "nonneg")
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
        if network is not None:
            self.check(network)
        self._value = network

    def check(self, network: Network) -> None:
        """Raise `InputError` unless a network has this variable's inputs, outputs, activation and signs."""
        if not (isinstance(network, Network) and network.affine.shape == (self.n_inputs + 1, *self.outputs)):
            raise InputError(
                f"{self.name} takes a Network of {self.n_inputs} input(s) and {self.n_outputs} output(s), "
                f"got {network!r}"
            )
        if network.activation != self.networks.activation:
            raise InputError(f"{self.name} has the {self.networks.activation}, and cannot take {network!r}")
        if self.nonneg and (network.outer < 0).any():
            raise InputError(f"{self.name} is nonneg, and cannot take a network with a negative outer weight")

    def __call__(self, X: ArrayLike) -> cp.Expression:
        """Return the values at fixed points, an affine expression shaped as a `Network` would return them."""
        array = _numbers(X, "X")
        shape = Network(np.zeros((0, self.n_inputs)), [], [])(array).shape
        return Observed(self, Observations.at(array.reshape(-1, self.n_inputs)), shape, "(X)")

    def derivative(self, x: ArrayLike, order: int = 1) -> cp.Expression:
        """Return f' at fixed points of the one input, an affine expression shaped as `f(x)` is.

        With the squared activation the `order` may be 2. The derivative of the highest order jumps at a kink,
        so the network that is found has no kink at its points, but may have one very close.
        """
        (x,), activation = self._on_the_line("derivative", x=x), self.networks.activation
        if checks.whole(order, "order", minimum=1) > activation.degree:
            raise InputError(
                f"the {activation} has no derivative of order {order}; the squared one goes up to 2"
            )
        name = ".derivative(x)" if order == 1 else f".derivative(x, order={order})"
        return Observed(self, Observations.at(x.reshape(-1, 1), order), x.shape, name)

    def integral(self, a: ArrayLike, b: ArrayLike, kernel: object = None) -> cp.Expression:
        """Return the integral of f from a to b, an affine expression. Either may be a vector.

        With a `kernel` k it is the exact integral of k(t) f(t). A kernel is a `PPoly`, `BPoly` or `BSpline` of
        `scipy.interpolate`, and counts as 0 outside its breakpoints. A list of kernels, or one whose values are
        vectors, gives a vector.

        Examples
        --------
        >>> from scipy.interpolate import PPoly
        >>> f = NetworkVariable(1)
        >>> f.value = Network([1], [0], [1])
        >>> print(f.integral(-1, 1, kernel=PPoly([[3.0], [0.0]], [0, 1])).value.round(12))
        1.0
        """
        if kernel is None:
            a, b = self._on_the_line("integral", a=a, b=b)
            return Observed(
                self, Observations.at(a.reshape(-1, 1), INTEGRAL, b.ravel()), a.shape, ".integral(a, b)"
            )
        listed, single = kernels.Kernel.listed(kernel)
        a, b, which = self._on_the_line("integral", a=a, b=b, kernel=0 if single else np.arange(len(listed)))
        terms = [
            kernels.between(listed[int(index)], *ends)
            for index, *ends in zip(which.flat, a.flat, b.flat, strict=True)
        ]
        return self._combination(terms, a.shape)

    def convolution(self, kernel: object, x: ArrayLike) -> cp.Expression:
        """Return the exact integral of kernel(x - t) f(t) over all t, an affine expression shaped as `f(x)` is.

        The kernel is as for `integral`. A list has one kernel for each x.
        """
        listed, single = kernels.Kernel.listed(kernel)
        x, which = self._on_the_line("convolution", x=x, kernel=0 if single else np.arange(len(listed)))
        terms = [
            kernels.convolved(listed[int(index)], at) for index, at in zip(which.flat, x.flat, strict=True)
        ]
        return self._combination(terms, x.shape)

    def _combination(self, terms: Sequence[kernels.Term], shape: tuple[int, ...]) -> cp.Expression:
        """Return one integral for each term, as a combination of the network's moments."""
        moments, matrix = kernels.as_moments(terms)
        integrals = matrix @ Observed(self, moments, (len(moments),), ".moments()")
        return integrals if shape else integrals[0]

    def on(self, a: float, b: float) -> "OnInterval":
        """Return f at every point from a to b, for convex constraints that hold on the whole interval.

        `f.on(a, b).derivative()` is its slope there, and `f.on(a, b).has(shape)` gives the constraints of a
        shape.
        """
        start, end = self._on_the_line("on", a=a, b=b)
        if self.networks.activation.degree > 1:
            raise InputError(
                f"on needs straight pieces, which the {self.networks.activation} lacks; constrain points"
            )
        if start.ndim or start >= end:
            raise InputError(f"an interval needs two numbers a < b, got {a!r} and {b!r}")
        return OnInterval(self, float(start), float(end))

    def _on_the_line(self, method: str, **given: ArrayLike) -> Sequence[Floats]:
        """Check that the network has one input, and broadcast the given numbers or vectors to one shape."""
        if self.n_inputs > 1:
            raise InputError(f"{method} needs one input, and {self.name} has {self.n_inputs}")
        arrays = [_numbers(values, name) for name, values in given.items()]
        arrays = [
            checks.vector(each, name) if each.ndim else each for name, each in zip(given, arrays, strict=True)
        ]
        if len({each.size for each in arrays} - {1}) > 1:
            sizes = (
                f"{name} has {each.size} entries"
                for name, each in zip(given, arrays, strict=True)
                if each.size > 1
            )
            raise InputError(f"{' but '.join(sizes)}; they must match")
        return np.broadcast_arrays(*arrays)

    def norm(self) -> cp.Expression:
        """Return sum_n |c_n|, a convex expression."""
        # The placeholder is wrapped in abs, so that CVXPY's own rules refuse a problem that rewards a larger
        # norm.
        return cp.abs(self._norm)

    def penalty(self, penalty: str | Penalty = "mixed_log", *, gamma: float | None = None) -> cp.Expression:
        """Return sum_n phi(|c_n|), for the objective. The names are as in `fit`, and gamma is 1 by default.

        It is not convex, but may stand wherever the norm may. The solve then reweights, and ends as
        `stationary` with a loose global bound.
        """
        phi = penalties.resolve(penalty, gamma, 1.0)
        return self.norm() if phi.linear else cp.abs(Cost(self, phi))

    def __repr__(self) -> str:
        options = vars(self.networks).items()
        given = "".join(f", {key}={value!r}" for key, value in options if value != getattr(NetworkClass, key))
        outputs = f", n_outputs={self.n_outputs}" if self.outputs else ""
        return f"NetworkVariable({self.n_inputs}{outputs}{given}{', nonneg=True' * self.nonneg}, name={self.name!r})"


class Placeholder(cp.Variable):  # type: ignore[misc]
    """A CVXPY variable that stands for some quantity of a network, which is its `owner`.

    `Problem` replaces every placeholder. Plain CVXPY would take it for a free variable, so it refuses to be
    solved for.
    """

    def __init__(self, owner: NetworkVariable, shape: tuple[int, ...], name: str) -> None:
        self.owner = owner
        super().__init__(shape, name=name)

    def save_value(self, *_: object) -> NoReturn:
        """Refuse a solve by plain CVXPY. Every solve ends by calling this method."""
        raise InputError(
            f"{self.name()} belongs to a NetworkVariable, which a plain cvxpy.Problem would take for free "
            "numbers; write cvxrelu.Problem(objective, constraints) instead"
        )

    # Most backends of CVXPY ask for the canonical form first, so they are refused before they solve.
    canonical_form = property(save_value)

    @property
    def value(self) -> Any:
        return None if self.owner.value is None else self.of(self.owner.value)

    @value.setter
    def value(self, value: object) -> None:
        if value is not None:
            raise InputError(f"{self.name()} follows from the network; set {self.owner.name}.value instead")

    def of(self, network: Network) -> Floats | None:
        """Return the quantity for a network, or None if it has no single value."""
        return None


class Observed(Placeholder):
    """The placeholder for f(X), f.derivative(x), f.integral(a, b), or the moments that a kernel needs."""

    def __init__(
        self, owner: NetworkVariable, observations: Observations, shape: tuple[int, ...], name: str
    ) -> None:
        super().__init__(owner, shape + owner.outputs, f"{owner.name}{name}")
        self.observations = observations

    def of(self, network: Network) -> Floats:
        return self.observations.of(network).reshape(self.shape)


class OnInterval(Placeholder):
    """The placeholder for f, or its derivative of some `order`, at every point from `start` to `end`.

    It stands for infinitely many numbers, so its `value` is always None.
    """

    def __init__(self, owner: NetworkVariable, start: float, end: float, order: int = 0) -> None:
        super().__init__(owner, owner.outputs, owner.name + "'" * order + f".on({start:g}, {end:g})")
        self.start, self.end, self.order = start, end, order

    def derivative(self) -> "OnInterval":
        """Return the slope on the same interval."""
        checks.refuse({f"{self.name()} has no derivative; use has('convex') or has('concave')": self.order})
        return OnInterval(self.owner, self.start, self.end, 1)

    def has(self, shape: Shape | str | Sequence[str]) -> list[cp.Constraint]:
        """Return the constraints that give every output a shape on the interval. Name it as for `fit`."""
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
    """The placeholder for the norm or a penalty of a network, which is sum_n phi(|c_n|)."""

    def __init__(self, owner: NetworkVariable, penalty: Penalty) -> None:
        super().__init__(owner, (), f"{owner.name}.{'norm' if penalty.linear else 'penalty'}()")
        self.penalty = penalty

    def of(self, network: Network) -> Floats:
        norms = np.hypot.reduce(np.abs(network.nodes if self.owner.penalize_bias else network.inner), axis=1)
        return np.asarray(
            self.penalty.value(norms**network.activation.degree * row_norms(network.outer)).sum()
        )


def _numbers(values: ArrayLike, name: str) -> Floats:
    if isinstance(values, cp.Expression):
        raise InputError(
            f"{name} must hold points as numbers: a network's value is not convex in an expression"
        )
    array = frozen(checks.finite_array(values, name))
    if not array.size or np.abs(array).max() > 1e60:
        raise InputError(f"{name} must hold at least one point, and no number above 1e60 in size")
    return array
