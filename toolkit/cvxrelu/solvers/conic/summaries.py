"""Summaries, in which a few rows stand for very many.

A summary serves the networks on one grid of knots that are near a given fit.

Between two knots a network is a line. So if the loss is a single quadratic for a whole set of rows there, two
rows can take their place. A solve on a summary is followed by a solve on the summary around its answer, until
a summary is accurate at its own answer. No claim rests on this file: the objective and the bound are computed
from all rows.
"""

import numpy as np

from cvxrelu.losses import Loss, Squared
from cvxrelu.numerics import Floats, Ints, Mask
from cvxrelu.numerics.moments import two_rows_per_group
from cvxrelu.problem import Sample
from cvxrelu.solvers.interior_point.forms import Forms, PiecewiseForms
from cvxrelu.solvers.interior_point.posing import loss_terms

# At least this many rows are kept as they are: those nearest to a nonsmooth point of the loss.
_EXACT_ROWS = 2000
# A row is also kept if its distance from a nonsmooth point is below this share of the mean distance.
_NEAR_SHARE = 1e-4
# Runs of rows that are merged may understate the loss by this share of it.
_RUN_ERROR = 1e-9
# The distances from a nonsmooth point fall into this many bins, each three times as wide as the last.
_DISTANCE_BINS = 8
# Log odds or a log rate may move by at most this much in one of Newton's steps.
_TRUST_RADIUS = 2.0


class Summary:
    """The `terms` that stand for the loss in one solve. This base class keeps every row, and so is exact."""

    def __init__(self, loss: Loss, sample: Sample, forms: Forms) -> None:
        self.terms = loss_terms(loss, forms, sample.targets, sample.weights)

    def slopes(self, values: Floats) -> Floats | None:
        """Return -l' at each row for the `values` that a solve gave.

        Return None if the summary is inaccurate at those values.
        """
        return self.terms.slopes

    def centre_after(self, values: Floats) -> Floats:
        """Return the values around which to build the next summary, after a solve that gave `values`."""
        return values


def summary_of(loss: Loss, sample: Sample, forms: PiecewiseForms, values: Floats, attempt: int) -> Summary:
    """Return the summary around the fitted `values` that suits the loss.

    Each further `attempt` keeps more rows.
    """
    if loss.is_smooth:
        return _Quadratic(loss, sample, forms, values)
    sides, distances = _branches(loss, sample.targets, values)
    exact = int(_EXACT_ROWS * 1.5**attempt)
    band = max(np.partition(distances, exact)[exact], _NEAR_SHARE * distances.mean(), 1e-100)
    return _Nonsmooth(loss, sample, forms, sides, distances / band, exact)


def _branches(loss: Loss, y: Floats, values: Floats) -> tuple[Ints, Floats]:
    """Return the branch of the loss that each row is on, and the row's distance from a nonsmooth point.

    The branch has the sign of the residual. It is -2 or 2 where the loss is linear, and -1 or 1 in Huber's
    quadratic part or exactly at a nonsmooth point.
    """
    residuals = y - values
    beyond = np.abs(residuals) - (loss.limits(y)[1] if loss.degree == 2 else 0)
    return np.where(residuals > 0, 1, -1) * (1 + (beyond > 0)), np.abs(beyond)


