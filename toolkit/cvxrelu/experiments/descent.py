"""Train a wide network by gradient descent with weight decay, as in Boursier and Flammarion's paper."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu import losses, penalties
from cvxrelu.core import Data, Network, kink_positions
from cvxrelu.core.network import checked_one_input
from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, Ints, checks, with_ones
from cvxrelu.numerics.compiling import compiled

_MAX_RECORDING_INTERVALS = 200


@dataclass(frozen=True, eq=False)
class Training:
    """The result of gradient descent: the trained network and the history of its objective.

    `objectives[i]` is the objective after `steps[i]` steps. None of this comes with a certificate.
    """

    network: Network
    steps: Ints
    objectives: Floats


def gradient_descent(
    x: ArrayLike,
    y: ArrayLike,
    *,
    alpha: float = 5e-4,
    penalty: str | penalties.Penalty = "l1",
    gamma: float | None = None,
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

    This objective has the same minimum as `cvxrelu.fit` at the same alpha. The defaults reproduce the
    paper, whose objective is twice this one, with a weight decay of 1e-3 and a step size of 0.05.

    Parameters
    ----------
    x : (K, d) array, or (K,) for one input
    y : (K,) array
    penalty, gamma
        These are as in `cvxrelu.fit`. With a concave penalty, each neuron costs alpha phi(|theta_n|^2 / 2).
        The least such cost over the rescalings of a neuron is alpha phi(|c_n|), so the minimum is again that
        of `fit`.
    loss : str
        Use "squared", or "logistic" for labels. As alpha falls, the network for the logistic loss, divided
        by its smallest margin, approaches the network that `cvxrelu.max_margin` returns.
    penalize_bias : bool
        Whether theta includes the neurons' biases. The paper takes 800,000 steps when it does not.
    skip : bool
        Whether to add an affine term, to which no weight decay applies.
    init_scale : float
        The neurons' parameters start as Gaussian values with standard deviation init_scale / sqrt(width).

    Examples
    --------
    >>> training = gradient_descent([-1, 0, 1], [1, 0, 1], steps=2000)
    >>> training.network([-1, 1]).round(1)
    array([1., 1.])
    """
    loss_class = losses.kind_of(checks.one_of(loss, "loss", ("squared", "logistic")))
    data = Data.checked(checks.matrix(x, "x"), checks.vector(loss_class.checked(y), "y"))
    points, width = np.ascontiguousarray(with_ones(data.inputs)), checks.whole(width, "width", minimum=1)
    rng, node_size = np.random.default_rng(checks.whole(seed, "seed", minimum=0)), points.shape[1]
    theta = rng.normal(0, checks.positive(init_scale, "init_scale") / np.sqrt(width), (node_size + 1, width))
    decay = np.full(node_size + 1, checks.positive(alpha, "alpha"))
    decay[-2] *= checks.flag(penalize_bias, "penalize_bias")
    rate, affine = checks.positive(step_size, "step_size"), np.zeros((2, node_size))
    phi = penalties.resolve(penalty, gamma, 1.0 if loss_class.linked else data.unit)
    marginals, workspace = np.ones(width), np.empty(theta.shape)
    arguments = (
        points,
        np.array(data.targets),
        loss_class.classifies,
        theta,
        affine,
        decay,
        marginals,
        rate,
        rate * checks.flag(skip, "skip"),
    )
    recorded_steps = np.unique(
        np.linspace(0, checks.whole(steps, "steps", minimum=0), _MAX_RECORDING_INTERVALS + 1).astype(np.intp)
    )
    objectives = []
    for count in np.diff(recorded_steps, prepend=0):
        if phi.linear:
            _take_steps(*arguments, count, workspace)
        # A kernel cannot call a penalty, so a concave one returns to Python for its derivative at every step.
        for _ in range(0 if phi.linear else count):
            if not (sizes := decay @ theta**2 / (2 * alpha)).max() < 1e100:
                break
            marginals[:] = phi.derivative(sizes)
            _take_steps(*arguments, 1, workspace)
        if not np.abs(theta).max() < 1e50:
            raise InputError(
                f"gradient descent diverged at step_size={step_size}; lower it or rescale the data"
            )
        network = Network(theta[:-2].T, *theta[-2:], slope=affine[0, :-1], intercept=affine[0, -1])
        mean_loss = loss_class().value(network(data.inputs), data.targets).mean()
        objectives.append(mean_loss + alpha * phi.value(decay @ theta**2 / (2 * alpha)).sum())
    return Training(network, recorded_steps, np.array(objectives))


