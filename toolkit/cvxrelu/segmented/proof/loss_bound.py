"""A rigorous bound for any loss on the lines that have given knots.

If the multipliers q are orthogonal to the columns of a linear model, then every fit by those columns has a
loss of at least sum_k w_k dual(q_k / w_k, y_k). A solver proposes q, and is not trusted.
"""

from collections.abc import Callable

import numpy as np

from cvxrelu.bounds.balance import Balance
from cvxrelu.losses import Loss
from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats, sum_with_error_bound
from cvxrelu.segmented.proof.model import Budget, Fit, Flat, regressors

Solver = Callable[[Floats, Floats, Floats, Budget], tuple[Floats, Floats]]
"""From (columns, y, weights, budget), it returns nearly optimal coefficients and multipliers."""


def bounded_loss_fit(
    loss: Loss,
    solve: Solver,
    inputs: Floats,
    knots: Floats,
    flat: Flat,
    y: Floats,
    weights: Floats,
    budget: Budget,
) -> Fit:
    """Fit the `regressors` of at most two knots. The fit's loss is rounded up, and its bound is proved.

    No row may lie strictly between two knots.
    """
    columns = regressors(inputs, knots, flat)
    coefficients, multipliers = solve(columns, y, weights, budget)
    errors = 2 * (len(coefficients) + 2) * UNIT_ROUNDOFF * (np.abs(columns) @ np.abs(coefficients))
    greatest = weights * loss.greatest(columns @ coefficients, errors, y)
    value = sum(sum_with_error_bound(greatest)) * (1 + 32 * UNIT_ROUNDOFF)
    if len(knots) == 2:
        # Two separate lines span the same functions, and their columns have no rounding error.
        sides = np.column_stack([inputs[:, 0] <= knots[0], inputs[:, 0] >= knots[1]])
        columns = np.hstack([sides, (sides * inputs[:, :1])[:, np.logical_not(flat)], inputs[:, 1:]])
    bound = _dual_bound(loss, columns, len(knots) != 1, y, weights, multipliers)
    return Fit.of(value, bound, knots, flat, coefficients)


def _dual_bound(
    loss: Loss, columns: Floats, exact: bool, y: Floats, weights: Floats, multipliers: Floats
) -> float:
    """Return the bound that the multipliers prove.

    Unless the columns are `exact`, each entry was rounded once.
    """
    if not np.isfinite(multipliers).all():
        return 0.0
    low, high = (weights * side for side in loss.limits(y))
    balance = Balance(columns, np.ones(columns.shape[1], dtype=bool))
    multipliers = balance.projected(multipliers.clip(low, high))
    used = multipliers != 0
    # `Balance` drops a column that depends on the others, but rounding may be what made it do so.
    seen = columns[used][:, columns[used].any(axis=0)]
    if not seen.size or not (
        exact or np.linalg.matrix_rank(seen / np.abs(seen).max(axis=0)) == seen.shape[1]
    ):
        return 0.0
    # Each exactly orthogonal multiplier lies within this share of ours. The margin covers the lines below.
    shares = balance.shares(multipliers) + 16 * UNIT_ROUNDOFF
    if not shares.max() < 0.5:
        return 0.0
    room = np.abs(np.where(multipliers > 0, high, low))[used] / (np.abs(multipliers) * (1 + shares))[used]
    slopes = room.min(initial=1.0) * (1 - 16 * UNIT_ROUNDOFF) * multipliers / weights
    # Each term is concave in its multiplier, so its minimum over an interval is at an end.
    terms = np.minimum(*(loss.dual(slopes * (1 + side * shares), y) for side in (-1, 1)))
    value, error = sum_with_error_bound(weights * terms)
    # The dual of a quadratic loss is s y - s^2 / 2, whose two parts can cancel.
    cancelled = 32 * UNIT_ROUNDOFF * (weights @ slopes**2) * (loss.degree == 2 and not loss.linked)
    bound = value - 8 * error - cancelled - UNDERFLOW_MARGIN
    return float(bound) if 0 < bound < np.inf else 0.0
