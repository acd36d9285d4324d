"""The base class of the losses.

The solvers, the criteria and the intervals ask the class for each fact about a loss that they need.
"""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from cvxrelu.numerics import Floats, Ints


class Loss(ABC):
    """A loss: a convex, nonnegative function l(f, y) of a network's value f and a target y.

    Attributes
    ----------
    degree : int
        Scaling f and y by s scales the loss by s to this power. For counts, it is the order of the minimum.
    linked : bool
        Whether f has a scale of its own, such as log odds. Then y is never standardised.
    classifies : bool
        Whether y is a label: -1 or 1, unless the loss is `joint`.
    scale_name : str
        What a network's values are, as a prefix to the name of y, such as "log odds of ".
    joint : bool
        Whether it scores all of a row's outputs together.
    has_curvature : bool
        Whether it is a smooth likelihood, and supplies `curvatures`.
    has_moments : bool
        Whether it is the likelihood of an exponential family, and supplies `moments`.
    log_link : bool
        Whether f is the logarithm of the mean of y, so that a slope is a relative rate of change.
    """

    name: ClassVar[str]
    scale_name: ClassVar[str] = ""
    degree: ClassVar[int] = 1
    linked: ClassVar[bool] = False
    classifies: ClassVar[bool] = False
    joint: ClassVar[bool] = False
    has_curvature: ClassVar[bool] = False
    has_moments: ClassVar[bool] = False
    log_link: ClassVar[bool] = False

    @classmethod
    def default(cls, unit: float) -> Self:
        """Return the loss that its name stands for, for targets whose typical size is `unit`."""
        return cls()

    @classmethod
    def checked(cls, y: ArrayLike) -> ArrayLike:
        """Return a caller's targets as the loss takes them, or refuse them."""
        return y

    @staticmethod
    def response(f: Floats) -> Floats:
        """Convert a network's values to the scale of y: a probability, a mean count, or the value itself."""
        return f

    @staticmethod
    def observed(y: Floats) -> Floats:
        """Return the targets on the scale of the `response`."""
        return y

    def describe(self) -> str:
        """Return the loss and its parameters in words, for the description of a problem."""
        return f"{self.name} loss"

    def guess(self, y: Floats) -> Floats:
        """Return values of f that roughly suit the targets. They set the origin and the scale of a solve."""
        return y

    def of_error(self, errors: Floats, y: Floats) -> Floats:
        """Return the loss of values that are `errors` away from the best value. Labels have no best value."""
        return np.maximum(self.value(errors, 0 * errors), self.value(-errors, 0 * errors))

    @abstractmethod
    def value(self, f: Floats, y: Floats) -> Floats:
        """Return l(f, y), entry by entry."""

    def greatest(self, f: Floats, errors: Floats, y: Floats) -> Floats:
        """Return the greatest loss of values within `errors` of f. A convex loss is greatest at an end."""
        return np.maximum(self.value(f - errors, y), self.value(f + errors, y))

    @abstractmethod
    def limits(self, y: Floats) -> tuple[Floats | float, Floats | float]:
        """Return the least and the greatest s for which `dual` is finite. 0 lies between them."""

    def dual(self, s: Floats, y: Floats) -> Floats:
        """Return the least value of l(f, y) + s f over f, for s within the `limits`.

        This formula holds if the loss is linear on each side of f = y, or else (f - y)^2 / 2 where it is
        curved. It holds for the hinge too.
        """
        return s * y - (s**2 / 2 if self.degree == 2 else 0)

    def derivatives(self, f: Floats, y: Floats) -> tuple[Floats, Floats] | None:
        """Return the first two derivatives in f, if the loss is smooth."""
        return None

    @property
    def is_smooth(self) -> bool:
        """Whether the loss supplies `derivatives`."""
        return self.derivatives(np.ones(1), np.ones(1)) is not None

    def negative_gradient(self, f: Floats, y: Floats) -> Floats:
        """Return -l'(f, y), or at a nonsmooth point a negative subgradient."""
        if (derivatives := self.derivatives(f, y)) is not None:
            return -derivatives[0]
        return np.asarray(np.clip(y - f if self.degree == 2 else np.sign(y - f), *self.limits(y)))

    def working_response(self, f: Floats, y: Floats, unit: float) -> tuple[Floats, Floats]:
        """Return the targets and weights of a least-squares model of the loss near f.

        For a smooth loss this is Newton's model. Otherwise the model lies above the loss. A nonsmooth point
        is rounded off over a quarter of the median residual or, if that is 0, over a thousandth of the `unit`
        of y.
        """
        if (derivatives := self.derivatives(f, y)) is not None:
            curvatures = np.maximum(derivatives[1], 1e-6 * derivatives[1].max() + 1e-100)
            return f - derivatives[0] / curvatures, curvatures
        low, high = self.limits(y)
        width = (high - low) / 2 if self.degree == 2 else float(np.median(np.abs(y - f))) / 4 or 1e-3 * unit
        curvatures = (high - low) / 2 / np.maximum(np.abs(y - f), width)
        return y + (high + low) / 2 / curvatures, curvatures

    def mean_deviance(self, f: Floats, y: Floats, weights: Floats, floor: float) -> float:
        """Return -2 times the mean log likelihood, up to a constant, at the most likely scale of the noise.

        The weights sum to 1. Errors below `floor` count as exact. Labels have no scale to estimate.
        """
        mean, size = (weights @ self.value(f, y)).sum(), np.sqrt((weights @ y**2).sum())
        return self.deviance_of_mean(float(mean), float(size), floor)

    def deviance_of_mean(self, mean: float, size: float, floor: float) -> float:
        """Return the mean deviance that a `mean` loss stands for, on targets of a typical `size`."""
        if self.classifies:
            return 2 * mean
        least = self.of_error(np.array([floor]), np.array([size]))[0]
        return 2 / self.degree * float(np.log(mean + least))

    @property
    def optimism(self) -> float:
        """How much a degree of freedom flatters the loss on the training data, relative to the usual."""
        return 1.0

    def curvatures(self, f: Floats) -> Floats:
        """Return the Hessian in f of each row's loss, as (rows, outputs, outputs), if it `has_curvature`."""
        return self.moments(f)[1].reshape(-1, 1, 1)

    def moments(self, f: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of y at dispersion 1, if the loss `has_moments`.

        A label counts as 0 or 1 here. The default is for Gaussian noise.
        """
        return f, np.ones(len(f))

    def deviances(self, f: Floats, means: Floats) -> Floats:
        """Return twice the loss of each observed mean, less its least value, if the loss `has_moments`."""
        return 2 * self.value(f, means)

    def shocks(self, rng: "np.random.Generator", f: Floats, sizes: Floats, draws: int) -> Floats:
        """Draw columns of noise with variance 1, for rows of `sizes` trials or units of exposure."""
        return rng.standard_normal((len(f), draws))

    @staticmethod
    def rows_for_means(means: Floats, weights: Floats) -> tuple[Ints, Floats, Floats]:
        """Express observed means as weighted targets of the loss.

        Return each target's row, value and weight.
        """
        return np.arange(len(means)), means, weights

    def saturated(self, y: Floats, weights: Floats, firsts: Ints) -> Floats:
        """Return a lower bound on the weighted loss of each group of rows, if its rows share one f.

        The groups are consecutive, and begin at the rows `firsts`. The default of 0 holds for every loss.
        """
        return np.zeros(len(firsts))

    def expression(self, cp: ModuleType, f: Any, y: Floats) -> Any:
        """Return `value` for a CVXPY expression f. CVXPY loads slowly, so it is passed in as `cp`."""
        raise NotImplementedError
