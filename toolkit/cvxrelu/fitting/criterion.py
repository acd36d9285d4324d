"""The criteria that score a fit without new data. Each is in units of -2 log likelihood, and less is better."""

import math

import numpy as np

from cvxrelu.core import Network
from cvxrelu.fitting.linearised import Linearised
from cvxrelu.numerics import Ints, group_sums, scale_rows
from cvxrelu.problem import Spec
from cvxrelu.problem.likelihood import mean_deviance, noise_floor

# Plain generalised cross-validation now and then overfits badly. The usual cure is to inflate the degrees of
# freedom by this factor.
_INFLATION = 1.4
# A neuron on one input has one degree of freedom, as in trend filtering, and that count serves for two inputs
# as well. A neuron on more has this many.
_FREEDOM_OF_RIDGE = 1.5
# A node rests against data points, which hold it more firmly than the penalty alone does. Factors from 5 to 10
# chose well on the tables that were tried. At 1 the choice underfits, and with fixed nodes it overfits.
_NODE_STIFFNESS = 10.0


def bic(spec: Spec, network: Network, least_width: int) -> float:
    """Return the BIC, up to a constant, or infinity for a network with as many parameters as there are data.

    The parameters are the degrees of freedom. With l1 each neuron counts once more, because its node was
    searched for.
    """
    sample = spec.sample
    size = max(sample.targets.size, spec.data.trials or 0)
    count = _freedom(spec, network) * sample.outputs + network.width * spec.penalty.linear
    if network.width > least_width and count >= size:
        return math.inf
    return float(size * mean_deviance(spec, network) + count * math.log(size + 1))


def gcv(spec: Spec, network: Network, least_width: int, observations: Ints) -> float:
    """Estimate the deviance on new data, by generalised cross-validation or its analogue for the loss.

    For least squares with K observations this is K log(MSE / (1 - 1.4 df / K)^2). It is infinite for a network
    with too many degrees of freedom df. `observations` numbers the sample's rows, as `observations_of` does.
    """
    loss, sample, count = spec.loss, spec.sample, int(observations.max()) + 1
    if loss.classifies and loss.has_curvature:
        held_out = max(count, spec.data.trials or 0) * _leave_one_out_loss(spec, network, observations)
        return 2 * (held_out + _cost_of_a_surprise(spec, network))
    if (
        left := 1 - _INFLATION * loss.optimism * _freedom(spec, network) / count
    ) <= 0 and network.width > least_width:
        return math.inf
    deviance = loss.deviance_of_mean(spec.misfit(network), sample.target_size, noise_floor(spec))
    return count * (deviance - 2 * math.log(max(left, 1 / count)))


def _freedom(spec: Spec, network: Network) -> float:
    """Return the degrees of freedom of each output of a fit.

    A concave penalty hardly shrinks a neuron, and places it as freely as it can. So each of its numbers
    counts, and so does the search for its node.
    """
    if not spec.penalty.linear:
        return len(spec.free) + network.width * (1 + spec.atoms.node_size / spec.sample.outputs)
    ridges = np.count_nonzero(np.count_nonzero(network.inner, axis=1) > 2)
    return float(len(spec.free) + network.width + (_FREEDOM_OF_RIDGE - 1) * ridges)


def _cost_of_a_surprise(spec: Spec, network: Network) -> float:
    """Return the loss that one label would add, on average, if it were the runner-up and not the likeliest.

    A small sample may by chance hold no surprising label, and would then reward any confidence. So one such
    label is counted in, as Laplace's rule of succession does for a probability.
    """
    values = network(spec.sample.points[:, :-1])
    return spec.sample.mean(np.abs(values) if values.ndim == 1 else np.diff(np.sort(values)[:, -2:])[:, 0])


def _leave_one_out_loss(spec: Spec, network: Network, observations: Ints) -> float:
    """Approximate the mean loss of leave-one-out cross-validation, by one Newton step for each observation.

    Labels need this in place of a count of neurons. If they are nearly separable, a few rows decide the fit,
    and it is the size of the weights that overfits.
    """
    sample, count = spec.sample, int(observations.max()) + 1
    points = sample.points[np.unique(observations, return_index=True)[1]]
    values, weights = network(points[:, :-1]), group_sums(observations, sample.weights, count)
    pulls = scale_rows(sample.weights, spec.loss.negative_gradient(values[observations], sample.targets))
    pulls = group_sums(observations, pulls, count).reshape(count, -1, 1)
    curvatures = weights[:, None, None] * spec.loss.curvatures(values)
    model = Linearised(spec, network, spec.free.basis, _NODE_STIFFNESS)
    inverse, shifts = model.inverse_hessian(points, curvatures), np.zeros(pulls.shape)
    for rows, jacobian in model.blocks(points):
        influence = np.tensordot(jacobian, inverse, 1) @ jacobian.transpose(0, 2, 1)
        without_row = np.eye(sample.outputs) - curvatures[rows] @ influence
        shifts[rows] = influence @ np.linalg.pinv(without_row) @ pulls[rows]
    return sample.mean(spec.loss.value((values - shifts.reshape(values.shape))[observations], sample.targets))
