"""What to tell the user about a solve of a `Problem` that did not finish."""

import math

import numpy as np

from cvxrelu.core import Status
from cvxrelu.core.notices import Advice
from cvxrelu.modelling.solving import Outcome
from cvxrelu.modelling.user_model import UserModel

# A solver cannot resolve quantities whose sizes differ by more than this factor.
_MAX_RATIO = 1e6


def advice(model: UserModel, outcome: Outcome) -> Advice:
    """Return advice for each status of an unfinished solve."""
    cause = _cause(model, outcome)
    if math.isfinite(outcome.iterate.objective):
        has_bound = outcome.solution.certificate.lower_bound > -math.inf
        return {Status.STALLED: (cause + ", or raise tol" * has_bound,)}
    none = "no feasible network was found, and none was ruled out; "
    causes = {Status.TIME_LIMIT: "raise time_limit", Status.ITERATION_LIMIT: "raise max_rounds"}
    return {
        status: (none + causes.get(status, cause),)
        for status in (*causes, Status.PROOF_LIMIT, Status.STALLED)
    }


def _cause(model: UserModel, outcome: Outcome) -> str:
    """Return the likeliest cause of a stall, with its remedy."""
    plain, point, feasible = model.plain, outcome.iterate.point, math.isfinite(outcome.iterate.objective)
    if outcome.spoiled:
        offset = max(np.abs(each.origin).max() for each in (*plain.proxies, *plain.others))
        return f"beside an offset of {offset:.1g}, a network cannot hold enough digits; subtract the offset from y"
    if model.options.cvxpy_solver != "CLARABEL":
        return (
            f"the solver {model.options.solver} may not be accurate enough; leave solver out to use CLARABEL"
        )
    if model.solver_settings:
        return f"the solver may not be accurate enough with {model.solver_settings}; leave those options out"
    for proxy in plain.proxies:
        inputs = proxy.atoms.points[:, :-1]
        ranges = np.ptp(inputs, axis=0)
        if ((np.abs(inputs).max(axis=0) > _MAX_RATIO * ranges) & (ranges > 0)).any():
            return (
                f"the points of {proxy.owner.name} lie far from 0 beside their range; subtract their offset"
            )
    heights = [
        np.abs(proxy.observations.of(network) / proxy.scales(proxy.observations)).max()
        for proxy, network in zip(plain.proxies, model.networks(point.measures), strict=True)
    ]
    if (
        feasible
        and max(heights) > _MAX_RATIO * plain.unit
        and outcome.solution.certificate.lower_bound == -math.inf
    ):
        return "the networks grow far beyond the problem's constants, so it may be unbounded; constrain their values"
    if max(sizes := [plain.unit, *plain.sizes]) > _MAX_RATIO * min(sizes):
        ratio = max(sizes) / min(sizes)
        return f"the constraints' constants differ in size by a factor of {ratio:.0g}; drop or tighten the extreme ones"
    if not feasible:
        return "the constraints may contradict one another, or leave no room; loosen them"
    if not plain.parts:
        return "the solver cannot resolve this objective more closely; write it with simpler atoms"
    return "the problem is too degenerate for the solver; drop constraints that others imply, or loosen tight ones"
