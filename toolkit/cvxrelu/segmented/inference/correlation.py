"""AR(1) noise: each row's noise is rho times that of the row before, plus a fresh shock."""

import numpy as np
from scipy.linalg import orth

from cvxrelu.losses import Squared
from cvxrelu.numerics import Floats, scale_rows
from cvxrelu.problem import LossSpec

MAX_CORRELATION = 0.995
_RHO_GRID = np.tanh(np.linspace(-1.5, np.arctanh(MAX_CORRELATION), 300))


def unmet_ar1_requirement(spec: LossSpec) -> str | None:
    """Return what the problem lacks for its noise to be treated as a time series, or None."""
    if not isinstance(spec.loss, Squared) or spec.shapes:
        return "the squared loss and no shape"
    return (
        None
        if np.diff(spec.sample.points[:, 0]).all()
        else "one row for each x, so that the rows have an order"
    )


def whitened(values: Floats, rho: float) -> Floats:
    """Return the shocks of a series, or of each column."""
    return (
        np.concatenate([np.sqrt(1 - rho**2) * values[:1], values[1:] - rho * values[:-1]]) if rho else values
    )


def least_deviance(columns: Floats, y: Floats, weights: Floats, floor: float) -> float:
    """Return -2 times the greatest log likelihood of a linear model, up to a constant.

    The standard deviation of the noise is taken to be at least `floor`.
    """
    errors, _, _ = _by_correlation(columns, y, weights)
    return float(np.min(len(y) * np.log(errors + floor**2) - np.log1p(-(_RHO_GRID**2))))


def correlation(columns: Floats, y: Floats, weights: Floats) -> float:
    """Estimate rho by restricted likelihood, which allows for what the fit has taken out of the noise."""
    errors, determinants, rank = _by_correlation(columns, y, weights)
    return float(
        _RHO_GRID[
            np.argmin((len(y) - rank) * np.log(errors + 1e-300) + determinants - np.log1p(-(_RHO_GRID**2)))
        ]
    )


def _by_correlation(columns: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, int]:
    """Fit the columns at each rho of the grid.

    Return the least sums of squared shocks, the log determinants of the whitened columns' Gram matrices, and
    the rank of the columns. The Gram matrix is quadratic in rho, so one pass over the rows serves for every
    rho.
    """
    weighted, y = scale_rows(np.sqrt(weights), columns), np.sqrt(weights) * y
    basis = orth(weighted / np.linalg.norm(weighted, axis=0).clip(min=1e-100))
    table = np.column_stack([basis, y - basis @ (basis.T @ y)])
    lagged, rho = table[1:].T @ table[:-1], _RHO_GRID[:, None, None]
    grams = table.T @ table - rho * (lagged + lagged.T) + rho**2 * (table[1:-1].T @ table[1:-1])
    inner, cross = grams[:, :-1, :-1], grams[:, :-1, -1:]
    errors = grams[:, -1, -1] - (cross * np.linalg.solve(inner, cross)).sum(axis=(1, 2))
    return errors.clip(min=0), np.linalg.slogdet(inner)[1], basis.shape[1]
