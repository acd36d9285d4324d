"""The data of the program: one row for each distinct x, with the trend removed and y scaled to about 1.

**The factors rho.** Write x = tan(theta). The tangent to r(x) = sqrt(1 + x^2) at the middle angle of a gap
lies below r. At either end of the gap it has the value r cos(delta / 2), where delta is the gap's step in
theta. Each point takes the smaller value of its two gaps, so the line between neighbouring rho lies below
that tangent. The values are rounded down, and the resulting floats define the relaxed problem exactly.

**Rounding in y and w.** Subtracting an affine function from y changes no optimum, and merging the rows at one
x only sets aside their scatter. Merged weights are rounded down, which can only lower the optimum. The
rounding in the merged targets is a perturbation of y. For any network, sqrt(2 J) is the norm of the weighted
residuals and one further number, so it moves by at most the weighted norm of that perturbation.
`original_bound` subtracts it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cvxrelu.numerics import UNDERFLOW_MARGIN, UNIT_ROUNDOFF, Floats

# Within these limits, no polygon is large enough to overflow, and underflow is far below the margins.
_MIN_WEIGHT, _MIN_GAP, _MAX_INPUT = 1e-30, 1e-20, 1e20
_MIN_SCALE, _MAX_SCALE = 1e-100, 1e100


class BrokenLine(NamedTuple):
    """A function that is `intercept` + `slope` x on the left, and whose slope `changes` at the `knots`."""

    intercept: float
    slope: float
    knots: Floats
    changes: Floats

    def mirrored(self) -> "BrokenLine":
        """Return the function whose value at x is this one's at -x."""
        intercept, slope = self.intercept - self.changes @ self.knots, self.slope + self.changes.sum()
        return BrokenLine(float(intercept), -float(slope), -self.knots[::-1], self.changes[::-1])


