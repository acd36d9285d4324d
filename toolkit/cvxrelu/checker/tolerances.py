"""Every allowance for rounding that the checker makes.

None of them enters a number that is printed as proved. They decide only whether the file's status and its
own figure for the objective are accepted. They depend on the problem alone, and never on a network or a
certificate. Each is a plain float, because it is a convention and no bound.
"""

from collections.abc import Sequence
from fractions import Fraction

from .exact import as_float
from .losses import ExactLoss
from .problem import LINKED_LOSSES, ExactProblem
from .shapes import ExactShape

# A tolerance on the gap that is below this one cannot be told from rounding.
MIN_TOL = 1e-14
# An audit accepts a network that misses its constraints by this share of the size of y.
AUDIT_ACCURACY = 1e-6
_SOLVER_ACCURACY = 1e-9
_SHAPE_ACCURACY = 1e-6


def noise_floor(loss: ExactLoss, is_polished: bool) -> float:
    """Return an objective so small that it is rounding noise, and its relative gap means nothing.

    It is the loss of residuals of some roundings of each y, or of more if a free slope can cancel against the
    constant. Unless the fit `is_polished`, a solver also leaves a share of each y's distance from the mean.
    """
    problem = loss.problem
    if problem.is_least_norm:
        return 0.0
    weights = [w / problem.w_denominator for w in problem.weights]
    if loss.name in LINKED_LOSSES:
        counts = sum(
            w * (y / problem.y_denominator) for w, y in zip(weights, problem.targets[0], strict=True)
        )
        return counts * _SOLVER_ACCURACY**2 if loss.name == "poisson" else _SOLVER_ACCURACY
    rounding = 2.0**-36 if problem.task == "breakpoints" else 2.0**-38 if problem.free[0] else 2.0**-44
    floor = 0.0
    for column in problem.targets:
        rows = [(w, y / problem.y_denominator) for w, y in zip(weights, column, strict=True)]
        mean = sum(w * y for w, y in rows)
        for w, y in rows:
            residual = rounding * abs(y) + (0 if is_polished else _SOLVER_ACCURACY * abs(y - mean))
            floor += w * (residual**2 / 2 if loss.is_quadratic else residual)
    return floor


def objective_error(loss: ExactLoss, objective: Fraction, floor: float, is_rounded_up: bool) -> Fraction:
    """Return how far a file's figure for an objective may be from the exact `objective`.

    A figure that `is_rounded_up` gets a few roundings, which the first release needs. Any other is a plain
    floating-point sum over residuals that carry the noise of `floor`.
    """
    if is_rounded_up:
        return objective / 2**50
    has_cross_term = loss.is_quadratic or loss.name == "poisson"
    cross_term = 2 * as_float(objective, True) ** 0.5 * floor**0.5 if has_cross_term else 0
    return objective * Fraction(_SOLVER_ACCURACY) + Fraction(floor + cross_term)


def allowed_data_violation(problem: ExactProblem, tol: float) -> Fraction:
    """Return how far an optimal network of least norm may be from its constraints, in the caller's units."""
    low, high = (
        Fraction(pick(problem.targets[0]), problem.y_denominator) * Fraction(problem.scales[-1])
        + Fraction(problem.shifts[-1])
        for pick in (min, max)
    )
    return Fraction(max(tol, 1e-12)) * (high - low) + max(-low, high) / 2**46


def allowed_shape_violation(problem: ExactProblem, shapes: Sequence[ExactShape]) -> Fraction:
    """Return how far a network may be from its shapes, in the problem's units.

    It is a share of the range that the targets and the shapes force on the network's values.
    """
    pairs = zip(problem.weights, problem.targets[0], strict=True)
    rows = [(w / problem.w_denominator, y / problem.y_denominator) for w, y in pairs]
    mean = sum(w * y for w, y in rows)
    centre, spread = Fraction(mean), Fraction(sum(w * (y - mean) ** 2 for w, y in rows) ** 0.5)
    # Log odds and log means are of order 1 to 10, whatever the targets are.
    if problem.loss_name in LINKED_LOSSES:
        centre, spread = Fraction(0), Fraction(10)
    sizes = [spread, abs(centre) / 10**4]
    for shape in shapes:
        sizes += [abs(y - centre) for _, y in shape.through]
        sizes += [sign * (limit - centre) for sign, limit in shape.values]
        sizes += [sign * limit * (shape.end - shape.start) for sign, limit in shape.slopes]
    return Fraction(_SHAPE_ACCURACY) * (max(sizes) or 1)
