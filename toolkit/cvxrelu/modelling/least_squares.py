"""Notice that a user's problem is plain least squares, which the solvers of `fit` do far more quickly.

The test is numerical, so it only proposes a network. The bound comes from the user's own problem, as always.
"""

from dataclasses import replace

import numpy as np

from cvxrelu.core import Data, Scaling
from cvxrelu.modelling.intervals import dense
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.numerics import Floats
from cvxrelu.problem import Spec


def as_least_squares(plain: PlainProblem, unit: float) -> tuple[Spec, float] | None:
    """Return the fit, if any, whose objective is the problem's less a constant, and the price of its norm there."""
    proxy, *others = plain.proxies
    if others or plain.parts or plain.variables or len(proxy.costs) > 1 or not proxy.pointwise:
        return None
    shape = proxy.values.shape
    trial = np.random.default_rng(0).normal(size=shape)
    try:
        probes = [_gradient(plain, unit * at, unit * norm) for at, norm in ((0, 1), (1, 1), (trial, 3))]
        (origin, price), (moved, _), (tried, other_price) = probes
        curvatures = (moved - origin).reshape(shape[0], -1)[:, :1].reshape(-1, *[1] * (len(shape) - 1))
        separable = np.abs(tried - origin - curvatures * trial).max() <= 1e-9 * np.abs(tried).max()
        if not (separable and curvatures.min() > 0 and price > 0 and np.isclose(price, other_price, 1e-9, 0)):
            return None
        data = Data.checked(proxy.observations.inputs, -unit * origin / curvatures, curvatures.ravel())
    except Exception:  # CVXPY lacks some gradients, and fails on others in many ways; and `fit` has limits
        return None
    spec = Spec.of(data, Scaling.of(data, standardize=False), proxy.networks)
    return replace(spec, alpha=float(price * unit / curvatures.sum())), price


def _gradient(plain: PlainProblem, values: Floats | float, norm: float) -> tuple[Floats, float]:
    """Return that of the objective in the values and in the norm, with NaN where there is none."""
    variables = plain.proxies[0].values, plain.proxies[0].costs[0]
    for variable, value in zip(variables, (values, norm), strict=True):
        variable.save_value(value + np.zeros(variable.shape))
    with np.errstate(all="ignore"):
        gradients = plain.objective.grad
    first, second = (
        np.full(each.shape, np.nan)
        if gradients.get(each) is None
        else dense(gradients[each]).reshape(each.shape, order="F")
        for each in variables
    )
    return first, float(second)
