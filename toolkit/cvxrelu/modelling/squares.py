"""Read from CVXPY's expression tree which part of an objective is a sum of squares in a network's values."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.modelling.expressions import constant_term, jacobians, leaves, linear_part
from cvxrelu.numerics import Floats


@dataclass(frozen=True)
class Squares:
    """An objective as |matrix @ v + shift|^2 / 2 + rest.

    Here v holds the `values` of the problem's one network, as the solver sees them and in column-major order.
    """

    matrix: sparse.csr_array
    shift: Floats
    rest: cp.Expression


def squares_in(objective: cp.Expression, values: cp.Variable) -> Squares | None:
    """Return the objective with its squares in the `values` set apart, or None if it has none."""
    terms = leaves(objective)
    squares = [
        each for each in terms if _is_square(each) and [*map(id, leaves(each.args[0]))] == [id(values)]
    ]
    if not squares:
        return None
    matrices, shifts = [], []
    for atom, weights in zip(squares, jacobians(objective, squares), strict=True):
        argument, divisor = atom.args[0], atom.args[1].value if len(atom.args) > 1 else 1.0
        roots = np.broadcast_to(np.sqrt(2 * weights.toarray().ravel() / np.ravel(divisor)), argument.size)
        matrices.append(sparse.diags_array(roots) @ jacobians(argument, [values])[0])
        shifts.append(roots * constant_term(argument).ravel("F"))
    others = {id(each): each for each in terms if not any(each is square for square in squares)}
    return Squares(
        sparse.vstack(matrices, format="csr"), np.concatenate(shifts), linear_part(objective, others)
    )


def _is_square(atom: Any) -> bool:
    """Return whether an atom is the square of each entry of a real expression, or the sum of all those squares."""
    kind = type(atom).__name__
    is_sum = (
        kind == "quad_over_lin" and atom.size == 1 and atom.args[1].is_constant() and atom.args[1].value > 0
    )
    return (
        bool(is_sum or (kind in ("Power", "PowerApprox") and atom.p.value == 2))
        and not atom.args[0].is_complex()
    )
