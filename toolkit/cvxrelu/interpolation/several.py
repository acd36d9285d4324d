"""Interpolation of least norm with several inputs.

It is solved as a `Problem` is, but its bound is the closed form in `bounds.py`, and so rests on no solver.
"""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp

from cvxrelu.bounds.balance import Balance
from cvxrelu.core import Certificate, Data, NetworkSettings, Scaling
from cvxrelu.errors import InputError
from cvxrelu.interpolation import proof
from cvxrelu.interpolation.bounds import certify_dual, certify_margins, reconciled_bound
from cvxrelu.interpolation.chords import distinct_rows
from cvxrelu.modelling import NetworkVariable
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.relaxation import LinkDuals
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.oracles import Pricing
from cvxrelu.problem import LossSpec, Options
from cvxrelu.refinement.conic import ConicIterate
from cvxrelu.refinement.stages import Stages

# Noisy data already takes over a minute at 200 points.
MAX_POINTS = 300


@dataclass(frozen=True, kw_only=True)
class LeastNorm(UserModel):
    """The model that minimises the norm of a network whose values are the targets of `spec`.

    With `margins`, the targets are labels of -1 or 1, and each value times its label must be at least 1.
    """

    spec: LossSpec
    margins: bool

    def link_duals(self, sampled: Any, duals: Any, *rest: Any) -> LinkDuals:
        """Return the dual point. For margins, q first gets its labels' signs and is made orthogonal to the
        free terms.
        """
        if self.margins:
            labels, balance = (
                self.spec.sample.targets,
                Balance(self.spec.sample.points, self.spec.free.columns),
            )
            duals = [balance.projected(duals[0] * (duals[0] * labels > 0))]
        return super().link_duals(sampled, duals, *rest)

    def bound(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        return (certify_margins if self.margins else certify_dual)(
            self.spec, iterate.duals.multipliers[0], pricing.peak
        )

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        return min(
            reconciled_bound(iterate.measure, certificate, self.spec.data, self.margins), iterate.objective
        )


def least_norm(
    kind: type[proof.R], settings: NetworkSettings, data: Data, scaling: Scaling, options: Options
) -> proof.R:
    """Interpolate the data or, if its targets are labels, find the greatest margin."""
    settings = replace(settings, **options.record())
    networks, margins = settings.networks, settings.loss_kind.classifies
    scaled, rows = scaling.apply(data), distinct_rows(data, scaling)
    X, y = scaled.inputs[rows], scaled.targets[rows]
    if len(X) > MAX_POINTS:
        raise InputError(
            f"x has {len(X):,} distinct points; with several inputs the limit is {MAX_POINTS}. "
            "Use fit with a small alpha, or cvxrelu.Problem with a time_limit"
        )
    distinct = Data.checked(X, y)
    spec = LossSpec.of(distinct, Scaling.of(distinct, standardize=False), networks)
    f = NetworkVariable(X.shape[1], **vars(networks))
    met = cp.multiply(y, f(X)) >= 1 if margins else f(X) == y
    plain = PlainProblem(cp.Problem(cp.Minimize(f.norm()), [met]))
    solution, last = Stages(LeastNorm.of(plain, options, spec=spec, margins=margins)).solve()
    best = proof.Candidate(last.measure, solution.certificate, rows)
    rounds = [(best, options.clock.elapsed)]
    result = proof.conclude(kind, settings, "conic", rounds, data, scaling, solution.status)
    result = replace(result, history=solution.history, estimated_gap=solution.estimated_gap)
    result.warn()
    return result
