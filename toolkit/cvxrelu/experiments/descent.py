"""Plain gradient descent with weight decay on a wide network: Boursier and Flammarion's experiment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import losses
from cvxrelu.core import Data, Network, kink_positions
from cvxrelu.core.network import on_a_line
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, Ints, checks, with_ones
from cvxrelu.numerics.compiling import compiled, dot, subtract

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
    loss: str = "squared",
    penalize_bias: bool = True,
    skip: bool = False,
    width: int = 200,
    steps: int = 400_000,
    step_size: float = 0.1,
    init_scale: float = 1.0,
    seed: int = 0,
) -> Training:
    """Minimise 1/K sum_k l(f(x_k), y_k) + alpha/2 |theta|^2 by full-batch gradient descent.

    The minimum is that of `cvxrelu.fit` at the same alpha. The defaults are the paper's: its
    objective is twice this one, with weight decay 1e-3 and step 0.05.

    Parameters
    ----------
    x : (K, d) array, or (K,) for one input
    y : (K,) array
    loss : str
        "squared", or "logistic" for labels. As alpha falls, the network of the second, divided by its least
        margin, approaches that of `cvxrelu.max_margin`.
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
    kind = losses.kind_of(checks.one_of(loss, "loss", ("squared", "logistic")))
    data = Data.checked(checks.matrix(x, "x"), checks.vector(kind.checked(y), "y"))
    points, width = with_ones(data.inputs), checks.whole(width, "width", least=1)
    rng, size = np.random.default_rng(checks.whole(seed, "seed", least=0)), points.shape[1]
    theta = rng.normal(0, checks.positive(init_scale, "init_scale") / np.sqrt(width), (size + 1, width))
    decay = np.full(size + 1, checks.positive(alpha, "alpha"))
    decay[-2] *= checks.flag(penalize_bias, "penalize_bias")
    rate, affine = checks.positive(step_size, "step_size"), np.zeros((2, size))
    given = (
        points,
        np.array(data.targets),
        kind.classifies,
        theta,
        affine,
        decay,
        rate,
        rate * checks.flag(skip, "skip"),
    )
    marks = np.unique(np.linspace(0, checks.whole(steps, "steps", least=0), _RECORDS + 1).astype(np.intp))
    objectives = []
    for count in np.diff(marks, prepend=0):
        _descend(*given, count, np.empty(theta.shape))
        if not np.abs(theta).max() < 1e50:
            raise InputError(
                f"gradient descent diverged at step_size={step_size}; lower it or rescale the data"
            )
        network = Network(theta[:-2].T, *theta[-2:], slope=affine[0, :-1], intercept=affine[0, -1])
        misfit = kind().value(network(data.inputs), data.targets).mean()
        objectives.append(misfit + decay @ (theta**2).sum(axis=1) / 2)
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
    points: Floats,
    y: Floats,
    logistic: bool,
    theta: Floats,
    affine: Floats,
    decay: Floats,
    rate: float,
    affine_rate: float,
    steps: int,
    room: Floats,
) -> None:
    """Take steps in place. `theta` has a row for each entry of the nodes, and a last one for the outer weights.

    `affine` has the affine term and room for its gradient. `room` is for the sums over the active points.
    """
    size, outer, levels = points.shape[1], theta[-1], room[-1]
    for _ in range(steps):
        for j in range(size):
            affine[1, j] = 0.0
            for n in range(len(outer)):
                room[j, n] = 0.0
        for k in range(len(points)):
            value = dot(affine[0], points[k])
            for n in range(len(outer)):
                levels[n] = theta[size - 1, n]
            for j in range(size - 1):
                subtract(levels, -points[k, j], theta[j])
            for n in range(len(outer)):
                value += outer[n] * max(levels[n], 0.0)
            error = (-y[k] / (1 + np.exp(y[k] * value)) if logistic else value - y[k]) / len(points)
            subtract(affine[1], -error, points[k])
            for j in range(size):
                term = error * points[k, j]
                for n in range(len(outer)):
                    room[j, n] += term if levels[n] > 0 else 0.0
        subtract(affine[0], affine_rate, affine[1])
        for n in range(len(outer)):
            levels[n] = decay[size] * outer[n]
        for j in range(size):
            for n in range(len(outer)):
                levels[n] += theta[j, n] * room[j, n]
                theta[j, n] -= rate * (outer[n] * room[j, n] + decay[j] * theta[j, n])
        subtract(outer, rate, levels)
