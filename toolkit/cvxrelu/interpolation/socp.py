"""The exact CVXPY model of interpolation: two cones to an interval."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.taut import Zigzag
from cvxrelu.numerics import Floats
from cvxrelu.solvers import gateway


class Cones:
    """Neurons of one facing with kinks in the data's range, as CVXPY expressions.

    Those of one sign in one interval act on the data as slope changes u >= 0 at its left end and
    v >= 0 at its right, and cost at least |u z_i + v z_{i+1}|, which a single kink attains.

    Attributes
    ----------
    u, v : (2, n - 1) variables
        For the positive neurons, and for the negative.
    changes : (n,) expression
        The change of slope that they make at each point.
    cost : expression
    """

    def __init__(self, x: Floats, penalize_bias: bool = True) -> None:
        self.u, self.v = (cp.Variable((2, len(x) - 1), nonneg=True) for _ in range(2))
        self._x = x
        self.changes: cp.Expression = sum(
            sparse.eye_array(len(x), len(x) - 1, k=-offset, format="csr") @ (part[0] - part[1])
            for offset, part in enumerate((self.u, self.v))
        )
        self.cost = cp.sum(self.u + self.v)
        if penalize_bias:
            self.cost = sum(cp.sum(cp.norm(self.vectors(sign), axis=0)) for sign in range(2))

    def vectors(self, sign: int) -> cp.Expression:
        """Return the (2, n - 1) vectors |c| node of the positive (0) or negative (1) neurons, facing right."""
        u, v = self.u[sign], self.v[sign]
        return cp.vstack([u + v, -cp.multiply(self._x[:-1], u) - cp.multiply(self._x[1:], v)])


def socp_shares(chords: Chords, solver: str) -> list[Floats]:
    """Solve the model. Return its shares polished, and as they came in case the polish went astray."""
    if not chords.changes.any():
        return [chords.paired_shares()]
    cones = Cones(chords.x, chords.penalize_bias)
    changes = chords.changes / np.abs(chords.changes).max()
    scale = np.hypot(1, np.abs(chords.x).max() * chords.penalize_bias)
    problem = cp.Problem(cp.Minimize(cones.cost / scale), [cones.changes[1:-1] == changes[1:-1]])
    # Of the many minimisers without a penalty on the biases, the polish takes a sparsest.
    if not gateway.solve(problem, solver) or not chords.penalize_bias:
        return [chords.paired_shares()]
    v = np.append(0, cones.v.value[0] - cones.v.value[1])
    raw = np.divide(v, changes, out=np.zeros(len(v)), where=changes != 0).clip(0, 1)

    # Once the intervals without a kink are known, the optimum has a closed form.
    zigzag = Zigzag(chords)
    crossing = raw[zigzag.points]
    if len(crossing) > 1 and zigzag.points[0] > zigzag.points[1]:
        crossing = 1 - crossing
    empty = (1 - crossing) + np.roll(crossing, -1) < 1e-3
    return [zigzag.shares(zigzag.repaired(empty)), raw]
