"""What a saved result claims, and the exact check of it. Every inexact step rounds against the claim."""

import math
from dataclasses import dataclass
from fractions import Fraction

from .duality import lower_bound
from .exact import dot, require, shown
from .network import Evaluated, evaluate
from .problem import ExactProblem
from .reading import Fields

_LIMITS = ("iteration_limit", "time_limit", "proof_limit", "stalled")


@dataclass(frozen=True)
class Proof:
    """The claims that were proved. `epsilon` is present for interpolation."""

    problem: str
    objective: float
    lower_bound: float
    epsilon: float | None = None

    @property
    def gap(self) -> float:
        """(objective - lower_bound) / objective."""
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
    one = network.one * problem.y_one
    residuals = [
        y * network.one - f * problem.y_one for f, y in zip(network.values, problem.targets, strict=True)
    ]
    alpha, epsilon, actual, rounding, noise = None, None, network.norm, Fraction(0), Fraction(0)
    if problem.task == "fit":
        alpha = Fraction(settings.numbers("alpha"))
        require(alpha > 0, "alpha is not positive")
        actual = problem.loss(residuals, one) + alpha * network.norm
        rounding, noise = _allowances(problem, network, actual)
    else:
        epsilon = certificate.numbers("epsilon")
        require(
            len(residuals) == len(file.part("data").take("weights", list)),
            "a row to interpolate has weight 0",
        )
        miss = Fraction(max(map(abs, residuals)), one) * Fraction(problem.target_scale)
        require(
            miss <= epsilon,
            f"the network misses the data by {shown(miss)}, more than the claimed {epsilon!r}",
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

    require(status in ("optimal", *_LIMITS), f"the status {status!r:.40} cannot be that of this problem")
    gap = Proof("", objective, bound).gap
    closed = status == "optimal" or objective <= certificate.numbers("gap_floor")
    met = gap <= settings.numbers("tol") + 1e-15 or objective <= noise
    require(met or not closed, f"the status is optimal, or the gap is shown as 0, but it is {gap:.2g}")
    require(actual < 1e300, "the objective is above 1e300")
    ceiling = objective if actual <= objective else math.nextafter(float(actual), math.inf)
    return Proof(problem.describe(alpha), ceiling, bound, epsilon)


def _allowances(problem: ExactProblem, network: Evaluated, actual: Fraction) -> tuple[Fraction, Fraction]:
    """Return how far the claimed objective may be below the true one, and an objective whose gap counts as 0.

    For least squares the claim is rounded up, and the second is that of some 30 roundings of y and the affine term.
    With other losses it is a plain floating-point sum, and a solver leaves residuals of up to 1e-9 of y's range.
    Terms that cancel would stretch those at will, so they count only up to a million times that range.
    """
    one = network.one * problem.y_one
    sizes = [
        abs(y) * network.one + problem.y_one * size
        for y, size in zip(problem.targets, network.sizes, strict=True)
    ]
    if not problem.limits:
        return Fraction(0), problem.loss(sizes, one << 48)
    steepest = Fraction(max(max(-low, high) for low, high in problem.limits), problem.s_one)
    farthest = Fraction(max(sum(map(abs, z)) for z in problem.points), problem.one)
    terms = Fraction(dot(problem.weights, sizes), problem.w_one * one) + 2 * farthest * network.norm
    largest = max(map(abs, problem.targets))
    spread = max(problem.targets) - min(problem.targets) or largest or problem.y_one
    most = 2 * largest + (spread << 20)
    terms = min(terms, Fraction(most, problem.y_one))
    noise = max(problem.loss([sign * 2 * most] * len(sizes), problem.y_one << 48) for sign in (1, -1))
    return (actual + (min(steepest, terms) if problem.curved else steepest) * terms) / 10**14, noise
