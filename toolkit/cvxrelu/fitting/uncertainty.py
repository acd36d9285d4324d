"""Confidence intervals for the values, the terms and the slopes of a fit.

They are statistical statements, and not bounds. They take the rows as independent, and alpha as given.

The covariance is that of the weights of the network's neurons, and of a few spare neurons on each input. Those
stand for bends that the fit has missed or misplaced. The penalty also shrinks the fit towards a line. So
each interval is widened to hold the same interval around the unshrunken fit.
"""

from statistics import NormalDist

import numpy as np
from scipy.special import stdtrit

from cvxrelu.core import Network
from cvxrelu.core.terms import Decomposition, Term
from cvxrelu.errors import InputError
from cvxrelu.fitting.linearised import Linearised
from cvxrelu.fitting.observations import observations_of
from cvxrelu.numerics import Floats, checks, group_sums, with_ones
from cvxrelu.problem import Spec

Band = tuple[Floats, Floats]
# The spare neurons have their knots at these quantiles of an input's distinct values.
_SPARE_KNOTS = np.array([1, 2]) / 3


class Uncertainty:
    """The sampling error of a `network` that was fitted to a problem. The network is in the caller's units.

    The slope of a straight term takes that term to be straight, so its interval needs no `spare_neurons`.
    """

    def __init__(self, spec: Spec, network: Network, level: float, spare_neurons: bool) -> None:
        if checks.positive(level, "level") >= 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
        self._spec, self._network = spec, network
        sample, scaled, observations = spec.sample, spec.scaling.to_problem(network), observations_of(spec)
        # An input without a neuron could still have a slope, so the slopes count as free even without `skip`.
        self._model = Linearised(
            spec, _with_spare_neurons(spec, scaled) if spare_neurons else scaled, spec.free.with_skip.basis
        )
        values, count = scaled(sample.points[:, :-1]), int(observations.max()) + 1
        pulls, curvatures = spec.loss.negative_gradient(values, sample.targets), _curvatures(spec, values)
        weighted = (sample.weights * curvatures)[:, None, None]
        self._inverse = self._model.inverse_hessian(sample.points, weighted)

        gradient, freedom = np.zeros(len(self._inverse)), 0.0
        for rows, jacobian in self._model.blocks(sample.points):
            gradient += (sample.weights * pulls)[rows] @ jacobian[:, 0]
            freedom += np.sum(jacobian[:, 0] @ self._inverse * (weighted[rows] * jacobian)[:, 0])
        # One Newton step on the loss alone undoes the shrinkage.
        self._unshrinking = self._inverse @ gradient
        if spec.loss.classifies and spec.data.trials is None:
            self._reach = NormalDist().inv_cdf((1 + level) / 2) / np.sqrt(count)
            return
        # Pearson's estimate of the dispersion allows for counts and proportions that vary more than they should.
        sums, information = (
            group_sums(observations, sample.weights * each, count) for each in (pulls, curvatures)
        )
        left = max(count - freedom, 1.0)
        dispersion = np.sum(sums**2 / information.clip(min=1e-300)) / left
        self._reach = stdtrit(left, (1 + level) / 2) * np.sqrt(dispersion)

    def of_values(self, inputs: Floats) -> Band:
        """Return the interval of the network's value at each row of inputs."""
        return self._around(self._network(inputs), self._gradients(inputs))

    def of_term(self, parts: Decomposition, term: Term, own_inputs: Floats) -> Band:
        """Return the interval of the term of one column, at each row of that column's inputs."""
        data = self._spec.data

        def at_anchor(own: Floats) -> Floats:
            points = np.tile(parts.anchor, (len(own), 1))
            points[:, term.inputs] = own
            return points

        # A term has mean 0 over the data, so the mean of its gradient is taken off too.
        distinct, places = np.unique(data.inputs[:, term.inputs], axis=0, return_inverse=True)
        shares = np.bincount(places.ravel(), data.weights)
        blocks = self._model.blocks(self._scaled(at_anchor(distinct)))
        mean = sum(shares[rows] @ jacobian[:, 0] for rows, jacobian in blocks)
        return self._around(term.network(own_inputs), self._gradients(at_anchor(own_inputs)) - mean)

    def of_slopes(self, parts: Decomposition) -> Band:
        """Return the interval of each of the `coefficients` of a decomposition."""
        gradients = [
            np.diff(self._gradients(ends), axis=0)[0] / length for *_, ends, length in parts.chords()
        ]
        estimates = np.array(list(parts.coefficients().values()))
        return self._around(estimates, np.reshape(gradients, (len(estimates), len(self._inverse))))

    def _scaled(self, inputs: Floats) -> Floats:
        return with_ones((inputs - self._spec.scaling.input_shift) / self._spec.scaling.input_scale)

    def _gradients(self, inputs: Floats) -> Floats:
        return self._model.jacobian(self._scaled(inputs))[:, 0]

    def _around(self, estimates: Floats, gradients: Floats) -> Band:
        """Return the intervals of quantities that have these gradients in the parameters."""
        gradients = gradients * self._spec.scaling.target_scale
        half_widths = self._reach * np.sqrt(np.sum(gradients @ self._inverse * gradients, axis=1).clip(min=0))
        shifts = gradients @ self._unshrinking
        return estimates + shifts.clip(max=0) - half_widths, estimates + shifts.clip(min=0) + half_widths


def _with_spare_neurons(spec: Spec, network: Network) -> Network:
    """Return the network with further neurons at some quantiles of each input that a neuron may see.

    Only their nodes matter. A knot is left out if the data or the network's own knots leave it no room.
    """
    inputs, nodes = spec.sample.points[:, :-1], [network.nodes]
    for index in sorted(set[int]().union(*spec.networks.groups(inputs.shape[1]))):
        distinct = np.unique(inputs[:, index])
        alone = (network.inner[:, index] != 0) & (np.count_nonzero(network.inner, axis=1) == 1)
        taken = np.searchsorted(distinct, -network.bias[alone] / network.inner[alone, index])
        for place in np.unique((_SPARE_KNOTS * len(distinct)).astype(int)):
            if 0 < place < len(distinct) - 1 and (np.abs(taken - place) > 1).all():
                nodes.append(np.append(np.eye(1, inputs.shape[1], index), -distinct[place])[None])
    joined = np.vstack(nodes)
    return Network(joined[:, :-1], joined[:, -1], np.ones(len(joined)), activation=network.activation)


def _curvatures(spec: Spec, values: Floats) -> Floats:
    """Return the expected second derivative of the loss at each row.

    For a loss with a corner, that depends on the density of the noise there. It is estimated as the mean
    change of the loss's slope over a window, whose width follows the usual rule for a quantile's density.
    """
    loss, sample = spec.loss, spec.sample
    if (derivatives := loss.derivatives(values, sample.targets)) is not None:
        return derivatives[1]
    spread = np.quantile(np.abs(sample.targets - values), 0.75) or 1e-9 * (spec.spread or 1.0)
    window = 2.5 * spread * len(values) ** (-1 / 3)
    below, above = (loss.negative_gradient(values + step, sample.targets) for step in (-window, window))
    return np.full(len(values), max(sample.mean(below - above), 1e-12) / (2 * window))
