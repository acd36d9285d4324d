"""Convert a network to the forms that SciPy, PyTorch and scikit-learn use."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cvxrelu.core import Network
from cvxrelu.core.network import require_relu
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, scale_rows

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

__all__ = ["to_mlp", "to_ppoly", "to_torch"]


def to_ppoly(network: Network) -> "PPoly":
    """Return a network of one input as a `scipy.interpolate.PPoly` that equals it on the whole real line.

    Examples
    --------
    >>> float(to_ppoly(Network([1, -1], [0, 0], [1, 1])).integrate(-1, 2))
    2.5
    """
    from scipy.interpolate import PPoly

    kinks = network.kinks if _require_network(network).kinks.size else np.zeros(1)
    margin = max(np.ptp(kinks), 1e-3 * np.abs(kinks).max(), 1.0)
    breaks = np.concatenate([kinks[:1] - margin, kinks, kinks[-1:] + margin])
    middles, half_lengths = (breaks[:-1] + breaks[1:]) / 2, np.diff(breaks) / 2
    curvatures = network.second_derivative(middles)
    coefficients = [
        curvatures / 2,
        network.gradient(middles) - scale_rows(half_lengths, curvatures),
        network(breaks[:-1]),
    ]
    return PPoly(np.array(coefficients[-1 - network.activation.degree :]), breaks)


def to_torch(network: Network) -> dict[str, Floats]:
    """Return the arrays of the state dict for PyTorch's Sequential(Linear, activation, Linear).

    The neurons are balanced, which means that they are scaled to minimise the weight decay. The middle layer
    must be the network's own activation: `ReLU()`, `LeakyReLU(leak)` or the square of the ReLU. A leak of -1
    gives the absolute value. A free slope is expressed by extra neurons, as in t = relu(t) - relu(-t).

    Examples
    --------
    >>> {key: value.shape for key, value in to_torch(Network([1], [0], [1], slope=[2])).items()}
    {'0.weight': (3, 1), '0.bias': (3,), '2.weight': (1, 3), '2.bias': (1,)}
    """
    n_outputs = np.size(_require_network(network).intercept)
    slopes = network.slope.reshape(-1, n_outputs).T
    output_selectors = np.eye(n_outputs)[slopes.any(axis=1)]
    slopes = slopes[slopes.any(axis=1)]
    scales, shifts, weights = network.activation.identity(np.inf).T if len(slopes) else np.zeros((3, 0))
    neurons_only = Network(
        np.vstack([network.inner, np.kron(scales[:, None], slopes)]),
        np.append(network.bias, shifts.repeat(len(slopes))),
        np.vstack([network.outer.reshape(-1, n_outputs), np.kron(weights[:, None], output_selectors)]),
        activation=network.activation,
    ).balanced()
    arrays = (
        neurons_only.inner,
        neurons_only.bias,
        neurons_only.outer.reshape(-1, n_outputs).T,
        np.reshape(network.intercept, n_outputs),
    )
    return dict(zip(("0.weight", "0.bias", "2.weight", "2.bias"), map(np.array, arrays), strict=True))


def to_mlp(network: Network) -> Any:
    """Return a fitted scikit-learn `MLPRegressor` that makes the same predictions as the network."""
    from sklearn.neural_network import MLPRegressor

    require_relu(_require_network(network), "an MLPRegressor")
    inner, bias, outer, intercept = to_torch(network).values()
    # An MLPRegressor needs at least one hidden unit, so an empty network gets one with zero weights.
    if not len(bias):
        inner, bias, outer = np.zeros((1, inner.shape[1])), np.zeros(1), np.zeros((len(outer), 1))
    model = MLPRegressor(hidden_layer_sizes=(len(bias),), random_state=0)
    # One training step on dummy data makes the model set up its fitted attributes through its public
    # interface. Its weights are then overwritten.
    model.partial_fit(np.zeros((2, inner.shape[1])), np.zeros((2, *np.shape(network.intercept))))
    for parameter, values in zip(
        (*model.coefs_, *model.intercepts_), (inner.T, outer.T, bias, intercept), strict=True
    ):
        parameter[...] = values
    return model


def _require_network(network: object) -> Network:
    if not isinstance(network, Network):
        raise InputError(f"pass a Network, such as result.network; got {network!r}")
    return network
