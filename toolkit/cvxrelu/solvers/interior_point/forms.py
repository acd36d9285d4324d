"""Sets of linear forms in the unknowns, such as the values of a network at the rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from cvxrelu.numerics.arrays import Floats, Ints

Reduction = tuple[Floats, Callable[[Floats], Floats]]
"""A reduction replaces a weighted least-squares problem in the forms by an equivalent unweighted one.

The first item is a matrix with the same Gram matrix as the weighted forms. The second is a function that
converts targets for the forms into targets for the rows of that matrix.
"""


class Forms(Protocol):
    """A set of linear forms in the unknowns.

    A call returns the value of each form. `reduced` returns the `Reduction` for one weight on each form.
    """

    def __call__(self, unknowns: Floats) -> Floats: ...

    def reduced(self, weights: Floats) -> Reduction: ...


@dataclass(frozen=True)
class DenseForms:
    """Linear forms that are given as the rows of a dense matrix."""

    matrix: Floats

    def __call__(self, unknowns: Floats) -> Floats:
        return self.matrix @ unknowns

    def reduced(self, weights: Floats) -> Reduction:
        root = np.sqrt(weights)
        return root[:, None] * self.matrix, lambda targets: root * targets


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

    def reduced(self, weights: Floats) -> Reduction:
        """Reduce each piece to two rows: its value at the weighted mean of its x, and its slope."""
        firsts, total = self._first_rows, np.add.reduceat
        masses = total(weights, firsts).clip(min=1e-300)
        centres = total(weights * self._offsets, firsts) / masses
        distances = self._offsets - centres.repeat(self._counts)
        moments = weights * distances
        roots = np.sqrt(np.append(masses, total(moments * distances, firsts).clip(min=1e-300)))
        matrix = roots[:, None] * np.vstack([self._heights + centres[:, None] * self._slopes, self._slopes])
        return (
            matrix,
            lambda targets: (
                np.append(total(weights * targets, firsts), total(moments * targets, firsts)) / roots
            ),
        )
