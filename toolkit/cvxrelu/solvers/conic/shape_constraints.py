"""Write the conditions of some shapes on a grid of nodes, as a matrix or as CVXPY constraints on a span."""

import operator
from collections.abc import Mapping

import cvxpy as cp
import numpy as np

from cvxrelu.bounds.conditions import Conditions, conditions_of, knots_of
from cvxrelu.core import Shape
from cvxrelu.numerics import Floats, Ints, with_ones
from cvxrelu.problem import Atoms
from cvxrelu.solvers.conic.span import BandedSpan, Span


def condition_rows(
    shapes: Mapping[int, Shape], atoms: Atoms, nodes: Floats
) -> tuple[Conditions, Floats, Floats]:
    """Return the conditions at the knots of these nodes, their matrix, and their scales.

    The matrix holds the value of each condition for each node's neuron. The scales convert each condition to
    the units of y.
    """
    size, parts, blocks = nodes.shape[1], [], [np.zeros((0, len(nodes)))]
    for index, shape in shapes.items():
        x, lines = atoms.points[:, index], nodes[:, [index, -1]]
        for name, part in conditions_of(shape, knots_of(lines, x.min(), x.max()), index, size).items():
            # A neuron that is constant along this input must not get a slope or a curvature from rounding.
            seen = (lines[:, 0] != 0) | (name in ("value", "through"))
            activations = atoms.columns(lines, with_ones(part.places.ravel())).reshape(*part.places.shape, -1)
            blocks.append(np.einsum("ij,ijk->ik", part.coefficients, activations) * seen)
            parts.append(part)
    conditions = Conditions.joined(parts, size)
    lengths = np.ptp(atoms.points, axis=0)[conditions.along] if parts else 0.0
    return (conditions, np.vstack(blocks), np.where(conditions.on_affine[:, -1] == 0, lengths, 1.0))


class ShapeConstraints:
    """The CVXPY `constraints` that give a span some shapes, and the `conditions` that they stand for."""

    def __init__(self, shapes: Mapping[int, Shape], span: Span) -> None:
        self.constraints: list[cp.Constraint] = []
        self._sides: list[tuple[Ints, Floats, cp.Constraint]] = []
        self._origin = span.origin
        if shapes and isinstance(span, BandedSpan):
            parts = conditions_of(shapes[0], span.knots)
            self.conditions = Conditions.joined(parts.values(), 2)
            if parts:
                scaled, scales = zip(*(_banded(span, *pair) for pair in parts.items()), strict=True)
                self._impose(cp.hstack(scaled), np.concatenate(scales))
        else:
            self.conditions, neurons, lengths = condition_rows(shapes, span.atoms, span.nodes)
            if len(lengths):
                departure = neurons @ span.weights + self.conditions.on_affine @ (span.affine - span.origin)
                self._impose(cp.multiply(lengths, departure), lengths)

    def multipliers(self) -> Floats:
        """Return each condition's multiplier after a solve.

        It is positive if the lower limit binds, and negative if the upper one does.
        """
        total = np.zeros(len(self.conditions.lower))
        for rows, factors, side in self._sides:
            total[rows] += factors * np.ravel(side.dual_value)
        return total

    def _impose(self, scaled: cp.Expression, scales: Floats) -> None:
        """Add the constraints.

        `scaled` is `scales` times L(f - origin), so the limits are shifted and scaled alike.
        """
        given = self.conditions
        low, high = (scales * (side - given.on_affine @ self._origin) for side in (given.lower, given.upper))
        equal = low == high
        for sign, limits, chosen, relation in (
            (-1, low, equal, operator.eq),
            (1, low, ~equal, operator.ge),
            (-1, high, ~equal, operator.le),
        ):
            if len(rows := np.flatnonzero(chosen & np.isfinite(limits))):
                self.constraints.append(relation(scaled[rows] - limits[rows], 0))
                self._sides.append((rows, sign * scales[rows], self.constraints[-1]))


def _banded(span: BandedSpan, name: str, part: Conditions) -> tuple[cp.Expression, Floats]:
    """Return the conditions of one kind in the span's own variables, and the factor that scales each."""
    ones = np.ones(len(part.lower))
    if name in ("value", "through"):
        return span.heights if name == "value" else span.departure(part.on_affine), ones
    return span.rises if name == "slope" else cp.diff(span.rises), span.length * ones
