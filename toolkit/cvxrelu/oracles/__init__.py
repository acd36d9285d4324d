"""Oracles: a dual vector goes in; violating nodes and a proven bound come out.

For a vector q on the data, the dual variable is p(node) = sum_k q_k relu(node . (x_k, 1)).
"""

from dataclasses import dataclass
from typing import Protocol

from cvxrelu.arrays import Floats


@dataclass(frozen=True)
class Pricing:
    """An oracle's answer.

    Attributes
    ----------
    nodes : (M, d + 1) array
        Local maxima of |p| above the threshold, the largest first.
    values : (M,) array
        p at those nodes.
    peak : float
        A proven upper bound on |p| over all nodes, rounding included.
    """

    nodes: Floats
    values: Floats
    peak: float


class Oracle(Protocol):
    """Searches all nodes for those where |p| exceeds a threshold."""

    def __call__(self, dual: Floats, threshold: float) -> Pricing: ...
