"""Losses of the residual y - f."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from types import ModuleType
from typing import Any, Self

import numpy as np

from cvxrelu.errors import InputError
from cvxrelu.losses.base import Loss
from cvxrelu.numerics import Floats, checks


@dataclass(frozen=True)
class Squared(Loss):
    """The squared loss, (f - y)^2 / 2."""

    name = "squared"
    degree = 2
    has_moments = True

    def describe(self) -> str:
        """Return nothing, because a problem is understood to have this loss unless it names another."""
        return ""

    def value(self, f: Floats, y: Floats) -> Floats:
        return (f - y) ** 2 / 2

    def limits(self, y: Floats) -> tuple[float, float]:
        return -np.inf, np.inf

    def derivatives(self, f: Floats, y: Floats) -> tuple[Floats, Floats]:
        return f - y, np.ones_like(f)

    def mean_deviance(self, f: Floats, y: Floats, weights: Floats, floor: float) -> float:
        """Return the deviance for noise from Student's t.

        With Gaussian noise, one outlier would justify a spike.
        """
        freedom, squares = 4, (y - f) ** 2 + floor**2
        variance = np.mean(weights @ squares)
        for _ in range(30):
            last = variance
            variance = np.mean(weights @ ((freedom + 1) * squares / (freedom + squares / last)))
            # The deviance is stationary in the variance, so a rough value is enough.
            if abs(variance - last) <= 1e-6 * last:
                break
        tails = np.mean(weights @ np.log1p(squares / (freedom * variance)))
        return float(np.log(variance) + (freedom + 1) * tails)

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.square(f - y) / 2


@dataclass(frozen=True)
class Huber(Loss):
    """The Huber loss: (f - y)^2 / 2 up to |f - y| = delta, and linear beyond.

    That is half of `cvxpy.huber`.
    """

    delta: float
    name = "huber"
    degree = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.moderate(self.delta, "delta"))

    @classmethod
    def default(cls, unit: float) -> Self:
        return cls(unit / 10)

    def describe(self) -> str:
        return f"huber loss, delta {self.delta:.6g}"

    def value(self, f: Floats, y: Floats) -> Floats:
        size = np.abs(f - y)
        capped = np.minimum(size, self.delta)
        return np.asarray(capped * (size - capped / 2))

    def limits(self, y: Floats) -> tuple[float, float]:
        return -self.delta, self.delta

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.huber(f - y, self.delta) / 2


@dataclass(frozen=True)
class Absolute(Loss):
    """The absolute loss, |f - y|."""

    name = "absolute"

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.abs(f - y)

    def limits(self, y: Floats) -> tuple[float, float]:
        return -1.0, 1.0

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.abs(f - y)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss: quantile (y - f) where y is above f, and (1 - quantile) (f - y) elsewhere."""

    quantile: float
    name = "quantile"

    def __post_init__(self) -> None:
        object.__setattr__(self, "quantile", checks.positive(self.quantile, "quantile"))
        if self.quantile >= 1:
            raise InputError(f"quantile must lie between 0 and 1, such as 0.9; got {self.quantile!r}")

    @classmethod
    def default(cls, unit: float) -> Self:
        return cls(0.5)

    def describe(self) -> str:
        return f"quantile loss, level {self.quantile:.6g}"

    @property
    def optimism(self) -> float:
        """The optimism for Gaussian noise, relative to the median's. Few rows decide an extreme quantile."""
        level, z = self.quantile, NormalDist().inv_cdf(self.quantile)
        return 4 * level * (1 - level) * math.exp(z * z)

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.maximum(self.quantile * (y - f), (1 - self.quantile) * (f - y))

    def limits(self, y: Floats) -> tuple[float, float]:
        return self.quantile - 1, self.quantile

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.maximum(self.quantile * (y - f), (1 - self.quantile) * (f - y))
