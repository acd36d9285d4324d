"""What a solve has proved."""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

from cvxrelu.numerics import Floats


@dataclass(frozen=True)
class LocalCertificate:
    """The conditions under which a network is a local minimum for a concave penalty.

    This is Theorem 4 of Pieper and Petrosyan. Below, p is the dual variable of the network's own
    residual, A holds the neurons' activations and the free terms, and W the sample weights.

    Attributes
    ----------
    stationarity : float
        The largest |p(node) - alpha phi'(|c|) sign(c)| / alpha over the neurons, or the share of
        J that a Newton step in the outer weights would gain, if that is larger.
    tolerance : float
        The most that `stationarity` may be.
    curvature : float
        The least eigenvalue of A'WA + alpha diag(phi''), scaled by the diagonal of A'WA, less a
        margin for rounding. It must be positive.
    slack : float
        1 - S / alpha, for a proven S >= max |p| over all nodes. It must be positive.
    strongly_concave : bool
        Whether the penalty meets (A2).
    """

    stationarity: float
    tolerance: float
    curvature: float
    slack: float
    strongly_concave: bool

    @property
    def failures(self) -> tuple[str, ...]:
        """The conditions that fail, in words."""
        conditions = {
            "the outer weights are not stationary": self.stationarity <= self.tolerance,
            "the Hessian in the outer weights is not positive definite": self.curvature > 0,
            "the dual variable is not strictly below alpha": self.slack > 0,
            "the penalty does not meet (A2)": self.strongly_concave,
        }
        return tuple(failure for failure, met in conditions.items() if not met)

    @property
    def holds(self) -> bool:
        """Whether every condition is met."""
        return not self.failures

    @property
    def stationary(self) -> bool:
        """Whether the first-order conditions hold, to `tolerance`."""
        return self.stationarity <= self.tolerance and self.slack >= -self.tolerance


@dataclass(frozen=True, eq=False)
class Certificate:
    """A lower bound on the objective of every network, with the evidence for it.

    Attributes
    ----------
    lower_bound : float
    dual : (K,) array
        The vector q that proves the bound, one entry for each row of the data.
    peak : float
        A proven S >= max |sum_k q_k activation(node . (x_k, 1))| over all nodes.
    threshold : float
        The bound is that of the l1 problem with this weight on the norm: alpha for l1, and
        alpha phi(M) / M for a concave penalty, where M bounds the weights of any better network.
        For interpolation it is 1.
    gap_floor : float
        An objective no larger than this is rounding noise, and its gap counts as 0.
    basis : str
        What the bound rests on.
    local : LocalCertificate or None
        Present for a concave penalty.
    eta : (K,) array or None
        For interpolation, the dual function at each row. Where it is present the bound rests on it,
        and `dual` is only its rounded second difference.
    epsilon : float or None
        How far the network misses its constraints: a proven bound for interpolation, and as measured
        for a shape or a `Problem`.
    masses : (P, 2) array or None
        For a shape, rows (x, q) that join those of the data in p. They stand for its conditions.
        With several inputs, a third column says which input x is.
    """

    lower_bound: float
    dual: Floats
    peak: float
    threshold: float
    gap_floor: float
    basis: str = "floating point with rounding margins"
    local: LocalCertificate | None = None
    eta: Floats | None = None
    epsilon: float | None = None
    masses: Floats | None = None

    def __repr__(self) -> str:
        local = "" if self.local is None else f", local conditions {'hold' if self.local.holds else 'fail'}"
        return f"Certificate(lower_bound={rounded_down(self.lower_bound)}, basis={self.basis!r}{local})"


def rounded_down(bound: float, digits: int = 10) -> str:
    """Print a lower bound so that it is still one."""
    return f"{Context(prec=digits, rounding=ROUND_FLOOR).create_decimal(bound):g}"


def relative_gap(objective: float, lower_bound: float, floor: float) -> float:
    """Return (objective - lower_bound) / |objective|: never negative, and 0 if both are within floor of 0."""
    if not math.isfinite(objective) or math.isnan(lower_bound):
        return math.inf
    if lower_bound >= objective or max(abs(objective), -lower_bound) <= floor:
        return 0.0
    return (objective - lower_bound) / abs(objective) if objective else math.inf
