"""The kinds of noise, and their likelihoods for a linear model.

With "ar1", each row's noise is rho times that of the row before, plus a fresh shock. With "unequal", the
deviation of the noise grows or falls exponentially, in x or in its rank.

For counts, only the rate can drift, and the noise of counting comes on top of it. The rate drifts in proportion
to itself, so beside the counting it weighs more where counts are large. Once that is scaled away, the sum of the
two is nearly an ARMA(1, 1) series, whose moving-average coefficient is -rho times the counting's variance over
the shocks'.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.optimize import minimize_scalar

from cvxrelu.numerics import Floats, scale_rows

MAX_CORRELATION = 0.995
_RHO_GRID = np.tanh(np.linspace(-1.5, np.arctanh(MAX_CORRELATION), 300))
# These are the logarithms of the deviation at the last row over that at the first.
_GROWTH_GRID = np.linspace(-5, 5, 51)
# The likelihood of unequal noise takes the deviation as constant on each of at most this many blocks of rows.
_MAX_BLOCKS = 40
# If counting made up all the variance of the shocks, every rho would give the same independent noise.
_MAX_COUNTING_SHARE = 0.9
MEMORY = 400
"""A shock depends on the noise of at most this many earlier rows, to within rounding."""


class Noise(NamedTuple):
    """The parameters of the noise.

    Attributes
    ----------
    rho : float
        The correlation of neighbouring rows, or for counts of their rates.
    scales : array or None
        Each row's deviation, relative to their geometric mean.
    counting : float
        For counts whose rate drifts, the variance of counting over that of the shocks.
    """

    rho: float = 0.0
    scales: Floats | None = None
    counting: float = 0.0

    def whitened(self, values: Floats) -> Floats:
        """Return the independent shocks of equal variance behind a series, or behind each column."""
        values, rho = values if self.scales is None else scale_rows(1 / self.scales, values), self.rho
        if not rho:
            return values
        shocks = np.concatenate([values[:1], values[1:] - rho * values[:-1]])
        if self.counting:
            shocks = _filtered(shocks, 0.0, rho * self.counting)
        echo, variance = self._start(len(shocks))
        first = shocks[: len(echo)]
        first -= (1 - variance**-0.5) * np.multiply.outer(echo, echo @ first)
        return shocks

    def series(self, shocks: Floats) -> Floats:
        """Undo `whitened`."""
        shocks, (echo, variance) = shocks.copy(), self._start(len(shocks))
        first = shocks[: len(echo)]
        first += (variance**0.5 - 1) * np.multiply.outer(echo, echo @ first)
        values = _filtered(shocks, self.rho * self.counting, self.rho)
        return np.asarray(values if self.scales is None else scale_rows(self.scales, values))

    def log_determinant(self, rows: int) -> float:
        """Return the log determinant of the covariance of so many rows, for shocks of variance 1."""
        return float(np.log(self._start(rows)[1]))

    def _start(self, rows: int) -> tuple[Floats, float]:
        """Return the direction in which the unseen past enters the first shocks, and their variance along it."""
        decay = self.rho * self.counting
        echo = decay ** np.arange(min(rows, MEMORY) if decay else 1)
        variance = 1 + (self.rho - decay) ** 2 / (1 - self.rho**2) * float(echo @ echo)
        return echo / np.linalg.norm(echo), variance


def _filtered(values: Floats, removed: float, added: float) -> Floats:
    """Return the series z with z[k] = values[k] - `removed` values[k - 1] + `added` z[k - 1]."""
    if not (removed or added):
        return values
    # This import takes a third of a second, and only correlated noise needs it.
    from scipy.signal import lfilter

    return np.asarray(lfilter([1, -removed], [1, -added], values, axis=0))


class LinearModel:
    """The regression of y on some columns, with rows that are sorted by x and scaled by their weights.

    For counts, y holds the noise of counting, whose variance is 1, and `precisions` are those weights.
    """

    def __init__(self, x: Floats, columns: Floats, y: Floats, precisions: Floats | None = None) -> None:
        # The factorisation works in place, which on many rows takes far less memory than a direct SVD.
        scaled = np.divide(columns, np.linalg.norm(columns, axis=0).clip(min=1e-100), order="F")
        basis, triangle = qr(scaled, overwrite_a=True, mode="economic", check_finite=False)
        turn, sizes, _ = np.linalg.svd(triangle, full_matrices=False)
        if not (independent := sizes > 1e-12 * sizes.max()).all():
            basis = basis @ turn[:, independent]
        self._x, self._table = x, np.column_stack([basis, y - basis @ (basis.T @ y)])
        self._precisions = precisions

    @property
    def residuals(self) -> Floats:
        """The residuals of ordinary least squares."""
        return self._table[:, -1]

    def fitted(self, kind: str, restricted: bool = False, positive: bool = False) -> tuple[Noise, Floats]:
        """Return the most likely noise of a kind, and the shocks once the coefficients are refitted under it.

        The `restricted` likelihood allows for what the fit has taken out of the noise. `positive` rules out a
        negative correlation.
        """
        if kind == "independent":
            return Noise(), self.residuals
        if kind == "unequal":
            deviances, changes = self._likelihoods(self._unequal_grams(), restricted)
            trend, growth = divmod(best := np.argmin(deviances), len(_GROWTH_GRID))
            noise = Noise(scales=np.exp(_GROWTH_GRID[growth] * self._trends()[trend]))
            return noise, self._shocks(noise, changes[best])
        rhos, scales = _RHO_GRID[_RHO_GRID > 0] if positive else _RHO_GRID, self._scales_of_drift()
        table = Noise(scales=scales).whitened(self._table)
        deviances, changes = self._likelihoods(_correlated_grams(table, rhos), restricted)
        noise = Noise(float(rhos[best := np.argmin(deviances - np.log1p(-(rhos**2)))]), scales)
        shocks = self._shocks(noise, changes[best])
        if scales is None or noise.rho <= 0:
            return noise, shocks
        # The variance of the shocks hardly depends on which of the two models gives them.
        counting = 1 / max(float(np.mean(shocks**2)), 1 / _MAX_COUNTING_SHARE)
        return self._drifting_rate(noise._replace(counting=counting), restricted)

    def _scales_of_drift(self) -> Floats | None:
        """For counts, return each row's relative deviation if all overdispersion lies in the log of the rate."""
        if self._precisions is None:
            return None
        excess = max(float(np.mean(self.residuals**2)) - 1, 0)
        logs = np.log1p(excess * self._precisions / self._precisions.mean()) / 2
        return np.asarray(np.exp(logs - logs.mean()))

    def _drifting_rate(self, start: Noise, restricted: bool) -> tuple[Noise, Floats]:
        """Return the noise with its most likely rho, and its shocks."""

        def fit(stretched_rho: float) -> tuple[float, Noise, Floats]:
            noise = start._replace(rho=float(np.tanh(stretched_rho)))
            table = noise.whitened(self._table)
            (deviance,), (change,) = self._likelihoods((table.T @ table)[None], restricted)
            return deviance + noise.log_determinant(len(table)), noise, change

        bounds = 0, np.arctanh(MAX_CORRELATION)
        best = minimize_scalar(lambda each: fit(each)[0], bounds=bounds, options={"xatol": 0.02})
        _, noise, change = fit(best.x)
        return noise, self._shocks(noise, change)

    def _likelihoods(self, grams: Floats, restricted: bool) -> tuple[Floats, Floats]:
        """Return the deviance and the change in the coefficients for each Gram matrix of a whitened table.

        The deviance leaves out the determinant of the noise's covariance.
        """
        inner, cross = grams[:, :-1, :-1], grams[:, :-1, -1:]
        changes = np.linalg.solve(inner, cross)
        errors = (grams[:, -1, -1] - (cross * changes).sum(axis=(1, 2))).clip(min=1e-300)
        deviances = (len(self._table) - restricted * inner.shape[1]) * np.log(errors)
        deviances += np.linalg.slogdet(inner)[1] if restricted else 0
        return deviances, np.asarray(changes[:, :, 0], float)

    def _shocks(self, noise: Noise, change: Floats) -> Floats:
        return noise.whitened(self._table @ np.append(-change, 1))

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


def _correlated_grams(table: Floats, rhos: Floats) -> Floats:
    """Return a table's Gram matrix once it is whitened at each rho. That is quadratic, so one pass serves all."""
    rho, lagged = rhos[:, None, None], table[1:].T @ table[:-1]
    return np.asarray(table.T @ table - rho * (lagged + lagged.T) + rho**2 * (table[1:-1].T @ table[1:-1]))
