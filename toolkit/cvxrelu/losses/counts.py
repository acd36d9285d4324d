"""The loss of a count, or of a rate."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.errors import InputError
from cvxrelu.losses.base import Loss
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, checks


@dataclass(frozen=True)
class Poisson(Loss):
    """The Poisson loss, exp(f) - y f less its least value. It is half the deviance, and f is the log mean."""

    name, scale_name = "poisson", "log mean of "
    degree = 2
    linked = has_curvature = has_moments = log_link = True

    @classmethod
    def checked(cls, y: ArrayLike) -> Floats:
        counts = checks.vector(y, "y, for the poisson loss,")
        if counts.min(initial=0) < 0:
            raise InputError(f"y, for the poisson loss, must not be negative; it has {counts.min():g}")
        if not counts.any():
            raise InputError("y, for the poisson loss, needs a count above 0")
        return counts

    @staticmethod
    def response(f: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(f)

    def guess(self, y: Floats) -> Floats:
        return np.asarray(np.log((y + (y.mean() or 1.0)) / 2))

    def value(self, f: Floats, y: Floats) -> Floats:
        excess = f - _log(y)
        with np.errstate(over="ignore"):
            return np.where(y > 0, np.where(y > 0, y, 1) * (np.expm1(excess) - excess), np.exp(f))

    def of_error(self, errors: Floats, y: Floats) -> Floats:
        return y * errors**2 / 2

    def limits(self, y: Floats) -> tuple[float, Floats]:
        return -np.inf, y

    def dual(self, s: Floats, y: Floats) -> Floats:
        """Return s log y - s - m log(m / y) for the mean m = y - s, rounded down because the terms cancel."""
        mean, share = np.maximum(y - s, 0), s / np.where(y > 0, y, 1)
        near = (y > 0) & (np.abs(share) < 0.5)
        logs = np.where(near, np.log1p(-share * near), _log(mean) - _log(y))
        sizes = np.abs(s) * (1 + np.abs(_log(y))) + mean * (np.abs(logs) + ~near * (1 + np.abs(_log(y))))
        return np.asarray(s * _log(y) - s - mean * logs - 16 * UNIT_ROUNDOFF * sizes)

    def derivatives(self, f: Floats, y: Floats) -> tuple[Floats, Floats]:
        mean = self.response(f)
        return mean - y, mean

    def moments(self, f: Floats) -> tuple[Floats, Floats]:
        mean = np.exp(f.clip(-200, 200))
        return mean, mean

    def shocks(self, rng: "np.random.Generator", f: Floats, sizes: Floats, draws: int) -> Floats:
        expected = (sizes * self.moments(f)[0]).clip(max=1e15)[:, None]
        return np.asarray((rng.poisson(expected, (len(f), draws)) - expected) / np.sqrt(expected))

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        excess = f - _log(y)
        return cp.multiply(np.where(y > 0, y, 1), cp.exp(excess)) - cp.multiply(y, 1 + excess)


def _log(values: Floats) -> Floats:
    """Return the logarithm of each positive value, and 0 for a value of 0."""
    return np.log(np.where(values > 0, values, 1))
