"""A global bound for a concave penalty from bounds on l1 problems, by Lemma 2 of Pieper and Petrosyan.

The objective is J = R + `weight` sum_n phi(|c_n|), where the rest R is usually the loss. Let t = sum_n |c_n|
be a network's total norm. A concave phi with phi(0) = 0 is subadditive, so the sum of the penalties is at
least phi(t). If L bounds the l1 problem with the penalty `weight` s t, then R >= L - `weight` s t for every
network. So each such bound gives a line, and

    J >= min over t >= 0 of (the highest line at t) + `weight` phi(t).

This holds for any loss and any number of inputs. It is loose, because it charges many neurons as little as
one.

A line plus phi is concave, so its minimum over an interval lies at an end. The axis is cut where the lines
cross, and each interval takes the line that does best on it. Any cuts would be valid, so their rounding does
not matter. Each value is lowered by 1e-12 of the sizes of its terms, which covers their rounding and the
accuracy of `Penalty.value`.
"""

import math

import numpy as np

from cvxrelu.numerics import UNDERFLOW_MARGIN, Floats
from cvxrelu.penalties import Penalty

_MARGIN = 1e-12
_MAX_NORM = 1e130


class TotalNormBound:
    """The lines that are known for one problem, in which R is never below `floor`.

    `attainable` is the least R + `weight` phi(t) of the networks seen so far. No set of lines can prove more.
    """

    def __init__(self, penalty: Penalty, weight: float, floor: float = 0.0) -> None:
        self._penalty, self._weight = penalty, weight
        self._lines, self.attainable = {0.0: floor}, math.inf

    def add_bound(self, slope: float, bound: float) -> None:
        """Take in a lower bound on R + `weight` slope t."""
        if math.isfinite(bound):
            self._lines[slope] = max(bound, self._lines.get(slope, -math.inf))

    def add_network(self, objective: float, sizes: Floats, slope: float | None = None) -> None:
        """Take in a network's objective: that of the l1 problem with this `slope`, or by default J."""
        total = sizes.sum(keepdims=True)
        charged = self._penalty.value(sizes).sum() if slope is None else slope * total[0]
        relaxed = objective + self._weight * float(self._penalty.value(total)[0] - charged)
        self.attainable = min(self.attainable, relaxed)

    def solve(self) -> tuple[float, float]:
        """Return the bound, and the slope whose line would raise it most surely: phi' at the minimising t."""
        rates, heights = self._weight * np.array(list(self._lines)), np.array(list(self._lines.values()))
        steeper, flatter = np.nonzero(rates[:, None] > rates)
        with np.errstate(over="ignore"):
            crossings = (heights[steeper] - heights[flatter]) / (rates[steeper] - rates[flatter])
        cuts = np.unique(np.append(0.0, crossings.clip(0, _MAX_NORM)))
        costs, drops = self._weight * self._penalty.value(cuts), rates[:, None] * cuts
        if not np.isfinite(costs).all():
            return float(heights[0]), 1.0
        values = heights[:, None] - drops + costs - _MARGIN * (np.abs(heights[:, None]) + drops + costs)
        # Beyond the last cut only the floor is used, and there phi can only rise.
        on_intervals = np.append(np.minimum(values[:, :-1], values[:, 1:]).max(axis=0), values[0, -1])
        worst = cuts[[values.max(axis=0).argmin()]]
        bound = max(on_intervals.min() - UNDERFLOW_MARGIN, heights[0])
        return float(bound), float(self._penalty.derivative(worst)[0])
