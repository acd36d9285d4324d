"""Recognise an objective that is exactly that of a least-squares fit, whose methods are far quicker."""

import math
from typing import NamedTuple

import numpy as np

from cvxrelu.core import Data, Scaling
from cvxrelu.errors import InputError
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.relaxation import weight_of
from cvxrelu.numerics import UNIT_ROUNDOFF
from cvxrelu.problem import Spec


class EquivalentFit(NamedTuple):
    """A fit whose objective, times `factor` and plus `offset`, is that of a problem.

    `size` is the problem's objective for the network 0, which sets the rounding error of that conversion.
    """

    spec: Spec
    factor: float
    offset: float
    size: float

    def objective(self, own: float) -> float:
        """Convert an objective of the fit into that of the problem."""
        return self.factor * own + self.offset

    def rounding(self, own: float) -> float:
        """Bound the error of `objective`. The fit's weights and targets are within a few roundings for each row."""
        value = abs(self.objective(own))
        return 1e-12 * value + 64 * UNIT_ROUNDOFF * math.sqrt(value * self.size)


def as_fit(plain: PlainProblem) -> EquivalentFit | None:
    """Return the fit that has the problem's objective. The constraints are not looked at.

    None is returned unless the objective is a weighted sum of squared errors plus a multiple of one penalty.
    """
    if (squares := plain.squares) is None:
        return None
    (proxy,), matrix = plain.proxies, squares.matrix.copy()
    matrix.eliminate_zeros()
    only_cost = [*map(id, squares.rest.variables())] == [*map(id, proxy.costs)] and len(proxy.costs) == 1
    if (
        plain.variables
        or proxy.owner.nonneg
        or not (only_cost and proxy.pointwise)
        or np.diff(matrix.indptr).max() > 1
    ):
        return None
    count, weight = len(proxy.observations), weight_of(squares.rest, proxy.costs[0]) / proxy.cost_scales[0]
    curvatures = (matrix**2).sum(axis=0).reshape((count, -1), order="F") / proxy.unit**2
    if not (weight > 0 and np.allclose(curvatures, curvatures[:, :1], 1e-14, 0)):
        return None
    pulls = -(matrix.T @ squares.shift).reshape((count, -1), order="F") / proxy.unit
    targets = (pulls / np.where(curvatures > 0, curvatures, np.inf)).reshape(proxy.values.shape)
    try:
        data = Data.checked(proxy.observations.inputs, targets, curvatures[:, 0])
    except InputError:
        # The data is beyond what `fit` takes.
        return None
    alpha, scaling = float(weight / curvatures[:, 0].sum()), Scaling.of(data, standardize=False)
    spec = Spec.of(data, scaling, proxy.owner.networks, alpha=alpha, penalty=proxy.terms[0].penalty)
    least = matrix @ targets.ravel("F") / proxy.unit + squares.shift
    return EquivalentFit(
        spec, weight / alpha, float(least @ least / 2), float(squares.shift @ squares.shift / 2)
    )
