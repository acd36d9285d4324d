"""Fit a function on a box by quadrature, and bound its norm and the error of the fit.

Equation and theorem numbers refer to Pieper and Petrosyan, *Nonconvex penalization for sparse neural
networks*.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import roots_legendre

from cvxrelu import losses
from cvxrelu.core import Result
from cvxrelu.errors import InputError
from cvxrelu.fitting.fit import fit
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks, row_norms, sum_with_error_bound

Function = Callable[[Floats], ArrayLike]
"""A `Function` takes points of shape (K, d), or (K,) for one input, and returns one value for each."""

_DEFAULT_POINTS = 1000
_MAX_POINTS = 1_000_000
# A Gauss rule of higher order would gain nothing, because the integrand has kinks.
_MAX_POINTS_PER_PANEL = 5
# With any of these options of `fit`, its bound is not one on the norm of the function.
_CHANGE_THE_NORM = {"penalty", "gamma", "standardize", "activation", "interactions", "shape", "log"}


def quadrature(domain: ArrayLike, points: int | None = None) -> tuple[Floats, Floats]:
    """Return a composite Gauss rule for the uniform probability measure on a box.

    Parameters
    ----------
    domain : (low, high), or one such pair for each input
    points : int, optional
        The number of points along each input. By default there are about 1000 points in all.

    Returns
    -------
    X : (K, d) array, or (K,) for one input
    weights : (K,) array

    Examples
    --------
    >>> x, weights = quadrature((0, 3), 10)
    >>> float((weights @ x**2).round(12))
    3.0
    """
    box = np.atleast_2d(checks.finite_array(domain, "domain"))
    if box.shape[1:] != (2,) or not len(box) or (box[:, 0] >= box[:, 1]).any():
        raise InputError(
            f"domain must be (low, high) with low < high, or one such pair for each input; got {domain!r}"
        )
    count = (
        max(round(_DEFAULT_POINTS ** (1 / len(box))), 2)
        if points is None
        else checks.whole(points, "points", minimum=1)
    )
    if count ** len(box) > _MAX_POINTS:
        raise InputError(
            f"{count}^{len(box)} quadrature points are more than {_MAX_POINTS:,}; "
            "lower points, or sample and use fit"
        )
    orders = [len(panel) for panel in np.array_split(np.arange(count), -(-count // _MAX_POINTS_PER_PANEL))]
    rules = {order: roots_legendre(order) for order in set(orders)}
    unit = np.concatenate(
        [(panel + (rules[order][0] + 1) / 2) / len(orders) for panel, order in enumerate(orders)]
    )
    weights = np.concatenate([rules[order][1] / (2 * len(orders)) for order in orders])
    axes = np.meshgrid(*(low + (high - low) * unit for low, high in box), indexing="ij")
    X = np.column_stack([axis.ravel() for axis in axes])
    return X[:, 0] if len(box) == 1 else X, reduce(np.kron, [weights] * len(box))


def fit_function(
    function: Function,
    domain: ArrayLike,
    alpha: float | None = None,
    *,
    points: int | None = None,
    **options: Any,
) -> Result:
    """Fit a function in the mean square over a box. The other options are those of `cvxrelu.fit`.

    The objective and the bound are those of the `quadrature` rule, not of the integral.

    Examples
    --------
    >>> fit_function(np.abs, (-1, 2), 1e-6, skip=True).network.kinks.round(3) + 0
    array([0.])
    """
    if "sample_weight" in options:
        raise InputError(
            "the quadrature sets sample_weight; for another measure, call quadrature and then fit"
        )
    X, weights = quadrature(domain, points)
    return fit(X, function(X.copy()), alpha, sample_weight=weights, **options)


class NormEstimate(NamedTuple):
    """An estimate of a function's norm.

    `lower_bound` is proven. `norm` is the norm of a fitted network, and `error` is the root mean square
    distance of that network from the function.
    """

    lower_bound: float
    norm: float
    error: float


def norm_on(
    function: Function,
    domain: ArrayLike,
    *,
    points: int | None = None,
    alpha: float | None = None,
    **options: Any,
) -> NormEstimate:
    """Estimate a function's norm on a box, as equation (12) defines it.

    The norm is the smallest total variation of a measure whose network equals `function` on the box. In the
    l1 fit, such a measure has no loss, so its objective is alpha times its total variation. The fit's lower
    bound divided by alpha is therefore a lower bound on the norm. It tends to the norm as alpha falls and
    `points` rises. By default alpha is 1e-6 times the largest |value| of the function. No upper bound can
    be proved from samples.

    Examples
    --------
    >>> round(norm_on(np.abs, (-1, 1)).lower_bound, 2)
    2.0
    """
    refused = sorted(options.keys() & _CHANGE_THE_NORM)
    if losses.kind_of(options.get("loss", "squared")).linked:
        refused.append("a loss for labels or counts")
    if refused:
        raise InputError(
            f"the norm is that of the l1 penalty in the function's own units, so {refused[0]} does not apply"
        )
    if alpha is None:
        alpha = 1e-6 * float(
            np.abs(checks.finite_array(function(quadrature(domain, points)[0]), "the function")).max() or 1
        )
    result = fit_function(function, domain, alpha, points=points, **options)
    norm = row_norms(result.solution.outer).sum()
    return NormEstimate(result.lower_bound / float(alpha) * (1 - 4 * UNIT_ROUNDOFF), float(norm), result.rmse)


def error_bound(alpha: float, norm: float, noise: ArrayLike = 0.0) -> float:
    """Return Theorem 5's bound on the root mean square of (network - f), for any local minimiser.

    The bound is sqrt(2 alpha norm + mean(noise^2)), where `norm` is at least the norm (12) of f, and `noise`
    is y - f at the data, or its weighted root mean square.

    Examples
    --------
    >>> round(error_bound(1e-4, 2.0), 6)
    0.02
    """
    if not 0 <= norm < np.inf:
        raise InputError(f"norm must be a finite number of at least 0, got {norm!r}")
    errors = checks.columns(noise, "noise")
    return float(
        np.sqrt(2 * checks.positive(alpha, "alpha") * norm + sum_with_error_bound(errors**2)[0] / len(errors))
    )
