"""Sets of linear forms in the unknowns, such as the values of a network at the rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from cvxrelu.numerics.arrays import Floats, Ints
from cvxrelu.solvers.interior_point.gram import Gram


class Forms(Protocol):
    """A set of linear forms in the unknowns, which are the rows of a matrix A that need not be stored."""

    def __call__(self, unknowns: Floats) -> Floats:
        """Return A @ unknowns, which is the value of each form."""

    def transposed(self, factors: Floats) -> Floats:
        """Return A.T @ factors, for one factor on each form."""

    def gram(self, weights: Floats) -> Gram:
        """Return A.T @ diag(weights) @ A, for one weight on each form."""


@dataclass(frozen=True)
class DenseForms:
    """Linear forms that are given as the rows of a dense matrix."""

    matrix: Floats

    def __call__(self, unknowns: Floats) -> Floats:
        return self.matrix @ unknowns

    def transposed(self, factors: Floats) -> Floats:
        return factors @ self.matrix

    def gram(self, weights: Floats) -> Gram:
        return Gram(np.sqrt(weights)[:, None] * self.matrix)


class CoordinateForms:
    """The unknowns from the index `first` on, each multiplied by `scale`."""

    def __init__(self, first: int, scale: float) -> None:
        self._first, self._scale, self._zeros = first, scale, np.zeros(first)

    def __call__(self, unknowns: Floats) -> Floats:
        return self._scale * unknowns[self._first :]

    def transposed(self, factors: Floats) -> Floats:
        return np.concatenate([self._zeros, self._scale * factors])

    def gram(self, weights: Floats) -> Gram:
        return Gram(diagonal=self.transposed(self._scale * weights))


@dataclass(frozen=True)
class StackedForms:
    """Several sets of forms as one. Each of the `parts` is a set, and the range that it takes up in the whole."""

    parts: Sequence[tuple[Forms, slice]]

    def __call__(self, unknowns: Floats) -> Floats:
        return np.concatenate([forms(unknowns) for forms, _ in self.parts])

    def transposed(self, factors: Floats) -> Floats:
        first, *others = (forms.transposed(factors[part]) for forms, part in self.parts)
        return sum(others, first)

    def gram(self, weights: Floats) -> Gram:
        return Gram.total(forms.gram(weights[part]) for forms, part in self.parts)


class PiecewiseForms:
    """The values of a piecewise linear function at the sorted points `x`, as linear forms.

    The function is a weighted sum of `lines`, and the unknowns are the weights. Line j is a row (a, b) for a
    x + b, and is active on the rows from starts[j] up to but excluding stops[j]. A *piece* is a range of rows
    on which the same lines are active.
    """

    def __init__(self, x: Floats, lines: Floats, starts: Ints, stops: Ints) -> None:
        cuts = np.unique(np.concatenate([starts, stops, [0, len(x)]]))
        self._first_rows, self._counts = cuts[:-1], np.diff(cuts)
        active = (self._first_rows[:, None] >= starts) & (self._first_rows[:, None] < stops)
        self._origins = x[self._first_rows]
        self._offsets = x - self._origins.repeat(self._counts)
        self._slopes = lines[:, 0] * active
        self._heights = (x[self._first_rows, None] * lines[:, 0] + lines[:, 1]) * active

    @property
    def pieces(self) -> Ints:
        """The index of the piece that each row belongs to."""
        return np.arange(len(self._counts)).repeat(self._counts)

    def at(self, x: Floats, pieces: Ints) -> Self:
        """Return the forms for the same function at other points `x`.

        `pieces` gives the piece of each point. It must be sorted, and must include every piece.
        """
        other = copy(self)
        other._counts, other._offsets = np.bincount(pieces), x - self._origins[pieces]
        other._first_rows = other._counts.cumsum() - other._counts
        return other

    def __call__(self, unknowns: Floats) -> Floats:
        values: Floats = (self._slopes @ unknowns).repeat(self._counts) * self._offsets
        values += (self._heights @ unknowns).repeat(self._counts)
        return values

    def transposed(self, factors: Floats) -> Floats:
        masses, moments = (
            np.add.reduceat(each, self._first_rows) for each in (factors, factors * self._offsets)
        )
        return np.asarray(masses @ self._heights + moments @ self._slopes)

    def gram(self, weights: Floats) -> Gram:
        """Reduce each piece to two rows: its value at the weighted mean of its x, and its slope."""
        firsts, total = self._first_rows, np.add.reduceat
        masses = total(weights, firsts).clip(min=1e-300)
        centres = total(weights * self._offsets, firsts) / masses
        distances = self._offsets - centres.repeat(self._counts)
        roots = np.sqrt(np.append(masses, total(weights * distances**2, firsts)))
        return Gram(
            roots[:, None] * np.vstack([self._heights + centres[:, None] * self._slopes, self._slopes])
        )
