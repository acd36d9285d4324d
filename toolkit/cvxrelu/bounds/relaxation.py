"""Cuts that every network obeys. With them in place of its networks, a user's problem is a relaxation."""

import cvxpy as cp

from cvxrelu.numerics import Floats
from cvxrelu.problem import Atoms, FreeTerms

BASIS = "a relaxation solved by CLARABEL, so as accurate as that solver and no more"


def cuts(
    atoms: Atoms, free: FreeTerms, values: cp.Variable, norm: cp.Variable, dual: Floats, peak: float
) -> list[cp.Constraint]:
    """Return constraints on a network's values at the points and its norm |f|, from any q and its proven peak.

    The values are the free term plus r, where q . r <= peak |f| and |r_k| <= reach_k |f|.
    The second cut keeps the solver's error in q from making the bound -inf.
    """
    rest = cp.Variable(values.size) if free else values
    link = [values == rest + free.points @ free.basis.T @ cp.Variable(len(free))] if free else []
    reach = (atoms.radii() + 1e-6 * (not atoms.penalize_bias)) * 1.001
    return [*link, dual / max(peak, 1e-6) @ rest <= norm, rest <= reach * norm, -rest <= reach * norm]
