"""The concave penalties phi, which apply to the magnitude of a neuron's outer weight."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.errors import InputError
from cvxrelu.numerics import Floats, checks

__all__ = ["L1", "MCP", "SCAD", "Log", "MixedLog", "MixedMCP", "Penalty", "Rational"]


class Penalty(ABC):
    """A penalty: a concave, nondecreasing function phi on t >= 0, with phi(0) = 0 and phi'(0) = 1.

    To supply your own, subclass this class and define `value` and its two derivatives on arrays. The global
    lower bound is valid only if phi is concave and `value` is accurate to 1e-13.

    Attributes
    ----------
    meets_a1 : bool
        Whether assumption (A1) holds: besides the above, phi' is Lipschitz and phi grows without bound.
    meets_a2 : bool
        Whether assumption (A2) holds: phi is strongly concave near 0. The local certificate needs this.

    Examples
    --------
    >>> class Root(Penalty):
    ...     meets_a1 = meets_a2 = True
    ...     def value(self, t): return 2 * t / (1 + np.sqrt(1 + 2 * t))
    ...     def derivative(self, t): return (1 + 2 * t) ** -0.5
    ...     def second_derivative(self, t): return -((1 + 2 * t) ** -1.5)
    >>> Root().prox([-4.1, 0.2], 0.3).round(6)
    array([-4.,  0.])
    """

    name: ClassVar[str] = "custom"
    meets_a1: ClassVar[bool] = False
    meets_a2: ClassVar[bool] = False

    @property
    def linear(self) -> bool:
        """Whether phi is known to be a multiple of t.

        A subclass of a linear penalty does not count, because it may have overridden phi.
        """
        return type(self) in (L1, Proportional)

    @property
    def first_slope(self) -> float:
        """The slope of the penalty at zero, phi'(0)."""
        return float(self.derivative(np.zeros(1))[0])

    @abstractmethod
    def value(self, t: Floats) -> Floats:
        """Return phi(t)."""

    @abstractmethod
    def derivative(self, t: Floats) -> Floats:
        """Return phi'(t)."""

    @abstractmethod
    def second_derivative(self, t: Floats) -> Floats:
        """Return phi''(t). Where phi'' jumps, return the lower of its two one-sided limits."""

    def prox(self, v: ArrayLike, step: float) -> Floats:
        """Return the c that minimises (c - v)^2 / 2 + step phi(|c|), entry by entry.

        For the built-in penalties, the result is the global minimiser at every step size. For a custom
        penalty, it is the global minimiser when step |phi''| <= 1, which makes the problem convex.
        """
        point, step = checks.finite_array(v, "v"), checks.positive(step, "step")
        size = np.abs(point)
        candidates = np.clip([np.zeros_like(size), *self._prox_candidates(size, step)], 0, size)
        costs = (candidates - size) ** 2 / 2 + step * self.value(candidates)
        best: Floats = np.take_along_axis(candidates, costs.argmin(axis=0)[None], axis=0)[0]
        # Adding 0.0 turns a negative zero into a positive one.
        return np.sign(point) * best + 0.0

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        """Return candidates for the magnitude of the proximal point, where `size` is |v|.

        The minimiser must be 0 or one of these candidates, once they are clipped to [0, size].
        """
        return [self._prox_root(np.zeros_like(size), size, step)]

    def _prox_root(self, low: Floats, size: Floats, step: float) -> Floats:
        """Solve t + step phi'(t) = size by bisection. The left side must increase on [low, size]."""
        high = size
        for _ in range(64):
            middle = (low + high) / 2
            below = middle + step * self.derivative(middle) < size
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return low


@dataclass(frozen=True)
class L1(Penalty):
    """The l1 penalty phi(t) = t. It is convex, and equivalent to weight decay on all weights and biases."""

    name = "l1"
    meets_a1 = True

    def value(self, t: Floats) -> Floats:
        return np.multiply(t, 1.0)

    def derivative(self, t: Floats) -> Floats:
        return np.ones(np.shape(t))

    def second_derivative(self, t: Floats) -> Floats:
        return np.zeros(np.shape(t))

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        return [size - step]


@dataclass(frozen=True)
class Proportional(Penalty):
    """The linear penalty phi(t) = slope * t.

    A solver uses it in place of a concave penalty. It is then a chord of that penalty from 0, and so lies
    below the penalty up to the chord's other end.
    """

    slope: float

    def value(self, t: Floats) -> Floats:
        return self.slope * t

    def derivative(self, t: Floats) -> Floats:
        return np.full(np.shape(t), self.slope)

    def second_derivative(self, t: Floats) -> Floats:
        return np.zeros(np.shape(t))


