"""A network in the forms that other tools take."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cvxrelu.core import Network
from cvxrelu.core.network import require_relu
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, by_row

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

__all__ = ["to_mlp", "to_ppoly", "to_torch"]


def to_ppoly(network: Network) -> "PPoly":
    """Return a network of one input as a `scipy.interpolate.PPoly`, equal to it on the whole line.

    Examples
    --------
    >>> float(to_ppoly(Network([1, -1], [0, 0], [1, 1])).integrate(-1, 2))
    2.5
    """
    from scipy.interpolate import PPoly

    kinks = network.kinks if _checked(network).kinks.size else np.zeros(1)
    margin = max(np.ptp(kinks), 1e-3 * np.abs(kinks).max(), 1.0)
    breaks = np.concatenate([kinks[:1] - margin, kinks, kinks[-1:] + margin])
    middles, halves = (breaks[:-1] + breaks[1:]) / 2, np.diff(breaks) / 2
    curvatures = network.second_derivative(middles)
    coefficients = [
        curvatures / 2,
        network.gradient(middles) - by_row(halves, curvatures),
        network(breaks[:-1]),
    ]
    return PPoly(np.array(coefficients[-1 - network.activation.degree :]), breaks)


def to_torch(network: Network) -> dict[str, Floats]:
    """Return the arrays of the state dict of Sequential(Linear, activation, Linear), balanced for weight decay.

    The middle layer must be the network's own activation: `ReLU()`, `LeakyReLU(leak)`, which at -1 is the absolute
    value, or the square of the ReLU. A free slope becomes more neurons, as in t = relu(t) - relu(-t).

    Examples
    --------
    >>> {key: value.shape for key, value in to_torch(Network([1], [0], [1], slope=[2])).items()}
    {'0.weight': (3, 1), '0.bias': (3,), '2.weight': (1, 3), '2.bias': (1,)}
    """
    outputs = np.size(_checked(network).intercept)
    lines = network.slope.reshape(-1, outputs).T
    units = np.eye(outputs)[lines.any(axis=1)]
    lines = lines[lines.any(axis=1)]
    scales, shifts, weights = network.activation.identity(np.inf).T if len(lines) else np.zeros((3, 0))
    plain = Network(
        np.vstack([network.inner, np.kron(scales[:, None], lines)]),
        np.append(network.bias, shifts.repeat(len(lines))),
        np.vstack([network.outer.reshape(-1, outputs), np.kron(weights[:, None], units)]),
        activation=network.activation,
    ).balanced()
    arrays = (
        plain.inner,
        plain.bias,
        plain.outer.reshape(-1, outputs).T,
        np.reshape(network.intercept, outputs),
    )
    return dict(zip(("0.weight", "0.bias", "2.weight", "2.bias"), map(np.array, arrays), strict=True))


def to_mlp(network: Network) -> Any:
    """Return a fitted scikit-learn `MLPRegressor` that predicts what the network does."""
    from sklearn.neural_network import MLPRegressor

    require_relu(_checked(network), "an MLPRegressor")
    inner, bias, outer, intercept = to_torch(network).values()
    if not len(bias):  # it needs a hidden unit, so it gets an idle one
        inner, bias, outer = np.zeros((1, inner.shape[1])), np.zeros(1), np.zeros((len(outer), 1))
    model = MLPRegressor(hidden_layer_sizes=(len(bias),), random_state=0)
    # One step on dummy data sets up its fitted state through its own interface.
    model.partial_fit(np.zeros((2, inner.shape[1])), np.zeros((2, *np.shape(network.intercept))))
    for own, values in zip(
        (*model.coefs_, *model.intercepts_), (inner.T, outer.T, bias, intercept), strict=True
    ):
        own[...] = values
    return model


def _checked(network: object) -> Network:
    if not isinstance(network, Network):
        raise InputError(f"pass a Network, such as result.network; got {network!r}")
    return network
