"""Losses for labels: those of the margin y f for two classes, and the softmax for more."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.errors import InputError
from cvxrelu.losses.base import Loss
from cvxrelu.numerics import Floats, Ints, checks

_MAX_CLASSES = 50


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
    """The hinge loss, max(0, 1 - y f)."""

    name, scale_name = "hinge", "score of "

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.maximum(1 - y * f, 0)

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.pos(1 - cp.multiply(y, f))


@dataclass(frozen=True)
class Logistic(_Margin):
    """The logistic loss, log(1 + exp(-y f)), so that f is the log of the odds of the label 1."""

    name, scale_name = "logistic", "log odds of "
    has_curvature = has_moments = True

    @staticmethod
    def response(f: Floats) -> Floats:
        """Return the probability of the label 1."""
        return np.asarray(np.exp(-np.logaddexp(0, -f)))

    @staticmethod
    def observed(y: Floats) -> Floats:
        return (y + 1) / 2

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.asarray(np.log1p(np.exp(-np.abs(f))) + np.maximum(-y * f, 0))

    def derivatives(self, f: Floats, y: Floats) -> tuple[Floats, Floats]:
        # These are the odds of the less likely label, so they cannot overflow.
        odds = np.exp(-np.abs(f))
        likelier = 1 / (1 + odds)
        return -y * np.where(y * f > 0, odds * likelier, likelier), odds * likelier**2

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.logistic(-cp.multiply(y, f))

    def dual(self, s: Floats, y: Floats) -> Floats:
        """Return the binary entropy of the probability s y."""
        share = s * y
        inside = (share > 0) & (share < 1)
        share = np.where(inside, share, 0.5)
        return np.asarray(inside * (-share * np.log(share) - (1 - share) * np.log1p(-share)))

    def moments(self, f: Floats) -> tuple[Floats, Floats]:
        mean = 1 / (1 + np.exp(-f.clip(-30, 30)))
        return mean, mean * (1 - mean)

    def deviances(self, f: Floats, means: Floats) -> Floats:
        ones = np.ones(len(f))
        return 2 * (means * self.value(f, ones) + (1 - means) * self.value(f, -ones) - self.dual(means, ones))

    def shocks(self, rng: "np.random.Generator", f: Floats, sizes: Floats, draws: int) -> Floats:
        mean, variance = (each[:, None] for each in self.moments(f))
        trials = sizes.round().clip(1, 1e15).astype(np.int64)[:, None]
        return np.asarray(
            (rng.binomial(trials, mean, (len(f), draws)) - trials * mean) / np.sqrt(trials * variance)
        )

    @staticmethod
    def rows_for_means(means: Floats, weights: Floats) -> tuple[Ints, Floats, Floats]:
        """Split each proportion into a row with the label 1 and a row with the label -1."""
        rows = np.tile(np.arange(len(means)), 2)
        return rows, np.repeat([1.0, -1.0], len(means)), np.concatenate([means, 1 - means]) * weights[rows]

    def saturated(self, y: Floats, weights: Floats, firsts: Ints) -> Floats:
        """Return the entropy of each group's labels, times the group's weight."""
        rarer, commoner = np.sort(
            [np.add.reduceat(weights * (y == each), firsts) for each in (-1, 1)], axis=0
        )
        return np.asarray((rarer + commoner) * self.dual(rarer / (rarer + commoner), np.ones(1)))


@dataclass(frozen=True)
class Softmax(Loss):
    """The softmax loss, log(sum_j exp(f_j)) - f_y, for the labels 0 to m - 1 and a network with m outputs.

    Labels are stored as one-hot rows, and may also be given that way.
    """

    name, scale_name = "softmax", "score of "
    linked = classifies = joint = has_curvature = True

    @classmethod
    def checked(cls, y: ArrayLike) -> Floats:
        given, name = checks.columns(y, "y"), "y, for the softmax loss,"
        if given.ndim > 1 and np.isin(given, (0, 1)).all() and (given.sum(axis=1) == 1).all():
            return given
        classes = np.unique(checks.vector(given, name))
        if not (2 <= len(classes) <= _MAX_CLASSES and (classes == np.arange(len(classes))).all()):
            raise InputError(
                f"{name} must use each of the labels 0, 1, ..., m - 1, for 2 to {_MAX_CLASSES} classes; "
                f"got {len(classes)} value(s), starting with {classes[:5]}"
            )
        return np.asarray(given[:, None] == classes, dtype=np.float64)

    @staticmethod
    def response(f: Floats) -> Floats:
        """Return the probabilities of the classes."""
        return np.asarray(np.exp(f - np.logaddexp.reduce(f, axis=-1, keepdims=True)))

    def value(self, f: Floats, y: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(f - f[y > 0][:, None], axis=1))

    def greatest(self, f: Floats, errors: Floats, y: Floats) -> Floats:
        return self.value(f + errors * (1 - 2 * y), y)

    def limits(self, y: Floats) -> tuple[Floats, Floats]:
        return y - 1, y

    def negative_gradient(self, f: Floats, y: Floats) -> Floats:
        return y - self.response(f)

    def curvatures(self, f: Floats) -> Floats:
        """Return the covariance of each row's one-hot label, plus a constant.

        A common shift of the outputs changes nothing. The constant gives that direction some curvature, so
        that the matrices can be inverted.
        """
        p = self.response(f)[:, :, None]
        return np.asarray(p * np.eye(f.shape[1]) - p * p.transpose(0, 2, 1) + 1 / f.shape[1])

    def dual(self, s: Floats, y: Floats) -> Floats:
        """Return the entropy of the probabilities y - s, for rows s that sum to 0."""
        return np.asarray(-((y - s) * np.log(np.where(y - s > 0, y - s, 1))).sum(axis=1))

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        return cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(y, f), axis=1)
