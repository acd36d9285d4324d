"""Check the claims of a saved result. Every inexact step rounds so as to make the claim harder to prove."""

import math
from dataclasses import dataclass
from fractions import Fraction

from .duality import lower_bound
from .exact import dot, require, shown
from .network import Evaluated, evaluate
from .problem import ExactProblem
from .reading import Fields

_UNFINISHED_STATUSES = ("iteration_limit", "time_limit", "proof_limit", "stalled")


@dataclass(frozen=True)
class Proof:
    """The claims that were proved.

    For an interpolation, `epsilon` bounds the distance between the network and every y. For a fit it is None.
    """

    problem: str
    objective: float
    lower_bound: float
    epsilon: float | None = None

    @property
    def gap(self) -> float:
        """The relative gap, (objective - lower_bound) / objective."""
        return max(1 - self.lower_bound / self.objective, 0.0) if self.objective else 0.0

    def __str__(self) -> str:
        near = "" if self.epsilon is None else f", and it is within {self.epsilon!r} of every y"
        return (
            f"proved, for {self.problem}:\n"
            f"  the network's objective is at most {self.objective!r}{near}\n"
            f"  no {'network' if self.epsilon is None else 'exact interpolant'} of any width is below "
            f"{self.lower_bound!r} (gap {self.gap:.2g})"
        )


def check(file: Fields) -> Proof:
    """Prove that the objective is not below the network's, and that the lower bound holds for all networks."""
    settings, certificate, status = file.part("settings"), file.part("certificate"), file.take("status", str)
    problem = ExactProblem(file)
    objective, bound = file.numbers("objective"), certificate.numbers("lower_bound")
    network = evaluate(file.part("solution"), problem)
    denominator = network.denominator * problem.y_denominator
    residuals = [
        y * network.denominator - f * problem.y_denominator
        for f, y in zip(network.values, problem.targets, strict=True)
    ]
    alpha, epsilon, actual, rounding, negligible = None, None, network.norm, Fraction(0), Fraction(0)
    if problem.task == "fit":
        alpha = Fraction(settings.numbers("alpha"))
        require(alpha > 0, "alpha is not positive")
        actual = problem.loss(residuals, denominator) + alpha * network.norm
        rounding, negligible = _allowances(problem, network, actual)
    else:
        epsilon = certificate.numbers("epsilon")
        require(
            len(residuals) == len(file.part("data").take("weights", list)),
            "a row to interpolate has weight 0",
        )
        violation = Fraction(max(map(abs, residuals)), denominator) * Fraction(problem.target_scale)
        require(
            violation <= epsilon,
            f"the network misses the data by {shown(violation)}, more than the claimed {epsilon!r}",
        )
    require(
        actual - rounding <= objective,
        f"the network's objective is {shown(actual)}, above the claimed {objective!r}",
    )
    proved = lower_bound(problem, alpha)
    require(
        bound <= proved, f"the certificate proves a bound of {shown(proved)}, below the claimed {bound!r}"
    )
    require(bound <= objective, "the lower bound is above the objective")

    require(
        status in ("optimal", *_UNFINISHED_STATUSES),
        f"the status {status!r:.40} cannot be that of this problem",
    )
    gap = Proof("", objective, bound).gap
    claims_no_gap = status == "optimal" or objective <= certificate.numbers("gap_floor")
    met = gap <= settings.numbers("tol") + 1e-15 or objective <= negligible
    require(met or not claims_no_gap, f"the status is optimal, or the gap is shown as 0, but it is {gap:.2g}")
    require(actual < 1e300, "the objective is above 1e300")
    upper_bound = objective if actual <= objective else math.nextafter(float(actual), math.inf)
    return Proof(problem.describe(alpha), upper_bound, bound, epsilon)


def _allowances(problem: ExactProblem, network: Evaluated, actual: Fraction) -> tuple[Fraction, Fraction]:
    """Return two allowances for rounding in a fit.

    The first is how far the claimed objective may be below the true one. The second is an objective so small
    that its gap counts as 0.

    For least squares the claimed objective is rounded up, so the first is 0. The second is then the loss of
    residuals as large as some 30 roundings of y and the affine term.

    With other losses the claimed objective is a plain floating-point sum, and a solver leaves residuals of up
    to 1e-9 of the range of y. A file could inflate both allowances at will with large terms that cancel, so
    terms count only up to about a million times that range.
    """
    denominator = network.denominator * problem.y_denominator
    sizes = [
        abs(y) * network.denominator + problem.y_denominator * size
        for y, size in zip(problem.targets, network.affine_sizes, strict=True)
    ]
    if not problem.slope_limits:
        return Fraction(0), problem.loss(sizes, denominator << 48)
    steepest = Fraction(max(max(-low, high) for low, high in problem.slope_limits), problem.s_denominator)
    farthest = Fraction(max(sum(map(abs, z)) for z in problem.points), problem.x_denominator)
    terms = (
        Fraction(dot(problem.weights, sizes), problem.w_denominator * denominator)
        + 2 * farthest * network.norm
    )
    largest = max(map(abs, problem.targets))
    spread = max(problem.targets) - min(problem.targets) or largest or problem.y_denominator
    max_terms = 2 * largest + (spread << 20)
    terms = min(terms, Fraction(max_terms, problem.y_denominator))
    negligible = max(
        problem.loss([sign * 2 * max_terms] * len(sizes), problem.y_denominator << 48) for sign in (1, -1)
    )
    return (
        actual + (min(steepest, terms) if problem.is_quadratic else steepest) * terms
    ) / 10**14, negligible
