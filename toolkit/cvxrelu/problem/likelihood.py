"""The likelihood that a loss stands for, by which sizes are compared."""

import math

import numpy as np

from cvxrelu.core import Network
from cvxrelu.problem.spec import LossSpec

_NOISE_FLOOR = 1e-3  # of the deviation of y. Errors below it earn no neuron
_FREEDOM = 4  # of Student's t


def noise_floor(spec: LossSpec) -> float:
    """Return the error below which a fit counts as exact."""
    return _NOISE_FLOOR * spec.spread + 1e-12 * spec.sample.rms(spec.guess) + 1e-100


def mean_deviance(spec: LossSpec, network: Network) -> float:
    """Return -2 times the mean log likelihood, at the scale of noise that makes it least.

    For least squares the noise is taken as Student's t. Were it Gaussian, one outlier would buy a spike.
    """
    sample, loss = spec.sample, spec.loss
    floor = noise_floor(spec)
    if loss.classifies:
        return 2 * spec.misfit(network)
    if loss.name != "squared":
        least = loss.of_error(np.array([floor]), np.array([sample.target_size]))[0]
        return 2 / loss.degree * math.log(spec.misfit(network) + least)
    squares = (sample.targets - network(sample.points[:, :-1])) ** 2 + floor**2
    variance = np.mean(sample.weights @ squares)
    for _ in range(30):
        last = variance
        variance = np.mean(sample.weights @ ((_FREEDOM + 1) * squares / (_FREEDOM + squares / last)))
        if abs(variance - last) <= 1e-6 * last:  # the deviance is stationary in it
            break
    tails = np.mean(sample.weights @ np.log1p(squares / (_FREEDOM * variance)))
    return float(np.log(variance) + (_FREEDOM + 1) * tails)
