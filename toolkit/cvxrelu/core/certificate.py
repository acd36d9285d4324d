"""What a solve has proved."""

import math
from dataclasses import KW_ONLY, dataclass
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context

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
        The smallest eigenvalue of A'WA + alpha diag(phi''), scaled by the diagonal of A'WA, less a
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
        """Whether the first-order conditions hold, to within `tolerance`."""
        return self.stationarity <= self.tolerance and self.slack >= -self.tolerance


@dataclass(frozen=True, eq=False)
class Bound:
    """A proven lower bound on the objective of every network that a task allows.

    Attributes
    ----------
    lower_bound : float
    gap_floor : float
        An objective no larger than this is rounding noise, and its gap counts as 0.
    basis : str
        What the bound rests on.
    epsilon : float or None
        How far the network violates its constraints. This is a proven bound for interpolation, and a measured
        value for a shape or a `Problem`.
    """

    lower_bound: float
    _: KW_ONLY
    gap_floor: float = 0.0
    basis: str = "floating point with rounding margins"
    epsilon: float | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(lower_bound={rounded_down(self.lower_bound)}, basis={self.basis!r})"


@dataclass(frozen=True, eq=False)
class Certificate(Bound):
    """A `Bound` that weak duality proves, with the evidence for it.

    Attributes
    ----------
    dual : (K,) array
        The vector q that proves the bound, with one entry for each row of the data.
    peak : float
        A proven S >= max |sum_k q_k activation(node . (x_k, 1))| over all nodes.
    threshold : float
        The bound is that of the l1 problem with this weight on the norm. The weight is alpha for l1 and 1 for
        interpolation. For a concave penalty it is alpha phi(M) / M, where M bounds the weights of any better
        network.
    local : LocalCertificate or None
        The conditions for a local minimum, if the penalty is concave.
    eta : (K,) array or None
        For interpolation, the dual function at each row. Where it is present the bound rests on it,
        and `dual` is only its rounded second difference.
    masses : (P, 2) array or None
        For a shape, rows (x, q) that stand for its conditions and are added to the data's in the dual
        variable p. With several inputs, a third column says which input x is.
    method : str
        The argument behind `lower_bound`. "duality" is the l1 bound at `threshold`. The other two are for a
        concave penalty, where `dual`, `peak` and `threshold` then prove only a weaker bound. "dynamic
        program" is for least squares with one input, and can be tight. "total norm" is Lemma 2 of Pieper and
        Petrosyan, which is loose.
    """

    dual: Floats
    peak: float
    threshold: float
    local: LocalCertificate | None = None
    eta: Floats | None = None
    masses: Floats | None = None
    method: str = "duality"

    @property
    def can_be_tight(self) -> bool:
        """Whether the `method` can come close to the optimum even if the penalty is concave."""
        return self.method == "dynamic program"

    def __repr__(self) -> str:
        local = "" if self.local is None else f", local conditions {'hold' if self.local.holds else 'fail'}"
        return f"{super().__repr__()[:-1]}{local})"


def rounded_down(bound: float, digits: int = 10) -> str:
    """Format a lower bound, rounding it down so that the printed number is still a lower bound."""
    return f"{float(Context(prec=digits, rounding=ROUND_FLOOR).create_decimal(bound)):.{digits}g}"


def percent(share: float, rounding: str = ROUND_HALF_EVEN) -> str:
    """Format a share as a percentage with two digits, and without an exponent."""
    context = Context(prec=2, rounding=rounding)
    return f"{context.normalize(context.scaleb(context.create_decimal(share), 2)):f}%"


def relative_gap(objective: float, lower_bound: float, floor: float) -> float:
    """Return (objective - lower_bound) / |objective|.

    The gap is never negative, and it is 0 if both numbers are within `floor` of 0.
    """
    if not math.isfinite(objective) or math.isnan(lower_bound):
        return math.inf
    if lower_bound >= objective or max(abs(objective), -lower_bound) <= floor:
        return 0.0
    return (objective - lower_bound) / abs(objective) if objective else math.inf
