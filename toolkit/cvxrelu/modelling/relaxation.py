"""Cuts that every network obeys. With them in place of its networks, a user's problem is a relaxation."""

import cvxpy as cp
import numpy as np

from cvxrelu.numerics import Floats, row_norms, scale_rows

BASIS = "a relaxation solved by CLARABEL, so as accurate as that solver and no more"


def one_cut(
    on_free: Floats, reach: Floats, values: cp.Expression, norm: cp.Variable, dual: Floats, peak: float
) -> list[cp.Constraint]:
    """Return the first of the `cuts` alone, for a q that is made orthogonal to the free terms. It is far cheaper."""
    projected = dual
    for _ in range(2):
        projected = projected - on_free @ np.linalg.lstsq(on_free, projected)[0]
    peak += 1.001 * float(reach @ row_norms(projected - dual))
    return [cp.sum(cp.multiply(projected / max(peak, 1e-6), values)) <= norm]


def cuts(
    on_free: Floats, reach: Floats, values: cp.Expression, norm: cp.Variable, dual: Floats, peak: float
) -> list[cp.Constraint]:
    """Return constraints on what is observed of a network and its norm |f|, from any q and its proven peak.

    The `values` are a free term, whose basis is observed as `on_free`, plus r, where q . r <= peak |f| and
    |r_k| <= reach_k |f|. The second cut keeps the solver's error in q from making the bound -inf.
    """
    rest, link = values, []
    if on_free.size:
        rest = cp.Variable(values.shape)
        link = [values == rest + on_free @ cp.Variable((on_free.shape[1], *values.shape[1:]))]
    most = scale_rows(1.001 * reach, np.ones(values.shape)) * norm
    return [*link, cp.sum(cp.multiply(dual / max(peak, 1e-6), rest)) <= norm, rest <= most, -rest <= most]
