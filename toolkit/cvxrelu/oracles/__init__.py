"""The interface of the oracles, which find nodes that violate the dual constraint and prove a bound on |p|.

For a dual vector q, with one entry for each data point x_k, and the activation sigma, the dual variable is
    p(node) = sum_k q_k sigma(node . (x_k, 1)).

With several outputs, q_k and p are vectors, and |p| is the Euclidean norm. The files of this folder write K
for the number of data points, m for the number of outputs, D = d + 1 for the number of entries of a node, and
u for the unit roundoff.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from cvxrelu.numerics import Floats


@dataclass(frozen=True)
class Dual:
    """The linear functional whose value on a neuron is the dual variable p. Every oracle takes one.

    Most often it is only the vector q on the oracle's own points. Shapes and constraints on intervals act at points
    that change from round to round, so their functional brings its points with it.

    Attributes
    ----------
    q : (K,) or (K, m) array
    x : (K,) array, optional
        The value of the one input at which each entry of q acts, for an oracle that has no points of its own.
    orders : (K,) array, optional
        The order of the derivative on which each entry acts, with -1 for an antiderivative. By default it is 0.
    parts : dict
        For an oracle that combines others, the functional of each one that does not share this one.
    """

    q: Floats
    x: Floats | None = None
    orders: Floats | None = None
    parts: Mapping[int, "Dual"] = field(default_factory=dict)

    @classmethod
    def of_masses(cls, masses: Floats) -> Self:
        """Return the functional of rows (x, order, q), as `Observations.masses` gives them."""
        return cls(masses[:, 2:], masses[:, 0], masses[:, 1])

    def part(self, index: int) -> "Dual":
        """Return the functional for one of the oracles that a combined oracle holds."""
        return self.parts.get(index, self)


@dataclass(frozen=True)
class Pricing:
    """The answer of an oracle: the nodes at which |p| is large, and a proven bound on |p|.

    Attributes
    ----------
    nodes : (M, d + 1) array
        Local maxima of |p| above the threshold, the largest first.
    values : (M,) or (M, m) array
        The values of p at those nodes.
    peak : float
        A proven upper bound on |p| over all nodes, rounding included.
    largest_seen : float
        The largest |p| that the search saw. It is not an upper bound.
    exhausted : bool
        Whether the oracle tried to prove a lower peak and found that proof out of reach.
    work : float
        The approximate cost of the search, in the units of `proof_budget`.
    """

    nodes: Floats
    values: Floats
    peak: float
    largest_seen: float
    exhausted: bool = False
    work: float = 0.0


class Oracle(ABC):
    """A search over all nodes for those at which |p| exceeds a threshold."""

    exact = True
    """This is true if a search already gives a tight peak, so that `prove` has nothing to add."""

    @abstractmethod
    def __call__(self, dual: Dual, threshold: float, near: Floats | None = None) -> Pricing:
        """Return nodes at which |p| exceeds `threshold`, and a proven peak, for the functional `dual`.

        An oracle that searches locally pays special attention to the nodes in `near`.
        """

    def prove(self, dual: Dual, threshold: float, pricing: Pricing, goal: float) -> Pricing:
        """Try to prove |p| <= `goal`, and return `pricing` with the lowest peak that was proved.

        `pricing` is the answer of a search with the same `dual` and `threshold`. Any nodes that the proof
        finds are added to it.
        """
        return pricing
