"""The bound of the least norm with several inputs. It is the closed form in `bounds.py`, so it rests on no solver."""

from dataclasses import dataclass
from typing import Any

from cvxrelu.bounds.balance import Balance
from cvxrelu.core import Certificate
from cvxrelu.interpolation.bounds import certify_dual, certify_margins, reconciled_bound
from cvxrelu.modelling.relaxation import LinkDuals, Relaxation
from cvxrelu.oracles import Pricing
from cvxrelu.problem import LossSpec
from cvxrelu.refinement.conic import ConicIterate


@dataclass(frozen=True, kw_only=True)
class LeastNormProblem(Relaxation):
    """The problem of minimising the norm of a network whose values are the targets of `spec`.

    With `margins`, the targets are labels of -1 or 1, and each value times its label must be at least 1.
    """

    spec: LossSpec
    margins: bool

    def link_duals(self, sampled: Any, duals: Any, *rest: Any) -> LinkDuals:
        """Return the dual point.

        For margins, q first gets its labels' signs and is made orthogonal to the free terms.
        """
        if self.margins:
            labels = self.spec.sample.targets
            balance = Balance(self.spec.sample.points, self.spec.free.columns)
            duals = [balance.projected(duals[0] * (duals[0] * labels > 0))]
        return super().link_duals(sampled, duals, *rest)

    def bound(self, iterate: ConicIterate[LinkDuals], pricing: Pricing) -> Certificate:
        certify = certify_margins if self.margins else certify_dual
        return certify(self.spec, iterate.duals.multipliers[0], pricing.peak)

    def reconcile(self, iterate: ConicIterate[LinkDuals], certificate: Certificate) -> float:
        return min(
            reconciled_bound(iterate.measure, certificate, self.spec.data, self.margins), iterate.objective
        )