class _Quadratic(Summary):
    """A summary of a smooth loss by its second-order Taylor model.

    It has two rows for each piece of the network.
    """

    def __init__(self, loss: Loss, sample: Sample, forms: PiecewiseForms, values: Floats) -> None:
        self._loss, self._sample, self._centre = loss, sample, values
        self._first, second = self._derivatives(values)
        self._second = np.maximum(second, 1e-14 * second.max() + 1e-100)
        targets = values - self._first / self._second
        x, y, weights = two_rows_per_group(
            forms.pieces, sample.points[:, 0], targets, sample.weights * self._second
        )
        self.terms = loss_terms(Squared(), forms.at(x, np.arange(len(x)) // 2), y, weights)

    def _derivatives(self, values: Floats) -> tuple[Floats, Floats]:
        derivatives = self._loss.derivatives(values, self._sample.targets)
        assert derivatives is not None
        return derivatives

    def slopes(self, values: Floats) -> Floats | None:
        """Return the Taylor model's slopes, if they are close enough to those of the loss.

        The model's slopes balance the penalty exactly. Using them adds to the gap in proportion to their
        squared difference from the loss's.
        """
        if self._loss.linked and np.abs(values - self._centre).max() > _TRUST_RADIUS:
            return None
        model = self._first + self._second * (values - self._centre)
        gap = self._sample.mean((model - self._derivatives(values)[0]) ** 2 / self._second)
        return -model if gap <= 1e-11 * self._sample.mean(model**2 / self._second) else None

    def centre_after(self, values: Floats) -> Floats:
        return np.asarray(self._centre + (values - self._centre).clip(-_TRUST_RADIUS, _TRUST_RADIUS))


class _Nonsmooth(Summary):
    """A summary of a loss with nonsmooth points, in the manner of Portnoy and Koenker.

    A row that is far from a nonsmooth point is unlikely to cross it, so such rows are merged. They are
    grouped by their distance from it too, so that the summary charges about the right loss for a long step.

    A fit can also run along the nonsmooth points of very many rows that have the same y, as it does with the
    hinge loss. A *run* of such rows is replaced by one row at its mean x, whose slope all of them take. That is
    exact unless the fit crosses y within the run.
    """

    def __init__(
        self, loss: Loss, sample: Sample, forms: PiecewiseForms, sides: Ints, distances: Floats, runs: int
    ) -> None:
        """Merge the rows whose scaled `distances` exceed 1, and put the others into about `runs` runs."""
        self._loss, self._y, self._sides, pieces = loss, sample.targets, sides, forms.pieces
        self._near = distances <= 1
        near, far = np.flatnonzero(self._near), np.flatnonzero(~self._near)
        bins = np.minimum(np.log(distances[far]) / np.log(3), _DISTANCE_BINS - 1).astype(np.intp)
        labels = (self._y[far] > 0) & loss.classifies
        keys = ((pieces[far] * 5 + self._sides[far] + 2) * 2 + labels) * _DISTANCE_BINS + bins
        used = np.bincount(keys) > 0
        rows = sample.points[:, 0], self._y, sample.weights
        merged = two_rows_per_group((used.cumsum() - 1)[keys], *(each[far] for each in rows))
        owners, sides = np.divmod(np.flatnonzero(used).repeat(2) // (2 * _DISTANCE_BINS), 5)
        self._runs, firsts = _runs(
            pieces[near], self._y[near], max(len(near) // runs, 1) if loss.degree == 1 else 1
        )
        self._weights, firsts = sample.weights, near[firsts]
        masses = np.bincount(self._runs, sample.weights[near])
        offsets = np.bincount(
            self._runs, sample.weights[near] * (rows[0][near] - rows[0][firsts][self._runs])
        )
        kept = rows[0][firsts] + offsets / masses, self._y[firsts], masses
        self._merged_sides, owners = sides - 2, np.append(pieces[firsts], owners)
        order = np.argsort(owners, kind="stable")
        x, y, weights = (np.append(*pair)[order] for pair in zip(kept, merged, strict=True))
        self._near_places, self._merged_places = np.split(np.argsort(order), [len(firsts)])
        self._merged_y = merged[1]
        self.terms = loss_terms(loss, forms.at(x, owners[order]), y, weights)

    def slopes(self, values: Floats) -> Floats | None:
        sides = _branches(self._loss, self._y, values)[0]
        merged = _branches(self._loss, self._merged_y, self.terms.values[self._merged_places])[0]
        if _crossed(merged, self._merged_sides).any() or (_crossed(sides, self._sides) & ~self._near).any():
            return None
        unclipped = self._y - values if self._loss.degree == 2 else sides * np.inf
        slopes = np.clip(unclipped, *self._loss.limits(self._y))
        slopes[self._near] = self.terms.slopes[self._near_places][self._runs]
        if len(self._near_places) < len(self._runs):
            losses = self._loss.value(values, self._y)
            if self._weights @ (losses - slopes * (self._y - values)) > _RUN_ERROR * (self._weights @ losses):
                return None
        return np.asarray(slopes)


def _runs(pieces: Ints, y: Floats, length: int) -> tuple[Ints, Ints]:
    """Group sorted rows into runs that share their piece and their y, and span at most `length` rows.

    Return the run of each row, and the first row of each run.
    """
    starts = np.arange(len(y)) % length == 0
    starts[1:] |= (pieces[1:] != pieces[:-1]) | (y[1:] != y[:-1])
    return starts.cumsum() - 1, np.flatnonzero(starts)


def _crossed(sides: Ints, before: Ints) -> Mask:
    """Return which rows changed branch.

    Branches -1 and 1 are both Huber's quadratic part, so they count as one.
    """
    return np.asarray(np.fix(sides / 2) != np.fix(before / 2))