def main_kinks(
    network: Network, low: float, high: float, *, min_change: float = 2e-3, min_distance: float = 0.02
) -> Floats:
    """Return the kinks of a trained network that lie between `low` and `high` and are not negligible.

    Training never makes the unused neurons exactly 0, so a neuron counts only if it changes the slope by more
    than `min_change`. A cluster of kinks, each within `min_distance` of the next, is represented by its first
    kink.

    Examples
    --------
    >>> main_kinks(Network([1, 1, 1], [-1, -1.001, -2], [1, 1, 1e-6]), 0, 3)
    array([1.])
    """
    significant = np.abs(checked_one_input(network).inner[:, 0] * network.outer) > checks.positive(
        min_change, "min_change"
    )
    kinks = np.sort(kink_positions(network.nodes[significant]))
    kinks = kinks[(kinks > low) & (kinks < high)]
    return np.asarray(kinks[np.diff(kinks, prepend=-np.inf) > checks.positive(min_distance, "min_distance")])


@compiled(reorder=True)
def _take_steps(
    points: Floats,
    y: Floats,
    logistic: bool,
    theta: Floats,
    affine: Floats,
    decay: Floats,
    marginals: Floats,
    rate: float,
    affine_rate: float,
    steps: int,
    workspace: Floats,
) -> None:
    """Take `steps` steps of gradient descent, updating `theta` and `affine` in place.

    `theta` has a column for each neuron. It has a row for each entry of the nodes, and a last row for the
    outer weights. `decay` holds the weight decay of each row, and `marginals` its factor for each neuron.
    The first row of `affine` is the affine term, and the second receives its gradient.

    `workspace` has the shape of `theta`. Entry (j, n) accumulates the derivative of the loss times coordinate
    j, over the points at which neuron n is active. Its last row, `per_neuron`, holds the pre-activations at
    the current point, and at the end of a step the gradient of the outer weights.
    """
    node_size, outer, per_neuron = points.shape[1], theta[-1], workspace[-1]
    for _ in range(steps):
        for j in range(node_size):
            affine[1, j] = 0.0
            for n in range(len(outer)):
                workspace[j, n] = 0.0
        for k in range(len(points)):
            value = _dot(affine[0], points[k])
            for n in range(len(outer)):
                per_neuron[n] = theta[node_size - 1, n]
            for j in range(node_size - 1):
                _subtract(per_neuron, -points[k, j], theta[j])
            for n in range(len(outer)):
                value += outer[n] * max(per_neuron[n], 0.0)
            loss_derivative = (-y[k] / (1 + np.exp(y[k] * value)) if logistic else value - y[k]) / len(points)
            _subtract(affine[1], -loss_derivative, points[k])
            for j in range(node_size):
                term = loss_derivative * points[k, j]
                for n in range(len(outer)):
                    workspace[j, n] += term if per_neuron[n] > 0 else 0.0
        _subtract(affine[0], affine_rate, affine[1])
        for n in range(len(outer)):
            per_neuron[n] = decay[node_size] * marginals[n] * outer[n]
        for j in range(node_size):
            for n in range(len(outer)):
                per_neuron[n] += theta[j, n] * workspace[j, n]
                theta[j, n] -= rate * (outer[n] * workspace[j, n] + decay[j] * marginals[n] * theta[j, n])
        _subtract(outer, rate, per_neuron)


@compiled(reorder=True, inner=True)
def _dot(first: Floats, second: Floats) -> float:
    """Return the inner product of two vectors."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled(reorder=True, inner=True)
def _subtract(target: Floats, factor: float, source: Floats) -> None:
    """Subtract factor * source from `target`, in place."""
    for i in range(len(target)):
        target[i] -= factor * source[i]
