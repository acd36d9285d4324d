"""The exact model of interpolation as a second-order cone program, with two cones for each interval."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxrelu.interpolation.chords import Chords
from cvxrelu.interpolation.taut import Zigzag
from cvxrelu.numerics import Floats
from cvxrelu.solvers import gateway


class Cones:
    """CVXPY expressions for neurons that have one orientation and whose kinks lie within the data's range.

    On the data, the neurons of one sign in interval i act like changes of slope u >= 0 at its left end and
    v >= 0 at its right end. With z_i = (x_i, 1), they cost at least |u z_i + v z_{i+1}|, and a single kink
    attains that cost.

    Attributes
    ----------
    u, v : (2, n - 1) variables
        Row 0 is for the neurons of positive weight, and row 1 for those of negative weight.
    changes : (n,) expression
        The change of slope that the neurons make at each point.
    cost : expression
    """

    def __init__(self, x: Floats, penalize_bias: bool = True) -> None:
        self.u, self.v = (cp.Variable((2, len(x) - 1), nonneg=True) for _ in range(2))
        self._x = x
        self.changes: cp.Expression = sum(
            sparse.eye_array(len(x), len(x) - 1, k=-offset, format="csr") @ (part[0] - part[1])
            for offset, part in enumerate((self.u, self.v))
        )
        self.cost: cp.Expression = (
            sum(cp.sum(cp.norm(self.vectors(sign), axis=0)) for sign in range(2))
            if penalize_bias
            else cp.sum(self.u + self.v)
        )

    def vectors(self, sign: int) -> cp.Expression:
        """Return |c| times the node of each interval's neuron, as the columns of a (2, n - 1) expression.

        `sign` is 0 for the positive neurons and 1 for the negative. Each neuron is active to the right of its
        kink.
        """
        u, v = self.u[sign], self.v[sign]
        return cp.vstack([u + v, -cp.multiply(self._x[:-1], u) - cp.multiply(self._x[1:], v)])


def socp_shares(chords: Chords, solver: str) -> list[Floats]:
    """Solve the model. Return the polished shares, and then the solver's own in case the polish failed.

    If the data is collinear, the solver fails or biases are not penalised, only the paired shares are
    returned.
    """
    if not chords.changes.any():
        return [chords.paired_shares()]
    cones = Cones(chords.x, chords.penalize_bias)
    changes = chords.changes / np.abs(chords.changes).max()
    scale = np.hypot(1, np.abs(chords.x).max() * chords.penalize_bias)
    problem = cp.Problem(cp.Minimize(cones.cost / scale), [cones.changes[1:-1] == changes[1:-1]])
    # Without a penalty on the biases there are many minimisers, and the paired shares give a sparsest one.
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
