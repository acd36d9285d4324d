"""Read and rewrite CVXPY's expression trees.

Every expression is an affine function of its *leaves*, which are its variables and its outermost nonlinear
atoms. Nodes are looked up by their `id`, because CVXPY gives `==` another meaning.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from scipy import sparse

from cvxrelu.numerics import Floats

# These affine atoms add or stack their arguments. In any other, a constant argument is a factor.
_ADDITIVE = ("AddExpression", "Hstack", "Vstack", "Concatenate")


def dense(value: Any) -> Floats:
    """Return a value from CVXPY, which may be a sparse matrix, as a dense array."""
    return np.asarray(value.toarray() if sparse.issparse(value) else value)


def is_linear(node: Any) -> bool:
    """Return whether a node is an atom that is affine in its arguments."""
    return isinstance(node, AffAtom) and bool(node.is_atom_affine())


def is_additive(node: Any) -> bool:
    """Return whether an atom is linear in all of its arguments together, the constant ones included."""
    return type(node).__name__ in _ADDITIVE


def is_perspective(node: Any) -> bool:
    """Return whether a node is CVXPY's perspective atom, whose function is not among its arguments."""
    return hasattr(node, "f_recession")


def nodes_of(part: Any) -> Iterator[Any]:
    """Yield an expression or a constraint, and all that it is built from."""
    yield part
    for each in part.args:
        yield from nodes_of(each)


def leaves(expression: cp.Expression) -> list[cp.Expression]:
    """Return the distinct variables and outermost nonlinear atoms of an expression."""
    if expression.is_constant():
        return []
    if not is_linear(expression):
        return [expression]
    return list({id(leaf): leaf for each in expression.args for leaf in leaves(each)}.values())


def atoms_in(expression: cp.Expression) -> list[cp.Expression]:
    """Return the outermost nonlinear atoms of an expression."""
    return [leaf for leaf in leaves(expression) if not isinstance(leaf, cp.Variable)]


def zeros_like(node: Any) -> cp.Constant:
    """Return a constant 0 in the shape of a node."""
    return cp.Constant(np.zeros(node.shape))


def replaced(part: Any, substitutes: Mapping[int, Any]) -> Any:
    """Copy an expression or a constraint, replacing each node whose `id` is in `substitutes`."""
    if id(part) in substitutes:
        return substitutes[id(part)]
    if is_perspective(part):
        function = replaced(part.f, substitutes)
        recession = function if part.f_recession is None else replaced(part.f_recession, substitutes)
        return cp.reshape(cp.perspective(function, part.args[0], recession), part.shape, order="F")
    arguments = [replaced(each, substitutes) for each in part.args]
    unchanged = all(new is old for new, old in zip(arguments, part.args, strict=True))
    return part if unchanged and isinstance(part, cp.Expression) else part.copy(arguments)


def linear_part(expression: cp.Expression, substitutes: Mapping[int, Any]) -> cp.Expression:
    """Return an expression without its constant term, and with `substitutes` in place of its leaves.

    A leaf that has no substitute is replaced by 0.
    """
    if id(expression) in substitutes:
        return substitutes[id(expression)]
    if not any(id(leaf) in substitutes for leaf in leaves(expression)):
        return zeros_like(expression)
    is_factor = [each.is_constant() and not is_additive(expression) for each in expression.args]
    pairs = zip(expression.args, is_factor, strict=True)
    return expression.copy([each if keep else linear_part(each, substitutes) for each, keep in pairs])


def without_constant(expression: cp.Expression) -> cp.Expression:
    """Return an expression without its constant term."""
    return linear_part(expression, {id(leaf): leaf for leaf in leaves(expression)})


def jacobians(expression: cp.Expression, among: Sequence[cp.Expression]) -> list[sparse.csr_array]:
    """Return the matrix by which an expression depends on each of some of its leaves.

    The rows belong to the expression's entries, and the columns to the leaf's, both in column-major order.
    """
    probes = [cp.Variable(leaf.shape, value=np.zeros(leaf.shape)) for leaf in among]
    gradients = linear_part(expression, dict(zip(map(id, among), probes, strict=True))).grad
    shapes = [(probe.size, expression.size) for probe in probes]
    found = [
        gradients.get(probe, sparse.csc_array(shape)) for probe, shape in zip(probes, shapes, strict=True)
    ]
    return [
        sparse.csr_array((each if sparse.issparse(each) else np.reshape(each, shape)).T)
        for each, shape in zip(found, shapes, strict=True)
    ]


def value_at(node: cp.Expression, point: Mapping[int, Any]) -> Floats:
    """Return an expression's value if its nodes have the values in `point`, and its other variables are 0.

    The value is NaN where it is not known, as outside the domain of an atom.
    """
    if id(node) in point:
        return np.broadcast_to(point[id(node)], node.shape)
    if isinstance(node, cp.Variable):
        return np.zeros(node.shape)
    if not node.variables():
        return dense(node.value)
    if is_perspective(node) or not hasattr(node, "numeric"):
        return np.full(node.shape, np.nan)
    try:
        with np.errstate(all="ignore"):
            values = [value_at(each, point) if each.variables() else each.value for each in node.args]
            return np.reshape(dense(node.numeric(values)), node.shape)
    except ValueError:
        # CVXPY's atoms of matrices raise this error, or NumPy's LinAlgError, which is a subclass of it.
        return np.full(node.shape, np.nan)


def constant_term(expression: cp.Expression) -> Floats:
    """Return an expression's value if all of its leaves are 0."""
    return value_at(expression, {id(leaf): 0.0 for leaf in leaves(expression)})


def times(factor: Floats | float, expression: cp.Expression) -> cp.Expression:
    """Multiply an expression entry by entry, without adding a node to its tree if every factor is 1."""
    factors = np.unique(factor)
    if len(factors) > 1:
        return cp.multiply(np.broadcast_to(factor, expression.shape), expression)
    return expression if (factors == 1).all() else float(factors[0]) * expression


def left_side(constraint: cp.Constraint) -> cp.Expression | None:
    """Return e if the constraint is e == 0 or e <= 0. For any other cone, return None."""
    if isinstance(constraint, cp.constraints.NonNeg):
        return -constraint.expr
    if is_equation(constraint) or isinstance(constraint, cp.constraints.Inequality):
        return constraint.expr
    return None


def is_equation(constraint: cp.Constraint) -> bool:
    """Return whether a constraint is an equation."""
    return isinstance(constraint, cp.constraints.Equality | cp.constraints.Zero)
