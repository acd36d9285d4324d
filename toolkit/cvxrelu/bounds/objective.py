"""Bound how far rounding can move a network's objective, and check that no lower bound exceeds it."""

import numpy as np

from cvxrelu.activations import RELU
from cvxrelu.errors import InternalError
from cvxrelu.losses import Squared
from cvxrelu.numerics import (
    EXTENDED_ROUNDOFF,
    UNIT_ROUNDOFF,
    Floats,
    extended,
    scale_rows,
    sum_with_error_bound,
)
from cvxrelu.problem import LossSpec, Measure, Spec

# A residual is recomputed in extended precision only if that takes at most this many products.
_MAX_EXTENDED = 3e7
# Every `Penalty` must compute its values to this relative accuracy.
PENALTY_ACCURACY = 1e-13


def reconciled(bound: float, objective: float, margin: float) -> float:
    """Return the bound to report, given that some feasible network costs at most `objective` + `margin`.

    The margin is what rounding, or a slight violation of the constraints, can take off an objective. A bound
    that exceeds the objective by less is lowered to the objective, and stays valid. A bound that exceeds it
    by more is false, and raises an error.
    """
    if bound > objective + margin:
        raise InternalError(
            f"a lower bound of {bound!r} exceeds a network's objective, {objective!r}, by more than the "
            f"{margin:.2g} that rounding explains. This is a bug in cvxrelu; please report it with the data"
        )
    return min(bound, objective)


def objective_upper_bound(spec: Spec, measure: Measure) -> float:
    """Return the objective J rounded up.

    For the l1 penalty it is at least the exact J of the measure as stored.
    """
    sizes = measure.sizes * spec.atoms.norms(measure.nodes) ** spec.atoms.activation.degree
    return loss_upper_bound(spec, measure, spec.alpha * sum_with_error_bound(spec.penalty.value(sizes))[0])


def loss_upper_bound(spec: LossSpec, measure: Measure, cost: float = 0.0) -> float:
    """Return the loss of a measure plus a `cost`, rounded up by enough to cover the rounding in both."""
    sample = spec.sample
    if isinstance(spec.loss, Squared):
        squares = sum_with_error_bound(scale_rows(sample.weights, spec.residual(measure) ** 2))[0]
        misfit = (np.sqrt(squares) + evaluation_error(spec, measure)) ** 2 / 2
    else:
        values, errors = spec.atoms.network(measure)(sample.points[:, :-1]), row_errors(spec, measure)
        misfit = sum(
            sum_with_error_bound(sample.weights * spec.loss.greatest(values, errors, sample.targets))
        )
    roundings = (24 + 2 * measure.affine.size) * spec.atoms.activation.degree
    return float((misfit + cost) * (1 + roundings * UNIT_ROUNDOFF))


def rounding_margin(spec: Spec, measure: Measure, objective: float) -> float:
    """Bound how far the exact J of a measure can lie above `objective`, its computed value."""
    return max(objective_upper_bound(spec, measure) - objective, 0.0) + PENALTY_ACCURACY * objective


def term_size(spec: LossSpec, measure: Measure) -> float:
    """Return the size of the terms that make up a residual.

    It is the root mean square, over the rows, of the sum of their sizes.
    """
    return spec.sample.rms(_term_sizes(spec, measure))


def row_errors(spec: LossSpec, measure: Measure) -> Floats:
    """Bound the rounding error in each row's residual, however its sums are ordered."""
    return 2 * (8 + measure.affine.size + measure.width) * UNIT_ROUNDOFF * _term_sizes(spec, measure)


def evaluation_error(spec: LossSpec, measure: Measure) -> float:
    """Bound the root mean square of the rounding error in the residual, more tightly than `row_errors`."""
    sample, size = spec.sample, term_size(spec, measure)
    if len(measure.affine) == 2 and spec.atoms.activation == RELU:
        # With one input and the ReLU, `Network` uses compensated sums, whose error does not grow with the
        # width.
        return 10 * UNIT_ROUNDOFF * size
    if sample.points.size * measure.width > _MAX_EXTENDED:
        return sample.rms(row_errors(spec, measure))
    # The bound of `row_errors` grows with the width, so the error is measured in extended precision instead.
    points, nodes, weights, affine = (extended(part) for part in (sample.points, *measure))
    finer = sample.targets - spec.atoms.columns(nodes, points) @ weights - points @ affine
    roundings = (8 + len(affine) + measure.width) * 2 * EXTENDED_ROUNDOFF
    return (
        sample.rms((spec.residual(measure) - finer).astype(np.float64))
        + (roundings + 2 * UNIT_ROUNDOFF) * size
    )


def _term_sizes(spec: LossSpec, measure: Measure) -> Floats:
    points, nodes, weights, affine = map(np.abs, (spec.sample.points, *measure))
    degree = spec.atoms.activation.degree
    neurons = points @ (nodes.T @ weights) if degree == 1 else (points @ nodes.T) ** degree @ weights
    return np.asarray(neurons + points @ affine + np.abs(spec.guess))
