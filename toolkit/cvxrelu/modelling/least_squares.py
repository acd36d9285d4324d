"""Detect that a user's problem is plain least squares, which the methods of `fit` solve far more quickly.

The test is numerical and can be wrong, so the fit only proposes a network. The bound still comes from the
user's own problem.
"""

from dataclasses import dataclass, replace

import numpy as np

from cvxrelu.core import Data, Network, Scaling
from cvxrelu.modelling.intervals import dense
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.relaxation import LinkDuals
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Spec
from cvxrelu.refinement.conic import ConicIterate
from cvxrelu.solvers import routes


@dataclass(frozen=True, kw_only=True)
class StartedFromFit(UserModel):
    """The model of a user's problem that starts by solving the `fit` from `as_least_squares`."""

    fit: tuple[Spec, float]

    def start(self, network: Network | None) -> ConicIterate[LinkDuals]:
        (spec, marginal), (block,) = self.fit, self.blocks
        options = replace(self.options, tol=0.9 * self.options.tol, callback=None)
        # An earlier network that is worse than the baseline is not used, since a wide one would be slow to
        # thin.
        useful = (
            each
            for each in self.earlier
            if spec.objective(spec.as_measure(each)) < spec.objective(spec.baseline)
        )
        solution = routes.solve(spec, options, next(useful, None))
        point = self.score([block.atoms.as_measure(solution.network, block.free)])
        duals = self.duals_of_fit(solution.certificate, spec.alpha, marginal)
        return ConicIterate.of(point, duals, self._first_grids(point.measures))

    def goal(self, iterate: ConicIterate[LinkDuals], pricing: Pricing, trial: bool = False) -> float | None:
        """Return the peak to prove, or None if the fit has already proved one that is low enough."""
        proven = iterate.duals.peak <= self.tolerable_peak(iterate, 1.4 * self.options.tol)
        return None if proven else super().goal(iterate, pricing, trial)


def as_least_squares(plain: PlainProblem) -> tuple[Spec, float] | None:
    """Return the fit that is equivalent to the problem, and the problem's marginal penalty on the norm.

    The objective's gradient is probed at three points. None is returned unless it behaves as that of a
    weighted sum of squares plus a multiple of the norm.
    """
    proxy, *others = plain.proxies
    if others or plain.parts or plain.variables or len(proxy.costs) > 1 or not proxy.pointwise:
        return None
    shape, unit = proxy.values.shape, plain.unit
    trial = np.random.default_rng(0).normal(size=shape)
    try:
        probes = [_gradient(plain, unit * at, unit * norm) for at, norm in ((0, 1), (1, 1), (trial, 3))]
        (origin, marginal), (moved, _), (tried, other_marginal) = probes
        curvatures = (moved - origin).reshape(shape[0], -1)[:, :1].reshape(-1, *[1] * (len(shape) - 1))
        separable = np.abs(tried - origin - curvatures * trial).max() <= 1e-9 * np.abs(tried).max()
        if not (
            separable
            and curvatures.min() > 0
            and marginal > 0
            and np.isclose(marginal, other_marginal, 1e-9, 0)
        ):
            return None
        data = Data.checked(proxy.observations.inputs, -unit * origin / curvatures, curvatures.ravel())
    except Exception:
        # CVXPY lacks some gradients and fails on others in many ways. The data may also be beyond what `fit`
        # takes.
        return None
    alpha = float(marginal * unit / curvatures.sum())
    return Spec.of(data, Scaling.of(data, standardize=False), proxy.owner.networks, alpha=alpha), marginal


def _gradient(plain: PlainProblem, values: Floats | float, norm: float) -> tuple[Floats, float]:
    """Return the objective's gradients in the values and in the norm, or NaN where CVXPY has none."""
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
