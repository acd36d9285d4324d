"""A few rows that stand for very many, for the networks on one grid of knots that are near some `values`.

Between two knots a network is a line. So where the loss is one quadratic for a whole set of rows, two rows can
take their place. A solve on a summary is followed by one on the summary at its answer, until that changes nothing.
Nothing here is trusted: the objective and the bound are computed from all rows.
"""

from abc import ABC, abstractmethod

import numpy as np

from cvxrelu.losses import Loss, Squared
from cvxrelu.numerics import Floats, Ints, Mask
from cvxrelu.numerics.moments import two_rows_per_group
from cvxrelu.problem import Sample
from cvxrelu.solvers.interior_point import Forms, PiecewiseForms, Terms
from cvxrelu.solvers.terms import is_smooth, loss_terms

_EXACT_ROWS = 2000  # those nearest to a corner of the loss, which stay as they are
_AT_CORNER = 1e-4  # of the mean distance from a corner
_MAX_KEPT = 0.3  # the share of the rows past which a summary saves nothing
_RINGS = 8  # of distances from a corner, each three times as wide as the last
_TRUST = 2.0  # the most that log odds or a log rate move between two of Newton's steps


class Summary(ABC):
    """The `terms` that stand for the loss."""

    terms: Terms

    @abstractmethod
    def slopes(self, values: Floats) -> Floats | None:
        """Return -l' at each row for the `values` that a solve gave, or None if the summary is not true there."""

    def centre_after(self, values: Floats) -> Floats:
        """Return the values at which to summarise next."""
        return values


def summary_of(loss: Loss, sample: Sample, forms: PiecewiseForms, values: Floats, attempt: int) -> Summary:
    """Return the summary that suits the loss. Each further `attempt` keeps more rows."""
    if is_smooth(loss):
        return _Quadratic(loss, sample, forms, values)
    sides, distances = _located(loss, sample.targets, values)
    exact = int(_EXACT_ROWS * 1.5**attempt)
    band = max(np.partition(distances, exact)[exact], _AT_CORNER * distances.mean(), 1e-100)
    # A fit can run along the corners of very many rows, as that of the hinge loss does.
    if np.mean(distances <= band) > _MAX_KEPT:
        return AllRows(loss, sample, forms)
    return _Corners(loss, sample, forms, sides, distances / band)


def _located(loss: Loss, y: Floats, values: Floats) -> tuple[Ints, Floats]:
    """Return the side of each row, from -2 to 2, and its distance from a corner. Huber's middle is -1 and 1."""
    residuals = y - values
    beyond = np.abs(residuals) - (loss.limits(y)[1] if loss.degree == 2 else 0)
    return np.where(residuals > 0, 1, -1) * (1 + (beyond > 0)), np.abs(beyond)


class AllRows(Summary):
    """The loss itself."""

    def __init__(self, loss: Loss, sample: Sample, forms: Forms) -> None:
        self.terms = loss_terms(loss, forms, sample.targets, sample.weights)

    def slopes(self, values: Floats) -> Floats:
        return self.terms.slopes


class _Quadratic(Summary):
    """Newton's model of a smooth loss, with two rows for each piece."""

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
        """The model's slopes balance the penalty exactly. Where the loss's differ, the gap grows by the square."""
        if self._loss.linked and np.abs(values - self._centre).max() > _TRUST:
            return None
        model = self._first + self._second * (values - self._centre)
        gap = self._sample.mean((model - self._derivatives(values)[0]) ** 2 / self._second)
        return -model if gap <= 1e-11 * self._sample.mean(model**2 / self._second) else None

    def centre_after(self, values: Floats) -> Floats:
        return np.asarray(self._centre + (values - self._centre).clip(-_TRUST, _TRUST))


class _Corners(Summary):
    """A loss with corners, in the manner of Portnoy and Koenker: rows far from a corner will not cross it.

    Rows are grouped by their distance from it too, so that a long step meets about the right resistance.
    """

    def __init__(
        self, loss: Loss, sample: Sample, forms: PiecewiseForms, sides: Ints, distances: Floats
    ) -> None:
        """The rows up to a distance of 1 stay as they are."""
        self._loss, self._y, self._sides, pieces = loss, sample.targets, sides, forms.pieces
        self._near = near = distances <= 1
        far = np.flatnonzero(~near)
        rings = np.minimum(np.log(distances[far]) / np.log(3), _RINGS - 1).astype(np.intp)
        labels = (self._y[far] > 0) & loss.classifies
        keys = ((pieces[far] * 5 + self._sides[far] + 2) * 2 + labels) * _RINGS + rings
        used = np.bincount(keys) > 0
        rows = sample.points[:, 0], self._y, sample.weights
        merged = two_rows_per_group((used.cumsum() - 1)[keys], *(each[far] for each in rows))
        owners, sides = np.divmod(np.flatnonzero(used).repeat(2) // (2 * _RINGS), 5)
        self._merged_sides, owners = sides - 2, np.append(pieces[near], owners)
        order = np.argsort(owners, kind="stable")
        x, y, weights = (np.append(each[near], more)[order] for each, more in zip(rows, merged, strict=True))
        self._near_places, self._merged_places = np.split(np.argsort(order), [near.sum()])
        self._merged_y = merged[1]
        self.terms = loss_terms(loss, forms.at(x, owners[order]), y, weights)

    def slopes(self, values: Floats) -> Floats | None:
        sides = _located(self._loss, self._y, values)[0]
        merged = _located(self._loss, self._merged_y, self.terms.values[self._merged_places])[0]
        if _crossed(merged, self._merged_sides).any() or (_crossed(sides, self._sides) & ~self._near).any():
            return None
        pull = self._y - values if self._loss.degree == 2 else sides * np.inf
        slopes = np.clip(pull, *self._loss.limits(self._y))
        slopes[self._near] = self.terms.slopes[self._near_places]
        return np.asarray(slopes)


def _crossed(sides: Ints, before: Ints) -> Mask:
    """Truncating joins the two halves of Huber's middle."""
    return np.asarray(np.fix(sides / 2) != np.fix(before / 2))
