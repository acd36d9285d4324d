"""The Bayesian information criterion of a network."""

import math

from cvxrelu.core import Network
from cvxrelu.problem import Spec
from cvxrelu.problem.likelihood import mean_deviance


def bic(spec: Spec, network: Network, least_width: int) -> float:
    """Return the BIC, up to a constant, or infinity for a network with as many parameters as there are data.

    A neuron counts for its m outer weights and the inputs that it sees, and once more because its node was
    searched for.
    """
    sample = spec.sample
    size = max(sample.targets.size, spec.data.trials or 0)
    count = network.width * (spec.atoms.node_size + sample.outputs) + len(spec.free) * sample.outputs
    if network.width > least_width and count >= size:
        return math.inf
    return float(size * mean_deviance(spec, network) + count * math.log(size + 1))
