"""The data as the solvers see it, and which part of a network goes unpenalised."""

from functools import cached_property

import numpy as np

from cvxrelu.arrays import Floats, Mask, by_row, sizes_of, sorting_order
from cvxrelu.data import Data, Scaling
from cvxrelu.network import Network
from cvxrelu.result import Settings
from cvxrelu.rounding import EXTENDED_UNIT, UNIT, extended
from cvxrelu.solvers.measure import Measure


class Sample:
    """The rows of positive weight, in the problem's units, sorted by their inputs.

    Attributes
    ----------
    rows : (K,) array
        Where each row stands in the caller's data.
    points : (K, d + 1) array
        z_k = (x_k, 1).
    free_columns : (d + 1,) array of bool
        The columns of `points` that span the free terms. An input is left out if it is constant, or
        an affine function of the others to the rounding of the data.
    free : (F, d + 1) array
        A basis of the free terms whose values are close to orthonormal under the weights.
    metric : (d + 1,) array
        A node's norm is that of metric * node.
    """

    def __init__(
        self, data: Data, scaling: Scaling | None = None, *, skip: bool, intercept: bool, penalize_bias: bool
    ) -> None:
        scaling = scaling or Scaling.of(data, standardize=False)
        self._given, self._origin = (data, scaling), np.abs(scaling.input_shift / scaling.input_scale)
        data = scaling.apply(data)
        kept = np.flatnonzero(data.weights)
        self.rows = kept[sorting_order(data.inputs[kept])]
        self.points: Floats = np.column_stack([data.inputs[self.rows], np.ones(len(kept))])
        self.targets, self.weights = data.targets[self.rows], data.weights[self.rows]
        self.skip, self.penalize_bias = skip, penalize_bias
        self.metric: Floats = np.append(np.ones(data.inputs.shape[1]), penalize_bias)
        self.outputs = self.targets[0].size
        varying = self._independent_inputs() if skip else np.zeros(data.inputs.shape[1], dtype=bool)
        self.free_columns: Mask = np.append(varying, skip or intercept or not penalize_bias)
        self.free = orthonormal_basis(self.points, self.weights, self.free_columns)
        self.target_size = self.rms(self.targets)
        self.baseline = Measure.empty(self.best_free_term(self.targets))
        """The best network without neurons."""
        self.spread = self.rms(self.residual(self.baseline))

        radii = np.sqrt(self.points**2 @ self.metric)
        self.reach = self.rms(radii) + (0.0 if penalize_bias else float(radii.max()))
        """The most that the weighted root mean square of one neuron's activations can be."""

    @classmethod
    def of(cls, data: Data, scaling: Scaling | None, settings: Settings) -> "Sample":
        """Return the sample with the free terms that the settings name."""
        return cls(
            data,
            scaling,
            skip=settings.skip,
            intercept=settings.intercept,
            penalize_bias=settings.penalize_bias,
        )

    @cached_property
    def with_skip(self) -> "Sample":
        """The same data with a free affine term."""
        return Sample(*self._given, skip=True, intercept=True, penalize_bias=self.penalize_bias)

    def rms(self, values: Floats) -> float:
        """Return the weighted root mean square."""
        return float(np.sqrt((self.weights @ values**2).sum()))

    def norms(self, vectors: Floats) -> Floats:
        """Return the cost of each row as a node."""
        norms: Floats = np.hypot.reduce(vectors * self.metric, axis=1)
        return norms

    def measure(self, vectors: Floats, outer: Floats, affine: Floats) -> Measure:
        """Normalise the neurons outer[n] relu(vectors[n] . z). Those of norm 0 are constants."""
        norms = self.norms(vectors)
        real = (norms > 0) & (sizes_of(outer) > 0)
        if not real.all():
            affine = affine.copy()
            affine[-1] += np.maximum(vectors[~real, -1], 0) @ outer[~real]
            vectors, outer, norms = vectors[real], outer[real], norms[real]
        return Measure(vectors / norms[:, None], by_row(norms, outer), affine)

    def admit(self, network: Network) -> Measure:
        """Return a measure with the network's values on the data, paying in neurons for terms that are not free."""
        paid = by_row(~self.free_columns, network.affine)
        lines = paid.reshape(len(paid), -1).T
        units = np.eye(self.outputs).reshape(-1, *self.targets.shape[1:])
        lines, units = np.vstack([lines, -lines]), np.concatenate([units, -units])
        active = (self.points @ lines.T).max(axis=0) > 0
        vectors, outer = (
            np.vstack([network.nodes, lines[active]]),
            np.concatenate([network.outer, units[active]]),
        )
        return self.measure(vectors, outer, network.affine - paid)

    def residual(self, measure: Measure) -> Floats:
        """Return y - f(X)."""
        return self.targets - measure.network()(self.points[:, :-1])

    def term_size(self, measure: Measure) -> float:
        """Return the root mean square of the sum of the sizes of all terms in `residual`."""
        terms = np.abs(measure.nodes.T) @ np.abs(measure.weights) + np.abs(measure.affine)
        return self.rms(np.abs(self.points) @ terms + np.abs(self.targets))

    def evaluation_error(self, measure: Measure) -> float:
        """Bound the root mean square of the rounding error in `residual`."""
        size = self.term_size(measure)
        if len(self.metric) == 2:  # with one input, the sums over the neurons are compensated
            return 10 * UNIT * size
        # Elsewhere a bound would grow with the width, so the error is measured in extended precision.
        points, nodes, weights, affine = (extended(part) for part in (self.points, *measure))
        finer = self.targets - np.maximum(points @ nodes.T, 0) @ weights - points @ affine
        roundings = (8 + len(self.metric) + measure.width) * 2 * EXTENDED_UNIT
        return self.rms((self.residual(measure) - finer).astype(np.float64)) + (roundings + 2 * UNIT) * size

    def best_free_term(self, values: Floats) -> Floats:
        """Return the free affine term that is closest to `values` in weighted least squares."""
        affine = np.zeros((len(self.metric), *values.shape[1:]))
        for _ in range(2 * bool(len(self.free))):  # the second pass removes what an imperfect basis left
            affine += self.free.T @ (
                self.free @ (self.points.T @ by_row(self.weights, values - self.points @ affine))
            )
        return affine

    def with_best_free_term(self, measure: Measure) -> Measure:
        """Return the same neurons with the free term that suits them best."""
        return measure._replace(affine=measure.affine + self.best_free_term(self.residual(measure)))

    def _independent_inputs(self) -> Mask:
        """Leave out each input that, in every row, is an affine function of earlier ones to within rounding."""
        given = self._given[0].inputs[self.rows]
        chosen: Mask = np.ptp(self.points, axis=0) > 0
        varying = self.points[:, chosen] - self.points[0, chosen]
        if (
            chosen.sum() < 2
            or np.linalg.matrix_rank(varying / np.abs(varying).max(axis=0), 1e-3) == chosen.sum()
        ):
            return chosen[:-1]  # the usual case, settled at once
        # Rounding happened in the caller's units, so sizes count from the caller's origin. Integers had none.
        origins = np.where((given == given.round()).all(axis=0), 0, self._origin)
        sizes = np.abs(self.points) + np.append(origins, 0)
        for column in np.flatnonzero(chosen)[1:]:
            others = np.append(np.flatnonzero(chosen[:column]), -1)
            known, rest = self.points[:, others], self.points[:, column]
            scale, coefficients = np.abs(known).max(axis=0), np.zeros(len(others))
            for _ in range(2):
                coefficients += np.linalg.lstsq(known / scale, rest)[0] / scale
                rest = self.points[:, column] - known @ coefficients
            noise = sizes[:, column] + sizes[:, others] @ np.abs(coefficients)
            noise += np.median(noise[sizes[:, column] > 0])  # the fit spreads rounding to rows of size 0 too
            chosen[column] = len(others) < len(rest) and (np.abs(rest) > 16 * UNIT * noise).any()
        return chosen[:-1]


def orthonormal_basis(points: Floats, weights: Floats, columns: Mask) -> Floats:
    """Return affine terms in these columns whose values at the points are close to orthonormal."""
    basis = np.zeros((int(columns.sum()), len(columns)))
    if len(basis):
        factor = np.linalg.qr(np.sqrt(weights)[:, None] * points[:, columns], "r")
        scale = np.linalg.norm(factor, axis=0).clip(min=1e-150)
        basis[:, columns] = np.linalg.pinv(factor / scale).T / scale
    return basis
