"""Tell whether the residuals of a fit still hold a signal, by comparing each with its nearest neighbours'.

A fast oscillation pays only once many neurons work together. Until then a criterion gets worse with each new
neuron, and this test keeps the search for alpha going.
"""

import numpy as np
from scipy.spatial import KDTree

from cvxrelu.core import Network
from cvxrelu.numerics import Floats, Ints, group_sums, scale_rows
from cvxrelu.problem import Spec

# Neighbours are found among at most this many observations, or ten times as many for one input, and in at most
# this many groups of inputs.
_MAX_OBSERVATIONS, _MAX_GROUPS = 4000, 100
# The nearest neighbour alone shows the fastest signals. This many together show weaker ones.
_NEIGHBOURS = 16
# The test reports a signal if the correlation of neighbours is this many standard errors above 0.
_THRESHOLD = 4.0


class Neighbours:
    """The nearest neighbours of some observations, in each group of inputs that a neuron may see."""

    def __init__(self, spec: Spec, observations: Ints) -> None:
        self._spec, self._observations = spec, observations
        rng, first = np.random.default_rng(0), np.unique(observations, return_index=True)[1]
        most = _MAX_OBSERVATIONS * (10 if spec.data.inputs.shape[1] == 1 else 1)
        self._chosen = rng.permutation(len(first))[:most]
        inputs = spec.sample.points[first[self._chosen], :-1]
        spreads = inputs.std(axis=0)
        # A tiny random shift pairs tied observations at random.
        inputs = (inputs - inputs[0]) / np.where(spreads > 0, spreads, 1) + 1e-9 * rng.random(inputs.shape)
        groups = spec.networks.groups(inputs.shape[1])
        if len(groups) > _MAX_GROUPS:
            groups = tuple((index,) for index in sorted(set[int]().union(*groups)))
        self._nearest = [_nearest_others(inputs[:, group]) for group in groups]

    def show_signal(self, network: Network) -> bool:
        """Return whether the residuals of neighbours are clearly alike, in some group."""
        sample = self._spec.sample
        pulls = self._spec.loss.negative_gradient(network(sample.points[:, :-1]), sample.targets)
        pulls = group_sums(self._observations, scale_rows(sample.weights, pulls), 0)[self._chosen]
        pulls = (pulls - pulls.mean(axis=0)).reshape(len(pulls), -1)
        for nearest in self._nearest:
            products = np.einsum("ki,kni->kn", pulls, pulls[nearest])
            # Two observations are often each other's neighbours, which at most doubles the variance of a sum.
            if any(
                each.sum() > _THRESHOLD * np.sqrt(2 * (each**2).sum()) for each in (products[:, :1], products)
            ):
                return True
        return False


def _nearest_others(points: Floats) -> Ints:
    """Return a row for each point, with the indices of the nearest other points from the nearest on."""
    return np.asarray(
        KDTree(points).query(points, k=range(1, min(1 + _NEIGHBOURS, len(points)) + 1))[1][:, 1:]
    )
