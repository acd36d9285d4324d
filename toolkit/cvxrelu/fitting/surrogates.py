"""Cheap stand-ins for the work of choosing alpha: fewer rows, and where to begin."""

import numpy as np

from cvxrelu.core import Data
from cvxrelu.numerics import by_row, group_sums
from cvxrelu.problem import Options, Spec

_BINS = 2000


def binned(spec: Spec) -> Spec:
    """Return nearly the same problem on fewer rows, where least squares with one input allows that."""
    data, rows = spec.data, spec.sample.rows
    if len(rows) <= 2 * _BINS or data.inputs.shape[1] > 1 or spec.loss.name != "squared":
        return spec
    x, weights = data.inputs[rows, 0], data.weights[rows]
    # No bin holds many rows, or a long stretch of x.
    places = np.arange(len(x)) * _BINS // len(x) + np.floor((x - x[0]) / (np.ptp(x) or 1) * _BINS)
    bins = np.unique(places, return_inverse=True)[1]
    mass, x, y = (
        group_sums(bins, by_row(weights, part), bins[-1] + 1) for part in (x**0, x, data.targets[rows])
    )
    return spec.on(Data.checked(x / mass, by_row(1 / mass, y), mass))


def largest_alpha(spec: Spec, options: Options) -> float:
    """Return about the least alpha at which the l1 fit has no needless neuron; for least squares, just above it."""
    loss, sample = spec.loss, spec.sample
    residual = sample.targets - loss.response(spec.baseline.network()(sample.points[:, :-1]))
    negative_gradient = np.clip(
        residual if loss.degree == 2 else np.sign(residual), *loss.limits(sample.targets)
    )
    found = spec.atoms.oracle(options)(spec.dual_of(negative_gradient), np.inf).found
    least = 1e-9 * (sample.target_size or 1.0) ** (loss.degree - 1)
    if spec.shape and sample.points.shape[1] == 2 and sample.outputs == 1:
        # However well the baseline fits, neurons can pay by as much as the shape pushes the fit away from it.
        miss = spec.shape.scaled(spec.scaling).miss(spec.baseline.network(), *sample.points[[0, -1], 0])
        least = max(least, 0.1 * miss ** (loss.degree - 1) * (miss > 1e-9 * sample.target_size))
    return float(np.clip(max(found * (1 + 1e-6), least * spec.atoms.reach), 1e-90, 1e90))
