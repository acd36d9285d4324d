"""A shape as linear conditions at the knots of a grid.

A network whose kinks are all knots meets them only if it has the shape on the whole range. And
every function with the shape meets them, wherever its kinks are. So one model gives both a
feasible network and, through its multipliers, a bound for all networks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxrelu.arrays import Floats
from cvxrelu.shapes import Shape
from cvxrelu.solvers.convex.span import Chain


class Conditions(NamedTuple):
    """lower[i] <= L_i(f) <= upper[i], where L_i(f) = sum_j coefficients[i, j] f(places[i, j]).

    Each coefficient is within four roundings of its exact value. For an affine f = (a, b),
    L_i(f) is exactly on_affine[i] . (a, b).
    """

    places: Floats
    coefficients: Floats
    on_affine: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def none(cls, size: int) -> "Conditions":
        """Return no conditions, for nodes with this many entries."""
        return cls(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, size)), np.zeros(0), np.zeros(0))


class Imposed:
    """The conditions of a shape on one chain, with the CVXPY constraints that stand for them."""

    def __init__(self, shape: Shape, chain: Chain) -> None:
        self._chain, self._parts = chain, [Conditions.none(2)]
        self._rows: list[tuple[float, cp.Constraint, cp.Constraint | None]] = []
        knots, inverse = chain.knots, 1 / np.diff(chain.knots)
        self._values(knots, chain.heights, *shape.value_range)
        if shape.through:
            x, y = np.transpose(shape.through)
            self._values(x, chain.departure(np.column_stack([x, np.ones(len(x))])), y, y)
        chords = [knots[:-1], knots[1:], knots[1:]], [-inverse, inverse, 0 * inverse], [1, 0]
        self._add(chain.rises, chain.length, *chords, *shape.slope_range)
        if len(knots) > 2:
            weights = [inverse[:-1], -inverse[:-1] - inverse[1:], inverse[1:]]
            bends = [knots[:-2], knots[1:-1], knots[2:]], weights, [0, 0]
            self._add(cp.diff(chain.rises), chain.length, *bends, *shape.bend_range)
        self.conditions = Conditions(*map(np.concatenate, zip(*self._parts, strict=True)))
        self.constraints = [side for _, *sides in self._rows for side in sides if side is not None]

    def multipliers(self) -> Floats:
        """Return them after a solve: positive where a lower limit binds, and negative for an upper."""
        parts = [
            factor * (np.ravel(first.dual_value) - (0 if second is None else np.ravel(second.dual_value)))
            for factor, first, second in self._rows
        ]
        return np.concatenate([np.zeros(0), *parts])

    def _values(
        self, x: Floats, departure: cp.Expression, lower: Floats | float, upper: Floats | float
    ) -> None:
        self._add(departure, 1.0, [x, x, x], [1, 0, 0], [x, 1], lower, upper)

    def _add(
        self,
        scaled: cp.Expression,
        factor: float,
        places: Sequence[Floats],
        coefficients: Sequence[Floats | int],
        on_affine: Sequence[Floats | int],
        lower: Floats | float,
        upper: Floats | float,
    ) -> None:
        """Add conditions, given the expression factor L(f - baseline)."""
        has_lower, has_upper = np.isfinite(lower).all(), np.isfinite(upper).all()
        if not (has_lower or has_upper):
            return
        zero = np.zeros(len(places[0]))
        blocks = (
            np.column_stack([zero + column for column in block])
            for block in (places, coefficients, on_affine)
        )
        part = Conditions._make([*blocks, zero + lower, zero + upper])
        self._parts.append(part)
        origin = part.on_affine @ self._chain.sample.baseline.affine
        low, high = (factor * (side - origin) for side in (part.lower, part.upper))
        if (low == high).all():
            self._rows.append((-factor, scaled - low == 0, None))
        elif has_lower:
            self._rows.append((factor, scaled >= low, scaled <= high if has_upper else None))
        else:
            self._rows.append((-factor, scaled <= high, None))