@dataclass(frozen=True)
class Curved(Penalty):
    """Base class of the penalties that follow l1 near 0 and bend below it at about t = 1/gamma."""

    gamma: float

    def __post_init__(self) -> None:
        checks.moderate(self.gamma, "gamma")

    def _scaled(self, t: Floats) -> Floats:
        return self.gamma * np.asarray(t, dtype=np.float64)


class Log(Curved):
    """The logarithmic penalty phi(t) = log(1 + gamma t) / gamma."""

    name = "log"
    meets_a1 = meets_a2 = True

    def value(self, t: Floats) -> Floats:
        return np.log1p(self._scaled(t)) / self.gamma

    def derivative(self, t: Floats) -> Floats:
        return 1 / (1 + self._scaled(t))

    def second_derivative(self, t: Floats) -> Floats:
        return -self.gamma * self.derivative(t) ** 2

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        # The candidate is the larger root of gamma t^2 + b t + (step - size). The formula for it is chosen by
        # the sign of b, to avoid cancellation.
        b = 1 - self.gamma * size
        total = np.abs(b) + np.sqrt(np.maximum(b**2 + 4 * self.gamma * (size - step), 0))
        return [np.where(b > 0, 2 * (size - step) / np.where(b > 0, total, 1), total / (2 * self.gamma))]


class MCP(Curved):
    """The minimax concave penalty: phi(t) = t - gamma t^2 / 2 up to 1/gamma, and constant beyond."""

    name = "mcp"
    meets_a2 = True

    def value(self, t: Floats) -> Floats:
        capped = np.minimum(t, 1 / self.gamma)
        return np.asarray(capped * (1 - self._scaled(capped) / 2))

    def derivative(self, t: Floats) -> Floats:
        return np.maximum(1 - self._scaled(t), 0)

    def second_derivative(self, t: Floats) -> Floats:
        return np.where(self._scaled(t) <= 1, -self.gamma, 0.0)

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        curvature = 1 - step * self.gamma
        return [size, (size - step) / curvature] if curvature > 0 else [size]


class SCAD(Curved):
    """The smoothly clipped absolute deviation penalty.

    It equals t up to 1/gamma, follows a parabola up to 3.7/gamma, and is constant beyond.
    """

    name = "scad"
    # This is the parameter a in the usual definition of SCAD, at its customary value.
    _A = 3.7

    def value(self, t: Floats) -> Floats:
        capped = np.minimum(t, self._A / self.gamma)
        return np.asarray(
            capped - np.maximum(self._scaled(capped) - 1, 0) ** 2 / (2 * (self._A - 1) * self.gamma)
        )

    def derivative(self, t: Floats) -> Floats:
        return np.clip((self._A - self._scaled(t)) / (self._A - 1), 0, 1)

    def second_derivative(self, t: Floats) -> Floats:
        scaled = self._scaled(t)
        return np.where((scaled >= 1) & (scaled <= self._A), -self.gamma / (self._A - 1), 0.0)

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        curvature = self._A - 1 - step * self.gamma
        middle = [((self._A - 1) * size - self._A * step) / curvature] if curvature > 0 else []
        return [size, size - step, *middle]


class Rational(Curved):
    """The rational penalty phi(t) = t / (1 + gamma t)."""

    name = "rational"
    meets_a2 = True

    def value(self, t: Floats) -> Floats:
        return t / (1 + self._scaled(t))

    def derivative(self, t: Floats) -> Floats:
        return (1 / (1 + self._scaled(t))) ** 2

    def second_derivative(self, t: Floats) -> Floats:
        return -2 * self.gamma * (1 / (1 + self._scaled(t))) ** 3

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        # The proximal objective is convex only beyond its inflection point, so the bisection starts there.
        inflection = max(np.cbrt(2 * step * self.gamma) - 1, 0) / self.gamma
        return [self._prox_root(np.minimum(inflection, size), size, step)]


