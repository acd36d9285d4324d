"""Losses of the margin y f, for the labels -1 and 1."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.losses.base import Loss
from cvxrelu.numerics import Floats, checks


class _Margin(Loss):
    """A loss of the margin y f, whose slope lies between -1 and 0."""

    linked = classifies = True

    @classmethod
    def checked(cls, y: ArrayLike) -> Floats:
        return checks.labels(y, f"y, for the {cls.name} loss,")

    def limits(self, y: Floats) -> tuple[Floats, Floats]:
        return np.minimum(y, 0), np.maximum(y, 0)


@dataclass(frozen=True)
class Hinge(_Margin):
    """max(0, 1 - y f)."""

    name = "hinge"

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.maximum(1 - y * f, 0)

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.pos(1 - cp.multiply(y, f))


@dataclass(frozen=True)
class Logistic(_Margin):
    """log(1 + exp(-y f)), so that f is the log of the odds of the label 1."""

    name = "logistic"

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.asarray(np.log1p(np.exp(-np.abs(f))) + np.maximum(-y * f, 0))

    def derivatives(self, f: Floats, y: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(-np.abs(f))  # of the less likely label
        likelier = 1 / (1 + odds)
        return -y * np.where(y * f > 0, odds * likelier, likelier), odds * likelier**2

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.logistic(-cp.multiply(y, f))

    def dual(self, s: Floats, y: Floats) -> Floats:
        share = s * y  # the dual is its entropy
        inside = (share > 0) & (share < 1)
        share = np.where(inside, share, 0.5)
        return np.asarray(inside * (-share * np.log(share) - (1 - share) * np.log1p(-share)))
