"""Notice that a user's problem is plain least squares, which the solvers of `fit` do far more quickly.

The test is numerical, so it only proposes a network. The bound comes from the user's own problem, as always.
"""

from dataclasses import dataclass, replace

import numpy as np

from cvxrelu.core import Data, Network, Scaling
from cvxrelu.modelling.intervals import Sampled, dense
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.user_model import LinkDuals, UserModel
from cvxrelu.numerics import UNIT_ROUNDOFF, Floats, row_norms
from cvxrelu.oracles import Pricing
from cvxrelu.problem import Spec
from cvxrelu.solvers import routes
from cvxrelu.solvers.conic.iterate import ConicIterate


@dataclass(frozen=True, kw_only=True)
class StartedFromFit(UserModel):
    """A user's problem that starts from the solution of the equivalent `fit`, as `as_least_squares` returns it."""

    fit: tuple[Spec, float]

    def start(self, network: Network | None) -> ConicIterate[LinkDuals]:
        (spec, price), (block,) = self.fit, self.blocks
        options = replace(self.options, tol=0.9 * self.options.tol, callback=None)
        # A wide network that is now worse than none would take long to thin.
        useful = (
            each for each in self.earlier if spec.objective(spec.admit(each)) < spec.objective(spec.baseline)
        )
        solution = routes.solve(spec, options, next(useful, None))
        point, proof = self.score([block.atoms.admit(solution.network, block.free)]), solution.certificate
        duals = self.link_duals(
            Sampled(self.plain.proxies, (), ()), [proof.dual * (price / spec.alpha)], [price]
        )
        peak = (
            proof.peak / spec.alpha
            + 8 * UNIT_ROUNDOFF * row_norms(duals.multipliers[0]) @ block.atoms.radii()
        )
        return ConicIterate.of(point, replace(duals, peak=float(peak)), self._first_grids(point.measures))

    def goal(self, iterate: ConicIterate[LinkDuals], pricing: Pricing, trial: bool = False) -> float | None:
        """A dual whose peak is already proven needs no second proof."""
        proven = iterate.duals.peak <= self.tolerable_peak(iterate, 1.4 * self.options.tol)
        return None if proven else super().goal(iterate, pricing, trial)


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
    alpha = float(price * unit / curvatures.sum())
    return Spec.of(data, Scaling.of(data, standardize=False), proxy.networks, alpha=alpha), price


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
