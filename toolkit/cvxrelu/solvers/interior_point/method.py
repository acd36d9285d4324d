"""Mehrotra's predictor-corrector iteration."""

from collections.abc import Sequence

import numpy as np

from cvxrelu.numerics.arrays import Floats
from cvxrelu.numerics.clock import Clock
from cvxrelu.solvers.interior_point.gram import Gram
from cvxrelu.solvers.interior_point.terms import SmoothTerms, Terms, Units, joined

MAX_ITERATIONS = 100
# Each Newton step has a ridge penalty of this relative size, so that it can be solved even if columns are
# linearly dependent.
_RIDGE = 1e-7
# A Cholesky factor is used only if every pivot keeps this share of its entry in the Gram matrix. A solve to a loose
# tolerance needs fewer digits, so its share is `_PIVOT_TIMES_TOL` / tol if that is less.
_MIN_PIVOT, _PIVOT_TIMES_TOL = 1e-9, 1e-19


def minimise(
    groups: Sequence[Terms],
    unknowns: Floats,
    units: Units,
    tol: float,
    clock: Clock,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Floats, int]:
    """Minimise the sum of all terms in `groups`, and return the solution and the number of iterations.

    The method starts from `unknowns`. It stops once the duality gap is at most `tol` relative to the
    objective, or at the limit on iterations or time, or if a step is not finite. The first group must be the
    loss on the data. Afterwards, the multipliers of each group are its weights * slopes.
    """
    squares = groups[0].forms.gram(groups[0].weights).whole_diagonal()
    ridge = Gram(diagonal=_RIDGE**2 * units.slope / units.value * np.where(squares > 1e-200, squares, 1))
    groups, min_pivot = joined(groups), min(_MIN_PIVOT, _PIVOT_TIMES_TOL / tol)
    for terms in groups:
        terms.start(terms.forms(unknowns), units)
    gap = sum(terms.gap() for terms in groups)
    barriers, infeasibility, iterations = sum(terms.barriers for terms in groups), 1.0, 0
    while iterations < max_iterations and not clock.expired:
        weighted = [(terms, terms.weights * terms.curvatures()) for terms in groups]
        hessian = Gram.total([ridge, *(terms.forms.gram(weights) for terms, weights in weighted)])
        solve, barrier, iterations = hessian.solver(min_pivot), 0.0, iterations + 1
        for _ in range(2 if barriers else 1):
            first, *others = (
                terms.forms.transposed(weights * terms.targets(barrier)) for terms, weights in weighted
            )
            step = solve(sum(others, first))
            length = min(terms.max_step_length(terms.forms(step)) for terms in groups)
            if barriers and not barrier:
                predicted_gap = sum(terms.gap(min(length, 1)) for terms in groups)
                barrier = max(min(max(predicted_gap / gap, 1e-2), 1) ** 3 * gap / barriers, 1e-300)
        if not np.isfinite(step).all():
            break
        length = min(1.0, 0.995 * length) if barriers else length
        if isinstance(groups[0], SmoothTerms):
            length = groups[0].backtrack(length)
        for terms in groups:
            terms.move(length)
        unknowns, infeasibility = unknowns + length * step, infeasibility * (1 - length)
        gap = sum(terms.gap() for terms in groups)
        if infeasibility <= tol:
            size = abs(sum(terms.objective() for terms in groups)) + 1e-4 * units.value * units.slope
            if gap + sum(terms.decrement for terms in groups) <= tol * size:
                break
    for terms in groups:
        terms.finish()
    return unknowns, iterations
