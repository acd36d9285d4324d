"""The likelihood that a loss stands for, by which sizes are compared."""

from cvxrelu.core import Network
from cvxrelu.problem.spec import LossSpec

# Errors below this fraction of the spread of y do not justify another neuron.
_NOISE_FLOOR = 1e-3


def noise_floor(spec: LossSpec) -> float:
    """Return the size of residual below which a fit counts as exact."""
    return _NOISE_FLOOR * spec.spread + 1e-12 * spec.sample.rms(spec.guess) + 1e-100


def mean_deviance(spec: LossSpec, network: Network) -> float:
    """Return -2 times the mean log likelihood of a network, at the most likely scale of the noise."""
    sample, values = spec.sample, network(spec.sample.points[:, :-1])
    return spec.loss.mean_deviance(values, sample.targets, sample.weights, noise_floor(spec))