@dataclass(frozen=True)
class Rows:
    """The merged rows `x`, `y` and `weights`, in which a slope change m at x_j has the weight |m| `rho[j]`.

    The caller's targets are `scale` times `y`, plus a trend. The trend is
    `trend_intercept` + `trend_slope` x. `scatter` is the loss that no function can remove, rounded down, and
    `target_error` bounds the weighted norm of the rounding in the targets. Both are in the caller's units.
    """

    x: Floats
    y: Floats
    weights: Floats
    rho: Floats
    scale: float
    trend_intercept: float
    trend_slope: float
    scatter: float
    target_error: float

    @classmethod
    def of(
        cls, x: Floats, y: Floats, weights: Floats, penalize_bias: bool, unit_weight: float
    ) -> Self | None:
        """Prepare rows that are sorted by x and have positive weights with a sum of about 1.

        `unit_weight` is the outer weight that a slope change of 1 at x = 0 needs. The result is None if there
        is no room for a kink, or if the numbers are too extreme for the kernels.
        """
        firsts = np.flatnonzero(np.diff(x, prepend=-np.inf))
        points, counts = x[firsts], np.diff(firsts, append=len(x))
        if len(points) < 3 or np.diff(points).min() < _MIN_GAP or np.abs(points).max() > _MAX_INPUT:
            return None
        totals, roundings = np.add.reduceat(weights, firsts), 4 * UNIT_ROUNDOFF * (counts + 1)
        if np.abs(y).max() > _MAX_SCALE or totals.min() < _MIN_WEIGHT:
            return None
        mean_x, mean_y = float(weights @ x), float(weights @ y)
        across, up = x - mean_x, y - mean_y
        slope = float(weights @ (across * up) / (weights @ across**2))
        rest = up - slope * across
        # Each of the four operations above has an error of at most u times the size of its result.
        errors = 4 * UNIT_ROUNDOFF * (np.abs(up) + np.abs(slope * across))

        means = np.add.reduceat(weights * rest, firsts) / totals
        mean_errors = roundings * np.add.reduceat(weights * np.abs(rest), firsts) / totals
        # The scatter about the exact mean is that about the computed one, less the weight times its squared
        # error.
        sum_error = 4 * UNIT_ROUNDOFF * (len(x) + 4)
        about_computed = weights @ (rest - means.repeat(counts)) ** 2
        scatter = max(about_computed * (1 - sum_error) - 2 * totals @ mean_errors**2, 0.0) / 2
        target_error = 2 * np.sqrt(weights @ errors**2 + totals @ mean_errors**2)

        size = np.sqrt(totals @ means**2)
        if not size > _MIN_SCALE:
            return None
        # Dividing by a power of two is exact.
        scale = float(2.0 ** np.round(np.log2(size)))
        rho = (_lowered_norms(points) if penalize_bias else np.ones(len(points))) * unit_weight
        return cls(
            x=points,
            y=means / scale,
            weights=totals * (1 - roundings),
            rho=rho * (1 - 16 * UNIT_ROUNDOFF),
            scale=scale,
            trend_intercept=mean_y - slope * mean_x,
            trend_slope=slope,
            scatter=float(scatter),
            target_error=float(target_error),
        )

    def __len__(self) -> int:
        return len(self.x)

    def mirrored(self) -> Self:
        """Return the rows of the same problem with -x in place of x."""
        y, weights, rho = self.y[::-1], self.weights[::-1], self.rho[::-1]
        return replace(self, x=-self.x[::-1], y=y, weights=weights, rho=rho, trend_slope=-self.trend_slope)

    def scaled_cost(self, objective: float) -> float:
        """Return an objective of the caller's problem in the units of these rows."""
        return (objective - self.scatter) / self.scale**2

    def original_bound(self, bound: float) -> float:
        """Turn a lower bound for these rows into one for the caller's problem."""
        root = np.sqrt(2 * (max(bound, 0.0) * self.scale**2 + self.scatter)) * (1 - 8 * UNIT_ROUNDOFF)
        return max(float(max(root - self.target_error, 0.0) ** 2 / 2) - UNDERFLOW_MARGIN, 0.0)

    def original_line(self, line: BrokenLine) -> BrokenLine:
        """Turn a fit of these rows into one of the caller's targets."""
        intercept, slope = (
            self.scale * line.intercept + self.trend_intercept,
            self.scale * line.slope + self.trend_slope,
        )
        return BrokenLine(intercept, slope, line.knots, self.scale * line.changes)

    def max_residuals(self, ceiling: float) -> Floats:
        """Bound each row's residual in any fit that costs at most `ceiling`, with room for rounding."""
        return np.asarray(np.sqrt(2 * ceiling / self.weights) * (1 + 1e-9) + 1e-9 * np.abs(self.y))

    def max_slopes(self, ceiling: float) -> Floats:
        """Bound the slope from each fitted value to the next, in any fit that costs at most `ceiling`."""
        residuals = self.max_residuals(ceiling)
        return np.asarray(
            (np.abs(np.diff(self.y)) + residuals[:-1] + residuals[1:]) / np.diff(self.x) * (1 + 1e-9)
        )

    def max_weight(self, ceiling: float) -> float:
        """Bound the weight of any kink of a fit in normal form that costs at most `ceiling`."""
        slopes = self.max_slopes(ceiling)
        # A kink has at most two shares, and each is the difference of two neighbouring slopes.
        return float(2 * ((slopes[:-1] + slopes[1:]) * self.rho[1:-1]).max() * (1 + 1e-9))


def _lowered_norms(x: Floats) -> Floats:
    """Return r(x) cos(delta / 2) at each point, for the larger of its two steps delta in arctan x."""
    norms = np.hypot(1, x)
    sines, cosines = x / norms, 1 / norms
    # Half the sum of two unit vectors has the length cos(delta / 2). The sines may cancel, so their sum is
    # reduced.
    across = np.maximum(np.abs(sines[:-1] + sines[1:]) - 8 * UNIT_ROUNDOFF, 0)
    factors = np.hypot(across, cosines[:-1] + cosines[1:]) / 2
    return np.asarray(norms * np.minimum(np.append(factors, 1), np.append(1, factors)))
