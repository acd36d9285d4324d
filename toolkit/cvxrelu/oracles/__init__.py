"""Oracles: a dual vector goes in; violating nodes and a proven bound come out.

For a vector q on the data, the dual variable is
p(node) = sum_k q_k sigma(node . (x_k, 1)), for the activation sigma.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from cvxrelu.numerics import Floats


@dataclass(frozen=True)
class Pricing:
    """An oracle's answer.

    Attributes
    ----------
    nodes : (M, d + 1) array
        Local maxima of |p| above the threshold, the largest first.
    values : (M,) or (M, m) array
        p at those nodes.
    peak : float
        A proven upper bound on |p| over all nodes, rounding included.
    found : float
        The largest |p| that was seen. It is no bound.
    exhausted : bool
        Whether a proof of a lower peak was tried and is out of reach.
    work : float
        About what the search cost, in the units of `proof_budget`.
    """

    nodes: Floats
    values: Floats
    peak: float
    found: float
    exhausted: bool = False
    work: float = 0.0


class Oracle(ABC):
    """Searches all nodes for those where |p| exceeds a threshold."""

    exact = True
    """Whether a search already gives a tight peak, so that `prove` has nothing to add."""

    @abstractmethod
    def __call__(self, dual: Floats, threshold: float, near: Floats | None = None) -> Pricing:
        """Search, paying special attention to the nodes `near`."""

    def prove(self, dual: Floats, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        """Try to bring the peak down to `goal`. Any nodes found on the way are added."""
        return pricing
