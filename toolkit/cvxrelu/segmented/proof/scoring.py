"""Score a broken line against a lower bound, and decide its status."""

from typing import NamedTuple

import numpy as np

from cvxrelu.bounds import squares
from cvxrelu.bounds.objective import evaluation_error, loss_upper_bound, reconciled, row_errors, term_size
from cvxrelu.core import Bound, Network, Round, Status, relative_gap
from cvxrelu.numerics import EXTENDED_ROUNDOFF, UNIT_ROUNDOFF, extended, sum_with_error_bound
from cvxrelu.problem import LossSpec, Measure, Options


class BestLine(NamedTuple):
    """The best broken line that was found for one number of kinks, in the problem's units.

    `summary` holds its objective and its gap, and `route` names the method that found it. `jumps` holds the
    middle of each gap in which the line jumps.
    """

    network: Network
    summary: Round
    certificate: Bound
    status: Status
    route: str
    jumps: tuple[float, ...] = ()


def score(
    spec: LossSpec, options: Options, network: Network, proven: Bound, unproved: Status, route: str
) -> BestLine:
    """Compute a network's objective, rounded up, and compare it with a `proven` bound.

    If the gap exceeds the tolerance and time is left, the status is `unproved`.
    """
    measure = spec.atoms.measure(network.nodes, network.outer, network.affine)
    objective, floor, clock = loss_upper_bound(spec, measure), proven.gap_floor, options.clock
    if spec.is_least_squares:
        # An exact fit with steep pieces has an objective of the size of its own rounding error. The limit keeps
        # a network whose terms cancel from passing a real error off as rounding.
        floor = max(floor, min(2 * evaluation_error(spec, measure), 1e-12 * spec.sample.target_size) ** 2 / 2)
        # Rounding matters only if the terms of the network are millions of times larger than its errors.
        if (
            4 * evaluation_error(spec, measure) > 0.1 * options.tol * np.sqrt(2 * objective)
            and objective > floor
        ):
            objective = min(objective, _close_objective(spec, measure))
    # A flat piece or a kink on a data point holds only up to rounding, which can lower the objective a
    # little.
    bound = reconciled(proven.lower_bound, objective, 1e-9 * objective + floor)
    gap = relative_gap(objective, bound, floor)
    status = Status.OPTIMAL if gap <= options.tol else Status.TIME_LIMIT if clock.expired else unproved
    summary = Round("breakpoints", objective, bound, gap, measure.width, clock.elapsed)
    return BestLine(measure.network(), summary, Bound(bound, gap_floor=floor), status, route)


def _close_objective(spec: LossSpec, measure: Measure) -> float:
    """Return a least-squares objective from extended precision, rounded up.

    It is never below what the network gives in ordinary precision, as `predict` evaluates it.
    """
    points, weights = extended(spec.sample.points), spec.sample.weights
    errors = spec.sample.targets - points @ extended(measure.affine)
    for node, outer in zip(extended(measure.nodes), measure.weights, strict=True):
        errors -= outer * np.maximum(points @ node, 0)
    margin = 2 * (8 + measure.affine.size + measure.width) * EXTENDED_ROUNDOFF * term_size(spec, measure)
    exact, ordinary = (
        np.sqrt(sum(sum_with_error_bound(weights * each**2)))
        for each in (errors.astype(float), spec.residual(measure))
    )
    return float(max(exact + margin, ordinary) ** 2 / 2 * (1 + 24 * UNIT_ROUNDOFF))


def has_shape(spec: LossSpec, network: Network, accuracy: float) -> bool:
    """Return whether a network violates the shape by at most the fraction `accuracy` of the size of y."""
    if not spec.shape:
        return True
    shape = spec.shape.scaled(spec.scaling)
    ends = np.sort([*spec.sample.points[[0, -1], 0], *(x for x, _ in shape.through)])[[0, -1]]
    heights = network(ends)
    size = max(spec.spread, np.ptp(heights), 1e-3 * np.abs(heights).max())
    return bool(shape.violation(network, *ends) <= accuracy * size)


def saturated_bound(spec: LossSpec) -> Bound:
    """Return a bound for any number of kinks: no function of x does better than the best value at each x.

    Covariates can tell rows of equal x apart, so with them the bound is 0.
    """
    sample, floor = spec.sample, _gap_floor(spec)
    if sample.points.shape[1] > 2:
        return Bound(0.0, gap_floor=floor)
    firsts = np.flatnonzero(np.diff(sample.points[:, 0], prepend=-np.inf))
    total, error = sum_with_error_bound(spec.loss.saturated(sample.targets, sample.weights, firsts))
    bound = (total - error) * (1 - (8 * len(sample.rows) + 64) * UNIT_ROUNDOFF)
    return Bound(max(bound, 0.0), gap_floor=floor)


def _gap_floor(spec: LossSpec) -> float:
    """Return an objective so small that a fit for fixed kinks cannot tell it from 0."""
    if spec.is_least_squares:
        return 100 * squares.gap_floor(spec)
    if spec.loss.classifies:
        return 1e-9
    errors = 1e-11 * spec.spread + row_errors(spec, spec.baseline)
    return spec.sample.mean(spec.loss.of_error(errors, spec.sample.targets))
