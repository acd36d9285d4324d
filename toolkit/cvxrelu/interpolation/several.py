"""The least norm with several inputs: a `Problem` whose bound is a closed form, and so rests on no solver."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp

from cvxrelu.bounds.balance import Balance
from cvxrelu.bounds.interpolation import certify_dual, certify_margins, reconciled_bound
from cvxrelu.core import Certificate, Data, Result, Scaling, notices
from cvxrelu.errors import InputError
from cvxrelu.interpolation import proof
from cvxrelu.interpolation.chords import distinct_rows
from cvxrelu.modelling import NetworkVariable
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.user_model import LinkDuals, UserModel
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.problem import NetworkClass, Options, Spec
from cvxrelu.solvers.conic.iterate import ConicIterate
from cvxrelu.solvers.stages import Stages

MOST_POINTS = 300  # noisy data takes over a minute at 200


@dataclass(frozen=True, kw_only=True)
class LeastNorm(UserModel):
    """The network is to meet the targets of `spec`, or with `margins` to have at least those."""

    spec: Spec
    margins: bool

    def link_duals(self, sampled: Any, duals: Any, *rest: Any) -> LinkDuals:
        if self.margins:
            labels, balance = (
                self.spec.sample.targets,
                Balance(self.spec.sample.points, self.spec.free.columns),
            )
            duals = [balance.projected(duals[0] * (duals[0] * labels > 0))]
        return super().link_duals(sampled, duals, *rest)

    def bound(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        dual: Floats = iterate.duals.multipliers[0]
        return (certify_margins if self.margins else certify_dual)(self.spec, dual, pricing.peak)

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        return min(
            reconciled_bound(iterate.measure, certificate, self.spec.data, self.margins), iterate.objective
        )


def least_norm(
    data: Data, scaling: Scaling, networks: NetworkClass, options: Options, **record: Any
) -> Result:
    """Interpolate, or for the task "classify" find the greatest margin. `record` is as in `build_result`."""
    margins, scaled, rows = record["task"] == "classify", scaling.apply(data), distinct_rows(data, scaling)
    X, y = scaled.inputs[rows], scaled.targets[rows]
    if len(X) > MOST_POINTS:
        raise InputError(
            f"x has {len(X):,} distinct points; with several inputs the limit is {MOST_POINTS}. "
            "Use fit with a small alpha, or cvxrelu.Problem with a time_limit"
        )
    distinct = Data.checked(X, y)
    spec = Spec.of(distinct, Scaling.of(distinct, standardize=False), networks)
    f = NetworkVariable(X.shape[1], **vars(networks))
    met = cp.multiply(y, f(X)) >= 1 if margins else f(X) == y
    plain = PlainProblem(cp.Problem(cp.Minimize(f.norm()), [met]))
    solution, last = Stages(LeastNorm.of(plain, options, spec=spec, margins=margins)).solve()
    best = proof.Candidate(last.measure, solution.certificate, rows)
    record |= options.record()
    result = proof.conclude(
        [(best, options.clock.elapsed)], data, scaling, networks, solution.status, **record
    )
    result = replace(result, history=solution.history, estimated_gap=solution.estimated_gap)
    notices.warn(result)
    return result
