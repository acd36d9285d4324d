"""A loss and linear conditions as the terms of the interior-point method."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cvxrelu.losses import Loss
from cvxrelu.numerics import Floats
from cvxrelu.solvers.interior_point import BoxTerms, DenseForms, Forms, SmoothTerms, Terms, Units

_WIDE = 1e7  # a condition is a penalty this many times steeper than the loss


def is_smooth(loss: Loss) -> bool:
    return loss.derivatives(np.ones(1), np.ones(1)) is not None


def is_supported(loss: Loss) -> bool:
    """Whether the loss is smooth, or has the default dual."""
    return is_smooth(loss) or type(loss).dual is Loss.dual


def units_of(loss: Loss, spread: float, target_size: float) -> Units:
    """Return them for a fit whose residuals start at about `spread`."""
    if loss.linked:
        return Units(1.0, target_size or 1.0)
    value = spread or 1.0
    limit = float(np.abs(np.hstack(loss.limits(np.ones(1)))).max())
    return Units(value, min(value, limit) if loss.degree == 2 else 1.0)


def loss_terms(loss: Loss, forms: Forms, y: Floats, weights: Floats) -> Terms:
    """Return sum_k w_k l(f_k, y_k)."""
    if is_smooth(loss):
        derivatives: Any = partial(loss.derivatives, y=y)
        return SmoothTerms(forms, weights, partial(loss.value, y=y), derivatives)
    return BoxTerms(forms, weights, y, *loss.limits(y), curvature=float(loss.degree == 2))


def weights_beside(data: Terms, count: int, rows: int | None = None) -> Floats:
    """Return the weights of some further terms. They set only the path that the method takes.

    If the data has corners, heavy terms would drag the fit across many of them late, in short steps.
    The data may stand for more `rows` than it has.
    """
    return np.full(count, 1 / max(count, (rows or len(data.weights)) / 4 if data.barriers else 1))


def condition_terms(
    matrix: Floats, lower: Floats, upper: Floats, units: Units, beside: Callable[[int], Floats]
) -> tuple[Terms, Floats]:
    """Return lower <= matrix @ unknowns <= upper, and the map from its multipliers to those of the rows.

    A multiplier is positive where a lower limit binds. `beside` gives the weights of so many terms.
    """
    below, above = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper) & (upper > lower))
    rows, wide = np.append(below, above), _WIDE * units.slope
    low = np.append(np.where(upper[below] > lower[below], 0, -wide), np.full(len(above), -wide))
    high = np.append(np.full(len(below), wide), np.zeros(len(above)))
    weights = beside(len(rows))
    terms = BoxTerms(DenseForms(matrix[rows]), weights, np.append(lower[below], upper[above]), low, high)
    return terms, np.eye(len(matrix))[rows].T * weights


def working_response(loss: Loss, f: Floats, y: Floats, unit: float) -> tuple[Floats, Floats]:
    """Return the targets and weights of a least-squares model of the loss near f.

    For a smooth loss it is Newton's. Otherwise it lies above the loss, with a corner rounded off over a quarter
    of the median residual, or if that is 0 over a thousandth of the `unit` of y.
    """
    if (derivatives := loss.derivatives(f, y)) is not None:
        curvatures = np.maximum(derivatives[1], 1e-6 * derivatives[1].max() + 1e-100)
        return f - derivatives[0] / curvatures, curvatures
    (low, high), blur = loss.limits(y), float(np.median(np.abs(y - f))) / 4 or 1e-3 * unit
    curvatures = (high - low) / 2 / np.maximum(np.abs(y - f), (high - low) / 2 if loss.degree == 2 else blur)
    return y + (high + low) / 2 / curvatures, curvatures
