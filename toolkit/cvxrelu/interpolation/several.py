"""Interpolation of least norm with several inputs.

It is solved as a `Problem` is, but its bound is in `several_bound.py`.
"""

from dataclasses import dataclass, replace

import cvxpy as cp

from cvxrelu.core import Data, NetworkSettings, Scaling
from cvxrelu.errors import InputError
from cvxrelu.interpolation import proof
from cvxrelu.interpolation.chords import distinct_rows
from cvxrelu.interpolation.several_bound import LeastNormProblem
from cvxrelu.modelling import NetworkVariable
from cvxrelu.modelling.plain_problem import PlainProblem
from cvxrelu.modelling.user_model import UserModel
from cvxrelu.problem import LossSpec, Options
from cvxrelu.refinement.stages import Stages

# Noisy data already takes over a minute at 200 points.
MAX_POINTS = 300


@dataclass(frozen=True, kw_only=True)
class LeastNorm(LeastNormProblem, UserModel):
    """The least-norm problem, whose networks are found as those of a user's `Problem` are."""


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
    certificate = spec.free.noted_in(solution.certificate)
    best = proof.Candidate(last.measure, certificate, rows)
    rounds = [(best, options.clock.elapsed)]
    result = proof.conclude(kind, settings, "conic", rounds, data, scaling, solution.status)
    result = replace(result, history=solution.history, estimated_gap=solution.estimated_gap)
    result.warn()
    return result
