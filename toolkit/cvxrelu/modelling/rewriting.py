"""Rewrite a user's expressions in the solver's variables, so that every quantity in them is of size about 1.

Nothing here changes what an expression means. Each scale is a power of two, each atom is rescaled by an
identity, and an offset is subtracted from the constants in exact arithmetic.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from cvxrelu.modelling import expressions, units
from cvxrelu.modelling.expressions import constant_term, leaves, linear_part, replaced, times, value_at
from cvxrelu.modelling.unknowns import Unknown, exactly, rounded
from cvxrelu.numerics import Floats

# Scaling all arguments of one of these atoms by s > 0 scales its value by s.
_HOMOGENEOUS = {
    *("abs", "maximum", "minimum", "max", "min", "sum_largest", "cummax", "kl_div", "rel_entr"),
    *("norm1", "norm_inf", "Pnorm", "PnormApprox", "GeoMean", "GeoMeanApprox"),
    *("normNuc", "sigma_max", "lambda_max", "lambda_sum_largest"),
}


class Rewriter:
    """Rewrites expressions in the variables of some unknowns, and rescales nothing else."""

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        self._departures = {id(leaf): each.departure(leaf) for each in unknowns for leaf in each.leaves}

    def expression(self, expression: cp.Expression) -> cp.Expression:
        """Return an expression with the same value, in the solver's variables."""
        return replaced(expression, self._departures)

    def constraint(self, constraint: cp.Constraint) -> tuple[cp.Constraint, Floats | float]:
        """Return an equivalent constraint, and the number by which it, or each of its entries, was divided."""
        return replaced(constraint, self._departures), 1.0


class Rescaler(Rewriter):
    """Rewrites expressions for unknowns that have origins and units, and rescales atoms and constraints too."""

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        super().__init__(unknowns)
        self._origin = units.origins(unknowns)
        self._probes = units.probes({each: each.unit for each in unknowns})
        moved = (each for each in unknowns if each.origin.any())
        self._offsets = {
            id(leaf): each.at(leaf, each.origin, exact=True) for each in moved for leaf in each.leaves
        }

    def expression(self, expression: cp.Expression) -> cp.Expression:
        substitutes = {
            id(leaf): self._departures[id(leaf)] if isinstance(leaf, cp.Variable) else self._atom(leaf)
            for leaf in leaves(expression)
        }
        if self._offsets.keys().isdisjoint(substitutes):
            return replaced(expression, substitutes)
        return linear_part(expression, substitutes) + np.array(
            _exact_constant(expression, self._offsets), float
        )

    def constraint(self, constraint: cp.Constraint) -> tuple[cp.Constraint, Floats | float]:
        if not isinstance(constraint, cp.constraints.Equality | cp.constraints.Inequality):
            size = self._size(*constraint.args)
            return constraint.copy([times(1 / size, self.expression(each)) for each in constraint.args]), size
        changes = units.variation(constraint.expr, self._origin, self._probes)
        sizes = rounded(np.where(changes > 0, changes, changes.max(initial=0)))
        # Entries of like sizes share one, so that chance does not scale them differently.
        sizes = np.where(16 * sizes >= sizes.max(initial=0), rounded(changes.max(initial=0)), sizes)
        side = times(1 / sizes, self.expression(constraint.expr))
        return side == 0 if expressions.is_equation(constraint) else side <= 0, sizes

    def _size(self, *arguments: cp.Expression) -> float:
        """Return the typical size of the largest of some arguments. Constants count only if there is nothing else."""
        sizes = [0.0]
        for each in [each for each in arguments if not each.is_constant()] or arguments:
            at_origin = np.nan_to_num(np.abs(value_at(each, self._origin)), nan=0.0, posinf=0.0)
            entries = np.maximum(at_origin, units.variation(each, self._origin, self._probes))
            sizes += [float(np.median(entries[entries > 0]))] if entries.any() else []
        return float(rounded(max(sizes)))

    def _atom(self, atom: Any) -> cp.Expression:
        """Return a nonlinear atom in terms of the same atom with arguments of size about 1, if that is possible."""
        if expressions.is_perspective(atom):
            return replaced(atom, self._departures)
        kind, arguments = type(atom).__name__, [self.expression(each) for each in atom.args]
        if kind in _HOMOGENEOUS:
            size = self._size(*atom.args)
            return times(size, atom.copy([times(1 / size, each) for each in arguments]))
        size = self._size(atom.args[0])
        first = times(1 / size, arguments[0])
        if kind in ("Power", "PowerApprox") and abs(math.log2(size) * atom.p.value) < 900:
            return times(size ** float(atom.p.value), atom.copy([first]))
        if kind == "quad_over_lin":
            below = self._size(atom.args[1])
            return times(size**2 / below, atom.copy([first, times(1 / below, arguments[1])]))
        if kind == "QuadForm" and atom.args[1].is_constant():
            return times(size**2, atom.copy([first, arguments[1]]))
        if kind == "HuberAtom" and atom.M.is_constant():
            return times(size**2, cp.huber(first, atom.M.value / size))
        if kind == "log" and size != 1:
            return cp.log(first) + math.log(size)
        if kind == "entr" and size != 1:
            return size * (cp.entr(first) - math.log(size) * first)
        return atom.copy(arguments)


def _exact_constant(node: cp.Expression, offsets: Mapping[int, Any]) -> Any:
    """Return, in fractions, an expression's value if some leaves have these `offsets` and the others are 0."""
    if id(node) in offsets:
        return offsets[id(node)]
    if offsets.keys().isdisjoint(map(id, leaves(node))):
        return exactly(constant_term(node))
    terms = [each for each in node.args if expressions.is_additive(node) or not each.is_constant()]
    values = [_exact_constant(each, offsets) for each in terms]
    if isinstance(node, cp.AddExpression):
        return np.broadcast_to(np.array(sum(values), dtype=object), node.shape)
    # Only one atom's own coefficients are read at a time, because a product of several would be rounded.
    standing = {id(each): cp.Variable(each.shape) for each in terms}
    matrices = expressions.jacobians(replaced(node, standing), list(standing.values()))
    total = exactly(np.zeros(node.size))
    for matrix, value in zip(matrices, dict(zip(map(id, terms), values, strict=True)).values(), strict=True):
        entries = matrix.tocoo()
        np.add.at(total, entries.row, exactly(entries.data) * np.ravel(value, order="F")[entries.col])
    return total.reshape(node.shape, order="F")
