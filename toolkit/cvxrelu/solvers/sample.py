"""The data as the solvers see it, and which part of a network goes unpenalised."""

from functools import cached_property

import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.data import Data
from cvxrelu.network import Network
from cvxrelu.rounding import UNIT
from cvxrelu.solvers.measure import Measure


class Sample:
    """The rows of positive weight, sorted by their inputs.

    Attributes
    ----------
    rows : (K,) array
        Where each row stands in the caller's data.
    points : (K, d + 1) array
        z_k = (x_k, 1).
    free_columns : (d + 1,) array of bool
        The columns of `points` that span the free terms. An input that is constant is left out,
        because the last column spans it exactly.
    free : (F, d + 1) array
        A basis of the free terms whose values are close to orthonormal under the weights.
    metric : (d + 1,) array
        A node's norm is that of metric * node.
    """

    def __init__(self, data: Data, *, skip: bool, intercept: bool, penalize_bias: bool) -> None:
        self._data = data
        kept = np.flatnonzero(data.weights)
        self.rows = kept[np.lexsort(data.inputs[kept].T[::-1])]
        self.points: Floats = np.column_stack([data.inputs[self.rows], np.ones(len(kept))])
        self.targets, self.weights = data.targets[self.rows], data.weights[self.rows]
        self.skip, self.penalize_bias = skip, penalize_bias
        self.metric: Floats = np.append(np.ones(data.inputs.shape[1]), penalize_bias)
        self.free_columns = (np.ptp(self.points, axis=0) > 0) & skip
        self.free_columns[-1] = skip or intercept or not penalize_bias
        self.free = self._free_basis()
        self.target_size = self.rms(self.targets)
        self.baseline = Measure.empty(self.best_free_term(self.targets))
        """The best network without neurons."""
        self.spread = self.rms(self.residual(self.baseline))

        radii = np.linalg.norm(self.points * self.metric, axis=1)
        self.reach = self.rms(radii) + (0.0 if penalize_bias else float(radii.max()))
        """The most that the weighted root mean square of one neuron's activations can be."""

    @cached_property
    def with_skip(self) -> "Sample":
        """The same data with a free affine term."""
        return Sample(self._data, skip=True, intercept=True, penalize_bias=self.penalize_bias)

    def rms(self, values: Floats) -> float:
        """Return the weighted root mean square."""
        return float(np.sqrt(self.weights @ values**2))

    def norms(self, vectors: Floats) -> Floats:
        """Return the cost of each row as a node."""
        norms: Floats = np.hypot.reduce(vectors * self.metric, axis=1)
        return norms

    def measure(self, vectors: Floats, outer: Floats, affine: Floats) -> Measure:
        """Normalise the neurons outer[n] relu(vectors[n] . z). Those of norm 0 are constants."""
        norms = self.norms(vectors)
        real = (norms > 0) & (outer != 0)
        affine = affine.copy()
        affine[-1] += outer[~real] @ np.maximum(vectors[~real, -1], 0)
        return Measure(vectors[real] / norms[real, None], outer[real] * norms[real], affine)

    def admit(self, network: Network) -> Measure:
        """Return a measure with the network's values, paying in neurons for terms that are not free."""
        affine = np.append(network.slope, network.intercept)
        paid = np.where(self.free_columns, 0.0, affine)
        vectors = np.vstack([network.nodes, paid, -paid])
        return self.measure(vectors, np.append(network.outer, [1, -1]), affine - paid)

    def residual(self, measure: Measure) -> Floats:
        """Return y - f(X)."""
        return self.targets - measure.network()(self.points[:, :-1])

    def evaluation_error(self, measure: Measure) -> float:
        """Bound the root mean square of the rounding error in `residual`."""
        terms = np.abs(measure.weights) @ np.abs(measure.nodes) + np.abs(measure.affine)
        return (8 + len(terms)) * UNIT * self.rms(np.abs(self.points) @ terms + np.abs(self.targets))

    def best_free_term(self, values: Floats) -> Floats:
        """Return the free affine term that is closest to `values` in weighted least squares."""
        affine = np.zeros(len(self.metric))
        for _ in range(2):  # the second pass removes what a basis that is not quite orthonormal left
            affine += self.free @ ((self.weights * (values - self.points @ affine)) @ self.points) @ self.free
        return affine

    def _free_basis(self) -> Floats:
        basis = np.zeros((int(self.free_columns.sum()), len(self.metric)))
        if len(basis):
            factor = np.linalg.qr(np.sqrt(self.weights)[:, None] * self.points[:, self.free_columns], "r")
            scale = np.linalg.norm(factor, axis=0)
            basis[:, self.free_columns] = np.linalg.pinv(factor / scale).T / scale
        return basis
