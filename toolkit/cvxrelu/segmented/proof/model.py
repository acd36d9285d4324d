"""What all the searches share: the rules for a broken line, its form as a linear model, and a work budget."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cvxrelu.core import Network
from cvxrelu.numerics import Clock, Floats, Mask

Flat = tuple[bool, bool]
"""This pair says whether the first and the last segment must have slope 0."""


class OutOfBudget(Exception):
    """The work or the time is used up."""


@dataclass
class Budget:
    """The `work` that is left, and a clock.

    One unit of work is the cost of extending a line by one stretch.
    """

    work: float
    clock: Clock

    @property
    def remains(self) -> bool:
        """Whether both work and time are left."""
        return self.work > 0 and not self.clock.expired

    def spend(self, work: float) -> None:
        """Deduct some work, and raise `OutOfBudget` if that overdraws the budget or the time is up."""
        self.work -= work
        if self.work < 0 or self.clock.expired:
            raise OutOfBudget


class Rules(NamedTuple):
    """The conditions on a broken line.

    It has at most `kinks` kinks, and at least `min_points` distinct x on each segment, counting the segment's
    ends.

    With `jumps`, the segments need not meet, and `kinks` counts the jumps between them. Either no segment is
    then `flat`, or all are. As a network, a jump is a ramp from one value of x to the next, with two knots.
    """

    kinks: int
    min_points: int = 2
    flat: Flat = (False, False)
    jumps: bool = False

    @property
    def steps(self) -> bool:
        """Whether the line consists of flat pieces with jumps between them."""
        return self.jumps and all(self.flat)

    def leave_room(self, sites: Floats, kinks: Floats) -> bool:
        """Return whether the sorted `kinks` leave `min_points` of the `sites` on every segment.

        The `sites` are distinct and sorted.
        """
        edges = np.concatenate([[-np.inf], kinks, [np.inf]])
        counts = sites.searchsorted(edges[1:], "right") - sites.searchsorted(edges[:-1])
        return not len(kinks) or bool(counts.min() >= self.min_points)


class Fit(NamedTuple):
    """A broken line with given kinks, plus a linear function of any covariates.

    Attributes
    ----------
    loss : float
        The weighted mean loss. It is infinite if the fit breaks the rules or lacks the shape.
    bound : float
        A lower bound on the loss of every fit with these kinks. Only the fitters of this folder prove it.
        Any other fitter repeats its `loss` here.
    kinks, changes : array
        The sorted kinks, and the change of slope at each.
    affine : array
        The first segment's slope, the coefficients of the covariates, and the first segment's intercept.
    """

    loss: float
    bound: float
    kinks: Floats
    changes: Floats
    affine: Floats

    @classmethod
    def of(
        cls, loss: float, bound: float, kinks: Floats, flat: Flat, coefficients: Floats, steps: bool = False
    ) -> Self:
        """Return the fit that has these coefficients of the `regressors`."""
        slopes, is_free = np.zeros(len(kinks) + 1), sloping(len(kinks) + 1, flat, steps)
        slopes[is_free], effects = np.split(coefficients[1:], [is_free.sum()])
        intercept = coefficients[0] - slopes[0] * kinks[:1].sum()
        return cls(loss, bound, kinks, np.diff(slopes), np.concatenate([slopes[:1], effects, [intercept]]))

    def network(self) -> Network:
        """Return the fit as a network of x and the covariates."""
        inner = np.eye(1, len(self.affine) - 1).repeat(len(self.kinks), axis=0)
        return Network(inner, -self.kinks, self.changes, slope=self.affine[:-1], intercept=self.affine[-1])


def best_of(fits: Iterable[Fit]) -> Fit:
    """Return the first of the fits that have the least loss."""
    return min(fits, key=lambda fit: fit.loss)


def sloping(segments: int, flat: Flat, steps: bool = False) -> Mask:
    """Mark the segments whose slope is not fixed at 0. With `steps`, those are the ramps of the jumps."""
    marks = np.arange(segments) % 2 == 1 if steps else np.ones(segments, dtype=bool)
    marks[[0] * flat[0] + [-1] * flat[1]] = False
    return marks


def segment_columns(x: Floats, starts: Floats | float, ends: Floats | float) -> Floats:
    """Return a column for each segment, with slope 1 on it and slope 0 elsewhere.

    Each entry is rounded once.
    """
    origins = np.where(np.isfinite(starts), starts, np.where(np.isfinite(ends), ends, 0))
    return np.asarray(np.clip(x[:, None], starts, ends) - origins)


def regressors(inputs: Floats, kinks: Floats, flat: Flat, steps: bool = False) -> Floats:
    """Return the design matrix: a constant, a column for each sloping segment, and the covariates.

    The first column of `inputs` is x, and the others are the covariates.
    """
    segments = segment_columns(inputs[:, 0], np.append(-np.inf, kinks), np.append(kinks, np.inf))
    columns = [np.ones(len(inputs)), segments[:, sloping(len(kinks) + 1, flat, steps)], inputs[:, 1:]]
    # Products round according to the layout in memory, which must not depend on that of the inputs.
    return np.asfortranarray(np.column_stack(columns))