class _Mixed(Curved):
    """Base class of the penalties that are the mean of l1 and a base penalty.

    The base penalty has the parameter 2 gamma, so that the mean still has phi''(0) = -gamma.
    """

    meets_a1 = meets_a2 = True
    _family: ClassVar[type[Curved]]

    @property
    def _base(self) -> Curved:
        return self._family(2 * self.gamma)

    def value(self, t: Floats) -> Floats:
        return (t + self._base.value(t)) / 2

    def derivative(self, t: Floats) -> Floats:
        return (1 + self._base.derivative(t)) / 2

    def second_derivative(self, t: Floats) -> Floats:
        return self._base.second_derivative(t) / 2

    def _prox_candidates(self, size: Floats, step: float) -> list[Floats]:
        return self._base._prox_candidates(np.maximum(size - step / 2, 0), step / 2)


class MixedLog(_Mixed):
    """The mean of l1 and the log penalty: phi(t) = (t + log(1 + 2 gamma t) / (2 gamma)) / 2."""

    name = "mixed_log"
    _family = Log


class MixedMCP(_Mixed):
    """The mean of l1 and MCP: phi(t) = (t + MCP(t)) / 2, where MCP has the parameter 2 gamma."""

    name = "mixed_mcp"
    _family = MCP


_FAMILIES = {family.name: family for family in (Log, MixedLog, MCP, MixedMCP, SCAD, Rational)}
NAMES = (L1.name, *_FAMILIES)


def is_built_in(penalty: Penalty) -> bool:
    """Return whether a penalty is built in, so that its name and gamma are enough to rebuild it."""
    return type(penalty) in (L1, *_FAMILIES.values())


def resolve(penalty: str | Penalty, gamma: float | None, unit: float) -> Penalty:
    """Return the penalty that the options `penalty` and `gamma` describe.

    `unit` is the typical magnitude of an outer weight. It sets the default gamma, 1 / unit, and the range
    over which a penalty object is checked.
    """
    if isinstance(penalty, Penalty):
        if gamma is not None:
            raise InputError(f"gamma={gamma!r} cannot apply to a penalty object; set it on the object")
        _check_assumptions(penalty, unit)
        return penalty
    if not isinstance(penalty, str):
        raise InputError(
            f"penalty must be a name or an instance of cvxrelu.penalties.Penalty, got {penalty!r}"
        )
    name = checks.one_of(penalty, "penalty", NAMES)
    # Every family of penalties tends to l1 as gamma tends to 0.
    if gamma == 0:
        return L1()
    if name != L1.name:
        return _FAMILIES[name](1 / unit if gamma is None else checks.moderate(gamma, "gamma"))
    if gamma is not None:
        raise InputError(f"gamma={gamma!r} has no effect on the l1 penalty; choose one such as mixed_log")
    return L1()


def _check_assumptions(penalty: Penalty, unit: float) -> None:
    """Raise `InputError` if sampled values of a penalty violate an assumption that the bounds need.

    Sampling can reveal a violation, but it cannot prove that there is none.
    """
    name, t = type(penalty).__name__, np.append(0.0, unit * np.geomspace(1e-4, 1e4, 161))
    # The slope at 0 is checked first, since for a penalty such as t^q it is not even finite.
    with np.errstate(all="ignore"):
        first_slope = np.ravel(penalty.derivative(t))[0]
    if not abs(first_slope - 1) <= 1e-12:
        raise InputError(
            f"a penalty needs phi'(0) = 1, and {name} has {first_slope:g}. A new neuron helps where the dual "
            "variable exceeds alpha phi'(0), and both the search and the certificates rest on that test. With an "
            "infinite slope, as for t^q, no new neuron ever helps, so even the empty network is a local minimum; "
            'use "log" with a large gamma instead. With a finite one, divide phi by it and multiply alpha by it'
        )
    parts = penalty.value(t), penalty.derivative(t), penalty.second_derivative(t)
    value, slope, curvature = (checks.finite_array(part, "the penalty's output") for part in parts)
    if not value.shape == slope.shape == curvature.shape == t.shape:
        raise InputError("a penalty's value and derivatives must return one number for each entry of t")
    chord_slopes, tolerance = np.diff(value) / np.diff(t), 1e-7
    requirements = {
        "phi(0) = 0": value[0] == 0,
        "phi' >= 0": (slope >= 0).all(),
        "phi'' <= 0": (curvature <= 0).all() and (np.diff(slope) <= tolerance).all(),
        "a derivative that matches its value": np.all(
            (slope[1:] - tolerance <= chord_slopes) & (chord_slopes <= slope[:-1] + tolerance)
        ),
    }
    checks.refuse(
        {f"a penalty needs {need}, which {name} does not have": not met for need, met in requirements.items()}
    )
