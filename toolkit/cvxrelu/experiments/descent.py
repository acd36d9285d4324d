"""Plain gradient descent with weight decay on a wide network: Boursier and Flammarion's experiment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.core import Data, Network, kink_positions
from cvxrelu.core.network import on_a_line
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, Ints, checks
from cvxrelu.numerics.compiling import compiled

_RECORDS = 200


@dataclass(frozen=True, eq=False)
class Training:
    """A trained network, and its objective after some numbers of `steps`. Nothing here is certified."""

    network: Network
    steps: Ints
    objectives: Floats


def gradient_descent(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 5e-4,
    penalize_bias: bool = True,
    skip: bool = False,
    width: int = 200,
    steps: int = 400_000,
    step_size: float = 0.1,
    init_scale: float = 1.0,
    seed: int = 0,
) -> Training:
    """Minimise 1/(2K) sum_k (f(x_k) - y_k)^2 + alpha/2 |theta|^2 by full-batch gradient descent.

    The minimum is that of `cvxrelu.fit` at the same alpha. The defaults are the paper's: its
    objective is twice this one, with weight decay 1e-3 and step 0.05.

    Parameters
    ----------
    x, y : (K,) arrays
    penalize_bias : bool
        Whether theta includes the neurons' biases. The paper takes 800,000 steps without.
    skip : bool
        Add an affine term that does not decay.
    init_scale : float
        Every parameter of the neurons starts Gaussian, with deviation init_scale / sqrt(width).

    Examples
    --------
    >>> training = gradient_descent([-1, 0, 1], [1, 0, 1], steps=2000)
    >>> training.network([-1, 1]).round(1)
    array([1., 1.])
    """
    data = Data.checked(checks.vector(x, "x"), checks.vector(y, "y"))
    points, width = np.array(data.inputs[:, 0]), checks.whole(width, "width", least=1)
    rng = np.random.default_rng(checks.whole(seed, "seed", least=0))
    theta = rng.normal(0, checks.positive(init_scale, "init_scale") / np.sqrt(width), (3, width))
    decay = checks.positive(alpha, "alpha") * np.array(
        [1.0, checks.flag(penalize_bias, "penalize_bias"), 1.0]
    )
    rate, affine = checks.positive(step_size, "step_size"), np.zeros(2)
    marks = np.unique(np.linspace(0, checks.whole(steps, "steps", least=0), _RECORDS + 1).astype(np.intp))
    objectives = []
    for count in np.diff(marks, prepend=0):
        _descend(
            points,
            np.array(data.targets),
            theta,
            affine,
            decay,
            rate,
            rate * checks.flag(skip, "skip"),
            count,
        )
        if not np.abs(theta).max() < 1e50:
            raise InputError(
                f"gradient descent diverged at step_size={step_size}; lower it or rescale the data"
            )
        network = Network(*theta, slope=affine[:1], intercept=affine[1])
        objectives.append(
            np.mean((network(points) - data.targets) ** 2) / 2 + decay @ (theta**2).sum(axis=1) / 2
        )
    return Training(network, marks, np.array(objectives))


def main_kinks(
    network: Network, low: float, high: float, *, min_change: float = 2e-3, min_distance: float = 0.02
) -> Floats:
    """Return the kinks between two points that show in a trained network, whose idle neurons are never quite 0.

    A neuron counts if it changes the slope by more than `min_change`. Of kinks within `min_distance` of their
    neighbours, the first stands for all.

    Examples
    --------
    >>> main_kinks(Network([1, 1, 1], [-1, -1.001, -2], [1, 1, 1e-6]), 0, 3)
    array([1.])
    """
    strong = np.abs(on_a_line(network).inner[:, 0] * network.outer) > checks.positive(
        min_change, "min_change"
    )
    kinks = np.sort(kink_positions(network.nodes[strong]))
    kinks = kinks[(kinks > low) & (kinks < high)]
    return np.asarray(kinks[np.diff(kinks, prepend=-np.inf) > checks.positive(min_distance, "min_distance")])


@compiled(reorder=True)
def _descend(
    x: Floats,
    y: Floats,
    theta: Floats,
    affine: Floats,
    decay: Floats,
    rate: float,
    affine_rate: float,
    steps: int,
) -> None:
    a, b, c = theta[0], theta[1], theta[2]
    sum_a, sum_b = np.zeros(len(a)), np.zeros(len(a))
    for _ in range(steps):
        sum_a[:], sum_b[:], slope, offset = 0.0, 0.0, affine[0], affine[1]
        for k in range(len(x)):
            value = slope * x[k] + offset
            for n in range(len(a)):
                value += c[n] * max(a[n] * x[k] + b[n], 0.0)
            error = (value - y[k]) / len(x)
            affine[0] -= affine_rate * error * x[k]
            affine[1] -= affine_rate * error
            for n in range(len(a)):
                active = error if a[n] * x[k] + b[n] > 0 else 0.0
                sum_a[n] += active * x[k]
                sum_b[n] += active
        for n in range(len(a)):
            sum_c = a[n] * sum_a[n] + b[n] * sum_b[n]
            a[n] -= rate * (c[n] * sum_a[n] + decay[0] * a[n])
            b[n] -= rate * (c[n] * sum_b[n] + decay[1] * b[n])
            c[n] -= rate * (sum_c + decay[2] * c[n])
