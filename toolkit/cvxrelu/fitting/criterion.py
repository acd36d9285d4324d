"""The Bayesian information criterion of a network."""

import math

import numpy as np

from cvxrelu.core import Network
from cvxrelu.problem import Spec

_NOISE_FLOOR = 1e-3  # of the deviation of y. Errors below it earn no neuron
_FREEDOM = 4  # of Student's t


def bic(spec: Spec, network: Network, least_width: int) -> float:
    """Return the BIC, up to a constant, or infinity for a network with as many parameters as there are data.

    A neuron counts for its d + m numbers, and once more because its node was searched for.
    """
    sample = spec.sample
    size = sample.targets.size
    count = network.width * (sample.points.shape[1] + sample.outputs) + len(spec.free) * sample.outputs
    if network.width > least_width and count >= size:
        return math.inf
    return float(size * _mean_deviance(spec, network) + count * math.log(size + 1))


def _mean_deviance(spec: Spec, network: Network) -> float:
    """Return -2 times the mean log likelihood, at the scale of noise that makes it least.

    For least squares the noise is taken as Student's t. Were it Gaussian, one outlier would buy a spike.
    """
    sample, loss = spec.sample, spec.loss
    floor = _NOISE_FLOOR * spec.spread + 1e-12 * sample.target_size + 1e-100
    if loss.classifies:
        return 2 * spec.misfit(network)
    if loss.name != "squared":
        least = loss.value(np.array([floor, -floor]), np.zeros(2)).mean()
        return 2 / loss.degree * math.log(spec.misfit(network) + least)
    squares = (sample.targets - network(sample.points[:, :-1])) ** 2 + floor**2
    variance = np.mean(sample.weights @ squares)
    for _ in range(30):
        variance = np.mean(sample.weights @ ((_FREEDOM + 1) * squares / (_FREEDOM + squares / variance)))
    tails = np.mean(sample.weights @ np.log1p(squares / (_FREEDOM * variance)))
    return float(np.log(variance) + (_FREEDOM + 1) * tails)
