"""A loss and linear conditions as the terms of the interior-point method."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cvxrelu.losses import Loss
from cvxrelu.numerics import Floats
from cvxrelu.solvers.interior_point.forms import DenseForms, Forms
from cvxrelu.solvers.interior_point.terms import BoxTerms, SmoothTerms, Terms, Units

# A condition is imposed as an exact penalty that is this many times steeper than the loss.
_CONDITION_STEEPNESS = 1e7


def is_supported(loss: Loss) -> bool:
    """Return whether the interior-point method takes a loss: it must be smooth, or have the default dual."""
    return loss.is_smooth or type(loss).dual is Loss.dual


def units_of(loss: Loss, spread: float, target_size: float) -> Units:
    """Return the natural units of a fit whose residuals start at about `spread`."""
    if loss.linked:
        return Units(1.0, target_size or 1.0)
    value = spread or 1.0
    limit = float(np.abs(np.hstack(loss.limits(np.ones(1)))).max())
    return Units(value, min(value, limit) if loss.degree == 2 else 1.0)


def loss_terms(loss: Loss, forms: Forms, y: Floats, weights: Floats) -> Terms:
    """Return the terms of sum_k w_k l(f_k, y_k), where f holds the values of the `forms`."""
    if loss.is_smooth:
        derivatives: Any = partial(loss.derivatives, y=y)
        return SmoothTerms(forms, weights, partial(loss.value, y=y), derivatives)
    return BoxTerms(forms, weights, y, *loss.limits(y), curvature=float(loss.degree == 2))


def weights_of_further_terms(data: Terms, count: int, rows: int | None = None) -> Floats:
    """Return the weights of `count` terms that stand beside the `data` terms.

    The weights affect only the path that the method takes. If the loss has nonsmooth points, heavy terms
    would move the fit across many of them late in the solve, in short steps. `rows` is the number of rows
    that the data terms stand for, if they are a summary.
    """
    return np.full(count, 1 / max(count, (rows or len(data.weights)) / 4 if data.barriers else 1))


def condition_terms(
    matrix: Floats, lower: Floats, upper: Floats, units: Units, beside: Callable[[int], Floats]
) -> tuple[Terms, Floats]:
    """Return terms for lower <= matrix @ unknowns <= upper, and the map from their slopes to the multipliers.

    A row's multiplier is positive where its lower limit binds. `beside` maps a number of terms to their
    weights.
    """
    below, above = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper) & (upper > lower))
    rows, steep = np.append(below, above), _CONDITION_STEEPNESS * units.slope
    low = np.append(np.where(upper[below] > lower[below], 0, -steep), np.full(len(above), -steep))
    high = np.append(np.full(len(below), steep), np.zeros(len(above)))
    weights = beside(len(rows))
    terms = BoxTerms(DenseForms(matrix[rows]), weights, np.append(lower[below], upper[above]), low, high)
    return terms, np.eye(len(matrix))[rows].T * weights
