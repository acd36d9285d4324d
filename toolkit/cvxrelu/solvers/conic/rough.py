"""Rough solves for other losses and for shapes, of which only the network's predictions matter."""

import math

from cvxrelu.bounds.lagrangian import Lagrangian
from cvxrelu.core import Certificate, Status
from cvxrelu.numerics import Floats
from cvxrelu.oracles import Pricing
from cvxrelu.refinement.conic import ConicIterate, ConicProblem
from cvxrelu.refinement.losses import LossDuals
from cvxrelu.solvers.conic.interior import InteriorModel
from cvxrelu.solvers.conic.loss_model import LossModel
from cvxrelu.solvers.conic.softmax import SoftmaxModel

# A solve has settled once a round gains less than this share of `tol`.
_NEGLIGIBLE_SHARE_OF_TOL = 1e-3


class _Rough(LossModel):
    """A model that proves only the bound 0, and ends once it estimates that less than `tol` is left to gain.

    If the peak exceeds alpha by some share, a network can gain about that share of its penalty. The bound of
    most losses gives up that share of the whole objective, so waiting for it would take twice as many rounds.
    Where a shape binds, the peak stays high for many more rounds, so a solve also ends once its objective settles.
    """

    max_pruning_tol = 1e-3

    def certify(self, iterate: ConicIterate[LossDuals], pricing: Pricing) -> Certificate:
        return Certificate(0.0, iterate.dual.q, pricing.peak, iterate.threshold, gap_floor=self.gap_floor)

    def balanced(self, lagrangian: Lagrangian, multipliers: Floats) -> Floats:
        """Leave the multipliers as the solver gave them, since no bound will rest on them."""
        return multipliers

    def tolerable_peak(self, iterate: ConicIterate[LossDuals], tol: float) -> float:
        return ConicProblem.tolerable_peak(self, iterate, tol)

    def verdict(self, iterate: ConicIterate[LossDuals], pricing: Pricing, gap: float) -> Status | None:
        can_estimate = self.convex and self.oracle.exact and iterate.duals.multipliers.any()
        has_settled = (
            iterate.gain <= _NEGLIGIBLE_SHARE_OF_TOL * self.options.tol * abs(iterate.objective) < math.inf
        )
        if can_estimate and (has_settled or self.goal(iterate, pricing)):
            return Status.STATIONARY
        return super().verdict(iterate, pricing, gap)


class RoughInteriorModel(_Rough, InteriorModel):
    """The rough version of the route "interior-point"."""

    # This still tells most weights that are 0 from the others.
    accuracy = 1e-6


class RoughSoftmaxModel(_Rough, SoftmaxModel):
    """The rough version of the route "barrier"."""
