"""The conditions of a shape, as CVXPY constraints on a span."""

import cvxpy as cp
import numpy as np

from cvxrelu.bounds.conditions import Conditions, conditions_of
from cvxrelu.core import Shape
from cvxrelu.numerics import Floats
from cvxrelu.solvers.conic.span import BandedSpan, Span


class ShapeConstraints:
    """The `conditions`, if any, and the `constraints` that stand for them."""

    def __init__(self, shape: Shape, span: Span) -> None:
        self.constraints: list[cp.Constraint] = []
        self._groups: list[list[tuple[float, cp.Constraint]]] = []
        parts = {}
        if shape:
            assert isinstance(span, BandedSpan)
            parts = conditions_of(shape, span.knots)
            for name, part in parts.items():
                self._impose(span, name, part)
        self.conditions = Conditions.joined(parts.values(), len(span.origin))

    def multipliers(self) -> list[Floats]:
        """Return those of each group after a solve: positive where a lower limit binds, and negative for an upper."""
        return [
            np.sum([factor * np.ravel(side.dual_value) for factor, side in group], axis=0)
            for group in self._groups
        ]

    def _impose(self, span: BandedSpan, name: str, part: Conditions) -> None:
        """The span's variables are `factor` times L(f - origin), so the limits are shifted and scaled alike."""
        if name in ("value", "through"):
            scaled, factor = span.heights if name == "value" else span.departure(part.on_affine), 1.0
        else:
            scaled, factor = span.rises if name == "slope" else cp.diff(span.rises), span.length
        low, high = (factor * (side - part.on_affine @ span.origin) for side in (part.lower, part.upper))
        if (low == high).all():
            group = [(-factor, scaled - low == 0)]
        else:
            group = [(factor, scaled >= low)] if np.isfinite(low).all() else []
            group += [(-factor, scaled <= high)] if np.isfinite(high).all() else []
        self._groups.append(group)
        self.constraints += [constraint for _, constraint in group]
