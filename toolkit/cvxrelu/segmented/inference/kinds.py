"""The kinds of noise, and their likelihoods for a linear model.

With "ar1", each row's noise is rho times that of the row before, plus a fresh shock. With "unequal", the
deviation of the noise grows or falls exponentially, in x or in its rank.
"""

from typing import NamedTuple

import numpy as np

from cvxrelu.numerics import Floats, scale_rows

MAX_CORRELATION = 0.995
_RHO_GRID = np.tanh(np.linspace(-1.5, np.arctanh(MAX_CORRELATION), 300))
# These are the logarithms of the deviation at the last row over that at the first.
_GROWTH_GRID = np.linspace(-5, 5, 51)
# The likelihood of unequal noise takes the deviation as constant on each of at most this many blocks of rows.
_MAX_BLOCKS = 40


class Noise(NamedTuple):
    """The correlation of neighbouring rows, and each row's deviation relative to their geometric mean."""

    rho: float = 0.0
    scales: Floats | None = None

    def whitened(self, values: Floats) -> Floats:
        """Return the independent shocks of equal variance behind a series, or behind each column."""
        values, rho = values if self.scales is None else scale_rows(1 / self.scales, values), self.rho
        if not rho:
            return values
        return np.concatenate([np.sqrt(1 - rho**2) * values[:1], values[1:] - rho * values[:-1]])


class LinearModel:
    """The regression of y on some columns, with rows that are sorted by x and already scaled by their
    weights.
    """

    def __init__(self, x: Floats, columns: Floats, y: Floats) -> None:
        scaled = columns / np.linalg.norm(columns, axis=0).clip(min=1e-100)
        basis, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
        basis = basis[:, sizes > 1e-12 * sizes.max()]
        self._x, self._table = x, np.column_stack([basis, y - basis @ (basis.T @ y)])

    def fitted(self, kind: str, restricted: bool = False, positive: bool = False) -> tuple[Noise, Floats]:
        """Return the most likely noise of a kind, and the shocks once the coefficients are refitted under it.

        The `restricted` likelihood allows for what the fit has taken out of the noise. `positive` rules out a
        negative correlation.
        """
        table = self._table
        rows, rank = len(table), table.shape[1] - 1
        if kind == "independent":
            return Noise(), table[:, -1]
        rhos = _RHO_GRID[_RHO_GRID > 0] if positive else _RHO_GRID
        grams = self._correlated_grams(rhos) if kind == "ar1" else self._unequal_grams()
        inner, cross = grams[:, :-1, :-1], grams[:, :-1, -1:]
        changes = np.linalg.solve(inner, cross)
        errors = (grams[:, -1, -1] - (cross * changes).sum(axis=(1, 2))).clip(min=1e-300)
        deviances = (rows - restricted * rank) * np.log(errors)
        deviances += np.linalg.slogdet(inner)[1] if restricted else 0
        if kind == "ar1":
            noise = Noise(float(rhos[best := np.argmin(deviances - np.log1p(-(rhos**2)))]))
        else:
            trend, growth = divmod(best := np.argmin(deviances), len(_GROWTH_GRID))
            noise = Noise(scales=np.exp(_GROWTH_GRID[growth] * self._trends()[trend]))
        return noise, noise.whitened(table[:, -1] - table[:, :-1] @ changes[best, :, 0])

    def _correlated_grams(self, rhos: Floats) -> Floats:
        """Return the whitened table's Gram matrix at each rho.

        It is quadratic in rho, so one pass serves all.
        """
        table, rho = self._table, rhos[:, None, None]
        lagged = table[1:].T @ table[:-1]
        return np.asarray(
            table.T @ table - rho * (lagged + lagged.T) + rho**2 * (table[1:-1].T @ table[1:-1])
        )

    def _unequal_grams(self) -> Floats:
        """Return the whitened table's Gram matrix for each trend and each growth."""
        rows, size = self._table.shape
        firsts = np.unique(np.arange(_MAX_BLOCKS) * rows // _MAX_BLOCKS)
        grams = np.array([(block.T @ block).ravel() for block in np.split(self._table, firsts[1:])])
        levels = np.add.reduceat(self._trends(), firsts, axis=1) / np.diff(firsts, append=rows)
        return np.asarray(np.exp(-2 * _GROWTH_GRID[:, None] * levels[:, None]) @ grams).reshape(
            -1, size, size
        )

    def _trends(self) -> Floats:
        """Return x and its rank, each with mean 0 and range 1."""
        x = self._x
        trends = np.array([x, x.searchsorted(x) + x.searchsorted(x, "right")])
        ranges = np.ptp(trends, axis=1, keepdims=True).clip(min=1e-300)
        return np.asarray((trends - trends.mean(axis=1, keepdims=True)) / ranges)
