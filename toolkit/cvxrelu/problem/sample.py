"""The data as the solvers see it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from cvxrelu.core import Data
from cvxrelu.numerics import Floats, Ints, group_sums, sorting_order, with_ones
from cvxrelu.numerics.moments import Moments


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of positive weight, sorted by their inputs, as `points` z_k = (x_k, 1).

    `rows` holds the index of each of them in the caller's data.
    """

    rows: Ints
    points: Floats
    targets: Floats
    weights: Floats

    @classmethod
    def of(cls, data: Data) -> Self:
        """Return the sample of data that is in the problem's units."""
        rows = sorting_order(data.inputs)
        if not data.weights.all():
            rows = rows[data.weights[rows] > 0]
        inputs, targets, weights = (
            each.take(rows, axis=0) for each in (data.inputs, data.targets, data.weights)
        )
        return cls(rows, with_ones(inputs), targets, weights)

    @property
    def outputs(self) -> int:
        return int(self.targets[0].size)

    @cached_property
    def target_size(self) -> float:
        """The weighted root mean square of the targets."""
        return self.rms(self.targets)

    @cached_property
    def moments(self) -> Moments:
        """For one input, the sums that a least-squares fit needs."""
        return Moments(np.ascontiguousarray(self.points[:, 0]), self.weights, self.targets)

    @cached_property
    def pooled(self) -> tuple["Sample", Ints | slice]:
        """For one output, the sample with its identical rows joined, and the place of each of our rows in it.

        If most points are distinct, joining rows gains too little, and the sample stays as it is.
        """
        points = np.append(0, (self.points[1:] != self.points[:-1]).any(axis=1).cumsum())
        if 2 * points[-1] >= len(points):
            return self, slice(None)
        values, targets = np.unique(self.targets, return_inverse=True)
        _, first, places = np.unique(points * len(values) + targets, return_index=True, return_inverse=True)
        weights = group_sums(places, self.weights, len(first))
        return Sample(self.rows[first], self.points[first], self.targets[first], weights), places

    @cached_property
    def without_outliers(self) -> "Sample":
        """The sample with its targets clipped to within a thousand median deviations of their median."""
        median = partial(np.quantile, q=0.5, weights=self.weights, method="inverted_cdf")
        middle = median(self.targets)
        radius = 1e3 * float(median(np.abs(self.targets - middle))) or np.inf
        return replace(self, targets=self.targets.clip(middle - radius, middle + radius))

    def mean(self, values: Floats) -> float:
        """Return the weighted mean over the rows, summed over the outputs."""
        return float((self.weights @ values).sum())

    def rms(self, values: Floats) -> float:
        """Return the weighted root mean square."""
        return float(np.sqrt(self.mean(values**2)))
