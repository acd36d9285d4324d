"""Mehrotra's predictor-corrector iteration."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import lapack

from cvxrelu.numerics.arrays import Floats
from cvxrelu.numerics.clock import Clock
from cvxrelu.solvers.interior_point.terms import SmoothTerms, Terms, Units, joined

MAX_ITERATIONS = 100
# Each Newton step has a ridge penalty of this relative size, so that it can be solved even if columns are
# linearly dependent.
_RIDGE = 1e-7
# A Cholesky factor is used only if every pivot keeps this share of its entry in the Gram matrix. A solve to a loose
# tolerance needs fewer digits, so its share is `_PIVOT_TIMES_TOL` / tol if that is less.
_MIN_PIVOT, _PIVOT_TIMES_TOL = 1e-9, 1e-19


def _ridge_solver(ridge: Floats, matrix: Floats, min_pivot: float) -> Callable[[Floats], Floats]:
    """Return a function that maps targets t to the u that minimises |matrix u - t|^2 + |ridge * u|^2.

    The factorisation is computed once, here, and every call of that function reuses it. It is Cholesky's, which
    is several times quicker than QR, unless that has lost too many digits.
    """
    gram = matrix.T @ matrix
    gram.ravel()[:: len(ridge) + 1] += ridge**2
    factor, failure = lapack.dpotrf(gram.T)
    if not failure and (factor.diagonal() ** 2 > min_pivot * gram.diagonal()).all():
        return lambda targets: np.asarray(lapack.dpotrs(factor, targets @ matrix)[0])
    triangle, reflectors, blocks, _ = lapack.dtpqrt(0, min(len(ridge), 16), np.diag(ridge), matrix)

    def solve(targets: Floats) -> Floats:
        rotated = lapack.dtpmqrt(0, reflectors, blocks, 0 * ridge[:, None], targets[:, None], trans="T")[0]
        return np.asarray(lapack.dtrtrs(triangle, rotated)[0][:, 0])

    return solve


def _stacked(blocks: Sequence[Floats]) -> Floats:
    """Return the rows of all the blocks as one array, without a copy if there is only one."""
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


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
    sizes = np.linalg.norm(groups[0].forms.reduced(groups[0].weights)[0], axis=0)
    ridge = _RIDGE * np.sqrt(units.slope / units.value) * np.where(sizes > 1e-100, sizes, 1)
    groups, min_pivot = joined(groups), min(_MIN_PIVOT, _PIVOT_TIMES_TOL / tol)
    for terms in groups:
        terms.start(terms.forms(unknowns), units)
    gap = sum(terms.gap() for terms in groups)
    barriers, infeasibility, iterations = sum(terms.barriers for terms in groups), 1.0, 0
    while iterations < max_iterations and not clock.expired:
        matrices, reducers = zip(
            *(terms.forms.reduced(terms.weights * terms.curvatures()) for terms in groups), strict=True
        )
        solve = _ridge_solver(ridge, _stacked(matrices), min_pivot)
        barrier, iterations = 0.0, iterations + 1
        for _ in range(2 if barriers else 1):
            step = solve(
                _stacked(
                    [reduce(terms.targets(barrier)) for reduce, terms in zip(reducers, groups, strict=True)]
                )
            )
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
