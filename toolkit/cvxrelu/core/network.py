"""The network with one hidden layer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import activations
from cvxrelu.activations import RELU, Activation
from cvxrelu.errors import InputError
from cvxrelu.io import frames
from cvxrelu.numerics import Floats, checks, frozen, row_norms, running_sums, scale_rows

# A network is evaluated in blocks of rows, of about this many activations, which stay in the processor's cache.
_ACTIVATIONS_PER_BLOCK = 1 << 15


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Network:
    """f(x) = sum_n outer[n] activation(inner[n] . x + bias[n]) + slope . x + intercept.

    Parameters
    ----------
    inner : (N, d) array, or (N,) for one input
    bias : (N,) array
    outer : (N,) array, or (N, m) for m outputs
        The neurons, in any scaling.
    slope : (d,) or (d, m) array, optional
    intercept : float or (m,) array, optional
        The affine term, zero by default.
    activation : str or Activation
        "relu", "leaky", "absolute", "squared", or an object such as `activations.Leaky(0.1)`.

    Examples
    --------
    >>> absolute = Network([1, -1], [0, 0], [1, 1])
    >>> absolute([-2, 3]), absolute.gradient([-2, 3])
    (array([2., 3.]), array([-1.,  1.]))
    """

    inner: Floats
    bias: Floats
    outer: Floats
    slope: Floats
    intercept: Floats
    activation: Activation = RELU

    def __init__(
        self,
        inner: ArrayLike,
        bias: ArrayLike,
        outer: ArrayLike,
        *,
        slope: ArrayLike | None = None,
        intercept: ArrayLike | None = None,
        activation: str | Activation = "relu",
    ) -> None:
        weights = checks.matrix(inner, "inner")
        width, inputs = weights.shape
        outputs = checks.columns(outer, "outer").shape[1:]
        object.__setattr__(self, "inner", frozen(weights))
        object.__setattr__(self, "activation", activations.resolve(activation))
        for name, values, shape in (
            ("bias", bias, (width,)),
            ("outer", outer, (width, *outputs)),
            ("slope", slope, (inputs, *outputs)),
            ("intercept", intercept, outputs),
        ):
            object.__setattr__(self, name, _shaped(values, name, shape))

    @property
    def width(self) -> int:
        """The number of neurons, N."""
        return len(self.outer)

    @property
    def n_inputs(self) -> int:
        """The number of inputs, d."""
        return len(self.slope)

    @property
    def nodes(self) -> Floats:
        """The rows (inner[n], bias[n]), of shape (N, d + 1)."""
        return np.column_stack([self.inner, self.bias])

    @property
    def affine(self) -> Floats:
        """The slope followed by the intercept, of shape (d + 1,) or (d + 1, m)."""
        return np.concatenate([self.slope, [self.intercept]])

    @property
    def kinks(self) -> Floats:
        """For one input, the points -bias/inner, sorted. Those that agree to 12 digits count once."""
        if self.n_inputs != 1:
            raise InputError(f"kinks are points only for one input, and this network has {self.n_inputs}")
        bent = (self.inner[:, 0] != 0) & (row_norms(self.outer) > 0)
        kinks = np.sort(-self.bias[bent] / self.inner[bent, 0]) + 0.0
        return np.asarray(kinks[np.diff(kinks, prepend=-np.inf) > 1e-12 * np.abs(kinks)])

    def __call__(self, X: ArrayLike) -> Floats:
        """Evaluate at K points, giving shape (K,), or (K, m) for m outputs.

        `X` has shape (K, d), or (K,) for one input. A single point, a number for one input or
        shape (d,) for several, gives a single number. A date counts as the days since the start of 1970.
        """
        points, shape = self.points(X)
        values: Floats
        if self.n_inputs == 1 and self.activation == RELU:
            lines = self._lines(points[:, 0])
            values = scale_rows(points[:, 0], lines[:, 0]) + lines[:, 1]
        else:
            values = self._summed(points, self.activation, self.outer) + (
                points @ self.slope + self.intercept
            )
        return values.reshape(shape + self.outer.shape[1:])[()]

    def gradient(self, X: ArrayLike) -> Floats:
        """Return the gradient at each point, in the shape of `X`, with a last axis for m outputs.

        At a kink it is one-sided.
        """
        points, _ = self.points(X)
        if self.n_inputs == 1 and self.activation == RELU:
            gradients = self._lines(points[:, 0])[:, 0]
        else:
            slopes = np.einsum("nj,n...->nj...", self.inner, self.outer)
            gradients = self._summed(points, self.activation.derivative, slopes) + self.slope
        return gradients.reshape(np.shape(X) + self.outer.shape[1:])[()]

    def second_derivative(self, x: ArrayLike) -> Floats:
        """For one input, return the second derivative away from the kinks.

        It is 0 for every activation but the squared one.
        """
        checks.refuse({f"a second derivative needs one input, not {self.n_inputs}": self.n_inputs > 1})
        (points, shape), bends = self.points(x), scale_rows(self.inner[:, 0] ** 2, self.outer)
        values = self._summed(points, partial(self.activation.derivative, order=2), bends)
        return values.reshape(shape + self.outer.shape[1:])[()]

    def normalized(self) -> "Network":
        """Return the same function with nodes of norm 1, leaving out neurons whose node is 0."""
        norms = np.hypot.reduce(self.nodes, axis=1)
        real = norms > 0
        return self._with(
            self.nodes[real] / norms[real, None],
            scale_rows(norms[real] ** self.activation.degree, self.outer[real]),
        )

    def balanced(self, p: float = 2, q: float = 2) -> "Network":
        """Return the same function in the scaling of least sum_n |outer_n|^p / p + |node_n|^q / q.

        With an activation of degree 1, that sum is then (2 / s) sum_n |c_n|^(s / 2) in the `normalized`
        weights c, where s is the harmonic mean of p and q. For weight decay, p = q = 2, it is the l1 norm.
        """
        p, q, unit = checks.positive(p, "p"), checks.positive(q, "q"), self.normalized()
        degree = self.activation.degree
        norms = (degree ** (1 / p) * row_norms(unit.outer)) ** (p / (degree * p + q))
        return self._with(
            scale_rows(norms, unit.nodes), scale_rows(np.where(norms > 0, norms, 1) ** -degree, unit.outer)
        )

    def along(self, inputs: Sequence[int], at: ArrayLike | None = None) -> "Network":
        """Return the network as a function of some inputs, with the others held `at` a point (default 0)."""
        own = list(inputs)
        if own == list(range(self.n_inputs)):
            return self
        point = np.zeros(self.n_inputs) if at is None else _shaped(at, "at", (self.n_inputs,)).copy()
        point[own] = 0
        seen, bias = self.inner[:, own].any(axis=1), self.bias + self.inner @ point
        intercept = self.intercept + point @ self.slope + self.activation(bias[~seen]) @ self.outer[~seen]
        inner, slope = self.inner[seen][:, own], self.slope[own]
        return replace(
            self, inner=inner, bias=bias[seen], outer=self.outer[seen], slope=slope, intercept=intercept
        )

    def _with(self, nodes: Floats, outer: Floats) -> "Network":
        return replace(self, inner=nodes[:, :-1], bias=nodes[:, -1], outer=outer)

    def __repr__(self) -> str:
        activation = "" if self.activation == RELU else f", {self.activation}"
        affine = ", with an affine term" if self.affine.any() else ""
        return f"Network(inputs={self.n_inputs}, width={self.width}{activation}{affine})"

    def points(self, X: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """Return the points as (K, d), and the shape that their values should have."""
        array = checks.finite_array(frames.as_numbers(X)[0], "X")
        if self.n_inputs == 1 and array.ndim < 2:
            return array.reshape(-1, 1), array.shape
        if array.ndim > 2 or array.shape[-1:] != (self.n_inputs,):
            raise InputError(f"X has shape {array.shape}, but this network takes (K, {self.n_inputs})")
        return array.reshape(-1, self.n_inputs), array.shape[:-1]

    def _lines(self, x: Floats) -> Floats:
        """For the ReLU and one input, return (slope, offset) of the piece that each x lies on."""
        nodes, affine = self.nodes, self.affine
        pieces = np.einsum("nj,n...->nj...", nodes, self.outer).reshape(self.width, affine.size)
        return active_sums(nodes, x, pieces, affine.ravel()).reshape(len(x), *affine.shape)

    def _summed(self, points: Floats, function: Callable[[Floats], Floats], factors: Floats) -> Floats:
        """Return sum_n function(inner[n] . x + bias[n]) factors[n] at each point."""
        columns = factors.reshape(self.width, math.prod(factors.shape[1:]))
        blocks = np.array_split(points, 1 + len(points) * self.width // _ACTIVATIONS_PER_BLOCK)
        return np.concatenate(
            [function(block @ self.inner.T + self.bias) @ columns for block in blocks]
        ).reshape(len(points), *factors.shape[1:])


def checked_one_input(network: object) -> Network:
    """Return the argument if it is a ReLU network of one input and one output, or raise `InputError`."""
    if not isinstance(network, Network) or network.affine.shape != (2,):
        raise InputError(
            f"expected a Network with one input and one output, got {network!r}; pass result.network, or see "
            "interpolation.piecewise_linear"
        )
    require_relu(network, "the second paper")
    return network


def require_relu(network: Network, purpose: str) -> None:
    """Raise `InputError` unless the network has the ReLU. `purpose` names what needs it, for the message."""
    if network.activation != RELU:
        raise InputError(f"{purpose} needs the ReLU, and this network has the {network.activation}")


def as_relu(network: Network) -> Network:
    """Return the same function with the ReLU, for an activation of degree 1."""
    leak = network.activation.leak
    affine = network.affine + leak * network.nodes.T @ network.outer
    return Network(
        network.inner, network.bias, (1 - leak) * network.outer, slope=affine[:-1], intercept=affine[-1]
    )


def kink_positions(nodes: Floats) -> Floats:
    """Return -b / a for each node (a, b). A constant counts as facing right, with its kink at -inf or inf."""
    # Adding 0 makes a negative zero positive, and `fmin` turns the NaN of 0 / 0 into inf.
    with np.errstate(all="ignore"):
        return np.asarray(np.fmin(-nodes[:, 1] / (nodes[:, 0] + 0.0), np.inf))


def active_sums(nodes: Floats, x: Floats, pieces: Floats, always: Floats) -> Floats:
    """Add to the row `always` those rows of `pieces` whose neuron is active at each x, without a K x N matrix."""
    kinks = kink_positions(nodes)
    order = kinks.argsort()
    faces_left, pieces = nodes[order, :1] < 0, pieces[order]
    # The neurons that face right are added up from the left, and the others from the right.
    sums = running_sums(
        np.concatenate([np.where(faces_left, 0.0, pieces), np.where(faces_left, pieces, 0.0)[::-1]], axis=1)
    )
    per_interval: Floats = sums[:, : len(always)] + sums[::-1, len(always) :] + always
    return per_interval.take(kinks[order].searchsorted(x, side="right"), axis=0)


def _shaped(values: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Floats:
    """Return the values as a read-only array of this shape, or zeros for None.

    Axes of length 1 may differ.
    """
    array = np.zeros(shape) if values is None else checks.finite_array(values, name)
    if array.shape != shape and array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise InputError(f"{name} has shape {array.shape}, but this network needs {shape}")
    return frozen(array.reshape(shape))[()]
